"""The rows that pass from one node to the next."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import polars as pl

from clinker_engine.runtime import values

HIDDEN_PREFIX = "\x1f"
"""The name prefix of the runtime's internal columns. They stay with their rows, and no sink writes them."""

ORIGIN_COLUMN = f"{HIDDEN_PREFIX}origin"
"""`UInt32`, an id from `OriginTable`: the row's source and file."""
ROW_NUMBER_COLUMN = f"{HIDDEN_PREFIX}row"
"""`Int64`: the row's number in its source, counted from 1 across all of the source's files."""
EVENT_TIME_COLUMN = f"{HIDDEN_PREFIX}event time"
"""The row's datetime minus the watermark's `delay`, if its source has a watermark."""
RECORD_VARIABLE_PREFIX = f"{HIDDEN_PREFIX}$record."
"""The prefix of a `$record` variable's column."""
RECORD_VARIABLE_WRITTEN_PREFIX = f"{RECORD_VARIABLE_PREFIX} set "
"""The prefix of a flag that is true where the variable was written, even with null. Other rows have its default."""
CORRELATION_COLUMN_PREFIX = f"{HIDDEN_PREFIX}$ck."
"""The prefix of a correlation key's column. `name.removeprefix(HIDDEN_PREFIX)` is its name in output files."""
FAILURE_GROUP_COLUMN_PREFIX = f"{HIDDEN_PREFIX}group in "
"""The prefix, before a source's name, of a text key that is equal for rows that fail together, or null for no group."""

_STRING_VIEW_BYTES = 16
"""Each string has a view, which Polars' own size estimate leaves out."""


class Batch(NamedTuple):
    """`frame` has the declared columns in order, then the `undeclared_names`. Hidden columns may be at any position.

    Columns use the layouts of `values`, so two batches on one edge may differ in dtypes and in undeclared columns.
    Every batch has `ORIGIN_COLUMN` and `ROW_NUMBER_COLUMN`. A name may be `*` or `^a$`, so never pass one to a
    Polars expression.
    """

    frame: pl.DataFrame
    undeclared_names: tuple[str, ...] = ()

    @classmethod
    def from_columns(cls, columns: dict[str, pl.Series], undeclared_names: Iterable[str] = ()) -> Batch:
        if "" in columns or len(set(map(len, columns.values()))) != 1:
            return cls(pl.DataFrame(columns), tuple(undeclared_names))
        # A list is much faster, but Polars would replace an empty name in it and not broadcast a constant.
        return cls(pl.DataFrame([column.alias(name) for name, column in columns.items()]), tuple(undeclared_names))

    @property
    def height(self) -> int:
        return self.frame.height

    @property
    def estimated_size(self) -> int:
        """The approximate size of the rows in bytes."""
        return int(self.frame.estimated_size()) + _STRING_VIEW_BYTES * _count_strings(self.frame)

    @property
    def visible_names(self) -> list[str]:
        return [name for name in self.frame.columns if not name.startswith(HIDDEN_PREFIX)]

    @property
    def declared_names(self) -> list[str]:
        return [name for name in self.visible_names if name not in self.undeclared_names]

    def get_hidden_names(self, *prefixes: str) -> list[str]:
        """The names of all hidden columns, or of those that start with one of `prefixes`."""
        return [name for name in self.frame.columns if name.startswith(prefixes or HIDDEN_PREFIX)]

    def has_column(self, name: str) -> bool:
        return name in self.frame.columns

    def get_column(self, name: str) -> pl.Series:
        return _clear_name_if_pattern_like(self.frame.get_column(name))

    def get_columns(self, names: Iterable[str] | None = None) -> dict[str, pl.Series]:
        if names is None:
            return {column.name: _clear_name_if_pattern_like(column) for column in self.frame.get_columns()}
        return {name: self.get_column(name) for name in names}

    def with_columns(self, columns: dict[str, pl.Series]) -> Batch:
        """Each column replaces the declared or hidden one of the same name, or is appended to the declared columns."""
        if not columns:
            return self
        undeclared_names = [name for name in self.undeclared_names if name not in columns]
        existing_columns = self.get_columns()
        undeclared_columns = {name: existing_columns.pop(name) for name in self.undeclared_names}
        return Batch.from_columns(
            existing_columns | columns | {name: undeclared_columns[name] for name in undeclared_names}, undeclared_names
        )

    def select(self, names: Iterable[str]) -> Batch:
        columns = self.get_columns(names)
        return Batch.from_columns(columns, (name for name in self.undeclared_names if name in columns))

    def drop(self, *names: str) -> Batch:
        return self.select(name for name in self.frame.columns if name not in names)

    def filter(self, mask: pl.Series) -> Batch:
        """The rows where the mask is true."""
        return self if mask.all(ignore_nulls=False) else self._replace(frame=self.frame.filter(mask))

    def take(self, indexes: pl.Series) -> Batch:
        """The rows at `indexes`. A null index gives a row of nulls."""
        # Gathering across chunks is ten times slower than rechunking first.
        return self._replace(frame=self.frame.rechunk()[indexes])

    def slice(self, start: int, length: int | None = None) -> Batch:
        return self._replace(frame=self.frame.slice(start, length))

    def iter_slices(self, length: int) -> Iterator[Batch]:
        return (self.slice(start, length) for start in range(0, self.height, length))


def _clear_name_if_pattern_like(column: pl.Series) -> pl.Series:
    """Many `Series` methods select the series by name, so the name must not look like a wildcard or a regex."""
    return column.alias("") if column.name.startswith(("^", "*")) else column


def estimate_column_size(column: pl.Series) -> int:
    """In bytes."""
    return Batch(column.to_frame()).estimated_size


def _count_strings(frame: pl.DataFrame) -> int:
    """Includes those inside arrays and maps."""
    string_count = 0
    for index, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pl.String):
            string_count += frame.height
        elif isinstance(dtype, pl.List):
            string_count += _count_strings(values.flatten(frame.to_series(index).alias("")).to_frame())
        elif isinstance(dtype, pl.Struct):
            string_count += _count_strings(frame.to_series(index).struct.unnest())
    return string_count


def concat_batches(batches: Sequence[Batch]) -> Batch:
    """Concatenate one or more batches. A column that a batch lacks is null in its rows."""
    if len(batches) == 1:
        return batches[0]
    undeclared_names = tuple(dict.fromkeys(name for batch in batches for name in batch.undeclared_names))
    return Batch(values.concat_frames(batch.frame for batch in batches), undeclared_names)


class RowNumberer:
    """Adds a hidden column that numbers rows across batches, so that their order can be restored."""

    def __init__(self, column_name: str) -> None:
        self._column_name = column_name
        self._row_count = 0

    def __call__(self, batch: Batch) -> Batch:
        start, self._row_count = self._row_count, self._row_count + batch.height
        return batch.with_columns({self._column_name: pl.int_range(start, self._row_count, eager=True)})
