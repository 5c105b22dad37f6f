"""Checks one test against an action job, whose events have no schema."""

from collections.abc import Callable, Iterable
from pathlib import Path

from clinker_engine.analysis.test_files.model import CheckedTest, Expectation, ExpectedDeadLetter, GivenInput, Row
from clinker_engine.analysis.test_files.rules import INCOMPLETE_TEST, INVALID_TEST_TARGET, UNKNOWN_TEST_NAME
from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.fragment import Fragment
from clinker_engine.base.yaml.tree import YamlMapping, YamlNode, YamlScalar, get_diagnostic_span, to_plain_value
from clinker_engine.cxl.check import check_condition
from clinker_engine.cxl.environment import CxlContext, TypeEnvironment
from clinker_engine.cxl.program import CxlProgram
from clinker_engine.cxl.schema import UNKNOWN_SCHEMA, Schema
from clinker_engine.jobs.actions.infer import InferAction
from clinker_engine.jobs.field_names import RAW_FIELD
from clinker_engine.jobs.job import CheckedJob
from clinker_engine.pipeline.edge import Port
from clinker_engine.shapes import SpannedString
from clinker_engine.shapes.rules import INVALID_VALUE

JOB_INPUT_NAME, JOB_OUTPUT_NAME = "input", "output"


def check_event_condition(code: Fragment, schema: Schema) -> CxlProgram:
    """Check a condition under `assert`. Its columns are the fields of the job's events."""
    return check_condition(code, TypeEnvironment(str(code.span.path), JOB_OUTPUT_NAME, CxlContext.CONDITION, schema))


def check_job_test(
    test: CheckedTest, job: CheckedJob, resolve_file: Callable[[SpannedString, list[Diagnostic]], Path | None]
) -> list[Diagnostic]:
    record, diagnostics = test.record, list[Diagnostic]()

    def check_known_name(name: SpannedString, known_names: Iterable[str]) -> bool:
        if name not in known_names:
            message = f"`{name}` is not valid here for a job."
            diagnostics.append(UNKNOWN_TEST_NAME.diagnose_unknown_name(name.span, message, name, known_names))
        return name in known_names

    def read_row(node: YamlNode) -> Row:
        if isinstance(node, YamlMapping):
            return {name: to_plain_value(entry.value) for name, entry in node.entries.items()}
        if not isinstance(node, YamlScalar):
            diagnostics.append(
                INVALID_VALUE.create_diagnostic(get_diagnostic_span(node), "Expected an event, or a line of text.")
            )
        return {RAW_FIELD: node.text if isinstance(node, YamlScalar) else ""}

    def read_rows(nodes: Iterable[YamlNode] | None) -> list[Row] | None:
        return None if nodes is None else list(map(read_row, nodes))

    test.schema_by_port_name = dict.fromkeys((JOB_INPUT_NAME, JOB_OUTPUT_NAME), UNKNOWN_SCHEMA)
    for name, test_input in record.given.items():
        if check_known_name(name, [JOB_INPUT_NAME]):
            path = resolve_file(test_input.file, diagnostics) if test_input.file else None
            test.input_by_port[Port(JOB_INPUT_NAME)] = GivenInput(
                test_input, UNKNOWN_SCHEMA, read_rows(test_input.rows), path, test_input.text
            )
    if not record.given and not record.has_errors:
        diagnostics.append(INCOMPLETE_TEST.create_diagnostic(record.name.span, "Give the job's `input` under `given`."))
    infer_step_labels = [
        label for label, step in zip(job.step_labels, job.steps, strict=True) if isinstance(step, InferAction)
    ]
    for label in record.responses:
        check_known_name(label, infer_step_labels)
    for name, expectation in record.expect.items():
        assertions = [check_event_condition(code, UNKNOWN_SCHEMA) for code in expectation.conditions]
        diagnostics += (
            diagnostic for assertion in assertions for diagnostic in assertion.diagnostics if diagnostic.is_error
        )
        if check_known_name(name, [JOB_OUTPUT_NAME]):
            expected_rows = read_rows(expectation.rows)
            test.expectations.append(
                Expectation(name, Port(JOB_OUTPUT_NAME), UNKNOWN_SCHEMA, expectation, expected_rows, assertions)
            )
    if record.dead_letters is not None:
        test.dead_letters = [
            ExpectedDeadLetter(
                dead_letter,
                str(dead_letter.node),
                {} if dead_letter.row is None else read_row(dead_letter.row),
                UNKNOWN_SCHEMA,
            )
            for dead_letter in record.dead_letters
            if dead_letter.node and check_known_name(dead_letter.node, {JOB_INPUT_NAME, *job.step_labels})
        ]
    if record.config:
        message = "Only a composition has settings. `vars` sets a job's context values."
        diagnostics.append(INVALID_TEST_TARGET.create_diagnostic(record.get_key_span("config"), message))
    return diagnostics
