"""Random transform nodes: emits, filters, `distinct`, `emit each`, variables and windows."""

from dataclasses import replace

from clinker_engine.cxl.builtins import WINDOW_FUNCTION_BY_NAME
from clinker_engine.cxl.types import Kind
from scripts.differential.expressions import ExpressionScope
from scripts.differential.model import (
    ELEMENT_TYPE_BY_ARRAY,
    NUMBER_TYPES,
    SCALAR_TYPES,
    Column,
    DataType,
    NodeOutput,
    PipelineDraft,
    YamlConfig,
    draw_group_keys,
    draw_sort_fields,
)

_MODULE_PATH = "rules/shop/money.cxl"
_MODULE_TEXT = b"let vat = 20\nfn share(amount, percent) = amount * percent / 100\n"
_SOURCE_VARIABLES = (Column("$source.row", DataType.INT), Column("$source.name", DataType.STRING))


def create_scope(draft: PipelineDraft, node_output: NodeOutput) -> ExpressionScope:
    includes_source_variables = (
        node_output.has_one_source_record_per_row and not draft.is_composition and draft.rng.draw_boolean(0.05)
    )
    record_variables = (
        node_output.record_variables
        if node_output.node_type == "transform" and node_output.has_one_source_record_per_row
        else ()
    )
    return ExpressionScope(
        draft.rng,
        (
            *node_output.columns,
            *draft.variables,
            *record_variables,
            *(_SOURCE_VARIABLES if includes_source_variables else ()),
        ),
    )


def draw_emit(scope: ExpressionScope, name: str) -> tuple[str, Column]:
    """Returns an `emit` statement, and the column that it makes."""
    emits_container = scope.rng.draw_boolean(0.08)
    data_type = scope.draw_type([*ELEMENT_TYPE_BY_ARRAY, DataType.MAP] if emits_container else SCALAR_TYPES)
    value = scope.draw_expression(data_type, scope.rng.choice([1, 1, 2, 2, 3]))
    return f"emit {name} = {value.text}", Column(name, data_type, value.is_nullable)


def format_program(statements: list[str]) -> str:
    return "".join(f"{statement}\n" for statement in statements)


def _add_transform_node(
    draft: PipelineDraft, node_output: NodeOutput, config: YamlConfig, emitted_columns: list[Column]
) -> list[NodeOutput]:
    name = draft.add_node("transform", input=node_output.input_reference, config=config)
    columns = tuple({column.name: column for column in (*node_output.columns, *emitted_columns)}.values())
    return [replace(node_output, input_reference=name, node_type="transform", columns=columns)]


def add_transform(draft: PipelineDraft, node_output: NodeOutput) -> list[NodeOutput]:
    rng, scope = draft.rng, create_scope(draft, node_output)
    config: YamlConfig = {}
    statements, emitted_columns = [], []
    if rng.draw_boolean(0.25):
        data_type, name = scope.draw_type(), draft.allocate_name("local")
        value = scope.draw_expression(data_type)
        statements.append(f"let {name} = {value.text}")
        scope = scope.extend([Column(name, data_type, value.is_nullable)])
    if rng.draw_boolean(0.25):
        statements.append(f"filter {scope.draw_condition()}")
    if node_output.has_deterministic_order and node_output.scalar_columns and rng.draw_boolean(0.1):
        statements.append(
            f"distinct by {rng.choice(node_output.scalar_columns).name}" if rng.draw_boolean(0.8) else "distinct"
        )
    if node_output.has_deterministic_order and not draft.is_composition and rng.draw_boolean(0.06):
        name = draft.allocate_name("total")
        variable_scope = rng.choice(
            ["pipeline", "source"] if node_output.has_one_source_record_per_row else ["pipeline"]
        )
        config["declares"] = [{"name": name, "scope": variable_scope, "type": "int", "default": 0}]
        variable = Column(f"${variable_scope}.{name}", DataType.INT, True)
        statements.append(f"emit {variable.name} = {variable.name} + ({scope.draw_leaf(DataType.INT).text} ?? 0)")
        scope = scope.extend([variable])
    if rng.draw_boolean(0.05):
        statements.append('trace debug "row"')
    if rng.draw_boolean(0.06):
        draft.content_by_path[_MODULE_PATH] = _MODULE_TEXT
        emitted_columns.append(Column(draft.allocate_name("value"), DataType.INT, True))
        statements.insert(0, "use shop.money")
        statements.append(
            f"emit {emitted_columns[-1].name} = money.share({scope.draw_leaf(DataType.INT).text}, money.vat)"
        )
    record_variables = []
    if not draft.is_composition and rng.draw_boolean(0.04):
        name = draft.allocate_name("mark")
        config.setdefault("declares", []).append({"name": name, "scope": "record", "type": "string"})
        statements.append(f"emit $record.{name} = {scope.draw_expression(DataType.STRING, 1).text}")
        record_variables.append(Column(f"$record.{name}", DataType.STRING, True))
    for _ in range(rng.randint(1, 4)):
        overwrites_column = node_output.scalar_columns and rng.draw_boolean(0.12)
        statement, column = draw_emit(
            scope, rng.choice(node_output.scalar_columns).name if overwrites_column else draft.allocate_name("value")
        )
        statements.append(statement)
        emitted_columns.append(column)
    if rng.draw_boolean(0.12):
        block_lines, block_columns = _draw_emit_each(draft, scope)
        statements += block_lines
        emitted_columns += block_columns
        config |= rng.draw_options(max_expansion=(0.15, [2, 3, 100]))
    if rng.draw_boolean(0.01):
        config["validations"] = [
            {
                "check": ExpressionScope(rng, node_output.columns).draw_condition(0),
                **rng.draw_options(severity=(0.5, ["warn", "error"])),
            }
        ]
    [output] = _add_transform_node(draft, node_output, {**config, "cxl": format_program(statements)}, emitted_columns)
    return [replace(output, record_variables=(*node_output.record_variables, *record_variables))]


def _draw_emit_each(draft: PipelineDraft, scope: ExpressionScope) -> tuple[list[str], list[Column]]:
    array_type = scope.draw_type(ELEMENT_TYPE_BY_ARRAY)
    element = Column(draft.allocate_name("item"), ELEMENT_TYPE_BY_ARRAY[array_type], True)
    array = scope.draw_expression(array_type, 1)
    element_copy = replace(element, name=draft.allocate_name("value"))
    statement, column = draw_emit(scope.extend([element]), draft.allocate_name("value"))
    each_header = f"emit each {element.name} in {array.operand_text}{' outer' * draft.rng.draw_boolean(0.6)} {{"
    return [each_header, f"  emit {element_copy.name} = {element.name}", f"  {statement}", "}"], [element_copy, column]


def add_window(draft: PipelineDraft, node_output: NodeOutput) -> list[NodeOutput]:
    if node_output.node_type == "merge" or not node_output.has_deterministic_order or not node_output.scalar_columns:
        return add_transform(draft, node_output)
    rng = draft.rng
    window_config: YamlConfig = {"group_by": [column.name for column in draw_group_keys(rng, node_output)]}
    if rng.draw_boolean(0.85):
        window_config["sort_by"] = draw_sort_fields(rng, node_output.scalar_columns)
    statements = (
        [f"filter {ExpressionScope(rng, node_output.columns).draw_condition(0)}"] if rng.draw_boolean(0.1) else []
    )
    emitted_columns = []
    for _ in range(rng.randint(1, 3)):
        call_text, data_type = _draw_window_call(ExpressionScope(rng, tuple(node_output.scalar_columns)))
        emitted_columns.append(Column(draft.allocate_name("value"), data_type, True))
        statements.append(f"emit {emitted_columns[-1].name} = $window.{call_text}")
    return _add_transform_node(
        draft, node_output, {"analytic_window": window_config, "cxl": format_program(statements)}, emitted_columns
    )


def _draw_window_call(scope: ExpressionScope) -> tuple[str, DataType]:
    rng = scope.rng
    number_columns = [column for column in scope.columns if column.type in NUMBER_TYPES]
    function = rng.draw_weighted(
        {
            function: 0.2 if function.name == "distinct" else 1
            for function in WINDOW_FUNCTION_BY_NAME.values()
            if number_columns or all(parameter.type.kind is not Kind.NUMERIC for parameter in function.parameters)
        }
    )
    column = rng.choice(scope.columns)
    if function.returns_row:
        return f"{function.name}({rng.randint(0, 2) if function.parameters else ''}).{column.name}", column.type
    if not function.parameters:
        return f"{function.name}()", DataType.INT
    match function.parameters[0].type.kind:
        case Kind.BOOL:
            return f"{function.name}({scope.draw_expression(DataType.BOOL, 1).text})", DataType.BOOL
        case Kind.NUMERIC:
            column = rng.choice(number_columns)
            return (
                f"{function.name}({column.name})",
                DataType.OPAQUE if column.type is DataType.DECIMAL else DataType.FLOAT,
            )
        case _:
            return (
                f"{function.name}({column.name})",
                DataType.OPAQUE_ARRAY if function.result_type.kind is Kind.ARRAY else column.type,
            )
