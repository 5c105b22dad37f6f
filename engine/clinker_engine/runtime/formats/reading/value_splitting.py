"""Builds the arrays of a `multiple: true` column from scalars, arrays and delimited text."""

import re
from collections.abc import Callable
from functools import reduce

import msgspec
import polars as pl

from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.endpoints.columns import SchemaColumn
from clinker_engine.pipeline.endpoints.source_config import ValueSplit
from clinker_engine.runtime import values
from clinker_engine.runtime.formats.json.nesting import is_nested_too_deeply
from clinker_engine.runtime.formats.json.numbers import decode_number
from clinker_engine.runtime.formats.reading.data_file import quote_excerpt
from clinker_engine.runtime.values.containers import get_item_counts
from clinker_engine.runtime.values.layout import MAX_NESTING_DEPTH


class ValueSplitError(Exception):
    def __init__(self, row_index: int, text: str) -> None:
        super().__init__(f"{quote_excerpt(text)} is not a JSON array, but its `split_values` entry has `json: true`.")
        self.row_index = row_index


def split_into_arrays(
    raw_values: pl.Series, split: ValueSplit | None, column: SchemaColumn, *, reads_empty_text_as_empty_array: bool
) -> pl.Series:
    """With `reads_empty_text_as_empty_array`, an empty string gives `[]` instead of one empty item."""
    kind = values.get_kind(raw_values)
    if kind is Kind.ARRAY and split is None:
        return raw_values
    if kind is Kind.STRING and split and split.delimiter and not split.escape and not split.json:
        arrays = raw_values.str.split(str(split.delimiter))
        return (
            pl.Series([[]], dtype=arrays.dtype).zip_with(values.is_true(raw_values == ""), arrays)
            if reads_empty_text_as_empty_array
            else arrays
        )
    is_decimal = column.type.kind is Kind.DECIMAL
    split_text = _create_splitter(split, is_decimal)
    items_by_row: list[list[object] | None] = []
    for row_index, value in enumerate(
        values.to_python(_convert_numbers_to_text(raw_values) if is_decimal else raw_values)
    ):
        items = value if isinstance(value, list) else [] if reads_empty_text_as_empty_array and value == "" else [value]
        try:
            split_items = [
                split_item for item in items for split_item in (split_text(item) if isinstance(item, str) else [item])
            ]
        except msgspec.DecodeError, RecursionError:
            raise ValueSplitError(row_index, str(value)) from None
        items_by_row.append(None if value is None else split_items)
    return values.from_python(items_by_row)


def _convert_numbers_to_text(raw_values: pl.Series) -> pl.Series:
    """Python's floats would lose the digits that a decimal needs."""
    converted_columns = [values.make_nulls(len(raw_values))]
    for kind, kind_values in values.split_by_kind(raw_values).items():
        if kind is Kind.ARRAY:
            converted_columns.append(
                values.make_arrays(_convert_numbers_to_text(values.flatten(kind_values)), get_item_counts(kind_values))
            )
        else:
            converted_columns.append(
                kind_values.cast(pl.String) if kind is values.JSON_NUMBER_TEXT_KIND else kind_values
            )
    return reduce(values.coalesce, converted_columns)


def _create_splitter(split: ValueSplit | None, preserves_number_text: bool) -> Callable[[str], list[object]]:
    if split and split.json:
        decode_array = msgspec.json.Decoder(
            list[object], float_hook=decode_number if preserves_number_text else None
        ).decode
        return lambda text: _check_depth(decode_array(text), text) if text else []
    if split is None or not split.delimiter:
        return lambda text: [text]
    escape_pattern = re.escape(split.escape) if split.escape else "(?!)"
    token_pattern = re.compile(f"{escape_pattern}(.)|({re.escape(split.delimiter)})|(.)", re.DOTALL)

    def split_text(text: str) -> list[object]:
        parts = [""]
        for escaped_character, delimiter, plain_character in token_pattern.findall(text):
            if delimiter:
                parts.append("")
            else:
                parts[-1] += escaped_character or plain_character
        return list(parts)

    return split_text


def _check_depth(array: list[object], text: str) -> list[object]:
    if len(text) > MAX_NESTING_DEPTH and is_nested_too_deeply(text.encode()):
        raise RecursionError
    return array
