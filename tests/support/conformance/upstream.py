"""Runs a case on an upstream binary, and records its result as the expectation."""

import posixpath
import re
from dataclasses import replace
from pathlib import Path

from tests.support.conformance.case import STDOUT_FILE, Case
from tests.support.conformance.comparison import is_dead_letter_file, is_same_content, normalize_dead_letters
from tests.support.conformance.execution import CommandResult, run_binary

_CHECK_COMMAND_FLAGS = {"--strict", "--data"}
_CHECK_COMMAND_VALUE_OPTIONS = {"--format", "--deny"}
_LEGACY_SINK_TYPE_PATTERN = re.compile(rb"\btype: output\b")
_PATH_DIRECTORY_PATTERN = re.compile(rb"""\bpath: ["']?([\w./-]+/)""")
_ERROR_CODE_PATTERN = re.compile(r"\bE(?:\d{3}[a-zA-Z]?|-SEC-\d{3})\b")


def run_upstream(case: Case, binary: Path) -> CommandResult:
    """Run `case` with unchanged files. Upstream has no `clinker check`, so that becomes `clinker run --dry-run`."""
    arguments = case.arguments
    if arguments[:2] == ["clinker", "check"]:
        arguments = ["clinker", "run", *_remove_check_options(arguments[2:]), "--dry-run"]
    return run_binary(case, binary, arguments)


def adapt_to_upstream(case: Case) -> Case:
    """A copy without two differences that would hide all others: `type: output`, and missing output directories."""
    input_files = dict(case.input_files)
    directories = {posixpath.dirname(name) for name in case.expected_files}
    for name, content in case.input_files.items():
        if name.endswith((".yaml", ".yml")):
            input_files[name] = _LEGACY_SINK_TYPE_PATTERN.sub(b"type: sink", content)
            paths = (
                posixpath.join(case.working_directory, path.decode())
                for path in _PATH_DIRECTORY_PATTERN.findall(content)
            )
            directories.update(map(posixpath.normpath, paths))
    for directory in directories:
        is_inside_case = not directory.startswith(("/", ".."))
        if is_inside_case and not any(name == directory or name.startswith(f"{directory}/") for name in input_files):
            input_files[posixpath.join(directory, ".keep")] = b""
    return replace(case, input_files=input_files)


def update_expectations(case: Case, result: CommandResult) -> Case:
    """A copy of `case` that expects `result`. An expectation that `result` already meets is left unchanged."""
    headers = dict(case.headers)
    if result.exit_code not in case.accepted_exit_codes:
        headers["exit"] = str(result.exit_code)
    if result.exit_code == 0:
        headers.pop("marks", None)
        headers.pop("code", None)
    elif (codes := _ERROR_CODE_PATTERN.findall(result.console_text)) and headers.get("code", codes[0]) not in codes:
        headers["code"] = codes[0]
    if result.removed_files != set(case.get_header_words("removes")):
        headers["removes"] = " ".join(sorted(result.removed_files))

    expected_files = {}
    for name in dict.fromkeys((*case.expected_files, *result.written_files)):
        expected_content, content = case.expected_files.get(name), result.written_files.get(name)
        if content is None or (name == STDOUT_FILE and not content):
            continue
        if expected_content is not None and is_same_content(
            name, expected_content, content, is_ordered=case.is_ordered
        ):
            content = expected_content
        elif is_dead_letter_file(content):
            content = normalize_dead_letters(content)
        expected_files[name] = content
    return Case({name: value for name, value in headers.items() if value}, case.input_files, expected_files)


def _remove_check_options(arguments: list[str]) -> list[str]:
    return [
        argument
        for previous_argument, argument in zip(["", *arguments], arguments, strict=False)
        if argument not in _CHECK_COMMAND_FLAGS | _CHECK_COMMAND_VALUE_OPTIONS
        and previous_argument not in _CHECK_COMMAND_VALUE_OPTIONS
    ]
