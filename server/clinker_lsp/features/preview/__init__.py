"""Presents preview results in the editor. The worker computes them; this package reads no data."""
