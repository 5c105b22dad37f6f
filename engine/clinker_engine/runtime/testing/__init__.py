"""Runs the tests of a test file: injects the `given` rows, and compares the result with the expectations."""
