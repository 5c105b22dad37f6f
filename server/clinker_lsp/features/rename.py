"""Renames a symbol in every file, without changing what the pipeline computes."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from clinker_engine.analysis.file_kinds import FileKind
from clinker_engine.analysis.result import Analysis
from clinker_engine.base.diagnostics import format_names
from clinker_engine.base.span import Edit, Span
from clinker_engine.base.symbols import Occurrence, Role, Symbol, SymbolKind
from clinker_engine.base.yaml.edits import add_entries_after
from clinker_engine.base.yaml.tree import YamlMapping, YamlScalar
from clinker_engine.jobs.job import CheckedJob
from clinker_engine.pipeline.endpoints.sink import SinkNode
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_lsp.features.edits.change import RefactoringError, WorkspaceChange
from clinker_lsp.features.edits.sink_headers import iter_sinks_writing_column
from clinker_lsp.features.jobs.rename import prepare_field_rename, rename_field
from clinker_lsp.features.references import (
    FILE_SYMBOL_KINDS,
    SymbolGroup,
    find_occurrence_at,
    find_occurrences_by_name,
    iter_implicit_branch_inputs,
)
from clinker_lsp.features.rename_conflicts import iter_rename_conflicts
from clinker_lsp.features.yaml_sites import find_site_at
from clinker_lsp.state.project import Project

_RENAMABLE_FILE_KINDS = (FileKind.COMPOSITION, FileKind.SCHEMA)


def prepare_rename(project: Project, analysis: Analysis, offset: int) -> Span | None:
    """The text to offer for editing. Raises `RefactoringError` for a name that cannot change."""
    if isinstance(job := analysis.value, CheckedJob) and (span := prepare_field_rename(job, offset)):
        return span
    occurrence = find_occurrence_at(analysis, offset)
    return occurrence and _require_renamable_span(project, occurrence)


def rename_symbol_at(project: Project, analysis: Analysis, offset: int, new_name: str) -> WorkspaceChange | None:
    if isinstance(job := analysis.value, CheckedJob) and (change := rename_field(job, offset, new_name)):
        return change
    if (occurrence := find_occurrence_at(analysis, offset)) is None:
        return None
    symbol = occurrence.symbol
    if new_name == _require_renamable_span(project, occurrence).text:
        return WorkspaceChange()
    return rename_symbol(project, analysis, symbol, new_name)


def rename_symbol(project: Project, analysis: Analysis, symbol: Symbol, new_name: str) -> WorkspaceChange:
    symbol_group = SymbolGroup(analysis, symbol, project, new_name)
    edits = [Edit(_require_renamable_span(project, occurrence), new_name) for occurrence in symbol_group.occurrences]
    _require_valid_syntax(symbol_group)
    for conflict in iter_rename_conflicts(symbol_group, new_name):
        raise RefactoringError(conflict)
    if symbol.kind in FILE_SYMBOL_KINDS:
        return WorkspaceChange(edits, moved_files=_plan_file_move(project, symbol_group, symbol, new_name))
    if not symbol_group.is_declared:
        raise RefactoringError(f"`{symbol.name}` is not declared in any file, so it cannot be renamed.")
    edits += _qualify_implicit_branch_inputs(symbol_group, new_name)
    if symbol.kind is SymbolKind.NODE:
        return WorkspaceChange(
            [*edits, *_iter_config_name_edits(symbol_group, new_name)],
            notice=_format_source_name_variable_notice(symbol_group, new_name),
        )
    project.previous_name_by_column |= {
        member_symbol._replace(name=new_name): project.previous_name_by_column.get(member_symbol, member_symbol.name)
        for member_symbol in symbol_group.symbols
    }
    return WorkspaceChange(
        [*edits, *_iter_source_name_key_edits(project, symbol_group)],
        notice=_format_header_notice(symbol_group, new_name),
    )


def _require_renamable_span(project: Project, occurrence: Occurrence) -> Span:
    span, symbol, _ = occurrence
    if symbol.kind is SymbolKind.FILE:
        if project.get_file_kind(Path(symbol.file)) not in _RENAMABLE_FILE_KINDS:
            raise RefactoringError("Only the file of a composition, a schema or a module can be renamed from here.")
        if span.text.endswith(symbol.name):
            start = span.relative_end - len(symbol.name)
            return Span(span.region, start, start + len(symbol.name.partition(".")[0]))
    elif span.text == symbol.name:
        return span
    raise RefactoringError(
        f"`{span.text}` in `{span.path.name}` does not contain the name literally, so it cannot be renamed."
    )


def _require_valid_syntax(symbol_group: SymbolGroup) -> None:
    """A rename would miss the occurrences in text that does not parse."""
    for analysis in symbol_group.analyses:
        if analysis.document and any(
            chunk.parse_error and symbol_group.name in chunk.text for chunk in analysis.document.chunks
        ):
            raise RefactoringError(f"Correct the YAML syntax of `{analysis.file.path.name}` first.")


def _plan_file_move(project: Project, symbol_group: SymbolGroup, symbol: Symbol, new_name: str) -> dict[Path, Path]:
    path = Path(symbol.file)
    new_path = path.with_name(new_name + path.name[path.name.index(".") :])
    if project.workspace.exists(new_path):
        raise RefactoringError(f"There is already a file `{new_path.name}`.")
    catalog_files = (
        occurrence.symbol.file
        for analysis in symbol_group.analyses
        for occurrence in find_occurrences_by_name(analysis, path.name)
    )
    if symbol.kind is SymbolKind.MODULE and symbol.file in catalog_files:
        raise RefactoringError("The catalog in `clinker.toml` names this module. Change its id there.")
    return {path: new_path}


def _iter_config_name_edits(symbol_group: SymbolGroup, new_name: str) -> Iterator[Edit]:
    """A source or sink repeats its name in its `config`."""
    nodes = {
        checked_node.node
        for checked_node in symbol_group.checked_nodes
        if Symbol(SymbolKind.NODE, checked_node.node.name, str(checked_node.scope.file)) in symbol_group.symbols
    }
    name_spans = {node.config.name.span for node in nodes if isinstance(node, SourceNode | SinkNode)}
    renamed_spans = {occurrence.span for occurrence in symbol_group.occurrences}
    return (Edit(span, new_name) for span in name_spans - renamed_spans if span.text == symbol_group.name)


def _qualify_implicit_branch_inputs(symbol_group: SymbolGroup, new_name: str) -> Iterable[Edit]:
    """A read that relies on a node and a branch having one name becomes `route.branch` when either is renamed."""
    edit_by_span = {}
    for checked_node, input_reference, port in iter_implicit_branch_inputs(symbol_group.checked_nodes):
        file = str(checked_node.scope.file)
        if Symbol(SymbolKind.NODE, checked_node.node.name, file) in symbol_group.symbols:
            edit_by_span[input_reference.span] = input_reference.create_replacement(str(port))
        elif Symbol(SymbolKind.PORT, port.port, file, port.node) in symbol_group.symbols:
            edit_by_span[input_reference.span] = input_reference.create_replacement(f"{port.node}.{new_name}")
    return edit_by_span.values()


def _format_source_name_variable_notice(symbol_group: SymbolGroup, new_name: str) -> str:
    for checked_node in symbol_group.checked_nodes:
        reads = (read for program in checked_node.programs.values() for read in program.variable_reads)
        source_names = (origin.name for edge in checked_node.inputs for origin in edge.sources)
        if symbol_group.name in source_names and any((read.scope, read.name) == ("source", "name") for read in reads):
            return (
                f"`{checked_node.node.name}` reads `$source.name`, which is now `{new_name}`. "
                "String literals were not changed."
            )
    return ""


def _iter_source_name_key_edits(project: Project, symbol_group: SymbolGroup) -> Iterator[Edit]:
    """Adds `source_name` to a renamed source column, so that it reads the same field."""
    source_configs = (
        checked_node.node.config
        for checked_node in symbol_group.checked_nodes
        if isinstance(checked_node.node, SourceNode)
    )
    position_column_spans = {
        split.position_column.span
        for config in source_configs
        for split in config.split_to_rows
        if split.position_column
    }
    # A position column is not a field of the file.
    position_column_symbols = {
        occurrence.symbol for occurrence in symbol_group.occurrences if occurrence.span in position_column_spans
    }
    for span, symbol, role in symbol_group.occurrences:
        if role is not Role.DEFINITION or symbol.kind is not SymbolKind.COLUMN or symbol in position_column_symbols:
            continue
        analysis = project.get_channel_analysis(span.path, None)
        site = find_site_at(analysis.document, None, span.start) if analysis and analysis.document else None
        if site and site.is_on_key and site.key_path[-1:] == ("schema",):
            raise RefactoringError(
                f"`{span.path.name}` adds `{symbol_group.name}` to a source "
                f"under its field name, so it cannot be renamed."
            )
        if site is None or site.key_path[-1:] != ("name",) or "_compose" in site.key_path:
            continue
        schema_entry = site.entries_from_root[-2].node
        if isinstance(schema_entry, YamlMapping) and "source_name" not in schema_entry.entries:
            if _is_merged_into_another_mapping(schema_entry):
                raise RefactoringError(
                    f"Another column inherits the keys of `{symbol_group.name}` through `<<`, "
                    "and would also inherit the `source_name` that a rename adds."
                )
            key, value = schema_entry.entries["name"]
            assert isinstance(value, YamlScalar)
            yield add_entries_after((key, value), {"source_name": symbol_group.name})


def _is_merged_into_another_mapping(mapping: YamlMapping) -> bool:
    anchor_match = re.match(r"&(\S+)", mapping.span.text)
    return bool(anchor_match and re.search(rf"<<:.*\*{re.escape(anchor_match[1])}(?![\w-])", mapping.span.file.text))


def _format_header_notice(symbol_group: SymbolGroup, new_name: str) -> str:
    old_name, sentences = symbol_group.name, []
    if output_paths := dict.fromkeys(
        config.path.source_text
        for _, config in iter_sinks_writing_column(symbol_group.checked_nodes, old_name, symbol_group.symbols)
    ):
        sentences.append(f"The column `{old_name}` is now written as `{new_name}` in {format_names(output_paths)}.")
        sentences.append(
            f'To keep the old output header, use the code action "Keep the header `{old_name}`" on the column.'
        )
    config_node_pairs = (
        (checked_node.node.config, checked_node)
        for checked_node in symbol_group.checked_nodes
        if isinstance(checked_node.node, SinkNode)
    )
    correlated_sink_configs = [
        config
        for config, checked_node in config_node_pairs
        if config.include_correlation_keys and old_name in checked_node.input.correlation_keys
    ]
    if correlated_sink_configs:
        paths_text = format_names(config.path.source_text for config in correlated_sink_configs)
        sentences.append(f"`$ck.{old_name}` is now `$ck.{new_name}` in {paths_text}.")
    return " ".join(sentences)
