"""Random composition calls, each with its `.comp.yaml` file."""

from dataclasses import replace

from scripts.differential.grouping import add_aggregate, add_cull, add_reshape
from scripts.differential.model import Column, DataType, NodeOutput, PipelineDraft
from scripts.differential.transforms import add_transform, add_window
from scripts.differential.yaml_text import dump_yaml

_TYPE_AND_EXAMPLE_VALUES_BY_SETTING = {
    "factor": (DataType.INT, [2, 10]),
    "rate": (DataType.FLOAT, [0.25, 1.5]),
    "prefix": (DataType.STRING, ["eu", "A-"]),
}


def add_composition(draft: PipelineDraft, node_output: NodeOutput) -> list[NodeOutput]:
    rng = draft.rng
    declared_columns = [column for column in node_output.scalar_columns if column.has_declared_type]
    # An input port cannot be bound to a branch or a port.
    if "." in node_output.input_reference or not declared_columns:
        return add_transform(draft, node_output)
    port_columns = tuple(
        column for column in declared_columns if column.is_low_cardinality or rng.draw_boolean(0.8)
    ) or tuple(declared_columns)
    type_and_values_by_setting = {
        name: _TYPE_AND_EXAMPLE_VALUES_BY_SETTING[name]
        for name in rng.draw_subset(list(_TYPE_AND_EXAMPLE_VALUES_BY_SETTING), 0, 2)
    }
    setting_variables = tuple(
        Column(f"$config.{name}", data_type, True) for name, (data_type, _) in type_and_values_by_setting.items()
    )
    body_draft = replace(draft, nodes=[], variables=setting_variables, is_composition=True)
    port_node_type = "merge" if node_output.node_type == "merge" else "port"
    body_output = replace(
        node_output,
        input_reference="rows",
        node_type=port_node_type,
        columns=port_columns,
        has_watermark=False,
        record_variables=(),
    )
    pass_through_columns = tuple(column for column in node_output.columns if column not in port_columns)
    for _ in range(rng.randint(1, 2)):
        add_body_node = rng.draw_weighted(
            {add_transform: 10, add_window: 2, add_aggregate: 2, add_cull: 1, add_reshape: 1, add_composition: 1}
        )
        body_output = add_body_node(body_draft, body_output)[-1]
    if (
        any(node["type"] == "aggregate" for node in body_draft.nodes)
        or body_output.has_one_source_record_per_row != node_output.has_one_source_record_per_row
    ):
        pass_through_columns = ()
    path = f"{draft.allocate_name('shared')}.comp.yaml"
    signature = {
        "name": path.partition(".")[0],
        "inputs": {"rows": {"schema": [{"name": column.name, "type": column.schema_type} for column in port_columns]}},
        "outputs": {"out": body_output.input_reference},
        "config_schema": {
            name: {"type": data_type.value, "default": default}
            for name, (data_type, (default, _)) in type_and_values_by_setting.items()
        },
    }
    draft.content_by_path[path] = dump_yaml({"_compose": signature, "nodes": body_draft.nodes})
    config = {name: value for name, (_, (_, value)) in type_and_values_by_setting.items() if rng.draw_boolean(0.5)}
    name = draft.add_node(
        "composition",
        input=node_output.input_reference,
        use=path,
        inputs={"rows": node_output.input_reference},
        config=config,
    )
    return [
        replace(
            body_output,
            input_reference=name,
            node_type="composition",
            columns=(*body_output.columns, *pass_through_columns),
        )
    ]
