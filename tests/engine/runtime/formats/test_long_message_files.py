"""Files with enough messages that Polars, not the `EnvelopeTracker`, checks most of them."""

import pytest

from clinker_engine.runtime.formats.edi import envelope_tracking
from tests.engine.runtime.formats.test_message_readers import GENERATED_SCHEMA, ISA_SEGMENT
from tests.support.formats import set_read_block_bytes

MESSAGE_COUNT = 90


def format_numbered_messages(format_message, first_number=1):
    return "".join(map(format_message, range(first_number, first_number + MESSAGE_COUNT)))


def format_transaction_set(number):
    segments_text = "".join(f"PO1*{index}**é~\n" for index in range(number % 3))
    return f"ST*85{number % 2}*{number:04}~\n{segments_text}SE*{number % 3 + 2}*{number:04}~\n"


def format_functional_group(number):
    sets_text = format_numbered_messages(format_transaction_set, number * 100)
    return f"GS*PO*A*B*1*2*{number}*X*5~\n{sets_text}GE*{MESSAGE_COUNT}*{number}~\n"


def format_edifact_message(number):
    control_reference = "M?+50" if number == 50 else f"M{number}"
    return f"UNH+{control_reference}+T:{number}'\nFTX++a?:b{'?+' * (number % 2)}'\nUNT+3+{control_reference}'\n"


def format_hl7_message(number):
    control_reference = "a\\F\\b" if number == 50 else number
    return f"MSH|^~\\&|A||||||ADT^A0{number % 2}|{control_reference}\r\n" + "NTE|1||x\\T\\y\r\n" * (number % 3)


TEXT_BY_FORMAT = {
    "x12": f"{ISA_SEGMENT}~\n{format_functional_group(1)}{format_functional_group(2)}IEA*2*000000901~\n",
    "edifact": f"UNB+UNOY:4+A+B+1+7'\n{format_numbered_messages(format_edifact_message)}UNZ+{MESSAGE_COUNT}+7'\n",
    "hl7": f"BHS|^~\\&\r\n{format_numbered_messages(format_hl7_message)}BTS|{MESSAGE_COUNT}\r\n",
    "swift": "\r\n".join(f"{{1:F{number}}}{{4:\r\n:20:{number}\r\n:86:a\r\nb\r\n:21:\r\n-}}" for number in range(9)),
}
SECTION_CXL_BY_FORMAT = {
    "x12": "emit group = $doc.functional_group.e06 emit set = $doc.transaction_set.e02",
    "edifact": "",
    "hl7": "emit batch = $doc.batch.f01 emit message = $doc.transaction_set.f09",
}
HEADER_TAG_AND_SINK_OPTIONS_BY_FORMAT = {
    "x12": ("ISA", "interchange_from_doc: head, group_header: [PO, A, B, '1', '2', '', X, '5']"),
    "edifact": ("UNB", "interchange_from_doc: head"),
    "hl7": ("FHS", "batch_header: ['^~\\&']"),
    "swift": ("'1'", "basic_header_from_doc: head"),
}


@pytest.mark.parametrize("format_name", SECTION_CXL_BY_FORMAT)
def test_vectorized_and_per_segment_checks_give_the_same_rows_and_sections(run, monkeypatch, format_name):
    arguments = TEXT_BY_FORMAT[format_name], f"type: {format_name}", GENERATED_SCHEMA
    rows = run(*arguments, cxl=SECTION_CXL_BY_FORMAT[format_name]).rows
    monkeypatch.setattr(envelope_tracking, "MIN_VECTORIZED_SEGMENTS", 10**6)
    assert rows == run(*arguments, cxl=SECTION_CXL_BY_FORMAT[format_name]).rows
    assert len(rows) > MESSAGE_COUNT


@pytest.mark.parametrize("block_size", [2000, 10**6])
@pytest.mark.parametrize("format_name", TEXT_BY_FORMAT)
def test_a_file_is_written_as_it_was_read(run, monkeypatch, format_name, block_size):
    set_read_block_bytes(monkeypatch, block_size)
    header_tag, sink_options = HEADER_TAG_AND_SINK_OPTIONS_BY_FORMAT[format_name]
    source_config = f"type: {format_name}, envelope: {{sections: {{head: {{extract: {{segment: {header_tag}}}}}}}}}"
    result = run(
        TEXT_BY_FORMAT[format_name],
        source_config,
        GENERATED_SCHEMA,
        sink_config=f"type: {format_name}, options: {{{sink_options}}}",
    )
    assert result.text == TEXT_BY_FORMAT[format_name]


@pytest.mark.parametrize(
    ("old_text", "new_text", "message_parts"),
    [
        ("SE*2*0150", "SE*3*0150", ["input:155", "Segment 155, `SE`", "`3` segments"]),
        ("SE*2*0150", "SE*2*0151", ["Segment 155, `SE`", "`0151`", "`0150`"]),
        ("SE*2*0150~\n", "", ["Segment 155, `ST`", "has no `SE`"]),
        ("SE*2*0150~\n", "SE*2*0150~\nREF~\n", ["Segment 156, `REF`", "not between"]),
        ("GE*90*1", "GE*89*1", ["`GE`", "there are 90"]),
    ],
)
def test_an_error_among_valid_messages_is_found(run, old_text, new_text, message_parts):
    run(TEXT_BY_FORMAT["x12"].replace(old_text, new_text), "type: x12", GENERATED_SCHEMA).assert_failure(*message_parts)
