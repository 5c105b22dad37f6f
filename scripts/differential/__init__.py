"""Differential testing: seeded pipelines with data, run on this engine and on an upstream binary."""
