"""The analyzer for a `.comp.yaml` file without a caller, where the ports declare the input schemas."""

import re
from itertools import chain

from clinker_engine.analysis.result import Analysis, OverlaySelection
from clinker_engine.base.workspace import Workspace
from clinker_engine.pipeline.catalog.listing import infer_workspace_root
from clinker_engine.pipeline.checked_node import GraphScope
from clinker_engine.pipeline.checks.unused import check_unread_ports
from clinker_engine.pipeline.compositions.body import check_body, create_port_edge, iter_signature_occurrences
from clinker_engine.pipeline.compositions.file import COMPOSITION_FILE_SHAPE, reclassify_invalid_value
from clinker_engine.pipeline.endpoints.rules import UNKNOWN_MAPPED_COLUMN
from clinker_engine.pipeline.modules import infer_rules_path
from clinker_engine.pipeline.rules import UNSORTED_INPUT

_USE_STATEMENT_PATTERN = re.compile(r"\buse +\w")
_CALLER_DEPENDENT_RULES = (UNSORTED_INPUT, UNKNOWN_MAPPED_COLUMN)


def analyze_composition(workspace: Workspace, analysis: Analysis, selection: OverlaySelection) -> None:
    path = analysis.file.path
    record = analysis.read_yaml(workspace.get_document(path, substitute_variables=False), COMPOSITION_FILE_SHAPE)
    signature = record.signature
    resource_path_by_slot = dict.fromkeys(map(str, signature.resources_schema))
    workspace_root = infer_workspace_root(workspace, path)
    rules_path = (
        infer_rules_path(workspace, workspace_root) if _USE_STATEMENT_PATTERN.search(analysis.file.text) else None
    )
    scope = GraphScope(
        path,
        workspace_root,
        {},
        rules_path=rules_path,
        error_strategy="continue",
        resource_path_by_slot=resource_path_by_slot,
    )
    input_edges = {str(name): create_port_edge(path, name, port) for name, port in signature.inputs.items()}
    graph, body_port_by_output, diagnostics = check_body(workspace, scope, record, record.nodes, input_edges)
    analysis.diagnostics += (diagnostic for diagnostic in diagnostics if diagnostic.rule not in _CALLER_DEPENDENT_RULES)
    analysis.diagnostics[:] = (reclassify_invalid_value(diagnostic, record) for diagnostic in analysis.diagnostics)
    if analysis.is_valid:
        analysis.diagnostics += check_unread_ports(graph, body_port_by_output.values())
    analysis.graph = graph
    analysis.find_occurrences = lambda: chain(iter_signature_occurrences(signature, graph), graph.iter_occurrences())
