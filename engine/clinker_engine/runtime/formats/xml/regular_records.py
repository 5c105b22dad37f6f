"""Applies templates to XML records that share a few skeletons, one record at a time.

A regex verifies that a record has a skeleton. Its values are then at fixed indexes among the parts between angle
brackets, which Polars' CSV reader extracts several times faster than a tokenizer.
"""

import re
from collections import defaultdict
from typing import NamedTuple

import polars as pl

from clinker_engine.runtime import values
from clinker_engine.runtime.batch import HIDDEN_PREFIX
from clinker_engine.runtime.formats.key_orders import KEY_ORDER_COLUMN, create_key_order_column
from clinker_engine.runtime.formats.xml.element_text import XML_WHITESPACE_CHARACTERS
from clinker_engine.runtime.formats.xml.references import REFERENCE_PATTERN, decode_references
from clinker_engine.runtime.formats.xml.templates import (
    FieldBlock,
    TemplateCell,
    TemplateRows,
    XmlTemplate,
    XmlTemplateCache,
)
from clinker_engine.runtime.formats.xml.tokens import (
    ATTRIBUTE_PLACEHOLDER,
    TEXT_PLACEHOLDER,
    UnsupportedXmlError,
    XmlTokenizer,
    count_preceding_line_breaks,
)
from clinker_engine.runtime.values.masks import make_row_indexes, set_null_unless

_MAX_SKELETONS = 16
_MIN_TRIED_SKELETONS = 3
"""If nine in ten records match none of these first skeletons, the others are not tried."""
_MAX_SKELETON_TOKENS = 500
_RECORD_INDEX_COLUMN = f"{HIDDEN_PREFIX}record index"
_RECORD_END_MARKER = "\x01"
_CLOSING_TO_OPENING_BRACKET = bytes.maketrans(b">", b"<")
_WHITESPACE_PATTERN = r"[ \t\n]*"
_MARKUP_AND_ILLEGAL_CHARACTERS = r"<>&\x00-\x08\x0b-\x1f\ufffe\uffff"
_VISIBLE_CHARACTER_PATTERN = rf"(?:[^{_MARKUP_AND_ILLEGAL_CHARACTERS} \t\n]|{REFERENCE_PATTERN})"
_TRIMMED_TEXT_PATTERN = rf"{_VISIBLE_CHARACTER_PATTERN}(?:{_WHITESPACE_PATTERN}{_VISIBLE_CHARACTER_PATTERN})*"
_ATTRIBUTE_VALUE_PATTERN = rf'"(?:[^{_MARKUP_AND_ILLEGAL_CHARACTERS}"\t\n]|{REFERENCE_PATTERN})*"'


class _RecordSkeleton(NamedTuple):
    tokens: list[str]
    pattern: str
    """Matches a record without its terminator."""
    template: XmlTemplate
    has_padded_text: bool


class RegularRecordReader:
    def __init__(self, template_cache: XmlTemplateCache) -> None:
        self._template_cache = template_cache
        self._skeletons_by_terminator: dict[bytes, list[_RecordSkeleton]] = defaultdict(list)

    def read(self, data: bytes, terminator: bytes) -> TemplateRows:
        """`data` is as for `XmlTokenizer.tokenize`, and `terminator` ends each record.

        Raises `UnsupportedXmlError` if the records have too many skeletons.
        """
        # The regex engine finds a literal faster than a literal `split` does.
        split_text = (
            pl.lit(pl.Series([data])).cast(pl.String).str.split(pl.escape_regex(terminator.decode()), literal=False)
        )
        records = values.flatten(pl.select(split_text).to_series()).head(-1)
        skeletons = self._skeletons_by_terminator[terminator]
        unmatched_indexes, skeleton_matches = make_row_indexes(len(records)), []
        for skeleton_index in range(_MAX_SKELETONS):
            if skeleton_index == len(skeletons):
                skeletons.append(self._create_skeleton(records[unmatched_indexes[0]].encode(), terminator))
            is_match = _match_in_parallel(records.gather(unmatched_indexes), skeletons[skeleton_index].pattern)
            if is_match.any():
                skeleton_matches.append((skeletons[skeleton_index], unmatched_indexes.filter(is_match)))
            unmatched_indexes = unmatched_indexes.filter(~is_match)
            has_few_matches = skeleton_index + 1 >= _MIN_TRIED_SKELETONS and len(unmatched_indexes) > len(records) * 0.9
            if unmatched_indexes.is_empty() or has_few_matches:
                break
        frames = [
            frame
            for skeleton, matched_indexes in (skeleton_matches if unmatched_indexes.is_empty() else ())
            for frame in _extract_row_frames(skeleton, records.gather(matched_indexes), matched_indexes)
        ]
        if not frames:
            raise UnsupportedXmlError
        fields = _concat_in_record_order(frames).to_dict()
        record_indexes, key_orders = fields.pop(_RECORD_INDEX_COLUMN), fields.pop(KEY_ORDER_COLUMN, None)

        def get_line_offsets() -> pl.Series:
            byte_counts = records.str.len_bytes() + len(terminator)
            byte_offsets = byte_counts.cum_sum() - byte_counts + records.str.find("<", literal=True)
            return count_preceding_line_breaks(data, byte_offsets.gather(record_indexes))

        return TemplateRows([FieldBlock(fields, len(record_indexes), key_orders)], get_line_offsets)

    def _create_skeleton(self, record: bytes, terminator: bytes) -> _RecordSkeleton:
        if record.count(b"<") > _MAX_SKELETON_TOKENS:
            raise UnsupportedXmlError
        tokenized_record = XmlTokenizer().tokenize(record + terminator)
        tokens = [tokenized_record.context_by_key[key].skeleton for key in tokenized_record.context_keys]
        template = self._template_cache.get_template(skeleton := "".join(tokens), 0)
        for has_padded_text in (False, True):
            pattern = _create_pattern(skeleton.removesuffix(terminator.decode()), has_padded_text=has_padded_text)
            if pl.Series([record]).cast(pl.String).str.contains(pattern)[0]:
                return _RecordSkeleton(tokens, pattern, template, has_padded_text)
        raise UnsupportedXmlError  # The record has single quotes, or `>` in a value.


def _match_in_parallel(texts: pl.Series, pattern: str) -> pl.Series:
    """`str.contains` on all cores. The eager method uses one."""
    return texts.to_frame().lazy().select(pl.first().str.contains(pattern)).collect(engine="streaming").to_series()


def _create_pattern(skeleton: str, *, has_padded_text: bool) -> str:
    pattern_by_placeholder = {
        ATTRIBUTE_PLACEHOLDER: _ATTRIBUTE_VALUE_PATTERN,
        f">{TEXT_PLACEHOLDER}": f">{_WHITESPACE_PATTERN}{_TRIMMED_TEXT_PATTERN}{_WHITESPACE_PATTERN}"
        if has_padded_text
        else f">{_TRIMMED_TEXT_PATTERN}",
        ">": f">{_WHITESPACE_PATTERN}",
    }
    skeleton_parts = re.split(f"({'|'.join(pattern_by_placeholder)})", skeleton)
    part_patterns = (pattern_by_placeholder.get(part) or pl.escape_regex(part) for part in skeleton_parts)
    return rf"\A{_WHITESPACE_PATTERN}{''.join(part_patterns)}\z"


def _extract_row_frames(skeleton: _RecordSkeleton, records: pl.Series, record_indexes: pl.Series) -> list[pl.DataFrame]:
    """One frame for each row of the template."""
    texts_by_token_index, attribute_values = _extract_values(skeleton, records)

    def create_column(cell: TemplateCell) -> pl.Series:
        if cell.token_offset is not None:
            return texts_by_token_index[cell.token_offset]
        if cell.attribute_offset is not None:
            return attribute_values[cell.attribute_offset]
        return values.broadcast(values.make_constant(cell.occurrence_number), len(records))

    row_templates: list[dict[str, list[TemplateCell]]] = [{} for _ in range(skeleton.template.row_count)]
    for cell in skeleton.template.cells:
        row_templates[cell.row_offset].setdefault(cell.field_name, []).append(cell)
    return [
        pl.DataFrame(
            {
                name: _concat_to_arrays(list(map(create_column, cells)))
                if cells[0].is_array_item
                else create_column(cells[0])
                for name, cells in cells_by_field.items()
            }
            | {_RECORD_INDEX_COLUMN: record_indexes}
        )
        for cells_by_field in row_templates
    ]


def _concat_to_arrays(columns: list[pl.Series]) -> pl.Series:
    return pl.select(pl.concat_list([column.cast(pl.String) for column in columns])).to_series()


def _extract_values(skeleton: _RecordSkeleton, records: pl.Series) -> tuple[dict[int, pl.Series], list[pl.Series]]:
    """The text of each token that has one, by its index, and the attribute values in order."""
    tokens = skeleton.tokens
    attribute_count_by_token_index = {
        index: attribute_count
        for index, token in enumerate(tokens)
        if (attribute_count := token.count(ATTRIBUTE_PLACEHOLDER))
    }
    text_token_indexes = [index for index, token in enumerate(tokens) if token.endswith(TEXT_PLACEHOLDER)]
    csv_column_indexes = sorted(
        [2 * index + 1 for index in attribute_count_by_token_index] + [2 * index + 2 for index in text_token_indexes]
    )
    if not csv_column_indexes:
        return {}, []
    data = records.str.join(_RECORD_END_MARKER).cast(pl.Binary)[0].translate(_CLOSING_TO_OPENING_BRACKET)
    frame = pl.read_csv(
        data,
        has_header=False,
        columns=csv_column_indexes,
        separator="<",
        eol_char=_RECORD_END_MARKER,
        quote_char=None,
        infer_schema=False,
    )
    column_by_csv_index = dict(zip(csv_column_indexes, frame.rechunk(), strict=True))
    decode = decode_references if b"&" in data else lambda column: column
    texts_by_token_index = {index: column_by_csv_index[2 * index + 2] for index in text_token_indexes}
    if skeleton.has_padded_text:
        texts_by_token_index = {
            index: texts.str.strip_chars(XML_WHITESPACE_CHARACTERS) for index, texts in texts_by_token_index.items()
        }
    attribute_values = [
        decode(set_null_unless(column, column != ""))
        for index, attribute_count in attribute_count_by_token_index.items()
        for column in column_by_csv_index[2 * index + 1]
        .str.split_exact('"', 2 * attribute_count)
        .struct.unnest()
        .get_columns()[1::2]
    ]
    return {index: decode(texts) for index, texts in texts_by_token_index.items()}, attribute_values


def _concat_in_record_order(frames: list[pl.DataFrame]) -> pl.DataFrame:
    if len(frames) == 1:
        return frames[0]
    frames.sort(key=lambda frame: frame[_RECORD_INDEX_COLUMN][0])
    key_orders = [tuple(frame.columns[:-1]) for frame in frames]
    if len(set(key_orders)) > 1:
        key_order_column = create_key_order_column(key_orders).alias(KEY_ORDER_COLUMN)
        frames = [
            frame.with_columns(key_order_column.new_from_index(index, frame.height))
            for index, frame in enumerate(frames)
        ]
    return values.concat_frames(frames).sort(_RECORD_INDEX_COLUMN, maintain_order=True)
