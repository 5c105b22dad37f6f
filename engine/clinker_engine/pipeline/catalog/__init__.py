"""`clinker.toml`: the workspace's settings, and its catalog of named files."""
