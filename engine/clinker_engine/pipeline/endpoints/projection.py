"""Computes a sink's output columns from `mapping`, `exclude` and `include_unmapped`."""

from clinker_engine.pipeline.edge import EdgeInfo
from clinker_engine.pipeline.endpoints.schemas import FileSchema
from clinker_engine.pipeline.endpoints.sink_config import SinkConfig

CORRELATION_KEY_PREFIX = "$ck."


def map_output_to_input_columns(config: SinkConfig, edge: EdgeInfo) -> dict[str, str]:
    """Map each declared output column to its input column, in output order."""
    input_name_by_output = {str(name): str(input_name) for name, input_name in config.mapping or ()}
    excluded_or_mapped_names = {*config.exclude, *input_name_by_output, *input_name_by_output.values()}
    unmapped_names = [
        name for name in _get_passthrough_candidate_names(config, edge) if name not in excluded_or_mapped_names
    ]
    return input_name_by_output | {
        name: name
        for name in unmapped_names
        if not any(is_nested_name(name, excluded_name) for excluded_name in config.exclude)
    }


def is_nested_name(name: str, parent_name: str) -> bool:
    """Whether `name` is a column inside `parent_name`, as `card.number` is inside `card`."""
    return len(name) > len(parent_name) + 1 and name.startswith(f"{parent_name}.")


def get_multi_value_column_names(config: SinkConfig, schema: FileSchema, edge: EdgeInfo) -> set[str]:
    """The output columns that the sink's `schema` or a source declares `multiple`."""
    multi_value_input_names = {column.name for column in edge.schema if column.multiple}
    names = {
        name
        for name, input_name in map_output_to_input_columns(config, edge).items()
        if input_name in multi_value_input_names
    }
    return names | {str(column.name) for column in schema.column_declarations if column.multiple}


def _get_passthrough_candidate_names(config: SinkConfig, edge: EdgeInfo) -> list[str]:
    names = list(edge.schema.columns)
    if config.include_correlation_keys:
        names[edge.metadata_insertion_index : edge.metadata_insertion_index] = [
            CORRELATION_KEY_PREFIX + key for key in edge.correlation_keys
        ]
    if config.include_unmapped:
        return names
    if config.mapping:
        return [name for name in names if name.startswith(CORRELATION_KEY_PREFIX)]
    return names if edge.emitted_columns is None else [name for name in names if name in edge.emitted_columns]
