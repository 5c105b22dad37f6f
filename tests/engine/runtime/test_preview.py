from clinker_engine.analysis.analyze import analyze
from clinker_engine.base.workspace import Workspace
from clinker_engine.pipeline.edge import Port
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.preview import preview_plan
from tests.support.runs import combine, sink, source, transform, write_pipeline

NUMBERS_SOURCE = source("numbers", "n:int", "3 0 2 1")


def run_preview(directory, row_limit, *nodes):
    path = write_pipeline(directory, nodes)
    files_before = set(directory.rglob("*"))
    result = preview_plan(analyze(Workspace(), path).plan, RunLog(), row_limit)
    assert set(directory.rglob("*")) == files_before
    return result


def test_failures_do_not_stop_a_preview_and_sampling_is_flagged(tmp_path):
    nodes = NUMBERS_SOURCE, transform("share", "numbers", "emit q = 6 / n"), sink("share")
    result = run_preview(tmp_path, 3, *nodes)
    assert result.get_rows(Port("result")).get_column("q").to_list() == [2, 3]
    assert [failure.span.text for failure in result.preview_by_stage["share"].failures] == ["6 / n"]
    assert result.preview_by_stage["result"].is_sampled
    assert not run_preview(tmp_path, 4, *nodes).preview_by_stage["result"].is_sampled


def test_stages_before_an_error_are_previewed(tmp_path):
    result = run_preview(tmp_path, 9, NUMBERS_SOURCE, transform("broken", "numbers", "emit q = m"), sink("broken"))
    assert (list(result.preview_by_stage), result.get_rows(Port("numbers")).height) == (["numbers"], 4)


def test_a_missing_file_affects_only_its_readers(tmp_path):
    result = run_preview(tmp_path, 9, NUMBERS_SOURCE, source("lost", "n:int", "", path="nowhere.csv"), sink("lost"))
    assert "nowhere.csv" in result.preview_by_stage["lost"].error.message
    assert result.get_rows(Port("numbers")).height == 4


def test_a_lookup_input_is_read_fully_and_a_truncated_one_reports_no_miss(tmp_path, monkeypatch):
    combine_node = combine("first numbers", "first.n == numbers.n", "emit n = numbers.n", on_miss="error")
    nodes = source("first", "n:int", "1"), NUMBERS_SOURCE, combine_node
    assert run_preview(tmp_path, 1, *nodes).get_rows(Port("joined")).get_column("n").to_list() == [1]
    monkeypatch.setattr("clinker_engine.runtime.execution.executor.MIN_LOOKUP_ROW_LIMIT", 2)
    combine_stage = run_preview(tmp_path, 1, *nodes).preview_by_stage["joined"]
    assert (combine_stage.error, combine_stage.is_sampled) == (None, True)
