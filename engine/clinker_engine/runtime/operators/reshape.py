"""The reshape node."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import cast

import polars as pl

from clinker_engine.base.yaml.tree import YamlScalar
from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.nodes import differences
from clinker_engine.pipeline.nodes.reshape import ReshapeNode, ReshapeRule
from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import ORIGIN_COLUMN, Batch
from clinker_engine.runtime.cxl.aggregation import Aggregation
from clinker_engine.runtime.cxl.dispatch import get_true_mask
from clinker_engine.runtime.cxl.evaluator import Evaluator
from clinker_engine.runtime.diagnostics import report_difference
from clinker_engine.runtime.error_handling.failures import Failure, FailureCategory
from clinker_engine.runtime.execution.operator import Operator, OperatorResult, RunContext, get_expression
from clinker_engine.runtime.formats.key_orders import KEY_ORDER_COLUMN
from clinker_engine.runtime.operators.audit_columns import mark_original_rows, mark_synthesized_rows, uses_audit_columns
from clinker_engine.runtime.operators.group_buffer import GROUP_BUFFER_COLUMN_PREFIX, GroupBuffer
from clinker_engine.runtime.operators.keys import KeyColumns
from clinker_engine.runtime.operators.partial_aggregates import ARRIVAL_INDEX_COLUMN, GROUP_ANY_FLAG_COLUMN
from clinker_engine.runtime.values.masks import set_null_unless
from clinker_engine.shapes import SpannedString

_GROUP_ID_COLUMN = f"{GROUP_BUFFER_COLUMN_PREFIX}group id"


class _RuleEvaluation:
    """Evaluates the CXL of all rules on one batch. Only the first error of a row is reported."""

    def __init__(self, stage: PlanStage, evaluator: Evaluator, rows: Batch) -> None:
        self._stage = stage
        self._evaluator = evaluator
        self._rows = rows
        self.is_valid = pl.repeat(True, rows.height, eager=True)
        self.failures: list[Failure] = []

    def evaluate(self, code: YamlScalar, mask: pl.Series, triggering_field: str | None = None) -> pl.Series:
        active_mask = mask & self.is_valid
        result = self._evaluator.evaluate_expression(
            get_expression(self._stage, code),
            self._rows,
            active_row_mask=active_mask,
            triggering_field=triggering_field,
        )
        for row_errors in result.errors:
            self.failures.append(row_errors.to_failure(self._rows))
            report_difference(differences.RESHAPE_OR_CULL_FAILURE, row_errors.span)
        self.is_valid &= result.is_valid | ~active_mask
        return result.values

    def evaluate_assignments(
        self, assignments: Mapping[SpannedString, YamlScalar], mask: pl.Series
    ) -> dict[str, pl.Series]:
        return {str(name): self.evaluate(code, mask, str(name)) for name, code in assignments.items()}


class ReshapeOperator(Operator):
    def __init__(self, stage: PlanStage, run: RunContext) -> None:
        self._stage = stage
        self._node = cast(ReshapeNode, stage.checked_node.node)
        config = self._node.config
        self._evaluator = Evaluator(stage, run)
        self._rule_by_trigger_column = {
            f"{GROUP_BUFFER_COLUMN_PREFIX}triggered {index}": rule for index, rule in enumerate(config.rules)
        }
        self._adds_audit_columns = uses_audit_columns(run.plan)
        self._key_columns = KeyColumns(stage, run.origins, config.partition_by, config.order_by)
        self._key_name_by_copy_column = {
            f"{GROUP_BUFFER_COLUMN_PREFIX}key {index}": name
            for index, name in enumerate(self._key_columns.group_key_names)
        }
        self._group_buffer = GroupBuffer(
            run, list(self._key_name_by_copy_column), self._key_columns.sort_keys, Aggregation(self._evaluator, [])
        )

    def push(self, batch: Batch, input_index: int) -> Iterator[OperatorResult]:
        batch = self._key_columns.add_metadata_keys(batch)
        evaluation = _RuleEvaluation(self._stage, self._evaluator, batch)
        trigger_masks = {
            name: get_true_mask(evaluation.evaluate(rule.when, evaluation.is_valid))
            for name, rule in self._rule_by_trigger_column.items()
        }
        yield evaluation.failures
        key_copies = {
            name: _replace_empty_strings_with_null(batch.get_column(key_name))
            for name, key_name in self._key_name_by_copy_column.items()
        }
        self._group_buffer.add_input(batch.with_columns(trigger_masks | key_copies).filter(evaluation.is_valid))

    def finish(self) -> Iterator[OperatorResult]:
        for group_summaries, batches in self._group_buffer.iter_partitions(self._select_keys_and_conflict_flag):
            for rows, group_indexes in batches:
                is_in_conflicting_group = group_summaries.get_column(GROUP_ANY_FLAG_COLUMN).gather(group_indexes)
                if is_in_conflicting_group.any():
                    group_ids = group_summaries.get_column(ARRIVAL_INDEX_COLUMN).gather(group_indexes)
                    conflict_failures, has_conflict = self._find_conflicts(
                        rows.with_columns({_GROUP_ID_COLUMN: group_ids})
                    )
                    is_rejected_with_group = is_in_conflicting_group & ~has_conflict
                    if is_rejected_with_group.any() or group_ids.filter(is_in_conflicting_group).is_duplicated().any():
                        report_difference(differences.RESHAPE_OR_CULL_FAILURE, self._node.name.span)
                    yield [
                        *(
                            failure.link_to_triggers(failure.rows.get_column(_GROUP_ID_COLUMN))
                            for failure in conflict_failures
                        ),
                        self._build_conflicting_group_failure(rows.filter(is_rejected_with_group)).link_to_triggers(
                            group_ids.filter(is_rejected_with_group)
                        ),
                    ]
                yield self._apply_rules(rows.filter(~is_in_conflicting_group))
        yield from self._group_buffer.drain()

    def _select_keys_and_conflict_flag(self, rows: Batch) -> Batch:
        return rows.select([*self._key_name_by_copy_column, ORIGIN_COLUMN, ARRIVAL_INDEX_COLUMN]).with_columns(
            {GROUP_ANY_FLAG_COLUMN: self._find_conflicts(rows)[1]}
        )

    def _find_conflicts(self, rows: Batch) -> tuple[list[Failure], pl.Series]:
        """The rows on which two rules set one column, as failures and as a mask."""
        failures, has_conflict = [], pl.repeat(False, rows.height, eager=True)
        for (first_trigger_column, first_rule), (second_trigger_column, second_rule) in combinations(
            self._rule_by_trigger_column.items(), 2
        ):
            if column_name := next(
                (name for name in _get_mutate_assignments(second_rule) if name in _get_mutate_assignments(first_rule)),
                None,
            ):
                is_first_conflict = (
                    rows.get_column(first_trigger_column) & rows.get_column(second_trigger_column) & ~has_conflict
                )
                has_conflict |= is_first_conflict
                message = (
                    f"The rules `{first_rule.name}` and `{second_rule.name}` both set `{column_name}` on this row."
                )
                stage_label = f"reshape:{self._node.name}:{first_rule.name}+{second_rule.name}"
                failures.append(
                    Failure(
                        rows.filter(is_first_conflict),
                        column_name.span,
                        message,
                        column_name,
                        None,
                        FailureCategory.MUTATION_CONFLICT,
                        stage_label,
                    )
                )
        return failures, has_conflict

    def _build_conflicting_group_failure(self, rows: Batch) -> Failure:
        message = "Two rules conflict on another row of this group."
        return Failure(
            rows, self._node.name.span, message, category=FailureCategory.MUTATION_CONFLICT, is_trigger=False
        )

    def _apply_rules(self, rows: Batch) -> list[Failure]:
        """Every rule is evaluated on the original input rows."""
        evaluation = _RuleEvaluation(self._stage, self._evaluator, rows)
        mutated_rows, synthesized_rows_and_masks = rows, []
        mutation_masks_by_label: dict[str, pl.Series] = {}
        for trigger_column, rule in self._rule_by_trigger_column.items():
            is_triggered, rule_label = rows.get_column(trigger_column), f"{self._node.name}:{rule.name}"
            mutation_masks_by_label |= {rule_label: is_triggered} if rule.mutate else {}
            new_values = evaluation.evaluate_assignments(_get_mutate_assignments(rule), is_triggered)
            mutated_rows = mutated_rows.with_columns(
                {
                    column_name: values.choose(
                        is_triggered, new_values[column_name], mutated_rows.get_column(column_name)
                    )
                    for column_name in new_values
                }
            )
            if synthesis := rule.synthesize:
                base_rows = rows if synthesis.copy_from == "trigger" else _set_visible_columns_to_null(rows)
                new_rows = base_rows.with_columns(evaluation.evaluate_assignments(synthesis.overrides, is_triggered))
                if self._adds_audit_columns:
                    new_rows = mark_synthesized_rows(new_rows, rule_label)
                synthesized_rows_and_masks.append((new_rows, is_triggered))
        if self._adds_audit_columns:
            mutated_rows = mark_original_rows(mutated_rows, mutation_masks_by_label)
        self._group_buffer.add_output(mutated_rows.filter(evaluation.is_valid))
        for index, (batch, is_triggered) in enumerate(synthesized_rows_and_masks):
            self._group_buffer.add_output(batch.filter(is_triggered & evaluation.is_valid), rule_index=index)
        return evaluation.failures


def _get_mutate_assignments(rule: ReshapeRule) -> Mapping[SpannedString, YamlScalar]:
    return rule.mutate.set if rule.mutate else {}


def _replace_empty_strings_with_null(column: pl.Series) -> pl.Series:
    """As in upstream, a reshape groups an empty string with null."""
    texts = values.split_by_kind(column).get(Kind.STRING)
    return column if texts is None else set_null_unless(column, texts.ne_missing(""))


def _set_visible_columns_to_null(rows: Batch) -> Batch:
    """In a composition, this includes the caller's columns that the input port does not declare."""
    null_columns = dict.fromkeys(rows.visible_names, values.make_nulls(rows.height))
    return Batch.from_columns(rows.drop(KEY_ORDER_COLUMN).get_columns() | null_columns, rows.undeclared_names)
