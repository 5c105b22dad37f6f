"""Checks how a source splits fields: `split_to_rows` and `split_values`."""

from collections.abc import Iterator, Sequence

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.pipeline.endpoints import rules
from clinker_engine.pipeline.endpoints.formats import FormatSpec
from clinker_engine.pipeline.endpoints.schemas import FileSchema
from clinker_engine.pipeline.endpoints.source_config import RowSplit, SourceConfig, ValueSplit
from clinker_engine.pipeline.endpoints.value_shapes import find_duplicates


def check_field_splits(config: SourceConfig, schema: FileSchema) -> Iterator[Diagnostic]:
    is_nested_format = config.format_spec.has_nested_records
    can_split_values = is_nested_format or not (config.format_spec.is_segmented or schema.multi_record_schema)
    source_description = f"{'multi-record ' * bool(schema.multi_record_schema)}`{config.type}` source"
    if config.split_to_rows and not is_nested_format:
        yield rules.INVALID_SPLIT_OR_GROUP.create_diagnostic(
            config.get_key_span("split_to_rows"), f"A {source_description} cannot split a record into rows."
        )
    else:
        yield from _check_row_splits(config, config.split_to_rows, schema)
    if config.max_output_rows_per_input and not config.split_to_rows and not config.has_errors:
        message = "`max_output_rows_per_input` limits the rows of `split_to_rows`, which this source does not have."
        yield rules.INVALID_SPLIT_OR_GROUP.create_diagnostic(config.get_key_span("max_output_rows_per_input"), message)
    if config.split_values and not can_split_values:
        yield rules.INVALID_SPLIT_OR_GROUP.create_diagnostic(
            config.get_key_span("split_values"), f"A {source_description} cannot split a cell into values."
        )
    else:
        for split in config.split_values:
            yield from _check_value_split(config, split, schema)
    for field in find_duplicates(
        split.field for splits in (config.split_to_rows, config.split_values) for split in splits
    ):
        yield rules.INVALID_SPLIT_OR_GROUP.create_diagnostic(field.span, f"`{field}` is already split.")
    if not is_nested_format and not config.has_errors:
        value_split_fields = {split.field for split in config.split_values} if can_split_values else set()
        for column in schema.column_declarations:
            if column.multiple and column.physical_name not in value_split_fields and not column.is_repeating_group:
                hint = f" To split this one, add `split_values: [{column.physical_name}]`." * can_split_values
                message = f"A {source_description} has one value in each field.{hint}"
                yield rules.UNREADABLE_MULTI_VALUE_COLUMN.create_diagnostic(column.get_key_span("multiple"), message)


def _check_row_splits(config: SourceConfig, splits: Sequence[RowSplit], schema: FileSchema) -> Iterator[Diagnostic]:
    for position_column in find_duplicates(split.position_column for split in splits if split.position_column):
        yield rules.INVALID_SPLIT_OR_GROUP.create_diagnostic(
            position_column.span, f"Another entry already writes its position to `{position_column}`."
        )
    for split in splits:
        field = split.field
        if split.has_valid_value("field") and not all(field.split(".")):
            yield rules.INVALID_SPLIT_OR_GROUP.create_diagnostic(
                field.span, "`field` must be one name, or several names joined by single dots."
            )
        if any(column.multiple and column.physical_name == field for column in schema.columns):
            message = f"`{field}` is declared `multiple: true`, which keeps its values in one row."
            yield rules.INVALID_SPLIT_OR_GROUP.create_diagnostic(field.span, message)
        for outer_split in (outer_split for outer_split in splits if field.startswith(f"{outer_split.field}.")):
            if config.format_spec.has_nested_records and not config.format_spec.supports_nested_splits:
                yield rules.INVALID_SPLIT_OR_GROUP.create_diagnostic(
                    field.span, f"An XML source cannot split both `{outer_split.field}` and an element inside it."
                )
            elif outer_split.mode == "extract" and not outer_split.has_errors:
                message = (
                    f"Splitting `{outer_split.field}` removes this field's prefix. Set `mode: split` on that entry."
                )
                yield rules.INVALID_SPLIT_OR_GROUP.create_diagnostic(field.span, message)


def _check_value_split(config: SourceConfig, split: ValueSplit, schema: FileSchema) -> Iterator[Diagnostic]:
    field = split.field
    column_by_field = {column.physical_name: column for column in reversed(schema.columns)}
    for key_name, message in _get_value_split_errors(config.format_spec, split):
        yield rules.INVALID_SPLIT_OR_GROUP.create_diagnostic(split.get_value_span(key_name), message)
    if column := column_by_field.get(field):
        if column.is_repeating_group:
            yield rules.INVALID_SPLIT_OR_GROUP.create_diagnostic(
                field.span, f"`{column.name}` is a repeating group, so it has no text to split."
            )
        elif not column.multiple and not column.has_errors:
            yield rules.INVALID_SPLIT_OR_GROUP.create_diagnostic(
                field.span, f"To hold several values, `{column.name}` needs `multiple: true`."
            )
    elif field.has_explicit_value and not schema.is_incomplete:
        suggestion = next((column.physical_name for column in schema.columns if column.name == field), None)
        unknown_name_message = f"No column reads a field named `{field}`."
        yield rules.INVALID_SPLIT_OR_GROUP.diagnose_unknown_name(
            field.span,
            unknown_name_message,
            field,
            column_by_field,
            suggestion=suggestion,
            create_edit=field.create_replacement,
        )


def _get_value_split_errors(format_spec: FormatSpec, split: ValueSplit) -> Iterator[tuple[str, str]]:
    if not format_spec.supports_escaped_values and (split.escape or split.json):
        yield "json" if split.json else "escape", "Only a CSV source supports `escape` and `json`."
    elif split.json and split.escape:
        yield "escape", "`escape` cannot be used with `json: true`."
    elif not split.json:
        yield from get_delimiter_errors(
            split.delimiter, split.escape or None, allows_multi_character_delimiter=not split.escape
        )


def get_delimiter_errors(
    delimiter: str, escape: str | None, *, allows_multi_character_delimiter: bool
) -> Iterator[tuple[str, str]]:
    if not delimiter:
        yield "delimiter", "The delimiter cannot be empty."
    elif len(delimiter) > 1 and not allows_multi_character_delimiter:
        yield "delimiter", "This delimiter must be one character, so that it can be detected or escaped inside a value."
    if escape is not None and (len(escape) != 1 or escape == delimiter):
        yield "escape", "`escape` must be one character, and differ from the delimiter."
