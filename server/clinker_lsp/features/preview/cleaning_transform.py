"""The action that writes a transform for columns whose cells no declared type can read, such as `1,234.50` and `NA`."""

from collections.abc import Iterator

from clinker_engine.base.csv_detection import normalize_header_name
from clinker_engine.base.diagnostics import format_names
from clinker_engine.base.yaml.edits import set_nested_key
from clinker_engine.base.yaml.tree import YamlMapping
from clinker_engine.cxl.syntax.tokens import is_cxl_name
from clinker_engine.cxl.tree import EmitStatement, flatten_statements
from clinker_engine.pipeline.edge import MAIN_PORT, Port
from clinker_engine.pipeline.endpoints.text_conversion import TextConversion
from clinker_engine.pipeline.graph import NodeGraph
from clinker_lsp.features.actions.action import ActionContext, ActionKind, CodeActionProposal, create_edit_action
from clinker_lsp.features.actions.nodes import prepare_transform_insertion
from clinker_lsp.features.preview.inferred_schema import find_source_config_and_summary, get_schema_entries_by_field

_TYPE_DEPENDENT_KEYS = frozenset({"format", "scale", "precision", "enum", "multiple", "default"})
"""These would change their meaning, or become invalid, in a `string` column."""


def offer_cleaning_transform(context: ActionContext) -> Iterator[CodeActionProposal]:
    config_and_summary = find_source_config_and_summary(context)
    checked_node = context.checked_node
    graph = context.analysis.graph
    if not (config_and_summary and checked_node and graph):
        return
    config, file_summary = config_and_summary
    port = Port(checked_node.node.name, MAIN_PORT)
    entry_by_field = get_schema_entries_by_field(config.get("schema"))
    emitted_names = _get_names_emitted_by_consumers(graph, port)
    statement_by_column: dict[str, str] = {}
    non_string_entries: list[YamlMapping] = []
    for field_name, serialized_conversion in file_summary["conversions"].items():
        schema_entry = entry_by_field.get(normalize_header_name(field_name))
        if schema_entry is None or not _TYPE_DEPENDENT_KEYS.isdisjoint(schema_entry.entries):
            continue
        if is_cxl_name(column_name := schema_entry.get_text("name") or "") and column_name not in emitted_names:
            conversion = TextConversion(*serialized_conversion)
            if (type_name := _get_type_name(schema_entry)) != "string":
                non_string_entries.append(schema_entry)
            if type_name in ("float", "decimal") and conversion.type_name in ("int", "float", "decimal"):
                conversion = conversion._replace(type_name=type_name)  # Later nodes rely on the declared type.
            statement_by_column[column_name] = conversion.format_statement(column_name)
    build_insertion = statement_by_column and prepare_transform_insertion(
        context, port, f"{port.node}_cleaned", statement_by_column
    )
    if build_insertion:
        yield create_edit_action(
            f"Convert {format_names(statement_by_column)} in a cleaning transform",
            ActionKind.FIX if non_string_entries else ActionKind.REWRITE,
            lambda: [
                *(set_nested_key(schema_entry, ["type"], "string") for schema_entry in non_string_entries),
                *build_insertion(),
            ],
        )


def _get_type_name(entry: YamlMapping) -> str | None:
    type_node = entry.get("type")
    return type_node.get_text("nullable") if isinstance(type_node, YamlMapping) else entry.get_text("type")


def _get_names_emitted_by_consumers(graph: NodeGraph, port: Port) -> set[str]:
    """The columns that the direct consumers of `port` already rewrite."""
    return {
        statement.column.name
        for checked_node in graph.checked_nodes
        if str(port) in checked_node.node.input_names
        for program in checked_node.programs.values()
        for statement in flatten_statements(program.statements)
        if isinstance(statement, EmitStatement)
    }
