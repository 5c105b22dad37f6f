"""The expression language: syntax, types, methods, checker and formatter."""
