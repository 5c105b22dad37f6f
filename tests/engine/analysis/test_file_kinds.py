from pathlib import Path

import pytest

from clinker_engine.analysis.file_kinds import FileKind, detect_file_kind, infer_file_kind


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("pipeline:\n  name: a\nnodes:\n  - type: source\n", FileKind.PIPELINE),
        ("\ufeffnodes:\r\n- {name: a, type: sink}\r\npipeline: {\r\n", FileKind.PIPELINE),
        ("# new\npipeline:\n  name: a\nnodes:\n  - ", FileKind.PIPELINE),
        ('{"pipeline": {"name": "a"}, "nodes": [{"type": "source"}]}', FileKind.PIPELINE),
        ("# all indented\r  pipeline:\r    name: a\r  nodes:\r    - type: source\r", FileKind.PIPELINE),
        ("pipeline:\n  name: a\n  nodes:\n    - {type: source, config: {schema: []}}\n", FileKind.PIPELINE),
        ("pipeline:\n  name: a\nnode:\n  - {type: source, config: {schema: []}}\n", FileKind.PIPELINE),
        ("_compose:\n  name: a\n", FileKind.COMPOSITION),
        ("channel:\n  name: a\n  target: ./a.yaml\n", FileKind.CHANNEL),
        ("channel: { name: a, targets: [b] }\n", FileKind.MANIFEST),
        ("group:\n  name: a\n  targets: { pipelines: [b] }\n", FileKind.GROUP),
        ("actions:\n  - add:\n      kv-pairs: {}\n", FileKind.JOB),
        ("actions:\n  - flaten:\n", FileKind.JOB),
        ("actions:\n  - remove: [a]\n", FileKind.JOB),
        ("input:\n  echo: {}\noutput:\n  print: {}\n", FileKind.JOB),
    ],
)
def test_file_kind_is_detected_from_content(text, kind):
    assert detect_file_kind(Path("any.yml"), text) is kind


@pytest.mark.parametrize(
    "text",
    [
        "steps:\n  - label: build\n    command: make\n",
        "apiVersion: tekton.dev/v1\nkind: Pipeline\nspec:\n  tasks: []\n",
        "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\nnodes:\n  - role: control-plane\n",
        "input:\n  kafka: {}\npipeline:\n  processors:\n    - mapping: root = this\noutput:\n  stdout: {}\n",
        "pipeline:\n  name: a\n  stages:\n    - stage: {type: source}\n",
        "channel: stable\ntarget: wasm\n",
        "actions:\n  - action: light.turn_on\n",
        "- name: a\n  type: string\n",
    ],
)
def test_files_of_other_tools_are_not_detected(text):
    assert detect_file_kind(Path("pipeline.yaml"), text) is None


@pytest.mark.parametrize(("name", "kind"), [("a.comp.yaml", FileKind.COMPOSITION), ("a.txt", FileKind.PIPELINE)])
def test_an_invalid_file_is_classified_by_its_name(name, kind):
    assert infer_file_kind(Path(name), "???") is kind
