"""Finds the pipeline through which a composition is previewed."""

from pathlib import Path
from typing import NamedTuple

from clinker_engine.analysis.file_kinds import FileKind
from clinker_engine.pipeline.compositions.expansion import iter_calls
from clinker_lsp.state.project import Project


class CompositionCaller(NamedTuple):
    pipeline_path: Path
    call_name: str
    """Qualified by the names of the enclosing calls: `outer.inner`."""


def find_caller(project: Project, composition_path: Path) -> CompositionCaller | None:
    """The first call in an open pipeline, or else in any pipeline of the workspace."""
    for path in project.find_dependents(composition_path, FileKind.PIPELINE):
        analysis = project.get_analysis(path)
        for call in iter_calls(analysis.graph) if analysis and analysis.graph else ():
            if call.callee.path == composition_path:
                return CompositionCaller(path, call.qualified_name)
    return None
