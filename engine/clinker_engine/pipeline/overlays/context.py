"""Collects the diagnostics, references and changes that result from reading and applying overlays."""

from clinker_engine.base.diagnostics import Diagnostic, Rule
from clinker_engine.base.span import Span
from clinker_engine.base.symbols import Occurrence, Role, Symbol
from clinker_engine.base.yaml.tree import YamlScalar
from clinker_engine.shapes import SpannedString


class OverlayContext:
    __slots__ = ("diagnostics", "has_unevaluated_selector", "node_changes", "occurrences")

    def __init__(self) -> None:
        self.diagnostics: list[Diagnostic] = []
        self.occurrences: list[Occurrence] = []
        self.node_changes: list[tuple[str, Span]] = []  # Each changed node's name, with the span of the change.
        self.has_unevaluated_selector = False  # Whether a group was skipped that may apply and add nodes.

    @property
    def is_valid(self) -> bool:
        return not any(diagnostic.is_error for diagnostic in self.diagnostics)

    def report_diagnostic(self, rule: Rule, span: Span, message: str) -> None:
        self.diagnostics.append(rule.create_diagnostic(span, message))

    def add_reference(self, spanned_text: SpannedString, symbol: Symbol, role: Role = Role.READ) -> None:
        if spanned_text.has_explicit_value:
            self.occurrences.append(Occurrence(spanned_text.span, symbol, role))


def split_member_path(spanned_text: SpannedString) -> tuple[SpannedString, SpannedString]:
    """Split `node.member` at the first dot. Each part has its own span."""
    name, dot, member = spanned_text.partition(".")
    return (
        (_slice_string(spanned_text, 0, name), _slice_string(spanned_text, len(name) + 1, member))
        if dot and name and member
        else (spanned_text, SpannedString())
    )


def _slice_string(spanned_text: SpannedString, start: int, substring: str) -> SpannedString:
    # Overlay files have no `${NAME}`, so a span's offsets are also those of the parsed text.
    span = spanned_text.scalar.get_span(start, start + len(substring))
    return SpannedString.from_scalar(
        YamlScalar(
            substring,
            "",
            spanned_text.scalar.region,
            span.relative_start,
            span.relative_end,
            spanned_text.scalar.in_flow,
        )
    )
