"""The generator's model of columns and node outputs, and the pipeline under construction."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

type YamlConfig = dict[str, Any]


class DataType(StrEnum):
    """The run-time type of a value. The scalar members have the spelling of a schema."""

    STRING = "string"
    INT = "int"
    FLOAT = "float"
    DECIMAL = "decimal"
    BOOL = "bool"
    DATE = "date"
    DATE_TIME = "date_time"
    STRING_ARRAY = "string_array"
    INT_ARRAY = "int_array"
    MAP = "map"
    MAP_ARRAY = "map_array"
    OPAQUE_ARRAY = "opaque_array"
    OPAQUE = "opaque"
    """A scalar whose static type the generator does not track. It is written, but never read by CXL."""


NUMBER_TYPES = (DataType.INT, DataType.FLOAT, DataType.DECIMAL)
DATE_TYPES = (DataType.DATE, DataType.DATE_TIME)
SCALAR_TYPES = (DataType.STRING, *NUMBER_TYPES, DataType.BOOL, *DATE_TYPES)
ELEMENT_TYPE_BY_ARRAY = {DataType.STRING_ARRAY: DataType.STRING, DataType.INT_ARRAY: DataType.INT}
ARRAY_TYPE_BY_ELEMENT = {element_type: array_type for array_type, element_type in ELEMENT_TYPE_BY_ARRAY.items()}


@dataclass(frozen=True)
class Column:
    """A name that CXL can read. `is_nullable` may be true for a column that the checker knows to be non-null."""

    name: str
    type: DataType
    is_nullable: bool = False
    has_declared_type: bool = False
    """Whether a source's schema gives the column exactly this type."""
    is_low_cardinality: bool = False
    """Such a column suits grouping and joining."""

    @property
    def is_nested(self) -> bool:
        return self.type in ELEMENT_TYPE_BY_ARRAY or self.type in (
            DataType.MAP,
            DataType.MAP_ARRAY,
            DataType.OPAQUE_ARRAY,
        )

    @property
    def schema_type(self) -> str | YamlConfig:
        type_name = ELEMENT_TYPE_BY_ARRAY.get(self.type, self.type).value
        return {"nullable": type_name} if self.is_nullable else type_name


@dataclass(frozen=True)
class NodeOutput:
    """The output of a node. `reference` is what a reader gives as its `input`."""

    input_reference: str
    columns: tuple[Column, ...]
    node_type: str
    has_watermark: bool = False
    has_multi_value_columns: bool = False
    has_one_source_record_per_row: bool = True
    """Whether each row comes from one source record, so that CXL may read `$source`."""
    correlation_keys: tuple[str, ...] = ()
    record_variables: tuple[Column, ...] = ()
    has_deterministic_order: bool = True
    """False after an `interleave`, whose order may change between two runs of one engine."""

    @property
    def scalar_columns(self) -> list[Column]:
        return [column for column in self.columns if column.type in SCALAR_TYPES]


class GeneratorRandom(random.Random):
    def draw_boolean(self, probability: float) -> bool:
        return self.random() < probability

    def draw_weighted[T](self, weight_by_choice: Mapping[T, float]) -> T:
        return self.choices(list(weight_by_choice), list(weight_by_choice.values()))[0]

    def draw_subset[T](self, items: Sequence[T], min_count: int, max_count: int) -> list[T]:
        return self.sample(items, min(self.randint(min_count, max_count), len(items)))

    def draw_options(self, **options: tuple[float, Sequence[object]]) -> YamlConfig:
        """Each option is given as its probability and its possible values."""
        return {
            key: self.choice(values) for key, (probability, values) in options.items() if self.draw_boolean(probability)
        }


@dataclass
class PipelineDraft:
    """A pipeline or a composition body under construction. A body shares its caller's files and name counters."""

    rng: GeneratorRandom
    continues_on_error: bool
    variables: tuple[Column, ...] = ()
    nodes: list[YamlConfig] = field(default_factory=list)
    content_by_path: dict[str, bytes] = field(default_factory=dict)
    name_count_by_prefix: Counter[str] = field(default_factory=Counter)
    is_composition: bool = False
    may_reject_whole_documents: bool = False
    """Whether sources may have `dlq_granularity: document`, which rules out correlation keys."""

    def allocate_name(self, prefix: str) -> str:
        self.name_count_by_prefix[prefix] += 1
        return f"{prefix}_{self.name_count_by_prefix[prefix]}"

    def add_node(self, node_type: str, **node_keys: object) -> str:
        name = self.allocate_name(node_type)
        self.nodes.append({"type": node_type, "name": name, **node_keys})
        return name


def draw_group_keys(rng: GeneratorRandom, node_output: NodeOutput) -> list[Column]:
    """Zero to two columns to group by, mostly those with few distinct values."""
    low_cardinality_columns = [column for column in node_output.columns if column.is_low_cardinality]
    candidates = (
        low_cardinality_columns if low_cardinality_columns and rng.draw_boolean(0.85) else node_output.scalar_columns
    )
    key_count = rng.draw_weighted({0: 1, 1: 7, 2: 2})
    return rng.draw_subset(candidates, key_count, key_count)


def draw_sort_fields(
    rng: GeneratorRandom, columns: Sequence[Column], null_orders: Sequence[str] = ("first", "last")
) -> list[YamlConfig]:
    return [
        {"field": column.name, **rng.draw_options(order=(0.6, ["asc", "desc"]), null_order=(0.25, null_orders))}
        for column in rng.draw_subset(columns, 1, 2)
    ]
