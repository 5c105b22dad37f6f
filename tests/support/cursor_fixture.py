"""Projects written as text with a `$0` where the cursor is."""

import re
from pathlib import Path
from textwrap import dedent

from clinker_engine.base.span import apply_edits
from clinker_lsp.state.project import Project
from clinker_lsp.state.settings import ServerSettings

CURSOR_MARKER = "$0"
PIPELINE_FILE = "pipeline.yaml"

SOURCE_ONLY_PIPELINE_YAML = """\
pipeline:
  name: shop
  vars:
    limit: { type: int, default: 100 }
nodes:
  - type: source
    name: orders
    config:
      name: orders
      type: csv
      path: orders.csv
      schema:
        - { name: id, type: int }
        - { name: status, type: string }
        - { name: price, type: float }
"""


def build_orders_pipeline(nodes_yaml):
    """A pipeline with the source `orders` (id, status, price) and `$vars.limit`, followed by these list items."""
    return SOURCE_ONLY_PIPELINE_YAML + re.sub(r"(?m)^(?=.)", "  ", dedent(nodes_yaml).lstrip("\n"))


def build_transform_pipeline(cxl):
    """A pipeline whose transform `shape` reads `orders`."""
    body = re.sub(r"(?m)^", " " * 6, dedent(cxl).strip("\n"))
    return build_orders_pipeline(f"- type: transform\n  name: shape\n  input: orders\n  config:\n    cxl: |\n{body}\n")


def write_files(root, text_by_path):
    """Write the files without the cursor marker. Return its file name and offset, or the first file's start."""
    cursor_location = next(iter(text_by_path), None), 0
    for name, text in text_by_path.items():
        if CURSOR_MARKER in text:
            cursor_location = name, text.index(CURSOR_MARKER)
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.replace(CURSOR_MARKER, "").encode())
    return cursor_location


class CursorFixture:
    """A `Project` over `files` (one text, or texts by name) in `root`, with the cursor's file open."""

    def __init__(self, root, files, **settings):
        files = {PIPELINE_FILE: files} if isinstance(files, str) else files
        name, self.offset = write_files(root, files)
        self.root, self.path = root, root / name
        self.project = Project()
        self.project.set_editor_workspace_directories([root])
        self.project.configure(ServerSettings(**settings))
        self.project.open_file(self.path, files[name].replace(CURSOR_MARKER, ""))

    @property
    def analysis(self):
        return self.project.get_analysis(self.path)

    @property
    def text(self):
        return self.project.open_files[self.path].text

    def compute_edited_texts(self, edits):
        """The text of each edited file after these `Edit`s, by name."""
        files = {edit.span.file for edit in edits}
        return {
            file.path.relative_to(self.root).as_posix(): apply_edits(
                file.text, [edit for edit in edits if edit.span.file is file]
            )
            for file in files
        }
