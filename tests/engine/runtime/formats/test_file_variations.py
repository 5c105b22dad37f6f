"""Files as people save them read like the clean file, or stop with a message that names the cause."""

import gzip
import os

import pytest

from clinker_engine.analysis.analyze import analyze
from clinker_engine.base.workspace import Workspace
from clinker_engine.runtime.formats.reading.byte_sources import ByteSourceError, GzipByteSource
from clinker_engine.runtime.formats.reading.data_file import DataError, DataFile
from tests.support.formats import write_pipeline

CSV_CONFIG, JSON_CONFIG, XML_CONFIG, FIXED_WIDTH_CONFIG = (
    f"type: {name}" for name in ("csv", "json", "xml", "fixed_width")
)
ID_NOTE_COLUMNS = "id int; note string"
XML_RECORDS_CONFIG = f"{XML_CONFIG}, options: {{record_path: r/x}}"


@pytest.mark.parametrize("cell", ['"Best" product', '"5\\" disk"', '"open\n3,"b"', '"a" '])
def test_text_after_a_closing_quote_stops_at_the_line_of_its_cell(run, small_blocks, cell):
    data = f'id,first,note\n1,,a\n2,"two\nlines",{cell}\n4,,c\n'
    run(data, CSV_CONFIG, ID_NOTE_COLUMNS).assert_failure("input:4", "closing quote")


def test_text_after_a_closing_quote_in_the_header_stops_the_run(run):
    run('id,note,"a" b\n1,a,b\n', CSV_CONFIG, ID_NOTE_COLUMNS).assert_failure("input:1", "closing quote")


@pytest.mark.parametrize("empty_row", [",", '"",""', ",,,"])
def test_rows_of_empty_cells_are_skipped_and_keep_line_numbers(run, empty_row):
    data = f"id,note\n{empty_row}\n1,a\n{empty_row}\n"
    assert run(data + "x,b\n", CSV_CONFIG, ID_NOTE_COLUMNS).error.startswith("input:5")
    result = run(data, CSV_CONFIG, ID_NOTE_COLUMNS)
    assert (result.rows, result.difference_ids) == ([{"id": 1, "note": "a"}], ["empty-rows"])


def test_spaces_around_typed_cells_are_ignored(run):
    result = run("a,b,c,d\n 1.50 , true,  , x \n", CSV_CONFIG, "a decimal; b bool; c int?; d string")
    assert result.rows == [{"a": "1.50", "b": True, "d": " x "}]
    assert result.difference_ids == ["padded-cells"] * 3


def test_an_absent_nullable_column_is_an_error_only_if_the_header_has_a_similar_one(run):
    run("id,E-Mail\n1,a\n", CSV_CONFIG, "id int; email string?").assert_failure("source_name: E-Mail")
    assert run("id,phone\n1,a\n", CSV_CONFIG, "id int; email string?").rows == [{"id": 1, "phone": "a"}]


def test_a_wrong_encoding_stops_the_run_and_the_declared_one_is_used(run, small_blocks):
    data = ("id,note\n" + "1,a\n" * 20 + "2,5 €\n").encode("cp1252")
    run(data, CSV_CONFIG, ID_NOTE_COLUMNS).assert_failure("input:22", "windows-1252")
    run(data, f"{CSV_CONFIG}, options: {{encoding: latin1}}", ID_NOTE_COLUMNS).assert_failure(
        "input:22", "0x80", "windows-1252"
    )
    run("\ufeffid,note\n1,é\n", f"{CSV_CONFIG}, options: {{encoding: latin1}}", ID_NOTE_COLUMNS).assert_failure(
        "byte order mark"
    )
    xml_data = b'<?xml version="1.0" encoding="ISO-8859-1"?><r><note>\x80</note></r>'
    run(xml_data, XML_CONFIG, "note string").assert_failure("windows-1252")
    assert run(data, f"{CSV_CONFIG}, options: {{encoding: cp1252}}", ID_NOTE_COLUMNS).rows[-1] == {
        "id": 2,
        "note": "5 €",
    }


def test_a_two_digit_year_names_its_format(run):
    run("day\n12/25/24\n", CSV_CONFIG, "day date").assert_failure("12/25/24", "%y")


def test_gzip_input_is_decompressed_and_validated(run, small_blocks):
    source_config, data = f"{CSV_CONFIG}, path: in.csv.gz", b"id,note\n" + b"1,a\n" * 50
    run({"in.csv.gz": gzip.compress(data + b"x,b\n")}, source_config, ID_NOTE_COLUMNS).assert_failure("in.csv.gz:52")
    run({"in.csv.gz": gzip.compress(data)[:-9]}, source_config, ID_NOTE_COLUMNS).assert_failure("not valid gzip")
    run({"in.csv.gz": data}, source_config, ID_NOTE_COLUMNS).assert_failure("not valid gzip")
    assert (
        len(run({"in.csv.gz": gzip.compress(data) + gzip.compress(b"2,b\n")}, source_config, ID_NOTE_COLUMNS).rows)
        == 51
    )


def test_a_gzip_source_reads_any_range(tmp_path):
    data = os.urandom(5 * 1024**2)
    (tmp_path / "in.gz").write_bytes(gzip.compress(data, 1))
    byte_source = GzipByteSource(tmp_path / "in.gz")
    for start, size in [(0, 10), (4_000_000, 100), (3_500_000, 2_000_000), (5, 3_000_000), (9_000_000, 1)]:
        assert byte_source.read(start, size) == data[start : start + size]
    byte_source.close()


def test_an_unsupported_file_type_is_an_error(run, tmp_path):
    run({"in.XLSX": "PK"}, f"{CSV_CONFIG}, glob: 'in.*'", ID_NOTE_COLUMNS).assert_failure("Excel")
    path = write_pipeline(tmp_path, {"in.parquet": ""}, f"{CSV_CONFIG}, path: in.parquet", ID_NOTE_COLUMNS)
    assert [diagnostic.rule.code for diagnostic in analyze(Workspace(), path).diagnostics] == ["unsupported-file-type"]


@pytest.fixture
def opened_file(tmp_path):
    path = tmp_path / "in.csv"
    path.write_bytes(b"old " * 10_000)
    os.utime(path, (0, 0))
    file = DataFile(path, "in.csv")
    assert file.read(0, 4) == b"old "
    return file


@pytest.mark.skipif(os.name == "nt", reason="Windows does not replace an open file")
def test_a_replaced_file_is_read_in_the_version_that_was_opened(opened_file, tmp_path):
    (tmp_path / "new").write_bytes(b"new " * 20_000)
    (tmp_path / "new").replace(opened_file.path)
    with opened_file:
        assert opened_file.read(20_000, 100_000) == b"old " * 5_000
    with pytest.raises(ByteSourceError):
        opened_file.byte_source.read(0, 4)


def test_rows_that_are_appended_during_a_read_are_not_read(opened_file):
    with opened_file, opened_file.path.open("ab", buffering=0) as stream:
        stream.write(b"new")
        assert opened_file.read(39_996, 100) == b"old "


@pytest.mark.parametrize(("content", "message_part"), [(b"old ", "shrank"), (b"new " * 20_000, "rewritten")])
def test_a_file_that_is_overwritten_during_a_read_stops_the_run(opened_file, content, message_part):
    with pytest.raises(DataError, match=message_part), opened_file:
        opened_file.path.write_bytes(content)
        opened_file.read(20_000, 4)


@pytest.mark.parametrize(
    "members",
    [
        '"a":1.50,"b":[1e3,0.10,1.5,-0.0],"c":1E400,"d":12345678901234567.89',
        '"a":{},"b":{"c":{}},"d":[{}]',
        '"a":{"b":2},"a.b":1,"c":{"example.org":3,"x\\\\y":4},"No.":5',
        '"a":{"":1}',
    ],
)
@pytest.mark.parametrize("columns", ["id int", "id int; a any"])
def test_json_is_written_as_it_was_read(run, small_blocks, members, columns):
    data = f'{{"id":1,{members}}}\n' * 4
    assert run(data, JSON_CONFIG, columns).text == data


def test_a_declared_column_still_reads_a_key_with_a_dot_or_a_field_of_an_any_column(run):
    columns = "host string, source_name: host.name; body any; code int, source_name: body.code"
    (row,) = run('{"host.name":"web","body":{"code":5,"x":1}}', JSON_CONFIG, columns).rows
    assert row == {"host": "web", "body": {"code": 5, "x": 1}, "code": 5}


def test_declared_json_numbers_convert_from_any_notation(run):
    columns = "a int; b float; c decimal; d decimal, multiple: true"
    assert (
        run('{"a":1e3,"b":1.50,"c":1.0,"d":2.50}', JSON_CONFIG, columns).text
        == '{"a":1000,"b":1.5,"c":"1.0","d":["2.50"]}\n'
    )


def test_the_text_of_an_xml_record_is_read_as_a_column(run, small_blocks):
    data = "<r>" + '<x id="1">Sky <![CDATA[&]]> blue</x>' + '<x id="2"> Red </x>' * 9 + "</r>"
    rows = run(data, XML_RECORDS_CONFIG, "label string, source_name: '#text'").rows
    assert [row["label"] for row in rows] == ["Sky & blue", *["Red"] * 9]


def test_an_unmatched_xml_record_path_fails_only_for_a_wrong_root_or_letter_case(run):
    run("<q><x/></q>", XML_RECORDS_CONFIG, "a int?").assert_failure("root element is `q`")
    run("<r><X/></r>", XML_RECORDS_CONFIG, "a int?").assert_failure("`r/X`")
    assert run("<r><y/></r>", XML_RECORDS_CONFIG, "a int?").rows == []


def test_fixed_width_blank_lines_are_skipped_but_a_row_of_nulls_is_not(run):
    columns = "id int?, start: 0, width: 3"
    run("  1\n\n \n  x\n", FIXED_WIDTH_CONFIG, columns).assert_failure("input:4")
    assert run("  1\n\n \n   \n", FIXED_WIDTH_CONFIG, columns).rows == [{"id": 1}, {}]


def test_fixed_width_lines_must_be_padded_in_bytes(run):
    columns = "town string, start: 0, width: 5; zip int, start: 5, width: 5"
    run("Bonn 53111\nKöln 50667\n", FIXED_WIDTH_CONFIG, columns).assert_failure("input:2", "count bytes")
    assert run("Köln50667\n", FIXED_WIDTH_CONFIG, columns).rows == [{"town": "Köln", "zip": 50667}]


def test_fixed_width_dates_need_no_separators(run):
    columns = "day date, start: 0, width: 8; at date_time, start: 8, width: 14"
    assert run("2026013120260131082700", FIXED_WIDTH_CONFIG, columns).rows == [
        {"day": "2026-01-31", "at": "2026-01-31 08:27:00"}
    ]
