"""Maps offsets between a scalar's value and its source text, across indentation, folding, quotes and escapes.

YAML changes only whitespace and escapes, so each run of other source characters also occurs in the value.
"""

import re
from bisect import bisect_left, bisect_right
from typing import NamedTuple

from yaml.scanner import Scanner

from clinker_engine.base.source import LINE_BREAK_PATTERN

_VERBATIM_RUN_PATTERN = re.compile(r"[^ \t\r\n](?:[^\r\n]*[^ \t\r\n])?")
_RUN_PATTERN_BY_STYLE = {
    "'": re.compile(r"(?P<escape>'')|[^ \t\r\n'](?:[^\r\n']*[^ \t\r\n'])?"),
    '"': re.compile(r"(?P<escape>\\(?:x..|u.{4}|U.{8}|[\s\S]))|[^ \t\r\n\\](?:[^\r\n\\]*[^ \t\r\n\\])?"),
}


class _AlignedRun(NamedTuple):
    value_start: int
    value_end: int
    source_start: int
    source_end: int


class ScalarAlignment:
    __slots__ = ("_aligned_runs", "_run_value_starts", "_source", "_source_end", "_value")

    def __init__(self, value: str, style: str, source: str, start: int, end: int) -> None:
        """`source[start:end]` is the scalar, with its quotes or its block header."""
        if style in _RUN_PATTERN_BY_STYLE:
            start, end = start + 1, end - 1
        elif style:
            header_line_break = LINE_BREAK_PATTERN.search(source, start, end)
            start = header_line_break.end() if header_line_break else end
        self._value, self._source, self._source_end = value, source, end
        self._aligned_runs = [_AlignedRun(0, 0, start, start)]
        for match in _RUN_PATTERN_BY_STYLE.get(style, _VERBATIM_RUN_PATTERN).finditer(source, start, end):
            text = _decode_escape(match.group()) if match.lastgroup else match.group()
            if text and (index := value.find(text, self._aligned_runs[-1].value_end)) >= 0:
                self._aligned_runs.append(_AlignedRun(index, index + len(text), *match.span()))
        self._run_value_starts = [run.value_start for run in self._aligned_runs]

    def map_range_to_source(self, start: int, end: int) -> tuple[int, int]:
        run_start, run_end, source_start, _ = first_run = self._aligned_runs[
            bisect_right(self._run_value_starts, start) - 1
        ]
        offset_delta = source_start - run_start
        if end < run_end:
            return start + offset_delta, end + offset_delta
        mapped_start = (
            start + offset_delta if start < run_end else self._map_whitespace_index_to_source(first_run, start)
        )
        if end <= start:
            return mapped_start, mapped_start
        last_run = first_run if end == run_end else self._aligned_runs[bisect_left(self._run_value_starts, end) - 1]
        return mapped_start, max(
            mapped_start,
            last_run.source_start + end - last_run.value_start
            if end < last_run.value_end
            else self._map_whitespace_index_to_source(last_run, end),
        )

    def map_offset_to_value(self, offset: int) -> int:
        index = max(bisect_right(self._aligned_runs, offset, key=_get_source_start) - 1, 0)
        run = self._aligned_runs[index]
        if offset <= run.source_end:
            return min(run.value_start + max(offset - run.source_start, 0), run.value_end)
        next_run_start = (
            self._aligned_runs[index + 1].value_start if index + 1 < len(self._aligned_runs) else len(self._value)
        )
        line_break_count = len(LINE_BREAK_PATTERN.findall(self._source, run.source_end, offset))
        if not line_break_count:
            return min(run.value_end + offset - run.source_end, next_run_start)
        value_index = run.value_end
        for _ in range(line_break_count):
            value_index = self._value.find("\n", value_index, next_run_start) + 1 or next_run_start
        return value_index

    def _map_whitespace_index_to_source(self, run: _AlignedRun, index: int) -> int:
        """The source offset of an index in the white space that follows a run."""
        offset = run.source_end
        if index == run.value_end:
            return offset
        for _ in range(self._value.count("\n", run.value_end, index)):
            if not (match := LINE_BREAK_PATTERN.search(self._source, offset, self._source_end)):
                break
            offset = match.end()
        space_count = index - max(run.value_end, self._value.rfind("\n", run.value_end, index) + 1)
        source_text = self._source[offset : min(offset + space_count, self._source_end)]
        return offset + len(source_text) - len(source_text.lstrip(" \t"))


def _decode_escape(escape: str) -> str:
    if escape == "''":
        return "'"
    return chr(int(escape[2:], 16)) if len(escape) > 2 else Scanner.ESCAPE_REPLACEMENTS.get(escape[1], "")


def _get_source_start(run: _AlignedRun) -> int:
    return run.source_start
