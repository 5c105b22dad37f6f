import gzip

import pytest

from clinker_engine.runtime.formats.reading.data_file import DataFile

WINDOW_BYTES = 256 * 1024


def read_windows(path):
    with DataFile(path, path.name, block_bytes=WINDOW_BYTES) as file:
        windows = []
        for window, is_eof in file.iter_windows():
            windows.append((window, is_eof))
            file.offset += len(window)
        return windows


@pytest.mark.parametrize("file_name", ["rows.csv", "rows.csv.gz"])
@pytest.mark.parametrize("line_bytes", [7, 100_001])
def test_large_windows_cover_the_file_and_only_the_final_one_is_last(tmp_path, file_name, line_bytes):
    data = (b"x" * (line_bytes - 1) + b"\n") * (1_000_000 // line_bytes) + b"unterminated"
    (tmp_path / file_name).write_bytes(gzip.compress(data) if file_name.endswith(".gz") else data)
    windows, is_last_flags = zip(*read_windows(tmp_path / file_name), strict=True)
    assert b"".join(windows) == data
    assert is_last_flags == (False,) * (len(windows) - 1) + (True,)


def test_a_large_window_ends_with_a_complete_line(tmp_path):
    (tmp_path / "rows.csv").write_bytes(b"123456\n" * 100_000)
    assert [window[-7:] for window, _ in read_windows(tmp_path / "rows.csv")] == [b"123456\n"] * 3
