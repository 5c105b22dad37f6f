"""The child process that runs the engine, so that the server never loads Polars or waits for data."""
