"""The transform node."""

from functools import cached_property

from clinker_engine.base.symbols import Occurrence, Role, Symbol, SymbolKind
from clinker_engine.cxl.check import check_condition, check_program
from clinker_engine.cxl.differences import DATE_VARIABLE
from clinker_engine.cxl.environment import CxlContext
from clinker_engine.cxl.program import CxlProgram
from clinker_engine.cxl.tree import ColumnRead, DistinctStatement, walk_subexpressions
from clinker_engine.pipeline import rules
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.edge import EdgeInfo
from clinker_engine.pipeline.node import COLUMN_NAME_SHAPE, SingleInputNode
from clinker_engine.pipeline.nodes import differences
from clinker_engine.pipeline.nodes.log_events import LogEvent, check_log_events
from clinker_engine.pipeline.sorting import GroupSortField, check_null_orders
from clinker_engine.pipeline.variables import ScopedVariableDeclaration
from clinker_engine.shapes import (
    BOOLEAN,
    TEXT,
    AnyValue,
    ChoiceShape,
    CodeShape,
    IntegerShape,
    ListOf,
    MapOf,
    Record,
    ReferenceKind,
    Struct,
    TextShape,
    key,
    optional,
)
from clinker_engine.shapes.rules import MISSING_KEY

NOT_EMPTY_KEYWORD = "not_empty"
_VALIDATION_CHECK_SHAPE = CodeShape(
    "CXL", special_values={NOT_EMPTY_KEYWORD: "Passes a row whose `field` is neither null nor empty."}
)
_SEVERITY_DESCRIPTIONS = {"error": "The row fails.", "warn": "The row stays, and a warning is logged."}
_PHASE_DESCRIPTIONS = {
    "runtime": "With the rest of the pipeline.",
    "init": "First, to set variables that any node may read.",
}


class AnalyticWindow(Record):
    """The partitions that `$window` functions work on."""

    group_by = key(ListOf(COLUMN_NAME_SHAPE), "The columns that make a partition. With `[]`, all rows are one.")
    sort_by = optional(ListOf(Struct(GroupSortField)), "The order of rows within a partition.")
    source = key(TextShape(ReferenceKind.SOURCE), "Must name the source of this transform's input rows.", default=None)
    on = key(TEXT, "Not supported: a window cannot read another source.", default=None)
    requires_buffer_recompute = key(
        BOOLEAN, "Accepted for compatibility with upstream. It does not affect results.", default=False
    )


class Validation(Record):
    """A check that each input row must pass."""

    condition = key(
        _VALIDATION_CHECK_SHAPE, "A condition on the input row, or `not_empty` to test `field`.", name="check"
    )
    field = key(COLUMN_NAME_SHAPE, "The column that is validated.", default=None)
    severity = key(ChoiceShape(_SEVERITY_DESCRIPTIONS), "The effect of a failure.", default="error")
    name = key(TEXT, "The validation's name, which appears in dead letters.", default=None)
    message = key(TEXT, "The error message for a row that fails.", default=None)
    args = optional(MapOf(AnyValue()), "Arguments for a named check. `not_empty` takes none.")

    @property
    def is_not_empty_check(self) -> bool:
        return self.condition.text.strip() == NOT_EMPTY_KEYWORD


class TransformConfig(Record):
    """What a transform computes."""

    cxl = key(CodeShape("CXL", has_statements=True), "The statements that run on each row. Input columns pass through.")
    analytic_window = key(Struct(AnalyticWindow), "The partitions that `$window` functions work on.", default=None)
    validations = optional(ListOf(Struct(Validation)), "Checks that each input row must pass.")
    declares = optional(ListOf(Struct(ScopedVariableDeclaration)), "The scoped variables that this transform writes.")
    log = optional(ListOf(Struct(LogEvent)), "Events to log. They never change a row.")
    phase = key(ChoiceShape(_PHASE_DESCRIPTIONS), "When the transform runs.", default="runtime")
    max_expansion = key(
        IntegerShape(), "The maximum number of rows that `emit each` may produce from one input row.", default=10_000
    )
    batch_size = key(
        IntegerShape(1), "The number of rows that this node outputs at once. It does not affect results.", default=None
    )


class TransformNode(SingleInputNode):
    """Computes columns and filters rows with CXL."""

    config = key(Struct(TransformConfig), "What the transform computes.")

    @cached_property
    def declares_variables(self) -> bool:
        return "declares" in self.config.yaml.entries

    def analyze(self, checked_node: CheckedNode) -> None:
        config = self.config
        is_windowed = config.has_valid_value("analytic_window") or (config.has_errors and "$window" in config.cxl.text)
        program = checked_node.check_cxl(
            check_program,
            config.cxl,
            checked_node.build_environment(CxlContext.WINDOWED_TRANSFORM if is_windowed else CxlContext.TRANSFORM),
        )
        if config.analytic_window:
            _check_window(checked_node, config, config.analytic_window, program)
            checked_node.diagnostics += check_null_orders(self, config.analytic_window.sort_by)
        if config.validations:
            _check_validations(checked_node, config)
        check_log_events(checked_node, config.log)
        for declaration in config.declares:
            if declaration.name and declaration.scope:
                symbol = declaration.to_variable(checked_node.scope.file, declaration.scope, declaration.name).symbol
                checked_node.occurrences.append(Occurrence(declaration.name.span, symbol, Role.DEFINITION))
                if declaration.type in ("date", "datetime") and declaration.default is not None:
                    checked_node.diagnostics.append(
                        DATE_VARIABLE.create_diagnostic(declaration.get_key_span("default"))
                    )
        checked_node.add_output(self._build_output_edge(checked_node.input, program))

    def _build_output_edge(self, edge: EdgeInfo, program: CxlProgram | None) -> EdgeInfo:
        emitted_columns = program.emitted_columns if program else ()
        emitted_names = tuple(column.name for column in emitted_columns)
        if (
            edge.sorted_by
            and program
            and (
                set(emitted_names) & set(edge.sorted_by)
                or any(isinstance(statement, DistinctStatement) for statement in program.statements)
            )
        ):
            edge = edge._replace(sorted_by=())
        return edge._replace(
            schema=edge.schema.with_columns(
                emitted_columns, is_incomplete=not program or program.is_incomplete or self.has_syntax_error
            ),
            emitted_columns=emitted_names or None,
            collected_array_column_names=edge.collected_array_column_names.difference(emitted_names),
            producer_type="transform",
            declared_variables=edge.declared_variables.union(
                (str(declaration.scope), str(declaration.name)) for declaration in self.config.declares
            ),
            init_node_name=str(self.name) if self.config.phase == "init" else "",
        )


def _check_window(
    checked_node: CheckedNode, config: TransformConfig, window: AnalyticWindow, program: CxlProgram | None
) -> None:
    source_names = [source_info.name for source_info in checked_node.input.sources]
    reads_other_source = (
        window.source and window.source.has_explicit_value and source_names not in ([], [window.source])
    )
    if window.on or reads_other_source:
        message = (
            "A window reads only this transform's input rows. To use another source's values, summarize that source "
            "in an aggregate, and join the result to these rows in a combine."
        )
        span = window.get_key_span("source" if reads_other_source else "on")
        checked_node.diagnostics.append(rules.CROSS_SOURCE_WINDOW.create_diagnostic(span, message))
    else:
        checked_node.resolve_key_columns(
            (*window.group_by, *(sort_key.field for sort_key in window.sort_by)), rule=rules.UNKNOWN_WINDOW_COLUMN
        )
    if window.source:
        checked_node.occurrences.append(
            Occurrence(window.source.span, Symbol(SymbolKind.NODE, str(window.source), str(checked_node.scope.file)))
        )
    if checked_node.input.producer_type == "merge":
        message = "A window cannot read a merge directly. Put a transform between the two."
        checked_node.diagnostics.append(
            rules.WINDOW_ON_MERGE.create_diagnostic(config.get_key_span("analytic_window"), message)
        )
    for call in program.window_calls if program and checked_node.input.collected_array_column_names else ():
        for expression in walk_subexpressions(call):
            if (
                isinstance(expression, ColumnRead)
                and expression.column.name in checked_node.input.collected_array_column_names
            ):
                message = (
                    f"`{expression.column.name}` is an array from `match: collect`, "
                    "which a window function cannot take."
                )
                checked_node.diagnostics.append(rules.WINDOW_OVER_ARRAY.create_diagnostic(expression.span, message))


def _check_validations(checked_node: CheckedNode, config: TransformConfig) -> None:
    if any(validation.severity == "error" for validation in config.validations):
        checked_node.diagnostics.append(
            differences.ENFORCED_VALIDATIONS.create_diagnostic(config.get_key_span("validations"))
        )
    environment = checked_node.build_environment(CxlContext.CONDITION)
    for validation in config.validations:
        if validation.field:
            checked_node.resolve_column(validation.field)
        if not validation.is_not_empty_check:
            checked_node.check_cxl(check_condition, validation.condition, environment)
        elif not validation.field and not validation.has_errors:
            message = f"`{NOT_EMPTY_KEYWORD}` requires `field`, the name of the column to check."
            checked_node.diagnostics.append(MISSING_KEY.create_diagnostic(validation.get_value_span("check"), message))
