"""The X12, EDIFACT, HL7 and SWIFT sinks, with rows from CSV."""

import random

import pytest

from tests.support.formats import set_read_block_bytes
from tests.support.runs import execute_pipeline, node, source, transform, write_pipeline

ISA_ELEMENTS = ["00", "", "00", "", "ZZ", "A", "ZZ", "B", "260312", "0915", "U", "00401", "77", "0", "P", ":"]
ISA_TEXT = "ISA*00*          *00*          *ZZ*A              *ZZ*B              *260312*0915*U*00401*000000077*0*P*:~"
SINK_OPTIONS_BY_FORMAT = {
    "x12": {"interchange": ISA_ELEMENTS, "group_header": ["PO", "A"], "set_type": "850", "segment_newline": False},
    "edifact": {"interchange": ["UNOC:3", "S+1", "R", "", "R'1"], "message_type": "T:D", "segment_newline": False},
    "hl7": {"segment_newline": False},
    "swift": {"basic_header": "F01", "trailer": "{CHK:1}"},
}


@pytest.fixture
def write_edi(tmp_path):
    """Returns the written text as Latin-1, or the error. `rows` has the form that `source` takes."""

    def write_rows(format_name, column_names, rows, cxl="filter true", **options):
        columns = " ".join(f"{name}:string?" for name in column_names.split())
        options = {
            key: value for key, value in (SINK_OPTIONS_BY_FORMAT[format_name] | options).items() if value is not None
        }
        sink = node("sink", "result", "step", name="result", type=format_name, path="out/result", options=options)
        nodes = [source("rows", columns, rows), transform("step", "rows", cxl), sink]
        report, files, _ = execute_pipeline(write_pipeline(tmp_path, nodes, batch_size=2))
        return report.error or files["result"].decode("latin-1")

    return write_rows


def test_x12_opens_groups_and_sets_at_each_change_and_counts_them(write_edi):
    text = write_edi("x12", "seg_id group_ref set_ref e01 e03", "A,,,x, B,5,7,,z C,,,, SE,,,9, D,,8,, E,6,8,,")
    assert text == (
        f"{ISA_TEXT}GS*PO*A****1~ST*850*0001~A*x~SE*3*0001~GE*1*1~"
        "GS*PO*A****5~ST*850*7~B***z~C~SE*4*7~ST*850*8~D~SE*3*8~GE*2*5~"
        "GS*PO*A****6~ST*850*8~E~SE*3*8~GE*1*6~IEA*3*000000077~"
    )


def test_an_st_row_always_opens_a_set_and_keeps_its_elements(write_edi):
    text = write_edi("x12", "seg_id e01 e02 e03", "ST,837,9,005010X222 A,,, ST,837,9,")
    assert "ST*837*9*005010X222~A~SE*3*9~ST*837*9~SE*2*9~GE*2*1~" in text


def test_edifact_escapes_delimiters_and_uses_the_declared_character_set(write_edi):
    text = write_edi("edifact", "seg_id msg_ref e01", "A,,x+y:z?' B,M+2,+", 'emit e02 = "é"', write_una=True)
    assert text == (
        "UNA:+.? 'UNB+UNOC:3+S?+1+R++R?'1'UNH+1+T:D'A+x?+y:z???'+é'UNT+3+1'UNH+M?+2+T:D'B+?++é'UNT+3+M?+2'UNZ+2+R?'1'"
    )


def test_hl7_joins_split_fields_and_counts_messages(write_edi):
    rows = r"MSH,^~\&,, PID,a|b\c,x,q BTS,9,, MSH,^~\&,,"
    text = write_edi(
        "hl7", "seg_id f01 f02_c2 f03_r2_c1_s2", rows, file_header=["^~\\&", "a|b"], batch_header=["^~\\&"]
    )
    assert text.split("\r") == [
        *(r"FHS|^~\&|a\F\b", r"BHS|^~\&", r"MSH|^~\&", r"PID|a\F\b\E\c|^x|~&q", r"MSH|^~\&", "BTS|2", "FTS|1", "")
    ]


def test_hl7_is_encoded_as_msh_18_declares(write_edi):
    assert write_edi("hl7", "seg_id f01 f17", r"MSH,^~\&,8859/1 PID,,", 'emit f02 = "é"').endswith("\rPID||é\r")


def test_swift_writes_typed_values_as_text(write_edi):
    assert write_edi("swift", "tag", "20", "emit value = 1 + 2") == "{1:F01}{4:\r\n:20:3\r\n-}{5:{CHK:1}}"


@pytest.mark.parametrize("format_name", SINK_OPTIONS_BY_FORMAT)
def test_a_sink_without_rows_is_an_empty_file(write_edi, format_name):
    assert write_edi(format_name, "seg_id", "A", "filter false") == ""


@pytest.mark.parametrize(
    ("format_name", "column_names", "rows", "cxl", "options", "expected_message_part", "expected_row_number"),
    [
        ("x12", "seg_id e02", "A,x A,x A,x*y", "filter true", {}, "`e02` contains", 3),
        ("x12", "seg_id e01", "A,x~", "filter true", {}, "`e01` contains", 1),
        ("x12", "seg_id total", "A,1", "filter true", {}, "`total`", 1),
        ("x12", "seg_id", "A", "emit e01 = [1]", {}, "`e01` holds an array", 1),
        ("x12", "seg_id", "A", "filter true", {"set_type": None}, "`set_type`", 1),
        ("x12", "seg_id", "A", "filter true", {"group_header": None}, "`group_header`", 1),
        ("x12", "seg_id", "A", "filter true", {"interchange": None}, "`interchange_from_doc`", 1),
        ("edifact", "seg_id", "A", "filter true", {"message_type": None}, "`msg_type`", 1),
        ("edifact", "seg_id", "A", 'emit e01 = "é"', {"interchange": ["UNOA:1"]}, "U+00E9", 1),
        ("hl7", "seg_id", "A B|C", "filter true", {}, "`seg_id`", 2),
        ("swift", "block tag", "4,20 1,20", "filter true", {}, "`block`", 2),
        ("swift", "tag", "2:0", "filter true", {}, "`tag`", 1),
        ("swift", "tag", "20", r'emit value = "a\n:21:b"', {}, "`value`", 1),
        ("swift", "tag", "20", "filter true", {"trailer": "}{"}, "unbalanced", 1),
    ],
)
def test_a_row_that_the_format_cannot_represent_stops_the_run(
    write_edi, format_name, column_names, rows, cxl, options, expected_message_part, expected_row_number
):
    error = write_edi(format_name, column_names, rows, cxl, **options)
    assert expected_message_part in error.message
    assert (error.exit_code, error.location.row_number) == (4, expected_row_number)


@pytest.mark.parametrize(
    ("format_name", "column_names", "message_header_templates"),
    [
        ("x12", "seg_id set_ref set_type e01 e02", ["ST,{0},850,850,{0}", "ST,{0},850,837,", "ST,,,,"]),
        ("edifact", "seg_id msg_ref msg_type e01 e02", ["UNH,{0},T,{0},T", "UNH,{0}+,T,{0}+,T"]),
    ],
)
def test_trailers_do_not_depend_on_the_block_size(
    write_edi, monkeypatch, format_name, column_names, message_header_templates
):
    """The first row of each block passes through `add_row`."""
    rng, rows = random.Random(1), []
    for _ in range(60):
        control_reference = rng.randrange(1, 6)
        rows.append(
            rng.choices(message_header_templates, [6, 1, 1][: len(message_header_templates)])[0].format(
                control_reference
            )
        )
        candidate_rows = [
            *[f"A,{control_reference},,x,"] * 8,
            f"B,{control_reference},,y?,",
            "C,,,,",
            "D,9,,,",
            "SE,,,,",
            "UNT,,,,",
        ]
        rows += rng.choices(candidate_rows, k=rng.randrange(3))
    text = write_edi(format_name, column_names, " ".join(rows))
    set_read_block_bytes(monkeypatch, 16)
    assert text == write_edi(format_name, column_names, " ".join(rows))
    assert text.count(message_header_templates[0].partition(",")[0]) >= 60
