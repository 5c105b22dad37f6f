"""The node that calls a composition."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import ClassVar

from clinker_engine.base.diagnostics import Rule
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.compositions import rules
from clinker_engine.pipeline.node import INPUT_NAME_SHAPE, ConsumerNode, NodeRecord
from clinker_engine.shapes import AnyValue, MapOf, ReferenceKind, RejectedKey, SpannedString, TextShape, key, optional
lazy from clinker_engine.pipeline.compositions.expansion import expand_call

type BodyEditFunction = Callable[[CheckedNode, Sequence[NodeRecord]], Sequence[NodeRecord]]

SETTING_VALUES_SHAPE = MapOf(AnyValue(), TextShape(ReferenceKind.SETTING))


class CompositionNode(ConsumerNode):
    """Calls a reusable graph from a `.comp.yaml` file."""

    rejected_keys: ClassVar = {
        "alias": RejectedKey(rules.REJECTED_CALL_KEY, "A call is identified by its `name`."),
        "outputs": RejectedKey(rules.REJECTED_CALL_KEY, "The composition declares its outputs, in `_compose.outputs`."),
    }

    input = key(
        INPUT_NAME_SHAPE, "The node that this call follows. It binds no port: only `inputs` does.", default=None
    )
    use = key(TextShape(ReferenceKind.FILE), "The path of the `.comp.yaml` file, relative to this file's directory.")
    inputs = optional(
        MapOf(INPUT_NAME_SHAPE, TextShape(ReferenceKind.INPUT_PORT)), "The node that feeds each input port."
    )
    config = optional(SETTING_VALUES_SHAPE, "Values for the composition's settings.")
    resources = optional(
        MapOf(TextShape(ReferenceKind.RESOURCE_ID), TextShape(ReferenceKind.RESOURCE_SLOT)),
        "For each of the composition's resource slots, an id from `[catalog.resources]`.",
    )

    input_feeds_first_port: bool = False
    """Whether `input` feeds the first port, as it does in a call that an overlay adds."""
    body_edits: tuple[BodyEditFunction, ...] = ()
    """A channel's changes to the body, for this call only."""

    @cached_property
    def input_names(self) -> tuple[SpannedString, ...]:
        """`input`, if the call has one, then the values of `inputs`."""
        return (*(() if self.input is None else (self.input,)), *self.inputs.values())

    def get_unknown_input_rule(self, input_name: SpannedString, default_rule: Rule) -> Rule:
        return default_rule if input_name is self.input else rules.PORT_MISMATCH

    def analyze(self, checked_node: CheckedNode) -> None:
        # A body can have nodes of every type, including calls, so `expand_call` is imported lazily.

        expand_call(checked_node, self)
