"""Checks that involve more than one node."""
