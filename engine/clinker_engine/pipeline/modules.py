"""Finds and checks the modules that CXL imports."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from clinker_engine.base.diagnostics import Diagnostic, find_closest_name
from clinker_engine.base.fragment import Fragment
from clinker_engine.base.paths import find_path_error, is_inside
from clinker_engine.base.workspace import UnreadableFileError, Workspace, to_absolute_path
from clinker_engine.base.yaml.tree import YamlMapping
from clinker_engine.cxl.modules import CxlModule, check_module
from clinker_engine.pipeline.catalog.catalog import load_catalog
from clinker_engine.pipeline.catalog.listing import find_files_recursively

MAX_IMPORT_DEPTH = 32


class _CheckedModule(NamedTuple):
    module: CxlModule
    required_import_chain: tuple[Path, ...] | None
    """The import chain, if the result depends on it, as it does for a cycle."""


class ModuleFinder:
    """A `FindModule` for the imports of the last file in `import_chain`, where each file imports the next."""

    def __init__(
        self, workspace: Workspace, workspace_root: Path, rules_path: str | None, import_chain: tuple[Path, ...] = ()
    ) -> None:
        self.workspace = workspace
        self.workspace_root = workspace_root
        self.rules_path = rules_path
        self.import_chain = import_chain
        self.imported_diagnostics: list[Diagnostic] = []  # From all resolved modules, transitively.
        self._depends_on_import_chain = False

    def __call__(self, module_id: str) -> CxlModule | str:
        path = self.locate_module(module_id)
        if isinstance(path, str):
            return path
        if path in self.import_chain or len(self.import_chain) >= MAX_IMPORT_DEPTH:
            self._depends_on_import_chain = True
            if path not in self.import_chain:
                return f"Imports are nested more than {MAX_IMPORT_DEPTH} levels deep."
            cycle_text = " → ".join(file.stem for file in (*self.import_chain[self.import_chain.index(path) :], path))
            return f"These modules import each other: {cycle_text}."
        try:
            checked_module = self.workspace.memoize(
                path, (ModuleFinder, self.workspace_root, self.rules_path), lambda: self._check_module(path)
            )
            if checked_module.required_import_chain not in (None, self.import_chain):
                checked_module = self._check_module(path)
        except UnreadableFileError as error:
            return str(error)
        self._depends_on_import_chain |= checked_module.required_import_chain is not None
        self.imported_diagnostics += checked_module.module.diagnostics
        return checked_module.module

    def locate_module(self, module_id: str) -> Path | str:
        """The path of the module, or an error message."""
        if isinstance(directory := self.get_rules_directory(), str):
            return directory
        if catalog_path := self.get_catalog_path_by_id().get(module_id):
            return catalog_path
        path = directory.joinpath(*module_id.split(".")).with_suffix(".cxl")
        if not self.workspace.exists(path):
            suggestion = find_closest_name(module_id, self.list_module_ids())
            hint = (
                f"Did you mean `{suggestion}`?"
                if suggestion
                else f"Expected the file `{path.relative_to(directory.parent).as_posix()}`."
            )
            return f"There is no module `{module_id}`. {hint}"
        if not (
            is_inside(path, directory)
            or is_inside(path, self.workspace_root)
            or self.workspace.options.allow_absolute_paths
        ):
            return f"The module `{module_id}` is a symbolic link to a file outside the workspace."
        return path

    def list_module_ids(self) -> list[str]:
        """The ids of all modules that can be imported."""
        directory = self.get_rules_directory()
        files = [] if isinstance(directory, str) else find_files_recursively(self.workspace, directory, ".cxl")
        return [
            *self.get_catalog_path_by_id(),
            *(".".join(file.relative_to(directory).with_suffix("").parts) for file in files),
        ]

    def get_catalog_path_by_id(self) -> dict[str, Path]:
        entry_by_id = load_catalog(self.workspace, self.workspace_root).entries_by_table["rules"]
        return {module_id: entry.path for module_id, entry in entry_by_id.items() if entry.path}

    def get_rules_directory(self) -> Path | str:
        override_path = self.workspace.options.rules_path
        path_text = self.rules_path or load_catalog(self.workspace, self.workspace_root).settings.catalog.rules_root
        if not override_path and (
            message := find_path_error(
                self.workspace, self.workspace_root, self.workspace_root, path_text, allow_parent_segments=True
            )
        ):
            return f"Modules cannot be read from `{path_text}`. {message}"
        directory = to_absolute_path(self.workspace_root / (override_path or path_text))
        return (
            directory
            if self.workspace.exists(directory)
            else f"The module directory `{override_path or path_text}` does not exist."
        )

    def _check_module(self, path: Path) -> _CheckedModule:
        finder = ModuleFinder(self.workspace, self.workspace_root, self.rules_path, (*self.import_chain, path))
        module = check_module(Fragment.from_file(self.workspace.get_file(path)), finder)
        unique_diagnostics = {
            (diagnostic.span, diagnostic.message): diagnostic
            for diagnostic in (*module.diagnostics, *finder.imported_diagnostics)
        }
        module.program = module.program._replace(diagnostics=tuple(unique_diagnostics.values()))
        return _CheckedModule(module, self.import_chain if finder._depends_on_import_chain else None)


def create_standalone_finder(workspace: Workspace, workspace_root: Path, file: Path) -> ModuleFinder:
    """A finder for a `.cxl` file checked on its own. Its pipeline's `rules_path` could be any ancestor directory."""
    default_finder = ModuleFinder(workspace, workspace_root, None, (file,))
    if workspace.options.rules_path or file.parent == workspace_root or not file.is_relative_to(workspace_root):
        return default_finder
    directory = default_finder.get_rules_directory()
    if isinstance(directory, Path) and (
        file.is_relative_to(directory) or file in default_finder.get_catalog_path_by_id().values()
    ):
        return default_finder
    return ModuleFinder(workspace, workspace_root, file.relative_to(workspace_root).parts[0], (file,))


def infer_rules_path(workspace: Workspace, workspace_root: Path) -> str | None:
    """For a composition checked without a caller: some pipeline's `rules_path`, if the default directory is missing."""
    if isinstance(ModuleFinder(workspace, workspace_root, None).get_rules_directory(), Path):
        return None
    for path in find_files_recursively(workspace, workspace_root, ".yaml"):
        with suppress(UnreadableFileError):
            root_node = workspace.get_document(path).root if "rules_path" in workspace.get_file(path).text else None
            settings_node = root_node.get("pipeline") if isinstance(root_node, YamlMapping) else None
            if isinstance(settings_node, YamlMapping) and (rules_path := settings_node.get_text("rules_path")):
                return rules_path
    return None
