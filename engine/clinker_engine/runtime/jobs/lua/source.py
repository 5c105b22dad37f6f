"""Prepares checked Lua for the sandbox."""

from clinker_engine.jobs.lua.code import LuaCode, is_built_in
from clinker_engine.jobs.lua.parser import ExpressionKind, LuaExpression, NameUse
from clinker_engine.jobs.lua.tokens import KEYWORD_BY_LEGACY_OPERATOR

_LIBRARY_VARIABLE_NAME = "__library"
_OVERFLOW_CHECKED_FUNCTION_BY_OPERATOR = {"+": "__add", "-": "__subtract", "*": "__multiply"}


def build_chunk_source(code: LuaCode) -> str:
    """The source of a chunk that takes the library and the checked operators as its arguments.

    Functions are looked up in the library, so that a field cannot shadow one. `a * b` becomes
    `__multiply(a, b, "a", "b")`, which does not wrap around; the names are for its error message.
    """
    tokens = code.tokens
    library_name_offsets = {
        name.path_tokens[0].start
        for name in code.free_names
        if is_built_in(name) or (name.use is NameUse.CALL and len(name.path_tokens) == 1)
    }
    token_texts = [
        token.kind
        if token.text in KEYWORD_BY_LEGACY_OPERATOR
        else f"{_LIBRARY_VARIABLE_NAME}." * (token.start in library_name_offsets) + token.text
        for token in tokens
    ]
    for operation in code.expressions:
        if operation.kind is ExpressionKind.BINARY and (
            function_name := _OVERFLOW_CHECKED_FUNCTION_BY_OPERATOR.get(code.get_operator(operation))
        ):
            left_name, right_name = (_get_operand_name(code, operand) for operand in operation.operands)
            token_texts[operation.first_token_index] = f"{function_name}({token_texts[operation.first_token_index]}"
            token_texts[operation.operator_token_index] = ","
            token_texts[operation.last_token_index] += f', "{left_name}", "{right_name}")'
    body_text = " ".join(token_texts)
    parameters = ", ".join((_LIBRARY_VARIABLE_NAME, *_OVERFLOW_CHECKED_FUNCTION_BY_OPERATOR.values()))
    return f"local {parameters} = ...; " + (body_text if code.is_block else f"return ({body_text})")


def _get_operand_name(code: LuaCode, operand: LuaExpression) -> str:
    """The text of an operand that is a dotted name, else an empty string."""
    return "".join(token.text for token in code.get_tokens(operand)) if operand.kind is ExpressionKind.NAME else ""
