import pytest
import yaml

from clinker_engine.base.span import apply_edits
from tests.support.pipelines import analyze_text, get_errors, get_warnings, node, pipeline, sink, source, transform

STOCK_SOURCE = source("stock", columns_yaml="{name: id, type: string}, {name: left, type: int}")


def format_output_columns(*nodes):
    analysis = analyze_text(pipeline(source(), STOCK_SOURCE, *nodes))
    assert analysis.is_valid, analysis.diagnostics
    edge = next(iter(analysis.graph.checked_nodes[-1].outputs.values()))
    return ", ".join(f"{column.name}: {column.type}" for column in edge.schema)


def make_aggregate(config_entries_yaml, input_name="orders"):
    return node("aggregate", "x", input_name, f"cxl: emit n = count(*), {config_entries_yaml}")


def make_combine(
    where="o.id == s.id", config_entries_yaml="cxl: emit n = s.left", input_entries_yaml="o: orders, s: stock"
):
    return node(
        "combine", "x", f"{{{input_entries_yaml}}}", f"where: {where}, propagate_ck: driver, {config_entries_yaml}"
    )


def make_reshape(rule_yaml):
    return node("reshape", "x", "orders", f"partition_by: [id], rules: [{{name: r, when: qty > 1, {rule_yaml}}}]")


def make_logging_transform(event_yaml, name="x"):
    return transform(name, "orders", extra_entries_yaml=f"log: [{{name: e, level: info, message: m, {event_yaml}}}]")


def make_declaring_transform(scope, extra_entries_yaml="", name="w", input_name="orders"):
    return transform(
        name,
        input_name,
        f"emit ${scope}.v = qty",
        f"declares: [{{name: v, scope: {scope}, type: int}}], {extra_entries_yaml}",
    )


@pytest.mark.parametrize(
    ("node_yaml", "expected"),
    [
        (transform("x", "orders", "emit n = 1.5 emit id = qty"), "id: int, qty: int, day: date, n: float"),
        (make_aggregate("group_by: [day, id]"), "day: date, id: string, n: int"),
        (make_combine(), "n: int"),
        (make_combine("(o.qty + null > s.left) ?? false"), "n: int"),
        (make_combine("o.id == s.id and qty > left"), "n: int"),
        (make_combine(config_entries_yaml="cxl: '', match: collect, drive: s"), "id: string, left: int, o: array"),
        (make_reshape("mutate: {set: {qty: '1.5'}}"), "id: string, qty: int, day: date"),
        (node("merge", "x", "[stock, stock]", ""), "id: string, left: int"),
    ],
)
def test_each_node_type_has_the_expected_output_columns(node_yaml, expected):
    assert format_output_columns(node_yaml) == expected


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ([make_aggregate("group_by: [dya]"), transform("y", "x", "emit a = day")], ("E203", "dya")),
        ([make_aggregate("group_by: id")], ("invalid-value", "id")),
        ([make_aggregate("group_by: [id], strategy: streaming")], ("unsorted-input", "streaming")),
        ([make_aggregate("group_by: [], time_window: {session: {gap: 5m}}")], ("E156", "time_window")),
        ([node("merge", "x", "[orders, stock]", "")], ("E314", "stock")),
        ([source("b", "on_unmapped: {mode: drop}"), node("merge", "x", "[orders, b]", "")], ("E315", "b")),
        ([make_combine(input_entries_yaml="o: orders")], ("E300", "input")),
        ([make_combine(input_entries_yaml="o: orders, $s: stock")], ("E301", "$s")),
        ([make_combine("o.qty > 1")], ("E305", "o.qty > 1")),
        ([make_combine(input_entries_yaml="o: orders, s: stock, t: stock")], ("E305", "o.id == s.id")),
        ([transform("x", "orders", "emit a = $window.count()", "analytic_window: ")], ("misplaced-cxl", "$window")),
        ([make_combine("o.qty == left")], ("E305", "left")),
        ([make_combine("o.qty > s.left ?? true")], ("E305", "o.qty > s.left ?? true")),
        ([make_combine("o.id < s.id ?? false")], ("E327", "o.id < s.id")),
        (
            [transform("x", "orders", "emit a = $window.count()", "analytic_windo: {}")],
            ("unknown-key", "analytic_windo"),
        ),
        (
            [make_declaring_transform("pipeline", "phase: inti"), transform("x", "orders", "emit a = $pipeline.v")],
            ("invalid-value", "inti"),
        ),
        ([transform("x", "orders", "emit a = nope.round(2) * qty.to_decimal()")], ("E203", "nope")),
        (
            [node("aggregate", "x", "orders", "group_by: [], cxl: let n = sum(qty) emit a = n")],
            ("misplaced-cxl", "sum"),
        ),
        (
            [source("b", "split_values: [{json: true}]", "{name: a, type: int, multiple: true}")],
            ("missing-key", "json"),
        ),
        ([make_combine("o.id < s.id")], ("E327", "o.id < s.id")),
        ([make_combine("o.qty.abs() < s.left.to_float()")], ("E327", "o.qty.abs() < s.left.to_float()")),
        ([make_combine(config_entries_yaml="cxl: emit n = 1, drive: stock")], ("E306", "stock")),
        ([make_combine(config_entries_yaml="cxl: ''")], ("E309", "cxl")),
        ([make_combine(config_entries_yaml="cxl: emit n = 1, match: collect")], ("E311", "cxl")),
        ([make_reshape("mutate: {set: {id: id}}")], ("reshape-rule", "id")),
        ([make_reshape("mutate: {set: {new: qty}}")], ("E203", "new")),
        ([make_reshape("synthesize: {copy_from: none, overrides: {id: id}}")], ("reshape-rule", "none")),
        ([node("cull", "x", "orders", "partition_by: [], removed_to: r, rules: []")], ("invalid-value", "rules")),
        ([transform("x", "orders", extra_entries_yaml="analytic_window: {group_by: [nope]}")], ("E150b", "nope")),
        (
            [transform("x", "orders", extra_entries_yaml="validations: [{check: not_empty}]")],
            ("missing-key", "not_empty"),
        ),
        (
            [transform("x", "orders", extra_entries_yaml="analytic_window: {group_by: [id], on: id}")],
            ("cross-source-window", "on"),
        ),
        (
            [transform("x", "orders", extra_entries_yaml="analytic_window: {group_by: [left], source: stock}")],
            ("cross-source-window", "source"),
        ),
        ([sink("orders") + ", field_roles: {id: key}"], ("invalid-value", "key")),
        ([source("b") + ", field_roles: {id: identifier}"], ("unknown-key", "field_roles")),
        ([make_logging_transform("when: per_record")], ("missing-key", "per_record")),
        ([make_logging_transform("when: on_error, every: 2")], ("invalid-value", "every")),
        ([make_logging_transform("when: on_error, fields: [nope]")], ("E374", "nope")),
        ([make_logging_transform("when: per_record, every: 1, condition: qty > 1 qty < 5")], ("E373", "qty < 5")),
        (
            [
                make_logging_transform("when: on_error, fields: [id]"),
                make_logging_transform("when: on_error", name="y"),
            ],
            ("E375", "e"),
        ),
        (
            [make_declaring_transform("record"), make_declaring_transform("record", name="y", input_name="w")],
            ("duplicate-variable", "v"),
        ),
        (
            [make_declaring_transform("pipeline"), transform("x", "orders", "emit a = $pipeline.v")],
            ("E171", "$pipeline.v"),
        ),
        ([make_declaring_transform("pipeline", "phase: init"), sink("w")], ("E164", "w")),
        (
            [make_declaring_transform("pipeline"), transform("x", "w", "emit a = $pipeline.v", "phase: init")],
            ("E175", "$pipeline.v"),
        ),
        (
            [
                make_declaring_transform("source"),
                node("merge", "m", "[w, orders]", ""),
                transform("x", "m", "emit a = $source.v"),
            ],
            ("E172", "$source.v"),
        ),
    ],
)
def test_one_mistake_gives_one_error_at_its_token(nodes, expected):
    assert get_errors(pipeline(source(), STOCK_SOURCE, *nodes)) == [expected]


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected"),
    [
        ("declares:", "declare:", ("unknown-key", "declare")),
        ("type: transform", "type: transfrom", ("invalid-value", "transfrom")),
        ("cxl:", "clx:", ("unknown-key", "clx")),
    ],
)
def test_an_error_in_a_declaring_transform_causes_none_in_a_reader(old_text, new_text, expected):
    declaring_transform = make_declaring_transform("pipeline").replace(old_text, new_text)
    assert get_errors(pipeline(source(), declaring_transform, transform("x", "w", "emit a = $pipeline.v"))) == [
        expected
    ]


def test_sorted_input_stays_sorted_until_a_sort_column_is_emitted():
    def get_errors_with_transform(cxl):
        streaming_aggregate = make_aggregate("group_by: [id], strategy: streaming", input_name="t")
        return get_errors(
            pipeline(
                source(extra_entries_yaml="sort_order: [{field: id}]"),
                transform("t", "orders", cxl),
                streaming_aggregate,
            )
        )

    assert get_errors_with_transform("emit qty = 1") == []
    assert get_errors_with_transform("emit id = id.upper()") == [("unsorted-input", "streaming")]


@pytest.mark.parametrize(("mode", "expected"), [("exclusive", [("unreachable", "huge")]), ("inclusive", [])])
def test_a_branch_that_an_earlier_one_covers_is_unreachable_only_if_exclusive(mode, expected):
    route = node("route", "r", "orders", f"mode: {mode}, conditions: {{big: qty > 9, huge: qty > 99}}, default: rest")
    assert (
        get_warnings(pipeline(source(), route, *(sink(f"r.{name}", name) for name in ("big", "huge", "rest"))))
        == expected
    )


@pytest.mark.parametrize(
    ("declaration_yaml", "is_valid"),
    [
        ("type: float, default: 1", True),
        ("type: bool, default: yes", True),
        ("type: date, default: 2026-01-31", True),
        ("type: datetime, default: 2026-01-31T08:00:00Z", True),
        ("type: int", True),
        ("type: string, default: 1", False),
        ("type: int, default: '1'", False),
        ("type: int, default: 9223372036854775808", False),
        ("type: date, default: 2026-02-30", False),
        ("type: date_time", False),
        ("type: int, default: [1]", False),
    ],
)
def test_a_variable_default_has_its_yaml_type(declaration_yaml, is_valid):
    assert len(get_errors(pipeline(source(), settings_yaml=f"vars: {{v: {{{declaration_yaml}}}}}"))) == (not is_valid)


@pytest.mark.parametrize(
    ("node_yaml", "expected_span_texts"),
    [
        (node("aggregate", "x", "orders", "group_by: [], cxl: emit n = 1 + avg(qty).round()"), ["avg(qty).round()"]),
        (node("aggregate", "x", "orders", "group_by: [], cxl: emit n = sum(id.length())"), []),
        (make_combine("o.qty == s.left.to_float()"), ["o.qty == s.left.to_float()"]),
        (make_combine("o.qty < s.left and s.left != 0"), []),
        (make_combine("o.id == s.id and o.qty < s.left and s.left != 0"), []),
        (make_reshape("mutate: {set: {qty: null, day: 'null'}}"), ["null"]),
        (
            transform("x", "orders", extra_entries_yaml="declares: [{name: v, scope: record, type: int, default: 1}]"),
            [],
        ),
        (
            transform(
                "x",
                "orders",
                extra_entries_yaml="declares: [{name: v, scope: record, type: date, default: 2026-01-31}]",
            ),
            ["default"],
        ),
        (transform("x", "orders", extra_entries_yaml="validations: [{check: qty > 1, severity: warn}]"), []),
    ],
)
def test_differences_from_upstream_are_marked(node_yaml, expected_span_texts):
    warnings = get_warnings(pipeline(source(), STOCK_SOURCE, node_yaml, sink("x")))
    assert [span_text for code, span_text in warnings if code == "not-portable"] == expected_span_texts


def test_a_memory_limit_may_have_any_usual_unit():
    text = pipeline(source(), sink("orders"), settings_yaml="memory: {limit: 1.5GB}")
    assert analyze_text(text).plan.settings.memory.limit == 1536 * 1024**2
    assert get_warnings(text) == [("not-portable", "1.5GB")]


@pytest.mark.parametrize(
    ("last_node", "expected_emitted_columns"),
    [
        (node("route", "x", "t", "conditions: {}, default: rest"), ("a",)),
        (node("merge", "x", "[t]", ""), None),
        (node("reshape", "x", "t", "partition_by: [id], rules: []"), None),
        (
            node("cull", "x", "t", "partition_by: [id], removed_to: r, rules: [{name: r, drop_group_when: 'true'}]"),
            None,
        ),
    ],
)
def test_only_a_route_preserves_emitted_columns(last_node, expected_emitted_columns):
    checked_node = analyze_text(
        pipeline(source(), transform("t", "orders", "emit a = 1"), last_node)
    ).graph.checked_nodes[-1]
    assert {edge.emitted_columns for edge in checked_node.outputs.values()} == {expected_emitted_columns}


def test_named_correlation_keys_are_added_to_those_of_the_driver():
    combine_node = make_combine(input_entries_yaml="o: orders, s: b", config_entries_yaml="cxl: emit n = 1").replace(
        "driver", "{named: [qty]}"
    )
    text = pipeline(
        source(extra_entries_yaml="correlation_key: id"), source("b", "correlation_key: [qty, day]"), combine_node
    )
    assert analyze_text(text).graph.checked_nodes[-1].outputs[""].correlation_keys == ("id", "qty")


@pytest.mark.parametrize("is_block_style", [False, True])
@pytest.mark.parametrize(
    "sorting_node",
    [
        transform(
            "x",
            "orders",
            extra_entries_yaml="analytic_window: {group_by: [], sort_by: [{field: qty, null_order: drop}]}",
        ),
        node("reshape", "x", "orders", "partition_by: [], rules: [], order_by: [id, {field: qty, null_order: drop}]"),
    ],
)
def test_the_fix_for_null_order_drop_adds_a_filter(sorting_node, is_block_style):
    text = pipeline(source(), sorting_node, sink("x"))
    if is_block_style:
        text = yaml.safe_dump(yaml.safe_load(text))
    [diagnostic] = analyze_text(text).diagnostics
    assert (diagnostic.rule.code, diagnostic.span.text) == ("null-order-drop", "drop")
    fixed_text = apply_edits(text, diagnostic.fixes[0].edits)
    assert get_warnings(fixed_text) == []
    _, filter_node, fixed_node, _ = yaml.safe_load(fixed_text)["nodes"]
    assert (filter_node["input"], filter_node["config"]) == ("orders", {"cxl": "filter not qty.is_null()"})
    assert fixed_node["input"] == filter_node["name"]


@pytest.mark.parametrize(("other_input", "expected"), [("tagged", True), ("plain", False)])
def test_a_merged_column_is_multiple_only_if_multiple_in_every_input(other_input, expected):
    multi_value_source = source("tagged", "split_values: [tags]", "{name: tags, type: string, multiple: true}")
    plain_source = source("plain", columns_yaml="{name: tags, type: string}")
    graph = analyze_text(
        pipeline(multi_value_source, plain_source, node("merge", "x", f"[tagged, {other_input}]", ""))
    ).graph
    assert graph.checked_node_by_name["x"].outputs[""].schema.get("tags").multiple is expected


def test_no_column_is_multiple_after_a_collecting_combine():
    multi_value_source = source(
        "orders", "split_values: [tags]", "{name: id, type: string}, {name: tags, type: string, multiple: true}"
    )
    graph = analyze_text(
        pipeline(multi_value_source, STOCK_SOURCE, make_combine(config_entries_yaml="cxl: '', match: collect"))
    ).graph
    assert [column.multiple for column in graph.checked_node_by_name["x"].outputs[""].schema] == [False] * 3
