"""Valid pipelines of any size for the benchmarks of the front end."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

CSV_TEXT = "id,status,region,price,quantity,ordered\n1,open,north,9.5,2,2026-01-05\n"
TRANSFORM_FORMULA_PREFIX = "price * quantity + "
"""Occurs in each transform of `build_pipeline`, on a line that ends with a digit."""
_TYPE_BY_COLUMN = {
    "id": "int",
    "status": "string",
    "region": "string",
    "price": "float",
    "quantity": "int",
    "ordered": "date",
}


def build_pipeline(line_count: int) -> str:
    """Transforms in a chain, with a route, an aggregate and a sink branching off after every fourth."""
    text, input_name = _build_header_and_source(), "orders"
    for step_number in count(1):
        if text.count("\n") + 10 >= line_count:
            break
        text += _build_transform(f"step_{step_number}", input_name, _build_statements(step_number))
        input_name = f"step_{step_number}"
        if step_number % 4 == 0:
            text += _build_route_aggregate_and_sink(step_number, input_name)
            input_name = f"split_{step_number}.rest"
    return text + _build_sink("result", input_name)


def build_transform_chain(node_count: int) -> str:
    """Each node's column takes its type from the source's `price`."""
    transform_texts = (
        _build_transform(f"step_{number}", f"step_{number - 1}" if number else "orders", ["emit price = price * 2"])
        for number in range(node_count)
    )
    return _build_header_and_source() + "".join(transform_texts) + _build_sink("result", f"step_{node_count - 1}")


def build_huge_node_pipeline(statement_count: int) -> str:
    statements = [f"emit value_{number} = price * {number} + status.length()" for number in range(statement_count)]
    return (
        _build_header_and_source() + _build_transform("step_1", "orders", statements) + _build_sink("result", "step_1")
    )


def build_wide_pipeline(column_count: int) -> str:
    """The same steps as in a pipeline of 500 lines."""
    extra_columns_yaml = "".join(
        f"        - {{ name: column_{number}, type: string }}\n"
        for number in range(column_count - len(_TYPE_BY_COLUMN))
    )
    return build_pipeline(500).replace("      schema:\n", "      schema:\n" + extra_columns_yaml)


def write_pipeline(directory: Path, text: str, file_stem: str = "pipeline") -> Path:
    """Write the pipeline, and its data file in the same directory."""
    directory.mkdir(exist_ok=True)
    (directory / "orders.csv").write_text(CSV_TEXT)
    (path := directory / f"{file_stem}.yaml").write_text(text)
    return path


def write_workspace(root: Path, file_count: int) -> None:
    text = build_pipeline(100)
    for number in range(file_count):
        write_pipeline(root / f"team_{number // 20}", text.replace("step_", f"step{number}_"), f"pipeline_{number}")


def write_channels(root: Path, channel_count: int) -> None:
    """A catalog for `pipeline.yaml`, a group, and channels that override `$vars.limit`. One in ten changes a node."""
    catalog_lines = ["[catalog.pipelines]", 'benchmark = "pipeline.yaml"', "[catalog.channels]"]
    for number in range(channel_count):
        channel_name = f"tenant_{number}"
        catalog_lines.append(f'{channel_name} = "channels/{channel_name}"')
        (directory := root / "channels" / channel_name).mkdir(parents=True)
        manifest_text = f"channel:\n  name: {channel_name}\n  targets: [benchmark]\nlabels:\n  tier: {number % 3}\n"
        overlay_text = (
            f"channel:\n  target: benchmark\nvars:\n  static:\n    limit: {{ type: int, default: {number} }}\n"
        )
        if number % 10 == 0:
            overlay_text += (
                "overrides:\n  - op: set\n    target: step_1\n    field: config.cxl\n    value: emit band = region\n"
            )
        (directory / "channel.cfg.yaml").write_text(manifest_text)
        (directory / "benchmark.yaml").write_text(overlay_text)
    (root / "clinker.toml").write_text("\n".join(catalog_lines) + "\n")
    (root / "group").mkdir()
    group_text = "group:\n  name: premium\n  targets:\n    pipelines: [benchmark]\n  match: tier == 2\n"
    (root / "group" / "premium.group.yaml").write_text(
        group_text + "vars:\n  static:\n    limit: { type: int, default: 5 }\n"
    )


def _build_header_and_source() -> str:
    schema_text = "".join(
        f"        - {{ name: {name}, type: {type_name} }}\n" for name, type_name in _TYPE_BY_COLUMN.items()
    )
    return f"""\
pipeline:
  name: benchmark
  vars:
    limit: {{ type: int, default: 100 }}
nodes:
  - type: source
    name: orders
    config:
      name: orders
      type: csv
      path: orders.csv
      schema:
{schema_text}"""


def _build_statements(step_number: int) -> Iterator[str]:
    yield f'filter status != "void" and quantity > {-step_number}'
    yield f"let total = {TRANSFORM_FORMULA_PREFIX}{step_number}"
    yield f'emit band_{step_number % 7} = if total > $vars.limit then "high" else region.upper()'
    yield f"emit amount_{step_number % 11} = total.round_to(2)"


def _build_transform(name: str, input_name: str, statements: Iterator[str] | list[str]) -> str:
    cxl_text = "".join(f"        {statement}\n" for statement in statements)
    return f"  - type: transform\n    name: {name}\n    input: {input_name}\n    config:\n      cxl: |\n{cxl_text}"


def _build_route_aggregate_and_sink(step_number: int, input_name: str) -> str:
    nodes_text = f"""\
  - type: route
    name: split_{step_number}
    input: {input_name}
    config:
      conditions:
        large: 'price > {step_number} and region == "north"'
      default: rest
  - type: aggregate
    name: totals_{step_number}
    input: split_{step_number}.large
    config:
      group_by: [region]
      cxl: |
        emit orders = count(*)
        emit revenue = sum(price * quantity)
"""
    return nodes_text + _build_sink(f"report_{step_number}", f"totals_{step_number}")


def _build_sink(name: str, input_name: str) -> str:
    config_text = f"      name: {name}\n      type: csv\n      path: output/{name}.csv\n"
    return f"  - type: sink\n    name: {name}\n    input: {input_name}\n    config:\n{config_text}"
