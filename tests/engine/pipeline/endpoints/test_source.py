import pytest

from clinker_engine.base.patterns.glob import compile_glob
from clinker_engine.base.span import apply_edits
from tests.support.disk_workspace import DiskWorkspace
from tests.support.pipelines import (
    PIPELINE_PATH,
    analyze_text,
    get_errors,
    get_warnings,
    pipeline,
    sink,
    source,
    transform,
)

ID_SCHEMA = "schema: [{name: id, type: int}]"
TAGS_SCHEMA = "schema: [{name: tags, type: string, multiple: true}]"
REST_TRANSPORT = "transport: {kind: rest, url: nowhere, max_pages: 1}"
HEADER_LAYOUT = "{id: head, tag: H, columns: [{name: kind, type: string}, {name: batch, type: int}]}"
ENVELOPE_TEMPLATE = "envelope: {sections: {top: {extract: {%s}, fields: {e01: int}}}}"


def build_pipeline(config, cxl="emit one = 1"):
    source_yaml = f"type: source, name: orders, config: {{name: orders, {config}}}"
    return pipeline(source_yaml, transform("shape", "orders", cxl), sink("shape"))


def build_config(format_name, extra_entries_yaml="", schema=ID_SCHEMA):
    return f"type: {format_name}, path: in.csv, {schema}, {extra_entries_yaml}"


def build_multi_record_schema(*other_layouts, extra_entries_yaml=""):
    layouts = ", ".join((HEADER_LAYOUT, *other_layouts))
    return f"schema: {{discriminator: {{field: kind}}, records: [{layouts}], {extra_entries_yaml}}}"


def build_fixed_width_config(position_yaml):
    return build_config("fixed_width", schema=f"schema: [{{name: id, type: int, {position_yaml}}}]")


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (f"type: csv, {ID_SCHEMA}", ("E211", "config")),
        (build_config("csv", "glob: 'in*'"), ("E210", "glob")),
        (f"type: csv, glob: 'a[b.csv', {ID_SCHEMA}", ("E212", "[")),
        (f"type: csv, glob: 'a**', {ID_SCHEMA}", ("E212", "**")),
        (build_config("csv", "files: {take_first: 1, take_last: 1}"), ("E218", "take_last")),
        (build_config("json", REST_TRANSPORT), ("E219", "path")),
        (f"type: csv, {REST_TRANSPORT}, {ID_SCHEMA}", ("E220", "csv")),
        (build_config("csv", "resource: rates"), ("E103", "resource")),
        (build_config("csv", "correlation_key: di"), ("E153", "di")),
        (build_config("csv", "watermark: {column: at}"), ("E154", "at")),
        (build_config("csv", "watermark: {column: id}"), ("E155", "id")),
        (build_config("csv", "sort_order: [di]"), ("E203", "di")),
        (build_config("csv", "on_unsorted: warn"), ("invalid-value", "on_unsorted")),
        (build_config("hl7", "sort_order: [id]"), ("E366", "sort_order")),
        (build_config("csv", "dlq_granularity: document"), ("E344", "document")),
        (build_config("csv", "array_paths: []"), ("E360", "array_paths")),
        (build_config("csv", "options: {delimiter: '::'}"), ("invalid-value", "::")),
        (build_config("csv", "options: {encoding: utf-16}"), ("invalid-value", "utf-16")),
        (build_config("csv", "options: {record_path: rows}"), ("unknown-key", "record_path")),
        (build_config("json", "options: {record_path: $.rows}"), ("E363", "$.rows")),
        (build_config("xml", "options: {record_path: //Row}"), ("E363", "//Row")),
        (build_config("csv", schema="schema: [{name: id, type: numeric}]"), ("E158", "numeric")),
        (build_config("csv", schema="schema: {generated: {}}"), ("E159", "schema")),
        (build_config("csv", schema="schema: gone.schema.yaml"), ("E157", "gone.schema.yaml")),
        (build_config("csv", schema=TAGS_SCHEMA), ("E361", "multiple")),
        (build_config("csv", "split_values: [id]"), ("E358", "id")),
        (build_config("csv", "split_values: [{field: tags, escape: ';'}]", TAGS_SCHEMA), ("E358", ";")),
        (build_config("csv", "split_to_rows: [id]"), ("E358", "split_to_rows")),
        (build_config("json", "split_to_rows: [tags]", TAGS_SCHEMA), ("E358", "tags")),
        (build_config("json", "split_to_rows: [lines, lines.parts]"), ("E358", "lines.parts")),
        (build_config("json", ENVELOPE_TEMPLATE % "json_pointer: top"), ("E222", "top")),
        (build_config("json", ENVELOPE_TEMPLATE % "xml_path: /top"), ("invalid-value", "xml_path")),
        (build_config("x12", ENVELOPE_TEMPLATE % "segment: GS"), ("E357", "GS")),
        (build_config("csv", ENVELOPE_TEMPLATE % "record_type: H"), ("E356", "envelope")),
        (
            build_config("csv", ENVELOPE_TEMPLATE % "record_type: X", build_multi_record_schema()),
            ("invalid-layout", "X"),
        ),
        (
            build_config("csv", schema=build_multi_record_schema(HEADER_LAYOUT.replace("head", "body"))),
            ("invalid-layout", "H"),
        ),
        (
            build_config(
                "csv", schema=build_multi_record_schema(extra_entries_yaml="structure: [{record: head, count: total}]")
            ),
            ("invalid-layout", "total"),
        ),
        (build_fixed_width_config("width: 2"), ("invalid-layout", "id")),
        (build_fixed_width_config("start: 2, end: 2"), ("invalid-layout", "2")),
        (build_fixed_width_config("start: 0, width: 2, pad: ab"), ("invalid-layout", "ab")),
    ],
)
def test_one_mistake_gives_one_error(config, expected):
    assert get_errors(build_pipeline(config)) == [expected]


@pytest.mark.parametrize(
    ("config", "cxl", "expected_code"),
    [
        (build_config("csv", "split_values: [tags]", TAGS_SCHEMA), 'emit a = tags.join("-")', None),
        (
            build_config("csv", schema=build_multi_record_schema()),
            "emit a = record_type.upper() emit b = batch + 1",
            None,
        ),
        (build_config("swift", schema="schema: {generated: {}}"), "emit a = tag + value", None),
        (build_config("x12", "options: {max_elements: 2}", "schema: {generated: {}}"), "emit a = e03", "E203"),
        (
            build_config("hl7", "options: {split_fields: [{field: f3, components: 2}]}", "schema: {generated: {}}"),
            "emit a = f03_c2 + f04",
            None,
        ),
        (build_config("json", ENVELOPE_TEMPLATE % "json_pointer: /top"), "emit a = $doc.top.e01", None),
        (build_config("json", ENVELOPE_TEMPLATE % "json_pointer: /top"), "emit a = $doc.top.e02", "E341"),
        (build_config("x12"), "emit a = $doc.functional_group.e06", None),
        (build_config("x12"), "emit a = $doc.transaction_set.e99", "E348"),
        (f"type: json, {REST_TRANSPORT}, {ID_SCHEMA}", "emit a = $doc.top.e01", "E349"),
    ],
)
def test_source_defines_columns_and_document_fields(config, cxl, expected_code):
    assert [code for code, _ in get_errors(build_pipeline(config, cxl))] == [expected_code] * bool(expected_code)


@pytest.mark.parametrize("columns", ["{name: id, type: dollars}", "{nmae: id, type: int}", "id"])
def test_a_column_error_causes_no_errors_downstream(columns):
    assert len(get_errors(build_pipeline(build_config("csv", schema=f"schema: [{columns}]"), "emit a = id + 1"))) == 1


@pytest.mark.parametrize(
    ("config", "expected_substring"),
    [
        (build_config("csv", schema="schema: [{name: id, type: nullable(int)}]"), "type: { nullable: int }"),
        (build_config("csv", schema="schema: [{name: id, type: varchar}]"), "type: string"),
        (build_fixed_width_config("start: 0, width: 1") + "options: {line_separator: crlf}", "cr_lf"),
        (build_config("json", "options: {record_path: $.data.rows}"), "record_path: data.rows"),
        (build_config("json", "options: {record_path: '$.data[*]'}"), "record_path: 'data'"),
        (build_config("json", "options: {record_path: 2026}"), 'record_path: "2026"'),
    ],
)
def test_the_fix_leaves_a_clean_file(config, expected_substring):
    text = build_pipeline(config)
    text = apply_edits(text, list(analyze_text(text).diagnostics[0].fixes[0].edits))
    assert expected_substring in text
    assert get_warnings(text) == []


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (f"type: csv, path: later.csv, {ID_SCHEMA}", ("missing-input", "later.csv")),
        (f"type: csv, glob: 'later/*.csv', {ID_SCHEMA}", ("missing-input", "later/*.csv")),
        (build_config("csv", "delimiter: x"), ("ignored-key", "delimiter")),
        (build_config("csv", "options: {has_header: false}"), ("not-portable", "has_header")),
        (build_config("csv", schema="schema: [{name: id, type: int, default: 0}]"), ("not-portable", "default")),
        (build_fixed_width_config("start: 0, width: 5, pad: '0'"), ("not-portable", "pad")),
        (build_config("csv", schema="schema: [{name: a, type: int}, {name: a, type: int}]"), ("duplicate-column", "a")),
    ],
)
def test_a_suspicious_source_has_one_warning(config, expected):
    assert get_warnings(build_pipeline(config)) == [expected]


def test_a_column_may_have_an_empty_name():
    assert get_warnings(build_pipeline(build_config("csv", schema="schema: [{name: '', type: int}]"))) == []


def test_a_config_name_other_than_the_node_name_is_not_portable():
    text = pipeline(source().replace("{name: orders", "{name: feed"), sink("orders"))
    assert get_warnings(text) == [("not-portable", "feed")]


def test_cxl_is_checked_without_the_input_file_and_creating_it_clears_the_warning(tmp_path):
    workspace = DiskWorkspace(
        tmp_path, {PIPELINE_PATH.name: build_pipeline(f"type: csv, path: later.csv, {ID_SCHEMA}", "emit a = di")}
    )
    assert workspace.get_errors() == [("E203", "di")]
    workspace.edit_buffer(PIPELINE_PATH.name, "= di", "= id")
    assert workspace.get_warnings() == [("missing-input", "later.csv")]
    (tmp_path / "later.csv").touch()
    assert workspace.get_warnings() == []


def test_a_glob_is_a_warning_until_a_matching_file_is_created(tmp_path):
    workspace = DiskWorkspace(
        tmp_path, {PIPELINE_PATH.name: build_pipeline(f"type: csv, glob: 'l*.csv', {ID_SCHEMA}", "emit a = id")}
    )
    assert workspace.get_warnings() == [("missing-input", "l*.csv")]
    (tmp_path / "later.csv").touch()
    assert workspace.get_warnings() == []


def test_an_unsaved_schema_edit_updates_its_pipeline(tmp_path):
    text = build_pipeline(build_config("csv", schema="schema: orders.schema.yaml"), "emit a = id + 1")
    workspace = DiskWorkspace(tmp_path, {PIPELINE_PATH.name: text, "orders.schema.yaml": "- {name: id, type: int}\n"})
    assert workspace.get_errors() == []
    workspace.edit_buffer("orders.schema.yaml", "id", "key")
    assert workspace.get_errors() == [("E203", "id")]
    workspace.edit_buffer("orders.schema.yaml", "key, type: int", "id, type: nit")
    assert workspace.get_errors() == [("E157", "orders.schema.yaml"), ("invalid-value", "orders.schema.yaml: nit")]
    assert workspace.get_errors("orders.schema.yaml") == [("invalid-value", "nit")]


@pytest.mark.parametrize(
    ("glob", "matching_path", "non_matching_path"),
    [
        ("*.csv", ".hidden.csv", "deep/a.csv"),
        ("**/a?.csv", "x/y/ab.csv", "x/a/.csv"),
        ("[!a-c].csv", "d.csv", "b.csv"),
        ("in//[!/]*//*.csv", "in/-x/a.csv", "in/a.csv"),
        ("[]a]+.csv", "]+.csv", "aa.csv"),
    ],
)
def test_a_glob_matches_only_its_paths(glob, matching_path, non_matching_path):
    assert compile_glob(glob).fullmatch(matching_path)
    assert not compile_glob(glob).fullmatch(non_matching_path)


@pytest.mark.parametrize(
    "text",
    [
        build_pipeline(build_config("csv", schema="schema: [{name: at, type: date_time, format: '%F %T.%f'}]")),
        pipeline(source(), sink("orders"), settings_yaml="date_formats: ['%F %T.%f']"),
    ],
    ids=["column format", "date_formats"],
)
def test_a_format_that_parses_a_fraction_as_nanoseconds_has_a_warning_and_a_fix(text):
    [warning] = (item for item in analyze_text(text).diagnostics if item.rule.code == "bad-date-format")
    fixed_text = apply_edits(text, list(warning.fixes[0].edits))
    assert (warning.span.text, fixed_text) == ("%F %T.%f", text.replace(".%f", "%.f"))
    assert "bad-date-format" not in dict(get_warnings(fixed_text))
