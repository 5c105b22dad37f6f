"""The limit on the size of a file's `$doc` sections."""

import pytest

CASE_BY_FORMAT = {
    "json": ('{"head": {"note": "%s"}, "rows": [{"k": "a"}]}', "json_pointer: /head", "rows"),
    "xml": ("<a><head><note>%s</note></head><row><k>a</k></row></a>", "xml_path: /a/head", "a/row"),
}


@pytest.mark.parametrize("format_name", CASE_BY_FORMAT)
def test_sections_over_max_index_bytes_stop_the_run(run, format_name):
    template, extract_yaml, record_path = CASE_BY_FORMAT[format_name]
    source_config = (
        f"type: {format_name}, options: {{record_path: {record_path}, max_index_bytes: 1KB}},"
        f" envelope: {{sections: {{head: {{extract: {{{extract_yaml}}}, fields: {{note: string}}}}}}}}"
    )
    cxl = "emit size = $doc.head.note.length()"
    run(template % ("x" * 1000), source_config, "k string", cxl=cxl).assert_failure(
        "`head`", "`max_index_bytes` is 1,000"
    )
    assert run(template % ("x" * 500), source_config, "k string", cxl=cxl).rows == [{"k": "a", "size": 500}]
