"""Properties of the editor features under random edits to the project's examples."""

import gc
import weakref
from itertools import count
from pathlib import Path
from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from clinker_engine.analysis.analyze import analyze
from clinker_engine.analysis.file_kinds import detect_file_kind, has_supported_name
from clinker_engine.base.span import Span
from clinker_lsp.features.completion.complete import compute_completions
from clinker_lsp.features.folding import get_folding_regions
from clinker_lsp.features.hover import get_hover
from clinker_lsp.features.inlay_hints import get_inlay_hints
from clinker_lsp.features.lenses import get_code_lenses
from clinker_lsp.features.outline import get_outline
from clinker_lsp.features.selection_ranges import get_selection_ranges
from clinker_lsp.features.semantic_tokens import iter_semantic_tokens
from clinker_lsp.features.signature_help import get_signature_help
from clinker_lsp.state.project import Project
from tests.support.shop import create_fixture_at

EXAMPLES_DIRECTORY = Path(__file__).parents[3] / "examples"
EXAMPLE_PATHS = [
    path
    for path in sorted(EXAMPLES_DIRECTORY.rglob("*"))
    if has_supported_name(path) and detect_file_kind(path, path.read_text("utf-8"))
]
TEXT_FRAGMENTS = [
    *"\n\r\t :-#'\"[]{}(),.|>$*&😀\u2028",
    *(
        "",
        "\n  - ",
        "\n    ",
        "\r\n",
        "input: ",
        "name: x",
        "emit ",
        " if ",
        "$vars.",
        "${UNSET}",
        "&a ",
        "*a",
        "---\n",
    ),
]
EDITS_STRATEGY = st.lists(
    st.tuples(
        st.integers(0, 10**6), st.sampled_from([0, 0, 1, 3, 20, 200]), st.sampled_from(TEXT_FRAGMENTS) | st.none()
    ),
    min_size=1,
    max_size=6,
)


def open_project(path, text):
    project = Project()
    project.open_file(path, text)
    return project


def apply_random_edits(path, edits):
    """Yield the project and the cursor offset after each edit. A `new_text` of None truncates the line."""
    project = open_project(path, path.read_text("utf-8"))
    project.get_analysis(path)
    for offset_seed, replaced_length, new_text in edits:
        text = project.open_files[path].text
        start = offset_seed * 7919 % (len(text) + 1)
        end = (text + "\n").index("\n", start) if new_text is None else min(start + replaced_length, len(text))
        project.edit_file(path, start, end, new_text or "")
        yield project, start + len(new_text or "")


def snapshot_diagnostics(analysis):
    return [
        (diagnostic.rule.code, diagnostic.span.path, diagnostic.span.start, diagnostic.span.end, diagnostic.message)
        for diagnostic in analysis.diagnostics
    ]


@given(st.sampled_from(EXAMPLE_PATHS), EDITS_STRATEGY)
@settings(max_examples=150)
def test_edits_end_with_the_diagnostics_of_a_fresh_open(path, edits):
    for project, _ in apply_random_edits(path, edits):
        if analysis := project.get_analysis(path):
            fresh_analysis = analyze(open_project(path, analysis.file.text).workspace, path, kind=analysis.kind)
            assert snapshot_diagnostics(analysis) == snapshot_diagnostics(fresh_analysis)
            assert [
                diagnostic.message for diagnostic in analysis.diagnostics if diagnostic.rule.code == "internal-error"
            ] == []


@given(st.sampled_from(EXAMPLE_PATHS), EDITS_STRATEGY, st.integers(0, 10**6))
@settings(max_examples=150)
def test_every_request_answers_anywhere_in_half_typed_text(path, edits, extra_offset_seed):
    *_, (project, cursor_offset) = apply_random_edits(path, edits)
    if (analysis := project.get_analysis(path)) is None:
        return
    file = analysis.file
    file_span = Span.from_offsets(file, 0, len(file.text))
    for offset in {
        cursor_offset,
        max(cursor_offset - 1, 0),
        extra_offset_seed % (len(file.text) + 1),
        0,
        len(file.text),
    }:
        for start, end, _ in compute_completions(project, analysis, offset).groups:
            assert start <= offset <= end
            assert not {"\n", "\r"} & set(file.text[start:end])
        if hover := get_hover(project, analysis, offset):
            assert hover.span.contains_offset(offset)
        if signature_help := get_signature_help(analysis, offset):
            assert signature_help.label
        assert all(span.contains_offset(offset) for span in get_selection_ranges(analysis, offset))
    token_offsets = [token_offset for token in iter_semantic_tokens(analysis, file_span) for token_offset in token[:2]]
    assert token_offsets == sorted(token_offsets)
    assert all(file_span.contains_offset(hint.offset) for hint in get_inlay_hints(project, analysis, file_span))
    assert all(lens.span.file is file for lens in get_code_lenses(project, analysis))
    assert all(first_line < last_line < len(file.line_starts) for first_line, last_line, _ in get_folding_regions(file))
    for name, _, _, span, name_span, _ in get_outline(analysis):
        assert name.strip()
        assert span.start <= name_span.start <= name_span.end <= span.end


def test_an_edit_releases_the_previous_text_without_garbage_collection(tmp_path):
    fixture = create_fixture_at(tmp_path, "use money$0")
    fixture.project.get_all_diagnostics()
    previous_value_weakref = weakref.ref(fixture.analysis.value)
    gc.disable()
    try:
        fixture.project.edit_file(fixture.path, fixture.offset, fixture.offset, " ")
        fixture.project.get_all_diagnostics()
        assert previous_value_weakref() is None
    finally:
        gc.enable()


def test_typing_paths_retains_a_bounded_number_of_them(tmp_path):
    fixture = create_fixture_at(tmp_path, "use money$0")

    def count_paths_after_edits(edit_count):
        for _ in range(edit_count):
            suffix = f"_{next(suffix_counter)}"
            fixture.project.edit_file(fixture.path, fixture.offset, fixture.offset, suffix)
            fixture.project.get_all_diagnostics()
            fixture.project.edit_file(fixture.path, fixture.offset, fixture.offset + len(suffix), "")
        gc.collect()
        return sum(isinstance(value, Path) and value.name.startswith("money_") for value in gc.get_objects())

    suffix_counter = count()
    with mock.patch("clinker_engine.base.workspace.MAX_CACHED_UNLOADED_PATHS", 8):
        assert count_paths_after_edits(100) < 50
