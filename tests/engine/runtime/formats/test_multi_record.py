"""Reading files in which a tag selects each record's layout."""

import pytest

from tests.support.formats import set_read_block_bytes

ENVELOPE_YAML = "envelope: {sections: {head: {extract: {record_type: H}, fields: {id: int}}}}"
COLUMN_BY_TAG = {"H": "id", "A": "amount", "B": "count", "T": "total"}
FOR_EACH_FORMAT = pytest.mark.parametrize("format_name", ["csv", "fixed_width"])


def run_on_tagged_records(run, format_name, records, cxl=""):
    """Each of `records` is a tag and a number, such as `A12`."""
    is_csv = format_name == "csv"
    tag_column, position_yaml = ("{name: kind, type: string}, ", "") if is_csv else ("", ", start: 1, width: 3")
    layouts = ", ".join(
        f"{{id: {tag.lower()}, tag: {tag}, columns: [{tag_column}{{name: {name}, type: int{position_yaml}}}]}}"
        for tag, name in COLUMN_BY_TAG.items()
    )
    discriminator = "field: kind" if is_csv else "start: 0"
    schema = f"{{discriminator: {{{discriminator}}}, records: [{layouts}], structure: [{{record: t, count: total}}]}}"
    data = "".join(f"{record[0]}{',' * is_csv}{record[1:]:>3}\n" if record else "\n" for record in records)
    return run(data, f"type: {format_name}, {ENVELOPE_YAML}", schema, cxl=cxl)


@FOR_EACH_FORMAT
def test_rows_keep_their_order_and_their_header_across_blocks(run, monkeypatch, format_name):
    set_read_block_bytes(monkeypatch, 32)
    records = [record for number in range(9) for record in (f"H{number}", f"A{number}", "", f"B{number}", "A99")]
    rows = run_on_tagged_records(run, format_name, [*records, "T27"], "emit head = $doc.head.id").rows
    assert [(row["record_type"], row.get("amount"), row.get("count"), row["head"]) for row in rows] == [
        row for n in range(9) for row in (("a", n, None, n), ("b", None, n, n), ("a", 99, None, n))
    ]


@FOR_EACH_FORMAT
@pytest.mark.parametrize(
    ("records", "message_parts"),
    [
        (["H1", "A1", "", "Bx", "T2"], ["input:4", "`count`", "`x`"]),
        (["H1", "A1", "Z1", "T1"], ["input:3", "`Z`", "E345"]),
        (["H1", "A1", "T2"], ["input:3", "`total` is `2`"]),
        (["H1", "T0", "A1"], ["input:3", "follows the trailer"]),
        (["H1", "A1"], ["no trailer `t`"]),
    ],
)
def test_an_error_names_its_line(run, format_name, records, message_parts):
    run_on_tagged_records(run, format_name, records).assert_failure(*message_parts)


@pytest.mark.parametrize("quoted_text", ['a, "b"', "a\nb"], ids=["one-line", "two-lines"])
def test_quoted_cells_are_read_among_unquoted_records(run, quoted_text):
    columns = "[{name: kind, type: string}, {name: text, type: string}]"
    schema = f"{{discriminator: {{field: kind}}, records: [{{id: a, tag: A, columns: {columns}}}]}}"
    data = 'A,first\nA,"{}"\nA,5" pipe\n"A",last\n'.format(quoted_text.replace('"', '""'))
    assert [row["text"] for row in run(data, "type: csv", schema).rows] == ["first", quoted_text, '5" pipe', "last"]


UNEQUAL_WIDTHS_SCHEMA = """{discriminator: {start: 0}, structure: [{record: t, count: total}], records: [
  {id: a, tag: A, columns: [{name: code, type: string, start: 1, width: 3}, {name: qty, type: int, start: 4, end: 6}]},
  {id: t, tag: T, columns: [{name: total, type: int, start: 1, width: 8, trim: false}]}]}""".replace("\n", "")


@pytest.mark.parametrize(
    "lines",
    [["Aé 12"], ["Aé 12   "], ["Aé 12", " " * 9, " " * 20]],
    ids=["own-width", "widest-layout", "lines-of-spaces"],
)
def test_fixed_width_lines_and_an_untrimmed_count_may_be_padded_with_spaces(run, lines):
    rows = run("\n".join([*lines, "T       1\n"]), "type: fixed_width", UNEQUAL_WIDTHS_SCHEMA).rows
    assert rows == [{"record_type": "a", "code": "é", "qty": 12}]


def test_a_line_of_a_narrow_layout_that_is_padded_in_characters_stops_the_run(run):
    run("Aabc34\nAé  12\nT       2\n", "type: fixed_width", UNEQUAL_WIDTHS_SCHEMA).assert_failure(
        "input:2", "6 characters but 7 bytes"
    )
