"""Shared helpers of the editor tests: finding programs, polling, and the example project."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

REST_ROW_COUNT = 300
"""More than a preview displays."""
PROJECT_ROOT = Path(__file__).parents[2]
WAIT_TIMEOUT_SECONDS = 120

DOCX_JOB_YAML = """\
input:
  echo: { json: true, event: '{"text": "a"}' }
actions:
  - docx-to-text: { input-field: text }
output:
  print: { output: stdout }
"""
SERVER_WITHOUT_DOCX_TEMPLATE = """\
import importlib.util, os, sys
find_spec = importlib.util.find_spec
is_hidden = lambda name: name == "docx" and not os.path.exists({directory!r} + "/installed")
importlib.util.find_spec = lambda name, *args: None if is_hidden(name) else find_spec(name, *args)
from clinker_lsp.features import preconditions
preconditions.sys = type("System", (), dict(executable={installer!r}))
from clinker_lsp.main import main
main()
"""
EXPECTED_OUTPUTS = {
    "gold.csv": """\
name,status,lifetime_value,value,tier
Amara Okafor,active,48200,48200,gold
Eero Mäkelä,active,12750,12750,gold
Hiro Tanabe,active,91300,91300,gold
""",
    "standard.csv": """\
name,status,lifetime_value,value,tier
Chen Yu,active,3150,3150,standard
Dalia Haddad,active,10000,10000,standard
Grace Tembo,active,7400,7400,standard
""",
    "summary.csv": """\
tier,customers,total_value
gold,3,152250
standard,3,20550
""",
}


def require_tool(tool_name, lookup_result):
    """A missing tool skips a test on a developer's machine, and fails it in CI."""
    if not lookup_result:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{tool_name} is missing; .ci/editors installs it")
    return lookup_result


def find_program(name):
    return Path(require_tool(name, shutil.which(name) or shutil.which(name, path=PROJECT_ROOT / ".tools/editors/bin")))


def find_node_modules(directory):
    modules_directory = PROJECT_ROOT / directory / "node_modules"
    require_tool(modules_directory, modules_directory.is_dir())
    return modules_directory


def wait_until(read_value, expected=bool, timeout_seconds=WAIT_TIMEOUT_SECONDS):
    """Poll `read_value` until its value equals `expected`, or satisfies it if it is a predicate."""
    predicate = expected if callable(expected) else lambda value: value == expected
    deadline = time.monotonic() + timeout_seconds
    while not predicate(value := read_value()):
        assert time.monotonic() < deadline, f"waited for {expected!r}, and last saw {value!r}"
        time.sleep(0.05)
    return value


def copy_customers_example(directory):
    return shutil.copytree(
        PROJECT_ROOT / "examples/customers",
        directory / "customers",
        ignore=shutil.ignore_patterns("output", "*.test.yaml"),
    )


def write_executable(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


def create_docx_job_and_server_without_docx(directory):
    """Write `job.yaml`, and return the path of a server that lacks its library until a mock of pip has run."""
    (directory / "job.yaml").write_text(DOCX_JOB_YAML)
    mock_pip_path = write_executable(directory / "python", f'echo "$@" > {directory}/installed')
    (directory / "server.py").write_text(
        SERVER_WITHOUT_DOCX_TEMPLATE.format(directory=str(directory), installer=mock_pip_path)
    )
    return write_executable(directory / "server", f"exec {sys.executable} {directory}/server.py")


def commit_all(directory):
    identity_options = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    for arguments in (("init", "--quiet"), ("add", "."), ("commit", "--quiet", "--message", "Add the pipeline")):
        subprocess.run(["git", *identity_options, *arguments], cwd=directory, check=True)


def read_outputs(project_directory):
    output_paths = (project_directory / "output" / name for name in EXPECTED_OUTPUTS)
    return {path.name: path.read_text(encoding="utf-8") for path in output_paths if path.exists()}
