"""The keys that a `distinct` statement has seen."""

import json
import sqlite3
from collections.abc import Mapping
from hashlib import blake2b

import polars as pl

from clinker_engine.cxl.types import Kind
from clinker_engine.runtime import values
from clinker_engine.runtime.errors import InputOutputError
from clinker_engine.runtime.grouping import find_first_equal_row_indexes
from clinker_engine.runtime.values.masks import make_mask, make_row_indexes

_DIGEST_LENGTH = 32
_ESTIMATED_BYTES_PER_KEY = 140


class SeenKeys:
    """An in-memory set, flushed to a temporary SQLite file whenever it exceeds `max_bytes` bytes."""

    def __init__(self, max_bytes: int) -> None:
        self.origin_ids: set[int] = set()  # The files that the rows came from, for the portability warning.
        self._max_bytes = max_bytes
        self._keys: set[str] = set()
        self._database: sqlite3.Connection | None = None

    def get_new_row_mask(self, columns: Mapping[str, pl.Series], *, should_record: bool) -> pl.Series:
        """True for each row that is the first with its key. With `should_record`, later calls treat those keys as
        seen.
        """
        row_count = len(next(iter(columns.values())))
        first_row_indexes = (
            find_first_equal_row_indexes(list(columns.values()), row_count) == make_row_indexes(row_count)
        ).arg_true()
        encoded_rows = _encode_rows({name: column.gather(first_row_indexes) for name, column in columns.items()})
        keys = [key if len(key) < _DIGEST_LENGTH else _hash_key(key) for key in encoded_rows.to_list()]
        try:
            new_keys = set(keys) - self._keys
            if self._database and new_keys:
                query = "SELECT value FROM json_each(?) WHERE value IN seen"
                new_keys.difference_update(
                    key for (key,) in self._database.execute(query, [_encode_sorted_keys(new_keys)])
                )
            if should_record:
                self._record_keys(new_keys)
        except sqlite3.Error as error:
            raise InputOutputError(f"Cannot write the keys of `distinct` to a temporary file: {error}.") from error
        return make_mask(
            first_row_indexes.filter(pl.Series([key in new_keys for key in keys], dtype=pl.Boolean)), row_count
        )

    def _record_keys(self, keys: set[str]) -> None:
        self._keys |= keys
        if len(self._keys) * _ESTIMATED_BYTES_PER_KEY <= self._max_bytes:
            return
        if self._database is None:
            self._database = sqlite3.connect("")  # With no name, SQLite removes the file however the process ends.
            self._database.executescript("PRAGMA journal_mode = OFF; CREATE TABLE seen (key PRIMARY KEY) WITHOUT ROWID")
        with self._database:
            self._database.execute("INSERT INTO seen SELECT value FROM json_each(?)", [_encode_sorted_keys(self._keys)])
        self._keys = set()


def _encode_sorted_keys(keys: set[str]) -> str:
    """Sorted, so that SQLite reads each of its pages once."""
    return json.dumps(pl.Series(list(keys)).sort().to_list())


def _hash_key(key: str) -> str:
    """A collision-resistant hash that replaces a long key."""
    return blake2b(key.encode(), digest_size=_DIGEST_LENGTH // 2).hexdigest()


def _encode_rows(columns: Mapping[str, pl.Series]) -> pl.Series:
    """A null is encoded like an absent column."""
    field_expressions = (
        pl.concat_str(pl.lit(json.dumps(name)), _encode_column(columns[name])) for name in sorted(columns)
    )
    return pl.select(pl.concat_str(field_expressions, ignore_nulls=True)).to_series()


def _encode_column(column: pl.Series) -> pl.Series:
    """A canonical text encoding: equal exactly for equal values, across batches."""
    text = values.make_nulls(len(column), Kind.STRING)
    for kind, kind_column in values.split_by_kind(column).items():
        encoded_text = (
            values.to_json(kind_column) if kind in (Kind.STRING, Kind.ARRAY, Kind.MAP) else values.to_text(kind_column)
        )
        text = values.coalesce(
            _normalize_number(encoded_text) if kind in (Kind.FLOAT, Kind.DECIMAL) else encoded_text, text
        )
    return text


def _normalize_number(text: pl.Series) -> pl.Series:
    has_fraction = text.str.contains(".", literal=True)
    return values.choose(has_fraction, text.str.strip_chars_end("0").str.strip_suffix("."), text).replace("-0", "0")
