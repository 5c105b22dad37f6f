"""Each action, on events that it handles and on events that it cannot."""

import json

import pytest

from tests.support.jobs import build_job, run_job_text

REQUIRED_ID_SCHEMA_YAML = """schema: {schema-string: '{"required": ["id"]}'}"""

# An action, its input events and its expected output events. A string is a line of input.
SUCCESS_CASES = [
    ("json: {input-field: p}", [{"p": '{"seat": 12}'}], [{"p": '{"seat": 12}', "seat": 12}]),
    ("json: {remove: true}", ['{"n": 12345678901234567890123}'], [{"n": 12345678901234567890123}]),
    ("json: {input-field: p, output-field: p, remove: true}", [{"p": "[1]"}], [{"p": [1]}]),
    (
        "csv: {input-field: t, remove: true}",
        [{"t": "a,b\n"}, {"t": "a,b\n"}, {"t": "a,b\n1,2\n"}, {"t": "c\n3\n"}],
        [{"a": "1", "b": "2"}, {"c": "3"}],
    ),
    (r'key-value: {input-field: t, delim: "\n", remove: true}', [{"t": "a=1\r\n\tb=2"}], [{"a": "1", "b": "2"}]),
    (
        "convert: {auto: true, format: currency, fields: [fee: num, sku: str]}",
        [{"id": "ORD-123", "price": "$1,200", "fee": "USD 5", "sku": "ABC1"}],
        [{"id": "ORD-123", "price": 1200, "fee": 5, "sku": "ABC1"}],
    ),
    (
        "add: {description: '{{unset}}', kv-pairs: {description: 'from {{job}}'}}",
        [{"n": 1}],
        [{"n": 1, "description": "from job"}],
    ),
    ("add: {kv-pairs: {t: '${time|now_time_fmt %% - 1.5h}'}}", [{"n": 1}], [{"n": 1, "t": "%"}]),
    (
        "script: {run: 'user.name = user.name .. 1; user.home.pin = nil'}",
        [{"user.name": "a", "user.home.pin": 1}, {"user": {"id": 1}, "user.name": "a", "user.home.pin": 1}],
        [{"user.name": "a1"}, {"user": {"id": 1}, "user.name": "a1"}],
    ),
    ("xml: {remove: true}", ['<a id="1"><b>x</b><b>é</b></a>'], [{"a": {"@id": "1", "b": ["x", "é"]}}]),
    ("xml: {remove: true, arrays: [b]}", ["<a><b>x</b></a>"], [{"a": {"b": ["x"]}}]),
    (
        "csv: {autoconvert: true, remove: true}",
        ["fruit,kg,id", "pear,4,007"],
        [{"fruit": "pear", "kg": 4, "id": "007"}],
    ),
    ("csv: {remove: true}", ["a; b", '"x', "", 'y ""z""";5" pipe'], [{"a": 'x\n\ny "z"', "b": '5" pipe'}]),
    ("csv: {fields: {a: str, b: num}, remove: true}", ["1,2", "3,"], [{"a": "1", "b": 2}, {"a": "3", "b": None}]),
    ("csv: {input-field: t}", [{"t": "a\n1\n2", "k": 0}], [{"k": 0, "a": "1"}, {"k": 0, "a": "2"}]),
    (
        r"extract: {pattern: 'door (\d+) (\w+)', output-fields: [n, s], remove: true}",
        ["door 7 åpen"],
        [{"n": "7", "s": "åpen"}],
    ),
    ("extract: {pattern: '(?<a>x)(?P<b>y)?', drop: true, remove: true}", ["x", "z"], [{"a": "x"}]),
    ("extract: {pattern: '(.)-(.)', output-pattern: '$2$$${1}'}", ["a-b"], [{"_raw": "b$a"}]),
    (
        "key-value: {delim: ';', key-value-delim: ':', autoconvert: true, remove: true}",
        ["lane:3; car : red;"],
        [{"lane": 3, "car": "red"}],
    ),
    (
        "key-value: {remove: true}",
        [r'a=1 m="x \"y\"" a=2 e= u=b=c'],
        [{"a": ["1", "2"], "m": 'x "y"', "e": "", "u": "b=c"}],
    ),
    ("key-value: {remove: true}", ['"a b"=1 "c=d"="e f"'], [{"a b": "1", "c=d": "e f"}]),
    (
        "convert: {auto: true}",
        [{"a": "32E0134", "b": "1.5e3", "c": "0.12345678901234567890", "d": "1e-5"}],
        [{"a": "32E0134", "b": 1500.0, "c": "0.12345678901234567890", "d": 1e-5}],
    ),
    ("key-value: {delim: ',', input-field: p, remove: true}", [{"p": "a=1,\tb=2\r"}], [{"a": "1", "b": "2"}]),
    ("key-value: {remove: true, multiple: last}", ["a=1 a=2"], [{"a": "2"}]),
    ("expand-events: {input-field: i}", [{"k": 1, "i": [{"a": 1}, 2]}], [{"k": 1, "a": 1}, {"k": 1, "i": 2}]),
    (
        "rename: [nm: name, /a/b: c.d, absent: x]",
        [{"nm": "Ida", "a": {"b": 1}}],
        [{"a": {}, "name": "Ida", "c": {"d": 1}}],
    ),
    ("remove: [t.0, t.1]", [{"t": [1, 2, 3]}], [{"t": [3]}]),
    ("filter: {how: {schema: [a.b, a]}}", [{"a": {"b": 1}, "c": 2}], [{"a": {"b": 1}}]),
    ("rename: {fields: {a: b}, overwrite: true}", [{"a": 1, "b": 2}], [{"b": 1}]),
    ("copy: ['$.t[1]': x]", [{"t": [1, 2]}], [{"t": [1, 2], "x": 2}]),
    ("remove: [pin, a.b, absent]", [{"pin": 1, "a": {"b": 1, "c": 2}}], [{"a": {"c": 2}}]),
    (
        "flatten:",
        [{"car": {"doors": 5, "t": [1, {"x": None}], "e": []}}],
        [{"car.doors": 5, "car.t.0": 1, "car.t.1.x": None}],
    ),
    (
        "flatten: {fields: {subset: [a]}, separator: _, preserve-empty-arrays: true}",
        [{"a": {"e": []}, "b": {"c": 1}}],
        [{"b": {"c": 1}, "a_e": []}],
    ),
    (
        "convert: [n: num, s: str, b: bool, l: split]",
        [{"n": " 8.25", "s": 5, "b": "Yes", "l": "1, x"}],
        [{"n": 8.25, "s": "5", "b": True, "l": [1, "x"]}],
    ),
    (
        "convert: {fields: [p: num], format: currency}",
        [{"p": "-$1,234.50"}, {"p": "12 EUR"}, {"p": ""}],
        [{"p": -1234.5}, {"p": 12}, {"p": ""}],
    ),
    ("convert: {fields: [p: num], null-behaviour: default}", [{"p": None}], [{"p": 0}]),
    ("convert: [a: K/M, t: ms/s]", [{"a": 512, "t": "2 m"}], [{"a": 0.5, "t": 120}]),
    (
        "convert: {auto: true}",
        [{"a": "1", "b": "01", "c": "true", "d": "1e999"}],
        [{"a": 1, "b": "01", "c": True, "d": "1e999"}],
    ),
    ("add: {kv-pairs: {unit: kg, w: 0, n: null}}", [{"w": 3}], [{"w": 3, "unit": "kg", "n": None}]),
    (
        "add: {kv-pairs: {w: '${w}!', v: ['${o.n}', '${x||-} $${y}']}, overwrite: true}",
        [{"w": 3, "o": {"n": 1}}],
        [{"w": "3!", "o": {"n": 1}, "v": [1, "- ${y}"]}],
    ),
    ("add: {kv-pairs: {big: true}, condition: n > 1}", [{"n": 1}, {"n": 2}], [{"n": 1}, {"n": 2, "big": True}]),
    ("filter: {condition: n ~= nil && n > 1}", [{"n": 1}, {"n": 2}, {"m": 3}], [{"n": 2}]),
    ("filter: {condition: flag}", [{"flag": None}, {"flag": 0}], [{"flag": 0}]),
    ("filter: {how: {patterns: {sku: ^B}}}", [{"sku": "B2"}, {"sku": "A1"}, {"x": 1}], [{"sku": "B2"}]),
    ("filter: {how: {exclude: {sku: ^B}}}", [{"sku": "B2"}, {"x": 1}], [{"x": 1}]),
    (
        "filter: {how: {schema: [a, b.c]}}",
        [{"a": 1, "b": {"c": 2, "d": 3}, "e": 4}, {"a": 1}],
        [{"a": 1, "b": {"c": 2}}],
    ),
    (
        "filter: {how: {schema: ['items[0].id']}}",
        [{"items": [{"id": 1, "n": 2}, {"id": 3}]}, {"items": []}, {"items": {"0": {"id": 4}}}, {"items.0.id": 5}],
        [{"items": [{"id": 1}]}, {"items": {"0": {"id": 4}}}, {"items.0.id": 5}],
    ),
    (
        "filter: {how: {schema: ['t[2][0]', 't[0].a', 't[0].b']}}",
        [{"t": [{"a": 1, "b": 2, "c": 3}, 4, [5, 6], 7]}],
        [{"t": [{"a": 1, "b": 2}, None, [5]]}],
    ),
    ("filter: {how: {empty: true}}", [{"a": ""}, {"a": []}, {"a": 0}], [{"a": 0}]),
    ("filter: {condition: k, how: {expression: n > 1}}", [{"n": 0}, {"n": 0, "k": True}], [{"n": 0}]),
    ("filter: {condition: n == 2, discard-until: true}", [{"n": 1}, {"n": 2}, {"n": 3}], [{"n": 2}, {"n": 3}]),
    (
        f"assert: {{behaviour: {{no-warnings: drop-onfailure}}, {REQUIRED_ID_SCHEMA_YAML}}}",
        [{"id": 1}, {"x": 1}],
        [{"id": 1}],
    ),
    (
        "csv-stringify: {fields: [c, n, x, q], output-field: c}",
        [{"c": "Oslo, NO", "n": 2, "q": 'a"\n'}],
        [{"c": '"Oslo, NO",2,,"a""\n"', "n": 2, "q": 'a"\n'}],
    ),
    (
        "chunk: {input-field: t, output-field: t, size: 2}",
        [{"t": "wxyzé"}, {"t": ""}],
        [{"t": ["wx", "yz", "é"]}, {"t": []}],
    ),
    ("chunk: {input-field: t, output-field: t, size: 3, overlap: 1}", [{"t": "abcde"}], [{"t": ["abc", "cde"]}]),
    (
        "chunk: {mode: tokens, size: 2, output: events}",
        [{"text": "It's 3.14 here"}],
        [{"chunks": "It's 3.14"}, {"chunks": "here"}],
    ),
    ("tokenize: {output-field: chunks}", [{"chunks": ["a b.", "ø"]}], [{"chunks": [["a", "b", "."], ["ø"]]}]),
]

# An action, an event that it cannot handle, and the expected warning.
FAILURE_CASES = [
    ("json: {input-field: p, remove: true}", {"p": "{oops"}, "not valid JSON"),
    ("json: {input-field: p}", {"p": "[" * 100_000}, "nested too deeply"),
    ("json: {input-field: p}", {"p": "[1]"}, "not an object"),
    ("json: {input-field: p}", {"q": 1}, "`p` is missing"),
    ("xml: {input-field: p}", {"p": "<a><b></a>"}, "not valid XML"),
    ("xml: {input-field: p}", {"p": '<!DOCTYPE a [<!ENTITY e "x">]><a>&e;</a>'}, "entities"),
    ("csv: {input-field: p, fields: {a: str, b: str}, remove: true}", {"p": "1,2,3"}, "3 cells"),
    ("extract: {input-field: p, pattern: '^(a+)+$', remove: true}", {"p": "a" * 5000 + "!"}, "does not match"),
    ("key-value: {input-field: p, remove: true}", {"p": "words"}, "no key-value pair"),
    ("expand-events: {input-field: p}", {"p": []}, "non-empty array"),
    ("rename: [a: b]", {"a": 1, "b": 2}, "`b` already exists"),
    ("flatten:", {"a": {"b": 1}, "a.b": 2}, "same name"),
    ("convert: [n: K/M]", {"n": 10**400 + 1}, "too large"),
    ("convert: [n: num]", {"n": "nan"}, "`nan`, which is not a number"),
    ("convert: {fields: [n: num], format: currency}", {"n": "TBD"}, "not a number"),
    ("convert: {fields: [n: num], format: currency}", {"n": "€1.234,56"}, "not a number"),
    ("convert: {fields: [n: num], format: comma-number}", {"n": "1,5"}, "not a number"),
    ("add: {kv-pairs: {a: '${b}'}}", {"c": 1}, "`b` is missing"),
    ("time: {input-field: t}", {"t": "31/02"}, "does not match"),
    ("pdf-text: {input-field: p}", {"p": "bm90IGEgUERG"}, "not a PDF"),
    ("docx-to-text: {input-field: p}", {"p": "bm90IGEgUERG"}, "not a Word document"),
    ("cluster:", {"vector": "x"}, "not an array of numbers"),
    (f"assert: {{behaviour: {{drop-onfailure: false}}, {REQUIRED_ID_SCHEMA_YAML}}}", {"x": 1}, '"id" is a required'),
]


@pytest.mark.parametrize(("action", "events", "expected"), SUCCESS_CASES, ids=[case[0] for case in SUCCESS_CASES])
def test_an_action_gives_the_expected_events(tmp_path, action, events, expected):
    result = run_job_text(tmp_path, build_job(action), "-q", events=events)
    assert (json.dumps(result.events), result.stderr) == (json.dumps(expected), "")


@pytest.mark.parametrize(("action", "event", "warning"), FAILURE_CASES, ids=[case[0] for case in FAILURE_CASES])
def test_an_unhandled_event_is_kept_and_reported(tmp_path, action, event, warning):
    result = run_job_text(tmp_path, build_job(action), events=[event])
    assert result.events == [event]
    assert "<stdin>:1: " in result.stderr and warning in result.stderr and "job.yaml:3:5" in result.stderr


@pytest.mark.parametrize(
    "action",
    [
        "convert: {fields: [n: num], on-error: drop}",
        f"assert: {{behaviour: drop-onfailure, {REQUIRED_ID_SCHEMA_YAML}}}",
    ],
)
def test_a_dropped_event_is_reported(tmp_path, action):
    result = run_job_text(tmp_path, build_job(action), events=[{"n": "x"}])
    assert result.events == [] and "The event is dropped" in result.stderr


@pytest.mark.parametrize(
    ("options", "value", "expected"),
    [
        ("input-format: epoch_secs", 86400, "1970-01-02T00:00:00.000Z"),
        ("input-format: epoch_msecs, output-format: epoch_secs", "1500", 1),
        ("output-format: epoch_msecs", "2026-01-01T01:00:00.123456789+01:00", 1767225600123),
        ("input-formats: ['%F', '%d/%b/%Y:%T %z']", "02/Mar/2026:08:15:01 -0500", "2026-03-02T13:15:01.000Z"),
        (
            "input-format: '%F %T%.f %Z', input-timezone: Asia/Tokyo",
            "2026-03-02 08:15:01 UTC",
            "2026-03-02T08:15:01.000Z",
        ),
        ("output-timezone: Europe/Oslo, add-time: 1h30m", "2026-03-29T00:00:00Z", "2026-03-29T03:30:00.000+02:00"),
        ("output-format: '%-d %b %Y %k%P %S%.3f%:z %%'", "2026-03-02T08:15:01.5Z", "2 Mar 2026  8am 01.500+00:00 %"),
        ("zero-time: true, subtract-time: 1d", "2026-03-02T08:15:01Z", "2026-03-01T00:00:00.000Z"),
    ],
)
def test_the_time_action_parses_shifts_and_formats(tmp_path, options, value, expected):
    [event] = run_job_text(tmp_path, build_job(f"time: {{input-field: t, {options}}}"), events=[{"t": value}]).events
    assert event["@timestamp"] == expected


@pytest.mark.parametrize(
    "lookup_csv_text",
    [
        "code,name\n7,Pier\n",
        "\ufeffStations\r\n\r\n Code ;NAME\r\n7;Pier\r\n;\r\n",
        'code\tname\r"7"\tPier',
        "code, name\n7, Pier\n",
    ],
)
def test_enrich_reads_tables_as_people_save_them(tmp_path, lookup_csv_text):
    (tmp_path / "t.csv").write_bytes(lookup_csv_text.encode())
    action = "enrich: {lookup-file: t.csv, match: {id: code}, add: {place: name}}"
    result = run_job_text(tmp_path, build_job(action), events=[{"id": 7}, {"id": 8}])
    assert result.events == [{"id": 7, "place": "Pier"}, {"id": 8}]
    assert "<stdin>:2: No row of `t.csv` matches `8`" in result.stderr


def test_csv_skips_a_title_row_and_names_a_missing_column(tmp_path):
    result = run_job_text(tmp_path, build_job("csv: {remove: true}"), events=["Report,,", "a, b, ", "1, 2, "])
    assert result.events == [{"a": "1", "b": "2"}] and "`Report` is treated as a title" in result.stderr
    result = run_job_text(tmp_path, build_job("csv: {header: true, fields: {a: str, c: num}}"), events=["a,b", "1,2"])
    assert result.exit_code == 3 and "no column `c`. It has `a`, `b`" in result.stderr


def test_enrich_names_a_missing_column(tmp_path):
    (tmp_path / "t.csv").write_text("code,name\n")
    result = run_job_text(tmp_path, build_job("enrich: {lookup-file: t.csv, match: {id: key}}"), events=[])
    assert result.exit_code == 4 and "no column `key`. It has `code`, `name`" in result.stderr


def test_message_is_logged_and_the_event_is_kept(tmp_path):
    action = "message: {condition: t > 90, notification-type: alert, message-content: 'Hot: ${t}'}"
    result = run_job_text(tmp_path, build_job(action), events=[{"t": 95}, {"t": 5}])
    assert len(result.events) == 2 and result.stderr.count("Hot: ") == result.stderr.count("Hot: 95") == 1


def test_cluster_keeps_the_order_of_events_that_skip_it(tmp_path):
    vectors = [[1, 0], [0, 5], None, [9, 1], [0.1, 1], [-1, -1], [-2, -2.1]]
    events = [{"vector": vector} for vector in vectors]
    for options, expected_cluster_ids in (("", [0, 1, None, 0, 1, 2, 2]), ("clusters: 1", [0, 0, None, 0, 0, 0, 0])):
        result = run_job_text(tmp_path, build_job(f"cluster: {{condition: vector, {options}}}"), events=events)
        assert [event.get("cluster_id") for event in result.events] == expected_cluster_ids


def test_tokenize_with_a_tokenizer_file(tmp_path):
    model = {"type": "WordPiece", "unk_token": "?", "continuing_subword_prefix": "##", "max_input_chars_per_word": 9}
    tokenizer_config = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}}
    (tmp_path / "t.json").write_text(
        json.dumps(tokenizer_config | {"model": model | {"vocab": {"?": 0, "a": 1, "##b": 2}}})
    )
    [event] = run_job_text(
        tmp_path, build_job("tokenize: {tokenizer-file: t.json}"), events=[{"chunks": "ab c"}]
    ).events
    assert event["tokens"] == ["a", "##b", "?"]


def test_enrich_matches_a_number_with_or_without_its_trailing_zeros(tmp_path):
    (tmp_path / "t.csv").write_text("version,name\n1.1,old\n1.10,new\n2.0,next\n3,last\n")
    lines = [f'{{"version": {version}}}' for version in ("1.1", "1.10", "2.0", "3.0")]
    result = run_job_text(tmp_path, build_job("enrich: {lookup-file: t.csv, match: {version: version}}"), events=lines)
    assert [event["name"] for event in result.events] == ["old", "new", "next", "last"]
