"""Pairs expected rows with actual rows. An expected row names only the columns that it compares."""

import math
from collections import deque
from collections.abc import Hashable, Sequence
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from clinker_engine.analysis.test_files.model import Row as Row
from clinker_engine.runtime import values

_MAX_SIMILARITY_COMPARISONS = 250_000


class RowPair(NamedTuple):
    """An index is None if the other row has no counterpart."""

    expected_index: int | None
    actual_index: int | None
    different_columns: tuple[str, ...] = ()

    @property
    def is_match(self) -> bool:
        return self.expected_index is not None and self.actual_index is not None and not self.different_columns


def get_comparison_key(value: object) -> Hashable:
    """Equal for equal values: `1`, `1.0` and `1.00`, two NaNs, or a date and its ISO text, but not `1` and `true`."""
    match value:
        case bool():
            return "bool", value
        case float():
            return ("nan",) if math.isnan(value) else Decimal(repr(value))
        case date():
            return value.isoformat()
        case values.ExtendedDateTime():
            return str(values.to_text(values.make_constant(value), "T").item())
        case list() | tuple():
            return "array", tuple(map(get_comparison_key, value))
        case dict():
            return "map", frozenset((name, get_comparison_key(item)) for name, item in value.items())
    assert isinstance(value, Hashable)
    return value


def pair_rows(expected_rows: Sequence[Row], actual_rows: Sequence[Row], *, is_ordered: bool = False) -> list[RowPair]:
    """One pair for each expected row in order, then one for each remaining actual row.

    Unless `is_ordered`, as many rows as possible match exactly, and the rest are paired by similarity.
    """
    normalized_expected_rows, normalized_actual_rows = (
        [{name: get_comparison_key(value) for name, value in row.items()} for row in rows]
        for rows in (expected_rows, actual_rows)
    )
    if is_ordered:
        actual_by_expected_index = {index: index for index in range(min(len(expected_rows), len(actual_rows)))}
    else:
        actual_by_expected_index = _find_maximum_matching(
            _find_matching_row_indexes(normalized_expected_rows, normalized_actual_rows)
        )
        _pair_similar_rows(actual_by_expected_index, normalized_expected_rows, normalized_actual_rows)
    pairs = [
        RowPair(
            index,
            actual_by_expected_index[index],
            _find_different_columns(normalized_row, normalized_actual_rows[actual_by_expected_index[index]]),
        )
        if index in actual_by_expected_index
        else RowPair(index, None)
        for index, normalized_row in enumerate(normalized_expected_rows)
    ]
    paired_indexes = set(actual_by_expected_index.values())
    return pairs + [RowPair(None, index) for index in range(len(actual_rows)) if index not in paired_indexes]


def _find_different_columns(expected_row: Row, actual_row: Row) -> tuple[str, ...]:
    return tuple(name for name, key in expected_row.items() if actual_row.get(name) != key)


def _find_matching_row_indexes(expected_rows: Sequence[Row], actual_rows: Sequence[Row]) -> list[list[int]]:
    """For each expected row, the indexes of the actual rows that match it."""
    lookup_by_column_names: dict[tuple[str, ...], dict[tuple[object, ...], list[int]]] = {
        tuple(row): {} for row in expected_rows
    }
    for column_names, row_indexes_by_values in lookup_by_column_names.items():
        for row_index, row in enumerate(actual_rows):
            row_indexes_by_values.setdefault(tuple(map(row.get, column_names)), []).append(row_index)
    return [lookup_by_column_names[tuple(row)].get(tuple(row.values()), []) for row in expected_rows]


def _find_maximum_matching(candidates_by_row: Sequence[Sequence[int]]) -> dict[int, int]:
    """Maps expected to actual indexes. Augmenting paths keep a short row from taking another's only match."""
    actual_by_expected_index: dict[int, int] = {}
    expected_by_actual_index: dict[int, int] = {}
    for start_index in range(len(candidates_by_row)):
        predecessor_by_actual_index: dict[int, int] = {}
        queue, unmatched_actual_index = deque([start_index]), None
        while queue and unmatched_actual_index is None:
            expected_index = queue.popleft()
            for actual_index in candidates_by_row[expected_index]:
                if actual_index not in predecessor_by_actual_index:
                    predecessor_by_actual_index[actual_index] = expected_index
                    if actual_index not in expected_by_actual_index:
                        unmatched_actual_index = actual_index
                        break
                    queue.append(expected_by_actual_index[actual_index])
        while unmatched_actual_index is not None:
            expected_index = predecessor_by_actual_index[unmatched_actual_index]
            expected_by_actual_index[unmatched_actual_index] = expected_index
            actual_by_expected_index[expected_index], unmatched_actual_index = (
                unmatched_actual_index,
                actual_by_expected_index.get(expected_index),
            )
    return actual_by_expected_index


def _pair_similar_rows(
    actual_by_expected_index: dict[int, int], expected_rows: Sequence[Row], actual_rows: Sequence[Row]
) -> None:
    """Add pairs of unmatched rows to `actual_by_expected_index`, those with the fewest different columns first."""
    paired_indexes = set(actual_by_expected_index.values())
    expected_indexes = [index for index in range(len(expected_rows)) if index not in actual_by_expected_index]
    actual_indexes = [index for index in range(len(actual_rows)) if index not in paired_indexes]
    if len(expected_indexes) * len(actual_indexes) > _MAX_SIMILARITY_COMPARISONS:
        actual_by_expected_index.update(zip(expected_indexes, actual_indexes, strict=False))
        return
    distances = (
        (
            len(_find_different_columns(expected_rows[expected_index], actual_rows[actual_index])),
            expected_index,
            actual_index,
        )
        for expected_index in expected_indexes
        for actual_index in actual_indexes
    )
    for _, expected_index, actual_index in sorted(distances):
        if expected_index not in actual_by_expected_index and actual_index not in paired_indexes:
            actual_by_expected_index[expected_index] = actual_index
            paired_indexes.add(actual_index)
