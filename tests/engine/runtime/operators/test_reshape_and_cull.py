"""Reshape and cull."""

import pytest

from tests.support.runs import CONTINUE_ON_ERROR, node, sink, source, transform

FEES_SOURCE = source("fees", "who:string fee:int?", "bo,3 al,9 bo, cy,0 al,1 bo,7")


def make_reshape_and_sink(*rules, **config):
    return node("reshape", "fixed", "fees", partition_by=["who"], rules=list(rules), **config), sink("fixed")


def make_reshape_rule(name, when, mutation_cxl_by_column=None, synthesis_cxl_by_column=None):
    mutate = {"mutate": {"set": mutation_cxl_by_column}} if mutation_cxl_by_column else {}
    synthesize = (
        {"synthesize": {"copy_from": "trigger", "overrides": synthesis_cxl_by_column}}
        if synthesis_cxl_by_column
        else {}
    )
    return {"name": name, "when": f"{when} ?? false", **mutate, **synthesize}


def make_cull_and_sinks(drop_condition, input_name="fees", **config):
    rules = [{"name": "rule", "drop_group_when": drop_condition}]
    cull_node = node(
        "cull", "screen", input_name, **{"partition_by": ["who"], "removed_to": "held", "rules": rules, **config}
    )
    return cull_node, sink("screen"), sink("screen.held", "held")


def test_new_rows_follow_their_group_by_rule_and_then_by_trigger(run):
    rules = (
        make_reshape_rule("halve", "fee > 2", {"fee": "fee / 2"}, {"fee": "-fee"}),
        make_reshape_rule("mark", "fee > 5", synthesis_cxl_by_column={"fee": "100"}),
    )
    result = run(FEES_SOURCE, *make_reshape_and_sink(*rules, order_by=[{"field": "fee", "order": "desc"}]))
    assert result.get_rows_text() == "bo,3 bo,1 bo, bo,-7 bo,-3 bo,100 al,4 al,1 al,-9 al,100 cy,0"


def test_a_conflict_makes_dead_letters_of_its_whole_group(run):
    rules = make_reshape_rule("one", "fee > 5", {"fee": "1"}), make_reshape_rule("two", "fee > 8", {"fee": "2"})
    result = run(FEES_SOURCE, *make_reshape_and_sink(*rules), error_handling={"dlq": CONTINUE_ON_ERROR["dlq"]})
    assert result.get_rows_text() == "bo,3 bo, bo,1 cy,0"
    assert sorted(result.get_dead_letters("fee", "stage", "trigger")) == [
        ("1", "reshape:fixed", "false"),
        ("9", "reshape:fixed:one+two", "true"),
    ]


def test_a_failing_rule_is_an_error_in_cxl(run):
    nodes = FEES_SOURCE, *make_reshape_and_sink(make_reshape_rule("share", "fee < 2", {"fee": "6 / fee"}))
    assert run(*nodes).exit_code_span_text_and_row_number == (3, "6 / fee", 4)
    assert run(*nodes, error_handling=CONTINUE_ON_ERROR).get_rows_text() == "bo,3 bo, bo,7 al,9 al,6"


def test_cull_routes_whole_groups_to_removed_to(run):
    result = run(FEES_SOURCE, *make_cull_and_sinks("min(fee) < 2", order_by=[{"field": "fee", "null_order": "first"}]))
    assert (result.get_rows_text(), result.get_rows_text("held")) == ("bo, bo,3 bo,7", "al,1 al,9 cy,0")


def test_a_rule_that_fails_on_a_group_fails_each_of_its_rows(run):
    result = run(FEES_SOURCE, *make_cull_and_sinks("1 / (count(*) - 2) > 0"), error_handling=CONTINUE_ON_ERROR)
    assert (result.get_rows_text(), result.get_rows_text("held"), result.get_dead_letters("fee")) == (
        "cy,0",
        "bo,3 bo, bo,7",
        [("9",), ("1",)],
    )


def test_cull_removes_a_group_that_spans_many_batches(run):
    rows = [("big" if n % 10 else f"k{n}", n) for n in range(100)]
    result = run(
        source("fees", "who:string fee:int", " ".join(f"{who},{n}" for who, n in rows)),
        *make_cull_and_sinks("count(*) == 90"),
    )
    assert result.get_rows_text("held").split() == [f"big,{n}" for who, n in rows if who == "big"]


@pytest.mark.parametrize("name", ["*", "^a$"])
def test_a_key_may_be_named_like_a_polars_selector(run, name):
    rules = [{"name": "double", "when": "true", "mutate": {"set": {"n": "n * 2"}}}]
    reshape_node = node("reshape", "work", "rows", partition_by=[name], rules=rules)
    assert (
        run(source("rows", f"{name}:string n:int", "a,1 b,2 a,3"), reshape_node, sink("work")).get_rows_text()
        == "a,2 a,6 b,4"
    )


def test_a_reshape_groups_empty_text_with_null_in_a_column_of_mixed_kinds(run):
    key_transform = transform("keyed", "fees", 'emit key = ["", 1, null][fee]')
    rules = [make_reshape_rule("never", "fee > 5", {"fee": "0"})]
    result = run(
        source("fees", "fee:int", "0 1 2"),
        key_transform,
        node("reshape", "fixed", "keyed", partition_by=["key"], rules=rules),
        sink("fixed", exclude=["key"]),
    )
    assert result.get_rows_text() == "0 2 1"
