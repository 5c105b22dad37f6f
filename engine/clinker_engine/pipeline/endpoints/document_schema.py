"""The type of `$doc` on a source's rows, and the checks of `envelope:`."""

from collections.abc import Iterator, Mapping

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.cxl.environment import DocumentSchema
from clinker_engine.cxl.types import STRING, UNKNOWN, Kind, Type
from clinker_engine.pipeline.endpoints import rules
from clinker_engine.pipeline.endpoints.document_differences import NESTED_SECTIONS, TRAILER_SECTION
from clinker_engine.pipeline.endpoints.formats import get_format_spec
from clinker_engine.pipeline.endpoints.read_options import SectionExtract
from clinker_engine.pipeline.endpoints.schemas import FileSchema, get_element_names
from clinker_engine.pipeline.endpoints.source_config import Hl7SourceConfig, SourceConfig, X12SourceConfig
from clinker_engine.shapes import SpannedString
from clinker_engine.shapes.rules import INVALID_VALUE

FieldTypesBySection = dict[str, Mapping[str, Type] | None]


def get_document_schema(source_name: str, config: SourceConfig, schema: FileSchema) -> DocumentSchema | None:
    """The sections of the source's `$doc`, or None if uses of `$doc` are not checked."""
    if config.has_errors or schema.is_incomplete:
        return None
    if config.is_rest:
        return DocumentSchema(source_name, {}, rules.DOCUMENT_ON_REST_SOURCE)
    sections = config.envelope.sections if config.envelope else {}
    declared_sections: FieldTypesBySection = {
        str(section_name): _get_field_types(section.fields) for section_name, section in sections.items()
    }
    if config.format_spec.extractable_header_segment:
        return DocumentSchema(
            source_name, _get_implicit_sections(config) | declared_sections, rules.UNKNOWN_ENVELOPE_LEVEL
        )
    if config.format_spec.has_nested_records or schema.multi_record_schema:
        return DocumentSchema(source_name, declared_sections, rules.UNDECLARED_SECTION)
    return None


def _get_field_types(type_name_by_field: Mapping[SpannedString, SpannedString]) -> dict[str, Type]:
    return {
        str(name): Type(Kind(type_name)) if type_name else UNKNOWN for name, type_name in type_name_by_field.items()
    }


def _get_implicit_sections(config: SourceConfig) -> FieldTypesBySection:
    if isinstance(config, Hl7SourceConfig):
        type_by_field = dict.fromkeys(get_element_names("f", config.options.max_fields), STRING)
        return {"batch": type_by_field, "transaction_set": type_by_field}
    if not isinstance(config, X12SourceConfig):
        return {}
    options = config.options
    type_by_element = dict.fromkeys(get_element_names("e", options.max_elements), STRING)
    levels = ("functional_group", options.group_section), ("transaction_set", options.set_section)
    return dict(
        (str(level.name), _get_field_types(level.fields)) if level else (default_name, type_by_element)
        for default_name, level in levels
    )


def check_envelope(config: SourceConfig, schema: FileSchema) -> Iterator[Diagnostic]:
    if config.envelope is None:
        return
    if config.is_rest:
        yield rules.DOCUMENT_ON_REST_SOURCE.create_diagnostic(
            config.get_key_span("envelope"), "A REST source has no document, so it cannot have an `envelope`."
        )
    elif config.format_spec.discriminator_key and not schema.multi_record_schema:
        if not schema.is_incomplete:
            message = "`envelope` needs a multi-record schema. Declare `discriminator` and `records` under `schema`."
            yield rules.ENVELOPE_ON_FLAT_FILE.create_diagnostic(config.get_key_span("envelope"), message)
    else:
        sections = config.envelope.sections.values()
        extracts = [
            section.extract for section in sections if not section.has_errors and section.has_valid_value("extract")
        ]
        for extract in extracts:
            yield from _check_extract(config.type, extract, schema)
        yield from _check_section_nesting(extracts)


def _check_section_nesting(extracts: list[SectionExtract]) -> Iterator[Diagnostic]:
    paths = [path for extract in extracts for path in (extract.json_pointer, extract.xml_path) if path is not None]
    segments_by_path = {path: tuple(filter(None, path.split("/"))) for path in paths}
    for path, segments in segments_by_path.items():
        if any(segments[:length] in segments_by_path.values() for length in range(len(segments))):
            yield NESTED_SECTIONS.create_diagnostic(path.span)


def _check_extract(format_name: str, extract: SectionExtract, schema: FileSchema) -> Iterator[Diagnostic]:
    declared_key = next(name for name in extract.keys if extract.has_valid_value(name))
    if header_segment := get_format_spec(format_name).extractable_header_segment:
        if extract.segment != header_segment:
            span = extract.segment.span if extract.segment else extract.get_key_span(declared_key)
            yield rules.INVALID_SECTION_SEGMENT.create_diagnostic(
                span, f"The only section that `{format_name}` can extract is `segment: {header_segment}`."
            )
    elif (expected_key := get_format_spec(format_name).extract_key or declared_key) != declared_key:
        yield INVALID_VALUE.create_diagnostic(
            extract.get_key_span(declared_key), f"A `{format_name}` source extracts a section with `{expected_key}`."
        )
    elif (tag := extract.record_type) and schema.multi_record_schema and not schema.is_incomplete:
        tags = [layout.tag for layout in schema.multi_record_schema.records]
        if tag not in tags:
            yield rules.INVALID_LAYOUT.diagnose_unknown_name(tag.span, f"No layout has the tag `{tag}`.", tag, tags)
        elif any(
            count_check.record == schema.multi_record_schema.records[tags.index(tag)].id
            for count_check in schema.multi_record_schema.structure
        ):
            yield TRAILER_SECTION.create_diagnostic(tag.span)
