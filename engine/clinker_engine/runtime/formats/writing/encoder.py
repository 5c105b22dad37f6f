"""The interface of an output format's encoder, and helpers for implementing it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import BinaryIO, NamedTuple

import polars as pl

from clinker_engine.pipeline.endpoints.schemas import FileSchema
from clinker_engine.pipeline.endpoints.sink_config import SinkConfig
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.documents import DocumentTable
from clinker_engine.runtime.values.containers import get_item_row_indexes

type TruncationCounts = Counter[tuple[str, int]]
"""The number of values truncated under `truncation: warn`, by field name and width."""


class EncoderContext(NamedTuple):
    """What a sink gives the encoder of each of its files."""

    config: SinkConfig
    schema: FileSchema
    declared_column_names: Iterable[str]
    """The output columns that the pipeline declares."""
    truncation_counts: TruncationCounts
    is_streamed_by_upstream: bool
    document_table: DocumentTable


class EncodeError(Exception):
    """The format cannot represent a value or a name. `row_index` is the row's index in the batch."""

    def __init__(self, message: str, row_index: int = 0) -> None:
        super().__init__(message)
        self.row_index = row_index


def raise_on_invalid_rows(is_invalid: pl.Series, message: str, message_values: pl.Series | None = None) -> None:
    """Raise `EncodeError` for the first row in `is_invalid`. Its `message_values` entry replaces `{value}`."""
    if is_invalid.any():
        row_index = is_invalid.arg_true()[0]
        raise EncodeError(
            message if message_values is None else message.replace("{value}", str(message_values[row_index])), row_index
        )


@contextmanager
def map_item_errors_to_rows(item_counts: pl.Series) -> Iterator[None]:
    """Convert the index in an `EncodeError` from a flattened item to the row of its container."""
    try:
        yield
    except EncodeError as error:
        error.row_index = get_item_row_indexes(item_counts)[error.row_index]
        raise


class DelimiterCollision(NamedTuple):
    """The rows in which an array element of the column `column_name` contains the join delimiter."""

    has_collision: pl.Series
    column_name: str
    delimiter: str
    colliding_values: pl.Series
    """The first colliding element of each row."""


class FormatEncoder:
    """A file is a prologue, rows and an epilogue.

    `first_row_prefix` precedes the first row, and `row_separator` each later row.
    """

    first_row_prefix = b""
    row_separator = b""
    row_terminator = b""
    """Follows every row. A format has this or a `row_separator`, not both."""
    can_encode_rows_in_advance = False
    """Whether `write` only joins the UTF-8 texts of `encode_rows`, so that rows can be encoded in advance."""
    column_count = 0
    """The number of columns so far, in a format where later rows can add columns (CSV)."""
    source_formats: frozenset[str] = frozenset()
    """The formats that the rows were read from, which determine how their names are interpreted."""
    can_fail_after_prepare = True
    """Whether `encode_prologue` or `write` can raise or warn. If not, a run that writes nothing calls neither."""

    def prepare(self, batch: Batch) -> tuple[Batch, list[DelimiterCollision]]:
        """Called once for each batch, in order. The other methods take the result, or a subset of its rows."""
        return batch, []

    def encode_prologue(self, is_first_file: bool) -> bytes:
        return b""

    def encode_epilogue(self, is_empty: bool) -> bytes:
        return b""

    def encode_rows(self, batch: Batch) -> pl.Series:
        """Return the text of each row."""
        raise NotImplementedError

    def measure_row_bytes(self, batch: Batch) -> pl.Series:
        """The size of each row in bytes, without `row_separator` or `row_terminator`."""
        return self.encode_rows(batch).str.len_bytes()

    def write(self, batch: Batch, file: BinaryIO) -> None:
        row_text_frame = self.encode_rows(batch).to_frame()
        line_end = (self.row_separator or self.row_terminator).decode()
        terminated_rows = row_text_frame.head(-1) if self.row_separator else row_text_frame
        terminated_rows.write_csv(file, include_header=False, quote_style="never", line_terminator=line_end)
        file.write(row_text_frame.item(-1, 0).encode() if self.row_separator else b"")

    def pad_rows(self, encoded_rows: bytes, encoded_column_count: int) -> bytes:
        """Append empty cells to rows that were encoded with fewer columns than the current `column_count`."""
        return encoded_rows
