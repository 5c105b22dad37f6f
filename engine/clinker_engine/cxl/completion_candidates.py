"""Completion candidates for a position in CXL."""

from collections.abc import Iterable, Mapping
from enum import Enum
from typing import NamedTuple

from clinker_engine.base.symbols import Symbol
from clinker_engine.cxl.builtins import (
    AGGREGATE_BY_NAME,
    BUILTIN_VARIABLES,
    DESCRIPTION_BY_SCOPE,
    METHOD_BY_NAME,
    WINDOW_FUNCTION_BY_NAME,
    BuiltinFunction,
)
from clinker_engine.cxl.checker.columns import GROUPED_CONTEXTS
from clinker_engine.cxl.checker.member_access import is_row_selector, is_window_scope
from clinker_engine.cxl.checker.state import CxlChecker
from clinker_engine.cxl.checker.variables import WRITABLE_SCOPES, get_scope_name
from clinker_engine.cxl.environment import CxlContext, DeclaredVariable
from clinker_engine.cxl.program import CxlModule, ModuleMember
from clinker_engine.cxl.schema import Schema
from clinker_engine.cxl.syntax.grammar import find_next_token_types
from clinker_engine.cxl.syntax.nodes import CxlNode, CxlToken
from clinker_engine.cxl.syntax.tokens import (
    OPERAND_END_TOKEN_TYPES,
    TRACE_LEVELS,
    filter_significant_tokens,
    get_token_type_by_text,
    is_cxl_name,
    to_cxl_name,
)
from clinker_engine.cxl.types import Kind, Type


class CandidateKind(Enum):
    LOCAL = "local"
    COLUMN = "column"
    QUALIFIER = "qualifier"
    METHOD = "method"
    FUNCTION = "function"
    CONSTANT = "constant"
    MODULE = "module"
    SCOPE = "scope"  # Also a section of `$doc`, an input under `$source`, and the start of a dotted column.
    VARIABLE = "variable"
    KEYWORD = "keyword"
    CLOSURE = "closure"


class CompletionCandidate(NamedTuple):
    name: str
    kind: CandidateKind
    type: Type | None = None
    doc: str = ""
    symbol: Symbol | None = None
    callee: BuiltinFunction | ModuleMember | None = None
    """The function to call, if the name takes arguments."""


KEYWORD_DOCS = {
    "emit": "`emit name = value` adds a column, or replaces one.",
    "let": "`let name = value` names a value for later statements. It does not reach the output.",
    "filter": "`filter condition` keeps only the rows for which the condition is true.",
    "distinct": (
        "`distinct` drops duplicate rows, and `distinct by name` rows with a duplicate `name`. The first is kept."
    ),
    "trace": "`trace [level] [if condition] message` logs a message.",
    "use": "`use a.b [as name]` imports the module `a/b.cxl` from the rules directory.",
    "fn": "`fn name(a, b) = value` declares a function of a module.",
    "each": "`emit each name in array [outer] { ... }` outputs one row for each element.",
    "outer": "Keeps a row whose array is empty or null, with a null element.",
    "if": "`if condition then a else b`. Without `else`, the other rows get null.",
    "match": "`match value { pattern => result, _ => default }`. Without `value`, each pattern is a condition.",
    "for": "`[value for name in array if condition]` builds an array from another array.",
    "and": "True if both operands are true. False if either is false, even if the other is null.",
    "or": "True if either operand is true, even if the other is null.",
    "not": "Negates a condition. `not null` is null.",
    "now": "The current time, as a date_time.",
}
CLOSURE_CANDIDATE = CompletionCandidate("it =>", CandidateKind.CLOSURE, doc="A closure. `it` is the current element.")
_OPERAND_KEYWORDS = ("if", "match", "not", "true", "false", "null", "now")
_CONTINUATION_KEYWORDS = ("then", "else", "and", "or", "in", "for", "as", "by")
_STATEMENT_KEYWORDS_BY_CONTEXT = {
    CxlContext.TRANSFORM: ("emit", "let", "filter", "distinct", "trace", "use"),
    CxlContext.WINDOWED_TRANSFORM: ("emit", "let", "filter", "distinct", "trace", "use"),
    CxlContext.MODULE: ("fn", "let", "use"),
}
_DEFAULT_STATEMENT_KEYWORDS = ("emit", "let", "filter", "trace", "use")


def complete_word(
    checker: CxlChecker, preceding_tokens: list[CxlToken], word_token: CxlToken, is_single_expression: bool
) -> list[CompletionCandidate]:
    """Return the candidates for a word that does not follow a dot. `preceding_tokens` are those of its chunk."""
    tokens = filter_significant_tokens([*preceding_tokens, word_token])[:-2]
    starts_line = not tokens or tokens[-1].type == "_NL"
    tokens = tokens[:-1] if starts_line else tokens
    previous_type = tokens[-1].type if tokens else ""
    if word_token.type == "SCOPE":
        return _complete_scopes(checker, WRITABLE_SCOPES if previous_type == "EMIT" else DESCRIPTION_BY_SCOPE)
    if previous_type == "EMIT":
        return [
            *_complete_columns(checker.environment.schema),
            *_complete_keywords(["each"]),
            *_complete_scopes(checker, WRITABLE_SCOPES),
        ]
    if previous_type in ("LET", "FN", "EACH", "FOR", "AS"):
        return []
    next_token_types = find_next_token_types(tuple([token.type for token in tokens])) or (
        {"AND", "OR"} if previous_type in OPERAND_END_TOKEN_TYPES else {"NAME"}
    )
    continuation_keywords = [
        keyword for keyword in _CONTINUATION_KEYWORDS if get_token_type_by_text()[keyword] in next_token_types
    ]
    follows_block_opening = previous_type == "LBRACE" and "EMIT" in next_token_types
    if (starts_line or follows_block_opening) and not is_single_expression and "EMIT" in next_token_types:
        statement_keywords = _STATEMENT_KEYWORDS_BY_CONTEXT.get(checker.context, _DEFAULT_STATEMENT_KEYWORDS)
        return _complete_keywords([*statement_keywords, *["else"] * ("else" in continuation_keywords)])
    if not starts_line and (previous_type in OPERAND_END_TOKEN_TYPES or previous_type == "DISTINCT"):
        is_in_each_header = (
            any(token.type == "EACH" for token in tokens)
            and "LBRACE" in next_token_types
            and "EMIT" not in next_token_types
        )
        accepts_comprehension_condition = "RSQB" in next_token_types and any(token.type == "FOR" for token in tokens)
        return _complete_keywords(
            [*continuation_keywords, *["outer"] * is_in_each_header, *["if"] * accepts_comprehension_condition]
        )
    trace_levels = TRACE_LEVELS if previous_type == "TRACE" else ()
    return [
        *_complete_operand(checker),
        *_complete_keywords([*trace_levels, *["else"] * ("else" in continuation_keywords)]),
    ]


def _complete_operand(checker: CxlChecker) -> list[CompletionCandidate]:
    environment = checker.environment
    candidates = [
        CompletionCandidate(name, CandidateKind.LOCAL, local.type, symbol=local.symbol)
        for name, local in checker.locals.items()
    ]
    if (
        checker.context in GROUPED_CONTEXTS
        and checker.enclosing_function_name is None
        and checker.statement_type in ("emit", "evaluate")
    ):
        candidates += _complete_functions(AGGREGATE_BY_NAME.values(), CandidateKind.FUNCTION)
    if checker.context is not CxlContext.ENVELOPE_HEADER:
        candidates += [column for column in _complete_columns(environment.schema) if column.name not in checker.locals]
    candidates += [
        CompletionCandidate(qualifier, CandidateKind.QUALIFIER) for qualifier in environment.schema_by_qualifier
    ]
    for qualifier, schema in environment.schema_by_qualifier.items():
        candidates += [column._replace(name=f"{qualifier}.{column.name}") for column in _complete_columns(schema)]
    if checker.current_module:
        candidates += [member for member in _complete_module_members(checker.current_module) if member.callee is None]
    candidates += [
        CompletionCandidate(alias, CandidateKind.MODULE, symbol=checker.alias_symbols.get(alias))
        for alias in checker.module_by_alias
    ]
    return [*candidates, *_complete_scopes(checker, DESCRIPTION_BY_SCOPE), *_complete_keywords(_OPERAND_KEYWORDS)]


def complete_member(checker: CxlChecker, member_node: CxlNode) -> list[CompletionCandidate]:
    """Return the candidates for the name in `receiver.name`, or in `emit $scope.name`."""
    environment = checker.environment
    if member_node.type == "emit_variable":
        return _complete_variables(environment.variables.get(get_scope_name(member_node.children[1]), {}))
    receiver = member_node.children[0]
    if is_window_scope(receiver):
        return _complete_functions(WINDOW_FUNCTION_BY_NAME.values(), CandidateKind.FUNCTION)
    if (
        receiver.children
        and is_window_scope(receiver.children[0])
        and receiver.children[2:]
        and is_row_selector(receiver)
    ):
        return _complete_columns(environment.schema)
    if receiver.type == "SCOPE":
        return _complete_scope_members(checker, get_scope_name(receiver))
    if receiver.type == "member" and receiver.children[0].type == "SCOPE":
        if candidates := _complete_nested_scope_members(
            checker, get_scope_name(receiver.children[0]), receiver.children[2].text
        ):
            return candidates
    elif receiver.text in checker.module_by_alias:
        return _complete_module_members(module) if (module := checker.module_by_alias[receiver.text]) else []
    elif receiver.text in environment.schema_by_qualifier:
        return _complete_columns(environment.schema_by_qualifier[receiver.text])
    prefix = f"{checker.get_source_text(receiver)}."
    dotted_columns = [column for column in _complete_columns(environment.schema) if column.name.startswith(prefix)]
    if dotted_columns:
        return [column._replace(name=column.name.removeprefix(prefix)) for column in dotted_columns]
    return complete_methods(checker.check(receiver).type.kind)


def complete_methods(kind: Kind) -> list[CompletionCandidate]:
    applicable_methods = (method for method in METHOD_BY_NAME.values() if method.receiver.accepts(kind))
    methods = _complete_functions(applicable_methods, CandidateKind.METHOD)
    return [
        candidate._replace(type=Type(kind)) if kind in METHOD_BY_NAME[candidate.name].preserved_kinds else candidate
        for candidate in methods
    ]


def _complete_scope_members(checker: CxlChecker, scope: str) -> list[CompletionCandidate]:
    environment = checker.environment
    if scope == "doc":
        sections = dict.fromkeys(section for document in environment.document_schemas for section in document.sections)
        return [CompletionCandidate(section, CandidateKind.SCOPE) for section in sections]
    builtin_candidates = [
        CompletionCandidate(name, CandidateKind.VARIABLE, *member)
        for name, member in BUILTIN_VARIABLES.get(scope, {}).items()
    ]
    input_names = [
        name for name, variables in environment.source_variables_by_input.items() if variables and scope == "source"
    ]
    return [
        *_complete_variables(environment.variables.get(scope, {})),
        *builtin_candidates,
        *(CompletionCandidate(name, CandidateKind.SCOPE) for name in input_names),
    ]


def _complete_nested_scope_members(checker: CxlChecker, scope: str, member_name: str) -> list[CompletionCandidate]:
    if scope == "source":
        return _complete_variables(checker.environment.source_variables_by_input.get(member_name, {}))
    document_schemas = checker.environment.document_schemas if scope == "doc" else ()
    type_by_field = {
        name: type for document in document_schemas for name, type in (document.sections.get(member_name) or {}).items()
    }
    return [CompletionCandidate(name, CandidateKind.VARIABLE, type) for name, type in type_by_field.items()]


def _complete_scopes(checker: CxlChecker, scopes: Iterable[str]) -> list[CompletionCandidate]:
    """Return the candidates for those of `scopes` that have a member in this context."""
    environment = checker.environment
    populated_scopes = {
        *BUILTIN_VARIABLES,
        *environment.incomplete_scopes,
        *(scope for scope, variables in environment.variables.items() if variables),
    }
    populated_scopes |= {"doc"} if any(document.sections for document in environment.document_schemas) else set()
    populated_scopes |= {"window"} if checker.context is CxlContext.WINDOWED_TRANSFORM else set()
    allowed_scopes = () if checker.context is CxlContext.LABEL_SELECTOR else scopes
    return [
        CompletionCandidate(f"${scope}", CandidateKind.SCOPE, doc=DESCRIPTION_BY_SCOPE[scope])
        for scope in allowed_scopes
        if scope in populated_scopes
    ]


def _complete_columns(schema: Schema) -> list[CompletionCandidate]:
    """A column that CXL cannot spell is offered under its alias, whose diagnostic has the fix that declares it."""
    cxl_names = (
        column.name
        if all(map(is_cxl_name, column.name.split(".")))
        else ""
        if "." in column.name
        else to_cxl_name(column.name)
        for column in schema
    )
    return [
        CompletionCandidate(name, CandidateKind.COLUMN, column.type, symbol=column.symbol)
        for name, column in zip(cxl_names, schema, strict=True)
        if name == column.name or (name and name not in schema)
    ]


def _complete_variables(variables: Mapping[str, DeclaredVariable]) -> list[CompletionCandidate]:
    return [
        CompletionCandidate(name, CandidateKind.VARIABLE, type, symbol=symbol)
        for name, (type, symbol) in variables.items()
    ]


def _complete_functions(functions: Iterable[BuiltinFunction], kind: CandidateKind) -> list[CompletionCandidate]:
    return [
        CompletionCandidate(function.name, kind, function.result_type, function.doc, callee=function)
        for function in functions
    ]


def _complete_module_members(module: CxlModule) -> list[CompletionCandidate]:
    return [
        CompletionCandidate(name, CandidateKind.CONSTANT, module.member_bodies[name].type, member.doc, member.symbol)
        if member.parameters is None
        else CompletionCandidate(
            name, CandidateKind.FUNCTION, module.member_bodies[name].type, member.doc, member.symbol, member
        )
        for name, member in module.members.items()
    ]


def _complete_keywords(names: Iterable[str]) -> list[CompletionCandidate]:
    return [CompletionCandidate(name, CandidateKind.KEYWORD, doc=KEYWORD_DOCS.get(name, "")) for name in names]
