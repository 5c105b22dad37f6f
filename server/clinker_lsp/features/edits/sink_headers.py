"""The column names that a sink writes, and the `mapping` that preserves one of them."""

from collections.abc import Collection, Iterable, Iterator

from clinker_engine.base.span import Edit
from clinker_engine.base.symbols import Symbol
from clinker_engine.base.yaml.edits import YamlValue, append_to_list, format_yaml_value
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.endpoints.projection import map_output_to_input_columns
from clinker_engine.pipeline.endpoints.sink import SinkNode
from clinker_engine.pipeline.endpoints.sink_config import SinkConfig
from clinker_engine.shapes import SpannedString


def get_passthrough_column_names(checked_node: CheckedNode, config: SinkConfig) -> list[str]:
    """The declared columns that a sink writes after those of its `mapping`."""
    mapped_names = {mapping_entry.output_name for mapping_entry in config.mapping or ()}
    return [name for name in map_output_to_input_columns(config, checked_node.input) if name not in mapped_names]


def iter_sinks_writing_column(
    checked_nodes: Iterable[CheckedNode], column_name: str, symbols: Collection[Symbol]
) -> Iterator[tuple[CheckedNode, SinkConfig]]:
    """The sinks that write one of these columns under its own name."""
    for checked_node in {checked_node.node.yaml: checked_node for checked_node in checked_nodes}.values():
        if isinstance(checked_node.node, SinkNode) and checked_node.inputs and checked_node.node.config.yaml.entries:
            config, column = checked_node.node.config, checked_node.input.schema.get(column_name)
            if (
                column
                and column.symbol in symbols
                and (
                    _find_identity_mapping_entry(config, column_name)
                    or column_name in get_passthrough_column_names(checked_node, config)
                )
            ):
                yield checked_node, config


def get_output_name_references(config: SinkConfig) -> list[SpannedString]:
    """The values in `config` that refer to a column by its output name."""
    schema_column_names = [column.name for column in config.schema] if isinstance(config.schema, tuple) else []
    group_keys = [config.split.group_key] if config.split and config.split.group_key else []
    return [*(join_entry.field for join_entry in config.join_values), *schema_column_names, *group_keys]


def build_header_edits(checked_node: CheckedNode, config: SinkConfig, column_name: str, header_name: str) -> list[Edit]:
    """Writes `column_name` as `header_name`, preserving the order of the columns."""
    edits = [
        name_reference.create_replacement(header_name)
        for name_reference in get_output_name_references(config)
        if name_reference == column_name != header_name
    ]
    if name_reference := _find_identity_mapping_entry(config, column_name):
        entry_text = format_yaml_value(
            {header_name: column_name}, name_reference.span.file, is_flow=name_reference.scalar.in_flow
        )
        return [*edits, Edit(name_reference.scalar.span, entry_text)]
    passthrough_names = get_passthrough_column_names(checked_node, config)
    # A mapping puts its columns first, and without `include_unmapped` it leaves the others out.
    passthrough_names = (
        passthrough_names[: passthrough_names.index(column_name) + 1] if config.include_unmapped else passthrough_names
    )
    mapping_entries: list[YamlValue] = [
        {header_name: column_name} if passthrough_name == column_name else passthrough_name
        for passthrough_name in passthrough_names
    ]
    return [*edits, append_to_list(config.yaml, ["mapping"], mapping_entries)]


def _find_identity_mapping_entry(config: SinkConfig, column_name: str) -> SpannedString | None:
    return next(
        (
            mapping_entry.input_name
            for mapping_entry in config.mapping or ()
            if mapping_entry.output_name is mapping_entry.input_name and mapping_entry.output_name == column_name
        ),
        None,
    )
