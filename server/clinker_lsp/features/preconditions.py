"""What a run needs besides valid text: values for `${NAME}`, the engine, and optional libraries."""

import os
import re
import shutil
import sys
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import TypedDict
lazy from importlib.metadata import requires

from clinker_engine.analysis.analyze import analyze
from clinker_engine.analysis.editor_run_rules import RUN_FAILED
from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.environment import PLACEHOLDER_PATTERN, EnvironmentVariables
from clinker_engine.base.rules import UNKNOWN_ENVIRONMENT, UNSET_VARIABLE
from clinker_engine.base.workspace import Workspace
from clinker_lsp.state.project import Project, create_overlay_selection
lazy from clinker_engine.analysis.run_preconditions import check_run_preconditions
lazy from clinker_engine.jobs.optional_libraries import OptionalLibrary
lazy from clinker_engine.jobs.rules import UNSET_JOB_VARIABLE


class MissingPreconditions(TypedDict):
    missingVariables: list[str]
    missingExtras: list[str]
    installCommand: list[str] | None
    """Installs `missingExtras` into the server's environment. None if the engine or an installer is missing."""


def check_with_run_preconditions(project: Project, path: Path, channel: str | None) -> list[Diagnostic]:
    """The diagnostics of a run, in which each unmet precondition is an error. Their spans are in a new workspace."""
    public_values = dict(project.settings.env)
    environment = EnvironmentVariables(os.environ | public_values, public_names=public_values.keys())
    workspace = Workspace(project.get_options(path), environment)
    for open_path, file in project.open_files.items():
        workspace.set_buffer(open_path, file.text)
    analysis = analyze(workspace, path, create_overlay_selection(channel))
    blocking_diagnostics = check_run_preconditions(analysis) if analysis.is_valid else []
    return [
        *(diagnostic for diagnostic in analysis.diagnostics if diagnostic not in blocking_diagnostics),
        *(
            blocking_diagnostic._replace(
                rule=UNSET_VARIABLE if blocking_diagnostic.rule is UNSET_JOB_VARIABLE else RUN_FAILED
            )
            for blocking_diagnostic in blocking_diagnostics
        ),
    ]


def list_missing_preconditions(diagnostics: list[Diagnostic]) -> MissingPreconditions:
    libraries = (diagnostic.payload for diagnostic in diagnostics if isinstance(diagnostic.payload, OptionalLibrary))
    extras = sorted({library.extra_name for library in libraries})
    return MissingPreconditions(
        missingVariables=list(dict.fromkeys(filter(None, map(get_unset_variable_name, diagnostics)))),
        missingExtras=extras,
        installCommand=_build_install_command(extras) if extras and is_engine_installed() else None,
    )


def get_unset_variable_name(diagnostic: Diagnostic) -> str | None:
    """None for a name that is not in upper case, since no value would be read for it."""
    if diagnostic.rule not in (UNSET_VARIABLE, UNKNOWN_ENVIRONMENT):
        return None
    if isinstance(diagnostic.payload, str):  # A job's `${dyn|NAME}`.
        return diagnostic.payload
    placeholder = PLACEHOLDER_PATTERN.search(diagnostic.span.text)
    name = placeholder["name"] if placeholder else None
    return name if name and name == name.upper() else None


def is_engine_installed() -> bool:
    return find_spec("polars") is not None


def _build_install_command(extras: Iterable[str]) -> list[str] | None:
    """An environment that uv created has no pip."""
    # An installer would evaluate the `extra` clause as false, but must see any other marker.
    extra_clause_pattern = re.compile(rf"""(?:; *| and )extra == ["'](?:{"|".join(extras)})["']$""")
    requirements = [
        extra_clause_pattern.sub("", requirement)
        for requirement in requires("clinker-lsp") or ()
        if extra_clause_pattern.search(requirement)
    ]
    if find_spec("pip"):
        return [sys.executable, "-I", "-m", "pip", "install", "--disable-pip-version-check", *requirements]
    uv_path = shutil.which("uv")
    return [uv_path, "pip", "install", "--python", sys.executable, *requirements] if uv_path else None
