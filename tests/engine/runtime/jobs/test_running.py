"""Inputs, outputs, unsupported features, secrets and the trace."""

import os
import subprocess
import sys

import pytest

from tests.support.jobs import build_job, create_chat_completion_reply, run_job_text, serve_mock_endpoint

NO_OP_ACTION = "remove: {fields: [nothing], condition: 'false'}"


def build_file_output_yaml(options):
    return f"output: {{file: {{{options}}}}}\n"


def build_files_to_stdout_job(options):
    return f"input: {{files: {{{options}}}}}\noutput: {{print: STDOUT}}\n"


def test_echo_gives_one_event_for_each_line_or_one_in_all(tmp_path):
    result = run_job_text(tmp_path, 'input: {echo: {json: true, event: "{\\"a\\": 1}\\n\\noops"}}\noutput: {print: {}}')
    assert result.events == [{"a": 1}, {"_raw": "oops"}] and "echo:3: The text is not valid JSON" in result.stderr
    single_event_result = run_job_text(
        tmp_path, 'input: {echo: {ignore-linebreaks: true, event: "a\\nb"}}\noutput: {print: {}}'
    )
    assert single_event_result.events == [{"_raw": "a\nb"}]


@pytest.mark.parametrize("data", [b"a\n\xc3\xa9\n", b"\xef\xbb\xbfa\r\n\r\n\xc3\xa9", b"a\r\xc3\xa9\r \r"])
def test_line_endings_bom_and_blank_lines_do_not_change_the_events(tmp_path, data):
    (tmp_path / "in.log").write_bytes(data)
    assert run_job_text(tmp_path, build_files_to_stdout_job("path: in.log")).events == [{"_raw": "a"}, {"_raw": "é"}]


def test_a_line_may_span_blocks_up_to_the_size_limit(tmp_path):
    lines = ["é" * length for length in (32767, 1, 100_000, 5)]
    (tmp_path / "in.log").write_bytes("\r\n".join(lines).encode())
    assert [
        event["_raw"] for event in run_job_text(tmp_path, build_files_to_stdout_job("path: in.log")).events
    ] == lines
    assert (
        "in.log:3: A record exceeds the limit"
        in run_job_text(tmp_path, build_files_to_stdout_job("path: in.log, max-line-size: 70000")).stderr
    )


def test_multi_line_json_is_read_unless_a_bracket_is_unclosed(tmp_path):
    text = '{\n  "a": 1\n}\n[\n  {\n    "a": 2\n  },\n  {"a": 3}\n]\n{"a": 4}\n'
    (tmp_path / "in.json").write_text(text)
    result = run_job_text(tmp_path, build_files_to_stdout_job("path: in.json, json: true"))
    assert [event["a"] for event in result.events] == [1, 2, 3, 4]
    (tmp_path / "in.json").write_text(text[:30])
    result = run_job_text(tmp_path, build_files_to_stdout_job("path: in.json, json: true"))
    assert result.exit_code == 4 and "in.json:4: A bracket opens here and is never closed" in result.stderr


def test_a_non_utf_8_file_needs_a_declared_encoding(tmp_path):
    (tmp_path / "in.log").write_bytes(b"a\n\xe9\n")
    result = run_job_text(tmp_path, build_files_to_stdout_job("path: in.log"))
    assert result.exit_code == 4 and "in.log:2: The text is not UTF-8" in result.stderr
    assert run_job_text(tmp_path, build_files_to_stdout_job("path: in.log, encoding: windows-1252")).events[1] == {
        "_raw": "é"
    }


def test_each_file_has_its_own_header(tmp_path):
    for modified_time, (name, text) in enumerate({"b.csv": "x,y\n1,2", "a.csv": "y,x\n4,3", "skip.csv": "z"}.items()):
        (tmp_path / name).write_text(text)
        os.utime(tmp_path / name, (modified_time, modified_time))
    input_yaml = build_files_to_stdout_job(
        "path: '*.csv', exclude: [skip*], oldest-first: true, file-path-field: f, file-basename: true"
    )
    events = run_job_text(tmp_path, build_job("csv: {remove: true}", prefix=input_yaml)).events
    assert events == [{"f": "b", "x": "1", "y": "2"}, {"f": "a", "x": "3", "y": "4"}]


def test_a_pattern_that_matches_no_file_stops_the_job(tmp_path):
    result = run_job_text(tmp_path, build_files_to_stdout_job("path: '*.log'"))
    assert result.exit_code == 4 and "No file matches `*.log`" in result.stderr


def test_a_missing_or_null_output_field_writes_no_line(tmp_path):
    events = [{"v": "a"}, {"w": 1}, {"v": None}, {}, {"v": ""}, {"v": [1]}]
    run_job_text(
        tmp_path,
        build_job(NO_OP_ACTION, suffix=build_file_output_yaml("path: out/o.txt, input-field: v")),
        events=events,
    )
    assert (tmp_path / "out/o.txt").read_text() == "a\n\n[1]\n"


def test_appends_take_effect_only_on_success(tmp_path):
    text = build_job(
        "abort: {condition: n < 0, message: 'Stock is ${n}'}",
        suffix=build_file_output_yaml("path: o.txt, input-field: n"),
    )
    (tmp_path / "o.txt").write_text("0")
    assert run_job_text(tmp_path, text, events=[{"n": 1}]).exit_code == 0
    result = run_job_text(tmp_path, text, events=[{"n": 2}] * 20_000 + [{"n": -1}])
    assert result.exit_code == 3 and "<stdin>:20001: The job is aborted: Stock is -1" in result.stderr
    assert (tmp_path / "o.txt").read_text() == "0\n1\n"
    assert sorted(os.listdir(tmp_path)) == ["job.yaml", "o.txt"]


@pytest.mark.parametrize(("option", "expected"), [("", "0\n1\n3\n"), ("truncate", "1\n3\n"), ("file-per-event", "3\n")])
def test_a_field_in_the_path_selects_the_output_file(tmp_path, option, expected):
    (tmp_path / "a.txt").write_text("0\n")
    output_yaml = build_file_output_yaml("path: '${k}.txt', input-field: n, " + (option and f"{option}: true"))
    run_job_text(
        tmp_path,
        build_job(NO_OP_ACTION, suffix=output_yaml),
        events=[{"k": "a", "n": 1}, {"k": "b", "n": 2}, {"k": "a", "n": 3}],
    )
    assert ((tmp_path / "a.txt").read_text(), (tmp_path / "b.txt").read_text()) == (expected, "2\n")


@pytest.mark.parametrize("event", [{"a": "../x", "b": ""}, {"a": "..", "b": ""}, {"a": "link", "b": ""}, {"b": ""}])
def test_a_field_cannot_escape_the_output_directory(tmp_path, event):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/link").symlink_to(tmp_path)
    result = run_job_text(
        tmp_path,
        build_job(NO_OP_ACTION, suffix=build_file_output_yaml("path: 'out/${a}${b}/f'")),
        "--allow-absolute-paths",
        events=[event],
    )
    assert result.exit_code == 3 and not list(tmp_path.glob("f")) + list(tmp_path.glob("x"))


def test_paths_outside_the_workspace_need_the_flag(tmp_path):
    (workspace_root := tmp_path / "project").mkdir()
    text = build_job(NO_OP_ACTION, suffix=build_file_output_yaml(f"path: '{tmp_path / 'o.txt'}'"))
    assert run_job_text(workspace_root, text, events=[{"a": 1}]).exit_code == 1 and not (tmp_path / "o.txt").exists()
    assert run_job_text(workspace_root, text, "--allow-absolute-paths", events=[{"a": 1}]).exit_code == 0
    (workspace_root / "link.txt").symlink_to(tmp_path / "o.txt")
    result = run_job_text(workspace_root, build_files_to_stdout_job("path: '*.txt'"))
    assert (result.exit_code, result.stdout) == (1, "") and "is outside the workspace" in result.stderr


def test_an_input_cannot_be_the_output(tmp_path):
    (tmp_path / "a.txt").write_text("x\n")
    result = run_job_text(tmp_path, "input: {files: {path: '*.txt'}}\n" + build_file_output_yaml("path: a.txt"))
    assert result.exit_code == 1 and "is an input of this run" in result.stderr


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        ("input: {exec: {command: echo}}\noutput: {discard: {}}", "the input `exec`"),
        (build_files_to_stdout_job("path: job.yaml, remove-after: 0"), "the option `remove-after`"),
        ("input: {echo: {event: x}}\noutput: {s3: {}}", "the output `s3`"),
        (build_job("transaction: {}", prefix="input: {echo: {event: x}}"), "the action `transaction`"),
        (build_job("json: {strict: true}", prefix="input: {echo: {event: x}}"), "Unknown key `strict`"),
        (
            build_job("json: {strict: true}  # clinker: ignore[unknown-job-key]", prefix="input: {echo: {event: x}}"),
            "`strict`",
        ),
        (build_job("json:"), "no `input`"),
    ],
)
def test_unsupported_feature_is_named(tmp_path, text, expected_text):
    assert run_job_text(tmp_path, text, "--dry-run").exit_code == 0
    result = run_job_text(tmp_path, text)
    assert (result.exit_code, result.stdout) == (1, "") and expected_text in result.stderr


def test_an_input_file_replaces_any_input(tmp_path):
    (tmp_path / "sample").write_text('{"a": 1}')
    text = "input:\n  exec: {command: x, json: true}\noutput: {print: {}}"
    assert run_job_text(tmp_path, text, "--input", str(tmp_path / "sample")).events == [{"a": 1}]


def test_context_values_are_substituted_and_overridden_by_set(tmp_path):
    context_yaml = "name: shop\ncontext: {n: 1, at: {city: Oslo}, text: '{{at.city}} {{n}}', tags: [a]}"
    text = build_job(
        "add: {kv-pairs: {n: '{{n}}', t: '{{text}} @{job}', tags: '{{tags}}', q: '{{q}}'}}", prefix=context_yaml
    )
    assert run_job_text(tmp_path, text, events=[{}]).exit_code == 1
    result = run_job_text(tmp_path, text, "--set", "n=2", "--set", "q=a: 'b' #", events=[{}])
    assert result.events == [{"n": 2, "t": "Oslo 2 shop", "tags": ["a"], "q": "a: 'b' #"}]
    assert run_job_text(tmp_path, text, "--set", "q=007", events=[{}]).events[0]["q"] == "007"


@pytest.mark.parametrize("arguments", [[], ["--trace"], ["--explain"], ["--dry-run", "-n", "1"]])
def test_environment_variable_values_reach_only_the_output(tmp_path, arguments):
    secret = 'made-"up"-' + "secret" * 20
    actions = [
        "add: {kv-pairs: {k: '${dyn|K}'}}",
        "convert: [k: num]",
        "message: {message-content: '${k}', log-event: true}",
    ]
    result = run_job_text(
        tmp_path,
        build_job(*actions, suffix=build_file_output_yaml("path: o, input-field: k")),
        *arguments,
        events=[{}],
        env={"K": secret},
    )
    assert result.exit_code == (0 if arguments else 2) and "made-" not in result.stdout + result.stderr
    assert [path.read_text() for path in tmp_path.glob("o")] == [secret + "\n"] * (not arguments)


def test_an_unset_variable_stops_the_job(tmp_path):
    result = run_job_text(
        tmp_path, build_job("add: {kv-pairs: {k: '${dyn|ABSENT}'}}"), events=[{}], env={"ABSENT": None}
    )
    assert result.exit_code == 1 and "`ABSENT` is not set" in result.stderr


def test_the_trace_shows_the_changes_of_each_step(tmp_path):
    actions = [
        "rename: [a: b]",
        "convert: [b: num]",
        "script: {let: {b: b + 1}, overwrite: true}",
        "filter: {condition: b > 2}",
    ]
    result = run_job_text(
        tmp_path,
        build_job(*actions, suffix=build_file_output_yaml("path: o")),
        "--trace",
        events=[{"a": "1"}, {"a": "2"}],
    )
    assert [" ".join(line.split()) for line in result.stdout.splitlines() if line] == [
        *("input: 2 in, 2 out", 'added a string "1"'),
        *("rename: 2 in, 2 out", 'added b string "1"', "removed a"),
        *("convert: 2 in, 2 out", 'retyped b string "1" -> number 1'),
        *("script: 2 in, 2 out", "changed b 1 -> 2"),
        *("filter: 2 in, 1 out", 'dropped <stdin>:1 {"b":2}'),
        *("output: 1 in, 1 out", 'writes {"b":3}'),
    ]
    assert os.listdir(tmp_path) == ["job.yaml"]


def test_the_summary_has_the_event_counts_of_each_step(tmp_path):
    text = build_job("expand-events: {input-field: n}", "filter: {condition: n > 1}", suffix="output: {discard: {}}")
    result = run_job_text(tmp_path, text, events=[{"n": [1, 2, 3]}, {"n": [4]}])
    rows = [line.split() for line in result.stderr.splitlines()[1:5]]
    assert rows == [["input", "2", "2"], ["expand-events", "2", "4"], ["filter", "4", "3", "1"], ["output", "3", "3"]]


def test_a_missing_optional_dependency_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdf", None)
    result = run_job_text(tmp_path, build_job("pdf-text:"), events=[])
    assert result.exit_code == 1 and "-m pip install pypdf" in result.stderr


def test_a_run_imports_no_polars(tmp_path):
    (tmp_path / "job.yaml").write_text(
        build_job("json:", prefix="input: {echo: {event: '{}'}}", suffix=build_file_output_yaml("path: o"))
    )
    command = [sys.executable, "-X", "importtime", "-m", "clinker_engine", "run", "job.yaml"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0 and "polars" not in result.stderr


@pytest.mark.parametrize(
    "data",
    [
        '[{"a": "]"},\n {"a": 2}]',
        '[ {\n  "a" : "]"\n}, {\n  "a" : 2\n} ]',
        '[\n{\n"a": "]"\n},\n{\n"a": 2\n}\n]',
        '  { \n    "a": "]"\n  }\n{"a": 2}',
    ],
)
def test_multi_line_json_is_read_in_any_layout(tmp_path, data):
    (tmp_path / "in.json").write_text(data)
    assert run_job_text(tmp_path, build_files_to_stdout_job("path: in.json, json: true")).events == [
        {"a": "]"},
        {"a": 2},
    ]


def test_a_truncated_line_does_not_affect_the_next(tmp_path):
    (tmp_path / "in.json").write_text('\n{"a": [\n{"a": 2}')
    assert run_job_text(tmp_path, build_files_to_stdout_job("path: in.json, json: true")).events == [
        {"_raw": '{"a": ['},
        {"a": 2},
    ]


def test_an_expanded_path_never_reaches_the_jobs_own_files(tmp_path):
    (tmp_path / "init.lua").write_text("x = 1\n")
    job_prefix = "input: {echo: {event: init.lua}}\nactions: [{script: {let: {y: x}}}]\n"
    result = run_job_text(tmp_path, job_prefix + build_file_output_yaml('path: "${_raw}"'))
    assert ("is an input of this run" in result.stderr, (tmp_path / "init.lua").read_text()) == (True, "x = 1\n")


@pytest.mark.parametrize(
    ("options", "expected_texts"),
    [
        ("path: all.csv", {"all.csv": 'k;"a;b"\nx;1\ny;2\nx;1\ny;2\n'}),
        ("path: all.csv, truncate: true", {"all.csv": 'k;"a;b"\nx;1\ny;2\n'}),
        ("path: all.csv, file-per-event: true", {"all.csv": 'k;"a;b"\ny;2\n'}),
        ("path: '${k}.csv'", {"x.csv": 'k;"a;b"\nx;1\nx;1\n', "y.csv": 'k;"a;b"\ny;2\ny;2\n'}),
    ],
)
def test_each_file_has_one_csv_header_after_two_runs(tmp_path, options, expected_texts):
    action = "csv-stringify: {fields: [k, 'a;b'], delim: ';', output-field: row, header: true}"
    text = build_job(action, suffix=build_file_output_yaml(f"{options}, input-field: row"))
    for _ in range(2):
        assert run_job_text(tmp_path, text, events=[{"k": "x", "a;b": 1}, {"k": "y", "a;b": 2}]).exit_code == 0
    assert {path.name: path.read_text() for path in tmp_path.glob("*.csv")} == expected_texts


def test_sentence_chunks_are_slices_of_the_text(tmp_path):
    action = "chunk: {mode: sentences, size: 2, overlap: 1}"
    [event] = run_job_text(
        tmp_path, build_job(action), events=[{"text": " Él came.  It rained.\n\nIt rained. "}]
    ).events
    assert event["chunks"] == ["Él came.  It rained.", "It rained.\n\nIt rained."]


@pytest.mark.parametrize(("encoding", "line_byte_count"), [("utf-8", 10), ("iso-8859-1", 5), ("utf-16", 10)])
def test_the_size_limit_counts_the_bytes_of_each_line(tmp_path, encoding, line_byte_count):
    (tmp_path / "in.log").write_bytes("a\nééééé\nb\n".encode(encoding))
    options_prefix = f"path: in.log, encoding: {encoding}, max-line-size: "
    assert len(run_job_text(tmp_path, build_files_to_stdout_job(f"{options_prefix}{line_byte_count}")).events) == 3
    result = run_job_text(tmp_path, build_files_to_stdout_job(f"{options_prefix}{line_byte_count - 1}"))
    assert "in.log:2: A record exceeds the limit" in result.stderr


def test_the_size_limit_counts_all_lines_of_a_record(tmp_path):
    (tmp_path / "in.json").write_bytes('{\n"a":"é",\n"b":1}\n'.encode())
    options_prefix = "path: in.json, json: true, max-line-size: "
    assert run_job_text(tmp_path, build_files_to_stdout_job(f"{options_prefix}18")).events == [{"a": "é", "b": 1}]
    assert (
        "in.json:1: A record exceeds" in run_job_text(tmp_path, build_files_to_stdout_job(f"{options_prefix}17")).stderr
    )


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX descriptors")
@pytest.mark.parametrize(
    ("arguments", "expected_exit_code", "expected_text"),
    [(["--input", "-"], 4, "standard input, which is closed"), (["--trace"], 0, "infer")],
)
def test_a_closed_standard_input_is_handled(tmp_path, arguments, expected_exit_code, expected_text):
    llm_yaml = "{provider: openai-compat, endpoint: 'ENDPOINT', model: m, input-field: _raw, response-field: b}"
    with serve_mock_endpoint(lambda _: create_chat_completion_reply("x")) as endpoint:
        action = f"infer: {{workload: {{llm-completion: {{llm: {llm_yaml.replace('ENDPOINT', endpoint.url)}}}}}}}"
        (tmp_path / "job.yaml").write_text(build_job(action, prefix="input: {echo: {event: a}}"))
        command = [sys.executable, "-m", "clinker_engine", "run", tmp_path / "job.yaml", *arguments]
        process = subprocess.run(command, capture_output=True, text=True, preexec_fn=lambda: os.close(0))
    assert process.returncode == expected_exit_code, process.stderr
    assert expected_text in process.stdout + process.stderr
    assert endpoint.requests == []
