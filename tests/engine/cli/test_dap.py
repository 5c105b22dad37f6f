"""`clinker-dap`, through its protocol."""

import pytest

from tests.support.dap import DapClient, run_adapter_process

PIPELINE_YAML = """\
pipeline:
  name: shop
  rules_path: rules
  vars:
    limit: { type: int, default: 100 }
error_handling:
  strategy: continue
  dlq: { path: rejects.csv }
nodes:
  - type: source
    name: orders
    config:
      name: orders
      type: csv
      path: orders.csv
      schema:
        - { name: id, type: int }
        - { name: qty, type: int }
        - { name: tags, type: string }
  - type: source
    name: labels
    config:
      name: labels
      type: csv
      path: labels.csv
      schema: [{ name: key, type: int }, { name: label, type: string }]
  - type: transform
    name: priced
    input: orders
    config:
      cxl: |
        use money
        let net = qty * 10
        filter qty != 5
        emit total = money.add_tax(net)
        emit share = 100 / qty
  - type: composition
    name: tagged
    input: priced
    use: tags.comp.yaml
    inputs: { rows: priced }
  - type: combine
    name: joined
    input: { o: tagged, l: labels }
    config:
      where: o.id == l.key
      propagate_ck: driver
      cxl: |
        emit id = o.id
        emit text = l.label
  - type: route
    name: split
    input: joined
    config:
      conditions:
        small: id < $vars.limit
      default: large
  - type: aggregate
    name: counted
    input: split.small
    config:
      group_by: [text]
      cxl: emit rows = count(*)
  - type: sink
    name: out
    input: counted
    config: { name: out, type: csv, path: out.csv }
"""
COMPOSITION_YAML = """\
_compose:
  name: tags
  inputs:
    rows:
      schema: [{ name: id, type: int }, { name: tags, type: string }]
  outputs: { out: spread }
nodes:
  - type: transform
    name: spread
    input: rows
    config:
      cxl: |
        emit each tag in tags.split(";") {
          let loud = tag.upper()
          emit name = loud
        }
"""


@pytest.fixture
def project_directory(tmp_path):
    order_lines = ["1,2,a;b", "2,5,c", *(f"{number},1,d" for number in range(3, 300)), "300,0,e", "301,7,f;g"]
    (tmp_path / "rules").mkdir()
    for name, text in {
        "pipeline.yaml": PIPELINE_YAML,
        "tags.comp.yaml": COMPOSITION_YAML,
        "rules/money.cxl": "fn add_tax(amount) = amount + amount / 5\n",
        "orders.csv": "\n".join(["id,qty,tags", *order_lines]) + "\n",
        "labels.csv": "key,label\n1,first\n301,last\n",
    }.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def launch_adapter(project_directory, program="pipeline.yaml", **arguments):
    client = DapClient()
    assert client.get_response_body("initialize")["supportsStepBack"]
    client.get_response_body("launch", program=str(project_directory / program), **arguments)
    assert client.events[-1]["event"] == "initialized"
    return client


def test_steps_over_functions_and_compositions(project_directory):
    client = launch_adapter(project_directory, where="id == 1")
    assert client.run_until_stop("configurationDone") == ("entry", "orders")
    assert [stop[1] for stop in iter(lambda: client.run_until_stop("next"), None)] == [
        "priced", "let net = qty * 10", "filter qty != 5", "emit total = money.add_tax(net)", "emit share = 100 / qty",
        "tagged", "joined", *["emit id = o.id", "emit text = l.label"] * 2, "split", *["id < $vars.limit"] * 2,
        "counted", "emit rows = count(*)", "out",
    ]  # fmt: skip


def test_conditional_breakpoint_finds_a_late_row_and_shows_its_state(project_directory):
    client = launch_adapter(project_directory)
    client.set_breakpoints(project_directory / "pipeline.yaml", ("emit share", "net == 70 and id > $vars.limit"))
    assert client.run_until_stop("configurationDone") == ("breakpoint", "emit share = 100 / qty")
    assert client.get_stack()[0]["name"] == "priced (orders row 301)"
    variables_by_scope = client.get_variables_by_scope()
    assert variables_by_scope["Row"] == {"id": "301", "qty": "7", "tags": '"f;g"'}
    assert (variables_by_scope["Locals"], variables_by_scope["Emitted"]) == ({"net": "70"}, {"total": "84"})
    assert variables_by_scope["Variables"]["$vars.limit"] == "100"
    assert client.evaluate("money.add_tax(net + $vars.limit)") == "204"
    array_response = client.get_response_body("evaluate", expression='tags.split(";")', frameId=1)
    assert client.get_variables(array_response["variablesReference"]) == {"0": '"f"', "1": '"g"'}
    assert "division by zero" in client.send_request("evaluate", expression="net / 0")["message"]
    assert client.run_until_stop("stepBack") == ("step", "emit total = money.add_tax(net)")
    assert client.run_until_stop("continue") == ("breakpoint", "emit share = 100 / qty")
    assert client.run_until_stop("continue") is None
    assert not {"out.csv", "rejects.csv"} & {path.name for path in project_directory.iterdir()}


def test_steps_into_and_out_of_a_function(project_directory):
    client = launch_adapter(project_directory, where="id == 1")
    client.set_breakpoints(project_directory / "pipeline.yaml", "emit total")
    client.run_until_stop("configurationDone")
    assert client.run_until_stop("stepIn") == ("step", "amount + amount / 5")
    assert [frame["name"] for frame in client.get_stack()] == ["add_tax()", "priced (orders row 1)"]
    assert (client.get_variables_by_scope()["Locals"], client.get_variables_by_scope(2)["Locals"]) == (
        {"amount": "20"},
        {"net": "20"},
    )
    assert client.get_variables_by_scope()["Outcome"] == {"returns": "24"}
    assert client.run_until_stop("stepOut") == ("step", "emit share = 100 / qty")


@pytest.mark.parametrize(
    ("file_name", "breakpoint_line_text", "condition", "expected_stop_text", "watch_expression", "expected"),
    [
        ("rules/money.cxl", "fn add_tax", "amount == 70", "amount + amount / 5", "amount", "70"),
        ("tags.comp.yaml", "emit name", 'loud == "G"', "emit name = loud", "[tag, id]", '["g",301]'),
        ("pipeline.yaml", "use: tags", "id == 301", "tagged", "tags", '"f;g"'),
        ("pipeline.yaml", "where:", "o.id == 301", "joined", "l.label", '"last"'),
        ("pipeline.yaml", "emit text", 'l.label == "last"', "emit text = l.label", "o.id", "301"),
        ("pipeline.yaml", "small:", "id == 299", "id < $vars.limit", "text", "null"),
        ("pipeline.yaml", "emit rows", 'text == "first"', "emit rows = count(*)", "text", '"first"'),
        ("pipeline.yaml", "path: out.csv", "rows == 2", "out", "text", '"first"'),
    ],
)
def test_a_conditional_breakpoint_stops_at_each_kind_of_location(
    project_directory, file_name, breakpoint_line_text, condition, expected_stop_text, watch_expression, expected
):
    client = launch_adapter(project_directory)
    assert client.set_breakpoints(project_directory / file_name, (breakpoint_line_text, condition))[0]["verified"]
    assert client.run_until_stop("configurationDone") == ("breakpoint", expected_stop_text)
    assert client.evaluate(watch_expression) == expected


def test_breaks_on_a_failed_row(project_directory):
    client = launch_adapter(project_directory, stopOnEntry=False)
    client.get_response_body("setExceptionBreakpoints", filters=["failed"])
    assert client.run_until_stop("configurationDone") == ("exception", "100 / qty")
    assert client.get_response_body("exceptionInfo", threadId=1)["description"] == "100 / 0 is a division by zero."
    assert client.evaluate("id") == "300"
    assert client.run_until_stop("continue") is None


def test_continue_and_reverse_continue_cross_the_row_limit(project_directory):
    client = launch_adapter(project_directory, limit=2)
    client.set_breakpoints(project_directory / "pipeline.yaml", ("let net", "id % 60 == 0"))
    client.run_until_stop("configurationDone")
    id_values = [client.evaluate("id")]
    for command in ("continue", "continue", "continue", "reverseContinue"):
        client.run_until_stop(command)
        id_values.append(client.evaluate("id"))
    assert id_values == ["60", "120", "180", "240", "180"]


def test_a_filtered_row_ends_at_its_filter(project_directory):
    client = launch_adapter(project_directory, where="qty == 5")
    client.set_breakpoints(project_directory / "pipeline.yaml", "filter")
    client.run_until_stop("configurationDone")
    assert client.run_until_stop("next") == ("step", "filter qty != 5")
    assert client.get_stack()[0]["name"] == "priced: filtered (orders row 2)"
    assert client.run_until_stop("next") is None


def test_invalid_breakpoints_are_unverified(project_directory):
    breakpoints = launch_adapter(project_directory).set_breakpoints(
        project_directory / "pipeline.yaml", "strategy", ("let net", "qyt > 1")
    )
    assert [result["verified"] for result in breakpoints] == [False, False]
    assert "`qty`" in breakpoints[1]["message"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"program": "missing.yaml"}, "missing.yaml"),
        ({"program": "tags.comp.yaml"}, "pipelines"),
        ({"where": "qyt > 1"}, "qyt"),
        ({"node": "nowhere"}, "nowhere"),
        ({"limit": "many"}, "limit"),
    ],
)
def test_a_failed_launch_names_the_cause(project_directory, arguments, expected):
    program = str(project_directory / arguments.get("program", "pipeline.yaml"))
    assert expected in DapClient().send_request("launch", **{**arguments, "program": program})["message"]


def test_a_pause_interrupts_the_search(project_directory):
    client = launch_adapter(project_directory)
    client.set_breakpoints(project_directory / "pipeline.yaml", ("let net", "id == 301"))
    client.interrupt_event.set()
    client.get_response_body("configurationDone")
    assert client.events[-1]["body"]["reason"] == "pause"
    client.get_response_body("pause", threadId=1)
    assert client.run_until_stop("continue") == ("breakpoint", "let net = qty * 10")


def test_the_adapter_process_answers_dap_requests(project_directory):
    requests = [("initialize", {}), ("launch", {"program": str(project_directory / "pipeline.yaml")}), ("goto", {})]
    exit_code, messages = run_adapter_process([*requests, ("disconnect", {})])
    assert exit_code == 0
    assert [message.get("event") or (message["command"], message["success"]) for message in messages] == [
        ("initialize", True), ("launch", True), "initialized", ("goto", False), ("disconnect", True),
    ]  # fmt: skip


def test_no_secret_is_shown(project_directory, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cr3t")
    path = project_directory / "pipeline.yaml"
    text = PIPELINE_YAML.replace("  vars:\n", "  vars:\n    token: { type: string, default: '${TOKEN}' }\n")
    secret_cxl = 'let key = $vars.token.upper()\n        emit tags = key.concat("${TOKEN}")\n        let net'
    path.write_text(text.replace("let net", secret_cxl))
    client, responses = launch_adapter(project_directory, where="id == 1"), []
    stop = client.run_until_stop("configurationDone")
    while stop:
        responses += [
            client.get_stack(),
            client.get_variables_by_scope(),
            client.send_request("evaluate", expression="$vars.token"),
        ]
        stop = client.run_until_stop("stepIn")
    assert "s3cr3t" not in str([responses, client.events]).lower()
    assert "***" in str(responses)


TEST_FILE_YAML = """\
target: pipeline.yaml
tests:
  - name: from the source
    given: { orders: { rows: [{ id: 7, qty: 1 }, { id: 8, qty: 4 }] } }
    expect: { priced: { count: 2 } }
  - name: from a later node
    vars: { limit: 2 }
    given: { joined: { rows: [{ id: 1 }, { id: 3 }] } }
    expect: { split.large: { count: 1 } }
  - name: invalid
    expect: { missing: { count: 1 } }
"""


@pytest.mark.parametrize(
    ("test_name", "breakpoint_line_text", "condition", "expected_id_value"),
    [("from the source", "emit share", "net == 40", "8"), ("from a later node", "small: id", "id > $vars.limit", "3")],
)
def test_debugs_the_given_rows_of_a_test(
    project_directory, test_name, breakpoint_line_text, condition, expected_id_value
):
    (project_directory / "orders.csv").unlink()
    (project_directory / "shop.test.yaml").write_text(TEST_FILE_YAML)
    client = launch_adapter(project_directory, "shop.test.yaml", test=test_name)
    client.set_breakpoints(project_directory / "pipeline.yaml", (breakpoint_line_text, condition))
    assert client.run_until_stop("configurationDone")[0] == "breakpoint"
    assert client.evaluate("id") == expected_id_value
    assert client.run_until_stop("continue") is None


@pytest.mark.parametrize(("test_name", "message"), [(None, "one of: `from the source`, "), ("invalid", "`missing`")])
def test_launch_needs_one_valid_test(project_directory, test_name, message):
    (project_directory / "shop.test.yaml").write_text(TEST_FILE_YAML)
    assert (
        message
        in DapClient().send_request("launch", program=str(project_directory / "shop.test.yaml"), test=test_name)[
            "message"
        ]
    )


def test_debugs_the_test_of_a_composition(project_directory):
    (project_directory / "tags.test.yaml").write_text(
        "target: tags.comp.yaml\ntests:\n"
        "  - { name: one, given: { rows: { rows: [{ tags: x }] } }, expect: { out: { count: 1 } } }\n"
    )
    client = launch_adapter(project_directory, "tags.test.yaml")
    client.set_breakpoints(project_directory / "tags.comp.yaml", "emit name")
    assert client.run_until_stop("configurationDone") == ("breakpoint", "emit name = loud")
    assert client.evaluate("loud") == '"X"'


def test_a_condition_on_a_variable_that_the_node_does_not_use_stops(project_directory):
    client = launch_adapter(project_directory)
    client.set_breakpoints(project_directory / "pipeline.yaml", ("emit share", 'id == 301 and $source.file != "x"'))
    assert client.run_until_stop("configurationDone") == ("breakpoint", "emit share = 100 / qty")
    assert client.evaluate("id") == "301"
    assert "`$source.file` was not recorded" in str(client.events)
