"""Diagnostics about keys and values."""

from clinker_engine.base.diagnostics import Rule, Severity

UNKNOWN_KEY = Rule(
    "unknown-key",
    "Unknown key",
    "The key is misspelled, or is indented under the wrong parent. The message lists the valid keys.",
)
IGNORED_KEY = Rule(
    "ignored-key",
    "A key has no effect",
    "The file is accepted, but this key is ignored. It is probably misspelled, or indented under the wrong parent.",
    Severity.WARNING,
)
MISSING_KEY = Rule("missing-key", "A required key is missing", "Add the key that the message names.")
INVALID_VALUE = Rule(
    "invalid-value",
    "A key has an invalid value",
    (
        "The value has the wrong type, is out of range, or is not one of the allowed values. The message says what "
        "is expected."
    ),
)
