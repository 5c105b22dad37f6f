"""Serializes the diagnostics that a worker reports, with their fixes and their link to a row of a data file."""

from pathlib import Path
from typing import TypedDict

from clinker_engine.analysis.rule_registry import get_rule
from clinker_engine.base.diagnostics import Diagnostic, Fix, Note
from clinker_engine.base.source import Position, SourceFile
from clinker_engine.base.span import Edit, Span
from clinker_engine.base.workspace import Workspace

FileRange = tuple[str, int, int]
"""A file's path, a start offset and an end offset."""


class DataRowLink(TypedDict):
    """A 1-based line of a data file. `label` has the form `customers.csv:7`."""

    path: str
    line: int
    character_range: tuple[int, int]
    """The start and end of a segment or an element in the line."""
    label: str


class SerializedDiagnostic(TypedDict):
    code: str
    message: str
    file_range: FileRange
    fixes: list[tuple[str, list[tuple[FileRange, str]]]]
    data_row: DataRowLink | None


class _SingleLineFile(SourceFile):
    """Treats an offset as a column of one line, so that linking into a large data file does not read it."""

    def __init__(self, path: Path, line_index: int) -> None:
        super().__init__(path, "")
        self._line_index = line_index

    def get_position(self, offset: int) -> Position:
        return Position(self._line_index, offset)


def serialize_diagnostic(diagnostic: Diagnostic, data_row: DataRowLink | None = None) -> SerializedDiagnostic:
    fixes = [(title, [(get_file_range(span), text) for span, text in edits]) for title, edits in diagnostic.fixes]
    return SerializedDiagnostic(
        code=diagnostic.rule.code,
        message=diagnostic.message,
        file_range=get_file_range(diagnostic.span),
        fixes=fixes,
        data_row=data_row,
    )


def deserialize_diagnostic(workspace: Workspace, serialized_diagnostic: SerializedDiagnostic) -> Diagnostic:
    """The offsets are valid only if the files have not changed since the worker was called."""
    fixes = (
        Fix(title, tuple(Edit(resolve_file_range(workspace, file_range), text) for file_range, text in edits))
        for title, edits in serialized_diagnostic["fixes"]
    )
    notes = (
        (Note(get_row_span(row_link), "The first affected row."),)
        if (row_link := serialized_diagnostic["data_row"])
        else ()
    )
    return get_rule(serialized_diagnostic["code"]).create_diagnostic(
        resolve_file_range(workspace, serialized_diagnostic["file_range"]),
        serialized_diagnostic["message"],
        *fixes,
        notes=notes,
    )


def resolve_file_range(workspace: Workspace, file_range: FileRange) -> Span:
    path, start, end = file_range
    return Span.from_offsets(workspace.get_file(Path(path)), start, end)


def get_row_span(row_link: DataRowLink) -> Span:
    line_file = _SingleLineFile(Path(row_link["path"]), row_link["line"] - 1)
    return Span.from_offsets(line_file, *row_link["character_range"])


def get_file_range(span: Span) -> FileRange:
    return str(span.path), span.start, span.end
