"""Runs a pipeline with one sink, and returns its output as bytes with the warnings that the data caused."""

from typing import NamedTuple

from tests.support.formats import write_pipeline
from tests.support.runs import execute_pipeline


class SinkResult(NamedTuple):
    exit_code: int
    error: str
    files: dict[str, bytes]
    diagnostics: list

    @property
    def content(self):
        assert not self.error, self.error
        return self.files["result"]

    @property
    def warning_ids(self):
        """The id of each difference, and the code of each other warning."""
        return [getattr(diagnostic.payload, "id", diagnostic.rule.code) for diagnostic in self.diagnostics]


def run_sink_pipeline(directory, *arguments, **keywords):
    """Takes the arguments of `write_pipeline`."""
    report, files, _ = execute_pipeline(write_pipeline(directory, *arguments, **keywords))
    return SinkResult(report.exit_code, str(report.error or ""), files, report.diagnostics)
