"""The language server."""

VERSION = "0.2.0"
