"""Runs checked pipelines and jobs."""

import os
import sys

# Configures Polars' allocator, which would otherwise retain freed memory per thread, and for longer.
os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1,muzzy_decay_ms:0,oversize_threshold:0")
if sys.platform == "linux":  # Huge pages halve the page faults of a run. Other systems lack them.
    os.environ.setdefault("POLARS_THP", "1")
