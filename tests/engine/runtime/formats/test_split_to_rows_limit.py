import csv
import io

import pytest

from tests.support.formats import CONTINUE_ON_ERROR_YAML

LIMITED_SPLIT_TO_ROWS_YAML = "split_to_rows: [a, b], max_output_rows_per_input: 3"
COLUMN_SPEC = "a int?; b int?"
JSON_RECORDS = '{"a": [1, 2], "b": [3, 4]}\n{"a": [5], "b": [6, 7, 8]}\n'
XML_RECORDS = "<r><x><a>1</a><a>2</a><b>3</b><b>4</b></x>\n<x><a>5</a><b>6</b><b>7</b><b>8</b></x></r>"


@pytest.mark.parametrize(
    ("data", "source_config", "expected_record_prefix"),
    [
        (JSON_RECORDS, "type: json", '{"a":{"Array":[{"Integer":1},'),
        (XML_RECORDS, "type: xml, options: {record_path: r/x}", '[{"Map":[["field",{"String":"a"}],'),
    ],
)
def test_a_record_past_the_limit_gives_its_first_rows_and_one_dead_letter(
    run, data, source_config, expected_record_prefix
):
    outcome = run(
        data, f"{source_config}, {LIMITED_SPLIT_TO_ROWS_YAML}", COLUMN_SPEC, top_level_yaml=CONTINUE_ON_ERROR_YAML
    )
    assert [(row["a"], row["b"]) for row in outcome.rows] == [(1, 3), (1, 4), (2, 3), (5, 6), (5, 7), (5, 8)]
    (dead_letter,) = csv.DictReader(io.StringIO(outcome.files["dead.csv"]))
    column_suffixes = ("source_row", "triggering_field", "triggering_value", "error_category")
    assert [dead_letter[f"_cxl_dlq_{suffix}"] for suffix in column_suffixes] == [
        "4",
        "b",
        "4",
        "expansion_limit_exceeded",
    ]
    assert dead_letter["_cxl_dlq_source_record"].startswith(expected_record_prefix)


def test_the_limit_stops_the_run_under_fail_fast(run):
    run(JSON_RECORDS, f"type: json, {LIMITED_SPLIT_TO_ROWS_YAML}", COLUMN_SPEC).assert_failure(
        "input:1", "more than 3 rows", exit_code=3
    )


def test_the_limit_is_not_a_type_error(run):
    error_handling = CONTINUE_ON_ERROR_YAML.replace("strategy", "type_error_threshold: 0.01, strategy")
    assert (
        run(
            JSON_RECORDS, f"type: json, {LIMITED_SPLIT_TO_ROWS_YAML}", COLUMN_SPEC, top_level_yaml=error_handling
        ).exit_code
        == 2
    )


def test_rows_past_the_limit_are_not_computed(run):
    items = list(range(2000))
    source_config = "type: json, split_to_rows: [a, b, c], max_output_rows_per_input: 2"
    outcome = run(
        f'{{"a": {items}, "b": {items}, "c": {items}}}', source_config, "c int", top_level_yaml=CONTINUE_ON_ERROR_YAML
    )
    assert [row["c"] for row in outcome.rows] == [0, 1]


def test_a_rejected_xml_row_may_have_a_declared_position(run):
    source_config = "type: xml, split_to_rows: [{field: a, position_column: p}]"
    assert run(
        "<r><a>1</a><a>x</a></r>", source_config, "a int; p int", top_level_yaml=CONTINUE_ON_ERROR_YAML
    ).rows == [{"a": 1, "p": 1}]
