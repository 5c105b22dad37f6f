"""For each format: random reading options, and the encoding of a table under them."""

import csv
import io
import json
import re
from collections.abc import Callable
from typing import NamedTuple
from xml.sax.saxutils import escape, quoteattr

from scripts.differential.fields import CellValue
from scripts.differential.model import ELEMENT_TYPE_BY_ARRAY, NUMBER_TYPES, DataType, GeneratorRandom, YamlConfig

_JSON_NUMBER_PATTERN = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?")


class SourceTable(NamedTuple):
    """The keys of `type_by_field` and of each row are the field names in the file."""

    type_by_field: dict[str, DataType]
    rows_by_file: list[list[dict[str, CellValue]]]


type Encoder = Callable[[GeneratorRandom, YamlConfig, SourceTable], list[bytes]]
"""Completes a source's `config` with the format's options, and returns the content of each file."""


def _get_field_name(schema_entry: YamlConfig) -> str:
    return str(schema_entry.get("source_name", schema_entry["name"]))


def _join_cell(value: CellValue, separator: str) -> str:
    return separator.join(value) if isinstance(value, list) else value or ""


def configure_and_encode_csv(rng: GeneratorRandom, config: YamlConfig, table: SourceTable) -> list[bytes]:
    options = config["options"] = rng.draw_options(
        delimiter=(0.25, [",", ";", "\t", "|"]),
        quote_char=(0.05, ["'"]),
        has_header=(0.05, [False]),
        encoding=(0.08, ["utf-8", "iso-8859-1"]),
    )
    separator = rng.choice([";", "|", "::"])
    if multi_value_fields := [
        _get_field_name(schema_entry) for schema_entry in config["schema"] if schema_entry.get("multiple")
    ]:
        config["split_values"] = [{"field": name, "delimiter": separator} for name in multi_value_fields]
    has_header = options.get("has_header", True)
    if not has_header and not multi_value_fields:
        for schema_entry in config["schema"]:
            schema_entry["source_name"] = f"col_{list(table.type_by_field).index(_get_field_name(schema_entry))}"
    file_contents = []
    for rows in table.rows_by_file:
        text_buffer = io.StringIO()
        writer = csv.writer(
            text_buffer,
            delimiter=options.get("delimiter", ","),
            quotechar=options.get("quote_char", '"'),
            lineterminator=rng.draw_weighted({"\n": 4, "\r\n": 1}),
            quoting=csv.QUOTE_ALL if rng.draw_boolean(0.1) else csv.QUOTE_MINIMAL,
        )
        text_buffer.write("Monthly export\n" if has_header and rng.draw_boolean(0.005) else "")
        writer.writerows([table.type_by_field] if has_header else [])
        writer.writerows([_join_cell(row[name], separator) for name in table.type_by_field] for row in rows)
        encoding = options.get("encoding") or rng.draw_weighted({"utf-8": 15, "utf-8-sig": 1})
        file_contents.append(text_buffer.getvalue().encode(encoding, errors="replace"))
    return file_contents


def _format_json_value(value: CellValue, data_type: DataType, quotes_decimals: bool) -> str:
    if isinstance(value, list):
        return (
            f"[{', '.join(_format_json_value(element, ELEMENT_TYPE_BY_ARRAY[data_type], False) for element in value)}]"
        )
    is_number = data_type in NUMBER_TYPES and not (data_type is DataType.DECIMAL and quotes_decimals)
    if value and (
        (is_number and _JSON_NUMBER_PATTERN.fullmatch(value))
        or (data_type is DataType.BOOL and value in ("true", "false"))
    ):
        return value
    return json.dumps(value, ensure_ascii=False)


def configure_and_encode_json(rng: GeneratorRandom, config: YamlConfig, table: SourceTable) -> list[bytes]:
    layout = rng.draw_weighted({"array": 4, "ndjson": 4, "object": 1})
    config["options"] = {"format": layout} if layout == "object" or rng.draw_boolean(0.6) else {}
    if layout == "object":
        config["options"]["record_path"] = "data.rows"
    omits_nulls, quotes_decimals = rng.draw_boolean(0.4), rng.draw_boolean(0.85)
    nested_field_name = None
    if rng.draw_boolean(0.15) and not (schema_entry := rng.choice(config["schema"])).get("multiple"):
        nested_field_name = _get_field_name(schema_entry)
        schema_entry["source_name"] = f"detail.{nested_field_name}"
    draw_child_skus = _draw_split_to_rows(rng, config)

    def format_record(row: dict[str, CellValue]) -> str:
        members = []
        for name, data_type in table.type_by_field.items():
            if row[name] is not None or not omits_nulls:
                member = f'"{name}": {_format_json_value(row[name], data_type, quotes_decimals)}'
                members.append(f'"detail": {{{member}}}' if name == nested_field_name else member)
        if draw_child_skus:
            members.append(f'"lines": {json.dumps([{"sku": sku} for sku in draw_child_skus()])}')
        return f"{{{', '.join(members)}}}"

    template = {"array": "[\n%s\n]\n", "ndjson": "%s\n", "object": '{"data": {"rows": [\n%s\n]}}\n'}[layout]
    separator = "\n" if layout == "ndjson" else ",\n"
    return [(template % separator.join(map(format_record, rows))).encode() for rows in table.rows_by_file]


def _draw_split_to_rows(rng: GeneratorRandom, config: YamlConfig) -> Callable[[], list[str]] | None:
    """May declare `split_to_rows` on `lines`. If so, returns a function that draws the children of one record."""
    if not rng.draw_boolean(0.12):
        return None
    split_config = {
        "field": "lines",
        **rng.draw_options(keep_empty=(0.4, [True, False]), position_column=(0.5, ["line"])),
    }
    config["split_to_rows"] = [split_config]
    config["schema"].append({"name": "sku", "type": {"nullable": "string"}})
    if "position_column" in split_config:
        config["schema"].append({"name": "line", "type": {"nullable": "int"}})
    config |= rng.draw_options(max_output_rows_per_input=(0.2, [0, 2, 5]))
    return lambda: rng.choices(["A1", "B2", "C3"], k=rng.randint(0, 3))


def configure_and_encode_xml(rng: GeneratorRandom, config: YamlConfig, table: SourceTable) -> list[bytes]:
    options = rng.draw_options(attribute_prefix=(0.1, ["_"]), namespace_handling=(0.1, ["strip", "qualify"]))
    config["options"] = {"record_path": "rows/row", **options}
    attribute_names = []
    for schema_entry in config["schema"]:
        if rng.draw_boolean(0.12) and not schema_entry.get("multiple"):
            attribute_names.append(_get_field_name(schema_entry))
            schema_entry["source_name"] = options.get("attribute_prefix", "@") + attribute_names[-1]
    omits_nulls, draw_child_skus = rng.draw_boolean(0.5), _draw_split_to_rows(rng, config)

    def format_record(row: dict[str, CellValue]) -> str:
        start_tag, elements = "row", []
        for name, value in row.items():
            if value is None and omits_nulls:
                continue
            if name in attribute_names:
                start_tag += f" {name}={quoteattr(_join_cell(value, ''))}"
            else:
                elements += [
                    f"<{name}>{escape(text)}</{name}>" for text in (value if isinstance(value, list) else [value or ""])
                ]
        elements += [f"<lines><sku>{sku}</sku></lines>" for sku in (draw_child_skus() if draw_child_skus else [])]
        return f"  <{start_tag}>{''.join(elements)}</row>\n"

    prolog = '<?xml version="1.0" encoding="UTF-8"?>\n' if rng.draw_boolean(0.5) else ""
    return [f"{prolog}<rows>\n{''.join(map(format_record, rows))}</rows>\n".encode() for rows in table.rows_by_file]


def configure_and_encode_fixed_width(rng: GeneratorRandom, config: YamlConfig, table: SourceTable) -> list[bytes]:
    config["options"] = rng.draw_options(line_separator=(0.4, ["lf", "cr_lf", "none"]))
    line_end = {"lf": b"\n", "cr_lf": b"\r\n", "none": b""}[config["options"].get("line_separator", "lf")]
    lines_by_file = [[b""] * len(rows) for rows in table.rows_by_file]
    start_offset = 0
    for schema_entry in config["schema"]:
        name = _get_field_name(schema_entry)
        cells_by_file = [
            [_join_cell(row[name], "").replace("\n", " ").encode() for row in rows] for rows in table.rows_by_file
        ]
        width = max((len(cell) for file_cells in cells_by_file for cell in file_cells), default=0) + rng.randint(1, 3)
        schema_entry |= {"start": start_offset} | (
            {"width": width} if rng.draw_boolean(0.8) else {"end": start_offset + width}
        )
        schema_entry |= rng.draw_options(justify=(0.4, ["left", "right"]))
        if schema_entry.get("justify") == "right" and rng.draw_boolean(0.3):
            schema_entry["pad"] = "0" if table.type_by_field[name] is DataType.INT else "*"
        justify_cell = bytes.rjust if schema_entry.get("justify") == "right" else bytes.ljust
        for file_lines, file_cells in zip(lines_by_file, cells_by_file, strict=True):
            for index, cell in enumerate(file_cells):
                file_lines[index] += justify_cell(cell, width, schema_entry.get("pad", " ").encode())
        start_offset += width
    if rng.draw_boolean(0.15):
        _append_repeating_group(rng, config, start_offset, lines_by_file)
    return [b"".join(line + line_end for line in file_lines) for file_lines in lines_by_file]


def _append_repeating_group(
    rng: GeneratorRandom, config: YamlConfig, start_offset: int, lines_by_file: list[list[bytes]]
) -> None:
    fields = [
        {"name": "gate", "type": "string", "start": 0, "width": 1},
        {"name": "minutes", "type": "int", "start": 1, "width": 2},
    ]
    group: YamlConfig = {
        "name": "stops",
        "type": "map",
        "multiple": True,
        "start": start_offset,
        "fields": fields,
        "occurs": {"max": 3},
    }
    if has_count_field := rng.draw_boolean(0.6):
        group["count_field"] = {"name": "stop_count", "width": 1}
        if config["options"].get("line_separator") != "none":
            group["occurs"] |= rng.draw_options(fill=(0.5, ["pad", "shift"]))
    config["schema"].append(group)
    for file_lines in lines_by_file:
        for index in range(len(file_lines)):
            occurrence_count = rng.randint(0, 3)
            text = "".join(f"{rng.choice('ABC')}{rng.randrange(60):02}" for _ in range(occurrence_count))
            text = text if group["occurs"].get("fill") == "shift" else text.ljust(9)
            file_lines[index] += f"{occurrence_count if has_count_field else ''}{text}".encode()


ENCODER_BY_FORMAT: dict[str, Encoder] = {
    "csv": configure_and_encode_csv,
    "json": configure_and_encode_json,
    "xml": configure_and_encode_xml,
    "fixed_width": configure_and_encode_fixed_width,
}
