"""The envelope node and framed sinks. Each CSV file is a document without sections."""

import pytest

from clinker_engine.analysis.analyze import analyze
from clinker_engine.base.workspace import Workspace
from clinker_engine.runtime.runner import RunOptions
from tests.support.runs import execute_pipeline, node, source, transform, write_pipeline

ENVELOPE_SECTIONS = {
    "header": {"head": {"file": "$source.file"}},
    "footer": {"foot": {"total": "sum(v)", "top": "max(k)"}},
}
SINK_ENVELOPE_OPTIONS = {"header_from_doc": "head", "footer_from_doc": "foot", "footer_record_count_field": "n"}


def build_envelope_node(name, body_input, header_input=None, **config):
    return {"type": "envelope", "name": name, "body": body_input, "config": config} | (
        {"header": header_input} if header_input else {}
    )


def build_envelope_sink(input_name="framed", format_name="csv", format_options=None, **config):
    format_options = {"envelope": SINK_ENVELOPE_OPTIONS} | (format_options or {})
    config |= {"type": format_name, "path": "out/result", "reconstruct_envelope": True, "options": format_options}
    return node("sink", "result", input_name, name="result", **config)


@pytest.fixture
def create_pipeline(tmp_path):
    def write_files(*nodes):
        (tmp_path / "rows2.csv").write_text("k,v\nc,5\n")
        rows_source = source("rows", "k:string v:int", "a,1 b,2", path=None, paths=["rows.csv", "rows2.csv"])
        return write_pipeline(tmp_path, [rows_source, *nodes], batch_size=1)

    return write_files


@pytest.fixture
def run(create_pipeline):
    def run_nodes(*nodes):
        report, files, _ = execute_pipeline(create_pipeline(*nodes))
        return report.error or files["result"].decode()

    return run_nodes


@pytest.mark.parametrize(
    ("format_name", "options", "expected"),
    [
        ("csv", {"delimiter": ";"}, "rows.csv\na;1\nb;2\n3;b;2\nrows2.csv\nc;5\n5;c;1\n"),
        (
            "json",
            {"format": "ndjson"},
            '{"header":{"file":"rows.csv"},"body":[{"k":"a","v":1},{"k":"b","v":2}],'
            '"footer":{"total":3,"top":"b","n":2}}\n'
            '{"header":{"file":"rows2.csv"},"body":[{"k":"c","v":5}],"footer":{"total":5,"top":"c","n":1}}',
        ),
        (
            "xml",
            {"record_element": "r", "envelope": {"header_from_doc": "head"}},
            "<Root><Document><header><file>rows.csv</file></header><r><k>a</k><v>1</v></r><r><k>b</k><v>2</v></r>"
            "</Document><Document><header><file>rows2.csv</file></header><r><k>c</k><v>5</v></r></Document></Root>",
        ),
    ],
)
def test_each_document_is_written_between_its_sections(run, format_name, options, expected):
    assert (
        run(
            build_envelope_node("framed", "rows", **ENVELOPE_SECTIONS),
            build_envelope_sink("framed", format_name, options),
        )
        == expected
    )


def test_a_fixed_width_section_is_joined_without_padding(run):
    schema = [{"name": "k", "type": "string", "width": 2}, {"name": "v", "type": "int", "width": 2}]
    sink = build_envelope_sink("framed", "fixed_width", {"envelope": {"footer_from_doc": "foot"}}, schema=schema)
    assert run(build_envelope_node("framed", "rows", **ENVELOPE_SECTIONS), sink) == "a  1\nb  2\n3b\nc  5\n5c\n"


def test_concat_makes_one_document(run):
    text = run(build_envelope_node("framed", "rows", strategy="concat", **ENVELOPE_SECTIONS), build_envelope_sink())
    assert text == "rows.csv\na,1\nb,2\nc,5\n8,c,3\n"


def test_sort_order_applies_within_each_document(run):
    text = run(
        build_envelope_node("framed", "rows", **ENVELOPE_SECTIONS),
        build_envelope_sink(sort_order=[{"field": "v", "order": "desc"}]),
    )
    assert text == "rows.csv\nb,2\na,1\n3,b,2\nrows2.csv\nc,5\n5,c,1\n"


def test_interleaved_rows_of_a_document_are_framed_once(run):
    branches = transform("odd", "framed", "filter v != 2"), transform("even", "framed", "filter v == 2")
    merge = node("merge", "both", ["odd", "even"])
    text = run(
        build_envelope_node("framed", "rows", **ENVELOPE_SECTIONS), *branches, merge, build_envelope_sink("both")
    )
    assert text == "rows.csv\na,1\nb,2\n3,b,2\nrows2.csv\nc,5\n5,c,1\n"


def test_the_results_of_an_aggregate_are_one_document(run):
    aggregate_node = node("aggregate", "totals", "rows", group_by=["k"], cxl="emit value = sum(v)")
    sink = node("sink", "result", "totals", name="result", type="swift", path="out/result", mapping=[{"tag": "k"}])
    assert run(aggregate_node, sink) == "{4:\r\n:a:1\r\n:b:2\r\n:c:5\r\n-}"


def test_a_header_input_gives_its_sections_to_its_document(run):
    header_nodes = (
        transform("heads", "rows", 'filter k == "c"'),
        build_envelope_node("named", "heads", **ENVELOPE_SECTIONS),
    )
    text = run(*header_nodes, build_envelope_node("framed", "rows", "named"), build_envelope_sink())
    assert text == "a,1\nb,2\nrows2.csv\nc,5\n5,c,1\n"


@pytest.mark.parametrize(
    ("nodes", "expected_code", "expected_row_number"),
    [
        ([build_envelope_node("framed", "named", strategy="concat")], "E350", 3),
        (
            [
                transform("a", "rows", "filter v < 5"),
                transform("b", "named", "filter v == 5"),
                build_envelope_node("framed", "a", "b"),
            ],
            "E351",
            3,
        ),
        ([build_envelope_node("framed", "rows", "named")], "E352", 2),
        ([build_envelope_node("framed", "named", header={"head": {"n": "$source.file.to_int()"}})], None, 1),
    ],
)
def test_documents_that_cannot_be_framed_stop_the_run(run, nodes, expected_code, expected_row_number):
    error = run(build_envelope_node("named", "rows", **ENVELOPE_SECTIONS), *nodes, build_envelope_sink())
    assert (error.exit_code, error.code, error.location.row_number) == (3, expected_code, expected_row_number)


def test_a_dry_run_frames_documents_without_writing(create_pipeline):
    path = create_pipeline(build_envelope_node("framed", "rows", **ENVELOPE_SECTIONS), build_envelope_sink())
    report, files, _ = execute_pipeline(path, RunOptions(is_dry_run=True))
    assert (report.error, files) == (None, {})


def test_a_section_cannot_be_both_a_header_and_a_footer(create_pipeline):
    sections = {"header": {"head": {"a": "1"}, "foot": {"a": "1"}}, "footer": {"foot": {"n": "count()"}}}
    diagnostics = analyze(
        Workspace(), create_pipeline(build_envelope_node("framed", "rows", **sections), build_envelope_sink())
    ).diagnostics
    assert [diagnostic.span.text for diagnostic in diagnostics if diagnostic.is_error] == ["foot"]
