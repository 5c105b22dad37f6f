"""File formats: reading files in blocks, converting their fields to typed columns, and encoding rows for a sink."""
