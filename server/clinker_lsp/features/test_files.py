"""Finds the test, and the node of its target, that a position in a test file refers to."""

from clinker_engine.analysis.result import Analysis
from clinker_engine.analysis.test_files.model import CheckedTest, CheckedTestFile
from clinker_engine.base.yaml.tree import YamlMapping
from clinker_engine.cxl.schema import Schema
from clinker_lsp.features.yaml_sites import YamlSite


def find_test_at(analysis: Analysis, offset: int) -> CheckedTest | None:
    """The last test that begins before `offset`. None if `analysis` is not that of a test file."""
    tests = analysis.value.tests if isinstance(analysis.value, CheckedTestFile) else []
    preceding_tests = [test for test in tests if test.record.yaml.span.start <= offset]
    return next(iter(preceding_tests[-1:] or tests), None)


def find_site_schema(test: CheckedTest, site: YamlSite) -> Schema | None:
    """The columns of the node whose rows or conditions contain `site`."""
    match site.key_path:
        case ("tests", None, "given" | "expect", str(node_name), *_):
            return test.schema_by_port_name.get(node_name)
        case ("tests", None, "dead_letters", None, *_) if isinstance(
            dead_letter_entry := site.entries_from_root[4].node, YamlMapping
        ):
            graph = test.target_analysis and test.target_analysis.graph
            checked_node = graph and graph.checked_node_by_name.get(dead_letter_entry.get_text("node") or "")
            edges = (*checked_node.inputs, *checked_node.outputs.values()) if checked_node else ()
            return edges[0].schema if edges else None
    return None
