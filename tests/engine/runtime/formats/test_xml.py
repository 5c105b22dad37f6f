import random

import pytest

from clinker_engine.runtime.formats.xml import reader
from clinker_engine.runtime.formats.xml.irregular_records import IrregularRecordReader
from clinker_engine.runtime.formats.xml.regular_records import RegularRecordReader
from tests.support.formats import NDJSON_CONFIG, record_return_values, set_read_block_bytes

XML_CONFIG = "type: xml, options: {record_path: r/i}"


@pytest.mark.parametrize(
    ("record_xml", "expected_row"),
    [
        ("<i><v> a &amp; b\n</v></i>", {"v": "a & b"}),
        ("<i><v>&#32;a<!-- c --> <![CDATA[<b> ]]> </v></i>", {"v": " a <b> "}),
        ('<i k="007">own<v/><n>12</n><f>1.10</f></i>', {"@k": "007", "n": 12, "f": "1.10", "#text": "own"}),
        ('<x:i><x:v>a</x:v><p y:c="d"><q>true</q></p></x:i>', {"v": "a", "p": {"@c": "d", "q": True}}),
    ],
)
def test_elements_and_attributes_are_read_as_fields(run, record_xml, expected_row):
    assert run(f"<r><other><i/></other>{record_xml}</r>", XML_CONFIG, "v string?").rows == [expected_row]


@pytest.mark.parametrize(
    ("data", "message_parts"),
    [
        ("<r>\n<i><v>1</v></i>\n", ["truncated"]),
        ("\n<?xml version='1.0'?>\n<r>\n<i><v>1</w></i></r>", ["input:4", "mismatched tag"]),
        ('<!DOCTYPE r [\n<!ENTITY e "]>">]>\n<r><i><v>&e;</v></i></r>', ["input:3", "undefined entity"]),
        ("<r><i><v>1</v>\n<v>2</v></i></r>", ["input:2", "multiple: true"]),
        (b"<r>\n<i><v>\xe9</v></i></r>", ["input:2", "not UTF-8"]),
        ("<r><i>" + "<a>" * 100, ["The limit is 64"]),
        ("<?xml version='1.0'?>", ["no XML element"]),
    ],
)
def test_errors_name_their_line(run, data, message_parts):
    run(data, XML_CONFIG, "v int").assert_failure(*message_parts)


@pytest.mark.parametrize("is_small_file_group", [False, True])
def test_a_second_root_element_is_an_error_if_the_root_is_the_record(run, monkeypatch, is_small_file_group):
    monkeypatch.setattr(reader, "_FIRST_WINDOW_BYTES", 48)
    document = f"<r><v>1</v>{' ' * 20}</r>\n"
    source_config = "type: xml, options: {record_path: r}"
    if is_small_file_group:
        result = run({"in/a": document, "in/b": document * 2}, f"{source_config}, glob: in/*", "v int")
    else:
        result = run(document * 2, source_config, "v int")
    result.assert_failure(":2: Invalid XML", "one root element")


def test_repeated_elements_become_arrays_or_rows(run):
    data = "<r><i><t>a</t><t/><l n='1'><x>p</x></l><z>9</z><l/></i></r>"
    rows = run(data, f"{XML_CONFIG}, split_to_rows: [{{field: l, mode: split}}]", "t string?, multiple: true").rows
    assert rows == [{"t": ["a", None], "l": {"@n": 1, "x": "p"}, "z": 9}, {"t": ["a", None], "z": 9}]


CHILD_ELEMENTS = [
    "<v> é&lt; </v>",
    "<e/>",
    '<w k="a&amp;" j="">7</w>',
    "<l><x>1</x></l><l n='2'/>",
    "<m>a</m>\r\n<m/>",
    "<p><q>1.5</q></p>",
    "<p><r>007</r></p>",
    '<d>"true"</d>',
    "<c> <![CDATA[\n<b>&amp;]] ]]>\n</c><f><![CDATA[]]></f>",
    '<h k="&#10;">&#32;&#xE9;&amp;#1;</h>',
    "<n:t>a > b</n:t>",
]
UNUSUAL_RECORDS = [
    "",
    "<!-- </i> -->",
    "<j><i n='0'></i></j>",
    "<i n='0'><v><![CDATA[</i>]]></v></i>",
    "<i n='0' k='>'>a<v>b</v>c</i>",
    "<i n='0'><v>1</v><v>2</v></i>",
    "<i n='0'><a></b><b></a></i>",
    "<i n='x'></i>",
    '<i n="0"><v<w>></v></i>',
    '<i n="0"><v>&#1;</v></i>',
    '<i n="0"><v<w></v></i>',
    '<i n="0"><<v>a > b</v></i>',
    '<i n="0"><v><![CDATA[a]]><![CDATA[b]]></v></i>',
]


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.parametrize("template_reader_class", [RegularRecordReader, IrregularRecordReader])
def test_templates_read_what_the_parser_would(run, monkeypatch, template_reader_class, seed):
    rng = random.Random(seed)
    is_regular, has_split_to_rows = template_reader_class is RegularRecordReader, seed % 3 == 0
    children = [child.replace("'", '"') for child in CHILD_ELEMENTS[:-1]] if is_regular else CHILD_ELEMENTS
    child_sets = [rng.sample(children, rng.randrange(5)) for _ in range(3 if is_regular else 60)]
    child_sets = child_sets if seed % 2 else [sorted(child_set) for child_set in child_sets]
    records = [f'<i n="{number}">{"".join(rng.choice(child_sets))}{" " * 20}</i>\n' for number in range(60)]
    records = (
        [f'<i n="{number}" k="{"x" * 20}" j=""/>' for number in range(60)] if is_regular and seed % 5 == 0 else records
    )
    records[-2] = UNUSUAL_RECORDS[seed % len(UNUSUAL_RECORDS)]
    source_config = XML_CONFIG + ", split_to_rows: [{field: l, position_column: z}]" * has_split_to_rows
    sink_config = [NDJSON_CONFIG, f"{NDJSON_CONFIG}, preserve_nulls: true", "type: xml", "type: csv"][seed // 4]
    arguments = (
        f"<r>{''.join(records)}</r>",
        source_config,
        "@n int; m any, multiple: true; d string, default: none",
        sink_config,
    )
    expected = run(*arguments)
    set_read_block_bytes(monkeypatch, 600)
    monkeypatch.setattr(reader, "_FIRST_WINDOW_BYTES", 300)
    if not is_regular:
        monkeypatch.setattr("clinker_engine.runtime.formats.xml.regular_records._MAX_SKELETONS", 0)
    template_read_results = record_return_values(monkeypatch, template_reader_class, "read")
    outcome = run(*arguments)
    assert (outcome.error, outcome.files) == (expected.error, expected.files)
    assert outcome.error or outcome.difference_ids == expected.difference_ids
    assert template_read_results


@pytest.mark.parametrize(("invalid_record", "line_number"), [("<i>\n<v>x</v></i>", 62), ("<i>\n<v>1</w></i>", 63)])
def test_line_numbers_are_correct_after_template_reads(run, small_blocks, invalid_record, line_number):
    valid_record = "<i>\r\n<v>1</v></i>\r\n"
    run(f"<r>\n{valid_record * 30}{invalid_record}{valid_record * 5}</r>", XML_CONFIG, "v int").assert_failure(
        f"input:{line_number}"
    )


@pytest.mark.parametrize("element_text", ["a", "a > b"], ids=["regular", "irregular"])
def test_line_numbers_inside_a_template_block_count_split_rows(run, monkeypatch, element_text):
    monkeypatch.setattr(reader, "_FIRST_WINDOW_BYTES", 100)
    records = [f"  <i>\n<v>{value}</v><l>{element_text}</l>\n<l>é</l></i>\n" for value in [*range(30), "x", 31]]
    run(f"<r>\n{''.join(records)}</r>", f"{XML_CONFIG}, split_to_rows: [l]", "v int").assert_failure("input:92")


@pytest.mark.parametrize(
    ("section_content", "expected", "expected_difference_ids"),
    [
        ("<v>1</v><v>2</v>", "1", []),
        ("<v></v><v>2</v>", "2", []),
        ("<v><w/></v><v>2</v>", "2", []),
        ("<v>1</v><v/><v>a<!-- -->b</v>", "1", []),
        ("<v> \xa0a\xa0 </v>", "\xa0a\xa0", []),
        ("<v> <![CDATA[ a ]]> </v>", " a ", []),
        ("<v>&#32;a &amp; b&#32;</v>", " a & b ", []),
        ("x<w>y</w><v>a<w>z</w></v>", "a", []),
        ("<v>a<!-- -->b</v>", "ab", ["xml-text-segments"]),
        ("<v>a<w>z</w>b</v>", "ab", ["xml-text-segments"]),
        ("<v/><v>2</v>", "2", ["xml-empty-section-field"]),
    ],
)
def test_a_section_field_is_its_first_text_trimmed_as_in_a_row(
    run, small_blocks, section_content, expected, expected_difference_ids
):
    envelope_config = "envelope: {sections: {head: {extract: {xml_path: /r/h}, fields: {v: string}}}}"
    data = f"<r><i><n>1</n></i><h>{section_content}</h></r>"
    result = run(data, f"{XML_CONFIG}, {envelope_config}", "n int", cxl="emit v = $doc.head.v")
    assert result.rows == [{"n": 1, "v": expected}]
    assert result.difference_ids == expected_difference_ids


@pytest.mark.parametrize("reader_kind", ["parser", "regular", "irregular"])
def test_an_element_with_only_children_is_not_an_occurrence(run, monkeypatch, reader_kind):
    if reader_kind != "parser":
        monkeypatch.setattr(reader, "_FIRST_WINDOW_BYTES", 100)
    if reader_kind == "irregular":
        monkeypatch.setattr("clinker_engine.runtime.formats.xml.regular_records._MAX_SKELETONS", 0)
    data = f"<r>{'<i><m><k>a</k></m><m>x</m><m></m><d><k/></d></i>' * 10}</r>"
    result = run(data, f"{XML_CONFIG}, on_unmapped: {{mode: drop}}", "m string?, multiple: true; d string, default: y")
    assert result.rows == [{"m": ["x", None], "d": "y"}] * 10


@pytest.mark.parametrize("attribute_values", [("", "a"), ("a", ""), ("", "")])
@pytest.mark.parametrize("preceding_record_count", [0, 20])
def test_an_empty_attribute_counts_as_a_repetition(run, monkeypatch, attribute_values, preceding_record_count):
    monkeypatch.setattr(reader, "_FIRST_WINDOW_BYTES", 100)
    elements = "".join(f'<m k="{value}"/>' for value in attribute_values)
    data = f"<r>{'<i><m k="a"/></i>' * preceding_record_count}<i>{elements}</i></r>"
    run(data, XML_CONFIG, "m.@k string?").assert_failure("`m.@k`", "multiple: true")


def test_nested_values_are_written_as_elements_and_attributes(run):
    data = '{"@id":1,"a":{"@k":"\\"\\n","b":"<&"},"e":"","n":null,"l":[1,null,{"@p":2,"#text":"t","c":[3,4]}]}'
    assert run(data, "type: json", "@id int", "type: xml").text == (
        '<Root><Record id="1"><a k="&quot;&#10;"><b>&lt;&amp;</b></a><e/>'
        '<l>1</l><l p="2">t<c>3</c><c>4</c></l></Record></Root>'
    )


def test_sink_options_set_the_element_names(run):
    sink_config = """type: xml, preserve_nulls: true, options: {root_element: all, record_element: one},
        join_values: [{field: t, repeat_as: tag, wrap_in: tags}]"""
    assert run('{"t":["a",null]}\n{"t":[]}', "type: json", "t array; n int?", sink_config).text == (
        "<all><one><tags><tag>a</tag><tag/></tags><n/></one><one><n/></one></all>"
    )


@pytest.mark.parametrize(
    ("member_json", "message_part"),
    [('"a b":1', "`a b`"), ('"s":"\\u0001"', "control"), ('"l":[[1]]', "array in an array"), ('"l":[{"1":1}]', "`1`")],
)
def test_a_value_that_xml_cannot_represent_stops_the_run(run, member_json, message_part):
    run(f'{{"id":1,{member_json}}}', "type: json", "id int", "type: xml").assert_failure(message_part)


@pytest.mark.parametrize("data", ["", " \n"])
def test_an_empty_file_has_no_rows(run, data):
    assert run(data, XML_CONFIG, "v int").rows == []


def test_numbers_and_booleans_convert_as_in_json(run):
    result = run("<r><i><n>3.0</n><f>true</f><b>2</b></i></r>", XML_CONFIG, "n int; f float; b bool")
    assert result.text == '{"n":3,"f":1.0,"b":true}\n'


@pytest.mark.parametrize(("encoding", "text"), [("ISO-8859-1", "Köln"), ("Windows-1252", "5 €")])
def test_a_declared_encoding_is_used(run, small_blocks, encoding, text):
    document = f'<?xml version="1.0" encoding="{encoding}"?><r>{f"<é><a>{text}</a></é>" * 20}</r>'
    outcome = run(document.encode(encoding), "type: xml, options: {record_path: r/é}", "a string")
    assert outcome.rows == [{"a": text}] * 20


def test_another_declared_encoding_stops_the_run(run):
    run('<?xml version="1.0" encoding="US-ASCII"?><r/>', "type: xml", "a string?").assert_failure(
        "input:1", "`US-ASCII`"
    )
