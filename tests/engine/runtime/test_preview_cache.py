"""A preview that uses a `PreviewCache` equals a fresh one, and runs only the stages that an edit affects."""

import os
import random

import pytest

from clinker_engine.analysis.analyze import analyze
from clinker_engine.base.environment import EnvironmentVariables
from clinker_engine.base.workspace import Workspace, WorkspaceOptions
from clinker_engine.pipeline.edge import Port
from clinker_engine.runtime import preview_cache
from clinker_engine.runtime.cxl.value_samples import SampleCollector
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.preview import preview_plan
from clinker_engine.runtime.preview_cache import PreviewCache
from clinker_engine.runtime.provenance import Provenance
from clinker_lsp.worker.context import TaskContext
from clinker_lsp.worker.preview.summary import summarize_preview
from tests.support.runs import node, sink, source, write_pipeline

PIPELINE_TEMPLATE = """\
pipeline:
  name: cached
  vars:
    limit: {{ type: int, default: {limit} }}
error_handling:
  strategy: {strategy}
  {dead_letters}
nodes:
  - type: source
    name: orders
    config:
      name: orders
      type: csv
      glob: orders_*.csv
      schema: [{{ name: id, type: {id_type} }}, {{ name: region, type: string }}, {{ name: price, type: float }}]
  - type: source
    name: regions
    config:
      name: regions
      type: csv
      path: regions.csv
      schema: [{{ name: region, type: string }}, {{ name: rate, type: int }}]
  - type: transform
    name: first
    input: orders
    config:
      declares: [{{ name: last_id, scope: pipeline, type: int, default: 0 }}]
      cxl: |
        {first}
  - type: transform
    name: second
    input: first
    config:
      cxl: |
        {second}
  - type: combine
    name: joined
    input: {{ second: second, regions: regions }}
    config:
      where: second.region == regions.region
      on_miss: {on_miss}
      propagate_ck: driver
      cxl: |
        emit region = second.region
        emit value = second.value
        emit rate = regions.rate
  - type: route
    name: split
    input: joined
    config:
      conditions:
        matching: '{condition}'
      default: other
  - type: aggregate
    name: totals
    input: split.other
    config:
      group_by: [region]
      cxl: emit total = {total}
  - type: sink
    name: result
    input: totals
    config: {{ name: result, type: csv, path: result.csv, {sink} }}
{extra_node}
"""
CHOICES_BY_PLACEHOLDER = {
    "limit": ["2", "5"],
    "strategy": ["continue", "fail_fast"],
    "first": [
        "emit value = price * 0.0",
        "emit value = price * -0.0",
        "emit value = 0.0 * price",
        "emit value = id",
        "emit value = id * 1.0",
        "emit value = 12 / (id - 3)",
        "emit value = if id > 6 then 0 else id",
        "emit value = id\n        emit $pipeline.last_id = id",
        "emit value = unknown",
        "emit value = ${SECRET_NUMBER}",
    ],
    "second": [
        "emit text = value.to_string()",
        "distinct by region",
        "filter id > $vars.limit",
        "emit value = value + $pipeline.last_id",
        "emit text = $source.file",
        "emit text = (price * 1e308).round_to(2)",
        "emit text = ",
    ],
    "on_miss": ["skip", "null_fields", "error"],
    "condition": ['region == "North"', "rate > 1"],
    "id_type": ["int", "{ nullable: int }", "int, enum: [1, 2, 7]"],
    "dead_letters": ["", "dlq: { path: dead.csv }"],
    "sink": ["", "sort_order: [{ field: total, order: desc }]", "exclude: [region]"],
    "extra_node": [
        "",
        "  - { type: sink, name: extra, input: totals, config: { name: extra, type: json, path: extra.json } }",
        "  - { type: sink, name: extra, input: orders, config: { name: extra, type: csv, path: extra.csv } }",
    ],
    "total": ["count(*)", "sum(value)"],
}
TEXT_VARIANTS_BY_FILE_NAME = {
    "orders_1.csv": ["id,region,price\n1,north,1.5\n2,south,2\nx,south,3\n3,north,4\n", "id,region,price\n4,south,1\n"],
    "orders_2.csv": ["id,region,price\n6,south,1\n7,west,2\n8,north,9\n", "id,region,price\n7,north,-1\n"],
    "regions.csv": ["region,rate\nnorth,1\nsouth,2\n", "region,rate\nnorth,3\nsouth,1\nwest,1\n"],
}


def create_workspace():
    return Workspace(None, EnvironmentVariables({"SECRET_NUMBER": "7"}))


class PipelineEditor:
    def __init__(self, directory):
        self.workspace, self.path, self.cache = create_workspace(), directory / "pipeline.yaml", PreviewCache()
        self.text_by_placeholder = {name: options[0] for name, options in CHOICES_BY_PLACEHOLDER.items()}
        for name, texts in TEXT_VARIANTS_BY_FILE_NAME.items():
            (directory / name).write_text(texts[0])
        self.edit()

    def edit(self, **text_by_placeholder):
        self.text_by_placeholder |= text_by_placeholder
        self.workspace.set_buffer(self.path, PIPELINE_TEMPLATE.format_map(self.text_by_placeholder))

    def run_preview(self, cache, row_limit=100):
        sample_collector = SampleCollector()

        def prepare_run(run):
            run.samples, run.provenance = sample_collector, Provenance()

        return preview_plan(
            analyze(self.workspace, self.path).plan, RunLog(), row_limit, prepare_run, cache=cache
        ), sample_collector


def snapshot_batch(batch):
    return batch.frame.schema, repr(batch.frame.rows()), batch.undeclared_names


def snapshot_preview(preview, sample_collector):
    stages = {
        name: (
            stage.metrics,
            stage.is_sampled,
            str(stage.error),
            {port: list(map(snapshot_batch, batches)) for port, batches in stage.batches_by_port.items()},
            [(failure.span, failure.get_message(0), snapshot_batch(failure.rows)) for failure in stage.failures],
        )
        for name, stage in preview.preview_by_stage.items()
    }
    return stages, preview.diagnostics, {span: sample_collector.get_sample(span, 20) for span in sample_collector.spans}


@pytest.fixture
def editor(tmp_path):
    return PipelineEditor(tmp_path)


@pytest.fixture
def executed_stage_names(monkeypatch):
    stage_names, original_create_operator = [], preview_cache.create_preview_operator

    def record_and_create_operator(stage, run):
        stage_names.append(stage.name)
        return original_create_operator(stage, run)

    monkeypatch.setattr(preview_cache, "create_preview_operator", record_and_create_operator)
    return stage_names


@pytest.mark.parametrize("seed", range(2))
def test_a_cached_preview_equals_a_fresh_one_after_any_edits(editor, seed):
    rng, row_limit = random.Random(seed), 100
    for _ in range(25):
        match rng.choice([*CHOICES_BY_PLACEHOLDER, *["first", "second"] * 3, "data", "row_limit"]):
            case "data":
                name = rng.choice(list(TEXT_VARIANTS_BY_FILE_NAME))
                editor.path.with_name(name).write_text(rng.choice(TEXT_VARIANTS_BY_FILE_NAME[name]))
            case "row_limit":
                row_limit = rng.choice([2, 5, 100])
            case name:
                editor.edit(**{name: rng.choice(CHOICES_BY_PLACEHOLDER[name])})
        cached_result, fresh_result = (
            snapshot_preview(*editor.run_preview(cache, row_limit)) for cache in (editor.cache, None)
        )
        assert cached_result == fresh_result, editor.text_by_placeholder
        fresh_workspace = create_workspace()
        fresh_workspace.set_buffer(editor.path, PIPELINE_TEMPLATE.format_map(editor.text_by_placeholder))
        if editor.workspace.environment.has_substituted_secrets:
            fresh_workspace.environment.get_value_and_register_secret("SECRET_NUMBER")
        cached_result, fresh_result = (
            summarize_preview(TaskContext(workspace, editor.path, None, row_limit, print), None)
            for workspace in (editor.workspace, fresh_workspace)
        )
        assert cached_result == fresh_result, editor.text_by_placeholder


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ([{"sink": "exclude: [region]"}], ["result"]),
        ([{"total": "sum(value)"}], ["totals", "result"]),
        ([{"first": "emit value = 0.0 * price"}], ["first"]),
        ([{"first": "emit value = price * -0.0"}], ["first", "second", "joined", "split", "totals"]),
        ([{"second": "emit text = "}, {"second": "emit text = value.to_string()"}], ["second", "joined"]),
    ],
)
def test_only_stages_with_a_changed_node_or_input_run(editor, executed_stage_names, edits, expected):
    editor.run_preview(editor.cache)
    executed_stage_names.clear()
    for edit in edits:
        editor.edit(**edit)
        editor.run_preview(editor.cache)
    assert executed_stage_names == expected


@pytest.mark.parametrize("expression", ["now", "$pipeline.execution_id", "$source.batch"])
def test_a_value_that_differs_between_runs_is_not_cached(editor, expression):
    editor.edit(second=f"emit text = {expression}")
    first_batch, second_batch = (editor.run_preview(editor.cache)[0].get_rows(Port("second")) for _ in range(2))
    assert first_batch.get_column("text")[0] != second_batch.get_column("text")[0]


def test_a_diagnostic_returns_when_its_suppression_is_removed(editor):
    editor.edit(second="emit text = (price * 1e308).round_to(2)")
    editor.workspace.options = WorkspaceOptions(checks_portability=False)
    portability_off_codes = {diagnostic.rule.code for diagnostic in editor.run_preview(editor.cache)[0].diagnostics}
    editor.workspace.options = WorkspaceOptions()
    default_codes = {diagnostic.rule.code for diagnostic in editor.run_preview(editor.cache)[0].diagnostics}
    assert default_codes - portability_off_codes == {"not-portable"}


def test_a_reshape_runs_again_when_a_later_node_starts_to_read_its_audit_columns(tmp_path):
    workspace, cache = create_workspace(), PreviewCache()
    rule = {"name": "copy", "when": "fee > 1", "synthesize": {"copy_from": "trigger", "overrides": {"fee": "0"}}}
    for group_key, expected_counts in (("who", [3]), ("$meta.synthetic", [2, 1])):
        nodes = [
            source("fees", "who:string fee:int", "al,1 al,2"),
            node("reshape", "copied", "fees", partition_by=["who"], rules=[rule]),
            node("aggregate", "totals", "copied", group_by=[group_key], cxl="emit row_count = count(*)"),
            sink("totals"),
        ]
        path = write_pipeline(tmp_path, nodes)
        os.utime(tmp_path / "fees.csv", (0, 0))
        workspace.set_buffer(path, path.read_text())
        preview = preview_plan(analyze(workspace, path).plan, RunLog(), 100, cache=cache)
        assert preview.get_rows(Port("totals")).get_column("row_count").to_list() == expected_counts
