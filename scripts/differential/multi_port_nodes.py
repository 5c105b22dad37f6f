"""Random nodes with several outputs or inputs: route, merge and combine."""

from dataclasses import replace

from scripts.differential.expressions import ExpressionScope
from scripts.differential.fields import FIELDS_BY_NAME
from scripts.differential.model import DATE_TYPES, NUMBER_TYPES, Column, DataType, NodeOutput, PipelineDraft, YamlConfig
from scripts.differential.sources import add_similar_source, add_source
from scripts.differential.transforms import add_transform, create_scope, draw_emit, format_program


def add_route(draft: PipelineDraft, node_output: NodeOutput) -> list[NodeOutput]:
    scope = create_scope(draft, node_output)
    conditions = {draft.allocate_name("branch"): scope.draw_condition() for _ in range(draft.rng.randint(1, 2))}
    config = {
        **draft.rng.draw_options(mode=(0.5, ["exclusive", "inclusive"])),
        "conditions": conditions,
        "default": "rest",
    }
    name = draft.add_node("route", input=node_output.input_reference, config=config)
    return [
        replace(node_output, input_reference=f"{name}.{branch}", node_type="route") for branch in (*conditions, "rest")
    ]


def add_merge(draft: PipelineDraft, node_output: NodeOutput) -> list[NodeOutput]:
    """Merges a source with a similar one, or the branches of a new route."""
    rng = draft.rng
    merged_inputs = []
    if (
        node_output.node_type == "source"
        and all(column.has_declared_type for column in node_output.columns)
        and rng.draw_boolean(0.7)
    ):
        initial_node_count = len(draft.nodes)
        merged_inputs = [node_output, add_similar_source(draft, node_output)]
        if merged_inputs[1].columns != node_output.columns:
            del draft.nodes[initial_node_count:]
            merged_inputs = []
    merged_inputs = merged_inputs or add_route(draft, node_output)
    rng.shuffle(merged_inputs)
    config = rng.draw_options(mode=(0.3, ["concat", "interleave"]))
    name = draft.add_node(
        "merge",
        inputs=[merged_input.input_reference for merged_input in merged_inputs],
        **({"config": config} if config else {}),
    )
    has_deterministic_order = node_output.has_deterministic_order and config.get("mode") != "interleave"
    return [
        replace(
            node_output,
            input_reference=name,
            node_type="merge",
            record_variables=(),
            has_deterministic_order=has_deterministic_order,
        )
    ]


def _draw_join_condition(
    draft: PipelineDraft, key_column: Column, driver: NodeOutput, lookup: NodeOutput, qualifier: str
) -> str:
    rng = draft.rng
    conjuncts = [f"main.{key_column.name} == {qualifier}.{key_column.name}"]
    comparable_pairs = [
        (driver_column, lookup_column)
        for driver_column in driver.columns
        for lookup_column in lookup.columns
        if driver_column.type is lookup_column.type and driver_column.type in (*NUMBER_TYPES, *DATE_TYPES)
    ]
    if comparable_pairs and rng.draw_boolean(0.3):
        driver_column, lookup_column = rng.choice(comparable_pairs)
        if not (driver_column.is_nullable or lookup_column.is_nullable):
            conjuncts = [] if rng.draw_boolean(0.4) else conjuncts
            conjuncts.append(
                f"main.{driver_column.name} {rng.choice(['<', '<=', '>', '>='])} {qualifier}.{lookup_column.name}"
            )
    if rng.draw_boolean(0.15):
        conjuncts.append(f"({ExpressionScope(rng, _qualify_columns(qualifier, lookup)).draw_condition(0)})")
    return " and ".join(conjuncts)


def _qualify_columns(qualifier: str, node_output: NodeOutput) -> tuple[Column, ...]:
    return tuple(replace(column, name=f"{qualifier}.{column.name}") for column in node_output.columns)


def add_combine(draft: PipelineDraft, node_output: NodeOutput) -> list[NodeOutput]:
    """Joins `node_output` with one new source, or rarely two."""
    rng = draft.rng
    key_columns = [
        column for column in node_output.columns if column.is_low_cardinality and column.name in FIELDS_BY_NAME
    ]
    if not key_columns:
        return add_transform(draft, node_output)
    input_by_qualifier, conditions = {"main": node_output}, []
    for qualifier in ("lookup", "extra")[: rng.draw_weighted({1: 19, 2: 1})]:
        key = rng.choice(key_columns)
        input_by_qualifier[qualifier] = add_source(draft, [key.name])
        conditions.append(_draw_join_condition(draft, key, node_output, input_by_qualifier[qualifier], qualifier))
    config: YamlConfig = {"where": " and ".join(conditions), "propagate_ck": rng.draw_weighted({"driver": 4, "all": 1})}
    config |= rng.draw_options(
        match=(0.75, ["first", "first", "all", "all", "collect"]),
        on_miss=(0.6, ["null_fields", "skip"] * 8 + ["error"]),
        strategy=(0.1, ["auto", "grace_hash"]),
        max_output_rows=(0.04, [20, 1000]),
    )
    if config.get("match") == "collect":
        config["cxl"], columns = (
            "",
            [*node_output.columns, *(Column(name, DataType.MAP_ARRAY) for name in list(input_by_qualifier)[1:])],
        )
    else:
        config |= rng.draw_options(drive=(0.1, ["main", "lookup"] if node_output.has_deterministic_order else ["main"]))
        config["cxl"], columns = _draw_combine_body(draft, input_by_qualifier)
    name = draft.add_node(
        "combine",
        input={qualifier: joined_input.input_reference for qualifier, joined_input in input_by_qualifier.items()},
        config=config,
    )
    return [
        replace(
            node_output,
            input_reference=name,
            node_type="combine",
            columns=tuple(columns),
            has_watermark=False,
            has_one_source_record_per_row=False,
            has_multi_value_columns=any(
                joined_input.has_multi_value_columns for joined_input in input_by_qualifier.values()
            ),
            correlation_keys=tuple(
                key for joined_input in input_by_qualifier.values() for key in joined_input.correlation_keys
            ),
        )
    ]


def _draw_combine_body(draft: PipelineDraft, input_by_qualifier: dict[str, NodeOutput]) -> tuple[str, list[Column]]:
    rng = draft.rng
    scope = ExpressionScope(
        rng,
        tuple(
            column
            for qualifier, node_output in input_by_qualifier.items()
            for column in _qualify_columns(qualifier, node_output)
        ),
    )
    statements = [f"filter {scope.draw_condition(0)}"] if rng.draw_boolean(0.1) else []
    column_by_name: dict[str, Column] = {}
    unqualified_names = [column.name for node_output in input_by_qualifier.values() for column in node_output.columns]
    for column in rng.draw_subset(scope.columns, 2, 6):
        name = column.name.partition(".")[2]
        if name not in column_by_name:
            is_unqualified = unqualified_names.count(name) == 1 and rng.draw_boolean(0.01)
            statements.append(f"emit {name} = {name if is_unqualified else column.name}")
            column_by_name[name] = replace(column, name=name, has_declared_type=False)
    for _ in range(rng.randint(0, 2)):
        statement, column = draw_emit(scope, draft.allocate_name("value"))
        statements.append(statement)
        column_by_name[column.name] = column
    return format_program(statements), list(column_by_name.values())
