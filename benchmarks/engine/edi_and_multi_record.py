"""Workloads on X12, EDIFACT, HL7 and multi-record files. A row is a segment or a record."""

from benchmarks.engine.workloads import NodeDefinition, SpeedGoal, Workload, build_node, build_sink, build_source

X12_GROUP_HEADER_ELEMENTS = ["PO", "BUYER", "SELLER", "20260312", "1415", "1", "X", "004010"]
RECORD_LAYOUT_BY_TAG = {
    "H": ("header", {"batch": ("string", 8)}),
    "O": ("order", {"id": ("int", 9), "name": ("string", 18), "region": ("string", 9), "ordered": ("date", 10)}),
    "L": ("line", {"id": ("int", 9), "sku": ("string", 6), "quantity": ("int", 3), "amount": ("float", 7)}),
    "T": ("trailer", {"row_count": ("int", 9)}),
}
"""By tag: the layout's id, and the type and width of each column."""


def _build_edi_source(path: str, header_tag: str | None = None, *header_field_names: str) -> NodeDefinition:
    config: dict[str, object] = {"schema": {"generated": {}}}
    if header_tag:
        section = {"extract": {"segment": header_tag}, "fields": dict.fromkeys(header_field_names, "string")}
        config["envelope"] = {"sections": {"head": section}}
    return build_source(path, {}, "rows", **config)


def _build_multi_record_source(path: str) -> NodeDefinition:
    is_csv, layouts = path.endswith(".csv"), []
    for tag, (layout_id, type_and_width_by_column) in RECORD_LAYOUT_BY_TAG.items():
        columns: list[dict[str, object]] = [{"name": "tag", "type": "string"}] if is_csv else []
        field_offset = len(tag)
        for name, (type_name, width) in type_and_width_by_column.items():
            columns.append(
                {"name": name, "type": type_name} | ({} if is_csv else {"start": field_offset, "width": width})
            )
            field_offset += width
        layouts.append({"id": layout_id, "tag": tag, "columns": columns})
    return build_source(
        path,
        schema={
            "discriminator": {"field": "tag"} if is_csv else {"start": 0, "width": 1},
            "records": layouts,
            "structure": [{"record": "trailer", "count": "row_count"}],
        },
        envelope={"sections": {"head": {"extract": {"record_type": "H"}, "fields": {"batch": "string"}}}},
        **({"options": {"has_header": False}} if is_csv else {}),
    )


def _create_workload(*nodes: NodeDefinition) -> Workload:
    return Workload(list(nodes), SpeedGoal(4), compares_row_order=True, generator_module="edi_and_multi_record_data")


def _create_csv_sink_workload(source: NodeDefinition, cxl: str) -> Workload:
    """Every row is written to CSV, with one `$doc` value."""
    return _create_workload(source, build_node("transform", "work", "rows", cxl=cxl), build_sink("work"))


_X12_SOURCE = _build_edi_source("orders.x12", "ISA", "e13")

EDI_AND_MULTI_RECORD_WORKLOADS = {
    "x12": _create_csv_sink_workload(_X12_SOURCE, "emit interchange = $doc.head.e13"),
    "edifact": _create_csv_sink_workload(
        _build_edi_source("orders.edi", "UNB", "e05"), "emit interchange = $doc.head.e05"
    ),
    "hl7": _create_csv_sink_workload(_build_edi_source("results.hl7"), "emit sent = $doc.transaction_set.f06"),
    "multi-record": _create_csv_sink_workload(_build_multi_record_source("records.txt"), "emit file = $doc.head.batch"),
    "multi-record-csv": _create_csv_sink_workload(
        _build_multi_record_source("records.csv"), "emit file = $doc.head.batch"
    ),
    "x12-to-x12": _create_workload(
        _X12_SOURCE,
        build_sink(
            "rows", suffix="x12", options={"interchange_from_doc": "head", "group_header": X12_GROUP_HEADER_ELEMENTS}
        ),
    ),
}
