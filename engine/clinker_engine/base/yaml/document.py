"""A parsed YAML file. After an edit, only the changed chunks are parsed again."""

from bisect import bisect_right
from itertools import pairwise

from clinker_engine.base import rules
from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.differences import YAML_LIMITS
from clinker_engine.base.environment import EnvironmentVariables
from clinker_engine.base.source import SourceFile
from clinker_engine.base.source_map import SourceMap
from clinker_engine.base.span import Span
from clinker_engine.base.yaml.builder import MAX_EXPANDED_VALUE_COUNT, TOO_MANY_VALUES_MESSAGE, YamlAnchor, add_entry
from clinker_engine.base.yaml.chunk import YamlChunk
from clinker_engine.base.yaml.events import find_parse_error
from clinker_engine.base.yaml.splitter import find_chunk_boundaries, is_single_item_chunk
from clinker_engine.base.yaml.tree import (
    ParsedRegion,
    YamlMapping,
    YamlNode,
    YamlSequence,
    get_diagnostic_span,
    iter_children,
)

UPSTREAM_MAX_VALUE_COUNT = 100_000
UPSTREAM_MAX_ALIASES_PER_ANCHOR = 10
UPSTREAM_MIN_ALIASES_FOR_RATIO_CHECK = 100


class YamlDocument:
    """For valid YAML, `root` equals a parse of the whole file. With no `environment`, `${...}` is not substituted.

    The nodes of unchanged chunks keep their identity across edits, which later stages use as a cache key.
    """

    def __init__(self, file: SourceFile, environment: EnvironmentVariables | None) -> None:
        self.file = file
        self.environment = environment
        self.root: YamlNode | None = None
        self.chunks: list[YamlChunk] = []
        self.diagnostics: list[Diagnostic] = []
        self._parsed_text: str | None = None
        self.refresh()

    def refresh(self) -> None:
        """Update the tree to the file's current text."""
        text = self.file.text
        if text is self._parsed_text:
            return
        previous_text, self._parsed_text = self._parsed_text, text
        start = int(text.startswith("\ufeff"))
        cached_chunks = self.chunks
        self.chunks = (previous_text and self._reparse_edited_item(previous_text)) or self._parse_chunks(
            find_chunk_boundaries(text, start), cached_chunks
        )
        if any(map(self._continues_in_next_chunk, [chunk for chunk in self.chunks[:-1] if chunk.parse_error])):
            self.chunks = self._parse_chunks([(start, False)], cached_chunks)
        self.diagnostics = [*chunk.diagnostics for chunk in self.chunks if chunk.diagnostics]
        if isinstance(self.root, YamlMapping):
            # The record refers back to the root, and that cycle would retain each version of the file's whole text.
            self.root.cached_record = None
        self.root = self.chunks[0].root if len(self.chunks) == 1 else self._assemble_root()
        self._check_value_and_alias_limits()

    def _check_value_and_alias_limits(self) -> None:
        if self.root is None:
            return
        value_count = sum([chunk.value_count for chunk in self.chunks])
        if value_count > MAX_EXPANDED_VALUE_COUNT:
            self.diagnostics.append(
                rules.LIMIT_EXCEEDED.create_diagnostic(get_diagnostic_span(self.root), TOO_MANY_VALUES_MESSAGE)
            )
            self.root = None
        elif value_count > UPSTREAM_MAX_VALUE_COUNT or ("&" in self.file.text and self._exceeds_upstream_alias_ratio()):
            self.diagnostics.append(YAML_LIMITS.create_diagnostic(get_diagnostic_span(self.root)))

    def _exceeds_upstream_alias_ratio(self) -> bool:
        alias_count = sum([chunk.alias_count for chunk in self.chunks])
        if alias_count < UPSTREAM_MIN_ALIASES_FOR_RATIO_CHECK:
            return False
        anchor_count = sum(len(chunk.anchors) for chunk in self.chunks)
        return alias_count > UPSTREAM_MAX_ALIASES_PER_ANCHOR * anchor_count

    def find_shared_nodes(self) -> set[YamlNode]:
        """The nodes that aliases and `<<` put at more than one path, so that an edit to one changes several values."""
        pending_nodes = [self.root] if self.root and any(chunk.alias_count for chunk in self.chunks) else []
        visited_nodes, shared_nodes = set[YamlNode](), set[YamlNode]()
        while pending_nodes:
            if (node := pending_nodes.pop()) not in shared_nodes:
                (shared_nodes if node in visited_nodes else visited_nodes).add(node)
                pending_nodes += iter_children(node)
        return shared_nodes

    def get_chunk_at(self, offset: int) -> YamlChunk:
        return self.chunks[max(bisect_right(self.chunks, offset, key=lambda chunk: chunk.region.offset) - 1, 0)]

    def is_caused_by_syntax_error(self, diagnostic: Diagnostic) -> bool:
        """Whether `diagnostic` overlaps a syntax error, and so is only a consequence of it."""
        span = diagnostic.span
        error_spans = self.get_chunk_at(span.start).syntax_error_spans
        return diagnostic.rule is not rules.YAML_SYNTAX and any(map(span.overlaps, error_spans))

    def _reparse_edited_item(self, previous_text: str) -> list[YamlChunk] | None:
        """The new chunks if the edit is inside one list item, as most keystrokes are. Otherwise None."""
        text, chunks = self.file.text, self.chunks
        index = (
            bisect_right(chunks, False, 1, key=lambda chunk: not text.startswith(previous_text[: chunk.region.offset]))
            - 1
        )
        old_chunk, length_delta = chunks[index], len(text) - len(previous_text)
        start, end = old_chunk.region.offset, old_chunk.region.offset + len(old_chunk.text)
        chunk_text = text[start : max(end + length_delta, start)]
        if not (old_chunk.is_list_item and text.endswith(previous_text[end:])) or old_chunk.anchors:
            return None
        new_chunk = old_chunk
        if not old_chunk.apply_literal_scalar_edit(chunk_text):
            if not is_single_item_chunk(chunk_text, old_chunk.text):
                return None
            preceding_chunks = chunks[:index] if "&" in text else ()
            anchors = {name: anchor for chunk in preceding_chunks for name, anchor in chunk.anchors.items()}
            new_chunk = YamlChunk(self.file, start, chunk_text, self.environment, anchors, is_list_item=True)
            if new_chunk.anchors:
                return None
        for chunk in chunks[index + 1 :]:
            chunk.region.offset += length_delta
        return [*chunks[:index], new_chunk, *chunks[index + 1 :]]

    def _parse_chunks(self, boundaries: list[tuple[int, bool]], cached_chunks: list[YamlChunk]) -> list[YamlChunk]:
        text = self.file.text
        reusable_chunk_by_text = {chunk.text: chunk for chunk in cached_chunks}
        anchors: dict[str, YamlAnchor] = {}
        chunks = []
        for (start, is_list_item), (end, _) in pairwise([*boundaries, (len(text), False)]):
            chunk_text = text[start:end]
            chunk = reusable_chunk_by_text.pop(chunk_text, None)
            if (
                chunk is None
                or chunk.is_list_item != is_list_item
                or (chunk.external_anchors and not _has_current_anchors(chunk, anchors))
            ):
                chunk = YamlChunk(self.file, start, chunk_text, self.environment, anchors, is_list_item=is_list_item)
            chunk.region.offset = start
            if chunk.anchors:
                anchors |= chunk.anchors
            chunks.append(chunk)
        return chunks

    def _continues_in_next_chunk(self, chunk: YamlChunk) -> bool:
        """Whether `chunk` is invalid only because a quoted or flow value continues in the next chunk."""
        if not chunk.parse_error or not ("quoted" in chunk.parse_error.context or "flow" in chunk.parse_error.context):
            return False
        remaining_text = self.file.text[chunk.region.offset :]
        if self.environment:
            remaining_text = SourceMap(remaining_text, self.environment.find_replacements(remaining_text)[0]).text
        return find_parse_error("list:\n" + remaining_text if chunk.is_list_item else remaining_text) is None

    def _assemble_root(self) -> YamlMapping:
        file_region = ParsedRegion(self.file, 0, SourceMap(self.file.text))
        root = YamlMapping(file_region.get_span(0, len(self.file.text)))
        section_chunk_lists: list[list[YamlChunk]] = []
        for chunk in self.chunks:
            if chunk.is_list_item:
                section_chunk_lists[-1].append(chunk)
            else:
                section_chunk_lists.append([chunk])
        for header_chunk, *item_chunks in section_chunk_lists:
            file_region.has_syntax_error |= header_chunk.region.has_syntax_error
            if isinstance(header_chunk.root, YamlMapping):
                for key, value in header_chunk.root.entries.values():
                    add_entry(
                        root, key, _join_items(header_chunk, item_chunks) if item_chunks else value, self.diagnostics
                    )
            elif header_chunk.root is not None and not header_chunk.region.has_syntax_error:
                file_region.has_syntax_error = True
                self.diagnostics.append(
                    rules.YAML_SYNTAX.create_diagnostic(
                        get_diagnostic_span(header_chunk.root), "This needs a `:` and a value."
                    )
                )
        return root


def _join_items(header_chunk: YamlChunk, item_chunks: list[YamlChunk]) -> YamlSequence:
    chunk_sequences = [chunk.root for chunk in item_chunks if isinstance(chunk.root, YamlSequence)]
    start, end = (
        (chunk_sequences[0].span.start, chunk_sequences[-1].span.end)
        if chunk_sequences
        else (item_chunks[0].region.offset,) * 2
    )
    sequence = YamlSequence(
        Span(header_chunk.region, start - header_chunk.region.offset, end - header_chunk.region.offset)
    )
    sequence.items = [*chunk_sequence.items for chunk_sequence in chunk_sequences]
    return sequence


def _has_current_anchors(chunk: YamlChunk, anchors: dict[str, YamlAnchor]) -> bool:
    return all(anchors.get(name) is anchor for name, anchor in chunk.external_anchors.items())
