"""Finds the type that reads every text value of a field without changing its meaning, a block at a time."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.endpoints.text_conversion import TextConversion
from clinker_engine.runtime import values
from clinker_engine.runtime.values.text import get_significant_digits

DATE_KINDS = frozenset({Kind.DATE, Kind.DATE_TIME})
_PREFILTER_CELL_COUNT = 5
_NULL_MARKERS = ["", "-", "--", "..", "?", "n/a", "#n/a", "na", "nan", "none", "null"]
_MAX_DECIMAL_TEXT_LENGTH = 28
_AMOUNT_PUNCTUATION = ",.()"
_INTEGER_PATTERN = r"-?(?:0|[1-9][0-9]{0,17})"
"""A longer one may not fit in 64 bits, and is usually an id."""
_DECIMAL_PATTERN = rf"{_INTEGER_PATTERN}(?:\.[0-9]+)?"
_SCIENTIFIC_PATTERN = rf"{_INTEGER_PATTERN}(?:[eE][-+][0-9]+)?|(?:{_INTEGER_PATTERN}|-?)\.[0-9]+(?:[eE][-+]?[0-9]+)?"
_LONG_INTEGER_PATTERN = r"^-?[0-9]{16,}$"
_IDENTIFIER_PATTERN = r"^(?:\([0-9]+\)|[0-9]{3}(?:[.,][0-9]{3}){2,}|[0-9]{1,3}(?:\.[0-9]{3}){3})$"
"""A footnote, an area code, a phone number or an IP address. Such a text is an amount only beside other amounts."""
_DATE_FORMATS = ("%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%d-%b-%Y", "%d %b %Y")
_KIND_BY_TIME_FORMAT_SUFFIX = {"": Kind.DATE, " %H:%M:%S": Kind.DATE_TIME, " %H:%M": Kind.DATE_TIME}
_PATTERN_BY_DIRECTIVE = {"%Y": "[0-9]{4}", "%b": "[A-Za-z]{3}", "%.f": r"(?:\.[0-9]{1,9})?"}
_ISO_DATE_PATTERN = "[0-9]{4}-[0-9]{2}-[0-9]{2}"


class TextFormat(NamedTuple):
    """One way to read text as `kind`. `regex` matches a whole value, before `replacements` apply."""

    kind: Kind
    regex: str
    date_format: str | None = None
    replacements: Mapping[str, str] = {}

    def build_validity_expression(self, texts: pl.Expr) -> pl.Expr:
        """Whether every text matches and keeps its digits. A date must also be parsed."""
        is_valid = texts.str.contains(f"^(?:{self.regex})$")
        if self.kind is Kind.FLOAT:
            is_valid &= keeps_digits_as_float(texts)
        elif self.kind is Kind.DECIMAL:
            is_valid &= texts.str.len_bytes() <= _MAX_DECIMAL_TEXT_LENGTH
        return is_valid.all()

    def parse(self, texts: pl.Series) -> pl.Series:
        """Null where a text is invalid."""
        for symbol, replacement in self.replacements.items():
            texts = texts.str.replace_all(symbol, replacement, literal=True)
        return values.parse_cells(texts, self.kind, chrono_format=self.date_format).values


def _create_amount_formats(group_separator: str, decimal_separator: str) -> tuple[TextFormat, TextFormat]:
    """Numbers with thousands separators, and in brackets if negative."""
    integer_pattern = rf"(?:0|[1-9][0-9]{{0,17}}|[1-9][0-9]{{0,2}}(?:[{group_separator}][0-9]{{3}}){{1,5}})"
    decimal_pattern = rf"{integer_pattern}(?:[{decimal_separator}][0-9]+)?"
    replacements = {group_separator: "", "(": "-", ")": ""} | ({",": "."} if decimal_separator == "," else {})
    return (
        TextFormat(Kind.INT, rf"-?{integer_pattern}|\({integer_pattern}\)", replacements=replacements),
        TextFormat(Kind.DECIMAL, rf"-?{decimal_pattern}|\({decimal_pattern}\)", replacements=replacements),
    )


def _create_date_format(date_format: str, kind: Kind) -> TextFormat:
    regex = re.sub(r"%\.?[A-Za-z]", lambda match: _PATTERN_BY_DIRECTIVE.get(match[0], "[0-9]{1,2}"), date_format)
    return TextFormat(kind, regex, date_format)


_DECIMAL_FORMAT = TextFormat(Kind.DECIMAL, _DECIMAL_PATTERN)
_PLAIN_FORMATS = (
    TextFormat(Kind.BOOL, "(?i:true|false)"),
    TextFormat(Kind.INT, _INTEGER_PATTERN),
    TextFormat(Kind.FLOAT, rf"{_INTEGER_PATTERN}(?:\.[0-9]*[1-9])?"),  # A decimal preserves trailing zeros.
    _DECIMAL_FORMAT,
    TextFormat(Kind.FLOAT, _SCIENTIFIC_PATTERN),
    TextFormat(Kind.DATE, _ISO_DATE_PATTERN),
    # A datetime has no zone, so a text that ends in `Z` or in an offset stays a string.
    TextFormat(Kind.DATE_TIME, _ISO_DATE_PATTERN + "T[0-9]{2}:[0-9]{2}:[0-9]{2}"),
    # Upstream needs a format for a fraction, and in CXL for a space.
    *(
        _create_date_format(f"%Y-%m-%d{time_format}", Kind.DATE_TIME)
        for time_format in (" %H:%M", " %H:%M:%S", " %H:%M:%S%.f", "T%H:%M:%S%.f")
    ),
)
"""In order of preference."""
_REGIONAL_FORMATS = (
    *_create_amount_formats(",", "."),
    *_create_amount_formats(".", ","),
    *(
        _create_date_format(date + time, kind)
        for date in _DATE_FORMATS
        for time, kind in _KIND_BY_TIME_FORMAT_SUFFIX.items()
    ),
)
"""Used only if the values rule out the others: `1,234` and `03/04/2026` each have two readings."""


class TextProfile:
    """The formats of `candidate_kinds` that read every value added so far, apart from padding and null markers."""

    def __init__(self, candidate_kinds: frozenset[Kind], *, may_group_with_points: bool = False) -> None:
        self._may_group_with_points = may_group_with_points
        self._candidate_formats = [
            text_format for text_format in (*_PLAIN_FORMATS, *_REGIONAL_FORMATS) if text_format.kind in candidate_kinds
        ]
        self._has_values = False
        self._all_have_two_decimal_places = self._all_match_identifier_pattern = True
        self._padded_example: str | None = None
        self._examples_by_symbol: dict[str, str] = {}
        """The first value that contains each symbol that an amount format replaces."""
        self._seen_null_markers: dict[str, None] = {}

    @property
    def has_empty_text(self) -> bool:
        return "" in self._seen_null_markers

    def add(self, cells: pl.Series) -> None:
        """`cells` has no nulls. The editor calls this for every column, so one query does nearly all of the work."""
        for text in (cell.strip() for cell in cells.head(_PREFILTER_CELL_COUNT)):
            if text.lower() not in _NULL_MARKERS:
                self._candidate_formats = [
                    text_format for text_format in self._candidate_formats if re.fullmatch(text_format.regex, text)
                ]
        if not self._candidate_formats:
            return
        raw_text_column, trimmed_text_column, non_marker_text_column = pl.col("cell"), pl.col("text"), pl.col("value")
        frame = (
            pl.LazyFrame({"cell": cells.unique(maintain_order=True)})
            .with_columns(text=raw_text_column.str.strip_chars())
            .with_columns(is_marker=trimmed_text_column.str.to_lowercase().is_in(_NULL_MARKERS))
            .with_columns(value=pl.when(~pl.col("is_marker")).then("text"))
        )
        summary_query = frame.select(
            **{
                symbol: non_marker_text_column.filter(non_marker_text_column.str.contains(symbol, literal=True)).first()
                for symbol in _AMOUNT_PUNCTUATION
            },
            **{
                str(index): text_format.build_validity_expression(non_marker_text_column)
                for index, text_format in enumerate(self._candidate_formats)
            },
            padded_example=raw_text_column.filter(raw_text_column != trimmed_text_column).first(),
            null_markers=trimmed_text_column.filter("is_marker").implode(),
            has_values=non_marker_text_column.is_not_null().any(),
            has_only_two_decimals=non_marker_text_column.str.contains(r"\.[0-9]{2}$").all(),
            has_only_identifiers=non_marker_text_column.str.contains(_IDENTIFIER_PATTERN).all(),
        )
        summary = summary_query.collect().row(0, named=True)
        self._candidate_formats = [
            text_format for index, text_format in enumerate(self._candidate_formats) if summary[str(index)]
        ]
        if any(text_format.kind in DATE_KINDS for text_format in self._candidate_formats):
            texts = frame.select(non_marker_text_column.drop_nulls()).collect().to_series()
            self._candidate_formats = [
                text_format for text_format in self._candidate_formats if not text_format.parse(texts).has_nulls()
            ]
        self._padded_example = self._padded_example or summary["padded_example"]
        self._seen_null_markers |= dict.fromkeys(summary["null_markers"])
        self._has_values |= summary["has_values"]
        self._all_have_two_decimal_places &= summary["has_only_two_decimals"]
        self._all_match_identifier_pattern &= summary["has_only_identifiers"]
        examples_by_symbol = {symbol: summary[symbol] for symbol in _AMOUNT_PUNCTUATION if summary[symbol]}
        self._examples_by_symbol = examples_by_symbol | self._examples_by_symbol

    def get_directly_readable_format(self) -> TextFormat | None:
        """The format that a declared column can read with no transform."""
        return None if self.get_text_conversion() else self._choose_format()

    def get_text_conversion(self) -> TextConversion | None:
        """None if the values have no format, or a declared column can read them."""
        if (text_format := self._choose_format()) is None:
            return None
        replacements = {
            symbol: replacement
            for symbol, replacement in text_format.replacements.items()
            if symbol in self._examples_by_symbol
        }
        examples = (*map(self._examples_by_symbol.get, replacements), *self._seen_null_markers, self._padded_example)
        if (example := next(filter(None, examples), None)) is None:
            return None
        return TextConversion(
            type_name=text_format.kind.value,
            date_format=text_format.date_format,
            null_markers=list(self._seen_null_markers),
            needs_trim=self._padded_example is not None,
            replacements=replacements,
            example=example,
            converted_example=values.to_text(text_format.parse(pl.Series([example.strip()])))[0],
        )

    def _choose_format(self) -> TextFormat | None:
        formats = self._candidate_formats if self._has_values and not self._all_match_identifier_pattern else []
        has_two_point_readings = len({"." in text_format.replacements for text_format in formats}) > 1
        if self._may_group_with_points and has_two_point_readings and "." in self._examples_by_symbol:
            return None
        if self._all_have_two_decimal_places and _DECIMAL_FORMAT in formats:  # A constant scale of 2 suggests money.
            return _DECIMAL_FORMAT
        if formats and formats[0] in _PLAIN_FORMATS:
            return formats[0]
        if "," not in self._examples_by_symbol:  # As in a plain number, a lone point is a decimal point.
            formats = [text_format for text_format in formats if text_format.replacements.get(",") != "."] or formats
        interpretations = {(text_format.date_format, *text_format.replacements) for text_format in formats}
        return formats[0] if len(interpretations) == 1 else None


def keeps_digits_as_float(texts: pl.Expr) -> pl.Expr:
    """False for a long id, such as `765629939811020802` beside one that a spreadsheet saved as `7.02608E+17`."""
    float_texts = texts.cast(pl.Float64, strict=False).cast(pl.String)
    has_same_digits = get_significant_digits(float_texts) == get_significant_digits(texts)
    return has_same_digits & ~texts.str.contains(_LONG_INTEGER_PATTERN)
