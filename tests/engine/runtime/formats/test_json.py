import json
import random

import pytest

from clinker_engine.runtime.formats.json.record_shape import JsonRecordShape
from tests.support.formats import NDJSON_CONFIG, record_return_values, set_read_block_bytes

JSON_CONFIG = "type: json"
PRESERVE_NULLS_SINK_CONFIG = f"{NDJSON_CONFIG}, preserve_nulls: true"


def generate_value(rng, depth):
    if depth and rng.random() < 0.3:
        items = [generate_value(rng, depth - 1) for _ in range(rng.randint(1, 3))]
        return rng.choice([items, dict(zip(rng.sample("pqr", 3), items, strict=False))])
    return rng.choice([None, True, 7, 10**25, 1.0, 1e-7, "", 'é"\\\n', '},{"id":'])


@pytest.mark.parametrize("seed", range(24))
def test_records_round_trip(run, small_blocks, seed):
    rng = random.Random(seed)
    records = [
        {"id": number} | {key: generate_value(rng, 2) for key in rng.sample("abc", rng.randint(0, 3))}
        for number in range(8)
    ]
    data, options = [
        ("\r\n\n".join(map(json.dumps, records)), ""),
        ("\ufeff" + json.dumps(records, indent=seed % 3 or None), ""),
        (json.dumps({"x": [records, 1.5e3], "in": {"rows": records, "n": {}}}), "record_path: in.rows"),
        ("\n".join(json.dumps(record, indent=2) for record in records) + "\n" * (seed % 3), "format: document"),
    ][seed % 4]
    output = run(data, f"{JSON_CONFIG}, options: {{{options}}}", "id int", PRESERVE_NULLS_SINK_CONFIG).text
    assert output.removesuffix("\n").split("\n") == [
        json.dumps(record, ensure_ascii=False, separators=(",", ":")) for record in records
    ]


@pytest.mark.parametrize(
    "irregular_members",
    [
        {"u": 1},
        {"u": None},
        {"n": 1.0},
        {"n": 10**19},
        {"f": 2**53 + 1},
        {"s": 5},
        {"s": "\ud83d"},
        {"o": None},
        {"o": {}},
        {"o": {"b": True, "c": 1}},
        {"new": 1},
        {"l": None},
        {"l": [None]},
        {"l": [{"t": [], "p": 1}]},
        {"l": [{"p": "1", "t": [1]}]},
        {"m": {}},
    ],
    ids=str,
)
@pytest.mark.parametrize("method_name", ["read_matching_lines", "read_matching_items"])
def test_records_of_one_shape_read_as_they_would_one_by_one(run, monkeypatch, irregular_members, method_name):
    rng = random.Random(str(irregular_members))
    records = [
        {"n": number, "u": rng.random() * 10 ** rng.randint(-30, 30), "o": {"b": number % 2 == 0}}
        | {"f": rng.choice([3, 0.1, None]), "s": rng.choice(['é😀"\\/\0\n', ""])}
        | {"l": [{"p": rng.choice([2, 2.5, 1e-7]), "t": ["a", None][:count]} for count in range(number % 4)]}
        | {"m": rng.choice([None, {"k": number}])}
        for number in range(60)
    ]
    del records[30]["f"]
    records[40] |= irregular_members
    run_arguments = (
        "\r\n".join(map(json.dumps, records))
        if method_name == "read_matching_lines"
        else json.dumps(records, indent=rng.choice([None, 1])),
        JSON_CONFIG,
        "f float?; s string; l any; m any",
        PRESERVE_NULLS_SINK_CONFIG,
    )
    expected = run(*run_arguments)
    monkeypatch.setattr("clinker_engine.runtime.formats.json.reader._SAMPLE_RECORD_COUNT", 2)
    set_read_block_bytes(monkeypatch, 2000)
    shape_read_results = record_return_values(monkeypatch, JsonRecordShape, method_name)
    assert run(*run_arguments)._replace(difference_ids=[]) == expected._replace(difference_ids=[])
    assert any(shape_read_results)


@pytest.mark.parametrize("invalid_item", ['{"s":"a\nb"}', '{"s":"a"} {"s":"b"}', '{"s":"a"},', '{"s":1}'])
@pytest.mark.parametrize("following_item_count", [0, 30])
def test_an_invalid_item_after_items_of_one_shape_names_its_line(run, monkeypatch, invalid_item, following_item_count):
    items = ['{"s":"é"}'] * 99 + [invalid_item] + ['{"s":"é"}'] * following_item_count
    set_read_block_bytes(monkeypatch, 200)
    run(f"[{',\n'.join(items)}]", JSON_CONFIG, "s string").assert_failure("input:100")


def test_a_document_that_is_cut_off_anywhere_stops_the_run(run):
    data = '{"rows": [{"id": 1}, {"id": 22}], "n": 2}'
    for length in range(len(data)):
        run(data[:length], f"{JSON_CONFIG}, options: {{record_path: rows}}", "id int").assert_failure("input")


@pytest.mark.parametrize(
    ("data", "message_parts"),
    [
        ('[{"id":1},\n]', ["input:2", "Invalid JSON"]),
        ('[{"id":1}\n{"id":2}]', ["input:2", "`,` or `]`"]),
        ('[{"id":1}]\n[]', ["input:2", "after the end"]),
        ('[{"id":1},\n{"id":NaN}]', ["input:2", "NaN"]),
        ('{"id":1}\n{"id":2} {"id":3}', ["input:2", "trailing"]),
        ('{\n"rows": []\n}', ["input:1", "record_path"]),
        (b'{"id":1}\n{"id":2,"a":"\xff"}', ["input:2", "not UTF-8"]),
        ('[\n{"id":1},\n\n{"id":1.5}]', ["input:4", "`1.5`"]),
        (r'{"id":1,"a":"\ud83d"}', ["input:1", r"\ud83d", "unpaired UTF-16 surrogate"]),
        (r'[{"a":"\ud83d\ude00\uD83D"}]', [r"`\uD83D", "unpaired UTF-16 surrogate"]),
        (r'{"a":"\ud83d","id":1}', ["unpaired UTF-16 surrogate"]),
        (r'{"a":"\ude00"}', ["unpaired UTF-16 surrogate"]),
        (r'{"a":"\ud83d\ud', ["incomplete"]),
        (r'{"a":"\\ud83d"', ["incomplete"]),
        ("[" * 5000 + "]" * 5000, ["nested too deeply"]),
        ("[" * 500_000, ["nested too deeply"]),
        ('{"id":1,"a":' + "[" * 70 + "]" * 70 + "}", ["nested too deeply"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_errors_name_their_line(run, data, message_parts):
    run(data, JSON_CONFIG, "id int").assert_failure(*message_parts)


@pytest.mark.parametrize(
    ("column_type", "json_text", "expected"),
    [
        ("int", "3.0", 3),
        ("int", "true", 1),
        ("int", '"42"', 42),
        ("int", "9007199254740993.0", None),
        ("float", "9007199254740993", None),
        ("decimal", "19.990", "19.990"),
        ("decimal", "12345678901234567890123", "12345678901234567890123"),
        ("string", "5", None),
        ("bool", "0", False),
        ("map", '{"a":{"b":1}}', {"a": {"b": 1}}),
        ("int, multiple: true", '"4"', [4]),
        ("decimal, multiple: true", "[1.10,2]", ["1.10", "2"]),
    ],
)
def test_a_column_accepts_only_lossless_conversions(run, column_type, json_text, expected):
    outcome = run(f'{{"v":{json_text}}}', JSON_CONFIG, f"v {column_type}")
    if expected is None:
        outcome.assert_failure("is not valid for")
    else:
        assert outcome.rows == [{"v": expected}]


def test_split_to_rows_gives_one_row_for_each_item(run):
    data = '{"id":1,"k":0,"l":[{"k":5},{"j":{"x":6}}]}\n{"id":2,"l":[]}\n{"id":3,"l":"z"}'
    assert run(data, f"{JSON_CONFIG}, split_to_rows: [{{field: l, position_column: n}}]", "id int").rows == [
        {"id": 1, "k": 5, "n": 1},
        {"id": 1, "k": 0, "j": {"x": 6}, "n": 2},
        {"id": 2},
        {"id": 3, "l": "z", "n": 1},
    ]


def test_a_row_of_a_split_record_has_the_records_line(run):
    data = '{"l":[1,2,3]}\n{"l":[4,"x"]}'
    run(data, f"{JSON_CONFIG}, split_to_rows: [l]", "l int").assert_failure("input:2 (row 5")


def test_records_with_no_keys_in_common_round_trip(run):
    records = [{"id": number, f"key{number}": number} for number in range(60)]
    assert run(json.dumps(records), JSON_CONFIG, "id int").rows == records


def test_dotted_columns_nest_and_nulls_are_left_out(run):
    data = "a.x,b,a.y,c\\.d,e.f\n1,2024-03-01 10:00:00,2,3,\n"
    output = run(data, "type: csv", "a.x float; b date_time; a.y decimal; c\\.d int; e.f int?", JSON_CONFIG).text
    assert output == '[\n{"a":{"x":1.0,"y":"2"},"b":"2024-03-01 10:00:00","c.d":3}\n]\n'


def test_pretty_output_is_indented(run):
    output = run('{"a":[1]}', JSON_CONFIG, "a array", f"{JSON_CONFIG}, options: {{pretty: true}}").text
    assert output == '[\n{\n  "a": [\n    1\n  ]\n}\n]\n'


def test_a_value_that_json_cannot_represent_stops_the_run(run):
    run("a,a.b\n1,2\n", "type: csv", "a int").assert_failure("`a`", "`a.b`")
    run("a\n1\n2\n", "type: csv", "a float", cxl="emit b = [if a > 1 then a % 0.0 else a]").assert_failure(
        "input:3", "NaN"
    )


@pytest.mark.parametrize("sink_config", ["type: json", "type: xml"])
def test_a_null_parent_of_a_declared_column_stops_a_sink_unless_it_is_dropped(run, sink_config):
    data = '{"o":{"a":"x"}}\n{"o":null}'
    run(data, JSON_CONFIG, "o.a string?", sink_config).assert_failure("input:2", "`o` is null", "on_unmapped")
    assert "x" in run(data, f"{JSON_CONFIG}, on_unmapped: {{mode: drop}}", "o.a string?", sink_config).text


@pytest.mark.parametrize("field_type", ["string", "int"])
@pytest.mark.parametrize("value", [[1, "a"], {"k": 1}, []], ids=str)
def test_an_array_or_object_in_a_section_field_is_kept_with_a_warning(run, field_type, value):
    envelope_config = "envelope: {sections: {head: {extract: {json_pointer: /h}, fields: {v: TYPE}}}}"
    source_config = f"{JSON_CONFIG}, options: {{record_path: rows}}, {envelope_config.replace('TYPE', field_type)}"
    result = run(
        json.dumps({"h": {"v": value}, "rows": [{"n": 1}]}), source_config, "n int", cxl="emit v = $doc.head.v"
    )
    assert result.rows == [{"n": 1, "v": value}]
    assert result.difference_ids == ["document-field-index"]


def test_a_file_of_another_format_is_not_read_as_bare_values(run):
    run("1\n2\n", "type: json", "id int?").assert_failure("input:1", "not a JSON array or NDJSON")


def test_concat_takes_untyped_values_of_any_kind(run):
    result = run('{"a":"n","b":2.5,"c":[1]}', "type: json", "a string; b any; c any", cxl="emit a = a.concat(b, c)")
    assert result.rows[0]["a"] == "n2.5[1]"


@pytest.mark.parametrize("options", ["{}", "{format: array}", "{format: ndjson}"])
def test_an_empty_file_has_no_rows(run, options):
    assert run(" \n", f"type: json, options: {options}", "id int").rows == []
