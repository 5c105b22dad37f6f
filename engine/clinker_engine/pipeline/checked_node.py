"""The result of checking one node against its input edges."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from clinker_engine.base.diagnostics import Diagnostic, Rule
from clinker_engine.base.fragment import Fragment
from clinker_engine.base.symbols import Occurrence, Role, Symbol, SymbolKind
from clinker_engine.base.workspace import FileVersions, Workspace
from clinker_engine.base.yaml.tree import YamlScalar
from clinker_engine.cxl.check import check_program, check_program_incrementally
from clinker_engine.cxl.checker.segments import SegmentCache
from clinker_engine.cxl.environment import CxlContext, TypeEnvironment, VariablesByScope
from clinker_engine.cxl.program import CxlProgram
from clinker_engine.cxl.rules import UNKNOWN_NAME
from clinker_engine.cxl.schema import Column, Schema
from clinker_engine.pipeline.edge import MAIN_PORT, EdgeInfo, Port
from clinker_engine.pipeline.modules import ModuleFinder
from clinker_engine.pipeline.node import NodeRecord
from clinker_engine.pipeline.program_reuse import reuse_program
from clinker_engine.pipeline.variables import VariableValue
from clinker_engine.shapes import SpannedString
from clinker_engine.shapes.scalars import NO_SCALAR

if TYPE_CHECKING:
    from clinker_engine.pipeline.compositions.expansion import CompositionInfo
    from clinker_engine.pipeline.endpoints.endpoint import Endpoint
    from clinker_engine.pipeline.graph import NodeGraph


class GraphScope(NamedTuple):
    """Everything that a node's check depends on besides its own text, inputs and files. It contains no spans."""

    file: Path
    """The pipeline or composition that the nodes belong to."""
    workspace_root: Path
    variables: VariablesByScope
    incomplete_variable_scopes: frozenset[str] = frozenset()
    preinitialized_variables: frozenset[tuple[str, str]] = frozenset()
    """The scope and name of each variable that an init transform writes. Any node may read these."""
    rules_path: str | None = None
    error_strategy: str = "fail_fast"
    caller_files: tuple[Path, ...] = ()
    """The files whose calls lead to this composition body, the pipeline first."""
    resource_path_by_slot: Mapping[str, Path | None] | None = None
    """In a composition's body: each slot, and the file that the call binds it to."""
    uses_caller_types: bool = False
    """In a composition's body: whether port columns have the caller's types instead of the declared ones."""

    @property
    def pipeline_file(self) -> Path:
        """The top-level pipeline file. Data paths are relative to its directory."""
        return self.caller_files[0] if self.caller_files else self.file


class CompositionBody(NamedTuple):
    """The checked body of a composition call."""

    graph: NodeGraph
    input_index_by_port: Mapping[str, int]
    """For each bound input port, its index in the call's `input_names`."""
    body_port_by_output: Mapping[str, Port]
    """Maps each port of the call, including `MAIN_PORT` if it has one, to a port of the body."""
    setting_value_by_name: Mapping[str, VariableValue]


class CheckedNode:
    """Populated by the node's `analyze`, and cached until its text, inputs, scope or `file_dependencies` change."""

    __slots__ = (
        "body",
        "diagnostics",
        "endpoint_or_callee",
        "equivalent_symbols",
        "file_dependencies",
        "has_known_ports",
        "inputs",
        "lineage",
        "node",
        "occurrences",
        "outputs",
        "previous_programs",
        "previous_segment_cache",
        "programs",
        "scope",
        "segment_cache",
        "workspace",
    )

    def __init__(self, workspace: Workspace, scope: GraphScope, node: NodeRecord, inputs: tuple[EdgeInfo, ...]) -> None:
        self.workspace = workspace
        self.scope = scope
        self.node = node
        self.inputs = inputs
        self.outputs: dict[str, EdgeInfo] = {}
        self.has_known_ports = True  # False if an error may hide some outputs.
        self.diagnostics: list[Diagnostic] = []
        self.occurrences: list[Occurrence] = []
        self.programs: dict[Fragment, CxlProgram] = {}  # Keyed by the scalar that contains the CXL.
        self.previous_programs: Mapping[Fragment, CxlProgram] = {}  # Set only while this check runs.
        self.segment_cache: SegmentCache | None = None
        self.previous_segment_cache: SegmentCache | None = None  # Set only while this check runs.
        self.lineage: dict[Symbol, set[Symbol]] = {}  # For columns that no `emit` produces.
        self.equivalent_symbols: dict[Symbol, set[Symbol]] = {}  # Columns that a merge unifies by name.
        self.body: CompositionBody | None = None
        self.endpoint_or_callee: Endpoint | CompositionInfo | None = None  # Set for a source, a sink and a composition.
        self.file_dependencies: FileVersions = {}

    def __repr__(self) -> str:
        return f"CheckedNode({self.node.name})"

    @property
    def input(self) -> EdgeInfo:
        return self.inputs[0]

    def make_symbol(self, kind: SymbolKind, name: str) -> Symbol:
        """The symbol of a column, port or qualifier that this node defines."""
        return Symbol(kind, str(name), str(self.scope.file), str(self.node.name))

    def get_port_symbol(self, port: str) -> Symbol:
        """The symbol of an output port. A composition's ports belong to its file, not to the calling node."""
        return (
            Symbol(SymbolKind.PORT, port, str(self.body.graph.scope.file))
            if self.body
            else self.make_symbol(SymbolKind.PORT, port)
        )

    def define_symbol(self, kind: SymbolKind, name: SpannedString) -> Symbol:
        symbol = self.make_symbol(kind, name)
        self.occurrences.append(Occurrence(name.span, symbol, Role.DEFINITION))
        return symbol

    def add_output(self, edge: EdgeInfo, port: SpannedString | None = None) -> None:
        if port is not None:
            self.define_symbol(SymbolKind.PORT, port)
        self.outputs[MAIN_PORT if port is None else str(port)] = edge

    def resolve_column(
        self, name: SpannedString, schema: Schema | None = None, *, rule: Rule = UNKNOWN_NAME, role: Role = Role.READ
    ) -> Column | None:
        """Resolve a column name from the YAML against `schema`, by default that of the first input."""
        schema = self._get_visible_schema(schema or self.input.schema)
        if column := schema.get(name):
            self.occurrences.append(Occurrence(name.span, column.symbol, role))
        elif name.has_explicit_value and not schema.is_incomplete:
            message = f"This node's input has no column named `{name}`."
            self.diagnostics.append(
                rule.diagnose_unknown_name(
                    name.span, message, name, schema.columns, create_edit=name.create_replacement
                )
            )
        return column

    def resolve_columns(self, names: Iterable[SpannedString], *, rule: Rule = UNKNOWN_NAME) -> list[Column]:
        return [column for name in names if (column := self.resolve_column(name, rule=rule))]

    def resolve_key_columns(
        self, names: Iterable[SpannedString], *, rule: Rule = UNKNOWN_NAME
    ) -> tuple[list[Column], bool]:
        """Resolve keys to group or sort by. Returns those that are columns, and whether all keys are valid.

        A key may also be metadata, such as `$source.file` or `$ck.COLUMN`.
        """
        names = list(names)
        if any(name.startswith("$") for name in names):
            metadata_column_names = {*self.input.get_upstream_column_names()} - {*self.input.schema.columns, "$widened"}
            names = [name for name in names if name not in metadata_column_names]
        columns = self.resolve_columns(names, rule=rule)
        return columns, len(columns) == len(names)

    def build_environment(self, context: CxlContext, edge: EdgeInfo | None = None) -> TypeEnvironment:
        """The names and types that CXL can use on `edge`, by default the first input."""
        scope, edge = self.scope, edge or self.input
        source_variables = scope.variables.get("source", {})
        return TypeEnvironment(
            str(scope.file),
            str(self.node.name),
            context,
            edge.schema,
            variables=scope.variables,
            source_variables_by_input={
                name: {
                    variable_name: source_variables[variable_name]
                    for variable_scope, variable_name in declared_variables
                    if variable_scope == "source" and variable_name in source_variables
                }
                for name, declared_variables in edge.variables_by_joined_input
            },
            incomplete_scopes=scope.incomplete_variable_scopes,
            document_schemas=tuple(
                source_info.document_schema for source_info in edge.sources if source_info.document_schema
            ),
            find_module=ModuleFinder(self.workspace, scope.workspace_root, scope.rules_path),
        )

    def check_cxl(
        self,
        check_fragment: Callable[[Fragment, TypeEnvironment], CxlProgram],
        code_scalar: YamlScalar,
        environment: TypeEnvironment,
    ) -> CxlProgram | None:
        """Check the CXL of one key, unless its value is missing."""
        if code_scalar is NO_SCALAR:
            return None
        if self.scope.caller_files:
            schema_by_qualifier = {
                name: self._get_visible_schema(schema) for name, schema in environment.schema_by_qualifier.items()
            }
            environment = environment._replace(
                schema=self._get_visible_schema(environment.schema), schema_by_qualifier=schema_by_qualifier
            )
        previous_program = self.previous_programs.get(code_scalar)
        if previous_program and (program := reuse_program(previous_program, environment)):
            self.segment_cache = self.segment_cache or self.previous_segment_cache
        elif check_fragment is check_program and self.workspace.checks_cxl_incrementally:
            program, self.segment_cache = check_program_incrementally(
                code_scalar, environment, self.previous_segment_cache
            )
        else:
            program = check_fragment(code_scalar, environment)
        self.programs[code_scalar] = program
        self.diagnostics += program.diagnostics
        for module in program.modules.values():
            self.diagnostics += module.diagnostics
        return program

    def _get_visible_schema(self, schema: Schema) -> Schema:
        if not self.scope.caller_files:
            return schema
        return Schema(
            (column for column in schema if not column.undeclared_port_depth), is_incomplete=schema.is_incomplete
        )
