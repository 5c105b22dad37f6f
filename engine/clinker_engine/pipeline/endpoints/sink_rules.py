"""Warnings about sinks. The first two come from the checker, and the others from a run."""

from clinker_engine.base.diagnostics import Rule, Severity

OUTPUT_MATCHES_SOURCE = Rule(
    "output-matches-source",
    "A source's `glob` or `regex` matches an output",
    """The next run would read this run's output as input. Add the output to the source's `exclude`, or write it to
    another directory. Once the file exists, this is the error `output-is-input`.""",
    Severity.WARNING,
)
TOKEN_IN_DEAD_LETTER_PATH = Rule(
    "literal-path-token",
    "A dead-letter path contains a token",
    "Tokens such as `{channel}` are replaced only in a sink's `path`. Here the braces become part of the file name.",
    Severity.WARNING,
)
UNUSED_EXCLUDE = Rule(
    "unused-exclude",
    "An `exclude` entry removed no column",
    "No row had a column of this name. If it is misspelled, the column that it was meant to remove is written.",
    Severity.WARNING,
)
EMPTY_MAPPED_COLUMN = Rule(
    "W365",
    "No row has a value for a `mapping` item",
    "The item reads an undeclared column that the data lacks, so its output column is empty. Check the spelling.",
    Severity.WARNING,
)
MAPPING_REPLACES_UNDECLARED_COLUMN = Rule(
    "W366",
    "A `mapping` item replaces an undeclared column",
    """The data has a column with the item's output name, and only the mapped value is written. Choose another name, or
    list the column under `exclude`.""",
    Severity.WARNING,
)
TRUNCATED_VALUES = Rule(
    "W367",
    "A fixed-width sink truncated values",
    """Under `truncation: warn`, a value longer than its field is truncated at a character boundary. Increase the
    `width`, or set `truncation` to `error` or `silent`.""",
    Severity.WARNING,
)
UNWRITTEN_REPEATING_GROUP_KEY = Rule(
    "unwritten-group-key",
    "A repeating group has no field for a key",
    "A fixed-width sink writes only the keys that the group's `fields` name. Add a field, or remove the key in CXL.",
    Severity.WARNING,
)
