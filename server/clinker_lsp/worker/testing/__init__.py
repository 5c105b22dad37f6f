"""The worker's tasks for test files."""
