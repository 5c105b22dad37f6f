"""References and rename use the summaries of closed overlays, and must agree with a full analysis of each."""

import pytest

from clinker_engine.analysis.file_kinds import FileKind
from clinker_lsp.features.edits.change import RefactoringError
from clinker_lsp.features.hover import get_hover
from clinker_lsp.features.references import SymbolGroup, find_occurrence_at, find_references
from clinker_lsp.features.rename import rename_symbol_at
from clinker_lsp.state import listing
from tests.support.cursor_fixture import CURSOR_MARKER, PIPELINE_FILE, CursorFixture, build_transform_pipeline

PIPELINE_YAML = build_transform_pipeline("emit is_large = price > $vars.limit")
OVERRIDE_YAML = "vars:\n  static:\n    limit: { type: int, default: 7 }\n"
SET_CXL_TEMPLATE = "overrides:\n  - { op: set, target: shape, field: config.cxl, value: %s }\n"
OVERLAY_BODY_BY_NAME = {
    "plain": OVERRIDE_YAML,
    "quoted": OVERRIDE_YAML.replace("limit", '"limit"'),
    "commented": f"# The limit is low.\n{OVERRIDE_YAML}",
    "other_scope": OVERRIDE_YAML.replace("static", "record"),
    "longer_name": OVERRIDE_YAML.replace("limit", "limit_2"),
    "reading": OVERRIDE_YAML + SET_CXL_TEMPLATE % "emit a = $vars.limit + price",
    "structural": OVERRIDE_YAML + SET_CXL_TEMPLATE % "emit a = 1",
    "importing": SET_CXL_TEMPLATE % "use money",
    "empty": "",
}
CATALOG_TOML = '[catalog.pipelines]\nshop = "pipeline.yaml"\nother = "other.yaml"\n[catalog.channels]\n'
WORKSPACE_FILES = {
    PIPELINE_FILE: PIPELINE_YAML,
    "other.yaml": PIPELINE_YAML,
    "clinker.toml": CATALOG_TOML
    + "".join(f'{name} = "channels/{name}"\n' for name in (*OVERLAY_BODY_BY_NAME, "unrelated")),
    **{
        f"channels/{name}/shop.yaml": f"channel:\n  target: shop\n{body}" for name, body in OVERLAY_BODY_BY_NAME.items()
    },
    **{
        f"channels/{name}/channel.cfg.yaml": f"channel: {{ name: {name}, targets: [shop] }}\n"
        for name in OVERLAY_BODY_BY_NAME
    },
    "channels/unrelated/channel.cfg.yaml": f"channel: {{ name: unrelated, targets: [other] }}\n{OVERRIDE_YAML}",
    "channels/unrelated/other.yaml": f"channel:\n  target: other\n{OVERRIDE_YAML}",
    "by_path.channel.yaml": f"channel:\n  target: pipeline.yaml\n{OVERRIDE_YAML}",
    "group/all.group.yaml": f"group:\n  name: all\n  targets:\n    pipelines: [shop]\n{OVERRIDE_YAML}",
    "nested/clinker.toml": '[catalog.pipelines]\nshop = "pipeline.yaml"\n',
    "nested/pipeline.yaml": PIPELINE_YAML,
    "nested/tenant/shop.yaml": f"channel:\n  target: shop\n{OVERRIDE_YAML}",
}


def create_fixture(root, word_at_cursor="limit", extra_files=frozendict()):
    text_before, _, text_after = PIPELINE_YAML.rpartition(word_at_cursor)
    return CursorFixture(
        root,
        WORKSPACE_FILES
        | dict(extra_files)
        | {PIPELINE_FILE: text_before + CURSOR_MARKER + word_at_cursor + text_after},
    )


def get_locations(occurrences):
    return {(span.path, span.start, span.end, role) for span, _, role in occurrences}


def find_referencing_files(fixture):
    occurrences = find_references(fixture.project, fixture.analysis, fixture.offset)
    return {occurrence.span.path.relative_to(fixture.root).as_posix() for occurrence in occurrences}


@pytest.mark.parametrize("word", ["limit", "price", "shape"])
def test_references_equal_those_of_a_full_analysis(tmp_path, word):
    fixture = create_fixture(tmp_path, word)
    symbol = find_occurrence_at(fixture.analysis, fixture.offset).symbol
    actual = get_locations(find_references(fixture.project, fixture.analysis, fixture.offset))
    analyses = [fixture.project.get_analysis(tmp_path / name) for name in WORKSPACE_FILES]
    assert actual == get_locations(
        occurrence for analysis in analyses for occurrence in analysis.occurrences if occurrence.symbol == symbol
    )
    assert len({path for path, *_ in actual}) > 1


def test_an_overlay_that_only_overrides_the_variable_is_not_analyzed(tmp_path):
    fixture = create_fixture(tmp_path)
    symbol = find_occurrence_at(fixture.analysis, fixture.offset).symbol
    analyses = SymbolGroup(fixture.analysis, symbol, fixture.project).analyses[1:]
    assert {analysis.file.path.parent.name for analysis in analyses} == {
        "commented",
        "importing",
        "other_scope",
        "reading",
    }


def test_references_to_a_column_skip_an_overlay_that_cannot_use_it(tmp_path):
    fixture = create_fixture(tmp_path, "price")
    symbol = find_occurrence_at(fixture.analysis, fixture.offset).symbol
    overlay_yaml = WORKSPACE_FILES["channels/empty/shop.yaml"]
    for name in ("importing", "reading"):  # They have errors, which would require every analysis.
        (tmp_path / "channels" / name / "shop.yaml").write_text(overlay_yaml)
    analyses = SymbolGroup(fixture.analysis, symbol, fixture.project, needs_all_analyses=False).analyses
    assert analyses == [fixture.analysis]


def test_an_overlay_links_two_columns_without_using_their_name(tmp_path):
    nodes_yaml = (
        "  - { type: aggregate, name: sums, input: shape, config: { cxl: emit total = count(*) } }\n"
        "  - { type: transform, name: last, input: sums, config: { cxl: emit copy = $0total } }\n"
    )
    text_by_path = {
        PIPELINE_FILE: build_transform_pipeline("emit total = price") + nodes_yaml,
        "short.channel.yaml": "channel:\n  target: pipeline.yaml\noverrides:\n  - { op: bypass, target: sums }\n",
    }
    fixture = CursorFixture(tmp_path, text_by_path)
    assert len(find_references(fixture.project, fixture.analysis, fixture.offset)) == 3


def test_hover_lists_overrides_without_analyzing_their_files(tmp_path):
    fixture = create_fixture(tmp_path)
    markdown = get_hover(fixture.project, fixture.analysis, fixture.offset).markdown
    assert all(f"- `{label}`: `7`" in markdown for label in ("plain/shop.yaml", "commented/shop.yaml"))
    assert tmp_path / "channels/plain/shop.yaml" not in fixture.project.workspace.get_loaded_paths()


def test_references_follow_changes_on_disk_and_in_buffers(tmp_path):
    fixture = create_fixture(tmp_path)
    initial_paths = find_referencing_files(fixture)
    (tmp_path / "channels/empty/shop.yaml").write_text(WORKSPACE_FILES["channels/plain/shop.yaml"])
    fixture.project.open_file(tmp_path / "channels/plain/shop.yaml", WORKSPACE_FILES["channels/empty/shop.yaml"])
    (tmp_path / "group/clinker.toml").write_text("")
    removed_paths = {"channels/plain/shop.yaml", "group/all.group.yaml"}
    assert initial_paths ^ find_referencing_files(fixture) == {"channels/empty/shop.yaml", *removed_paths}


def test_rename_is_refused_if_an_overriding_overlay_has_a_syntax_error(tmp_path):
    fixture = create_fixture(
        tmp_path, extra_files={"channels/plain/shop.yaml": f"channel:\n  target: shop\n{OVERRIDE_YAML}  ["}
    )
    with pytest.raises(RefactoringError, match="YAML syntax"):
        rename_symbol_at(fixture.project, fixture.analysis, fixture.offset, "cap")


@pytest.mark.parametrize(
    "text", ["channel:\n  target:\n", "channel:\n  target: [\nvars: 5", "group:\n  targets: pipelines:"]
)
def test_a_malformed_overlay_does_not_hide_the_others(tmp_path, text):
    fixture = create_fixture(tmp_path, extra_files={"channels/empty/shop.yaml": text})
    assert "channels/plain/shop.yaml" in find_referencing_files(fixture)


def test_a_large_tree_is_rescanned_only_when_invalidated(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "MAX_RESCANNED_ENTRIES", 3)
    index = create_fixture(tmp_path).project.index
    assert list(index.iter_paths(FileKind.CXL, FileKind.COMPOSITION)) == []
    (tmp_path / "new.cxl").write_text("let A = 1\n")
    (tmp_path / "other.yaml").write_text("_compose:\n  name: other\n")
    index.refresh_file(tmp_path / "other.yaml")
    assert list(index.iter_paths(FileKind.CXL, FileKind.COMPOSITION)) == [tmp_path / "other.yaml"]
    index.invalidate_listing()
    assert list(index.iter_paths(FileKind.CXL)) == [tmp_path / "new.cxl"]
