import sys
from pathlib import Path

import pytest

from clinker_engine.cli.main import main


@pytest.fixture
def clinker(tmp_path, monkeypatch, capsys):
    """Run the command in a temporary directory, and return its exit code and output."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").touch()

    def run_command(*arguments, files=()):
        for file_name, content in dict(files).items():
            Path(file_name).parent.mkdir(parents=True, exist_ok=True)
            Path(file_name).write_bytes(content if isinstance(content, bytes) else content.encode())
        monkeypatch.setattr(sys, "argv", ["clinker", *arguments])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code or 0, "".join(capsys.readouterr())

    return run_command
