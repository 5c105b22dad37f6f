"""Completion of names, keys and values."""
