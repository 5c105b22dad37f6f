import pytest

from clinker_engine.base.span import apply_edits
from clinker_engine.base.symbols import Role
from clinker_engine.cxl.types import INT
from clinker_engine.pipeline.edge import Port
from tests.support.cursor_fixture import PIPELINE_FILE
from tests.support.disk_workspace import DiskWorkspace
from tests.support.pipelines import node, pipeline, sink, source, transform
from tests.support.workspaces import (
    FEE_CALL_NODE,
    FEE_COMPOSITION,
    RESOURCE_FILES,
    RESOURCE_SOURCE_NODE,
    build_composition,
    build_composition_call,
)

PORT_COLUMN = "{name: qty, type: int}"
RESOURCES_SCHEMA = "resources_schema: {rates: {kind: file}}"
LOOKUP_COMPOSITION = build_composition(
    RESOURCE_SOURCE_NODE, outputs_yaml="out: table", extra_entries_yaml=RESOURCES_SCHEMA
)
DECLARING_TRANSFORM = transform("start", "orders", "emit a = 1", "declares: [{name: cut, scope: pipeline, type: int}]")


def create_caller_workspace(
    root,
    call_yaml=FEE_CALL_NODE,
    composition_yaml=FEE_COMPOSITION,
    downstream_cxl="emit total = charge",
    upstream_nodes=(),
    **text_by_path,
):
    text = pipeline(source(), *upstream_nodes, call_yaml, transform("next", "fee", downstream_cxl), sink("next"))
    return DiskWorkspace(root, {PIPELINE_FILE: text, "fee.comp.yaml": composition_yaml, **text_by_path})


@pytest.mark.parametrize(
    ("call_yaml", "expected"),
    [
        (build_composition_call("inputs: {rwos: orders}"), ("E103", "rwos")),
        (build_composition_call("inputs: {rows: ordrs}"), ("E102", "ordrs")),
        (build_composition_call(""), ("E104", "type")),
        (FEE_CALL_NODE + ", config: {flta: 1}", ("E103", "flta")),
        (FEE_CALL_NODE + ", config: {flat: many}", ("E103", "many")),
        (FEE_CALL_NODE + ", config: {flat: 101}", ("E103", "101")),
        (FEE_CALL_NODE + ", config: {speed: walk}", ("E103", "walk")),
        (FEE_CALL_NODE + ", alias: other", ("E377", "alias")),
        (FEE_CALL_NODE.replace("fee.comp", "free.comp"), ("unknown-composition", "free.comp.yaml")),
        (FEE_CALL_NODE.replace("fee.comp", "../free.comp"), ("outside-workspace", "../free.comp.yaml")),
    ],
)
def test_each_invalid_call_gives_one_error(tmp_path, call_yaml, expected):
    assert create_caller_workspace(tmp_path, call_yaml).get_errors() == [expected]


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected"),
    [
        ("qty + ", "tax + ", ("E203", "tax")),
        ("$config.flat", "$config.fat", ("E203", "fat")),
        ("input: rows", "input: rowz", ("E004", "rowz")),
        ("input: rows", "input: calc", ("E107", "calc")),
        ("out: calc", "out: clac", ("E102", "clac")),
    ],
)
def test_a_body_error_is_reported_once(tmp_path, old_text, new_text, expected):
    workspace = create_caller_workspace(tmp_path, composition_yaml=FEE_COMPOSITION.replace(old_text, new_text))
    assert workspace.get_errors("fee.comp.yaml") == [expected]
    assert workspace.get_errors() == [(expected[0], f"fee.comp.yaml: {expected[1]}")]


@pytest.mark.parametrize(
    "port_columns_yaml", ["{name: qty, type: float}", "{name: qty, type: int}, {name: tax, type: int}"]
)
def test_a_missing_or_mistyped_port_column_is_an_error_in_the_caller(tmp_path, port_columns_yaml):
    assert create_caller_workspace(
        tmp_path, composition_yaml=FEE_COMPOSITION.replace("{name: qty, type: int}", port_columns_yaml)
    ).get_errors() == [("E102", "orders")]


def test_columns_outside_the_port_schema_pass_through_in_order(tmp_path):
    workspace = create_caller_workspace(tmp_path, downstream_cxl="emit total = charge + id.length()")
    assert workspace.get_warnings() == []
    assert list(workspace.analyze_file().graph.get_edge(Port("fee")).schema.columns) == ["id", "qty", "day", "charge"]


def test_an_input_that_feeds_no_port_is_a_warning(tmp_path):
    composition_yaml = LOOKUP_COMPOSITION.replace("required: true", "required: false")
    workspace = create_caller_workspace(
        tmp_path,
        build_composition_call("resources: {rates: north}"),
        composition_yaml,
        "emit a = rate",
        **RESOURCE_FILES,
    )
    assert workspace.get_warnings() == [("unbound-input", "orders")]


def test_a_call_needs_no_input_key(tmp_path):
    plan = create_caller_workspace(tmp_path, FEE_CALL_NODE.replace("input: orders, ", "")).get_plan()
    assert plan.stages[1].inputs == (Port("orders"),)


@pytest.mark.parametrize(("input_entry_yaml", "expected"), [("", []), ("input: orders, ", [("E103", "orders")])])
def test_a_call_has_no_input_key_if_there_is_no_input_port(tmp_path, input_entry_yaml, expected):
    composition_yaml = LOOKUP_COMPOSITION.replace(f"rows: {{required: true, schema: [{PORT_COLUMN}]}}", "")
    call_yaml = build_composition_call("resources: {rates: north}").replace("input: orders, ", input_entry_yaml)
    assert (
        create_caller_workspace(tmp_path, call_yaml, composition_yaml, "emit a = rate", **RESOURCE_FILES).get_errors()
        == expected
    )


@pytest.mark.parametrize(
    "composition_yaml",
    [
        FEE_COMPOSITION,
        build_composition(RESOURCE_SOURCE_NODE, outputs_yaml="out: rows", extra_entries_yaml=RESOURCES_SCHEMA),
    ],
    ids=["node", "output"],
)
def test_an_optional_port_must_be_bound_if_the_body_uses_it(tmp_path, composition_yaml):
    call_yaml = build_composition_call("resources: {rates: north}" * (composition_yaml is not FEE_COMPOSITION))
    workspace = create_caller_workspace(
        tmp_path, call_yaml, composition_yaml.replace("required: true", "required: false"), "", **RESOURCE_FILES
    )
    assert workspace.get_errors() == [("E104", "type")]


def test_a_body_cannot_read_a_node_of_its_caller(tmp_path):
    workspace = create_caller_workspace(
        tmp_path, composition_yaml=FEE_COMPOSITION.replace("input: rows", "input: orders")
    )
    assert workspace.get_errors() == [("E108", "fee.comp.yaml: orders")]
    workspace.edit_buffer(PIPELINE_FILE, "orders", "sales")
    assert workspace.get_errors() == [("E004", "fee.comp.yaml: orders")]


@pytest.mark.parametrize(
    ("port_type", "caller_type", "expected"),
    [
        ("{nullable: int}", "int", []),
        ("any", "{nullable: int}", []),
        ("int", "{nullable: int}", [("E102", "orders")]),
        ("int", "any", [("E102", "orders")]),
        ("{nullable: float}", "int", [("E102", "orders")]),
    ],
)
def test_a_port_accepts_only_types_that_need_no_conversion(tmp_path, port_type, caller_type, expected):
    workspace = create_caller_workspace(
        tmp_path, composition_yaml=FEE_COMPOSITION.replace(PORT_COLUMN, f"{{name: qty, type: {port_type}}}")
    )
    workspace.edit_buffer(PIPELINE_FILE, PORT_COLUMN, f"{{name: qty, type: {caller_type}}}")
    assert workspace.get_errors() == expected


@pytest.mark.parametrize("port_type", ["{nullable: int}", "any"])
def test_types_after_a_call_follow_from_the_callers_types(tmp_path, port_type):
    workspace = create_caller_workspace(
        tmp_path, composition_yaml=FEE_COMPOSITION.replace(PORT_COLUMN, f"{{name: qty, type: {port_type}}}")
    )
    columns = workspace.analyze_file().graph.get_edge(Port("fee")).schema.columns
    assert (columns["qty"].type, columns["charge"].type) == (INT, INT)


@pytest.mark.parametrize(("port_type", "cxl"), [("{nullable: int}", "filter qty > 1"), ("any", "emit a = qty.upper()")])
def test_a_body_is_checked_with_a_nullable_port_type_or_the_callers_type_for_any(tmp_path, port_type, cxl):
    composition_yaml = build_composition(transform("calc", "rows", cxl)).replace(
        PORT_COLUMN, f"{{name: qty, type: {port_type}}}"
    )
    assert [
        code
        for code, _ in create_caller_workspace(
            tmp_path, composition_yaml=composition_yaml, downstream_cxl=""
        ).get_errors()
    ] == ["E200"]


@pytest.mark.parametrize(
    "body_node",
    [
        transform("calc", "rows", "emit a = id"),
        transform("calc", "rows", "distinct by id"),
        transform("calc", "rows", "emit a = $window.count()", "analytic_window: {group_by: [id]}"),
        node("aggregate", "calc", "rows", "group_by: [id], cxl: emit a = count(*)"),
        "type: combine, name: calc, input: {a: rows, b: rows}, "
        "config: {where: a.qty == b.qty, cxl: emit c = b.id, propagate_ck: driver}",
    ],
)
def test_a_body_cannot_use_a_column_that_its_port_does_not_declare(tmp_path, body_node):
    workspace = create_caller_workspace(tmp_path, composition_yaml=build_composition(body_node), downstream_cxl="")
    assert workspace.get_errors() == [("E169", "fee.comp.yaml: id")]


def test_a_nested_call_cannot_take_a_column_that_the_outer_port_does_not_declare(tmp_path):
    outer_composition = build_composition(
        build_composition_call("inputs: {rows: rows}", "calc", "rows", "inner.comp.yaml")
    )
    inner_composition = FEE_COMPOSITION.replace(PORT_COLUMN, f"{PORT_COLUMN}, {{name: id, type: string}}")
    workspace = create_caller_workspace(
        tmp_path, composition_yaml=outer_composition, **{"inner.comp.yaml": inner_composition}
    )
    assert workspace.get_errors() == [("E169", "fee.comp.yaml: rows")]


@pytest.mark.parametrize(
    ("port_yaml", "expected"),
    [
        ("{}", "{ schema: [{ name: id, type: string }] }"),
        ("{schema: []}", "{schema: [{ name: id, type: string }]}"),
        (f"{{schema: [{PORT_COLUMN}]}}", f"{{schema: [{PORT_COLUMN}, {{ name: id, type: string }}]}}"),
        (
            "\n      schema:\n      - name: qty\n        type: int # Pieces.",
            "\n      schema:\n      - name: qty\n        type: int # Pieces.\n      - { name: id, type: string }",
        ),
    ],
)
@pytest.mark.parametrize(("cxl", "code"), [("emit a = id", "E169"), ("emit id = 1", "W101")])
def test_a_fix_declares_the_column_on_the_port(tmp_path, port_yaml, expected, cxl, code):
    composition_yaml = f"_compose:\n  name: fee\n  inputs:\n    rows: {port_yaml}\n  outputs: {{out: calc}}\n"
    composition_yaml += f"nodes: [{{{transform('calc', 'rows', cxl)}}}]\n"
    diagnostics = (
        create_caller_workspace(tmp_path, composition_yaml=composition_yaml, downstream_cxl="")
        .analyze_file()
        .diagnostics
    )
    [fix] = next(diagnostic.fixes for diagnostic in diagnostics if diagnostic.rule.code == code)
    fixed_yaml = apply_edits(composition_yaml, list(fix.edits))
    assert fixed_yaml == composition_yaml.replace(f"rows: {port_yaml}", f"rows: {expected}")
    assert create_caller_workspace(tmp_path, composition_yaml=fixed_yaml, downstream_cxl="").get_warnings() == []


@pytest.mark.parametrize(("granularity", "expected"), [("record", []), ("document", [("E378", "fee.comp.yaml")])])
def test_a_body_has_no_sink_if_whole_documents_are_dead_lettered(tmp_path, granularity, expected):
    text = pipeline(
        source(extra_entries_yaml=f"dlq_granularity: {granularity}"),
        FEE_CALL_NODE,
        sink("fee"),
        top_level_yaml="error_handling: {strategy: continue, dlq: {path: rejects.csv}}",
    )
    composition_yaml = build_composition(transform("calc", "rows"), sink("calc", "audit"))
    assert DiskWorkspace(tmp_path, {PIPELINE_FILE: text, "fee.comp.yaml": composition_yaml}).get_errors() == expected


def test_a_call_emits_what_its_output_node_emits(tmp_path):
    assert create_caller_workspace(tmp_path).analyze_file().graph.get_edge(Port("fee")).emitted_columns == ("charge",)


def test_calls_nest_and_keep_their_own_settings(tmp_path):
    inner_call_yaml = build_composition_call(
        "inputs: {rows: rows}, config: {flat: 9}", "calc", "rows", "parts/inner.comp.yaml"
    )
    plan = create_caller_workspace(
        tmp_path, FEE_CALL_NODE, build_composition(inner_call_yaml), **{"parts/inner.comp.yaml": FEE_COMPOSITION}
    ).get_plan()
    assert [(stage.name, stage.config_values.get("flat")) for stage in plan.stages[:2]] == [
        ("orders", None),
        ("fee.calc.calc", 9),
    ]


def test_a_file_is_found_by_its_name_only_if_that_is_unique(tmp_path):
    call_with_stale_path = FEE_CALL_NODE.replace("fee.comp", "old/rate.comp")
    assert (
        create_caller_workspace(tmp_path, call_with_stale_path, **{"a/rate.comp.yaml": FEE_COMPOSITION}).get_errors()
        == []
    )
    assert create_caller_workspace(
        tmp_path, call_with_stale_path, **{"b/rate.comp.yaml": FEE_COMPOSITION}
    ).get_errors() == [("unknown-composition", "old/rate.comp.yaml")]


def test_a_composition_cannot_call_itself(tmp_path):
    workspace = create_caller_workspace(
        tmp_path, composition_yaml=build_composition(build_composition_call("inputs: {rows: rows}", "calc", "rows"))
    )
    assert workspace.get_errors() == [("recursive-call", "fee.comp.yaml: fee.comp.yaml")]


@pytest.mark.parametrize(("depth", "calls_per_level"), [(33, 1), (20, 2)])
def test_call_depth_and_node_count_are_limited(tmp_path, depth, calls_per_level):
    def build_composition_at_level(level):
        node_names = ["calc", "again"][:calls_per_level]
        return build_composition(
            *(
                build_composition_call("inputs: {rows: rows}", name, "rows", f"{level + 1}.comp.yaml")
                for name in node_names
            )
        )

    text_by_path = {f"{number}.comp.yaml": build_composition_at_level(number) for number in range(1, depth)} | {
        f"{depth}.comp.yaml": FEE_COMPOSITION
    }
    assert "limit" in dict(
        create_caller_workspace(tmp_path, FEE_CALL_NODE, build_composition_at_level(0), **text_by_path).get_errors()
    )


@pytest.mark.parametrize(
    ("scoped_vars", "expected"),
    [("cut: {type: int}", []), ("", ["E173"]), ("cut: {type: float}", ["E174"])],
)
@pytest.mark.parametrize("declaration", ["", "declares: [{name: cut, scope: pipeline, type: int}]"])
def test_a_body_reads_only_the_variables_that_it_lists(tmp_path, scoped_vars, declaration, expected):
    composition_yaml = build_composition(
        transform("calc", "rows", "emit charge = $pipeline.cut", declaration),
        extra_entries_yaml=f"scoped_vars: {{pipeline: {{{scoped_vars}}}}}",
    )
    workspace = create_caller_workspace(
        tmp_path, FEE_CALL_NODE.replace("orders", "start"), composition_yaml, upstream_nodes=[DECLARING_TRANSFORM]
    )
    assert [code for code, _ in workspace.get_errors()] == expected


@pytest.mark.parametrize(
    ("binding", "expected"),
    [("rates: north", []), ("rates: east", [("E103", "east")]), ("", [("E103", "fee.comp.yaml")])],
)
def test_a_source_in_a_body_reads_a_resource(tmp_path, binding, expected):
    workspace = create_caller_workspace(
        tmp_path, f"{FEE_CALL_NODE}, resources: {{{binding}}}", LOOKUP_COMPOSITION, "emit a = rate", **RESOURCE_FILES
    )
    assert workspace.get_errors() == expected


def test_several_outputs_are_read_by_port(tmp_path):
    route = node("route", "calc", "rows", "conditions: {big: qty > 9}, default: small")
    workspace = create_caller_workspace(
        tmp_path,
        composition_yaml=build_composition(route, outputs_yaml="big: calc.big, small: {ref: calc.small}"),
        downstream_cxl="",
    )
    assert workspace.get_errors() == [("missing-branch", "fee")]
    workspace.edit_buffer(PIPELINE_FILE, "input: fee", "input: fee.small")
    assert workspace.get_plan().stage_port_by_declared_port[Port("fee", "small")] == Port("fee.calc", "small")


def test_an_unsaved_body_edit_updates_its_caller(tmp_path):
    workspace = create_caller_workspace(tmp_path)
    assert workspace.get_errors() == []
    workspace.edit_buffer("fee.comp.yaml", "emit charge", "emit cost")
    assert workspace.get_errors() == [("E203", "charge")]


def test_a_call_refers_to_what_the_composition_defines(tmp_path):
    workspace = create_caller_workspace(tmp_path, FEE_CALL_NODE + ", config: {flat: 1}")
    defined_symbols = {
        occurrence.symbol
        for occurrence in workspace.analyze_file("fee.comp.yaml").occurrences
        if occurrence.role is Role.DEFINITION
    }
    assert {
        occurrence.span.text
        for occurrence in workspace.analyze_file().occurrences
        if occurrence.symbol in defined_symbols
    } == {
        "rows",
        "flat",
        "charge",
    }


@pytest.mark.parametrize(("old_key", "new_key"), [("_compose", "_compos"), ("inputs", "inptus")])
def test_an_invalid_signature_causes_no_error_in_the_body(tmp_path, old_key, new_key):
    assert create_caller_workspace(tmp_path, composition_yaml=FEE_COMPOSITION.replace(old_key, new_key)).get_errors(
        "fee.comp.yaml"
    ) == [("unknown-key", new_key)]


def test_an_invalid_signature_is_reported_once(tmp_path):
    workspace = create_caller_workspace(tmp_path, composition_yaml=FEE_COMPOSITION.replace("name: fee, ", ""))
    assert workspace.get_errors() == [("missing-key", "fee.comp.yaml: _compose")]


@pytest.mark.parametrize(
    ("old_text", "new_text", "code"),
    [
        ("config: {", "config: {batch_size: 0, ", "E115"),
        (PORT_COLUMN, "{name: qty, type: integr}", "E101"),
        ("input: rows", "input: [rows", "yaml-syntax"),
    ],
)
def test_a_mistake_has_one_error_with_or_without_a_caller(tmp_path, old_text, new_text, code):
    workspace = create_caller_workspace(tmp_path, composition_yaml=FEE_COMPOSITION.replace(old_text, new_text))
    for path in (PIPELINE_FILE, "fee.comp.yaml"):
        assert [error_code for error_code, _ in workspace.get_errors(path)] == [code]
