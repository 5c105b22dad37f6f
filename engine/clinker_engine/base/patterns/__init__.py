"""The syntax of regular expressions, globs and strftime formats."""
