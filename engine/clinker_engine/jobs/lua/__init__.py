"""Lua 5.3 in conditions and scripts: its syntax, and the names that it uses."""
