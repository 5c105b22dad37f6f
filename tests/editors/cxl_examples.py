"""Collects the project's CXL examples, and parses them with the Lark grammar."""

import re
from pathlib import Path

from clinker_engine.analysis.analyze import analyze
from clinker_engine.analysis.file_kinds import FileKind, detect_file_kind
from clinker_engine.base.workspace import Workspace
from clinker_engine.cxl.builtins import AGGREGATE_BY_NAME, METHOD_BY_NAME, WINDOW_FUNCTION_BY_NAME
from clinker_engine.cxl.syntax.parser import parse_chunk, split_chunks
from tests.editors.helpers import PROJECT_ROOT

ALL_SYNTAX_EXAMPLE_PATH = Path(__file__).with_name("every_form.cxl")


def collect_cxl_examples():
    """Return the examples that parse. The manual has some invalid ones on purpose."""
    texts = [ALL_SYNTAX_EXAMPLE_PATH.read_text(encoding="utf-8")]
    texts += [
        function.example
        for function_by_name in (METHOD_BY_NAME, AGGREGATE_BY_NAME, WINDOW_FUNCTION_BY_NAME)
        for function in function_by_name.values()
    ]
    for doc_path in [PROJECT_ROOT / "README.md", *(PROJECT_ROOT / "docs").rglob("*.md")]:
        texts += re.findall(r"```cxl\n(.*?)```", doc_path.read_text(encoding="utf-8"), re.DOTALL)
    for directory in ("examples", "engine", "benchmarks"):
        texts += [file.read_text(encoding="utf-8") for file in (PROJECT_ROOT / directory).rglob("*.cxl")]
        texts += [text for file in (PROJECT_ROOT / directory).rglob("*.yaml") for text in _extract_cxl(file)]
    return [
        text
        for text in dict.fromkeys(texts)
        if not any(parse_chunk(chunk_text).errors for _, chunk_text in split_chunks(text))
    ]


def list_lark_node_ranges(text):
    """The type, start and end of each rule and token."""
    return [
        (node.type, offset + node.start, offset + node.end)
        for offset, chunk_text in split_chunks(text)
        for statement in parse_chunk(chunk_text).statements
        for node in statement.iter_subtree()
    ]


def _extract_cxl(yaml_path):
    if detect_file_kind(yaml_path, yaml_path.read_text(encoding="utf-8")) not in (
        FileKind.PIPELINE,
        FileKind.COMPOSITION,
    ):
        return []
    return [fragment.text for node in analyze(Workspace(), yaml_path).graph.checked_nodes for fragment in node.programs]
