"""Converts a syntax tree to a typed tree. Each module checks one family of nodes; `cxl.check` is the entry point."""
