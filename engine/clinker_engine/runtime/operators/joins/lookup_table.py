"""Joining batches to a lookup side that is in memory."""

from collections.abc import Iterator

import polars as pl

from clinker_engine.cxl.tree import Expression
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.cxl.evaluator import Evaluator
from clinker_engine.runtime.cxl.scope import RowErrors
from clinker_engine.runtime.operators.joins.conditions import JoinConditions
from clinker_engine.runtime.operators.joins.lookup_index import JoinKeyColumns, LookupIndex
from clinker_engine.runtime.operators.joins.rows import JOIN_COLUMN_PREFIX, JoinSides
from clinker_engine.runtime.operators.joins.substrings import (
    SubstringIndex,
    find_substring_operands,
    should_index_substrings,
)
from clinker_engine.runtime.values.masks import make_row_indexes

_STRIDE_GROWTH_FACTOR = 4
_MAX_INPUT_ORDER_STRIDE = 16
"""Past this stride, the search for a first match switches from input order to the order of the range keys."""


def get_key_column_names(conditions: JoinConditions) -> list[str]:
    """The names of the hidden key columns on both sides, equality keys first."""
    return [f"{JOIN_COLUMN_PREFIX} key {key_index}" for key_index in range(len(conditions.keys))]


class LookupTable:
    """Some or all rows of a lookup side. Its joins keep unmatched driver rows and preserve their order."""

    def __init__(self, rows: Batch, conditions: JoinConditions, sides: JoinSides, evaluator: Evaluator) -> None:
        self._conditions = conditions
        self._sides = sides
        self._evaluator = evaluator
        keys, operators = self._get_keys(rows), [key.operator for key in conditions.range_comparisons]
        self.index = LookupIndex(keys, operators)
        self._text_expression_and_substring_index: tuple[Expression, SubstringIndex] | None = None
        if operands := find_substring_operands(conditions, sides.driver_qualifier):
            text_expression, substring_expression = operands
            result = evaluator.evaluate_expression(substring_expression, rows, {conditions.lookup_qualifier: rows})
            if not result.errors and should_index_substrings(result.values):
                self._text_expression_and_substring_index = (
                    text_expression,
                    SubstringIndex(keys, operators, result.values),
                )
        self._prefixed_lookup_rows = Batch.from_columns(
            sides.prefix_columns(conditions.lookup_qualifier, rows.drop(*get_key_column_names(conditions)))
        )
        self._has_residual_errors = False

    def join_first(self, batch: Batch) -> Iterator[Batch]:
        if self._conditions.range_comparisons or self._conditions.residual_conditions:
            first_pairs = self._find_first_pairs(batch)
            null_indexes = pl.repeat(None, batch.height, dtype=pl.UInt32, eager=True)
            lookup_indexes = null_indexes.scatter(first_pairs["left"], first_pairs["right"])
        else:
            lookup_indexes = self.index.find_first_row_indexes(self._get_keys(batch))
        yield self._mark_residual_errors(self._attach_lookup_rows(batch, lookup_indexes))

    def join_all(self, batch: Batch) -> Iterator[Batch]:
        joined_driver_count = 0
        candidate_frames = self._search_substrings(batch) or self.index.iter_pairs(
            self.index.build_probes(self._get_keys(batch))
        )
        for candidate_pairs in candidate_frames:
            pairs = self._filter_by_residuals(batch, candidate_pairs)
            if pairs.height:
                driver_indexes = make_row_indexes(pairs["left"][-1] + 1).slice(joined_driver_count).to_frame("left")
                joined_driver_count += driver_indexes.height
                pair_driver_indexes, pair_lookup_indexes = driver_indexes.join(
                    pairs, on="left", how="left", maintain_order="left_right"
                )
                yield self._mark_residual_errors(
                    self._attach_lookup_rows(batch.take(pair_driver_indexes), pair_lookup_indexes)
                )
        unmatched_rows = batch.slice(joined_driver_count)
        yield self._attach_lookup_rows(
            unmatched_rows, pl.repeat(None, unmatched_rows.height, dtype=pl.UInt32, eager=True)
        )

    def _find_first_pairs(self, batch: Batch) -> pl.DataFrame:
        """Scan each row's candidates in growing strides, so that the cost does not depend on the number of later
        matches.
        """
        first_pair_frames = [pl.DataFrame(schema={"left": pl.UInt32, "right": pl.UInt32})]
        if candidate_frames := self._search_substrings(batch):
            first_pair_frames += (
                _keep_first_pairs([self._filter_by_residuals(batch, pairs)]) for pairs in candidate_frames
            )
            return pl.concat(first_pair_frames)
        interval_index, probes = self.index.input_order_index, self.index.build_probes(self._get_keys(batch))
        intervals, stride = interval_index.find_intervals(probes), 1
        while intervals.height and (stride <= _MAX_INPUT_ORDER_STRIDE or not self._conditions.range_comparisons):
            stride_intervals = intervals.with_columns(end=pl.min_horizontal("end", pl.col("start") + stride))
            resolved_pairs = _keep_first_pairs(
                [
                    first_pair_frames[0],
                    *(
                        _keep_first_pairs([self._filter_by_residuals(batch, pairs)])
                        for pairs in interval_index.iter_pairs(stride_intervals)
                    ),
                ]
            )
            first_pair_frames.append(resolved_pairs)
            if resolved_pairs.height == intervals.height:
                return pl.concat(first_pair_frames)
            intervals = intervals.join(resolved_pairs, on="left", how="anti", maintain_order="left")
            intervals = intervals.with_columns(start=pl.col("start") + stride).filter(pl.col("start") < pl.col("end"))
            stride *= _STRIDE_GROWTH_FACTOR
        if intervals.height:
            first_pair_frames += [
                _keep_first_pairs([self._filter_by_residuals(batch, pairs)])
                for pairs in self.index.iter_pairs(intervals)
            ]
        return pl.concat(first_pair_frames)

    def _search_substrings(self, batch: Batch) -> Iterator[pl.DataFrame] | None:
        """The candidate pairs, or None if there is no substring index or a text of `batch` may make a pair fail."""
        if not self._text_expression_and_substring_index:
            return None
        text_expression, substring_index = self._text_expression_and_substring_index
        result = self._evaluator.evaluate_expression(text_expression, batch, self._sides.get_inputs(batch))
        if result.errors or result.values.dtype != pl.String:
            return None
        return substring_index.iter_pairs(self._get_keys(batch), result.values)

    def _get_keys(self, rows: Batch) -> JoinKeyColumns:
        columns = list(rows.get_columns(get_key_column_names(self._conditions)).values())
        equality_count = len(self._conditions.equalities)
        return JoinKeyColumns(rows.height, columns[:equality_count], columns[equality_count:])

    def _attach_lookup_rows(self, batch: Batch, lookup_indexes: pl.Series) -> Batch:
        return batch.with_columns(self._prefixed_lookup_rows.take(lookup_indexes).get_columns())

    def _filter_by_residuals(self, batch: Batch, pairs: pl.DataFrame) -> pl.DataFrame:
        """The pairs for which the residual conditions are all true, or fail to evaluate."""
        if not self._conditions.residual_conditions or not pairs.height:
            return pairs
        joined_rows = self._attach_lookup_rows(batch.take(pairs["left"]), pairs["right"])
        is_retained, errors = self._evaluate_residuals(joined_rows, pl.repeat(True, joined_rows.height, eager=True))
        for row_errors in errors:
            is_retained = is_retained.scatter(row_errors.row_indexes, True)
            self._has_residual_errors = True
        return pairs.filter(is_retained)

    def _evaluate_residuals(self, joined_rows: Batch, active_mask: pl.Series) -> tuple[pl.Series, list[RowErrors]]:
        """As in `and`, a false condition stops the evaluation of a row, and a null one does not."""
        inputs, errors, is_match = self._sides.get_inputs(joined_rows), [], active_mask
        for condition in self._conditions.residual_conditions:
            result = self._evaluator.evaluate_expression(condition, joined_rows, inputs, active_row_mask=active_mask)
            is_match = is_match & result.is_true
            active_mask = result.is_true | (result.is_valid & result.values.is_null())
            errors += result.errors
        return is_match, errors

    def _mark_residual_errors(self, joined_rows: Batch) -> Batch:
        if not self._has_residual_errors:
            return joined_rows
        _, errors = self._evaluate_residuals(
            joined_rows, self._sides.get_match_mask(joined_rows, self._conditions.lookup_qualifier)
        )
        return self._sides.mark_failed(joined_rows, errors)


def _keep_first_pairs(pair_frames: list[pl.DataFrame]) -> pl.DataFrame:
    """The first pair of each `left`. `pair_frames` must be sorted."""
    all_pairs = pl.concat(pair_frames)
    return all_pairs.filter(all_pairs["left"].ne_missing(all_pairs["left"].shift()))
