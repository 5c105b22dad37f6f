"""The editor rechecks only the edited segments of a program, and must get the result of a fresh check."""

from pathlib import Path
from unittest import mock

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from clinker_engine.analysis.analyze import analyze
from clinker_engine.base.rules import INTERNAL_ERROR
from clinker_engine.base.span import Span
from clinker_engine.base.workspace import Workspace
from clinker_engine.cxl import check
from clinker_engine.cxl.checker import segments
from clinker_engine.cxl.checker.statements import StatementChecker
from clinker_engine.cxl.tree import LocalBinding
from clinker_lsp.state.project import Project
from tests.support.cursor_fixture import build_transform_pipeline

PIPELINE_PATH = Path("/workspace/pipeline.yaml").absolute()
CXL_LINES = [
    *(f"emit out_{number} = price * {number} + status.length()" for number in range(8)),
    *("let a = 1", "let a = 'text'", "let b = a + 1", "let c = price", "let status = 2", "let d = null"),
    *("emit from_a = a", "emit from_b = b * 2", "emit from_c = c", "emit sum = d + 1", "emit both = d and true"),
    *("emit price = price", "emit price = 1", "emit copy = out_1", "emit unknown = missing", "emit total = sum(c)"),
    *("emit list = [1, 2].map(it => it + a)", "emit limit = $vars.limit", "filter id > 1", "trace status", "distinct"),
    *("emit each item in [1] {", "}", "# A comment", "", "  + 1", "emit ", "let e =", "price", "emit ${UNSET} = 1"),
]
YAML_EDITS = [
    ("    input: orders\n", "    input: orders\n    description: x\n"),
    ("    input: orders\n", "    input: orders\n    half\n"),
    ("    half\n", ""),
    ("nodes:\n", "# A comment\nnodes:\n"),
    ("price, type: float", "price, type: string"),
    ("name: status", "name: missing"),
    ("name: id", "name: a"),
    ("type: transform", "type: aggregate"),
    ("cxl: |\n", "group_by: [id]\n      cxl: |\n"),
]
EDIT_STRATEGY = st.tuples(st.integers(0, 40), st.booleans(), st.sampled_from(CXL_LINES)) | st.sampled_from(YAML_EDITS)


def snapshot_value(value):
    """`value` as plain data, with the file offsets of each span."""
    match value:
        case Span():
            return value.start, value.end
        case LocalBinding():
            return snapshot_value((value.symbol, value.type, value.span, value.is_read))
        case tuple() | list():
            return type(value).__name__, [snapshot_value(item) for item in value]
    return repr(value)


def snapshot_analysis(analysis):
    assert INTERNAL_ERROR not in [diagnostic.rule for diagnostic in analysis.diagnostics]
    programs = [program for node in analysis.graph.checked_nodes for program in node.programs.values()]
    results = [
        (program.statements, program.emitted_columns, program.variable_reads, program.is_incomplete)
        for program in programs
    ]
    return snapshot_value([[diagnostic[:5] for diagnostic in analysis.diagnostics], analysis.occurrences, results])


def analyze_without_cache(project):
    workspace = Workspace(environment=project.workspace.environment)
    workspace.set_buffer(PIPELINE_PATH, project.open_files[PIPELINE_PATH].text)
    return analyze(workspace, PIPELINE_PATH)


def open_project(text):
    project = Project()
    project.open_file(PIPELINE_PATH, text)
    project.get_analysis(PIPELINE_PATH)
    return project


def apply_edit(project, edit):
    """`edit` is an old and a new text, or the index of a CXL line, whether to replace it, and a new line."""
    text = project.open_files[PIPELINE_PATH].text
    if len(edit) == 2:
        project.edit_file(PIPELINE_PATH, 0, len(text), text.replace(*edit, 1))
        return
    line_index, replaces_line, new_line = edit
    cxl_start = text.index("cxl: |\n") + len("cxl: |\n")
    lines = text[cxl_start:].splitlines(keepends=True)
    line_index %= len(lines)
    start = cxl_start + sum(map(len, lines[:line_index]))
    project.edit_file(PIPELINE_PATH, start, start + len(lines[line_index]) * replaces_line, f"        {new_line}\n")


@given(
    st.lists(st.sampled_from(CXL_LINES[:28]), min_size=4, max_size=20, unique=True),
    st.lists(EDIT_STRATEGY, min_size=1, max_size=8),
    st.sampled_from([1, 3]),
    st.sampled_from([0, 100]),
)
@example(["let d = null", "emit sum = d + 1", "emit both = d and true"], [(1, True, "filter id > 1")], 1, 0)
@example(["emit ", "filter id > 1", "emit unknown = missing"], [(0, True, "trace status")], 1, 0)
@example(["emit from_c = price", "emit out = status"], [YAML_EDITS[4], YAML_EDITS[5]], 1, 0)
@example(["let c = price", "emit from_c = c"], [(1, True, "filter id > 1"), (0, False, "let a = 1")], 1, 0)
@settings(max_examples=60)
def test_edits_give_the_analysis_of_a_fresh_check(lines, edits, mean_chunks_per_segment, min_segmented_line_count):
    with (
        mock.patch.object(check, "MIN_LINE_COUNT_FOR_SEGMENTATION", min_segmented_line_count),
        mock.patch.object(segments, "MEAN_CHUNKS_PER_SEGMENT", mean_chunks_per_segment),
    ):
        project = open_project(build_transform_pipeline("\n".join(lines)))
        for edit in edits:
            apply_edit(project, edit)
            assert snapshot_analysis(project.get_analysis(PIPELINE_PATH)) == snapshot_analysis(
                analyze_without_cache(project)
            )


def create_long_pipeline():
    return build_transform_pipeline("\n".join(f"emit out_{number} = price * {number}" for number in range(300)))


def count_checked_statements(project, edit):
    apply_edit(project, edit)
    with mock.patch.object(
        StatementChecker, "check_statement", autospec=True, side_effect=StatementChecker.check_statement
    ) as check_statement:
        project.get_analysis(PIPELINE_PATH)
    return check_statement.call_count


def test_an_edit_rechecks_only_nearby_statements():
    assert 0 < count_checked_statements(open_project(create_long_pipeline()), (150, False, "emit added = id")) < 100


@pytest.mark.parametrize("text", [create_long_pipeline(), build_transform_pipeline("\n".join(CXL_LINES[6:9]))])
def test_a_further_edit_of_a_statement_rechecks_only_that_statement(text):
    project = open_project(text)
    count_checked_statements(project, (1, False, "emit added = id"))
    assert count_checked_statements(project, (1, True, "emit added = id + 1")) == 1


def test_a_copy_of_a_node_does_not_move_the_spans_of_the_original():
    project = open_project(text := create_long_pipeline())
    project.edit_file(
        PIPELINE_PATH, len(text), len(text), text[text.index("  - type: transform") :] + "        emit a = 1\n"
    )
    assert snapshot_analysis(project.get_analysis(PIPELINE_PATH)) == snapshot_analysis(analyze_without_cache(project))
