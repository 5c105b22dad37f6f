"""Inlay hints: the inferred type after each name that CXL binds."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from clinker_engine.analysis.result import Analysis
from clinker_engine.base.span import Span
from clinker_engine.cxl.tree import EmitStatement, LetStatement, flatten_statements
from clinker_engine.cxl.types import Kind
from clinker_lsp.features.cxl_programs import iter_programs_in
from clinker_lsp.features.preview.annotations import iter_sample_hint_labels
from clinker_lsp.state.project import Project


class InlayLabel(NamedTuple):
    """A hint that is not a type is separated from the code by a space."""

    offset: int
    label: str
    is_type: bool = False


def get_inlay_hints(project: Project, analysis: Analysis, visible_span: Span) -> list[InlayLabel]:
    candidates = (hint for provider in _HINT_PROVIDERS for hint in provider(project, analysis, visible_span))
    start, end = visible_span.start, visible_span.end
    return sorted(hint for hint in candidates if start <= hint.offset <= end)


def _iter_type_hints(project: Project, analysis: Analysis, visible_span: Span) -> Iterator[InlayLabel]:
    for program in iter_programs_in(analysis, visible_span):
        for statement in flatten_statements(program.statements):
            if isinstance(statement, LetStatement | EmitStatement) and statement.value.type.kind is not Kind.UNKNOWN:
                name_span = statement.local.span if isinstance(statement, LetStatement) else statement.name_span
                yield InlayLabel(name_span.end, f": {statement.value.type}", is_type=True)


def _iter_sample_hints(project: Project, analysis: Analysis, visible_span: Span) -> Iterator[InlayLabel]:
    return (
        InlayLabel(offset, sample_label)
        for offset, sample_label in iter_sample_hint_labels(project, analysis, visible_span)
    )


_HINT_PROVIDERS: tuple[Callable[[Project, Analysis, Span], Iterable[InlayLabel]], ...] = (
    _iter_type_hints,
    _iter_sample_hints,
)
