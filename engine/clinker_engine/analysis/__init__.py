"""The entry point of the front end: detects the kind of a file and analyzes it."""
