"""Static information about the rows on one edge of the graph.

An `EdgeInfo` has no spans and compares by value, so rechecking stops where an edit leaves a node's output unchanged.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from clinker_engine.cxl.environment import DocumentSchema
from clinker_engine.cxl.schema import UNKNOWN_SCHEMA, Schema

type ProducerType = Literal["source", "transform", "aggregate", "merge", "combine", "reshape", "cull"]

MAIN_PORT = ""
"""The port of a node that is read by its bare name."""
RESHAPE_AUDIT_COLUMN_NAMES = ("$meta.synthetic", "$meta.synthesized_by", "$meta.mutated_by")


class Port(NamedTuple):
    node: str
    port: str = MAIN_PORT

    @classmethod
    def parse(cls, text: str) -> Port:
        """Parses `node` or `node.port`."""
        return cls(*text.split(".", 1))

    def __str__(self) -> str:
        return f"{self.node}.{self.port}" if self.port else self.node


class SourceInfo(NamedTuple):
    """A source that rows may come from."""

    name: str
    format: str = ""
    has_many_files: bool = False
    has_watermark: bool = False
    document_schema: DocumentSchema | None = None
    multi_value_column_names: tuple[str, ...] = ()
    """The columns that it declares with `multiple: true`."""


class UpstreamState(NamedTuple):
    """What upstream's engine holds on an edge, where that differs from ours. The defaults are those of a source."""

    document_ids: frozenset[str] | None = None
    """The parts that an aggregate summarizes separately. None for one part for each file of the source."""
    retained_record_variables: frozenset[str] | None = None
    """The `$record` variables that still have their values, or None if all do."""
    lost_variables: frozenset[tuple[str, str]] = frozenset()
    """The scope and name of the variables that were declared before the last aggregate."""
    has_source_metadata_columns: bool = True
    """Whether rows have the hidden `$source.` columns, which an aggregate or a combine removes."""
    had_undeclared_columns: bool = False
    """Whether an aggregate removed undeclared columns, and left their empty hidden column."""
    audit_column_index: int | None = None
    """The number of columns that come before a reshape's hidden `$meta.` columns."""
    correlation_key_not_in_schema: str = ""
    """A correlation key that an aggregate added to its rows but not to its schema."""
    cull_removed_port_name: str = ""
    """On a cull's main port, the name of its other port."""
    reordering_node_name: str = ""
    """The node that writes its rows in another order than ours."""
    unordered_merge_name: str = ""
    """The last merge that may order these rows differently from ours."""


class EdgeInfo(NamedTuple):
    schema: Schema
    sources: tuple[SourceInfo, ...] = ()
    keeps_undeclared: bool = False
    """Whether rows may also have columns that the schema does not declare."""
    spans_files_or_sources: bool = False
    """Whether rows may come from several files, or from several sources."""
    emitted_columns: tuple[str, ...] | None = None
    """What `include_unmapped: false` keeps, or None for every column of the schema."""
    correlation_keys: tuple[str, ...] = ()
    metadata_insertion_index: int = 0
    """The index among the schema's columns at which metadata columns, such as `$ck.`, are inserted."""
    sorted_by: tuple[str, ...] = ()
    collected_array_column_names: frozenset[str] = frozenset()
    """The array columns that a combine's `match: collect` produced."""
    producer_type: ProducerType | None = None
    """The type of the last node that produced rows. A route only forwards them. None if it is unknown."""
    declared_variables: frozenset[tuple[str, str]] = frozenset()
    """The scope and name of each variable that an earlier node declares."""
    variables_by_joined_input: tuple[tuple[str, frozenset[tuple[str, str]]], ...] = ()
    """The inputs of the last merge or combine, each with its `declared_variables`."""
    init_node_name: str = ""
    """The name of the node that produced these rows, if it runs in the init phase."""
    upstream_state: UpstreamState = UpstreamState()

    @property
    def has_source_keeping_undeclared_columns(self) -> bool:
        """Whether the rows come from a source that keeps undeclared columns, even through an aggregate."""
        return self.keeps_undeclared or self.upstream_state.had_undeclared_columns

    def get_upstream_column_names(self) -> list[str]:
        """The columns of upstream's rows, in order, with its hidden ones."""
        names = list(self.schema.columns)
        if (index := self.upstream_state.audit_column_index) is not None:
            names[index:index] = RESHAPE_AUDIT_COLUMN_NAMES
        names[self.metadata_insertion_index : self.metadata_insertion_index] = [
            *(f"$ck.{key}" for key in self.correlation_keys),
            *["$widened"] * self.has_source_keeping_undeclared_columns,
            *["$source.file", "$source.name", "$source.event_time"] * self.upstream_state.has_source_metadata_columns,
        ]
        return names

    def can_upstream_reorder_ties(self, keys: Iterable[str]) -> bool:
        """Whether upstream's sort by the correlation key can change the order of rows that are equal in `keys`."""
        is_presorted = self.sorted_by[: len(self.correlation_keys)] == self.correlation_keys
        return not is_presorted and not set(keys).issuperset(self.correlation_keys)


UNKNOWN_EDGE = EdgeInfo(UNKNOWN_SCHEMA, keeps_undeclared=True)
"""Stands in for an input that has an error. No diagnostic is reported against it."""


def join_edges(inputs: Iterable[tuple[str, EdgeInfo]], primary_edge: EdgeInfo, node_type: ProducerType) -> EdgeInfo:
    """Return `primary_edge` extended with the sources and variables of all `inputs` of a merge or a combine."""
    edge_by_input_name = dict(inputs)
    source_by_name = {source.name: source for edge in edge_by_input_name.values() for source in edge.sources}
    return primary_edge._replace(
        sources=tuple(source_by_name.values()),
        sorted_by=(),
        producer_type=node_type,
        declared_variables=frozenset().union(*(edge.declared_variables for edge in edge_by_input_name.values())),
        variables_by_joined_input=tuple((name, edge.declared_variables) for name, edge in edge_by_input_name.items()),
    )
