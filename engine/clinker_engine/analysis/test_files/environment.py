"""A view of a workspace under a test's `env`."""

from collections.abc import Mapping
from pathlib import Path

from clinker_engine.base.environment import EnvironmentVariables
from clinker_engine.base.source import SourceFile
from clinker_engine.base.workspace import FileVersion, Workspace


class EnvironmentOverrideWorkspace(Workspace):
    """Shares the files of `parent`, and has its own parsed documents and caches. `parent` records its reads too."""

    def __init__(self, parent: Workspace, variables: Mapping[str, str]) -> None:
        parent_environment = parent.environment
        environment = EnvironmentVariables(
            {**parent_environment.values, **variables},
            is_complete=parent_environment.is_complete,
            public_names={*parent_environment.public_names, *variables},
        )
        super().__init__(parent.options, environment)
        self._parent = parent
        self._file_by_path, self._buffer_versions = parent._file_by_path, parent._buffer_versions

    def get_version(self, path: Path) -> FileVersion:
        self._parent.get_version(path)
        return super().get_version(path)

    def get_file(self, path: Path) -> SourceFile:
        self.get_version(path)
        return self._parent.get_file(path)
