"""Actions that prepare documents for a model, and cluster its embeddings."""

from collections.abc import Iterator

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.jobs.actions.base import JobAction, ParsingAction
from clinker_engine.jobs.effects import FieldEffect, RemoveEffect, create_read_effect, create_write_effect
from clinker_engine.jobs.field_names import RAW_FIELD
from clinker_engine.jobs.optional_libraries import (
    PYPDF_LIBRARY,
    PYTHON_DOCX_LIBRARY,
    REGEX_LIBRARY,
    SCIKIT_LEARN_LIBRARY,
    SENTENCEX_LIBRARY,
    TOKENIZERS_LIBRARY,
    OptionalLibrary,
)
from clinker_engine.jobs.value_shapes import FIELD_NAME_SHAPE, FILE_PATH_SHAPE, OUTPUT_FIELD_SHAPE, create_choice_shape
from clinker_engine.shapes import BOOLEAN, TEXT, IntegerShape, key
from clinker_engine.shapes.rules import INVALID_VALUE

DEFAULT_CHUNK_SIZE_BY_MODE = {"characters": 1000, "tokens": 200, "sentences": 5}


class TextExtractionAction(ParsingAction):
    stage = None

    input_field = key(
        FIELD_NAME_SHAPE, "The field that holds the document, in base64.", default=RAW_FIELD, name="input-field"
    )
    output_field = key(OUTPUT_FIELD_SHAPE, "The field to write the text to.", default="text", name="output-field")
    remove = key(BOOLEAN, "Remove the input field once it is read.", default=True)

    def get_output_effects(self) -> Iterator[FieldEffect]:
        yield create_write_effect(self.output_field, self.diagnostic_span, "string")


class PdfTextAction(TextExtractionAction):
    """Extracts the text of a PDF. Pages are separated by a blank line."""

    @property
    def required_library(self) -> OptionalLibrary:
        return PYPDF_LIBRARY


class DocxToTextAction(TextExtractionAction):
    """Extracts the visible text of a Word document, with one line for each paragraph and each table row."""

    @property
    def required_library(self) -> OptionalLibrary:
        return PYTHON_DOCX_LIBRARY


class ChunkAction(JobAction):
    """Splits text into chunks."""

    input_field = key(
        FIELD_NAME_SHAPE, "The field that holds a string or an array of strings.", default="text", name="input-field"
    )
    output_field = key(OUTPUT_FIELD_SHAPE, "The field to write the chunks to.", default="chunks", name="output-field")
    mode = key(
        create_choice_shape(list(DEFAULT_CHUNK_SIZE_BY_MODE)), "The unit of `size` and `overlap`.", default="characters"
    )
    size = key(IntegerShape(1), "The chunk size. By default 1000 characters, 200 tokens or 5 sentences.", default=None)
    overlap = key(IntegerShape(), "How many units a chunk repeats from the previous chunk.", default=0)
    output = key(
        create_choice_shape(
            {
                "array": "Write all chunks as one array.",
                "events": "Emit one event for each chunk, without the input field.",
            }
        ),
        "How the chunks are output.",
        default="array",
    )
    locale = key(TEXT, "The language of the text, used to detect sentence boundaries.", default="en")
    metadata_field = key(
        OUTPUT_FIELD_SHAPE, "The field to write each chunk's index and offsets to.", default=None, name="metadata-field"
    )

    @property
    def chunk_size(self) -> int:
        return self.size or DEFAULT_CHUNK_SIZE_BY_MODE[self.mode]

    @property
    def required_library(self) -> OptionalLibrary | None:
        return {"tokens": REGEX_LIBRARY, "sentences": SENTENCEX_LIBRARY}.get(self.mode)

    def check(self) -> Iterator[Diagnostic]:
        if self.overlap >= self.chunk_size:
            yield INVALID_VALUE.create_diagnostic(
                self.get_value_span("overlap"), f"`overlap` must be less than the chunk size, {self.chunk_size}."
            )

    def get_own_effects(self) -> Iterator[FieldEffect]:
        yield (input_read := create_read_effect(self.input_field, self.diagnostic_span))
        emits_events = self.output == "events"
        if emits_events:
            yield RemoveEffect(input_read.name, self.output.span)
        yield create_write_effect(self.output_field, self.diagnostic_span, "string" if emits_events else "array")
        if self.metadata_field:
            yield create_write_effect(self.metadata_field, self.diagnostic_span, "object" if emits_events else "array")


class TokenizeAction(JobAction):
    """Splits text into tokens."""

    input_field = key(
        FIELD_NAME_SHAPE, "The field that holds a string or an array of strings.", default="chunks", name="input-field"
    )
    output_field = key(
        OUTPUT_FIELD_SHAPE,
        "The field to write the tokens to: one array for each input string.",
        default="tokens",
        name="output-field",
    )
    count_field = key(
        OUTPUT_FIELD_SHAPE, "The field to write the number of tokens to.", default=None, name="count-field"
    )
    tokenizer_file = key(
        FILE_PATH_SHAPE,
        "A Hugging Face `tokenizer.json`. Without it, tokens are Unicode words and punctuation.",
        default=None,
        name="tokenizer-file",
    )

    @property
    def required_library(self) -> OptionalLibrary:
        return TOKENIZERS_LIBRARY if self.tokenizer_file else REGEX_LIBRARY

    def get_own_effects(self) -> Iterator[FieldEffect]:
        yield create_read_effect(self.input_field, self.diagnostic_span)
        yield create_write_effect(self.output_field, self.diagnostic_span, "array")
        if self.count_field:
            yield create_write_effect(self.count_field, self.diagnostic_span, "number")


class ClusterAction(JobAction):
    """Clusters events by the direction of a vector. Events are output after the last one has been read."""

    input_field = key(FIELD_NAME_SHAPE, "The field that holds the vector.", default="vector", name="input-field")
    output_field = key(
        OUTPUT_FIELD_SHAPE,
        "The field to write the cluster id to, counted from 0.",
        default="cluster_id",
        name="output-field",
    )
    clusters = key(
        IntegerShape(1),
        "The number of clusters. By default, the number from 2 to 12 with the best silhouette score.",
        default=None,
    )

    @property
    def required_library(self) -> OptionalLibrary:
        return SCIKIT_LEARN_LIBRARY

    def get_own_effects(self) -> Iterator[FieldEffect]:
        yield create_read_effect(self.input_field, self.diagnostic_span)
        yield create_write_effect(self.output_field, self.diagnostic_span, "number")
