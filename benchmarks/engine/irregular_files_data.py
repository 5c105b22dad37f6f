"""Generates one input of `irregular_files`: `python -m benchmarks.engine.irregular_files_data NAME ROWS DIRECTORY`."""

import csv
import json
import sys
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from random import Random

import polars as pl

from benchmarks.engine.data import (
    FAMILY_NAMES,
    REGIONS,
    generate_orders_with_float_amount,
    generate_xml_elements,
)
from benchmarks.engine.irregular_files import ROWS_PER_SMALL_FILE

type JsonObject = dict[str, object]

EVENT_TYPE_COUNT = 16
OPTIONAL_KEY_COUNT = 200
OPTIONAL_ELEMENT_COUNT = 20
_VALUE_GENERATORS: list[Callable[[Random], object]] = [
    lambda random_source: random_source.randrange(100_000),
    lambda random_source: f"{random_source.choice(FAMILY_NAMES)}-{random_source.randrange(1000)}",
    lambda random_source: random_source.randrange(1, 100_000) / 100,
    lambda random_source: random_source.random() < 0.5,
    lambda random_source: {"region": random_source.choice(REGIONS), "zone": random_source.choice([1, 2, 3, None])},
    lambda random_source: random_source.sample(REGIONS, random_source.randrange(3)),
]
_SCALAR_GENERATOR_COUNT = 4


def generate_event(random_source: Random, row_index: int) -> JsonObject:
    """Each event type has three to six keys of its own, which include objects, arrays and nulls."""
    event_type = random_source.randrange(EVENT_TYPE_COUNT)
    record: JsonObject = {
        "time": (datetime(2026, 1, 1) + timedelta(seconds=row_index)).isoformat(),
        "level": random_source.choice(["debug", "info", "info", "warning", "error"]),
        "event": f"type_{event_type}",
    }
    for key_index in range(3 + event_type % 4):
        generate_value = _VALUE_GENERATORS[(event_type + key_index) % len(_VALUE_GENERATORS)]
        record[f"field_{event_type}_{key_index}"] = generate_value(random_source)
    return record


def generate_record_with_optional_keys(random_source: Random, row_index: int) -> JsonObject:
    key_indexes = random_source.sample(range(OPTIONAL_KEY_COUNT), 4)
    return {"id": row_index} | {
        f"key_{key_index}": _VALUE_GENERATORS[key_index % _SCALAR_GENERATOR_COUNT](random_source)
        for key_index in key_indexes
    }


def generate_ratings_record(random_source: Random, row_index: int) -> JsonObject:
    return {
        "id": row_index,
        "ratings": {f"user_{random_source.randrange(10**7)}": random_source.randint(1, 5) for _ in range(3)},
    }


def generate_product_element(random_source: Random, row_index: int) -> str:
    """Each optional element is in 40% of the products, so few products have the same elements."""
    optional_elements_xml = "".join(
        f"<attribute_{number}>{_VALUE_GENERATORS[number % 2](random_source)}</attribute_{number}>"
        for number in range(OPTIONAL_ELEMENT_COUNT)
        if random_source.random() < 0.4
    )
    supplier_element = f'<supplier code="S{row_index % 97}"><region>{random_source.choice(REGIONS)}</region></supplier>'
    title_element = f"<title>{random_source.choice(FAMILY_NAMES)} &amp; Co</title>"
    optional_elements_xml += supplier_element if random_source.random() < 0.5 else ""
    return f'<product id="{row_index}">{title_element}{optional_elements_xml}</product>\n'


def write_ndjson(generate_record: Callable[[Random, int], JsonObject], path: Path, row_count: int) -> None:
    random_source = Random(0)
    with path.open("w") as file:
        file.writelines(f"{json.dumps(generate_record(random_source, index))}\n" for index in range(row_count))


def write_product_catalog(path: Path, row_count: int) -> None:
    random_source = Random(0)
    with path.open("w") as file:
        file.write("<catalog>\n")
        file.writelines(generate_product_element(random_source, index) for index in range(row_count))
        file.write("</catalog>\n")


def generate_ids(row_count: int) -> pl.DataFrame:
    return pl.select(id=pl.int_range(row_count))


def write_json_array(path: Path, row_count: int) -> None:
    generate_orders_with_float_amount(generate_ids(row_count), row_count).write_json(path)


def write_latin_1_csv(path: Path, row_count: int) -> None:
    text = generate_orders_with_float_amount(generate_ids(row_count), row_count).write_csv()
    path.write_text(text.replace("Moreau", "Müller").replace("Reyes", "Muñoz"), "iso-8859-1")


def write_exported_csv(path: Path, row_count: int) -> None:
    """As an application exports it: CRLF, quoted notes that are often empty, and timestamps with an offset."""
    random_source = Random(0)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "time", "is_paid", "price", "note"])
        for row_index in range(row_count):
            time = datetime(2026, 1, 1) + timedelta(milliseconds=random_source.randrange(10**10))
            time_text = time.isoformat(timespec="milliseconds") + random_source.choice(["Z", "+02:00"])
            price_text = f"{random_source.random() * 500:.2f}"
            note = ", ".join(random_source.sample(REGIONS, random_source.randrange(4)))
            writer.writerow([row_index, time_text, random_source.choice(["true", "false"]), price_text, note])


def write_small_files(directory: Path, row_count: int) -> None:
    """The suffix of `directory` is the format of its files."""
    suffix = directory.suffix
    orders = (generate_xml_elements if suffix == ".xml" else generate_orders_with_float_amount)(
        generate_ids(row_count), row_count
    )
    directory.mkdir()
    for file_index, rows in enumerate(orders.iter_slices(ROWS_PER_SMALL_FILE)):
        if suffix == ".xml":
            text = f"<orders>\n{'\n'.join(rows.to_series())}\n</orders>\n"
        else:
            text = rows.write_json() if suffix == ".json" else rows.write_csv()
        (directory / f"{file_index:06}{suffix}").write_text(text)


WRITER_BY_INPUT_NAME: dict[str, Callable[[Path, int], None]] = {
    "log.ndjson": partial(write_ndjson, generate_event),
    "optional.ndjson": partial(write_ndjson, generate_record_with_optional_keys),
    "ratings.ndjson": partial(write_ndjson, generate_ratings_record),
    "catalog.xml": write_product_catalog,
    "orders.json": write_json_array,
    "export.csv": write_exported_csv,
    "latin-1.csv": write_latin_1_csv,
    **dict.fromkeys(("parts.csv", "parts.json", "parts.xml"), write_small_files),
}

if __name__ == "__main__":
    WRITER_BY_INPUT_NAME[sys.argv[1]](Path(sys.argv[3], sys.argv[1]), int(sys.argv[2]))
