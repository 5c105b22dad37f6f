"""Runs the extension's unit tests, which simulate Windows and macOS."""

import subprocess

from tests.editors.helpers import PROJECT_ROOT, find_program


def test_extension_unit_tests_pass():
    command = [find_program("npm"), "test"]
    process = subprocess.run(command, cwd=PROJECT_ROOT / "vscode-extension", capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
