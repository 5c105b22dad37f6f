"""Differences from upstream, each declared once for the `not-portable` warning and the manual."""

from copy import copy

from clinker_engine.base.diagnostics import Diagnostic, Fix, Rule, Severity, unwrap_paragraphs
from clinker_engine.base.span import Span

UPSTREAM_COMMIT = "e2b79582"
"""The commit of `rustpunk/clinker` that the product follows."""

NOT_PORTABLE = Rule(
    "not-portable",
    "Upstream Clinker treats this differently",
    (
        "This works here, but upstream (Clinker's own engine) rejects it, ignores it or produces other values. The "
        "message says which, and offers a rewrite that works in both where one exists. If you never deploy on "
        "upstream, disable the warning with the setting `clinker.portability`, or with `--no-portability`."
    ),
    Severity.WARNING,
)
INFORMATIONAL_NOT_PORTABLE_RULE = copy(NOT_PORTABLE)
"""The same code at a lower severity, for syntax that the lessons teach."""
INFORMATIONAL_NOT_PORTABLE_RULE.severity = Severity.INFORMATION

DECLARED_DIFFERENCES: list[Difference] = []


class Difference:
    """`local` describes this engine and `upstream` the other, each in complete sentences. `upstream` and `rewrite`
    form the warning.

    `id` names the runnable example, `tests/conformance/differences/ID.case`.

    `is_legacy_syntax` marks what Clinker's lessons teach. It has severity `information` in a file that uses `type:
    output`.
    """

    __slots__ = ("id", "is_legacy_syntax", "local", "rewrite", "topic", "upstream")

    def __init__(
        self, id: str, topic: str, *, local: str, upstream: str, rewrite: str = "", is_legacy_syntax: bool = False
    ) -> None:
        self.id = id
        self.topic = topic
        self.local = unwrap_paragraphs(local)
        self.upstream = unwrap_paragraphs(upstream)
        self.rewrite = unwrap_paragraphs(rewrite)
        self.is_legacy_syntax = is_legacy_syntax
        DECLARED_DIFFERENCES.append(self)

    def create_diagnostic(self, span: Span, *fixes: Fix, detail: str = "") -> Diagnostic:
        """`detail` is a sentence about this occurrence, and precedes the description of upstream's behaviour."""
        return NOT_PORTABLE.create_diagnostic(
            span, f"{detail} {self.upstream} {self.rewrite}".strip(), *fixes, payload=self
        )
