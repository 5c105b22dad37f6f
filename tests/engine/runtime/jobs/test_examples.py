"""The six jobs under examples/jobs, run on their own input files."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.jobs import (
    create_chat_completion_reply,
    create_embedding_reply,
    invoke_run_command,
    serve_mock_endpoint,
)

TOPICS = ("invoice", "parcel", "password")


@pytest.fixture
def run_example(tmp_path):
    directory = tmp_path / "jobs"
    shutil.copytree(
        Path(__file__).parents[4] / "examples/jobs", directory, ignore=shutil.ignore_patterns("output", "dlq")
    )

    def run_example_job(job_name, *arguments):
        result = invoke_run_command(directory / f"{job_name}.yaml", "--quiet", *arguments, env={"OPENAI_API_KEY": None})
        assert (result.exit_code, result.stderr) == (0, "")
        [output_path] = (directory / "output").iterdir()
        return [json.loads(line) for line in output_path.read_text("utf-8").splitlines()]

    return run_example_job


def test_parse_logs_extracts_typed_fields(run_example):
    events = run_example("parse-logs")
    assert [(event["status"], event["ms"]) for event in events] == [(200, 41.5), (200, 12), (429, 3.2), (503, 3000)]
    assert (events[3]["service"], events[3]["reason"]) == ("stock-sync", "upstream timed out")


def test_normalize_json_flattens_and_renames_fields(run_example):
    assert run_example("normalize-json")[1] == {"id": 2, "items.0": "map", "customer": "Omar Said", "city": "Leeds"}


def test_join_reference_data_adds_station_names(run_example):
    assert [(event["station_name"], event["@timestamp"]) for event in run_example("join-reference-data")] == [
        ("North Pier", "2026-01-15T06:30:00.000Z"),
        ("Harbour, South", "2026-07-15T12:00:00.000Z"),
    ]


def test_prepare_documents_gives_passages_with_token_counts(run_example):
    assert {event["passage"]: event["token_count"] for event in run_example("prepare-documents")} == {
        "Dr. Lind checks every tent. It doesn't leave until it's dry.": 14,
        "Warranty\t2 years": 3,
        "Returns are free for 30 days. Keep the receipt.": 11,
        "Refunds take five working days.": 6,
    }


def test_structured_output_parses_each_response(run_example):
    def create_triage_reply(request):
        return create_chat_completion_reply(
            json.dumps({"topic": next(topic for topic in TOPICS if topic in request.prompt_text), "urgent": False})
        )

    with serve_mock_endpoint(create_triage_reply) as server:
        events = run_example("structured-output", "--set", f"endpoint={server.url}")
    assert [event["triage"]["topic"] for event in events] == list(TOPICS) * 4


def test_embed_and_cluster_groups_events_by_topic(run_example):
    with serve_mock_endpoint(
        lambda request: create_embedding_reply(
            request, lambda text: [*(int(topic in text) for topic in TOPICS), len(text) / 99]
        )
    ) as server:
        events = run_example("embed-and-cluster", "--set", f"endpoint={server.url}")
    assert [event["cluster_id"] for event in events] == [0, 1, 2] * 4
