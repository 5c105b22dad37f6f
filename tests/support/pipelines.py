"""Builds small pipelines with one node on each line, and returns their diagnostics."""

from pathlib import Path

from clinker_engine.analysis.analyze import analyze
from clinker_engine.base.environment import EnvironmentVariables
from clinker_engine.base.workspace import Workspace, WorkspaceOptions

COLUMNS_YAML = "{name: id, type: string}, {name: qty, type: int}, {name: day, type: date}"
PIPELINE_PATH = Path("/project/pipeline.yaml").absolute()


def source(name="orders", extra_entries_yaml="", columns_yaml=COLUMNS_YAML):
    return (
        f"type: source, name: {name}, config: {{name: {name}, type: csv, "
        f"path: in.csv, schema: [{columns_yaml}], {extra_entries_yaml}}}"
    )


def node(node_type, name, inputs_yaml, config_yaml):
    input_key = "inputs" if node_type == "merge" else "input"
    return f"type: {node_type}, name: {name}, {input_key}: {inputs_yaml}, config: {{{config_yaml}}}"


def transform(name, input_name, cxl="", extra_entries_yaml=""):
    return node("transform", name, input_name, f"cxl: '{cxl}', {extra_entries_yaml}")


def sink(input_name, name="out"):
    return node("sink", name, input_name, f"name: {name}, type: csv, path: {name}.csv")


def pipeline(*nodes, settings_yaml="", top_level_yaml=""):
    return (
        f"pipeline: {{name: test, {settings_yaml}}}\nnodes:\n"
        + "".join(f"  - {{{text}}}\n" for text in nodes)
        + top_level_yaml
    )


def analyze_text(text, options=None, **environment_variables):
    workspace = Workspace(options or WorkspaceOptions(), EnvironmentVariables(environment_variables))
    workspace.set_buffer(PIPELINE_PATH, text)
    workspace.set_buffer(PIPELINE_PATH.with_name("in.csv"), "")
    return analyze(workspace, PIPELINE_PATH)


def get_errors(text):
    """The code and the marked text of each error."""
    return [
        (diagnostic.rule.code, diagnostic.span.text)
        for diagnostic in analyze_text(text).diagnostics
        if diagnostic.is_error
    ]


def get_warnings(text, options=None):
    diagnostics = analyze_text(text, options).diagnostics
    assert not [diagnostic for diagnostic in diagnostics if diagnostic.is_error]
    return [(diagnostic.rule.code, diagnostic.span.text) for diagnostic in diagnostics]
