"""Completion and hover in `clinker.toml`."""

import pytest

from clinker_lsp.features.completion.complete import compute_completions
from clinker_lsp.features.hover import get_hover
from tests.support.cursor_fixture import CursorFixture


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[cat$0", "[catalog"),
        ("[catalog.pi$0]", "[catalog.pipelines]"),
        ("[catalog]\r\nru$0", "[catalog]\r\nrules_root = "),
        ("[catalog]\nru$0les = 'a'", "[catalog]\nrules_root = 'a'"),
        ("[storage]\nspill.compress = of$0", '[storage]\nspill.compress = "off"'),
        ("[storage.staging]\nenabled = $0", "[storage.staging]\nenabled = true"),
        ('[catalog.resources."a.b"]\nkind = "$0"', '[catalog.resources."a.b"]\nkind = "file"'),
        ("[group]\n[[observability.field_policy]]\n$0", "[group]\n[[observability.field_policy]]\nevent = "),
    ],
)
def test_the_first_completion_gives_valid_toml(tmp_path, text, expected):
    fixture = CursorFixture(tmp_path, {"clinker.toml": text})
    [(start, end, [item, *_])] = compute_completions(fixture.project, fixture.analysis, fixture.offset).groups
    assert fixture.text[:start] + (item.snippet or item.label) + fixture.text[end:] == expected


@pytest.mark.parametrize("text", ["# ca$0", "[editor]\n$0", "[catalog.pipelines]\n$0", "[catalog]\nrules_root = '$0"])
def test_comments_and_user_defined_names_have_no_completions(tmp_path, text):
    fixture = CursorFixture(tmp_path, {"clinker.toml": text})
    assert not any(
        group.suggestions for group in compute_completions(fixture.project, fixture.analysis, fixture.offset).groups
    )


@pytest.mark.parametrize(
    ("text", "word", "expected_doc_fragment"),
    [("[storage.sp$0ill]", "spill", "do not fit in memory"), ("[group]\nro$0ot = 'a'", "root", "`.group.yaml`")],
)
def test_hover_on_a_table_or_a_key(tmp_path, text, word, expected_doc_fragment):
    fixture = CursorFixture(tmp_path, {"clinker.toml": text})
    result = get_hover(fixture.project, fixture.analysis, fixture.offset)
    assert (result.span.text, expected_doc_fragment in result.markdown) == (word, True)
