"""The fields that are available at a position in a job."""

from clinker_engine.analysis.result import Analysis
from clinker_engine.base.yaml.tree import YamlMapping
from clinker_engine.jobs.field_flow import KnownField
from clinker_engine.jobs.job import CheckedJob
from clinker_lsp.features.completion.items import Suggestion, SuggestionKind


def count_preceding_steps(analysis: Analysis, job: CheckedJob, offset: int) -> int:
    """The number of job steps before the one at `offset`. That step may be invalid, and so absent from `job.steps`."""
    assert analysis.document
    root, record = analysis.document.root, job.record
    preceding_keys = (
        [entry.key for entry in root.entries.values() if entry.key.span.start <= offset]
        if isinstance(root, YamlMapping)
        else []
    )
    section_name = preceding_keys[-1].text if preceding_keys else ""
    if section_name != "actions":
        return len(job.steps) - bool(record.output) if section_name == "output" else 0
    preceding_actions = [action for action in record.actions if action.step_node.span.start <= offset]
    is_inside_last_action = (
        bool(preceding_actions)
        and preceding_actions[-1].step_node.span.region is analysis.document.get_chunk_at(offset).region
    )
    return bool(record.input) + len(preceding_actions) - is_inside_last_action


def complete_job_fields(analysis: Analysis, job: CheckedJob, offset: int) -> list[Suggestion]:
    """The most recently added field comes first."""
    fields = job.get_fields_after_first_steps(count_preceding_steps(analysis, job, offset))
    return [
        Suggestion(str(name), SuggestionKind.COLUMN, field.type, format_field_origin(field))
        for name, field in reversed(fields.field_by_name.items())
    ]


def format_field_origin(field: KnownField) -> str:
    line_number = field.origin_span.file.get_position(field.origin_span.start).line + 1
    return f"From line {line_number}." + " Some events may lack it." * (not field.is_always_present)
