"""The JSON encoder, for an array or NDJSON."""

import json
from itertools import groupby

import msgspec
import polars as pl

from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.endpoints.sink_config import JsonSinkConfig
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.formats.json.packed_members import PACKED_MEMBERS_COLUMN, append_packed_members
from clinker_engine.runtime.formats.writing.column_tree import TEXT_KEY, ColumnBranch, ColumnTree
from clinker_engine.runtime.formats.writing.encoder import (
    FormatEncoder,
    map_item_errors_to_rows,
    raise_on_invalid_rows,
)
from clinker_engine.runtime.values.containers import get_item_counts
from clinker_engine.runtime.values.masks import set_null_unless
from clinker_engine.runtime.values.text import concat_strings

_POLARS_ENCODABLE_KINDS = (Kind.BOOL, Kind.INT, Kind.FLOAT, Kind.STRING, Kind.DATE)
_KINDS_WRITTEN_AS_STRINGS = (Kind.DECIMAL, Kind.DATE_TIME)
_MIN_SPARSE_NULL_FRACTION = 0.9


class JsonEncoder(FormatEncoder):
    can_encode_rows_in_advance = True

    def __init__(self, config: JsonSinkConfig) -> None:
        self._config = config
        self._is_array = config.options.format == "array"
        if self._is_array:
            self.first_row_prefix, self.row_separator = b"\n", b",\n"
        else:
            self.row_terminator = b"\n"

    def encode_prologue(self, is_first_file: bool) -> bytes:
        return b"[" if self._is_array else b""

    def encode_epilogue(self, is_empty: bool) -> bytes:
        return (b"]\n" if is_empty else b"\n]\n") if self._is_array else b""

    def encode_rows(self, batch: Batch) -> pl.Series:
        for name in batch.visible_names:
            _check_finite(name, batch.get_column(name))
        tree = ColumnTree(batch, self._config, allows_mixed_content="xml" in self.source_formats)
        lines = _encode_object(tree, tree.root, keeps_empty_object=True)
        if self._config.include_unmapped and batch.has_column(PACKED_MEMBERS_COLUMN):
            packed_members = batch.get_column(PACKED_MEMBERS_COLUMN)
            lines = append_packed_members(lines, packed_members, preserves_nulls=self._config.preserve_nulls)
        if self._is_array and self._config.options.pretty:
            return pl.Series([msgspec.json.format(line, indent=2) for line in lines.to_list()])
        return lines


def _encode_object(tree: ColumnTree, branch: ColumnBranch, *, keeps_empty_object: bool = False) -> pl.Series:
    """Polars encodes consecutive native columns in one call. Other members are encoded separately."""
    member_texts: list[pl.Series] = []
    child_branches = list(branch.children.values())
    has_default_order = tree.has_default_order(child_branches)
    encodable_column_by_key = {
        key: _get_polars_encodable_column(tree, child) if has_default_order else None
        for key, child in branch.children.items()
    }
    for is_polars_encodable, keys in groupby(
        encodable_column_by_key, lambda key: encodable_column_by_key[key] is not None
    ):
        if not is_polars_encodable:
            member_texts += [_encode_member(tree, key, branch.children[key]) for key in keys]
            continue
        frame = pl.DataFrame({key: encodable_column_by_key[key] for key in keys})
        if frame.width == len(encodable_column_by_key):
            return frame.to_struct().struct.json_encode()
        member_texts.append(frame.to_struct().struct.json_encode().str.strip_prefix("{").str.strip_suffix("}"))
    joined_members = tree.join_in_record_order(child_branches, member_texts, ",")
    return concat_strings(
        "{", joined_members if keeps_empty_object else set_null_unless(joined_members, joined_members != ""), "}"
    )


def _encode_member(tree: ColumnTree, key: str, branch: ColumnBranch) -> pl.Series:
    """A column that most rows omit is encoded without those rows."""
    key_prefix = f"{json.dumps(key, ensure_ascii=False)}:"
    if (
        branch.column_name is not None
        and not branch.children
        and tree.get_preserved_null_mask(branch.column_name) is None
    ):
        column = tree.batch.get_column(branch.column_name)
        if column.null_count() > len(column) * _MIN_SPARSE_NULL_FRACTION:
            return values.scatter_by_mask(
                concat_strings(key_prefix, values.to_json(column.drop_nulls())), column.is_not_null()
            )
    return concat_strings(key_prefix, _encode_value(tree, branch))


def _get_polars_encodable_column(tree: ColumnTree, branch: ColumnBranch) -> pl.Series | None:
    """Return the column if every row has it and Polars can encode it directly, else None."""
    if branch.column_name is None or branch.children:
        return None
    column = tree.batch.get_column(branch.column_name)
    kind = values.get_kind(column)
    if kind not in (*_POLARS_ENCODABLE_KINDS, *_KINDS_WRITTEN_AS_STRINGS):
        return None
    if column.has_nulls() and (
        (null_mask := tree.get_preserved_null_mask(branch.column_name)) is None or null_mask.sum() < column.null_count()
    ):
        return None
    return values.to_text(column) if kind in _KINDS_WRITTEN_AS_STRINGS else column


def _encode_value(tree: ColumnTree, branch: ColumnBranch) -> pl.Series:
    """Return the member's JSON text, which is null in the rows that omit it."""
    if branch.column_name is None:
        return _encode_object(tree, branch)
    value_texts = values.to_json(tree.batch.get_column(branch.column_name))
    if branch.children:
        object_texts = _encode_object(tree, branch)
        object_with_text_member = concat_strings(
            object_texts.str.strip_suffix("}"), f',"{TEXT_KEY}":', value_texts, "}"
        )
        value_texts = object_with_text_member.fill_null(object_texts).fill_null(value_texts)
    if (preserved_null_mask := tree.get_preserved_null_mask(branch.column_name)) is not None:
        value_texts = pl.Series(["null"]).zip_with(preserved_null_mask & value_texts.is_null(), value_texts)
    return value_texts


def _check_finite(name: str, column: pl.Series) -> None:
    for kind, kind_values in values.split_by_kind(column).items():
        if kind is Kind.FLOAT:
            raise_on_invalid_rows(
                ~kind_values.is_finite(), f"`{name}` holds infinity or NaN, which JSON cannot represent."
            )
        elif kind in (Kind.ARRAY, Kind.MAP):
            with map_item_errors_to_rows(get_item_counts(kind_values)):
                _check_finite(
                    name, values.flatten(kind_values) if kind is Kind.ARRAY else values.flatten_entries(kind_values)[1]
                )
