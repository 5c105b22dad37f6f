"""A workload, and builders for its pipeline, which must be valid for both engines."""

from typing import NamedTuple

NodeDefinition = dict[str, object]

ORDER_COLUMN_TYPES = {
    "id": "int",
    "customer_id": "int",
    "name": "string",
    "email": "string",
    "region": "string",
    "status": "string",
    "amount": "float",
    "points": "int",
    "ordered": "date",
}
FIXED_WIDTH_BY_COLUMN = dict(zip(ORDER_COLUMN_TYPES, (9, 9, 18, 24, 9, 7, 7, 6, 10), strict=True))
WIDE_COLUMN_TYPES = {f"c{number}": "string" if number % 2 else "int" for number in range(50)}
_FORMAT_BY_EXTENSION = {
    "csv": "csv",
    "json": "json",
    "ndjson": "json",
    "xml": "xml",
    "txt": "fixed_width",
    "x12": "x12",
    "edi": "edifact",
    "hl7": "hl7",
}


class SpeedGoal(NamedTuple):
    """A run may take upstream's time divided by `speed_up`, plus `startup_allowance_seconds`."""

    speed_up: int
    startup_allowance_seconds: int = 0

    def is_met(self, own_seconds: float, upstream_seconds: float) -> bool:
        return own_seconds <= upstream_seconds / self.speed_up + self.startup_allowance_seconds

    def __str__(self) -> str:
        return f"{self.speed_up}x" + (
            f" + {self.startup_allowance_seconds} s" if self.startup_allowance_seconds else ""
        )


IRREGULAR_INPUT_GOAL = SpeedGoal(2, startup_allowance_seconds=1)


class Workload(NamedTuple):
    nodes: list[NodeDefinition]
    goal: SpeedGoal | None = None
    compares_row_order: bool = False
    """Whether both engines must write the rows in one order."""
    has_dead_letters: bool = False
    compares_outputs: bool = True
    """False if upstream is known to write other values, so that only the times are compared."""
    row_count: int = 2_000_000
    generator_module: str = "data"
    """`python -m benchmarks.engine.MODULE INPUT_PATH ROW_COUNT DIRECTORY` generates each of `input_paths`."""
    input_path_overrides: tuple[str, ...] = ()
    """The files or directories to generate, if they are not the sources' `path`s."""

    @property
    def input_paths(self) -> list[str]:
        configs = (node["config"] for node in self.nodes if node["type"] == "source")
        return list(self.input_path_overrides) or [config["path"] for config in configs if isinstance(config, dict)]

    def build_pipeline(self) -> dict[str, object]:
        error_handling = {"strategy": "continue", "dlq": {"path": "out/dead.csv"}} if self.has_dead_letters else {}
        return {"pipeline": {"name": "benchmark"}, "nodes": self.nodes, "error_handling": error_handling}


def build_node(node_type: str, name: str, inputs: str | dict[str, str], **config: object) -> NodeDefinition:
    return {"type": node_type, "name": name, "input": inputs, "config": config}


def build_source(
    path: str, type_by_column: dict[str, str] = ORDER_COLUMN_TYPES, name: str = "rows", **config: object
) -> NodeDefinition:
    schema = [{"name": column, "type": type_name} for column, type_name in type_by_column.items()]
    default_config = {
        "name": name,
        "type": _FORMAT_BY_EXTENSION[path.rpartition(".")[2]],
        "path": path,
        "schema": schema,
    }
    return {"type": "source", "name": name, "config": default_config | config}


def build_sink(input_name: str, name: str = "result", suffix: str = "csv", **config: object) -> NodeDefinition:
    sink_config = {"name": name, "type": _FORMAT_BY_EXTENSION[suffix], "path": f"out/{name}.{suffix}"}
    return {"type": "sink", "name": name, "input": input_name, "config": sink_config | config}


def build_single_node_pipeline(
    source: NodeDefinition, node_type: str, *statements: str, **config: object
) -> list[NodeDefinition]:
    return [source, build_node(node_type, "work", "rows", cxl="\n".join(statements), **config), build_sink("work")]


def build_join_pipeline(
    driver_source: NodeDefinition,
    lookup_source: NodeDefinition,
    join_condition: str,
    *statements: str,
    **config: object,
) -> list[NodeDefinition]:
    input_by_qualifier = {"o": "rows", "x": "other"}
    combine_node = build_node(
        "combine",
        "work",
        input_by_qualifier,
        where=join_condition,
        cxl="\n".join(statements),
        propagate_ck="driver",
        **config,
    )
    return [driver_source, lookup_source, combine_node, build_sink("work")]


ORDERS_SOURCE = build_source("orders.csv")
