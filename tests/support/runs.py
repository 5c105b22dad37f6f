"""Runs a pipeline whose sources are given as text, and reads back what it wrote."""

import csv
from pathlib import PurePath
from typing import NamedTuple

import yaml

from clinker_engine.analysis.analyze import analyze
from clinker_engine.base.workspace import Workspace
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.report import RunReport
from clinker_engine.runtime.runner import run_plan

CONTINUE_ON_ERROR = {"strategy": "continue", "dlq": {"path": "out/dead.csv"}}


class InlineSource(NamedTuple):
    """A source with its data. `column_spec` has the form `k:string v:int?`, and spaces separate `rows_text`."""

    name: str
    column_spec: str
    rows_text: str
    config: dict

    @property
    def type_by_column(self):
        return dict(column.split(":") for column in self.column_spec.split())

    def write_csv_and_build_node(self, directory):
        lines = [",".join(self.type_by_column), *self.rows_text.split()]
        (directory / f"{self.name}.csv").write_text("\n".join(lines) + "\n")
        schema = [
            {"name": name, "type": {"nullable": type_name[:-1]} if type_name.endswith("?") else type_name}
            for name, type_name in self.type_by_column.items()
        ]
        config = {"name": self.name, "type": "csv", "path": f"{self.name}.csv", "schema": schema} | self.config
        return {"type": "source", "name": self.name, "config": {key: config[key] for key in config if config[key]}}


def source(name, column_spec, rows_text, **config):
    return InlineSource(name, column_spec, rows_text, config)


def node(node_type, name, input_names, /, **config):
    return {
        "type": node_type,
        "name": name,
        "inputs" if node_type == "merge" else "input": input_names,
        "config": config,
    }


def transform(name, input_name, cxl, **config):
    return node("transform", name, input_name, cxl=cxl, **config)


def combine(input_names, where, cxl="", **config):
    inputs = {name: name for name in input_names.split()}
    return node("combine", "joined", inputs, where=where, cxl=cxl, **{"propagate_ck": "driver", **config})


def sink(input_name, name="result", **config):
    return node("sink", name, input_name, name=name, type="csv", path=f"out/{name}.csv", **config)


def write_pipeline(directory, nodes, error_handling=None, **settings):
    nodes = [
        pipeline_node.write_csv_and_build_node(directory) if isinstance(pipeline_node, InlineSource) else pipeline_node
        for pipeline_node in nodes
    ]
    document = {"pipeline": {"name": "test", **settings}, "nodes": nodes, "error_handling": error_handling or {}}
    (directory / "pipeline.yaml").write_text(yaml.safe_dump(document, sort_keys=False))
    return directory / "pipeline.yaml"


def load_plan(path):
    analysis = analyze(Workspace(), path)
    assert [diagnostic.message for diagnostic in analysis.diagnostics if diagnostic.is_error] == []
    return analysis.plan


def execute_pipeline(path, options=None):
    """Returns the report, the bytes of each file under `out/` by relative path, and the logged warnings."""
    warnings, output_directory = [], path.with_name("out")
    report = run_plan(load_plan(path), RunLog("warn", lambda _, message, __: warnings.append(message)), options)
    paths = (path for path in output_directory.rglob("*") if path.is_file())
    return report, {path.relative_to(output_directory).as_posix(): path.read_bytes() for path in paths}, warnings


class PipelineResult(NamedTuple):
    report: RunReport
    files: dict[str, str]
    """The text of each file under `out/`, by the stem of its name."""

    def get_rows_text(self, name="result"):
        """Without the header, and in the form that `source` takes."""
        return " ".join(self.files[name].splitlines()[1:])

    def get_dead_letters(self, *columns, name="dead"):
        """The `columns` of each dead letter. Metadata columns may be named without `_cxl_dlq_`."""
        dead_letters = csv.DictReader(self.files[name].splitlines())
        return [
            tuple(dead_letter.get(column, dead_letter.get(f"_cxl_dlq_{column}")) for column in columns)
            for dead_letter in dead_letters
        ]

    @property
    def exit_code_span_text_and_row_number(self):
        """The exit code, the text that the error marks, and its source row."""
        error = self.report.error
        assert not self.files
        return error.exit_code, error.span.text, error.location and error.location.row_number

    @property
    def exit_code_and_row_number(self):
        """The exit code and the source row number of the error that stopped the run."""
        exit_code, _, row_number = self.exit_code_span_text_and_row_number
        return exit_code, row_number


def run_pipeline(directory, *nodes, error_handling=None, **settings):
    for previous_output in directory.glob("out/*"):
        previous_output.unlink()
    report, files, _ = execute_pipeline(write_pipeline(directory, nodes, error_handling, **settings))
    return PipelineResult(report, {PurePath(name).stem: content.decode() for name, content in files.items()})
