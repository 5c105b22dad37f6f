"""The checks of a test file against its target."""

import pytest

from clinker_engine.analysis.analyze import analyze
from clinker_engine.analysis.file_kinds import FileKind, detect_file_kind
from clinker_engine.base.environment import EnvironmentVariables
from clinker_engine.base.workspace import Workspace
from tests.support.pipelines import PIPELINE_PATH, pipeline, sink, source, transform

TEST_FILE_PATH = PIPELINE_PATH.with_name("pipeline.test.yaml")
PIPELINE_YAML = pipeline(source(), transform("priced", "orders", "emit total = qty * ${FACTOR:-2}"), sink("priced"))
GIVEN_YAML = "given: {orders: {rows: []}}"


def create_workspace(test_yaml, target="pipeline.yaml"):
    workspace = Workspace(environment=EnvironmentVariables({}))
    workspace.set_buffer(PIPELINE_PATH, PIPELINE_YAML)
    workspace.set_buffer(PIPELINE_PATH.with_name("rules.cxl"), "")
    workspace.set_buffer(TEST_FILE_PATH, f"target: {target}\ntests:\n  - {{name: example, {test_yaml}}}\n")
    return workspace


def get_diagnostics(workspace):
    return [
        (diagnostic.rule.code, diagnostic.span.text) for diagnostic in analyze(workspace, TEST_FILE_PATH).diagnostics
    ]


@pytest.mark.parametrize(
    ("test_yaml", "code", "span_text"),
    [
        (GIVEN_YAML, "incomplete-test", "example"),
        ("expect: {priced: {count: 1}}", "incomplete-test", "example"),
        (GIVEN_YAML + ", expect: {priced: {}}", "incomplete-test", "priced"),
        ("given: {orders: {rows: [], text: x}}, error: x", "incomplete-test", "orders"),
        (GIVEN_YAML + ", expect: {pricd: {count: 1}}", "unknown-test-name", "pricd"),
        (GIVEN_YAML + ", expect: {out: {rows: [{totl: 1}]}}", "unknown-test-name", "totl"),
        (GIVEN_YAML + ", vars: {limit: 1}, error: x", "unknown-test-name", "limit"),
        (GIVEN_YAML + ", dead_letters: [{node: nope}]", "unknown-test-name", "nope"),
        (GIVEN_YAML + ", expect: {priced: {assert: totl > 0}}", "E203", "totl"),
        ("given: {orders: {rows: [{qty: many}]}}, error: x", "invalid-value", "many"),
        ("given: {orders: {rows: [{day: null}]}}, error: x", "invalid-value", "null"),
        ("given: {priced: {text: x}}, error: x", "invalid-value", "priced"),
        ("given: {orders: {file: ../secret.csv}}, error: x", "outside-workspace", "../secret.csv"),
        (GIVEN_YAML + ", config: {a: 1}, error: x", "invalid-test-target", "config"),
        (GIVEN_YAML + ", env: {FACTOR: nope}, error: x", "invalid-test-target", "pipeline.yaml"),
    ],
)
def test_one_mistake_gives_one_diagnostic(test_yaml, code, span_text):
    workspace = create_workspace(test_yaml)
    assert get_diagnostics(workspace) == [(code, span_text)]
    assert not analyze(workspace, TEST_FILE_PATH).value.tests[0].is_valid


@pytest.mark.parametrize(("target", "code"), [("absent.yaml", "unreadable-file"), ("rules.cxl", "invalid-test-target")])
def test_the_target_must_be_runnable(target, code):
    assert get_diagnostics(create_workspace(GIVEN_YAML + ", error: x", target)) == [(code, target)]


def test_only_the_needed_stages_are_planned():
    workspace = create_workspace("given: {priced: {rows: []}}, expect: {out: {count: 0}}")
    (test,) = analyze(workspace, TEST_FILE_PATH).value.tests
    assert [stage.name for stage in test.plan.stages] == ["priced", "out"]


@pytest.mark.parametrize("env_yaml", ["", ", env: {FACTOR: 3}"])
def test_an_edit_of_the_target_updates_the_diagnostics(env_yaml):
    workspace = create_workspace(GIVEN_YAML + env_yaml + ", expect: {priced: {rows: [{total: 1}]}}")
    assert get_diagnostics(workspace) == []
    workspace.set_buffer(PIPELINE_PATH, PIPELINE_YAML.replace("total", "amount"))
    assert get_diagnostics(workspace) == [("unknown-test-name", "total")]


@pytest.mark.parametrize("env_yaml", ["", ", env: {FACTOR: 3}"])
def test_names_resolve_to_the_targets_symbols(env_yaml):
    workspace = create_workspace("given: {orders: {rows: [{qty: 1}]}}, expect: {out: {assert: total > 0}}" + env_yaml)
    target_symbols = {occurrence.symbol for occurrence in analyze(workspace, PIPELINE_PATH).occurrences}
    occurrences = analyze(workspace, TEST_FILE_PATH).occurrences
    assert {occurrence.span.text for occurrence in occurrences if occurrence.symbol in target_symbols} == {
        "orders",
        "qty",
        "out",
        "total",
    }


@pytest.mark.parametrize(
    ("text", "expected_kind"),
    [
        ("target: ./p.yaml\ntests:\n  - name: a\n", FileKind.TEST),
        ("target: ./p.yaml\ntests:\n", FileKind.TEST),
        ("target: dev\ntests:\n  - name: a\n", None),
        ("suite: chart\ntests:\n  - it: works\n", None),
    ],
)
def test_detection_ignores_the_tests_of_other_tools(text, expected_kind):
    assert detect_file_kind(TEST_FILE_PATH, text) is expected_kind
