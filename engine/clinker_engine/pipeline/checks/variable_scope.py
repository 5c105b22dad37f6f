"""Checks that a scoped variable is read downstream of its writer, and in the right phase."""

from collections.abc import Iterator

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.cxl.tree import VariableRead
from clinker_engine.pipeline import rules
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.nodes.differences import OWN_VARIABLE_AFTER_MERGE
from clinker_engine.pipeline.nodes.transform import TransformNode
from clinker_engine.pipeline.variables import VARIABLE_SCOPES


def check_phase_and_variables(checked_node: CheckedNode) -> Iterator[Diagnostic]:
    node = checked_node.node
    is_init_phase = isinstance(node, TransformNode) and node.config.phase == "init"
    for input_name, edge in zip(node.input_names, checked_node.inputs, strict=True):
        if edge.init_node_name and not is_init_phase:
            message = (
                f"`{edge.init_node_name}` has `phase: init`, so it finishes "
                f"before this node starts and cannot be its input."
            )
            yield rules.READS_INIT_NODE.create_diagnostic(input_name.span, message)
    self_declared_variables = (
        {(declaration.scope, declaration.name) for declaration in node.config.declares}
        if isinstance(node, TransformNode)
        else set()
    )
    for program in checked_node.programs.values():
        for variable_read in program.variable_reads:
            is_declared_elsewhere = (
                variable_read.symbol
                and variable_read.scope in VARIABLE_SCOPES
                and (variable_read.scope, variable_read.name) not in self_declared_variables
            )
            if is_declared_elsewhere and (
                diagnostic := _check_variable_read(checked_node, variable_read, is_init_phase)
            ):
                yield diagnostic
            elif (
                variable_read.scope == "source"
                and ("source", variable_read.name) in self_declared_variables
                and variable_read.input_name is None
                and checked_node.input.variables_by_joined_input
            ):
                yield OWN_VARIABLE_AFTER_MERGE.create_diagnostic(variable_read.span)


def _check_variable_read(checked_node: CheckedNode, read: VariableRead, is_init_phase: bool) -> Diagnostic | None:
    variable_key, variable_label = (read.scope, read.name), f"`${read.scope}.{read.name}`"
    if variable_key in checked_node.scope.preinitialized_variables or any(
        edge.schema.is_incomplete for edge in checked_node.inputs
    ):
        return None
    if is_init_phase:
        message = f"This node has `phase: init`, so it runs before {variable_label} is written."
        return rules.INIT_READS_RUNTIME_VARIABLE.create_diagnostic(read.span, message)
    if not any(variable_key in edge.declared_variables for edge in checked_node.inputs):
        message = (
            f"The transform that declares {variable_label} does not come before this node, so it may not have run yet."
        )
        return rules.READ_BEFORE_WRITE.create_diagnostic(read.span, message)
    joined_input_names_and_variables = [
        joined_input for edge in checked_node.inputs for joined_input in edge.variables_by_joined_input
    ]
    if read.scope == "source" and read.input_name is None and joined_input_names_and_variables:
        declaring_input_names = [
            name for name, declared_variables in joined_input_names_and_variables if variable_key in declared_variables
        ]
        hint = (
            f"qualify the variable with its input: `$source.{declaring_input_names[0]}.{read.name}`"
            if declaring_input_names
            else "use a `$record` variable"
        )
        return rules.AMBIGUOUS_SOURCE_VARIABLE.create_diagnostic(read.span, f"After a merge or a combine, {hint}.")
    return None
