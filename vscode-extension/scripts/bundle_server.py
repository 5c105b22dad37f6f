"""Build the project's wheel in `DIRECTORY/wheel`, and a pure-Python server with its libraries in `DIRECTORY/server`."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

PROJECT_ROOT = Path(__file__).resolve().parents[2]
FRONT_END_LIBRARIES = {"click", "lark", "lsprotocol", "pathspec", "platformdirs", "pygls", "pyyaml", "ruamel.yaml"}
COMPILED_SUFFIXES = {".so", ".pyd"}


def bundle_server(output_directory: Path) -> None:
    server_directory = output_directory / "server"
    run_pip("wheel", "--no-deps", "--wheel-dir", output_directory / "wheel", PROJECT_ROOT)
    run_pip("install", "--no-compile", "--target", server_directory, *get_front_end_requirements())
    run_pip(
        "install",
        "--no-compile",
        "--target",
        server_directory,
        "--upgrade",
        "--no-deps",
        *(output_directory / "wheel").iterdir(),
    )
    shutil.rmtree(server_directory / "bin", ignore_errors=True)
    for file in list(server_directory.rglob("*")):
        # One .vsix serves every platform, and PyYAML works without its compiled part.
        if file.suffix in COMPILED_SUFFIXES or file.name == "direct_url.json":
            file.unlink()
    check_self_contained(server_directory)


def check_self_contained(server_directory: Path) -> None:
    """Fail if the front end imports a library that is not bundled."""
    environment = os.environ | {"PYTHONPATH": str(server_directory), "PYTHONDONTWRITEBYTECODE": "1"}
    for arguments in (("clinker_engine", "check", str(PROJECT_ROOT / "examples")), ("clinker_lsp.protocol.handlers",)):
        subprocess.run([sys.executable, "-S", "-P", "-m", *arguments], env=environment, check=True)


def get_front_end_requirements() -> list[str]:
    project = tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    return [
        requirement
        for requirement in project["dependencies"]
        if re.split(r"[^\w.-]", requirement)[0] in FRONT_END_LIBRARIES
    ]


def run_pip(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments], check=True)


if __name__ == "__main__":
    bundle_server(Path(sys.argv[1]))
