"""The `.meta.json` files of `write_meta`."""

import json

from tests.support.runs import execute_pipeline, node, sink, source, write_pipeline

ROWS_SOURCE = source("rows", "k:string", "a b c")


def run_sinks(directory, *sinks):
    report, files, _ = execute_pipeline(write_pipeline(directory, [ROWS_SOURCE, *sinks]))
    sidecar_by_name = {name: json.loads(content) for name, content in files.items() if name.endswith(".meta.json")}
    return report, files, sidecar_by_name


def test_a_sidecar_describes_the_run_and_the_compressed_file(tmp_path):
    config = {"name": "result", "type": "csv", "path": "out/{pipeline_hash:full}.csv.gz", "write_meta": True}
    _, files, sidecars = run_sinks(tmp_path, node("sink", "result", "rows", **config))
    [(name, sidecar)] = sidecars.items()
    assert " ".join(sidecar) == (
        "pipeline_path pipeline_hash pipeline_hash_short clinker_version run_started_at run_finished_at"
        " elapsed_total_ms execution_id batch_id output_name resolved_path record_count bytes_written"
    )
    output_file_name = f"{sidecar['pipeline_hash']}.csv.gz"
    assert (name, sidecar["resolved_path"]) == (f"{output_file_name}.meta.json", f"out/{output_file_name}")
    assert (sidecar["record_count"], sidecar["bytes_written"]) == (3, len(files[output_file_name]))


def test_each_split_part_has_a_sidecar_and_stale_ones_are_removed(tmp_path):
    run_sinks(tmp_path, sink("rows", write_meta=True, split={"max_records": 1}))
    _, files, sidecars = run_sinks(tmp_path, sink("rows", write_meta=True, split={"max_records": 2}))
    assert [sidecar["record_count"] for _, sidecar in sorted(sidecars.items())] == [2, 1]
    assert len(files) == 4


def test_a_sidecar_follows_the_unique_suffix_of_its_output(tmp_path):
    for _ in range(2):
        _, _, sidecars = run_sinks(tmp_path, sink("rows", write_meta=True, if_exists="unique_suffix"))
    assert {name: sidecar["resolved_path"] for name, sidecar in sidecars.items()} == {
        "result.csv.meta.json": "out/result.csv",
        "result-1.csv.meta.json": "out/result-1.csv",
    }


def test_a_sidecar_replaces_an_older_one_whatever_if_exists_says(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/result.csv.meta.json").write_text("{}")
    _, _, sidecars = run_sinks(tmp_path, sink("rows", write_meta=True, if_exists="error"))
    assert sidecars["result.csv.meta.json"]["record_count"] == 3


def test_a_sidecar_cannot_have_the_path_of_another_output(tmp_path):
    other_sink = node("sink", "other", "rows", name="other", type="json", path="out/result.csv.meta.json")
    report, files, _ = run_sinks(tmp_path, sink("rows", write_meta=True), other_sink)
    assert (report.error.exit_code, files) == (1, {})
