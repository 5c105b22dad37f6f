"""Checks `use` and module members. A function's body is checked once for each combination of argument types."""

from clinker_engine.base.compatibility import NOT_PORTABLE
from clinker_engine.base.diagnostics import Note
from clinker_engine.base.fragment import UNSET_VARIABLE_MARKER
from clinker_engine.base.symbols import Role, Symbol, SymbolKind
from clinker_engine.cxl import differences, rules
from clinker_engine.cxl.checker.arguments import check_argument
from clinker_engine.cxl.checker.state import CheckedMemberBody, CxlChecker
from clinker_engine.cxl.environment import CxlContext
from clinker_engine.cxl.program import CxlModule, ModuleMember
from clinker_engine.cxl.schema import NO_COLUMNS
from clinker_engine.cxl.syntax.nodes import CxlNode
from clinker_engine.cxl.tree import Closure, Expression, ModuleCall
from clinker_engine.cxl.types import ANY, UNKNOWN, Type


def check_use_statement(checker: CxlChecker, node: CxlNode) -> None:
    module_id_part_nodes = [child for child in node.children if child.type in ("NAME", "MEMBER")]
    as_clause = node.find_child("alias")
    alias_node = as_clause.children[1] if as_clause else module_id_part_nodes[-1]
    module_id = ".".join(name_node.text for name_node in module_id_part_nodes)
    is_id_complete = (
        all(name_node.text for name_node in module_id_part_nodes) and UNSET_VARIABLE_MARKER not in module_id
    )
    module = checker.environment.find_module(module_id) if is_id_complete else None
    if isinstance(module, str):
        checker.add_diagnostic(
            rules.MODULE_ERROR.create_diagnostic(
                checker.get_range_span(module_id_part_nodes[0], module_id_part_nodes[-1]), module
            )
        )
        module = None
    if module is not None:
        previous_module = checker.module_by_alias.get(alias_node.text)
        if previous_module is not None and previous_module.symbol != module.symbol:
            checker.report(
                rules.MODULE_ERROR,
                alias_node,
                f"Another module is already imported as `{alias_node.text}`. Add `as NAME`.",
            )
        checker.record_occurrence(module_id_part_nodes[-1], module.symbol)
        checker.alias_symbols[alias_node.text] = module.symbol
    if as_clause:
        owner = f"{checker.environment.node_name}:use"
        symbol = checker.alias_symbols[alias_node.text] = Symbol(
            SymbolKind.LOCAL, alias_node.text, checker.environment.file, owner
        )
        checker.record_occurrence(alias_node, symbol, Role.DEFINITION)
    checker.module_by_alias[alias_node.text] = module


def check_imported_member(checker: CxlChecker, node: CxlNode, argument_nodes: list[CxlNode] | None) -> Expression:
    """Check `alias.name`. `argument_nodes` are its arguments, or None if it is not called."""
    alias_node, _, name_node = node.children[:3]
    arguments = [check_argument(checker, argument) for argument in argument_nodes or ()]
    module = checker.module_by_alias[alias_node.text]
    if module is None:
        return checker.build_invalid_expression(node, *arguments)
    checker.record_occurrence(alias_node, checker.alias_symbols[alias_node.text])
    if (
        argument_nodes is not None
        and checker.context is CxlContext.WINDOWED_TRANSFORM
        and alias_node.text not in checker.environment.schema
    ):
        checker.report_difference(differences.LOCAL_IN_WINDOWED_TRANSFORM, alias_node)
    member = module.members.get(name_node.text)
    if member is None:
        if not module.is_incomplete:
            checker.report_unknown_name(
                rules.UNKNOWN_NAME, name_node, f"`{alias_node.text}` has no member `{name_node.text}`.", module.members
            )
        return checker.build_invalid_expression(node, *arguments)
    return _check_member_reference(
        checker, node, name_node, module, member, None if argument_nodes is None else arguments
    )


def check_current_module_constant(checker: CxlChecker, name_node: CxlNode, module: CxlModule) -> Expression:
    return _check_member_reference(checker, name_node, name_node, module, module.members[name_node.text], None)


def _check_member_reference(
    checker: CxlChecker,
    node: CxlNode,
    name_node: CxlNode,
    module: CxlModule,
    member: ModuleMember,
    arguments: list[Expression] | None,
) -> Expression:
    checker.record_occurrence(name_node, member.symbol)
    call_arguments = arguments or []
    if (member.parameters is None) != (arguments is None):
        description = (
            "a constant, so it takes no parentheses" if arguments is not None else f"a function: `{member.signature}`"
        )
        checker.report(rules.UNKNOWN_NAME, name_node, f"`{name_node.text}` is {description}.")
    elif len(call_arguments) != len(member.parameters or ()) or any(
        isinstance(argument, Closure) for argument in call_arguments
    ):
        checker.report(rules.TYPE_ERROR, name_node, f"These arguments do not match `{member.signature}`.")
    elif (
        checked_body := check_member_body(checker, module, member, tuple(argument.type for argument in call_arguments))
    ) is None:
        checker.report(rules.MODULE_ERROR, name_node, f"`{name_node.text}` depends on itself.")
    elif _propagate_body_diagnostics(checker, name_node, module, checked_body):
        # Outside its module a constant has the type `any`, as upstream.
        type = ANY if arguments is None and module is not checker.current_module else checked_body.body.type
        return ModuleCall(
            type,
            checker.get_span(node),
            member.symbol,
            checked_body.parameters,
            tuple(call_arguments),
            checked_body.body,
        )
    return checker.build_invalid_expression(node, *call_arguments)


def check_member_body(
    caller: CxlChecker, module: CxlModule, member: ModuleMember, argument_types: tuple[Type, ...]
) -> CheckedMemberBody | None:
    """Check the member's body for the `argument_types`. Return None if that check is already in progress (a cycle)."""
    cache_key = member.symbol, argument_types, caller.enclosing_function_name, caller.statement_type
    if cache_key not in caller.member_body_cache:
        caller.member_body_cache[cache_key] = None
        environment = caller.environment._replace(
            file=member.symbol.file, node_name=member.symbol.name, schema=NO_COLUMNS, schema_by_qualifier={}
        )
        checker = CxlChecker(module.fragment, environment, caller.handler_by_node_type)
        checker.context = CxlContext.MODULE if caller.context is CxlContext.MODULE else CxlContext.CONDITION
        checker.current_module = module
        checker.module_by_alias = module.imports
        checker.alias_symbols = module.alias_symbols
        checker.member_body_cache = caller.member_body_cache
        checker.nesting_depth = caller.nesting_depth
        checker.method_chain_length = caller.method_chain_length
        checker.chunk_offset = member.chunk_offset
        checker.is_recovering = member.has_syntax_error
        checker.is_incomplete = module.is_incomplete
        parameters = [
            checker.bind_local(name_node, type)
            for name_node, type in zip(member.parameters or (), argument_types, strict=True)
        ]
        caller.member_body_cache[cache_key] = CheckedMemberBody(tuple(parameters), checker.check(member.body), checker)
    return caller.member_body_cache[cache_key]


def _propagate_body_diagnostics(
    checker: CxlChecker, name_node: CxlNode, module: CxlModule, checked_body: CheckedMemberBody
) -> bool:
    """Report the first diagnostic of the body at the call site, and return whether the body is valid."""
    body_checker, span = checked_body.checker, checker.get_span(name_node)
    checker.variable_reads += [read._replace(span=span) for read in dict.fromkeys(body_checker.variable_reads)]
    checker.document_reads += [read._replace(span=span) for read in dict.fromkeys(body_checker.document_reads)]
    errors = [diagnostic for diagnostic in body_checker.diagnostics if diagnostic.is_error]
    # Errors that do not depend on the arguments are reported in the module's own file.
    if module is not checker.current_module and not any(diagnostic.is_error for diagnostic in module.diagnostics):
        portability_warnings = [
            diagnostic for diagnostic in body_checker.diagnostics if diagnostic.rule is NOT_PORTABLE
        ]
        for first_diagnostic in (errors or portability_warnings)[:1]:
            note = Note(first_diagnostic.span, "The cause is here in the module.")
            checker.add_diagnostic(
                first_diagnostic._replace(
                    span=span, message=f"In `{name_node.text}`: {first_diagnostic.message}", fixes=(), notes=(note,)
                )
            )
    elif module is checker.current_module and checker.context is not CxlContext.MODULE:
        checker.diagnostics += errors[:1]
    return not errors and checked_body.body.type != UNKNOWN
