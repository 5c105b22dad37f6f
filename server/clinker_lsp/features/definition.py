"""Go to definition, and document links for paths."""

from collections.abc import Iterator
from pathlib import Path

from clinker_engine.analysis.result import Analysis
from clinker_engine.base.environment import PLACEHOLDER_PATTERN
from clinker_engine.base.source import SourceFile
from clinker_engine.base.span import Span
from clinker_engine.base.symbols import Occurrence, Role, Symbol
from clinker_engine.jobs.job import CheckedJob
from clinker_lsp.features.jobs.references import find_field_definitions
from clinker_lsp.features.references import FILE_SYMBOL_KINDS, find_occurrence_at, find_occurrences_by_name
from clinker_lsp.features.yaml_sites import find_checked_node_at
from clinker_lsp.state.project import Project


def find_definitions(project: Project, analysis: Analysis, offset: int) -> list[Span]:
    """For a column, the `emit` or schema entry that produced it. Downstream of a merge, that of each input."""
    if isinstance(job := analysis.value, CheckedJob) and (field_spans := find_field_definitions(job, offset)):
        return field_spans
    if (occurrence := find_occurrence_at(analysis, offset)) is None:
        return []
    symbol = occurrence.symbol
    if symbol.kind in FILE_SYMBOL_KINDS:
        return (
            [Span.from_offsets(SourceFile(path, ""), 0, 0)] if (path := _get_link_target(project, occurrence)) else []
        )
    spans = [
        span
        for merged_symbol in _collect_merged_symbols(analysis, symbol, offset)
        for span in _find_symbol_definitions(project, analysis, merged_symbol)
    ]
    return [span for _, span in sorted({(span.path, span.start): span for span in spans}.items())]


def _collect_merged_symbols(analysis: Analysis, symbol: Symbol, offset: int) -> set[Symbol]:
    symbols = {symbol}
    graph, current_node = analysis.graph, find_checked_node_at(analysis, offset)
    if graph and current_node:
        for checked_node in reversed(graph.checked_nodes):
            merged_symbol_sets = [
                merged_symbols
                for first_symbol, merged_symbols in checked_node.equivalent_symbols.items()
                if first_symbol in symbols
            ]
            if (
                merged_symbol_sets
                and checked_node.node.type == "merge"
                and current_node.node.name in graph.find_downstream_names(checked_node.node.name)
            ):
                symbols = symbols.union(*merged_symbol_sets)
    return symbols


def _find_symbol_definitions(project: Project, analysis: Analysis, symbol: Symbol) -> list[Span]:
    def find_definitions_in(target_analysis: Analysis | None) -> list[Span]:
        occurrences = find_occurrences_by_name(target_analysis, symbol.name) if target_analysis else ()
        return [span for span, candidate, role in occurrences if candidate == symbol and role is Role.DEFINITION]

    return find_definitions_in(analysis) or find_definitions_in(project.get_channel_analysis(Path(symbol.file), None))


def iter_document_links(project: Project, analysis: Analysis) -> Iterator[tuple[Span, Path]]:
    for occurrence in analysis.occurrences:
        is_path = occurrence.symbol.kind in FILE_SYMBOL_KINDS and occurrence.span.file is analysis.file
        if is_path and (path := _get_link_target(project, occurrence)):
            yield occurrence.span, path


def _get_link_target(project: Project, occurrence: Occurrence) -> Path | None:
    """None for a missing file, and for a path that contains the value of an environment variable."""
    path = Path(occurrence.symbol.file)
    return path if project.workspace.exists(path) and not PLACEHOLDER_PATTERN.search(occurrence.span.text) else None
