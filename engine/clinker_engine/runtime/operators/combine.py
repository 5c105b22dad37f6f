"""The combine node."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, reduce
from operator import add
from typing import cast

import polars as pl

from clinker_engine.base.span import Span
from clinker_engine.cxl.program import CxlProgram
from clinker_engine.cxl.tree import flatten_statements
from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.edge import MAIN_PORT
from clinker_engine.pipeline.nodes import differences
from clinker_engine.pipeline.nodes.combine import CombineNode
from clinker_engine.pipeline.plan import PlanStage, get_source_configs
from clinker_engine.pipeline.rules import EMPTY_JOIN
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import (
    CORRELATION_COLUMN_PREFIX,
    FAILURE_GROUP_COLUMN_PREFIX,
    ORIGIN_COLUMN,
    RECORD_VARIABLE_PREFIX,
    ROW_NUMBER_COLUMN,
    Batch,
    RowNumberer,
)
from clinker_engine.runtime.cxl.evaluator import Evaluator
from clinker_engine.runtime.cxl.shared_variables import SharedVariableRunner
from clinker_engine.runtime.diagnostics import report_difference, report_warning
from clinker_engine.runtime.error_handling.correlation_policy import compute_failure_group_keys
from clinker_engine.runtime.error_handling.failures import get_row_location
from clinker_engine.runtime.errors import EvaluationError
from clinker_engine.runtime.execution.operator import Operator, OperatorResult, RunContext, get_expression
from clinker_engine.runtime.execution.schedule import find_ancestors, get_lookup_input_indexes
from clinker_engine.runtime.operators.joins.binary_join import BinaryJoin
from clinker_engine.runtime.operators.joins.conditions import (
    JoinConditions,
    QualifiedColumn,
    find_read_columns,
    plan_join_chain,
)
from clinker_engine.runtime.operators.joins.match_collection import collect_matches
from clinker_engine.runtime.operators.joins.rows import (
    DRIVER_INDEX_COLUMN,
    JOIN_COLUMN_PREFIX,
    JoinSides,
    rebatch_by_driver,
)
from clinker_engine.runtime.operators.joins.statistics import JoinStatisticsCollector
from clinker_engine.runtime.provenance import PAIR_ID_COLUMN, ROW_ID_COLUMN, JoinedRows, Provenance

_UPSTREAM_COLLECT_LIMIT = 10_000


class CombineOperator(Operator):
    def __init__(self, stage: PlanStage, run: RunContext) -> None:
        node = cast(CombineNode, stage.checked_node.node)
        self._stage = stage
        self._run = run
        self._config = config = node.config
        self._qualifiers = list(map(str, node.input))
        self._lookup_input_indexes = get_lookup_input_indexes(stage)
        self.sequential_input_groups = [self._lookup_input_indexes, [self._qualifiers.index(node.driver_qualifier)]]
        self._sides = sides = JoinSides(
            str(node.driver_qualifier), [self._qualifiers[input_index] for input_index in self._lookup_input_indexes]
        )
        self._evaluator = Evaluator(stage, run)
        joins = plan_join_chain(get_expression(stage, config.where), sides.driver_qualifier, sides.lookup_qualifiers)
        self._needs_whole_rows = (
            config.match == "collect" or run.plan.error_handling.strategy == "continue" or bool(run.provenance)
        )
        self._referenced_columns = _find_program_reads(stage.checked_node.programs.values())
        # A join can stop at its first match only if no later condition reads its input.
        can_stop_early_flags = (
            not any(later_join.reads_earlier_input(join.lookup_qualifier) for later_join in joins[index + 1 :])
            for index, join in enumerate(joins)
        )
        self._join_by_qualifier = {
            join.lookup_qualifier: BinaryJoin(
                join,
                sides,
                self._evaluator,
                run.memory,
                first_match_only=config.match == "first" and can_stop_early,
                upstream_joins_in_memory=config.strategy == "auto" and not join.range_comparisons,
                unused_columns=self._find_unused_columns(join, joins),
            )
            for join, can_stop_early in zip(joins, can_stop_early_flags, strict=True)
        }
        self._add_driver_index = RowNumberer(DRIVER_INDEX_COLUMN)
        self._output_row_count = 0
        self._statistics_collector = JoinStatisticsCollector(sides, self._join_by_qualifier)
        self._correlation_keys_by_lookup_source = _find_correlation_keys_by_lookup_source(
            stage, run, self._qualifiers.index(node.driver_qualifier)
        )

    def _find_unused_columns(self, join: JoinConditions, joins: Sequence[JoinConditions]) -> set[QualifiedColumn]:
        """The columns that only the keys of `join` read, and the locations of its lookup rows."""
        if self._needs_whole_rows or self._run.observers_read_columns:
            return set()
        used_columns = _find_program_reads([self._stage.checked_node.programs[self._config.cxl]])
        for other_join in joins:
            used_columns |= find_read_columns(other_join.residual_conditions)
            used_columns |= find_read_columns(() if other_join is join else other_join.key_expressions)
        location_columns = {(join.lookup_qualifier, name) for name in (ORIGIN_COLUMN, ROW_NUMBER_COLUMN)}
        return (find_read_columns(join.key_expressions) - used_columns) | location_columns

    @cached_property
    def _program_runner(self) -> SharedVariableRunner:
        return SharedVariableRunner(
            self._evaluator, self._stage.checked_node.programs[self._config.cxl], self._sides.get_inputs
        )

    def push(self, batch: Batch, input_index: int) -> Iterator[OperatorResult]:
        qualifier = self._qualifiers[input_index]
        if not self._needs_whole_rows:
            batch = batch.drop(
                *(name for name in batch.declared_names if (qualifier, name) not in self._referenced_columns)
            )
        if qualifier != self._sides.driver_qualifier:
            yield self._join_by_qualifier[qualifier].add_lookup_rows(batch.drop(*batch.undeclared_names))
        else:
            yield from self._join_batches([self._add_driver_index(batch)])

    def finish(self) -> Iterator[OperatorResult]:
        for index, join in enumerate(self._join_by_qualifier.values()):
            yield from self._join_batches(join.join_deferred_rows(), index + 1)
        self.join_statistics = statistics = self._statistics_collector.get_statistics()
        if statistics.unmatched_count and not statistics.matched_count and not self._is_lookup_truncated():
            message = f"No row of `{self._sides.driver_qualifier}` has a match, out of {statistics.unmatched_count:,}."
            hint = "Check that `where` compares the right columns, and that their values have the same form."
            report_warning(EMPTY_JOIN.create_diagnostic(self._config.where.inner_span, f"{message} {hint}"))

    def _join_batches(self, batches: Iterable[Batch], first_join_index: int = 0) -> Iterator[OperatorResult]:
        for join in list(self._join_by_qualifier.values())[first_join_index:]:
            batches = join.join(batches)
        if len(self._join_by_qualifier) > 1 or self._config.match == "collect":
            batches = rebatch_by_driver(batches)
        for batch in batches:
            if not batch.height:
                continue
            joined_rows = self._apply_match_mode(batch)
            if (is_failed := self._sides.get_failed_mask(joined_rows)) is not None:
                yield self._sides.build_failures(joined_rows, self._sides.get_errors(joined_rows))
                if self._config.match == "collect":
                    is_failed = joined_rows.get_column(DRIVER_INDEX_COLUMN).is_in(
                        joined_rows.get_column(DRIVER_INDEX_COLUMN).filter(is_failed).implode()
                    )
                joined_rows = joined_rows.filter(~is_failed)
            if self._run.provenance and joined_rows.height:
                joined_rows = self._assign_pair_ids(self._run.provenance, joined_rows)
            if (joined_rows := self._apply_on_miss(joined_rows)).height:
                yield from self._build_output(joined_rows)

    def _assign_pair_ids(self, provenance: Provenance, joined_rows: Batch) -> Batch:
        def evaluate_join_keys(row_indexes: pl.Series) -> dict[Span, pl.Series]:
            rows = joined_rows.take(row_indexes)
            return {
                span: key
                for join in self._join_by_qualifier.values()
                for span, key in join.get_driver_keys(rows).items()
            }

        null_row_id_column = {ROW_ID_COLUMN: values.make_nulls(joined_rows.height, Kind.INT)}
        batch_by_qualifier = {
            qualifier: self._sides.get_lookup_rows(joined_rows, qualifier)
            for qualifier in self._sides.lookup_qualifiers
        }
        lookup_batches = {
            qualifier: input_batch
            if input_batch.has_column(ROW_ID_COLUMN)
            else input_batch.with_columns(null_row_id_column)
            for qualifier, input_batch in batch_by_qualifier.items()
        }
        provenance_rows = JoinedRows(self._sides.driver_qualifier, joined_rows, lookup_batches, evaluate_join_keys)
        return provenance.assign_pair_ids(
            self._stage, provenance_rows, is_collect_match=self._config.match == "collect"
        )

    def _count_matched_inputs(self, joined_rows: Batch) -> pl.Series:
        """For each row, the number of lookup inputs that it has a row of."""
        return reduce(
            add,
            (
                self._sides.get_match_mask(joined_rows, qualifier).cast(pl.UInt8)
                for qualifier in self._join_by_qualifier
            ),
        )

    def _apply_match_mode(self, joined_rows: Batch) -> Batch:
        """The rows of a chain of joins that `match` keeps. A row whose `where` failed ranks as a complete match."""
        if len(self._join_by_qualifier) == 1:
            return joined_rows
        matched_input_counts = self._count_matched_inputs(joined_rows)
        if (is_failed := self._sides.get_failed_mask(joined_rows)) is not None:
            matched_input_counts = matched_input_counts.set(is_failed, len(self._join_by_qualifier))
        # A driver row with no complete match is one miss, with as many inputs as did match.
        frame = pl.DataFrame({"driver": joined_rows.get_column(DRIVER_INDEX_COLUMN), "matches": matched_input_counts})
        is_best_match = frame.select((pl.int_range(pl.len()) == pl.col("matches").arg_max()).over("driver")).to_series()
        return joined_rows.filter(
            is_best_match
            if self._config.match == "first"
            else is_best_match | (matched_input_counts == len(self._join_by_qualifier))
        )

    def _apply_on_miss(self, joined_rows: Batch) -> Batch:
        matches_all_inputs = self._count_matched_inputs(joined_rows) == len(self._join_by_qualifier)
        self._statistics_collector.add(joined_rows, matches_all_inputs)
        if self._config.on_miss == "skip":
            self.dropped_count += int((~matches_all_inputs).sum())
            return joined_rows.filter(matches_all_inputs)
        if self._config.on_miss == "error" and not matches_all_inputs.all() and not self._is_lookup_truncated():
            location = get_row_location(joined_rows, (~matches_all_inputs).arg_true()[0], self._run.origins)
            message = f"This row of `{self._sides.driver_qualifier}` has no match, and `on_miss` is `error`."
            raise EvaluationError(message, self._config.on_miss.span, location=location, code="E319")
        return joined_rows

    def _is_lookup_truncated(self) -> bool:
        return any(
            (port := self._stage.inputs[input_index]) and port.node in self._run.truncated_stages
            for input_index in self._lookup_input_indexes
        )

    def _build_output(self, joined_rows: Batch) -> Iterator[OperatorResult]:
        if self._config.match == "collect":
            rows = collect_matches(joined_rows, self._sides)
            if any(
                (rows.get_column(qualifier).list.len() > _UPSTREAM_COLLECT_LIMIT).any()
                for qualifier in self._sides.lookup_qualifiers
            ):
                report_difference(differences.COLLECT_LIMIT, self._config.match.span)
        else:
            result = self._program_runner.run_and_concat(joined_rows)
            self.dropped_count += result.dropped_count
            rows = result.apply_to(joined_rows.drop(*joined_rows.declared_names))
            if result.errors:
                yield self._sides.build_failures(joined_rows, result.errors)
        self._check_row_limit(rows)
        yield self._propagate_metadata(rows)

    def _check_row_limit(self, rows: Batch) -> None:
        max_rows, previous_count = self._config.max_output_rows, self._output_row_count
        self._output_row_count += rows.height
        if max_rows is not None and self._output_row_count > max_rows:
            location = get_row_location(rows, max_rows - previous_count, self._run.origins)
            message = f"This combine produces more than its `max_output_rows` of {max_rows:,}."
            raise EvaluationError(
                message, self._config.get_value_span("max_output_rows"), location=location, code="E325"
            )

    def _propagate_metadata(self, rows: Batch) -> Batch:
        """Add the lookup sides' `$record` variables and propagated keys that the driver lacks, and drop the rest."""
        correlation_keys = self._stage.checked_node.outputs[MAIN_PORT].correlation_keys
        columns = rows.drop(*rows.get_hidden_names(JOIN_COLUMN_PREFIX)).get_columns()
        if PAIR_ID_COLUMN in columns:
            columns[ROW_ID_COLUMN] = columns.pop(PAIR_ID_COLUMN)
        for input_index in self._lookup_input_indexes:
            lookup_rows = self._sides.get_lookup_rows(rows, self._qualifiers[input_index])
            for name in lookup_rows.get_hidden_names(RECORD_VARIABLE_PREFIX, CORRELATION_COLUMN_PREFIX):
                columns.setdefault(name, lookup_rows.get_column(name))
        correlation_columns = {
            CORRELATION_COLUMN_PREFIX + key: columns.get(
                CORRELATION_COLUMN_PREFIX + key, values.make_nulls(rows.height)
            )
            for key in sorted(correlation_keys)
        }
        if _PROPAGATED_KEYS_PSEUDO_SOURCE in self._correlation_keys_by_lookup_source:
            columns = {
                name: column for name, column in columns.items() if not name.startswith(FAILURE_GROUP_COLUMN_PREFIX)
            }
        for source_name, key_names in self._correlation_keys_by_lookup_source.items():
            failure_group_column_name = FAILURE_GROUP_COLUMN_PREFIX + (
                repr(key_names) if source_name == _PROPAGATED_KEYS_PSEUDO_SOURCE else source_name
            )
            columns[failure_group_column_name] = compute_failure_group_keys(
                [correlation_columns[CORRELATION_COLUMN_PREFIX + name] for name in key_names]
            )
        other_columns = {
            name: column for name, column in columns.items() if not name.startswith(CORRELATION_COLUMN_PREFIX)
        }
        return Batch.from_columns(other_columns | correlation_columns, rows.undeclared_names)


_PROPAGATED_KEYS_PSEUDO_SOURCE = ""
"""Replaces a source name for the keys that `propagate_ck` has extended, which belong to no single source."""


def _find_correlation_keys_by_lookup_source(
    stage: PlanStage, run: RunContext, driver_input_index: int
) -> dict[str, list[str]]:
    """The sources of the lookup inputs that have the same correlation key as the output, with the key's columns.

    A joined row also belongs to its key's group in those sources, even on a miss, because the missing match may be the
    row that failed. If `propagate_ck` adds keys to the driver's, `_PROPAGATED_KEYS_PSEUDO_SOURCE` lists them all, and
    a group is the rows that agree in every key.
    """
    correlation_keys = set(stage.checked_node.outputs[MAIN_PORT].correlation_keys)
    lookup_ancestors = find_ancestors(
        run.plan,
        (port.node for input_index, port in enumerate(stage.inputs) if port and input_index != driver_input_index),
    )
    keys_by_pseudo_source = (
        {}
        if correlation_keys == set(stage.checked_node.inputs[driver_input_index].correlation_keys)
        else {_PROPAGATED_KEYS_PSEUDO_SOURCE: sorted(correlation_keys)}
    )
    return keys_by_pseudo_source | {
        name: list(map(str, config.correlation_key))
        for name, config in get_source_configs(run.plan).items()
        if correlation_keys and name in lookup_ancestors and set(config.correlation_key) == correlation_keys
    }


def _find_program_reads(programs: Iterable[CxlProgram]) -> set[QualifiedColumn]:
    return find_read_columns(statement for program in programs for statement in flatten_statements(program.statements))
