"""The input and the output of a code action provider."""

from collections.abc import Callable, Collection, Iterable, Mapping
from enum import Enum
from functools import cached_property
from itertools import count
from typing import NamedTuple

from clinker_engine.analysis.result import Analysis
from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.span import Edit, Span
from clinker_engine.base.yaml.tree import YamlMapping
from clinker_engine.cxl.program import CxlProgram
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_lsp.features.cxl_programs import find_program_at
from clinker_lsp.features.edits.change import WorkspaceChange
from clinker_lsp.features.yaml_sites import find_checked_node_at
from clinker_lsp.state.project import Project


class ActionKind(Enum):
    """The values are LSP code action kinds."""

    FIX = "quickfix"
    EXTRACT = "refactor.extract"
    INLINE = "refactor.inline"
    REWRITE = "refactor.rewrite"
    SOURCE = "source"


class EditorCommand(NamedTuple):
    """A command that takes the file's `uri` with `arguments`."""

    name: str
    arguments: Mapping[str, object] = frozendict()
    requires_plugin: bool = False
    """Whether the editor plugins implement it, instead of the server."""


class CodeActionProposal(NamedTuple):
    title: str
    kind: ActionKind
    build_change: Callable[[], WorkspaceChange]
    """Editors request actions on every cursor move, so the change is computed only on demand."""
    diagnostic: Diagnostic | None = None
    is_preferred: bool = False
    creates_files: bool = False
    command: EditorCommand | None = None
    """Replaces the change in a client that can run it, since a command can also ask for input and open a file."""


def create_edit_action(title: str, kind: ActionKind, build_edits: Callable[[], Iterable[Edit]]) -> CodeActionProposal:
    return CodeActionProposal(title, kind, lambda: WorkspaceChange(list(build_edits())))


class ActionContext:
    """The selection or diagnostic range that actions are requested for."""

    def __init__(self, project: Project, analysis: Analysis, span: Span) -> None:
        self.project = project
        self.analysis = analysis
        self.span = span

    @cached_property
    def checked_node(self) -> CheckedNode | None:
        return find_checked_node_at(self.analysis, self.span.start)

    @cached_property
    def program(self) -> CxlProgram | None:
        return find_program_at(self.analysis, self.span.start)

    @property
    def root_mapping(self) -> YamlMapping | None:
        return get_root_mapping(self.analysis)

    @cached_property
    def top_level_key(self) -> str | None:
        """The top-level key that contains the range."""
        preceding_keys = (
            [key for key, _ in self.root_mapping.entries.values() if key.span.start <= self.span.start]
            if self.root_mapping
            else []
        )
        return preceding_keys[-1].text if preceding_keys else None


def get_root_mapping(analysis: Analysis | None) -> YamlMapping | None:
    root = analysis.document.root if analysis and analysis.document else None
    return root if isinstance(root, YamlMapping) else None


def find_unused_name(preferred_name: str, used_names: Collection[str]) -> str:
    return next(
        name
        for suffix_number in count(1)
        if (name := preferred_name if suffix_number == 1 else f"{preferred_name}_{suffix_number}") not in used_names
    )
