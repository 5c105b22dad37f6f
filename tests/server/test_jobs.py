"""Completion, hover and the commands in a job."""

from pathlib import Path

import pytest
from lsprotocol import types as lsp

from clinker_engine.base.workspace import Workspace
from clinker_engine.jobs.file import ACTION_SHAPE
from clinker_lsp.features.completion.complete import compute_completions
from clinker_lsp.features.completion.items import expand_snippet
from clinker_lsp.features.hover import get_hover
from clinker_lsp.features.jobs.snippets import ACTION_CHAIN_BY_TITLE
from clinker_lsp.features.lenses import get_code_lenses
from clinker_lsp.worker.context import TaskContext
from clinker_lsp.worker.jobs import trace_job
from clinker_lsp.worker.requests import JobTraceRequest
from tests.support.cursor_fixture import PIPELINE_FILE, CursorFixture, write_files
from tests.support.editor import start_editor
from tests.support.jobs import create_chat_completion_reply, get_codes_and_marked_texts, serve_mock_endpoint

BASE_JOB_YAML = """\
context: { region: north }
input:
  echo:
    json: true
    event: '{"id": "7", "pin": 1.50, "user": {"name": "Ida"}}'
actions:
  - rename: [id: key]
  - remove: [pin]
"""
FIELD_NAMES = ["key", "user.name", "user"]
PREVIEW_SETTINGS = {"preview": {"enabled": True}}


def get_fixture_and_completions(tmp_path, text):
    fixture = CursorFixture(tmp_path, text)
    return fixture, [
        (group, item)
        for group in compute_completions(fixture.project, fixture.analysis, fixture.offset).groups
        for item in group.suggestions
    ]


@pytest.mark.parametrize(
    ("typed_text", "expected_labels"),
    [
        ("  - json:\n      input-field: $0", FIELD_NAMES),
        ("  - remove:\n      fields: [key, $0]", FIELD_NAMES[1:]),
        ("  - rename:\n      fields:\n        - $0", FIELD_NAMES),
        ("  - convert:\n      conversions:\n        - field: u$0", FIELD_NAMES[1:]),
        ("  - filter:\n      condition: 1 + $0", ["key", "user", "count"]),
        ("  - filter:\n      condition: 'user.$0'", ["name"]),
        ("  - filter:\n      condition: string.up$0", ["upper"]),
        ("  - script:\n      let:\n        total: 1\n        more: t$0", ["total"]),
        ("  - add:\n      kv-pairs:\n        a: x ${$0", [*FIELD_NAMES, "dyn|"]),
        ("  - add:\n      kv-pairs:\n        a: '${time|n$0}'", ["now_time_iso"]),
        ("  - add:\n      kv-pairs:\n        a: '{{$0}}'", ["region"]),
        ("  - chunk:\n      mode: $0", ["characters", "tokens", "sentences"]),
        ("  - extract:\n      $0", ["pattern"]),
        ("output:\n  file:\n    input-field: $0", FIELD_NAMES),
        ("output:\n  di$0", ["discard"]),
    ],
)
def test_completion_offers_fields_keys_and_values(tmp_path, typed_text, expected_labels):
    assert [item.label for _, item in get_fixture_and_completions(tmp_path, f"{BASE_JOB_YAML}{typed_text}\n")[1]][
        : len(expected_labels)
    ] == expected_labels


def test_no_completion_in_a_lua_string(tmp_path):
    assert (
        get_fixture_and_completions(tmp_path, BASE_JOB_YAML + "  - filter:\n      condition: key == 'u$0'\n")[1] == []
    )


@pytest.mark.parametrize("typed_text", ["  - $0", "  $0", "    - $0", "- $0"])
def test_every_snippet_gives_a_valid_job(tmp_path, typed_text):
    indent = typed_text[: len(typed_text) - len(typed_text.lstrip())]
    fixture, completions = get_fixture_and_completions(
        tmp_path, f"actions:\n{indent}- json:\n{indent}    input-field: body\n{typed_text}\n"
    )
    labels = {item.label.removeprefix("- ").partition(":")[0] for _, item in completions}
    assert labels >= {
        *ACTION_CHAIN_BY_TITLE,
        *(name for name, shape in ACTION_SHAPE.shape_by_kind.items() if shape.record_type.is_supported),
    }
    for group, item in completions:
        column = fixture.analysis.file.get_position(group.start).column
        text = fixture.text[: group.start] + expand_snippet(item.snippet).replace("\n", "\n" + " " * column)
        assert get_codes_and_marked_texts(text, table_csv="") == [], text


@pytest.mark.parametrize(
    ("typed_text", "expected"),
    [
        ("  - con$0vert: [key: num]", "key: number"),
        ("  - filter: {condition: user.na$0me}", "user.name: string"),
        ("  - filter: {condition: ro$0und(1)}", "round(x, places)"),
        ("  - chunk: {over$0lap: 1}", "repeats from the previous chunk"),
    ],
)
def test_hover_describes_fields_functions_and_keys(tmp_path, typed_text, expected):
    fixture = CursorFixture(tmp_path, BASE_JOB_YAML + typed_text)
    assert expected in get_hover(fixture.project, fixture.analysis, fixture.offset).markdown


def test_a_job_has_run_and_trace_lenses(tmp_path):
    fixture = CursorFixture(tmp_path, BASE_JOB_YAML)
    code_lenses = get_code_lenses(fixture.project, fixture.analysis)
    assert {"clinker.run", "clinker.dryRun", "clinker.explain"} <= {lens.command for lens in code_lenses}
    assert [lens.arguments["node"] for lens in code_lenses if lens.title == "Trace"] == ["input", "rename", "remove"]


async def test_a_job_can_be_checked_explained_previewed_and_run(tmp_path):
    async with start_editor(tmp_path, {PIPELINE_FILE: BASE_JOB_YAML}, settings=PREVIEW_SETTINGS) as session:
        session.open(text=BASE_JOB_YAML + "  - convert: [key: num, user: num]\n")
        assert (await session.execute_command("clinker.dryRun"))["ok"]
        assert "3. remove" in (await session.execute_command("clinker.explain"))["text"]
        graph = await session.execute_command("clinker.graph")
        assert [edge["to"] for edge in graph["edges"]] == ["rename", "remove", "convert"]
        table = await session.execute_command("clinker.preview")
        assert table["rows"] == [[{"name": "Ida"}, 7]], table["summary"]
        assert 'string "7" -> number 7' in table["text"]
        assert [
            session.get_range_text(lsp.Range(*(lsp.Position(**position) for position in error["range"].values())))
            for error in table["errors"]
        ] == ["convert"]
        [stdout_output] = (await session.execute_command("clinker.run"))["outputs"]
        assert Path(stdout_output["path"]).read_text() == '{"user":{"name":"Ida"},"key":7}\n'
        Path(stdout_output["path"]).unlink()


@pytest.mark.parametrize(
    ("file_texts", "is_sampled"), [(["1\n2\n"], False), (["1\n2\n3\n"], True), (["1\n2\n"] * 2, True)]
)
def test_a_preview_is_a_sample_only_if_the_input_has_more_events(tmp_path, file_texts, is_sampled):
    text_by_path = {f"{index}.log": text for index, text in enumerate(file_texts)}
    write_files(tmp_path, text_by_path | {PIPELINE_FILE: "input: {files: {path: '*.log'}}\nactions: []\n"})
    context = TaskContext(Workspace(), tmp_path / PIPELINE_FILE, None, 2, lambda update: None)
    request = JobTraceRequest(
        requested_step_labels=["input"], all_step_labels=["input"], event_limit=2, may_call_models=False
    )
    table = trace_job(context, request)["tables_by_node"]["input"]
    assert (len(table["rows"]), table["sampled"]) == (2, is_sampled)


async def test_a_trace_asks_before_it_calls_a_model(tmp_path):
    with serve_mock_endpoint(lambda _: create_chat_completion_reply("hello")) as server:
        model_yaml = f"{{endpoint: '{server.url}', input-field: key, response-field: r}}"
        text = f"{BASE_JOB_YAML}  - infer: {{workload: {{llm-completion: {{llm: {model_yaml}}}}}}}\n"
        async with start_editor(tmp_path, {PIPELINE_FILE: text}, settings=PREVIEW_SETTINGS) as session:
            prompts, answers = [], [None, lsp.MessageActionItem("Send")]

            @session.client.feature(lsp.WINDOW_SHOW_MESSAGE_REQUEST)
            def answer_prompt(params):
                prompts.append(params.message)
                return answers.pop(0)

            session.open()
            await session.execute_command("clinker.preview", refresh=True)
            await session.execute_command("clinker.preview")
            assert (len(prompts), server.requests) == (1, [])
            assert f"127.0.0.1:{server.server_port}" in prompts[0]
            assert (await session.execute_command("clinker.preview"))["rows"][0][-1] == "hello"
