"""Checks a pipeline: each node in dependency order, then the rules that span several nodes."""

from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import NamedTuple

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.paths import find_workspace_root
from clinker_engine.base.symbols import Occurrence, Role
from clinker_engine.base.workspace import Workspace
from clinker_engine.pipeline.checked_node import GraphScope
from clinker_engine.pipeline.checks.pipeline import check_across_nodes
from clinker_engine.pipeline.file import PipelineFile
from clinker_engine.pipeline.graph import NodeGraph
from clinker_engine.pipeline.variable_declarations import add_variable_declarations


class CheckedPipeline(NamedTuple):
    record: PipelineFile
    graph: NodeGraph
    diagnostics: list[Diagnostic]

    def iter_occurrences(self) -> Iterator[Occurrence]:
        graph = self.graph
        for name in self.record.pipeline.vars:
            yield Occurrence(name.span, graph.scope.variables["vars"][name].symbol, Role.DEFINITION)
        if dead_letter_settings := self.record.error_handling.dlq:
            for name in dead_letter_settings.per_source:
                yield from graph.iter_input_name_occurrences(name)
        yield from graph.iter_occurrences()


def check_pipeline(
    workspace: Workspace,
    path: Path,
    record: PipelineFile,
    graph_cache_key: Hashable = None,
) -> CheckedPipeline:
    """Check `record`. A channel passes its patched record, and its own `graph_cache_key`."""
    diagnostics: list[Diagnostic] = []
    scope = add_variable_declarations(_build_root_scope(workspace, path, record), record.nodes, diagnostics)
    graph_by_cache_key: dict[Hashable, NodeGraph] = workspace.get_or_create(path, NodeGraph, dict)
    graph = graph_by_cache_key[graph_cache_key] = NodeGraph(
        workspace, scope, record.nodes, graph_by_cache_key.get(graph_cache_key)
    )
    diagnostics += graph.diagnostics
    diagnostics += check_across_nodes(
        record, graph, is_valid=not any(diagnostic.is_error for diagnostic in diagnostics)
    )
    return CheckedPipeline(record, graph, diagnostics)


def _build_root_scope(workspace: Workspace, path: Path, record: PipelineFile) -> GraphScope:
    settings = record.pipeline
    return GraphScope(
        path,
        find_workspace_root(workspace, path),
        {"vars": {str(name): spec.to_variable(path, "vars", name) for name, spec in settings.vars.items()}},
        frozenset({"vars"} if settings.has_errors or not record.has_valid_value("pipeline") else ()),
        rules_path=settings.rules_path and str(settings.rules_path),
        error_strategy=str(record.error_handling.strategy),
    )
