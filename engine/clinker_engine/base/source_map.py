"""Text with some ranges replaced, and the mapping between its offsets and those of the original."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import NamedTuple


class Replacement(NamedTuple):
    start: int
    end: int
    text: str


class _MappedRange(NamedTuple):
    """One replaced range, with its offsets in both texts."""

    start: int
    end: int
    target_start: int
    target_end: int


class SourceMap:
    """`replacements` are sorted and do not overlap. `base_map` is the source map that produced `text`, if any."""

    __slots__ = ("_base_map", "_ranges_to_original", "_ranges_to_rewritten", "has_replacements", "text")

    def __init__(self, text: str, replacements: Iterable[Replacement] = (), base_map: SourceMap | None = None) -> None:
        self._base_map = base_map
        self._ranges_to_original: list[_MappedRange] = []
        self._ranges_to_rewritten: list[_MappedRange] = []
        text_segments: list[str] = []
        copied_end = length_delta = 0
        for start, end, new_text in replacements:
            text_segments += (text[copied_end:start], new_text)
            self._ranges_to_original.append(
                _MappedRange(start + length_delta, start + length_delta + len(new_text), start, end)
            )
            self._ranges_to_rewritten.append(
                _MappedRange(start, end, start + length_delta, start + length_delta + len(new_text))
            )
            copied_end, length_delta = end, length_delta + len(new_text) - (end - start)
        self.text = "".join(text_segments) + text[copied_end:]
        self.has_replacements: bool = bool(text_segments) or (base_map is not None and base_map.has_replacements)

    def apply_replacements(self, replacements: Iterable[Replacement]) -> SourceMap:
        return SourceMap(self.text, replacements, self)

    def get_original_range(self, start: int, end: int) -> tuple[int, int]:
        """The original offsets of a range. A range that overlaps a replacement covers all of the replaced text."""
        if not self.has_replacements:
            return start, end
        original_start = _map_start_offset(self._ranges_to_original, start)
        original_end = (
            max(original_start, _map_end_offset(self._ranges_to_original, end)) if end > start else original_start
        )
        return (
            self._base_map.get_original_range(original_start, original_end)
            if self._base_map
            else (original_start, original_end)
        )

    def get_rewritten_offset(self, offset: int) -> int:
        return _map_end_offset(
            self._ranges_to_rewritten, self._base_map.get_rewritten_offset(offset) if self._base_map else offset
        )


def _map_start_offset(ranges: list[_MappedRange], offset: int) -> int:
    index = bisect_right(ranges, offset, key=_get_start) - 1
    if index < 0:
        return offset
    mapped_range = ranges[index]
    return (
        mapped_range.target_start if offset < mapped_range.end else mapped_range.target_end + offset - mapped_range.end
    )


def _map_end_offset(ranges: list[_MappedRange], offset: int) -> int:
    index = bisect_left(ranges, offset, key=_get_start) - 1
    if index < 0:
        return offset
    return ranges[index].target_end + max(offset - ranges[index].end, 0)


def _get_start(mapped_range: _MappedRange) -> int:
    return mapped_range.start
