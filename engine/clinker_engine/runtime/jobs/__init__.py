"""Runs action jobs, one batch of events at a time. Events have no fixed columns, so Polars is not used."""
