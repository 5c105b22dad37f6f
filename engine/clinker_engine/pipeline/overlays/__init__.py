"""Channels and groups: layers of values and changes over one pipeline."""
