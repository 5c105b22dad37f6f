"""Generates one input file: `python -m benchmarks.engine.edi_and_multi_record_data NAME ROWS DIRECTORY`.

A message has 10 rows on average: three that start it, and 2 to 12 line items.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import polars as pl

from benchmarks.engine.data import ID_EXPRESSION, generate_integers, generate_orders
from benchmarks.engine.edi_and_multi_record import RECORD_LAYOUT_BY_TAG, X12_GROUP_HEADER_ELEMENTS

MESSAGES_PER_CHUNK = 25_000
ROWS_PER_MESSAGE = 10
LINE_ITEM_COUNT_EXPRESSION = generate_integers(11, 30) + 2
ORDER_DATE_TEXT_EXPRESSION = pl.col("ordered").dt.to_string("%Y%m%d")
ISA_SEGMENT = (
    "ISA*00*          *00*          *ZZ*BUYER          *ZZ*SELLER         *260312*0915*U*00401*000000901*0*P*:~\n"
)


class MessageTemplate(NamedTuple):
    message_header: pl.Expr
    line_item: pl.Expr
    message_trailer: pl.Expr = pl.lit("")
    file_header: str = ""
    format_file_trailer: Callable[[int, int], str] = lambda message_count, line_item_count: ""


def format_csv_record(tag: str, **override_by_column: pl.Expr) -> pl.Expr:
    return pl.concat_str(
        pl.lit(tag), *(override_by_column.get(name, name) for name in RECORD_LAYOUT_BY_TAG[tag][1]), separator=","
    )


def format_fixed_width_record(tag: str) -> pl.Expr:
    fields = RECORD_LAYOUT_BY_TAG[tag][1].items()
    return pl.concat_str(pl.lit(tag), *(pl.col(name).cast(pl.String).str.pad_end(width) for name, (_, width) in fields))


OCCASIONALLY_QUOTED_NAME_EXPRESSION = (
    pl.when(ID_EXPRESSION % 50 == 0).then(pl.format('"{}, Jr"', "name")).otherwise("name")
)
MESSAGE_TEMPLATE_BY_FILE_NAME = {
    "orders.x12": MessageTemplate(
        pl.format(
            "ST*850*{}~\nBEG*00*SA*PO{}**{}~\nN1*ST*{}*92*{}~\n",
            ID_EXPRESSION + 1000,
            ID_EXPRESSION,
            ORDER_DATE_TEXT_EXPRESSION,
            "name",
            "customer_id",
        ),
        pl.format("PO1*{}*{}*EA*{}**VP*{}~\n", "line_number", "quantity", "amount", "sku"),
        pl.format("SE*{}*{}~\n", LINE_ITEM_COUNT_EXPRESSION + 4, ID_EXPRESSION + 1000),
        f"{ISA_SEGMENT}GS*{'*'.join(X12_GROUP_HEADER_ELEMENTS)}~\n",
        lambda message_count, _: f"GE*{message_count}*1~\nIEA*1*000000901~\n",
    ),
    "orders.edi": MessageTemplate(
        pl.format(
            "UNH+{}+ORDERS:D:96A:UN'\nBGM+220+PO{}+9'\nNAD+BY+{}::92++{}'\n",
            *(ID_EXPRESSION + 1, ID_EXPRESSION, "customer_id", pl.col("name").str.replace("Okafor", "O?'Neill")),
        ),
        pl.format("LIN+{}++{}:SA+{}+{}'\n", "line_number", "sku", "quantity", "amount"),
        pl.format("UNT+{}+{}'\n", LINE_ITEM_COUNT_EXPRESSION + 4, ID_EXPRESSION + 1),
        "UNB+UNOC:3+BUYER+SELLER+260312:0915+901'\n",
        lambda message_count, _: f"UNZ+{message_count}+901'\n",
    ),
    "results.hl7": MessageTemplate(
        pl.format(
            "MSH|^~\\&|LAB|{}|EHR|WARD|{}||ORU^R01|M{}|P|2.5\rPID|1||{}^^^MR||{}||19800101\rOBR|1|{}||PANEL\r",
            *(
                "region",
                ORDER_DATE_TEXT_EXPRESSION,
                ID_EXPRESSION,
                "customer_id",
                pl.col("name").str.replace(" ", "^"),
                ID_EXPRESSION,
            ),
        ),
        pl.format("OBX|{}|NM|{}^Assay^L||{}|mg/dL|{}-900|N|||F\r", "line_number", "sku", "amount", "quantity"),
    ),
    "records.txt": MessageTemplate(
        format_fixed_width_record("O") + "\n",
        format_fixed_width_record("L") + "\n",
        file_header="HB0000901\n",
        format_file_trailer=lambda message_count, line_item_count: f"T{message_count + line_item_count:9}\n",
    ),
    "records.csv": MessageTemplate(
        format_csv_record("O", name=OCCASIONALLY_QUOTED_NAME_EXPRESSION) + "\n",
        format_csv_record("L") + "\n",
        file_header="H,B0000901\n",
        format_file_trailer=lambda message_count, line_item_count: f"T,{message_count + line_item_count}\n",
    ),
}


def write_input_file(path: Path, row_count: int) -> None:
    template = MESSAGE_TEMPLATE_BY_FILE_NAME[path.name]
    # An order of a multi-record file has one record before its lines, not three.
    message_count = row_count // (ROWS_PER_MESSAGE - 2 * path.name.startswith("records"))
    line_item_count = 0
    with path.open("wb", buffering=0) as file:
        file.write(template.file_header.encode())
        for first_id in range(0, message_count, MESSAGES_PER_CHUNK):
            ids = pl.select(id=pl.int_range(first_id, min(first_id + MESSAGES_PER_CHUNK, message_count)))
            line_number = pl.col("line_number")
            line_items = (
                generate_orders(ids, row_count)
                .with_columns(line_number=pl.int_ranges(1, LINE_ITEM_COUNT_EXPRESSION + 1))
                .explode("line_number")
                .with_columns(
                    sku=pl.format("S{}", (ID_EXPRESSION * 7 + line_number * 131) % 50_000),
                    quantity=(ID_EXPRESSION + line_number) % 40 + 1,
                )
            )
            chunk_text_frame = line_items.select(
                pl.concat_str(
                    pl.when(line_number == 1).then(template.message_header),
                    template.line_item,
                    pl.when(line_number == LINE_ITEM_COUNT_EXPRESSION).then(template.message_trailer),
                    ignore_nulls=True,
                ).str.join("")
            )
            file.write(chunk_text_frame.item().encode())
            line_item_count += line_items.height
        file.write(template.format_file_trailer(message_count, line_item_count).encode())


if __name__ == "__main__":
    write_input_file(Path(sys.argv[3], sys.argv[1]), int(sys.argv[2]))
