"""The graph, lineage and call hierarchy."""

import pytest
from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcInvalidParams

from tests.support.cursor_fixture import PIPELINE_FILE, build_orders_pipeline
from tests.support.preview import PREVIEW_FILES, find_cursor_position, start_editor_with_preview, wait_for_preview

TAX_COMPOSITION = """\
_compose:
  name: tax
  inputs:
    rows: { schema: [{ name: price, type: float }] }
  outputs: { taxed: add_tax }
nodes:
  - type: transform
    name: add_tax
    input: rows
    config: { cxl: emit gross = price * 1.2 }
"""
DIAMOND_PIPELINE = build_orders_pipeline("""
    - { type: composition, name: taxed, input: orders, use: tax.comp.yaml, inputs: { rows: orders } }
    - type: aggregate
      name: totals
      input: taxed
      config:
        group_by: [status]
        cxl: emit total = sum(gross)
    - type: combine
      name: shares
      input: { one: taxed, all: totals }
      config:
        where: one.status == all.status
        propagate_ck: driver
        cxl: |
          let whole = all.total
          emit status = one.status
          emit share = 100 / whole
    - type: sink
      name: report
      input: shares
      config: { name: report, type: csv, path: report.csv, mapping: [{ percent: share }], exclude: [status] }
""")
DIAMOND_FILES = PREVIEW_FILES | {PIPELINE_FILE: DIAMOND_PIPELINE, "tax.comp.yaml": TAX_COMPOSITION}


def get_qualified_columns(lineage_entries):
    return [f"{entry['node']}.{entry['column']}" for entry in lineage_entries]


async def test_the_graph_has_counts_errors_and_branches(tmp_path):
    async with start_editor_with_preview(tmp_path) as editor:
        await wait_for_preview(editor)
        graph = await editor.execute_command("clinker.graph")
        assert [(edge["from"], edge["to"], edge["port"], edge["rows"]) for edge in graph["edges"]] == [
            ("orders", "shape", None, 6),
            ("shape", "by_size", None, 3),
            ("by_size", "large", "large", 2),
            ("by_size", "small", "small", 1),
        ]
        transform_node = graph["nodes"][1]
        assert (transform_node["type"], transform_node["flow"], transform_node["failed"]) == (
            "transform",
            "6 in, 3 out, 1 failed",
            1,
        )
        assert transform_node["columns"][-1] == {"name": "bulk", "type": "string?"}

        editor.replace("input: shape", "input: shapes")
        graph = await editor.execute_command("clinker.graph")
        assert {node["name"]: node["errors"] for node in graph["nodes"] if node["errors"]} == {"by_size": 1}
        assert len(graph["edges"]) == 3


async def test_lineage_goes_through_compositions_aggregates_joins_and_mappings(tmp_path):
    async with start_editor_with_preview(tmp_path, DIAMOND_FILES) as editor:
        assert await editor.get_underlined_texts() == []
        lineage = await editor.execute_command("clinker.lineage", node="totals", column="total")
        assert get_qualified_columns(lineage["upstream"]) == ["orders.price", "taxed.add_tax.gross", "taxed.gross"]
        assert get_qualified_columns(lineage["downstream"]) == ["shares.share", "report.percent"]
        assert lineage["upstream"][1]["uri"] == editor.get_uri("tax.comp.yaml")

        lineage = await editor.execute_command("clinker.lineage", node="shares", column="status")
        assert get_qualified_columns(lineage["upstream"]) == ["orders.status", "taxed.add_tax.status", "taxed.status"]
        assert lineage["downstream"] == []

        cursor = find_cursor_position(editor, "sum(gr$0oss)")
        lineage = await editor.execute_command(
            "clinker.lineage", position={"line": cursor.line, "character": cursor.character}
        )
        assert get_qualified_columns([lineage["origin"]]) == ["taxed.gross"]
        with pytest.raises(JsonRpcInvalidParams, match="has an output column `price`"):
            await editor.execute_command("clinker.lineage", node="totals", column="price")

        assert (await wait_for_preview(editor))["taxed"] == "6 in, 6 out"
        table = await editor.execute_command("clinker.preview", node="taxed", limit=1)
        assert dict(zip((column["name"] for column in table["columns"]), table["rows"][0], strict=True))["gross"] == 3


async def test_the_call_hierarchy_walks_upstream_and_downstream(tmp_path):
    async with start_editor_with_preview(tmp_path, DIAMOND_FILES, enabled=False) as editor:
        client = editor.client
        params = lsp.CallHierarchyPrepareParams(editor.get_document_id(), find_cursor_position(editor, "one: ta$0xed"))
        [taxed_item] = await client.text_document_prepare_call_hierarchy_async(params)
        outgoing_calls = await client.call_hierarchy_outgoing_calls_async(
            lsp.CallHierarchyOutgoingCallsParams(taxed_item)
        )
        assert [call.to.name for call in outgoing_calls] == ["totals", "shares"]
        incoming_calls = await client.call_hierarchy_incoming_calls_async(
            lsp.CallHierarchyIncomingCallsParams(outgoing_calls[1].to)
        )
        assert [editor.get_range_text(call.from_.selection_range) for call in incoming_calls] == ["taxed", "totals"]
