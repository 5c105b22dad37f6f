"""Finds the definitions and uses of a symbol, across files."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from clinker_engine.analysis.file_kinds import FileKind
from clinker_engine.analysis.result import Analysis
from clinker_engine.base.cancellation import check_cancelled, iter_cancellable
from clinker_engine.base.span import Span
from clinker_engine.base.symbols import Occurrence, Role, Symbol, SymbolKind
from clinker_engine.cxl.program import CxlProgram
from clinker_engine.cxl.tree import ColumnRead, EmitStatement, LetStatement, flatten_statements
from clinker_engine.jobs.job import CheckedJob
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.edge import Port
from clinker_engine.pipeline.graph import NodeGraph
from clinker_engine.shapes import SpannedString
from clinker_lsp.features.jobs.references import find_field_occurrences
from clinker_lsp.state.overlay_summary import OverlaySummary
from clinker_lsp.state.project import Project

FILE_SYMBOL_KINDS = (SymbolKind.FILE, SymbolKind.MODULE)
_OVERRIDABLE_KINDS = {SymbolKind.VARIABLE, SymbolKind.COMPOSITION_SETTING}
_FILE_LOCAL_KINDS = (SymbolKind.LOCAL, SymbolKind.QUALIFIER)


def find_occurrence_at(analysis: Analysis, offset: int) -> Occurrence | None:
    """Between two names, the one that begins at the cursor."""
    candidates = (
        occurrence
        for occurrence in iter_cancellable(analysis.occurrences)
        if occurrence.span.contains_offset(offset) and occurrence.span.file is analysis.file
    )
    return min(
        candidates,
        key=lambda occurrence: (occurrence.span.end == offset, occurrence.span.end - occurrence.span.start),
        default=None,
    )


def collect_graphs(analysis: Analysis) -> list[NodeGraph]:
    """A file's own graph, and the body of each call in it at any depth."""
    graphs = [analysis.graph] if analysis.graph else []
    for graph in graphs:
        graphs += (checked_node.body.graph for checked_node in graph.checked_nodes if checked_node.body)
    return graphs


def find_occurrences_by_name(analysis: Analysis, name: str) -> list[Occurrence]:
    """The occurrences of all symbols of one name, in a file and in the compositions that it calls."""
    body_occurrences = (occurrence for graph in collect_graphs(analysis)[1:] for occurrence in graph.iter_occurrences())
    return [
        occurrence
        for occurrences in (analysis.occurrences, body_occurrences)
        for occurrence in iter_cancellable(occurrences)
        if occurrence.symbol.name == name
    ]


def find_variable_symbols(analysis: Analysis | None, name: str) -> dict[str, Symbol]:
    """By scope, the variables called `name` that `analysis` declares, if it is of a pipeline."""
    if analysis is None or analysis.graph is None or analysis.kind is not FileKind.PIPELINE:
        return {}
    variables_by_scope = analysis.graph.scope.variables
    return {scope: variables[name].symbol for scope, variables in variables_by_scope.items() if name in variables}


def find_summarized_overrides(
    overlay_summary: OverlaySummary, name: str, symbol_by_scope: dict[str, Symbol]
) -> list[Occurrence] | None:
    """The overlay's occurrences of `name` if all of them override a variable. Otherwise None: it must be analyzed."""
    symbol_by_offset = {
        key.start: symbol_by_scope[key.scope]
        for key in overlay_summary.variable_override_keys
        if key.name == name and key.scope in symbol_by_scope
    }
    if (
        overlay_summary.may_add_module_or_composition
        or overlay_summary.find_word_offsets(name) != symbol_by_offset.keys()
        or (symbol_by_offset and len(symbol_by_scope) > 1)  # A YAML alias may put one key in several scopes.
    ):
        return None
    return [
        Occurrence(Span.from_offsets(overlay_summary.file, start, start + len(name)), symbol, Role.WRITE)
        for start, symbol in symbol_by_offset.items()
    ]


class SymbolGroup:
    """The symbols that the user sees as one entity, and that must be renamed together.

    A column keeps its identity when a transform overwrites it, a combine copies it under its name, a merge appends it
    to another, or a port receives it. Without `project`, only the one file's analysis is searched. `new_name` adds
    the overlays in which a rename to it could cause a conflict. With `needs_all_analyses` false, only `occurrences` is
    complete, because an overlay that cannot add one is not analyzed.
    """

    def __init__(
        self,
        analysis: Analysis,
        symbol: Symbol,
        project: Project | None = None,
        new_name: str = "",
        *,
        needs_all_analyses: bool = True,
    ) -> None:
        self.name = symbol.name
        self.symbols = {symbol}
        self.analyses: list[Analysis] = []
        self._new_name = new_name
        self._needs_all_analyses = needs_all_analyses
        self._deferred_overlay_paths: list[Path] = []
        """The overlays that change nodes without using the name. They can only link symbols that other files have."""
        self._same_name_occurrences: list[Occurrence] = []
        self._linked_symbols_by_symbol: dict[Symbol, set[Symbol]] = {}
        self._symbol_by_location: dict[tuple[Path, int], Symbol] = {}
        self._add_analysis(analysis)
        if project:
            self._search_dependents(project)

    @cached_property
    def occurrences(self) -> list[Occurrence]:
        """One occurrence for each location, sorted."""
        group_occurrences = [
            occurrence for occurrence in self._same_name_occurrences if occurrence.symbol in self.symbols
        ]
        group_occurrences.sort(key=lambda occurrence: occurrence.role is Role.DEFINITION)
        occurrence_by_location = {
            (str(occurrence.span.path), occurrence.span.start): occurrence for occurrence in group_occurrences
        }
        return [occurrence_by_location[location] for location in sorted(occurrence_by_location)]

    @property
    def is_declared(self) -> bool:
        """False if one of the symbols has no definition in any file, like a generated column."""
        return self.symbols <= {
            occurrence.symbol for occurrence in self._same_name_occurrences if occurrence.role is Role.DEFINITION
        }

    @cached_property
    def checked_nodes(self) -> list[CheckedNode]:
        return [
            checked_node
            for analysis in self.analyses
            for graph in collect_graphs(analysis)
            for checked_node in graph.checked_nodes
        ]

    def _search_dependents(self, project: Project) -> None:
        """Adds each file that may use one of the symbols, until no new symbol is found."""
        searched_files: set[str] = set()
        analyzed_paths = set[Path]()
        while (
            declaring_files := {symbol.file for symbol in self.symbols if symbol.kind not in _FILE_LOCAL_KINDS}
            - searched_files
        ):
            searched_files |= declaring_files
            paths = [
                path for file in sorted(declaring_files) for path in self._iter_relevant_paths(project, Path(file))
            ]
            if any(symbol.kind in FILE_SYMBOL_KINDS for symbol in self.symbols):
                paths += project.index.iter_paths(FileKind.SETTINGS)  # A catalog names files without reading them.
            self._analyze_paths(project, paths, analyzed_paths)
            if self._deferred_overlay_paths and (self._needs_all_analyses or self._may_have_unlinked_symbols()):
                self._analyze_paths(project, self._deferred_overlay_paths, analyzed_paths)

    def _analyze_paths(self, project: Project, paths: list[Path], analyzed_paths: set[Path]) -> None:
        for path in paths:
            if path not in analyzed_paths and (analysis := project.get_channel_analysis(path, None)):
                analyzed_paths.add(path)
                if analysis is not self.analyses[0]:
                    self._add_analysis(analysis)

    def _may_have_unlinked_symbols(self) -> bool:
        """Whether an analyzed file may use the name for another symbol of the same kind, or without resolving it."""
        symbol_kinds = {symbol.kind for symbol in self.symbols}
        checked_nodes = [*graph.checked_nodes for analysis in self.analyses for graph in collect_graphs(analysis)]
        return (
            not all(analysis.is_valid for analysis in self.analyses)
            or any(edge.schema.is_incomplete for checked_node in checked_nodes for edge in checked_node.inputs)
            or any(
                symbol.kind in symbol_kinds and symbol not in self.symbols
                for _, symbol, _ in self._same_name_occurrences
            )
        )

    def _iter_relevant_paths(self, project: Project, declaring_path: Path) -> Iterator[Path]:
        """The files to analyze. An overlay that only overrides the variable adds occurrences from its summary."""
        yield declaring_path
        symbol_kinds = {symbol.kind for symbol in self.symbols}
        symbol_by_scope = find_variable_symbols(project.get_channel_analysis(declaring_path, None), self.name)
        # A catalog id names a file indirectly, and a change to nodes can link symbols without naming them.
        can_be_named_by_catalog_id = not symbol_kinds.isdisjoint(FILE_SYMBOL_KINDS)
        can_be_linked_by_node_changes = not symbol_kinds <= _OVERRIDABLE_KINDS
        for path, overlay_summary in project.find_dependents_with_summaries(declaring_path).items():
            check_cancelled()
            if overlay_summary is None or can_be_named_by_catalog_id:
                yield path
            elif can_be_linked_by_node_changes and overlay_summary.may_change_nodes:
                if overlay_summary.may_mention_name(self.name):
                    yield path
                else:
                    self._deferred_overlay_paths.append(path)
            elif (overrides := find_summarized_overrides(overlay_summary, self.name, symbol_by_scope)) is None or (
                self._new_name
                and overlay_summary.may_change_nodes
                and overlay_summary.find_word_offsets(self._new_name)
            ):
                yield path
            else:
                self._same_name_occurrences += overrides

    def _add_analysis(self, analysis: Analysis) -> None:
        self.analyses.append(analysis)
        occurrences = find_occurrences_by_name(analysis, self.name)
        for graph in collect_graphs(analysis):
            for checked_node in iter_cancellable(graph.checked_nodes):
                occurrences += _iter_source_variable_input_occurrences(graph, checked_node, self.name)
                for linked_symbols in _iter_linked_symbol_tuples(checked_node, self.name):
                    self._link_symbols(linked_symbols)
        # Text that is shared through a YAML alias or by several calls refers to several symbols.
        for span, symbol, _ in iter_cancellable(occurrences):
            self._link_symbols((symbol, self._symbol_by_location.setdefault((span.path, span.start), symbol)))
        self._same_name_occurrences += occurrences
        pending_symbols = list(self.symbols)
        while pending_symbols:
            new_symbols = self._linked_symbols_by_symbol.get(pending_symbols.pop(), set()) - self.symbols
            self.symbols |= new_symbols
            pending_symbols += new_symbols

    def _link_symbols(self, symbols: Iterable[Symbol]) -> None:
        first_symbol, *other_symbols = symbols
        for other_symbol in other_symbols:
            self._linked_symbols_by_symbol.setdefault(first_symbol, set()).add(other_symbol)
            self._linked_symbols_by_symbol.setdefault(other_symbol, set()).add(first_symbol)


def _iter_linked_symbol_tuples(checked_node: CheckedNode, name: str) -> Iterator[Iterable[Symbol]]:
    yield from (
        (symbol, *merged_symbols)
        for symbol, merged_symbols in checked_node.equivalent_symbols.items()
        if symbol.name == name
    )
    for program in checked_node.programs.values():
        if name not in program.fragment.text:
            continue
        environment = program.environment
        can_overwrite_column = checked_node.node.type == "transform" or name in environment.group_keys
        if can_overwrite_column and (overwritten_column := environment.schema.get(name)):
            yield from (
                (overwritten_column.symbol, column.symbol) for column in program.emitted_columns if column.name == name
            )
        if checked_node.node.type == "combine":
            yield from _iter_copied_column_symbol_pairs(program, name)
        for statement in flatten_statements(program.statements):
            if isinstance(statement, LetStatement) and statement.loop_carried_local and statement.local.name == name:
                yield statement.local.symbol, statement.loop_carried_local.symbol


def _iter_copied_column_symbol_pairs(program: CxlProgram, name: str) -> Iterator[tuple[Symbol, Symbol]]:
    """The columns that a combine passes through with `emit x = q.x`."""
    for statement in program.statements:
        match statement:
            case EmitStatement(column=output_column, value=ColumnRead(column=input_column)) if (
                output_column.name == input_column.name == name
            ):
                yield input_column.symbol, output_column.symbol


def _iter_source_variable_input_occurrences(
    graph: NodeGraph, checked_node: CheckedNode, name: str
) -> Iterator[Occurrence]:
    """The `INPUT` of `$source.INPUT.KEY`, which is a node before a merge, or a qualifier of a combine."""
    reads = (
        read for program in checked_node.programs.values() for read in program.variable_reads if read.input_name == name
    )
    for span in (read.span for read in reads):
        if match := re.match(rf"\$\s*source\s*\.\s*({re.escape(name)})", span.text):
            name_span = Span(span.region, span.relative_start + match.start(1), span.relative_start + match.end(1))
            fan_in_node = _find_upstream_merge_or_combine(graph, checked_node)
            is_combine = fan_in_node is not None and fan_in_node.node.type == "combine"
            yield Occurrence(
                name_span,
                fan_in_node.make_symbol(SymbolKind.QUALIFIER, name)
                if fan_in_node and is_combine
                else graph.get_node_symbol(name),
            )


def _find_upstream_merge_or_combine(graph: NodeGraph, checked_node: CheckedNode | None) -> CheckedNode | None:
    for _ in graph.checked_nodes:
        if checked_node is None or checked_node.node.type in ("merge", "combine"):
            return checked_node
        checked_node = (
            graph.checked_node_by_name.get(checked_node.node.input_ports[0].node)
            if checked_node.node.input_ports
            else None
        )
    return None


def find_references(project: Project, analysis: Analysis, offset: int) -> list[Occurrence]:
    if isinstance(job := analysis.value, CheckedJob) and (field_occurrences := find_field_occurrences(job, offset)):
        return field_occurrences
    occurrence = find_occurrence_at(analysis, offset)
    return SymbolGroup(analysis, occurrence.symbol, project, needs_all_analyses=False).occurrences if occurrence else []


def find_document_highlights(analysis: Analysis, offset: int) -> list[Occurrence]:
    if isinstance(job := analysis.value, CheckedJob) and (field_occurrences := find_field_occurrences(job, offset)):
        return field_occurrences
    occurrence = find_occurrence_at(analysis, offset)
    occurrences = SymbolGroup(analysis, occurrence.symbol).occurrences if occurrence else []
    return [candidate for candidate in occurrences if candidate.span.file is analysis.file]


def iter_implicit_branch_inputs(
    checked_nodes: Iterable[CheckedNode],
) -> Iterator[tuple[CheckedNode, SpannedString, Port]]:
    """Each input that names only a route, and gets the branch that has the name of the reading node."""
    for checked_node in checked_nodes:
        for input_reference, port in zip(checked_node.node.input_names, checked_node.node.input_ports, strict=True):
            if port.port and input_reference == port.node:
                yield checked_node, input_reference, port
