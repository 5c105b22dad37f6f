"""Formatting a value as YAML in the style of a file."""

from pathlib import Path

import pytest
import yaml

from clinker_engine.base.source import SourceFile
from clinker_engine.base.yaml.edits import FlowMapping, format_yaml_value

PADDED_STYLE_FILE = SourceFile(Path("p.yaml"), "schema:\n  - { name: a }\n")


def test_only_the_braces_of_flow_mappings_are_padded():
    value = {"cxl": "emit a = ${LIMIT}\nemit b = '\"{x}'\n", "row": FlowMapping(a="{b}", c={}, d={"e": "é"})}
    assert format_yaml_value(value, PADDED_STYLE_FILE).splitlines() == [
        "cxl: |",
        "  emit a = ${LIMIT}",
        "  emit b = '\"{x}'",
        'row: { a: "{b}", c: {}, d: { e: é } }',
    ]


@pytest.mark.parametrize("text", ["  {a}\n", "a\r\n{b}\r\n", "a\x01\n", "a\u2028b\n", "a\n\n", "\n"])
def test_multiline_text_reads_back_unchanged(text):
    assert yaml.safe_load(format_yaml_value([{"text": text}], PADDED_STYLE_FILE) + "\n") == [{"text": text}]
