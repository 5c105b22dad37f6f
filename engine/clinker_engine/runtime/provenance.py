"""Optional row ids that say where each row came from. A run without a `Provenance` computes none.

An id is a hash of the row's source and number, of a combine's pair of ids, or of an aggregate's group key. It is
therefore equal in two runs, and in two versions of a pipeline. Rows that `emit each` or a reshape copies share an id.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from hashlib import blake2b
from typing import NamedTuple
from zlib import crc32

import polars as pl

from clinker_engine.base.limits import MAX_EXACT_FLOAT_DIGITS
from clinker_engine.base.span import Span
from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import HIDDEN_PREFIX, ROW_NUMBER_COLUMN, Batch
from clinker_engine.runtime.cxl.recorder import StatementRecorder
from clinker_engine.runtime.values import decimals
from clinker_engine.runtime.values.numbers import RUNTIME_NUMBER_KINDS
from clinker_engine.runtime.values.text import to_text_without_trailing_zeros

ROW_ID_COLUMN = f"{HIDDEN_PREFIX}row id"
"""`Int64`, on every row of a run that has a `Provenance`."""
PAIR_ID_COLUMN = f"{HIDDEN_PREFIX}pair id"
"""Inside a combine: the id that the output row will have. There, `ROW_ID_COLUMN` is still the driver row's."""


class JoinedRows(NamedTuple):
    """Rows of a combine after `match` and before `on_miss`. All columns have the same length."""

    driver_qualifier: str
    driver_rows: Batch
    """The driver rows, with `PAIR_ID_COLUMN`."""
    lookup_rows_by_qualifier: Mapping[str, Batch]
    """The lookup row of each pair, with a null `ROW_ID_COLUMN` where there is none."""
    evaluate_join_keys: Callable[[pl.Series], dict[Span, pl.Series]]
    """Takes row indexes, and evaluates the driver's side of each join key for them."""


class Provenance:
    """Assigns `ROW_ID_COLUMN`. Subclass it to be told which rows each new id is derived from."""

    statement_recorder: StatementRecorder | None = None
    """Set it to record what CXL does to the traced rows."""

    def assign_source_row_ids(self, stage: PlanStage, rows: Batch) -> Batch:
        return rows.with_columns(
            {ROW_ID_COLUMN: _hash_columns_to_row_ids(stage, [rows.get_column(ROW_NUMBER_COLUMN)], rows.height)}
        )

    def assign_pair_ids(self, stage: PlanStage, joined_rows: JoinedRows, *, is_collect_match: bool) -> Batch:
        """Return the driver rows with `PAIR_ID_COLUMN`. If `is_collect_match`, a driver row's pairs share one id."""
        input_batches = [
            joined_rows.driver_rows,
            *(() if is_collect_match else joined_rows.lookup_rows_by_qualifier.values()),
        ]
        pair_ids = _hash_columns_to_row_ids(
            stage,
            [input_batch.get_column(ROW_ID_COLUMN) for input_batch in input_batches],
            joined_rows.driver_rows.height,
        )
        rows = joined_rows.driver_rows.with_columns({PAIR_ID_COLUMN: pair_ids})
        self.on_join(stage, joined_rows._replace(driver_rows=rows))
        return rows

    def assign_group_ids(self, stage: PlanStage, rows: Batch, key_names: Sequence[str]) -> Batch:
        """Replace the `ROW_ID_COLUMN` of each row with that of its group."""
        group_ids = compute_group_row_ids(stage, rows, key_names)
        if rows.has_column(ROW_ID_COLUMN):
            self.on_group_members(stage, rows, key_names, group_ids)
        return rows.with_columns({ROW_ID_COLUMN: group_ids})

    def on_join(self, stage: PlanStage, joined_rows: JoinedRows) -> None:
        """A combine has matched these driver rows, or found no match for them."""

    def on_group_members(self, stage: PlanStage, rows: Batch, key_names: Sequence[str], group_ids: pl.Series) -> None:
        """An aggregate has added `rows` to the groups `group_ids`. A row in several time windows is repeated."""

    def on_retracted_rows(self, stage: PlanStage, rows: Batch) -> None:
        """An aggregate has left out `rows`, because they or an aggregate row computed from them failed."""


def compute_group_row_ids(stage: PlanStage, rows: Batch, key_names: Sequence[str]) -> pl.Series:
    """An id for each row that is equal for the rows of one group, in any batch."""
    return _hash_columns_to_row_ids(stage, [_hash_key_column(rows.get_column(name)) for name in key_names], rows.height)


def _hash_key_column(column: pl.Series) -> pl.Series:
    """`compute_stable_hash` alone ignores the type, the low digits of a long number and the order of an array."""
    hashes = values.compute_stable_hash([column])
    for kind, kind_column in values.split_by_kind(column).items():
        if kind not in RUNTIME_NUMBER_KINDS:
            hashes += kind_column.is_not_null().cast(pl.UInt64) * crc32(kind.name.encode())
        if kind in (Kind.INT, Kind.DECIMAL, Kind.ARRAY) and kind_column.count():
            disambiguating_text = _get_disambiguating_text(kind, kind_column)
            hashes ^= disambiguating_text.hash(1) * disambiguating_text.is_not_null().cast(pl.UInt64)
    return hashes


def _get_disambiguating_text(kind: Kind, column: pl.Series) -> pl.Series:
    """Null for the values that `values.compute_stable_hash` already tells apart."""
    if kind is Kind.ARRAY:
        return values.to_json(column)
    if kind is Kind.INT and decimals.get_max_magnitude(column) < 10**MAX_EXACT_FLOAT_DIGITS:
        return values.make_nulls(len(column), Kind.STRING)
    text = to_text_without_trailing_zeros(column)
    return text.set(text.str.count_matches(r"\d") <= MAX_EXACT_FLOAT_DIGITS, None)


def _hash_columns_to_row_ids(stage: PlanStage, columns: Sequence[pl.Series], height: int) -> pl.Series:
    seed = int.from_bytes(blake2b(stage.name.encode(), digest_size=8).digest())
    if not columns:
        return pl.Series([seed >> 1], dtype=pl.Int64).new_from_index(0, height)
    uint64_columns = (pl.lit(column.cast(pl.UInt64, wrap_numerical=True)).fill_null(0) for column in columns)
    hashes = reduce(lambda combined_hash, bits: (combined_hash ^ bits).hash(3), uint64_columns, pl.lit(seed, pl.UInt64))
    return pl.DataFrame().select_seq(hashes.reinterpret(signed=True)).to_series()
