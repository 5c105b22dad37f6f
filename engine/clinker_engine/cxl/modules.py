"""`.cxl` files: modules of constants and functions, and scripts."""

from clinker_engine.base.fragment import Fragment
from clinker_engine.base.symbols import Role, Symbol, SymbolKind
from clinker_engine.cxl import rules
from clinker_engine.cxl.builtins import DESCRIPTION_BY_SCOPE
from clinker_engine.cxl.check import check_program
from clinker_engine.cxl.checker import imports
from clinker_engine.cxl.checker.state import CxlChecker
from clinker_engine.cxl.checker.statements import HANDLER_BY_NODE_TYPE, iter_statements
from clinker_engine.cxl.environment import CxlContext, FindModule, TypeEnvironment
from clinker_engine.cxl.program import CxlModule, CxlProgram, ModuleMember
from clinker_engine.cxl.schema import UNKNOWN_SCHEMA
from clinker_engine.cxl.syntax.nodes import CxlNode
from clinker_engine.cxl.syntax.parser import parse_chunk, split_chunks
from clinker_engine.cxl.tree import ExpressionStatement
from clinker_engine.cxl.types import ANY

__all__ = ["CxlModule", "check_file", "check_module", "is_module"]

_DECLARATION_NODE_TYPES = ("use", "let", "function")


def check_file(fragment: Fragment, find_module: FindModule) -> CxlModule:
    """Check a single `.cxl` file: as a module if it has only declarations, else as a script over unknown columns."""
    if is_module(fragment.text):
        return check_module(fragment, find_module)
    environment = _build_module_environment(fragment, find_module)
    return CxlModule(check_program(fragment, environment._replace(context=CxlContext.TRANSFORM, schema=UNKNOWN_SCHEMA)))


def is_module(text: str) -> bool:
    statement_types = {
        node.type for _, chunk_text in split_chunks(text) for node in parse_chunk(chunk_text, False).statements
    }
    return "function" in statement_types or statement_types <= {*_DECLARATION_NODE_TYPES, "evaluate"}


def check_module(fragment: Fragment, find_module: FindModule) -> CxlModule:
    """Check a file that is imported with `use`. `find_module` returns an error message for an import cycle."""
    environment = _build_module_environment(fragment, find_module)
    checker = CxlChecker(fragment, environment, HANDLER_BY_NODE_TYPE)
    module = checker.current_module = CxlModule(CxlProgram(fragment, environment))
    module.imports, module.alias_symbols = checker.module_by_alias, checker.alias_symbols
    for node in iter_statements(checker):
        _check_declaration(checker, module, node)
    module.is_incomplete = checker.has_used_error_recovery
    checker.statement_type = "emit"
    for name, member in module.members.items():
        checked_body = imports.check_member_body(checker, module, member, (ANY,) * len(member.parameters or ()))
        if checked_body is not None:
            module.member_bodies[name] = checked_body.body
            checker.diagnostics += checked_body.checker.diagnostics
            checker.occurrences += checked_body.checker.occurrences
    module.program = module.program._replace(
        statements=tuple(ExpressionStatement(body.span, body) for body in module.member_bodies.values()),
        modules={
            alias: imported_module for alias, imported_module in module.imports.items() if imported_module is not None
        },
        diagnostics=tuple(checker.diagnostics),
        occurrences=tuple(checker.occurrences),
    )
    return module


def _build_module_environment(fragment: Fragment, find_module: FindModule) -> TypeEnvironment:
    """All `$` scopes are incomplete, because the importing pipeline declares the variables."""
    path = str(fragment.span.path)
    return TypeEnvironment(
        path, "", CxlContext.MODULE, incomplete_scopes=frozenset(DESCRIPTION_BY_SCOPE), find_module=find_module
    )


def _check_declaration(checker: CxlChecker, module: CxlModule, node: CxlNode) -> None:
    if node.type == "use":
        if module.members:
            checker.report(rules.SYNTAX_ERROR, node.children[0], "`use` must come before `let` and `fn`.")
        imports.check_use_statement(checker, node)
        return
    if node.type not in _DECLARATION_NODE_TYPES:
        checker.report(rules.MISPLACED_CXL, node, "A module may contain only `use`, `let` and `fn`.")
        return
    name_node, parameter_list_node = node.children[1], node.find_child("parameters")
    parameters = parameter_list_node.children[1:-1:2] if parameter_list_node else None
    for index, parameter in enumerate(parameters or ()):
        if any(previous_parameter.text == parameter.text for previous_parameter in (parameters or ())[:index]):
            checker.report(rules.MODULE_ERROR, parameter, f"There are two parameters named `{parameter.text}`.")
    if name_node.text in module.members:
        checker.report(rules.MODULE_ERROR, name_node, f"This module already has a member `{name_node.text}`.")
    elif name_node.text:
        symbol = Symbol(SymbolKind.MODULE_MEMBER, name_node.text, module.symbol.file)
        checker.record_occurrence(name_node, symbol, Role.DEFINITION)
        doc = _extract_doc_comment(checker.fragment.text, checker.chunk_offset + node.start)
        module.members[name_node.text] = ModuleMember(
            symbol, parameters, node.children[-1], checker.chunk_offset, checker.is_recovering, doc
        )


def _extract_doc_comment(text: str, offset: int) -> str:
    comment_lines: list[str] = []
    end = text.rfind("\n", 0, offset)
    while end > 0 and (line := text[(start := text.rfind("\n", 0, end)) + 1 : end].strip()).startswith("#"):
        comment_lines.append(line.lstrip("#").strip())
        end = start
    return "\n".join(reversed(comment_lines))
