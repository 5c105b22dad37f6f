"""One module for each node type: its keys, its checks and its output schema."""
