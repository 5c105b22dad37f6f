"""The `clinker` and `cxl` commands."""
