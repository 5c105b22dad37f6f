"""Messages for values that a column rejects, with hints for the fix."""

from collections.abc import Collection

import polars as pl

from clinker_engine.base.diagnostics import find_closest_name, format_names
from clinker_engine.base.environment import ELLIPSIS
from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.endpoints.columns import ScalarColumn
from clinker_engine.runtime import values
from clinker_engine.runtime.formats.coercion import allows_null
from clinker_engine.runtime.formats.reading.data_file import MAX_EXCERPT_CHARACTERS, quote_excerpt
from clinker_engine.runtime.values.date_parsing_differences import SHORT_YEAR_HINT
from clinker_engine.runtime.values.parsing import get_short_year_mask

_WHITESPACE_PATTERN_AND_HINT = (r"^\s|\s$", "Set `trim: true` on the column to strip the spaces around the value.")
_TRANSFORM_HINT = "Declare the column as `string`, and convert it in a transform"
_NUMBER_HINTS = [
    (
        r"^[-+]?[0-9. ']*[0-9],[0-9]+$|^[-+]?[0-9]{1,3}(,[0-9]{3})+\.[0-9]+$",
        f'A number cannot contain a comma. {_TRANSFORM_HINT}, with `.replace(",", ".")` for a decimal comma '
        'or `.replace(",", "")` for a thousands separator.',
    ),
    _WHITESPACE_PATTERN_AND_HINT,
]
_DATE_HINTS = [_WHITESPACE_PATTERN_AND_HINT, ("", "Set the column's `format`, such as `%d.%m.%Y`.")]
_HINTS_BY_KIND = {
    Kind.INT: [*_NUMBER_HINTS, (r"^[-+]?[0-9]*\.[0-9]+$", "For fractions, declare it as `float` or `decimal`.")],
    Kind.FLOAT: _NUMBER_HINTS,
    Kind.DECIMAL: _NUMBER_HINTS,
    Kind.BOOL: [_WHITESPACE_PATTERN_AND_HINT],
    Kind.DATE: _DATE_HINTS,
    Kind.DATE_TIME: _DATE_HINTS,
    Kind.STRING: [("", "It is not a string in the file. Declare the column with the value's type, or as `any`.")],
    Kind.ARRAY: [("", "To split text into values, use `multiple: true` and `split_values`.")],
}
"""For each kind, the first hint whose pattern occurs in the value applies."""


def describe_invalid_values(column: ScalarColumn, texts: pl.Series, has_type_error: pl.Series | None) -> pl.Series:
    """One message for each rejected value in `texts`."""
    name, kind = column.name, column.type.kind
    truncated_texts = texts.str.head(MAX_EXCERPT_CHARACTERS)
    message_prefixes = (
        "`" + (truncated_texts + ELLIPSIS).zip_with(truncated_texts != texts, truncated_texts) + f"` in `{name}` "
    )
    null_rejection_reason = (
        "it is `required`" if allows_null(column) else f"its type is not `{{ nullable: {kind.value} }}`"
    )
    messages = pl.Series([f"`{name}` has no value, but {null_rejection_reason}."]).new_from_index(0, len(texts))
    if column.enum is not None:
        messages = (message_prefixes + f"is not one of {format_names(column.enum)}.").zip_with(
            values.is_true(texts != ""), messages
        )
    if has_type_error is None:
        return messages
    return (message_prefixes + f"is not valid for {_describe_type(column)}." + _get_hints(column, texts)).zip_with(
        has_type_error, messages
    )


def describe_missing_field(
    column: ScalarColumn, undeclared_names: Collection[str], container_noun: str = "file", suggestion: str | None = None
) -> str:
    """`undeclared_names` are the file's fields that no column reads."""
    message = f"The {container_noun} has no `{column.physical_name}`."
    if suggestion := suggestion or find_closest_name(column.physical_name, undeclared_names):
        return f"{message} To read `{suggestion}`, set `source_name: {suggestion}` on the column."
    available_fields_text = f" It has {format_names(undeclared_names)}." if undeclared_names else ""
    return f"{message}{available_fields_text} Set the column's `source_name`, or give it a `default`."


def describe_ambiguous_date(column: ScalarColumn, text: str) -> str:
    separator = "/" if "/" in text else "-"
    time_format = f" %H:%M{':%S' * (text.count(':') > 1)}" if column.type.kind is Kind.DATE_TIME else ""
    month_first_format, day_first_format = (
        separator.join(directives) + time_format for directives in (("%m", "%d", "%Y"), ("%d", "%m", "%Y"))
    )
    return (
        f"{quote_excerpt(text)} in `{column.name}` is ambiguous: the day or the month could come first. "
        f'Set `format: "{month_first_format}"` or `format: "{day_first_format}"` on the column.'
    )


def _describe_type(column: ScalarColumn) -> str:
    value_by_option = {"format": column.format, "precision": column.precision, "scale": column.scale}
    options_text = " and ".join(f"`{name}: {value}`" for name, value in value_by_option.items() if value is not None)
    return f"the type `{column.type.kind.value}`" + (f" with {options_text}" if options_text else "")


def _get_hints(column: ScalarColumn, texts: pl.Series) -> pl.Series:
    kind = column.type.kind
    hints = pl.Series([""]).new_from_index(0, len(texts))
    for pattern, hint in reversed(_HINTS_BY_KIND.get(kind, [])):
        hints = pl.Series([f" {hint}"]).zip_with(values.is_true(texts.str.contains(pattern)), hints)
    if kind in (Kind.DATE, Kind.DATE_TIME):
        is_short_year = get_short_year_mask(texts, kind, column.format and str(column.format), is_declared_column=True)
        hints = pl.Series([f" {SHORT_YEAR_HINT}"]).zip_with(values.is_true(is_short_year), hints)
    return hints
