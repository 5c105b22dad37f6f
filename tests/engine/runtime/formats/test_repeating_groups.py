"""Repeating groups of a fixed-width source. The expectations are upstream's results, unless a test says otherwise."""

import pytest

from clinker_engine.analysis.analyze import analyze
from clinker_engine.base.workspace import Workspace
from tests.support import formats

FIXED_WIDTH_CONFIG = "type: fixed_width"
GROUP_FIELDS_YAML = "[{name: gate, type: string, width: 1}, {name: mins, type: int, width: 2}]"
COUNT_FIELD_YAML = ", count_field: {name: stop_count, width: 2}"
SHIFT_OCCURS_YAML = "max: 2, fill: shift"
FIRST_OCCURRENCE, SECOND_OCCURRENCE = {"gate": "A", "mins": 1}, {"gate": "B", "mins": 2}


def build_group_column_spec(occurs="max: 2", extra_entries_yaml="", fields=GROUP_FIELDS_YAML, start=1, name="stops"):
    return f"{name} map, multiple: true, start: {start}, fields: {fields}, occurs: {{{occurs}}}{extra_entries_yaml}"


@pytest.mark.parametrize(
    ("occurs", "extra_entries_yaml", "input_text", "expected"),
    [
        (
            "max: 2",
            "",
            "X\nXA01\nX      \nXA01B02C03\nXA\n",
            [[], [FIRST_OCCURRENCE], [], [FIRST_OCCURRENCE, SECOND_OCCURRENCE], [{"gate": "A"}]],
        ),
        ("max: 2", "", "X\n", [[]]),
        ("max: 1000000", "", "XA01\n", [[FIRST_OCCURRENCE]]),
        (
            "max: 2",
            COUNT_FIELD_YAML,
            "X 1A01   \nX  \nX02A01B02\nX02A01\n",
            [[FIRST_OCCURRENCE], [], [FIRST_OCCURRENCE, SECOND_OCCURRENCE], [FIRST_OCCURRENCE, {}]],
        ),
        (SHIFT_OCCURS_YAML, "", "X\nXA01\nX   B02\n", [[], [FIRST_OCCURRENCE], [{}, SECOND_OCCURRENCE]]),
        (SHIFT_OCCURS_YAML, COUNT_FIELD_YAML, "X00\nX01A01B02\n", [[], [FIRST_OCCURRENCE]]),
    ],
)
def test_group_occurrences_are_read_as_maps(run, occurs, extra_entries_yaml, input_text, expected):
    rows = run(input_text, FIXED_WIDTH_CONFIG, build_group_column_spec(occurs, extra_entries_yaml)).rows
    occurrences_without_nulls = [
        [{key: value for key, value in occurrence.items() if value is not None} for occurrence in row["stops"]]
        for row in rows
    ]
    assert occurrences_without_nulls == expected


def test_columns_move_left_after_each_shifted_group(run):
    group_column_specs = (
        build_group_column_spec(SHIFT_OCCURS_YAML, COUNT_FIELD_YAML),
        build_group_column_spec(SHIFT_OCCURS_YAML, COUNT_FIELD_YAML, start=9, name="returns"),
    )
    columns = "; ".join(("fare int, start: 18, width: 1", *group_column_specs))
    assert run("X0001B02-7\nX02A01B0200-8\n", FIXED_WIDTH_CONFIG, columns).rows == [
        {"fare": 7, "stops": [], "returns": [SECOND_OCCURRENCE]},
        {"fare": 8, "stops": [FIRST_OCCURRENCE, SECOND_OCCURRENCE], "returns": []},
    ]


def test_a_slot_of_padding_is_blank_and_keys_are_ordered_by_start_offset(run):
    fields = "[{name: gate, type: string, start: 2, width: 1}, {name: mins, type: int, start: 0, width: 2, pad: '0'}]"
    text = run("X01A00 \n", FIXED_WIDTH_CONFIG, build_group_column_spec(fields=fields)).text
    assert text.splitlines() == ['{"stops":[{"mins":1,"gate":"A"}]}']


@pytest.mark.parametrize(
    ("occurs", "extra_entries_yaml", "line", "message_part"),
    [
        ("max: 2", "", "X   B02", "slot 2, which follows a blank one"),
        ("max: 2", "", "XA0", "ends 1 bytes into `mins`"),
        ("max: 2", "", "XA01Bzz", "`zz` in `mins`"),
        ("max: 2, min: 1", "", "X", "occurs 0 times"),
        ("max: 2", COUNT_FIELD_YAML, "X01A01B02", "slot 2, which is beyond the count"),
        ("max: 2", COUNT_FIELD_YAML, "X03A01B02", "occurs 3 times"),
        ("max: 2", COUNT_FIELD_YAML, "X-1", "occurs -1 times"),
        ("max: 2", COUNT_FIELD_YAML, "Xzz", "`zz`"),
        ("max: 2", COUNT_FIELD_YAML, "X1", "too short"),
        (SHIFT_OCCURS_YAML, "", "XA0", "not a multiple of 3"),
        (SHIFT_OCCURS_YAML, "", "XA01B02C03", "occurs 3 times"),  # Upstream drops the third occurrence.
    ],
)
def test_invalid_line_stops_the_run_under_any_strategy(run, occurs, extra_entries_yaml, line, message_part):
    valid_line = "X01A01" if extra_entries_yaml else "XA01"
    outcome = run(
        f"{valid_line}\n{line}\n",
        FIXED_WIDTH_CONFIG,
        build_group_column_spec(occurs, extra_entries_yaml),
        top_level_yaml=formats.CONTINUE_ON_ERROR_YAML,
    )
    outcome.assert_failure("input:2", message_part)


@pytest.mark.parametrize(
    ("source_config", "columns", "expected_span_text"),
    [
        (FIXED_WIDTH_CONFIG, build_group_column_spec("max: 0"), "0"),
        (FIXED_WIDTH_CONFIG, build_group_column_spec("max: 2, min: 3"), "3"),
        (FIXED_WIDTH_CONFIG, build_group_column_spec("max: 2, keep: last"), "keep"),
        (FIXED_WIDTH_CONFIG, build_group_column_spec("max: 2, on_overflow: truncate"), "truncate"),
        (FIXED_WIDTH_CONFIG, build_group_column_spec("max: 100", COUNT_FIELD_YAML), "2"),
        (FIXED_WIDTH_CONFIG, build_group_column_spec(extra_entries_yaml=", trim: false"), "trim"),
        (FIXED_WIDTH_CONFIG, build_group_column_spec(fields="[]"), "stops"),
        (FIXED_WIDTH_CONFIG, build_group_column_spec(fields="[{name: gate, type: string}]"), "gate"),
        (FIXED_WIDTH_CONFIG, build_group_column_spec(fields=GROUP_FIELDS_YAML.replace("int", "int, start: 0")), "mins"),
        (
            FIXED_WIDTH_CONFIG,
            build_group_column_spec(fields=GROUP_FIELDS_YAML.replace("int", "int, multiple: true")),
            "multiple",
        ),
        (
            FIXED_WIDTH_CONFIG,
            build_group_column_spec(fields=GROUP_FIELDS_YAML.replace("int", "int, occurs: {max: 1}")),
            "occurs",
        ),
        (FIXED_WIDTH_CONFIG, build_group_column_spec().replace("map", "array"), "array"),
        (FIXED_WIDTH_CONFIG, build_group_column_spec().replace("start: 1, ", ""), "stops"),
        (FIXED_WIDTH_CONFIG, build_group_column_spec() + "; fare int, start: 6, width: 1", "fare"),
        (FIXED_WIDTH_CONFIG, build_group_column_spec() + "; bus string, start: 0, width: 2", "stops"),
        (FIXED_WIDTH_CONFIG, build_group_column_spec(SHIFT_OCCURS_YAML) + "; fare int, start: 7, width: 1", "shift"),
        (FIXED_WIDTH_CONFIG + ", split_values: [stops]", build_group_column_spec(), "stops"),
        ("type: json", build_group_column_spec(), "fields"),
    ],
)
def test_invalid_layout_gives_one_error(tmp_path, source_config, columns, expected_span_text):
    diagnostics = analyze(Workspace(), formats.write_pipeline(tmp_path, "", source_config, columns)).diagnostics
    errors = [(diagnostic.rule.code, diagnostic.span.text) for diagnostic in diagnostics if diagnostic.is_error]
    assert errors == [("E358", expected_span_text)]
