"""The pages of a REST source that the user has fetched for the editor. A preview reads them and makes no request."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import NamedTuple

from clinker_engine.base.environment import EnvironmentVariables
from clinker_engine.base.yaml.tree import to_plain_value
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_engine.pipeline.endpoints.transport import RestTransport
from clinker_engine.pipeline.graph import NodeGraph

_AUTHORITY_PATTERN = re.compile(r"(?:[^/?#]*//)?(?:[^/?#]*@)?([^/?#]*)")


class RestSample(NamedTuple):
    page_bodies: tuple[bytes, ...]
    is_complete: bool
    """Whether the endpoint has no further page."""


active_samples: ContextVar[Mapping[str, RestSample]] = ContextVar("active_samples", default=frozendict())
"""By `get_sample_key`. They serve a preview, a filter, a diff and a trace alike, none of which may use the network."""


def get_sample_key(transport: RestTransport) -> str:
    """Changes with any key of `transport`, but not with the source's name, schema or options."""
    return hashlib.sha256(repr(to_plain_value(transport.yaml)).encode()).hexdigest()


def find_active_sample(transport: object) -> RestSample | None:
    return active_samples.get().get(get_sample_key(transport)) if isinstance(transport, RestTransport) else None


def iter_rest_sources(graph: NodeGraph) -> Iterator[tuple[CheckedNode, RestTransport]]:
    for checked_node in graph.checked_node_by_name.values():
        if isinstance(node := checked_node.node, SourceNode) and isinstance(node.config.transport, RestTransport):
            yield checked_node, node.config.transport


def format_redacted_host(transport: RestTransport, environment: EnvironmentVariables) -> str:
    """The host and port of `url`. A part that comes from a secret or unset variable is shown as its placeholder."""
    span = transport.get_value_span("url")
    shows_placeholders = environment.find_secret_names(span) or not transport.url.has_explicit_value
    match = _AUTHORITY_PATTERN.match(span.text.strip("\"'") if shows_placeholders else transport.url)
    return match[1] if match else ""
