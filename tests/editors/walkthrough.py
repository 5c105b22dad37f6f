"""The input and expected result of each editor's walkthrough, from one CSV file to a tested pipeline with a channel."""

import csv
import re
import subprocess
import sys

from tests.support.cursor_fixture import write_files

IRREGULAR_CSV = """\
\ufeffOrder ID,Customer Name,quantity,unit price,Order Date
A-001,Amara Okafor,12,"1,234.50",25/03/2026
A-002,Eero Mäkelä,4,NA,26/03/2026
A-003,"Chen, Yu",1,(20.00),02/04/2026
""".replace("\n", "\r\n")
EMIT_IS_BULK_STATEMENT = "emit is_bulk = quantity >= 10"
CHANNEL_VALUES_PATTERN = re.compile(r"\$vars.quantity_limit\s│\s10\s+│\s3")


def write_data_file(directory):
    write_files(directory, {"shop/orders.csv": IRREGULAR_CSV})
    return directory / "shop/orders.csv"


def check_finished_project(directory):
    """The output has the channel's values, and the saved files pass without an editor."""
    with (directory / "output/orders.csv").open(encoding="utf-8", newline="") as file:
        rows = [(row["unit_price"], row["order_date"], row["is_bulk"]) for row in csv.DictReader(file)]
    assert rows == [("1234.50", "2026-03-25", "true"), ("", "2026-03-26", "true"), ("-20.00", "2026-04-02", "false")]
    for arguments in (["check", "--strict"], ["test"], ["run", "orders.yaml", "--dry-run", "--channel", "acme"]):
        process = subprocess.run(
            [sys.executable, "-m", "clinker_engine", *arguments], cwd=directory, capture_output=True, text=True
        )
        assert process.returncode == 0, process.stdout + process.stderr
