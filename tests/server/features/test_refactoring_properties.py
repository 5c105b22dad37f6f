"""Properties of renames and code actions at any cursor position."""

import re
import shutil
from contextlib import suppress

from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from clinker_engine.analysis.formatting import compute_format_edits
from clinker_engine.cli import run
from clinker_lsp.features.definition import find_definitions, iter_document_links
from clinker_lsp.features.edits.change import RefactoringError
from clinker_lsp.features.references import find_document_highlights, find_references
from clinker_lsp.features.rename import prepare_rename, rename_symbol_at
from tests.support.cursor_fixture import CURSOR_MARKER, PIPELINE_FILE, CursorFixture
from tests.support.refactoring import apply_change, get_actions_keyed_by_title, get_error_messages
from tests.support.shop import SHOP_FILES

quick_settings = settings(max_examples=60, derandomize=True, deadline=None)
NON_DATA_FILE_NAMES = [name for name in SHOP_FILES if not name.endswith(".csv")]
WORD_LOCATIONS = [
    (name, word.start()) for name in NON_DATA_FILE_NAMES for word in re.finditer(r"\w+|[*+/>]", SHOP_FILES[name])
]


def create_fixture(root, file_name, text, cursor_offset):
    return CursorFixture(root, SHOP_FILES | {file_name: text[:cursor_offset] + CURSOR_MARKER + text[cursor_offset:]})


def run_and_read_outputs(root):
    """The lines of each output of a run."""
    shutil.rmtree(root / "out", ignore_errors=True)
    result = CliRunner().invoke(run.command, [str(root / PIPELINE_FILE), "--quiet"], standalone_mode=False)
    assert not result.exception and not result.return_value, result.output
    return {path.name: path.read_text().splitlines() for path in (root / "out").iterdir()}


def strip_headers(lines_by_file_name):
    return {name: lines[1:] for name, lines in lines_by_file_name.items()}


def test_a_rename_keeps_the_values_or_is_refused(tmp_path_factory):
    original_fixture = CursorFixture(tmp_path_factory.mktemp("shop"), SHOP_FILES)
    expected = run_and_read_outputs(original_fixture.root)
    location_by_symbol = {
        occurrence.symbol: (name, occurrence.span.start)
        for name in NON_DATA_FILE_NAMES
        for occurrence in original_fixture.project.get_analysis(original_fixture.root / name).occurrences
        if occurrence.span.path == original_fixture.root / name
    }

    @quick_settings
    @given(
        st.sampled_from(sorted(location_by_symbol.values())),
        st.sampled_from(["fresh", *sorted({symbol.name for symbol in location_by_symbol})]),
    )
    def check_property(location, new_name):
        file_name, offset = location
        fixture = create_fixture(tmp_path_factory.mktemp("shop"), file_name, SHOP_FILES[file_name], offset)
        with suppress(RefactoringError):
            change = rename_symbol_at(fixture.project, fixture.analysis, fixture.offset, new_name)
            apply_change(fixture, change)
            output_files = run_and_read_outputs(fixture.root)
            assert strip_headers(output_files) == strip_headers(expected)
            assert output_files == expected or change.notice or "Due" in SHOP_FILES[PIPELINE_FILE][offset:][:3]

    check_property()


def test_a_refactoring_keeps_the_outputs(tmp_path_factory):
    original_fixture = CursorFixture(tmp_path_factory.mktemp("shop"), SHOP_FILES)
    expected = run_and_read_outputs(original_fixture.root)
    title_by_edited_files = {}
    for name, offset in WORD_LOCATIONS:
        original_fixture.path, original_fixture.offset = original_fixture.root / name, offset
        for action in get_actions_keyed_by_title(original_fixture).values():
            if action.diagnostic is None and not action.creates_files:
                title_by_edited_files[
                    tuple(sorted(original_fixture.compute_edited_texts(action.build_change().edits).items()))
                ] = action.title
    assert {title.split()[0] for title in title_by_edited_files.values()} == {
        "Extract",
        "Inline",
        "Insert",
        "Keep",
        "Add",
        "Convert",
    }
    for edited_files, title in title_by_edited_files.items():
        fixture = CursorFixture(tmp_path_factory.mktemp("shop"), SHOP_FILES | dict(edited_files))
        assert get_error_messages(fixture) == [], title
        assert run_and_read_outputs(fixture.root) == expected, title


def test_no_request_fails_on_half_typed_text(tmp_path_factory):
    root = tmp_path_factory.mktemp("shop")

    @settings(quick_settings, max_examples=150)
    @given(
        st.sampled_from(WORD_LOCATIONS),
        st.integers(0, 40),
        st.sampled_from(["", "x", "\n", ": ", "- ", "'", "{", "$", "."]),
        st.integers(-30, 30),
    )
    def check_property(location, deleted_length, inserted_text, cursor_delta):
        name, start = location
        text = SHOP_FILES[name][:start] + inserted_text + SHOP_FILES[name][start + deleted_length :]
        fixture = create_fixture(root, name, text, min(max(start + cursor_delta, 0), len(text)))
        if (analysis := fixture.analysis) is None:
            return
        request_arguments = fixture.project, analysis, fixture.offset
        spans = [
            *find_definitions(*request_arguments),
            *(
                occurrence.span
                for occurrence in (
                    *find_references(*request_arguments),
                    *find_document_highlights(*request_arguments[1:]),
                )
            ),
        ]
        spans += (span for span, _ in iter_document_links(*request_arguments[:2]))
        edits = [
            *compute_format_edits(analysis),
            *(edit for action in get_actions_keyed_by_title(fixture).values() for edit in action.build_change().edits),
        ]
        with suppress(RefactoringError):
            edits += rename_symbol_at(*request_arguments, "fresh").edits if prepare_rename(*request_arguments) else ()
        assert all(
            0 <= span.start <= span.end <= len(span.file.text) for span in (*spans, *(edit.span for edit in edits))
        )

    check_property()
