"""The `.meta.json` file that `write_meta` puts beside each output."""

import hashlib
import json
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
lazy from importlib.metadata import version

from clinker_engine.pipeline.endpoints.endpoint import get_endpoint
from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage
from clinker_engine.runtime.execution.operator import RunContext
from clinker_engine.runtime.io.staged_file import StagedFile

SIDECAR_SUFFIX = ".meta.json"
SHORT_HASH_LENGTH = 8


def compute_pipeline_hash(plan: ExecutionPlan) -> str:
    return hashlib.sha256(plan.workspace.get_file(plan.path).text.encode()).hexdigest()


def encode_sidecar(run_context: RunContext, stage: PlanStage, output: StagedFile, record_count: int) -> bytes:
    """Call this during the commit, when `output` has its final path and content."""
    plan, digest = run_context.plan, compute_pipeline_hash(run_context.plan)
    start_time = run_context.start_time.replace(tzinfo=UTC)
    end_time = start_time if run_context.fixed_time else datetime.now(UTC)
    redact = plan.workspace.environment.redact
    fields = {
        "pipeline_path": _format_path(plan.path, Path.cwd()),
        "pipeline_hash": digest,
        "pipeline_hash_short": digest[:SHORT_HASH_LENGTH],
        **({"channel": plan.channel_name} if plan.channel_name else {}),
        "clinker_version": version("clinker-lsp"),
        "run_started_at": start_time.isoformat(),
        "run_finished_at": end_time.isoformat(),
        "elapsed_total_ms": (end_time - start_time) // timedelta(milliseconds=1),
        "execution_id": run_context.execution_id,
        "batch_id": run_context.batch_id,
        "output_name": redact(stage.name),
        "resolved_path": redact(_format_path(output.path, get_endpoint(stage.checked_node).base_directory)),
        "record_count": record_count,
        "bytes_written": output.staged_path.stat().st_size,
    }
    return f"{json.dumps(fields, indent=2, ensure_ascii=False)}\n".encode(errors="replace")


def _format_path(path: Path, base_directory: Path) -> str:
    """`path` relative to `base_directory` if it is inside it."""
    for directory in (base_directory, Path(os.path.realpath(base_directory))):
        if path.is_relative_to(directory):
            return path.relative_to(directory).as_posix()
    return str(path)
