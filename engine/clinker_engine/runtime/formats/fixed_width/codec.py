"""The reader, conversion rules and encoder of the `fixed_width` format."""

from clinker_engine.pipeline.endpoints.sink_config import FixedWidthSinkConfig
from clinker_engine.pipeline.endpoints.source_config import FixedWidthSourceConfig
from clinker_engine.runtime.formats.codec import FormatCodec, FormatReader
from clinker_engine.runtime.formats.fixed_width.conversion import FixedWidthConversionRules
from clinker_engine.runtime.formats.fixed_width.reader import FixedWidthReader
from clinker_engine.runtime.formats.fixed_width.writer import FixedWidthEncoder
from clinker_engine.runtime.formats.multi_record.fixed_width import MultiRecordFixedWidthReader
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.formats.writing.encoder import EncoderContext


def _create_reader(declaration: SourceDeclaration) -> FormatReader:
    assert isinstance(declaration.config, FixedWidthSourceConfig)
    if declaration.multi_record_schema:
        return MultiRecordFixedWidthReader(declaration.config.options, declaration, declaration.multi_record_schema)
    return FixedWidthReader(declaration.config.options, declaration)


def _create_encoder(context: EncoderContext) -> FixedWidthEncoder:
    assert isinstance(context.config, FixedWidthSinkConfig)
    return FixedWidthEncoder(context.config, context.schema.columns, context.truncation_counts)


FIXED_WIDTH_CODEC = FormatCodec(_create_reader, FixedWidthConversionRules(), _create_encoder)
