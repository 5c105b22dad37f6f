"""`clinker schema`."""

import json

import click

from clinker_engine.pipeline.file import PIPELINE_FILE_SHAPE
from clinker_engine.shapes.json_schema import build_json_schema


@click.command("schema")
def command() -> None:
    """Print the JSON Schema of a pipeline file."""
    click.echo(json.dumps(build_json_schema(PIPELINE_FILE_SHAPE), indent=2))
