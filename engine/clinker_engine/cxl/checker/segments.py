"""Checks a program in segments of consecutive statements, and reuses each segment that an edit does not affect.

The spans of a segment are relative to a region of its own, so reusing it at another offset copies nothing. That moves
the spans of the previous program too, which is valid only because an edit has replaced that program.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from zlib import crc32

from clinker_engine.base.fragment import Fragment
from clinker_engine.base.span import Edit, NestedRegion, Span
from clinker_engine.cxl.checker.state import CxlChecker
from clinker_engine.cxl.checker.statements import StatementChecker, iter_statements
from clinker_engine.cxl.environment import reject_import
from clinker_engine.cxl.schema import NO_COLUMNS, Column
from clinker_engine.cxl.syntax.nodes import CxlNode
from clinker_engine.cxl.syntax.parser import find_mentioned_names, parse_chunk, split_chunks
from clinker_engine.cxl.tree import EmitStatement, LetStatement, LocalBinding
from clinker_engine.cxl.types import Type

MIN_LINE_COUNT_FOR_SEGMENTATION = 24
MEAN_CHUNKS_PER_SEGMENT = 24
_MAX_TO_MEAN_SEGMENT_SIZE_RATIO = 4
_CACHEABLE_STATEMENT_TYPES = ("let", "emit", "emit_variable", "filter", "trace")

type _Chunks = Sequence[tuple[int, str]]


class SegmentCache(NamedTuple):
    """The reusable results of checking `fragment`."""

    fragment: Fragment
    segment_by_text: dict[tuple[str, str], _CheckedSegment]
    """By the segment's CXL and its text in the file, which together determine its spans."""


class _SegmentFragment(Fragment):
    """`fragment`, with spans that are relative to `region`."""

    __slots__ = ("_fragment", "_region")

    def __init__(self, fragment: Fragment, region: NestedRegion) -> None:
        super().__init__(fragment.text, fragment.span)
        self._fragment, self._region = fragment, region

    def get_span(self, start: int, end: int) -> Span:
        _, relative_start, relative_end = self._fragment.get_span(start, end)
        region_start = self._region.relative_offset
        return Span(self._region, relative_start - region_start, relative_end - region_start)

    def create_edit(self, start: int, end: int, text: str) -> Edit:
        return self._fragment.create_edit(start, end, text)


class _CheckedSegment(NamedTuple):
    """What checking a segment without diagnostics read from the checker's state, and what it added to that state."""

    region: NestedRegion
    mentioned_names: frozenset[str]
    dependency_state: tuple[object, ...]
    was_incomplete: bool
    """Whether an earlier syntax error suppressed the diagnostics for unknown names."""
    preceding_binding_count: int
    binding_count: int
    added_results: list[list[Any]]
    """For each of the checker's result lists."""
    new_locals: dict[str, LocalBinding]
    per_row_locals: set[LocalBinding]
    read_locals: list[LocalBinding]
    upstream_let_types: dict[str, Type]
    emit_statement_by_column: dict[str, EmitStatement]
    emitted_columns: dict[str, Column]
    emit_span_by_column: dict[str, Span | None]
    emit_offset_and_node_by_column: dict[str, tuple[int, CxlNode]]
    """With offsets from the start of the segment."""


class SegmentedStatementChecker(StatementChecker):
    """Takes the reusable segments out of `previous_cache`, and stores those of this program in `cache`."""

    def __init__(self, checker: CxlChecker, previous_cache: SegmentCache | None, cache: SegmentCache) -> None:
        super().__init__(checker)
        self._previous_cache, self._cache = previous_cache or SegmentCache(cache.fragment, {}), cache
        self._comparable_environment = checker.environment._replace(schema=NO_COLUMNS, find_module=reject_import)
        self._result_lists: tuple[list[Any], ...] = (
            self.let_statements,
            self.open_blocks[0].statements,
            checker.occurrences,
            checker.variable_reads,
            checker.variable_writes,
            checker.document_reads,
            checker.window_calls,
        )

    def check_chunks(self) -> None:
        fragment, segment_by_text = self.checker.fragment, self._cache.segment_by_text
        previous_fragment, previous_segment_by_text = self._previous_cache
        for chunks, is_edited in _iter_segments(fragment.text, previous_fragment.text):
            if is_edited:
                self._check_statements(chunks)
                continue
            start, end = chunks[0][0], chunks[-1][0] + len(chunks[-1][1])
            span = fragment.get_span(start, end)
            cache_key = fragment.text[start:end], span.text
            segment = previous_segment_by_text.pop(cache_key, None)
            if segment and self._can_reuse(segment):
                segment.region.move_to(span)
                self._replay_segment(segment, start)
                segment_by_text[cache_key] = segment
            elif segment := self._check_segment(chunks, span, cache_key[0]):
                segment_by_text[cache_key] = segment

    def _get_dependency_state(self, mentioned_names: frozenset[str]) -> tuple[object, ...]:
        """The state that checking statements which mention only `mentioned_names` can depend on."""
        checker, schema, unread_emits = self.checker, self.checker.environment.schema, self.open_blocks[-1].unread_emits
        return (
            len(self.open_blocks),
            self._comparable_environment,
            schema.is_incomplete,
            _select_entries(schema.columns, mentioned_names),
            dict(checker.module_by_alias),
            dict(checker.alias_symbols),
            _select_entries(checker.locals, mentioned_names),
            _select_entries(checker.upstream_let_types, mentioned_names),
            {
                name: (span is None, name in unread_emits)
                for name, span in _select_entries(checker.emit_span_by_column, mentioned_names).items()
            },
        )

    def _can_reuse(self, segment: _CheckedSegment) -> bool:
        return (
            (self.checker.is_incomplete or not segment.was_incomplete)
            and (not segment.binding_count or segment.preceding_binding_count == self.checker.binding_count)
            and segment.dependency_state == self._get_dependency_state(segment.mentioned_names)
        )

    def _replay_segment(self, segment: _CheckedSegment, segment_offset: int) -> None:
        checker = self.checker
        for result_list, added_results in zip(self._result_lists, segment.added_results, strict=True):
            result_list += added_results
        added_let_statements, *_ = segment.added_results
        for let_statement in added_let_statements:
            let_statement.local.is_read = False
        for local in segment.read_locals:
            local.is_read = True
        checker.binding_count += segment.binding_count
        checker.locals |= segment.new_locals
        checker.per_row_locals |= segment.per_row_locals
        checker.upstream_let_types |= segment.upstream_let_types
        checker.emit_span_by_column |= segment.emit_span_by_column
        self.open_blocks[0].unread_emits.update(segment.emit_statement_by_column)
        self.emitted_columns |= segment.emitted_columns
        for name, (offset, node) in segment.emit_offset_and_node_by_column.items():
            checker.emit_offset_and_node_by_column[name] = segment_offset + offset, node

    def _check_segment(self, chunks: _Chunks, span: Span, text: str) -> _CheckedSegment | None:
        """Returns None if the result cannot be reused."""
        checker, fragment = self.checker, self.checker.fragment
        if self.open_blocks[1:] or not all(_is_cacheable_chunk(chunk_text) for _, chunk_text in chunks):
            self._check_statements(chunks)
            return None
        mentioned_names, region = find_mentioned_names(text), NestedRegion(span)
        dependency_state = self._get_dependency_state(mentioned_names)
        was_incomplete = checker.is_incomplete
        preceding_binding_count = checker.binding_count
        diagnostic_count, result_counts = len(checker.diagnostics), list(map(len, self._result_lists))
        was_read_by_local = {
            local: local.is_read for local in _select_entries(checker.locals, mentioned_names).values()
        }
        for local in was_read_by_local:
            local.is_read = False

        checker.fragment = _SegmentFragment(fragment, region)
        self._check_statements(chunks)
        checker.fragment = fragment

        added_results = [
            result_list[previous_count:]
            for result_list, previous_count in zip(self._result_lists, result_counts, strict=True)
        ]
        _, added_statements, *_ = added_results
        new_locals = [statement.local for statement in added_statements if isinstance(statement, LetStatement)]
        read_locals = [local for local in (*was_read_by_local, *new_locals) if local.is_read]
        for local, was_read in was_read_by_local.items():
            local.is_read |= was_read
        if len(checker.diagnostics) > diagnostic_count or checker.is_incomplete != was_incomplete:
            return None
        emit_statement_by_column = {
            emit.column.name: emit for emit in added_statements if isinstance(emit, EmitStatement)
        }
        emit_offset_and_node_by_column = {
            name: checker.emit_offset_and_node_by_column[name] for name in emit_statement_by_column
        }
        return _CheckedSegment(
            region,
            mentioned_names,
            dependency_state,
            was_incomplete,
            preceding_binding_count,
            checker.binding_count - preceding_binding_count,
            added_results,
            {local.name: local for local in new_locals},
            checker.per_row_locals.intersection(new_locals),
            read_locals,
            _select_entries(checker.upstream_let_types, mentioned_names),
            emit_statement_by_column,
            {name: emit.column for name, emit in emit_statement_by_column.items()},
            {name: checker.emit_span_by_column[name] for name in emit_statement_by_column},
            {name: (offset - chunks[0][0], node) for name, (offset, node) in emit_offset_and_node_by_column.items()},
        )

    def _check_statements(self, chunks: _Chunks) -> None:
        for node in iter_statements(self.checker, chunks):
            self.check_statement(node)


def _iter_segments(text: str, previous_text: str) -> Iterator[tuple[_Chunks, bool]]:
    """Yield the chunks of each segment, and whether it is the one chunk that the last edit changed.

    That chunk is separate because the next keystroke is likely to change it again. Any other boundary depends on the
    text of one chunk, so an edit elsewhere does not move it.
    """
    previous_chunk_texts = {chunk_text for _, chunk_text in split_chunks(previous_text)}
    chunks, start_index, has_found_edit = split_chunks(text), 0, False
    for index, (_, chunk_text) in enumerate(chunks):
        if not has_found_edit and chunk_text not in previous_chunk_texts:
            if start_index < index:
                yield chunks[start_index:index], False
            yield chunks[index : index + 1], True
            start_index, has_found_edit = index + 1, True
        elif crc32(chunk_text.encode("utf-8", "replace")) % MEAN_CHUNKS_PER_SEGMENT == 0 or index + 1 in (
            start_index + _MAX_TO_MEAN_SEGMENT_SIZE_RATIO * MEAN_CHUNKS_PER_SEGMENT,
            len(chunks),
        ):
            yield chunks[start_index : index + 1], False
            start_index = index + 1


def _is_cacheable_chunk(chunk_text: str) -> bool:
    chunk = parse_chunk(chunk_text, False)
    return (
        not chunk.errors
        and chunk.recovery_offset is None
        and all(node.type in _CACHEABLE_STATEMENT_TYPES for node in chunk.statements)
    )


def _select_entries[T](value_by_name: dict[str, T], names: frozenset[str]) -> dict[str, T]:
    return {name: value_by_name[name] for name in value_by_name.keys() & names} if value_by_name else {}
