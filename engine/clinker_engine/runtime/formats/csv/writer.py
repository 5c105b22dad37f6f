"""The CSV encoder. Lines end in LF, and a cell is quoted only where needed."""

import io
import math
import secrets
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import BinaryIO

import polars as pl

from clinker_engine.base.limits import MAX_EXACT_FLOAT_INTEGER
from clinker_engine.cxl.types import CONTAINER_KINDS, Kind
from clinker_engine.pipeline.endpoints.encodings import UTF_8
from clinker_engine.pipeline.endpoints.sink_config import CsvSinkConfig, ValueJoin
from clinker_engine.pipeline.endpoints.sink_differences import COLUMN_ABSENT_FROM_FIRST_ROW
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.diagnostics import report_difference
from clinker_engine.runtime.formats.key_orders import KeyOrders
from clinker_engine.runtime.formats.writing.column_names import unescape_name
from clinker_engine.runtime.formats.writing.encoder import (
    DelimiterCollision,
    EncodeError,
    FormatEncoder,
    map_item_errors_to_rows,
    raise_on_invalid_rows,
)
from clinker_engine.runtime.values.containers import find_first_true_index_by_row, get_item_counts
from clinker_engine.runtime.values.masks import set_null_unless

_MIN_FLOAT_WITHOUT_EXPONENT = 1e-4


def encode_header(names: Iterable[str], delimiter: str = ",") -> bytes:
    buffer = io.BytesIO()
    write_rows([pl.Series([name]) for name in list(names) or [""]], buffer, delimiter)
    return buffer.getvalue()


_encode_header_cached = lru_cache(maxsize=1)(encode_header)
"""A split sink writes the same header to thousands of files."""


def write_rows(columns: Sequence[pl.Series], file: BinaryIO, delimiter: str = ",", line_end: str = "\n") -> None:
    """An array or a map is written as `to_string` shows it."""
    # Polars quotes only strings, and always quotes an empty one. Only a single-column row needs that, to differ from a
    # blank line.
    has_sparse_floats = _has_sparse_floats(columns)
    if len(columns) == 1:
        cell_columns = [values.to_text(columns[0], "T").fill_null("")]
    else:
        scalars_may_contain_delimiter = delimiter.isalnum() or delimiter in "+-."
        cell_columns = [
            values.to_text(column, "T")
            if scalars_may_contain_delimiter
            else _to_writable_column(column, has_sparse_floats)
            for column in columns
        ]
        cell_columns = [_replace_empty_with_null(cell_column) for cell_column in cell_columns]
    pl.DataFrame([cell_column.alias(str(index)) for index, cell_column in enumerate(cell_columns)]).write_csv(
        file,
        include_header=False,
        separator=delimiter,
        line_terminator=line_end,
        float_scientific=False if has_sparse_floats else None,
    )


def _has_sparse_floats(columns: Sequence[pl.Series]) -> bool:
    """Without exponents, Polars writes floats as `to_text` does, but at half the speed. That suits columns of nulls."""
    float_columns = [column for column in columns if column.dtype == pl.Float64]
    return 4 * sum(column.null_count() for column in float_columns) > 3 * sum(map(len, float_columns))


def _replace_empty_with_null(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String and column.null_count() < len(column) and (is_empty := column == "").any():
        return set_null_unless(column, ~is_empty)
    return column


def _to_writable_column(column: pl.Series, has_sparse_floats: bool) -> pl.Series:
    """A column that Polars writes as `to_text(column, "T")` would, only faster."""
    kind = values.get_kind(column)
    if kind is Kind.FLOAT:
        if has_sparse_floats:
            return column
        # Polars appends `.0` to a whole number, and gives a very small or large one an exponent.
        is_whole, magnitudes = column == column.floor(), column.abs()
        if not is_whole.any() and not (magnitudes < _MIN_FLOAT_WITHOUT_EXPONENT).any():
            return column
        if (
            is_whole.all()
            and (magnitudes < float(MAX_EXACT_FLOAT_INTEGER)).all()
            and not (1 / column == -math.inf).any()
        ):
            return column.cast(pl.Int64)
    return column if kind in (Kind.BOOL, Kind.INT, Kind.STRING) else values.to_text(column, "T")


class CsvEncoder(FormatEncoder):
    """The header starts as `declared_column_names`, and gains each undeclared column that occurs in a row."""

    def __init__(
        self, config: CsvSinkConfig, declared_column_names: Iterable[str], *, reports_late_columns: bool
    ) -> None:
        self._config = config
        self._delimiter = str(config.options.delimiter)
        self._value_join_by_column = {str(join.field): join for join in config.join_values}
        self._column_names = list(declared_column_names)
        self._declared_column_count = len(self._column_names)
        self._encoding = config.options.encoding
        self.can_encode_rows_in_advance = self._encoding == UTF_8
        self.can_fail_after_prepare = self._encoding != UTF_8
        self._reports_late_columns = reports_late_columns
        self._has_previous_rows = False

    def prepare(self, batch: Batch) -> tuple[Batch, list[DelimiterCollision]]:
        self._extend_header(batch)
        input_columns = batch.get_columns()
        columns = {name: input_columns[name] for name in batch.get_hidden_names()}
        collisions: list[DelimiterCollision] = []
        for name in self._column_names:
            column = input_columns[name] if name in input_columns else values.make_nulls(batch.height)
            columns[name] = self._convert_to_cells(name, column, collisions)
        return Batch.from_columns(columns), collisions

    def encode_prologue(self, is_first_file: bool) -> bytes:
        split = self._config.split
        has_header = self._config.include_header and (is_first_file or not split or split.repeat_header)
        try:
            return (
                self._transcode_output(_encode_header_cached(tuple(self._get_header()), self._delimiter))
                if has_header
                else b""
            )
        except UnicodeEncodeError as error:
            raise self._create_unencodable_error(error, "The header") from None

    def write(self, batch: Batch, file: BinaryIO) -> None:
        if self._encoding == UTF_8:
            self._write_utf8(batch, file)
            return
        self._write_utf8(batch, buffer := io.BytesIO())
        try:
            file.write(self._transcode_output(buffer.getvalue()))
        except UnicodeEncodeError as error:
            character = error.object[error.start]
            texts_by_name = {
                name: values.to_text(column) for name, column in batch.get_columns(batch.visible_names).items()
            }
            row_indexes_by_name = {
                name: texts.str.contains(character, literal=True).arg_true() for name, texts in texts_by_name.items()
            }
            row_index, name = min((indexes[0], name) for name, indexes in row_indexes_by_name.items() if len(indexes))
            raise self._create_unencodable_error(error, f"`{name}`", row_index) from None

    def encode_rows(self, batch: Batch) -> pl.Series:
        # A cell may contain line breaks, but not this random sequence of them. The marker has no other characters,
        # because Polars quotes each cell that contains any character of the line terminator.
        row_separator = f"{secrets.randbits(64):064b}".replace("0", "\r").replace("1", "\n")
        self._write_utf8(batch, buffer := io.BytesIO(), f"\n{row_separator}")
        return pl.Series(buffer.getvalue().decode().split(row_separator)[:-1])

    def measure_row_bytes(self, batch: Batch) -> pl.Series:
        lines = self.encode_rows(batch)
        return lines.str.len_bytes() if self._encoding == UTF_8 else lines.str.len_chars()

    def pad_rows(self, encoded_rows: bytes, encoded_column_count: int) -> bytes:
        encoded_cell_count = max(encoded_column_count, 1)  # A row without columns is written as one empty cell.
        line_end = self._delimiter.encode() * (self.column_count - encoded_cell_count) + b"\n"
        quote_separated_parts = encoded_rows.split(b'"')
        quote_separated_parts[::2] = [
            unquoted_part.replace(b"\n", line_end) for unquoted_part in quote_separated_parts[::2]
        ]
        return b'"'.join(quote_separated_parts)

    def _get_header(self) -> list[str]:
        """A JSON or XML source escapes the dots in an undeclared key. They stay escaped only to keep names unique."""
        header = list(self._column_names)
        if not self.source_formats.isdisjoint(("json", "xml")):
            for index in range(self._declared_column_count, len(header)):
                if "\\" in header[index] and (name := unescape_name(header[index])) not in header:
                    header[index] = name
        return header

    def _write_utf8(self, batch: Batch, file: BinaryIO, line_end: str = "\n") -> None:
        columns = list(batch.get_columns(batch.visible_names).values()) or [values.make_nulls(batch.height)]
        write_rows(columns, file, self._delimiter, line_end)

    def _transcode_output(self, utf8_bytes: bytes) -> bytes:
        return utf8_bytes.decode().encode(self._encoding)

    def _create_unencodable_error(self, error: UnicodeEncodeError, subject: str, row_index: int = 0) -> EncodeError:
        character = error.object[error.start]
        message = f"{subject} has the character `{character}` (U+{ord(character):04X}), which {self._encoding} lacks."
        return EncodeError(f"{message} Replace it in a transform, or set `encoding: utf-8`.", row_index)

    def _extend_header(self, batch: Batch) -> None:
        header_names = set(self._column_names)
        new_names = [name for name in batch.visible_names if name not in header_names]
        key_orders = KeyOrders.from_batch(batch) if new_names else KeyOrders(None)
        first_position_by_name = {}
        for name in new_names:
            if len(row_indexes := key_orders.get_presence_mask(name, batch.get_column(name)).arg_true()):
                first_position_by_name[name] = row_indexes[0], key_orders.get_key_index(name, row_indexes[0])
                if self._reports_late_columns and (self._has_previous_rows or row_indexes[0]):
                    report_difference(
                        COLUMN_ABSENT_FROM_FIRST_ROW, self._config.type.span, detail=f"The first row lacks `{name}`."
                    )
        self._column_names += sorted(first_position_by_name, key=first_position_by_name.__getitem__)
        self.column_count = len(self._column_names)
        self._has_previous_rows = True

    def _convert_to_cells(self, name: str, column: pl.Series, collisions: list[DelimiterCollision]) -> pl.Series:
        if values.get_kind(column) not in (*CONTAINER_KINDS, Kind.ANY):
            return column
        values_by_kind = values.split_by_kind(column)
        if Kind.MAP in values_by_kind:
            message = f"`{name}` holds a map, which CSV cannot represent. Emit its entries as columns, or write JSON."
            # An undeclared `{}` is a JSON object with no keys to flatten, so its cell is empty.
            is_declared = name in self._column_names[: self._declared_column_count]
            raise_on_invalid_rows(
                values_by_kind[Kind.MAP].is_not_null()
                if is_declared
                else get_item_counts(values_by_kind[Kind.MAP]) > 0,
                message,
            )
            column = set_null_unless(column, values_by_kind[Kind.MAP].is_null())
        if (arrays := values_by_kind.get(Kind.ARRAY)) is None:
            return column
        joined_texts = _join_array_items(name, arrays, self._value_join_by_column.get(name) or ValueJoin(), collisions)
        return values.coalesce(joined_texts, values.to_text(column, "T")) if len(values_by_kind) > 1 else joined_texts


def _join_array_items(name: str, arrays: pl.Series, join: ValueJoin, collisions: list[DelimiterCollision]) -> pl.Series:
    if join.on_conflict == "encode_json":
        return values.to_json(arrays)
    item_counts, items, delimiter = get_item_counts(arrays), values.flatten(arrays), str(join.delimiter)
    with map_item_errors_to_rows(item_counts):
        for kind, kind_values in values.split_by_kind(items).items():
            if kind in CONTAINER_KINDS:
                message = (
                    f"`{name}` holds an array that contains an array or a map, which cannot be joined into one cell."
                )
                raise_on_invalid_rows(
                    kind_values.is_not_null(),
                    f"{message} Write JSON, or set `on_conflict: encode_json` in `join_values`.",
                )
    item_texts = values.to_text(items, "T").fill_null("")
    if join.on_conflict == "escape":
        escape = str(join.escape)
        item_texts = item_texts.str.replace_many({escape: escape * 2, delimiter: escape + delimiter})
    elif (has_delimiter := item_texts.str.contains(delimiter, literal=True)).any():
        first_collision_indexes = find_first_true_index_by_row(has_delimiter, item_counts.fill_null(0))
        collisions.append(
            DelimiterCollision(
                first_collision_indexes.is_not_null(), name, delimiter, item_texts.gather(first_collision_indexes)
            )
        )
    return values.make_arrays(item_texts, item_counts).list.join(delimiter)
