"""Incremental, error-tolerant YAML parsing with exact source locations."""
