"""Reading and writing fixed-width files."""
