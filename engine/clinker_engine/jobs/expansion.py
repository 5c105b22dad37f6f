"""Parses text with `${...}` expansions, which are evaluated for each event."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from clinker_engine.base.diagnostics import Diagnostic, Fix
from clinker_engine.base.fragment import Fragment
from clinker_engine.base.span import Span
from clinker_engine.jobs.durations import parse_duration
from clinker_engine.jobs.effects import ReadEffect
from clinker_engine.jobs.field_names import normalize_field_name
from clinker_engine.jobs.rules import INVALID_EXPANSION, UNKNOWN_NAME_IN_JOB
from clinker_engine.jobs.time_formats import ISO_FORMAT_NAME, check_time_format

FIELD_EXPANSION_SOURCE = ""
ENVIRONMENT_EXPANSION_SOURCE = "dyn"
DESCRIPTION_BY_EXPANSION_SOURCE = {
    ENVIRONMENT_EXPANSION_SOURCE: "An environment variable. Use this for secrets.",
    "time": "The time at which the run started.",
    "stat": "A statistic of the run.",
    "msg": "The message that triggered the job. A local run has none, so the fallback is used.",
}
TIME_EXPANSION_NAMES = [f"{point}_time_{form}" for point in ("now", "start", "end") for form in ("iso", "secs", "fmt")]
STAT_EXPANSION_NAMES = ["_BATCH_NUMBER"]

_EXPANSION_PATTERN = re.compile(
    r"\$\$\{|\$\{(?:(?P<source>\w+)\|(?!\|))?\s*(?P<name>[^{}\n]*?)\s*(?:\|\|(?P<fallback>[^}\n]*))?(?:(?P<end>\})|$|(?=\$?\{))",
    re.MULTILINE,
)
_TIME_EXPANSION_PATTERN = re.compile(
    r"(?P<name>\S+?)(?:\s+(?P<format>.*?))??(?:(?:\s+|(?<=iso)|(?<=secs))(?P<shift>[-+]\s*\d[\w .]*))?"
)


class Expansion(NamedTuple):
    """One `${source|name||fallback}`."""

    source: str
    name: str
    fallback: str | None
    name_span: Span

    @property
    def placeholder_text(self) -> str:
        return f"${{{self.source}|{self.name}}}" if self.source else f"${{{self.name}}}"


class TimeExpansion(NamedTuple):
    """A parsed `${time|...}` expansion."""

    format: str
    offset_seconds: float


class TextTemplate(NamedTuple):
    parts: tuple[str | Expansion, ...]
    fragment: Fragment

    @property
    def expansions(self) -> list[Expansion]:
        return [part for part in self.parts if isinstance(part, Expansion)]

    @property
    def literal_prefix(self) -> str:
        """The fixed text before the first expansion."""
        return self.parts[0] if self.parts and isinstance(self.parts[0], str) else ""

    def get_reads(self) -> Iterator[ReadEffect]:
        for expansion in self.expansions:
            if expansion.source == FIELD_EXPANSION_SOURCE:
                yield ReadEffect(
                    normalize_field_name(expansion.name), expansion.name_span, expansion.fallback is not None
                )


def parse_template(fragment: Fragment, diagnostics: list[Diagnostic]) -> TextTemplate:
    parts: list[str | Expansion] = []
    literal_text, offset = "", 0
    for match in _EXPANSION_PATTERN.finditer(fragment.text):
        literal_text += fragment.text[offset : match.start()]
        offset = match.end()
        if match.group() == "$${":
            literal_text += "${"
        elif diagnostic := _check_expansion(fragment, match):
            diagnostics.append(diagnostic)
        else:
            span = fragment.get_span(*match.span("name"))
            parts += (
                literal_text,
                Expansion(match["source"] or FIELD_EXPANSION_SOURCE, match["name"], match["fallback"], span),
            )
            literal_text = ""
    return TextTemplate(tuple(part for part in (*parts, literal_text + fragment.text[offset:]) if part), fragment)


def parse_time_expansion(text: str) -> TimeExpansion:
    """The meaning of a name that `parse_template` accepted after `time|`."""
    match = _TIME_EXPANSION_PATTERN.fullmatch(text)
    assert match
    named_format = {"iso": ISO_FORMAT_NAME, "secs": "epoch_secs"}.get(match["name"].rpartition("_")[2])
    offset_text = match["shift"] or "+0s"
    return TimeExpansion(
        named_format or match["format"], (parse_duration(offset_text[1:]) or 0) * (-1 if offset_text[0] == "-" else 1)
    )


def _check_expansion(fragment: Fragment, match: re.Match[str]) -> Diagnostic | None:
    source, name = match.group("source", "name")
    expansion_span = fragment.get_span(*match.span())
    if not match["end"]:
        fix = Fix("Add `}`", (fragment.create_edit(match.end(), match.end(), "}"),))
        return INVALID_EXPANSION.create_diagnostic(expansion_span, "This `${` is never closed.", fix)
    if not name:
        return INVALID_EXPANSION.create_diagnostic(
            expansion_span, "This expansion is empty. Write a name, as in `${field}`."
        )
    if source and source not in DESCRIPTION_BY_EXPANSION_SOURCE:
        message = f"`{source}|` is not a known prefix. For a fallback value, write `||`."
        return INVALID_EXPANSION.diagnose_unknown_name(
            fragment.get_span(*match.span("source")), message, source, DESCRIPTION_BY_EXPANSION_SOURCE
        )
    if source == "stat" and name not in STAT_EXPANSION_NAMES and match["fallback"] is None:
        span = fragment.get_span(*match.span("name"))
        return UNKNOWN_NAME_IN_JOB.diagnose_unknown_name(
            span, f"Unknown statistic `{name}`.", name, STAT_EXPANSION_NAMES
        )
    return _check_time_expansion(fragment, name, match.start("name")) if source == "time" else None


def _check_time_expansion(fragment: Fragment, text: str, start: int) -> Diagnostic | None:
    match = _TIME_EXPANSION_PATTERN.fullmatch(text)
    assert match

    def get_group_span(group_name: str) -> Span:
        return fragment.get_span(start + match.start(group_name), start + match.end(group_name))

    name, time_format, offset_text = match.group("name", "format", "shift")
    if name not in TIME_EXPANSION_NAMES:
        return UNKNOWN_NAME_IN_JOB.diagnose_unknown_name(
            get_group_span("name"), f"Unknown time `{name}`.", name, TIME_EXPANSION_NAMES
        )
    if offset_text and parse_duration(offset_text[1:]) is None:
        return INVALID_EXPANSION.create_diagnostic(
            get_group_span("shift"), "Expected an offset such as `- 2h` or `+ 30m`."
        )
    if not name.endswith("_fmt"):
        return (
            INVALID_EXPANSION.create_diagnostic(get_group_span("format"), "Expected an offset such as `- 2h`.")
            if time_format
            else None
        )
    if not time_format:
        return INVALID_EXPANSION.create_diagnostic(
            get_group_span("name"), f"`{name}` needs a format, as in `{name} %Y-%m-%d`."
        )
    return check_time_format(fragment, start + match.start("format"), start + match.end("format"))
