"""The envelope node."""

from functools import cached_property

from clinker_engine.cxl.check import check_expression
from clinker_engine.cxl.environment import CxlContext
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.node import INPUT_NAME_SHAPE, ConsumerNode
from clinker_engine.shapes import ChoiceShape, CodeShape, MapOf, Record, SpannedString, Struct, key, optional
from clinker_engine.shapes.rules import INVALID_VALUE

_SECTIONS_SHAPE = MapOf(MapOf(CodeShape("CXL")))
_STRATEGY_DESCRIPTIONS = {"preserve": "Keep the documents separate.", "concat": "Concatenate all documents into one."}


class EnvelopeConfig(Record):
    """The documents that an envelope produces."""

    strategy = key(
        ChoiceShape(_STRATEGY_DESCRIPTIONS), "Whether the input documents stay separate.", default="preserve"
    )
    header = optional(
        _SECTIONS_SHAPE, "Header sections, each a map of fields to CXL. They cannot read a row's columns."
    )
    footer = optional(_SECTIONS_SHAPE, "Footer sections, each a map of fields to an aggregate over one column.")


class EnvelopeNode(ConsumerNode):
    """Wraps rows in documents that have a header and a footer."""

    body = key(INPUT_NAME_SHAPE, "The node that provides the body rows.")
    header = key(INPUT_NAME_SHAPE, "A node that gives one header row for each document.", default=None)
    trailer = key(INPUT_NAME_SHAPE, "Reserved. No engine accepts it yet.", default=None)
    config = key(Struct(EnvelopeConfig), "The strategy, and the header and footer sections.")

    @cached_property
    def input_names(self) -> tuple[SpannedString, ...]:
        return (self.body, *filter(None, (self.header, self.trailer)))

    def analyze(self, checked_node: CheckedNode) -> None:
        config = self.config
        if self.trailer:
            message = "An envelope cannot take a `trailer` input. Compute the trailer under `config.footer`."
            checked_node.diagnostics.append(INVALID_VALUE.create_diagnostic(self.get_key_span("trailer"), message))
        for name in (name for name in config.footer if name in config.header):
            message = f"The section `{name}` is also under `header`. Give the footer another name."
            checked_node.diagnostics.append(INVALID_VALUE.create_diagnostic(name.span, message))
        for sections, context in (
            (config.header, CxlContext.ENVELOPE_HEADER),
            (config.footer, CxlContext.ENVELOPE_FOOTER),
        ):
            for code_scalar in (
                code_scalar for code_by_field in sections.values() for code_scalar in code_by_field.values()
            ):
                checked_node.check_cxl(check_expression, code_scalar, checked_node.build_environment(context))
        checked_node.add_output(
            checked_node.input._replace(
                spans_files_or_sources=checked_node.input.spans_files_or_sources and config.strategy != "concat"
            )
        )
