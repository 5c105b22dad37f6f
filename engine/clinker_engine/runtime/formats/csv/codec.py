"""The reader, conversion rules and encoder of the `csv` format."""

from clinker_engine.pipeline.endpoints.sink_config import CsvSinkConfig
from clinker_engine.pipeline.endpoints.source_config import CsvSourceConfig
from clinker_engine.runtime.formats.codec import FormatCodec, FormatReader
from clinker_engine.runtime.formats.csv.conversion import CsvConversionRules
from clinker_engine.runtime.formats.csv.reader import CsvReader
from clinker_engine.runtime.formats.csv.writer import CsvEncoder
from clinker_engine.runtime.formats.multi_record.csv import MultiRecordCsvReader
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.formats.writing.encoder import EncoderContext


def _create_reader(declaration: SourceDeclaration) -> FormatReader:
    assert isinstance(declaration.config, CsvSourceConfig)
    if declaration.multi_record_schema:
        return MultiRecordCsvReader(declaration.config.options, declaration, declaration.multi_record_schema)
    return CsvReader(declaration.config, declaration)


def _create_encoder(context: EncoderContext) -> CsvEncoder:
    assert isinstance(context.config, CsvSinkConfig)
    return CsvEncoder(
        context.config, context.declared_column_names, reports_late_columns=context.is_streamed_by_upstream
    )


CSV_CODEC = FormatCodec(_create_reader, CsvConversionRules(), _create_encoder, large_input_block_size_factor=2)
