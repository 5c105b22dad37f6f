import re
from textwrap import dedent

import pytest

from clinker_lsp.features.completion.complete import compute_completions
from clinker_lsp.features.completion.items import SuggestionKind, expand_snippet
from clinker_lsp.features.completion.skeletons import complete_unrecognized_file
from tests.support.cursor_fixture import (
    PIPELINE_FILE,
    SOURCE_ONLY_PIPELINE_YAML,
    CursorFixture,
    build_orders_pipeline,
    build_transform_pipeline,
)

TRANSFORM_AND_ROUTE_YAML = """
- type: transform
  name: clean
  input: orders
  config:
    cxl: emit total = price * 2
- type: route
  name: split
  input: clean
  config:
    conditions:
      large: total > 10
    default: small
"""


@pytest.fixture
def get_completion_labels(tmp_path):
    def complete_labels(files, kind=None, **settings):
        fixture = CursorFixture(tmp_path, files, **settings)
        groups = compute_completions(fixture.project, fixture.analysis, fixture.offset).groups
        return [item.label for group in groups for item in group.suggestions if kind in (None, item.kind)]

    return complete_labels


@pytest.fixture
def accept_completion(tmp_path):
    def apply_item(text, label):
        fixture = CursorFixture(tmp_path, text)
        groups = compute_completions(fixture.project, fixture.analysis, fixture.offset).groups
        (start, end, _), item = next(
            (group, item) for group in groups for item in group.suggestions if item.label == label
        )
        indent = " " * fixture.analysis.file.get_position(start).column
        inserted_text = expand_snippet(item.snippet).replace("\n", "\n" + indent) if item.snippet else item.label
        return fixture.text[:start] + inserted_text + fixture.text[end:]

    return apply_item


def build_pipeline_with_route(extra_nodes_yaml):
    return build_orders_pipeline(TRANSFORM_AND_ROUTE_YAML + dedent(extra_nodes_yaml).lstrip("\n"))


@pytest.mark.parametrize("input_line", ["input: $0", "input: '$0'", 'input: "$0', "input: $0 # from where?"])
def test_input_offers_nodes_and_branches_nearest_first(get_completion_labels, input_line):
    assert get_completion_labels(build_pipeline_with_route(f"- type: sink\n  name: out\n  {input_line}\n")) == [
        "split.large",
        "split.small",
        "clean",
        "orders",
    ]


def test_input_never_offers_a_cycle(get_completion_labels):
    assert get_completion_labels(
        build_orders_pipeline(TRANSFORM_AND_ROUTE_YAML.replace("input: orders", "input: $0"))
    ) == ["orders"]


def test_input_is_completed_before_the_node_has_a_type(get_completion_labels):
    assert "clean" in get_completion_labels(build_pipeline_with_route("- name: out\n  input: $0\n"))


def test_a_branch_replaces_the_whole_reference(accept_completion):
    assert accept_completion(build_pipeline_with_route("- type: sink\n  input: split.l$0ar\n"), "split.large").endswith(
        "input: split.large\n"
    )


@pytest.mark.parametrize("inputs", ["[orders, $0]", "[orders, $0", "\n    - orders\n    - $0"])
def test_merge_inputs_leave_out_those_already_listed(get_completion_labels, inputs):
    assert get_completion_labels(build_pipeline_with_route(f"- type: merge\n  name: all\n  inputs: {inputs}\n")) == [
        "split.large",
        "split.small",
        "clean",
    ]


@pytest.mark.parametrize(
    ("node_type", "config"),
    [
        ("aggregate", "group_by: [$0]"),
        ("aggregate", "group_by: $0"),
        ("sink", "exclude: [$0]"),
        ("sink", "sort_order:\n      - field: $0"),
        ("sink", "sort_order:\n      - { field: $0 }"),
        ("sink", "mapping:\n      - $0"),
        ("sink", "mapping:\n      - renamed: $0"),
        ("cull", "partition_by: [$0]"),
    ],
)
def test_yaml_keys_that_take_columns_offer_them(get_completion_labels, node_type, config):
    text = build_pipeline_with_route(
        f"- type: {node_type}\n  name: last\n  input: split.large\n  config:\n    {config}\n"
    )
    assert get_completion_labels(text, SuggestionKind.COLUMN) == ["id", "status", "price", "total"]


def test_a_column_that_needs_quotes_gets_them(accept_completion):
    text = build_orders_pipeline("- type: sink\n  input: orders\n  config:\n    exclude: [$0]\n").replace(
        "status", "'a, b'"
    )
    assert accept_completion(text, "a, b").endswith('exclude: ["a, b"]\n')


@pytest.mark.parametrize(
    ("cxl", "expected_first"),
    [
        ("emit a = pr$0", "price"),
        ("emit a = (1 + pr$0", "price"),
        ("emit a = if sta$0 == then", "status"),
        ("emit broken = = 1\nemit a = pr$0\nemit b = (", "price"),
        ("let net = 1\nemit a = ne$0", "net"),
        ("emit a = $vars.$0", "limit"),
        ("emit a = $va$0", "$vars"),
        ("emit a = status.upp$0", "upper"),
        ("emit a = 1\n$0", "emit"),
        ("fil$0", "filter"),
        ("$0", "emit"),
        ("emit a = if id > 1 $0", "then"),
    ],
)
def test_cxl_best_match_first(get_completion_labels, cxl, expected_first):
    assert get_completion_labels(build_transform_pipeline(cxl))[0] == expected_first


def test_methods_fit_the_receiver(get_completion_labels):
    string_methods, number_methods = (
        get_completion_labels(build_transform_pipeline(f"emit a = {column}.$0")) for column in ("status", "price")
    )
    assert "upper" in string_methods
    assert "upper" not in number_methods
    assert "round" in number_methods
    assert "round" not in string_methods


@pytest.mark.parametrize("cxl", ['emit a = "pr$0"', "# pr$0", "emit a = 1.$0"])
def test_no_columns_in_strings_comments_or_numbers(get_completion_labels, cxl):
    assert get_completion_labels(build_transform_pipeline(cxl), SuggestionKind.COLUMN) == []


def test_a_method_gets_its_brackets_once(accept_completion):
    assert accept_completion(build_transform_pipeline("emit a = status.up$0"), "upper").endswith("status.upper()\n")
    assert accept_completion(build_transform_pipeline("emit a = status.lo$0wer()"), "upper").endswith(
        "status.upper()\n"
    )


@pytest.mark.parametrize(
    "condition", ["$0", "'id > 1 and $0'", '"status == \\"a\\" or $0"', "'id > $0", ">\n        $0"]
)
def test_route_conditions_offer_columns_in_any_quoting(get_completion_labels, condition):
    text = build_orders_pipeline(TRANSFORM_AND_ROUTE_YAML.replace("total > 10", condition))
    assert get_completion_labels(text, SuggestionKind.COLUMN) == ["id", "status", "price", "total"]


def test_aggregate_functions_only_in_an_aggregate(get_completion_labels):
    aggregate_yaml = "- type: aggregate\n  name: totals\n  input: orders\n  config:\n    cxl: |\n      emit a = $0\n"
    assert "sum" in get_completion_labels(build_orders_pipeline(aggregate_yaml))
    assert "sum" not in get_completion_labels(build_transform_pipeline("emit a = $0"))


@pytest.mark.parametrize(("where", "expected"), [("$0", "left"), ("right.$0", "total"), ("left.id == ri$0", "right")])
def test_where_offers_qualifiers_and_their_columns(get_completion_labels, where, expected):
    text = build_pipeline_with_route(
        f"- type: combine\n  name: j\n  input: {{ left: orders, right: clean }}\n  config:\n    where: {where}\n"
    )
    assert expected in get_completion_labels(text)


@pytest.mark.parametrize(("prefix", "expected_first"), [("", "left.id"), ("t", "right.total"), ("left", "left")])
def test_combine_offers_only_qualified_columns(get_completion_labels, prefix, expected_first):
    text = build_pipeline_with_route(
        "- type: combine\n  name: j\n  input: { left: orders, right: clean }\n  config:\n"
        f"    where: left.id == right.id\n    propagate_ck: driver\n    cxl: emit result = {prefix}$0\n"
    )
    assert get_completion_labels(text)[0] == expected_first
    assert [label for label in get_completion_labels(text, SuggestionKind.COLUMN) if "." not in label] == []


@pytest.mark.parametrize(
    ("nodes_yaml", "expected_label", "excluded_label"),
    [
        ("- type: source\n  config:\n    schema:\n      - { name: a, $0 }\n", "role", "name"),
        ("- type: source\n  config:\n    schema:\n      - { name: a, role: $0 }\n", "measure", "int"),
        ("- type: source\n  config:\n    schema:\n      - { name: a, occurs: { fill: $0 } }\n", "shift", "max"),
        ("- type: source\n  config:\n    schema:\n      - { name: a, fields: [{ $0 }] }\n", "width", "delimiter"),
        ("- type: source\n  config:\n    schema:\n      - { name: a, count_field: { $0 } }\n", "width", "type"),
        ("- type: source\n  config:\n    type: json\n    $0\n", "max_output_rows_per_input", "type"),
        ("- type: route\n  name: r\n  $0\n", "field_roles", "name"),
        ("- type: route\n  name: r\n  input: clean\n  field_roles: { total: $0 }\n", "identifier", "total"),
        ("- type: cull\n  name: c\n  input: clean\n  config:\n    order_by: [$0]\n", "total", "asc"),
        ("- type: cull\n  config:\n    order_by: [{ field: a, null_order: $0 }]\n", "first", "drop"),
        ("- type: sink\n  config:\n    type: csv\n    options: { encoding: $0 }\n", "iso-8859-1", "delimiter"),
    ],
)
def test_role_group_and_limit_keys_and_values_are_offered(
    get_completion_labels, nodes_yaml, expected_label, excluded_label
):
    labels = get_completion_labels(build_pipeline_with_route(nodes_yaml))
    assert expected_label in labels
    assert excluded_label not in labels


@pytest.mark.parametrize(
    ("nodes_yaml", "expected_label", "excluded_label"),
    [
        ("- type: route\n  name: r\n  $0\n", "input", "name"),
        ("- type: route\n  inp$0\n  name: r\n", "input", "type"),
        ("- type: route\n  config:\n    $0\n", "conditions", "cxl"),
        ("- type: route\n  config:\n    mo$0\n    default: x\n", "mode", "default"),
        ("- type: route\n  config: { default: x, $0 }\n", "mode", "default"),
        ("- type: sink\n  config:\n    type: csv\n    options:\n      $0\n", "delimiter", "pretty"),
        ("- type: $0\n", "transform", "output"),
        ("- type: route\n  config:\n    mode: $0\n", "inclusive", "mode"),
        ("- type: sink\n  config:\n    include_header: $0\n", "false", "path"),
    ],
)
def test_only_applicable_keys_and_values_are_offered(get_completion_labels, nodes_yaml, expected_label, excluded_label):
    labels = get_completion_labels(build_orders_pipeline(nodes_yaml))
    assert expected_label in labels
    assert excluded_label not in labels


@pytest.mark.parametrize(
    "text",
    [
        SOURCE_ONLY_PIPELINE_YAML + "$0",
        SOURCE_ONLY_PIPELINE_YAML + "err$0\n",
        "e$0\n" + SOURCE_ONLY_PIPELINE_YAML,
        "$0\n" + SOURCE_ONLY_PIPELINE_YAML,
    ],
)
def test_unused_top_level_keys_are_offered(get_completion_labels, text):
    assert get_completion_labels(text, SuggestionKind.KEY) == ["error_handling", "_notes"]


def test_column_types_are_offered(get_completion_labels):
    assert get_completion_labels(SOURCE_ONLY_PIPELINE_YAML.replace("type: float", "type: da$0"))[:2] == [
        "date",
        "date_time",
    ]


def test_a_file_that_uses_type_output_is_offered_output_instead_of_sink(get_completion_labels):
    labels = get_completion_labels(build_orders_pipeline("- type: output\n  name: a\n- type: $0\n"))
    assert "output" in labels
    assert "sink" not in labels


def test_a_key_completion_adds_only_missing_punctuation(accept_completion):
    assert accept_completion(build_orders_pipeline("- type: transform\n  config:\n    c$0\n"), "cxl").endswith(
        "cxl: |\n        \n"
    )
    assert accept_completion(build_orders_pipeline("- type: transform\n  i$0np: orders\n"), "input").endswith(
        "    input: orders\n"
    )


def test_paths_stay_inside_the_workspace(get_completion_labels):
    files = {"data/a.csv": "", "data/.hidden": "", "data/old/b.csv": ""}
    assert get_completion_labels(
        {PIPELINE_FILE: SOURCE_ONLY_PIPELINE_YAML.replace("orders.csv", "data/$0"), **files}
    ) == [
        "a.csv",
        "old/",
    ]
    assert (
        get_completion_labels({PIPELINE_FILE: SOURCE_ONLY_PIPELINE_YAML.replace("orders.csv", "../$0"), **files}) == []
    )


def test_a_name_from_the_environment_is_offered_as_its_placeholder(get_completion_labels, monkeypatch):
    monkeypatch.setenv("COLUMN", "hunter2")
    text = build_transform_pipeline("emit a = $0").replace("name: status", "name: ${COLUMN}")
    assert get_completion_labels(text, SuggestionKind.COLUMN) == ["id", "${COLUMN}", "price"]


FOUR_SPACE_SOURCE_YAML = re.sub(r"(?m)^ +", lambda indent: indent[0] * 2, SOURCE_ONLY_PIPELINE_YAML).replace(
    "- type", "-   type"
)
UNINDENTED_SOURCE_YAML = re.sub(r"(?m)^  (?=- type|  (?!limit))", "", SOURCE_ONLY_PIPELINE_YAML)


@pytest.mark.parametrize(
    "text",
    [
        SOURCE_ONLY_PIPELINE_YAML + "  - $0\n",
        SOURCE_ONLY_PIPELINE_YAML + "  $0\n",
        SOURCE_ONLY_PIPELINE_YAML.replace("  - type", "  - $0\n  - type"),
        FOUR_SPACE_SOURCE_YAML + "    -   $0\n",
        UNINDENTED_SOURCE_YAML + "- $0\n",
        UNINDENTED_SOURCE_YAML + "$0\n",
    ],
)
def test_every_node_snippet_is_valid_at_any_indentation(tmp_path, get_completion_labels, accept_completion, text):
    node_types = get_completion_labels(text, SuggestionKind.SNIPPET)
    assert len(node_types) == 11
    for node_type in node_types:
        analysis = CursorFixture(tmp_path, accept_completion(text, node_type)).analysis
        assert (
            node_type == "source" or "orders" in analysis.graph.checked_node_by_name[f"{node_type}_1"].node.input_names
        )
        shape_codes = {"yaml-syntax", "unknown-key", "missing-key", "invalid-value", "ignored-key", "E202"}
        assert [diagnostic.message for diagnostic in analysis.diagnostics if diagnostic.rule.code in shape_codes] == []


def test_a_method_that_takes_a_closure_offers_its_parameter(accept_completion):
    assert accept_completion(build_transform_pipeline('emit a = status.split(",").map($0)'), "it =>").endswith(
        ".map(it => )\n"
    )


def test_a_comprehension_offers_its_filter(get_completion_labels):
    assert "if" in get_completion_labels(build_transform_pipeline('emit a = [s for s in status.split(",") $0]'))
    assert "if" not in get_completion_labels(build_transform_pipeline("emit a = [status $0]"))


@pytest.mark.parametrize(("check_cxl", "is_offered"), [("no$0", True), ("id > 1 and no$0", False)])
def test_not_empty_is_offered_only_as_a_whole_check(get_completion_labels, check_cxl, is_offered):
    text = build_transform_pipeline("emit a = 1") + f"      validations:\n        - check: {check_cxl}\n"
    assert ("not_empty" in get_completion_labels(text)) is is_offered


def test_columns_are_offered_inside_an_unclosed_quote(get_completion_labels):
    text = build_orders_pipeline(TRANSFORM_AND_ROUTE_YAML.replace("total > 10", '"to$0\n      other: "id > 1"'))
    assert get_completion_labels(text)[0] == "total"


def test_the_default_of_a_bool_offers_true_and_false(get_completion_labels):
    assert get_completion_labels(
        SOURCE_ONLY_PIPELINE_YAML.replace("type: int, default: 100", "type: bool, default: $0")
    ) == [
        "true",
        "false",
    ]


def test_a_secret_column_name_has_no_alias(get_completion_labels, monkeypatch):
    monkeypatch.setenv("SECRET", "Hunter-Two-22")
    text = build_transform_pipeline("emit a = $0").replace("name: status", 'name: "${SECRET}"')
    assert get_completion_labels(text, SuggestionKind.COLUMN) == ["id", "price"]


def test_a_node_snippet_reads_a_branch_that_is_still_unread(accept_completion):
    text = build_pipeline_with_route(
        "- { type: sink, name: done, input: split.large, config: { name: done, type: csv, path: a.csv } }\n- $0\n"
    )
    assert "input: split.small" in accept_completion(text, "sink")


def test_a_type_can_be_completed_as_nullable(accept_completion):
    assert "type: { nullable: string } }" in accept_completion(
        SOURCE_ONLY_PIPELINE_YAML.replace("type: float", "type: nu$0"), "nullable"
    )


def test_each_skeleton_is_recognized_and_valid(tmp_path):
    fixture = CursorFixture(tmp_path, "# New\n$0")
    [group] = complete_unrecognized_file(
        fixture.project, fixture.project.open_files[fixture.path], fixture.offset
    ).groups
    file_names = [PIPELINE_FILE, "a.comp.yaml", "a.test.yaml", "a.channel.yaml", "job.yaml"]
    text_by_path = {
        name: expand_snippet(item.snippet) for name, item in zip(file_names, group.suggestions, strict=True)
    }
    project = CursorFixture(tmp_path, text_by_path).project
    assert all(project.get_file_kind(tmp_path / name) for name in file_names)
    # A channel is valid only with its catalog entry.
    assert [name for name in file_names if not project.get_analysis(tmp_path / name).is_valid] == ["a.channel.yaml"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("pipeline:\n  $0", "name"),
        ("pipeline:\nno$0", "nodes"),
        ("input:\nact$0", "actions"),
        ("services:\n  $0", None),
    ],
)
def test_a_lone_first_key_offers_the_next_keys(tmp_path, text, expected):
    fixture = CursorFixture(tmp_path, text)
    result = complete_unrecognized_file(fixture.project, fixture.project.open_files[fixture.path], fixture.offset)
    assert (result and result.groups[0].suggestions[0].label) == expected


@pytest.mark.parametrize("format_entry", ["format: $0", 'format: "$0"', "format: '%d$0'"])
def test_a_date_column_offers_formats(accept_completion, format_entry):
    text = accept_completion(
        SOURCE_ONLY_PIPELINE_YAML.replace("type: float", f"type: {{ nullable: date }}, {format_entry}"), "%d.%m.%Y"
    )
    assert re.search(r"""format: (["'])%d.%m.%Y\1 }""", text)


def test_a_date_method_offers_formats(accept_completion, get_completion_labels):
    assert 'status.to_date("%d.%m.%Y"\n' in accept_completion(
        build_transform_pipeline('emit a = status.to_date("%d$0'), "%d.%m.%Y"
    )
    assert "%d/%m/%Y %H:%M" in get_completion_labels(build_transform_pipeline('emit a = status.try_datetime("$0")'))
    assert get_completion_labels(build_transform_pipeline('emit date = status.contains("$0")')) == []
    assert get_completion_labels(SOURCE_ONLY_PIPELINE_YAML.replace("type: float", "type: float, format: $0")) == []


@pytest.mark.parametrize("column_name", ["INPUT_ID", "NAME", "COLUMN_1"])
def test_a_node_snippet_keeps_a_column_named_like_a_placeholder(accept_completion, column_name):
    text = SOURCE_ONLY_PIPELINE_YAML.replace("name: id,", f"name: {column_name},") + "  - $0\n"
    assert f"group_by: [{column_name}]" in accept_completion(text, "aggregate")
