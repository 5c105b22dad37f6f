"""Polling data files for changes."""

import asyncio
from types import SimpleNamespace

from clinker_engine.base.workspace import Workspace
from clinker_lsp.protocol import data_file_poller


async def test_polling_continues_after_a_callback_raises(tmp_path, monkeypatch):
    monkeypatch.setattr(data_file_poller, "POLL_INTERVAL_SECONDS", 0)
    pipeline_path, data_path = tmp_path / "pipeline.yaml", tmp_path / "rows.csv"
    poller = data_file_poller.DataFilePoller(SimpleNamespace(workspace=Workspace(), open_files={pipeline_path}))
    errors, has_changed = [], asyncio.Event()
    asyncio.get_running_loop().set_exception_handler(lambda _, context: errors.append(context["exception"]))
    poller.watch_paths(pipeline_path, "failing", [data_path], lambda: 1 / 0)
    poller.watch_paths(pipeline_path, "working", [data_path], has_changed.set)
    data_path.write_text("a\n")
    await asyncio.wait_for(has_changed.wait(), timeout=10)
    assert list(map(type, errors)) == [ZeroDivisionError]
