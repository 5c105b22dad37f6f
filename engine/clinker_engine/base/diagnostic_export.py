"""Exports diagnostics as JSON, GitHub annotations and SARIF."""

import json
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from clinker_engine.base.diagnostic_text import format_path
from clinker_engine.base.diagnostics import Diagnostic, Severity
from clinker_engine.base.span import Span

_LEVEL_BY_SEVERITY = {Severity.ERROR: "error", Severity.WARNING: "warning"}
_GITHUB_DATA_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_GITHUB_PROPERTY_ESCAPES = _GITHUB_DATA_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})


def to_json_object(diagnostic: Diagnostic) -> dict[str, object]:
    """The range is as in LSP, in code points."""
    span = diagnostic.span
    start, end = span.file.get_position(span.start), span.file.get_position(span.end)
    return {
        "path": format_path(span.path),
        "code": diagnostic.rule.code,
        "severity": diagnostic.rule.severity.name.lower(),
        "message": diagnostic.message,
        "range": {
            "start": {"line": start.line, "character": start.column},
            "end": {"line": end.line, "character": end.column},
        },
    }


def format_json(diagnostics: Sequence[Diagnostic]) -> str:
    return json.dumps([to_json_object(diagnostic) for diagnostic in diagnostics], indent=2)


def format_github_annotations(diagnostics: Sequence[Diagnostic]) -> str:
    """Workflow commands, which GitHub Actions shows as annotations."""
    lines = []
    for diagnostic in diagnostics:
        properties = {
            "file": _format_repository_path(diagnostic.span.path),
            **dict(
                zip(("line", "col", "endLine", "endColumn"), _get_line_and_column_numbers(diagnostic.span), strict=True)
            ),
            "title": diagnostic.rule.code,
        }
        property_text = ",".join(
            f"{name}={str(value).translate(_GITHUB_PROPERTY_ESCAPES)}" for name, value in properties.items()
        )
        level, message = _LEVEL_BY_SEVERITY.get(diagnostic.rule.severity, "notice"), diagnostic.message
        lines.append(f"::{level} {property_text}::{message.translate(_GITHUB_DATA_ESCAPES)}")
    return "\n".join(lines)


def format_sarif(diagnostics: Sequence[Diagnostic]) -> str:
    rules = [
        {
            "id": rule.code,
            "shortDescription": {"text": rule.title},
            "fullDescription": {"text": rule.explanation},
            "help": {"text": rule.explanation, "markdown": rule.explanation},
        }
        for rule in {diagnostic.rule.code: diagnostic.rule for diagnostic in diagnostics}.values()
    ]
    results = [
        {
            "ruleId": diagnostic.rule.code,
            "level": _LEVEL_BY_SEVERITY.get(diagnostic.rule.severity, "note"),
            "message": _to_sarif_message(diagnostic.message),
            "locations": [_to_sarif_location(diagnostic.span)],
            "relatedLocations": [
                _to_sarif_location(span) | {"message": _to_sarif_message(text)} for span, text in diagnostic.notes
            ],
        }
        for diagnostic in diagnostics
    ]
    run = {
        "tool": {"driver": {"name": "clinker", "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": results,
    }
    return json.dumps(
        {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}, indent=2
    )


def _to_sarif_message(text: str) -> dict[str, str]:
    """SARIF reads `[text](target)` as a link even in plain text, and `{0}` as a placeholder, unless escaped."""
    text = text.replace("{", "{{").replace("}", "}}")
    return {"text": text.replace("[", r"\[").replace("]", r"\]") if "](" in text else text}


def _to_sarif_location(span: Span) -> dict[str, object]:
    region = dict(
        zip(("startLine", "startColumn", "endLine", "endColumn"), _get_line_and_column_numbers(span), strict=True)
    )
    return {
        "physicalLocation": {"artifactLocation": {"uri": quote(_format_repository_path(span.path))}, "region": region}
    }


def _format_repository_path(path: Path) -> str:
    """GitHub resolves a path against the repository's root, whatever the working directory."""
    root = next((directory for directory in path.parents if (directory / ".git").exists()), None)
    return path.relative_to(root).as_posix() if root else format_path(path)


def _get_line_and_column_numbers(span: Span) -> list[int]:
    """The line and column of the start and of the end, counted from one."""
    return [number + 1 for offset in (span.start, span.end) for number in span.file.get_position(offset)]
