"""Writes the nodes and the test for each set of records, for `clinker init --from`."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from clinker_engine.base.source import SourceFile
from clinker_engine.base.yaml.edits import FlowMapping, YamlValue, format_yaml_value
from clinker_engine.cxl.syntax.tokens import is_cxl_name, to_cxl_name
from clinker_engine.pipeline.endpoints.inferred_column_names import assign_column_names, escape_substitutions
from clinker_engine.pipeline.endpoints.text_conversion import TextConversion
from clinker_engine.runtime.formats.file_structure import HeaderSection, ReadOptions, ValuePath
from clinker_engine.runtime.formats.inference import FileProfile

OUTPUT_DIRECTORY = "output"
_YAML_STYLE_SAMPLE = SourceFile(Path(), "- { key: value }")
_TEST_VALUE_BY_TYPE: dict[str, YamlValue] = {
    "string": "example",
    "int": 1,
    "float": 1.5,
    "decimal": "1.50",
    "bool": True,
}
_MAX_TEST_COLUMNS = 3


class NodeNames(NamedTuple):
    source: str
    cleaning_transform: str
    header_transform: str
    sink: str
    output_file_stem: str


class RecordSetNodes:
    """The source, the optional transform and the sink for one set of records."""

    def __init__(self, node_names: NodeNames, source_config: dict[str, YamlValue], profile: FileProfile) -> None:
        self._node_names = node_names
        self._source_config = source_config
        self.row_count = profile.row_count
        self._document_field_by_column: dict[str, str] = {}
        self._schema_entry_by_field = assign_column_names(profile.get_schema())
        self._conversion_by_column: dict[str, TextConversion] = {
            str(self._schema_entry_by_field[field_name]["name"]): conversion
            for field_name, conversion in profile.get_text_conversions().items()
            if field_name in self._schema_entry_by_field
        }

    def add_header(self, sections: Sequence[HeaderSection]) -> None:
        """Declares `sections` on the source, and adds a column for each of their fields."""
        section_names = _assign_unique_names([section.path[-1] if section.path else "header" for section in sections])
        section_by_name = dict(zip(section_names, sections, strict=True))
        declarations: dict[str, YamlValue] = {
            name: {"extract": self._build_extract(path), "fields": dict(type_by_field)}
            for name, (path, type_by_field) in section_by_name.items()
        }
        self._source_config["envelope"] = {"sections": declarations}
        fields = [f"{name}.{field}" for name, section in section_by_name.items() for field in section.type_by_field]
        record_columns = [str(entry["name"]) for entry in self._schema_entry_by_field.values()]
        entries = assign_column_names([{"name": field} for field in fields], record_columns)
        self._document_field_by_column = {str(entry["name"]): field for field, entry in entries.items()}

    def _build_extract(self, path: ValuePath) -> FlowMapping:
        pointer = escape_substitutions("".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path))
        return FlowMapping({"json_pointer" if self._source_config["type"] == "json" else "xml_path": pointer})

    def format_nodes(self) -> list[str]:
        """Only CSV has conversions, and only JSON and XML have a header."""
        names = self._node_names
        node_texts = [format_source(self._source_config, self._schema_entry_by_field.values())]
        statements = [conversion.format_statement(name) for name, conversion in self._conversion_by_column.items()]
        statements += (f"emit {name} = $doc.{field}" for name, field in self._document_field_by_column.items())
        sink_input = names.source
        if statements:
            sink_input = names.cleaning_transform if self._conversion_by_column else names.header_transform
            node_texts.append(
                _format_node("transform", sink_input, names.source, {"cxl": "\n".join(statements) + "\n"})
            )
        return [*node_texts, _format_node("sink", names.sink, sink_input, self._build_sink_config())]

    def _build_sink_config(self) -> dict[str, YamlValue]:
        path_stem = f"{OUTPUT_DIRECTORY}/{self._node_names.output_file_stem}"
        config: dict[str, YamlValue] = {"name": self._node_names.sink}
        if self._source_config["type"] == "csv":
            config |= {"type": "csv", "path": f"{path_stem}.csv"}
        else:  # A CSV file cannot hold the arrays and maps of a nested format.
            config |= {"type": "json", "path": f"{path_stem}.ndjson", "options": FlowMapping(format="ndjson")}
        mapping = [_build_mapping_item(field_name, entry) for field_name, entry in self._schema_entry_by_field.items()]
        if any(isinstance(item, dict) for item in mapping):
            config["mapping"] = [*mapping, *self._document_field_by_column]
        return config

    def build_test(self) -> dict[str, YamlValue]:
        input_row = FlowMapping({name: conversion.example for name, conversion in self._conversion_by_column.items()})
        expected_row = FlowMapping(
            {name: conversion.converted_example for name, conversion in self._conversion_by_column.items()}
        )
        for entry in () if self._conversion_by_column else self._schema_entry_by_field.values():
            type_name = entry["type"]["nullable"] if isinstance(entry["type"], dict) else entry["type"]
            if type_name in _TEST_VALUE_BY_TYPE and not entry.get("multiple") and len(input_row) < _MAX_TEST_COLUMNS:
                input_row[str(entry["name"])] = expected_row[str(entry["name"])] = _TEST_VALUE_BY_TYPE[str(type_name)]
        source_name, transform_name, _, sink_name, _ = self._node_names
        # The sink of a `mapping` has other column names, so only its row count is expected.
        expects_sink_row = (
            not self._conversion_by_column and expected_row and "mapping" not in self._build_sink_config()
        )
        expectations: dict[str, YamlValue] = {sink_name: FlowMapping(count=1)}
        if self._conversion_by_column or expects_sink_row:
            expectations = {sink_name if expects_sink_row else transform_name: {"rows": [expected_row]}}
        return {
            "name": "text is converted to its type" if self._conversion_by_column else f"a row reaches {sink_name}",
            "given": {source_name: {"rows": [input_row]}},
            "expect": expectations,
        }


def assign_node_names(output_stem: str, record_set_options: list[ReadOptions]) -> list[NodeNames]:
    if len(record_set_options) == 1:
        return [NodeNames("input", "cleaned", "with_header", "result", output_stem)]
    stems = _assign_unique_names([re.split("[./]", str(options["record_path"]))[-1] for options in record_set_options])
    return [
        NodeNames(f"{stem}_in", f"{stem}_cleaned", f"{stem}_with_header", f"{stem}_out", f"{output_stem}_{stem}")
        for stem in stems
    ]


def _assign_unique_names(keys: list[str]) -> list[str]:
    names = [create_node_name(key, "records") for key in keys]
    while len(set(names)) < len(names):
        names = [f"{name}_{number}" if names.count(name) > 1 else name for number, name in enumerate(names, 1)]
    return names


def create_node_name(text: str, fallback_prefix: str) -> str:
    name = to_cxl_name(text).strip("_")
    return name if is_cxl_name(name) else f"{fallback_prefix}_{name}".rstrip("_")


def _build_mapping_item(field_name: str, schema_entry: FlowMapping) -> YamlValue:
    """If `field_name` has letters that a CXL name cannot represent, the item restores it in the output."""
    has_lost_letters = any(character.isalpha() and not to_cxl_name(character) for character in field_name)
    return {escape_substitutions(field_name): schema_entry["name"]} if has_lost_letters else schema_entry["name"]


def format_pipeline(name: str, node_texts: list[str]) -> str:
    return (
        f"pipeline:\n  {format_yaml_value({'name': name}, _YAML_STYLE_SAMPLE)}\n\n"
        f"error_handling:\n  strategy: continue\n  dlq:\n    path: {OUTPUT_DIRECTORY}/{name}.rejected.csv\n\n"
        "nodes:\n" + "\n".join(node_texts)
    )


def format_test_file(pipeline_path: Path, record_sets: Iterable[RecordSetNodes]) -> str:
    tests: list[YamlValue] = [record_set.build_test() for record_set in record_sets]
    return format_yaml_value({"target": f"./{pipeline_path}", "tests": tests}, _YAML_STYLE_SAMPLE) + "\n"


def format_source(config: dict[str, YamlValue], schema_entries: Iterable[FlowMapping]) -> str:
    return _format_node("source", str(config["name"]), None, config | {"schema": list(schema_entries)})


def _format_node(node_type: str, name: str, input_name: str | None, config: dict[str, YamlValue]) -> str:
    input_entry: dict[str, YamlValue] = {"input": input_name} if input_name else {}
    node: YamlValue = {"type": node_type, "name": name, **input_entry, "config": config}
    return format_yaml_value({"nodes": [node]}, _YAML_STYLE_SAMPLE).removeprefix("nodes:\n") + "\n"
