"""Output paths under the file name rules of Windows and macOS, which these tests simulate."""

import pytest

from clinker_engine.runtime.io import file_names
from tests.support.formats import run_pipeline
from tests.support.jobs import run_job_text

PER_INPUT_FILE_SINK_CONFIG = "type: csv, path: 'out/{source_file}.csv'"
JOB_YAML = "actions: []\noutput: { file: { path: 'out/${level}.jsonl' } }\n"


def run_with_output_per_input_file(directory, *stems):
    text_by_path = {f"in{index}/{stem}.txt": "id\n1\n" for index, stem in enumerate(stems)}
    return run_pipeline(directory, text_by_path, "type: csv, glob: 'in*/*.txt'", "id int", PER_INPUT_FILE_SINK_CONFIG)


@pytest.mark.parametrize(
    ("stem", "cause"),
    [("12:30", "':'"), ("what?", "'?'"), ("con", "device"), ("NUL", "device"), ("com1.old", "device")],
)
def test_windows_refuses_a_reserved_name_before_reading(tmp_path, monkeypatch, stem, cause):
    monkeypatch.setattr(file_names, "PLATFORM", "win32")
    monkeypatch.setattr("clinker_engine.runtime.operators.source.SourceOperator.read", None)
    run_with_output_per_input_file(tmp_path, "north", stem).assert_failure(f"`{stem}.csv`", "Windows", cause)


def test_windows_refuses_a_directory_that_ends_in_a_dot(tmp_path, monkeypatch):
    monkeypatch.setattr(file_names, "PLATFORM", "win32")
    outcome = run_pipeline(tmp_path, "id\n1\n", "type: csv", "id int", "type: csv, path: out/Inc./rows.csv")
    outcome.assert_failure("`Inc.`", "at the end")


@pytest.mark.parametrize(
    ("platform", "stems", "cause"),
    [
        ("win32", ("error", "ERROR"), "letter case"),
        ("darwin", ("error", "ERROR"), "letter case"),
        ("darwin", ("caf\u00e9", "cafe\u0301"), "Unicode normalization"),
    ],
)
def test_colliding_output_paths_are_reported_with_the_cause(tmp_path, monkeypatch, platform, stems, cause):
    monkeypatch.setattr(file_names, "PLATFORM", platform)
    run_with_output_per_input_file(tmp_path, *stems).assert_failure(*stems, cause, exit_code=1)


@pytest.mark.parametrize(
    ("platform", "file_stem", "exit_code", "cause"),
    [("win32", "aux", 4, "device"), ("win32", "a:b", 4, "':'"), ("darwin", "ERROR", 1, "letter case")],
)
def test_a_job_stops_at_the_first_reserved_or_colliding_path(
    tmp_path, monkeypatch, platform, file_stem, exit_code, cause
):
    monkeypatch.setattr(file_names, "PLATFORM", platform)
    result = run_job_text(tmp_path, JOB_YAML, events=[{"level": "error"}, {"level": file_stem}])
    assert result.exit_code == exit_code and f"{file_stem}.jsonl" in result.stderr and cause in result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(file_names.PLATFORM != "linux", reason="needs a case-sensitive file system")
def test_linux_writes_all_of_these_names(tmp_path):
    stems = ["error", "ERROR", "12:30", "con"]
    assert set(run_with_output_per_input_file(tmp_path, *stems).files) == {f"{stem}.csv" for stem in stems}
