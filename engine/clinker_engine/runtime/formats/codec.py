"""What each format implements for the runtime."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, Protocol

from clinker_engine.pipeline.endpoints.read_options import EnvelopeSection
from clinker_engine.runtime.formats.reading.conversion_rules import ConversionRules
from clinker_engine.runtime.formats.reading.data_file import BLOCK_BYTES, DataFile, RawBlock
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.formats.writing.encoder import EncoderContext, FormatEncoder

_MIN_BLOCK_BYTES = 16 * 1024
_ESTIMATED_ROW_BYTES = 128


type SectionExtractor = Callable[
    [DataFile, Mapping[str, EnvelopeSection], SourceDeclaration], Mapping[str, Mapping[str, object]]
]


class FormatReader(Protocol):
    def read(self, file: DataFile) -> Iterator[RawBlock]:
        """Called for each file of one source in turn."""


class FormatCodec(NamedTuple):
    create_reader: Callable[[SourceDeclaration], FormatReader]
    conversion_rules: ConversionRules
    create_encoder: Callable[[EncoderContext], FormatEncoder]
    block_bytes: int = BLOCK_BYTES
    extract_envelope_sections: SectionExtractor | None = None
    """Set if a file is one document, whose sections may follow its rows. It returns the raw fields of each section."""

    large_input_block_size_factor: int = 1
    """The factor by which a large input may exceed `block_bytes`, since each block has a fixed cost in every node."""

    def get_block_bytes(self, row_limit: int | None, may_scale: bool = False) -> int:
        """The window size in bytes. It is smaller if only the first `row_limit` rows are needed."""
        if row_limit is None:
            return self.block_bytes * (self.large_input_block_size_factor if may_scale else 1)
        return min(self.block_bytes, max(row_limit * _ESTIMATED_ROW_BYTES, _MIN_BLOCK_BYTES))
