"""The readers and the encoders of the message formats."""

from clinker_engine.runtime.formats.codec import FormatCodec
from clinker_engine.runtime.formats.edi.edifact_reader import EdifactReader
from clinker_engine.runtime.formats.edi.edifact_writer import EdifactEncoder
from clinker_engine.runtime.formats.edi.hl7_reader import Hl7Reader
from clinker_engine.runtime.formats.edi.hl7_writer import Hl7Encoder
from clinker_engine.runtime.formats.edi.swift_reader import SwiftReader
from clinker_engine.runtime.formats.edi.swift_writer import SwiftEncoder
from clinker_engine.runtime.formats.edi.x12_reader import X12Reader
from clinker_engine.runtime.formats.edi.x12_writer import X12Encoder
from clinker_engine.runtime.formats.reading.conversion_rules import ConversionRules

_BLOCK_BYTES = 2 * 1024**2

X12_CODEC = FormatCodec(X12Reader, ConversionRules(), X12Encoder, _BLOCK_BYTES)
EDIFACT_CODEC = FormatCodec(EdifactReader, ConversionRules(), EdifactEncoder, _BLOCK_BYTES)
HL7_CODEC = FormatCodec(Hl7Reader, ConversionRules(), Hl7Encoder, _BLOCK_BYTES)
SWIFT_CODEC = FormatCodec(SwiftReader, ConversionRules(), SwiftEncoder, _BLOCK_BYTES)
