"""Definition, references, rename and lineage for the fields of a job."""

import pytest

from clinker_lsp.features.definition import find_definitions
from clinker_lsp.features.edits.change import RefactoringError
from clinker_lsp.features.jobs.lineage import find_field_origin_at, get_field_lineage
from clinker_lsp.features.references import find_references
from clinker_lsp.features.rename import prepare_rename, rename_symbol_at
from tests.support.cursor_fixture import PIPELINE_FILE, CursorFixture
from tests.support.editor import start_editor
from tests.support.jobs import run_job_text

JOB_YAML = """\
input:
  echo: { json: true, event: '{"id": 7, "price": 2, "user": {"name": "Ida"}}' }
actions:
  - script:
      let:
        - total: price * 2
        - other: id + 1
  - filter: { condition: total > 1 and user.name ~= "total" }
  - add:
      output-fields: { label: "is ${total||0}", who: "${user.name}" }
  - rename: [total: amount]
  - add:
      output-fields: { total: 0 }
"""


def create_fixture_and_request_arguments(tmp_path, text_at_cursor, text=JOB_YAML):
    fixture = CursorFixture(tmp_path, text.replace(text_at_cursor, "$0" + text_at_cursor, 1))
    return fixture, (fixture.project, fixture.analysis, fixture.offset)


def get_line_numbers(spans):
    return [span.file.get_position(span.start).line + 1 for span in spans]


@pytest.mark.parametrize(
    ("text_at_cursor", "expected_line_numbers"), [("total||", [6]), ("total: 0", [13]), ("name}", [2])]
)
def test_definition_is_the_write_that_reaches_the_cursor(tmp_path, text_at_cursor, expected_line_numbers):
    assert (
        get_line_numbers(find_definitions(*create_fixture_and_request_arguments(tmp_path, text_at_cursor)[1]))
        == expected_line_numbers
    )


def test_references_end_where_the_field_is_renamed(tmp_path):
    spans = [
        occurrence.span for occurrence in find_references(*create_fixture_and_request_arguments(tmp_path, "total >")[1])
    ]
    assert (get_line_numbers(spans), {span.text for span in spans}) == ([6, 8, 10, 11], {"total"})


def test_rename_keeps_the_output(tmp_path):
    fixture, request_arguments = create_fixture_and_request_arguments(tmp_path, "total >")
    assert prepare_rename(*request_arguments).text == "total"
    change = rename_symbol_at(*request_arguments, "gross")
    [text] = fixture.compute_edited_texts(change.edits).values()
    assert (text.count("gross"), change.notice) == (4, "")
    assert run_job_text(tmp_path, text).events == run_job_text(tmp_path, JOB_YAML).events


def test_rename_of_an_output_field_has_a_notice(tmp_path):
    assert (
        "`cost` instead of `amount`"
        in rename_symbol_at(*create_fixture_and_request_arguments(tmp_path, "amount")[1], "cost").notice
    )


@pytest.mark.parametrize(
    ("text_at_cursor", "new_name", "appended_action_yaml", "message"),
    [
        ("price *", "cost", "", "comes from the data"),
        ("name}", "title", "", "top-level"),
        ("other", "price", "", "already has"),
        ("other", "end", "", "reserved"),
        ("other", "a b", "", "not a valid"),
        ("other", "b", """  - filter: { condition: '_E["other"]' }""", "cannot be resolved"),
        (
            "other",
            "b",
            '  - assert: { behaviour: drop-on-failure, schema: { schema-string: \'{"required": ["other"]}\' } }',
            "cannot be",
        ),
    ],
)
def test_unsafe_rename_is_refused(tmp_path, text_at_cursor, new_name, appended_action_yaml, message):
    with pytest.raises(RefactoringError, match=message):
        rename_symbol_at(
            *create_fixture_and_request_arguments(tmp_path, text_at_cursor, JOB_YAML + appended_action_yaml)[1],
            new_name,
        )


def build_file_job(action_yaml):
    return f"input:\n  files: {{ path: events.jsonl, json: true }}\nactions:\n  - {action_yaml}\n"


@pytest.mark.parametrize(
    "action_yaml",
    [
        "add: { output-fields: { region: north } }",
        "add: { output-fields: { region: north }, overwrite: true, condition: id > 1 }",
        "script: { let: [region: id + 1] }",
        "script: { set: { region: north } }",
    ],
)
def test_rename_of_a_field_that_can_keep_the_value_of_the_data_is_refused(tmp_path, action_yaml):
    _, request_arguments = create_fixture_and_request_arguments(tmp_path, "region", build_file_job(action_yaml))
    with pytest.raises(RefactoringError, match="If the data has a field `region`"):
        rename_symbol_at(*request_arguments, "area")


@pytest.mark.parametrize(
    "action_yaml",
    [
        "add: { output-fields: { region: north }, overwrite: true }",
        "script: { let: [region: id + 1], merge: overwrite }",
        "script: { run: region = 1 }",
    ],
)
def test_a_field_that_is_always_overwritten_is_renamed(tmp_path, action_yaml):
    text = build_file_job(action_yaml)
    fixture, request_arguments = create_fixture_and_request_arguments(tmp_path, "region", text)
    [edited_text] = fixture.compute_edited_texts(rename_symbol_at(*request_arguments, "area").edits).values()
    assert edited_text == text.replace("region", "area")


def test_lineage_follows_only_the_fields_that_a_value_reads(tmp_path):
    fixture, _ = create_fixture_and_request_arguments(tmp_path, "total >")
    job = fixture.analysis.value
    lineage = get_field_lineage(job, *find_field_origin_at(job, fixture.offset))
    assert [field_link[:2] for field_link in (*lineage.upstream, lineage.selected_column, *lineage.downstream)] == [
        ("input", "price"),
        ("script", "total"),
        ("add", "label"),
        ("rename", "amount"),
    ]


async def test_lineage_command_takes_a_job(tmp_path):
    async with start_editor(tmp_path, {PIPELINE_FILE: JOB_YAML}) as editor:
        editor.open()
        result = await editor.execute_command("clinker.lineage", node="rename", column="amount")
    assert [field_link["column"] for field_link in result["upstream"]] == ["price", "total"]
