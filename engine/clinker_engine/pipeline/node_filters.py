"""Filters the nodes of a graph, in a time that depends on how many have changed since the previous graph."""

from collections.abc import Callable, Sequence
from itertools import compress, count
from operator import is_not

from clinker_engine.pipeline.checked_node import CheckedNode

type NodePredicate = Callable[[CheckedNode], object]
"""A module-level function whose result depends only on its argument."""


class NodeFilterCache:
    """Stores the indexes that each predicate selects. With `previous_cache`, only replaced nodes are tested."""

    def __init__(self, checked_nodes: list[CheckedNode], previous_cache: NodeFilterCache | None) -> None:
        self._checked_nodes = checked_nodes
        self._indexes_by_predicate: dict[NodePredicate, set[int]] = {}
        if previous_cache and len(previous_cache._checked_nodes) == len(checked_nodes):
            changed_indexes = find_replaced_indexes(previous_cache._checked_nodes, checked_nodes)
            for predicate, indexes in previous_cache._indexes_by_predicate.items():
                self._indexes_by_predicate[predicate] = indexes.difference(changed_indexes).union(
                    [index for index in changed_indexes if predicate(checked_nodes[index])]
                )

    def filter_nodes(self, predicate: NodePredicate) -> list[CheckedNode]:
        if predicate not in self._indexes_by_predicate:
            self._indexes_by_predicate[predicate] = set(compress(count(), map(predicate, self._checked_nodes)))
        return [self._checked_nodes[index] for index in sorted(self._indexes_by_predicate[predicate])]


def has_composition_body(checked_node: CheckedNode) -> bool:
    """Whether the node is a call whose composition was loaded."""
    return checked_node.body is not None


def find_replaced_indexes(old_items: Sequence[object], new_items: Sequence[object]) -> list[int]:
    """The indexes at which two sequences of one length have different objects."""
    return list(compress(count(), map(is_not, old_items, new_items, strict=True)))
