"""The `options:` of each sink format."""

from collections.abc import Iterator

from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.endpoints.encodings import ENCODING_SHAPE
from clinker_engine.pipeline.endpoints.value_shapes import ASCII_CHARACTER_SHAPE, LINE_SEPARATOR_SHAPE
from clinker_engine.shapes import BOOLEAN, TEXT, ChoiceShape, ListOf, Record, SpannedString, Struct, key

SEGMENT_ELEMENTS_SHAPE = ListOf(TEXT)
FIXED_WIDTH_DATE_FORMAT_BY_KIND = {Kind.DATE: "%Y%m%d", Kind.DATE_TIME: "%Y%m%d%H%M%S"}
"""For a fixed-width column with no `format`."""


class OutputEnvelope(Record):
    header_from_doc = key(TEXT, "The `$doc` section written before each document's rows.", default=None)
    footer_from_doc = key(TEXT, "The `$doc` section written after each document's rows.", default=None)
    footer_record_count_field = key(TEXT, "A field added to the footer, with the number of rows.", default=None)


class EnvelopeWriteOptions(Record):
    envelope = key(Struct(OutputEnvelope), "What `reconstruct_envelope` writes around each document.", default=None)


class CsvWriteOptions(EnvelopeWriteOptions):
    delimiter = key(ASCII_CHARACTER_SHAPE, "The field delimiter.", default=",")
    encoding = key(
        ENCODING_SHAPE,
        "The file's character encoding. A character that it cannot encode stops the run.",
        default="utf-8",
    )


class JsonWriteOptions(EnvelopeWriteOptions):
    format = key(
        ChoiceShape(
            {"array": "One array of objects.", "ndjson": "One object per line."},
            corrections={"jsonl": "ndjson", "lines": "ndjson"},
        ),
        "The file's layout.",
        default="array",
    )
    pretty = key(BOOLEAN, "Whether the objects of an array are indented over several lines.", default=False)


class XmlWriteOptions(EnvelopeWriteOptions):
    root_element = key(TEXT, "The element around all rows.", default="Root")
    record_element = key(TEXT, "The element for each row.", default="Record")
    attribute_prefix = key(TEXT, "A column whose name starts with this is written as an attribute.", default="@")


class FixedWidthWriteOptions(EnvelopeWriteOptions):
    line_separator = key(LINE_SEPARATOR_SHAPE, "The record terminator.", default="lf")


class SegmentWriteOptions(Record):
    segment_newline = key(BOOLEAN, "Whether a line break follows each segment.", default=True)


class InterchangeWriteOptions(SegmentWriteOptions):
    interchange = key(SEGMENT_ELEMENTS_SHAPE, "The elements of the interchange header.", default=None)
    interchange_from_doc = key(TEXT, "The `$doc` section to copy the interchange header from.", default=None)


class EdifactWriteOptions(InterchangeWriteOptions):
    message_type = key(TEXT, "The `UNH` message type for rows with no `msg_type`.", default=None)
    write_una = key(BOOLEAN, "Whether the file opens with a `UNA` segment.", default=False)


class X12WriteOptions(InterchangeWriteOptions):
    group_header = key(SEGMENT_ELEMENTS_SHAPE, "The elements of each `GS` header.", default=None)
    set_type = key(TEXT, "The `ST` set type for rows with no `set_type`.", default=None)
    encoding = key(ENCODING_SHAPE, "The file's character encoding.", default="utf-8")


class Hl7WriteOptions(SegmentWriteOptions):
    file_header = key(SEGMENT_ELEMENTS_SHAPE, "The fields of an `FHS` header around the file.", default=None)
    file_header_from_doc = key(TEXT, "The `$doc` section to copy the `FHS` header from.", default=None)
    batch_header = key(SEGMENT_ELEMENTS_SHAPE, "The fields of a `BHS` header around the messages.", default=None)


class SwiftWriteOptions(Record):
    basic_header = key(TEXT, "The text of block 1.", default=None)
    basic_header_from_doc = key(TEXT, "The `$doc` section to copy block 1 from.", default=None)
    app_header = key(TEXT, "The text of block 2.", default=None)
    app_header_from_doc = key(TEXT, "The `$doc` section to copy block 2 from.", default=None)
    user_header = key(TEXT, "The text of block 3.", default=None)
    user_header_from_doc = key(TEXT, "The `$doc` section to copy block 3 from.", default=None)
    trailer = key(TEXT, "The text of block 5.", default=None)
    trailer_from_doc = key(TEXT, "The `$doc` section to copy block 5 from.", default=None)


def iter_doc_section_references(sink_config: Record) -> Iterator[SpannedString]:
    """The `$doc` section that each `_from_doc` option of a sink names."""
    options = getattr(sink_config, "options", Record())
    for record in filter(None, (options, getattr(options, "envelope", None))):
        yield from filter(None, (getattr(record, name) for name in record.keys if name.endswith("_from_doc")))
