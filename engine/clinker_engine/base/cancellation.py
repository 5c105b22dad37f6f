"""Cooperative cancellation: a long computation calls `check_cancelled` wherever its caches are consistent."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import batched

_ITEMS_PER_CANCELLATION_CHECK = 32


class OperationCancelled(BaseException):
    """Not an `Exception`, so that no handler reports it as an internal error."""


# Not a context variable, because a task that an operation starts would inherit it.
_cancel_predicates: list[Callable[[], bool]] = []


@contextmanager
def cancel_when(should_cancel: Callable[[], bool]) -> Iterator[None]:
    """Within the block, `check_cancelled` raises `OperationCancelled` if `should_cancel` returns true."""
    _cancel_predicates.append(should_cancel)
    try:
        yield
    finally:
        _cancel_predicates.pop()


def check_cancelled() -> None:
    if _cancel_predicates and _cancel_predicates[-1]():
        raise OperationCancelled


def iter_cancellable[T](items: Iterable[T]) -> Iterator[T]:
    """Yields `items`, and calls `check_cancelled` between small batches of them."""
    for batch in batched(items, _ITEMS_PER_CANCELLATION_CHECK, strict=False):
        check_cancelled()
        yield from batch
