"""Completion and hover across the files of a workspace: channels, compositions, modules and schema files."""

import pytest

from clinker_lsp.features.channels import list_selectable_channels
from clinker_lsp.features.completion.complete import compute_completions
from clinker_lsp.features.hover import get_hover
from clinker_lsp.features.signature_help import get_signature_help
from tests.support.cursor_fixture import CURSOR_MARKER, PIPELINE_FILE, CursorFixture, build_orders_pipeline

COMPOSITION_FILE = "shared/tax.comp.yaml"
MODULE_FILE = "rules/money/rates.cxl"
PATH_TARGET_CHANNEL_FILE = "channels/acme/shop.channel.yaml"
CATALOG_CHANNEL_FILE = "tenants/north/shop.yaml"
SCHEMA_FILE = "shared/order.schema.yaml"
WORKSPACE_FILES = {
    PIPELINE_FILE: build_orders_pipeline("""
        - type: composition
          name: taxed
          input: orders
          use: shared/tax.comp.yaml
          inputs:
            rows: orders
          config:
            rate: 0.2
        - type: transform
          name: shape
          input: taxed
          config:
            cxl: |
              use money.rates as rates
              emit gross = rates.gross(tax, $vars.limit)
        """),
    COMPOSITION_FILE: """\
_compose:
  name: tax
  inputs:
    rows:
      schema:
        - { name: price, type: float }
  outputs:
    out: add_tax
  config_schema:
    rate: { type: float, default: 0.1 }
nodes:
  - type: transform
    name: add_tax
    input: rows
    config:
      cxl: emit tax = price * $config.rate
""",
    MODULE_FILE: "let BASE = 2\n# Adds *tax*.\nfn gross(net, rate) = net * rate + BASE\n",
    SCHEMA_FILE: "- { name: code, type: string }\n",
    PATH_TARGET_CHANNEL_FILE: """\
channel:
  name: acme
  target: ./pipeline.yaml
vars:
  static:
    limit: { type: int, default: 7 }
config:
  taxed.rate: 0.3
""",
    "clinker.toml": """\
[catalog.pipelines]
shop = "pipeline.yaml"
[catalog.compositions]
tax = "shared/tax.comp.yaml"
[catalog.channels]
north = "tenants/north"
""",
    "tenants/north/channel.cfg.yaml": "channel:\n  name: north\n  targets: [shop]\n",
    CATALOG_CHANNEL_FILE: """\
channel:
  target: shop
config:
  taxed.rate: { value: 0.4 }
overrides:
  - op: set
    target: shape
    field: config.cxl
    value: emit gross = tax
""",
}


def create_edited_fixture(root, file_name, old_text, new_text):
    assert old_text in WORKSPACE_FILES[file_name]
    return CursorFixture(root, WORKSPACE_FILES | {file_name: WORKSPACE_FILES[file_name].replace(old_text, new_text, 1)})


@pytest.mark.parametrize(
    ("file_name", "old_text", "new_text", "expected_label"),
    [
        (PIPELINE_FILE, "rows: orders", "$0", "rows"),
        (PIPELINE_FILE, "rate: 0.2", "$0", "rate"),
        (PIPELINE_FILE, "shared/tax.comp.yaml", "shared/t$0", "tax.comp.yaml"),
        (PIPELINE_FILE, "money.rates as rates", "$0", "money.rates"),
        (PIPELINE_FILE, "money.rates as rates", "money.$0", "rates"),
        (PIPELINE_FILE, "rates.gross(tax, $vars.limit)", "rates.g$0", "gross"),
        (PIPELINE_FILE, "rates.gross(tax, $vars.limit)", "ta$0", "tax"),
        (COMPOSITION_FILE, "input: rows", "input: $0", "rows"),
        (COMPOSITION_FILE, "out: add_tax", "out: $0", "add_tax"),
        (COMPOSITION_FILE, "$config.rate", "$config.$0", "rate"),
        (MODULE_FILE, "+ BASE", "+ BA$0", "BASE"),
        (MODULE_FILE, "+ BASE", "+ ne$0", "net"),
        (SCHEMA_FILE, "string", "dec$0", "decimal"),
        (PATH_TARGET_CHANNEL_FILE, "limit: { type: int, default: 7 }", "$0", "limit"),
        (PATH_TARGET_CHANNEL_FILE, "taxed.rate: 0.3", "$0", "taxed.rate"),
        (PATH_TARGET_CHANNEL_FILE, "./pipeline.yaml", "./pi$0", "pipeline.yaml"),
        (CATALOG_CHANNEL_FILE, "target: shop", "target: $0", "shop"),
        (CATALOG_CHANNEL_FILE, "target: shape", "target: sh$0", "shape"),
        (CATALOG_CHANNEL_FILE, "= tax", "= stat$0", "status"),
    ],
)
def test_completion_offers_names_from_other_files(tmp_path, file_name, old_text, new_text, expected_label):
    fixture = create_edited_fixture(tmp_path, file_name, old_text, new_text)
    groups = compute_completions(fixture.project, fixture.analysis, fixture.offset).groups
    assert [item.label for group in groups for item in group.suggestions][:1] == [expected_label]


@pytest.mark.parametrize(
    ("file_name", "text_at_cursor", "expected_texts"),
    [
        (PIPELINE_FILE, "limit)", ["$vars.limit: int", "`100`", "`acme/shop.channel.yaml`: `7`"]),
        (PIPELINE_FILE, "rate: 0.2", ["$config.rate: float", "`0.1`", "`0.3`", "`0.4`"]),
        (PIPELINE_FILE, "tax, $vars", ["tax: float", "add_tax"]),
        (PIPELINE_FILE, "gross(tax", ["fn gross(net, rate)", r"Adds \*tax\*."]),
        (PIPELINE_FILE, "rates.gross", ["rules/money/rates.cxl", "let BASE: int"]),
        (COMPOSITION_FILE, "rows\n    config", ["price: float"]),
        (SCHEMA_FILE, "code", ["code: string"]),
        (PATH_TARGET_CHANNEL_FILE, "limit", ["$vars.limit: int", "`100`"]),
        (MODULE_FILE, "BASE\n", ["let BASE: int"]),
    ],
)
def test_hover_describes_symbols_from_other_files(tmp_path, file_name, text_at_cursor, expected_texts):
    fixture = create_edited_fixture(tmp_path, file_name, text_at_cursor, CURSOR_MARKER + text_at_cursor)
    markdown = get_hover(fixture.project, fixture.analysis, fixture.offset).markdown
    assert [expected_text for expected_text in expected_texts if expected_text not in markdown] == []


def test_signature_of_a_module_function(tmp_path):
    fixture = create_edited_fixture(tmp_path, PIPELINE_FILE, "$vars.limit)", "$0")
    assert get_signature_help(fixture.analysis, fixture.offset)[:3] == ("gross(net, rate)", ["net", "rate"], 1)


def test_channels_of_both_forms_are_listed(tmp_path):
    fixture = CursorFixture(tmp_path, WORKSPACE_FILES)
    assert [channel.label for channel in list_selectable_channels(fixture.project, fixture.path)] == [
        "north",
        "acme/shop.channel.yaml",
    ]


def test_dependents_of_a_file_follow_unsaved_edits(tmp_path):
    project = CursorFixture(tmp_path, WORKSPACE_FILES | {"other.cxl": CURSOR_MARKER}).project
    assert tmp_path / PIPELINE_FILE in project.find_dependents(tmp_path / MODULE_FILE)
    assert tmp_path / PATH_TARGET_CHANNEL_FILE in project.find_dependents(tmp_path / PIPELINE_FILE)
    assert project.find_dependents(tmp_path / SCHEMA_FILE) == []

    pipeline_yaml = WORKSPACE_FILES[PIPELINE_FILE]
    inline_schema_yaml = pipeline_yaml[pipeline_yaml.index("schema:") : pipeline_yaml.index("  - type: composition")]
    project.open_file(tmp_path / PIPELINE_FILE, pipeline_yaml.replace(inline_schema_yaml, f"schema: {SCHEMA_FILE}\n"))
    assert {tmp_path / PIPELINE_FILE, tmp_path / PATH_TARGET_CHANNEL_FILE} <= set(
        project.find_dependents(tmp_path / SCHEMA_FILE)
    )
