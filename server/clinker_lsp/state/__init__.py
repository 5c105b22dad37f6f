"""The server's state: open files, settings and the workspace index."""
