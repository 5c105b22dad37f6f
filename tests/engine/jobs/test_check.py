"""The diagnostics of a job, and their fixes."""

import sys
from pathlib import Path
from textwrap import dedent

import pytest

from clinker_engine.analysis.analyze import analyze
from clinker_engine.analysis.file_kinds import FileKind, detect_file_kind
from clinker_engine.analysis.run_preconditions import check_run_preconditions
from clinker_engine.base.span import apply_edits
from clinker_engine.base.workspace import Workspace
from clinker_engine.jobs.file import ACTION_SHAPE
from tests.support.jobs import build_job, get_codes_and_marked_texts, get_job_diagnostics, run_job_text

TEXT_INPUT_YAML = "input: {files: {path: a.log}}"
LIMITS_YAML = "timeout-ms: 1, concurrency: 1, on-error: fail, rate-limit: {requests-per-second: 1}"


def build_infer_action(extra_llm_entries_yaml="", limits_yaml=LIMITS_YAML):
    llm_entries_yaml = f"model: m, input-field: a, response-field: b, {extra_llm_entries_yaml}"
    return f"infer: {{workload: {{llm-completion: {{llm: {{{llm_entries_yaml}}}}}}}, {limits_yaml}}}"


def apply_sole_fix(text):
    text = dedent(text)
    [diagnostic] = [diagnostic for diagnostic in get_job_diagnostics(text) if diagnostic.fixes]
    fixed_text = apply_edits(text, list(diagnostic.fixes[0].edits))
    assert get_codes_and_marked_texts(fixed_text) == []
    return fixed_text


@pytest.mark.parametrize(
    "name", [name for name, shape in ACTION_SHAPE.shape_by_kind.items() if shape.record_type.is_supported]
)
def test_any_supported_action_identifies_a_file_as_a_job(name):
    assert detect_file_kind(Path("any.yaml"), f"actions:\n  - {name}:\n      description: x\n") is FileKind.JOB


@pytest.mark.parametrize(
    "action",
    [
        "json:",
        "rename: [a: b]",
        "rename: {fields: {/a/b: c}}",
        "convert: [a: num, size: K/M]",
        "add: {output-fields: [a: 1]}",
        "add: {kv-pairs: {a: '${b||x} $${c} ${time|end_time_fmt %d.%m.%Y - 2h} ${msg|a.b} ${dyn|K} @{job}'}}",
        "filter: {condition: 'a > 1 && type == \"x\" || count() > 2'}",
        "filter: {how: {patterns: {a: '^\\p{Greek}+?[[:alpha:]\\]]{2,3}'}}}",
        "assert: {behaviour: {abort-on-failure: true}, schema: {schema-string: 'true'}}",
        "time: {when: [x], output-tag: y}",
        "stream: {anything: 1}",
        "script: {run: 'function f(x) return x end', let: {a: f(1)}}",
        build_infer_action("prompt: {template: 'Say {{json record}} {{input}}'}"),
    ],
)
def test_a_valid_action_has_no_diagnostics(action):
    assert get_codes_and_marked_texts(build_job(action)) == []


def test_an_unsupported_input_and_output_have_no_diagnostics():
    input_yaml = "input: {exec: {command: ls, result-stdout-field: out, trigger: {interval: 5s}}}"
    assert (
        get_codes_and_marked_texts(build_job("json:", prefix=input_yaml, suffix="output: {s3: {bucket-name: b}}")) == []
    )


@pytest.mark.parametrize(
    ("action", "code", "marked_text"),
    [
        ("flaten: {}", "unknown-job-name", "flaten"),
        ("extract: {patern: a}", "unknown-job-key", "patern"),
        ("extract: {remove: true}", "missing-key", "extract"),
        ("filter: {}", "missing-key", "filter"),
        ("{json: {}, remove: true}", "invalid-value", "remove"),
        ("convert: [a: int]", "unknown-job-name", "int"),
        ("convert: [a: K/parsec]", "unknown-job-name", "parsec"),
        ("chunk: {size: 2, overlap: 2}", "invalid-value", "2"),
        ("filter: {condition: 'name == ''é'' and a != 1'}", "lua-syntax", "!="),
        ('filter: {condition: "a == \\"x\\" and"}', "lua-syntax", "and"),
        ("filter: {condition: 'a:match(\"\\d\")'}", "lua-syntax", "\\d"),
        ("script: {run: 'if a then b = 1 else else end'}", "lua-syntax", "else"),
        ("script: {let: {a: rond(b)}}", "unknown-job-name", "rond"),
        ("script: {run: 'io.open(\"x\")'}", "unknown-job-name", "io.open"),
        ("script: {load: absent.lua}", "unreadable-file", "absent.lua"),
        ("extract: {pattern: 'a(?=b)'}", "invalid-pattern", "(?="),
        ("extract: {pattern: 'a{2000}'}", "invalid-pattern", "{2000}"),
        ("extract: {pattern: '(a)', output-fields: [x, y]}", "invalid-value", "y"),
        ("extract: {pattern: '(a)', output-pattern: '$1 $2'}", "invalid-value", "2"),
        ("add: {kv-pairs: {a: 'x ${dny|KEY}'}}", "invalid-expansion", "dny"),
        ("add: {kv-pairs: {a: 'x ${b'}}", "invalid-expansion", "${b"),
        ("add: {kv-pairs: {a: '${time|now_time_fmt %Y-%Q}'}}", "invalid-value", "%Q"),
        ("add: {kv-pairs: {a: 'in {{region}}'}}", "unknown-context", "region"),
        ("time: {input-field: a, input-timezone: Europe/Olso}", "invalid-value", "Europe/Olso"),
        ("enrich: {lookup-file: absent.csv, match: {a: a}}", "missing-job-file", "absent.csv"),
        ("enrich: {lookup-file: ../t.csv, match: {a: a}}", "job-path-outside", "../t.csv"),
        (build_infer_action("endpoint: 'http://${host}/v1'"), "invalid-expansion", "host"),
    ],
)
def test_one_error_gives_one_diagnostic(action, code, marked_text):
    assert get_codes_and_marked_texts(build_job(action)) == [(code, marked_text)]


@pytest.mark.parametrize(
    ("schema", "marked_text"),
    [
        ('{"type": object}', "object"),
        ('{"properties": {"a": {}, "b": {"type": ["null", "int"]}}}', "int"),
        ('{"required": "id"}', "id"),
        ('{"items": [{}, {"minimum": "1"}]}', "1"),
        ('{"$ref": "#/definitions/x"}', "#/definitions/x"),
        ('{"$ref": "other.json"}', "other.json"),
        ('{"$schema": "mine"}', "mine"),
        ('{"type": "string", "type": "text"}', "text"),
        ('{"properties": {}, "properties": {"a": {"type": "text"}}}', "text"),
        ('{"dependentRequired": {}}', "{}"),
        ('{"$schema": "https://json-schema.org/draft/2020-12/schema", "items": []}', "[]"),
        ('{"$schema": "http://json-schema.org/draft-04/schema#", "exclusiveMinimum": 1}', "1"),
        ('{"patternProperties": {"a": {}, "(": {}}}', "("),
        ('{"dependencies": {"a": {"type": "strng"}}}', "strng"),
        ('{"dependencies": {"a": ["b", 3]}}', '["b", 3]'),
        ('{"$schema": "https://json-schema.org/draft/2020-12/schema", "dependentRequired": {"a": 3}}', "3"),
        ('{"$ref": "other.json", "properties": {"$id": {}}}', "other.json"),
    ],
)
def test_an_invalid_json_schema_is_marked_at_its_cause(schema, marked_text):
    action = f"assert: {{behaviour: drop-onfailure, schema: {{schema-string: '{schema}'}}}}"
    assert get_codes_and_marked_texts(build_job(action)) == [("invalid-json-schema", marked_text)]


@pytest.mark.parametrize(
    "schema",
    [
        '{"$schema": "http://json-schema.org/draft-04/schema#", "exclusiveFoo": 3}',
        '{"dependencies": {"a": ["b"], "b": {"type": "object"}, "c": true}, "patternProperties": {"^(?!x)": {}}}',
        '{"$ref": "item.json", "definitions": {"item": {"$id": "item.json"}}}',
        '{"$schema": "http://json-schema.org/draft-04/schema#", "not": {"$ref": "a.json"}, "items": {"id": "a.json"}}',
    ],
)
def test_a_valid_json_schema_has_no_error(schema):
    action = f"assert: {{behaviour: drop-onfailure, schema: {{schema-string: '{schema}'}}}}"
    assert get_codes_and_marked_texts(build_job(action)) == []


def test_errors_in_referenced_files_are_reported_there():
    text = build_job("script: {load: lib.lua}", "assert: {behaviour: drop-onfailure, schema: {schema-file: s.json}}")
    job_diagnostics = get_job_diagnostics(text, lib_lua="function f( return", s_json='{"type": "text"}')
    assert [(diagnostic.span.path.name, diagnostic.span.text) for diagnostic in job_diagnostics] == [
        ("lib.lua", "return"),
        ("s.json", "text"),
    ]


def test_a_global_defined_in_init_lua_is_not_a_missing_field():
    assert (
        get_codes_and_marked_texts(
            build_job("script: {let: {a: 'rates[_raw]'}}", prefix=TEXT_INPUT_YAML), init_lua="rates = {}"
        )
        == []
    )


def test_spans_are_correct_after_context_substitution():
    text = build_job(
        "filter: {condition: '{{field}} == {{limit}} != 2'}", prefix="context: {field: amount, limit: 1000}"
    )
    assert get_codes_and_marked_texts(text) == [("lua-syntax", "!=")]


def test_a_self_referential_context_value_is_an_error():
    assert get_codes_and_marked_texts(build_job("add: {kv-pairs: {a: '{{b}}'}}", prefix="context: {b: 'x{{b}}'}")) == [
        ("invalid-value", "b")
    ]


@pytest.mark.parametrize(
    ("actions", "missing_fields"),
    [
        (["remove: [a]", "filter: {condition: a > 1}"], ["a"]),
        (["remove: [a]", "add: {kv-pairs: {b: 'x ${a.c}'}}"], ["a.c"]),
        (["rename: [a: b]", "convert: [a: num, b: num]"], ["a"]),
        (["filter: {how: {schema: [a]}}", "message: {message-content: '${a} ${b}'}"], ["b"]),
        (["remove: [a]", "add: {kv-pairs: {a: 1}}", "filter: {condition: a > 1}"], []),
        (["remove: {fields: [a], condition: b}", "filter: {condition: a > 1}"], []),
        (["remove: [a]", "script: {run: 'local a = 1; b = a'}"], []),
        (["remove: [count]", "script: {let: {n: count()}}"], []),
        (["rename: [a: b]", "rename: [b: a]", "convert: [a: num]"], []),
        (["json: {input-field: p}", "flatten: {separator: _}", "remove: [a_b]"], []),
    ],
)
def test_fields_are_tracked(actions, missing_fields):
    assert get_codes_and_marked_texts(build_job(*actions)) == [("missing-field", name) for name in missing_fields]


def test_a_text_input_has_only_the_fields_that_are_extracted():
    text = build_job("extract: {pattern: '(?P<status>.+)'}", "convert: [staus: num]", prefix=TEXT_INPUT_YAML)
    assert "convert: [status: num]" in apply_sole_fix(text)
    assert get_codes_and_marked_texts(build_job("json:", "convert: [anything: num]", prefix=TEXT_INPUT_YAML)) == []


def test_a_renamed_field_is_fixed():
    assert "condition: b > 1" in apply_sole_fix(build_job("rename: [a: b]", "filter: {condition: a > 1}"))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_action_moves_with_its_comment(newline):
    filter_action_yaml = "  - filter:\n      condition: |\n        n > 1\n"
    json_action_yaml = "  # Parse.\n  - json:\n      input-field: body  # here\n"
    original_text, expected_text = (
        f"actions:\n{actions_yaml}# End.\n".replace("\n", newline)
        for actions_yaml in (filter_action_yaml + json_action_yaml, json_action_yaml + filter_action_yaml)
    )
    assert get_codes_and_marked_texts(original_text) == [("action-order", "json")]
    assert apply_sole_fix(original_text) == expected_text


@pytest.mark.parametrize(
    "actions",
    [
        ["script: {let: {b: a * 2}}", "remove: [a]"],
        ["add: {kv-pairs: {n: '1'}}", "convert: [n: num]"],
        ["rename: [payload: body]", "json: {input-field: body}"],
        ["filter: {condition: a == 1}", "script: {let: {a: 2}, overwrite: true}"],
        ["filter: {condition: a == 1}", "copy: [b: a]"],
        ["filter: {condition: a == '1'}", "convert: [a: num]"],
        ["add: {kv-pairs: {a: 1}}", "copy: [b: a]"],
        ["add: {kv-pairs: {a.b: 1}}", "flatten: {separator: _}"],
        ["message: {message-content: '${a}'}", "filter: {how: {schema: [b]}}"],
        ["remove: [a]", "extract: {pattern: '(?P<a>.+)'}"],
        ["filter: {how: {exclude: {_raw: '^#'}}}", "csv: {header: true}"],
    ],
)
def test_a_required_order_gets_no_warning(actions):
    assert get_codes_and_marked_texts(build_job(*actions)) == []


@pytest.mark.parametrize(
    "actions",
    [
        ["add: {kv-pairs: {a: 1}}", "rename: [b: c]"],
        ["add: {kv-pairs: {a: 1}}", "flatten: {separator: _}"],
        ["filter: {condition: a > 1}", "convert: [a: num]"],
        ["filter: {condition: a == 'x'}", "extract: {pattern: '(?P<a>.+)'}"],
    ],
)
def test_an_independent_action_or_a_late_parse_gets_an_order_warning(actions):
    assert get_codes_and_marked_texts(build_job(*actions)) == [("action-order", actions[1].partition(":")[0])]


def test_an_action_moves_without_the_last_line_of_a_preceding_block_scalar():
    message_action_yaml = "  - message:\n      message-content: |\n        # Heading\n"
    assert (
        apply_sole_fix(f"actions:\n{message_action_yaml}  - json:\n") == f"actions:\n  - json:\n{message_action_yaml}"
    )


def test_infer_limits_are_added_in_block_and_flow_style():
    block_style_job = "actions:\n  - infer:\n      concurrency: 2\n      workload: {anomaly-detect: {}}\n"
    assert "      timeout-ms: 15000\n      rate-limit:" in apply_sole_fix(block_style_job)
    assert "on-error: fail, workload" in apply_sole_fix(build_job(build_infer_action(limits_yaml="")))


def test_a_json_response_format_gets_a_schema():
    assert "prompt: { schema:" in apply_sole_fix(build_job(build_infer_action("response-format: json")))
    assert "prompt: {schema:" in apply_sole_fix(
        build_job(build_infer_action("response-format: json, prompt: {system: x}"))
    )


def test_secrets_move_to_variables():
    assert 'api-key: "${dyn|OPENAI_API_KEY}"' in apply_sole_fix(build_job(build_infer_action("api-key: sk-made-up")))
    http_poll_job = "input:\n  http-poll:\n    headers:\n      Authorization: Bearer made-up\n"
    assert "Bearer ${dyn|AUTHORIZATION}" in apply_sole_fix(http_poll_job)
    assert get_codes_and_marked_texts(build_job("add: {kv-pairs: {token: word}}")) == []


def test_an_output_field_gets_a_default():
    output_yaml = "output: {file: {path: out.txt, input-field: row}}\n"
    text = build_job("json:", "filter: {condition: row ~= ''}", suffix=output_yaml)
    assert get_codes_and_marked_texts(text) == [("output-field-may-be-missing", "row")]
    assert '- add: { kv-pairs: { row: "" } }\n  - filter' in apply_sole_fix(text)
    assert apply_sole_fix(output_yaml).startswith("actions:\n  - add:")
    assert get_codes_and_marked_texts(build_job("filter: {condition: row ~= nil}", suffix=output_yaml)) == []


def test_a_path_outside_the_workspace_is_a_warning():
    [diagnostic] = get_job_diagnostics("output: {file: {path: /elsewhere/out.csv}}")
    assert (diagnostic.rule.code, diagnostic.is_error) == ("job-path-outside", False)


@pytest.mark.parametrize("example_path", sorted(Path(__file__).parents[3].glob("examples/jobs/[ps]*.yaml")), ids=str)
def test_incomplete_jobs_cause_no_internal_error(example_path):
    text = example_path.read_text("utf-8")
    for deletion_start in range(0, len(text), 3):
        assert "internal-error" not in [
            diagnostic.rule.code
            for diagnostic in get_job_diagnostics(text[:deletion_start] + text[deletion_start + 9 :])
        ]


@pytest.mark.parametrize(
    ("action", "code"),
    [
        (build_infer_action(), "infer-without-endpoint"),
        (build_infer_action(limits_yaml=""), "infer-without-limits"),
        (build_infer_action("response-format: json"), "infer-without-schema"),
        (build_infer_action("api-key: made-up"), "inline-secret"),
    ],
)
def test_an_incomplete_or_unsafe_infer_action_is_reported(action, code):
    assert code in [diagnostic.rule.code for diagnostic in get_job_diagnostics(build_job(action))]


@pytest.mark.parametrize(
    ("actions", "expected"),
    [
        (["enrich: {lookup-file: t.csv, match: {_raw: code}}", "filter: {condition: nme}"], "[missing-field]"),
        (["enrich: {lookup-file: t.csv, match: {_raw: cde}}"], "[missing-lookup-column]"),
        (["enrich: {lookup-file: t.csv, match: {_raw: code}}", "filter: {condition: name}"], None),
        (["stream: {}"], "[job-not-run-here]"),
    ],
)
def test_a_dry_run_reports_lookup_errors_and_unsupported_actions(tmp_path, actions, expected):
    (tmp_path / "t.csv").write_text("Stations\nCode;name\n7;Pier\n")
    stderr = run_job_text(tmp_path, build_job(*actions, prefix=TEXT_INPUT_YAML), "--dry-run").stderr
    assert expected in stderr if expected else "warning" not in stderr


EXTRACT_STATUS_ACTION = "extract: {pattern: '(?P<status>.+)'}"


@pytest.mark.parametrize(
    ("middle_actions", "condition", "is_reported"),
    [
        ((), "status >= 500", True),
        ((), "true and (500 < status)", True),
        ((), "status == 404", True),
        ((), "#status > 2", False),
        ((), "status + 0 >= 500", False),
        ((), "status == 4 .. 0", False),
        ((), "tonumber(status) >= 500", False),
        (("convert: [status: num]",), "status >= 500", False),
        (("convert: {auto: true}",), "status >= 500", False),
        (("json:",), "status >= 500", False),
    ],
)
def test_a_string_compared_with_a_number_is_reported(middle_actions, condition, is_reported):
    text = build_job(
        EXTRACT_STATUS_ACTION, *middle_actions, f"filter: {{condition: '{condition}'}}", prefix=TEXT_INPUT_YAML
    )
    assert get_codes_and_marked_texts(text) == [("string-compared-with-number", "status")] * is_reported
    if is_reported:
        assert condition.replace("status", "tonumber(status)") in apply_sole_fix(text)


@pytest.mark.parametrize(
    ("name", "is_reported"),
    [("regoin", True), ("regon", True), ("reggion", True), ("regions", False), ("legion", False), ("region2", False)],
)
def test_a_typo_of_a_lookup_column_is_reported_although_the_data_may_have_any_field(tmp_path, name, is_reported):
    (tmp_path / "sites.csv").write_text("code,region\nA,north\n")
    text = build_job("enrich: {lookup-file: sites.csv, match: {site: code}}", f"filter: {{condition: '{name}'}}")
    (path := tmp_path / "job.yaml").write_text(text)
    diagnostics = [
        (diagnostic.rule.code, diagnostic.fixes[0].title) for diagnostic in analyze(Workspace(), path).diagnostics
    ]
    assert diagnostics == [("similar-field", "Change to `region`")] * is_reported


@pytest.mark.parametrize(("name", "is_reported"), [("cdoe", True), ("coe", False), ("coded", False)])
def test_only_swapped_letters_are_a_typo_of_a_short_field(tmp_path, name, is_reported):
    (path := tmp_path / "job.yaml").write_text(
        build_job("add: {kv-pairs: {code: 1}}", f"filter: {{condition: {name}}}")
    )
    codes = [diagnostic.rule.code for diagnostic in analyze(Workspace(), path).diagnostics]
    assert codes == ["similar-field"] * is_reported


def test_a_header_that_the_output_does_not_write_is_reported():
    text = build_job("csv-stringify: {fields: [a], output-field: row, header: true}")
    assert get_codes_and_marked_texts(text) == [("unused-csv-header", "header")]


def test_run_preconditions_name_what_is_missing(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    monkeypatch.delenv("MONTH", raising=False)
    actions = ("add: {kv-pairs: {a: '${dyn|MONTH}', b: '${dyn|UNSET||x}'}}", build_infer_action(), "cluster:")
    (path := tmp_path / "job.yaml").write_text(build_job(*actions))
    diagnostics = check_run_preconditions(analyze(Workspace(), path))
    assert [diagnostic.rule.code for diagnostic in diagnostics] == [
        "infer-without-endpoint",
        "missing-extra",
        "unset-job-variable",
    ]
    assert (diagnostics[1].payload.extra_name, diagnostics[2].payload) == ("cluster", "MONTH")
    dry_run = run_job_text(tmp_path, path.read_text(), "--dry-run")
    assert all(diagnostic.message in dry_run.stderr for diagnostic in diagnostics)


def test_a_moved_action_leaves_the_previous_block_scalar_whole():
    message_action_yaml = "  - message:\n      message-content: |\n        Order\n        #${id}\n"
    json_action_yaml = "  - json: {input-field: body}\n"
    fixed_text = apply_sole_fix(f"actions:\n{message_action_yaml}{json_action_yaml}")
    assert fixed_text == f"actions:\n{json_action_yaml}{message_action_yaml}"


@pytest.mark.parametrize(
    ("actions", "expected"),
    [
        (["add: {kv-pairs: {a: 1, b: ['${a}']}}"], []),
        (["script: {run: a = 1, set: {b: '${a}'}}"], []),
        (["add: {kv-pairs: {b: '${a}', a: 1}}"], [("missing-field", "a")]),
        (["add: {kv-pairs: {n: '${stat|_BATCH_NUMBER}'}}", "filter: {condition: n > 1}"], []),
    ],
)
def test_an_expansion_is_checked_as_it_is_evaluated(actions, expected):
    assert get_codes_and_marked_texts(build_job(*actions, prefix=TEXT_INPUT_YAML)) == expected
