"""Formats the results of `clinker test` as text, JSON and JUnit XML."""

import json
from collections import Counter
from collections.abc import Sequence
from textwrap import indent
lazy from xml.etree import ElementTree

import click

from clinker_engine.base.diagnostic_text import escape_control_characters, format_location, format_path, render_message
from clinker_engine.base.text_format import escape_to_single_line, format_count
from clinker_engine.runtime.testing.result import TestResult
lazy from clinker_engine.runtime.testing.coverage import CoverageCollector


def format_text(results: Sequence[TestResult]) -> str:
    """The details of each test that did not pass, then a summary."""
    detail_texts = [_format_failure_details(result) for result in results if result.status != "passed"]
    count_by_status = Counter(result.status for result in results)
    count_texts = [f"{count_by_status['passed']:,} passed", f"{count_by_status['failed']:,} failed"]
    count_texts += [format_count(count_by_status["error"], "error")] if count_by_status["error"] else []
    return "\n\n".join([*detail_texts, f"Ran {format_count(len(results), 'test')}: {', '.join(count_texts)}."])


def _format_failure_details(result: TestResult) -> str:
    heading = click.style(result.status.upper(), fg="red", bold=True)
    lines = [f"{heading} {escape_to_single_line(result.name)} ({format_location(result.span)})"]
    for span, message, row_comparison in result.problems:
        lines.append(render_message(result.status, escape_to_single_line(message), span))
        lines += ["", indent(row_comparison.side_by_side_text, "  ")] if row_comparison else []
    return "\n".join(lines)


def format_coverage(coverage: CoverageCollector) -> str:
    """One line for each outcome that no test reached, then a summary."""
    lines = [
        f"{format_location(point.span)}: {escape_to_single_line(point.missed_message)}"
        for point in coverage.missed_points
    ]
    total_text = format_count(coverage.point_count, "outcome")
    return "\n".join([*lines, f"The tests reach {coverage.point_count - len(lines):,} of {total_text}."])


def format_json(results: Sequence[TestResult]) -> str:
    entries = [
        {
            "path": format_path(result.span.path),
            "name": result.name,
            "status": result.status,
            "message": result.message,
            "line": _get_reported_line_number(result),
        }
        for result in results
    ]
    return json.dumps(entries, indent=2)


def format_junit(results: Sequence[TestResult]) -> str:
    """One `testsuite` for each file."""
    root = ElementTree.Element("testsuites", _build_summary_attributes(results))
    for path in dict.fromkeys(result.span.path for result in results):
        suite_name = _to_xml_text(format_path(path))
        file_results = [result for result in results if result.span.path == path]
        suite_element = ElementTree.SubElement(
            root, "testsuite", {"name": suite_name, **_build_summary_attributes(file_results)}
        )
        for result in file_results:
            attributes = {"name": _to_xml_text(result.name), "classname": suite_name, "file": suite_name}
            attributes |= {"line": str(_get_reported_line_number(result)), "time": f"{result.duration_seconds:.3f}"}
            case_element = ElementTree.SubElement(suite_element, "testcase", attributes)
            if result.status != "passed":
                message = _to_xml_text(result.message)
                tag = "failure" if result.status == "failed" else "error"
                ElementTree.SubElement(case_element, tag, message=message.partition("\n")[0]).text = message
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, "us-ascii", xml_declaration=True)
    return document.decode()


def _build_summary_attributes(results: Sequence[TestResult]) -> dict[str, str]:
    count_by_status = Counter(result.status for result in results)
    return {
        "tests": str(len(results)),
        "failures": str(count_by_status["failed"]),
        "errors": str(count_by_status["error"]),
        "time": f"{sum(result.duration_seconds for result in results):.3f}",
    }


def _get_reported_line_number(result: TestResult) -> int:
    """The line of the first problem in the test file, or of the test's name, counted from 1."""
    span = next((span for span, _, _ in result.problems if span.path == result.span.path), result.span)
    return span.file.get_position(span.start).line + 1


def _to_xml_text(text: str) -> str:
    """XML cannot represent control characters or the last two code points of the BMP."""
    return escape_control_characters(text).translate({0xFFFE: "\\ufffe", 0xFFFF: "\\uffff"})
