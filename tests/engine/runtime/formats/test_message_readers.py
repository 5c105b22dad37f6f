"""Reading X12, EDIFACT, HL7 and SWIFT."""

import pytest

from tests.support.formats import set_read_block_bytes

GENERATED_SCHEMA = "{generated: {}}"
ISA_SEGMENT = (
    "ISA*00*          *00*          *ZZ*SENDER         *ZZ*RECEIVER       *260312*0915*U*00401*000000901*0*P*:"
)
X12_TEXT = (
    f"{ISA_SEGMENT}~GS*PO*A*B*20260312*0915*41*X*004010~ST*850*0001~BEG*00**é:1~SE*3*0001~GE*1*41~IEA*1*000000901~"
)
EDIFACT_TEXT = "UNB+UNOY:4+A+B+260312:0915+7'UNH+M1+ORDERS:D'FTX+O?'NEILL ?+ é??'UNT+3+M1'UNZ+1+7'"
HL7_TEXT = "MSH|^~\\&|A||||||ADT^A01|7\rNTE|1||é\\F\\b\r"
SWIFT_TEXT = "{1:F01}{2:I940}{4:\r\n:20:é\r\n:86:a\r\nb\r\n-}{5:{CHK:0A}}"
TEXT_BY_FORMAT = {"x12": X12_TEXT, "edifact": EDIFACT_TEXT, "hl7": HL7_TEXT, "swift": SWIFT_TEXT}


def wrap_lines(text, width):
    return "\r\n".join(text[start : start + width] for start in range(0, len(text), width))


@pytest.mark.parametrize(
    ("format_name", "data", "repetition_count"),
    [
        *((name, f"\ufeff\r\n{data}\r\n\0\x1a", 1) for name, data in TEXT_BY_FORMAT.items()),
        *((name, data * 12, 12) for name, data in TEXT_BY_FORMAT.items()),
        ("x12", X12_TEXT.replace("~", "~ \r\n\t"), 1),
        ("x12", X12_TEXT.replace("~", "\n"), 1),
        ("x12", X12_TEXT.replace("~", "\r\n"), 1),
        ("x12", X12_TEXT.replace("~", "…") * 3, 3),
        ("x12", X12_TEXT.removesuffix("~") + "\n", 1),
        ("x12", X12_TEXT.replace("GE*1*41", "GE*01*0041"), 1),
        ("x12", (X12_TEXT + X12_TEXT.replace("*", "|").replace("~", "!")) * 3, 6),
        ("x12", wrap_lines(X12_TEXT * 6, 80), 6),
        ("edifact", (EDIFACT_TEXT + "UNA:+.? '" + EDIFACT_TEXT) * 4, 8),
        ("edifact", wrap_lines(EDIFACT_TEXT * 9, 17), 9),
        ("edifact", (EDIFACT_TEXT.replace("UNOY", "UNOC").encode("latin-1") + EDIFACT_TEXT.encode()) * 4, 8),
        ("hl7", HL7_TEXT.replace("\r", "\n\n") * 3, 3),
        ("hl7", HL7_TEXT.replace("\r", "\r\n") * 3, 3),
        ("hl7", f"\x0b{HL7_TEXT}\x1c\r" * 3, 3),
        ("hl7", f"FHS|^~\\&\rBHS|^~\\&\r{HL7_TEXT * 2}BTS|2\rFTS|1\r", 2),
        ("edifact", EDIFACT_TEXT.replace("+7'", "+7?'1'"), 1),
        ("hl7", f"BHS|^~\\&\r{HL7_TEXT}MSH#^~\\&#A######ADT^A01#7\rNTE#1##é|b\rBTS|2\r", 2),
        ("swift", f"{SWIFT_TEXT}{{S:{{COP:P}}}}\r\n$" * 3, 3),
        ("swift", f"{SWIFT_TEXT}}};\r\n{SWIFT_TEXT}{{\r\n$\r\n{SWIFT_TEXT}  !", 3),
        ("edifact", EDIFACT_TEXT.replace("UNOY", "ANSI").encode("cp1252"), 1),
        ("hl7", f"FHS|^~\\&\r{HL7_TEXT}FTS|0\r", 1),
        ("hl7", f"FHS|^~\\&\r{HL7_TEXT}FTS|1\r", 1),
        ("swift", "BANK\r\n" + ":20:é\r\n:86:a\r\nb\r\n-\r\n940\r\n" * 2 + ":20:é\r\n:86:a\r\nb\r\n" * 2, 4),
    ],
    ids=lambda value: ascii(value)[:12],
)
def test_a_variation_gives_the_rows_of_the_clean_file(run, monkeypatch, format_name, data, repetition_count):
    expected = run(TEXT_BY_FORMAT[format_name], f"type: {format_name}", GENERATED_SCHEMA).rows * repetition_count
    assert run(data, f"type: {format_name}", GENERATED_SCHEMA).rows == expected
    set_read_block_bytes(monkeypatch, 61)
    assert run(data, f"type: {format_name}", GENERATED_SCHEMA).rows == expected


@pytest.mark.parametrize(
    ("format_name", "column", "expected"),
    [("x12", "e03", "é:1"), ("edifact", "e01", "O'NEILL + é?"), ("hl7", "f03", "é|b"), ("swift", "value", "a\r\nb")],
)
def test_a_clean_file_is_decoded_and_portable(run, format_name, column, expected):
    result = run(TEXT_BY_FORMAT[format_name], f"type: {format_name}", GENERATED_SCHEMA)
    assert (result.rows[-1][column], result.difference_ids) == (expected, [])


def test_an_interchange_acknowledgement_has_no_group(run):
    rows = run(f"{ISA_SEGMENT}~TA1*000000900~IEA*0*000000901~", "type: x12", GENERATED_SCHEMA).rows
    assert rows == [{"seg_id": "TA1", "e01": "000000900"}]


def test_a_swift_acknowledgement_has_a_row_for_each_pair(run):
    rows = run("{1:F21}{4:{177:2603}{451:0}}", "type: swift", GENERATED_SCHEMA).rows
    assert [(row["tag"], row["value"]) for row in rows] == [("177", "2603"), ("451", "0")]


@pytest.mark.parametrize(
    ("format_and_options_yaml", "data", "message_parts"),
    [
        ("x12", X12_TEXT.replace("SE*3", "SE*4"), ["input:5", "Segment 5, `SE`", "`4` segments", "are 3"]),
        ("x12", X12_TEXT.replace("GE*1*41", "GE*1*42"), ["input:6", "`GE`", "`42`", "`41`"]),
        ("x12", X12_TEXT.replace("SE*3*0001~", ""), ["input:5", "`ST` at segment 3 has no `SE`"]),
        ("x12", X12_TEXT.replace("GE*", "REF*1~GE*"), ["input:6", "`REF`", "not between"]),
        ("x12", X12_TEXT.partition("GE")[0], ["ends early", "no `GE`"]),
        ("x12", "id,name", ["input:1", "`ISA`", "`id,name`"]),
        ("x12", "", ["no `ISA`"]),
        ("x12, options: {max_elements: 2}", X12_TEXT, ["input:4", "`BEG`", "3 elements", "max_elements"]),
        ("edifact", EDIFACT_TEXT.replace("UNOY", "UNOX"), ["UNOX"]),
        ("hl7", HL7_TEXT + "BTS|2\r", ["input:3", "`BTS`", "`2` messages"]),
        ("hl7", "PID|1\r", ["input:1", "`MSH`"]),
        ("swift", SWIFT_TEXT.partition("-}")[0], ["Block 4", "`-}`"]),
        ("swift", SWIFT_TEXT + "{", ["input:5", "Expected a block"]),
        ("swift, options: {max_fields: 1}", SWIFT_TEXT, ["input:3", "max_fields"]),
    ],
    ids=lambda value: ascii(value)[:12],
)
def test_an_error_names_its_line_and_segment(run, format_and_options_yaml, data, message_parts):
    input_text = data.replace("~", "~\n") if format_and_options_yaml.startswith("x12") else data
    run(input_text, f"type: {format_and_options_yaml}", GENERATED_SCHEMA).assert_failure(*message_parts)


def test_an_invalid_element_names_its_line(run):
    result = run(X12_TEXT.replace("~", "~\n"), "type: x12", "e03 int?")
    result.assert_failure("input:4", "`e03`", "`é:1`")


@pytest.mark.parametrize(
    ("format_name", "data"),
    [
        ("x12", X12_TEXT.replace("~", "~ ")),
        ("x12", X12_TEXT.removesuffix("~")),
        ("x12", X12_TEXT + "\x1a"),
        ("edifact", EDIFACT_TEXT.replace("UNOY", "UNOA")),
        ("edifact", EDIFACT_TEXT.replace("NEILL", "N?EILL")),
        ("hl7", HL7_TEXT.replace("&", "&#")),
        ("hl7", HL7_TEXT + "\x1a"),
        ("swift", SWIFT_TEXT + "$"),
    ],
    ids=lambda value: ascii(value)[-12:],
)
def test_a_variation_that_upstream_cannot_read_is_reported(run, format_name, data):
    assert run(data, f"type: {format_name}", GENERATED_SCHEMA).difference_ids == ["message-variations"]


@pytest.mark.parametrize(
    ("character_set", "escaped_text", "expected"),
    [
        ("8859/1", r"Ren\XE9\e", "Renée"),
        ("8859/5", r"\XB6\\F\\X41\ ", "Ж|A "),
        ("", r"\XC3A9\.", "é."),
        ("", r"\XC3\\XA9\\.br\X41", r"é\.br\X41"),
    ],
)
def test_hl7_hexadecimal_escapes_are_decoded_in_the_declared_encoding(run, character_set, escaped_text, expected):
    data = f"MSH|^~\\&{'|' * 16}{character_set}\rNTE|{escaped_text}\r"
    assert run(data, "type: hl7", GENERATED_SCHEMA).rows[1]["f01"] == expected


def test_an_hl7_hexadecimal_escape_that_is_invalid_in_its_encoding_stops_the_run(run):
    data = f"BHS|^~\\&\r{HL7_TEXT}NTE|2\rPID|||Ren\\XE9\\e\r"
    run(data, "type: hl7", GENERATED_SCHEMA).assert_failure("input:5", "`PID`", "is not UTF-8", "MSH-18")
