"""Updates a tree without parsing, after an edit within one line of a `|` scalar. Most keystrokes in CXL are such."""

from itertools import compress, count
from operator import ne
from typing import NamedTuple

from clinker_engine.base.environment import PLACEHOLDER_PATTERN
from clinker_engine.base.span import Span
from clinker_engine.base.yaml.tree import ParsedRegion, YamlEntry, YamlMapping, YamlNode, YamlScalar, YamlSequence


class LineEdit(NamedTuple):
    """The text of a line after its indentation, which starts at `offset`, before and after an edit."""

    offset: int
    old_content: str
    new_content: str


def find_line_edit(old_text: str, new_text: str) -> LineEdit | None:
    """None unless one line differs, keeps its indentation, and has only characters that a `|` scalar takes verbatim."""
    old_lines, new_lines = old_text.split("\n"), new_text.split("\n")
    if len(old_lines) != len(new_lines):
        return None
    changed_indexes = list(compress(count(), map(ne, old_lines, new_lines, strict=True)))
    if len(changed_indexes) != 1:
        return None
    line_index = changed_indexes[0]
    old_line, new_line = old_lines[line_index], new_lines[line_index]
    if old_line.endswith("\r") and new_line.endswith("\r"):
        old_line, new_line = old_line[:-1], new_line[:-1]
    old_content, new_content = old_line.lstrip(" "), new_line.lstrip(" ")
    indent_width = len(old_line) - len(old_content)
    if (
        not (old_content and new_content and (old_content + new_content).isprintable())
        or indent_width != len(new_line) - len(new_content)
        or PLACEHOLDER_PATTERN.search(new_content)
    ):
        return None
    return LineEdit(sum(map(len, old_lines[:line_index])) + line_index + indent_width, old_content, new_content)


class EditedTreeCopier:
    """Copies a tree that has no aliases and no substitutions into `region`, whose text has `edit` applied."""

    def __init__(self, region: ParsedRegion, edit: LineEdit) -> None:
        self.has_applied_edit = False
        """False if the edit is not in a `|` scalar. The copy is then invalid."""
        self._region, self._edit, self._edit_offset = region, edit, edit.offset
        self._length_delta = len(edit.new_content) - len(edit.old_content)

    def copy_node(self, node: YamlNode) -> YamlNode:
        if isinstance(node, YamlScalar):
            return self._copy_scalar(node)
        if isinstance(node, YamlSequence):
            sequence = YamlSequence(self._shift_span(node.span), node.is_flow)
            sequence.items = [self.copy_node(item) for item in node.items]
            return sequence
        mapping = YamlMapping(self._shift_span(node.span), node.is_flow)
        mapping.diagnostic_span = self._shift_span(node.diagnostic_span)
        mapping.entries = {
            name: YamlEntry(self._copy_scalar(key), self.copy_node(value))
            for name, (key, value) in node.entries.items()
        }
        return mapping

    def _copy_scalar(self, scalar: YamlScalar) -> YamlScalar:
        text, start, end = scalar.text, scalar.source_start, scalar.source_end
        if start > self._edit_offset:
            start, end = start + self._length_delta, end + self._length_delta
        elif end > self._edit_offset > start and scalar.style == "|":
            index = scalar.get_text_index_at_offset(scalar.region.offset + self._edit_offset)
            text = text[:index] + self._edit.new_content + text[index + len(self._edit.old_content) :]
            end += self._length_delta
            self.has_applied_edit = True
        scalar_copy = YamlScalar(text, scalar.style, self._region, start, end, scalar.in_flow)
        scalar_copy.has_implicit_type = scalar.has_implicit_type
        return scalar_copy

    def _shift_span(self, span: Span) -> Span:
        _, start, end = span
        return Span(
            self._region,
            start + self._length_delta if start > self._edit_offset else start,
            end + self._length_delta if end > self._edit_offset else end,
        )
