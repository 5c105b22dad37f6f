"""Writes encoded rows to one file, or to the numbered files of a `split`."""

import os
from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import count, takewhile
from math import inf
from pathlib import Path

import polars as pl

from clinker_engine.base.span import Span
from clinker_engine.pipeline.endpoints.path_templates import get_stem_and_extension, render_split_file_name
from clinker_engine.pipeline.endpoints.sink_config import FileSplit
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.errors import EvaluationError
from clinker_engine.runtime.formats.writing.compression import compress_if_gzip
from clinker_engine.runtime.formats.writing.encoder import EncodeError, FormatEncoder
from clinker_engine.runtime.io.staged_file import StagedFile
from clinker_engine.runtime.values.keys import get_value_change_mask

WarningCallback = Callable[[str, Span], None]

_SMALL_PART_ROWS = 5_000
_SMALL_PART_BYTES = 512 * 1024


class OutputPart:
    """One output file."""

    def __init__(self, output: StagedFile, encoder: FormatEncoder, *, is_first_file: bool = True) -> None:
        self.output = output
        self.row_count = 0
        self._encoder = encoder
        self._is_first_file = is_first_file
        self._header_column_count = encoder.column_count
        self._batch_byte_and_column_counts: list[tuple[int, int]] = []
        prologue = encoder.encode_prologue(is_first_file)
        output.write(prologue)
        self.byte_count = self._prologue_byte_count = len(prologue)

    def write(self, batch: Batch, encoded_rows: Sequence[bytes] = ()) -> None:
        """`encoded_rows` are the rows of `batch`, if they were encoded in advance."""
        encoder = self._encoder
        with self.output.open_for_append() as file:
            start_offset = file.tell()
            file.write(encoder.row_separator if self.row_count else encoder.first_row_prefix)
            if encoded_rows:
                file.write((encoder.row_separator + encoder.row_terminator).join(encoded_rows) + encoder.row_terminator)
            else:
                encoder.write(batch, file)
            byte_count = file.seek(0, os.SEEK_END) - start_offset
        self._batch_byte_and_column_counts.append((byte_count, encoder.column_count))
        self.byte_count += byte_count
        self.row_count += batch.height

    def close(self) -> None:
        if self._encoder.column_count > self._header_column_count:
            self._rewrite_with_new_columns()
        self.output.write(self._encoder.encode_epilogue(is_empty=not self.row_count))
        compress_if_gzip(self.output)

    def _rewrite_with_new_columns(self) -> None:
        """Rewrite the header and the earlier rows, because later rows added columns."""
        with self.output.take_previous_content() as original_content_file:
            original_content_file.seek(self._prologue_byte_count)
            self.output.write(self._encoder.encode_prologue(self._is_first_file))
            for byte_count, column_count in self._batch_byte_and_column_counts:
                self.output.write(self._encoder.pad_rows(original_content_file.read(byte_count), column_count))


class FileDestination:
    """One output path. The prologue is written with the first rows, once their columns are known."""

    def __init__(self, path: Path, create_staged_file: Callable[[Path], StagedFile], encoder: FormatEncoder) -> None:
        self.parts: list[OutputPart] = []
        self._output = create_staged_file(path)
        self.encoder = encoder

    def write(self, batch: Batch) -> None:
        self._get_or_create_part().write(batch)

    def close(self) -> None:
        self._get_or_create_part().close()

    def _get_or_create_part(self) -> OutputPart:
        if not self.parts:
            self.parts.append(OutputPart(self._output, self.encoder))
        return self.parts[0]


class SplitDestination:
    """A file closes after the row that reaches a limit or, with a `group_key`, at the next change of that key."""

    def __init__(
        self,
        path: Path,
        create_staged_file: Callable[[Path], StagedFile],
        encoder: FormatEncoder,
        split: FileSplit,
        report_warning: WarningCallback,
    ) -> None:
        self.parts: list[OutputPart] = []
        self._path = path
        self._create_staged_file = create_staged_file
        self.encoder = encoder
        self._split = split
        self._report_warning = report_warning
        self._last_group_key = values.make_nulls(1)

    def write(self, batch: Batch) -> None:
        row_byte_offsets, key_change_indexes = self._get_row_byte_offsets(batch), self._find_group_key_changes(batch)
        encoded_rows = self._encode_rows_if_parts_are_small(batch)
        start_index = 0
        while start_index < batch.height:
            end_index = (
                self._find_part_end(start_index, batch.height, row_byte_offsets, key_change_indexes)
                if self.parts
                else start_index
            )
            if end_index == start_index:
                self.parts.append(
                    OutputPart(
                        self._create_staged_file(self._get_part_path(len(self.parts) + 1)),
                        self.encoder,
                        is_first_file=not self.parts,
                    )
                )
                continue
            try:
                self.parts[-1].write(
                    batch.slice(start_index, end_index - start_index), encoded_rows[start_index:end_index]
                )
            except EncodeError as error:
                error.row_index += start_index
                raise
            start_index = end_index

    def close(self) -> None:
        for part in self.parts:
            part.close()

    def find_stale_paths(self) -> list[Path]:
        """Return the existing files whose numbers directly follow those of this run's files."""
        return list(takewhile(os.path.isfile, map(self._get_part_path, count(len(self.parts) + 1))))

    def _encode_rows_if_parts_are_small(self, batch: Batch) -> list[bytes]:
        """Each call of an encoder has a fixed cost, which exceeds that of the rows of a small file."""
        max_records, max_bytes = self._split.max_records or inf, self._split.max_bytes or inf
        if self.encoder.can_encode_rows_in_advance and (
            max_records < _SMALL_PART_ROWS or max_bytes < _SMALL_PART_BYTES
        ):
            return self.encoder.encode_rows(batch).cast(pl.Binary).to_list()
        return []

    def _get_part_path(self, file_number: int) -> Path:
        return self._path.parent / render_split_file_name(
            self._split.naming, *get_stem_and_extension(self._path.name), file_number
        )

    def _get_row_byte_offsets(self, batch: Batch) -> list[int]:
        """Return the byte offset of each row, followed by the total size."""
        if self._split.max_bytes is None:
            return []
        encoder = self.encoder
        return [0, *(encoder.measure_row_bytes(batch) + len(encoder.row_separator + encoder.row_terminator)).cum_sum()]

    def _find_group_key_changes(self, batch: Batch) -> list[int] | None:
        """Return the indexes of the rows whose `group_key` differs from the previous row's."""
        if (name := self._split.group_key) is None:
            return None
        column = batch.get_column(name) if batch.has_column(name) else values.make_nulls(batch.height)
        is_key_change = get_value_change_mask(values.concat([self._last_group_key, column])).slice(1)
        self._last_group_key = column.tail(1)
        return is_key_change.arg_true().to_list()

    def _find_part_end(
        self, start_index: int, row_count: int, row_byte_offsets: list[int], key_change_indexes: list[int] | None
    ) -> int:
        """Return the index of the first row from `start_index` that does not belong in the current file."""
        split, part, end_index = self._split, self.parts[-1], row_count
        if split.max_records is not None:
            end_index = min(end_index, start_index + split.max_records - part.row_count)
        if split.max_bytes is not None:
            used_bytes = (
                part.byte_count
                if part.row_count
                else part.byte_count + len(self.encoder.first_row_prefix) - len(self.encoder.row_separator)
            )
            end_index = min(
                end_index, bisect_left(row_byte_offsets, row_byte_offsets[start_index] + split.max_bytes - used_bytes)
            )
        end_index = max(end_index, start_index if part.row_count else start_index + 1)
        if key_change_indexes is None or end_index == row_count:
            return end_index
        index = bisect_left(key_change_indexes, end_index)
        next_change_index = key_change_indexes[index] if index < len(key_change_indexes) else row_count
        if next_change_index > end_index and split.oversize_group != "allow":
            message = f"A group of `{split.group_key}` exceeds the split limit in `{part.output.path.name}`."
            if split.oversize_group == "error":
                raise EvaluationError(message, split.get_value_span("oversize_group"))
            self._report_warning(message, split.get_value_span("group_key"))
        return next_change_index
