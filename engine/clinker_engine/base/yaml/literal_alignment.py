"""Maps offsets between a `|` scalar's value and its source text. Its lines differ only by one fixed indentation."""

from bisect import bisect_right
from itertools import accumulate

from clinker_engine.base.source import LINE_BREAK_PATTERN

_WHITESPACE = " \t\n"


class LiteralBlockAlignment:
    """Like `ScalarAlignment`, but much faster to create, which each keystroke in a program does."""

    __slots__ = ("_indent_width", "_source_end", "_source_line_starts", "_value", "_value_line_starts")

    def __init__(self, value: str, source: str, start: int, end: int) -> None:
        """`source[start:end]` is the scalar, with its header."""
        start = header_line_break.end() if (header_line_break := LINE_BREAK_PATTERN.search(source, start, end)) else end
        content = source[start:end].replace("\r\n", " \n").replace("\r", "\n")
        self._value, self._source_end = value, end
        self._value_line_starts = _list_line_starts(value, 0)
        self._source_line_starts = _list_line_starts(content, start)
        self._indent_width = _get_first_nonblank_column(content) - _get_first_nonblank_column(value)

    def map_range_to_source(self, start: int, end: int) -> tuple[int, int]:
        line_starts = self._value_line_starts
        line_index = bisect_right(line_starts, start) - 1
        if start < end < line_starts[line_index + 1] and self._value[start] not in _WHITESPACE:
            offset_delta = self._source_line_starts[line_index] + self._indent_width - line_starts[line_index]
            return start + offset_delta, end + offset_delta
        source_start = self._map_index_to_source(start, prefix_end=start + 1)
        return source_start, max(source_start, self._map_index_to_source(end, prefix_end=end) if end > start else 0)

    def map_offset_to_value(self, offset: int) -> int:
        line_index = max(bisect_right(self._source_line_starts, offset) - 1, 0)
        if line_index + 1 >= len(self._value_line_starts):
            return len(self._value)
        line_start, next_line_start = self._value_line_starts[line_index : line_index + 2]
        column = offset - self._source_line_starts[line_index] - self._indent_width
        index = min(line_start + column, next_line_start - 1)
        return index if column > 0 and self._value[line_start : index + 1].strip(_WHITESPACE) else line_start

    def _map_index_to_source(self, index: int, prefix_end: int) -> int:
        """If the line is blank before `prefix_end`, `index` counts from the start of the source's indentation."""
        line_index = min(bisect_right(self._value_line_starts, index), len(self._source_line_starts)) - 1
        line_start = self._value_line_starts[line_index]
        indent_width = self._indent_width if self._value[line_start:prefix_end].strip(_WHITESPACE) else 0
        return min(self._source_line_starts[line_index] + indent_width + index - line_start, self._source_end)


def _list_line_starts(text: str, start: int) -> list[int]:
    """The last item is where a further line would start."""
    return list(accumulate([len(line) + 1 for line in text.split("\n")], initial=start))


def _get_first_nonblank_column(text: str) -> int:
    """The column of the first character that is not whitespace."""
    index = len(text) - len(text.lstrip(_WHITESPACE))
    return index - text.rfind("\n", 0, index) - 1
