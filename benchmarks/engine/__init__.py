"""Times whole runs of `clinker run` beside an upstream binary and hand-written Polars."""
