import subprocess
import sys

import pytest

from clinker_engine.base.process_memory import get_peak_resident_bytes

ALLOCATED_BYTES = 128 * 1024**2


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no measurement")
def test_the_peak_excludes_the_parent_process():
    data = b"x" * ALLOCATED_BYTES
    script = "from clinker_engine.base.process_memory import *; print(get_peak_resident_bytes())"
    child_peak_bytes = int(subprocess.check_output([sys.executable, "-c", script]))
    assert 0 < child_peak_bytes < len(data) < get_peak_resident_bytes()
