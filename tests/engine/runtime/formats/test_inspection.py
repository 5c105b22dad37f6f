import pytest

from clinker_engine.analysis.analyze import analyze
from clinker_engine.base.span import apply_edits
from clinker_engine.base.workspace import Workspace
from clinker_engine.runtime.formats.inspection import try_inspect_first_file
from tests.support.formats import write_pipeline

CSV_CONFIG = "type: csv"


def inspect_source_file(path):
    return try_inspect_first_file(analyze(Workspace(), path).graph.checked_node_by_name["rows"], 100)


@pytest.mark.parametrize(
    ("name", "cells", "expected_column"),
    [
        ("v", "1 -20", {"type": "int"}),
        ("v", "1 _", {"type": {"nullable": "int"}}),
        ("v", "007 12", {"type": "string"}),
        ("v", "+4470 12", {"type": "string"}),
        ("v", "1" * 25, {"type": "string"}),
        ("zipCode", "90210 10001", {"type": "string"}),
        ("v", "765629939811020802 7.02608E+17", {"type": "string"}),
        ("v", "0.12345678901234567891 1e-3", {"type": "string"}),
        ("v", "1.5e-3 2", {"type": "float"}),
        ("v", "1.5 2", {"type": "float"}),
        ("v", "1.000 250", {"type": "string"}),
        ("v", "1.125 0.375", {"type": "float"}),
        ("v", "1.50 2", {"type": "decimal"}),
        ("v", "12E45 3E10", {"type": "string"}),
        ("v", "TRUE false", {"type": "bool"}),
        ("v", "2026-01-31", {"type": "date"}),
        ("v", "2026-01-31T08:00:00", {"type": "date_time"}),
        ("v", "2026-01-31T08:00:00Z 2026-01-31T08:00:00+02:00", {"type": "string"}),
        ("v", "2026/01/31", {"type": "date", "format": "%Y/%m/%d"}),
        ("v", ".5 1", {"type": "float"}),
        ("v", "1.5 NA", {"type": "string"}),
        ("app_version", "1.10 1.9", {"type": "string"}),
        ("v", "03/04/2026 25/04/2026", {"type": "date", "format": "%d/%m/%Y"}),
        ("v", "03/04/2026", {"type": "string"}),
        ("v", "1.2.3", {"type": "string"}),
        ("v", "_ _", {"type": "string"}),
    ],
)
def test_a_column_type_is_inferred_from_its_cells(tmp_path, name, cells, expected_column):
    data = f"Export\n\n{name};other\n" + "".join(f"{cell.strip('_')};x\n" for cell in cells.split())
    assert (
        inspect_source_file(write_pipeline(tmp_path, data, CSV_CONFIG, "")).profile.get_schema()[0]
        == {"name": name} | expected_column
    )


@pytest.mark.parametrize(
    ("cells", "delimiter", "expected_expression"),
    [
        ("1|NA|-", ",", 'if v == "NA" or v == "-" then null else v.to_int()'),
        ("1,234.50|(2.00)", ",", 'v.replace(",", "").replace("(", "-").replace(")", "").to_decimal()'),
        ("1,234,567|12", ",", 'v.replace(",", "").to_int()'),
        ("1.234,5|2,25", ";", 'v.replace(".", "").replace(",", ".").to_decimal()'),
        ("(1.234)|2", ",", 'v.replace("(", "-").replace(")", "").to_decimal()'),
        (" 1.5|2 ", ",", "v.trim().to_float()"),
        ("25/04/2026|n/a", ",", 'if v == "n/a" then null else v.to_date("%d/%m/%Y")'),
        ("1,234|2,000", ";", None),
        ("1,2|3", ",", None),
        ("1.250|n/a", ";", None),
        ("1.250|1.000.000", ";", 'v.replace(".", "").to_int()'),
        ("172.217.164.110|10.168.100.200", ",", None),
        ("555.123.456|n/a", ",", None),
        ("(415)|(212)", ",", None),
        ("(415)|212", ",", 'v.replace("(", "-").replace(")", "").to_int()'),
        ("007|NA", ",", None),
        ("03/04/2026|n/a", ",", None),
        ("NA|EU", ",", None),
        ("NA|-", ",", None),
    ],
)
def test_a_conversion_is_inferred_only_if_unambiguous(tmp_path, cells, delimiter, expected_expression):
    data = f"v{delimiter}w\n" + "".join(f'"{cell}"{delimiter}x\n' for cell in cells.split("|"))
    conversion = (
        inspect_source_file(write_pipeline(tmp_path, data, CSV_CONFIG, "")).profile.get_text_conversions().get("v")
    )
    assert (conversion and conversion.format_statement("v")) == (
        expected_expression and f"emit v = {expected_expression}"
    )


@pytest.mark.parametrize(
    ("data", "expected_names"),
    [
        (",,,\nReport,,,\na,b,c,d\n1,2,3,4\n", ["a", "b", "c", "d"]),
        ("a,b,,\n1,2,,\n", ["a", "b"]),
        (",a\n0,x\n", ["a"]),
        ("note\none\ntwo; three\nfour\nfive\nsix\n", ["note"]),
    ],
)
def test_the_header_is_found_without_a_schema(tmp_path, data, expected_names):
    schema = inspect_source_file(write_pipeline(tmp_path, data, CSV_CONFIG, "")).profile.get_schema()
    assert [column["name"] for column in schema if column["name"]] == expected_names


def test_json_column_types_are_inferred_from_json_types(tmp_path):
    data = '{"a":"12","b":{"c":1},"t":["x"],"m":1,"l":[{}],"e":{}}\n{"a":"3","b":{"c":1.5},"t":[],"m":"x"}'
    inspection = inspect_source_file(write_pipeline(tmp_path, data, "type: json", ""))
    assert inspection.profile.get_schema() == [
        {"name": "a", "type": "string"},
        {"name": "b.c", "type": "float"},
        {"name": "t", "type": "string", "multiple": True},
        {"name": "m", "type": "any"},
        {"name": "l", "type": {"nullable": "array"}},
    ]
    assert inspection.profile.field_profiles["a"].example_text == "12"


def test_a_repeated_element_is_multiple(tmp_path):
    data = '<r><i k="01"><n>1</n></i><i k="2"><n>2</n><n>3</n></i></r>'
    assert inspect_source_file(
        write_pipeline(tmp_path, data, "type: xml, options: {record_path: r/i}", "")
    ).profile.get_schema() == [
        {"name": "@k", "type": "string"},
        {"name": "n", "type": "int", "multiple": True},
    ]


@pytest.mark.parametrize(
    ("data", "source_config", "code"),
    [
        ("id;total\n1;2\n", CSV_CONFIG, "not-portable"),
        ("id\ttotal\n1\t2\n", f"{CSV_CONFIG}, options: {{has_header: true}}", "not-portable"),
        ("id|total\n1|2\n", f"{CSV_CONFIG}, options: {{delimiter: ';'}}", "file-mismatch"),
        ("id, Total\n1,2\n", CSV_CONFIG, "not-portable"),
        ("id,totals\n1,2\n", CSV_CONFIG, "file-mismatch"),
        ('{"id":1,"Total":2}', "type: json", "file-mismatch"),
    ],
)
def test_a_fix_removes_its_diagnostic(tmp_path, data, source_config, code):
    path = write_pipeline(tmp_path, data, source_config, "id int; total int")
    [diagnostic] = inspect_source_file(path).diagnostics
    assert diagnostic.rule.code == code
    path.write_text(apply_edits(path.read_text(), list(diagnostic.fixes[0].edits)))
    assert inspect_source_file(path).diagnostics == []


def test_a_record_path_that_matches_nothing_is_reported(tmp_path):
    [diagnostic] = inspect_source_file(
        write_pipeline(tmp_path, "<r><j/></r>", "type: xml, options: {record_path: r/i}", "a int")
    ).diagnostics
    assert diagnostic.span.text == "r/i"


@pytest.mark.parametrize(
    "source_config", [f"{CSV_CONFIG}, path: none", f"{CSV_CONFIG}, glob: '['", f"{CSV_CONFIG}, regex: '('", "type: jso"]
)
def test_a_source_without_a_readable_file_has_no_inspection(tmp_path, source_config):
    assert inspect_source_file(write_pipeline(tmp_path, {}, source_config, "")) is None


def test_nothing_outside_the_workspace_is_read(tmp_path):
    (tmp_path / "secret.csv").write_text("a\n1\n")
    (tmp_path / "project").mkdir()
    assert (
        inspect_source_file(write_pipeline(tmp_path / "project", {}, f"{CSV_CONFIG}, path: ../secret.csv", "")) is None
    )
