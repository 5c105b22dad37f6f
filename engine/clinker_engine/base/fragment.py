"""Text extracted from a file, such as CXL in a YAML scalar, with a mapping back to file offsets."""

from clinker_engine.base.source import SourceFile
from clinker_engine.base.span import Edit, Span

UNSET_VARIABLE_MARKER = "_unset_"
"""Replaces an environment variable that the editor does not know. As a CXL name it matches every type."""


class Fragment:
    """Text that occurs verbatim in its file. `YamlScalar` adds quoting, folding and substitution."""

    __slots__ = ("span", "text")

    def __init__(self, text: str, span: Span) -> None:
        self.text = text
        self.span = span

    @staticmethod
    def from_file(file: SourceFile) -> Fragment:
        return Fragment(file.text, Span.from_offsets(file, 0, len(file.text)))

    def get_span(self, start: int, end: int) -> Span:
        """The source span of `text[start:end]`."""
        return Span(self.span.region, self.span.relative_start + start, self.span.relative_start + end)

    def get_text_index_at_offset(self, offset: int) -> int:
        """The index into `text` of a cursor at this offset of the file."""
        return min(max(offset - self.span.start, 0), len(self.text))

    def create_edit(self, start: int, end: int, text: str) -> Edit:
        """The edit to the file after which `self.text[start:end]` reads as `text`."""
        return Edit(self.get_span(start, end), text.replace("\n", self.span.file.newline))
