"""Incremental parsing gives the same chunks, diagnostics and values as a fresh parse."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clinker_engine.base.source import SourceFile
from clinker_engine.base.yaml.document import YamlDocument
from clinker_engine.base.yaml.tree import to_plain_value

pytestmark = pytest.mark.usefixtures("select_yaml_loader")

INITIAL_TEXT = "a: &one 1\nnodes:\n  - b: 2\n    c: x\n  - d: *one\n  - &two e\n  - [f, *two]\n  - g\nh: 3\n"
INSERTED_TEXTS = [
    "",
    "x",
    " ",
    "\n",
    "\r\n",
    "-",
    "\n  - y",
    "\n    z: 1",
    "\nk:",
    "\n---",
    '"',
    "[",
    "&one ",
    "&two ",
    "*two",
]


def get_document_state(document):
    chunks = [(chunk.region.offset, chunk.text, chunk.is_list_item) for chunk in document.chunks]
    diagnostics = [(diagnostic.span.start, diagnostic.message) for diagnostic in document.diagnostics]
    return chunks, diagnostics, document.root and to_plain_value(document.root)


@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(st.integers(0, len(INITIAL_TEXT)), st.integers(0, 3), st.sampled_from(INSERTED_TEXTS)), max_size=4
    )
)
def test_incremental_parsing_equals_a_fresh_parse(edits):
    file = SourceFile(Path("p.yaml"), INITIAL_TEXT)
    document = YamlDocument(file, None)
    for start, replaced_length, insertion in edits:
        file.replace(file.text[:start] + insertion + file.text[start + replaced_length :])
        document.refresh()
        assert get_document_state(document) == get_document_state(YamlDocument(SourceFile(file.path, file.text), None))
