"""Our readers agree with the standard library on mutated documents, whatever the window size."""

import csv
import io
import json
import random
from pathlib import Path
from xml.etree import ElementTree

import pytest

from clinker_engine.pipeline.endpoints.endpoint import get_endpoint
from clinker_engine.runtime import values
from clinker_engine.runtime.formats.json.scanner import JsonScanner
from clinker_engine.runtime.formats.reading.byte_sources import MemoryByteSource
from clinker_engine.runtime.formats.reading.data_file import DataError, DataFile
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.formats.registry import get_codec
from clinker_engine.runtime.formats.xml import reader as xml_reader
from tests.support.formats import write_pipeline
from tests.support.runs import load_plan

SEEDS = range(3)
DOCUMENT_COUNT = 80


def create_in_memory_file(rng, text):
    return DataFile(Path("in"), "in", None, rng.choice([24, 100, 400, 10_000]), MemoryByteSource(text.encode()))


def mutate_content(rng, text, fragments):
    """Applies up to two random edits to `text`, and none in half of the calls."""
    for _ in range(rng.choice([0, 0, 1, 2])):
        index = rng.randrange(len(text) + 1)
        text = text[:index] + rng.choice(["", *fragments]) + text[index + rng.randrange(2) :]
    return text


def create_row_reader(directory, source_config, columns):
    """Returns a function from a file to its non-null raw fields, or to None if the file is rejected."""
    checked_node = load_plan(write_pipeline(directory, "", source_config, columns)).stages[0].checked_node
    config = checked_node.node.config
    codec = get_codec(config.type)
    declaration = SourceDeclaration(config, get_endpoint(checked_node).schema.columns, codec.conversion_rules)

    def read_rows(file):
        rows = []
        try:
            for block in codec.create_reader(declaration).read(file):
                fields = {name: values.to_python(field) for name, field in block.fields.items()}
                assert len(block.get_line_numbers()) == block.row_count
                for index in range(block.row_count):
                    rows.append({name: field[index] for name, field in fields.items() if field[index] is not None})
        except DataError:
            return None
        return rows

    return read_rows


def parse_with_csv_module(text):
    try:
        records = list(csv.reader(io.StringIO(text, newline=""), strict=True))
    except csv.Error:
        return None
    rows = [cells for cells in records if any(cells) and not (len(cells) == 1 and cells[0].isspace())]
    is_ragged = any(len(cells) != 3 for cells in rows) or [""] in records
    return None if is_ragged else [dict(zip("abc", cells, strict=True)) for cells in rows]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_csv_reader_agrees_with_the_csv_module(tmp_path, seed):
    rng, read_rows = random.Random(seed), create_row_reader(tmp_path, "type: csv", "a string; b string; c string")
    candidate_cells = ["", "a", "é", '"x,y"', '"q""r"', '"1\r\n2"', '""', " ", 'b"c']
    for _ in range(DOCUMENT_COUNT):
        line_ends = rng.choice([["\n"], ["\r\n"], ["\n", "\r", "\r\n", "\n\n"]])
        sampled_cells = rng.sample(candidate_cells, 4)
        body = "".join(",".join(rng.choices(sampled_cells, k=3)) + rng.choice(line_ends) for _ in range(8))
        body = mutate_content(rng, body, '",\n\r x')
        assert read_rows(create_in_memory_file(rng, "a,b,c\n" + body)) == parse_with_csv_module(body), body


def generate_json_value(rng, depth):
    if depth and rng.random() < 0.4:
        items = [generate_json_value(rng, depth - 1) for _ in range(rng.randrange(3))]
        return rng.choice([items, dict(zip(["id", 'q"', "é"], items, strict=False))])
    return rng.choice([None, True, -7, 10**20, 1.5, 1e-7, "", '},{"id":', "\\", "😀]"])


def reject_nan_and_infinity(text):
    raise ValueError(text)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_json_scanner_agrees_with_the_json_module(seed):
    rng = random.Random(seed)
    for _ in range(5 * DOCUMENT_COUNT):
        records = [
            {"id": generate_json_value(rng, 2), "x": generate_json_value(rng, 2)} for _ in range(rng.randrange(6))
        ]
        document = {"before": generate_json_value(rng, 2), "rows": records, "after": generate_json_value(rng, 2)}
        text = json.dumps(document, indent=rng.choice([None, 1]), ensure_ascii=False)
        text = mutate_content(rng, text, '{}[],:"\\ 0.-')
        try:
            expected = json.loads(text, parse_constant=reject_nan_and_infinity).get("rows")
        except ValueError, AttributeError:
            expected = None
        try:
            actual = [
                record
                for chunk in JsonScanner(create_in_memory_file(rng, text)).read_chunks(None, "rows")
                for record in chunk.records
            ]
        except DataError:
            actual = None
        assert actual == (expected if isinstance(expected, list) else None), text


def parse_with_element_tree(text):
    """None if the document is invalid, and `...` if a record has a form that this oracle does not model."""
    try:
        records = ElementTree.fromstring(text).findall("x")
    except ElementTree.ParseError:
        return None
    rows = []
    for record in records:
        if any(len(child) or child.attrib or (child.tail or "").strip() for child in record):
            return ...
        fields = [("#text", record.text), *((child.tag, child.text) for child in record)]
        fields = [(name, (value or "").strip(" \t\n")) for name, value in fields]
        fields = [field for field in (*fields, *((f"@{name}", value) for name, value in record.items())) if field[1]]
        if len(dict(fields)) < len(fields):
            return None
        rows.append(dict(fields))
    return rows


@pytest.mark.parametrize("seed", SEEDS)
def test_the_xml_reader_agrees_with_element_tree(tmp_path, monkeypatch, seed):
    rng, read_rows = random.Random(seed), create_row_reader(tmp_path, "type: xml, options: {record_path: r/x}", "a any")
    monkeypatch.setattr(xml_reader, "_FIRST_WINDOW_BYTES", 60)
    record_templates = ["<x><a>{}</a><b/></x>", "<x k='{}'>\r\n <b>é</b>\r\n</x>", "<x>{}</x>", '<x k="{}"/>']
    for _ in range(DOCUMENT_COUNT // 2):
        sampled_templates = rng.sample(record_templates, 2)
        body = "".join(
            rng.choice(sampled_templates).format(rng.choice(["1", " a b ", "&lt;", "a>b", ""])) for _ in range(12)
        )
        text = f"<r>{mutate_content(rng, body, ['<', '>', '/', '&', ']]>', '<!--c-->', ' ', 'x', chr(1), '&#65;'])}</r>"
        if (expected := parse_with_element_tree(text)) is not ...:
            assert read_rows(create_in_memory_file(rng, text)) == expected, text
