"""The action that writes a source's schema from its file, or adds the columns that it lacks."""

from collections.abc import Iterator

from clinker_engine.base.csv_detection import normalize_header_name
from clinker_engine.base.span import Edit
from clinker_engine.base.text_format import format_count
from clinker_engine.base.yaml.edits import FlowMapping, YamlValue, add_entries, append_to_list, set_nested_key
from clinker_engine.base.yaml.tree import YamlMapping, YamlNode, YamlScalar, YamlSequence
from clinker_engine.pipeline.endpoints.inferred_column_names import assign_column_names
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_lsp.features.actions.action import ActionContext, ActionKind, CodeActionProposal, create_edit_action
from clinker_lsp.features.preview.annotations import get_possibly_stale_summary
from clinker_lsp.features.preview.results import DataFileSummary


def find_source_config_and_summary(context: ActionContext) -> tuple[YamlMapping, DataFileSummary] | None:
    """The `config` of the source at the range, and the summary of its file."""
    node = context.checked_node and context.checked_node.node
    file_summary = node and get_possibly_stale_summary(context.project, context.analysis)["files_by_source"].get(
        node.name
    )
    if not file_summary or not isinstance(node, SourceNode) or node.config.yaml.span.file is not context.analysis.file:
        return None
    return node.config.yaml, file_summary


def offer_inferred_schema(context: ActionContext) -> Iterator[CodeActionProposal]:
    if (config_and_summary := find_source_config_and_summary(context)) is None:
        return
    config, file_summary = config_and_summary
    schema = config.get("schema")
    # Other sources may share a schema file, so it is not edited.
    if isinstance(schema, YamlMapping) or (isinstance(schema, YamlScalar) and not schema.is_null):
        return
    if not (missing_entries := list(build_missing_schema_entries(file_summary, schema).values())):
        return
    # A single entry that reads no field of the file is a snippet's placeholder.
    if len(missing_entries) == len(file_summary["schema_entries"]) and len(get_schema_entries_by_field(schema)) <= 1:
        title = f"Write the schema from {file_summary['name']}"
        yield create_edit_action(title, ActionKind.FIX, lambda: _build_inferred_schema_edits(config, file_summary))
    else:
        title = f"Add the {format_count(len(missing_entries), 'missing column')} of {file_summary['name']}"
        yield create_edit_action(
            title, ActionKind.REWRITE, lambda: [append_to_list(config, ["schema"], missing_entries)]
        )


def _build_inferred_schema_edits(config: YamlMapping, file_summary: DataFileSummary) -> list[Edit]:
    """Also declares the delimiter, since upstream does not detect one."""
    entries, delimiter = list(assign_column_names(file_summary["schema_entries"]).values()), file_summary["delimiter"]
    return build_schema_edits(config, [*entries], {} if delimiter in (None, ",") else {"delimiter": delimiter})


def build_schema_edits(config: YamlMapping, schema: YamlValue, default_options: dict[str, YamlValue]) -> list[Edit]:
    """Sets `schema`, and those of `default_options` that `config` does not have."""
    declared_options = config.get("options")
    if isinstance(declared_options, YamlMapping):
        new_options = {name: value for name, value in default_options.items() if name not in declared_options.entries}
        option_edits = [add_entries(declared_options, new_options)] if new_options else []
        return [*option_edits, set_nested_key(config, ["schema"], schema)]
    if not default_options:
        return [set_nested_key(config, ["schema"], schema)]
    if config.entries.keys().isdisjoint(("options", "schema")):
        return [add_entries(config, {"options": FlowMapping(default_options), "schema": schema})]
    return [
        set_nested_key(config, ["schema"], schema),
        set_nested_key(config, ["options"], FlowMapping(default_options)),
    ]


def get_schema_entries_by_field(schema: YamlNode | None) -> dict[str, YamlMapping]:
    """By normalized field name, since a header in another letter case or with stray spaces is read as declared."""
    schema_items = schema.items if isinstance(schema, YamlSequence) else []
    return {
        normalize_header_name(field_name.text): entry
        for entry in schema_items
        if isinstance(entry, YamlMapping)
        and isinstance(field_name := entry.get("source_name") or entry.get("name"), YamlScalar)
    }


def build_missing_schema_entries(file_summary: DataFileSummary, schema: YamlNode | None) -> dict[str, FlowMapping]:
    """A schema entry for each field of the file that `schema` does not read, by the field's name."""
    declared_entries = get_schema_entries_by_field(schema)
    declared_names = (str(entry.get_text("name")) for entry in declared_entries.values())
    return {
        field_name: entry
        for field_name, entry in assign_column_names(file_summary["schema_entries"], declared_names).items()
        if normalize_header_name(field_name) not in declared_entries
    }
