"""Which HTTP failures are retried, and after what delay."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime

import httpx

RETRYABLE_STATUS_CODES = (408, 429, *range(500, 600))


def get_backoff_seconds(initial_seconds: float, retry_index: int, max_seconds: float) -> float:
    """The delay doubles with each `retry_index`, which starts at 0."""
    return min(initial_seconds * 2.0 ** min(retry_index, 30), max_seconds)


def parse_retry_after(headers: httpx.Headers) -> float | None:
    """The delay in seconds. `Retry-After` is a number of seconds or an HTTP date."""
    with suppress(ValueError):
        return max(0.0, float(headers.get("retry-after-ms", "")) / 1000)
    with suppress(ValueError):
        return max(0.0, float(headers.get("retry-after", "")))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    return None
