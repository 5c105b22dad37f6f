"""Random nodes that work on groups of rows: aggregate, reshape and cull."""

from dataclasses import replace

from clinker_engine.cxl.builtins import AGGREGATE_BY_NAME
from clinker_engine.cxl.types import Kind
from scripts.differential.expressions import ExpressionScope
from scripts.differential.model import (
    ARRAY_TYPE_BY_ELEMENT,
    NUMBER_TYPES,
    Column,
    DataType,
    GeneratorRandom,
    NodeOutput,
    PipelineDraft,
    YamlConfig,
    draw_group_keys,
    draw_sort_fields,
)
from scripts.differential.transforms import add_transform, format_program


def _draw_aggregate_call(scope: ExpressionScope, function_name: str) -> tuple[str, DataType]:
    rng = scope.rng
    if function_name == "count" and rng.draw_boolean(0.6):
        return "count(*)", DataType.INT
    function = AGGREGATE_BY_NAME[function_name]
    data_type = scope.draw_type(NUMBER_TYPES) if function.parameters[0].type.kind is Kind.NUMERIC else scope.draw_type()
    arguments = [scope.draw_expression(data_type, int(rng.draw_boolean(0.3))).text]
    arguments += [scope.draw_leaf(rng.choice([data_type, DataType.INT])).text for _ in function.parameters[1:]]
    match function.result_type.kind:
        case Kind.INT:
            data_type = DataType.INT
        case Kind.ARRAY:
            data_type = ARRAY_TYPE_BY_ELEMENT.get(data_type, DataType.OPAQUE_ARRAY)
        case Kind.FLOAT if data_type is not DataType.DECIMAL:
            data_type = DataType.FLOAT
    return f"{function_name}({', '.join(arguments)})", data_type


def _draw_time_window(rng: GeneratorRandom) -> YamlConfig:
    window = rng.choice(
        [
            {"tumbling": {"size": rng.choice(["15m", "1h", "1d"])}},
            {"hopping": {"size": rng.choice(["30m", "1h"]), "slide": rng.choice(["10m", "30m", "45m"])}},
            {"session": {"gap": rng.choice(["10m", "30m", "1h"])}},
        ]
    )
    return {"time_window": window, **rng.draw_options(allowed_lateness=(0.3, ["5m", "1h"]))}


def add_aggregate(draft: PipelineDraft, node_output: NodeOutput) -> list[NodeOutput]:
    rng, scope = draft.rng, ExpressionScope(draft.rng, node_output.columns)
    columns_by_name = {column.name: column for column in node_output.scalar_columns}
    # An aggregate that drops a correlation key needs retraction, which this engine does not run.
    if not columns_by_name.keys() >= set(node_output.correlation_keys):
        return add_transform(draft, node_output)
    key_columns = list(
        dict.fromkeys(
            [*map(columns_by_name.__getitem__, node_output.correlation_keys), *draw_group_keys(rng, node_output)]
        )
    )
    config: YamlConfig = {
        "group_by": [key_column.name for key_column in key_columns],
        **rng.draw_options(strategy=(0.1, ["auto", "hash"])),
    }
    if node_output.has_watermark and rng.draw_boolean(0.8):
        config |= _draw_time_window(rng)
    statements = [f"filter {scope.draw_condition(0)}"] if rng.draw_boolean(0.08) else []
    statements += [f"emit {key_column.name} = {key_column.name}" for key_column in key_columns if rng.draw_boolean(0.3)]
    emitted_columns = []
    for _ in range(rng.randint(1, 4)):
        function_names = [
            name for name in AGGREGATE_BY_NAME if name != "collect" or node_output.has_deterministic_order
        ]
        expression_text, data_type = _draw_aggregate_call(scope, rng.choice(function_names))
        if data_type in NUMBER_TYPES and rng.draw_boolean(0.15):
            expression_text += rng.draw_weighted({" * 2": 3, " / count(*)": 3, " - 1": 3, " ?? 0": 3, ".abs()": 1})
        emitted_columns.append(Column(draft.allocate_name("value"), data_type, True))
        statements.append(f"emit {emitted_columns[-1].name} = {expression_text}")
    name = draft.add_node(
        "aggregate", input=node_output.input_reference, config={**config, "cxl": format_program(statements)}
    )
    return [
        replace(
            node_output,
            input_reference=name,
            node_type="aggregate",
            columns=(*key_columns, *emitted_columns),
            has_watermark=False,
            has_one_source_record_per_row=False,
        )
    ]


def _draw_partitioning(rng: GeneratorRandom, node_output: NodeOutput) -> YamlConfig:
    config: YamlConfig = {"partition_by": [column.name for column in draw_group_keys(rng, node_output)]}
    if node_output.scalar_columns and rng.draw_boolean(0.5):
        config["order_by"] = [
            field["field"] if len(field) == 1 else field for field in draw_sort_fields(rng, node_output.scalar_columns)
        ]
    return config


def add_reshape(draft: PipelineDraft, node_output: NodeOutput) -> list[NodeOutput]:
    rng, scope = draft.rng, ExpressionScope(draft.rng, node_output.columns)
    config = _draw_partitioning(rng, node_output)
    assignable_columns = [column for column in node_output.scalar_columns if column.name not in config["partition_by"]]
    if not assignable_columns:
        return add_transform(draft, node_output)

    def draw_assignments() -> YamlConfig:
        return {
            column.name: scope.draw_expression(column.type, 1).text
            for column in rng.draw_subset(assignable_columns, 1, 2)
        }

    config["rules"] = []
    for _ in range(rng.draw_weighted({1: 3, 2: 1})):
        rule: YamlConfig = {"name": draft.allocate_name("rule"), "when": scope.draw_condition(0)}
        if rng.draw_boolean(0.65):
            rule["mutate"] = {"set": draw_assignments()}
        if "mutate" not in rule or rng.draw_boolean(0.25):
            rule["synthesize"] = {"copy_from": "trigger", "overrides": draw_assignments()}
            if len(node_output.scalar_columns) == len(node_output.columns) and rng.draw_boolean(0.2):
                overrides = {column.name: scope.draw_leaf(column.type).text for column in node_output.columns}
                rule["synthesize"] = {"copy_from": "none", "overrides": overrides}
        config["rules"].append(rule)
    name = draft.add_node("reshape", input=node_output.input_reference, config=config)
    return [replace(node_output, input_reference=name, node_type="reshape")]


def add_cull(draft: PipelineDraft, node_output: NodeOutput) -> list[NodeOutput]:
    rng, scope = draft.rng, ExpressionScope(draft.rng, node_output.columns)
    rules = []
    for _ in range(rng.draw_weighted({1: 3, 2: 1})):
        call_text, data_type = _draw_aggregate_call(scope, rng.choice(["count", "sum", "avg", "min", "max"]))
        threshold = scope.draw_literal(DataType.INT if data_type in NUMBER_TYPES else data_type)
        condition = f"{call_text} {rng.choice(['>', '<', '>=', '=='])} {threshold.text}"
        if rng.draw_boolean(0.5):
            condition = f"count(*) % 2 == {rng.randint(0, 1)}"
        rules.append({"name": draft.allocate_name("rule"), "drop_group_when": condition})
    config = {**_draw_partitioning(rng, node_output), "removed_to": "removed", "rules": rules}
    name = draft.add_node("cull", input=node_output.input_reference, config=config)
    return [
        replace(node_output, input_reference=reference, node_type="cull") for reference in (f"{name}.removed", name)
    ]
