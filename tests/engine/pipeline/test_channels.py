import re
from pathlib import Path

import pytest

from clinker_engine.pipeline.overlays.channels import list_channels
from clinker_engine.runtime.group_selectors import evaluate_selector
from tests.support.cursor_fixture import PIPELINE_FILE
from tests.support.disk_workspace import DiskWorkspace
from tests.support.pipelines import pipeline, sink, source, transform
from tests.support.workspaces import (
    FEE_COMPOSITION,
    RESOURCE_FILES,
    RESOURCE_SOURCE_NODE,
    build_composition,
    build_composition_call,
)

STANDALONE_CHANNEL_PATH = "tenants/acme/daily.channel.yaml"
MANIFEST_PATH = "channel/oak/channel.cfg.yaml"
TARGET_LAYER_PATH = "channel/oak/daily.yaml"
GROUP_PATH = "group/one.group.yaml"
CATALOG_TOML = """[catalog]
pipelines.daily = "pipeline.yaml"
channels.oak = "channel/oak"
compositions.fee = "fee.comp.yaml"
"""
DAILY_PIPELINE = pipeline(
    source(),
    transform(
        "clean",
        "orders",
        "filter qty > $vars.least emit day = day",
        "declares: [{name: feed, scope: source, type: string}]",
    ),
    build_composition_call("inputs: {rows: clean}", input_name="clean"),
    sink("fee"),
    settings_yaml="vars: {least: {type: int, default: 0}}",
)
EXTRA_TRANSFORM = transform("extra", "orders", "emit a = 1")


def build_variable_override(value, extra_entries_yaml=""):
    return f"vars: {{static: {{least: {{type: int, default: {value}, {extra_entries_yaml}}}}}}}\n"


def build_group(layer_yaml, selection_yaml="match: tier == 'gold'", name="one"):
    return f"group: {{name: {name}, targets: {{pipelines: [daily]}}, {selection_yaml}}}\n{layer_yaml}"


def create_standalone_channel_workspace(root, layer_yaml, target="./pipeline.yaml"):
    channel_yaml = f"channel: {{name: acme, target: {target}}}\n{layer_yaml}"
    return DiskWorkspace(
        root, {PIPELINE_FILE: DAILY_PIPELINE, "fee.comp.yaml": FEE_COMPOSITION, STANDALONE_CHANNEL_PATH: channel_yaml}
    )


def create_catalog_channel_workspace(root, target_layer_yaml="", manifest_layer_yaml="", **text_by_path):
    layer_text_by_path = {
        MANIFEST_PATH: (
            f"channel: {{name: oak, targets: [daily]}}\nlabels: {{tier: gold, seats: 4}}\n{manifest_layer_yaml}"
        ),
        TARGET_LAYER_PATH: f"channel: {{target: daily}}\n{target_layer_yaml}",
    }
    return DiskWorkspace(
        root,
        {
            PIPELINE_FILE: DAILY_PIPELINE,
            "fee.comp.yaml": FEE_COMPOSITION,
            "clinker.toml": CATALOG_TOML,
            **layer_text_by_path,
            **text_by_path,
        },
    )


def build_overrides(*operations):
    return "overrides:\n" + "".join(f"  - {{op: {operation}}}\n" for operation in operations)


def format_edges(plan):
    return " ".join(f"{stage.inputs[0]}>{stage.name}" for stage in plan.stages if stage.inputs)


def test_a_channel_by_path_changes_values(tmp_path):
    plan = create_standalone_channel_workspace(tmp_path, build_variable_override(7) + "config: {fee.flat: 9}").get_plan(
        channel=tmp_path / STANDALONE_CHANNEL_PATH
    )
    assert (plan.channel_name, plan.variables["vars"], plan.stages[2].config_values) == (
        "acme",
        {"least": 7},
        {"flat": 9, "speed": "slow"},
    )


@pytest.mark.parametrize(
    ("layer_yaml", "expected"),
    [
        (build_variable_override(1).replace("least", "lest"), ("undeclared-variable", "lest")),
        (build_variable_override("x").replace("int", "string"), ("E116", "string")),
        (build_variable_override("many"), ("E116", "many")),
        ("vars: {pipeline: {name: {type: string}}}", ("E117", "name")),
        ("vars: {source: {order: {}}}", ("E118", "order")),
        ("config: {fee.flta: 1}", ("E113", "fee.flta")),
        ("config: {fee.flat: 101}", ("E103", "101")),
        ("overrides: []", ("unknown-key", "overrides")),
    ],
)
def test_a_channel_error_is_reported_in_the_channel_and_stops_its_run(tmp_path, layer_yaml, expected):
    workspace = create_standalone_channel_workspace(tmp_path, layer_yaml)
    assert workspace.get_errors(STANDALONE_CHANNEL_PATH) == [expected]
    assert workspace.get_errors(channel=tmp_path / STANDALONE_CHANNEL_PATH) == [
        (expected[0], f"daily.channel.yaml: {expected[1]}")
    ]
    assert workspace.get_errors() == []


def test_a_channel_for_another_pipeline_is_rejected(tmp_path):
    workspace = create_standalone_channel_workspace(tmp_path, "", "other.yaml")
    assert workspace.get_errors(STANDALONE_CHANNEL_PATH) == [("channel-target", "other.yaml")]
    (tmp_path / "other.yaml").write_text(DAILY_PIPELINE)
    assert workspace.get_errors(STANDALONE_CHANNEL_PATH) == []
    assert workspace.get_errors(channel=tmp_path / STANDALONE_CHANNEL_PATH) == [
        ("channel-target", "daily.channel.yaml: other.yaml")
    ]


def test_an_unsaved_pipeline_edit_updates_its_channel(tmp_path):
    workspace = create_standalone_channel_workspace(tmp_path, build_variable_override(1))
    assert workspace.get_errors(STANDALONE_CHANNEL_PATH) == []
    workspace.edit_buffer(PIPELINE_FILE, "least", "floor")
    assert workspace.get_errors(STANDALONE_CHANNEL_PATH) == [("undeclared-variable", "least")]


def test_a_pipeline_lists_its_channels(tmp_path):
    workspace = create_catalog_channel_workspace(
        tmp_path,
        **{STANDALONE_CHANNEL_PATH: "channel: {target: pipeline.yaml}", "b.channel.yaml": "channel: {target: b.yaml}"},
    )
    choices = list_channels(workspace.workspace, tmp_path / PIPELINE_FILE)
    channels = [(choice.name, choice.option_value) for choice in choices]
    assert channels == [("oak", "oak"), ("acme", tmp_path / STANDALONE_CHANNEL_PATH)]


@pytest.mark.parametrize(
    ("target_layer_yaml", "manifest_layer_yaml", "overlay_options", "expected"),
    [
        ("", "", {}, 0),
        (build_variable_override(4), build_variable_override(3), {"channel": "oak"}, 4),
        ("", build_variable_override(3), {"channel": "oak"}, 3),
        ("", "", {"channel": "oak"}, 2),
        ("", "", {"channel": "oak", "applies_matching_groups": False}, 0),
        ("", "", {"groups": ("two",)}, 1),
    ],
)
def test_the_highest_layer_wins(tmp_path, target_layer_yaml, manifest_layer_yaml, overlay_options, expected):
    group_text_by_path = {
        GROUP_PATH: build_group(build_variable_override(2), "match: seats > 1, priority: 1"),
        "group/z/two.group.yaml": build_group(build_variable_override(1), name="two"),
    }
    assert create_catalog_channel_workspace(
        tmp_path, target_layer_yaml, manifest_layer_yaml, **group_text_by_path
    ).get_plan(**overlay_options).variables["vars"] == {"least": expected}


@pytest.mark.parametrize(
    ("selector", "is_applied"),
    [
        ("tier == 'gold' and not seats > 4.5", True),
        ("seats != 4 or tier < 'a'", False),
        ("tier.length() == seats", True),
        ("seats * 2 < 8", False),
    ],
)
def test_a_group_applies_only_if_its_selector_matches(tmp_path, selector, is_applied):
    workspace = create_catalog_channel_workspace(
        tmp_path, **{GROUP_PATH: build_group(build_variable_override(1), f"match: {selector}")}
    )
    overlaid_plan = workspace.get_plan(channel="oak", evaluate_selector=evaluate_selector)
    assert overlaid_plan.variables["vars"] == {"least": int(is_applied)}


def test_a_missing_selector_label_is_reported_in_the_channel_manifest(tmp_path):
    workspace = create_catalog_channel_workspace(tmp_path, **{GROUP_PATH: build_group("", "match: zone == 1")})
    assert workspace.get_errors(MANIFEST_PATH) == [("failed-selector", "labels")]
    assert workspace.get_errors(GROUP_PATH) == [("E203", "zone")]


def test_a_fixed_value_cannot_be_set_again(tmp_path):
    assert create_catalog_channel_workspace(
        tmp_path, build_variable_override(3), build_variable_override(3, "fixed: true")
    ).get_errors(TARGET_LAYER_PATH) == [("E103", "least")]


def test_a_channel_sets_a_variable_default_per_source(tmp_path):
    workspace = create_catalog_channel_workspace(
        tmp_path, "vars: {source: {orders: {feed: {type: string, default: web}}}}"
    )
    assert workspace.get_plan(channel="oak").source_variables == {"orders": {"feed": "web"}}


def test_a_channel_overrides_a_composition_resource(tmp_path):
    text_by_path = RESOURCE_FILES | {
        "clinker.toml": CATALOG_TOML + RESOURCE_FILES["clinker.toml"],
        PIPELINE_FILE: DAILY_PIPELINE.replace("inputs:", "resources: {rates: north}, inputs:"),
        "fee.comp.yaml": build_composition(
            RESOURCE_SOURCE_NODE,
            outputs_yaml="out: table",
            extra_entries_yaml="resources_schema: {rates: {kind: file}}",
        ),
    }
    layer_yaml = "resources: {fee.rates: {value: south}}\nsources: {fee.table: {options: {delimiter: ';'}}}"
    checked_source = (
        create_catalog_channel_workspace(tmp_path, layer_yaml, **text_by_path)
        .get_plan(channel="oak")
        .stages[2]
        .checked_node
    )
    assert (checked_source.endpoint_or_callee.resource_path.name, checked_source.node.config.options.delimiter) == (
        "south.csv",
        ";",
    )


@pytest.mark.parametrize(
    ("operation", "expected"),
    [
        (f"add, after: clean, node: {{{EXTRA_TRANSFORM}}}", "orders>clean clean>extra extra>fee.calc fee.calc>out"),
        (f"add, before: out, node: {{{EXTRA_TRANSFORM}}}", "orders>clean clean>fee.calc fee.calc>extra extra>out"),
        (f"add, input: clean, node: {{{EXTRA_TRANSFORM}}}", "orders>clean clean>extra clean>fee.calc fee.calc>out"),
        (
            "add, after: fee, composition: fee.comp.yaml, alias: tax",
            "orders>clean clean>fee.calc fee.calc>tax.calc tax.calc>out",
        ),
        ("bypass, target: clean", "orders>fee.calc fee.calc>out"),
        ("remove, target: fee, rewire: {out.input: orders}", "orders>clean orders>out"),
        (f"replace, target: fee, node: {{{transform('fee', 'orders')}}}", "orders>clean orders>fee fee>out"),
    ],
)
def test_overlay_operations_change_the_edges(tmp_path, operation, expected):
    assert (
        format_edges(create_catalog_channel_workspace(tmp_path, build_overrides(operation)).get_plan(channel="oak"))
        == expected
    )


@pytest.mark.parametrize(
    ("operations", "expected"),
    [
        ([f"add, node: {{{transform('clean', 'orders')}}}"], ("E114", "clean")),
        ([f"add, after: claen, node: {{{EXTRA_TRANSFORM}}}"], ("E114", "claen")),
        ([f"add, before: orders, node: {{{EXTRA_TRANSFORM}}}"], ("E114", "orders")),
        (["add, after: clean, composition: fee.comp.yaml"], ("E114", "add")),
        (["remove, target: clean"], ("E114", "clean")),
        (["bypass, target: out"], ("E114", "out")),
        (["bypass, target: ''"], ("E114", "''")),
        (["bypass, target: clean", "bypass, target: clean"], ("E114", "clean")),
        ([f"add, after: clean, node: {{{EXTRA_TRANSFORM}}}", "bypass, target: extra"], ("E114", "extra")),
        ([f"replace, target: clean, node: {{{EXTRA_TRANSFORM}}}"], ("E114", "extra")),
        (["set, target: out, field: config.cxl, value: emit a = 1"], ("E114", "out")),
        (["set, target: clean, field: config.cxl, value: emit a = qyt"], ("E203", "qyt")),
        (["patch_schema, target: clean, schema: {id: remove}"], ("E230", "clean")),
    ],
)
def test_an_operation_that_cannot_apply_is_an_error(tmp_path, operations, expected):
    assert create_catalog_channel_workspace(tmp_path, build_overrides(*operations)).get_errors(TARGET_LAYER_PATH) == [
        expected
    ]


def test_an_overlay_error_is_reported_on_the_causing_change(tmp_path):
    workspace = create_catalog_channel_workspace(
        tmp_path, build_overrides("patch_schema, target: orders, schema: {day: remove}")
    )
    (diagnostic,) = (
        diagnostic for diagnostic in workspace.analyze_file(TARGET_LAYER_PATH).diagnostics if diagnostic.is_error
    )
    assert (diagnostic.rule.code, diagnostic.span.path.name, diagnostic.span.text) == ("E203", "daily.yaml", "day")
    assert [(note.span.path.name, note.span.text) for note in diagnostic.notes] == [(PIPELINE_FILE, "day")]
    assert workspace.get_errors() == []


def test_an_error_is_attributed_to_the_causing_layer(tmp_path):
    add_node_group_yaml = build_group(
        build_overrides(f"add, after: clean, node: {{{transform('extra', 'clean', 'emit a = id')}}}")
    )
    workspace = create_catalog_channel_workspace(
        tmp_path,
        build_overrides("patch_schema, target: orders, schema: {id: {rename: key}}"),
        **{GROUP_PATH: add_node_group_yaml},
    )
    assert workspace.get_errors(TARGET_LAYER_PATH) == [("E203", "id")]
    workspace.edit_buffer(GROUP_PATH, "a = id", "a = di")
    assert workspace.get_errors(TARGET_LAYER_PATH) == [("E203", "one.group.yaml: di")]


def test_a_group_may_target_a_node_added_by_a_lower_precedence_group(tmp_path):
    group_text_by_path = {
        "group/low.group.yaml": build_group(
            build_overrides(f"add, after: clean, node: {{{EXTRA_TRANSFORM}}}"), name="low"
        ),
        GROUP_PATH: build_group(build_overrides("set, target: extra, field: config.cxl, value: emit b = qty")),
    }
    workspace = create_catalog_channel_workspace(tmp_path, **group_text_by_path)
    assert workspace.get_errors(GROUP_PATH) == []
    assert workspace.get_errors(groups=("one",)) == [("E114", "one.group.yaml: extra")]


@pytest.mark.parametrize(
    ("file_name", "old_text", "new_text", "expected"),
    [
        (MANIFEST_PATH, "name: oak", "name: elm", ("channel-target", "channel.cfg.yaml: elm")),
        (TARGET_LAYER_PATH, "daily", "weekly", ("channel-target", "daily.yaml: weekly")),
        ("clinker.toml", "channels.oak", "channels.elm", ("not-in-catalog", "test")),
        ("clinker.toml", "pipelines.daily", "schemas.daily", ("not-in-catalog", "test")),
        ("clinker.toml", "compositions.fee", "# fee", ("not-in-catalog", "fee.comp.yaml")),
    ],
)
def test_the_catalog_and_the_channel_must_agree(tmp_path, file_name, old_text, new_text, expected):
    workspace = create_catalog_channel_workspace(tmp_path)
    assert workspace.get_errors(channel="oak") == []
    workspace.edit_buffer(file_name, old_text, new_text)
    assert workspace.get_errors(channel="oak")[0] == expected


def test_a_channel_refers_to_what_the_pipeline_defines(tmp_path):
    overrides_yaml = build_overrides("bypass, target: clean", "patch_schema, target: orders, schema: {id: {type: int}}")
    workspace = create_catalog_channel_workspace(
        tmp_path, build_variable_override(1) + "config: {fee.flat: {value: 1}}\n" + overrides_yaml
    )
    channel_occurrences = [
        occurrence
        for occurrence in workspace.analyze_file(TARGET_LAYER_PATH).occurrences
        if occurrence.span.path.name == "daily.yaml"
    ]
    assert {(occurrence.span.text, occurrence.symbol.kind.value) for occurrence in channel_occurrences} == {
        *(("daily", "file"), ("least", "variable"), ("flat", "setting"), ("id", "column")),
        *(("fee", "node"), ("clean", "node"), ("orders", "node")),
    }


def test_the_manuals_example_checks_clean_and_applies(tmp_path):
    manual_text = (Path(__file__).parents[3] / "docs" / "workspaces.md").read_text("utf-8")
    text_by_path = dict(re.findall(r"(?s)```(?:yaml|toml)\n# (\S+)\n(.*?)```", manual_text))
    workspace = DiskWorkspace(tmp_path, text_by_path | {"data/orders.csv": ""})
    assert [workspace.get_errors(name) for name in text_by_path] == [[]] * 7
    plan = workspace.analyze_file("daily.yaml", channel="tenant.oak").plan
    assert (plan.variables["vars"], plan.stages[-2].config_values) == ({"least": 10}, {"flat": 2})
    assert format_edges(plan) == "orders>large large>rebate rebate>fee.add fee.add>report"


def test_an_empty_id_is_not_in_the_catalog(tmp_path):
    workspace = create_catalog_channel_workspace(
        tmp_path, **{GROUP_PATH: build_group("").replace("[daily]", "[daily, '']")}
    )
    assert workspace.get_errors(GROUP_PATH) == [("not-in-catalog", "''")]


def test_an_unknown_group_is_an_error(tmp_path):
    assert create_catalog_channel_workspace(tmp_path).get_errors(groups=("silver",)) == [("unknown-group", "test")]
