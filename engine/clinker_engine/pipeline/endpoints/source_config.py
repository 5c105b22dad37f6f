"""The `config:` of a source, with one subclass for each format."""

from typing import ClassVar

from clinker_engine.pipeline.endpoints import read_options, rules
from clinker_engine.pipeline.endpoints.columns import SCHEMA_SHAPE
from clinker_engine.pipeline.endpoints.formats import FORMAT_NAME_SHAPE, FormatSpec, get_format_spec
from clinker_engine.pipeline.endpoints.sort_order import SOURCE_SORT_ORDER_SHAPE
from clinker_engine.pipeline.endpoints.transport import TRANSPORT_SHAPE, FileSelection, RestTransport
from clinker_engine.pipeline.endpoints.value_shapes import FILE_SIZE_SHAPE, TIME_OR_AGE_SHAPE, ShorthandShape
from clinker_engine.shapes import (
    BOOLEAN,
    DURATION_SHAPE,
    TEXT,
    AnyValue,
    ChoiceShape,
    IntegerShape,
    ListOf,
    Record,
    ReferenceKind,
    RejectedKey,
    Struct,
    TextShape,
    Variant,
    key,
    optional,
)
from clinker_engine.shapes.rules import IGNORED_KEY

FILE_SELECTOR_KEYS = ("path", "glob", "regex", "paths")
SOURCE_COLUMN_NAME_SHAPE = TextShape(ReferenceKind.SOURCE_COLUMN)


class WatermarkConfig(Record):
    column = key(SOURCE_COLUMN_NAME_SHAPE, "The `date` or `date_time` column that has each event's time.")
    delay = key(DURATION_SHAPE, "The maximum delay of an event that arrives out of order.", default=0)
    idle_timeout = key(DURATION_SHAPE, "How long an idle source can delay the closing of time windows.", default=None)


class OnUnmapped(Record):
    unknown_key_rule = IGNORED_KEY

    mode = key(
        ChoiceShape(
            {
                "auto_widen": "Pass them to the sinks. CXL cannot read them.",
                "drop": "Drop them.",
                "reject": "Stop the run.",
            }
        ),
        "What happens to fields that the schema does not declare.",
    )


class RowSplit(Record):
    field = key(TEXT, "The repeated field, by its dotted name in the file.")
    keep_empty = key(BOOLEAN, "Whether a record with no such element still gives a row.", default=True)
    mode = key(
        ChoiceShape(
            {"extract": "Without the split field's name as a prefix.", "split": "With their full dotted names."}
        ),
        "How the element's own fields are named.",
        default="extract",
    )
    position_column = key(TEXT, "A column that gets each element's position, counted from 1.", default=None)


class ValueSplit(Record):
    field = key(SOURCE_COLUMN_NAME_SHAPE, "A `multiple: true` column, by its name in the file.")
    delimiter = key(TEXT, "The text between the values.", default=";")
    escape = key(TEXT, "A character that makes the next one literal.", default=None)
    json = key(BOOLEAN, "Whether the cell contains a JSON array instead of delimited values.", default=False)


class SourceConfig(Record):
    unknown_key_rule = IGNORED_KEY
    rejected_keys: ClassVar = {
        "array_paths": RejectedKey(
            rules.OBSOLETE_ARRAY_PATHS, "Use `split_to_rows`, `split_values` or `multiple: true`."
        ),
    }

    name = key(TEXT, "A label for the source, usually the node's name.")
    type = key(FORMAT_NAME_SHAPE, "The format of the data.")
    path = key(TextShape(ReferenceKind.FILE), "The file to read, relative to the pipeline's directory.", default=None)
    schema = key(SCHEMA_SHAPE, "The columns and their types, or the path of a `.schema.yaml` file that lists them.")
    glob = key(TEXT, "A pattern for the files to read, such as `data/*.csv`.", default=None)
    regex = key(TEXT, "A regular expression to find in the path of each file to read.", default=None)
    paths = key(ListOf(TextShape(ReferenceKind.FILE)), "The files to read.", default=None)
    resource = key(
        TextShape(ReferenceKind.RESOURCE_SLOT),
        "In a composition: the resource slot to read, instead of a path.",
        default=None,
    )
    exclude = optional(ListOf(TEXT), "Patterns for the names or paths of files to skip.")
    modified_after = key(
        TIME_OR_AGE_SHAPE, "Read only files modified after this time, or newer than this age.", default=None
    )
    modified_before = key(
        TIME_OR_AGE_SHAPE, "Read only files modified before this time, or older than this age.", default=None
    )
    min_size = key(FILE_SIZE_SHAPE, "Read only files of at least this size.", default=None)
    max_size = key(FILE_SIZE_SHAPE, "Read only files of at most this size.", default=None)
    files = optional(Struct(FileSelection), "Which of the matching files are read, and in what order.")
    transport = key(
        TRANSPORT_SHAPE, "Where the data comes from: `file`, or a mapping with `kind: rest`.", default="file"
    )
    on_unmapped = key(
        Struct(OnUnmapped), "What happens to undeclared fields. By default they pass to the sinks.", default=None
    )
    sort_order = optional(SOURCE_SORT_ORDER_SHAPE, "The expected order of the rows in each file.")
    on_unsorted = key(
        ChoiceShape({"warn": "Sort it, with a warning.", "error": "Stop the run."}),
        "What happens to a file that is not in its `sort_order`.",
        default="warn",
    )
    watermark = key(Struct(WatermarkConfig), "The event time that time windows use.", default=None)
    correlation_key = optional(
        ListOf(SOURCE_COLUMN_NAME_SHAPE, allows_scalar=True, non_empty=True),
        "Rows that share these columns' values fail together.",
    )
    dlq_granularity = key(
        ChoiceShape({"record": "Only the row.", "document": "Every row of its file."}),
        "What becomes a dead letter when a row fails.",
        default="record",
    )
    split_to_rows = optional(
        ListOf(ShorthandShape(RowSplit)), "JSON and XML: repeated fields to expand into one row per element."
    )
    max_output_rows_per_input = key(
        IntegerShape(), "The maximum number of rows that `split_to_rows` makes of one record. 0 is no limit.", default=0
    )
    split_values = optional(ListOf(ShorthandShape(ValueSplit)), "Fields to split at a delimiter into several values.")
    envelope = key(Struct(read_options.DocumentEnvelope), "The headers and trailers that `$doc` reads.", default=None)
    notes = key(AnyValue(), "Free-form notes, which the engine ignores.", default=None, name="_notes")

    @property
    def format_spec(self) -> FormatSpec:
        return get_format_spec(self.type)

    @property
    def is_rest(self) -> bool:
        return isinstance(self.transport, RestTransport)

    @property
    def unmapped_mode(self) -> str:
        return self.on_unmapped.mode if self.on_unmapped else "auto_widen"


class CsvSourceConfig(SourceConfig):
    options = optional(Struct(read_options.CsvReadOptions), "How the CSV is read.")


class JsonSourceConfig(SourceConfig):
    options = optional(Struct(read_options.JsonReadOptions), "How the JSON is read.")


class XmlSourceConfig(SourceConfig):
    options = optional(Struct(read_options.XmlReadOptions), "How the XML is read.")


class FixedWidthSourceConfig(SourceConfig):
    options = optional(Struct(read_options.FixedWidthReadOptions), "How the lines are read.")


class EdifactSourceConfig(SourceConfig):
    options = optional(Struct(read_options.EdifactReadOptions), "How the interchange is read.")


class X12SourceConfig(SourceConfig):
    options = optional(Struct(read_options.X12ReadOptions), "How the interchange is read.")


class Hl7SourceConfig(SourceConfig):
    options = optional(Struct(read_options.Hl7ReadOptions), "How the messages are read.")


class SwiftSourceConfig(SourceConfig):
    options = optional(Struct(read_options.SwiftReadOptions), "How the messages are read.")


SOURCE_CONFIG_SHAPE = Variant(
    SourceConfig,
    "type",
    {
        "csv": CsvSourceConfig,
        "json": JsonSourceConfig,
        "xml": XmlSourceConfig,
        "fixed_width": FixedWidthSourceConfig,
        "edifact": EdifactSourceConfig,
        "x12": X12SourceConfig,
        "hl7": Hl7SourceConfig,
        "swift": SwiftSourceConfig,
    },
)
