"""Renders a diagnostic for a terminal: its message, its location, and the underlined source line."""

import os
import unicodedata
from pathlib import Path

import click

from clinker_engine.base.diagnostics import Diagnostic, Severity
from clinker_engine.base.span import Span

SEVERITY_COLORS = {
    Severity.ERROR: "red",
    Severity.WARNING: "yellow",
    Severity.INFORMATION: "blue",
    Severity.HINT: "cyan",
}
MAX_EXCERPT_PART_LENGTH = 100


def render_diagnostic(diagnostic: Diagnostic) -> str:
    """Styled text for `click.echo`, which strips the styles if the output is not a terminal."""
    rule = diagnostic.rule
    rendered_messages = [
        render_message(f"{rule.severity.name.lower()}[{rule.code}]", diagnostic.message, diagnostic.span, rule.severity)
    ]
    rendered_messages += [
        render_message("note", note.message, note.span, Severity.INFORMATION) for note in diagnostic.notes
    ]
    return "\n".join(rendered_messages)


def render_message(label: str, message: str, span: Span | None, severity: Severity = Severity.ERROR) -> str:
    color = SEVERITY_COLORS[severity]
    # Data in `message` must not start a line.
    escaped_message = escape_control_characters(message).replace("\n", "\\n")
    heading = click.style(label, fg=color, bold=True) + click.style(f": {escaped_message}", bold=True)
    return f"{heading}\n{_render_excerpt(span, color)}" if span else heading


def format_location(span: Span) -> str:
    """`path:line:column`, counted from one."""
    line_index, column = span.file.get_position(span.start)
    return f"{format_path(span.path)}:{line_index + 1}:{column + 1}"


def format_path(path: Path) -> str:
    """`path` relative to the working directory, unless it is on another drive."""
    return Path(os.path.relpath(path) if path.anchor == Path.cwd().anchor else path).as_posix()


def escape_control_characters(text: str) -> str:
    """Escape the control characters in `text`, which a terminal would interpret."""
    if text.isprintable():
        return text
    return "".join(
        ascii(character)[1:-1] if character != "\n" and unicodedata.category(character) in ("Cc", "Cs") else character
        for character in text
    )


def _render_excerpt(span: Span, color: str) -> str:
    line_index, column = span.file.get_position(span.start)
    line = span.file.get_line(line_index)
    end = column + min(span.end - span.start, MAX_EXCERPT_PART_LENGTH)
    prefix, highlighted_text, suffix = (
        escape_control_characters(part.replace("\t", " "))
        for part in (
            line[max(column - MAX_EXCERPT_PART_LENGTH, 0) : column],
            line[column:end],
            line[end : end + MAX_EXCERPT_PART_LENGTH],
        )
    )
    gutter = " " * len(str(line_index + 1))
    carets = click.style("^" * max(get_display_width(highlighted_text), 1), fg=color, bold=True)
    return (
        f"{gutter}--> {format_location(span)}\n"
        f"{line_index + 1} | {prefix}{highlighted_text}{suffix}\n"
        f"{gutter} | {' ' * get_display_width(prefix)}{carets}"
    )


def get_display_width(text: str) -> int:
    """The number of terminal columns that `text` occupies."""
    return sum(
        0 if unicodedata.combining(character) else 1 + (unicodedata.east_asian_width(character) in "WF")
        for character in text
    )
