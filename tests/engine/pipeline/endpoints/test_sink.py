import pytest

from clinker_engine.base.span import apply_edits
from clinker_engine.pipeline.endpoints.path_templates import (
    parse_path_template,
    render_path_template,
    render_split_file_name,
)
from clinker_engine.pipeline.endpoints.projection import map_output_to_input_columns
from clinker_engine.pipeline.endpoints.sink_differences import SINK_SORT_UNDER_CORRELATION
from tests.support.cursor_fixture import PIPELINE_FILE
from tests.support.disk_workspace import DiskWorkspace
from tests.support.pipelines import (
    COLUMNS_YAML,
    analyze_text,
    get_errors,
    get_warnings,
    node,
    pipeline,
    sink,
    source,
    transform,
)

MULTI_VALUE_SOURCE = source(
    extra_entries_yaml="split_values: [tags]",
    columns_yaml=COLUMNS_YAML + ", {name: tags, type: string, multiple: true}",
)
ERROR_HANDLING_TEMPLATE = "error_handling: {strategy: continue, dlq: {path: %s}}"
RECONSTRUCT_ENVELOPE_YAML = "reconstruct_envelope: true"


def build_sink(extra_entries_yaml="", format_name="csv", path="out.csv", input_name="orders"):
    return node("sink", "out", input_name, f"name: out, type: {format_name}, path: '{path}', {extra_entries_yaml}")


@pytest.mark.parametrize(
    ("sink_text", "expected"),
    [
        (build_sink("mapping: {total: qty}"), ("E364", "mapping")),
        (build_sink("mapping: []"), ("E364", "mapping")),
        (build_sink("mapping: [{a: id}, {a: qty}]"), ("E364", "a")),
        (build_sink("mapping: [{qty: id}]"), ("E364", "qty")),
        (build_sink("mapping: [{a: id}], exclude: [id]"), ("E364", "id")),
        (build_sink("mapping: [{a: id, b: id}]"), ("invalid-value", "a")),
        (build_sink("mapping: [qyt], include_unmapped: false"), ("E365", "qyt")),
        (build_sink("sort_order: [{field: qyt}]"), ("E203", "qyt")),
        (build_sink("split: {naming: '{stem}_{seq}'}"), ("E367", "{seq}")),
        (build_sink("split: {naming: '../{seq:2}'}"), ("outside-workspace", "../{seq:2}")),
        (build_sink("split: {}", "x12"), ("E338", "split")),
        (build_sink("split: {}", "hl7"), ("E339", "split")),
        (build_sink("join_values: [id]", "json"), ("E362", "join_values")),
        (build_sink("join_values: [{field: id, delimiter: '::'}]"), ("E362", "::")),
        (build_sink("", "fixed_width"), ("missing-key", "fixed_width")),
        (
            build_sink(
                "schema: [{name: id, type: string, width: 3}, {name: qty, type: int, start: 2, end: 4}]", "fixed_width"
            ),
            ("invalid-layout", "qty"),
        ),
        (build_sink(path="{chanel}.csv"), ("invalid-value", "chanel")),
        (build_sink(path="{channel.csv"), ("invalid-value", "{")),
        (build_sink(path="{source_name:other}.csv"), ("invalid-value", "other")),
        (build_sink(path="out/"), ("invalid-value", "out/")),
        (build_sink(path="a/../out.csv"), ("outside-workspace", "a/../out.csv")),
        (build_sink(path="/out.csv"), ("outside-workspace", "/out.csv")),
        (build_sink(path="./in.csv"), ("output-is-input", "./in.csv")),
        (build_sink(f"{RECONSTRUCT_ENVELOPE_YAML}, split: {{}}"), ("E347", "reconstruct_envelope")),
        (build_sink(f"{RECONSTRUCT_ENVELOPE_YAML}, options: {{envelope: {{header_from_doc: top}}}}"), ("E346", "top")),
    ],
)
def test_each_invalid_sink_gives_one_error(sink_text, expected):
    assert get_errors(pipeline(source(), sink_text)) == [expected]


@pytest.mark.parametrize(
    ("extra_entries_yaml", "expected"),
    [
        ("mapping: [{id: qty}, {qty: id}]", []),
        ("mapping: [{qty: id}], exclude: [qty]", []),
        ("mapping: [only_in_the_file]", []),
        ("exclude: [qtyy]", [("undeclared-column", "qtyy")]),
        ("mapping: [{key: id}], split: {group_key: key}", []),
        ("split: {repeat_header: false}", []),
        ("mapping: [2024]", [("not-portable", "2024")]),
        ("mapping: ['2024', {2025: id}]", []),
        ("options: {encoding: latin1}", []),
        ("options: {encoding: cp1252}", [("not-portable", "cp1252")]),
    ],
)
def test_sink_keys_warn_only_if_undeclared_or_not_portable(extra_entries_yaml, expected):
    assert get_warnings(pipeline(source(), build_sink(extra_entries_yaml))) == expected


@pytest.mark.parametrize(
    ("middle_node", "expected"),
    [
        (transform("middle", "orders", "emit day = 1 emit more = 2"), "id qty day $ck.id more last"),
        (node("aggregate", "middle", "orders", "group_by: [id], cxl: emit n = count(*)"), "id n $ck.id last"),
    ],
)
def test_correlation_keys_follow_the_columns_that_their_rows_were_made_with(middle_node, expected):
    nodes = (
        middle_node,
        transform("end", "middle", "emit last = 1"),
        build_sink("include_correlation_keys: true", input_name="end"),
    )
    checked_sink = analyze_text(
        pipeline(source(extra_entries_yaml="correlation_key: id"), *nodes)
    ).graph.checked_node_by_name["out"]
    assert " ".join(map_output_to_input_columns(checked_sink.node.config, checked_sink.input)) == expected


def test_only_some_formats_accept_multi_value_columns():
    assert get_errors(pipeline(MULTI_VALUE_SOURCE, build_sink(format_name="xml"))) == []
    assert get_errors(pipeline(MULTI_VALUE_SOURCE, build_sink("exclude: [tags]", "hl7"))) == [("E359", "hl7")]


def test_a_single_document_sink_needs_a_concat_envelope_after_a_merge():
    sources_and_merge = source(), source("returns"), node("merge", "both", "[orders, returns]", "")
    assert get_errors(pipeline(*sources_and_merge, build_sink(format_name="x12", input_name="both"))) == [
        ("E355", "both")
    ]
    envelope_node = "type: envelope, name: one, body: both, config: {strategy: concat}"
    assert (
        get_errors(pipeline(*sources_and_merge, envelope_node, build_sink(format_name="x12", input_name="one"))) == []
    )


def test_document_dead_letters_conflict_with_per_file_sinks_and_correlation_keys():
    document_source = source(extra_entries_yaml="dlq_granularity: document")
    error_handling_yaml = ERROR_HANDLING_TEMPLATE % "bad.csv"
    assert get_errors(
        pipeline(document_source, build_sink(path="{source_file}.x"), top_level_yaml=error_handling_yaml)
    ) == [("E343", "{source_file}.x")]
    assert get_errors(
        pipeline(document_source, source("keyed", "correlation_key: id"), top_level_yaml=error_handling_yaml)
    ) == [("E370", "document")]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("./out.csv", ("E322", "out.csv")),
        ("in.csv", ("output-is-input", "in.csv")),
        ("../x", ("outside-workspace", "../x")),
    ],
)
def test_dead_letters_need_a_file_of_their_own(path, expected):
    assert get_errors(pipeline(source(), sink("orders"), top_level_yaml=ERROR_HANDLING_TEMPLATE % path)) == [expected]


def apply_first_fix(text, diagnostic):
    return apply_edits(text, list(diagnostic.fixes[0].edits))


@pytest.mark.parametrize(
    ("file_selector", "sink_entries_yaml", "path", "previous_output_path"),
    [
        ("glob: './*.csv'", "", "out.csv", "out.csv"),
        ("glob: '**/*.csv', exclude: [other.csv]", "", "out/a[1].csv", "out/a[1].csv"),
        (r"regex: '\.csv$'", "", "out/result.csv", "out/result.csv"),
        ("glob: '*.csv'", "split: {max_records: 1}", "out.csv", "out_0001.csv"),
        ("glob: '*.csv'", "if_exists: unique_suffix", "out.csv", "out-1.csv"),
        ("glob: '*.csv'", "", "at_{timestamp}.csv", "at_2026-01-31T08-00-00Z.csv"),
    ],
)
def test_a_source_pattern_that_matches_an_output_is_reported_and_fixed(
    tmp_path, file_selector, sink_entries_yaml, path, previous_output_path
):
    text = pipeline(source().replace("path: in.csv", file_selector), build_sink(sink_entries_yaml, path=path))
    analysis = DiskWorkspace(tmp_path, {PIPELINE_FILE: text}).analyze_file()
    (warning,) = (diagnostic for diagnostic in analysis.diagnostics if diagnostic.rule.code != "not-portable")
    assert warning.rule.code == "output-matches-source"
    assert DiskWorkspace(tmp_path, {previous_output_path: ""}).get_errors() == [("output-is-input", path)]
    fixed_workspace = DiskWorkspace(tmp_path, {PIPELINE_FILE: apply_first_fix(text, warning)})
    assert {code for code, _ in fixed_workspace.get_warnings()} <= {"not-portable"}


def test_token_in_a_dead_letter_path_is_reported_as_literal():
    text = pipeline(source(), build_sink(), top_level_yaml=ERROR_HANDLING_TEMPLATE % "'errors_{channel}.csv'")
    assert get_warnings(text) == [("literal-path-token", "{channel}")]


@pytest.mark.parametrize(
    ("file_selector", "path"),
    [("glob: '*.csv'", "out/a.csv"), ("regex: csv, files: {recursive: false}", "out/a.csv"), ("regex: ^in", "a.csv")],
)
def test_a_source_pattern_that_matches_no_output_has_no_warning(tmp_path, file_selector, path):
    text = pipeline(source().replace("path: in.csv", file_selector), build_sink(path=path))
    assert {code for code, _ in DiskWorkspace(tmp_path, {PIPELINE_FILE: text}).get_warnings()} <= {"not-portable"}


@pytest.mark.parametrize("directory", ["", "./", "./data/", ".data/"])
def test_no_exclude_fix_that_would_exclude_the_inputs(tmp_path, directory):
    source_yaml = source().replace("path: in.csv", f"glob: '{directory}*.csv'")
    text = pipeline(source_yaml, build_sink(path=f"{directory}{{batch_id}}.csv"))
    diagnostics = DiskWorkspace(tmp_path, {PIPELINE_FILE: text}).analyze_file().diagnostics
    assert [diagnostic.fixes for diagnostic in diagnostics if diagnostic.rule.code == "output-matches-source"] == [()]


BLOCK_STYLE_SINK = """\
  - type: sink
    name: out
    input: parts
    config:
      name: out
      type: xml
      path: out.xml
"""


@pytest.mark.parametrize(
    "sink_text",
    [
        BLOCK_STYLE_SINK,
        BLOCK_STYLE_SINK + "      schema:\n        - name: a\n          type: string\n",
        BLOCK_STYLE_SINK + "      schema: []\n      mapping: [{ c: a }]\n",
        "  - {" + build_sink(input_name="parts") + "}\n",
        "  - {" + build_sink("schema: [{name: b, type: int}]", input_name="parts") + "}\n",
    ],
)
def test_the_fix_for_an_undeclared_array_removes_the_warning(sink_text):
    text = pipeline(
        source(), transform("parts", "orders", 'emit a = id.split("-") emit b = [qty]'), top_level_yaml=sink_text
    )
    (warning,) = analyze_text(text).diagnostics
    assert warning.payload.id == "undeclared-array"
    assert get_warnings(apply_first_fix(text, warning)) == []


def test_encoded_dots_in_a_path_are_not_portable():
    assert get_warnings(pipeline(source(), build_sink(path="a%2E%2Eb.csv"))) == [("not-portable", "a%2E%2Eb.csv")]


def test_multiple_column_stays_portable_when_copied_or_renamed():
    copy_transform = transform("copy", "orders", "emit labels = tags")
    assert (
        get_warnings(
            pipeline(MULTI_VALUE_SOURCE, copy_transform, build_sink("mapping: [{marks: tags}]", input_name="copy"))
        )
        == []
    )


@pytest.mark.parametrize(
    ("link_target", "allows_absolute_paths", "expected"),
    [("..", False, ["outside-workspace"]), ("..", True, []), (".", False, ["output-is-input"])],
)
def test_symlinks_in_an_output_path_are_resolved(tmp_path, link_target, allows_absolute_paths, expected):
    text = pipeline(source(), build_sink(path="link/in.csv"))
    workspace = DiskWorkspace(tmp_path / "shop", {PIPELINE_FILE: text}, allow_absolute_paths=allows_absolute_paths)
    (workspace.root / "link").symlink_to(link_target, target_is_directory=True)
    assert [code for code, _ in workspace.get_errors()] == expected


def test_path_templates_and_split_names_are_rendered():
    value_by_token = {"channel": "", "batch_id": "7"}
    template = parse_path_template("{{a}}{channel:-:}{batch_id:_:x}.csv")
    assert render_path_template(template, lambda token: value_by_token[token.name]) == "{a}_7x.csv"
    assert render_split_file_name("{stem}-{seq:03}.{ext}", "out", "csv", 12) == "out-012.csv"


@pytest.mark.parametrize(
    ("sink_entries_yaml", "expected"), [("exclude: [qty]", ["qty"]), ("mapping: [{n: qty}]", ["qty"]), ("", [])]
)
def test_sort_key_under_the_correlation_key_of_another_source(sink_entries_yaml, expected):
    nodes = (
        source(),
        build_sink(f"sort_order: [qty], {sink_entries_yaml}"),
        source("keyed", "correlation_key: id"),
        sink("keyed", "other"),
    )
    diagnostics = analyze_text(pipeline(*nodes)).diagnostics
    assert [
        diagnostic.span.text for diagnostic in diagnostics if diagnostic.payload is SINK_SORT_UNDER_CORRELATION
    ] == expected
