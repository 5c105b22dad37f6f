"""The declared schema and format options of a source."""

from collections.abc import Collection, Sequence

from clinker_engine.base.span import Span
from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.endpoints.columns import RECORD_TYPE_COLUMN, SchemaColumn, SchemaMapping
from clinker_engine.pipeline.endpoints.formats import FormatSpec
from clinker_engine.pipeline.endpoints.source_config import SourceConfig
from clinker_engine.pipeline.settings import DeadLetterSettings
from clinker_engine.runtime.formats.reading.conversion_rules import ConversionRules
from clinker_engine.runtime.formats.reading.sections import DocumentUsage
lazy from clinker_engine.runtime.formats.reading.undeclared_usage import UndeclaredFieldUsage


class SourceDeclaration:
    """A field is identified by its name in the file, and a column by its name in the pipeline."""

    def __init__(
        self,
        config: SourceConfig,
        columns: Sequence[SchemaColumn],
        conversion_rules: ConversionRules,
        date_formats: Sequence[str] = (),
        dead_letter_settings: DeadLetterSettings | None = None,
        sink_formats: Collection[FormatSpec] = (),
        document_usage: DocumentUsage | None = None,
        multi_record_schema: SchemaMapping | None = None,
        undeclared_usage: UndeclaredFieldUsage | None = None,
    ) -> None:
        self.config = config
        self.conversion_rules = conversion_rules
        self.document_usage = document_usage or DocumentUsage()
        self.multi_record_schema = multi_record_schema
        self.undeclared_usage = undeclared_usage
        """None if each undeclared field needs a column."""
        self.value_split_by_field = {str(split.field): split for split in config.split_values}
        if config.format_spec.is_fixed_width:
            # Fields are located by offset, so two with one `source_name` still differ.
            split_by_column = {
                str(column.name): self.value_split_by_field.get(column.physical_name) for column in columns
            }
            self.value_split_by_field = {name: split for name, split in split_by_column.items() if split}
            columns = [column.replace(source_name=None) for column in columns]
        self.columns = columns
        self.date_formats = date_formats
        self.dead_letter_settings = dead_letter_settings
        """Where rejected rows go. None if they stop the run."""
        self.sink_formats = sink_formats
        """The formats that the pipeline writes, which decide whether some differences from upstream show."""
        self.column_by_field = {str(column.physical_name): column for column in columns}
        self.column_by_name = {str(column.name): column for column in columns}
        self.multi_valued_field_names = {name for name, column in self.column_by_field.items() if column.multiple}
        split_field_names = {str(split.field) for split in config.split_to_rows}
        self.unflattened_field_names = self._get_fields_of_kind(Kind.MAP, Kind.ANY) | split_field_names
        """The fields whose JSON objects are not flattened."""
        self.field_name_prefixes = {
            name[:index]
            for name in (*self.column_by_field, *split_field_names)
            for index, character in enumerate(name)
            if character == "."
        }
        """The dotted prefixes of the declared and the split fields."""
        self.float_field_names = self._get_fields_only_of_kind(Kind.FLOAT)
        self.decimal_field_names = self._get_fields_only_of_kind(Kind.DECIMAL)

    def create_layout_declaration(
        self, columns: Sequence[SchemaColumn], conversion_rules: ConversionRules
    ) -> SourceDeclaration:
        """The declaration of one multi-record layout. A shared column has the kind common to all layouts."""
        column_by_name = {RECORD_TYPE_COLUMN: self.column_by_name[RECORD_TYPE_COLUMN]}
        for column in columns:
            common_type = self.column_by_name[column.name].type
            column_type = column.type if column.type.kind is common_type.kind else common_type
            column_by_name[column.name] = column.replace(source_name=None, type=column_type)
        return SourceDeclaration(
            self.config,
            list(column_by_name.values()),
            conversion_rules,
            self.date_formats,
            self.dead_letter_settings,
            self.sink_formats,
        )

    def get_field_span(self, name: str) -> Span:
        """Where a diagnostic about the values of the field `name` is shown."""
        return column.name.span if (column := self.column_by_field.get(name)) else self.config.get_key_span("schema")

    def get_flattened_name(self, prefix: str, key: str) -> str:
        """Dots and backslashes in an undeclared `key` are escaped, so that a sink does not take them for nesting."""
        name = prefix + key
        if name in self.column_by_field or name in self.field_name_prefixes or name in self.unflattened_field_names:
            return name
        return prefix + key.replace("\\", "\\\\").replace(".", "\\.")

    def _get_fields_only_of_kind(self, kind: Kind) -> set[str]:
        """The fields that no column of another kind reads."""
        return self._get_fields_of_kind(kind) - self._get_fields_of_kind(*set(Kind) - {kind})

    def _get_fields_of_kind(self, *kinds: Kind) -> set[str]:
        return {str(column.physical_name) for column in self.columns if column.type.kind in kinds}
