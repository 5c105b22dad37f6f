"""The checker's state for one CXL fragment, and its helpers for diagnostics and fixes."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from clinker_engine.base.compatibility import Difference
from clinker_engine.base.diagnostics import Diagnostic, Fix, Rule
from clinker_engine.base.environment import PLACEHOLDER_PATTERN
from clinker_engine.base.fragment import UNSET_VARIABLE_MARKER, Fragment
from clinker_engine.base.rules import LIMIT_EXCEEDED
from clinker_engine.base.span import Span
from clinker_engine.base.symbols import Occurrence, Role, Symbol, SymbolKind
from clinker_engine.cxl.environment import TypeEnvironment
from clinker_engine.cxl.program import CxlModule
from clinker_engine.cxl.syntax.nodes import CxlNode
from clinker_engine.cxl.tree import (
    MAX_NESTING_DEPTH,
    DocumentFieldRead,
    Expression,
    InvalidExpression,
    LocalBinding,
    VariableRead,
    WindowCall,
)
from clinker_engine.cxl.types import UNKNOWN, Type

type NodeHandler = Callable[[CxlChecker, CxlNode], Expression]

MAX_DIAGNOSTICS_WITH_SUGGESTIONS = 50
"""Suggestions stop after this many diagnostics: they are slow, and a wrong `input` makes every name unknown."""


class CheckedMemberBody(NamedTuple):
    parameters: tuple[LocalBinding, ...]
    body: Expression
    checker: CxlChecker


class CxlChecker:
    def __init__(
        self, fragment: Fragment, environment: TypeEnvironment, handler_by_node_type: Mapping[str, NodeHandler]
    ) -> None:
        self.fragment = fragment
        self.environment = environment
        self.context = environment.context
        self.handler_by_node_type = handler_by_node_type

        # The current position.
        self.chunk_offset = 0  # The offset of the current chunk in the fragment.
        self.statement_type = "emit"  # The type of the current statement's node.
        self.is_recovering = False  # Whether error recovery produced that statement, which suppresses its diagnostics.
        self.nesting_depth = 0
        self.method_chain_length = 0  # The number of enclosing calls in the current method chain.
        self.enclosing_function_name: str | None = None  # The aggregate or window function around the current node.

        # The names in scope.
        self.locals: dict[str, LocalBinding] = {}
        self.module_by_alias: dict[str, CxlModule | None] = {}  # None is a module that could not be found.
        self.alias_symbols: dict[str, Symbol] = {}
        self.current_module: CxlModule | None = None
        self.emit_span_by_column: dict[str, Span | None] = {}  # Of the last `emit`; None for a plain copy.
        self.emit_offset_and_node_by_column: dict[str, tuple[int, CxlNode]] = {}  # Of the last `emit`.
        self.member_body_cache: dict[object, CheckedMemberBody | None] = {}  # None while the body is being checked.
        self.upstream_let_types: dict[str, Type] = {}  # The type that upstream infers for each `let`.
        self.per_row_locals: set[LocalBinding] = set()  # Readable in an aggregate only inside an aggregate function.
        self.element_locals: set[LocalBinding] = set()  # The variables of closures and comprehensions.
        self.has_per_row_read = False  # Whether the current statement would add its `let` to `per_row_locals`.

        # The results.
        self.diagnostics: list[Diagnostic] = []
        self.occurrences: list[Occurrence] = []
        self.variable_reads: list[VariableRead] = []
        self.variable_writes: list[VariableRead] = []
        self.document_reads: list[DocumentFieldRead] = []
        self.window_calls: list[WindowCall] = []
        self.has_used_error_recovery = False
        self.is_incomplete = False
        self.binding_count = 0
        self.program_id = fragment.span.relative_start  # Distinguishes the locals of one node's programs.

    def check(self, node: CxlNode) -> Expression:
        if not node.children:
            return self.handler_by_node_type[node.type](self, node)
        if self.nesting_depth >= MAX_NESTING_DEPTH:
            return self.report_limit_exceeded(
                node, node.children[0], f"This CXL nests more than {MAX_NESTING_DEPTH} deep."
            )
        self.nesting_depth += 1
        expression = self.handler_by_node_type[node.type](self, node)
        self.nesting_depth -= 1
        return expression

    def report_limit_exceeded(self, node: CxlNode, error_node: CxlNode, message: str) -> InvalidExpression:
        self.report(LIMIT_EXCEEDED, error_node, message)
        self.is_recovering = self.has_used_error_recovery = True
        return self.build_invalid_expression(node)

    def get_span(self, node: CxlNode) -> Span:
        return self.fragment.get_span(self.chunk_offset + node.start, self.chunk_offset + node.end)

    def get_range_span(self, first_node: CxlNode, last_node: CxlNode) -> Span:
        return self.fragment.get_span(self.chunk_offset + first_node.start, self.chunk_offset + last_node.end)

    def get_source_text(self, node: CxlNode) -> str:
        return self.fragment.text[self.chunk_offset + node.start : self.chunk_offset + node.end]

    def build_invalid_expression(self, node: CxlNode, *subexpressions: Expression) -> InvalidExpression:
        return InvalidExpression(UNKNOWN, self.get_span(node), subexpressions)

    def bind_local(self, name_node: CxlNode, type: Type, value: Expression | None = None) -> LocalBinding:
        """Bring a new local into scope."""
        self.binding_count += 1
        owner = f"{self.environment.node_name}:{self.program_id}:{self.binding_count}"
        symbol = Symbol(SymbolKind.LOCAL, name_node.text, self.environment.file, owner)
        local = self.locals[name_node.text] = LocalBinding(
            name_node.text, type, self.get_span(name_node), symbol, value
        )
        if name_node.type == "NAME" and name_node.text:
            self.occurrences.append(Occurrence(local.span, symbol, Role.DEFINITION))
        return local

    def unbind_local(self, name: str, shadowed_local: LocalBinding | None) -> None:
        """End the scope of a local variable, and restore the one that it shadowed."""
        if shadowed_local is None:
            del self.locals[name]
        else:
            self.locals[name] = shadowed_local

    def record_occurrence(self, node: CxlNode, symbol: Symbol, role: Role = Role.READ) -> None:
        self.occurrences.append(Occurrence(self.get_span(node), symbol, role))

    def add_diagnostic(self, diagnostic: Diagnostic) -> None:
        if not self.is_recovering:
            self.diagnostics.append(remove_fixes_over_placeholders(diagnostic))

    def report(self, rule: Rule, node: CxlNode, message: str, *fixes: Fix) -> None:
        self.add_diagnostic(rule.create_diagnostic(self.get_span(node), message, *fixes))

    def report_difference(self, difference: Difference, node: CxlNode, *fixes: Fix) -> None:
        self.add_diagnostic(difference.create_diagnostic(self.get_span(node), *fixes))

    def report_unknown_name(
        self,
        rule: Rule,
        name_node: CxlNode,
        message: str,
        known_names: Iterable[str],
        payload: object = None,
        suggestion: str | None = None,
    ) -> None:
        """Report that `name_node` is not one of `known_names`, and suggest the closest."""
        if self.is_recovering or UNSET_VARIABLE_MARKER in name_node.text:
            return
        start, end = self.chunk_offset + name_node.start, self.chunk_offset + name_node.end
        self.add_diagnostic(
            rule.diagnose_unknown_name(
                self.get_span(name_node),
                message,
                name_node.text,
                known_names if len(self.diagnostics) < MAX_DIAGNOSTICS_WITH_SUGGESTIONS else (),
                suggestion=suggestion,
                create_edit=lambda replacement: self.fragment.create_edit(start, end, replacement),
                payload=payload,
            )
        )

    def build_fix(self, title: str, start: int, end: int, text: str) -> Fix:
        """Build a fix. `start` and `end` are relative to the current chunk."""
        return Fix(title, (self.fragment.create_edit(self.chunk_offset + start, self.chunk_offset + end, text),))

    def build_replacement_fix(self, title: str, node: CxlNode, text: str) -> Fix:
        return self.build_fix(title, node.start, node.end, text)

    def build_wrapping_fix(self, title: str, node: CxlNode, prefix: str, suffix: str) -> Fix:
        """Build a fix that adds text around `node`. Its source text, `${NAME}` included, is unchanged."""
        start, end = self.chunk_offset + node.start, self.chunk_offset + node.end
        if not prefix:
            return Fix(title, (self.fragment.create_edit(end, end, suffix),))
        edits = self.fragment.create_edit(start, start, prefix), self.fragment.create_edit(end, end, suffix)
        if any(edit.span.relative_end > edit.span.relative_start for edit in edits):
            # The edit had to quote the whole YAML scalar.
            return self.build_replacement_fix(title, node, prefix + self.get_source_text(node) + suffix)
        return Fix(title, edits)


def remove_fixes_over_placeholders(diagnostic: Diagnostic) -> Diagnostic:
    """Remove fixes that replace a `${NAME}`: their text derives from its value, which must stay out of the file."""
    fixes = [
        fix for fix in diagnostic.fixes if not any(PLACEHOLDER_PATTERN.search(edit.span.text) for edit in fix.edits)
    ]
    return diagnostic._replace(fixes=tuple(fixes))
