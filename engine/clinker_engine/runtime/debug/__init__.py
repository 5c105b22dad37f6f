"""The debugger, which replays traces. `cli/dap.py` implements the Debug Adapter Protocol on top of it."""
