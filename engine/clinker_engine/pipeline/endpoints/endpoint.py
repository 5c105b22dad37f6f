"""The result of checking a source or a sink, which the runtime and the checks across nodes use."""

from pathlib import Path
from typing import NamedTuple

from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.endpoints.schemas import FileSchema
from clinker_engine.shapes import SpannedString


class Endpoint(NamedTuple):
    schema: FileSchema
    base_directory: Path
    """The base directory of its data paths."""
    declared_paths: tuple[tuple[str, SpannedString], ...] = ()
    """The real path of each file that is known without listing a directory, and the YAML value that names it."""
    resource_path: Path | None = None
    """The file that a source in a composition reads."""


def get_endpoint(checked_node: CheckedNode) -> Endpoint:
    assert isinstance(checked_node.endpoint_or_callee, Endpoint), "the node must be a source or a sink"
    return checked_node.endpoint_or_callee
