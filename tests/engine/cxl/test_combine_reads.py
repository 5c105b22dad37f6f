"""Columns of a combine that upstream reads as null."""

import pytest

from clinker_engine.base.span import apply_edits
from clinker_engine.cxl.combine_read_differences import check_combine_reads
from clinker_engine.cxl.environment import CxlContext
from tests.support.cxl import check_cxl

JOIN_CONDITION = "a.name == b.name"


def get_null_read_warnings(where, body_cxl):
    return list(
        check_combine_reads(check_cxl(where, CxlContext.COMBINE_WHERE), check_cxl(body_cxl, CxlContext.COMBINE_BODY))
    )


@pytest.mark.parametrize(
    ("where", "body_cxl", "expected"),
    [
        (JOIN_CONDITION, "emit x = qty", ["qty"]),
        (JOIN_CONDITION, "emit x = qty\nemit y = a.qty", []),
        (f"{JOIN_CONDITION} and qty > 0", "emit x = 1", ["qty"]),
        (f"{JOIN_CONDITION} and qty > 0", "emit x = a.qty", []),
        (JOIN_CONDITION, "emit x = a.tags[0]", ["a.tags"]),
        (JOIN_CONDITION, "emit x = a.tags.map(it => a.qty)", ["a.qty"]),
        (JOIN_CONDITION, "emit x = [a.qty for tag in a.tags]", []),
        (JOIN_CONDITION, "emit x = a.name.split(',')[0]", []),
        ("a.tags[0] == b.name", "emit x = 1", []),
    ],
)
def test_warns_of_null_reads(where, body_cxl, expected):
    assert [diagnostic.span.text for diagnostic in get_null_read_warnings(where, body_cxl)] == expected


@pytest.mark.parametrize(
    ("body_cxl", "expected"),
    [("emit x = qty + 1", "emit x = a.qty + 1"), ("emit x = tags[0]", "let _a_tags = a.tags\nemit x = tags[0]")],
)
def test_fix_removes_the_warning(body_cxl, expected):
    [diagnostic] = get_null_read_warnings(JOIN_CONDITION, body_cxl)
    assert apply_edits(body_cxl, list(diagnostic.fixes[0].edits)) == expected
    assert get_null_read_warnings(JOIN_CONDITION, expected) == []
