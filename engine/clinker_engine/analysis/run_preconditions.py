"""What would stop the run of a file that has no errors, before it reads any data."""

from clinker_engine.analysis.editor_run_rules import RUN_FAILED
from clinker_engine.analysis.result import Analysis
from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.jobs.job import CheckedJob
from clinker_engine.pipeline.unsupported import find_unsupported_uses


def check_run_preconditions(analysis: Analysis) -> list[Diagnostic]:
    """An unset `${NAME}` of a pipeline is not included, since the analysis reports it."""
    if isinstance(job := analysis.value, CheckedJob):
        return [*job.get_run_blockers(uses_declared_input=True, uses_declared_output=True), *job.find_unset_variables()]
    feature_uses = find_unsupported_uses(analysis.plan) if analysis.plan else ()
    return [RUN_FAILED.create_diagnostic(feature_use.span, feature_use.message) for feature_use in feature_uses]
