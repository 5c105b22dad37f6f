"""The analysis of an action job."""

from clinker_engine.analysis.result import Analysis, OverlaySelection
from clinker_engine.base.workspace import Workspace
from clinker_engine.jobs.analysis import check_job
from clinker_engine.jobs.file import JOB_FILE_SHAPE


def analyze_job(workspace: Workspace, analysis: Analysis, selection: OverlaySelection) -> None:
    analysis.document = workspace.get_document(analysis.file.path, substitute_variables=False)
    analysis.shape = JOB_FILE_SHAPE
    analysis.value = job = check_job(workspace, analysis.document, dict(selection.job_context_values))
    analysis.diagnostics += job.diagnostics
