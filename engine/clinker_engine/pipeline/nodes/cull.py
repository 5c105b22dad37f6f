"""The cull node."""

from clinker_engine.cxl.check import check_expression
from clinker_engine.cxl.environment import CxlContext
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.node import SingleInputNode
from clinker_engine.pipeline.nodes.grouping import GroupingConfig, check_per_group_expressions
from clinker_engine.shapes import TEXT, CodeShape, ListOf, Record, Struct, key
from clinker_engine.shapes.rules import INVALID_VALUE


class CullRule(Record):
    """A condition under which a group is removed."""

    name = key(TEXT, "A name for the rule.")
    drop_group_when = key(
        CodeShape("CXL"), "A condition on the whole group, using functions such as `sum` and `count`."
    )


class CullConfig(GroupingConfig):
    """The groups of a cull, and when they are removed."""

    rules = key(ListOf(Struct(CullRule), non_empty=True), "A group is removed if any of these rules is true for it.")
    removed_to = key(TEXT, "The port that gets the removed rows. Other nodes read it as `node.port`.")


class CullNode(SingleInputNode):
    """Moves whole groups of rows to a second output, by condition."""

    config = key(Struct(CullConfig), "The groups, and when they are removed.")

    def analyze(self, checked_node: CheckedNode) -> None:
        config = self.config
        group_keys = (
            config.partition_by if config.resolve_key_columns(checked_node) else checked_node.input.schema.columns
        )
        environment = checked_node.build_environment(CxlContext.CULL_RULE)._replace(
            group_keys=tuple(map(str, group_keys))
        )
        for rule in config.rules:
            checked_node.diagnostics += check_per_group_expressions(
                checked_node.check_cxl(check_expression, rule.drop_group_when, environment)
            )
        edge = checked_node.input._replace(sorted_by=(), emitted_columns=None, producer_type="cull")
        checked_node.add_output(edge)
        checked_node.has_known_ports = bool(config.removed_to.strip()) and config.removed_to != self.name
        if checked_node.has_known_ports:
            checked_node.add_output(edge, config.removed_to)
        elif config.has_valid_value("removed_to"):
            message = "`removed_to` must not be empty or equal to the node's name."
            checked_node.diagnostics.append(INVALID_VALUE.create_diagnostic(config.removed_to.span, message))
