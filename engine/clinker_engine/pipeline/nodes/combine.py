"""The combine node."""

from collections.abc import Iterator
from functools import cached_property

from clinker_engine.base.diagnostics import Diagnostic, Fix, format_names
from clinker_engine.base.symbols import Occurrence, SymbolKind
from clinker_engine.cxl.check import check_condition, check_program
from clinker_engine.cxl.combine_read_differences import check_combine_reads
from clinker_engine.cxl.environment import CxlContext, TypeEnvironment
from clinker_engine.cxl.join_conditions import Conjuncts, CrossInputComparison, split_where
from clinker_engine.cxl.schema import UNKNOWN_SCHEMA, Column, Schema
from clinker_engine.cxl.tree import Arithmetic, Coalesce, ColumnRead, Expression, MethodCall
from clinker_engine.cxl.types import ARRAY, Kind
from clinker_engine.pipeline import rules
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.edge import UNKNOWN_EDGE, EdgeInfo, join_edges
from clinker_engine.pipeline.node import INPUT_NAME_SHAPE, ConsumerNode
from clinker_engine.pipeline.nodes import differences
from clinker_engine.pipeline.settings import FANOUT_POLICY_SHAPE
from clinker_engine.shapes import (
    NO_ALTERNATIVE,
    TEXT,
    ChoiceShape,
    CodeShape,
    Either,
    IntegerShape,
    ListOf,
    MapOf,
    Record,
    ReferenceKind,
    SpannedString,
    Struct,
    TextShape,
    key,
)

MIN_INPUT_COUNT = 2
MAX_INPUT_COUNT = 8

_MATCH_MODE_DESCRIPTIONS = {
    "first": "One row for each driver row, with its first match.",
    "all": "One row for each match.",
    "collect": "One row for each driver row, with its matches in an array. `cxl` is then empty.",
}
_ON_MISS_DESCRIPTIONS = {
    "null_fields": "Keep it, with nulls for the other inputs.",
    "skip": "Drop it.",
    "error": "Stop the run.",
}
_STRATEGY_DESCRIPTIONS = {
    "auto": "Choose an algorithm that suits the condition.",
    "grace_hash": "Partition the inputs on disk.",
}
_PROPAGATION_DESCRIPTIONS = {"driver": "The driver's keys.", "all": "The keys of every input."}
_RANGE_COMPARABLE_KINDS = {Kind.INT, Kind.FLOAT, Kind.DECIMAL, Kind.DATE, Kind.DATE_TIME}


class NamedCorrelationKeys(Record):
    """A subset of the inputs' correlation keys."""

    named = key(ListOf(TEXT), "The keys to propagate in addition to the driver's.")


class CombineConfig(Record):
    """The join condition and the output of a combine."""

    where = key(CodeShape("CXL"), "The join condition. It needs an `==` or a range comparison between two inputs.")
    match = key(ChoiceShape(_MATCH_MODE_DESCRIPTIONS), "What to do with a driver row's matches.", default="first")
    on_miss = key(
        ChoiceShape(_ON_MISS_DESCRIPTIONS), "What to do with a driver row that has no match.", default="null_fields"
    )
    cxl = key(CodeShape("CXL", has_statements=True), "The output columns. A combine outputs only what it emits.")
    propagate_ck = key(
        Either(
            scalar=ChoiceShape(_PROPAGATION_DESCRIPTIONS), sequence=NO_ALTERNATIVE, mapping=Struct(NamedCorrelationKeys)
        ),
        "Which correlation keys the output keeps. `driver` suits most joins.",
    )
    drive = key(
        TextShape(ReferenceKind.QUALIFIER),
        "The input whose rows look up matches in the others. The default is the first.",
        default=None,
    )
    strategy = key(
        ChoiceShape(_STRATEGY_DESCRIPTIONS), "The join algorithm. It does not affect results.", default="auto"
    )
    max_output_rows = key(IntegerShape(), "Stop the run if the output has more rows than this.", default=None)
    correlation_fanout_policy = key(
        FANOUT_POLICY_SHAPE, "Which groups can reject a joined row. Neither engine applies this setting.", default=None
    )


class CombineNode(ConsumerNode):
    """Joins the rows of two or more inputs."""

    input = key(MapOf(INPUT_NAME_SHAPE), "The inputs, keyed by the qualifier that CXL uses for each.")
    config = key(Struct(CombineConfig), "The join condition and the output columns.")

    @cached_property
    def input_names(self) -> tuple[SpannedString, ...]:
        return tuple(self.input.values())

    @property
    def driver_qualifier(self) -> SpannedString:
        """The qualifier of the driving input."""
        return self.config.drive if self.config.drive in self.input and self.config.drive else next(iter(self.input))

    def analyze(self, checked_node: CheckedNode) -> None:
        edge_by_qualifier = dict(zip(self.input, checked_node.inputs, strict=True))
        if errors := list(self._check_inputs(checked_node)):
            checked_node.diagnostics += errors
        if errors or not edge_by_qualifier or (len(edge_by_qualifier) < MIN_INPUT_COUNT and self.has_syntax_error):
            checked_node.add_output(UNKNOWN_EDGE)
            return
        joined_edge = join_edges(
            ((str(name), edge) for name, edge in edge_by_qualifier.items()),
            edge_by_qualifier[self.driver_qualifier],
            "combine",
        )
        environment = checked_node.build_environment(CxlContext.COMBINE_WHERE, joined_edge)._replace(
            schema_by_qualifier={str(name): edge.schema for name, edge in edge_by_qualifier.items()}
        )
        where_program = checked_node.check_cxl(check_condition, self.config.where, environment)
        if (
            where_program
            and where_program.expression
            and not any(diagnostic.is_error for diagnostic in where_program.diagnostics)
        ):
            checked_node.diagnostics += self._check_where(split_where(where_program.expression), edge_by_qualifier)
        if self.config.match == "collect":
            output_edge = self._check_collect_mode(checked_node, joined_edge, edge_by_qualifier)
        else:
            schema = self._check_output_program(checked_node, environment._replace(context=CxlContext.COMBINE_BODY))
            output_edge = joined_edge._replace(
                schema=schema, metadata_insertion_index=len(schema.columns), collected_array_column_names=frozenset()
            )
        checked_node.diagnostics += check_combine_reads(where_program, checked_node.programs.get(self.config.cxl))
        if isinstance(policy := self.config.propagate_ck, NamedCorrelationKeys):
            named_columns = (
                (name, edge.schema.get(name)) for name in policy.named for edge in edge_by_qualifier.values()
            )
            checked_node.occurrences += [
                Occurrence(name.span, column.symbol) for name, column in named_columns if column
            ]
        checked_node.add_output(
            output_edge._replace(emitted_columns=None, correlation_keys=self._get_correlation_keys(edge_by_qualifier))
        )

    def _check_inputs(self, checked_node: CheckedNode) -> Iterator[Diagnostic]:
        has_valid_input_count = MIN_INPUT_COUNT <= len(self.input) <= MAX_INPUT_COUNT
        if self.has_valid_value("input") and not has_valid_input_count and not self.has_syntax_error:
            message = f"A combine takes {MIN_INPUT_COUNT} to {MAX_INPUT_COUNT} inputs, not {len(self.input)}."
            yield rules.INVALID_COMBINE_INPUT_COUNT.create_diagnostic(self.get_key_span("input"), message)
        for qualifier in self.input:
            checked_node.define_symbol(SymbolKind.QUALIFIER, qualifier)
            if qualifier.startswith("$") or "." in qualifier:
                yield rules.INVALID_COMBINE_QUALIFIER.create_diagnostic(
                    qualifier.span, "A qualifier cannot start with `$` or contain a dot."
                )
        if (drive_qualifier := self.config.drive) and drive_qualifier in self.input:
            checked_node.occurrences.append(
                Occurrence(drive_qualifier.span, checked_node.make_symbol(SymbolKind.QUALIFIER, drive_qualifier))
            )
        elif drive_qualifier is not None and drive_qualifier.has_explicit_value and self.input:
            suggestion = next((name for name, input_name in self.input.items() if input_name == drive_qualifier), None)
            unknown_name_message = f"`{drive_qualifier}` is not one of this combine's qualifiers."
            checked_node.diagnostics.append(
                rules.UNKNOWN_COMBINE_DRIVER.diagnose_unknown_name(
                    drive_qualifier.span, unknown_name_message, drive_qualifier, self.input, suggestion=suggestion
                )
            )

    def _check_where(
        self, conjuncts: Conjuncts, edge_by_qualifier: dict[SpannedString, EdgeInfo]
    ) -> Iterator[Diagnostic]:
        if conjuncts.has_invalid_predicate:
            return
        cross_comparisons = [*conjuncts.equalities, *conjuncts.range_comparisons]
        if unlinked_inputs := self._find_unlinked_inputs(cross_comparisons):
            message = (
                f"No condition links {format_names(unlinked_inputs)} to `{self.driver_qualifier}`. "
                "Compare their columns with `==` or a range,"
            )
            has_coalesce_conjunct = any(isinstance(conjunct, Coalesce) for conjunct in conjuncts.residual_predicates)
            hint = " Only the whole condition may end in `?? false`." * has_coalesce_conjunct
            yield rules.UNLINKED_COMBINE_INPUTS.create_diagnostic(
                self.config.where.inner_span, f"{message} outside any `or`.{hint}"
            )
        elif self._find_unlinked_inputs(
            [comparison for comparison in cross_comparisons if not comparison.reads_of_unqualified_operands]
        ):
            column_read = next(
                column_read
                for comparison in cross_comparisons
                for column_read in comparison.reads_of_unqualified_operands
            )
            qualified_name = f"{column_read.qualifier}.{column_read.column.name}"
            insertion_index = self.config.where.get_text_index_at_offset(column_read.span.start)
            fix = Fix(
                f"Change to `{qualified_name}`",
                (self.config.where.create_edit(insertion_index, insertion_index, f"{column_read.qualifier}."),),
            )
            yield rules.UNLINKED_COMBINE_INPUTS.create_diagnostic(
                column_read.span, f"A column in a join condition needs its qualifier: `{qualified_name}`.", fix
            )
        for comparison in conjuncts.range_comparisons:
            if not _are_range_comparable(comparison.comparison.left, comparison.comparison.right):
                message = (
                    "A range comparison between inputs needs numbers of one known type, dates or datetimes on "
                    "both sides."
                )
                yield rules.UNSUPPORTED_RANGE_JOIN_TYPE.create_diagnostic(comparison.comparison.span, message)
        for comparison in conjuncts.equalities:
            kinds = {comparison.comparison.left.type.kind, comparison.comparison.right.type.kind}
            if Kind.INT in kinds and kinds & {Kind.FLOAT, Kind.DECIMAL}:
                yield differences.MIXED_NUMBER_JOIN_KEYS.create_diagnostic(comparison.comparison.span)
        is_multiway_join = len(edge_by_qualifier) > MIN_INPUT_COUNT
        if is_multiway_join and (self.config.match != "all" or self.config.on_miss != "skip"):
            yield differences.MULTIWAY_JOIN.create_diagnostic(self.get_key_span("input"))
        if is_multiway_join and conjuncts.residual_predicates:
            yield differences.MULTIWAY_JOIN_FILTER.create_diagnostic(conjuncts.residual_predicates[0].span)
        if is_multiway_join and self.driver_qualifier != next(iter(edge_by_qualifier)):
            yield differences.MULTIWAY_JOIN_DRIVER.create_diagnostic(self.driver_qualifier.span)
        if self.config.match != "all":
            yield from self._check_match_order(conjuncts, edge_by_qualifier)

    def _check_match_order(
        self, conjuncts: Conjuncts, edge_by_qualifier: dict[SpannedString, EdgeInfo]
    ) -> Iterator[Diagnostic]:
        operands = [
            operand
            for comparison in conjuncts.equalities
            for operand in (comparison.comparison.left, comparison.comparison.right)
        ]
        for qualifier, edge in edge_by_qualifier.items():
            join_key_names = [
                operand.column.name
                for operand in operands
                if isinstance(operand, ColumnRead) and operand.qualifier == qualifier
            ]
            if qualifier != self.driver_qualifier and edge.can_upstream_reorder_ties(join_key_names):
                yield differences.MATCH_UNDER_CORRELATION.create_diagnostic(self.input[qualifier].span)

    def _find_unlinked_inputs(self, comparisons: list[CrossInputComparison]) -> list[SpannedString]:
        """The inputs that `comparisons` do not connect to the driver, directly or transitively."""
        linked_pairs = [{comparison.left_qualifier, comparison.right_qualifier} for comparison in comparisons]
        linked_inputs = {str(self.driver_qualifier)}
        for _ in self.input:
            linked_inputs = linked_inputs.union(
                *(linked_pair for linked_pair in linked_pairs if linked_pair & linked_inputs)
            )
        return [name for name in self.input if name not in linked_inputs]

    def _check_output_program(self, checked_node: CheckedNode, environment: TypeEnvironment) -> Schema:
        program = checked_node.check_cxl(check_program, self.config.cxl, environment)
        if not program or (not self.config.has_valid_value("match") and "match" in self.config.yaml.entries):
            return UNKNOWN_SCHEMA
        if not program.emitted_columns and not program.is_incomplete:
            message = "A combine outputs only the columns that it emits, and this one emits none."
            checked_node.diagnostics.append(
                rules.COMBINE_NO_EMIT.create_diagnostic(self.config.get_key_span("cxl"), message)
            )
        return Schema(
            program.emitted_columns,
            is_incomplete=program.is_incomplete or not program.emitted_columns or self.has_syntax_error,
        )

    def _check_collect_mode(
        self, checked_node: CheckedNode, joined_edge: EdgeInfo, edge_by_qualifier: dict[SpannedString, EdgeInfo]
    ) -> EdgeInfo:
        if self.config.cxl.text.strip():
            message = 'With `match: collect` the columns are fixed, so `cxl` must be empty: `cxl: ""`.'
            checked_node.diagnostics.append(
                rules.COMBINE_COLLECT_WITH_CXL.create_diagnostic(self.config.get_key_span("cxl"), message)
            )
        if self.config.on_miss != "null_fields":
            checked_node.diagnostics.append(
                differences.ON_MISS_WITH_COLLECT.create_diagnostic(self.config.on_miss.span)
            )
        lookup_qualifiers = [name for name in edge_by_qualifier if name != self.driver_qualifier]
        array_columns = [
            Column(str(name), ARRAY, checked_node.make_symbol(SymbolKind.QUALIFIER, name)) for name in lookup_qualifiers
        ]
        for array_column, name in zip(array_columns, lookup_qualifiers, strict=True):
            checked_node.lineage[array_column.symbol] = {column.symbol for column in edge_by_qualifier[name].schema}
        # Upstream keeps the driver's arrays, but no longer treats their columns as `multiple`.
        former_multi_value_columns = [
            column._replace(multiple=False) for column in joined_edge.schema if column.multiple
        ]
        return joined_edge._replace(
            schema=joined_edge.schema.with_columns([*former_multi_value_columns, *array_columns]),
            collected_array_column_names=joined_edge.collected_array_column_names.union(map(str, lookup_qualifiers)),
        )

    def _get_correlation_keys(self, edge_by_qualifier: dict[SpannedString, EdgeInfo]) -> tuple[str, ...]:
        policy = self.config.propagate_ck
        driver_keys = edge_by_qualifier[self.driver_qualifier].correlation_keys
        if policy == "driver":
            return driver_keys
        all_keys = dict.fromkeys(
            name
            for qualifier in (self.driver_qualifier, *edge_by_qualifier)
            for name in edge_by_qualifier[qualifier].correlation_keys
        )
        return tuple(
            name
            for name in all_keys
            if not isinstance(policy, NamedCorrelationKeys) or name in (*driver_keys, *policy.named)
        )


def _are_range_comparable(left: Expression, right: Expression) -> bool:
    kinds = {_resolve_operand_kind(left), _resolve_operand_kind(right)}
    has_generic_numeric_operand = Kind.NUMERIC in (left.type.kind, right.type.kind)
    return Kind.UNKNOWN in kinds or (
        kinds <= _RANGE_COMPARABLE_KINDS and not (has_generic_numeric_operand and len(kinds) > 1)
    )


def _resolve_operand_kind(expression: Expression) -> Kind:
    """The kind of `expression`, resolving `abs`, `min`, `max` and `clamp` if all their operands have one kind."""
    if expression.type.kind is not Kind.NUMERIC:
        return expression.type.kind
    if isinstance(expression, MethodCall):
        operands = (expression.receiver, *expression.arguments)
    elif isinstance(expression, Arithmetic):
        operands = (expression.first_operand, *(operation.operand for operation in expression.steps))
    else:
        return Kind.NUMERIC
    kinds = {_resolve_operand_kind(operand) for operand in operands}
    return kinds.pop() if len(kinds) == 1 else Kind.NUMERIC
