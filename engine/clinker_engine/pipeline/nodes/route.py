"""The route node."""

from collections.abc import Iterator

from clinker_engine.base.diagnostics import Diagnostic, Note
from clinker_engine.cxl.check import check_condition
from clinker_engine.cxl.environment import CxlContext
from clinker_engine.cxl.rules import UNREACHABLE_CONDITION
from clinker_engine.cxl.tree import Expression
from clinker_engine.cxl.unreachable_conditions import PrecedingConditions
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.node import SingleInputNode
from clinker_engine.pipeline.nodes.differences import DOTTED_BRANCH
from clinker_engine.shapes import TEXT, ChoiceShape, CodeShape, MapOf, Record, SpannedString, Struct, key

_MODE_DESCRIPTIONS = {
    "exclusive": "A row takes the first branch whose condition is true.",
    "inclusive": "A row takes every branch whose condition is true.",
}


class RouteConfig(Record):
    """The branches of a route."""

    mode = key(ChoiceShape(_MODE_DESCRIPTIONS), "How many branches a row may take.", default="exclusive")
    conditions = key(MapOf(CodeShape("CXL")), "Each branch's name and its condition, tried in order.")
    default = key(TEXT, "The branch for rows that match no condition.")


class RouteNode(SingleInputNode):
    """Sends each row to a named branch, which other nodes read as `route.branch`."""

    config = key(Struct(RouteConfig), "The branches.")

    def analyze(self, checked_node: CheckedNode) -> None:
        config = self.config
        environment = checked_node.build_environment(CxlContext.CONDITION)
        preceding_conditions = PrecedingConditions()
        for branch, condition in config.conditions.items():
            program = checked_node.check_cxl(check_condition, condition, environment)
            if config.mode == "exclusive" and program and program.expression:
                checked_node.diagnostics += _diagnose_unreachable_branch(
                    branch, preceding_conditions.add_condition(program.expression)
                )
            checked_node.add_output(checked_node.input, branch)
        if config.default:
            checked_node.add_output(checked_node.input, config.default)
        checked_node.diagnostics += (
            DOTTED_BRANCH.create_diagnostic(name.span) for name in (*config.conditions, config.default) if "." in name
        )
        checked_node.has_known_ports = (
            config.has_valid_value("conditions") and config.has_valid_value("default") and not self.has_syntax_error
        )


def _diagnose_unreachable_branch(branch: SpannedString, covering_condition: Expression | None) -> Iterator[Diagnostic]:
    if covering_condition:
        message = f"`{branch}` is unreachable: every row that matches its condition matches an earlier one."
        yield UNREACHABLE_CONDITION.create_diagnostic(
            branch.span, message, notes=(Note(covering_condition.span, "This condition is evaluated first."),)
        )
