import os

import pytest

from clinker_engine.runtime.formats.reading import data_file
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.preview import preview_plan
from tests.support.formats import CONTINUE_ON_ERROR_YAML, write_pipeline
from tests.support.runs import load_plan

CSV_CONFIG = "type: csv"
NESTED_INPUT_FILES = {
    name: f"id\n{name}\n" for name in ("in/b.csv", "in/a.csv", "in/.h.csv", "in/a/z.csv", "in/D.csv", "in/c.txt")
}


@pytest.mark.parametrize(
    ("file_selector", "expected"),
    [
        ("glob: in/*.csv", ".h.csv D.csv a.csv b.csv"),
        ("glob: in//*.csv", ".h.csv D.csv a.csv b.csv"),
        ("glob: 'in/**/[a-z].csv'", "a/z.csv a.csv b.csv"),
        ("glob: in/**, exclude: ['?.csv', 'in/.*']", "c.txt"),
        ("regex: 'a.*csv$'", "a/z.csv a.csv"),
        ("paths: [in/b.csv, in/a.csv, in/b.csv]", "a.csv b.csv b.csv"),
        ("glob: in/*.csv, files: {sort_order: desc, take_first: 2}", "b.csv a.csv"),
        ("glob: in/*.csv, files: {take_last: 1}", "b.csv"),
        ("glob: in/*, min_size: 13", ".h.csv"),
        ("glob: in/*, modified_before: 1d, files: {on_no_match: skip}", ""),
    ],
)
def test_a_file_selector_finds_its_files_in_order(run, file_selector, expected):
    assert [row["id"] for row in run(NESTED_INPUT_FILES, f"{CSV_CONFIG}, {file_selector}", "id string").rows] == [
        f"in/{name}" for name in expected.split()
    ]


def test_a_missing_file_or_unmatched_glob_stops_the_run(run):
    run({}, f"{CSV_CONFIG}, path: none.csv", "id int").assert_failure("none.csv")
    run({}, f"{CSV_CONFIG}, glob: '*.csv'", "id int").assert_failure("on_no_match")


def test_files_need_one_header(run):
    run({"a.csv": "id,x\n", "b.csv": "x,id\n"}, f"{CSV_CONFIG}, glob: '*.csv'", "id int").assert_failure(
        "b.csv:1", "a.csv"
    )


def test_a_glob_does_not_follow_a_link_out_of_the_workspace(run, tmp_path, tmp_path_factory):
    (outside_path := tmp_path_factory.mktemp("outside") / "secret.csv").write_text("id\n1\n")
    os.symlink(outside_path, tmp_path / "link.csv")
    run({}, f"{CSV_CONFIG}, glob: '*.csv'", "id int").assert_failure("link.csv", "outside the workspace", exit_code=1)


def test_a_link_to_an_ancestor_directory_is_not_walked_again(run, tmp_path):
    os.symlink(tmp_path, tmp_path / "again")
    assert run({"a.csv": "id\n1\n"}, f"{CSV_CONFIG}, glob: '**/*.csv'", "id int").rows == [{"id": 1}]


@pytest.mark.parametrize(
    ("type_spec", "valid_cell", "invalid_cell"),
    [
        ("int, trim: true", " 7 ", "7 7"),
        ("int, enum: [1, 7]", "07", "2"),
        ("string, enum: [a, b]", "a", "A"),
        ("int?, required: true", "7", ""),
        ("decimal, scale: 1", "1.50", "1.55"),
        ("date, format: '%d.%m.%Y'", "03.04.2026", "2026-04-03"),
    ],
)
def test_a_rejected_cell_is_one_raw_dead_letter(run, type_spec, valid_cell, invalid_cell):
    outcome = run(
        f"x,v,w\na,{valid_cell},1\nb,{invalid_cell},no\n",
        CSV_CONFIG,
        f"v {type_spec}; w int",
        top_level_yaml=CONTINUE_ON_ERROR_YAML,
    )
    assert [row["x"] for row in outcome.rows] == ["a"]
    _, dead_letter = outcome.files["dead.csv"].splitlines()
    assert f",2,v,{invalid_cell},type_coercion_failure," in dead_letter
    assert dead_letter.endswith(f",true,{invalid_cell},no,")


def test_a_default_fills_only_what_is_absent(run):
    rows = run('{"v":null}\n{}\n{"v":2}', "type: json", "v decimal?, default: 1.10").rows
    assert rows == [{}, {"v": "1.10"}, {"v": "2"}]


def test_an_ambiguous_date_needs_a_declared_format(run):
    data = "d\n2026-01-01\n03/04/2026\n"
    run(data, CSV_CONFIG, "d date", top_level_yaml=CONTINUE_ON_ERROR_YAML).assert_failure(
        "input:3", "%m/%d/%Y", "%d/%m/%Y"
    )
    rows = run(data, CSV_CONFIG, "d date", pipeline_settings_yaml="date_formats: ['%d/%m/%Y']").rows
    assert rows == [{"d": "2026-01-01"}, {"d": "2026-04-03"}]


def test_undeclared_fields_are_rejected_or_dropped_as_configured(run):
    run(
        "a,b\n1,2\n", f"{CSV_CONFIG}, on_unmapped: {{mode: reject}}", "a int", top_level_yaml=CONTINUE_ON_ERROR_YAML
    ).assert_failure("`b`", "reject")
    run("a,b\n1,2\n", CSV_CONFIG, "a int, source_name: b").assert_failure("E236")
    assert run("a,b\n1,2\n", f"{CSV_CONFIG}, on_unmapped: {{mode: drop}}", "a int").rows == [{"a": 1}]


def test_column_names_are_not_read_as_polars_selectors(run):
    assert run("*,^a$,,a\n1,2,3,4\n", CSV_CONFIG, "* int").rows == [{"*": 1, "^a$": "2", "": "3", "a": "4"}]


def test_an_unsorted_file_is_sorted_or_rejected(run, small_blocks):
    data = "k,n\n" + "".join(f"{key},{number}\n" for number, key in enumerate([*range(30), 5]))
    run(data, f"{CSV_CONFIG}, sort_order: [k], on_unsorted: error", "k int").assert_failure("input:32", "sort_order")
    outcome = run(data, f"{CSV_CONFIG}, sort_order: [k]", "k int")
    assert [row["n"] for row in outcome.rows[5:8]] == ["5", "30", "6"]
    assert len(outcome.warnings) == 1


FORMAT_CASES = [
    (CSV_CONFIG, "v string", "v\n", "{}\n", ""),
    ("type: json", "v string", "", '{{"v":"{}"}}\n', ""),
    ("type: json", "v string", "[", '{{"v":"{}"}},', '{"v":""}]'),
    ("type: xml, options: {record_path: r/i}", "v string", "<r>", "<i><v>{}</v></i>", "</r>"),
    ("type: fixed_width", "v string, start: 0, width: 1", "", "{}\n", ""),
]


@pytest.mark.parametrize(("source_config", "columns", "file_prefix", "record_template", "file_suffix"), FORMAT_CASES)
def test_a_record_over_the_limit_stops_the_run(
    run, monkeypatch, small_blocks, source_config, columns, file_prefix, record_template, file_suffix
):
    monkeypatch.setattr(data_file, "MAX_RECORD_BYTES", 100_000)
    run(
        file_prefix + record_template.format("a") + record_template.format("a" * 200_000) + file_suffix,
        source_config,
        columns,
    ).assert_failure("exceeds the limit")


@pytest.mark.parametrize(("source_config", "columns", "file_prefix", "record_template", "file_suffix"), FORMAT_CASES)
def test_a_preview_reads_only_the_start(
    tmp_path, monkeypatch, source_config, columns, file_prefix, record_template, file_suffix
):
    plan = load_plan(
        write_pipeline(
            tmp_path, file_prefix + record_template.format("a") * 500_000 + file_suffix, source_config, columns
        )
    )
    read_end_offsets, original_read = [], data_file.DataFile.read
    monkeypatch.setattr(
        data_file.DataFile,
        "read",
        lambda *call_arguments: read_end_offsets.append(sum(call_arguments[1:])) or original_read(*call_arguments),
    )
    assert preview_plan(plan, RunLog(), 100).preview_by_stage["out"].metrics.input_count == 100
    assert max(read_end_offsets) < 64 * 1024


def test_a_globs_files_are_named_without_its_leading_dot(run):
    result = run(
        NESTED_INPUT_FILES,
        f"{CSV_CONFIG}, glob: './in/[ab].csv', exclude: [./in/b*]",
        "id string",
        cxl="emit id = $source.file",
    )
    assert result.rows == [{"id": "in/a.csv"}]
