"""The offers to fetch a sample of a REST source: in a lens, and above the preview's table."""

from collections.abc import Iterator
from typing import NamedTuple

from clinker_engine.analysis.file_kinds import FileKind
from clinker_engine.analysis.result import Analysis
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.endpoints.rest_samples import format_redacted_host, get_sample_key, iter_rest_sources
from clinker_lsp.state.project import Project


class RestSourceState(NamedTuple):
    checked_node: CheckedNode
    host: str
    has_sample: bool

    @property
    def lens_title(self) -> str:
        if self.has_sample:
            return f"Fetch the sample again from {self.host}"
        return f"No request was made. Fetch a sample from {self.host}"


def iter_rest_source_states(project: Project, analysis: Analysis) -> Iterator[RestSourceState]:
    if analysis.kind is FileKind.PIPELINE and analysis.graph and project.settings.preview_enabled:
        samples = project.rest_samples_by_path.get(analysis.file.path, {})
        for checked_node, transport in iter_rest_sources(analysis.graph):
            if host := format_redacted_host(transport, project.workspace.environment):
                yield RestSourceState(checked_node, host, get_sample_key(transport) in samples)
