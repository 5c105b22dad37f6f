import csv
import io

import pytest

from tests.support.formats import CONTINUE_ON_ERROR_YAML

CSV_CONFIG = "type: csv"
PET_COLUMN_SPEC = "name string; legs int"
EXPECTED_PET_ROWS = [{"name": "cat", "legs": 4}, {"name": "hen", "legs": 2}]


@pytest.mark.parametrize(
    "data",
    [
        "name,legs\ncat,4\nhen,2",
        "\ufeffname,legs\r\ncat,4\r\nhen,2\r\n",
        "name,legs\rcat,4\rhen,2\r",
        "name;legs\ncat;4\nhen;2\n",
        "name\tlegs\ncat\t4\nhen\t2\n",
        '"legs"|"name"\n"4"|"cat"\n"2"|"hen"\n',
        " NAME , Legs\ncat,4\nhen,2\n",
        "\n\nname,legs\n\ncat,4\n  \nhen,2\n\n",
        "name,Pets\nname,legs\ncat,4\nhen,2\n",
        "sep=;\nPets, by name\n;\nname;legs\ncat;4\nhen;2\n",
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(run, data):
    assert run(data, CSV_CONFIG, PET_COLUMN_SPEC).rows == EXPECTED_PET_ROWS


@pytest.mark.parametrize(
    ("data", "message_parts"),
    [
        ("name,legs\ncat,4\nhen\n", ["input:3", "`hen` has 1 cell"]),
        ("name,legs\ncat,4,\n", ["input:2", "3 cells", "must be quoted"]),
        ('name,legs\n"c\nat",4\n"hen,2\n', ["input:4", "never closed"]),
        ("name,legs,name\n", ["input:1", "`name` twice"]),
        ("", ["empty"]),
        (b"name,legs\ncat,4\nr\xe9e,4\n", ["input:3", "windows-1252"]),
        ("name,legs\n".encode("utf-16"), ["UTF-16"]),
        ("name,leg\ncat,4\n", ["no `legs`", "source_name: leg"]),
        ('name,legs\n"a\nb",4\n\nhen,2 2\n', ["input:5", "`2 2`"]),
        ("name;legs\ncat;4,0\n", ["input:2", "`4,0`", "decimal comma"]),
    ],
)
def test_the_error_for_an_invalid_file_names_its_cause(run, data, message_parts):
    run(data, CSV_CONFIG, PET_COLUMN_SPEC).assert_failure(*message_parts)


def test_a_value_equal_to_a_column_name_is_not_detected_as_the_header(run):
    rows = run("key,value\nnote,x\n", CSV_CONFIG, "note string?").rows
    assert rows == [{"key": "note", "value": "x"}]


@pytest.mark.parametrize("first_cell", ["x^", "\ufeff", "#"])
def test_a_first_cell_is_only_ever_text(run, first_cell):
    assert run(f"name,legs\n{first_cell},4\n", CSV_CONFIG, PET_COLUMN_SPEC).rows == [{"name": first_cell, "legs": 4}]


def test_stray_quotes_are_text(run):
    rows = run('name,legs\n5" cat,4\na "b",2\n', CSV_CONFIG, PET_COLUMN_SPEC).rows
    assert [row["name"] for row in rows] == ['5" cat', 'a "b"']


def test_declared_options_are_applied(run):
    data = "'r\xe9e:x':4\n".encode("latin-1")
    options = """options: {delimiter: ":", quote_char: "'", has_header: false, encoding: latin1}"""
    assert run(data, f"{CSV_CONFIG}, {options}", PET_COLUMN_SPEC).rows == [{"name": "rée:x", "legs": 4}]


def test_a_headerless_file_with_another_delimiter_stops_the_run(run):
    run("cat;4\n", f"{CSV_CONFIG}, options: {{has_header: false}}", PET_COLUMN_SPEC).assert_failure('delimiter: ";"')


def test_output_is_quoted_only_where_it_must_be(run):
    data = 'a,b,c\n"",1.50,"x,""y"""\n" ",2,"p\nq"\n'
    assert run(data, CSV_CONFIG, "a string; b float", CSV_CONFIG).text == 'a,b,c\n,1.5,"x,""y"""\n ,2,"p\nq"\n'


def test_a_lone_empty_cell_is_no_blank_line(run):
    assert run('a\n""\n\n1\n', CSV_CONFIG, "a int?", CSV_CONFIG).text == 'a\n""\n1\n'


def test_later_keys_widen_the_header(run, small_blocks):
    data = '{"id":1,"a":"x\\ny"}\n' * 3 + '{"id":2,"c":1,"b":null}\n'
    assert run(data, "type: json", "id int", CSV_CONFIG).text == "id,a,c,b\n" + '1,"x\ny",,\n' * 3 + "2,,1,\n"


@pytest.mark.parametrize(
    ("join_option", "split_option"),
    [("on_conflict: escape", "escape: '\\'"), ("on_conflict: encode_json", "json: true")],
)
def test_joined_values_split_back(run, join_option, split_option):
    column_spec = "id int; tags string, multiple: true"
    data = '{"id":1,"tags":["a;b","c\\\\"]}\n{"id":2,"tags":[]}'
    output = run(data, "type: json", column_spec, f"{CSV_CONFIG}, join_values: [{{field: tags, {join_option}}}]").text
    assert (
        run(output, f"{CSV_CONFIG}, split_values: [{{field: tags, {split_option}}}]", column_spec).text == data + "\n"
    )


def test_a_value_that_holds_the_joining_delimiter_is_a_dead_letter(run):
    outcome = run(
        '{"t":["a;b"]}\n{"t":["a",null]}', "type: json", "t array", CSV_CONFIG, top_level_yaml=CONTINUE_ON_ERROR_YAML
    )
    assert outcome.text == "t\na;\n"
    assert ",t,a;b,multi_value_join_collision," in outcome.files["dead.csv"]


def test_a_map_cannot_be_written(run):
    run('{"m":{"a":1}}', "type: json", "m map", CSV_CONFIG).assert_failure("`m` holds a map")


def test_a_row_whose_values_are_column_names_is_not_taken_for_the_header(run):
    rows = run("id,p,q\n1,a,b\n2,x,y\n3,c,d\n", CSV_CONFIG, "id int; x string?; y string?").rows
    assert [row["id"] for row in rows] == [1, 2, 3]


def test_ragged_rows_are_dead_letters_only_on_request(run, small_blocks):
    data = 'name,legs\ncat,4\n,\nowl,2,"x\ny"\r\n\nhen,2\nTotal\n'
    run(data, CSV_CONFIG, PET_COLUMN_SPEC, top_level_yaml=CONTINUE_ON_ERROR_YAML).assert_failure("ragged_rows: reject")
    source_config = f"{CSV_CONFIG}, options: {{ragged_rows: reject}}"
    run(data, source_config, PET_COLUMN_SPEC).assert_failure("input:4", "too few or too many cells")
    outcome = run(data, source_config, PET_COLUMN_SPEC, top_level_yaml=CONTINUE_ON_ERROR_YAML)
    assert outcome.rows == EXPECTED_PET_ROWS
    dead_letters = csv.DictReader(io.StringIO(outcome.files["dead.csv"]))
    assert [row["_cxl_dlq_source_record"] for row in dead_letters] == ['owl,2,"x\ny"', "Total"]


@pytest.mark.parametrize("null_row_count", [0, 40])
def test_floats_are_written_alike_in_dense_and_sparse_columns(run, null_row_count):
    float_texts = ["1", "-0", "1.5", "0.0000001", "1000000000000000000000", "0.30000000000000004"]
    data = "a,b\n" + "".join(f"x,{text}\n" for text in float_texts) + "x,\n" * null_row_count
    assert run(data, CSV_CONFIG, "a string; b float?", CSV_CONFIG).text == data
