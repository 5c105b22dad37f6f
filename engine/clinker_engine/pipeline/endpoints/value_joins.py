"""Checks a sink's `join_values`, and that its format can write the `multiple` columns."""

from collections.abc import Iterator

from clinker_engine.base.diagnostics import Diagnostic, format_names
from clinker_engine.pipeline.edge import EdgeInfo
from clinker_engine.pipeline.endpoints import rules
from clinker_engine.pipeline.endpoints.field_splits import get_delimiter_errors
from clinker_engine.pipeline.endpoints.schemas import FileSchema
from clinker_engine.pipeline.endpoints.sink_config import SinkConfig, ValueJoin, XmlSinkConfig
from clinker_engine.pipeline.endpoints.value_shapes import find_duplicates


def check_value_joins(config: SinkConfig, schema: FileSchema, edge: EdgeInfo) -> Iterator[Diagnostic]:
    yield from _check_multi_value_columns(config, schema, edge)
    if config.join_values and not config.format_spec.supports_joined_values:
        yield rules.INVALID_JOIN_VALUES.create_diagnostic(
            config.get_key_span("join_values"), "`join_values` applies only to CSV and XML sinks."
        )
        return
    for field in find_duplicates(join.field for join in config.join_values):
        yield rules.INVALID_JOIN_VALUES.create_diagnostic(
            field.span, f"`{field}` already has an entry in `join_values`."
        )
    for join in config.join_values if config.format_spec.supports_escaped_values else ():
        for key_name, message in _get_csv_join_errors(join):
            yield rules.INVALID_JOIN_VALUES.create_diagnostic(join.get_value_span(key_name), message)


def _get_csv_join_errors(join: ValueJoin) -> Iterator[tuple[str, str]]:
    for key_name in ("repeat_as", "wrap_in"):
        if join.has_valid_value(key_name):
            yield key_name, f"`{key_name}` names an XML element, so a CSV sink cannot use it."
    if join.on_conflict != "encode_json":
        escape = join.escape if join.on_conflict == "escape" else None
        yield from get_delimiter_errors(join.delimiter, escape, allows_multi_character_delimiter=False)


def _check_multi_value_columns(config: SinkConfig, schema: FileSchema, edge: EdgeInfo) -> Iterator[Diagnostic]:
    if config.format_spec.writes_all_multi_value_columns:
        return
    unwritable_names = [name for source_info in edge.sources for name in source_info.multi_value_column_names]
    unwritable_names += (column.name for column in schema.column_declarations if column.multiple)
    container_description = f"A `{config.type}` file"
    # A group in another format has its own error.
    repeating_group_names = {column.name for column in schema.column_declarations if column.is_repeating_group}
    unwritable_names = [name for name in unwritable_names if name not in repeating_group_names]
    if isinstance(config, XmlSinkConfig):
        attribute_prefix, container_description = config.options.attribute_prefix, "An XML attribute"
        unwritable_names = [
            name
            for name in unwritable_names
            if attribute_prefix and name.rpartition(".")[2].startswith(attribute_prefix)
        ]
    if unwritable_names:
        message = (
            f"{container_description} cannot hold a `multiple: true` column: "
            f"{format_names(dict.fromkeys(unwritable_names))}."
        )
        yield rules.UNWRITABLE_MULTI_VALUE_COLUMN.create_diagnostic(config.get_value_span("type"), message)
