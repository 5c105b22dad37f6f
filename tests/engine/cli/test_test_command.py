"""`clinker test` as a user calls it."""

import json
import sys
from pathlib import Path
from textwrap import dedent, indent
from xml.etree import ElementTree

import pytest

from clinker_engine.cli.main import main
from tests.support.pipelines import node, pipeline, sink, source, transform

EXAMPLES_DIRECTORY = Path(__file__).parents[3] / "examples"
PIPELINE_YAML = """
pipeline:
  name: orders
  vars:
    limit: { type: int, default: 5 }
error_handling: { strategy: continue, dlq: { path: dead.csv } }
nodes:
  - type: source
    name: orders
    config:
      name: orders
      type: csv
      path: production.csv
      schema:
        - { name: ref, type: string }
        - { name: qty, type: int }
        - { name: price, type: decimal }
        - { name: day, type: { nullable: date } }
  - type: transform
    name: priced
    input: orders
    config:
      cxl: |
        emit share = 12 / qty
        emit total = price * qty
        emit label = "${LABEL:-none}".upper()
        emit at = now
  - type: route
    name: size
    input: priced
    config: { conditions: { large: qty > $vars.limit }, default: small }
  - type: sink
    name: report
    input: size.small
    config: { name: report, type: csv, path: report.csv, include_unmapped: false, mapping: [{ id: ref }] }
"""
GIVEN_YAML = "given: { orders: { rows: [{ ref: a, qty: 2, price: 1.10 }, { ref: b, qty: 6, day: 2026-01-31 }] } }\n"


@pytest.fixture
def invoke_test_command(tmp_path, monkeypatch, capsys):
    """Runs `clinker test` on one test with the keys in `test_yaml`. Returns the exit code and standard output."""
    monkeypatch.chdir(tmp_path)
    Path("pipeline.yaml").write_text(PIPELINE_YAML)

    def run_command(test_yaml, *arguments, target="pipeline.yaml"):
        if test_yaml is not None:
            header = f"target: {target}\ntests:\n  - name: example\n"
            Path("pipeline.test.yaml").write_text(header + indent(dedent(test_yaml), "    "))
        monkeypatch.setattr(sys, "argv", ["clinker", "test", *arguments])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, capsys.readouterr().out

    return run_command


@pytest.fixture
def get_status_and_message(invoke_test_command):
    def run_test(test_yaml, **options):
        exit_code, output = invoke_test_command(test_yaml, "--format", "json", **options)
        (result,) = json.loads(output)
        assert exit_code == (result["status"] != "passed")
        return result["status"], result["message"]

    return run_test


@pytest.mark.parametrize(
    "test_yaml",
    [
        GIVEN_YAML + "expect: { priced: { rows: [{ ref: b, total: 0, day: 2026-01-31 }, { total: 2.2, day: null }] } }",
        GIVEN_YAML + "expect: { priced: { rows: [{}, { ref: a }] } }",
        GIVEN_YAML + "expect: { size.large: { count: 1, assert: ['qty == 6'] }, report: { rows: [{ id: a }] } }",
        GIVEN_YAML + "vars: { limit: 1 }\nexpect: { size.small: { rows: [] } }",
        GIVEN_YAML + "env: { LABEL: x }\nnow: 2026-01-02T03:04:05\n"
        "expect: { size.large: { rows: [{ label: X, at: 2026-01-02T03:04:05 }] } }",
        "given: { priced: { rows: [{ ref: z, qty: 0 }] } }\nexpect: { report: { rows: [{ id: z }] } }",
        "given: { size.small: { rows: [{ ref: z, qty: 99 }] } }\nexpect: { report: { count: 1 } }",
        'given: { orders: { text: "ref,qty,price,day\\na,0,1,\\n07,x,1,\\n" } }\nexpect: { priced: { count: 0 } }\n'
        "dead_letters: [{ node: priced, row: { qty: 0 } }, { node: orders, row: { ref: 07, qty: x, price: 1 } }]",
        'given: { orders: { text: "ref,qty,price,day\\na\\n" } }\nerror: 1 cell',
    ],
)
def test_a_met_expectation_passes_and_writes_no_files(get_status_and_message, test_yaml):
    assert get_status_and_message(test_yaml) == ("passed", "")
    assert sorted(path.name for path in Path().iterdir()) == ["pipeline.test.yaml", "pipeline.yaml"]


@pytest.mark.parametrize(
    ("expectation_yaml", "expected_text"),
    [
        ("expect: { priced: { rows: [{ ref: a, share: 5 }, { ref: b }] } }", "Expected 5 in `share`, but got 6."),
        ("expect: { priced: { rows: [{ ref: a }] } }", "`priced` has 1 unexpected row."),
        ("expect: { size.small: { rows: [{ ref: a }, { ref: a }] } }", "`size.small` has no such row."),
        ("expect: { priced: { ordered: true, rows: [{ ref: b }, { ref: a }] } }", 'Expected "b" in `ref`'),
        ("expect: { priced: { count: 3 } }", "Expected 3 rows at `priced`, but got 2."),
        ("expect: { priced: { assert: ['qty < 6'] } }", 'not true for 1 of 2 rows. The first is { ref: "b"'),
        ("expect: { priced: { count: 2 } }\ndead_letters: [{ node: priced }]", "No dead letter matches"),
        ("error: division", "Expected the run to stop"),
    ],
)
def test_an_unmet_expectation_fails_with_its_cause(get_status_and_message, expectation_yaml, expected_text):
    status, message = get_status_and_message(GIVEN_YAML + expectation_yaml)
    assert (status, expected_text in message) == ("failed", True), message


def test_an_unlisted_dead_letter_fails_the_test(get_status_and_message):
    status, message = get_status_and_message(
        "given: { orders: { rows: [{ qty: 0 }] } }\nexpect: { priced: { count: 0 } }"
    )
    assert (status, message.startswith("Unexpected dead letter at `priced`")) == ("failed", True)


@pytest.mark.parametrize(
    "test_yaml", ["expect: { priced: { count: 0 } }", GIVEN_YAML, GIVEN_YAML + "expect: { nope: { count: 0 } }"]
)
def test_a_test_that_cannot_run_is_an_error(get_status_and_message, test_yaml):
    Path("production.csv").write_text("ref,qty,price,day\n")
    assert get_status_and_message(test_yaml)[0] == "error"


def test_a_fixture_file_is_read_with_the_sources_format(get_status_and_message):
    Path("fixture.csv").write_text("ref,qty,price,day\na,3,2.5,\n")
    test_yaml = "given: { orders: { file: fixture.csv } }\nexpect: { priced: { rows: [{ total: 7.5 }] } }"
    assert get_status_and_message(test_yaml) == ("passed", "")


def test_a_composition_is_tested_through_its_ports(get_status_and_message):
    Path("scale.comp.yaml").write_text(
        """
_compose:
  name: scale
  inputs: { rows: { schema: [{ name: n, type: int }] } }
  outputs: { scaled: multiply }
  config_schema: { factor: { type: int, default: 2 } }
nodes:
  - { type: transform, name: multiply, input: rows, config: { cxl: emit m = n * $config.factor } }
"""
    )
    test_yaml = "config: { factor: 3 }\ngiven: { rows: { rows: [{ n: 2 }] } }\nexpect: { scaled: { rows: [{ m: 6 }] } }"
    assert get_status_and_message(test_yaml, target="scale.comp.yaml") == ("passed", "")


def test_the_text_format_shows_the_expected_value_and_both_rows(invoke_test_command):
    exit_code, output = invoke_test_command(
        GIVEN_YAML + "expect:\n  size.small:\n    rows:\n      - { ref: a, share: 5 }\n"
    )
    lines = [" ".join(line.split()) for line in output.splitlines()]
    assert (exit_code, lines[-1]) == (1, "Ran 1 test: 0 passed, 1 failed.")
    assert {"--> pipeline.test.yaml:8:30", '! "a" 5 | "a" 6'} <= set(lines)


def test_junit_has_a_failure_element(invoke_test_command):
    root = ElementTree.fromstring(
        invoke_test_command(GIVEN_YAML + "expect: { priced: { count: 3 } }", "--format", "junit")[1]
    )
    assert (root.get("tests"), root.get("failures")) == ("1", "1")
    assert root.find("testsuite/testcase[@name='example']/failure").get("message").startswith("Expected 3 rows")


def test_finding_no_test_exits_1(invoke_test_command):
    assert invoke_test_command(None)[0] == 1
    assert invoke_test_command(GIVEN_YAML + "expect: { priced: { count: 2 } }", "-k", "other")[0] == 1
    assert invoke_test_command(None, "-k", "EXAM")[0] == 0


@pytest.mark.parametrize(
    "expectations_yaml",
    [
        "{ size.large: &shared { rows: [{ ref: x }] }, size.small: *shared }",
        "{ size.large: &shared { count: 7 }, priced: { <<: *shared } }",
        "{ size.large: { count: &shared 7 }, priced: { count: *shared } }",
    ],
)
def test_update_does_not_edit_an_expectation_that_an_alias_repeats(invoke_test_command, expectations_yaml):
    assert invoke_test_command(f"{GIVEN_YAML}expect: {expectations_yaml}\n", "--update")[0] == 1
    assert expectations_yaml in Path("pipeline.test.yaml").read_text()


@pytest.mark.parametrize(
    ("price_yaml", "expected_text"),
    [("", "0.00"), ("price: 1.5", "1.50"), ("price: 1.500", "1.50"), ("price: 1.005", None)],
)
def test_a_given_decimal_has_the_scale_of_its_source(get_status_and_message, price_yaml, expected_text):
    Path("pipeline.yaml").write_text(PIPELINE_YAML.replace("type: decimal", "type: decimal, scale: 2"))
    status, message = get_status_and_message(
        f"given: {{ orders: {{ rows: [{{ {price_yaml} }}] }} }}\n"
        f"expect: {{ orders: {{ assert: price.to_string() == '{expected_text}' }} }}"
    )
    assert status == "passed" if expected_text else "its source rejects `1.005`" in message


def test_update_edits_only_what_differs(invoke_test_command):
    test_yaml = """\
expect:
  priced:
    rows:
      - { ref: a,   total: 9 }  # stays
  size.large:
    count: 7  # also stays
    rows:
      - ref: b
        day: 2000-01-01
      - { ref: gone, day: null }
  report: { rows: [] }
"""
    assert invoke_test_command(GIVEN_YAML + test_yaml, "--update")[0] == 0
    assert (
        dedent(Path("pipeline.test.yaml").read_text().split(GIVEN_YAML)[1])
        == """\
expect:
  priced:
    rows:
      - { ref: a,   total: 2.20 }  # stays
      - { ref: b, total: 0 }
  size.large:
    count: 1  # also stays
    rows:
      - ref: b
        day: '2026-01-31'
  report: { rows: [{ id: a }] }
"""
    )


def test_a_secret_is_neither_shown_nor_written(invoke_test_command, monkeypatch):
    monkeypatch.setenv("LABEL", "hunter2")
    test_yaml = "expect: { size.small: { rows: [{ label: x }], assert: ['qty < 0'] }, size.large: { rows: [] } }"
    exit_code, output = invoke_test_command(GIVEN_YAML + test_yaml, "--update")
    assert (exit_code, "***" in output) == (1, True)
    assert "hunter2" not in (output + Path("pipeline.test.yaml").read_text()).lower()


def test_the_examples_pass(invoke_test_command):
    assert invoke_test_command(None, str(EXAMPLES_DIRECTORY))[0] == 0


@pytest.mark.parametrize("expectation_yaml", ["kept: { rows: [{ ref: b }] }", "totals: { rows: [{ total: 1 }] }"])
def test_a_failure_on_another_branch_rejects_its_correlation_group(get_status_and_message, expectation_yaml):
    pipeline_yaml = pipeline(
        source("orders", "correlation_key: ref", "{name: ref, type: string}, {name: qty, type: int}"),
        sink("orders", "kept"),
        node("aggregate", "totals", "orders", "group_by: [], cxl: 'emit total = count(*)'"),
        sink("totals", "report"),
        transform("priced", "orders", "emit share = 12 / qty"),
        sink("priced"),
        top_level_yaml="error_handling: {strategy: continue, dlq: {path: dead.csv}}",
    )
    Path("pipeline.yaml").write_text(pipeline_yaml)
    given_yaml = "given: { orders: { rows: [{ ref: a, qty: 0 }, { ref: b, qty: 2 }] } }"
    test_yaml = f"{given_yaml}\nexpect: {{ {expectation_yaml} }}\ndead_letters: [{{ node: priced }}]"
    assert get_status_and_message(test_yaml) == ("passed", "")


@pytest.mark.parametrize(
    ("ref", "exit_code", "expected_text"), [("é", 0, "1 passed"), ("ł", 1, "cannot represent `ł`")]
)
def test_given_text_is_encoded_as_the_source_reads_it(invoke_test_command, ref, exit_code, expected_text):
    Path("pipeline.yaml").write_text(
        PIPELINE_YAML.replace("production.csv", "production.csv\n      options: { encoding: iso-8859-1 }")
    )
    escaped_ref = json.dumps(ref)[1:-1]
    actual_exit_code, output = invoke_test_command(
        f'given: {{ orders: {{ text: "ref,qty,price,day\\n{escaped_ref},1,1," }} }}\n'
        f'expect: {{ orders: {{ rows: [{{ ref: "{escaped_ref}" }}] }} }}\n'
    )
    assert actual_exit_code == exit_code and expected_text in output


@pytest.mark.parametrize(
    ("grouping_yaml", "expectation_yaml", "expected_status"),
    [
        ("", "copy: { count: 1 }", "passed"),
        ("correlation_key: ref", "orders: { count: 1 }", "passed"),
        ("correlation_key: ref", "copy: { count: 1 }", "failed"),
        ("correlation_key: ref", "totals: { rows: [{ n: 1 }] }", "failed"),
        ("dlq_granularity: document", "copy: { count: 1 }", "failed"),
    ],
)
def test_a_failure_in_another_branch_rejects_its_group(
    get_status_and_message, grouping_yaml, expectation_yaml, expected_status
):
    branches_yaml = """
  - { type: aggregate, name: totals, input: orders, config: { group_by: [], cxl: "emit n = count(*)" } }
  - { type: sink, name: sums, input: totals, config: { name: sums, type: csv, path: sums.csv } }
  - { type: sink, name: copy, input: orders, config: { name: copy, type: csv, path: copy.csv } }
"""
    Path("pipeline.yaml").write_text(
        PIPELINE_YAML.replace("path: production.csv", f"path: production.csv\n      {grouping_yaml}") + branches_yaml
    )
    test_yaml = "given: { orders: { rows: [{ ref: a, qty: 0 }] } }\n" + f"expect: {{ {expectation_yaml} }}"
    status, message = get_status_and_message(test_yaml)
    assert status == expected_status, message
