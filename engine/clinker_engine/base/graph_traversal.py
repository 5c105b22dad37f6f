"""Depth-first traversal of a graph of names, without recursion."""

from collections.abc import Callable, Iterable, Sequence


def find_reachable(start_names: Iterable[str], get_neighbors: Callable[[str], Sequence[str]]) -> list[str]:
    """`start_names` and all names that they lead to, in post-order: each follows its neighbors."""
    postorder: list[str] = []
    visited_names: set[str] = set()
    stack = [(name, False) for name in start_names][::-1]
    while stack:
        name, is_expanded = stack.pop()
        if is_expanded:
            postorder.append(name)
        elif name not in visited_names:
            visited_names.add(name)
            stack += [(name, True), *((neighbor, False) for neighbor in reversed(get_neighbors(name)))]
    return postorder
