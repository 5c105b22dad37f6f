"""The results of checking CXL: programs, and the modules that they import."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.fragment import Fragment
from clinker_engine.base.symbols import Occurrence, Symbol, SymbolKind
from clinker_engine.cxl.environment import TypeEnvironment
from clinker_engine.cxl.schema import Column
from clinker_engine.cxl.syntax.nodes import CxlNode
from clinker_engine.cxl.tree import (
    ColumnRead,
    DocumentFieldRead,
    EmitEachStatement,
    EmitStatement,
    Expression,
    LetStatement,
    LocalBinding,
    LocalRead,
    ModuleCall,
    Statement,
    VariableRead,
    WindowCall,
    flatten_statements,
    walk_subexpressions,
)


class CxlProgram(NamedTuple):
    """A checked program. It depends only on the fragment, the environment and the imported modules."""

    fragment: Fragment
    environment: TypeEnvironment
    statements: tuple[Statement, ...] = ()
    """Excludes `use` statements. A single expression is one `ExpressionStatement`."""
    expression: Expression | None = None
    """The expression that `check_expression` or `check_condition` checked."""
    emitted_columns: tuple[Column, ...] = ()
    """In order of first emit, each with the type of its last emit."""
    is_incomplete: bool = False
    """Whether a syntax error may hide further emits."""
    variable_reads: tuple[VariableRead, ...] = ()
    """Reads of declared and built-in variables. A read inside a module's function has the span of the call."""
    variable_writes: tuple[VariableRead, ...] = ()
    document_reads: tuple[DocumentFieldRead, ...] = ()
    window_calls: tuple[WindowCall, ...] = ()
    modules: Mapping[str, CxlModule] = frozendict()
    """By alias."""
    diagnostics: tuple[Diagnostic, ...] = ()
    occurrences: tuple[Occurrence, ...] = ()

    def compute_lineage(self) -> dict[str, set[Symbol]]:
        """Map each emitted column to the input columns that it is computed from, through `let`s and loop variables."""
        input_columns_by_local: dict[LocalBinding, set[Symbol]] = {}
        input_columns_by_emitted_name: dict[str, set[Symbol]] = {}
        for statement in flatten_statements(self.statements):
            column_symbols: set[Symbol] = set()
            for expression in walk_subexpressions(statement):
                if isinstance(expression, ColumnRead):
                    column_symbols.add(expression.column.symbol)
                elif isinstance(expression, LocalRead):
                    column_symbols.update(input_columns_by_local.get(expression.local, ()))
            if isinstance(statement, LetStatement | EmitEachStatement):
                input_columns_by_local[statement.local] = column_symbols
            elif isinstance(statement, EmitStatement):
                input_columns_by_emitted_name[statement.column.name] = column_symbols
        return input_columns_by_emitted_name


class ModuleMember(NamedTuple):
    """A function, or a constant if `parameters` is None."""

    symbol: Symbol
    parameters: list[CxlNode] | None
    body: CxlNode
    chunk_offset: int
    has_syntax_error: bool
    doc: str
    """The comment lines directly above the declaration."""

    @property
    def signature(self) -> str:
        parameter_list_text = (
            ""
            if self.parameters is None
            else f"({', '.join(parameter_node.text for parameter_node in self.parameters)})"
        )
        return self.symbol.name + parameter_list_text


class CxlModule:
    """A checked `.cxl` file. In `program`, each member's body is a statement, checked for arguments of any type."""

    __slots__ = (
        "alias_symbols",
        "fragment",
        "imports",
        "is_incomplete",
        "member_bodies",
        "members",
        "program",
        "symbol",
    )

    def __init__(self, program: CxlProgram) -> None:
        self.program = program
        self.fragment = program.fragment
        path = self.fragment.span.path
        self.symbol = Symbol(SymbolKind.MODULE, path.stem, str(path))
        self.members: dict[str, ModuleMember] = {}
        self.member_bodies: dict[str, Expression] = {}
        self.imports: dict[str, CxlModule | None] = {}
        self.alias_symbols: dict[str, Symbol] = {}
        self.is_incomplete = False  # Whether a syntax error may hide members.

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return self.program.diagnostics

    @property
    def occurrences(self) -> tuple[Occurrence, ...]:
        return self.program.occurrences


def iter_one_call_per_module_function(program: CxlProgram) -> Iterator[ModuleCall]:
    """One call for each function body that the program reaches, directly or through other functions."""
    unvisited_nodes: list[Statement | Expression] = list(flatten_statements(program.statements))
    seen_body_ids = set()
    while unvisited_nodes:
        root = unvisited_nodes.pop()
        for syntax_node in (root, *walk_subexpressions(root)):
            if isinstance(syntax_node, ModuleCall) and id(syntax_node.body) not in seen_body_ids:
                seen_body_ids.add(id(syntax_node.body))
                unvisited_nodes.append(syntax_node.body)
                yield syntax_node


def walk_reachable_expressions(program: CxlProgram) -> Iterator[Expression]:
    """Each expression of the program's statements and blocks, and of the module functions that they call."""
    for statement in flatten_statements(program.statements):
        yield from walk_subexpressions(statement)
    for call in iter_one_call_per_module_function(program):
        yield call.body
        yield from walk_subexpressions(call.body)
