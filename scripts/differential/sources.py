"""Random source nodes with their data files."""

from collections.abc import Sequence
from datetime import datetime

from scripts.differential.fields import (
    ALTERNATIVE_SPELLINGS_BY_TYPE,
    EDGE_VALUES_BY_TYPE,
    EVENT_TIME_FIELD_NAME,
    FIELDS_BY_NAME,
    INVALID_CELLS_BY_TYPE,
    SOURCE_FIELDS,
    UNDECLARED_FIELDS,
    CellValue,
    Field,
)
from scripts.differential.literals import LOSSLESS_DATE_FORMATS_BY_TYPE
from scripts.differential.model import (
    DATE_TYPES,
    ELEMENT_TYPE_BY_ARRAY,
    Column,
    DataType,
    GeneratorRandom,
    NodeOutput,
    PipelineDraft,
    YamlConfig,
    draw_sort_fields,
)
from scripts.differential.source_formats import ENCODER_BY_FORMAT, SourceTable

EXTENSION_BY_FORMAT = {"csv": "csv", "json": "json", "xml": "xml", "fixed_width": "txt"}
_NULL_RATE = 0.15
_EDGE_VALUE_RATE = 0.05
_INVALID_CELL_RATE = 0.03
_ENCODER_ADDED_COLUMN_TYPES = {"sku": DataType.STRING, "line": DataType.INT, "stops": DataType.MAP_ARRAY}
"""The columns that an encoder may add, for `split_to_rows` or a repeating group."""


def add_source(draft: PipelineDraft, required_field_names: Sequence[str] = ()) -> NodeOutput:
    """Adds a source that declares at least the fields in `required_field_names`."""
    rng = draft.rng
    file_format = rng.draw_weighted({"csv": 10, "json": 5, "xml": 3, "fixed_width": 2})
    allows_array_fields = file_format != "fixed_width" and rng.draw_boolean(0.3)
    candidate_fields = [
        field for field in SOURCE_FIELDS if allows_array_fields or field.type not in ELEMENT_TYPE_BY_ARRAY
    ]
    # In XML these nearly always get `not-portable`. They are drawn less often, so that most pipelines pass the gate.
    if file_format == "xml" and rng.draw_boolean(0.8):
        candidate_fields = [
            field for field in candidate_fields if field.type is not DataType.DECIMAL and field.name != "code"
        ]
    fields = rng.draw_subset(candidate_fields, 3, 7)
    has_watermark = not required_field_names and rng.draw_boolean(0.2)
    field_names = [
        rng.choice(["region", "customer"]),
        *(field.name for field in fields),
        *required_field_names,
        *[EVENT_TIME_FIELD_NAME] * has_watermark,
    ]
    columns = []
    for field in map(FIELDS_BY_NAME.__getitem__, dict.fromkeys(field_names)):
        is_watermark = has_watermark and field.name == EVENT_TIME_FIELD_NAME
        is_nullable = field.type not in ELEMENT_TYPE_BY_ARRAY and not is_watermark and rng.draw_boolean(0.3)
        columns.append(
            Column(
                field.name, field.type, is_nullable, has_declared_type=True, is_low_cardinality=field.is_low_cardinality
            )
        )
    config: YamlConfig = {"type": file_format, "schema": [_draw_schema_entry(rng, column) for column in columns]}
    config |= rng.draw_options(
        on_unmapped=(0.15, [{"mode": "drop"}] * 3 + [{"mode": "auto_widen"}, {"mode": "reject"}])
    )
    if has_watermark:
        config["watermark"] = {"column": EVENT_TIME_FIELD_NAME, **rng.draw_options(delay=(0.3, ["30s", "10m"]))}
    key_columns = [column for column in columns if column.is_low_cardinality]
    if not draft.may_reject_whole_documents and rng.draw_boolean(0.15 if draft.continues_on_error else 0.02):
        config["correlation_key"] = [column.name for column in rng.draw_subset(key_columns, 1, rng.choice([1, 1, 2]))]
    elif draft.may_reject_whole_documents and rng.draw_boolean(0.8):
        config["dlq_granularity"] = "document"
    elif rng.draw_boolean(0.06):
        config["sort_order"] = draw_sort_fields(rng, key_columns)
    return _add_source_node(draft, config, columns)


def add_similar_source(draft: PipelineDraft, original_source: NodeOutput) -> NodeOutput:
    """Adds a source with the columns of `original_source`, in any format, so that a merge accepts both."""
    original_config = next(node["config"] for node in draft.nodes if node["name"] == original_source.input_reference)
    config = {
        key: original_config[key] for key in ("on_unmapped", "watermark", "correlation_key") if key in original_config
    }
    config["type"] = draft.rng.choice([original_config["type"], "csv"])
    config["schema"] = [_draw_schema_entry(draft.rng, column) for column in original_source.columns]
    return _add_source_node(draft, config, list(original_source.columns))


def _add_source_node(draft: PipelineDraft, config: YamlConfig, columns: list[Column]) -> NodeOutput:
    rng = draft.rng
    name = draft.add_node("source")
    file_count = rng.draw_weighted({1: 20, 2: 1, 3: 1})
    paths = [f"data/{name}_{index}.{EXTENSION_BY_FORMAT[config['type']]}" for index in range(file_count)]
    table = _draw_table(draft, config, columns, file_count)
    if "correlation_key" in config and rng.draw_boolean(0.8):
        _sort_by_correlation_key(config, table)
    draft.content_by_path |= zip(paths, ENCODER_BY_FORMAT[config["type"]](rng, config, table), strict=True)
    path_config = {"path": paths[0]} if file_count == 1 else rng.choice([{"paths": paths}, {"glob": f"data/{name}_*"}])
    draft.nodes[-1]["config"] = {
        "name": name,
        **path_config,
        **{key: value for key, value in config.items() if value != {}},
    }
    added_names = [schema_entry["name"] for schema_entry in config["schema"][len(columns) :]]
    return NodeOutput(
        name,
        (*columns, *(Column(added_name, _ENCODER_ADDED_COLUMN_TYPES[added_name], True) for added_name in added_names)),
        "source",
        has_watermark="watermark" in config,
        has_multi_value_columns=any(schema_entry.get("multiple") for schema_entry in config["schema"]),
        correlation_keys=tuple(config.get("correlation_key", ())),
    )


def _draw_schema_entry(rng: GeneratorRandom, column: Column) -> YamlConfig:
    schema_entry: YamlConfig = {"name": column.name, "type": column.schema_type}
    schema_entry |= rng.draw_options(
        source_name=(0.06, [f"Raw{column.name.title()}"]), role=(0.02, ["category", "measure"])
    )
    if column.type in ELEMENT_TYPE_BY_ARRAY:
        schema_entry["multiple"] = True
    elif column.type in DATE_TYPES:
        schema_entry |= rng.draw_options(format=(0.25, LOSSLESS_DATE_FORMATS_BY_TYPE[column.type]))
    elif column.type is DataType.DECIMAL:
        schema_entry |= rng.draw_options(scale=(0.4, [2, 4]), precision=(0.15, [10, 18]))
    elif column.type is DataType.STRING:
        schema_entry |= rng.draw_options(trim=(0.003, [True]), required=(0.003, [True]))
    return schema_entry


def _draw_table(draft: PipelineDraft, config: YamlConfig, columns: list[Column], file_count: int) -> SourceTable:
    rng = draft.rng
    edge_value_rate = _EDGE_VALUE_RATE if rng.draw_boolean(0.5) else 0
    invalid_cell_rate = _INVALID_CELL_RATE if rng.draw_boolean(0.4 if draft.continues_on_error else 0.03) else 0
    entry_and_column_by_field = {
        schema_entry.get("source_name", schema_entry["name"]): (schema_entry, column)
        for schema_entry, column in zip(config["schema"], columns, strict=True)
    }
    undeclared_fields = rng.draw_subset(UNDECLARED_FIELDS, 1, 2) if rng.draw_boolean(0.2) else []

    def draw_cell(field: Field, schema_entry: YamlConfig, column: Column, row_index: int) -> CellValue:
        if column.is_nullable and rng.draw_boolean(_NULL_RATE):
            return None
        if field.type in INVALID_CELLS_BY_TYPE and rng.draw_boolean(invalid_cell_rate):
            return rng.choice(INVALID_CELLS_BY_TYPE[field.type])
        if (
            field.type in ALTERNATIVE_SPELLINGS_BY_TYPE
            and "format" not in schema_entry
            and rng.draw_boolean(edge_value_rate / 3)
        ):
            return rng.choice(ALTERNATIVE_SPELLINGS_BY_TYPE[field.type])
        value = (
            rng.choice(EDGE_VALUES_BY_TYPE[field.type])
            if rng.draw_boolean(edge_value_rate)
            else field.draw_value(rng, row_index)
        )
        return (
            datetime.fromisoformat(str(value)).strftime(schema_entry["format"]) if "format" in schema_entry else value
        )

    def draw_row(row_index: int) -> dict[str, CellValue]:
        row = {
            name: draw_cell(FIELDS_BY_NAME[column.name], schema_entry, column, row_index)
            for name, (schema_entry, column) in entry_and_column_by_field.items()
        }
        return row | {field.name: field.draw_value(rng, row_index) for field in undeclared_fields}

    type_by_field = {name: column.type for name, (_, column) in entry_and_column_by_field.items()} | {
        field.name: field.type for field in undeclared_fields
    }
    rows_per_file = 0 if rng.draw_boolean(0.015) else rng.randint(8, 28) // file_count + 1
    return SourceTable(
        type_by_field,
        [
            [draw_row(file_index * rows_per_file + index) for index in range(rows_per_file)]
            for file_index in range(file_count)
        ],
    )


def _sort_by_correlation_key(config: YamlConfig, table: SourceTable) -> None:
    """Related rows are usually adjacent in an export."""
    field_name_by_column = {
        schema_entry["name"]: schema_entry.get("source_name", schema_entry["name"]) for schema_entry in config["schema"]
    }
    key_field_names = [field_name_by_column[name] for name in config["correlation_key"]]
    for rows in table.rows_by_file:
        rows.sort(key=lambda row: [(row[key] is None, row[key] or "") for key in key_field_names])
