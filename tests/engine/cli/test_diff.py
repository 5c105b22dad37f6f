"""`clinker diff`, against a file, a git revision and a mock of upstream's binary."""

import csv
import json
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from clinker_engine.analysis.analyze import analyze
from clinker_engine.base.workspace import Workspace
from clinker_engine.cli.diff import command
from clinker_engine.runtime.diff import comparison, pairing
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.runner import run_plan
from clinker_engine.runtime.spill.buffer import MemoryBudget
from tests.support.cursor_fixture import write_files

INPUT_CSV = "id,shop,qty\n1,north,1\n2,south,2\n3,north,3\n4,east,0\n"
SCHEMA_YAML = "[{name: id, type: int}, {name: shop, type: string}, {name: qty, type: int}]"
CSV_SINK_CONFIG_YAML = "type: csv, path: out/result.csv"
CONTINUE_ON_ERROR_YAML = "error_handling: {strategy: continue, dlq: {path: out/dlq.csv}}\n"
DOUBLING_CXL = "emit total = qty * 2"


def build_pipeline(
    cxl=DOUBLING_CXL,
    *,
    node_type="transform",
    node_config_yaml="",
    sink_config_yaml=CSV_SINK_CONFIG_YAML,
    top_level_yaml="",
    vars_yaml="",
    node_name="work",
):
    return f"""pipeline: {{name: orders, {vars_yaml}}}
{top_level_yaml}nodes:
  - {{type: source, name: rows, config: {{name: rows, type: csv, path: rows.csv, schema: {SCHEMA_YAML}}}}}
  - {{type: {node_type}, name: {node_name}, input: rows, config: {{cxl: {json.dumps(cxl)}, {node_config_yaml}}}}}
  - {{type: output, name: result, input: {node_name}, config: {{name: result, {sink_config_yaml}}}}}
"""


def run_diff(directory, *arguments, output_format="json", env=None):
    arguments = [str(directory / "pipeline.yaml"), "--format", output_format, *map(str, arguments)]
    result = CliRunner().invoke(command, arguments, env=env, catch_exceptions=False, standalone_mode=False)
    if result.return_value == 2:
        return 2, result.stderr
    return result.return_value, json.loads(result.stdout) if output_format == "json" else result.stdout


def run_diff_on_texts(directory, base_yaml, new_yaml, *arguments, input_csv=INPUT_CSV, **options):
    write_files(directory, {"rows.csv": input_csv, "base.yaml": base_yaml, "pipeline.yaml": new_yaml})
    return run_diff(directory, "--base", directory / "base.yaml", *arguments, **options)


def get_change_counts(table_diff):
    return tuple(table_diff[name] for name in ("added", "removed", "changed", "unchanged"))


def commit_files(directory, text_by_path):
    write_files(directory, text_by_path)
    for arguments in ("init -q", "add .", "-c user.name=Test -c user.email=test@example.invalid commit -qm Test"):
        subprocess.run(["git", *arguments.split()], cwd=directory, check=True)


def test_rows_are_paired_without_a_key(tmp_path):
    base_yaml = build_pipeline(f"filter id != 1\n{DOUBLING_CXL}")
    exit_code, diff = run_diff_on_texts(tmp_path, base_yaml, build_pipeline("filter id != 4\nemit total = qty * qty"))
    [sink_diff] = diff["sinks"]
    assert (exit_code, sink_diff["node"], sink_diff["channel"], get_change_counts(sink_diff)) == (
        1,
        "result",
        None,
        (1, 1, 1, 1),
    )
    assert sink_diff["columns"] == [{"name": "total", "change": "values", "rows": 1}]
    changed_row = sink_diff["examples"][0]
    assert (changed_row["before"]["total"], changed_row["after"]["total"], changed_row["source"]) == (
        "6",
        "9",
        "rows row 3",
    )
    assert not (tmp_path / "out").exists()


def test_the_clock_and_ids_are_the_same_on_both_sides(tmp_path):
    text = build_pipeline("emit at = now\nemit batch = $pipeline.batch_id")
    assert run_diff_on_texts(tmp_path, text, text.replace("work", "renamed"))[0] == 0


@pytest.mark.parametrize(
    ("new_yaml", "expected_column_changes", "expected_note"),
    [
        (build_pipeline("emit twice = qty * 2"), [("twice", "added"), ("total", "removed")], ""),
        (build_pipeline("emit total = (qty * 2).to_string()"), [("total", "retyped")], ""),
        (build_pipeline(sink_config_yaml=f"{CSV_SINK_CONFIG_YAML}, options: {{delimiter: ';'}}"), [], "`options`"),
        (build_pipeline(sink_config_yaml=f"{CSV_SINK_CONFIG_YAML}, mapping: [total]"), [], "order of the columns"),
    ],
)
def test_column_and_option_changes_are_reported(tmp_path, new_yaml, expected_column_changes, expected_note):
    exit_code, diff = run_diff_on_texts(tmp_path, build_pipeline(), new_yaml)
    [sink_diff] = diff["sinks"]
    assert (exit_code, get_change_counts(sink_diff)) == (1, (0, 0, 0, 4))
    assert [(column["name"], column["change"]) for column in sink_diff["columns"]] == expected_column_changes
    assert expected_note in " ".join(sink_diff["notes"])


def test_a_key_overrides_provenance(tmp_path):
    base_yaml, new_yaml = (
        build_pipeline(
            f"emit total = {function}(qty)", node_type="aggregate", node_config_yaml="group_by: [shop]", node_name=name
        )
        for function, name in (("sum", "work"), ("max", "renamed"))
    )
    assert get_change_counts(
        run_diff_on_texts(tmp_path, base_yaml, new_yaml.replace("renamed", "work"))[1]["sinks"][0]
    ) == (
        0,
        0,
        1,
        2,
    )
    assert get_change_counts(run_diff_on_texts(tmp_path, base_yaml, new_yaml)[1]["sinks"][0]) == (1, 1, 0, 2)
    assert get_change_counts(
        run_diff_on_texts(tmp_path, base_yaml, new_yaml, "--key", "result=shop")[1]["sinks"][0]
    ) == (
        0,
        0,
        1,
        2,
    )


def test_dead_letters_are_compared(tmp_path):
    base_yaml = build_pipeline("emit total = 6 / (qty + 1)", top_level_yaml=CONTINUE_ON_ERROR_YAML)
    new_yaml = build_pipeline("emit total = 6 / qty", top_level_yaml=CONTINUE_ON_ERROR_YAML)
    [dead_letter_diff] = run_diff_on_texts(tmp_path, base_yaml, new_yaml)[1]["deadLetters"]
    assert (
        get_change_counts(dead_letter_diff) == (1, 0, 0, 0)
        and dead_letter_diff["examples"][0]["after"]["node"] == "work"
    )


@pytest.mark.parametrize(
    ("base_yaml", "arguments", "message"),
    [
        (build_pipeline("emit total = absent"), [], "The base version has errors"),
        (build_pipeline("emit total = 1 / qty"), [], "The base version stops"),
        (build_pipeline(), ["--key", "other=id"], "not a sink"),
        (build_pipeline(), ["--key", "result=absent"], "`absent`"),
    ],
)
def test_a_comparison_that_fails_exits_2(tmp_path, base_yaml, arguments, message):
    exit_code, stderr = run_diff_on_texts(tmp_path, base_yaml, build_pipeline(), *arguments)
    assert exit_code == 2 and message in stderr


@pytest.mark.parametrize("output_format", ["text", "json", "markdown"])
def test_secrets_are_masked(tmp_path, output_format):
    base_yaml, new_yaml = (build_pipeline(f'emit token = "${{TOKEN}}".{method}()') for method in ("upper", "lower"))
    exit_code, output = run_diff_on_texts(
        tmp_path, base_yaml, new_yaml, output_format=output_format, env={"TOKEN": "Made-Up"}
    )
    assert exit_code == 1 and "***" in str(output) and "made-up" not in str(output).lower()


def test_markup_and_control_characters_in_cells_are_escaped(tmp_path):
    arguments = tmp_path, build_pipeline(), build_pipeline("emit total = 0")
    input_csv = 'id,shop,qty\n1,"[a](b) `c`\n\x1b# d",1\n'
    assert "`` [a](b) `c`\\n" in run_diff_on_texts(*arguments, input_csv=input_csv, output_format="markdown")[1]
    text = run_diff_on_texts(*arguments, input_csv=input_csv, output_format="text")[1]
    assert "~ total: 2 -> 0 | id: 1, shop: [a](b) `c`\\n" in text and "\x1b" not in text


def test_a_revision_has_its_own_version_of_a_file_behind_a_symlink(tmp_path):
    project_directory = tmp_path / "repository/project"
    project_directory.mkdir(parents=True)
    (project_directory / "pipeline.yaml").symlink_to("versions/first.yaml")
    (tmp_path / "link").symlink_to(project_directory)
    commit_files(
        tmp_path / "repository", {"project/versions/first.yaml": build_pipeline(), "project/rows.csv": INPUT_CSV}
    )
    write_files(project_directory, {"versions/first.yaml": build_pipeline("emit total = qty * 3")})
    for directory in (project_directory, tmp_path / "link"):
        assert get_change_counts(run_diff(directory)[1]["sinks"][0]) == (0, 0, 3, 1)


def test_a_channel_file_of_any_name_applies_to_the_revision_too(tmp_path):
    pipeline_yaml = build_pipeline("emit total = $vars.extra", vars_yaml="vars: {extra: {type: int, default: 0}}")
    channel_yaml = "channel: {name: acme, target: ./pipeline.yaml}\nvars: {static: {extra: {type: int, default: 1}}}\n"
    commit_files(tmp_path, {"pipeline.yaml": pipeline_yaml, "rows.csv": INPUT_CSV, "acme.yaml": channel_yaml})
    assert run_diff(tmp_path, "--channel", tmp_path / "acme.yaml")[0] == 0


def test_a_revision_has_its_own_modules_and_channels_but_the_current_data(tmp_path):
    channel_template = (
        "channel: {name: %s, target: ./pipeline.yaml}\nvars: {static: {extra: {type: int, default: %d}}}\n"
    )
    pipeline_yaml = build_pipeline(
        "use rates\nemit total = qty * rates.FACTOR + $vars.extra", vars_yaml="vars: {extra: {type: int, default: 0}}"
    )
    text_by_path = {"pipeline.yaml": pipeline_yaml, "rows.csv": "id,shop,qty\n", "rules/rates.cxl": "let FACTOR = 2\n"}
    commit_files(
        tmp_path,
        text_by_path
        | {"acme.channel.yaml": channel_template % ("acme", 1), "old.channel.yaml": channel_template % ("old", 1)},
    )
    write_files(tmp_path, {"rows.csv": INPUT_CSV})
    assert run_diff(tmp_path, "--all-channels")[0] == 0

    (tmp_path / "old.channel.yaml").unlink()
    write_files(
        tmp_path,
        {"acme.channel.yaml": channel_template % ("acme", 2), "new.channel.yaml": channel_template % ("new", 0)},
    )
    _, diff = run_diff(tmp_path, "--all-channels")
    assert {sink["channel"]: sink["changed"] for sink in diff["sinks"]} == {None: 0, "acme": 4, "new": 0}
    assert diff["notes"] == ["The channel `old` is removed."]

    write_files(tmp_path, {"rules/rates.cxl": "let FACTOR = 3\n"})
    assert get_change_counts(run_diff(tmp_path)[1]["sinks"][0]) == (0, 0, 3, 1)
    assert get_change_counts(run_diff(tmp_path, "-n", 1)[1]["sinks"][0]) == (0, 0, 1, 0)
    assert "neither a git revision nor a file" in run_diff(tmp_path, "--base", "--help")[1]


def create_upstream_mock(directory, post_run_commands):
    """A mock of upstream that rejects `type: output`, runs this engine, and then runs `post_run_commands`."""
    binary = directory / "upstream"
    engine_command = f'{shlex.quote(sys.executable)} -m clinker_engine "$@"'
    binary.write_text(
        f"#!/bin/sh\ngrep -q 'type: output' pipeline.yaml && exit 1\n{engine_command}\n{post_run_commands}\n"
    )
    binary.chmod(0o755)
    return binary


@pytest.mark.parametrize(
    "sink_config_yaml",
    [
        f"{CSV_SINK_CONFIG_YAML}, options: {{delimiter: ';'}}",
        "type: json, path: out/result.json",
        "type: xml, path: out/result.xml",
        "type: fixed_width, path: out/result.dat, exclude: [id, qty], "
        "schema: [{name: shop, type: string, width: 5}, {name: total, type: int, width: 2}]",
    ],
)
def test_an_engine_is_compared_on_its_files(tmp_path, sink_config_yaml):
    write_files(
        tmp_path,
        {
            "rows.csv": INPUT_CSV,
            "pipeline.yaml": build_pipeline(
                "emit total = 6 / qty", sink_config_yaml=sink_config_yaml, top_level_yaml=CONTINUE_ON_ERROR_YAML
            ),
        },
    )
    exit_code, diff = run_diff(
        tmp_path, "--engine", create_upstream_mock(tmp_path, "sed -i s/south/SOUTH/ out/result.*")
    )
    assert (exit_code, get_change_counts(diff["sinks"][0]), get_change_counts(diff["deadLetters"][0])) == (
        1,
        (1, 1, 0, 2),
        (0, 0, 0, 1),
    )
    assert not (tmp_path / "out").exists()


def test_a_failure_of_the_other_engine_is_a_difference(tmp_path):
    write_files(tmp_path, {"rows.csv": INPUT_CSV, "pipeline.yaml": build_pipeline()})
    exit_code, diff = run_diff(tmp_path, "--engine", create_upstream_mock(tmp_path, "echo E999 >&2; exit 1"))
    assert exit_code == 1 and "exit code 1" in diff["notes"][0] and "E999" in diff["notes"][0]


def test_an_engine_never_writes_outside_its_copy(tmp_path):
    sink_config_yaml = f"type: csv, path: {tmp_path / 'result.csv'}"
    write_files(tmp_path, {"rows.csv": INPUT_CSV, "pipeline.yaml": build_pipeline(sink_config_yaml=sink_config_yaml)})
    assert run_diff(tmp_path, "--engine", create_upstream_mock(tmp_path, ""), "--allow-absolute-paths")[0] == 2
    assert not (tmp_path / "result.csv").exists()


CXL_PROGRAM_STRATEGY = st.tuples(
    st.sampled_from(["true", "qty > 1", "id % 3 != 0", "false"]),
    st.sampled_from(["qty", "qty * qty", "if qty > 2 then null else qty"]),
    st.sampled_from(["[1]", "[1, 1]", "[qty, 2, 3]"]),
).map(lambda parts: "filter {0}\nemit each item in {2} {{\nemit total = {1}\nemit part = item\n}}".format(*parts))


@settings(max_examples=25)
@given(CXL_PROGRAM_STRATEGY, CXL_PROGRAM_STRATEGY, st.lists(st.integers(0, 4), max_size=40), st.booleans())
def test_counts_agree_with_two_real_runs(base_cxl, new_cxl, quantities, should_spill):
    with tempfile.TemporaryDirectory() as directory_name, pytest.MonkeyPatch.context() as patch:
        if should_spill:
            patch.setattr(
                "clinker_engine.runtime.diff.version_comparison.create_capture_memory_budget",
                lambda: MemoryBudget(12_000),
            )
        directory = Path(directory_name)
        input_csv = "id,shop,qty\n" + "".join(f"{index},north,{qty}\n" for index, qty in enumerate(quantities))
        exit_code, diff = run_diff_on_texts(
            directory, build_pipeline(base_cxl), build_pipeline(new_cxl), input_csv=input_csv
        )
        row_multisets = []
        for pipeline_name in ("base.yaml", "pipeline.yaml"):
            assert not run_plan(analyze(Workspace(), directory / pipeline_name).plan, RunLog()).error
            row_multisets.append(
                Counter(map(tuple, csv.reader((directory / "out/result.csv").read_text().splitlines()[1:])))
            )
    base_rows, new_rows = row_multisets
    removed_ids, added_ids = (
        Counter(row[0] for row in rows.elements()) for rows in (base_rows - new_rows, new_rows - base_rows)
    )
    changed_count = (removed_ids & added_ids).total()
    expected = (
        added_ids.total() - changed_count,
        removed_ids.total() - changed_count,
        changed_count,
        (base_rows & new_rows).total(),
    )
    assert (exit_code, get_change_counts(diff["sinks"][0])) == (base_rows != new_rows, expected)


@pytest.mark.parametrize("has_row_ids", [True, False])
@pytest.mark.parametrize("new_version_keys", [[key for key in range(3, 110) if key % 7], list(range(109, 2, -1))])
def test_pairing_does_not_depend_on_the_window_size(monkeypatch, has_row_ids, new_version_keys):
    def create_digests(keys, changed_key):
        content_hashes = [1000 + key if key != changed_key else -1 for key in keys]
        columns = {
            pairing.PAIRING_KEY_COLUMN: keys,
            pairing.ROW_INDEX_COLUMN: range(len(keys)),
            pairing.CONTENT_HASH_COLUMN: content_hashes,
        }
        return list(pl.DataFrame(columns).iter_slices(5))

    monkeypatch.setattr(pairing, "MAX_BATCH_ROWS", 8)
    base_digests, new_digests = create_digests(list(range(100)), None), create_digests(new_version_keys, 50)
    results = list(
        pairing.pair_rows(
            base_digests, new_digests, base_digests[0].clear(), MemoryBudget(2**30), is_keyed_by_row_id=has_row_ids
        )
    )
    common_count = sum(key < 100 for key in new_version_keys)
    assert sum(result.unchanged_count for result in results) == common_count - 1
    assert sum(result.changed_digests.height for result in results) == 1
    assert sum(result.removed_digests.height for result in results) == 100 - common_count
    assert sum(result.added_digests.height for result in results) == len(new_version_keys) - common_count


@pytest.mark.parametrize(
    ("new_cxl", "expected_counts"),
    [
        ("emit each n in [3, 2, 1] { emit v = n }", (0, 0, 0, 12)),
        ("emit each n in [2, 1, 4] { emit v = n }", (0, 0, 4, 8)),
        ("filter id != 2\nemit each n in [3, 2, 1] { emit v = n }", (0, 3, 0, 9)),
    ],
)
@pytest.mark.parametrize("chunk_row_count", [2, 100])
def test_the_order_of_rows_with_one_origin_is_ignored(tmp_path, monkeypatch, new_cxl, expected_counts, chunk_row_count):
    monkeypatch.setattr(comparison, "MAX_BATCH_ROWS", chunk_row_count)
    base_yaml = build_pipeline("emit each n in [1, 2, 3] { emit v = n }")
    _, diff = run_diff_on_texts(tmp_path, base_yaml, build_pipeline(new_cxl))
    assert get_change_counts(diff["sinks"][0]) == expected_counts


def test_a_change_to_reconstruct_envelope_is_a_note(tmp_path):
    new_yaml = build_pipeline(sink_config_yaml=f"{CSV_SINK_CONFIG_YAML}, reconstruct_envelope: true")
    _, diff = run_diff_on_texts(tmp_path, build_pipeline(), new_yaml)
    assert diff["sinks"][0]["notes"] == ["The sink's settings differ: `reconstruct_envelope`."]
