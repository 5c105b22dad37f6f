import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from clinker_engine.analysis import parallel
from clinker_engine.base.compatibility import UPSTREAM_COMMIT
from tests.support.pipelines import pipeline, sink, source, transform

EXAMPLES_DIRECTORY = Path(__file__).parents[3] / "examples"
INVALID_PIPELINE = pipeline(source(), sink("😀 ordrs"))


def test_text_shows_the_line_with_the_word_marked(clinker):
    text = "pipeline: {name: 😀, batch_size: lots}\nnodes: []\n"
    assert clinker("check", "p.yaml", files={"p.yaml": text})[1].startswith(
        "error[invalid-value]: Expected an integer, at least 1, but found `lots`.\n"
        " --> p.yaml:1:33\n"
        "1 | pipeline: {name: 😀, batch_size: lots}\n"
        "  |                                  ^^^^\n"
    )


def test_json_ranges_count_code_points(clinker):
    exit_code, output = clinker("check", "--format", "json", "p.yaml", files={"p.yaml": INVALID_PIPELINE})
    (diagnostic,) = json.loads(output)
    start, end = diagnostic["range"]["start"], diagnostic["range"]["end"]
    assert (exit_code, diagnostic["path"], diagnostic["code"], diagnostic["severity"]) == (1, "p.yaml", "E004", "error")
    assert INVALID_PIPELINE.splitlines()[start["line"]][start["character"] : end["character"]] == "😀 ordrs"


def test_github_annotations_are_escaped(clinker):
    _, output = clinker(
        "check", "--format", "github", files={"a,b.yaml": pipeline(source(), sink('"x\\n%"')), "in.csv": ""}
    )
    assert output.startswith("::error file=a%2Cb.yaml,line=4,col=")
    assert "`x%0A%25`" in output


def test_sarif_names_the_rule_and_the_location(clinker):
    (run,) = json.loads(clinker("check", "--format", "sarif", files={"a b.yaml": INVALID_PIPELINE})[1])["runs"]
    (result,) = run["results"]
    location = result["locations"][0]["physicalLocation"]
    assert (result["ruleId"], location["artifactLocation"]["uri"], location["region"]["startLine"]) == (
        "E004",
        "a%20b.yaml",
        4,
    )
    assert [rule["id"] for rule in run["tool"]["driver"]["rules"]] == ["E004"]


@pytest.mark.parametrize("gitignore_text", ["build/\n", "\ufeffbuild/\r\n", "notes\\\nbuild/\n"])
def test_a_directory_is_searched_by_content_and_without_ignored_files(clinker, gitignore_text):
    text_by_path = {
        "good.yml": pipeline(source(), sink("orders")),
        "ci/pipeline.yaml": "steps: [",
        "build/bad.yaml": INVALID_PIPELINE,
        ".gitignore": gitignore_text,
    }
    assert clinker("check", files=text_by_path) == (0, "Checked 1 file: 0 errors, 0 warnings.\n")
    assert clinker("check", "ci/pipeline.yaml")[0] == 1
    assert clinker("check", "--skip-foreign", "ci/pipeline.yaml")[0] == 0


@pytest.mark.parametrize("path_argument", ["p.yaml", "."])
def test_another_encoding_is_named_as_the_cause(clinker, path_argument):
    exit_code, output = clinker("check", path_argument, files={"p.yaml": INVALID_PIPELINE.encode("utf-16")})
    assert (exit_code, "is not UTF-8" in output) == (1, True)


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_a_foreign_file_in_another_encoding_is_skipped(clinker, encoding):
    texts = {"map.cxl": '<?xml version="1.0"?>\n<cmap label="é"/>\n', "a.schema.yaml": "title: é\ntype: object\n"}
    files = {name: text.encode(encoding) for name, text in texts.items()}
    assert clinker("check", files=files) == (0, "Checked 0 files: 0 errors, 0 warnings.\n")
    exit_code, output = clinker("check", files={"rules.cxl": 'let city = "é"\n'.encode(encoding)})
    assert (exit_code, "`rules.cxl` is not UTF-8" in output) == (1, True)


@pytest.mark.parametrize("arguments", [("check", "absent.yaml"), ("check", "--nope"), ("explain",), ("nope",)])
def test_usage_errors_exit_1(clinker, arguments):
    assert clinker(*arguments)[0] == 1


def test_explain_describes_suggests_and_lists_codes(clinker):
    assert "Unknown input node" in clinker("explain", "--code", "e004")[1]
    assert "Did you mean `unknown-key`?" in clinker("explain", "--code", "unknown_key")[1]
    assert "Did you mean" not in clinker("explain", "--code", "E310")[1]
    assert "not-portable" in clinker("explain", "--list")[1]


def test_the_schema_accepts_the_example_and_rejects_a_misspelt_key(clinker):
    schema = json.loads(clinker("schema")[1])
    Draft7Validator.check_schema(schema)
    text = (EXAMPLES_DIRECTORY / "customers/pipeline.yaml").read_text("utf-8")
    assert Draft7Validator(schema).is_valid(yaml.safe_load(text))
    assert not Draft7Validator(schema).is_valid(yaml.safe_load(text.replace("group_by", "groupby")))


def test_init_makes_a_project_that_runs_and_never_overwrites(clinker):
    assert clinker("init", "shop")[0] == 0
    assert clinker("check", "shop")[1].endswith("0 errors, 0 warnings.\n")
    assert clinker("run", "shop/pipeline.yaml")[0] == 0
    assert clinker("test", "shop") == (0, "Ran 1 test: 1 passed, 0 failed.\n")
    assert "A-3,cup,24,4.25,102.00,true\n" in Path("shop/output/orders.csv").read_text()
    assert clinker("init", "shop")[0] == 1


def test_the_pipeline_examples_are_clean(clinker):
    assert clinker("check", str(EXAMPLES_DIRECTORY / "customers"))[1] == "Checked 3 files: 0 errors, 0 warnings.\n"
    assert clinker("check", str(EXAMPLES_DIRECTORY / "documents"))[1].endswith(" files: 0 errors, 0 warnings.\n")


def test_check_imports_neither_polars_nor_ruamel():
    command = [sys.executable, "-X", "importtime", "-m", "clinker_engine", "check", EXAMPLES_DIRECTORY]
    import_log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "polars" not in import_log
    assert "ruamel" not in import_log


@pytest.mark.parametrize("output_format", ["text", "sarif"])
def test_parallel_and_serial_checks_give_the_same_report(clinker, monkeypatch, output_format):
    text_by_path = {f"p{number}.yaml": INVALID_PIPELINE for number in range(50)}
    serial_result = clinker("check", "--format", output_format, files=text_by_path)
    monkeypatch.setattr(parallel, "MIN_FILES_PER_PROCESS", 10)
    monkeypatch.setattr(parallel.os, "process_cpu_count", lambda: 2)
    assert clinker("check", "--format", output_format) == serial_result
    assert serial_result[0] == 1 and "p49.yaml" in serial_result[1]


PIPELINE_WITH_WARNING = pipeline(source(extra_entries_yaml="colour: blue"), sink("orders"))
NON_PORTABLE_PIPELINE = pipeline(
    source(), transform("t", "orders", 'emit a = "x" + id'), sink("t"), sink("t", "copy")
).replace("type: sink", "type: output")


@pytest.mark.parametrize(
    ("text", "arguments", "expected_exit_code"),
    [
        (PIPELINE_WITH_WARNING, [], 0),
        (PIPELINE_WITH_WARNING, ["--strict"], 1),
        (PIPELINE_WITH_WARNING, ["--deny", "not-portable"], 0),
        (NON_PORTABLE_PIPELINE, ["--strict"], 0),
        (NON_PORTABLE_PIPELINE, ["--deny", "e200", "--deny", "not-portable"], 1),
        (NON_PORTABLE_PIPELINE, ["--deny", "not-portable", "--no-portability"], 0),
    ],
)
def test_strict_and_deny_set_the_exit_code(clinker, text, arguments, expected_exit_code):
    assert clinker("check", *arguments, "p.yaml", files={"p.yaml": text})[0] == expected_exit_code


def test_deny_rejects_an_unknown_code(clinker):
    exit_code, output = clinker("check", "--deny", "not_portable")
    assert (exit_code, "Did you mean `not-portable`?" in output) == (1, True)


def test_non_portable_syntax_is_information_and_the_legacy_sink_type_is_reported_once(clinker):
    diagnostics = json.loads(clinker("check", "--format", "json", "p.yaml", files={"p.yaml": NON_PORTABLE_PIPELINE})[1])
    assert [
        (diagnostic["code"], diagnostic["severity"], diagnostic["range"]["start"]["line"]) for diagnostic in diagnostics
    ] == [
        ("not-portable", "information", 3),
        ("not-portable", "information", 4),
    ]


def test_the_data_option_reports_failing_rows_within_the_sample_and_writes_nothing(clinker):
    text_by_path = {
        "p.yaml": pipeline(source(), transform("t", "orders", "emit n = id.to_int()"), sink("t")),
        "in.csv": "id,qty,day\n1,1,2026-01-01\nx,1,2026-01-01\n",
    }
    exit_code, output = clinker("check", "--data", "--strict", "p.yaml", files=text_by_path)
    assert (exit_code, 'fails on 1 of 2 rows, first "x" at in.csv:3' in output) == (1, True)
    assert clinker("check", "--data", "--strict", "--sample-rows", "1", "p.yaml")[0] == 0
    assert sorted(path.name for path in Path().iterdir()) == ["in.csv", "p.yaml"]


def test_version_names_the_upstream_commit(clinker):
    assert UPSTREAM_COMMIT in clinker("--version")[1]


def test_exported_paths_start_at_the_repository_root_and_sarif_doubles_braces(clinker, monkeypatch):
    Path(".git").mkdir()
    assert clinker("init", "shop")[0] == 0
    monkeypatch.chdir("shop")
    path = Path("pipeline.yaml")
    path.write_text(path.read_text().replace("input: priced", 'input: "{0}"'))
    assert "file=shop/pipeline.yaml," in clinker("check", "pipeline.yaml", "--format", "github")[1]
    run = json.loads(clinker("check", "pipeline.yaml", "--format", "sarif")[1])["runs"][0]
    assert any("`{{0}}`" in result["message"]["text"] for result in run["results"])
    assert run["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "shop/pipeline.yaml"
    assert all(rule["help"]["text"] for rule in run["tool"]["driver"]["rules"])
