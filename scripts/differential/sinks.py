"""Random sink nodes."""

from scripts.differential.model import (
    DATE_TYPES,
    ELEMENT_TYPE_BY_ARRAY,
    NUMBER_TYPES,
    Column,
    DataType,
    GeneratorRandom,
    NodeOutput,
    PipelineDraft,
    YamlConfig,
    draw_sort_fields,
)
from scripts.differential.sources import EXTENSION_BY_FORMAT


def add_sink(draft: PipelineDraft, node_output: NodeOutput) -> None:
    rng = draft.rng
    accepts_fixed_width = node_output.scalar_columns and not node_output.has_multi_value_columns
    file_format = rng.draw_weighted({"csv": 9, "json": 6, "xml": 3, "fixed_width": 2 if accepts_fixed_width else 0})
    if all(column.is_nested for column in node_output.columns):
        file_format = "json"
    name = draft.add_node("sink", input=node_output.input_reference)
    options = _draw_format_options(rng, file_format)
    extension = "ndjson" if options.get("format") == "ndjson" else EXTENSION_BY_FORMAT[file_format]
    config: YamlConfig = {"name": name, "type": file_format, "path": f"out/{name}.{extension}"}
    if options:
        config["options"] = options
    if file_format == "fixed_width":
        config |= _draw_fixed_width_layout(rng, node_output)
    else:
        config |= _draw_projection(rng, node_output, file_format)
    if file_format == "csv":
        config |= rng.draw_options(include_header=(0.06, [False]))
    elif file_format != "fixed_width":
        config |= rng.draw_options(preserve_nulls=(0.4, [True, False]))
    if node_output.correlation_keys and file_format in ("csv", "json"):
        config |= rng.draw_options(include_correlation_keys=(0.15, [True]))
    if node_output.scalar_columns and rng.draw_boolean(0.2):
        config["sort_order"] = draw_sort_fields(rng, node_output.scalar_columns, ["first", "last", "drop"])
    if node_output.has_deterministic_order and rng.draw_boolean(0.06):
        config["split"] = rng.choice([{"max_records": 4}, {"max_records": 10}, {"max_bytes": 300}])
        key_names = [column.name for column in node_output.columns if column.is_low_cardinality]
        if key_names and not config.keys() & {"mapping", "exclude", "include_unmapped"}:
            config["split"] |= rng.draw_options(group_key=(0.4, key_names))
        config["split"] |= rng.draw_options(repeat_header=(0.2, [False]), naming=(0.2, ["{stem}-{seq:02}.{ext}"]))
    draft.nodes[-1]["config"] = config


def _draw_format_options(rng: GeneratorRandom, file_format: str) -> YamlConfig:
    match file_format:
        case "csv":
            return rng.draw_options(delimiter=(0.2, [";", "\t", "|"]), encoding=(0.05, ["utf-8", "iso-8859-1"]))
        case "json":
            return rng.draw_options(format=(0.6, ["array", "ndjson"]), pretty=(0.15, [True]))
        case "xml":
            return rng.draw_options(root_element=(0.3, ["rows"]), record_element=(0.3, ["row"]))
        case _:
            return rng.draw_options(line_separator=(0.3, ["lf", "cr_lf", "none"]))


def _draw_projection(rng: GeneratorRandom, node_output: NodeOutput, file_format: str) -> YamlConfig:
    """Chooses the columns to write. A flat format mostly excludes or declares the nested ones, as a user would."""
    excluded_names, schema_entries, join_value_entries = [], [], []
    for column in node_output.columns:
        if column.type is DataType.DECIMAL and rng.draw_boolean(0.1):
            schema_entries.append({"name": column.name, "type": "decimal", "scale": rng.randint(0, 3)})
        elif not column.is_nested or file_format == "json":
            excluded_names += [column.name] if column is not node_output.columns[0] and rng.draw_boolean(0.03) else []
        elif column.type in ELEMENT_TYPE_BY_ARRAY and rng.draw_boolean(0.8):
            if not column.has_declared_type:
                schema_entries.append({"name": column.name, "type": column.schema_type, "multiple": True})
            if rng.draw_boolean(0.3):
                csv_options = {"delimiter": (0.5, ["|"]), "on_conflict": (0.7, ["error", "escape", "encode_json"])}
                xml_options = {"repeat_as": (0.7, ["entry"]), "wrap_in": (0.5, [f"{column.name}_list"])}
                join_value_entries.append(
                    {"field": column.name, **rng.draw_options(**(csv_options if file_format == "csv" else xml_options))}
                )
        elif rng.draw_boolean(0.95):
            excluded_names.append(column.name)
    config: YamlConfig = {"exclude": excluded_names, "schema": schema_entries, "join_values": join_value_entries}
    included_names = [column.name for column in node_output.scalar_columns if column.name not in excluded_names]
    if included_names and rng.draw_boolean(0.15):
        config["mapping"] = [
            {name.title(): name} if rng.draw_boolean(0.4) else name for name in rng.draw_subset(included_names, 1, 4)
        ]
    return {key: value for key, value in config.items() if value} | rng.draw_options(include_unmapped=(0.2, [False]))


def _draw_fixed_width_layout(rng: GeneratorRandom, node_output: NodeOutput) -> YamlConfig:
    columns = rng.draw_subset(node_output.scalar_columns, 2, 6)
    return {
        "mapping": [column.name for column in columns],
        "include_unmapped": False,
        "schema": [_draw_fixed_width_column(rng, column) for column in columns],
    }


def _draw_fixed_width_column(rng: GeneratorRandom, column: Column) -> YamlConfig:
    schema_entry: YamlConfig = {
        "name": column.name,
        "type": column.type.value,
        "width": 32 if column.type in NUMBER_TYPES else 20,
    }
    if column.type is DataType.STRING and rng.draw_boolean(0.4):
        schema_entry |= {"width": 6, "truncation": rng.draw_weighted({"warn": 5, "silent": 5, "error": 1})}
    if column.type in DATE_TYPES:
        schema_entry |= rng.draw_options(format=(0.05, ["%d.%m.%Y"]))
    return schema_entry | rng.draw_options(justify=(0.25, ["left", "right"]), pad=(0.15, ["0", "_"]))
