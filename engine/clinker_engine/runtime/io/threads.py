"""Bounded prefetching and background tasks on other threads. Polars releases the GIL, so they run in parallel."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context

SORTER_QUEUE_LENGTH = 3
"""The number of batches queued before and after an external sorter, whose work comes in bursts."""


def prefetch[T](items: Iterator[T], max_prefetched: int = 1) -> Iterator[T]:
    """Produce up to `max_prefetched` items on another thread while the caller processes the current one."""
    executor = ThreadPoolExecutor(1)  # Its thread exits when the executor is garbage collected.
    context = copy_context()  # It holds the run's `DiagnosticCollector`.

    def get_next() -> T | None:
        return context.run(lambda: next(items, None))

    futures = deque(executor.submit(get_next) for _ in range(max_prefetched))
    while (item := futures.popleft().result()) is not None:
        futures.append(executor.submit(get_next))
        yield item


class BackgroundQueue:
    """Runs tasks in order on one thread. A task's exception is raised by a later `wait`."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1)
        self._pending_futures: deque[Future[None]] = deque()

    @property
    def is_busy(self) -> bool:
        return bool(self._pending_futures) and not self._pending_futures[-1].done()

    def submit(self, task: Callable[[], None]) -> None:
        self._pending_futures.append(self._executor.submit(copy_context().run, task))

    def wait(self, max_pending: int = 0) -> None:
        """Block until at most `max_pending` tasks remain."""
        while len(self._pending_futures) > max_pending:
            self._pending_futures.popleft().result()
