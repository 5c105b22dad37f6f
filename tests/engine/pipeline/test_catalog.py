import tomllib
from pathlib import Path

import pytest

from clinker_engine.base.source import SourceFile
from clinker_engine.base.yaml.tree import to_plain_value
from clinker_engine.pipeline.catalog.toml import read_toml
from tests.support.cursor_fixture import PIPELINE_FILE
from tests.support.disk_workspace import DiskWorkspace
from tests.support.pipelines import pipeline, sink, source, transform
from tests.support.workspaces import build_composition

SETTINGS_FILE_NAME = "clinker.toml"
MATH_MODULE = "fn double(n) = n * 2\n"


def build_importing_pipeline(module_id="shop.math", pipeline_settings_yaml=""):
    cxl = f"use {module_id} as math emit a = math.double(qty)"
    return pipeline(source(), transform("shape", "orders", cxl), sink("shape"), settings_yaml=pipeline_settings_yaml)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[catalog]\nrules_root = rules", ("toml-syntax", "rules_root = rules")),
        ("[catalog]\nrules_root = 1", ("invalid-value", "1")),
        ("[catalog]\r\n# é\r\npipeline = {}", ("unknown-key", "pipeline")),
        ("[observability]\nsample_evry = 2", ("unknown-key", "sample_evry")),
        ("[observability]\nsample_every = 2_000_000", ("invalid-value", "2_000_000")),
        ("[observability]\narena_bytes = '65MB'", ("invalid-value", "65MB")),
        ("[observability]\nordinary_lane_bytes = '3900KB'\nmax_batch_bytes = '1MB'", ("invalid-value", "1MB")),
        ("[observability]\narena_bytes = '2MB'\nordinary_lane_bytes = '2MB'", ("invalid-value", "2MB")),
        ("[observability.lineage]\nidentity_mode = 'external'", ("missing-key", "external")),
        ("[[observability.lineage.dataset]]\nnode = 'a'\ncatalog_name = 'b'", ("invalid-value", "a")),
        ("[observability.otlp]\nendpoint = 'a'\nauth = { mode = 'reference' }", ("missing-key", "reference")),
        ("[[observability.field_policy]]\nevent = 'a'\nfield = 'b'\naction = 'replace'", ("missing-key", "replace")),
        ("[catalogs]", ("unknown-key", "catalogs")),
        ("[catalog.pipelines]\n'a b' = 'in.csv'", ("catalog-entry", "a b")),
        ("[catalog.pipelines]\ndaily = 'gone.yaml'", ("catalog-entry", "gone.yaml")),
        ("[catalog.pipelines]\ndaily = 'a/../in.csv'", ("catalog-entry", "a/../in.csv")),
        ("catalog.rules.a = 'in.csv'\ncatalog.schemas.a = './in.csv'", ("catalog-entry", "./in.csv")),
        ("[catalog.resources.a]\nkind = 'url'\npath = 'in.csv'", ("invalid-value", "url")),
    ],
)
def test_a_settings_error_is_reported_in_both_files(tmp_path, text, expected):
    workspace = DiskWorkspace(tmp_path, {SETTINGS_FILE_NAME: text, PIPELINE_FILE: pipeline(source())})
    assert workspace.get_errors(SETTINGS_FILE_NAME) == [expected]
    assert workspace.get_errors() == [(expected[0], f"{SETTINGS_FILE_NAME}: {expected[1]}")]


def test_another_tools_table_is_only_a_warning(tmp_path):
    assert DiskWorkspace(tmp_path, {SETTINGS_FILE_NAME: "[editor]\ntheme = 'dark'"}).get_warnings(
        SETTINGS_FILE_NAME
    ) == [("ignored-key", "editor")]


def test_a_complete_observability_policy_has_no_errors(tmp_path):
    text = """[observability]
ordinary_lane_bytes = "6MB"
high_severity_lane_bytes = "2MB"
otlp = { endpoint = "https://collector.invalid", auth = { mode = "none" } }
lineage.dataset = [
  { node = "a", canonical_datasource = "b" },
  { node = "c", catalog_namespace = "d", catalog_name = "e" },
]
field_policy = [{ event = "a", field = "b", action = "hash" }]
"""
    assert DiskWorkspace(tmp_path, {SETTINGS_FILE_NAME: text}).get_errors(SETTINGS_FILE_NAME) == []


def test_creating_the_file_clears_the_error_of_its_entry(tmp_path):
    workspace = DiskWorkspace(tmp_path, {SETTINGS_FILE_NAME: "[catalog.pipelines]\ndaily = 'jobs/daily.yaml'"})
    assert workspace.get_errors(SETTINGS_FILE_NAME)
    DiskWorkspace(tmp_path, {"jobs/daily.yaml": ""})
    assert workspace.get_errors(SETTINGS_FILE_NAME) == []


def test_read_toml_agrees_with_tomllib():
    text = """a . "b.c" = 'x # y'  # note
list = [ [1, 2], { k = "q\\"\\u00e9" }, ]
long = \"\"\"
two "lines" \"\"\"
[[rows]]
on = true
[rows.inner]
empty = ""
[[rows]]
"""
    assert to_plain_value(read_toml(SourceFile(Path(SETTINGS_FILE_NAME), text), [])) == tomllib.loads(text)


@pytest.mark.parametrize(
    ("module_path", "pipeline_settings_yaml", "settings_toml"),
    [
        ("rules/shop/math.cxl", "", ""),
        ("lib/shop/math.cxl", "", "catalog.rules_root = 'lib'"),
        ("lib/shop/math.cxl", "rules_path: lib", "catalog.rules_root = 'rules'"),
        ("rules/any.cxl", "", "[catalog.rules]\n'shop.math' = 'rules/any.cxl'"),
    ],
)
def test_modules_are_found_from_the_root(tmp_path, module_path, pipeline_settings_yaml, settings_toml):
    text_by_path = {
        "jobs/daily.yaml": build_importing_pipeline(pipeline_settings_yaml=pipeline_settings_yaml),
        SETTINGS_FILE_NAME: settings_toml,
        module_path: MATH_MODULE,
    }
    assert DiskWorkspace(tmp_path, text_by_path).get_errors("jobs/daily.yaml") == []


def test_a_misspelled_module_gets_a_suggestion(tmp_path):
    (diagnostic,) = (
        DiskWorkspace(
            tmp_path, {PIPELINE_FILE: build_importing_pipeline("shop.maths"), "rules/shop/math.cxl": MATH_MODULE}
        )
        .analyze_file()
        .diagnostics
    )
    assert (diagnostic.span.text, diagnostic.message) == (
        "shop.maths",
        "There is no module `shop.maths`. Did you mean `shop.math`?",
    )


def test_modules_stay_inside_the_workspace(tmp_path):
    DiskWorkspace(tmp_path, {"shop/math.cxl": MATH_MODULE})
    (diagnostic,) = (
        DiskWorkspace(
            tmp_path / "project", {PIPELINE_FILE: build_importing_pipeline(pipeline_settings_yaml="rules_path: ..")}
        )
        .analyze_file()
        .diagnostics
    )
    assert "outside the workspace" in diagnostic.message


def test_an_unsaved_edit_adds_and_removes_an_import_cycle(tmp_path):
    module_text_by_path = {
        "rules/shop/math.cxl": "use base\nfn double(n) = n * base.two\n",
        "rules/base.cxl": "let two = 2\n",
    }
    workspace = DiskWorkspace(tmp_path, {PIPELINE_FILE: build_importing_pipeline(), **module_text_by_path})
    assert [workspace.get_errors(name) for name in (PIPELINE_FILE, *module_text_by_path)] == [[], [], []]
    workspace.edit_buffer("rules/base.cxl", "let", "use shop.math\nlet")
    for name in (PIPELINE_FILE, *module_text_by_path):
        assert any("import each other" in diagnostic.message for diagnostic in workspace.analyze_file(name).diagnostics)
    workspace.edit_buffer("rules/base.cxl", "use shop.math\n", "")
    assert [workspace.get_errors(name) for name in (PIPELINE_FILE, *module_text_by_path)] == [[], [], []]


def test_files_checked_alone_find_the_modules_of_their_pipeline(tmp_path):
    text_by_path = {
        PIPELINE_FILE: build_importing_pipeline(pipeline_settings_yaml="rules_path: lib"),
        "lib/shop/math.cxl": "use base\nfn double(n) = n * base.two\n",
        "a.yaml": pipeline(source(), sink("orders"), top_level_yaml="# No rules_path.\n"),
        "z.yaml": pipeline(source(), sink("orders"), top_level_yaml="# No rules_path.\n"),
        "lib/base.cxl": "let two = 2\n",
        "parts/fee.comp.yaml": build_composition(transform("calc", "rows", "use base emit a = base.two")),
    }
    workspace = DiskWorkspace(tmp_path, text_by_path)
    assert [workspace.get_errors(name) for name in text_by_path] == [[]] * len(text_by_path)
