"""Workloads whose records differ from each other, that have thousands of files, or that use a less common format."""

from benchmarks.engine.workloads import (
    FIXED_WIDTH_BY_COLUMN,
    IRREGULAR_INPUT_GOAL,
    ORDER_COLUMN_TYPES,
    ORDERS_SOURCE,
    NodeDefinition,
    Workload,
    build_node,
    build_sink,
    build_source,
)

ROWS_PER_SMALL_FILE = 8
_ROW_COUNT = 200_000
_SMALL_FILE_COUNT = 3_000
_NDJSON_OPTIONS = {"format": "ndjson"}
_ORDER_XML_OPTIONS = {"record_path": "orders/order"}
_PRODUCT_XML_OPTIONS = {"record_path": "catalog/product"}
_PRODUCT_COLUMN_TYPES = {"@id": "int", "title": "string"}
_EVENT_COLUMN_TYPES = {"time": "date_time", "level": "string", "event": "string"}
_EXPORT_COLUMN_TYPES = {"id": "int", "time": "date_time", "is_paid": "bool", "price": "decimal", "note": "string"}
_FIXED_WIDTH_SCHEMA = [
    {"name": name, "type": type_name, "width": FIXED_WIDTH_BY_COLUMN[name]}
    for name, type_name in ORDER_COLUMN_TYPES.items()
]


def _build_workload(*nodes: NodeDefinition, generator_module: str = "irregular_files_data") -> Workload:
    return Workload(
        list(nodes),
        IRREGULAR_INPUT_GOAL,
        compares_row_order=True,
        row_count=_ROW_COUNT,
        generator_module=generator_module,
    )


def _build_ndjson_sink(input_name: str) -> NodeDefinition:
    return build_sink(input_name, suffix="ndjson", options=_NDJSON_OPTIONS)


def _build_small_files_workload(suffix: str, format_name: str, **options: str) -> Workload:
    directory_name = f"parts.{suffix}"
    schema = [{"name": name, "type": type_name} for name, type_name in ORDER_COLUMN_TYPES.items()]
    config = {"name": "rows", "type": format_name, "glob": f"{directory_name}/*", "schema": schema, "options": options}
    return _build_workload({"type": "source", "name": "rows", "config": config}, build_sink("rows"))._replace(
        row_count=_SMALL_FILE_COUNT * ROWS_PER_SMALL_FILE, input_path_overrides=(directory_name,)
    )


IRREGULAR_FILE_WORKLOADS = {
    "event-log": _build_workload(
        build_source("log.ndjson", _EVENT_COLUMN_TYPES, options=_NDJSON_OPTIONS),
        build_node("transform", "work", "rows", cxl='filter level != "debug"\nemit year = time.year()'),
        _build_ndjson_sink("work"),
    ),
    "optional-keys": _build_workload(
        build_source("optional.ndjson", {"id": "int"}, options=_NDJSON_OPTIONS), _build_ndjson_sink("rows")
    ),
    "id-keys": _build_workload(
        build_source("ratings.ndjson", {"id": "int"}, options=_NDJSON_OPTIONS), _build_ndjson_sink("rows")
    ),
    "optional-elements": _build_workload(
        build_source("catalog.xml", _PRODUCT_COLUMN_TYPES, options=_PRODUCT_XML_OPTIONS), _build_ndjson_sink("rows")
    ),
    "small-csv-files": _build_small_files_workload("csv", "csv"),
    "split-files": _build_workload(
        ORDERS_SOURCE, build_sink("rows", split={"max_records": 100}), generator_module="data"
    ),
}

OTHER_FORMAT_WORKLOADS = {
    "json-array": _build_workload(
        build_source("orders.json"), build_sink("rows", suffix="json", options={"pretty": True})
    ),
    "optional-keys-to-csv": _build_workload(
        build_source("optional.ndjson", {"id": "int"}, options=_NDJSON_OPTIONS), build_sink("rows")
    ),
    "xml-sink": _build_workload(ORDERS_SOURCE, build_sink("rows", suffix="xml"), generator_module="data"),
    "fixed-width-sink": _build_workload(
        ORDERS_SOURCE, build_sink("rows", suffix="txt", schema=_FIXED_WIDTH_SCHEMA), generator_module="data"
    ),
    "exported-csv": _build_workload(build_source("export.csv", _EXPORT_COLUMN_TYPES), build_sink("rows"))._replace(
        row_count=1_000_000
    ),
    "latin-1": _build_workload(
        build_source("latin-1.csv", options={"encoding": "iso-8859-1"}),
        build_sink("rows", options={"encoding": "iso-8859-1"}),
    ),
    "small-json-files": _build_small_files_workload("json", "json"),
    "small-xml-files": _build_small_files_workload("xml", "xml", **_ORDER_XML_OPTIONS),
}
