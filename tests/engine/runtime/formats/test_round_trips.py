"""Property tests: a document keeps its values from a source to a sink, and each output format reads back."""

import json
import tempfile
from datetime import date, datetime
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.formats import build_schema_yaml, run_pipeline

PRESERVE_NULLS_SINK_CONFIG = "type: json, options: {format: ndjson}, preserve_nulls: true"
TEXT_STRATEGY = st.text(st.sampled_from("ab07 .,;\"'<>&\\\n\r\té€😀"), max_size=6)


class JsonNumber(str):
    """The source text of a number."""


def convert_file_format(*arguments):
    with tempfile.TemporaryDirectory() as directory:
        return run_pipeline(Path(directory), *arguments).text


def format_json(value):
    if isinstance(value, dict):
        members = (f"{json.dumps(key, ensure_ascii=False)}:{format_json(item)}" for key, item in value.items())
        return "{" + ",".join(members) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(format_json, value)) + "]"
    return value if isinstance(value, JsonNumber) else json.dumps(value, ensure_ascii=False)


JSON_KEY_STRATEGY = st.sampled_from(["a", "b", "a.b", "No.", "", "@a", "#text", "a\\b", "\\@a", "a[0]", "é", "*"])
JSON_NUMBER_STRATEGY = st.sampled_from(["0", "-7", "1.50", "1e3", "0.1", "-0.0", "1E-7", "12345678901234567890123"])
JSON_VALUE_STRATEGY = st.recursive(
    st.none() | st.booleans() | TEXT_STRATEGY | JSON_NUMBER_STRATEGY.map(JsonNumber),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(JSON_KEY_STRATEGY, values, max_size=3),
    max_leaves=6,
)


@given(st.lists(st.dictionaries(JSON_KEY_STRATEGY, JSON_VALUE_STRATEGY, max_size=3), min_size=1, max_size=3))
def test_json_is_written_as_it_was_read(records):
    text = "".join(format_json({"id": index} | record) + "\n" for index, record in enumerate(records))
    assert convert_file_format(text, "type: json", "id int", PRESERVE_NULLS_SINK_CONFIG) == text


XML_TEXT_STRATEGY = st.sampled_from(["a", "007", "1.10", "true", "x < y & z", "é €", "5"])


@st.composite
def draw_xml_element(draw, tag, depth=2):
    element = ElementTree.Element(tag, draw(st.dictionaries(st.sampled_from("xy"), XML_TEXT_STRATEGY)))
    child_tags = draw(st.lists(st.sampled_from(["a", "b", "c.d"]), unique=True)) if depth else []
    element.extend(draw(draw_xml_element(child_tag, depth - 1)) for child_tag in child_tags)
    element.text = draw(st.none() | XML_TEXT_STRATEGY if child_tags or element.attrib else XML_TEXT_STRATEGY)
    return element


def to_nested_tuple(element):
    return element.tag, element.attrib, element.text, [to_nested_tuple(child) for child in element]


@given(st.lists(draw_xml_element("Record"), min_size=1, max_size=3))
def test_xml_is_written_as_it_was_read(records):
    root = ElementTree.Element("Root")
    root.extend(records)
    source_config = "type: xml, options: {record_path: Root/Record}"
    text = convert_file_format(ElementTree.tostring(root, "unicode"), source_config, "id int?", "type: xml")
    assert to_nested_tuple(ElementTree.fromstring(text)) == to_nested_tuple(root)


STRATEGY_BY_TYPE = {
    "string": TEXT_STRATEGY.filter(bool),
    "int": st.integers(-(2**63), 2**63 - 1),
    "float": st.floats(-1e18, 1e18).filter(lambda value: not 0 < abs(value) < 1e-9),
    "decimal": st.decimals(-(10**9), 10**9, places=3).map(str),
    "bool": st.booleans(),
    "date": st.dates(date(1000, 1, 1)).map(date.isoformat),
    "date_time": st.datetimes(datetime(1000, 1, 1)).map(datetime.isoformat),
}
FIXED_WIDTH_STRATEGY_BY_TYPE = STRATEGY_BY_TYPE | {
    # A field has no line breaks, and its padding is stripped.
    "string": TEXT_STRATEGY.filter(lambda text: text and text == text.strip() and not {"\r", "\n"} & set(text)),
}
COLUMN_SPEC = "; ".join(["id int", *(f"{type_name}_value {type_name}?" for type_name in STRATEGY_BY_TYPE)])
FIXED_WIDTH_COLUMN_SPEC = "; ".join(
    f"{column}, start: {index * 40}, width: 40" for index, column in enumerate(COLUMN_SPEC.split("; "))
)


@pytest.mark.parametrize("format_name", ["csv", "json", "xml", "fixed_width"])
@settings(max_examples=25)
@given(data=st.data())
def test_output_reads_back(format_name, data):
    is_fixed_width = format_name == "fixed_width"
    strategy_by_type = FIXED_WIDTH_STRATEGY_BY_TYPE if is_fixed_width else STRATEGY_BY_TYPE
    # CSV cannot tell a null string from an empty one.
    strategy_by_column = {
        f"{type_name}_value": strategy if type_name == "string" else st.none() | strategy
        for type_name, strategy in strategy_by_type.items()
    }
    rows = data.draw(st.lists(st.fixed_dictionaries({"id": st.just(1)} | strategy_by_column), min_size=1, max_size=4))
    text = "".join(json.dumps(row) + "\n" for row in rows)
    column_spec = FIXED_WIDTH_COLUMN_SPEC if is_fixed_width else COLUMN_SPEC
    output = convert_file_format(
        text, "type: json", COLUMN_SPEC, f"type: {format_name}, {build_schema_yaml(column_spec)}"
    )
    source_config = f"type: {format_name}" + (", options: {record_path: Root/Record}" if format_name == "xml" else "")
    assert convert_file_format(output, source_config, column_spec, PRESERVE_NULLS_SINK_CONFIG) == convert_file_format(
        text, "type: json", COLUMN_SPEC, PRESERVE_NULLS_SINK_CONFIG
    )
