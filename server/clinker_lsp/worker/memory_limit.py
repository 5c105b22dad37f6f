"""Stops a preview that uses too much memory. An address-space limit would make Polars abort without a message."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from clinker_engine.base.process_memory import get_peak_resident_bytes

MAX_PREVIEW_MEMORY_BYTES = 1024**3
_POLL_INTERVAL_SECONDS = 0.01


@contextmanager
def watch_memory(on_exceeded: Callable[[], None]) -> Iterator[None]:
    """Call `on_exceeded` from another thread if the peak resident size passes the limit. Does nothing on Windows."""
    finished_event = threading.Event()

    def poll_memory() -> None:
        while not finished_event.wait(_POLL_INTERVAL_SECONDS):
            if (get_peak_resident_bytes() or 0) > MAX_PREVIEW_MEMORY_BYTES:
                on_exceeded()
                return

    thread = threading.Thread(target=poll_memory, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished_event.set()
        thread.join()
