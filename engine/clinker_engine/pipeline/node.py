"""The keys and the interface that all nodes share."""

import re
from collections.abc import Container
from functools import cached_property
from typing import TYPE_CHECKING, Self

from clinker_engine.base.diagnostics import Rule
from clinker_engine.base.yaml.tree import has_syntax_error
from clinker_engine.pipeline.edge import MAIN_PORT, Port
from clinker_engine.shapes import (
    TEXT,
    AnyValue,
    ChoiceShape,
    MapOf,
    Record,
    ReferenceKind,
    SpannedString,
    TextShape,
    key,
    optional,
)

if TYPE_CHECKING:
    from clinker_engine.pipeline.checked_node import CheckedNode

DESCRIPTION_BY_NODE_TYPE = {
    "source": "Reads rows from files.",
    "transform": "Computes columns and filters rows with CXL.",
    "route": "Sends each row to a named branch, by condition.",
    "aggregate": "Produces one row for each group of rows.",
    "merge": "Concatenates inputs that have the same columns.",
    "combine": "Joins the rows of two or more inputs.",
    "reshape": "Updates rows and adds new ones within each group, by rule.",
    "cull": "Moves whole groups of rows to a second output, by condition.",
    "envelope": "Wraps rows in documents that have a header and a footer.",
    "composition": "Calls a reusable graph from a `.comp.yaml` file.",
    "sink": "Writes rows to a file.",
    "output": "Writes rows to a file. An alias of `sink`.",
}
INPUT_NAME_SHAPE = TextShape(ReferenceKind.INPUT)
COLUMN_NAME_SHAPE: TextShape = TextShape(ReferenceKind.COLUMN)
COLUMN_ROLE_SHAPE = ChoiceShape(
    {
        "identifier": "Identifies an entity, such as an order number.",
        "category": "One of a limited set of values, such as a region.",
        "measure": "A quantity that can be aggregated.",
    }
)


class NodeRecord(Record):
    """One node of the pipeline. Its `type` determines its other keys."""

    type = key(ChoiceShape(DESCRIPTION_BY_NODE_TYPE), "The node type.")
    name = key(TEXT, "The name that other nodes use as their input. It must be unique in the file and contain no dot.")
    description = key(TEXT, "A description for readers. The engine ignores it.", default=None)
    notes = key(AnyValue(), "Free-form metadata for other tools. The engine ignores it.", default=None, name="_notes")

    @cached_property
    def input_names(self) -> tuple[SpannedString, ...]:
        """Each `node` or `node.port` that this node reads, in order. An invalid entry is an empty string."""
        return ()

    @cached_property
    def input_ports(self) -> tuple[Port, ...]:
        return tuple(Port(*re.split(r"\.(?=.)", input_name, maxsplit=1)) for input_name in self.input_names)

    def bind_branches(self, route_names: Container[str]) -> Self:
        """A copy in which each bare read of one of `route_names` reads the branch that has this node's name.

        The copy is cached, because a node's identity decides whether its last check is reused.
        """
        producer_ports = tuple(
            Port(port.node, str(self.name)) if port.port == MAIN_PORT and port.node in route_names else port
            for port in self.input_ports
        )
        if producer_ports == self.input_ports:
            return self
        if producer_ports not in self._bound_copies:
            self._bound_copies[producer_ports] = bound_copy = self.replace()
            bound_copy.input_ports = producer_ports
        return self._bound_copies[producer_ports]

    @cached_property
    def _bound_copies(self) -> dict[tuple[Port, ...], Self]:
        return {}

    @cached_property
    def is_sink(self) -> bool:
        return self.type in ("sink", "output")

    @cached_property
    def declares_variables(self) -> bool:
        return False

    @property
    def has_syntax_error(self) -> bool:
        """Whether YAML error recovery may have dropped lines of this node, so that its output schema is uncertain."""
        return has_syntax_error(self.yaml)

    def get_unknown_input_rule(self, input_name: SpannedString, default_rule: Rule) -> Rule:
        """The rule to report when one of `input_names` matches no node."""
        return default_rule

    def analyze(self, checked_node: CheckedNode) -> None:
        """Check this node against `checked_node.inputs`, which correspond to `input_names`, and add its outputs."""
        checked_node.has_known_ports = False


class ConsumerNode(NodeRecord):
    """Any node but a source."""

    field_roles = optional(
        MapOf(COLUMN_ROLE_SHAPE, COLUMN_NAME_SHAPE), "The role of each output column, for lineage. It changes no value."
    )


class SingleInputNode(ConsumerNode):
    input = key(INPUT_NAME_SHAPE, "The node to read, or `route.branch`.")

    @cached_property
    def input_names(self) -> tuple[SpannedString, ...]:
        return (self.input,)
