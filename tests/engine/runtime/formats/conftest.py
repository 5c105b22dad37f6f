from functools import partial

import pytest

from clinker_engine.runtime.formats.xml import reader
from tests.support import formats


@pytest.fixture
def run(tmp_path):
    return partial(formats.run_pipeline, tmp_path)


@pytest.fixture
def small_blocks(monkeypatch):
    """Reduces the block size, so that even a small file spans several blocks."""
    formats.set_read_block_bytes(monkeypatch, 48)
    monkeypatch.setattr(reader, "_FIRST_WINDOW_BYTES", 48)
