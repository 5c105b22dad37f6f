"""The argument of a command handler."""

import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NamedTuple

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcInvalidParams

from clinker_engine.analysis.analyze import analyze
from clinker_engine.analysis.result import Analysis
from clinker_engine.base.limits import MAX_INT, MIN_INT
from clinker_lsp.state.project import Project, create_overlay_selection


class CommandInvocation(NamedTuple):
    """One `workspace/executeCommand` request. `channel` defaults to the selected channel."""

    project: Project
    path: Path
    channel: str | None
    arguments: dict[str, object]
    progress_token: lsp.ProgressToken | None

    @property
    def analysis(self) -> Analysis:
        """The file's analysis, even if its content is not recognized as a Clinker file."""
        project = self.project
        return project.get_channel_analysis(self.path, self.channel) or analyze(
            project.get_workspace(self.path), self.path, create_overlay_selection(self.channel)
        )

    def get_string_argument(self, name: str) -> str | None:
        """The optional string argument `name`."""
        if not isinstance(value := self.arguments.get(name), str | None):
            raise JsonRpcInvalidParams(f"`{name}` must be a string.")
        return value

    def get_row_limit(self, default: int) -> int:
        row_limit = self.arguments.get("limit", default)
        if type(row_limit) is not int or row_limit < 0:
            raise JsonRpcInvalidParams("`limit` must be a non-negative integer.")
        return row_limit

    def get_row_id(self) -> int | None:
        """A row id has 64 bits, so JSON carries it as a string."""
        if (text := self.get_string_argument("rowId")) is None:
            return None
        if not re.fullmatch(r"-?[0-9]{1,19}", text) or not MIN_INT <= int(text) <= MAX_INT:
            raise JsonRpcInvalidParams("`rowId` must be one of the `rowIds` of a preview.")
        return int(text)


type CommandHandler = Callable[[CommandInvocation], Awaitable[object]]
