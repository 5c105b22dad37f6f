"""A file's text and its lines. Offsets and columns count code points; only CRLF, LF and CR end a line."""

import re
from bisect import bisect_left, bisect_right
from pathlib import Path
from typing import NamedTuple

LINE_BREAK_PATTERN = re.compile(r"\r\n?|\n")


class Position(NamedTuple):
    """A line and a column, both counted from zero."""

    line: int
    column: int


class SourceFile:
    """The current text of one file. The object is updated in place by edits, so spans can refer to it."""

    __slots__ = ("_line_starts", "path", "text")

    def __init__(self, path: Path, text: str) -> None:
        self.path = path
        self.text = text
        self._line_starts: list[int] | None = None

    def __repr__(self) -> str:
        return f"SourceFile({self.path})"

    @property
    def line_starts(self) -> list[int]:
        if self._line_starts is None:
            self._line_starts = [0, *(match.end() for match in LINE_BREAK_PATTERN.finditer(self.text))]
        return self._line_starts

    @property
    def newline(self) -> str:
        """The line ending that new text in this file should use."""
        match = LINE_BREAK_PATTERN.search(self.text)
        return match.group() if match else "\n"

    def replace(self, text: str) -> None:
        self.text = text
        self._line_starts = None

    def edit(self, start: int, end: int, text: str) -> None:
        """Replace the range from `start` to `end` with `text`, rescanning only the affected lines."""
        line_starts = self.line_starts
        self.text = self.text[:start] + text + self.text[end:]
        length_delta = len(text) - (end - start)
        # One character of margin on each side, since an edit can split or complete a CRLF.
        first_changed_line_index = max(bisect_left(line_starts, start), 1)
        first_unchanged_line_index = bisect_right(line_starts, end + 1)
        scan_end = (
            line_starts[first_unchanged_line_index] + length_delta
            if first_unchanged_line_index < len(line_starts)
            else len(self.text)
        )
        new_line_starts = [
            match.end()
            for match in LINE_BREAK_PATTERN.finditer(self.text, line_starts[first_changed_line_index - 1], scan_end)
        ]
        line_starts[first_changed_line_index:] = new_line_starts + [
            offset + length_delta for offset in line_starts[first_unchanged_line_index + 1 :]
        ]

    def get_position(self, offset: int) -> Position:
        line_starts = self.line_starts
        line_index = bisect_right(line_starts, offset) - 1
        return Position(line_index, offset - line_starts[line_index])

    def get_offset(self, line_index: int, column: int) -> int:
        """The offset of a position, clamped to the end of the line and of the file."""
        if line_index >= len(self.line_starts):
            return len(self.text)
        return self.line_starts[line_index] + min(column, len(self.get_line(line_index)))

    def get_line(self, line_index: int) -> str:
        """One line, without its ending."""
        line_starts = self.line_starts
        end = line_starts[line_index + 1] if line_index + 1 < len(line_starts) else len(self.text)
        return self.text[line_starts[line_index] : end].rstrip("\r\n")
