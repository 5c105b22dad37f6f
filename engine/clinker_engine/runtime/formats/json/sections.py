"""Extracts the `$doc` sections of a JSON file."""

from collections.abc import Mapping

from clinker_engine.base.json_values import get_nested_value, parse_json_pointer
from clinker_engine.pipeline.endpoints.document_differences import DOCUMENT_FIELD_INDEX
from clinker_engine.pipeline.endpoints.read_options import EnvelopeSection
from clinker_engine.runtime.diagnostics import report_difference
from clinker_engine.runtime.formats.json.scanner import JsonScanner
from clinker_engine.runtime.formats.reading.data_file import DataFile
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration

_ABSENT_VALUE = object()


def extract_json_sections(
    file: DataFile, sections: Mapping[str, EnvelopeSection], _: SourceDeclaration
) -> dict[str, Mapping[str, object]]:
    path_by_section = {
        name: parse_json_pointer(section.extract.json_pointer or "") for name, section in sections.items()
    }
    field_paths = [
        (*path_by_section[name], str(field)) for name, section in sections.items() for field in section.fields or [""]
    ]
    root_value = JsonScanner(file).read_pruned_value(field_paths)
    extracted_sections: dict[str, Mapping[str, object]] = {}
    for name, path in path_by_section.items():
        if isinstance(value := get_nested_value(root_value, path, _ABSENT_VALUE), dict):
            extracted_sections[name] = value
            _report_container_fields(sections[name], value)
        elif value is not _ABSENT_VALUE:
            pointer = sections[name].extract.json_pointer
            message = f"The section `{name}` must be an object, but the value at `{pointer}` is not."
            raise file.create_error(message, span=sections[name].get_key_span("extract"))
    return extracted_sections


def _report_container_fields(section: EnvelopeSection, fields: Mapping[str, object]) -> None:
    for field_name in section.fields:
        if isinstance(value := fields.get(field_name), list | dict):
            detail = f"`{field_name}` is an {'array' if isinstance(value, list) else 'object'}."
            report_difference(DOCUMENT_FIELD_INDEX, section.get_key_span("fields"), detail=detail)
