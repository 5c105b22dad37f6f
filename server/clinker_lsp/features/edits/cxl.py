"""Edits CXL that is embedded in a YAML scalar of any style."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from clinker_engine.base.environment import PLACEHOLDER_PATTERN
from clinker_engine.base.fragment import Fragment
from clinker_engine.base.span import Edit, Span
from clinker_engine.cxl import tree
from clinker_engine.cxl.program import CxlProgram
from clinker_engine.cxl.tree import Expression, Statement, flatten_statements, get_children

_TRAILING_WHITESPACE_PATTERN = re.compile(r"[ \t]*(?:\r\n?|\n)[ \t]*|[ \t]*")
_PRECEDENCE_BY_OPERATOR = {
    "if": 0,
    "??": 1,
    "or": 2,
    "and": 3,
    "not": 4,
    "==": 5,
    "+": 6,
    "-": 6,
    "*": 7,
    "/": 7,
    "%": 7,
    "negate": 8,
}
_MAX_PRECEDENCE = 9


class FragmentSplice(NamedTuple):
    """A replacement for a range of a fragment's decoded text."""

    start: int
    end: int
    text: str


def get_fragment_range(fragment: Fragment, span: Span) -> tuple[int, int]:
    return fragment.get_text_index_at_offset(span.start), fragment.get_text_index_at_offset(span.end)


def get_decoded_text(fragment: Fragment, span: Span) -> str:
    return fragment.text[slice(*get_fragment_range(fragment, span))]


def has_environment_placeholder(span: Span) -> bool:
    """Whether copying this CXL would put the value of an environment variable into the file."""
    return PLACEHOLDER_PATTERN.search(span.text) is not None


def apply_splices(text: str, splices: Sequence[FragmentSplice]) -> str:
    for start, end, new_text in sorted(splices, reverse=True):
        text = text[:start] + new_text + text[end:]
    return text


def convert_splices_to_edits(fragment: Fragment, splices: Sequence[FragmentSplice]) -> list[Edit]:
    edits = [_convert_splice(fragment, splice) for splice in splices]
    if len(edits) == 1 or all(edit.span != fragment.span for edit in edits):
        return edits
    # The whole scalar must be requoted, so the splices are merged into one edit.
    start, end = min(splice.start for splice in splices), max(splice.end for splice in splices)
    text = apply_splices(fragment.text, splices)
    return [fragment.create_edit(start, end, text[start : end + len(text) - len(fragment.text)])]


def _convert_splice(fragment: Fragment, splice: FragmentSplice) -> Edit:
    edit, (start, end, _) = fragment.create_edit(*splice), splice
    ends_in_indentation = fragment.text[start:end].rstrip(" \t").endswith("\n")
    if ends_in_indentation and end < len(fragment.text) and edit.span != fragment.span:
        # Removing a line break also removes the YAML indentation after it.
        return edit._replace(span=edit.span._replace(relative_end=fragment.get_span(end, end + 1).relative_start))
    return edit


def create_removal_splice(fragment: Fragment, statement: Statement) -> FragmentSplice:
    """Removes a statement, and its line unless the line has a comment."""
    text = fragment.text
    start, end = get_fragment_range(fragment, statement.span)
    text_before = text[:start].rstrip(" \t")
    if text_before and not text_before.endswith("\n"):
        return FragmentSplice(len(text_before), end, "")
    if not text_before.strip() and (text_after := text[end:].lstrip()):
        # The next line becomes the first, which sets the indentation of a block scalar.
        return FragmentSplice(start, len(text) - len(text_after), "")
    whitespace_match = _TRAILING_WHITESPACE_PATTERN.match(text, end)
    next_index = whitespace_match.end() if whitespace_match else end
    if text[next_index : next_index + 1] not in ("", "}", "\n", "\r"):
        return FragmentSplice(start, next_index, "")
    return FragmentSplice(len(text_before.removesuffix("\n").removesuffix("\r")), end, "")


def get_indentation(fragment: Fragment, index: int) -> str:
    line = fragment.text[fragment.text.rfind("\n", 0, index) + 1 : index]
    return line[: len(line) - len(line.lstrip())]


def find_expression_path(program: CxlProgram, span: Span) -> tuple[Statement, list[Expression]] | None:
    """The statement that contains `span`, and the enclosing expressions from the outermost to the innermost."""

    def contains_span(node: Statement | Expression | None) -> bool:
        return node is not None and node.span.start <= span.start and span.end <= node.span.end

    statements = [statement for statement in flatten_statements(program.statements) if contains_span(statement)]
    if not statements:
        return None
    expression_path: list[Expression] = []
    while (
        child := next(
            filter(contains_span, get_children(expression_path[-1] if expression_path else statements[-1])), None
        )
    ) is not None:
        expression_path.append(child)
    return statements[-1], expression_path


def requires_parentheses(
    replacement: Expression, statement_and_path: tuple[Statement, list[Expression]] | None
) -> bool:
    """Whether `replacement` needs parentheses to replace the last expression of `statement_and_path`, a result of
    `find_expression_path`.
    """
    statement, expression_path = statement_and_path or (None, [])
    precedence = _get_effective_precedence(replacement)
    if len(expression_path) < 2:
        return precedence < _MAX_PRECEDENCE and not isinstance(
            statement, tree.LetStatement | tree.EmitStatement | tree.FilterStatement
        )
    parent = expression_path[-2]
    if isinstance(parent, tree.MethodCall | tree.Subscript):
        return parent.receiver is expression_path[-1] and precedence < _MAX_PRECEDENCE
    if isinstance(parent, tree.Conditional | tree.Comprehension):
        return precedence <= _PRECEDENCE_BY_OPERATOR["??"] or isinstance(replacement, tree.UnaryOperation)
    return precedence <= _get_precedence(parent) < _MAX_PRECEDENCE


def _get_effective_precedence(expression: Expression) -> int:
    """An unparenthesized last operand counts too, since the `else` of `a * if b then c else d` takes what follows."""
    last_operands = (child for child in get_children(expression) if child and child.span.end == expression.span.end)
    return min([_get_precedence(expression), *map(_get_effective_precedence, last_operands)])


def _get_precedence(expression: Expression) -> int:
    """The precedence of the expression's outermost operator."""
    match expression:
        case tree.Conditional():
            return _PRECEDENCE_BY_OPERATOR["if"]
        case tree.Coalesce():
            return _PRECEDENCE_BY_OPERATOR["??"]
        case tree.Comparison():
            return _PRECEDENCE_BY_OPERATOR["=="]
        case tree.UnaryOperation(operator="-"):
            return _PRECEDENCE_BY_OPERATOR["negate"]
        case tree.LogicalOperation() | tree.UnaryOperation():
            return _PRECEDENCE_BY_OPERATOR[expression.operator]
        case tree.Arithmetic():
            return _PRECEDENCE_BY_OPERATOR[expression.steps[0].operator]
    return _MAX_PRECEDENCE
