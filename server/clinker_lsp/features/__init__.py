"""One module for each editor feature. Each takes and returns plain data, with offsets in code points."""
