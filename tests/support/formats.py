"""Runs a pipeline of one source and one sink in a temporary directory."""

import json
from typing import NamedTuple

from clinker_engine.runtime.formats.codec import FormatCodec
from tests.support.runs import execute_pipeline

NDJSON_CONFIG = "type: json, options: {format: ndjson}"
CONTINUE_ON_ERROR_YAML = "error_handling: {strategy: continue, dlq: {path: out/dead.csv}}\n"


class FormatRunResult(NamedTuple):
    exit_code: int
    error: str
    files: dict[str, str]
    """The content of each file under `out/`, by relative path."""
    warnings: list[str]
    difference_ids: list[str]
    """The ids of the differences from upstream that the data showed."""

    @property
    def text(self):
        assert not self.error, self.error
        return self.files["result"]

    @property
    def rows(self):
        return [json.loads(line) for line in self.text.split("\n") if line]

    def assert_failure(self, *message_parts, exit_code=4):
        assert (self.exit_code, self.files) == (exit_code, {}), self
        assert all(message_part in self.error for message_part in message_parts), self.error


def build_schema_yaml(column_spec):
    """Builds a `schema:` from a shorthand such as `id int; name string, trim: true; note int?`, or from a mapping."""
    if column_spec.startswith("{"):
        return f"schema: {column_spec}"
    column_yamls = []
    for column in filter(None, column_spec.split("; ")):
        name, type_name, *extra_entry_yamls = column.replace(",", "", 1).split(" ", 2)
        type_name = f"{{nullable: {type_name[:-1]}}}" if type_name.endswith("?") else type_name
        column_yamls.append(f"{{name: '{name}', type: {type_name}, {''.join(extra_entry_yamls)}}}")
    return f"schema: [{', '.join(column_yamls)}]"


def write_pipeline(
    directory,
    input_content,
    source_config,
    column_spec,
    sink_config=NDJSON_CONFIG,
    cxl="",
    top_level_yaml="",
    pipeline_settings_yaml="",
):
    """`input_content` is the content of the one input file, or a dict of contents by path."""
    for name, content in (input_content if isinstance(input_content, dict) else {"input": input_content}).items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    source_config += "" if isinstance(input_content, dict) else ", path: input"
    sink_config += "" if "path:" in sink_config else ", path: out/result"
    nodes = [
        f"type: source, name: rows, config: {{name: rows, {source_config}, {build_schema_yaml(column_spec)}}}",
        *([f"type: transform, name: work, input: rows, config: {{cxl: '{cxl}'}}"] if cxl else []),
        f"type: sink, name: out, input: {'work' if cxl else 'rows'}, config: {{name: out, {sink_config}}}",
    ]
    text = f"pipeline: {{name: test, {pipeline_settings_yaml}}}\n{top_level_yaml}nodes:\n" + "".join(
        f"  - {{{node}}}\n" for node in nodes
    )
    (directory / "out").mkdir(exist_ok=True)  # A missing output directory is a difference from upstream.
    (directory / "pipeline.yaml").write_bytes(text.encode())
    return directory / "pipeline.yaml"


def set_read_block_bytes(monkeypatch, byte_count):
    monkeypatch.setattr(FormatCodec, "get_block_bytes", lambda *_: byte_count)


def record_return_values(monkeypatch, owner, function_name):
    """Returns a list that gets the result of each call of the function `function_name` of `owner`."""
    results, original_function = [], getattr(owner, function_name)
    monkeypatch.setattr(
        owner, function_name, lambda *arguments: results.append(original_function(*arguments)) or results[-1]
    )
    return results


def run_pipeline(directory, *arguments, options=None, **keywords):
    report, content_by_path, warnings = execute_pipeline(write_pipeline(directory, *arguments, **keywords), options)
    text_by_path = {name: content.decode() for name, content in content_by_path.items()}
    difference_ids = [
        diagnostic.payload.id for diagnostic in report.diagnostics if diagnostic.rule.code == "not-portable"
    ]
    return FormatRunResult(report.exit_code, str(report.error or ""), text_by_path, warnings, difference_ids)
