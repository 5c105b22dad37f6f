from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from clinker_engine.base.source import SourceFile

TEXT_STRATEGY = st.text("ab\r\n\u2028\x0c", max_size=12)


@given(TEXT_STRATEGY, st.lists(st.tuples(st.integers(0, 12), st.integers(0, 4), TEXT_STRATEGY), max_size=5))
def test_lines_after_edits_are_those_of_a_fresh_file(text, edits):
    file = SourceFile(Path("a"), text)
    for start, replaced_length, new_text in edits:
        start = min(start, len(file.text))
        file.edit(start, min(start + replaced_length, len(file.text)), new_text)
        assert file.line_starts == SourceFile(Path("a"), file.text).line_starts


def test_only_cr_and_lf_end_lines():
    file = SourceFile(Path("a"), "a\u2028b\x0cc\r\nd\re\n")
    assert [file.get_line(line_index) for line_index in range(4)] == ["a\u2028b\x0cc", "d", "e", ""]


def test_a_column_past_the_end_of_a_line_means_its_end():
    assert SourceFile(Path("a"), "ab\r\ncd").get_offset(0, 99) == 2
