"""Completion, hover, navigation and rename in test files."""

import pytest

from clinker_lsp.features.completion.complete import compute_completions
from clinker_lsp.features.completion.items import expand_snippet
from clinker_lsp.features.definition import find_definitions
from clinker_lsp.features.hover import get_hover
from tests.support.cursor_fixture import CursorFixture
from tests.support.refactoring import apply_rename
from tests.support.shop import SHOP_FILES, create_fixture_at

TEST_FILE = "pipeline.test.yaml"
TEST_FILE_YAML = """\
target: ./pipeline.yaml
tests:
  - name: a large order
    vars: { floor: 5 }
    given:
      orders:
        rows:
          - { id: 1, qty: 2, price: 10 }
    expect:
      split.big:
        rows:
          - { id: 1, total: 25 }
        assert: [total > 0]
    dead_letters:
      - { node: priced, row: { qty: 3 } }
"""
WORKSPACE_FILES = SHOP_FILES | {TEST_FILE: TEST_FILE_YAML}


def create_edited_fixture(root, old_text, new_text):
    assert old_text in TEST_FILE_YAML
    return CursorFixture(root, WORKSPACE_FILES | {TEST_FILE: TEST_FILE_YAML.replace(old_text, new_text, 1)})


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_text"),
    [
        ("    given:\n", "    given:\n      cl$0\n", "clients:\n  "),
        ("    expect:\n", "    expect:\n      split.s$0\n", "split.small:\n  "),
        ("node: priced", "node: lo$0", "located"),
        ("floor: 5", "fl$0", "floor: "),
        ("id: 1, qty: 2, price: 10", "id: 1, $0", "client: "),
        ("qty: 2", "q$0: 2", "qty"),
        ("- { id: 1, total: 25 }", "- la$0", "label: "),
        ("row: { qty: 3 }", "row: { pr$0 }", "price: "),
        ("[total > 0]", "[la$0]", "label"),
        ("[total > 0]", '["total > 0 and tot$0"]', "total"),
        ("        assert: [total > 0]", "        ord$0", "ordered: "),
    ],
)
def test_the_first_completion_comes_from_the_target(tmp_path, old_text, new_text, expected_text):
    fixture = create_edited_fixture(tmp_path, old_text, new_text)
    groups = compute_completions(fixture.project, fixture.analysis, fixture.offset).groups
    item = next(item for group in groups for item in group.suggestions)
    assert expand_snippet(item.snippet or item.label) == expected_text


@pytest.mark.parametrize(
    ("cursor_text", "expected"),
    [
        ("$0total: 25", "total: float"),
        ("$0orders:", "`source` node"),
        ("[$0total >", "total: float"),
        ("$0floor", "`10`"),
    ],
)
def test_hover_describes_the_symbols_of_the_target(tmp_path, cursor_text, expected):
    fixture = create_fixture_at(tmp_path, cursor_text, TEST_FILE, WORKSPACE_FILES)
    assert expected in get_hover(fixture.project, fixture.analysis, fixture.offset).markdown


def test_a_column_leads_to_its_emit(tmp_path):
    fixture = create_fixture_at(tmp_path, "$0total: 25", TEST_FILE, WORKSPACE_FILES)
    [span] = find_definitions(fixture.project, fixture.analysis, fixture.offset)
    assert "emit total" in span.file.get_line(span.file.get_position(span.start).line)


@pytest.mark.parametrize(
    ("cursor_text", "old_name"),
    [
        ("emit $0total", "total"),
        ("filter $0qty", "qty"),
        ("name: $0priced", "priced"),
        ("$0big: total", "big"),
        ("$vars.$0floor", "floor"),
    ],
)
def test_a_rename_in_the_target_updates_its_tests(tmp_path, cursor_text, old_name):
    new_text_by_path = apply_rename(create_fixture_at(tmp_path, cursor_text, files=WORKSPACE_FILES), "fresh")
    assert new_text_by_path[TEST_FILE] == TEST_FILE_YAML.replace(old_name, "fresh")
