"""The JSON file of a run's metrics, in upstream's schema."""

import json
import socket
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from clinker_engine.base.process_memory import get_peak_resident_bytes
from clinker_engine.pipeline.edge import Port
from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.runtime.batch import ORIGIN_COLUMN, Batch
from clinker_engine.runtime.error_handling.failures import Failure
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.execution.executor import RunObserver
from clinker_engine.runtime.execution.operator import RunContext, SourceBlock
from clinker_engine.runtime.execution.schedule import get_node_type
from clinker_engine.runtime.io.outputs import StagedOutputs
from clinker_engine.runtime.origins import MERGED_ORIGIN_LABEL
from clinker_engine.runtime.report import RunReport
from clinker_engine.runtime.source_row_set import SourceRowSet

SCHEMA_VERSION = 3
_STREAMING_NODE_TYPES = ("source", "transform", "route", "merge", "sink")
_RETRACTION_COUNTER_NAMES = (
    *("groups_recomputed", "partitions_dispatched", "iterations", "degrade_fallback_count"),
    *("synthetic_ck_columns_emitted_total", "synthetic_ck_fanout_lookups_total"),
    "synthetic_ck_fanout_rows_expanded_total",
)


class MetricsFileWriter(RunObserver):
    """Writes `EXECUTION_ID.json` when a run ends. Without a `directory`, it uses the pipeline's `metrics.spool_dir`."""

    reads_columns = False
    _run: RunContext
    _source_rows_reaching_sinks: SourceRowSet

    def __init__(self, directory: Path | None) -> None:
        self._directory = directory
        self._is_started = False
        self._sink_input_ports: set[Port | None] = set()
        self._distinct_written_source_row_count = 0
        """The number of distinct source rows that reached a sink."""
        self._read_count_by_source: Counter[str] = Counter()
        self._dead_letter_count_by_source: Counter[str] = Counter()

    def on_start(self, run: RunContext) -> None:
        self._run, self._is_started = run, True
        self._source_rows_reaching_sinks = SourceRowSet(run.origins)
        self._sink_input_ports = {stage.inputs[0] for stage in run.plan.stages if get_node_type(stage) == "sink"}
        self._read_count_by_source.update(
            {stage.name: 0 for stage in run.plan.stages if get_node_type(stage) == "source"}
        )

    def on_block(self, source: PlanStage, block: SourceBlock) -> None:
        self._read_count_by_source[source.name] += block.input_row_count

    def on_output(self, stage: PlanStage, port: str, batch: Batch) -> None:
        if Port(stage.name, port) in self._sink_input_ports and batch.height:
            self._distinct_written_source_row_count += int(self._source_rows_reaching_sinks.add(batch).sum())

    def on_dead_letters(self, stage: PlanStage, failure: Failure) -> None:
        for origin_id, row_count in failure.rows.get_column(ORIGIN_COLUMN).value_counts().iter_rows():
            if (source_name := self._run.origins[origin_id].source_name) != MERGED_ORIGIN_LABEL:
                self._dead_letter_count_by_source[source_name] += row_count

    def on_finish(self, report: RunReport) -> None:
        if not self._is_started:
            return
        plan, directory = self._run.plan, self._directory
        confinement_root = None if directory or plan.workspace.options.allow_absolute_paths else plan.workspace_root
        if directory is None:
            assert plan.settings.metrics and plan.settings.metrics.spool_dir
            directory = plan.path.parent / plan.settings.metrics.spool_dir
        try:
            with StagedOutputs(confinement_root, self._run.log) as outputs:
                text = json.dumps(self._create_metrics(report), indent=2) + "\n"
                outputs.stage(directory.absolute() / f"{self._run.execution_id}.json").write(text.encode())
                outputs.commit()
        except RunError as error:
            self._run.log.write("warn", f"The metrics file was not written. {error.message}")

    def _create_metrics(self, report: RunReport) -> dict[str, object]:
        run, finish_time = self._run, datetime.now(UTC).replace(tzinfo=None)
        redact = run.plan.workspace.environment.redact
        written_count = sum(file.row_count for file in report.outputs)
        is_streaming = all(get_node_type(stage) in _STREAMING_NODE_TYPES for stage in run.plan.stages)
        return {
            "execution_id": run.execution_id,
            "schema_version": SCHEMA_VERSION,
            "pipeline_name": redact(run.plan.settings.name),
            "config_path": str(run.plan.path),
            "hostname": socket.gethostname(),
            "started_at": f"{run.start_time.isoformat()}Z",
            "finished_at": f"{finish_time.isoformat()}Z",
            "duration_ms": int((finish_time - run.start_time).total_seconds() * 1000),
            "exit_code": int(report.exit_code),
            "records_total": self._read_count_by_source.total(),
            # A sink can still drop or reject rows that reach it.
            "records_ok": min(self._distinct_written_source_row_count, written_count),
            "records_written": written_count,
            "records_dlq": report.dead_letter_count,
            "records_null_dropped": sum(
                node_metrics.filtered_count for node_metrics in report.metrics if node_metrics.node_type == "sink"
            ),
            "execution_mode": "Streaming" if is_streaming else "TwoPass",
            "peak_rss_bytes": get_peak_resident_bytes(),
            "thread_count": pl.thread_pool_size(),
            "input_files": [redact(origin.display_path) for origin in run.origins.entries if origin.path],
            "output_files": [redact(str(file.path)) for file in report.outputs],
            "dlq_path": next((redact(str(file.path)) for file in report.dead_letter_files), None),
            "error": redact(str(report.error)) if report.error else None,
            "retraction": dict.fromkeys(_RETRACTION_COUNTER_NAMES, 0),
            "per_source_record_counts": self._read_count_by_source,
            "per_source_dlq_counts": self._dead_letter_count_by_source,
        }
