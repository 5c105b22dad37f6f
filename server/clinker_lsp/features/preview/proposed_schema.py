"""The actions that write the schema of a message, fixed-width or multi-record source from its file."""

from collections.abc import Iterator
from functools import partial

from clinker_engine.base.yaml.edits import FlowMapping, YamlValue
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_lsp.features.actions.action import ActionContext, ActionKind, CodeActionProposal, create_edit_action
from clinker_lsp.features.preview.annotations import get_current_preview_summary
from clinker_lsp.features.preview.inferred_schema import build_schema_edits


def offer_proposed_schema(context: ActionContext) -> Iterator[CodeActionProposal]:
    node = context.checked_node and context.checked_node.node
    if not isinstance(node, SourceNode) or node.config.yaml.span.file is not context.analysis.file:
        return
    for proposal in get_current_preview_summary(context.project, context.analysis)["schema_proposals"].get(
        node.name, ()
    ):
        schema, title = proposal["schema"], f"Write the schema from {proposal['file_name']}"
        if isinstance(schema, dict) and isinstance(layouts := schema["records"], list):
            title += f", with {len(layouts)} record layouts"
        build_edits = partial(build_schema_edits, node.config.yaml, _restore_flow_style(schema), proposal["options"])
        yield create_edit_action(title, ActionKind.FIX, build_edits)


def _restore_flow_style(value: YamlValue) -> YamlValue:
    """JSON does not preserve the flow style. A mapping that contains no list is written on one line."""
    if isinstance(value, list):
        return list(map(_restore_flow_style, value))
    if not isinstance(value, dict):
        return value
    mapping = {name: _restore_flow_style(child) for name, child in value.items()}
    return mapping if any(isinstance(child, list) for child in mapping.values()) else FlowMapping(mapping)
