"""The differences from upstream that the configuration of a source shows."""

from collections.abc import Iterator

from clinker_engine.base.compatibility import Difference
from clinker_engine.base.diagnostics import Diagnostic, Fix
from clinker_engine.cxl.types import NUMBER_KINDS, Kind
from clinker_engine.pipeline.endpoints.columns import ScalarColumn
from clinker_engine.pipeline.endpoints.data_differences import JSON_MAPS
from clinker_engine.pipeline.endpoints.encodings import check_encoding_portability
from clinker_engine.pipeline.endpoints.formats import FormatSpec
from clinker_engine.pipeline.endpoints.rest_differences import check_rest_differences
from clinker_engine.pipeline.endpoints.schemas import FileSchema
from clinker_engine.pipeline.endpoints.source_config import CsvSourceConfig, SourceConfig
from clinker_engine.pipeline.endpoints.transport import RestTransport
from clinker_engine.shapes import SpannedString

_KEYS_THAT_MAY_MATCH_NO_FILE = ("glob", "regex", "exclude", "modified_after", "modified_before", "min_size", "max_size")

MISMATCHED_CONFIG_NAME = Difference(
    "other-label",
    "A `config.name` that is not the node's name",
    local="It is only a label.",
    upstream="Upstream fails the run for such a source or sink.",
    rewrite="Give both the same name.",
)
HEADERLESS_COLUMNS = Difference(
    "headerless-columns",
    "A CSV source with `has_header: false`",
    local="Columns bind by position, unless the schema reads them as `col_0`, `col_1` and so on.",
    upstream="Upstream names the cells `col_0`, `col_1` and so on, and finds no column of any other name.",
    rewrite="Give each column its position, as in `source_name: col_0`.",
)
COLUMN_ATTRIBUTES_IGNORED_UPSTREAM = Difference(
    "column-attributes",
    "A column's `default`, `trim`, `enum` and `required`",
    local="""`default` fills an absent field, and `trim` trims CSV and JSON text. A value outside `enum`, or a null in a
    `required` column, fails like a value of the wrong type.""",
    upstream="Upstream ignores this key on a source's column.",
    rewrite="Use a transform, which works in both engines.",
)
ZERO_PADDING = Difference(
    "zero-padding",
    "A zero-padded number in a fixed-width source",
    local="The zeros are stripped from the left, unless `justify: left` says otherwise.",
    upstream="Upstream strips the padding from the right, so `00120` reads as 12.",
    rewrite="Remove `pad`: leading zeros are valid in a number.",
)
CSV_SOURCE_ON_NO_MATCH = Difference(
    "no-matching-csv",
    "`on_no_match` on a CSV source",
    local="`skip` and `warn` give no rows.",
    upstream="Upstream stops the run when no file of a CSV source matches, regardless of `on_no_match`.",
)
PATH_BASE_DIRECTORIES = Difference(
    "path-origins",
    "The base directory of relative paths",
    local="""The workspace root is the nearest directory with a `clinker.toml`. Paths of sinks, dead letters and
         schema files are relative to the pipeline's directory, never to the working directory.""",
    upstream="""Upstream never looks for a root above the pipeline's directory, and resolves sinks, dead letters and
            schema files from the working directory.""",
    rewrite="Run it from the pipeline's directory, or with `--base-dir`.",
)
REGEX_WITH_BARE_PIPELINE_NAME = Difference(
    "bare-pipeline-name",
    "A `regex` source, run by the pipeline's bare file name",
    local="It searches the pipeline's directory, and matches each path relative to that.",
    upstream="""Upstream matches no file with `regex` if it is run as `clinker run pipeline.yaml`. Otherwise each path
    starts with the pipeline's directory as it was given, such as `./`.""",
    rewrite="Use `glob`, or run it as `./pipeline.yaml`.",
)
PERCENT_ENCODED_DOTS = Difference(
    "encoded-dots",
    "`%2e%2e` or `%2E%2E` in the `path` of a source, a sink or a dead-letter file",
    local="It is part of the file's name.",
    upstream="Upstream takes `%2e%2e` for `..`, and rejects the path.",
    rewrite="Rename the file.",
)
EXCLUDE_PATTERN_WITH_DIRECTORY = Difference(
    "excluded-path",
    "An `exclude` pattern that starts with a directory",
    local="It matches the path from the pipeline's directory, with or without `./`.",
    upstream="""Upstream matches the path as its command line and the source spell it, so this pattern may exclude
    nothing.""",
    rewrite="Give only the file's name, or start the pattern with `*`.",
)
EMPTY_SCHEMA = Difference(
    "empty-schema",
    "A source with `schema: []`",
    local="Its fields pass to the sinks as undeclared fields.",
    upstream="Upstream drops every field of a source that declares no column.",
    rewrite="Declare at least one column.",
)
SPLIT_OF_ALIASED_COLUMN = Difference(
    "aliased-split",
    "`split_values` on a fixed-width column that has a `source_name`",
    local="The field is split.",
    upstream="Upstream does not split such a field, and gives an array of its whole text.",
    rewrite="Remove `source_name`, and give the column's `name` in `split_values`.",
)
ENDPOINT_ERRORS_REPORTED_BEFORE_RUN = Difference(
    "early-endpoint-errors",
    "Configuration errors in a source or a sink",
    local="""These are reported before a run: an invalid `glob` or `regex`, `take_first` with `take_last`, a layout
         that is missing or inconsistent, a multi-record column named `record_type`, a `delimiter` that is a line break
         or the `quote_char`, a file list that leaves the workspace, a section that the format cannot extract, and an
         output that is also an input. An error in a `sort_order` is not E003, which means a cycle.""",
    upstream="Upstream accepts most of these in `--dry-run`, and then fails every run or overwrites the input.",
)


def check_config_name(node_name: SpannedString, config_name: SpannedString) -> Iterator[Diagnostic]:
    if node_name.has_explicit_value and config_name.has_explicit_value and node_name != config_name:
        yield MISMATCHED_CONFIG_NAME.create_diagnostic(
            config_name.span, Fix(f"Change to `{node_name}`", (config_name.create_replacement(node_name),))
        )


def check_encoded_dots(path: SpannedString) -> Iterator[Diagnostic]:
    """Upstream accepts a mix of letter cases, such as `%2e%2E`."""
    if "%2e%2e" in path or "%2E%2E" in path:
        yield PERCENT_ENCODED_DOTS.create_diagnostic(path.span)


def check_source_differences(config: SourceConfig, schema: FileSchema) -> Iterator[Diagnostic]:
    yield from check_encoding_portability(config)
    if isinstance(config.transport, RestTransport):
        yield from check_rest_differences(config.transport)
    if config.regex:
        yield REGEX_WITH_BARE_PIPELINE_NAME.create_diagnostic(config.get_key_span("regex"))
    for pattern in config.exclude:
        if pattern.startswith("./") or ("/" in pattern and not pattern.startswith("*") and not config.glob):
            yield EXCLUDE_PATTERN_WITH_DIRECTORY.create_diagnostic(pattern.span)
    if config.path:
        yield from check_encoded_dots(config.path)
    if not schema.columns and not schema.is_incomplete and config.unmapped_mode == "auto_widen":
        yield EMPTY_SCHEMA.create_diagnostic(config.get_key_span("schema"))
    if isinstance(config, CsvSourceConfig):
        yield from _check_csv_options(config, schema)
    for column in schema.column_declarations:
        if config.format_spec.has_native_types and column.type.kind is Kind.MAP and not column.multiple:
            yield JSON_MAPS.create_diagnostic(column.get_value_span("type"))
        if len(column.yaml.entries) > len(("name", "type")):
            yield from _check_column_attributes(config.format_spec, column)
            for field in column.fields or ():
                yield from _check_column_attributes(config.format_spec, field)
            is_aliased = column.physical_name != column.name
            if config.format_spec.is_fixed_width and column.multiple and not column.is_repeating_group and is_aliased:
                yield SPLIT_OF_ALIASED_COLUMN.create_diagnostic(column.get_key_span("source_name"))


def _check_csv_options(config: CsvSourceConfig, schema: FileSchema) -> Iterator[Diagnostic]:
    has_named_columns = any(not column.physical_name.startswith("col_") for column in schema.columns)
    if has_named_columns and not config.options.has_header and not schema.multi_record_schema:
        yield HEADERLESS_COLUMNS.create_diagnostic(config.options.get_key_span("has_header"))
    if config.files.on_no_match != "error" and any(map(config.has_valid_value, _KEYS_THAT_MAY_MATCH_NO_FILE)):
        yield CSV_SOURCE_ON_NO_MATCH.create_diagnostic(config.files.on_no_match.span)


def _check_column_attributes(format_spec: FormatSpec, column: ScalarColumn) -> Iterator[Diagnostic]:
    has_effect_by_key = {
        "default": column.default is not None,
        "trim": column.trim and not format_spec.always_trims_text,
        "enum": column.enum,
        "required": column.required and (column.type.nullable or column.type.kind is Kind.ANY),
    }
    yield from (
        COLUMN_ATTRIBUTES_IGNORED_UPSTREAM.create_diagnostic(column.get_key_span(name))
        for name, has_effect in has_effect_by_key.items()
        if has_effect
    )
    if format_spec.is_fixed_width and column.pad == "0" and not column.justify and column.type.kind in NUMBER_KINDS:
        yield ZERO_PADDING.create_diagnostic(column.get_key_span("pad"))
