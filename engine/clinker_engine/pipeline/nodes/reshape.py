"""The reshape node."""

from clinker_engine.base.diagnostics import format_names
from clinker_engine.base.symbols import Role
from clinker_engine.base.yaml.tree import YamlScalar
from clinker_engine.cxl.check import check_condition, check_expression
from clinker_engine.cxl.environment import CxlContext, TypeEnvironment
from clinker_engine.cxl.tree import ColumnRead, walk_subexpressions
from clinker_engine.pipeline import rules
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.node import COLUMN_NAME_SHAPE, SingleInputNode
from clinker_engine.pipeline.nodes.grouping import GroupingConfig
from clinker_engine.shapes import (
    TEXT,
    ChoiceShape,
    CodeShape,
    ListOf,
    MapOf,
    Record,
    SpannedString,
    Struct,
    key,
    optional,
)

_ASSIGNMENTS_SHAPE = MapOf(CodeShape("CXL"), COLUMN_NAME_SHAPE)
_COPY_FROM_DESCRIPTIONS = {
    "trigger": "A copy of the row that matched `when`.",
    "none": "An empty row, so `overrides` must set every column.",
}


class ReshapeMutation(Record):
    """Changes to the row that matched the rule."""

    set = key(_ASSIGNMENTS_SHAPE, "Each column to change, and its new value. A partition column cannot change.")


class ReshapeSynthesis(Record):
    """A new row to add after the group's existing rows."""

    copy_from = key(ChoiceShape(_COPY_FROM_DESCRIPTIONS), "The initial values of the new row.")
    overrides = optional(_ASSIGNMENTS_SHAPE, "Each column to set in the new row, and its value.")


class ReshapeRule(Record):
    """What to do with the rows that match a condition. Each rule sees the original input rows."""

    name = key(TEXT, "The rule's name, which appears in dead letters.")
    when = key(CodeShape("CXL"), "The condition that selects rows.")
    mutate = key(Struct(ReshapeMutation), "Changes to the row.", default=None)
    synthesize = key(Struct(ReshapeSynthesis), "A new row to add.", default=None)


class ReshapeConfig(GroupingConfig):
    """The groups and the rules of a reshape."""

    rules = key(ListOf(Struct(ReshapeRule)), "What to change and what to add.")


class ReshapeNode(SingleInputNode):
    """Updates rows and adds new ones within each group, by rule."""

    config = key(Struct(ReshapeConfig), "The groups and the rules.")

    def analyze(self, checked_node: CheckedNode) -> None:
        self.config.resolve_key_columns(checked_node)
        environment = checked_node.build_environment(CxlContext.CONDITION)
        for rule in self.config.rules:
            checked_node.check_cxl(check_condition, rule.when, environment)
            if rule.mutate:
                _check_assignments(checked_node, rule.mutate.set, environment)
                for name in (name for name in rule.mutate.set if name in self.config.partition_by):
                    message = f"`{name}` is a partition column, which a rule cannot change."
                    checked_node.diagnostics.append(rules.INVALID_RESHAPE_RULE.create_diagnostic(name.span, message))
            if rule.synthesize:
                _check_synthesis(checked_node, rule.synthesize, environment)
        for document_read in (
            document_read for program in checked_node.programs.values() for document_read in program.document_reads
        ):
            message = "A reshape rule cannot read `$doc`. Emit the value as a column in an earlier transform."
            checked_node.diagnostics.append(rules.INVALID_RESHAPE_RULE.create_diagnostic(document_read.span, message))
        checked_node.add_output(
            checked_node.input._replace(sorted_by=(), emitted_columns=None, producer_type="reshape")
        )


def _check_synthesis(checked_node: CheckedNode, synthesis: ReshapeSynthesis, environment: TypeEnvironment) -> None:
    has_valid_targets = _check_assignments(checked_node, synthesis.overrides, environment)
    missing_names = [
        column.name
        for column in checked_node.input.schema
        if not column.undeclared_port_depth and column.name not in synthesis.overrides
    ]
    if synthesis.copy_from == "none" and missing_names and has_valid_targets and not synthesis.has_errors:
        message = f"With `copy_from: none`, `overrides` must set every column. It lacks {format_names(missing_names)}."
        checked_node.diagnostics.append(rules.INVALID_RESHAPE_RULE.create_diagnostic(synthesis.copy_from.span, message))


def _check_assignments(
    checked_node: CheckedNode, code_by_column: dict[SpannedString, YamlScalar], environment: TypeEnvironment
) -> bool:
    """Check each assignment, and return whether all target columns exist."""
    has_valid_targets = True
    for name, code_scalar in code_by_column.items():
        column = checked_node.resolve_column(name, role=Role.WRITE)
        program = checked_node.check_cxl(check_expression, code_scalar, environment)
        has_valid_targets &= column is not None
        if column and program and program.expression:
            subexpressions = (program.expression, *walk_subexpressions(program.expression))
            read_symbols = {
                subexpression.column.symbol for subexpression in subexpressions if isinstance(subexpression, ColumnRead)
            }
            checked_node.lineage.setdefault(column.symbol, set()).update(read_symbols)
    return has_valid_targets
