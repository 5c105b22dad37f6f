import tomllib

import pytest

from clinker_lsp.features.actions.channels import build_channel_creation_change
from clinker_lsp.features.channel_values import MAX_CHANNEL_COLUMNS, collect_channel_values, format_channel_values
from clinker_lsp.features.channels import list_selectable_channels
from clinker_lsp.features.edits.change import RefactoringError
from tests.support.cursor_fixture import PIPELINE_FILE, CursorFixture, build_orders_pipeline
from tests.support.refactoring import apply_change, get_actions_keyed_by_title, get_error_messages
from tests.support.shop import SHOP_FILES, create_fixture_at

STANDALONE_CHANNEL_PATH = "channels/vip/pipeline.channel.yaml"
CONVERT_ACTION_TITLE = "Convert to a catalog channel"
CATALOG_FILES = {
    "clinker.toml": """\
[catalog.pipelines]
shop = "pipeline.yaml"
[catalog.compositions]
fee = "fee.comp.yaml"
[catalog.channels]
oak = "oak"
""",
    "oak/channel.cfg.yaml": "channel:\n  name: oak\n  targets: [shop]\nlabels: { tier: gold }\n",
    "oak/shop.yaml": "channel: { target: shop }\n",
}


def get_messages_caused_by_channel(fixture, channel_id, pipeline_file_name=PIPELINE_FILE):
    """The diagnostics that only the channel causes."""
    analyses = [
        fixture.project.get_channel_analysis(fixture.root / pipeline_file_name, name) for name in (None, channel_id)
    ]
    base_messages, messages = ({diagnostic.message for diagnostic in analysis.diagnostics} for analysis in analyses)
    return messages - base_messages


def get_values_by_channel(fixture):
    table = collect_channel_values(fixture.project, fixture.root / PIPELINE_FILE)
    return {column.label: column.value_text_by_name for column in table.channels}


@pytest.mark.parametrize(
    "settings_toml", [None, "", '# Ids\r\n[catalog.pipelines] # all\r\n"shop.daily" = "pipeline.yaml"']
)
def test_a_created_channel_is_valid_and_in_the_catalog(tmp_path, settings_toml):
    text_by_path = {
        name: text for name, text in SHOP_FILES.items() if not name.startswith(("channels/", "clinker.toml"))
    }
    text_by_path[PIPELINE_FILE] = text_by_path[PIPELINE_FILE].replace("name: shop", "name: $0shop")
    fixture = CursorFixture(
        tmp_path, text_by_path if settings_toml is None else text_by_path | {"clinker.toml": settings_toml}
    )
    new_text_by_path = apply_change(
        fixture, get_actions_keyed_by_title(fixture)["Create a channel file"].build_change()
    )
    pipeline_id = "shop.daily" if settings_toml else "pipeline"
    catalog = tomllib.loads(new_text_by_path.pop("clinker.toml"))["catalog"]
    assert (catalog["pipelines"], catalog["channels"]) == ({pipeline_id: PIPELINE_FILE}, {"new": "channels/new"})
    assert list(catalog["compositions"].values()) == [name for name in text_by_path if name.endswith(".comp.yaml")]
    assert new_text_by_path["channels/new/pipeline.channel.yaml"].startswith(
        f"channel:\n  target: {pipeline_id}\nvars:"
    )
    for name in new_text_by_path:
        diagnostics = fixture.project.get_analysis(tmp_path / name).diagnostics
        assert [diagnostic.message for diagnostic in diagnostics if diagnostic.span.path == tmp_path / name] == []


def test_a_comment_names_the_channel(tmp_path):
    files = SHOP_FILES | {PIPELINE_FILE: "# new channel: acme$0\n" + SHOP_FILES[PIPELINE_FILE]}
    action = get_actions_keyed_by_title(fixture := CursorFixture(tmp_path, files))["Create the channel `acme`"]
    assert action.command.arguments == {"name": "acme"}
    assert "channels/acme/pipeline.channel.yaml" in apply_change(fixture, action.build_change())


def test_creating_a_channel_refuses_an_inline_catalog_table(tmp_path):
    text_by_path = {
        PIPELINE_FILE: build_orders_pipeline("").replace("name: shop", "name: $0shop"),
        "clinker.toml": "catalog = { channels = {} }",
    }
    with pytest.raises(RefactoringError, match="header"):
        get_actions_keyed_by_title(CursorFixture(tmp_path, text_by_path))["Create a channel file"].build_change()


def test_a_channel_name_must_be_a_valid_and_unused_id(tmp_path):
    fixture = create_fixture_at(tmp_path, "name: $0shop", files=SHOP_FILES | CATALOG_FILES)
    apply_change(
        fixture, build_channel_creation_change(fixture.project, fixture.analysis, "tenant.acme").workspace_change
    )
    assert get_messages_caused_by_channel(fixture, "tenant.acme") == set()
    for name, reason in (("vip", "already exists"), ("oak", "already has"), ("../a", "can contain only")):
        with pytest.raises(RefactoringError, match=reason):
            build_channel_creation_change(fixture.project, fixture.analysis, name)


def test_a_second_pipeline_joins_an_existing_channel(tmp_path):
    fixture = CursorFixture(tmp_path, SHOP_FILES | CATALOG_FILES | {"weekly.yaml": "$0" + SHOP_FILES[PIPELINE_FILE]})
    new_text_by_path = apply_change(
        fixture, build_channel_creation_change(fixture.project, fixture.analysis, "oak").workspace_change
    )
    assert "targets: [shop, weekly]" in new_text_by_path["oak/channel.cfg.yaml"]
    assert [choice.channel for choice in list_selectable_channels(fixture.project, fixture.path)] == ["oak"]
    assert get_messages_caused_by_channel(fixture, "oak", "weekly.yaml") == set()


def test_conversion_covers_all_files_of_the_channel_and_keeps_their_values(tmp_path):
    text_by_path = SHOP_FILES | {
        STANDALONE_CHANNEL_PATH: SHOP_FILES[STANDALONE_CHANNEL_PATH] + "config:\n  charged.flat: 7 # agreed\n",
        "weekly.yaml": SHOP_FILES[PIPELINE_FILE],
        "channels/vip/weekly.channel.yaml": "channel: { target: weekly.yaml }\n",
    }
    fixture = create_fixture_at(tmp_path, "./$0pipeline.yaml", STANDALONE_CHANNEL_PATH, text_by_path)
    new_text_by_path = apply_change(fixture, get_actions_keyed_by_title(fixture)[CONVERT_ACTION_TITLE].build_change())
    assert new_text_by_path[STANDALONE_CHANNEL_PATH].startswith("channel:\n  target: pipeline\nvars:")
    assert new_text_by_path[STANDALONE_CHANNEL_PATH].endswith("charged.flat: { value: 7 } # agreed\n")
    assert get_values_by_channel(fixture) == {"vip": {"$vars.floor": "50", "charged.flat": "7"}}
    assert (
        get_messages_caused_by_channel(fixture, "vip")
        == get_messages_caused_by_channel(fixture, "vip", "weekly.yaml")
        == set()
    )


@pytest.mark.parametrize("channel_file_path", ["vip.channel.yaml", "tenants/vip.channel.yaml"])
def test_conversion_moves_a_file_that_shares_its_directory(tmp_path, channel_file_path):
    text_by_path = {path: text for path, text in SHOP_FILES.items() if path != STANDALONE_CHANNEL_PATH}
    text_by_path |= {
        channel_file_path: "$0" + SHOP_FILES[STANDALONE_CHANNEL_PATH],
        "tenants/oak.channel.yaml": SHOP_FILES[STANDALONE_CHANNEL_PATH].replace("vip", "oak"),
    }
    fixture = CursorFixture(tmp_path, text_by_path)
    apply_change(fixture, get_actions_keyed_by_title(fixture)[CONVERT_ACTION_TITLE].build_change())
    assert not (tmp_path / channel_file_path).exists()
    assert get_values_by_channel(fixture)["vip"] == {"$vars.floor": "50"}
    assert get_messages_caused_by_channel(fixture, "vip") == set()


def test_a_key_that_needs_the_catalog_gets_the_conversion(tmp_path):
    text = SHOP_FILES[STANDALONE_CHANNEL_PATH] + "$0sources:\n  orders:\n    options: { delimiter: ';' }\n"
    fixture = CursorFixture(tmp_path, SHOP_FILES | {STANDALONE_CHANNEL_PATH: text})
    apply_change(fixture, get_actions_keyed_by_title(fixture)[CONVERT_ACTION_TITLE].build_change())
    assert get_error_messages(fixture) == []


@pytest.mark.parametrize(
    ("layer_yaml", "expected_hint"),
    [
        ("sources: { orders: { path: oak.csv } }", "`${NAME}` in the source's `path`"),
        ("sources: { orders: { delimiter: ';' } }", "under `options`"),
        ("sinks: { large: { path: oak.csv } }", "`{channel}` in the sink's `path`"),
        ("error_handling: { strategy: continue }", "`${NAME}` in the pipeline"),
        ("overrides: [{ op: set, target: large, field: config.path, value: oak.csv }]", "`{channel}`"),
        ("overrides: [{ op: set, target: split, field: config.default, value: rest }]", "`op: replace`"),
    ],
)
def test_a_key_that_a_channel_cannot_set_names_the_alternative(tmp_path, layer_yaml, expected_hint):
    text_by_path = SHOP_FILES | CATALOG_FILES | {"oak/shop.yaml": f"$0channel: {{ target: shop }}\n{layer_yaml}\n"}
    [message] = get_error_messages(CursorFixture(tmp_path, text_by_path))
    assert expected_hint in message


@pytest.mark.parametrize(
    ("vars_yaml", "title"),
    [
        ("vars:\n  $0floor: 25\n", "Move the variables under `static`"),
        ("vars: { $0floor: { type: int, default: 25 } }\n", "Move the variables under `static`"),
        ("vars:\n  static:\n    floor: $025\n", "Add the variable's type"),
    ],
)
def test_an_abbreviated_override_is_expanded(tmp_path, vars_yaml, title):
    fixture = CursorFixture(
        tmp_path, SHOP_FILES | CATALOG_FILES | {"oak/shop.yaml": "channel: { target: shop }\n" + vars_yaml}
    )
    apply_change(fixture, get_actions_keyed_by_title(fixture)[title].build_change())
    assert get_error_messages(fixture) == []
    assert get_values_by_channel(fixture)["oak"] == {"$vars.floor": "25"}


def test_values_by_channel_include_groups_and_hide_secrets(tmp_path, monkeypatch):
    monkeypatch.setenv("FLOOR", "12")
    group_yaml = "group: { name: gold, targets: { pipelines: [shop] }, match: tier == 'gold' }\n"
    text_by_path = (
        SHOP_FILES | CATALOG_FILES | {"group/gold.group.yaml": group_yaml + "config: { charged.flat: { value: 9 } }\n"}
    )
    text_by_path[PIPELINE_FILE] = text_by_path[PIPELINE_FILE].replace("default: 10", "default: ${FLOOR}")
    fixture = CursorFixture(tmp_path, text_by_path)
    assert format_channel_values(collect_channel_values(fixture.project, fixture.path)).splitlines()[:4] == [
        "name         │ (no channel) │ oak        │ vip/pipeline.channel.yaml",
        "─────────────┼──────────────┼────────────┼──────────────────────────",
        "$vars.floor  │ ${FLOOR}     │ (${FLOOR}) │ 50",
        "charged.flat │ 2            │ 9          │ (2)",
    ]


def test_many_channels_get_a_row_each(tmp_path):
    channel_text_by_path = {
        f"tenant_{index}/shop.channel.yaml": SHOP_FILES[STANDALONE_CHANNEL_PATH] for index in range(MAX_CHANNEL_COLUMNS)
    }
    fixture = CursorFixture(tmp_path, SHOP_FILES | channel_text_by_path)
    text = format_channel_values(collect_channel_values(fixture.project, fixture.path))
    assert "tenant_7/shop.channel.yaml │ 50          │ (2)" in text.splitlines()


def test_values_by_channel_name_a_broken_channel(tmp_path):
    fixture = CursorFixture(
        tmp_path, SHOP_FILES | {STANDALONE_CHANNEL_PATH: SHOP_FILES[STANDALONE_CHANNEL_PATH].replace("50", "many")}
    )
    text = format_channel_values(collect_channel_values(fixture.project, fixture.path))
    assert "✕ vip/pipeline.channel.yaml: `many` is not of type `int`." in text
