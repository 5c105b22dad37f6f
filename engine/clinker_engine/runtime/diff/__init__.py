"""Compares the outputs of two versions of a pipeline, or of two engines, for `clinker diff`."""
