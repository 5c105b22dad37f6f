"""The members that no node names reach a JSON sink as they would if each field had a column."""

import random

import pytest

from clinker_engine.runtime.execution.executor import RunObserver
from clinker_engine.runtime.formats.json import reader
from clinker_engine.runtime.runner import RunOptions
from tests.support.formats import CONTINUE_ON_ERROR_YAML, NDJSON_CONFIG, record_return_values
from tests.support.runs import execute_pipeline

NO_PACKING_RUN_OPTIONS = RunOptions(observers=[RunObserver()])
JSON_KEYS = ["a", "b", "user", "x.y", "é\\\\", "card", "level"]
JSON_SCALARS = [
    "null",
    "true",
    "7",
    "1.50",
    "0.1",
    "1e3",
    "12345678901234567890123",
    '"\\u00e9:null"',
    '"[{"',
    "{}",
    "[]",
]


def generate_object(rng, depth, keys=("a", "name", "number", "")):
    members = (f'"{key}": {generate_value(rng, depth)}' for key in rng.sample(keys, rng.randint(1, 3)))
    return f"{{{', '.join(members)}}}"


def generate_value(rng, depth):
    if depth and rng.random() < 0.4:
        value = generate_object(rng, depth - 1)
        return rng.choice([value, value, f"[{value}, null]"])
    return rng.choice(JSON_SCALARS)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("columns", "cxl", "sink_entries_yaml"),
    [
        ("id int", "", ""),
        ("id int", "", "preserve_nulls: true"),
        ("id int; user.name any", "filter id != 3", ""),
        ("id int; user any", "", "exclude: [card]"),
        ("id int; level any", "emit level = 1", "mapping: [{key: id}]"),
        ("id int", "", "exclude: [id]"),
    ],
)
def test_packed_members_equal_columns(run, monkeypatch, columns, cxl, sink_entries_yaml, seed):
    rng = random.Random(f"{seed} {columns} {sink_entries_yaml}")
    data = "\n".join(f'{{"id": {number}, {generate_object(rng, 2, JSON_KEYS)[1:]}' for number in range(12))
    arguments = data, "type: json", columns, f"{NDJSON_CONFIG}, {sink_entries_yaml}".rstrip(", "), cxl
    expected = run(*arguments, options=NO_PACKING_RUN_OPTIONS)
    packing_results = record_return_values(monkeypatch, reader, "pack_members")
    outcome = run(*arguments)
    assert (outcome.error, outcome.files) == (expected.error, expected.files)
    assert outcome.error or set(outcome.difference_ids) == set(expected.difference_ids)
    assert packing_results


@pytest.mark.parametrize(
    ("cxl", "sink_config", "expected"),
    [
        ("", f"{NDJSON_CONFIG}, exclude: [card.number]", '{"id":1,"a":1,"card":{"kind":3},"b":4}\n{"id":1,"c":5}\n'),
        ("", f"{NDJSON_CONFIG}, exclude: [CARD, B]", '{"id":1,"a":1}\n{"id":1,"c":5}\n'),
        ("emit a = 0", f"{NDJSON_CONFIG}, exclude: [card]", '{"id":1,"a":0,"b":4}\n{"id":1,"a":0,"c":5}\n'),
        ("distinct", f"{NDJSON_CONFIG}, exclude: [card]", '{"id":1,"a":1,"b":4}\n{"id":1,"c":5}\n'),
        ("", f"{NDJSON_CONFIG}, include_unmapped: false", '{"id":1}\n{"id":1}\n'),
        ("", "type: csv, exclude: [card]", "id,a,b,c\n1,1,4,\n1,,,5\n"),
    ],
)
def test_nodes_see_the_undeclared_fields_that_they_use(run, cxl, sink_config, expected):
    data = '{"id":1,"a":1,"card":{"number":2,"kind":3},"b":4}\n{"id":1,"c":5}'
    assert run(data, "type: json", "id int", sink_config, cxl).text == expected


PIPELINE_TEMPLATE = """\
pipeline: { name: test }
nodes:
  - type: source
    name: rows
    config: { name: rows, type: json, path: input, schema: [{ name: id, type: int }] }
  - { type: WORK }
  - { type: sink, name: out, input: work, config: { name: out, type: json, path: out/result } }
  - { type: sink, name: copy, input: rows, config: { name: copy, type: json, path: out/copy } }
"""


@pytest.mark.parametrize(
    "node_yaml",
    [
        "aggregate, name: work, input: rows, config: { group_by: [id], cxl: emit total = count(*) }",
        "transform, name: work, input: rows, config: { cxl: 'emit each k in [1, 2] { emit c = k }' }",
        "transform, name: work, input: rows, config: { analytic_window: { group_by: [id] }, "
        "cxl: emit rank = $window.count() }",
        "combine, name: work, input: { x: rows, y: rows }, config: { where: x.id != y.id and x.id < y.id + 9, "
        "cxl: emit other = y.id, propagate_ck: driver }",
        "cull, name: work, input: rows, config: { partition_by: [id], removed_to: rare, "
        "rules: [{ name: rare, drop_group_when: count(*) < 2 }] }",
    ],
    ids=lambda node: node.partition(",")[0],
)
def test_each_node_treats_packed_members_as_columns(tmp_path, monkeypatch, node_yaml):
    (tmp_path / "input").write_text('{"id":1,"a":1}\n{"id":2,"b":{"x":2}}\n{"id":1,"d":[3]}')
    (pipeline_path := tmp_path / "pipeline.yaml").write_text(PIPELINE_TEMPLATE.replace("WORK", node_yaml))
    _, expected_files, _ = execute_pipeline(pipeline_path, NO_PACKING_RUN_OPTIONS)
    packing_results = record_return_values(monkeypatch, reader, "pack_members")
    report, files, _ = execute_pipeline(pipeline_path)
    assert (report.error, files) == (None, expected_files)
    assert packing_results


def test_the_packed_members_of_a_rejected_row_are_not_written(run):
    outcome = run('{"id":"x","a":1}\n{"id":2,"b":2}', "type: json", "id int", top_level_yaml=CONTINUE_ON_ERROR_YAML)
    assert (outcome.exit_code, outcome.files["result"]) == (2, '{"id":2,"b":2}\n')


def test_the_message_about_a_missing_field_names_a_similar_one(run):
    run('{"totl":1,"a":1}\n{"totl":2}', "type: json", "total int").assert_failure("source_name: totl")


@pytest.mark.parametrize(("depth", "is_allowed"), [(63, True), (64, False)])
def test_brackets_in_strings_do_not_count_as_nesting(run, depth, is_allowed):
    text = "[" * 70 + '\\\\", "t": "\\"' + "]" * 70
    outcome = run(f'{{"id":1}}\n{{"id":2,"s":"{text}","a":{"[" * depth}"]"{"]" * depth}}}', "type: json", "id int")
    assert outcome.error.startswith("input:2: The record is nested too deeply") != is_allowed
    assert bool(outcome.files) == is_allowed
