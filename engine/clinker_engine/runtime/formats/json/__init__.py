"""Reading and writing JSON and NDJSON."""
