"""Diagnostics that a run from the editor adds to the pipeline file."""

from clinker_engine.base.diagnostics import Rule, Severity

RUN_FAILED = Rule(
    "run-failed",
    "The last run stopped here",
    "The message gives the cause and, if there is one, the source row. The next edit or run clears this diagnostic.",
)
ROWS_FAILED = Rule(
    "rows-failed",
    "Rows of the last run failed here",
    (
        "The run continued, and those rows became dead letters. The message describes the first one. The next edit "
        "or run clears this diagnostic."
    ),
    Severity.WARNING,
)
