"""Applies renames and code actions to a cursor fixture, and returns the resulting text."""

from clinker_engine.base.span import Span
from clinker_lsp.features.actions.registry import get_code_actions
from clinker_lsp.features.rename import rename_symbol_at
from tests.support.cursor_fixture import PIPELINE_FILE, CursorFixture


def apply_change(fixture, change):
    """Make a change as an editor would, on disk and in the open buffers. Gives the new text of each changed file."""
    text_by_path = fixture.compute_edited_texts(change.edits)
    text_by_path |= {path.relative_to(fixture.root).as_posix(): text for path, text in change.created_files.items()}
    for name, text in text_by_path.items():
        path = fixture.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        fixture.project.open_file(path, text)
    for old_path, new_path in change.moved_files.items():
        old_path.rename(new_path)
        if old_path in fixture.project.open_files:
            fixture.project.close_file(old_path)
    return text_by_path


def get_error_messages(fixture):
    return [diagnostic.message for diagnostic in fixture.analysis.diagnostics if diagnostic.is_error]


def apply_rename(fixture, new_name):
    text_by_path = apply_change(fixture, rename_symbol_at(fixture.project, fixture.analysis, fixture.offset, new_name))
    assert get_error_messages(fixture) == []
    return text_by_path


def get_actions_keyed_by_title(fixture, selection_length=0):
    """The actions at the cursor, or for a selection that starts there, by title."""
    span = Span.from_offsets(fixture.analysis.file, fixture.offset, fixture.offset + selection_length)
    return {action.title: action for action in get_code_actions(fixture.project, fixture.analysis, span)}


def apply_action(root, files, title, selection_length=0):
    """The pipeline's text after the action with this title."""
    fixture = CursorFixture(root, files)
    return apply_change(fixture, get_actions_keyed_by_title(fixture, selection_length)[title].build_change())[
        PIPELINE_FILE
    ]
