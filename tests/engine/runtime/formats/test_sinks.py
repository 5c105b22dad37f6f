import gzip
import os
from functools import partial

import pytest

from clinker_engine.runtime.runner import RunOptions
from tests.support import runs
from tests.support.formats import NDJSON_CONFIG
from tests.support.sinks import run_sink_pipeline

CSV_CONFIG = "type: csv"
TEAMS_CSV = "id,team,note\n1,b,x\n2,,y\n3,a,z\n4,a,w\n"
COLUMN_SPEC = "id int; team string"


@pytest.fixture
def run_with_binary_outputs(tmp_path):
    return partial(run_sink_pipeline, tmp_path)


@pytest.mark.parametrize(
    ("sink_entries_yaml", "expected_first_lines"),
    [
        ("include_header: true", "id,team,twice,note 1,b,2,x"),
        ("include_header: false", "1,b,2,x 2,,4,y"),
        ("exclude: [id, note, other]", "team,twice b,2"),
        ("include_unmapped: false", "twice 2"),
        ("mapping: [{memo: note}, twice, gone]", "memo,twice,gone,id,team x,2,,1,b"),
        ("mapping: [team, {n: id}], include_unmapped: false", "team,n b,1"),
        ("sort_order: [{field: id, order: desc}], exclude: [id]", "team,twice,note a,8,w"),
    ],
)
def test_sink_keys_select_and_order_the_columns(run, sink_entries_yaml, expected_first_lines):
    assert (
        run(
            TEAMS_CSV, CSV_CONFIG, COLUMN_SPEC, f"{CSV_CONFIG}, {sink_entries_yaml}", "emit twice = id * 2"
        ).text.split()[:2]
        == expected_first_lines.split()
    )


@pytest.mark.parametrize(("null_order", "expected_ids"), [("last", "cabd"), ("first", "bdca"), ("drop", "ca")])
def test_sorting_is_stable(run, null_order, expected_ids):
    sink_config = (
        f"{CSV_CONFIG}, mapping: [id], include_unmapped: false, sort_order: [{{field: n, null_order: {null_order}}}]"
    )
    assert run("id,n\na,2\nb,\nc,1\nd,\n", CSV_CONFIG, "id string; n int?", sink_config).text.split()[1:] == list(
        expected_ids
    )


def test_mapping_warnings_that_depend_on_the_data_are_reported(run_with_binary_outputs):
    outcome = run_with_binary_outputs(
        TEAMS_CSV, CSV_CONFIG, COLUMN_SPEC, f"{CSV_CONFIG}, mapping: [{{note: id}}, gone]"
    )
    assert outcome.warning_ids == ["W366", "W365"]


def test_a_schema_rounds_decimals(run):
    sink_config = f"{CSV_CONFIG}, schema: [{{name: v, type: decimal, scale: 2}}]"
    assert run("v\n1.005\n1.015\n1.5\n", CSV_CONFIG, "v decimal", sink_config).text == "v\n1.00\n1.02\n1.5\n"


@pytest.mark.parametrize(
    ("format_name", "expected_text"), [("csv", "id,team\n"), ("json", "[]\n"), ("xml", "<Root></Root>")]
)
def test_no_rows_make_a_valid_file(run, format_name, expected_text):
    assert run(TEAMS_CSV, CSV_CONFIG, COLUMN_SPEC, f"type: {format_name}", "filter false").text == expected_text


@pytest.mark.parametrize(
    ("split_yaml", "expected_contents"),
    [
        ("max_records: 3", ["id 1 2 3", "id 4"]),
        ("max_bytes: 6", ["id 1 2", "id 3 4"]),
        ("max_records: 2, repeat_header: false", ["id 1 2", "3 4"]),
    ],
)
def test_output_is_split_at_its_limit(run, split_yaml, expected_contents):
    sink_config = f"{CSV_CONFIG}, path: out/t.csv, exclude: [team, note], split: {{{split_yaml}}}"
    files = run(TEAMS_CSV, CSV_CONFIG, COLUMN_SPEC, sink_config).files
    assert {name: " ".join(text.split()) for name, text in files.items()} == dict(
        zip(("t_0001.csv", "t_0002.csv"), expected_contents, strict=True)
    )


def test_a_group_stays_in_one_file_across_batches(run, small_blocks):
    data, sink_config = "k\n" + "a\n" * 60 + "b\nc\nd\n", f"{CSV_CONFIG}, split: {{max_records: 2, group_key: k, %s}}"
    run(data, CSV_CONFIG, "k string", sink_config % "oversize_group: error").assert_failure("`k`", exit_code=3)
    outcome = run(data, CSV_CONFIG, "k string", sink_config % "naming: '{seq:1}'")
    assert outcome.files == {"1": "k\n" + "a\n" * 60, "2": "k\nb\nc\n", "3": "k\nd\n"}
    assert len(outcome.warnings) == 1


def test_a_source_token_gives_one_output_for_each_input_file(run):
    data, source_config = {"in/a/x.csv": "id\n1\n", "in/b/x.csv": "id\n"}, f"{CSV_CONFIG}, glob: in/*/*.csv"
    run(data, source_config, "id int", f"{CSV_CONFIG}, path: 'out/{{source_file}}'").assert_failure(
        "in/a/x.csv", "in/b/x.csv", exit_code=1
    )
    files = run(data, source_config, "id int", f"{CSV_CONFIG}, path: 'out/{{source_path}}'").files
    assert files == data


def test_path_tokens_are_expanded(run):
    sink_config = CSV_CONFIG + ", path: 'out/{source_name}{channel:-:}{batch_id:_:}{{n}}'"
    assert list(run(TEAMS_CSV, CSV_CONFIG, COLUMN_SPEC, sink_config, options=RunOptions(batch_id="7")).files) == [
        "input_7{n}"
    ]


def test_a_path_token_cannot_resolve_outside_the_workspace(run, tmp_path, tmp_path_factory):
    os.symlink(outside_directory := tmp_path_factory.mktemp("outside"), tmp_path / "link")
    for batch_id in ("../x", "link/x", str(outside_directory / "x")):
        outcome = run(
            TEAMS_CSV,
            CSV_CONFIG,
            COLUMN_SPEC,
            CSV_CONFIG + ", path: '{batch_id}.csv'",
            options=RunOptions(batch_id=batch_id),
        )
        outcome.assert_failure("Cannot write", exit_code=1)
    assert not list(outside_directory.iterdir())


def test_a_path_token_cannot_overwrite_an_input(run, tmp_path):
    outcome = run(
        TEAMS_CSV, CSV_CONFIG, COLUMN_SPEC, CSV_CONFIG + ", path: '{batch_id}'", options=RunOptions(batch_id="input")
    )
    outcome.assert_failure("is an input", exit_code=1)
    assert (tmp_path / "input").read_text() == TEAMS_CSV


def test_if_exists_rejects_or_suffixes_an_existing_output(run):
    def write_output(row_id, sink_entries_yaml, **options):
        return run(
            f"id\n{row_id}\n",
            CSV_CONFIG,
            "id int",
            f"{CSV_CONFIG}, path: out/r.csv, {sink_entries_yaml}",
            options=RunOptions(**options),
        )

    write_output(1, "if_exists: error")
    rejected_run = write_output(2, "if_exists: error")
    assert (rejected_run.exit_code, rejected_run.files) == (4, {"r.csv": "id\n1\n"})
    write_output(3, "if_exists: error", force_overwrite=True)
    files = write_output(4, "if_exists: unique_suffix, unique_suffix_width: 2").files
    assert files == {"r.csv": "id\n3\n", "r-01.csv": "id\n4\n"}


@pytest.mark.parametrize("path", ["pipeline.yaml", "rules/rates.cxl"])
def test_a_sink_never_replaces_the_pipelines_own_files(run, tmp_path, path):
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules/rates.cxl").write_text("let VAT = 25\n")
    outcome = run("id\n1\n", "type: csv", "id int", f"type: csv, path: {path}", "use rates emit id = rates.VAT")
    outcome.assert_failure("is an input of this run", exit_code=1)
    assert "VAT" in (tmp_path / path).read_text()


@pytest.mark.parametrize(
    ("encoding", "text", "expected"),
    [("Latin_1", "é", b"\xe9"), ("windows-1252", "€é", b"\x80\xe9"), ("UTF8", "é", b"\xc3\xa9")],
)
def test_csv_encoding_applies_to_header_and_cells(run_with_binary_outputs, encoding, text, expected):
    outcome = run_with_binary_outputs(
        f"id,{text}\n1,{text}\n", CSV_CONFIG, "id int", f"{CSV_CONFIG}, options: {{encoding: {encoding}}}"
    )
    assert outcome.content == b"id,%s\n1,%s\n" % (expected, expected)


@pytest.mark.parametrize(
    ("data", "expected_location"), [("id,a\n1,x\n2,€\n", "input:3"), ("id,€\n1,x\n", "The header")]
)
def test_unencodable_character_stops_the_run(run, data, expected_location):
    run(data, CSV_CONFIG, "id int", f"{CSV_CONFIG}, options: {{encoding: latin1}}").assert_failure(
        expected_location, "U+20AC", "iso-8859-1"
    )


def test_max_bytes_counts_encoded_bytes(run_with_binary_outputs):
    sink_config = f"{CSV_CONFIG}, options: {{encoding: latin1}}, split: {{max_bytes: 6, naming: '{{seq:1}}'}}"
    assert run_with_binary_outputs("a\néé\néé\néé\n", CSV_CONFIG, "a string", sink_config).files == {
        "1": b"a\n\xe9\xe9\n\xe9\xe9\n",
        "2": b"a\n\xe9\xe9\n",
    }


def test_every_ndjson_record_is_one_terminated_line(run, small_blocks):
    text = run("a\n" + "1\n" * 60, CSV_CONFIG, "a int", "type: json, options: {format: ndjson, pretty: true}").text
    assert text == '{"a":1}\n' * 60


@pytest.mark.parametrize(
    ("sink_config", "cxl", "expected_warning_ids"),
    [
        (CSV_CONFIG, "emit id = id", ["late-columns"]),
        (CSV_CONFIG, "", []),
        (f"{CSV_CONFIG}, sort_order: [id]", "emit id = id", []),
    ],
)
def test_late_column_widens_the_header(run_with_binary_outputs, sink_config, cxl, expected_warning_ids):
    outcome = run_with_binary_outputs('{"id":1}\n{"id":2,"a":3}', "type: json", "id int", sink_config, cxl)
    assert (outcome.content, outcome.warning_ids) == (b"id,a\n1,\n2,3\n", expected_warning_ids)


@pytest.mark.parametrize(
    ("sink_config", "expected_warning_ids"),
    [
        (CSV_CONFIG, ["undeclared-array"]),
        ("type: xml", ["undeclared-array"]),
        ("type: json", []),
        (f"{CSV_CONFIG}, exclude: [tags]", []),
        (f"{CSV_CONFIG}, mapping: [{{labels: tags}}], schema: [{{name: labels, type: any, multiple: true}}]", []),
    ],
)
def test_undeclared_json_array_is_reported(run_with_binary_outputs, sink_config, expected_warning_ids):
    assert (
        run_with_binary_outputs('{"id":1,"tags":["a"]}', "type: json", "id int", sink_config).warning_ids
        == expected_warning_ids
    )


@pytest.mark.parametrize(
    ("sink_config", "expected_warning_ids"),
    [
        (CSV_CONFIG, ["empty-output"]),
        (f"{CSV_CONFIG}, include_header: false", []),
        (f"{CSV_CONFIG}, split: {{max_records: 1}}", []),
    ],
)
def test_empty_output_is_reported_if_upstream_writes_other_bytes(
    run_with_binary_outputs, sink_config, expected_warning_ids
):
    assert (
        run_with_binary_outputs(TEAMS_CSV, CSV_CONFIG, COLUMN_SPEC, sink_config, "filter false").warning_ids
        == expected_warning_ids
    )


def test_truncation_warning_counts_each_value_once(run_with_binary_outputs, small_blocks):
    columns = "{name: a, type: string, width: 1, truncation: warn}, {name: b, type: string, width: 2, truncation: warn}"
    sink_config = f"type: fixed_width, schema: [{columns}], split: {{max_bytes: 40}}"
    (warning,) = run_with_binary_outputs(
        "a,b\n" + "xx,y\n" * 30 + "x,yyy\n", CSV_CONFIG, "a string; b string", sink_config
    ).diagnostics
    assert warning.rule.code == "W367"
    assert "30 in `a`" in warning.message and "1 in `b`" in warning.message


GROUP_FIELDS_YAML = "{name: gate, type: string, width: 1}, {name: delay, type: int, start: 2, width: 2, pad: '0'}"
COUNT_FIELD_YAML = "count_field: {name: count, width: 2}"
THREE_OCCURRENCES_JSON = '[{"gate":"A","delay":1},{"delay":2,"gate":"B"},{"gate":"C"}]'


@pytest.fixture
def write_repeating_group(run_with_binary_outputs):
    def write_rows(occurrences_json, occurs="", extra_entries_yaml=""):
        group = f"name: stops, type: map, multiple: true, fields: [{GROUP_FIELDS_YAML}], occurs: {{max: 2, {occurs}}}"
        sink_config = (
            f"type: fixed_width, schema: [{{{group}, {extra_entries_yaml}}}, {{name: id, type: int, width: 2}}]"
        )
        return run_with_binary_outputs(
            f'{{"id":7,"stops":{occurrences_json}}}', "type: json", "id int; stops any", sink_config
        )

    return write_rows


@pytest.mark.parametrize(
    ("occurrences_json", "occurs", "extra_entries_yaml", "expected"),
    [
        ('[{"gate":"A","delay":1}]', "", "", "A 01  00 7"),
        ("[]", "", "", "  00  00 7"),
        ("null", "", COUNT_FIELD_YAML, "00  00  00 7"),
        ("[{}]", "", COUNT_FIELD_YAML, "01  00  00 7"),
        ('[{"gate":"A"}]', "fill: shift", COUNT_FIELD_YAML, "01A 00 7"),
        (THREE_OCCURRENCES_JSON, "on_overflow: truncate, keep: first", "", "A 01B 02 7"),
        (THREE_OCCURRENCES_JSON, "on_overflow: truncate, keep: last", COUNT_FIELD_YAML, "02B 02C 00 7"),
    ],
)
def test_a_repeating_group_is_written_to_its_slots(
    write_repeating_group, occurrences_json, occurs, extra_entries_yaml, expected
):
    assert write_repeating_group(occurrences_json, occurs, extra_entries_yaml).content.decode() == f"{expected}\n"


@pytest.mark.parametrize(
    ("occurrences_json", "occurs", "expected_error"),
    [
        (THREE_OCCURRENCES_JSON, "", "3 occurrences, but `occurs.max` is 2"),
        ("[]", "min: 1", "0 occurrences, but `occurs.min` is 1"),
        ('"A"', "", "array of maps"),
        ("[1]", "", "array of maps"),
        ("[null]", "", "array of maps"),
        ('[{"delay":0}]', "", "`count_field`"),
        ('[{"delay":100}]', "", "`stops.delay`"),
    ],
)
def test_invalid_repeating_group_stops_the_run(write_repeating_group, occurrences_json, occurs, expected_error):
    outcome = write_repeating_group(occurrences_json, occurs)
    assert (outcome.exit_code, outcome.files) == (4, {})
    assert expected_error in outcome.error


def test_an_occurrence_key_without_a_group_field_is_reported(write_repeating_group):
    assert write_repeating_group('[{"gate":"A","note":"x"}]').warning_ids == ["unwritten-group-key"]


@pytest.mark.parametrize(
    ("exclude", "expected", "expected_warning_ids"),
    [
        ("card", '{"id":1,"cardholder":"Ada","SSN":"1"}', ["broad-exclude"]),
        ("card.number, ssn", '{"id":1,"card":{"cvc":"123"},"cardholder":"Ada"}', ["broad-exclude"]),
        ("ID, SSN, cardholder", '{"id":1,"card":{"number":"4111","cvc":"123"}}', ["unused-exclude"]),
    ],
)
def test_exclude_matches_nested_names_and_other_letter_cases(
    run_with_binary_outputs, exclude, expected, expected_warning_ids
):
    data = '{"id":1,"card":{"number":"4111","cvc":"123"},"cardholder":"Ada","SSN":"1"}'
    outcome = run_with_binary_outputs(
        data, "type: json", "id int", f"type: json, options: {{format: ndjson}}, exclude: [{exclude}]"
    )
    assert (outcome.content.decode(), outcome.warning_ids) == (f"{expected}\n", expected_warning_ids)


def test_exclude_removes_declared_nested_columns_unless_mapped(run):
    sink_config = f"{CSV_CONFIG}, exclude: [card], mapping: [{{brand: card.brand}}]"
    text = run(
        "id,card.number,card.brand\n1,4111,V\n", CSV_CONFIG, "id int; card.number int; card.brand string", sink_config
    ).text
    assert text == "brand,id\nV,1\n"


@pytest.mark.parametrize(
    ("name", "expected"), [("No.", {"No.": "1"}), (".a", {".a": "1"}), ("a.b..c", {"a": {"b..c": "1"}})]
)
def test_a_dot_next_to_an_empty_name_segment_does_not_nest(run, name, expected):
    assert run(f"id,{name}\n1,1\n", CSV_CONFIG, "id int").rows == [{"id": 1} | expected]


def test_gzip_output_is_compressed_after_the_header_is_complete(run_with_binary_outputs):
    sink_config = f"{CSV_CONFIG}, path: out/rows.csv.gz, split: {{max_records: 2}}"
    files = run_with_binary_outputs('{"id":1}\n{"id":2,"a":3}\n{"id":4}', "type: json", "id int", sink_config).files
    assert {name: gzip.decompress(content) for name, content in files.items()} == {
        "rows_0001.csv.gz": b"id,a\n1,\n2,3\n",
        "rows_0002.csv.gz": b"id,a\n4,\n",
    }


@pytest.mark.parametrize(
    ("cxl", "if_exists", "expected_names"),
    [
        ("filter id == 1", "overwrite", "1"),
        ("filter false", "overwrite", ""),
        ("filter id == 1", "unique_suffix", "1 1-1 2 3 4"),
        ("emit id = team.to_int()", "overwrite", "1 2 3 4"),
    ],
)
def test_stale_split_files_are_removed_by_a_successful_overwrite(run, cxl, if_exists, expected_names):
    sink_config = f"{CSV_CONFIG}, split: {{max_records: 1, naming: '{{seq:1}}'}}, if_exists: {if_exists}"
    run(TEAMS_CSV, CSV_CONFIG, COLUMN_SPEC, sink_config)
    assert sorted(run(TEAMS_CSV, CSV_CONFIG, COLUMN_SPEC, sink_config, cxl).files) == expected_names.split()


def test_long_text_stops_a_fixed_width_sink_by_default(run):
    sink_config = "type: fixed_width, schema: [{name: a, type: string, width: 2}]"
    run("a\nxy\nxyz\n", CSV_CONFIG, "a string", sink_config).assert_failure("input:3", "`truncation: warn`")


@pytest.mark.parametrize(
    ("sink_config", "expected"),
    [
        (
            "type: xml",
            '<Root><Record><p c="x">1</p></Record><Record><p>2</p></Record><Record><p c="y"/></Record></Root>',
        ),
        (NDJSON_CONFIG, '{"p":{"@c":"x","#text":1}}\n{"p":2}\n{"p":{"@c":"y"}}\n'),
    ],
)
def test_text_beside_an_attribute_is_written(run, sink_config, expected):
    data = '<r><i><p c="x">1</p></i><i><p>2</p></i><i><p c="y"/></i></r>'
    assert run(data, "type: xml, options: {record_path: r/i}", "id int?", sink_config).text == expected


def test_csv_rows_that_precede_the_first_column_are_as_wide_as_the_header(tmp_path):
    (tmp_path / "a.json").write_text('{"id": 1}\n')
    (tmp_path / "b.json").write_text('{"id": 2, "left": 3, "right": 4}\n')
    events_source = runs.source(
        "events", "id:int", "", type="json", path=None, glob="*.json", sort_order=[{"field": "id"}]
    )
    result = runs.run_pipeline(tmp_path, events_source, runs.sink("events", exclude=["id"]))
    assert result.files["result"] == 'left,right\n"",\n3,4\n'
