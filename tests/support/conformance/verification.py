"""Checks the result of a command against the headers and expected files of its case."""

import json
import posixpath
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from tests.support.conformance.case import Case
from tests.support.conformance.comparison import compare_files, is_dead_letter_file, is_job_dead_letter_file
from tests.support.conformance.execution import CommandResult

_MAX_CONSOLE_CHARACTERS = 3000

type JsonDiagnostic = dict[str, Any]
"""An element of the array that `clinker check --format json` prints."""


def find_mismatches(case: Case, result: CommandResult) -> list[str]:
    """A message for each expectation of `case` that `result` does not meet."""
    if result.has_traceback or result.exit_code not in case.accepted_exit_codes:
        expectation_text = f"expected {case.headers['exit']} and no traceback"
        return [f"exit code {result.exit_code}, {expectation_text}\n{result.console_text[-_MAX_CONSOLE_CHARACTERS:]}"]
    mismatches = list(_find_console_mismatches(case, result))
    if case.arguments[:2] == ["clinker", "check"]:
        mismatches += _find_diagnostic_mismatches(case, result)
    if result.removed_files != set(expected_removals := case.get_header_words("removes")):
        mismatches.append(f"removed {sorted(result.removed_files)}, expected {sorted(expected_removals)}")
    return mismatches + compare_files(case.expected_files, result.written_files, is_ordered=case.is_ordered)


def _find_console_mismatches(case: Case, result: CommandResult) -> Iterator[str]:
    for word in case.get_header_words("says"):
        if word not in result.console_text:
            yield f"the console output lacks {word!r}\n{result.console_text[-_MAX_CONSOLE_CHARACTERS:]}"
    text_by_label = {"the console output": result.console_text}
    for name, content in result.written_files.items():
        if is_dead_letter_file(content) or is_job_dead_letter_file(name):
            text_by_label[name] = content.decode(errors="replace")
    for word in case.get_header_words("never-says"):
        yield from (
            f"{name} contains {word!r}" for name, text in text_by_label.items() if word.replace("\\n", "\n") in text
        )


def _find_diagnostic_mismatches(case: Case, result: CommandResult) -> Iterator[str]:
    try:
        failing_diagnostics = [
            diagnostic for diagnostic in json.loads(result.stdout) if _fails_check(diagnostic, case.arguments)
        ]
        errors = [(diagnostic["code"], _get_marked_text(diagnostic, case)) for diagnostic in failing_diagnostics]
    except (ValueError, LookupError, TypeError) as error:
        yield f"invalid JSON diagnostics: {error!r}"
        return
    if bool(errors) != (result.exit_code == 1):
        yield f"exit code {result.exit_code} disagrees with the errors: {errors}"
    if (expected_code := case.headers.get("code")) and not any(code == expected_code for code, _ in errors):
        yield f"no error has the code {expected_code}: {errors}"
    if (expected_marked_phrase := case.headers.get("marks")) and not any(
        _is_within_phrase(text, expected_marked_phrase) for _, text in errors
    ):
        yield f"no error marks {expected_marked_phrase!r}: {errors}"


def _fails_check(diagnostic: JsonDiagnostic, arguments: list[str]) -> bool:
    """Whether `diagnostic` makes `clinker check` exit 1, given the `--strict` and `--deny` in `arguments`."""
    severities = ("error", "warning") if "--strict" in arguments else ("error",)
    return diagnostic["severity"] in severities or ("--deny", diagnostic["code"]) in pairwise(arguments)


def _get_marked_text(diagnostic: JsonDiagnostic, case: Case) -> str:
    content = case.input_files[posixpath.normpath(posixpath.join(case.working_directory, diagnostic["path"]))]
    start, end = diagnostic["range"]["start"], diagnostic["range"]["end"]
    lines = re.split("\r\n|\r|\n", content.decode("utf-8-sig", errors="replace"))[start["line"] : end["line"] + 1]
    lines[-1] = lines[-1][: end["character"]]
    lines[0] = lines[0][start["character"] :]
    return "\n".join(lines)


def _is_within_phrase(text: str, phrase: str) -> bool:
    """Whether `text`, without its quotes, is `phrase` or whole words of it."""
    text = text.strip().strip("\"'")
    start_boundary = r"(?<!\w)" if re.match(r"\w", text) else ""
    end_boundary = r"(?!\w)" if re.search(r"\w$", text) else ""
    return bool(text) and bool(re.search(start_boundary + re.escape(text) + end_boundary, phrase))
