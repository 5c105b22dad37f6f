"""Converts a job's trace to the JSON of `clinker run --trace --format json`."""

from clinker_engine.jobs.job import CheckedJob
from clinker_engine.runtime.jobs.events import JsonValue
from clinker_engine.runtime.jobs.runner import JobReport
from clinker_engine.runtime.jobs.trace import TraceEntry

_SUCCESS_OUTCOME_BY_LABEL = {"input": "read", "output": "written"}


def trace_to_json(job: CheckedJob, report: JobReport) -> list[JsonValue]:
    """One object for each input record, with a step for each event that comes from it."""
    labelled_spans = zip(job.step_labels, (step.diagnostic_span for step in job.steps), strict=True)
    line_number_by_label = {label: span.file.get_position(span.start).line + 1 for label, span in labelled_spans}
    record_by_number: dict[int, JsonValue] = {}
    for label, entries in report.trace_entries_by_label.items():
        for entry in entries:
            file_name, _, line_number_text = entry.location.rpartition(":")
            record = {
                "source": "input",
                "row": entry.record_number,
                "file": file_name,
                "fileLine": int(line_number_text),
                "steps": [],
            }
            step = {"node": label, "outcome": _get_outcome(label, entry), "line": line_number_by_label.get(label)}
            if entry.error_message:
                step["message"] = entry.error_message
            steps = record_by_number.setdefault(entry.record_number, record)["steps"]
            steps += (step | {"values": event} for event in entry.output_events or [entry.input_event])
    return list(record_by_number.values())


def _get_outcome(label: str, entry: TraceEntry) -> str:
    if entry.is_dead_letter:
        return "failed"
    return _SUCCESS_OUTCOME_BY_LABEL.get(label, "passed") if entry.output_events else "filtered"
