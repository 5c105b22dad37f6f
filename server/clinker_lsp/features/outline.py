"""Document symbols as a tree, and workspace symbol search."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from heapq import nsmallest
from operator import itemgetter
from typing import NamedTuple

from clinker_engine.analysis.result import Analysis
from clinker_engine.base.span import Span
from clinker_engine.base.symbols import Symbol, SymbolKind
from clinker_engine.base.workspace import UnreadableFileError, Workspace
from clinker_engine.base.yaml.tree import YamlMapping, YamlNode, YamlScalar, YamlSequence, get_diagnostic_span
from clinker_lsp.features.fuzzy_matching import UNMATCHED_RANK, create_name_ranker
from clinker_lsp.state.index import get_searchable_definitions
from clinker_lsp.state.project import Project

MAX_SEARCH_RESULTS = 200


class OutlineEntry(NamedTuple):
    """An entry with no `kind` is a top-level YAML section. `span` contains `diagnostic_span` and the children."""

    name: str
    kind: SymbolKind | None
    detail: str
    span: Span
    diagnostic_span: Span
    children: list[OutlineEntry]


def get_outline(analysis: Analysis) -> list[OutlineEntry]:
    """Each top-level section and list item, with the symbols that it defines."""
    root = analysis.document.root if analysis.document else None
    sections = sorted(_iter_sections(root), key=_get_start) if isinstance(root, YamlMapping) else []
    section_starts = [_get_start(section) for section in sections]
    top_level_entries: list[OutlineEntry] = []
    for symbol, start, end in sorted(get_searchable_definitions(analysis), key=lambda definition: definition.start):
        span = Span.from_offsets(analysis.file, start, end)
        section_index = bisect_right(section_starts, start) - 1
        section = sections[section_index] if section_index >= 0 and end <= sections[section_index].span.end else None
        if symbol.name.strip() and not (section and symbol.kind is SymbolKind.NODE):
            (section.children if section else top_level_entries).append(
                OutlineEntry(symbol.name, symbol.kind, "", span, span, [])
            )
    return sorted(sections + top_level_entries, key=_get_start)


def search_symbols(project: Project, query: str) -> list[tuple[Symbol, Span]]:
    """The best matches first; among equals, nodes before the rest, and open files before the others."""
    definitions_by_path = {
        path: get_searchable_definitions(analysis)
        for path in project.open_files
        if (analysis := project.get_analysis(path))
    }
    definitions_by_path |= {
        file_summary.path: file_summary.definitions
        for file_summary in project.index.get_summaries()
        if file_summary.path not in project.open_files
    }
    get_match_rank = cache(create_name_ranker(query))
    matches = [
        ((match_rank, definition.symbol.kind is not SymbolKind.NODE), path, definition)
        for path, file_definitions in definitions_by_path.items()
        for definition in file_definitions
        if (match_rank := get_match_rank(definition.symbol.name)) < UNMATCHED_RANK
    ]
    disk_workspace, results = Workspace(), []
    for _, path, (symbol, start, end) in nsmallest(MAX_SEARCH_RESULTS, matches, key=itemgetter(0)):
        with suppress(UnreadableFileError):
            results.append(
                (symbol, Span.from_offsets(project.open_files.get(path) or disk_workspace.get_file(path), start, end))
            )
    return results


def trim_span_end(span: Span) -> Span:
    """A span without the blank lines that a block scalar ends with."""
    text = span.text
    return span._replace(relative_end=span.relative_end - len(text) + len(text.rstrip()))


def _iter_sections(root: YamlMapping) -> Iterator[OutlineEntry]:
    for name, (key, value) in root.entries.items():
        if isinstance(value, YamlSequence) and any(isinstance(item, YamlMapping) for item in value.items):
            yield from (
                _create_item_entry(item) for item in value.items if isinstance(item, YamlMapping) and item.entries
            )
        elif name.strip():
            detail = value.get_text("name") if isinstance(value, YamlMapping) else None
            yield OutlineEntry(name, None, detail or "", _get_covering_span(key.span, value), key.span, [])


def _create_item_entry(item: YamlMapping) -> OutlineEntry:
    """A node is titled by its name, and any other item, such as a job's action, by its first key."""
    name_node = item.get("name")
    if isinstance(name_node, YamlScalar) and name_node.text.strip():
        title, diagnostic_span = name_node.text, name_node.inner_span
    else:
        title, diagnostic_span = next(iter(item.entries)).strip() or "?", get_diagnostic_span(item)
    return OutlineEntry(
        title,
        SymbolKind.NODE,
        item.get_text("type") or "",
        _get_covering_span(diagnostic_span, item),
        diagnostic_span,
        [],
    )


def _get_covering_span(diagnostic_span: Span, node: YamlNode) -> Span:
    return Span.from_offsets(
        diagnostic_span.file,
        min(diagnostic_span.start, node.span.start),
        max(diagnostic_span.end, trim_span_end(node.span).end),
    )


def _get_start(entry: OutlineEntry) -> int:
    return entry.span.start
