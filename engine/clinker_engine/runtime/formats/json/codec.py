"""The reader, conversion rules and encoder of the `json` format."""

from clinker_engine.pipeline.endpoints.sink_config import JsonSinkConfig
from clinker_engine.pipeline.endpoints.source_config import JsonSourceConfig
from clinker_engine.runtime.formats.codec import FormatCodec
from clinker_engine.runtime.formats.json.conversion import JsonConversionRules
from clinker_engine.runtime.formats.json.reader import JsonReader
from clinker_engine.runtime.formats.json.sections import extract_json_sections
from clinker_engine.runtime.formats.json.writer import JsonEncoder
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.formats.writing.encoder import EncoderContext

_BLOCK_BYTES = 2 * 1024**2
"""JSON is decoded to Python objects, which take ten times the memory of their text."""


def _create_reader(declaration: SourceDeclaration) -> JsonReader:
    assert isinstance(declaration.config, JsonSourceConfig)
    return JsonReader(declaration.config.options, declaration)


def _create_encoder(context: EncoderContext) -> JsonEncoder:
    assert isinstance(context.config, JsonSinkConfig)
    return JsonEncoder(context.config)


JSON_CODEC = FormatCodec(_create_reader, JsonConversionRules(), _create_encoder, _BLOCK_BYTES, extract_json_sections)
