"""Parses CXL text into a syntax tree, with error recovery."""
