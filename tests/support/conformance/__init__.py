"""Conformance cases: their file format, running them, and comparing results. See `docs/conformance.md`."""
