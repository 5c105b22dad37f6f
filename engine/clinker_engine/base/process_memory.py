"""Measures the memory of this process."""

import re
import sys
from pathlib import Path
lazy import resource

_PEAK_SIZE_PATTERN = re.compile(rb"^VmHWM:\s*(\d+) kB", re.MULTILINE)


def get_peak_resident_bytes() -> int | None:
    """None on Windows, and on Linux without `/proc`. There `ru_maxrss` would start at the parent process's peak."""
    if sys.platform == "win32":
        return None
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    try:
        match = _PEAK_SIZE_PATTERN.search(Path("/proc/self/status").read_bytes())
    except OSError:
        return None
    return int(match[1]) * 1024 if match else None
