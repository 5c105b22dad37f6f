"""Test files: their keys, their checks against the target, and the model that the test runner takes."""
