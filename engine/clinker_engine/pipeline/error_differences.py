"""Where error handling and dead letters differ from upstream."""

from clinker_engine.base.compatibility import Difference

LIMIT_EXIT_CODE_MISMATCH = Difference(
    "limit-exit-codes",
    "Exit codes for limits",
    local="`on_miss: error` and `max_output_rows` exit 3. A bad cell with no `dlq` block exits 4.",
    upstream="Upstream stops here too, but with exit code 1.",
)
ERROR_RATE_ROW_ORDER = Difference(
    "rate-limit-order",
    "`max_rate` and `type_error_threshold` over several sources or nodes",
    local="The running rate counts each failure against the rows that were read up to the failed row.",
    upstream="""Upstream reads the sources and runs the nodes in another order, so on this data its running rate can
    stop a run that completes here, or the reverse.""",
    rewrite="For `max_rate`, raise `min_records`, so that the first rows do not decide.",
)
DEAD_LETTER_ORIGINS = Difference(
    "dead-letter-origins",
    "A dead letter's file and source",
    local="They are the real ones wherever the row has just one.",
    upstream="Upstream writes `<merged>` for both after an aggregate or a combine.",
)
DEAD_LETTER_FRACTIONAL_SECONDS = Difference(
    "dead-letter-times",
    "A date_time in a dead letter",
    local="It keeps its fraction of a second.",
    upstream="Upstream drops the fraction of a second from a date_time in a dead letter.",
)
DEAD_LETTER_COLLECTIONS = Difference(
    "dead-letter-collections",
    "An array or a map in a dead letter",
    local="It is written as `to_string` shows it, such as `[1, a]`.",
    upstream="Upstream writes an array or a map in a dead letter as JSON with type tags.",
)
STALE_DEAD_LETTERS = Difference(
    "stale-dead-letters",
    "The dead-letter file of an earlier run",
    local="A run without dead letters reduces it to its header.",
    upstream="Upstream leaves the file as it is, with the rows of the earlier run.",
)
BAD_CELL_IN_CORRELATION_GROUP = Difference(
    "escapes-from-groups",
    "A bad cell under a correlation key",
    local="It rejects its correlation group, like any other failure.",
    upstream="Upstream dead-letters only the row with the bad cell, and writes the rest of its correlation group.",
    rewrite="Declare the column as `string` and convert it in a transform, whose failure rejects the group in both.",
)
DERIVED_DOCUMENT_ROWS = Difference(
    "escapes-from-documents",
    "`dlq_granularity: document` with an aggregate, a combine or a reshape",
    local="A failure at any node rejects the file, and with it every row that is derived from the file.",
    upstream="""Upstream does not reject a file for a failure in or after an aggregate, a combine or a reshape, and
    writes the rows that those nodes derive from a rejected file.""",
)
ERROR_IN_COMPOSITION = Difference(
    "error-in-composition",
    "An error that stops a run inside a composition",
    local="It has the exit code that it has anywhere else.",
    upstream="Upstream exits 1 for an error inside a composition.",
)
FAIL_FAST_ERROR_ORDER = Difference(
    "first-error",
    "Data with both a bad cell and a failing expression, under `fail_fast`",
    local="The run stops at the earlier row, and that error sets the exit code.",
    upstream="Upstream can reach another of the errors in this data first, and then has another exit code.",
)
DELIMITER_COLLISION_IN_GROUP = Difference(
    "collision-in-group",
    "A `join_values` collision under a correlation key or `dlq_granularity: document`",
    local="The row is a dead letter.",
    upstream="Upstream stops with exit code 4 at this collision, since the pipeline rejects rows in groups.",
    rewrite="Set `on_conflict: escape`, or another `delimiter`.",
)
CORRELATION_KEY_AFTER_AGGREGATE = Difference(
    "key-after-aggregate",
    "A combine or an aggregate that reads an aggregate with a correlation key",
    local="The rows keep their key, and fail with their group.",
    upstream="""Upstream loses the correlation key of an aggregate's rows here, so later nodes write them even if their
    group is rejected.""",
)
CORRELATION_OUTPUT_ORDER = Difference(
    "correlation-output-order",
    "The output order of a source that is not sorted by its correlation key",
    local="Rows stay in the order in which they were read.",
    upstream="""Upstream sorts this source by its correlation key, so it writes the same rows in another order,
    or to other files of a `split`.""",
    rewrite="Give each sink a `sort_order`.",
)
DOCUMENT_OUTPUT_ORDER = Difference(
    "document-output-order",
    "Rows of several documents mixed under `dlq_granularity: document`",
    local="Rows stay in the order in which they reach the sink.",
    upstream="Under `dlq_granularity: document`, upstream writes one document at a time, "
    "after the rows of the sources without that setting.",
)
DOCUMENT_SORT_ORDER = Difference(
    "document-sort-order",
    "A sink's `sort_order` under `dlq_granularity: document`",
    local="It applies to all rows.",
    upstream="Under `dlq_granularity: document`, upstream sorts only within each file, and no other rows.",
)
