"""Resolves and checks the column names in a sink's `mapping`, `exclude`, `sort_order`, `split` and `schema`."""

from collections.abc import Iterator

from clinker_engine.base.diagnostics import Diagnostic, find_closest_name
from clinker_engine.base.symbols import Occurrence, SymbolKind
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.endpoints import rules
from clinker_engine.pipeline.endpoints.projection import is_nested_name
from clinker_engine.pipeline.endpoints.schemas import FileSchema
from clinker_engine.pipeline.endpoints.sink_config import MappedColumn, SinkConfig
from clinker_engine.pipeline.endpoints.value_shapes import find_duplicates
from clinker_engine.shapes import SpannedString


def check_output_columns(checked_node: CheckedNode, config: SinkConfig, schema: FileSchema) -> None:
    checked_node.resolve_key_columns(sort_key.field for sort_key in config.sort_order)
    for name in config.exclude:
        if name in checked_node.input.schema or not any(
            is_nested_name(column, name) for column in checked_node.input.schema.columns
        ):
            _resolve_possibly_undeclared_column(checked_node, name)
    mapping = config.mapping or ()
    for mapped_column in mapping:
        _resolve_mapping_item(checked_node, config, mapped_column)
    checked_node.diagnostics += _check_mapping(checked_node, config, mapping)
    renamed_output_names = {
        mapped_column.output_name
        for mapped_column in mapping
        if mapped_column.output_name is not mapped_column.input_name
    }
    referenced_output_names = [value_join.field for value_join in config.join_values] + [
        column.name for column in schema.column_declarations
    ]
    if config.split and config.split.group_key:
        referenced_output_names.append(config.split.group_key)
    for name in referenced_output_names:
        if name in renamed_output_names:
            checked_node.occurrences.append(Occurrence(name.span, checked_node.make_symbol(SymbolKind.COLUMN, name)))
        elif name.span.path == checked_node.scope.file:
            _resolve_possibly_undeclared_column(checked_node, name)


def _resolve_mapping_item(checked_node: CheckedNode, config: SinkConfig, mapped_column: MappedColumn) -> None:
    if (
        correlation_key := mapped_column.input_name.removeprefix("$ck.")
    ) != mapped_column.input_name and correlation_key in checked_node.input.correlation_keys:
        if column := checked_node.input.schema.get(correlation_key):
            span = mapped_column.input_name.scalar.get_span(
                len(mapped_column.input_name) - len(correlation_key), len(mapped_column.input_name)
            )
            checked_node.occurrences.append(Occurrence(span, column.symbol))
    elif checked_node.input.keeps_undeclared and config.include_unmapped:
        _resolve_possibly_undeclared_column(checked_node, mapped_column.input_name)
    else:
        checked_node.resolve_column(mapped_column.input_name, rule=rules.UNKNOWN_MAPPED_COLUMN)
    if mapped_column.output_name is not mapped_column.input_name:
        column = checked_node.input.schema.get(mapped_column.input_name)
        checked_node.lineage[checked_node.define_symbol(SymbolKind.COLUMN, mapped_column.output_name)] = (
            {column.symbol} if column else set()
        )


def _resolve_possibly_undeclared_column(checked_node: CheckedNode, name: SpannedString) -> None:
    """Resolve a name that may refer to an undeclared column. Warn if it is probably misspelled."""
    schema = checked_node.input.schema
    if name in schema or schema.is_incomplete or not name or name.scalar.has_unset_variable:
        checked_node.resolve_column(name)
    elif not name.startswith("$") and (
        find_closest_name(name, schema.columns) or not checked_node.input.keeps_undeclared
    ):
        message = f"No declared column named `{name}` reaches this sink."
        diagnostic = rules.UNKNOWN_SINK_COLUMN.diagnose_unknown_name(
            name.span, message, name, schema.columns, create_edit=name.create_replacement
        )
        checked_node.diagnostics.append(diagnostic)


def _check_mapping(
    checked_node: CheckedNode, config: SinkConfig, mapping: tuple[MappedColumn, ...]
) -> Iterator[Diagnostic]:
    for name in find_duplicates(mapped_column.output_name for mapped_column in mapping):
        yield rules.INVALID_MAPPING.create_diagnostic(
            name.span, f"`mapping` already has an output column named `{name}`."
        )
    mapped_or_excluded_names = {*config.exclude, *(mapped_column.input_name for mapped_column in mapping)}
    for name, input_name in mapping:
        if input_name in config.exclude:
            yield rules.INVALID_MAPPING.create_diagnostic(
                input_name.span, f"`exclude` removes `{input_name}` before the mapping reads it."
            )
        if (
            config.include_unmapped
            and name in checked_node.input.schema
            and name not in mapped_or_excluded_names
            and not config.has_errors
        ):
            hint = "Choose another name, exclude that column, or set `include_unmapped: false`."
            yield rules.INVALID_MAPPING.create_diagnostic(
                name.span, f"An input column named `{name}` is also written, so the name would occur twice. {hint}"
            )
