"""The `config:` of a sink, with one subclass for each format."""

from typing import NamedTuple, Never, cast

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.span import Span
from clinker_engine.base.yaml.tree import YamlMapping, YamlNode, YamlSequence, get_diagnostic_span, has_syntax_error
from clinker_engine.pipeline.endpoints import rules, write_options
from clinker_engine.pipeline.endpoints.columns import SCHEMA_SHAPE
from clinker_engine.pipeline.endpoints.formats import FORMAT_NAME_SHAPE, FormatSpec, get_format_spec
from clinker_engine.pipeline.endpoints.sort_order import SINK_SORT_ORDER_SHAPE
from clinker_engine.pipeline.endpoints.value_shapes import ShorthandShape
from clinker_engine.pipeline.node import COLUMN_NAME_SHAPE
from clinker_engine.pipeline.settings import FANOUT_POLICY_SHAPE
from clinker_engine.shapes import (
    BOOLEAN,
    NO_ALTERNATIVE,
    TEXT,
    AnyValue,
    ChoiceShape,
    Either,
    IntegerShape,
    ListOf,
    MapOf,
    Record,
    ReferenceKind,
    Shape,
    SpannedString,
    Struct,
    TextShape,
    Variant,
    key,
    optional,
)
from clinker_engine.shapes.rules import IGNORED_KEY, INVALID_VALUE


class MappedColumn(NamedTuple):
    """For a `mapping` item that is a bare name, both fields are the same object."""

    output_name: SpannedString
    input_name: SpannedString


class MappingItemShape(Either[MappedColumn, Never, MappedColumn]):
    def __init__(self) -> None:
        name_shape = cast(Shape[MappedColumn], COLUMN_NAME_SHAPE)
        pair_shape = cast(Shape[MappedColumn], MapOf(COLUMN_NAME_SHAPE))
        super().__init__(scalar=name_shape, sequence=NO_ALTERNATIVE, mapping=pair_shape)

    def read(self, node: YamlNode, diagnostics: list[Diagnostic], diagnostic_span: Span) -> MappedColumn | None:
        value = cast(
            SpannedString | dict[SpannedString, SpannedString] | None, super().read(node, diagnostics, diagnostic_span)
        )
        if value is None:
            return None
        pairs = [(value, value)] if isinstance(value, SpannedString) else list(value.items())
        if len(pairs) == 1 and all(pairs[0]):
            return MappedColumn(*pairs[0])
        if not (
            diagnostics
            and diagnostics[-1].span.region is node.span.region
            and diagnostics[-1].span.start >= node.span.start
        ):
            diagnostics.append(
                INVALID_VALUE.create_diagnostic(
                    get_diagnostic_span(node), "A `mapping` item is a column name, or one `new_name: column` pair."
                )
            )
        return None


class ColumnMappingShape(ListOf[MappedColumn]):
    def read(
        self, node: YamlNode, diagnostics: list[Diagnostic], diagnostic_span: Span
    ) -> tuple[MappedColumn, ...] | None:
        if isinstance(node, YamlMapping) and node.entries:
            message = "`mapping` is a list. Write each column as an item: `- column` or `- new_name: column`."
        elif isinstance(node, YamlMapping) or (
            isinstance(node, YamlSequence) and not node.items and not has_syntax_error(node)
        ):
            message = "`mapping` is empty. To write all columns, remove the key."
        else:
            return super().read(node, diagnostics, diagnostic_span)
        diagnostics.append(rules.INVALID_MAPPING.create_diagnostic(diagnostic_span, message))
        return None


class FileSplit(Record):
    max_records = key(IntegerShape(), "The number of rows after which a new file starts.", default=None)
    max_bytes = key(IntegerShape(), "The file size in bytes after which a new file starts.", default=None)
    group_key = key(
        COLUMN_NAME_SHAPE, "An output column. Consecutive rows with the same value stay in one file.", default=None
    )
    naming = key(
        TEXT,
        "The template for the file names, with the tokens `{stem}`, `{ext}` and `{seq:WIDTH}`.",
        default="{stem}_{seq:04}.{ext}",
    )
    repeat_header = key(BOOLEAN, "Whether every CSV file has the header, or only the first.", default=True)
    oversize_group = key(
        ChoiceShape({"warn": "Continue, with a warning.", "error": "Stop the run.", "allow": "Continue."}),
        "What happens when a `group_key` group makes a file exceed the limit.",
        default="warn",
    )


class ValueJoin(Record):
    field = key(COLUMN_NAME_SHAPE, "The output column that holds an array.")
    delimiter = key(TEXT, "CSV: the separator between the values in a cell.", default=";")
    on_conflict = key(
        ChoiceShape(
            {
                "error": "The row fails.",
                "escape": "Write `escape` before the delimiter.",
                "encode_json": "Write every cell of the column as a JSON array.",
            }
        ),
        "CSV: what happens when a value contains the delimiter.",
        default="error",
    )
    escape = key(TEXT, "CSV: the character for `on_conflict: escape`.", default="\\")
    repeat_as = key(TEXT, "XML: the element for each value. By default the column's name.", default=None)
    wrap_in = key(TEXT, "XML: an element around all the values.", default=None)


class SinkConfig(Record):
    unknown_key_rule = IGNORED_KEY

    name = key(TEXT, "A label for the sink, usually the node's name.")
    type = key(FORMAT_NAME_SHAPE, "The format to write.")
    path = key(
        TextShape(ReferenceKind.FILE), "The file to write. It may hold tokens such as `{source_file}` or `{channel}`."
    )
    include_unmapped = key(BOOLEAN, "Whether to write columns that are neither emitted nor mapped.", default=True)
    include_header = key(BOOLEAN, "Whether a CSV file starts with the columns' names.", default=True)
    mapping = key(
        ColumnMappingShape(MappingItemShape()),
        "The leading output columns, in order: `column` or `new_name: column`.",
        default=None,
    )
    exclude = optional(ListOf(COLUMN_NAME_SHAPE), "Input columns to omit.")
    sort_order = optional(SINK_SORT_ORDER_SHAPE, "The order to write the rows in.")
    preserve_nulls = key(BOOLEAN, "Whether JSON and XML output includes null values.", default=False)
    include_correlation_keys = key(BOOLEAN, "Whether to write the `$ck.` columns of correlation keys.", default=False)
    schema = key(
        SCHEMA_SHAPE,
        "The fixed-width layout. In other formats, it declares `multiple` columns and the `scale` of decimals.",
        default=None,
    )
    split = key(Struct(FileSplit), "Splits the output into numbered files.", default=None)
    join_values = optional(ListOf(ShorthandShape(ValueJoin)), "CSV and XML: how array columns are written.")
    if_exists = key(
        ChoiceShape(
            {
                "overwrite": "Replace it.",
                "error": "Stop the run, unless `--force` is given.",
                "unique_suffix": "Write `name-1.csv`, `name-2.csv` and so on.",
            }
        ),
        "What happens when the file already exists.",
        default="overwrite",
    )
    unique_suffix_width = key(IntegerShape(), "The number of digits that a unique suffix is zero-padded to.", default=0)
    write_meta = key(
        BOOLEAN, "Whether a `.meta.json` file with run metadata is written beside each output.", default=False
    )
    reconstruct_envelope = key(
        BOOLEAN, "Whether the header and footer of `options.envelope` are written around each document.", default=False
    )
    correlation_fanout_policy = key(
        FANOUT_POLICY_SHAPE, "Which groups can reject a joined row. Neither engine applies this setting.", default=None
    )
    notes = key(AnyValue(), "Free-form notes, which the engine ignores.", default=None, name="_notes")

    @property
    def format_spec(self) -> FormatSpec:
        return get_format_spec(self.type)


class CsvSinkConfig(SinkConfig):
    options = optional(Struct(write_options.CsvWriteOptions), "How the CSV is written.")


class JsonSinkConfig(SinkConfig):
    options = optional(Struct(write_options.JsonWriteOptions), "How the JSON is written.")


class XmlSinkConfig(SinkConfig):
    options = optional(Struct(write_options.XmlWriteOptions), "How the XML is written.")


class FixedWidthSinkConfig(SinkConfig):
    options = optional(Struct(write_options.FixedWidthWriteOptions), "How the lines are written.")


class EdifactSinkConfig(SinkConfig):
    options = optional(Struct(write_options.EdifactWriteOptions), "How the interchange is written.")


class X12SinkConfig(SinkConfig):
    options = optional(Struct(write_options.X12WriteOptions), "How the interchange is written.")


class Hl7SinkConfig(SinkConfig):
    options = optional(Struct(write_options.Hl7WriteOptions), "How the messages are written.")


class SwiftSinkConfig(SinkConfig):
    options = optional(Struct(write_options.SwiftWriteOptions), "How the message is written.")


SINK_CONFIG_SHAPE = Variant(
    SinkConfig,
    "type",
    {
        "csv": CsvSinkConfig,
        "json": JsonSinkConfig,
        "xml": XmlSinkConfig,
        "fixed_width": FixedWidthSinkConfig,
        "edifact": EdifactSinkConfig,
        "x12": X12SinkConfig,
        "hl7": Hl7SinkConfig,
        "swift": SwiftSinkConfig,
    },
)
