"""`infer` against a mock endpoint on localhost."""

import json
import socket
import sys
from itertools import pairwise

import httpx
import pytest

from clinker_engine.runtime.jobs import model_client
from clinker_engine.runtime.network.proxies import select_proxy
from tests.support.jobs import (
    MockReply,
    build_job,
    create_chat_completion_reply,
    create_embedding_reply,
    run_job_text,
    serve_mock_endpoint,
)

EMBEDDING_WORKLOAD_PREFIX = "embedding: {embedding:"
API_KEY = "made-up-key-123"
PROMPT_SCHEMA_YAML = """prompt: {schema: '{"required": ["ok"]}'}"""


def run_infer(
    directory,
    url,
    *arguments,
    model_entries_yaml="",
    infer_entries_yaml="",
    input_texts=("a",),
    workload_prefix="llm-completion: {llm:",
):
    model_config_yaml = (
        f"endpoint: '{url}', api-key: '${{dyn|KEY}}', model: m, input-field: t, response-field: r, {model_entries_yaml}"
    )
    retry_yaml = "" if "retry" in infer_entries_yaml else "retry: {count: 1, pause: 1ms}, "
    workload_yaml = f"{workload_prefix} {{{model_config_yaml}}}}}"
    job_yaml = build_job(f"infer: {{workload: {{{workload_yaml}}}, {retry_yaml}{infer_entries_yaml}}}")
    return run_job_text(
        directory, job_yaml, *arguments, events=[{"t": text} for text in input_texts], env={"KEY": API_KEY}
    )


def to_length_vector(text):
    return [len(text)]


def test_a_completion_sends_the_prompt_and_stores_the_response(tmp_path):
    model_yaml = (
        "prompt: {system: Be brief., template: '{{input}} in {{json record}}'}, max-tokens: 5, field-map: {usage: u}"
    )
    with serve_mock_endpoint(lambda _: create_chat_completion_reply("yes")) as server:
        assert run_infer(tmp_path, server.url, model_entries_yaml=model_yaml).events == [
            {"t": "a", "r": "yes", "u": {"total_tokens": 3}}
        ]
    [request] = server.requests
    assert (request.path, request.headers["Authorization"]) == ("/v1/chat/completions", f"Bearer {API_KEY}")
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": 'a in {"t":"a"}'}]
    assert request.body == {"messages": messages, "max_completion_tokens": 5, "model": "m"}


def test_an_array_gets_an_embedding_for_each_item(tmp_path):
    with serve_mock_endpoint(lambda request: create_embedding_reply(request, to_length_vector)) as server:
        result = run_infer(
            tmp_path, server.url, input_texts=["a", ["bb", "ccc"]], workload_prefix=EMBEDDING_WORKLOAD_PREFIX
        )
    assert [event["r"] for event in result.events] == [[1], [[2], [3]]]
    [request] = server.requests
    assert (request.path, request.body["input"]) == ("/v1/embeddings", ["a", "bb", "ccc"])


def test_json_in_a_code_fence_is_parsed(tmp_path):
    with serve_mock_endpoint(lambda _: create_chat_completion_reply('```json\n{"ok": 1}\n```')) as server:
        assert run_infer(tmp_path, server.url, model_entries_yaml=PROMPT_SCHEMA_YAML).events[0]["r"] == {"ok": 1}


def test_concurrency_is_capped_and_order_is_kept(tmp_path):
    with serve_mock_endpoint(
        lambda request: create_chat_completion_reply(
            request.prompt_text, delay_seconds=0.4 if request.prompt_text in "012" else 0
        )
    ) as server:
        result = run_infer(tmp_path, server.url, infer_entries_yaml="concurrency: 3", input_texts="0345126")
    assert "".join(event["r"] for event in result.events) == "0345126"
    assert 1 < server.max_in_flight <= 3


def test_the_rate_limit_spaces_requests(tmp_path):
    with serve_mock_endpoint(lambda _: create_chat_completion_reply("x")) as server:
        run_infer(tmp_path, server.url, infer_entries_yaml="rate-limit: {requests-per-second: 5}", input_texts="abcd")
    assert server.requests[-1].arrival_time - server.requests[0].arrival_time > 0.3


def test_retry_after_is_honoured(tmp_path):
    replies = iter(
        [
            MockReply(status=429, headers=[("Retry-After", "0.3")]),
            MockReply(status=503),
            create_chat_completion_reply("x"),
        ]
    )
    with serve_mock_endpoint(lambda _: next(replies)) as server:
        assert run_infer(tmp_path, server.url, infer_entries_yaml="retry: {pause: 1ms}").events[0]["r"] == "x"
    assert (
        next(next_request.arrival_time - request.arrival_time for request, next_request in pairwise(server.requests))
        >= 0.3
    )


@pytest.mark.parametrize(
    ("reply", "attempt_count", "message"),
    [
        (MockReply({"error": {"message": f"Bad key {API_KEY}"}}, 401), 1, "returned status 401: `Bad key ***`"),
        (MockReply(b"down", 500), 2, "returned status 500: `down`. The request was sent 2 times."),
        (MockReply(status=429, headers=[("Retry-After", "Fri, 01 Jan 2100 00:00:00 GMT")]), 1, "too long"),
        (MockReply(status=307, headers=[("Location", "/elsewhere")]), 1, "returned status 307"),
        (MockReply(status=409), 2, "status 409"),
        (MockReply(status=529), 2, "status 529"),
        (MockReply(status=500, headers=[("x-should-retry", "false")]), 1, "status 500"),
        (MockReply(status=429, headers=[("retry-after-ms", "900000")]), 1, "900 s is too long"),
        (MockReply({"error": {"message": "x" * 200 + "end", "code": "insufficient_quota"}}, 429), 1, "xend`"),
        (MockReply(b"<html>"), 1, "not valid JSON"),
        (MockReply({"choices": []}), 1, "does not follow OpenAI's API"),
        (create_chat_completion_reply("Sure!"), 1, "response is not JSON: `Sure!`"),
        (create_chat_completion_reply("{}"), 1, '"ok" is a required property'),
    ],
)
def test_a_failure_stops_the_job_by_default(tmp_path, reply, attempt_count, message):
    with serve_mock_endpoint(lambda _: reply) as server:
        result = run_infer(tmp_path, server.url, model_entries_yaml=PROMPT_SCHEMA_YAML)
    assert (result.exit_code, result.stdout, len(server.requests)) == (3, "", attempt_count)
    assert message in result.stderr and API_KEY not in result.stderr


def test_a_timeout_is_retried_and_stops_the_job(tmp_path):
    with serve_mock_endpoint(lambda _: create_chat_completion_reply("late", delay_seconds=30)) as server:
        result = run_infer(tmp_path, server.url, infer_entries_yaml="timeout-ms: 50")
    assert result.exit_code == 3 and "not respond within 50 ms. The request was sent 2 times" in result.stderr


def test_a_refused_connection_stops_the_job(tmp_path):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        result = run_infer(tmp_path, f"http://127.0.0.1:{unlistening_socket.getsockname()[1]}")
    assert result.exit_code == 3 and "The request failed" in result.stderr


def reply_400_to_text_b(request):
    return MockReply(b"no", 400) if request.prompt_text == "b" else create_chat_completion_reply("x")


def test_skip_keeps_the_event(tmp_path):
    with serve_mock_endpoint(reply_400_to_text_b) as server:
        result = run_infer(tmp_path, server.url, infer_entries_yaml="on-error: skip", input_texts="abc")
    assert [event.get("r") for event in result.events] == ["x", None, "x"] and "<stdin>:2" in result.stderr


def test_a_failed_request_goes_to_the_named_dead_letter_queue(tmp_path):
    with serve_mock_endpoint(reply_400_to_text_b) as server:
        result = run_infer(tmp_path, server.url, infer_entries_yaml="on-error: 'dlq:failed'", input_texts="abc")
    assert (result.exit_code, len(result.stdout.splitlines())) == (2, 2)
    dead_letter = json.loads((tmp_path / "dlq/failed.jsonl").read_text())
    assert dead_letter == {
        "error": "The endpoint returned status 400: `no`.",
        "source": "<stdin>:2",
        "event": {"t": "b"},
    }


@pytest.mark.parametrize("arguments", [["--trace"], ["--dry-run"], ["--dry-run", "-n", "1"], ["--explain"]])
def test_only_a_run_calls_the_endpoint(tmp_path, arguments):
    with serve_mock_endpoint(lambda _: create_chat_completion_reply("x")) as server:
        result = run_infer(tmp_path, server.url, *arguments)
    assert (result.exit_code, server.requests) == (0, []) and API_KEY not in result.stdout + result.stderr


def test_there_is_no_default_host(tmp_path):
    text = build_job("infer: {workload: {embedding: {embedding: {input-field: t, response-field: r}}}}")
    result = run_job_text(tmp_path, text, events=[{"t": "a"}])
    assert result.exit_code == 1 and "no default host" in result.stderr


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (create_chat_completion_reply("The buyer shall", "length"), "`length`"),
        (create_chat_completion_reply("", "content_filter"), "`content_filter`"),
        (create_chat_completion_reply(" "), "is empty"),
        (MockReply({"choices": [{"message": {"content": None, "refusal": "No."}}]}), "refusal: `No.`"),
    ],
)
def test_an_incomplete_text_response_is_a_failure(tmp_path, reply, message):
    with serve_mock_endpoint(lambda _: reply) as server:
        result = run_infer(tmp_path, server.url, infer_entries_yaml="on-error: skip")
    assert result.events == [{"t": "a"}] and message in result.stderr


def test_a_request_is_retried_with_a_fallback_for_a_rejected_parameter(tmp_path):
    def create_reply(request):
        for name in {"max_completion_tokens", "response_format"} & request.body.keys():
            return MockReply({"error": {"message": f"Unknown parameter {name}"}}, 400)
        return create_chat_completion_reply('{"ok": 1}')

    with serve_mock_endpoint(create_reply) as server:
        result = run_infer(
            tmp_path,
            server.url,
            model_entries_yaml=f"{PROMPT_SCHEMA_YAML}, max-tokens: 5",
            infer_entries_yaml="concurrency: 1",
            input_texts="ab",
        )
    assert [event["r"] for event in result.events] == [{"ok": 1}] * 2
    assert server.requests[0].body["response_format"]["json_schema"]["schema"] == {"required": ["ok"]}
    assert (len(server.requests), server.requests[-1].body["max_tokens"]) == (4, 5)


def test_an_invalid_text_does_not_fail_its_batch(tmp_path):
    def create_reply(request):
        return (
            MockReply(b"no", 400) if "c" in request.body["input"] else create_embedding_reply(request, to_length_vector)
        )

    with serve_mock_endpoint(create_reply) as server:
        result = run_infer(
            tmp_path,
            server.url,
            infer_entries_yaml="on-error: skip",
            input_texts="abcde",
            workload_prefix=EMBEDDING_WORKLOAD_PREFIX,
        )
    assert [event.get("r") for event in result.events] == [[1], [1], None, [1], [1]]


def test_token_usage_is_recorded_for_each_event(tmp_path):
    with serve_mock_endpoint(lambda request: create_embedding_reply(request, to_length_vector)) as server:
        model_yaml = "field-map: {usage: u}, batch-size: 2"
        result = run_infer(
            tmp_path,
            server.url,
            model_entries_yaml=model_yaml,
            input_texts=["a", ["b", "c", "d"]],
            workload_prefix=EMBEDDING_WORKLOAD_PREFIX,
        )
    assert [event["u"]["total_tokens"] for event in result.events] == [1, 3]
    assert len(server.requests) == 3


@pytest.fixture
def set_proxy_variables(monkeypatch):
    def set_variables(proxy, no_proxy_hosts=""):
        for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
            monkeypatch.delenv(name.upper(), raising=False)
            monkeypatch.setenv(name, no_proxy_hosts if name == "no_proxy" else proxy)

    return set_variables


@pytest.mark.parametrize(
    ("host", "uses_proxy"),
    [("model.invalid", True), ("a.direct.invalid", False), ("[2001:db8::1]", False), ("127.0.0.1", False)],
)
def test_the_proxy_is_bypassed_for_excluded_and_loopback_hosts(set_proxy_variables, host, uses_proxy):
    """No request is made."""
    set_proxy_variables("proxy.invalid:3128", "direct.invalid, 2001:db8::/32")
    assert select_proxy(httpx.URL(f"https://{host}/v1")) == ("http://proxy.invalid:3128" if uses_proxy else None)


@pytest.mark.parametrize(
    ("scheme", "expected"), [("http", ""), ("socks5", "install socksio"), ("ftp", "is not an HTTP")]
)
def test_a_proxy_works_or_gets_a_message(tmp_path, monkeypatch, scheme, expected):
    monkeypatch.setitem(sys.modules, "socksio", None)
    with serve_mock_endpoint(lambda _: create_chat_completion_reply("x")) as server:
        monkeypatch.setattr(model_client, "select_proxy", lambda _: f"{scheme}://127.0.0.1:{server.server_port}")
        result = run_infer(tmp_path, server.url)
    assert result.exit_code == bool(expected) and expected in result.stderr
    assert [request.path for request in server.requests] == [f"{server.url}/chat/completions"] * (not expected)
