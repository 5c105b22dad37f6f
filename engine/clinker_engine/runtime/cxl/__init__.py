"""Evaluates type-checked CXL on Polars columns, for `cxl eval`, previews and runs.

Operators use `Evaluator`, or `Aggregation` for aggregate functions. The syntax tree is walked once per batch, and each
step is one eager operation on whole columns. That costs a few microseconds per step, far less than planning a query,
and lets a kernel dispatch on a column's actual contents: its kinds, and whether its magnitudes can overflow.
"""
