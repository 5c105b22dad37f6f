"""The syntax tree, structured as in `cxl.lark`. It retains every token except line breaks."""

from collections.abc import Iterator
from sys import intern
from typing import NamedTuple


class CxlNode:
    """`type` is the name of a rule of the grammar, or of a terminal. Offsets count from the start of the chunk."""

    __slots__ = ("children", "end", "start", "text", "type")

    def __init__(self, type: str, children: list[CxlNode]) -> None:
        self.type = intern(str(type))
        self.children = children
        self.text = ""
        self.start: int = children[0].start if children else 0
        self.end: int = children[-1].end if children else 0

    def __repr__(self) -> str:
        return f"{self.type}{self.children or repr(self.text)}"

    def find_child(self, type: str) -> CxlNode | None:
        return next((child for child in self.children if child.type == type), None)

    def iter_subtree(self) -> Iterator[CxlNode]:
        """Yield this node and its descendants in source order."""
        pending_nodes = [self]
        while pending_nodes:
            node = pending_nodes.pop()
            yield node
            pending_nodes += reversed(node.children)

    @property
    def unparenthesized(self) -> CxlNode:
        """The node inside any enclosing parentheses."""
        node = self
        while node.type == "group":
            node = node.children[1]
        return node


_NO_CHILDREN: list[CxlNode] = []


class CxlToken(CxlNode):
    """A leaf node. A token that error recovery inserted has empty text."""

    __slots__ = ()

    def __init__(self, type: str, text: str, start: int, end: int) -> None:
        self.type = type
        self.children = _NO_CHILDREN
        self.text = text
        self.start = start
        self.end = end


class SyntaxFix(NamedTuple):
    """A quick fix, with offsets relative to the chunk."""

    title: str
    start: int
    end: int
    replacement_text: str


class CxlSyntaxError(NamedTuple):
    start: int
    end: int
    message: str
    fix: SyntaxFix | None = None


class ParsedCxlChunk(NamedTuple):
    """The parse result for a line that starts with a statement keyword, and the lines up to the next such line."""

    statements: list[CxlNode]
    errors: tuple[CxlSyntaxError, ...] = ()
    recovery_offset: int | None = None
    """From this offset on, the tree comes from error recovery, so further diagnostics are suppressed."""
