"""`cxl eval`."""

import json
import math
from pathlib import Path

import click

from clinker_engine.base.diagnostic_text import render_message
from clinker_engine.base.fragment import Fragment
from clinker_engine.base.source import SourceFile
from clinker_engine.base.span import Span
from clinker_engine.base.workspace import Workspace, to_absolute_path
from clinker_engine.cli.check import print_diagnostics
from clinker_engine.cli.cxl_check import EXIT_UNREADABLE_INPUT, read_cxl_file
from clinker_engine.cli.options import add_workspace_options
from clinker_engine.cxl.check import check_program
from clinker_engine.cxl.environment import TypeEnvironment
from clinker_engine.cxl.schema import create_untyped_schema
from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.catalog.listing import infer_workspace_root
from clinker_engine.pipeline.modules import create_standalone_finder
from clinker_engine.runtime import values
from clinker_engine.runtime.cxl.standalone import run_standalone_program
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.values import Value

_VALUE_BY_KEYWORD = {"null": None, "true": True, "false": False}


@click.command("eval")
@click.argument("file", type=click.Path(path_type=Path), required=False)
@click.option("-e", "--expr", "inline_lines", multiple=True, help="CXL to evaluate instead of a file. May be repeated.")
@click.option("--record", metavar="JSON", help="The input row, as a JSON object.")
@click.option("--field", "fields", multiple=True, metavar="NAME=VALUE", help="One column of the input row.")
@add_workspace_options
def command(
    workspace: Workspace, file: Path | None, inline_lines: tuple[str, ...], record: str | None, fields: tuple[str, ...]
) -> int:
    """Evaluate CXL on one row, and print what it emits as JSON."""
    if (file is None) != bool(inline_lines):
        raise click.UsageError("Specify either a file or `-e`, but not both.")
    inline_file = SourceFile(to_absolute_path(Path("<inline>")), "\n".join(inline_lines))
    if (script := read_cxl_file(workspace, file) if file else Fragment.from_file(inline_file)) is None:
        return EXIT_UNREADABLE_INPUT
    try:
        row = _parse_row(record, fields)
    except (ValueError, RecursionError) as error:
        _print_message("error", f"The input row cannot be read: {error}.", None)
        return EXIT_UNREADABLE_INPUT
    return _evaluate_script(workspace, script, row)


def _evaluate_script(workspace: Workspace, script: Fragment, row: dict[str, Value]) -> int:
    path = script.span.path
    schema = create_untyped_schema(row, str(path))
    find_module = create_standalone_finder(workspace, infer_workspace_root(workspace, path), path)
    program = check_program(script, TypeEnvironment(str(path), "", schema=schema, find_module=find_module))
    diagnostics = [*program.diagnostics, *find_module.imported_diagnostics]
    if errors := [diagnostic for diagnostic in diagnostics if diagnostic.is_error]:
        print_diagnostics(errors, to_stderr=True)
        return 1
    try:
        rows = run_standalone_program(
            program, row, RunLog("trace", lambda level, message, span: _print_message(level, message, None))
        )
    except RunError as error:
        _print_message("error", error.message, error.span)
        return 1
    click.echo(
        json.dumps(_to_json_value(rows if len(rows) > 1 else rows[0] if rows else {}), indent=2, ensure_ascii=False)
    )
    return 0


def _print_message(label: str, message: str, span: Span | None) -> None:
    click.echo(render_message(label, message, span), err=True)


def _parse_row(record_json: str | None, field_assignments: tuple[str, ...]) -> dict[str, Value]:
    if record_json is None:
        return dict(map(_parse_field_assignment, field_assignments))
    if field_assignments:
        raise ValueError("specify either `--record` or `--field`, but not both")
    if not isinstance(row := json.loads(record_json), dict):
        raise ValueError("`--record` must be a JSON object")
    json.dumps(row, ensure_ascii=False).encode()  # Raises for a lone surrogate.
    return row


def _parse_field_assignment(assignment: str) -> tuple[str, Value]:
    name, separator, text = assignment.partition("=")
    if not separator:
        raise ValueError(f"`--field {assignment}` has no `=`")
    if text in _VALUE_BY_KEYWORD:
        return name, _VALUE_BY_KEYWORD[text]
    parsed_numbers = (values.parse(values.make_constant(text), kind).item() for kind in (Kind.INT, Kind.FLOAT))
    return name, next((number for number in parsed_numbers if number is not None), text)


def _to_json_value(value: Value) -> Value:
    """Convert `value` to JSON types: a non-finite float becomes null, and a decimal or a date becomes a string."""
    if isinstance(value, dict):
        return {key: _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_to_json_value, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return (
        value if isinstance(value, int | str | None) else str(values.to_text(values.make_constant(value), "T").item())
    )
