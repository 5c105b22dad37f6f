"""Builds the `$doc` sections of a source's documents."""

from collections.abc import Collection, Mapping
from functools import lru_cache

import msgspec
import polars as pl

from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.endpoints.read_options import EnvelopeSection
from clinker_engine.pipeline.endpoints.sink import SinkNode
from clinker_engine.pipeline.endpoints.source_config import SourceConfig
from clinker_engine.pipeline.endpoints.write_options import iter_doc_section_references
from clinker_engine.pipeline.nodes.envelope import EnvelopeNode
from clinker_engine.pipeline.plan import ExecutionPlan
from clinker_engine.runtime import values
from clinker_engine.runtime.documents import DocumentTable, Section
from clinker_engine.runtime.formats.reading.data_file import quote_excerpt


class SectionError(Exception):
    """A section cannot be extracted. The caller adds the file and the line."""


class DocumentUsage:
    """What a run needs of a source's documents. By default nothing, so readers assign no ids."""

    def __init__(self, document_table: DocumentTable | None = None, section_names: Collection[str] = ()) -> None:
        self.document_table = document_table
        self.section_names = section_names

    def get_used_sections(self, config: SourceConfig) -> dict[str, EnvelopeSection]:
        """The sections of the source's `envelope` that are read."""
        sections = config.envelope.sections if config.envelope else {}
        return {str(name): section for name, section in sections.items() if name in self.section_names}


def find_document_usage(plan: ExecutionPlan, table: DocumentTable) -> DocumentUsage:
    section_names: set[str] = set()
    writes_envelopes = False
    for stage in plan.stages:
        node = stage.checked_node.node
        section_names.update(
            document_read.section
            for program in stage.checked_node.programs.values()
            for document_read in program.document_reads
        )
        if isinstance(node, SinkNode):
            section_names.update(map(str, iter_doc_section_references(node.config)))
            writes_envelopes |= node.config.format_spec.is_segmented or bool(node.config.reconstruct_envelope)
        writes_envelopes |= isinstance(node, EnvelopeNode)
    return DocumentUsage(table, section_names) if section_names or writes_envelopes else DocumentUsage()


def check_total_section_size(sections: Mapping[str, Section], max_bytes: int) -> None:
    """The size of a section is that of its fields as compact JSON."""
    total_bytes = 0
    for name, section in sections.items():
        total_bytes += len(msgspec.json.encode(section, enc_hook=str))
        if total_bytes > max_bytes:
            raise SectionError(
                f"With `{name}`, the sections take {total_bytes:,} bytes, but `max_index_bytes` is {max_bytes:,}."
                " Increase that under `options`, or declare fewer fields."
            )


def convert_section[Name: str](
    section_name: str, field_types: Mapping[Name, str], fields: Mapping[str, object]
) -> Section:
    """Converts `fields` to their declared types. An absent field is null, and an array or a map is kept as it is."""
    section = {}
    for field_name, type_name in field_types.items():
        try:
            section[str(field_name)] = _convert_value(fields.get(field_name), Kind(type_name))
        except ValueError as error:
            message = f"The field `{field_name}` of the section `{section_name}` is {quote_excerpt(str(error))}"
            raise SectionError(f"{message}, which is not of type `{type_name}`.") from None
    return section


def _convert_value(value: object, kind: Kind) -> values.Value:
    if value is None or (isinstance(value, str) and kind is Kind.STRING):
        return value
    if isinstance(value, list | dict):
        return value
    if isinstance(value, float) and kind is Kind.INT and value.is_integer():
        value = int(value)
    text = value if isinstance(value, str) else str(values.to_text(values.from_python([value]))[0])
    return text if kind is Kind.STRING else _parse_text(text.strip(), kind)


@lru_cache(maxsize=1024)
def _parse_text(text: str, kind: Kind) -> values.Value:
    if not text:
        return None
    if (value := values.to_python(values.parse_cells(pl.Series([text]), kind).values)[0]) is None:
        raise ValueError(text)
    return value
