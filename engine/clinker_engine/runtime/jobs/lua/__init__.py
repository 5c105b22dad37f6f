"""Runs a job's Lua 5.3."""
