"""Checks literals, parentheses, arrays, maps, comprehensions and indexing."""

from datetime import date

from clinker_engine.base.limits import MAX_INT
from clinker_engine.cxl import differences, rules
from clinker_engine.cxl.checker.branches import require_non_nullable_bool
from clinker_engine.cxl.checker.conversion_fixes import build_conversion_fixes
from clinker_engine.cxl.checker.state import CxlChecker, NodeHandler
from clinker_engine.cxl.environment import CxlContext
from clinker_engine.cxl.syntax.nodes import CxlNode
from clinker_engine.cxl.syntax.tokens import unescape_string
from clinker_engine.cxl.tree import (
    ArrayLiteral,
    Comprehension,
    CxlLiteral,
    DocumentFieldRead,
    Expression,
    LiteralValue,
    MapLiteral,
    Now,
    Subscript,
    UnaryOperation,
)
from clinker_engine.cxl.types import (
    ANY,
    ARRAY,
    BOOL,
    CONTAINER_KINDS,
    DATE,
    DATE_TIME,
    FLOAT,
    INT,
    MAP,
    NULL,
    STRING,
    UNTYPED_KINDS,
    Kind,
    Type,
)

_ARRAY_PUNCTUATION_TYPES = frozenset({"COMMA", "LSQB", "RSQB"})
_TYPE_AND_VALUE_BY_KEYWORD: dict[str, tuple[Type, LiteralValue]] = {
    "TRUE": (BOOL, True),
    "FALSE": (BOOL, False),
    "NULL": (NULL, None),
}


def _check_integer(checker: CxlChecker, node: CxlNode) -> Expression:
    digits = node.text.lstrip("0") or "0"
    if len(digits) > len(str(MAX_INT)) or int(digits) > MAX_INT:
        checker.report(rules.SYNTAX_ERROR, node, f"This literal exceeds the largest int, {MAX_INT}.")
        return checker.build_invalid_expression(node)
    return CxlLiteral(INT, checker.get_span(node), int(digits))


def _check_float(checker: CxlChecker, node: CxlNode) -> Expression:
    return CxlLiteral(FLOAT, checker.get_span(node), float(node.text))


def _check_string(checker: CxlChecker, node: CxlNode) -> Expression:
    if not node.text.isascii() and checker.statement_type != "trace":
        checker.report_difference(differences.NON_ASCII_LITERAL, node)
    return CxlLiteral(STRING, checker.get_span(node), unescape_string(node.text))


def _check_date(checker: CxlChecker, node: CxlNode) -> Expression:
    try:
        return CxlLiteral(DATE, checker.get_span(node), date(*map(int, node.text.strip("#").split("-"))))
    except ValueError:
        checker.report(rules.SYNTAX_ERROR, node, f"{node.text.strip('#')} is not a valid date.")
        return checker.build_invalid_expression(node)


def _check_keyword_literal(checker: CxlChecker, node: CxlNode) -> Expression:
    type, value = _TYPE_AND_VALUE_BY_KEYWORD[node.type]
    return CxlLiteral(type, checker.get_span(node), value)


def _check_now(checker: CxlChecker, node: CxlNode) -> Expression:
    _reject_in_selector(checker, node)
    return Now(DATE_TIME, checker.get_span(node))


def _check_wildcard(checker: CxlChecker, node: CxlNode) -> Expression:
    """Outside a match arm, `_` evaluates to true."""
    _reject_in_selector(checker, node)
    return CxlLiteral(ANY, checker.get_span(node), True)


def _reject_in_selector(checker: CxlChecker, node: CxlNode) -> None:
    if checker.context is CxlContext.LABEL_SELECTOR:
        checker.report(rules.MISPLACED_CXL, node, f"A selector reads only labels, so it cannot use `{node.text}`.")


def _check_parenthesized(checker: CxlChecker, node: CxlNode) -> Expression:
    # Parentheses and the operator inside them count as one nesting level.
    shares_depth = node.children[1].type != "group"
    checker.nesting_depth -= shares_depth
    inner_expression = checker.check(node.children[1])
    checker.nesting_depth += shares_depth
    return inner_expression


def _check_array_literal(checker: CxlChecker, node: CxlNode) -> Expression:
    items = [checker.check(child) for child in node.children if child.type not in _ARRAY_PUNCTUATION_TYPES]
    return ArrayLiteral(ARRAY, checker.get_span(node), tuple(items))


def _check_map_literal(checker: CxlChecker, node: CxlNode) -> Expression:
    entries = []
    static_keys: set[str] = set()
    for entry_node in node.children:
        if entry_node.type == "entry":
            key_node, _, value_node = entry_node.children
            is_computed = key_node.type == "computed_key"
            checked_key = (
                _check_computed_key(checker, key_node.children[1])
                if is_computed
                else _check_static_key(checker, key_node, static_keys)
            )
            entries.append((checked_key, checker.check(value_node)))
    return MapLiteral(MAP, checker.get_span(node), tuple(entries))


def _check_static_key(checker: CxlChecker, node: CxlNode, seen_keys: set[str]) -> Expression:
    key = unescape_string(node.text) if node.type == "STRING" else node.text
    if key.startswith("\\") and not key.startswith(("\\@", "\\#text", "\\\\")):
        checker.report(
            rules.SYNTAX_ERROR, node, "A key's leading backslash must come before `@`, `#text` or a backslash."
        )
    elif key.removeprefix("\\") in seen_keys:
        checker.report(rules.SYNTAX_ERROR, node, f"This map already has the key `{key}`.")
    seen_keys.add(key.removeprefix("\\"))
    return _check_string(checker, node) if node.type == "STRING" else CxlLiteral(STRING, checker.get_span(node), key)


def _check_computed_key(checker: CxlChecker, node: CxlNode) -> Expression:
    key = checker.check(node)
    if key.type.kind is not Kind.STRING and key.type.kind not in UNTYPED_KINDS:
        fixes = build_conversion_fixes(checker, node, key.type.kind, Kind.STRING)
        checker.report(rules.TYPE_ERROR, node, f"A key must be a string, but this is {key.type}.", *fixes)
    return key


def check_iterated_array(checker: CxlChecker, node: CxlNode, *, accepts_null: bool = False) -> Expression:
    """Check the array that `emit each` or a comprehension iterates over."""
    array_expression = checker.check(node)
    kind = array_expression.type.kind
    if kind is not Kind.ARRAY and kind not in UNTYPED_KINDS and not (accepts_null and kind is Kind.NULL):
        hint = " Use `split` to turn a string into an array." if kind is Kind.STRING else ""
        checker.report(rules.TYPE_ERROR, node, f"A loop needs an array, but this is {array_expression.type}.{hint}")
    return array_expression


def _check_comprehension(checker: CxlChecker, node: CxlNode) -> Expression:
    _, item_node, _, name_node, _, array_node, *trailing_nodes = node.children
    checked_array = check_iterated_array(checker, array_node)
    shadowed_local = checker.locals.get(name_node.text)
    if shadowed_local or name_node.text in checker.environment.schema:
        shadowed_description = "another variable" if shadowed_local else "a column"
        checker.report(
            rules.UNKNOWN_NAME,
            name_node,
            f"`{name_node.text}` would shadow {shadowed_description}. Choose another name for the loop variable.",
        )
    local = checker.bind_local(name_node, ANY)
    checker.element_locals.add(local)
    checked_item = checker.check(item_node)
    condition = None
    if trailing_nodes[0].type == "IF":
        condition = checker.check(trailing_nodes[1])
        require_non_nullable_bool(checker, trailing_nodes[1], condition)
    checker.unbind_local(name_node.text, shadowed_local)
    return Comprehension(ARRAY, checker.get_span(node), checked_item, local, checked_array, condition)


def _check_subscript(checker: CxlChecker, node: CxlNode) -> Expression:
    receiver_node, _, key_node, _ = node.children
    receiver, key = checker.check(receiver_node), checker.check(key_node)
    kind = receiver.type.kind
    if kind not in CONTAINER_KINDS and kind not in UNTYPED_KINDS:
        hint = " Use `substring` to get part of a string." if kind is Kind.STRING else ""
        checker.report(rules.ALWAYS_NULL, node, f"Only arrays and maps can be indexed, so this is always null.{hint}")
    elif kind in CONTAINER_KINDS and key.type.kind not in UNTYPED_KINDS:
        expected_kinds = (Kind.INT, Kind.NUMERIC, Kind.FLOAT) if kind is Kind.ARRAY else (Kind.STRING,)
        if key.type.kind not in expected_kinds:
            message = f"This {kind.value} takes {expected_kinds[0].value} indexes, so {key.type} always gives null."
            checker.report(rules.ALWAYS_NULL, key_node, message)
    if _is_document_read(receiver) and not _is_optionally_signed_literal(key) and key.type.kind is not Kind.UNKNOWN:
        checker.report(rules.COMPUTED_DOCUMENT_INDEX, key_node, "An index into `$doc` must be a literal.")
    return Subscript(ANY, checker.get_span(node), receiver, key)


def _is_document_read(expression: Expression) -> bool:
    while isinstance(expression, Subscript):
        expression = expression.receiver
    return isinstance(expression, DocumentFieldRead)


def _is_optionally_signed_literal(key: Expression) -> bool:
    return isinstance(key.operand if isinstance(key, UnaryOperation) else key, CxlLiteral)


HANDLER_BY_NODE_TYPE: dict[str, NodeHandler] = {
    "INTEGER": _check_integer,
    "FLOAT": _check_float,
    "STRING": _check_string,
    "DATE": _check_date,
    **dict.fromkeys(_TYPE_AND_VALUE_BY_KEYWORD, _check_keyword_literal),
    "NOW": _check_now,
    "WILDCARD": _check_wildcard,
    "MISSING": CxlChecker.build_invalid_expression,
    "group": _check_parenthesized,
    "array": _check_array_literal,
    "map": _check_map_literal,
    "comprehension": _check_comprehension,
    "index": _check_subscript,
}
