"""Ranges of text that stay valid while other parts of their file are edited."""

from pathlib import Path
from typing import NamedTuple

from clinker_engine.base.source import SourceFile


class Region:
    """A part of a file. Its owner moves `offset` when text before it changes, which moves all of its spans at once."""

    __slots__ = ("file", "offset")

    def __init__(self, file: SourceFile, offset: int = 0) -> None:
        self.file = file
        self.offset = offset


class NestedRegion(Region):
    """A region that starts at a span of another region, and moves with it."""

    __slots__ = ("_parent", "relative_offset")

    def __init__(self, span: Span) -> None:
        self.move_to(span)

    def move_to(self, span: Span) -> None:
        self.file, self._parent, self.relative_offset = span.file, span.region, span.relative_start

    @property
    def offset(self) -> int:  # type: ignore[override]
        return self._parent.offset + self.relative_offset


class Span(NamedTuple):
    """`relative_start` and `relative_end` are relative to the region; `start` and `end` are file offsets."""

    region: Region
    relative_start: int
    relative_end: int

    @classmethod
    def from_offsets(cls, file: SourceFile, start: int, end: int) -> Span:
        """A span that is valid only until the next edit of `file`."""
        return cls(Region(file), start, end)

    @property
    def file(self) -> SourceFile:
        return self.region.file

    @property
    def path(self) -> Path:
        return self.region.file.path

    @property
    def start(self) -> int:
        return self.region.offset + self.relative_start

    @property
    def end(self) -> int:
        return self.region.offset + self.relative_end

    @property
    def text(self) -> str:
        return self.region.file.text[self.start : self.end]

    def contains_offset(self, offset: int) -> bool:
        """Whether a cursor at this offset is in the span or at one of its ends."""
        return self.relative_start <= offset - self.region.offset <= self.relative_end

    def contains_span(self, other: Span) -> bool:
        return self.file is other.file and self.start <= other.start and other.end <= self.end

    def contains_start_of(self, other: Span) -> bool:
        return self.file is other.file and self.contains_offset(other.start)

    def overlaps(self, other: Span) -> bool:
        """Whether two spans of the same file share a character or an end."""
        return self.start <= other.end and other.start <= self.end

    def __repr__(self) -> str:
        return f"Span({self.path.name}:{self.start}-{self.end} {self.text!r})"


class Edit(NamedTuple):
    """New text for a span, exactly as it goes into the file."""

    span: Span
    text: str


def apply_edits(text: str, edits: list[Edit]) -> str:
    """Apply `edits`, which must not overlap. Insertions at the same offset keep their order."""
    text_segments: list[str] = []
    copied_end = 0
    for span, new_text in sorted(edits, key=lambda edit: (edit.span.start, edit.span.end)):
        text_segments += (text[copied_end : span.start], new_text)
        copied_end = span.end
    return "".join(text_segments) + text[copied_end:]
