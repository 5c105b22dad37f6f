"""The errors of `clinker init`, with the data that an editor needs to offer the next step."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import click


class InitError(click.ClickException):
    """`hint` is advice for the command line, which `json_report` omits."""

    def __init__(
        self,
        message: str,
        *,
        hint: str = "",
        existing_paths: Sequence[str] = (),
        languages_by_encoding: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(f"{message} {hint}" if hint else message)
        self.json_report = {
            "error": message,
            "existing_paths": existing_paths,
            "encodings": [
                {"name": name, "languages": languages} for name, languages in (languages_by_encoding or {}).items()
            ],
        }


def check_paths_do_not_exist(paths: Iterable[Path]) -> None:
    """The message gives a path under the current directory as a relative one."""
    current_directory = Path.cwd()
    existing_paths = [
        str(path.relative_to(current_directory) if path.is_relative_to(current_directory) else path)
        for path in paths
        if os.path.lexists(path)
    ]
    if existing_paths:
        message = f"Nothing was created, because these exist already: {', '.join(existing_paths)}"
        raise InitError(message, existing_paths=existing_paths)
