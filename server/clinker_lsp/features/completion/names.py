"""Completion of the names that YAML values refer to: nodes, ports, columns and variables."""

from collections.abc import Callable, Iterable, Iterator

from clinker_engine.base.yaml.tree import YamlMapping, YamlScalar, YamlSequence
from clinker_engine.jobs.job import CheckedJob
from clinker_engine.pipeline.catalog.catalog import load_catalog
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.compositions.expansion import iter_calls
from clinker_engine.pipeline.edge import MAIN_PORT, EdgeInfo
from clinker_engine.pipeline.graph import NodeGraph
from clinker_engine.shapes import ReferenceKind
from clinker_lsp.features.completion.declared_values import iter_composition_signatures
from clinker_lsp.features.completion.items import (
    CompletionRequest,
    Suggestion,
    SuggestionKind,
    create_column_suggestion,
)
from clinker_lsp.features.completion.test_files import complete_names_in_test_target
from clinker_lsp.features.jobs.fields import complete_job_fields
from clinker_lsp.features.markdown import escape_markdown
from clinker_lsp.features.test_files import find_test_at
from clinker_lsp.features.yaml_sites import YamlSite


def complete_referenced_names(
    request: CompletionRequest, site: YamlSite, reference_kind: ReferenceKind
) -> list[Suggestion]:
    """Omits the names that the list being typed already contains."""
    graph, checked_node = request.analysis.graph, request.checked_node
    if reference_kind in _CATALOG_TABLE_BY_KIND:
        suggestions = _complete_catalog_ids(request, _CATALOG_TABLE_BY_KIND[reference_kind])
    elif test := find_test_at(request.analysis, request.offset):
        suggestions = complete_names_in_test_target(test, reference_kind)
    elif graph and reference_kind in _GRAPH_PROVIDER_BY_KIND:
        suggestions = _GRAPH_PROVIDER_BY_KIND[reference_kind](graph, request, site)
    elif reference_kind is ReferenceKind.FIELD and isinstance(job := request.analysis.value, CheckedJob):
        suggestions = complete_job_fields(request.analysis, job, request.offset)
    elif checked_node and reference_kind in _NODE_PROVIDER_BY_KIND:
        suggestions = _NODE_PROVIDER_BY_KIND[reference_kind](checked_node)
    else:
        return []
    parent = site.entries_from_root[-2].node if len(site.entries_from_root) > 1 and not site.is_on_key else None
    listed_names = (
        {item.text for item in parent.items if isinstance(item, YamlScalar)} if isinstance(parent, YamlSequence) else ()
    )
    return [suggestion for suggestion in suggestions if suggestion.label and suggestion.label not in listed_names]


def complete_inputs(graph: NodeGraph, request: CompletionRequest) -> Iterator[Suggestion]:
    """The inputs that the node at the cursor can read without creating a cycle, the nearest preceding node first."""
    current_node_name = request.checked_node.node.name if request.checked_node else ""
    excluded_names = {current_node_name, *graph.find_downstream_names(current_node_name)} if current_node_name else ()
    nodes = [
        node for node in graph.nodes if node.name not in excluded_names and node.name in graph.checked_node_by_name
    ]
    preceding_count = sum(node.yaml.span.start < request.offset for node in nodes)
    for node in (*reversed(nodes[:preceding_count]), *nodes[preceding_count:]):
        checked_node, name, node_type = graph.checked_node_by_name[node.name], str(node.name), str(node.type)
        for port in checked_node.outputs or ([] if checked_node.has_known_ports or node.is_sink else [MAIN_PORT]):
            yield (
                Suggestion(f"{name}.{port}", SuggestionKind.PORT, node_type)
                if port
                else Suggestion(name, SuggestionKind.NODE, node_type)
            )
    yield from (Suggestion(name, SuggestionKind.PORT, "input") for name in graph.edge_by_input_port)


def _complete_catalog_ids(request: CompletionRequest, table_name: str) -> Iterable[Suggestion]:
    project, path = request.project, request.analysis.file.path
    catalog = load_catalog(project.get_workspace(path), project.get_workspace_root(path))
    entry_by_id = catalog.entries_by_table[table_name]
    return [
        Suggestion(str(catalog_id), SuggestionKind.MODULE, str(entry.path_text))
        for catalog_id, entry in entry_by_id.items()
    ]


def _complete_nodes(graph: NodeGraph, node_type: str = "") -> list[Suggestion]:
    nodes = (checked_node.node for checked_node in graph.checked_node_by_name.values())
    return [
        Suggestion(str(node.name), SuggestionKind.NODE, str(node.type))
        for node in nodes
        if node_type in ("", node.type)
    ]


def _complete_variables(graph: NodeGraph, request: CompletionRequest, site: YamlSite) -> list[Suggestion]:
    scope = next((key for key in reversed(site.key_path) if key in ("pipeline", "source", "record")), "vars")
    variables = graph.scope.variables.get(scope or "", {})
    return [Suggestion(name, SuggestionKind.VARIABLE, str(variable.type)) for name, variable in variables.items()]


def _complete_columns(edges: Iterable[EdgeInfo]) -> list[Suggestion]:
    column_by_name = {column.name: column for edge in edges for column in edge.schema}
    return [create_column_suggestion(column) for column in column_by_name.values()]


def _complete_qualifiers(checked_node: CheckedNode) -> list[Suggestion]:
    input_yaml = checked_node.node.yaml.get("input")
    return (
        [Suggestion(name, SuggestionKind.PORT, "input") for name in input_yaml.entries]
        if isinstance(input_yaml, YamlMapping)
        else []
    )


def _complete_callee_input_ports(checked_node: CheckedNode) -> list[Suggestion]:
    return (
        [Suggestion(name, SuggestionKind.PORT, "input") for name in checked_node.body.graph.edge_by_input_port]
        if checked_node.body
        else []
    )


def _complete_composition_settings(
    graph: NodeGraph, request: CompletionRequest, site: YamlSite
) -> Iterator[Suggestion]:
    for prefix, signature in iter_composition_signatures(request):
        for name, setting in signature.config_schema.items():
            yield Suggestion(
                prefix + name, SuggestionKind.VARIABLE, str(setting.type), escape_markdown(setting.description or "")
            )


def _complete_resource_slots(graph: NodeGraph, request: CompletionRequest, site: YamlSite) -> Iterator[Suggestion]:
    """A source in a composition's body reads a slot. A call or an overlay binds one."""
    if not site.is_on_key:
        yield from (
            Suggestion(str(name), SuggestionKind.PORT, "slot") for name in graph.scope.resource_path_by_slot or ()
        )
    for prefix, signature in iter_composition_signatures(request):
        yield from (Suggestion(prefix + name, SuggestionKind.PORT, "slot") for name in signature.resources_schema)


def _complete_patchable_sources(graph: NodeGraph, request: CompletionRequest, site: YamlSite) -> Iterator[Suggestion]:
    yield from _complete_nodes(graph, "source")
    for call in iter_calls(graph):
        body_source_suggestions = (
            _complete_nodes(call.checked_node.body.graph, "source") if call.checked_node.body else ()
        )
        yield from (
            suggestion._replace(label=f"{call.qualified_name}.{suggestion.label}")
            for suggestion in body_source_suggestions
        )


_CATALOG_TABLE_BY_KIND = {
    ReferenceKind.PIPELINE_ID: "pipelines",
    ReferenceKind.COMPOSITION_ID: "compositions",
    ReferenceKind.RESOURCE_ID: "resources",
}
_GRAPH_PROVIDER_BY_KIND: dict[
    ReferenceKind, Callable[[NodeGraph, CompletionRequest, YamlSite], Iterable[Suggestion]]
] = {
    ReferenceKind.INPUT: lambda graph, request, site: complete_inputs(graph, request),
    ReferenceKind.NODE: lambda graph, request, site: _complete_nodes(graph),
    ReferenceKind.SOURCE: lambda graph, request, site: _complete_nodes(graph, "source"),
    ReferenceKind.VARIABLE: _complete_variables,
    ReferenceKind.SETTING: _complete_composition_settings,
    ReferenceKind.RESOURCE_SLOT: _complete_resource_slots,
    ReferenceKind.PATCHED_SOURCE: _complete_patchable_sources,
}
_NODE_PROVIDER_BY_KIND: dict[ReferenceKind, Callable[[CheckedNode], Iterable[Suggestion]]] = {
    ReferenceKind.COLUMN: lambda checked_node: _complete_columns(checked_node.inputs),
    ReferenceKind.SOURCE_COLUMN: lambda checked_node: _complete_columns(checked_node.outputs.values()),
    ReferenceKind.QUALIFIER: _complete_qualifiers,
    ReferenceKind.INPUT_PORT: _complete_callee_input_ports,
}
