"""Dependencies between stages, and the execution order that minimizes buffering."""

from collections.abc import Iterable, Mapping, Sequence

from clinker_engine.base.graph_traversal import find_reachable
from clinker_engine.pipeline.nodes.combine import CombineNode
from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage

_SHARED_VARIABLE_SCOPES = ("pipeline", "source")


def get_node_type(stage: PlanStage) -> str:
    return "sink" if stage.checked_node.node.is_sink else str(stage.checked_node.node.type)


def get_input_names(stage: PlanStage) -> list[str]:
    return [port.node for port in stage.inputs if port]


def find_ancestors(plan: ExecutionPlan, names: Iterable[str]) -> list[str]:
    """The stages in `names`, and all stages whose rows reach them."""
    input_names_by_stage = {stage.name: get_input_names(stage) for stage in plan.stages}
    return find_reachable(names, input_names_by_stage.__getitem__)


def find_descendants(plan: ExecutionPlan, names: Iterable[str]) -> frozenset[str]:
    """The stages in `names`, and all stages that their rows or variables reach."""
    variable_writers_by_stage = find_variable_dependencies(plan)
    dependents_by_stage: dict[str, list[str]] = {stage.name: [] for stage in plan.stages}
    for stage in plan.stages:
        for name in get_input_names(stage) + variable_writers_by_stage[stage.name]:
            dependents_by_stage[name].append(stage.name)
    return frozenset(find_reachable(names, dependents_by_stage.__getitem__))


def get_lookup_input_indexes(stage: PlanStage) -> list[int]:
    """The indexes of a combine's inputs other than its driver. Empty for other nodes."""
    node = stage.checked_node.node
    return (
        [input_index for input_index, name in enumerate(node.input) if name != node.driver_qualifier]
        if isinstance(node, CombineNode)
        else []
    )


def get_non_lookup_input_names(stage: PlanStage) -> list[str]:
    """The inputs whose origin the stage's rows keep. For a combine, that is only the driver."""
    lookup_input_indexes = get_lookup_input_indexes(stage)
    return [port.node for index, port in enumerate(stage.inputs) if port and index not in lookup_input_indexes]


def find_driver_source_names(plan: ExecutionPlan, stage: PlanStage) -> list[str]:
    """The sources whose rows, and so whose event times, reach `stage` other than through a lookup input."""
    return [ancestor.name for ancestor in find_driver_ancestors(plan, stage) if not ancestor.inputs]


def find_driver_ancestors(plan: ExecutionPlan, stage: PlanStage) -> list[PlanStage]:
    """The stages whose rows reach `stage` other than through a lookup input, in topological order."""
    stage_by_name = {other_stage.name: other_stage for other_stage in plan.stages}
    input_names_by_stage = {other_stage.name: get_non_lookup_input_names(other_stage) for other_stage in plan.stages}
    return [
        stage_by_name[name]
        for name in find_reachable(input_names_by_stage[stage.name], input_names_by_stage.__getitem__)
    ]


def uses_shared_variables(stage: PlanStage) -> bool:
    """Whether `stage` reads or writes a declared `$pipeline` or `$source` variable."""
    return any(
        variable.scope in _SHARED_VARIABLE_SCOPES and variable.symbol is not None
        for program in stage.checked_node.programs.values()
        for variable in (*program.variable_reads, *program.variable_writes)
    )


def find_variable_dependencies(plan: ExecutionPlan) -> dict[str, list[str]]:
    """For each stage, the writers of the shared variables that it reads. It sees only their final values.

    The writers of `$source.count` are the sources before the stage.
    """
    writers_by_variable: dict[tuple[str, str], list[str]] = {}
    for stage in plan.stages:
        for program in stage.checked_node.programs.values():
            for write in program.variable_writes:
                if write.scope in _SHARED_VARIABLE_SCOPES:
                    storage_name = stage.get_variable_storage_name(write.scope, write.name)
                    writers_by_variable.setdefault((write.scope, storage_name), []).append(stage.name)
    input_names_by_stage = {stage.name: get_input_names(stage) for stage in plan.stages}
    dependencies_by_stage: dict[str, list[str]] = {name: [] for name in input_names_by_stage}
    for stage in plan.stages:
        variable_reads = [
            variable_read
            for program in stage.checked_node.programs.values()
            for variable_read in program.variable_reads
        ]
        if any(
            (variable_read.scope, variable_read.name, variable_read.symbol) == ("source", "count", None)
            for variable_read in variable_reads
        ):
            ancestor_names = find_reachable(input_names_by_stage[stage.name], input_names_by_stage.__getitem__)
            dependencies_by_stage[stage.name] += (name for name in ancestor_names if not input_names_by_stage[name])
        for writer_name in dict.fromkeys(
            name
            for variable_read in variable_reads
            for name in writers_by_variable.get(
                (variable_read.scope, stage.get_variable_storage_name(variable_read.scope, variable_read.name)), ()
            )
        ):
            if stage.name not in find_reachable(
                [writer_name], lambda name: input_names_by_stage[name] + dependencies_by_stage[name]
            ):
                dependencies_by_stage[stage.name].append(writer_name)
    return dependencies_by_stage


def compute_execution_order(plan: ExecutionPlan, dependencies_by_stage: Mapping[str, Sequence[str]]) -> list[str]:
    """All stages: the init phase first, and each stage after its dependencies, in their listed order."""
    dependency_names = {name for names in dependencies_by_stage.values() for name in names}
    init_phase_stage_names = [
        stage.name for stage in plan.stages if any(edge.init_node_name for edge in stage.checked_node.outputs.values())
    ]
    return find_reachable(
        [*init_phase_stage_names, *(stage.name for stage in plan.stages if stage.name not in dependency_names)],
        dependencies_by_stage.__getitem__,
    )
