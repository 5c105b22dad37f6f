"""A run reports a difference from upstream only for the data on which upstream differs."""

import pytest

from tests.support.formats import CONTINUE_ON_ERROR_YAML

CSV_CONFIG, JSON_CONFIG, XML_CONFIG, FIXED_WIDTH_CONFIG = (
    f"type: {name}" for name in ("csv", "json", "xml", "fixed_width")
)
FIXED_WIDTH_COLUMN_SPEC = "a string, start: 0, width: 1; b string?, start: 1, width: 2"


@pytest.mark.parametrize(
    ("data", "source_config", "columns", "expected_difference_id"),
    [
        ("\ufeff\na,b\r1,2\r\r", CSV_CONFIG, "a int; b int", None),
        ("a;b\n1;2\n", CSV_CONFIG, "a int; b int", "found-delimiter"),
        ("Title\na,b\n1,2\n", CSV_CONFIG, "a int; b int", "title-rows"),
        ("A,b\n1,2\n", CSV_CONFIG, "a int; b int", "loose-header"),
        ("a,b\n1,2\n \n", CSV_CONFIG, "a int; b int", "whitespace-lines"),
        ('a,b\n1,"2', CSV_CONFIG, "a int; b int", "damaged-files"),
        ("a\n03/04/2026\n", CSV_CONFIG, "a date", "ambiguous-dates"),
        ("a\n2016-12-31T23:59:60\n", CSV_CONFIG, "a date_time", "leap-second"),
        ('{"a": "19.99"}\n{"a": 0.5}\n{"a": 7}\n{"a": 1e3}', JSON_CONFIG, "a decimal", None),
        ('{"a": 1.50}', JSON_CONFIG, "a decimal, scale: 2", None),
        ('{"a": 1.50}', JSON_CONFIG, "a decimal", "json-numbers"),
        ('{"a": [19.99]}', JSON_CONFIG, "a decimal, multiple: true", "json-numbers"),
        ('{"a": 1e17}', JSON_CONFIG, "a int", None),
        ('{"a": 9007199254740993.0}', JSON_CONFIG, "a int", "json-numbers"),
        ('{"a": 1, "b": [{"c": 9223372036854775808}]}', JSON_CONFIG, "a int", "json-numbers"),
        ('{"a": 1}\r{"a": 2}\r', JSON_CONFIG, "a int", "carriage-returns"),
        ('{"r": [{"a": 1}]', f"{JSON_CONFIG}, options: {{record_path: r}}", "a int", "damaged-files"),
        ('{"r": [{"a": 1}', f"{JSON_CONFIG}, options: {{record_path: r}}", "a int", None),
        ("<r><a>007</a><b>1.5</b><c>true</c><d>x1</d></r>", XML_CONFIG, "a int", None),
        ("<r><a>1</a><b>007</b></r>", XML_CONFIG, "a int", "xml-text"),
        ("<r><a>1</a><b>007</b></r>", f"{XML_CONFIG}, on_unmapped: {{mode: drop}}", "a int", None),
        ("<r><a>true</a></r>", XML_CONFIG, "a string", "xml-text"),
        ("<r><a>19.99</a></r>", XML_CONFIG, "a decimal", "xml-text"),
        ("<r><a>20260131</a></r>", XML_CONFIG, "a date, format: '%Y%m%d'", "xml-text"),
        ("<r><a> <![CDATA[x]]> <!-- c --></a></r>", XML_CONFIG, "a string", None),
        ("<r><a>x<![CDATA[y]]></a></r>", XML_CONFIG, "a string", "xml-text-segments"),
        ("<r><a>x<b/>y</a></r>", XML_CONFIG, "a string", "xml-text-segments"),
        ("<r><a>x &amp; y<b/></a></r>", XML_CONFIG, "a string", None),
        ("<r>\r\n<a>x</a>\r\n</r>", XML_CONFIG, "a string", None),
        ("<r><a>x\r\ny</a></r>", XML_CONFIG, "a string", "xml-whitespace"),
        ('<r b="x\ty"/>', XML_CONFIG, "a string?", "xml-whitespace"),
        ('<r xmlns:n="u"\n b="x y"/>', XML_CONFIG, "a string?", None),
        ('<r n:b="x"/>', XML_CONFIG, "a string?", "xml-attribute-prefixes"),
        ("<?xml version='1.1' encoding='Utf-8' standalone='no' ?><r/>", XML_CONFIG, "a string?", None),
        ('\n<?xml version="1.0"?><r/>', XML_CONFIG, "a string?", "xml-declaration"),
        ("<r/><r/>", XML_CONFIG, "a string?", "damaged-files"),
        ("<r><a></r>", XML_CONFIG, "a string?", None),
        ("abc\r\n", FIXED_WIDTH_CONFIG, FIXED_WIDTH_COLUMN_SPEC, None),
        ("a\r\n", FIXED_WIDTH_CONFIG, FIXED_WIDTH_COLUMN_SPEC, "fixed-width-input"),
        ("a\r\n", f"{FIXED_WIDTH_CONFIG}, options: {{line_separator: cr_lf}}", FIXED_WIDTH_COLUMN_SPEC, None),
        ("abc\rabc\r", FIXED_WIDTH_CONFIG, FIXED_WIDTH_COLUMN_SPEC, "carriage-returns"),
        ("01\n", FIXED_WIDTH_CONFIG, "a int, start: 0, width: 2, pad: '0', justify: right", None),
        ("00\n", FIXED_WIDTH_CONFIG, "a int, start: 0, width: 2, pad: '0', justify: right", "all-zeros"),
    ],
)
def test_a_difference_is_reported_only_if_the_file_triggers_it(
    run, data, source_config, columns, expected_difference_id
):
    assert run(data, source_config, columns).difference_ids == (
        [expected_difference_id] if expected_difference_id else []
    )


@pytest.mark.parametrize(
    ("source_config", "first_text", "second_text", "expected"),
    [
        (JSON_CONFIG, '{"a": 1, "b": null}\n{"c": 1}', '{"a": 1, "b": 2}', []),
        (JSON_CONFIG, '{"a": 1, "b": 2}', '{"b": 2, "a": 1}', ["json-files"]),
        (JSON_CONFIG, '{"a": 1}', "[]", ["json-files"]),
        (XML_CONFIG, "<r><b/><a>1</a></r>", "<r><a>1</a><b>2</b></r>", []),
        (XML_CONFIG, "<r><a>1</a></r>", "<r><a>1</a><b/></r>", ["json-files"]),
        (CSV_CONFIG, "a,b\n1,2\n", "a,B\n1,2\n", ["loose-header"]),
    ],
)
def test_a_difference_between_two_files_is_reported(run, source_config, first_text, second_text, expected):
    assert (
        run({"1.in": first_text, "2.in": second_text}, f"{source_config}, glob: '*.in'", "a int").difference_ids
        == expected
    )


def test_a_dead_letter_has_each_cell_under_its_column_name(run):
    outcome = run(
        '{"x": "kept", "b": "bad"}',
        JSON_CONFIG,
        "a string, source_name: x; b int",
        top_level_yaml=CONTINUE_ON_ERROR_YAML,
    )
    assert outcome.files["dead.csv"].endswith(",true,kept,bad,\n")
    assert "dead-letter-cells" in outcome.difference_ids
