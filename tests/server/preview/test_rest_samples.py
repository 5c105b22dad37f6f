"""A REST source is previewed on a sample that the user fetches from a loopback server."""

from urllib.parse import parse_qs, urlsplit

import pytest
from lsprotocol import types as lsp

from clinker_engine.analysis.analyze import analyze
from clinker_engine.base.environment import EnvironmentVariables
from clinker_engine.base.workspace import Workspace
from clinker_engine.pipeline.endpoints.rest_samples import format_redacted_host, iter_rest_sources
from tests.support.cursor_fixture import PIPELINE_FILE, write_files
from tests.support.jobs import MockReply, serve_mock_endpoint
from tests.support.preview import (
    REST_PIPELINE_TEMPLATE,
    apply_action,
    get_warnings_keyed_by_text,
    start_editor_with_preview,
    wait_for_preview,
    wait_until,
)


def create_page_reply(request):
    offset = int(parse_qs(urlsplit(request.path).query)["offset"][0])
    return MockReply([{"id": number} for number in range(9)[offset : offset + 2]])


def register_prompt_answers(editor, *answers):
    prompts = []

    @editor.client.feature(lsp.WINDOW_SHOW_MESSAGE_REQUEST)
    def answer_prompt(params):
        prompts.append(params.message)
        return lsp.MessageActionItem(answers[len(prompts) - 1])

    return prompts


async def test_only_a_confirmed_fetch_makes_requests(tmp_path):
    with serve_mock_endpoint(create_page_reply) as endpoint:
        files, host = {PIPELINE_FILE: REST_PIPELINE_TEMPLATE.format(url=endpoint.url)}, urlsplit(endpoint.url).netloc
        async with start_editor_with_preview(tmp_path, files, rows=3) as editor:
            prompts = register_prompt_answers(editor, "Cancel", "Fetch")
            lenses = await editor.client.text_document_code_lens_async(lsp.CodeLensParams(editor.get_document_id()))
            assert f"No request was made. Fetch a sample from {host}" in [lens.command.title for lens in lenses]
            table = await editor.execute_command("clinker.preview", node="double")
            assert table["sampleOffers"] == [{"node": "api", "host": host}] and "makes no request" in table["text"]
            await editor.execute_command("clinker.fetchSample")
            assert host in prompts[0] and endpoint.requests == []

            assert await editor.execute_command("clinker.fetchSample", node="api") == {"rows": 3, "error": None}
            assert (await wait_for_preview(editor))["double"] == "3 in, 3 out (sample)"
            editor.replace("id * 2", "id * 3")
            table = await editor.execute_command("clinker.preview", node="double")
            assert (table["rows"], table["sampleOffers"]) == ([[0, 0], [1, 3], [2, 6]], [])
            assert (await editor.execute_command("clinker.preview", node="double", filter="id == 3"))["rows"] == [
                [3, 9]
            ]
            assert (await editor.execute_command("clinker.trace", node="double", rowId=table["rowIds"][0]))["rows"]

            editor.replace("/orders", "/customers")
            table = await editor.execute_command("clinker.preview", node="double")
            assert table["rows"] == [] and table["sampleOffers"]
        assert len(endpoint.requests) == 2


async def test_a_sample_shows_errors_and_differences(tmp_path):
    replies = [MockReply(status=403), MockReply([{"id": 1}, {"id": 2}, {"id": 3}]), MockReply([])]
    with serve_mock_endpoint(lambda _: replies.pop(0)) as endpoint:
        async with start_editor_with_preview(
            tmp_path, {PIPELINE_FILE: REST_PIPELINE_TEMPLATE.format(url=endpoint.url)}
        ) as editor:
            register_prompt_answers(editor, "Fetch", "Fetch")
            assert "status 403" in (await editor.execute_command("clinker.fetchSample"))["error"]
            await editor.execute_command("clinker.fetchSample")
            assert (await wait_for_preview(editor))["api"] == "3 read"
            assert (
                "reads the other rows twice"
                in (await wait_until(lambda: get_warnings_keyed_by_text(editor)))["2"].message
            )


async def test_a_missing_schema_is_written_from_the_sample(tmp_path):
    with serve_mock_endpoint(create_page_reply) as endpoint:
        text = REST_PIPELINE_TEMPLATE.format(url=endpoint.url).replace("      schema: [{ name: id, type: int }]\n", "")
        async with start_editor_with_preview(tmp_path, {PIPELINE_FILE: text}) as editor:
            register_prompt_answers(editor, "Fetch")
            await editor.execute_command("clinker.fetchSample")
            await apply_action(editor, "type: js$0on", "Write the schema from")
            assert (await wait_for_preview(editor))["double"] == "9 in, 9 out"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://user:password@api.example.com:8443/a@b", "api.example.com:8443"),
        ("https://api.example.com/${SECRET}", "api.example.com"),
        ("https://${SECRET}.example.com", "${SECRET}.example.com"),
        ("https://${PUBLIC}.example.com", "staging.example.com"),
        ("${UNSET}", "${UNSET}"),
    ],
)
def test_the_named_host_has_no_credential_or_secret(tmp_path, url, expected):
    write_files(tmp_path, {PIPELINE_FILE: REST_PIPELINE_TEMPLATE.format(url=url)})
    value_by_variable = {"SECRET": "tenant-17", "PUBLIC": "staging"}
    environment = EnvironmentVariables(value_by_variable, is_complete=False, public_names={"PUBLIC"})
    [(_, transport)] = iter_rest_sources(analyze(Workspace(None, environment), tmp_path / PIPELINE_FILE).graph)
    assert format_redacted_host(transport, environment) == expected
