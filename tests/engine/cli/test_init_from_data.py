"""`clinker init --from` writes a pipeline that checks clean, passes its test, and preserves each value's meaning."""

import json
from pathlib import Path

import pytest

from clinker_engine.runtime.formats import detection

CASES_BY_FILE_NAME = {
    "Bank 2026.csv": (
        'Ref,Amount ($),if,zip,Day,Count,Odd\n007,"1,200.50",3,01234,31/01/2026,n/a,"1,234"\n'
        '008,(12.00),,99999,01/02/2026,4,"2,000"\n009,n/a,5,11111,02/02/2026,,"3,000"\n',
        "bank_2026.csv",
        'Ref,amount,if_,zip,Day,Count,Odd\n007,1200.50,3,01234,2026-01-31,,"1,234"\n'
        '008,-12.00,,99999,2026-02-01,4,"2,000"\n009,,5,11111,2026-02-02,,"3,000"\n',
    ),
    "names.txt": ("Prénom;a b;a_b\nZoé;1,5;x\n", "names.csv", "prenom,a_b_2,a_b\nZoé,1.5,x\n"),
    "index.csv": (",price\n0,1.5\n", "index.csv", "column_1,price\n0,1.5\n"),
    "log.csv": (
        "at,seen\n2026-01-31 08:00:00.25,2026-01-31 09:00:00\n2026-01-31 08:00:01,NA\n",
        "log.csv",
        "at,seen\n2026-01-31T08:00:00.250,2026-01-31T09:00:00\n2026-01-31T08:00:01,\n",
    ),
    "points.csv": ("0.5,7\n1.5,8\n", "points.csv", "col_0,col_1\n0.5,7\n1.5,8\n"),
    "prices.csv": ("Meier;12,50\nKurz;7,25\n", "prices.csv", "col_0,col_1\nMeier,12.50\nKurz,7.25\n"),
    "pairs.csv": ("1,5;2,5\n3,5;4,5\n", "pairs.csv", "col_0,col_1\n1.5,2.5\n3.5,4.5\n"),
    "visits.csv": ("2026-01-01,a\n2026-01-02,b\n", "visits.csv", "col_0,col_1\n2026-01-01,a\n2026-01-02,b\n"),
    "days.csv": ("land,1/2/26,1/3/26\nA,5,6\n", "days.csv", "land,_1_2_26,_1_3_26\nA,5,6\n"),
    "answers.csv": ("no,no\nyes,no\n", "answers.csv", "col_0,col_1\nno,no\nyes,no\n"),
    "years.csv": ("land,2019,2021\nA,5,6\n", "years.csv", "land,_2019,_2021\nA,5,6\n"),
    "trailing.csv": ("a,b,,\n1,x,,\n", "trailing.csv", "a,b,\n1,x,\n"),
    "spaces.csv": ("a,b,,\n1,x,,\n2,y, ,\n", "spaces.csv", "a,b,\n1,x,\n2,y,\n"),
    "cities.csv": ("id,都市,${HOME}\n1,京都,x\n", "cities.csv", "id,都市,home\n1,京都,x\n"),
    "dotted.json": (
        '[{"a.b": 1.50, "at": "2026-01-31T08:00:00+02:00"}]',
        "dotted.ndjson",
        '{"a_b":1.5,"at":"2026-01-31T08:00:00+02:00"}\n',
    ),
    "pairs.json": ("[[1, 2], [3]]", "pairs.ndjson", '{"column_1":[1,2]}\n{"column_1":[3]}\n'),
    "shop.json": (
        '{\n"users": [{"id": 1}, {"id": 2}],\n"orders": [{"total": 3}]\n}',
        "shop_orders.ndjson",
        '{"total":3}\n',
    ),
    "rooms.xml": (
        '<x:all xmlns:x="urn:x"><x:room x:no="12" area="4.10"/><x:room x:no="B" area="0.3"/></x:all>',
        "rooms.ndjson",
        '{"x_no":12,"area":4.1}\n{"x_no":"B","area":0.3}\n',
    ),
    "settings.xml": ("<s><a><b>x</b></a><c><d>y</d></c></s>", "settings.ndjson", '{"a_b":"x","c_d":"y"}\n'),
    "events.jsonl": (
        '{"id": 1, "user": {"name": "a"}}\n{"id": 2, "tags": ["x"]}\n',
        "events.ndjson",
        '{"id":1,"user_name":"a"}\n{"id":2,"tags":["x"]}\n',
    ),
    "page.json": ('{"data": {"items": [{"n": "1"}, {"n": "2"}]}}', "page.ndjson", '{"n":"1"}\n{"n":"2"}\n'),
    "feed.xml": (
        '<feed><title>t</title><item id="1"><v>a</v></item><item id="2"><v>b</v></item></feed>',
        "feed.ndjson",
        '{"id":1,"v":"a","feed_title":"t"}\n{"id":2,"v":"b","feed_title":"t"}\n',
    ),
    "batch.xml": (
        '<b no="007"><from><id>x</id></from><i n="1"/><i n="2"/><i n="3"/></b>',
        "batch_i.ndjson",
        '{"_n":1,"b_no":"007"}\n{"_n":2,"b_no":"007"}\n{"_n":3,"b_no":"007"}\n',
    ),
    "sender.xml": ('<b><from><a-b>x</a-b></from><i n="1"/><i n="2"/></b>', "sender_from.ndjson", '{"a_b":"x"}\n'),
    "reply.json": (
        '{"ok": true, "n": 2, "rate": 1.5, "rows": [{"header_n": "a long enough value", "都市": "x"}]}',
        "reply.ndjson",
        '{"header_n":"a long enough value","都市":"x","header_ok":true,"header_n_2":2,"header_rate":1.5}\n',
    ),
    "paged.json": (
        '{"a/${B}": {"next": "p2"}, "rows": [{"id": 1}, {"id": 2}, {"id": 3}, {"id": 4}]}',
        "paged.ndjson",
        "".join(f'{{"id":{number},"a_b_next":"p2"}}\n' for number in range(1, 5)),
    ),
    "tags.json": ('{"rows": [{"id": 1}, {"id": 2}], "tags": ["x"]}', "tags_tags.ndjson", '{"column_1":"x"}\n'),
}


@pytest.mark.parametrize("name", CASES_BY_FILE_NAME)
def test_the_generated_pipeline_checks_runs_and_passes_its_test(clinker, name):
    content, output_name, expected_output = CASES_BY_FILE_NAME[name]
    Path("project/data").mkdir(parents=True)
    Path("project/data", name).write_bytes(content.encode())
    assert clinker("init", "project", "--from", f"project/data/{name}")[0] == 0
    pipeline_path = next(path for path in Path("project").glob("*.yaml") if ".test" not in path.name)
    check_output = clinker("check", "--data", "project")[1]
    assert check_output.endswith("0 errors, 0 warnings.\n"), check_output + pipeline_path.read_text()
    assert clinker("test", "project")[0] == 0
    assert clinker("run", str(pipeline_path))[0] == 0
    assert Path("project/output", output_name).read_text("utf-8") == expected_output


def test_type_inference_includes_the_last_block_of_a_file(clinker):
    Path("late.csv").write_text(
        "id,amount,day,note\n" + f"1,2,01/02/2026,{'x' * 500}\n" * 20_000 + "007,NA,01/31/2026,x\n"
    )
    assert clinker("init", "--from", "late.csv")[0] == clinker("run", "late.yaml")[0] == 0
    assert Path("output/late.csv").read_text().endswith("\n007,,2026-01-31,x\n")


def test_an_encoding_is_declared_and_never_guessed(clinker):
    Path("names.csv").write_bytes("name\nZoé\n".encode("latin-1"))
    assert "names.csv:2: The file is not UTF-8. Pass its encoding" in clinker("init", "--from", "names.csv")[1]
    assert "No encoding is named `zip`" in clinker("init", "--from", "names.csv", "--encoding", "zip")[1]
    assert clinker("init", "--from", "names.csv", "--encoding", "iso-8859-1")[0] == clinker("run", "names.yaml")[0] == 0
    assert Path("output/names.csv").read_text("utf-8") == "name\nZoé\n"


@pytest.mark.parametrize(
    ("name", "text", "encoding", "file_declares_encoding"),
    [
        ("a.csv", "id,city\r\n1,京都\r\n", "cp932", False),
        ("a.csv", "id\tcity\n1\t京都\n", "utf-16", True),
        ("a.json", '[{"city": "京都"}]', "utf-32", True),
        ("a.json", '[{"city": "Malmö"}]', "windows-1252", False),
        ("a.xml", '<?xml version="1.0" encoding="EUC-JP"?><a><city>京都</city></a>', "euc-jp", True),
        ("a.xml", '<?xml version="1.0" encoding="UTF-16"?><a><city>京都</city></a>', "utf-16", True),
        ("a.xml", '<?xml version="1.0" encoding="UTF-16"?><a><city>京都</city></a>', "utf-8", False),
    ],
)
def test_an_encoding_that_no_source_reads_gets_a_portable_copy(clinker, name, text, encoding, file_declares_encoding):
    Path(name).write_bytes(text.encode(encoding))
    if not file_declares_encoding:
        assert "`--encoding`" in clinker("init", "--from", name)[1] and not list(Path().glob("*.utf8.*"))
    output = clinker("init", "--from", name, *(() if file_declares_encoding else ("--encoding", encoding)))[1]
    assert f"a UTF-8 copy of `{name}`" in output and Path("a.yaml").read_text().startswith("# The pipeline reads")
    assert clinker("check", "--data", "--strict")[0] == clinker("run", "a.yaml")[0] == 0
    assert ("京都" if "京都" in text else "Malmö") in next(Path("output").glob("a.*")).read_text("utf-8")
    assert Path(name).read_bytes() == text.encode(encoding)


@pytest.mark.parametrize("newline", [b"\r", b"\r\n"])
def test_an_invalid_byte_in_a_later_block_is_located(clinker, newline):
    files = {"a.csv": newline.join([*[b"x" * 1000] * 5000, b"\xe9."])}
    assert "a.csv:5001: The file is not UTF-8" in clinker("init", "--from", "a.csv", files=files)[1]


def test_a_declaration_after_a_comment_names_the_encoding(clinker):
    files = {"a.xml": '<!-- c --><?xml version="1.0" encoding="cp932"?><a><city>京都</city></a>'.encode("cp932")}
    assert clinker("init", "--from", "a.xml", files=files)[0] == clinker("run", "a.yaml")[0] == 0
    assert Path("output/a.ndjson").read_text("utf-8") == '{"city":"京都"}\n'


def test_a_file_in_the_output_directory_gets_another_output_path(clinker):
    Path("output").mkdir()
    Path("output/a.csv").write_text("id\n1\n")
    assert clinker("init", "--from", "output/a.csv")[0] == clinker("run", "a.yaml")[0] == 0
    assert Path("output/a_result.csv").read_text() == "id\n1\n"


def test_an_existing_copy_is_not_overwritten(clinker):
    files = {"a.csv": "id\n1\n".encode("utf-16"), "a.utf8.csv": "earlier"}
    assert "exist already: a.utf8.csv" in clinker("init", "--from", "a.csv", files=files)[1]
    assert Path("a.utf8.csv").read_text() == "earlier"


@pytest.mark.parametrize("object_count", [1, 3])
def test_indented_objects_are_read_with_a_note_that_upstream_cannot(clinker, object_count):
    files = {"a.json": '{\n  "id": 1,\n  "tags": [{}],\n  "address": { "zip": "02110" }\n}\n' * object_count}
    output = clinker("init", "--from", "a.json", files=files)[1]
    assert output.count("Note:") == 1 and "not portable" in output and "jq -c" in output
    assert clinker("test")[0] == clinker("run", "a.yaml")[0] == 0
    assert Path("output/a.ndjson").read_text() == '{"id":1,"tags":[{}],"address_zip":"02110"}\n' * object_count


@pytest.mark.parametrize("text", ['{"id":1}{"id":2}', '{"id":1}\n{\n"id":2}'])
def test_concatenated_objects_are_rows(clinker, text):
    assert clinker("init", "--from", "a.json", files={"a.json": text})[0] == clinker("run", "a.yaml")[0] == 0
    assert Path("output/a.ndjson").read_text() == '{"id":1}\n{"id":2}\n'


JSON_ROWS = '"rows": [' + ", ".join(['{"id": 1}'] * 20) + "]"
XML_ROWS = '<i n="1"/>' * 20


@pytest.mark.parametrize(
    ("name", "text", "unread_names"),
    [
        ("a.json", f'{{"ok": true, "meta": {{"page": 1, "size": 2}}, {JSON_ROWS}}}', "`ok`"),
        ("a.json", f'{{"ok": true, "meta": {{"page": 1}}, {JSON_ROWS}}}', "`meta.page`"),
        ("a.json", f'{{"a-b": 1, "big": {2**64}, "pi": 3.14159265358979323846, {JSON_ROWS}}}', "`a-b`, `big`, `pi`"),
        ("a.xml", f'<r v="2"><c><t>x</t><u>y</u>{XML_ROWS}</c></r>', "`r/@v`"),
        ("a.xml", f'<r xmlns:x="urn:x"><t>1</t><x:t>2</x:t>{XML_ROWS}</r>', "`r/t`"),
    ],
)
def test_the_values_that_upstream_cannot_read_are_named(clinker, name, text, unread_names):
    assert f"are not read: {unread_names}.\n" in clinker("init", "--from", name, files={name: text})[1]
    assert clinker("check", "--data", "--strict")[0] == 0


def test_no_section_encloses_the_records_of_a_large_file(clinker, monkeypatch):
    monkeypatch.setattr(detection, "HEAD_BYTES", 200)
    text = f'{{"ok": true, "meta": {{"page": 1}}, {JSON_ROWS}}}'
    output = clinker("init", "--from", "a.json", files={"a.json": text})[1]
    assert "are not read: `ok`." in output and "that follow the first" in output
    assert "emit meta_page = $doc.meta.page" in Path("a.yaml").read_text()


@pytest.mark.parametrize(("template", "selector"), [("%s", "."), ('{"a b": %s}', '."a b"')])
def test_records_under_their_ids_get_the_command_that_makes_them_rows(clinker, template, selector):
    files = {"a.json": template % '{"u1": {"n": 1}, "u2": {"n": 2}, "u3": {"n": 3, "x": 1}}'}
    assert f"`jq '{selector} |= to_entries' a.json`" in clinker("init", "--from", "a.json", files=files)[1]


RECORDS_BY_ID = "{" + ", ".join(f'"u{index}": {{"n": {index}}}' for index in range(21)) + "}"


@pytest.mark.parametrize(("template", "header"), [("%s", ""), ('{"v": 2,\n"db": {"users": %s}}', ',"header_v":2')])
def test_many_records_under_their_ids_are_rows_of_a_portable_copy(clinker, template, header):
    output = clinker("init", "--from", "a.json", files={"a.json": template % RECORDS_BY_ID})[1]
    assert "reads `a.rows.json`, a copy of `a.json`" in output and "to_entries' a.json`" in output
    assert clinker("check", "--data", "--strict")[0] == clinker("test")[0] == clinker("run", "a.yaml")[0] == 0
    expected_rows = [f'{{"key":"u{index}","value_n":{index}{header}}}' for index in range(21)]
    assert Path("output/a.ndjson").read_text().splitlines() == expected_rows


def test_json_output_has_the_created_paths_or_the_data_for_the_next_step(clinker):
    Path("a.csv").write_bytes("Title\nid;price\n1;5 €\n".encode("windows-1252"))

    def run_init(*options):
        exit_code, output = clinker("init", "--format", "json", "--from", "a.csv", *options)
        return exit_code, json.loads(output)

    for options in ((), ("--encoding", "iso-8859-1")):
        exit_code, report = run_init(*options)
        assert exit_code == 1 and report["error"].startswith("a.csv:3: ") and "encoding" not in report["error"]
        assert report["encodings"][0] == {"name": "windows-1252", "languages": "Western European"}
    exit_code, report = run_init("--encoding", "windows-1252")
    assert (exit_code, report["created_paths"]) == (0, ["a.yaml", "a.test.yaml"]) and "line 2" in report["notes"][0]
    assert run_init()[1]["existing_paths"] == ["a.yaml", "a.test.yaml"]


def test_a_few_ragged_rows_are_dead_lettered_and_do_not_affect_the_types(clinker):
    output = clinker("init", "--from", "a.csv", files={"a.csv": "id,total,note\n1,2,x\n2,3,y\nTotal,5\n"})[1]
    assert "1 of 3 rows" in output and "not portable" in output
    assert "{ name: id, type: int }" in Path("a.yaml").read_text()
    assert (clinker("test")[0], clinker("run", "a.yaml")[0]) == (0, 2)
    assert Path("output/a.csv").read_text() == "id,total,note\n1,2,x\n2,3,y\n"
    assert "Total,5" in Path("output/a.rejected.csv").read_text()


def test_title_rows_are_reported(clinker):
    Path("report.csv").write_text("Sales\nid;total\n1;2\n")
    assert "Note: The header of `report.csv` is on line 2." in clinker("init", "--from", "report.csv")[1]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("project/empty.csv", "", "The file is empty"),
        ("project/none.json", "[]", "No records can be read"),
        ("project/broken.json", '{\n"a": }', "broken.json:2: Invalid JSON"),
        ("project/comment.json", '// Orders\n[{"a": 1}]', "JSON has no comments"),
        ("project/comma.json", '[{"a": 1},\n]', "Remove the comma after the last item"),
        ("project/member_comma.json", '{"a": 1,}', "Remove the comma after the last item"),
        ("project/objects.json", '{"a": 1},\n{"a": 2}', "enclose them all in `[` and `]`"),
        ("project/arrays.json", '[{"a": 1}]\n[{"a": 2}]', "Merge the arrays"),
        ("project/semicolon.json", '[{"a": 1}];', "at `;`: there is more text after the end of the JSON. Remove it"),
        ("project/script.json", 'const rows = [{"a": 1}]', "This is JavaScript"),
        ("project/member.json", '"a": {"b": 1}', "enclose it in `{` and `}`"),
        ("project/nan.json", RECORDS_BY_ID.replace("20}", "NaN}"), "nan.json:1: Invalid JSON at `NaN"),
        ("project/word.json", '[{"a": None}]', "The only bare words"),
        ("project/quotes.json", "[{'a': 1}]", 'Enclose each key and string in `"`'),
        ("project/path.json", r'[{"a": "C:\data"}]', "write a backslash as"),
        ("project/lines.json", '[{"a": "x\ny"}]', "write a line break as"),
        ("project/unclosed.xml", "<a><b></a>", "close the element that is still open"),
        ("project/roots.xml", "<a>1</a><a>2</a>", "A file has one root element"),
        ("project/ascii.xml", '<?xml version="1.0" encoding="ascii"?><a>', "truncated"),
        ("project/wide.xml", '<?xml version="1.0" encoding="utf-16"?><a>1</a>', "wide.xml:1: The file is not UTF-16"),
        ("project/unknown.xml", '<?xml version="1.0" encoding="hex"?><a>1</a>', "encoding `hex` is unknown"),
        ("project/totals.csv", "a,b,c\n1,2,3\nTotal,3\n", "If it is a totals or footer row, remove it"),
        ("project/two.csv", "a,b,c\n1,2,3\n" + "w,x,y,z\n" * 5, "has 4 cells, but line 1 has 3"),
        ("project/links.csv", "id,name,links\n1,a,x,y\n", "has 4 cells, but line 1 has 3"),
        ("project/commas.csv", "id,name\n1,a,\n2,b,\n", "has 3 cells, but line 1 has 2"),
        ("project/unnamed.csv", "a,b,,\n1,2,,3\n", "column 4 has values"),
        ("project/book.xlsx", "PK", "Excel workbook"),
        ("outside.csv", "a\n1\n", "is outside"),
    ],
)
def test_an_unusable_file_creates_nothing(clinker, name, content, message):
    Path("project").mkdir()
    Path(name).write_text(content)
    exit_code, output = clinker("init", "project", "--from", name)
    assert (exit_code, message in output, "`options`" in output) == (1, True, False), output
    assert set(Path("project").iterdir()) <= {Path(name)}
