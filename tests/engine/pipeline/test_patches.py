import pytest

from clinker_engine.base.yaml.tree import to_plain_value
from tests.support.cursor_fixture import PIPELINE_FILE
from tests.support.disk_workspace import DiskWorkspace
from tests.support.pipelines import pipeline

FLAT_SCHEMA_YAML = "schema: [{name: id, type: int}, {name: note, type: string}]"
RECORD_TYPES_YAML = ", ".join(
    f"{{id: {name}, tag: {name.upper()}, columns: [{{name: kind, type: string}}]}}" for name in "ab"
)
SOURCE_CONFIG_BY_VARIANT = {
    "csv": f"type: csv, {FLAT_SCHEMA_YAML}",
    "file": "type: csv, schema: orders.schema.yaml",
    "json": f"type: json, split_to_rows: [lines, {{field: tags, position_column: at}}], {FLAT_SCHEMA_YAML}",
    "x12": "type: x12, options: {set_section: {name: set, fields: {e01: int}}}, schema: {generated: {}}",
    "hl7": "type: hl7, options: {split_fields: [{field: f03, components: 2}]}, schema: {generated: {}}",
    "layouts": f"type: csv, schema: {{discriminator: {{field: kind}}, records: [{RECORD_TYPES_YAML}]}}",
}
KIND_COLUMN = {"name": "kind", "type": "string"}


def create_patched_workspace(root, source_variant, patch):
    text_by_path = {
        PIPELINE_FILE: pipeline(
            f"type: source, name: orders, config: {{name: orders, path: "
            f"in.csv, {SOURCE_CONFIG_BY_VARIANT[source_variant]}}}"
        ),
        "orders.schema.yaml": "[{name: id, type: int}]",
        "clinker.toml": "catalog.pipelines.daily = 'pipeline.yaml'",
        "oak.yaml": f"channel: {{target: daily}}\nsources: {{orders: {{{patch}}}}}",
    }
    return DiskWorkspace(root, text_by_path)


@pytest.mark.parametrize(
    ("source_variant", "patch", "config_key", "expected"),
    [
        (
            "csv",
            "schema: {id: {rename: key}, note: remove, on: {add: {type: date}}}",
            "schema",
            [{"name": "key", "type": "int", "source_name": "id"}, {"type": "date", "name": "on"}],
        ),
        ("file", "schema: {id: {type: decimal, scale: 2}}", "schema", [{"name": "id", "type": "decimal", "scale": 2}]),
        ("csv", "options: {delimiter: '|'}", "options", {"delimiter": "|"}),
        (
            "json",
            "split_to_rows: {lines: remove, tags: {position_column: ~}, more: {mode: split}}",
            "split_to_rows",
            [{"field": "tags"}, {"field": "more", "mode": "split"}],
        ),
        (
            "x12",
            "set_section: remove, group_section: {name: top, fields: {e06: int}}",
            "options",
            {"group_section": {"name": "top", "fields": {"e06": "int"}}},
        ),
        (
            "hl7",
            "split_fields: {f3: {components: 4}}",
            "options",
            {"split_fields": [{"field": "f03", "components": 4}]},
        ),
        (
            "layouts",
            "records: {a: remove, b: {tag: A}}",
            "schema",
            {"discriminator": {"field": "kind"}, "records": [{"id": "b", "tag": "A", "columns": [KIND_COLUMN]}]},
        ),
    ],
)
def test_a_patch_reads_as_if_the_source_were_edited(tmp_path, source_variant, patch, config_key, expected):
    workspace = create_patched_workspace(tmp_path, source_variant, patch)
    unpatched_node_value = to_plain_value(workspace.get_plan().stages[0].checked_node.node.yaml)
    patched_node = workspace.get_plan(channel=tmp_path / "oak.yaml").stages[0].checked_node.node
    assert to_plain_value(patched_node.config.yaml)[config_key] == expected
    assert to_plain_value(workspace.get_plan().stages[0].checked_node.node.yaml) == unpatched_node_value


@pytest.mark.parametrize(
    ("source_variant", "patch", "expected"),
    [
        ("csv", "schema: {di: remove}", ("E231", "di")),
        ("csv", "schema: {id: {add: {type: int}}}", ("E232", "id")),
        ("csv", "schema: {id: {rename: note}}", ("E233", "note")),
        ("csv", "schema: {id: {rename: key, type: int}}", ("invalid-value", "rename")),
        ("csv", "schema: {id: {type: numeric}}", ("E158", "numeric")),
        ("json", "split_to_rows: {parts: remove}", ("E234", "parts")),
        ("csv", "options: {record_path: rows}", ("E235", "record_path")),
        ("x12", "schema: {e01: remove}", ("E237", "schema")),
        ("csv", "set_section: remove", ("E238", "set_section")),
        ("x12", "set_section: {fields: {e02: remove}}", ("E239", "e02")),
        ("hl7", "split_fields: {f04: {repetitions: 2}}", ("E240", "f04")),
        ("csv", "discriminator: {field: id}", ("E241", "discriminator")),
        ("layouts", "records: {c: remove}", ("E242", "c")),
        ("layouts", "records: {a: {add: {tag: C, columns: []}}}", ("E243", "a")),
        ("layouts", "discriminator: {start: 0}", ("E244", "discriminator")),
        ("layouts", "records: {a: {tag: B}}", ("E245", "records")),
    ],
)
def test_a_patch_that_cannot_apply_is_an_error(tmp_path, source_variant, patch, expected):
    assert create_patched_workspace(tmp_path, source_variant, patch).get_errors("oak.yaml") == [expected]
