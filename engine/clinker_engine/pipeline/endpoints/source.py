"""The source node."""

from collections.abc import Iterator

from clinker_engine.base.diagnostics import Diagnostic, Rule
from clinker_engine.base.paths import resolve_real_path
from clinker_engine.base.symbols import Occurrence, Role
from clinker_engine.cxl.rules import UNKNOWN_NAME
from clinker_engine.cxl.schema import Column, Schema
from clinker_engine.cxl.types import DATE, DATE_TIME, UNKNOWN, Kind
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.edge import EdgeInfo, SourceInfo
from clinker_engine.pipeline.endpoints import rules
from clinker_engine.pipeline.endpoints.date_formats import check_fraction_specifier
from clinker_engine.pipeline.endpoints.document_schema import check_envelope, get_document_schema
from clinker_engine.pipeline.endpoints.endpoint import Endpoint
from clinker_engine.pipeline.endpoints.field_splits import check_field_splits
from clinker_engine.pipeline.endpoints.input_files import check_file_selectors, resolve_input_files
from clinker_engine.pipeline.endpoints.layouts import (
    check_fixed_width_layout,
    check_multi_record_schema,
    check_repeating_group_support,
)
from clinker_engine.pipeline.endpoints.schemas import FileSchema, get_column_symbol, resolve_schema, to_edge_column
from clinker_engine.pipeline.endpoints.source_config import SOURCE_CONFIG_SHAPE, SourceConfig
from clinker_engine.pipeline.endpoints.source_differences import check_config_name, check_source_differences
from clinker_engine.pipeline.endpoints.value_shapes import find_duplicates
from clinker_engine.pipeline.node import NodeRecord
from clinker_engine.shapes import SpannedString, key
from clinker_engine.shapes.rules import INVALID_VALUE

_EVENT_TIME_TYPES = (DATE, DATE_TIME, UNKNOWN)


class SourceNode(NodeRecord):
    """Reads rows from files."""

    config = key(SOURCE_CONFIG_SHAPE, "The files to read, their format and their columns.")

    def analyze(self, checked_node: CheckedNode) -> None:
        config, directory = self.config, checked_node.scope.pipeline_file.parent
        file_schema = resolve_schema(checked_node, config)
        resource_path_by_slot = checked_node.scope.resource_path_by_slot
        if resource_path_by_slot is None:
            checked_node.endpoint_or_callee = Endpoint(
                file_schema, directory, resolve_input_files(checked_node, config, directory)
            )
        elif (slot := config.resource) and (resource_path := resource_path_by_slot.get(slot)):
            checked_node.endpoint_or_callee = Endpoint(
                file_schema, directory, ((resolve_real_path(resource_path), slot),), resource_path
            )
        else:
            checked_node.endpoint_or_callee = Endpoint(file_schema, directory)
        schema = self._define_columns(checked_node, file_schema)
        if self.has_valid_value("config"):
            checked_node.diagnostics += check_file_selectors(config, resource_path_by_slot)
        checked_node.diagnostics += check_config_name(self.name, config.name)
        if config.has_valid_value("type"):
            checked_node.diagnostics += _check_schema(config, file_schema)
        checked_node.diagnostics += [
            *_check_column_references(checked_node, config, file_schema, schema),
            *_check_sort_order(config, file_schema),
        ]
        if config.dlq_granularity == "document" and checked_node.scope.error_strategy == "fail_fast":
            message = "`dlq_granularity: document` needs `error_handling: { strategy: continue }`."
            checked_node.diagnostics.append(
                rules.DOCUMENT_DLQ_WITH_FAIL_FAST.create_diagnostic(config.dlq_granularity.span, message)
            )
        checked_node.add_output(self._create_edge(schema, file_schema))

    def _define_columns(self, checked_node: CheckedNode, file_schema: FileSchema) -> Schema:
        file = checked_node.scope.file
        for column in file_schema.column_declarations:
            if column.name.has_explicit_value:
                checked_node.occurrences.append(
                    Occurrence(column.name.span, get_column_symbol(column, file, self.name), Role.DEFINITION)
                )
        columns = (to_edge_column(column, get_column_symbol(column, file, self.name)) for column in file_schema.columns)
        return Schema(
            columns,
            is_incomplete=file_schema.is_incomplete
            or not self.config.has_valid_value("schema")
            or self.has_syntax_error,
        )

    def _create_edge(self, schema: Schema, file_schema: FileSchema) -> EdgeInfo:
        config, name = self.config, str(self.name)
        has_multi_file_selector = bool(config.glob or config.regex or config.paths)
        reads_one_file = 1 in (config.files.take_first, config.files.take_last, len(config.paths or ()))
        source_info = SourceInfo(
            name,
            str(config.type),
            has_multi_file_selector,
            config.watermark is not None or config.has_errors,
            get_document_schema(name, config, file_schema),
            tuple(column.name for column in schema if column.multiple),
        )
        return EdgeInfo(
            schema,
            (source_info,),
            keeps_undeclared=config.unmapped_mode == "auto_widen",
            spans_files_or_sources=has_multi_file_selector and not reads_one_file,
            correlation_keys=tuple(map(str, config.correlation_key)),
            metadata_insertion_index=len(schema.columns),
            sorted_by=tuple(str(sort_field.field) for sort_field in config.sort_order),
            producer_type="source",
        )


def _check_schema(config: SourceConfig, file_schema: FileSchema) -> Iterator[Diagnostic]:
    for column in file_schema.column_declarations:
        if column.type.kind is Kind.NUMERIC:
            message = "A source column cannot be `numeric`. Declare it as `int`, `float` or `decimal`."
            yield rules.SOURCE_COLUMN_DECLARED_NUMERIC.create_diagnostic(column.get_value_span("type"), message)
        for scalar_column in column.fields or (column,):
            if scalar_column.type.kind is Kind.DATE_TIME and scalar_column.format:
                yield from check_fraction_specifier(scalar_column.format)
    for name in find_duplicates(column.name for column in file_schema.columns):
        yield rules.DUPLICATE_COLUMN.create_diagnostic(
            name.span, f"`{name}` is already declared. Only this entry is used."
        )
    yield from check_repeating_group_support(file_schema, config.type)
    if file_schema.multi_record_schema:
        yield from check_multi_record_schema(file_schema.multi_record_schema, config.type)
    elif config.format_spec.is_fixed_width:
        yield from check_fixed_width_layout(file_schema.columns, is_sink=False)
    yield from check_field_splits(config, file_schema)
    yield from check_envelope(config, file_schema)
    yield from check_source_differences(config, file_schema)


def _check_column_references(
    checked_node: CheckedNode, config: SourceConfig, file_schema: FileSchema, schema: Schema
) -> Iterator[Diagnostic]:
    def resolve_column(name: SpannedString, rule: Rule) -> Column | None:
        if name.has_explicit_value and name not in schema and not schema.is_incomplete:
            message = f"This source has no column named `{name}`."
            checked_node.diagnostics.append(
                rule.diagnose_unknown_name(
                    name.span, message, name, schema.columns, create_edit=name.create_replacement
                )
            )
        return checked_node.resolve_column(name, schema) if name.has_explicit_value and name in schema else None

    for name in config.correlation_key:
        resolve_column(name, rules.UNKNOWN_CORRELATION_COLUMN)
    for name in _iter_format_column_references(config, file_schema):
        if name in schema:
            checked_node.resolve_column(name, schema)
    for sort_field in config.sort_order:
        resolve_column(sort_field.field, UNKNOWN_NAME)
    name = config.watermark.column if config.watermark else SpannedString()
    if (column := resolve_column(name, rules.UNKNOWN_WATERMARK_COLUMN)) and column.type not in _EVENT_TIME_TYPES:
        message = f"`{name}` is of type `{column.type}`, but a watermark needs a `date` or a `date_time`."
        yield rules.INVALID_WATERMARK_TYPE.create_diagnostic(name.span, message)


def _iter_format_column_references(config: SourceConfig, file_schema: FileSchema) -> Iterator[SpannedString]:
    """The column names in `split_to_rows` and a multi-record schema. Their own checks report unknown names."""
    yield from filter(None, (split.position_column for split in config.split_to_rows))
    if multi_record_schema := file_schema.multi_record_schema:
        yield from filter(
            None,
            (multi_record_schema.discriminator.field, *(layout.join_key for layout in multi_record_schema.records)),
        )
        yield from (count_check.count for count_check in multi_record_schema.structure)


def _check_sort_order(config: SourceConfig, file_schema: FileSchema) -> Iterator[Diagnostic]:
    if not config.sort_order:
        if config.has_valid_value("on_unsorted") and not config.has_errors:
            yield INVALID_VALUE.create_diagnostic(
                config.get_key_span("on_unsorted"), "`on_unsorted` needs a `sort_order` to check."
            )
    elif config.format_spec.has_nested_envelopes:
        message = "This source's format does not support `sort_order`. Sort the rows at the sink."
        yield rules.UNSORTABLE_FORMAT.create_diagnostic(config.get_key_span("sort_order"), message)
    for field in find_duplicates(sort_field.field for sort_field in config.sort_order):
        yield INVALID_VALUE.create_diagnostic(field.span, f"`{field}` is already in this `sort_order`.")


def format_source_label(node_name: str) -> str:
    """Stands for the file name of a source that reads no file."""
    return f"<source:{node_name}>"
