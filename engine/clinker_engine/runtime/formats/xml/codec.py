"""The reader, conversion rules and encoder of the `xml` format."""

from clinker_engine.pipeline.endpoints.sink_config import XmlSinkConfig
from clinker_engine.pipeline.endpoints.source_config import XmlSourceConfig
from clinker_engine.runtime.formats.codec import FormatCodec
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.formats.writing.encoder import EncoderContext
from clinker_engine.runtime.formats.xml.conversion import XmlConversionRules
from clinker_engine.runtime.formats.xml.reader import XmlReader
from clinker_engine.runtime.formats.xml.sections import extract_xml_sections
from clinker_engine.runtime.formats.xml.writer import XmlEncoder


def _create_reader(declaration: SourceDeclaration) -> XmlReader:
    assert isinstance(declaration.config, XmlSourceConfig)
    return XmlReader(declaration.config.options, declaration)


def _create_encoder(context: EncoderContext) -> XmlEncoder:
    assert isinstance(context.config, XmlSinkConfig)
    return XmlEncoder(context.config)


XML_CODEC = FormatCodec(
    _create_reader, XmlConversionRules(), _create_encoder, extract_envelope_sections=extract_xml_sections
)
