"""Checks one test against a pipeline or a composition."""

from collections.abc import Callable, Iterable, Mapping
from decimal import Context, Decimal
from pathlib import Path
from typing import cast

from clinker_engine.analysis.test_files.model import CheckedTest, Expectation, ExpectedDeadLetter, GivenInput, Row
from clinker_engine.analysis.test_files.records import TestDeadLetter, TestExpectation, TestInput
from clinker_engine.analysis.test_files.rules import INCOMPLETE_TEST, INVALID_TEST_TARGET, UNKNOWN_TEST_NAME
from clinker_engine.analysis.test_files.target import (
    GraphTarget,
    TargetPort,
    find_runnable_stage_names,
    select_required_stages,
)
from clinker_engine.analysis.test_files.values import get_default_value, read_untyped_value, read_value
from clinker_engine.base.diagnostics import Diagnostic, find_closest_name
from clinker_engine.base.symbols import Occurrence, Role, Symbol, SymbolKind
from clinker_engine.base.yaml.tree import YamlMapping, YamlNode, YamlScalar, YamlSequence, get_diagnostic_span
from clinker_engine.cxl.check import check_condition
from clinker_engine.cxl.environment import CxlContext
from clinker_engine.cxl.schema import Column, Schema
from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.compositions.body import create_setting_symbol
from clinker_engine.pipeline.edge import EdgeInfo, Port
from clinker_engine.pipeline.endpoints.columns import MAX_DIGIT_COUNT, SchemaColumn
from clinker_engine.pipeline.endpoints.endpoint import get_endpoint
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_engine.pipeline.failure_groups import depends_on_all_stages
from clinker_engine.pipeline.plan import ExecutionPlan
from clinker_engine.pipeline.variables import VariableValue
from clinker_engine.shapes import SpannedString
from clinker_engine.shapes.rules import INVALID_VALUE

type CellReader = Callable[[YamlNode, Column], object]


class GraphTestChecker:
    """`resolve_file` finds a fixture, or reports why it cannot be used."""

    def __init__(
        self,
        test: CheckedTest,
        target: GraphTarget,
        resolve_file: Callable[[SpannedString, list[Diagnostic]], Path | None],
    ) -> None:
        self.diagnostics: list[Diagnostic] = []
        self.occurrences: list[Occurrence] = []
        self._test = test
        self._record = test.record
        self._target = target
        self._resolve_file = resolve_file
        self._is_target_valid = test.target_analysis is not None and test.target_analysis.is_valid

    def check(self) -> None:
        test, record = self._test, self._record
        test.schema_by_port_name = {
            name: target_port.edge.schema for name, target_port in self._target.port_by_name.items()
        }
        for name, test_input in record.given.items():
            self._check_given_input(name, test_input)
        for name, expectation in record.expect.items():
            self._check_expectation(name, expectation)
        if record.dead_letters is not None:
            test.dead_letters = list(filter(None, map(self._check_dead_letter, record.dead_letters)))
        variables, settings = self._read_variables(), self._read_composition_settings()
        if self._is_target_valid and not record.has_errors and not self._has_errors():
            plan = self._prune_plan_and_check_given_inputs(
                self._target.build_plan(settings, expects_error=record.error is not None), variables
            )
            test.plan = None if self._has_errors() else plan

    def _has_errors(self) -> bool:
        return any(diagnostic.is_error for diagnostic in self.diagnostics)

    def _report_unknown_name(self, name: SpannedString, message: str, known_names: Iterable[str]) -> None:
        """In a target with errors, the name may be missing only because of them."""
        if self._is_target_valid:
            self.diagnostics.append(
                UNKNOWN_TEST_NAME.diagnose_unknown_name(
                    name.span, message, name, known_names, create_edit=name.create_replacement
                )
            )

    def _resolve_port(self, name: SpannedString) -> TargetPort | None:
        self._add_node_references(name)
        if not (target_port := self._target.port_by_name.get(name)):
            branch_names = [port_name for port_name in self._target.port_by_name if port_name.startswith(f"{name}.")]
            message = f"`{name}` has several outputs." if branch_names else f"The target has no node named `{name}`."
            self._report_unknown_name(name, message, branch_names or self._target.port_by_name)
        return target_port

    def _add_node_references(self, name: SpannedString) -> None:
        graph, signature = self._target.graph, self._target.signature
        if signature and name in signature.outputs:
            self.occurrences.append(Occurrence(name.span, Symbol(SymbolKind.PORT, str(name), str(graph.scope.file))))
            return
        self.occurrences += graph.iter_input_name_occurrences(name)
        call_name, _, body_node_name = name.partition(".")
        composition_call = graph.checked_node_by_name.get(call_name)
        if (
            composition_call
            and composition_call.body
            and body_node_name not in composition_call.outputs
            and body_node_name in composition_call.body.graph.checked_node_by_name
        ):
            span = name.scalar.get_span(len(call_name) + 1, len(name))
            self.occurrences.append(Occurrence(span, composition_call.body.graph.get_node_symbol(body_node_name)))

    def _check_given_input(self, name: SpannedString, record: TestInput) -> None:
        if not (target_port := self._resolve_port(name)):
            return
        node, schema = target_port.checked_node.node, target_port.edge.schema
        if node.is_sink:
            message = f"`{name}` is a sink. Give rows to the node that it reads."
            self.diagnostics.append(INVALID_VALUE.create_diagnostic(name.span, message))
        elif record.rows is not None:
            rows = self._read_given_rows(record.rows, target_port)
            self._test.input_by_port[target_port.port] = GivenInput(record, schema, rows)
        elif isinstance(node, SourceNode):
            path = record.file and self._resolve_file(record.file, self.diagnostics)
            self._test.input_by_port[target_port.port] = GivenInput(record, schema, None, path or None, record.text)
        elif not record.has_errors:
            message = f"`{name}` is not a source, so it has no file format. Give it `rows`."
            self.diagnostics.append(INVALID_VALUE.create_diagnostic(name.span, message))

    def _read_given_rows(self, row_nodes: Iterable[YamlNode], target_port: TargetPort) -> list[Row]:
        checked_node, schema = target_port.checked_node, target_port.edge.schema
        is_source = isinstance(checked_node.node, SourceNode) and checked_node.endpoint_or_callee is not None
        declaration_by_name = (
            {str(declaration.name): declaration for declaration in get_endpoint(checked_node).schema.columns}
            if is_source
            else {}
        )

        def read_cell(node: YamlNode, column: Column) -> object:
            declaration = declaration_by_name.get(column.name)
            return self._read_source_cell(node, column, declaration) if declaration else self._read_cell(node, column)

        default_row = {column.name: get_default_value(column.type) for column in schema}
        for name in default_row.keys() & declaration_by_name.keys():
            default_row[name] = _apply_declared_scale(default_row[name], declaration_by_name[name])
        return [{**default_row, **self._read_row(node, schema, read_cell)} for node in row_nodes]

    def _read_cell(self, cell_node: YamlNode, column: Column) -> object:
        return read_value(cell_node, column.type.kind, self.diagnostics)

    def _read_source_cell(self, cell_node: YamlNode, column: Column, declaration: SchemaColumn) -> object:
        """A value as the source would produce it: with its item type, its scale, and null only where allowed."""
        if declaration.multiple and isinstance(cell_node, YamlSequence):
            return [self._read_scaled_value(item, declaration.type.kind, declaration) for item in cell_node.items]
        if isinstance(cell_node, YamlScalar) and cell_node.is_null and get_default_value(column.type) is not None:
            message = f"`{column.name}` is not nullable. To test a bad cell, give the file's content as `text`."
            self.diagnostics.append(INVALID_VALUE.create_diagnostic(get_diagnostic_span(cell_node), message))
        return self._read_scaled_value(cell_node, column.type.kind, declaration)

    def _read_scaled_value(self, value_node: YamlNode, kind: Kind, declaration: SchemaColumn) -> object:
        value = read_value(value_node, kind, self.diagnostics)
        scaled_value = _apply_declared_scale(value, declaration)
        if isinstance(value, Decimal) and scaled_value != value:
            message = f"`{declaration.name}` has `scale: {declaration.scale}`, so its source rejects `{value:f}`."
            self.diagnostics.append(INVALID_VALUE.create_diagnostic(get_diagnostic_span(value_node), message))
        return scaled_value

    def _read_row(
        self, node: YamlNode, schema: Schema, read_cell: CellReader, *, allows_undeclared: bool = False
    ) -> Row:
        if not isinstance(node, YamlMapping):
            message = "Expected a row: a mapping from column names to values."
            self.diagnostics.append(INVALID_VALUE.create_diagnostic(get_diagnostic_span(node), message))
            return {}
        row = {}
        for name, (key_node, value_node) in node.entries.items():
            if column := schema.get(name):
                self.occurrences.append(Occurrence(key_node.inner_span, column.symbol))
                row[name] = read_cell(value_node, column)
            elif allows_undeclared and not find_closest_name(name, schema.columns):
                row[name] = read_untyped_value(value_node)
            else:
                self._report_unknown_name(
                    SpannedString.from_scalar(key_node), f"This node has no column `{name}`.", schema.columns
                )
        return row

    def _check_expectation(self, name: SpannedString, record: TestExpectation) -> None:
        if not (target_port := self._resolve_port(name)):
            return
        edge = target_port.edge
        # Only a file can have columns that the schema does not declare.
        allows_undeclared = edge.keeps_undeclared and any(
            given_input.rows is None for given_input in self._test.input_by_port.values()
        )
        rows = [
            self._read_row(node, edge.schema, self._read_cell, allows_undeclared=allows_undeclared)
            for node in record.rows or ()
        ]
        environment = (
            target_port.checked_node.build_environment(CxlContext.CONDITION, edge) if record.conditions else None
        )
        assertions = [check_condition(code, environment) for code in record.conditions if environment]
        for assertion in assertions:
            self.diagnostics += (diagnostic for diagnostic in assertion.diagnostics if diagnostic.is_error)
            self.occurrences += assertion.occurrences
        expected_rows = None if record.rows is None else rows
        self._test.expectations.append(
            Expectation(name, target_port.port, edge.schema, record, expected_rows, assertions)
        )

    def _check_dead_letter(self, record: TestDeadLetter) -> ExpectedDeadLetter | None:
        if not record.node:
            return None
        self._add_node_references(record.node)
        if not (checked_node := self._target.node_by_stage_name.get(record.node)):
            self._report_unknown_name(
                record.node, f"No row can fail at `{record.node}`.", self._target.node_by_stage_name
            )
            return None
        edges: Iterable[EdgeInfo] = checked_node.inputs or checked_node.outputs.values()
        if checked_node.node.type == "aggregate":
            edges = (*edges, *checked_node.outputs.values())
        schema = Schema([*edge.schema for edge in edges][::-1])
        read_cell = _read_raw_cell if isinstance(checked_node.node, SourceNode) else self._read_cell
        row = {} if record.row is None else self._read_row(record.row, schema, read_cell)
        return ExpectedDeadLetter(record, str(record.node), row, schema)

    def _read_variables(self) -> dict[tuple[str, str], VariableValue]:
        """A name is looked up in `$vars` first, and then among the variables that CXL can write."""
        declarations_by_scope = {
            scope: declarations
            for scope, declarations in self._target.graph.scope.variables.items()
            if scope != "config"
        }
        variables = {}
        for name, value_node in self._record.vars.items():
            scope = (
                "vars"
                if name in declarations_by_scope.get("vars", {})
                else next(
                    (scope_name for scope_name in declarations_by_scope if name in declarations_by_scope[scope_name]),
                    None,
                )
            )
            if scope is None:
                self._report_unknown_name(
                    name,
                    f"The target declares no variable `{name}`.",
                    [*declarations for declarations in declarations_by_scope.values()],
                )
                continue
            declaration = declarations_by_scope[scope][name]
            self.occurrences.append(Occurrence(name.span, declaration.symbol, Role.WRITE))
            variables[scope, str(name)] = cast(
                VariableValue, read_value(value_node, declaration.type.kind, self.diagnostics)
            )
        return variables

    def _read_composition_settings(self) -> dict[str, VariableValue]:
        record, signature = self._record, self._target.signature
        if not signature:
            if record.config:
                message = "Only a composition has settings. For a pipeline, use `vars` or `channel`."
                self.diagnostics.append(INVALID_TEST_TARGET.create_diagnostic(record.get_key_span("config"), message))
            return {}
        for name in record.config:
            if name in signature.config_schema:
                symbol = create_setting_symbol(self._target.graph.scope.file, name)
                self.occurrences.append(Occurrence(name.span, symbol, Role.WRITE))
            else:
                self._report_unknown_name(name, f"The composition has no setting `{name}`.", signature.config_schema)
        settings = {}
        for name, setting in signature.config_schema.items():
            if (value_node := record.config.get(name, setting.default)) is None and setting.required:
                message = f"The composition needs a value for `{name}` under `config`."
                self.diagnostics.append(INCOMPLETE_TEST.create_diagnostic(record.name.span, message))
            try:
                settings[str(name)] = setting.parse_value(value_node)
            except ValueError as error:
                assert value_node is not None
                self.diagnostics.append(INVALID_VALUE.create_diagnostic(get_diagnostic_span(value_node), str(error)))
        return settings

    def _prune_plan_and_check_given_inputs(
        self, plan: ExecutionPlan, variables: Mapping[tuple[str, str], VariableValue]
    ) -> ExecutionPlan:
        """`error`, or `dead_letters` alone, concerns every node that the given rows suffice for."""
        test = self._test
        required_stage_names = [expectation.port.node for expectation in test.expectations]
        required_stage_names += (dead_letter.stage_name for dead_letter in test.dead_letters or ())
        if self._record.error is not None or not test.expectations:
            required_stage_names += find_runnable_stage_names(plan, test.input_by_port)
        given_stage_names = {port.node for port in test.input_by_port}
        stages = select_required_stages(plan, required_stage_names, given_stage_names, variables)
        if depends_on_all_stages(plan, {stage.name for stage in stages} - given_stage_names):
            required_stage_names += find_runnable_stage_names(plan, test.input_by_port)
            stages = select_required_stages(plan, required_stage_names, given_stage_names, variables)
        consumed_ports = [*filter(None, stage.inputs) for stage in stages]
        needed_ports = [*(expectation.port for expectation in test.expectations), *consumed_ports]
        optional_port_names = (
            {name for name, port in self._target.signature.inputs.items() if not port.required}
            if self._target.signature
            else set()
        )
        required_given_ports = [
            Port(stage.name) for stage in stages if not stage.inputs and stage.name not in optional_port_names
        ]
        required_given_ports += (port for port in needed_ports if port.node in given_stage_names)
        for port in dict.fromkeys(port for port in required_given_ports if port not in test.input_by_port):
            message = f"This test needs the rows of `{port}`. Add them under `given`, or give those of a later node."
            span = self._record.get_key_span("given") if self._record.given else self._record.name.span
            self.diagnostics.append(INCOMPLETE_TEST.create_diagnostic(span, message, payload=port))
        if not stages:
            self.diagnostics.append(
                INCOMPLETE_TEST.create_diagnostic(self._record.name.span, "This test has no `given`.")
            )
        values_by_scope = {scope: dict(value_by_name) for scope, value_by_name in plan.variables.items()}
        for (scope, name), value in variables.items():
            values_by_scope.setdefault(scope, {})[name] = value
        return plan._replace(stages=stages, variables=values_by_scope)


def _apply_declared_scale(value: object, declaration: SchemaColumn) -> object:
    if isinstance(value, Decimal) and declaration.scale is not None and declaration.scale <= MAX_DIGIT_COUNT:
        return value.quantize(Decimal(1).scaleb(-declaration.scale), context=Context(prec=2 * MAX_DIGIT_COUNT))
    return value


def _read_raw_cell(node: YamlNode, column: Column) -> object:
    """A record that a source rejects has the file's text, so it is compared as spelt."""
    if isinstance(node, YamlScalar):
        return "" if node.is_null else node.text
    return read_untyped_value(node)
