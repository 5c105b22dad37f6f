from functools import partial

import pytest

from clinker_engine.runtime import runner
from clinker_engine.runtime.formats.codec import FormatCodec
from clinker_engine.runtime.spill import sorting
from tests.support import runs


@pytest.fixture(params=["in_memory", "spilling"])
def run(request, tmp_path, monkeypatch):
    """Each test runs twice: with the defaults, and with small blocks and a memory limit that forces spilling."""
    if request.param == "spilling":
        monkeypatch.setattr(FormatCodec, "get_block_bytes", lambda *_: 64)
        monkeypatch.setattr(runner, "MIN_MEMORY_LIMIT", 0)
        monkeypatch.setattr(runner, "DEFAULT_MEMORY_LIMIT", 3000)
        monkeypatch.setattr(sorting, "MIN_CHUNK_ROWS", 3)
        monkeypatch.setattr(sorting, "MAX_MERGED_RUNS", 4)
    return partial(runs.run_pipeline, tmp_path)
