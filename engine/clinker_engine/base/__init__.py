"""Source files, spans, diagnostics, symbols, the workspace cache, and YAML with source locations."""
