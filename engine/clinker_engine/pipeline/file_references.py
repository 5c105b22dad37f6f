"""References from a node to another file."""

from pathlib import Path

from clinker_engine.base.paths import OUTSIDE_WORKSPACE, find_path_error
from clinker_engine.base.span import Span
from clinker_engine.base.symbols import Occurrence, Symbol, SymbolKind
from clinker_engine.base.workspace import to_absolute_path
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.shapes import SpannedString


def make_file_occurrence(span: Span, path: Path) -> Occurrence:
    return Occurrence(span, Symbol(SymbolKind.FILE, path.name, str(path)))


def resolve_file_reference(
    checked_node: CheckedNode,
    path_text: SpannedString,
    directory: Path | None = None,
    *,
    allow_parent_segments: bool = True,
) -> Path | None:
    """Resolve `path_text` against `directory`, by default that of the node's file. None if it is not usable."""
    if not path_text.has_explicit_value:
        return None
    directory = directory or checked_node.scope.file.parent
    if message := find_path_error(
        checked_node.workspace,
        checked_node.scope.workspace_root,
        directory,
        path_text,
        allow_parent_segments=allow_parent_segments,
    ):
        checked_node.diagnostics.append(OUTSIDE_WORKSPACE.create_diagnostic(path_text.span, message))
        return None
    path = to_absolute_path(directory / path_text)
    checked_node.occurrences.append(make_file_occurrence(path_text.span, path))
    return path
