"""REST sources against a loopback server, the metrics file and the spill settings."""

import gzip
import json
import tempfile
from urllib.parse import parse_qs, urlsplit

import pytest

from clinker_engine.analysis.analyze import analyze
from clinker_engine.base.diagnostics import Severity
from clinker_engine.base.workspace import Workspace
from clinker_engine.runtime.data_diagnostics import check_data
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.network import rest_client
from clinker_engine.runtime.preview import preview_plan
from tests.support.jobs import MockReply, invoke_run_command, serve_mock_endpoint

BEARER_TOKEN = "s3cret-token-value"
PIPELINE_TEMPLATE = """
pipeline: {{ name: p, {settings} }}
error_handling: {{ strategy: continue, dlq: {{ path: dead.csv }} }}
nodes:
  - type: source
    name: api
    config: {{ name: api, schema: [{{ name: id, type: int }}], {source} }}
  - {{ type: sink, name: out, input: api, config: {{ name: out, type: csv, path: out.csv, {sink} }} }}
"""
CURSOR_PAGINATION_YAML = "pagination: { strategy: cursor_token, cursor_param: after, next_token_pointer: /meta/next }"
LINK_PAGINATION_YAML = "pagination: { strategy: link_header }"
RECORD_PATH_SOURCE_ENTRIES_YAML = "type: json, options: { record_path: data }"


@pytest.fixture(autouse=True)
def _shorten_backoff(monkeypatch):
    monkeypatch.setattr(rest_client, "INITIAL_BACKOFF_SECONDS", 0.001)


def write_pipeline(directory, source_entries_yaml, pipeline_settings_yaml="", sink_entries_yaml=""):
    (path := directory / "p.yaml").write_text(
        PIPELINE_TEMPLATE.format(source=source_entries_yaml, settings=pipeline_settings_yaml, sink=sink_entries_yaml),
        "utf-8",
    )
    return path


def run_rest_pipeline(directory, replies, transport_yaml="", *arguments, source_entries_yaml="type: json"):
    """Returns the result, the written ids and the requests. `replies` is a list or a function of the request."""
    with serve_mock_endpoint(replies if callable(replies) else lambda _: replies.pop(0)) as server:
        transport_yaml = f"kind: rest, url: '{server.url}/rows?key=a%20b', max_pages: 3, {transport_yaml}"
        path = write_pipeline(directory, f"{source_entries_yaml}, transport: {{ {transport_yaml} }}")
        result = invoke_run_command(path, *arguments, env={"TOKEN": BEARER_TOKEN})
    output_path = directory / "out.csv"
    return (
        result,
        list(map(int, output_path.read_text().split()[1:])) if output_path.exists() else None,
        server.requests,
    )


def create_rows(*row_ids):
    return [{"id": number} for number in row_ids]


def create_reply_with_link_header(row_id, link):
    return MockReply(create_rows(row_id), headers=[("Link", link)])


def create_offset_page_reply(request):
    offset = int(parse_qs(urlsplit(request.path).query)["offset"][0])
    return MockReply(create_rows(*range(7)[offset : offset + 3]))


def test_offset_grows_by_the_rows_received(tmp_path):
    _, row_ids, requests = run_rest_pipeline(
        tmp_path, create_offset_page_reply, "pagination: { strategy: offset, limit: 2 }"
    )
    assert row_ids == list(range(7))
    assert requests[1].path == "/v1/rows?key=a%20b&offset=3&limit=2"


def test_max_records_ends_within_a_page(tmp_path):
    _, row_ids, requests = run_rest_pipeline(
        tmp_path, create_offset_page_reply, "max_records: 4, pagination: { strategy: offset, limit: 3 }"
    )
    assert (row_ids, len(requests)) == ([0, 1, 2, 3], 2)


@pytest.mark.parametrize("last_token", [None, "", False])
def test_cursor_continues_after_an_empty_page(tmp_path, last_token):
    pages = [([1], "a b/+"), ([], 0), ([2], last_token)]
    replies = [MockReply({"data": create_rows(*row_ids), "meta": {"next": token}}) for row_ids, token in pages]
    result, row_ids, requests = run_rest_pipeline(
        tmp_path, replies, CURSOR_PAGINATION_YAML, source_entries_yaml=RECORD_PATH_SOURCE_ENTRIES_YAML
    )
    assert row_ids == [1, 2], result.stderr
    assert [request.path.partition("&")[2] for request in requests] == ["", "after=a%20b%2F%2B", "after=0"]


def test_links_and_redirects_keep_the_credential(tmp_path):
    replies = [
        create_reply_with_link_header(1, '<x>; title="a, rel=next"; rel=prev, <more?a=1,2>; rel="last NEXT"'),
        MockReply(status=302, headers=[("Location", "/moved")]),
        MockReply(gzip.compress(b'{"id": 2}\n{"id": 3}\n'), headers=[("Content-Encoding", "gzip")]),
    ]
    _, row_ids, requests = run_rest_pipeline(
        tmp_path, replies, LINK_PAGINATION_YAML + ", auth: { scheme: bearer, token: '${TOKEN}' }"
    )
    assert row_ids == [1, 2, 3]
    assert [request.path for request in requests[1:]] == ["/v1/more?a=1,2", "/moved"]
    assert {request.headers["Authorization"] for request in requests} == {f"Bearer {BEARER_TOKEN}"}


def test_xml_page_with_a_bad_value_gives_a_dead_letter(tmp_path):
    reply = MockReply(b"<r><row><id>1</id></row><row><id>x</id></row></r>")
    result, row_ids, _ = run_rest_pipeline(
        tmp_path, [reply], source_entries_yaml="type: xml, options: { record_path: r/row }"
    )
    assert (result.exit_code, row_ids) == (2, [1])
    assert "<source:api>" in (tmp_path / "dead.csv").read_text()


def test_transient_failures_are_retried(tmp_path):
    replies = [MockReply(status=503), MockReply(status=429, headers=[("Retry-After", "0")]), MockReply(b"", 204)]
    result, row_ids, _ = run_rest_pipeline(tmp_path, replies)
    assert (result.exit_code, row_ids, replies) == (0, [], [])


@pytest.mark.parametrize(
    ("replies", "message"),
    [
        ([MockReply(BEARER_TOKEN, 404)], "status 404. This was attempt 1"),
        ([MockReply(BEARER_TOKEN, 500)] * 4, "status 500. This was attempt 4"),
        ([MockReply(b'[{"id": ')], "Page 1 of"),
        ([create_reply_with_link_header(1, "<again>; rel=next")] * 2, "already been read"),
        ([create_reply_with_link_header(1, f"<{number}>; rel=next") for number in range(3)], "`max_pages`"),
        ([create_reply_with_link_header(1, "<a>; rel=next, <b>; rel=next")], "several different"),
        ([MockReply(status=307, headers=[("Location", "/loop")])] * 11, "more than 10 times"),
    ],
)
def test_failure_stops_the_run_and_writes_nothing(tmp_path, replies, message):
    auth_yaml = ", auth: { scheme: header, name: X-Key, value: '${TOKEN}' }"
    result, row_ids, requests = run_rest_pipeline(tmp_path, list(replies), LINK_PAGINATION_YAML + auth_yaml)
    assert (result.exit_code, row_ids, len(requests)) == (4, None, len(replies))
    assert message in result.stderr
    assert BEARER_TOKEN not in result.stderr


@pytest.mark.parametrize(
    ("status", "header", "header_value_template"), [(302, "Location", "{}"), (200, "Link", "<{}>; rel=next")]
)
def test_another_origin_is_never_requested(tmp_path, status, header, header_value_template):
    with serve_mock_endpoint(lambda _: MockReply([])) as other_server:
        result, _, _ = run_rest_pipeline(
            tmp_path,
            [MockReply([], status, [(header, header_value_template.format(other_server.url))])],
            LINK_PAGINATION_YAML,
        )
    assert (result.exit_code, other_server.requests) == (4, [])


@pytest.mark.parametrize(
    ("arguments", "request_count"), [(["--dry-run"], 0), (["--dry-run", "-n", "1"], 1), (["--explain"], 0)]
)
def test_dry_run_requests_only_what_it_prints(tmp_path, arguments, request_count):
    result, row_ids, requests = run_rest_pipeline(
        tmp_path, create_offset_page_reply, "pagination: { strategy: offset, limit: 3 }", *arguments
    )
    assert (result.exit_code, row_ids, len(requests)) == (0, None, request_count)


def test_trace_reads_the_endpoint(tmp_path):
    result, _, _ = run_rest_pipeline(
        tmp_path, lambda _: MockReply(create_rows(1, 2)), "", "--trace", "--where", "id == 2"
    )
    assert "<source:api>" in result.stdout


def test_preview_makes_no_request(tmp_path):
    with serve_mock_endpoint(lambda _: MockReply([])) as server:
        path = write_pipeline(tmp_path, f"type: json, transport: {{ kind: rest, url: '{server.url}', max_pages: 1 }}")
        preview = preview_plan(analyze(Workspace(), path).plan, RunLog(), 10)
    assert "makes no request" in preview.preview_by_stage["api"].error.message
    assert server.requests == []


def test_check_with_data_notes_a_rest_source_without_a_warning(tmp_path):
    with serve_mock_endpoint(lambda _: MockReply([])) as server:
        path = write_pipeline(tmp_path, f"type: json, transport: {{ kind: rest, url: '{server.url}', max_pages: 1 }}")
        [diagnostic] = check_data(analyze(Workspace(), path), 10)
    assert (diagnostic.rule.code, diagnostic.rule.severity) == ("rest-not-sampled", Severity.INFORMATION)
    assert server.requests == []


def test_metrics_file_has_the_counts_of_the_run(tmp_path):
    (tmp_path / "in.csv").write_text("id\nx\n" + "1\n" * 200)
    invoke_run_command(write_pipeline(tmp_path, "type: csv, path: in.csv", "metrics: { spool_dir: spool }"))
    [path] = (tmp_path / "spool").iterdir()
    metrics = json.loads(path.read_text())
    assert path.stem == metrics["execution_id"]
    counts = [metrics[f"records_{name}"] for name in ("total", "ok", "written", "dlq")]
    assert (metrics["exit_code"], counts, metrics["per_source_dlq_counts"]) == (2, [201, 200, 200, 1], {"api": 1})


def test_stopped_run_writes_metrics_to_the_overriding_directory(tmp_path):
    (tmp_path / "in.csv").write_text('id\n"1')
    path = write_pipeline(tmp_path, "type: csv, path: in.csv", "metrics: { spool_dir: unused }")
    invoke_run_command(path, env={"CLINKER_METRICS_SPOOL_DIR": str(tmp_path / "spool")})
    [metrics] = [json.loads(path.read_text()) for path in tmp_path.glob("*/*.json")]
    assert (metrics["exit_code"], bool(metrics["error"]), (tmp_path / "unused").exists()) == (4, True, False)


def run_spilling_sort(directory, spill_settings_toml):
    (directory / "clinker.toml").write_text(f"[storage.spill]\n{spill_settings_toml}\n")
    (directory / "in.csv").write_text("id\n" + "2\n1\n" * 100_000)
    path = write_pipeline(directory, "type: csv, path: in.csv", sink_entries_yaml="sort_order: [id]")
    return invoke_run_command(path, "--memory-limit", "8M")


def test_spill_uses_its_directory_and_compression(tmp_path, monkeypatch):
    spill_directories, create_real_temporary_file = set(), tempfile.TemporaryFile
    monkeypatch.setattr(
        tempfile,
        "TemporaryFile",
        lambda **options: spill_directories.add(options["dir"]) or create_real_temporary_file(**options),
    )
    (tmp_path / "spill").mkdir()
    result = run_spilling_sort(tmp_path, 'dir = "spill"\ncompress = "on"\ndisk_cap_bytes = 1000000')
    assert (result.exit_code, spill_directories) == (0, {tmp_path / "spill"}), result.stderr
    assert (tmp_path / "out.csv").read_text() == "id\n" + "1\n" * 100_000 + "2\n" * 100_000


@pytest.mark.parametrize(
    ("spill_settings_toml", "exit_code"), [("disk_cap_bytes = 1000000", 4), ('dir = "missing"', 1)]
)
def test_spill_limit_or_missing_directory_stops_the_run(tmp_path, spill_settings_toml, exit_code):
    assert run_spilling_sort(tmp_path, spill_settings_toml).exit_code == exit_code
    assert not (tmp_path / "out.csv").exists()
