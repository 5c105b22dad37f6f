"""The preview of REST sources, documents and compositions, and its sort order, in VS Code."""

import shutil

import pytest
from playwright.sync_api import expect

from tests.editors.helpers import PROJECT_ROOT, REST_ROW_COUNT
from tests.editors.vscode import INSTALLED_SERVER_PATH
from tests.support.cursor_fixture import write_files

COMPOSITION_YAML = """\
_compose:
  name: large
  inputs:
    rows: { schema: [{ name: seg_id, type: string }] }
  outputs:
    result: totals
nodes:
  - { type: transform, name: totals, input: rows, config: { cxl: filter seg_id == "CTT" } }
"""
COMPOSITION_CALL_YAML = (
    "  - { type: composition, name: call, input: segments, use: totals.comp.yaml, inputs: { rows: segments } }\n"
)


@pytest.fixture
def example_directory(tmp_path):
    return shutil.copytree(
        PROJECT_ROOT / "examples/documents",
        tmp_path / "documents",
        ignore=shutil.ignore_patterns("output", "*.test.yaml"),
    )


def test_vscode_fetches_a_sample_on_request_and_sorts_all_of_it(open_editor, tmp_path, mock_rest_endpoint):
    editor = open_editor(tmp_path / "project/pipeline.yaml", serverPath=INSTALLED_SERVER_PATH)
    editor.get_lens(f"Fetch a sample from {mock_rest_endpoint.host}").wait_for()
    preview = editor.open_preview("Preview")
    expect(preview.locator(".failed")).to_contain_text("makes no request")
    preview.get_by_role("button", name=f"from {mock_rest_endpoint.host}").click()
    confirmation_prompt = editor.get_notification(f"rows from `{mock_rest_endpoint.host}`?")
    confirmation_prompt.wait_for()
    editor.save_screenshot("rest")
    assert mock_rest_endpoint.requests == []

    confirmation_prompt.get_by_role("button", name="Fetch", exact=True).click()
    editor.get_lens(f"{REST_ROW_COUNT} in, {REST_ROW_COUNT} out").wait_for()
    for direction in ("ascending", "descending"):
        preview.locator("thead .name").click()
        expect(preview.locator("thead th").first).to_have_attribute("aria-sort", direction)
    expect(preview.locator("tbody td").first).to_have_text(str(REST_ROW_COUNT - 1))
    editor.save_screenshot("sorted")
    assert len(mock_rest_endpoint.requests) == 1


def test_vscode_links_to_an_element_and_keeps_the_selected_node_in_view(open_editor, example_directory):
    data_path = example_directory / "data/orders.x12"
    data_path.write_text(data_path.read_text().replace("\n", "").replace("PO1*2*6*", "PO1*2*eleven*"))
    editor = open_editor(example_directory / "x12.yaml", serverPath=INSTALLED_SERVER_PATH)
    editor.get_lens("1 failed").wait_for()
    editor.click_title_button("Show Graph")
    graph = editor.get_panel("graph")
    graph.get_by_role("button", name="order_lines").click()
    graph.get_by_role("button", name="Preview this node's rows").click()
    link = editor.get_panel("preview").get_by_role("button", name="element `e02`")
    link.wait_for()
    expect(graph.locator('.node[aria-pressed="true"]')).to_be_in_viewport()
    link.click()
    expect(editor.status_bar).to_contain_text("(6 selected)")
    editor.save_screenshot("element")


def test_vscode_previews_a_composition_through_its_caller(open_editor, example_directory):
    caller_text = (example_directory / "x12.yaml").read_text("utf-8") + COMPOSITION_CALL_YAML
    write_files(example_directory, {"x12.yaml": caller_text, "totals.comp.yaml": COMPOSITION_YAML})
    editor = open_editor(example_directory / "totals.comp.yaml", serverPath=INSTALLED_SERVER_PATH)
    preview = editor.open_preview("Preview")
    expect(preview.locator("header")).to_contain_text("Through `call` in x12.yaml: 9 in, 2 out")
    editor.select_match("CTT")
    editor.type_text("PO1")
    expect(preview.locator("header")).to_contain_text("9 in, 3 out")
