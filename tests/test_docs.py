import re
from pathlib import Path

import pytest

from scripts.generate_docs import render_pages

PROJECT_ROOT = Path(__file__).parents[1]
DOC_PAGE_PATHS = [PROJECT_ROOT / "README.md", *sorted((PROJECT_ROOT / "docs").rglob("*.md"))]


def list_anchors(page_path):
    headings = re.findall(r"(?m)^#+ (.*)", page_path.read_text("utf-8"))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_generated_pages_are_current():
    stale_names = [path.name for path, text in render_pages().items() if path.read_text("utf-8") != text]
    assert not stale_names, "run scripts/generate_docs.py"


@pytest.mark.parametrize("page_path", DOC_PAGE_PATHS, ids=lambda page_path: page_path.name)
def test_each_link_has_one_target(page_path):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page_path.read_text("utf-8"))
    for relative_path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target_path = page_path.parent / relative_path if relative_path else page_path
        assert target_path.exists(), relative_path
        assert not anchor or list_anchors(target_path).count(anchor) == 1, anchor
