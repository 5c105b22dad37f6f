"""Diagnostics and their rules. A rule's declaration drives the check, `clinker explain` and the manual."""

from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import NamedTuple
lazy from difflib import get_close_matches

from clinker_engine.base.span import Edit, Span

MAX_LISTED_NAMES = 16


class Severity(IntEnum):
    """Numbered as in LSP."""

    ERROR = 1
    WARNING = 2
    INFORMATION = 3
    HINT = 4


class Fix(NamedTuple):
    title: str
    edits: tuple[Edit, ...]


class Note(NamedTuple):
    """A related location that explains a diagnostic."""

    span: Span
    message: str


class Diagnostic(NamedTuple):
    rule: Rule
    span: Span
    message: str
    fixes: tuple[Fix, ...] = ()
    notes: tuple[Note, ...] = ()
    payload: object = None
    """What the diagnostic is about, such as the unknown name, for fixes that are computed on request."""

    @property
    def is_error(self) -> bool:
        return self.rule.severity is Severity.ERROR


RULE_BY_CODE: dict[str, Rule] = {}


class Rule:
    """One kind of diagnostic. `explanation` is Markdown that gives the cause and the correction."""

    __slots__ = ("code", "explanation", "marks_unnecessary_code", "severity", "title")

    def __init__(
        self,
        code: str,
        title: str,
        explanation: str,
        severity: Severity = Severity.ERROR,
        *,
        marks_unnecessary_code: bool = False,
    ) -> None:
        if code in RULE_BY_CODE:
            raise ValueError(f"the diagnostic {code} is declared twice")
        self.code = code
        self.title = title
        self.explanation = unwrap_paragraphs(explanation)
        self.severity = severity
        self.marks_unnecessary_code = marks_unnecessary_code  # The marked text has no effect, so editors grey it out.
        RULE_BY_CODE[code] = self

    def __repr__(self) -> str:
        return f"Rule({self.code})"

    def create_diagnostic(
        self, span: Span, message: str, *fixes: Fix, notes: tuple[Note, ...] = (), payload: object = None
    ) -> Diagnostic:
        return Diagnostic(self, span, message, fixes, notes, payload)

    def diagnose_unknown_name(
        self,
        span: Span,
        message: str,
        name: str,
        candidate_names: Iterable[str],
        *,
        suggestion: str | None = None,
        create_edit: Callable[[str], Edit] | None = None,
        payload: object = None,
    ) -> Diagnostic:
        """Append the closest of `candidate_names` to `message`, with a fix. If none is close, list them all."""
        valid_names = list(candidate_names)
        if (closest_name := suggestion or find_closest_name(name, valid_names)) is not None:
            fix = Fix(
                f"Change to `{closest_name}`", (create_edit(closest_name) if create_edit else Edit(span, closest_name),)
            )
            return self.create_diagnostic(span, f"{message} Did you mean `{closest_name}`?", fix, payload=payload)
        return self.create_diagnostic(
            span, f"{message} Choose from {format_names(valid_names)}." if valid_names else message, payload=payload
        )


def find_first_error(diagnostics: Iterable[Diagnostic]) -> Diagnostic | None:
    return next((diagnostic for diagnostic in diagnostics if diagnostic.is_error), None)


def find_closest_name(name: str, candidate_names: Iterable[str]) -> str | None:
    """The item of `candidate_names` that `name` most likely misspells, or None."""
    candidate_by_casefold = {candidate.casefold(): candidate for candidate in candidate_names if candidate != name}
    matches = get_close_matches(name.casefold(), candidate_by_casefold, n=1, cutoff=0.7)
    if not matches and len(name) == 3:  # A transposition in so short a name scores below the cutoff.
        matches = [candidate for candidate in candidate_by_casefold if sorted(candidate) == sorted(name.casefold())]
    return candidate_by_casefold[matches[0]] if matches else None


def format_names(names: Iterable[str]) -> str:
    """Format `names` for a message, truncated after `MAX_LISTED_NAMES`."""
    quoted_names = [f"`{name}`" for name in names]
    omitted_count = len(quoted_names) - MAX_LISTED_NAMES
    return ", ".join(quoted_names[:MAX_LISTED_NAMES]) + (f" and {omitted_count} more" if omitted_count > 0 else "")


def unwrap_paragraphs(text: str) -> str:
    """Join the lines of each paragraph of an indented string literal."""
    return "\n\n".join(" ".join(paragraph.split()) for paragraph in text.split("\n\n"))
