"""Workspaces of several files on disk, and their diagnostics."""

from clinker_engine.analysis.analyze import analyze
from clinker_engine.analysis.result import OverlaySelection
from clinker_engine.base.environment import EnvironmentVariables
from clinker_engine.base.workspace import Workspace, WorkspaceOptions
from tests.support.cursor_fixture import PIPELINE_FILE, write_files


class DiskWorkspace:
    """A workspace with `files`, and the `in.csv` that the default test source reads."""

    def __init__(self, root, files, **options):
        self.root = root
        write_files(root, {"in.csv": "id,qty,day\na,1,2026-01-31\n", **files})
        self.workspace = Workspace(WorkspaceOptions(**options), EnvironmentVariables({}))

    def analyze_file(self, name=PIPELINE_FILE, **selection):
        return analyze(self.workspace, self.root / name, OverlaySelection(**selection))

    def _get_codes_and_marked_texts(self, name, *, is_error, **selection):
        """Each diagnostic's code and text. The text is prefixed with its file's name if that is not `name`."""
        analysis = self.analyze_file(name, **selection)
        assert is_error or analysis.is_valid, analysis.diagnostics
        return [
            (
                diagnostic.rule.code,
                f"{diagnostic.span.path.name}: " * (diagnostic.span.file is not analysis.file) + diagnostic.span.text,
            )
            for diagnostic in analysis.diagnostics
            if diagnostic.is_error == is_error
        ]

    def get_errors(self, name=PIPELINE_FILE, **selection):
        return self._get_codes_and_marked_texts(name, is_error=True, **selection)

    def get_warnings(self, name=PIPELINE_FILE, **selection):
        return self._get_codes_and_marked_texts(name, is_error=False, **selection)

    def get_plan(self, **selection):
        assert self.get_errors(**selection) == []
        return self.analyze_file(**selection).plan

    def edit_buffer(self, name, old_text, new_text):
        """Replace `old_text` with `new_text` in an unsaved buffer."""
        text = self.workspace.get_file(self.root / name).text
        assert old_text in text
        self.workspace.set_buffer(self.root / name, text.replace(old_text, new_text))
