import pytest

from clinker_engine.base.compatibility import Difference
from clinker_engine.base.span import apply_edits
from tests.support.cursor_fixture import PIPELINE_FILE
from tests.support.disk_workspace import DiskWorkspace
from tests.support.pipelines import analyze_text, node, pipeline, sink, source, transform
from tests.support.workspaces import FEE_CALL_NODE, FEE_COMPOSITION, build_composition, build_composition_call

CATALOG_TOML = """[catalog]
pipelines.daily = "pipeline.yaml"
channels.oak = "oak"
compositions.fee = "fee.comp.yaml"
"""
CALLING_PIPELINE = pipeline(source(), FEE_CALL_NODE, sink("fee"))
IMPORTING_TRANSFORM = transform("next", "orders", "use rates emit a = rates.VAT")
RATES_MODULE = "let VAT = 2\n"


def list_differences(analysis):
    """The id and the marked text of each `not-portable` warning."""
    assert analysis.is_valid, analysis.diagnostics
    payload_text_pairs = ((diagnostic.payload, diagnostic.span.text) for diagnostic in analysis.diagnostics)
    return [(payload.id, text) for payload, text in payload_text_pairs if isinstance(payload, Difference)]


def build_sink(extra_entries_yaml):
    return node("sink", "out", "orders", f"name: out, type: csv, path: out.csv, {extra_entries_yaml}")


def create_channel_workspace(root, target_layer_yaml, pipeline_yaml=CALLING_PIPELINE, **text_by_path):
    layer_text_by_path = {
        "oak/channel.cfg.yaml": "channel: {name: oak, targets: [daily]}",
        "oak/daily.yaml": f"channel: {{target: daily}}\n{target_layer_yaml}",
    }
    return DiskWorkspace(
        root,
        {
            PIPELINE_FILE: pipeline_yaml,
            "fee.comp.yaml": FEE_COMPOSITION,
            "clinker.toml": CATALOG_TOML,
            **layer_text_by_path,
            **text_by_path,
        },
    )


@pytest.mark.parametrize(
    ("source_settings", "sink_settings", "expected"),
    [
        ("options: {has_header: 'true'}", "", [("quoted-number", "true")]),
        ("", "options: {delimiter: 7}", [("number-as-text", "7")]),
        ("", "sort_order: [n]", [("number-as-text", "n")]),
        ("dlq_granularity: ", "", [("empty-keys", "dlq_granularity")]),
        ("", "sort_order: [{field: n, order: ~}]", [("empty-keys", "order")]),
        ("options: {has_header: yes, quote_char: ~}", "", []),
        ("", "sort_order: [{field: n}], include_header: 'true', exclude: [n], preserve_nulls: ~", []),
    ],
)
def test_a_scalar_style_is_reported_only_where_upstream_rejects_it(source_settings, sink_settings, expected):
    columns = "{name: id, type: int}, {name: n, type: int}"
    text = pipeline(source(extra_entries_yaml=source_settings, columns_yaml=columns), build_sink(sink_settings))
    analysis = analyze_text(text)
    assert list_differences(analysis) == expected
    if edits := [edit for diagnostic in analysis.diagnostics for fix in diagnostic.fixes for edit in fix.edits]:
        assert list_differences(analyze_text(apply_edits(text, edits))) == []


@pytest.mark.parametrize(
    ("settings_toml", "expected"),
    [
        ('storage.staging.enabled = "false"', [("quoted-number", "false")]),
        ('storage.publication.sweep_entry_limit = "5"', [("quoted-number", "5")]),
        ('catalog = { rules_root = "a", }', [("toml-version", "{")]),
        ('catalog = { # note\n rules_root = "a" }', [("toml-version", "{")]),
        (r'catalog.rules_root = "\x41"', [("toml-version", r'"\x41"')]),
        (r'catalog = { rules_root = "a\\x" }', []),
        ("storage.spill.disk_cap_bytes = 1_000_000", []),
        ("storage.staging = { patterns = [\n'a',\n] }", []),
    ],
)
def test_settings_that_upstream_cannot_parse_are_not_portable(tmp_path, settings_toml, expected):
    assert (
        list_differences(DiskWorkspace(tmp_path, {"clinker.toml": settings_toml}).analyze_file("clinker.toml"))
        == expected
    )


@pytest.mark.parametrize(
    ("storage_toml", "expected"),
    [
        ("staging.enabled = true", ("missing-key", "enabled")),
        ("publication.mode = 'local_then_publish'", ("missing-key", "local_then_publish")),
        ("publication.sweep_entry_limit = 0", ("invalid-value", "0")),
        ("publication.max_attempt_bytes = '8GB'", ("invalid-value", "max_attempt_bytes")),
    ],
)
def test_storage_settings_have_the_bounds_of_upstream(tmp_path, storage_toml, expected):
    assert DiskWorkspace(tmp_path, {"clinker.toml": f"storage.{storage_toml}"}).get_errors("clinker.toml") == [expected]


def test_an_envelope_field_name_that_looks_like_a_bool_is_not_portable():
    envelope = "envelope: {sections: {head: {extract: {json_pointer: /head}, fields: {n: int, 'y': int}}}}"
    text = pipeline(source(extra_entries_yaml=envelope).replace("type: csv", "type: json"), sink("orders"))
    assert list_differences(analyze_text(text)) == [("number-as-text", "n")]


def test_a_string_setting_that_looks_like_a_bool_is_not_portable(tmp_path):
    composition_yaml = build_composition(transform("calc", "rows")).replace(", enum: [slow, fast]", "")
    text_by_path = {
        PIPELINE_FILE: CALLING_PIPELINE.replace(FEE_CALL_NODE, f"{FEE_CALL_NODE}, config: {{speed: no}}"),
        "fee.comp.yaml": composition_yaml,
    }
    workspace = DiskWorkspace(tmp_path, text_by_path)
    assert list_differences(workspace.analyze_file()) == [("number-as-text", "no")]
    assert workspace.get_plan().stages[1].config_values["speed"] == "no"


@pytest.mark.parametrize(
    ("text_by_path", "is_reported"),
    [
        ({".old/other.comp.yaml": "a: ["}, True),
        ({f"{index}.comp.yaml": FEE_COMPOSITION for index in range(50)}, True),
        ({f"{index}.comp.yaml": FEE_COMPOSITION for index in range(49)}, False),
        ({"other.comp.yaml": FEE_COMPOSITION.replace("input: rows", "input: rowz")}, False),
    ],
)
def test_unused_compositions_that_stop_upstream_are_not_portable(tmp_path, text_by_path, is_reported):
    analysis = DiskWorkspace(
        tmp_path, {PIPELINE_FILE: CALLING_PIPELINE, "fee.comp.yaml": FEE_COMPOSITION, **text_by_path}
    ).analyze_file()
    assert list_differences(analysis) == [("composition-discovery", "fee.comp.yaml")] * is_reported


@pytest.mark.parametrize("has_base_dir", [False, True])
def test_a_composition_in_a_parent_directory_needs_base_dir_upstream(tmp_path, has_base_dir):
    text_by_path = {
        "sub/pipeline.yaml": CALLING_PIPELINE.replace("use: ", "use: ../"),
        "fee.comp.yaml": FEE_COMPOSITION,
        "clinker.toml": "",
    }
    analysis = DiskWorkspace(tmp_path, text_by_path, base_dir=tmp_path if has_base_dir else None).analyze_file(
        "sub/pipeline.yaml"
    )
    assert list_differences(analysis) == ([] if has_base_dir else [("root-above-pipeline", "../fee.comp.yaml")])


@pytest.mark.parametrize(("second_output_ref", "expected"), [("calc", []), ("rows", [("several-outputs", "copy")])])
def test_output_ports_that_name_one_node_are_portable(tmp_path, second_output_ref, expected):
    composition_yaml = build_composition(
        transform("calc", "rows"), outputs_yaml=f"out: calc, copy: {second_output_ref}"
    )
    assert (
        list_differences(DiskWorkspace(tmp_path, {"fee.comp.yaml": composition_yaml}).analyze_file("fee.comp.yaml"))
        == expected
    )


@pytest.mark.parametrize(
    ("operations", "expected"),
    [
        ([f"add, node: {{{source('more')}}}"], [("added-sink", "source")]),
        (["remove, target: out"], [("removed-sink", "out")]),
        (["remove, target: out", f"add, node: {{{sink('orders')}}}"], []),
        (
            [f"replace, target: orders, node: {{{source().replace('path: in.csv', 'paths: [in.csv]')}}}"],
            [("replaced-path", "paths")],
        ),
        (
            [f"add, after: fee, node: {{{build_composition_call('inputs: {rows: orders}', 'again')}}}"],
            [("rewired-port", "fee")],
        ),
        ([f"add, node: {{{IMPORTING_TRANSFORM}}}"], [("overlay-import", "rates")]),
    ],
)
def test_overlay_operations_that_upstream_treats_differently_are_not_portable(tmp_path, operations, expected):
    layer_yaml = "overrides:\n" + "".join(f"  - {{op: {operation}}}\n" for operation in operations)
    workspace = create_channel_workspace(tmp_path, layer_yaml, **{"rules/rates.cxl": RATES_MODULE})
    assert list_differences(workspace.analyze_file(channel="oak")) == expected


def test_source_patches_apply_before_operations(tmp_path):
    layer_yaml = """
overrides: [{op: patch_schema, target: orders, schema: {key: {rename: code}}}]
sources: {orders: {schema: {id: {rename: key}}}}"""
    plan = create_channel_workspace(tmp_path, layer_yaml).get_plan(channel="oak")
    assert list(plan.stages[0].checked_node.outputs[""].schema.columns) == ["code", "qty", "day"]


def test_a_null_in_a_column_patch_keeps_the_value(tmp_path):
    text = CALLING_PIPELINE.replace("type: date", "type: date, format: '%d.%m.%Y'")
    workspace = create_channel_workspace(tmp_path, "sources: {orders: {schema: {day: {type: date, format: ~}}}}", text)
    assert workspace.get_plan(channel="oak").stages[0].checked_node.node.config.schema[2].format == "%d.%m.%Y"
    workspace.edit_buffer("oak/daily.yaml", "type: date, ", "")
    assert workspace.get_errors("oak/daily.yaml") == [("invalid-value", "day")]


def test_a_call_without_an_input_key_cannot_be_bypassed(tmp_path):
    workspace = create_channel_workspace(
        tmp_path, "overrides: [{op: bypass, target: fee}]", CALLING_PIPELINE.replace("input: orders, ", "")
    )
    assert workspace.get_errors("oak/daily.yaml") == [("E114", "fee")]


def test_a_label_is_typed_as_upstream_types_it_and_a_hidden_group_applies(tmp_path):
    text_by_path = {
        "oak/channel.cfg.yaml": "channel: {name: oak, targets: [daily]}\nlabels: {gold: yes, seats: 1_000}",
        "group/.old/gold.group.yaml": """
group: {name: gold, targets: {pipelines: [daily]}, match: gold == true and seats == 1000}
config: {fee.flat: {value: 2}}""",
    }
    assert (
        create_channel_workspace(tmp_path, "", **text_by_path).get_plan(channel="oak").stages[1].config_values["flat"]
        == 2
    )
