import pytest

from tests.support.formats import CONTINUE_ON_ERROR_YAML, build_schema_yaml

FIXED_WIDTH_CONFIG = "type: fixed_width"
COLUMN_SPEC = "code string?, start: 0, width: 3; count int?, start: 3, end: 7"


@pytest.mark.parametrize(
    ("text", "type_spec", "expected"),
    [
        ("00120", "int, pad: '0'", 120),
        ("00000", "int, pad: '0'", 0),
        ("00-42", "int, pad: '0'", -42),
        ("*a***", "string, pad: '*'", "*a"),
        ("**a* ", "string, pad: '*', justify: right", "a*"),
        (" a **", "string, pad: '*', trim: false", " a **"),
        ("  Y  ", "bool, trim: true", True),
        ("     ", "int, default: 9", 9),
    ],
)
def test_padding_is_stripped_as_declared(run, text, type_spec, expected):
    assert run(text, FIXED_WIDTH_CONFIG, f"v {type_spec}, start: 0, width: 5").rows == [{"v": expected}]


def test_lines_may_be_short_long_or_empty(run, small_blocks):
    rows = run(
        "é    12 and more\r\nabc\n\n".encode().replace(b"    ", b"   ") * 4, FIXED_WIDTH_CONFIG, COLUMN_SPEC
    ).rows
    assert rows == [{"code": "é", "count": 12}, {"code": "abc"}] * 4


def test_records_without_line_ends_are_split_by_length(run, small_blocks):
    source_config = f"{FIXED_WIDTH_CONFIG}, options: {{line_separator: none}}"
    run("abc   1de", source_config, COLUMN_SPEC).assert_failure("2 bytes into a record of 7")
    assert run("abc   1" * 20, source_config, COLUMN_SPEC).rows == [{"code": "abc", "count": 1}] * 20


@pytest.mark.parametrize(
    ("line", "message_part"), [("abc 1", "2 bytes into `count`"), ("abé  1", "not UTF-8"), ("abc   x", "`x`")]
)
def test_a_malformed_line_stops_the_run_under_any_strategy(run, line, message_part):
    run(f"abc   1\n{line}\n", FIXED_WIDTH_CONFIG, COLUMN_SPEC, top_level_yaml=CONTINUE_ON_ERROR_YAML).assert_failure(
        "input:2", message_part
    )


def write_cell(run, cell, type_name, attributes=""):
    return run(
        f'v\n"{cell}"\n',
        "type: csv",
        f"v {type_name}",
        f"{FIXED_WIDTH_CONFIG}, {build_schema_yaml(f'v {type_name}, start: 1, {attributes}')}",
    )


@pytest.mark.parametrize(
    ("cell", "type_name", "attributes", "expected_line"),
    [
        ("-42", "int", "width: 5, pad: '0'", " 00-42"),
        ("é", "string", "width: 4", " é  "),
        ("aéé", "string", "width: 4, truncation: silent", " aé "),
        ("", "int?", "width: 2", "   "),
        ("2026-01-31", "date", "width: 8", " 20260131"),
        ("2026-01-31", "date", "width: 5, format: '%d/%m'", " 31/01"),
    ],
)
def test_a_cell_is_padded_and_formatted_to_its_field(run, cell, type_name, attributes, expected_line):
    assert write_cell(run, cell, type_name, attributes).text == expected_line + "\n"


def test_a_value_that_does_not_fit_stops_the_run(run):
    write_cell(run, "1234", "int", "width: 3").assert_failure("`1234`", "3 bytes")
    write_cell(run, "a\nb", "string", "width: 3").assert_failure("line break")
    run(
        "v,w\n1,2\n", "type: csv", "v int", f"{FIXED_WIDTH_CONFIG}, {build_schema_yaml('v int, width: 1')}"
    ).assert_failure("no field", "`w`")


def test_columns_with_one_source_name_keep_their_offsets(run):
    columns = "a string, source_name: z, start: 0, width: 1; b string, source_name: z, start: 1, width: 1"
    assert run("xy\n", FIXED_WIDTH_CONFIG, columns).rows == [{"a": "x", "b": "y"}]
