"""Where upstream treats a sink differently, and the checks that detect these cases in the configuration."""

from collections.abc import Iterator, Sequence

from clinker_engine.base.compatibility import Difference
from clinker_engine.base.diagnostics import Diagnostic, Fix, format_names
from clinker_engine.base.yaml.quick_fix_edits import insert_entry, prepend_items
from clinker_engine.base.yaml.tree import to_double_quoted
from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.edge import EdgeInfo
from clinker_engine.pipeline.endpoints.encodings import check_encoding_portability
from clinker_engine.pipeline.endpoints.path_templates import has_per_input_file_token
from clinker_engine.pipeline.endpoints.projection import (
    get_multi_value_column_names,
    is_nested_name,
    map_output_to_input_columns,
)
from clinker_engine.pipeline.endpoints.schemas import FileSchema
from clinker_engine.pipeline.endpoints.sink_config import FileSplit, SinkConfig
from clinker_engine.pipeline.endpoints.source_differences import check_encoded_dots
from clinker_engine.pipeline.endpoints.write_options import FIXED_WIDTH_DATE_FORMAT_BY_KIND

FIXED_WIDTH_DATES = Difference(
    "fixed-width-dates",
    "A date's `format` in a fixed-width sink",
    local="It is used.",
    upstream="Upstream ignores `format` here, and writes `20260131`.",
    rewrite="Format the date as text in a transform.",
)
FIXED_WIDTH_LINE_BREAK = Difference(
    "fixed-width-line-break",
    "A line break in a value for a fixed-width sink",
    local="It stops the run, unless `line_separator` is `none`.",
    upstream="Upstream writes the line break, which splits the record across two lines.",
    rewrite="Replace it in a transform.",
)
DEFAULT_TRUNCATION = Difference(
    "default-truncation",
    "Text that is too long for a fixed-width sink, with no `truncation`",
    local="It stops the run.",
    upstream="Upstream truncates text by default, with the warning W367.",
    rewrite="Set `truncation` on the column.",
)
EXCLUDE_OF_NESTED_COLUMNS = Difference(
    "broad-exclude",
    "What a sink's `exclude` removes",
    local="`card` also removes `card.number`, and an undeclared `CARD`.",
    upstream="Upstream removes only the column of exactly this name, and writes the others.",
    rewrite="List each column under `exclude`.",
)
STALE_SPLIT_FILES = Difference(
    "stale-split-files",
    "The further files of an earlier, longer split",
    local="A sink that overwrites removes them.",
    upstream="Upstream leaves them in place, beside the new files.",
    rewrite="Remove the earlier files before each run.",
)
EMPTY_NAME_PART = Difference(
    "empty-name-part",
    "A column name such as `No.` in a JSON or XML sink",
    local="A dot that would leave an empty part is text.",
    upstream='Upstream splits the name at every dot, and so writes `"No":{"":1}`.',
    rewrite="Rename the column with `mapping`.",
)
TEXT_BESIDE_CHILDREN = Difference(
    "text-beside-children",
    "An XML element with text and attributes or children, in a JSON or XML sink",
    local="The text is written as `#text` in JSON, and as the element's text in XML.",
    upstream="Upstream stops the run, because the name is both a value and a parent.",
    rewrite="Rename the text column with `mapping`.",
)
XML_OUTPUT_WHITESPACE = Difference(
    "xml-output-whitespace",
    "A carriage return, or leading or trailing white space, in XML output",
    local="It is written as a character reference, so it is read back unchanged.",
    upstream="Upstream writes it literally, so its XML sources trim it, and other parsers turn CR into LF.",
    rewrite="Trim or replace it in a transform.",
)
XML_LONG_FLOAT = Difference(
    "xml-long-float",
    "A very large or very small float in XML output",
    local="It is written in full, without an exponent.",
    upstream="Upstream stops the run at a float of more than 128 characters in XML, such as 1e128.",
    rewrite="Convert it with `to_string()`.",
)
FIXED_WIDTH_FRACTIONAL_SECONDS = Difference(
    "fixed-width-fraction",
    "A datetime with a fraction of a second in a fixed-width sink",
    local="With no `format`, the fraction is written, as in `20260131082700.250`. It must fit the field.",
    upstream="Upstream drops the fraction.",
    rewrite='To drop it in both, set `format: "%Y%m%d%H%M%S"`.',
)
GROUP_FIELD_SCALE = Difference(
    "group-field-scale",
    "A decimal's `scale` in a sink's repeating group",
    local="The value is rounded, as in any other column.",
    upstream="Upstream ignores `scale` in the `fields` of a sink, and writes every digit.",
    rewrite="Round the value in a transform.",
)
SOURCE_FILE_TOKEN_WITH_ONE_PATH = Difference(
    "single-source-file",
    "`{source_file}` below a source with one `path`",
    local="It is the file's stem.",
    upstream="Upstream fills in this token only below a source that has `glob`, `regex` or `paths`.",
    rewrite="Write `{source_name}`, or list the file under `paths`.",
)
PIPELINE_HASH_TOKEN = Difference(
    "pipeline-hash",
    "`{pipeline_hash}` in a path",
    local="It is the SHA-256 digest of the pipeline's text.",
    upstream="Upstream computes another hash, and so writes a file of another name.",
)
EMPTY_OUTPUT = Difference(
    "empty-output",
    "A sink that gets no rows",
    local="It writes a valid file: the CSV header, `[]` or an empty root element.",
    upstream="Upstream writes zero bytes.",
)
MISSING_OUTPUT_DIRECTORY = Difference(
    "after-a-failed-run",
    "Output directories",
    local="A missing directory is created, and a failed run leaves nothing that stops the next.",
    upstream="""Upstream refuses a missing output directory. After two failed runs it also refuses all runs until its
    hidden directory is cleaned.""",
    rewrite="Create the directory before the first run.",
)
UNDECLARED_ARRAY = Difference(
    "undeclared-array",
    "An array in a CSV or XML column that is not `multiple`",
    local="It is written like a `multiple` column.",
    upstream="Upstream stops the run at an array in a CSV or XML column that is not declared `multiple`.",
    rewrite="Declare the column with `multiple: true` in the sink's `schema`.",
)
COLUMN_ABSENT_FROM_FIRST_ROW = Difference(
    "late-columns",
    "An undeclared column that the first row of a CSV sink lacks",
    local="The header gains the column, and earlier rows get an empty cell.",
    upstream="""Upstream stops the run at such a column if it streams rows into the sink: from a merge, a combine, a
    route with one branch in use, or a source's only transform.""",
    rewrite="Declare the column in the source's `schema`, or list it under the sink's `mapping` or `exclude`.",
)
SINK_SORT_UNDER_CORRELATION = Difference(
    "correlated-sort-key",
    "A sink's `sort_order` on a column that it renames, omits or rounds, in a pipeline with a `correlation_key`",
    local="The sink sorts by the incoming column.",
    upstream="""Upstream sorts after `mapping`, `exclude` and rounding if any source has a `correlation_key`. A
    renamed or omitted key is then null, so it orders nothing, and `null_order: drop` drops every row.""",
    rewrite="Write the column unchanged, under its own name.",
)
SOURCE_NAME_TOKEN_WITH_MANY_FILES = Difference(
    "pattern-source-name",
    "`{source_name}` below a source with `glob`, `regex` or `paths`",
    local="It is the file's stem if the source has exactly one file, and otherwise empty.",
    upstream="Upstream leaves this token empty unless the source has a `path`.",
    rewrite="Write `{source_file}`, which gives one output for each input file.",
)
ZERO_SPLIT_LIMIT = Difference(
    "zero-split-limit",
    "A split with `max_records: 0` or `max_bytes: 0`",
    local="Each file has one row.",
    upstream="Upstream first writes a file with no rows, so the other files' numbers are one higher.",
    rewrite="Set the limit to 1.",
)
CONTAINER_GROUP_KEY = Difference(
    "container-group-key",
    "A split's `group_key` that is an array or a map",
    local="Equal values form a group.",
    upstream="Upstream stops the run at an array or a map in a `group_key`.",
    rewrite="Group by a scalar column.",
)


def check_sink_differences(config: SinkConfig, schema: FileSchema, edge: EdgeInfo) -> Iterator[Diagnostic]:
    yield from check_encoding_portability(config)
    for excluded_name in config.exclude:
        nested_names = (name for name in edge.schema.columns if is_nested_name(name, excluded_name))
        if name := next((name for name in nested_names if name not in config.exclude), None):
            yield EXCLUDE_OF_NESTED_COLUMNS.create_diagnostic(excluded_name.span, detail=f"This also removes `{name}`.")
    yield from check_encoded_dots(config.path)
    if config.format_spec.is_fixed_width:
        yield from _check_fixed_width_columns(config, schema, edge)
    if config.split:
        yield from _check_split(config, config.split, edge)
    if (
        has_per_input_file_token(config.path)
        and edge.sources
        and not any(source_info.has_many_files for source_info in edge.sources)
    ):
        yield SOURCE_FILE_TOKEN_WITH_ONE_PATH.create_diagnostic(config.path.span)
    if config.format_spec.supports_joined_values and not config.has_errors and not schema.is_incomplete:
        yield from _check_array_columns(config, schema, edge)


def check_sort_under_correlation(config: SinkConfig, schema: FileSchema, edge: EdgeInfo) -> Iterator[Diagnostic]:
    """For each sink of a pipeline in which any source has a `correlation_key`."""
    if config.has_errors or edge.schema.is_incomplete:
        return
    input_name_by_output = map_output_to_input_columns(config, edge)
    rounded_names = {column.name for column in schema.columns if column.scale is not None}
    for sort_key in config.sort_order:
        if input_name_by_output.get(sort_key.field) != sort_key.field or sort_key.field in rounded_names:
            yield SINK_SORT_UNDER_CORRELATION.create_diagnostic(sort_key.field.span)


def diagnose_undeclared_arrays(config: SinkConfig, schema: FileSchema, column_names: Sequence[str]) -> Diagnostic:
    """The warning for the output columns `column_names`, with a fix unless the schema is in another file."""
    column_by_name = {str(column.name): column for column in schema.columns}
    edits = [
        None
        if "multiple" in declared_column.yaml.entries
        else insert_entry(declared_column.yaml, "type", "multiple: true")
        for declared_column in map(column_by_name.get, column_names)
        if declared_column
    ]
    if missing_names := [name for name in column_names if name not in column_by_name]:
        schema_item_texts = [
            f"{{ name: {to_double_quoted(name)}, type: any, multiple: true }}" for name in missing_names
        ]
        edits.append(prepend_items(config.yaml, "schema", schema_item_texts, "path"))
    is_fixable = all(edit and edit.span.region is config.yaml.span.region for edit in edits)
    fixes = (
        [Fix(f"Declare {format_names(column_names)} as `multiple`", tuple(filter(None, edits)))] if is_fixable else []
    )
    detail = f"{format_names(column_names)} {'holds an array' if len(column_names) == 1 else 'hold arrays'}."
    return UNDECLARED_ARRAY.create_diagnostic(config.type.span, *fixes, detail=detail)


def _get_incoming_kind(config: SinkConfig, edge: EdgeInfo, output_name: str) -> Kind | None:
    column = edge.schema.get(map_output_to_input_columns(config, edge).get(output_name, ""))
    return column.type.kind if column else None


def _check_split(config: SinkConfig, split: FileSplit, edge: EdgeInfo) -> Iterator[Diagnostic]:
    if split.group_key:
        if _get_incoming_kind(config, edge, split.group_key) in (Kind.ARRAY, Kind.MAP):
            yield CONTAINER_GROUP_KEY.create_diagnostic(split.group_key.span)
    else:
        limit_by_key = {"max_records": split.max_records, "max_bytes": split.max_bytes}
        yield from (
            ZERO_SPLIT_LIMIT.create_diagnostic(split.get_value_span(name))
            for name, limit in limit_by_key.items()
            if limit == 0
        )


def _check_fixed_width_columns(config: SinkConfig, schema: FileSchema, edge: EdgeInfo) -> Iterator[Diagnostic]:
    group_fields = [field for column in schema.columns for field in column.fields or ()]
    for column in (column for column in (*schema.columns, *group_fields) if column.format):
        kinds = (column.type.kind, _get_incoming_kind(config, edge, column.name))
        if any(column.format != pattern for kind, pattern in FIXED_WIDTH_DATE_FORMAT_BY_KIND.items() if kind in kinds):
            yield FIXED_WIDTH_DATES.create_diagnostic(column.get_key_span("format"))
    for field in group_fields:
        if field.scale is not None and field.type.kind is Kind.DECIMAL:
            yield GROUP_FIELD_SCALE.create_diagnostic(field.get_key_span("scale"))


def _check_array_columns(config: SinkConfig, schema: FileSchema, edge: EdgeInfo) -> Iterator[Diagnostic]:
    array_column_names = {
        column.name for column in edge.schema if column.type.kind is Kind.ARRAY and not column.multiple
    }
    if not array_column_names:
        return
    multi_value_column_names = get_multi_value_column_names(config, schema, edge)
    input_name_by_output = map_output_to_input_columns(config, edge)
    if undeclared_array_names := [
        name
        for name, input_name in input_name_by_output.items()
        if input_name in array_column_names and name not in multi_value_column_names
    ]:
        yield diagnose_undeclared_arrays(config, schema, undeclared_array_names)
