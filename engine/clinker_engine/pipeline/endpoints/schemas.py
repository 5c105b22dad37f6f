"""Resolves each form of `schema:` to the columns that it declares."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from clinker_engine.base.diagnostics import Diagnostic, Note, find_first_error
from clinker_engine.base.symbols import Symbol, SymbolKind
from clinker_engine.base.workspace import UnreadableFileError, Workspace
from clinker_engine.base.yaml.tree import YamlMapping, YamlNode, YamlScalar, YamlSequence, has_syntax_error
from clinker_engine.cxl.schema import Column
from clinker_engine.cxl.types import ARRAY, STRING, UNKNOWN, make_nullable, unify_types
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.endpoints import rules
from clinker_engine.pipeline.endpoints.columns import RECORD_TYPE_COLUMN, SCHEMA_FILE_SHAPE, SchemaColumn, SchemaMapping
from clinker_engine.pipeline.endpoints.read_options import Hl7FieldSplit
from clinker_engine.pipeline.endpoints.sink_config import SinkConfig
from clinker_engine.pipeline.endpoints.source_config import (
    EdifactSourceConfig,
    Hl7SourceConfig,
    SourceConfig,
    SwiftSourceConfig,
    X12SourceConfig,
)
from clinker_engine.pipeline.file_references import resolve_file_reference
from clinker_engine.shapes import SpannedString

MAX_GENERATED_COLUMNS = 10_000

SchemaValue = tuple[SchemaColumn, ...] | SchemaMapping


class FileSchema(NamedTuple):
    """The columns of a source or a sink. A multi-record file has `record_type`, then each layout's distinct columns."""

    columns: tuple[SchemaColumn, ...] = ()
    multi_record_schema: SchemaMapping | None = None
    is_incomplete: bool = False
    is_generated: bool = False

    @property
    def runtime_columns(self) -> tuple[SchemaColumn, ...]:
        """A generated column is a `string` in CXL, but a reader accepts null in it."""
        if self.is_generated:
            return tuple(column.replace(type=make_nullable(column.type)) for column in self.columns)
        return self.columns

    @property
    def column_declarations(self) -> tuple[SchemaColumn, ...]:
        """Every column entry in the YAML, including one for each layout that declares a shared name."""
        if self.multi_record_schema:
            return tuple(column for layout in self.multi_record_schema.records for column in layout.columns)
        return self.columns


class ParsedSchemaFile(NamedTuple):
    schema: FileSchema
    has_generated_key: bool
    diagnostics: list[Diagnostic]


def resolve_schema(checked_node: CheckedNode, config: SourceConfig | SinkConfig) -> FileSchema:
    """The columns of the node that is being checked. Errors are appended to that node's diagnostics."""
    schema_value = config.schema
    if schema_value is None or not config.has_valid_value("schema"):
        return FileSchema(is_incomplete=config.has_errors)
    if isinstance(schema_value, SpannedString):
        schema, is_generated = _load_referenced_schema_file(checked_node, schema_value)
    else:
        schema, is_generated = build_file_schema(schema_value, config.yaml.get("schema")), _is_generated(schema_value)
    if not is_generated or isinstance(config, SinkConfig):
        return schema
    if generated_names := list(_iter_generated_column_names(config)):
        return FileSchema(tuple(_create_string_column(name) for name in generated_names), is_generated=True)
    if config.has_valid_value("type"):
        message = f"A `{config.type}` source has no generated columns. List its columns under `schema`."
        checked_node.diagnostics.append(
            rules.UNSUPPORTED_GENERATED_SCHEMA.create_diagnostic(config.get_key_span("schema"), message)
        )
    return FileSchema(is_incomplete=True)


def read_schema_file(workspace: Workspace, path: Path) -> ParsedSchemaFile:
    def parse_schema_file() -> ParsedSchemaFile:
        diagnostics: list[Diagnostic] = []
        document = workspace.get_document(path, substitute_variables=False)
        schema_value = SCHEMA_FILE_SHAPE.read_document(document, diagnostics)
        schema = build_file_schema(schema_value, document.root)
        has_missing_columns = any(diagnostic.is_error for diagnostic in document.diagnostics) or (
            bool(diagnostics) and not schema.columns
        )
        return ParsedSchemaFile(
            schema._replace(is_incomplete=schema.is_incomplete or has_missing_columns),
            _is_generated(schema_value),
            diagnostics,
        )

    return workspace.memoize(path, read_schema_file, parse_schema_file)


def build_file_schema(schema_value: SchemaValue, yaml_node: YamlNode | None) -> FileSchema:
    if not isinstance(schema_value, SchemaMapping):
        has_missing_columns = isinstance(yaml_node, YamlSequence) and (
            has_syntax_error(yaml_node) or not all(_has_name(item) for item in yaml_node.items)
        )
        return FileSchema(
            tuple(column for column in schema_value if column.has_valid_value("name")),
            is_incomplete=has_missing_columns,
        )
    if _is_generated(schema_value):
        return FileSchema()
    column_by_name = {RECORD_TYPE_COLUMN: _create_string_column(RECORD_TYPE_COLUMN)}
    for layout in schema_value.records:
        for column in layout.columns:
            first_column = column_by_name.setdefault(column.name, column)
            if (common_type := unify_types(first_column.type, column.type) or UNKNOWN) != first_column.type:
                column_by_name[column.name] = first_column.replace(type=common_type)
    column_by_name.pop("", None)
    return FileSchema(tuple(column_by_name.values()), schema_value, schema_value.has_errors)


def get_column_symbol(column: SchemaColumn, file: Path, node_name: str) -> Symbol:
    """A column of a schema file is the same symbol in every source that uses the file."""
    declaring_file = column.name.span.path
    if declaring_file == file or not declaring_file.name:
        return Symbol(SymbolKind.COLUMN, str(column.name), str(file), str(node_name))
    return Symbol(SymbolKind.COLUMN, str(column.name), str(declaring_file))


def to_edge_column(column: SchemaColumn, symbol: Symbol) -> Column:
    return Column(
        str(column.name), ARRAY if column.multiple and column.type != UNKNOWN else column.type, symbol, column.multiple
    )


def _has_name(item: YamlNode) -> bool:
    return isinstance(item, YamlMapping) and isinstance(name := item.get("name"), YamlScalar) and not name.is_null


def _is_generated(schema_value: SchemaValue) -> bool:
    return isinstance(schema_value, SchemaMapping) and schema_value.generated is not None


def _load_referenced_schema_file(checked_node: CheckedNode, path_text: SpannedString) -> tuple[FileSchema, bool]:
    unknown_schema = FileSchema(is_incomplete=True), False
    if (path := resolve_file_reference(checked_node, path_text)) is None:
        return unknown_schema
    try:
        schema, is_generated, diagnostics = read_schema_file(checked_node.workspace, path)
    except UnreadableFileError as error:
        checked_node.diagnostics.append(rules.UNUSABLE_SCHEMA_FILE.create_diagnostic(path_text.span, str(error)))
        return unknown_schema
    checked_node.diagnostics += diagnostics
    if first_error := find_first_error(diagnostics):
        note = Note(first_error.span, first_error.message)
        checked_node.diagnostics.append(
            rules.UNUSABLE_SCHEMA_FILE.create_diagnostic(
                path_text.span, f"The schema file `{path_text}` has an error.", notes=(note,)
            )
        )
    return schema, is_generated


def _create_string_column(name: str) -> SchemaColumn:
    return SchemaColumn().replace(name=SpannedString(name), type=STRING)


def get_element_names(prefix: str, element_count: int) -> list[str]:
    """The names of positional elements: `e01`, `e02` and so on."""
    return [f"{prefix}{number:02}" for number in range(1, min(element_count, MAX_GENERATED_COLUMNS) + 1)]


def _iter_generated_column_names(config: SourceConfig) -> Iterator[str]:
    match config:
        case X12SourceConfig():
            yield from (
                "seg_id",
                "group_ref",
                "set_ref",
                "set_type",
                *get_element_names("e", config.options.max_elements),
            )
        case EdifactSourceConfig():
            yield from ("seg_id", "msg_ref", "msg_type", *get_element_names("e", config.options.max_elements))
        case SwiftSourceConfig():
            yield from ("block", "tag", "value")
        case Hl7SourceConfig():
            yield from ("seg_id", "set_ref", "set_type")
            split_by_field_number = {split.field_number: split for split in config.options.split_fields}
            for field_number, name in enumerate(get_element_names("f", config.options.max_fields), 1):
                yield from (
                    _get_component_names(name, split_by_field_number[field_number])
                    if field_number in split_by_field_number
                    else (name,)
                )


def _get_component_names(field_name: str, split: Hl7FieldSplit) -> list[str]:
    names = [field_name]
    for prefix, part_count in (("r", split.repetitions), ("c", split.components), ("s", split.subcomponents)):
        if part_count > 1 or prefix == "c":
            part_numbers = range(1, min(part_count, MAX_GENERATED_COLUMNS // len(names)) + 1)
            names = [f"{name}_{prefix}{part_number}" for name in names for part_number in part_numbers]
    return names
