"""The codec of each format. A format's package is imported when a pipeline first uses it."""

from collections.abc import Callable

from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.formats.codec import FormatCodec
from clinker_engine.shapes import SpannedString
lazy from clinker_engine.runtime.formats.csv.codec import CSV_CODEC
lazy from clinker_engine.runtime.formats.edi.codec import EDIFACT_CODEC, HL7_CODEC, SWIFT_CODEC, X12_CODEC
lazy from clinker_engine.runtime.formats.fixed_width.codec import FIXED_WIDTH_CODEC
lazy from clinker_engine.runtime.formats.json.codec import JSON_CODEC
lazy from clinker_engine.runtime.formats.xml.codec import XML_CODEC

CODEC_LOADER_BY_FORMAT: dict[str, Callable[[], FormatCodec]] = {
    "csv": lambda: CSV_CODEC,
    "json": lambda: JSON_CODEC,
    "xml": lambda: XML_CODEC,
    "fixed_width": lambda: FIXED_WIDTH_CODEC,
    "x12": lambda: X12_CODEC,
    "edifact": lambda: EDIFACT_CODEC,
    "hl7": lambda: HL7_CODEC,
    "swift": lambda: SWIFT_CODEC,
}


def get_codec(format_name: SpannedString) -> FormatCodec:
    if format_name not in CODEC_LOADER_BY_FORMAT:
        raise RunError(f"This engine cannot read or write `{format_name}`.", format_name.span)
    return CODEC_LOADER_BY_FORMAT[format_name]()
