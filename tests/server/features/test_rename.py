"""Renames, asserted on the changed lines."""

import pytest

from clinker_lsp.features.edits.change import RefactoringError
from clinker_lsp.features.rename import prepare_rename, rename_symbol_at
from tests.support.cursor_fixture import PIPELINE_FILE, CursorFixture, build_orders_pipeline, build_transform_pipeline
from tests.support.refactoring import apply_action, apply_change, apply_rename, get_actions_keyed_by_title
from tests.support.shop import SHOP_FILES, create_fixture_at


def get_changed_lines(new_text_by_path, old_text_by_path=SHOP_FILES):
    return sorted(
        line.strip()
        for name, text in new_text_by_path.items()
        for line in text.splitlines()
        if line not in old_text_by_path[name].splitlines()
    )


@pytest.mark.parametrize(
    ("cursor_text", "expected_lines"),
    [
        ("input: $0orders", ["name: fresh", "name: fresh", "input: fresh"]),
        ("input: split.$0big", ["fresh: total > $vars.floor", "input: split.fresh"]),
        ("let $0net", ["let fresh = price * qty", "emit total = fresh + money.tax(fresh)"]),
        (
            "$vars.$0floor",
            ["fresh: { type: int, default: 10 }", "big: total > $vars.fresh", "fresh: { type: int, default: 50 }"],
        ),
        ("money.$0tax", ["emit total = net + money.fresh(net)", "fn fresh(amount) = amount * rate"]),
        ("inputs: { $0rows", ["inputs: { fresh: priced }", "fresh:", "input: fresh"]),
        (
            "config: { $0flat",
            ["config: { fresh: 2 }", "fresh: { type: int, default: 1 }", "emit due = total + $config.fresh"],
        ),
        (
            "== $0c.id",
            ["input: { o: priced, fresh: clients }", "where: 'o.client == fresh.id'", "emit city = fresh.city"],
        ),
        ("== c.$0id", ["- name: fresh  # the key", "source_name: id", "where: 'o.client == c.fresh'"]),
        (
            "filter $0qty",
            [
                "- { name: fresh, source_name: qty, type: int }",
                "let net = price * fresh",
                "filter fresh > 0  # qty counts items",
                'emit label = if fresh > 2 then "qty" else (100 / (fresh - 3)).to_string()',
            ],
        ),
        (
            "emit $0price",
            [
                "- { name: fresh, source_name: price, type: float }",
                "let net = fresh * qty",
                "emit fresh = fresh.round(1)",
            ],
        ),
        (
            "big: $0total",
            [
                "emit fresh = net + money.tax(net)",
                "big: fresh > $vars.floor",
                "emit amount = o.fresh",
                "- { name: fresh, type: float }",
                "emit due = fresh + $config.flat",
            ],
        ),
        ("sum($0amount", ["emit fresh = o.total", "cxl: emit amount = sum(fresh * 2)"]),
        (
            "group_by: [$0city",
            ["- { name: fresh, source_name: city, type: string }", "emit fresh = c.fresh", "group_by: [fresh]"],
        ),
    ],
)
def test_rename_updates_every_occurrence(tmp_path, cursor_text, expected_lines):
    assert get_changed_lines(apply_rename(create_fixture_at(tmp_path, cursor_text), "fresh")) == sorted(expected_lines)


@pytest.mark.parametrize(
    ("cursor_text", "expected_lines", "expected_path"),
    [
        ("use $0money", ["emit total = net + cash.tax(net)", "use cash"], "rules/cash.cxl"),
        ("use: $0fee", ["use: cash.comp.yaml"], "cash.comp.yaml"),
    ],
)
def test_renaming_a_module_or_a_composition_renames_its_file(tmp_path, cursor_text, expected_lines, expected_path):
    assert get_changed_lines(apply_rename(create_fixture_at(tmp_path, cursor_text), "cash")) == expected_lines
    assert (tmp_path / expected_path).exists()


def test_a_rename_in_a_composition_reaches_every_caller(tmp_path):
    files = SHOP_FILES | {"other.yaml": SHOP_FILES[PIPELINE_FILE].replace("out/", "elsewhere/")}
    fixture = create_fixture_at(tmp_path, "emit due = $0total", "fee.comp.yaml", files)
    new_text_by_path = apply_rename(fixture, "gross")
    assert "big: gross > $vars.floor" in new_text_by_path[PIPELINE_FILE]
    assert new_text_by_path["other.yaml"] == new_text_by_path[PIPELINE_FILE].replace("out/", "elsewhere/")


def test_a_schema_shared_by_an_alias_is_renamed_for_both_sources(tmp_path):
    nodes_yaml = """
        - { type: source, name: late, config: { name: late, type: csv, path: late.csv, schema: *columns } }
        - { type: transform, name: a, input: orders, config: { cxl: "filter $0id > 0" } }
        - { type: transform, name: b, input: late, config: { cxl: 'filter id < 9' } }
    """
    text = build_orders_pipeline(nodes_yaml).replace("schema:\n", "schema: &columns\n").replace("\n", "\r\n")
    expected = (
        text.replace("$0", "").replace("filter id", "filter key").replace("name: id", "name: key, source_name: id")
    )
    assert apply_rename(CursorFixture(tmp_path, text), "key") == {PIPELINE_FILE: expected}


def test_node_rename_updates_source_variable_qualifiers(tmp_path):
    nodes_yaml = """
        - type: transform
          name: $0tagged
          input: orders
          config: { declares: [{ name: code, scope: source, type: int }], cxl: emit $source.code = 1 }
        - { type: merge, name: both, inputs: [tagged, orders] }
        - { type: transform, name: last, input: both, config: { cxl: emit c = $source.tagged.code } }
    """
    text = build_orders_pipeline(nodes_yaml)
    assert apply_rename(CursorFixture(tmp_path, text), "marked") == {
        PIPELINE_FILE: text.replace("$0", "").replace("tagged", "marked")
    }


@pytest.mark.parametrize(
    ("cursor_text", "new_name", "reason"),
    [
        ("name: $0priced", "split", "already a node"),
        ("name: $0priced", "a.b", "can contain only"),
        ("split.$0big", "small", "already a port"),
        ("filter $0qty", "price", "already"),
        ("filter $0qty", "total", "already exists at `priced`"),
        ("filter $0qty", "net", "means something else"),
        ("filter $0qty", "money", "means something else"),
        ("filter $0qty", "due", "already exists at"),
        ("filter $0qty", "Due", "already names"),
        ("filter $0qty", "unit count", "not a valid CXL name"),
        ("filter $0qty", "if", "not a valid CXL name"),
        ("let $0net", "qty", "means something else"),
        ("- $0Due", "qty", "already writes"),
        ("== $0c.id", "o", "already a qualifier"),
        ("money.$0tax", "rate", "already a member"),
        ("path: $0orders.csv", "other", "Only the file of"),
    ],
)
def test_an_invalid_or_conflicting_name_is_rejected(tmp_path, cursor_text, new_name, reason):
    fixture = create_fixture_at(tmp_path, cursor_text)
    with pytest.raises(RefactoringError, match=reason):
        rename_symbol_at(fixture.project, fixture.analysis, fixture.offset, new_name)


def test_a_let_may_take_the_name_of_an_emit(tmp_path):
    text = build_transform_pipeline('let n$0et = 1\nemit gross = net\nemit b = "net"')
    assert apply_rename(CursorFixture(tmp_path, text), "gross")[PIPELINE_FILE] == build_transform_pipeline(
        'let gross = 1\nemit gross = gross\nemit b = "net"'
    )


def test_prepare_rename_gives_the_span_of_a_renamable_name(tmp_path):
    def get_rename_range_text(cursor_text):
        fixture = create_fixture_at(tmp_path, cursor_text)
        span = prepare_rename(fixture.project, fixture.analysis, fixture.offset)
        return span and span.text

    assert [
        get_rename_range_text(cursor_text) for cursor_text in ("input: spl$0it.big", "use: fee.co$0mp", "price.ro$0und")
    ] == [
        "split",
        "fee",
        None,
    ]


def test_a_name_from_the_environment_is_not_renamed(tmp_path):
    fixture = CursorFixture(tmp_path, build_transform_pipeline("emit a = $0id + ${COLUMN:-id}"))
    with pytest.raises(RefactoringError, match="does not contain the name"):
        rename_symbol_at(fixture.project, fixture.analysis, fixture.offset, "key")


def test_a_changed_header_is_announced_and_can_be_kept(tmp_path):
    fixture = create_fixture_at(tmp_path, "emit $0total")
    change = rename_symbol_at(fixture.project, fixture.analysis, fixture.offset, "gross")
    assert "`out/large.csv`, `out/fees.csv`" in change.notice and "sums" not in change.notice
    renamed_text = apply_change(fixture, change)[PIPELINE_FILE]
    mapped_text = apply_change(
        fixture, get_actions_keyed_by_title(fixture)["Keep the header `total` through `mapping`"].build_change()
    )[PIPELINE_FILE]
    assert mapped_text == renamed_text.replace(
        "include_unmapped: false\n",
        "include_unmapped: false\n      mapping:\n        - price\n        - total: gross\n        - label\n",
    ).replace("- Due: due\n", "- Due: due\n        - client\n        - qty\n        - price\n        - total: gross\n")


def build_sink_yaml(name, extra_config, file_format="csv"):
    config = f"name: {name}, type: {file_format}, path: {name}.txt, {extra_config}"
    return f"- {{ type: sink, name: {name}, input: orders, config: {{ {config} }} }}\n"


def test_keeping_a_header_does_not_map_a_column_whose_parent_is_excluded(tmp_path):
    text = build_orders_pipeline(build_sink_yaml("out", "exclude: [card]")).replace("status", "card.number")
    new_text = apply_action(tmp_path, text.replace("price", "$0price"), "Keep the header `price` through `mapping`")
    assert new_text == text.replace("[card]", "[card], mapping: [id, { price: price }]")


def test_keeping_a_header_edits_a_shared_mapping_once(tmp_path):
    text = build_orders_pipeline(build_sink_yaml("a", "mapping: &m [price]") + build_sink_yaml("b", "mapping: *m"))
    new_text = apply_action(tmp_path, text.replace("price,", "$0price,"), "Keep the header `price` through `mapping`")
    assert new_text == text.replace("[price]", "[{ price: price }]")


@pytest.mark.parametrize(
    ("columns_yaml", "sink_yaml", "reason"),
    [
        ("{ name: $0card.number, type: string }", build_sink_yaml("out", "exclude: [card]"), "as part of `card`"),
        (
            "{ name: $0card, type: string }\n        - { name: card.number, type: string }",
            build_sink_yaml("out", "exclude: [card]"),
            "as part of `card`",
        ),
        ("{ name: $0seg_id, type: string }", build_sink_yaml("out", "exclude: [id]", "hl7"), "write its segments"),
        ("&text { name: $0city, type: string }\n        - { <<: *text, name: state }", "", "inherit the `source_name`"),
    ],
)
def test_a_rename_that_would_change_the_output_values_is_rejected(tmp_path, columns_yaml, sink_yaml, reason):
    text = build_orders_pipeline(sink_yaml).replace("{ name: status, type: string }", columns_yaml)
    fixture = CursorFixture(tmp_path, text)
    with pytest.raises(RefactoringError, match=reason):
        rename_symbol_at(fixture.project, fixture.analysis, fixture.offset, "fresh")


def test_a_column_that_an_envelope_section_reads_is_not_renamed(tmp_path):
    source_yaml = """
    - type: source
      name: batches
      config:
        name: batches
        type: csv
        path: batches.csv
        envelope: { sections: { head: { extract: { record_type: H }, fields: { batch: string } } } }
        schema:
          discriminator: { field: kind }
          records:
            - { id: head, tag: H, columns: [{ name: kind, type: string }, { name: $0batch, type: string }] }
    """
    fixture = CursorFixture(tmp_path, build_orders_pipeline(source_yaml))
    with pytest.raises(RefactoringError, match="section `head`"):
        rename_symbol_at(fixture.project, fixture.analysis, fixture.offset, "fresh")


def test_a_mapped_header_is_unchanged_by_a_later_rename(tmp_path):
    schema_fixture = create_fixture_at(tmp_path, "- { name: $0id", "orders.schema.yaml")
    pipeline_fixture = create_fixture_at(tmp_path, "        - $0id")
    assert (
        "- id: id\n"
        in apply_change(
            pipeline_fixture,
            get_actions_keyed_by_title(pipeline_fixture)["Keep the header `id` through `mapping`"].build_change(),
        )[PIPELINE_FILE]
    )
    change = rename_symbol_at(schema_fixture.project, schema_fixture.analysis, schema_fixture.offset, "key")
    assert (change.notice, "- id: key\n" in schema_fixture.compute_edited_texts(change.edits)[PIPELINE_FILE]) == (
        "",
        True,
    )


def test_rename_updates_a_catalog_composition_and_rejects_a_catalog_module(tmp_path):
    catalog_toml = '[catalog.compositions]\n"shop.fee" = "fee.comp.yaml"\n[catalog.rules]\nmoney = "rules/money.cxl"\n'
    files = SHOP_FILES | {"clinker.toml": catalog_toml}
    module_fixture = create_fixture_at(tmp_path, "use $0money", files=files)
    with pytest.raises(RefactoringError, match="catalog"):
        rename_symbol_at(module_fixture.project, module_fixture.analysis, module_fixture.offset, "cash")
    new_text_by_path = apply_rename(create_fixture_at(tmp_path, "use: $0fee", files=files), "levy")
    assert new_text_by_path["clinker.toml"] == catalog_toml.replace("fee.comp", "levy.comp")


def test_a_column_that_is_collected_into_maps_is_not_renamed(tmp_path):
    yaml_to_replace = SHOP_FILES[PIPELINE_FILE][SHOP_FILES[PIPELINE_FILE].index("      cxl: |\n        emit city") :]
    files = SHOP_FILES | {
        PIPELINE_FILE: SHOP_FILES[PIPELINE_FILE].replace(yaml_to_replace, '      match: collect\n      cxl: ""\n')
    }
    fixture = create_fixture_at(tmp_path, "name: $0city", files=files)
    with pytest.raises(RefactoringError, match="map key"):
        rename_symbol_at(fixture.project, fixture.analysis, fixture.offset, "town")


def test_a_position_column_gets_no_source_name(tmp_path):
    text = build_orders_pipeline("").replace("csv", "json").replace("name: id", "name: $0id")
    text = text.replace("      schema:", "      split_to_rows: [{ field: items, position_column: id }]\n      schema:")
    assert apply_rename(CursorFixture(tmp_path, text), "place") == {
        PIPELINE_FILE: text.replace("$0", "").replace(": id", ": place")
    }


@pytest.mark.parametrize(
    ("branch_name", "node_name", "expected_input"), [("$0big", "big", "split.fresh"), ("big", "$0big", "split.big")]
)
def test_rename_qualifies_the_input_of_a_node_named_like_its_branch(tmp_path, branch_name, node_name, expected_input):
    text = build_orders_pipeline(
        f"- {{ type: route, name: split, input: orders, "
        f"config: {{ conditions: {{ {branch_name}: id > 1 }}, default: rest }} }}\n"
        f"- {{ type: transform, name: {node_name}, input: split, config: {{ cxl: emit a = 1 }} }}\n"
    )
    assert f"input: {expected_input}," in apply_rename(CursorFixture(tmp_path, text), "fresh")[PIPELINE_FILE]
