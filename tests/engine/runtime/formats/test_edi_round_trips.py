"""EDI files that are read and written again."""

from itertools import permutations

import pytest

from tests.support.runs import execute_pipeline, node, transform, write_pipeline

ISA_SEGMENT = (
    "ISA|00|          |00|          |ZZ|A              |ZZ|B              |260312|0915|U|00401|000000077|0|P|>!"
)
X12_TEXT = f"{ISA_SEGMENT}TA1|1|260312!GS|PO|A|B|1|2|4|X|5!ST|837|9|X222!A|x*y>z!SE|3|9!GE|1|4!IEA|1|000000077!"
EDIFACT_TEXT = "UNB+UNOC:3+S?+1+R++R?'1'UNH+M?:1+T:D'FTX+10?:30:é+x??+y?+'UNT+3+M?:1'UNZ+1+R?'1'"
CUSTOM_DELIMITER_EDIFACT_TEXT = "UNA|*,\\ ~UNB*UNOA|2*A*B*1*R~UNH*1*T~FTX*a\\|b+c~UNT*3*1~UNZ*1*R~"
HL7_TEXT = (
    "FHS|^~\\&|A\\F\\B||C\rBHS|^~\\&\rMSH|^~\\&|A\rPID|1|a\\S\\b^c|\\.br\\\rMSH#$*!@#B\rPID#|#d$e!F!\rBTS|2\rFTS|1\r"
)
SINK_OPTIONS_BY_FORMAT = {
    "x12": {"interchange_from_doc": "head", "group_header": ["PO", "A", "B", "1", "2", "", "X", "5"]},
    "edifact": {"interchange_from_doc": "head"},
    "hl7": {"file_header_from_doc": "head", "batch_header": ["^~\\&"]},
}
HEADER_TAG_BY_FORMAT = {"x12": "ISA", "edifact": "UNB", "hl7": "FHS"}


@pytest.fixture
def read_and_rewrite(tmp_path):
    def run_copy(format_name, text, *nodes, **source_options):
        (tmp_path / "in.txt").write_bytes(text.encode("latin-1"))
        fields = {"f02" if format_name == "hl7" else "e02": "string"}
        sections = {"head": {"extract": {"segment": HEADER_TAG_BY_FORMAT[format_name]}, "fields": fields}}
        source_config = {"name": "rows", "type": format_name, "path": "in.txt", "schema": {"generated": {}}}
        source_config |= {"envelope": {"sections": sections}, "options": source_options}
        sink_options = SINK_OPTIONS_BY_FORMAT[format_name] | {"segment_newline": False}
        input_name = nodes[-1]["name"] if nodes else "rows"
        sink = node("sink", "copy", input_name, name="copy", type=format_name, path="out/copy", options=sink_options)
        source = {"type": "source", "name": "rows", "config": source_config}
        report, files, _ = execute_pipeline(write_pipeline(tmp_path, [source, *nodes, sink], batch_size=2))
        assert report.error is None
        return files["copy"].decode("latin-1")

    return run_copy


@pytest.mark.parametrize(
    ("format_name", "text"),
    [
        ("x12", X12_TEXT),
        ("x12", X12_TEXT * 2),
        ("edifact", EDIFACT_TEXT),
        ("edifact", EDIFACT_TEXT + CUSTOM_DELIMITER_EDIFACT_TEXT),
        ("hl7", HL7_TEXT),
    ],
    ids=["x12", "two-x12", "edifact", "two-edifact", "hl7"],
)
def test_a_file_is_written_as_it_was_read(read_and_rewrite, format_name, text):
    assert read_and_rewrite(format_name, text) == text


def test_a_split_hl7_field_is_written_as_it_was_read(read_and_rewrite):
    assert read_and_rewrite("hl7", HL7_TEXT, split_fields=[{"field": "f02", "components": 3}]) == HL7_TEXT


def test_only_a_changed_element_is_escaped_again(read_and_rewrite):
    transform_node = transform("step", "rows", 'emit e02 = if seg_id == "FTX" then e02 + "+" else e02')
    assert read_and_rewrite("edifact", EDIFACT_TEXT, transform_node) == EDIFACT_TEXT.replace("x??+", "x???++")


def test_an_envelope_node_can_compute_the_interchange_header(read_and_rewrite):
    header = {"head": {"e01": '"UNOY:4"', "e02": "$doc.head.e02", "e05": "7"}}
    envelope_node = {"type": "envelope", "name": "framed", "body": "rows", "config": {"header": header}}
    text = read_and_rewrite("edifact", EDIFACT_TEXT, envelope_node)
    assert text.startswith("UNB+UNOY:4+S?+1+++7'UNH")
    assert text.endswith("UNZ+1+7'")


@pytest.mark.parametrize(("source_format", "sink_format"), list(permutations(HEADER_TAG_BY_FORMAT, 2)))
def test_the_header_of_another_format_is_an_error(tmp_path, source_format, sink_format):
    text = {"x12": X12_TEXT, "edifact": EDIFACT_TEXT, "hl7": HL7_TEXT}[source_format]
    (tmp_path / "in.txt").write_bytes(text.encode("latin-1"))
    source_tag, sink_tag = HEADER_TAG_BY_FORMAT[source_format], HEADER_TAG_BY_FORMAT[sink_format]
    config = {"name": "rows", "type": source_format, "path": "in.txt", "schema": {"generated": {}}}
    config["envelope"] = {"sections": {"head": {"extract": {"segment": source_tag}}}}
    sink_config = {"type": sink_format, "options": SINK_OPTIONS_BY_FORMAT[sink_format], "include_unmapped": False}
    nodes = [
        {"type": "source", "name": "rows", "config": config},
        transform("tags", "rows", "emit seg_id = seg_id"),
        node("sink", "copy", "tags", name="copy", path="out/copy", **sink_config),
    ]
    report, files, _ = execute_pipeline(write_pipeline(tmp_path, nodes))
    assert f"read from the segment `{source_tag}`, but this sink's header is `{sink_tag}`" in report.error.message
    assert files == {}
