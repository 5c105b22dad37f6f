import pytest

from clinker_engine.analysis.analyze import analyze
from clinker_engine.base.span import apply_edits
from clinker_engine.base.workspace import WorkspaceOptions
from tests.support.pipelines import (
    PIPELINE_PATH,
    analyze_text,
    get_errors,
    get_warnings,
    node,
    pipeline,
    sink,
    source,
    transform,
)

ROUTE_NODE = node("route", "split", "orders", "conditions: {big: qty > 9}, default: small")


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ([sink("ordrs")], ("E004", "ordrs")),
        ([transform("a", "a")], ("E002", "a")),
        ([transform("a", "c"), transform("b", "a"), transform("c", "b"), sink("c")], ("E003", "a")),
        ([sink("orders", name="orders")], ("E001", "orders")),
        ([transform("a.b", "orders"), sink("a.b")], ("E010", "a.b")),
        ([ROUTE_NODE, sink("split")], ("missing-branch", "split")),
        ([ROUTE_NODE, sink("split.bog")], ("unknown-branch", "bog")),
        ([ROUTE_NODE, sink("splat.big")], ("E004", "splat")),
        ([sink("orders.")], ("unknown-branch", ".")),
        ([ROUTE_NODE, sink("split.")], ("missing-branch", "split.")),
        ([sink("${upstream}")], ("unset-variable", "${upstream}")),
        ([sink("orders.big")], ("unknown-branch", "big")),
        ([sink("orders"), sink("out", name="again")], ("reads-sink", "out")),
        (["type: transfrom, name: a, input: orders, config: {}", sink("a")], ("invalid-value", "transfrom")),
        (["type: transform, name: a, inptu: orders, config: {cxl: emit b = c}", sink("a")], ("unknown-key", "inptu")),
        (["type: transform, name: a, input: orders", transform("b", "a", "emit c = d")], ("missing-key", "type")),
        (["type: transform, input: orders, config: {cxl: ''}", sink("a")], ("missing-key", "type")),
        ([node("route", "split", "orders", "conditions: {}"), sink("split.rest")], ("missing-key", "config")),
    ],
)
def test_one_mistake_gives_one_error_at_its_token(nodes, expected):
    assert get_errors(pipeline(source(), *nodes)) == [expected]


def test_all_mistakes_are_reported_at_once():
    text = pipeline(
        source(columns_yaml="{name: id, type: dollars}, {name: qty, type: int}"),
        transform("a", "orders", "emit b = qty.upper()"),
        sink("nowhere"),
    )
    assert [code for code, _ in get_errors(text)] == ["invalid-value", "E200", "E004"]


def test_types_propagate_whatever_the_order_of_the_nodes():
    text = pipeline(transform("b", "a", "emit c = n.upper()"), transform("a", "orders", "emit n = qty + 1"), source())
    assert get_errors(text) == [("E200", "upper")]


def test_nodes_may_be_listed_in_any_order():
    assert get_warnings(pipeline(sink("a"), transform("a", "orders"), source())) == []


def test_a_node_named_like_a_branch_reads_it_by_the_bare_name_of_the_route():
    text = pipeline(source(), ROUTE_NODE, sink("split", "big"), transform("small", "split"), sink("small"))
    assert get_warnings(text) == []
    inputs_by_stage = {stage.name: list(map(str, stage.inputs)) for stage in analyze_text(text).plan.stages}
    assert (inputs_by_stage["big"], inputs_by_stage["small"]) == (["split.big"], ["split.small"])


def test_a_chain_longer_than_the_recursion_limit_is_checked():
    chain = [transform(f"n{index + 1}", f"n{index}") for index in range(1500)]
    assert get_errors(pipeline(*reversed(chain), source("n0"))) == []


@pytest.mark.parametrize(
    ("wrong_input", "expected_input"), [("ordrs", "orders"), ("split.bigg", "split.big"), ("split", "split.big")]
)
def test_the_first_fix_gives_the_expected_input(wrong_input, expected_input):
    text = pipeline(source(), ROUTE_NODE, sink(wrong_input))
    (diagnostic,) = analyze_text(text).diagnostics
    assert apply_edits(text, list(diagnostic.fixes[0].edits)) == pipeline(source(), ROUTE_NODE, sink(expected_input))


def test_a_pipeline_needs_a_source():
    assert get_errors("pipeline: {name: a}\nnodes: []\n") == [("no-source", "nodes")]


@pytest.mark.parametrize("text", ["", "# nothing\n", "just text", "[1]"])
def test_a_file_that_is_no_mapping_is_one_error(text):
    assert len(get_errors(text)) == 1


def test_only_the_last_unread_node_is_reported():
    text = pipeline(source(), ROUTE_NODE, transform("a", "split.big"), transform("b", "a"))
    assert get_warnings(text) == [("unread-branch", "small"), ("unread-node", "b")]


def test_a_comment_on_or_above_the_line_silences_a_warning_but_no_error():
    text = pipeline(source(), ROUTE_NODE, sink("split.big"))
    comment = "# clinker: ignore[E004, unread-branch]"
    assert get_warnings(text.replace("small}}", f"small}}}} {comment}")) == []
    assert get_warnings(text.replace("  - {type: route", f"  {comment}\n  - {{type: route")) == []
    assert get_errors(pipeline(source(), sink("nowhere")).rstrip() + f" {comment}") == [("E004", "nowhere")]


def test_an_unread_variable_is_a_warning():
    settings = "vars: {used: {type: int}, spare: {type: int}}"
    text = pipeline(source(), transform("a", "orders", "emit b = $vars.used"), sink("a"), settings_yaml=settings)
    assert get_warnings(text) == [("unused-variable", "spare")]


@pytest.mark.parametrize(("dlq", "warning_count"), [("", 1), ("dlq: {}", 1), ("dlq: {path: bad.csv}", 0)])
def test_continue_needs_a_file_for_dead_letters(dlq, warning_count):
    text = pipeline(source(), sink("orders"), top_level_yaml=f"error_handling: {{strategy: continue, {dlq}}}")
    assert get_warnings(text) == [("no-dead-letter-file", "continue")] * warning_count


def test_portability_warnings_can_be_turned_off():
    text = pipeline(source(), transform("a", "orders", extra_entries_yaml="validations: [{check: qty > 0}]"), sink("a"))
    assert get_warnings(text) == [("not-portable", "validations")]
    assert get_warnings(text, WorkspaceOptions(checks_portability=False)) == []


def test_the_value_of_an_environment_variable_stays_out_of_messages():
    (diagnostic,) = analyze_text(pipeline(source(), sink("${UPSTREAM}")), UPSTREAM="top-secret").diagnostics
    assert "${UPSTREAM}" in diagnostic.message
    assert "top-secret" not in diagnostic.message


def test_an_edit_rechecks_downstream_nodes_only_if_the_columns_change():
    text = pipeline(source(), transform("a", "orders", "emit n = 1"), transform("b", "a"), sink("b"))
    first_analysis = analyze_text(text)
    workspace = first_analysis.graph.checked_nodes[0].workspace

    def get_reuse_flags_after_edit(new_text):
        workspace.set_buffer(PIPELINE_PATH, text.replace("n = 1", new_text))
        return [
            checked_node in first_analysis.graph.checked_nodes
            for checked_node in analyze(workspace, PIPELINE_PATH).graph.checked_nodes
        ]

    assert get_reuse_flags_after_edit("n = 2") == [True, False, True, True]
    assert get_reuse_flags_after_edit("n = 2.5") == [True, False, False, False]


@pytest.mark.parametrize(
    "downstream_cxl", ["emit z = n.upper()", "emit z = m.k", "emit z = [n for n in [1]]", "emit z = qty"]
)
@pytest.mark.parametrize(
    "edited_cxl", ["emit n = 1", "emit other = 1", "emit m = 1 emit n = id", "emit qty = id", "emit"]
)
def test_checks_that_are_reused_after_an_edit_upstream_equal_fresh_ones(downstream_cxl, edited_cxl):
    def build_text(cxl):
        return pipeline(source(), transform("a", "orders", cxl), transform("b", "a", downstream_cxl), sink("b"))

    def summarize_analysis(analysis):
        messages = [(diagnostic.message, diagnostic.span.start) for diagnostic in analysis.diagnostics]
        return messages, [checked_node.outputs for checked_node in analysis.graph.checked_nodes]

    for initial_cxl in ("emit n = id emit m = {k: 1}", ""):
        workspace = analyze_text(build_text(initial_cxl)).graph.checked_nodes[0].workspace
        workspace.set_buffer(PIPELINE_PATH, build_text(edited_cxl))
        assert summarize_analysis(analyze(workspace, PIPELINE_PATH)) == summarize_analysis(
            analyze_text(build_text(edited_cxl))
        )


def test_the_fix_for_a_dotted_name_updates_the_inputs_that_read_the_node():
    def create_text(transform_name, route_name):
        return pipeline(
            source(),
            transform(transform_name, "orders"),
            node("route", route_name, transform_name, "conditions: {big: qty > 9}, default: small"),
            node("merge", "all", f"[{route_name}.big, '{route_name}.small']", ""),
            sink("all"),
        )

    text = create_text("raw.orders", "by.size")
    edits = [
        edit
        for diagnostic in analyze_text(text).diagnostics
        if diagnostic.rule.code == "E010"
        for edit in diagnostic.fixes[0].edits
    ]
    assert apply_edits(text, edits) == create_text("raw_orders", "by_size")


def test_a_dotted_name_has_no_fix_if_the_new_name_is_in_use():
    (diagnostic,) = analyze_text(pipeline(source("a_b"), transform("a.b", "a_b"), sink("a.b"))).diagnostics[:1]
    assert (diagnostic.rule.code, diagnostic.fixes) == ("E010", ())
