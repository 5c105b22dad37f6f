"""The workspace in which the index analyzes saved files."""

from collections.abc import Callable, Hashable
from pathlib import Path
from typing import cast

from clinker_engine.base.workspace import Workspace
from clinker_engine.pipeline.catalog.catalog import Catalog, load_catalog


class SavedFilesWorkspace(Workspace):
    """Ignores the buffers of `editor_workspace`, but reuses its catalog, which may list thousands of channels."""

    def __init__(self, editor_workspace: Workspace) -> None:
        super().__init__(editor_workspace.options, editor_workspace.environment)
        self._editor_workspace = editor_workspace

    def memoize[T](self, path: Path, key: Hashable, compute: Callable[[], T]) -> T:
        if key is not Catalog or path in self._editor_workspace.get_buffer_text_by_path():
            return super().memoize(path, key, compute)
        with self._editor_workspace.track_dependencies() as dependencies:
            catalog = load_catalog(self._editor_workspace, path.parent)
        for dependency in dependencies:
            self.get_version(dependency)
        return cast(T, catalog)
