"""Differences from upstream in how nodes run."""

from clinker_engine.base.compatibility import Difference

MERGED_WATERMARK = Difference(
    "merged-watermark",
    "A time window over several sources",
    local="The watermark is that of the slowest source, including a source that has not been read yet.",
    upstream="Upstream can treat the rows of a later merge input as late, even if each source is in time order.",
)
MIXED_NUMBER_JOIN_KEYS = Difference(
    "mixed-number-keys",
    "A join of an int with a float or a decimal",
    local="Equal numbers match, as they do with `==`.",
    upstream="Upstream never matches an int key with a float or a decimal key.",
    rewrite="Convert one side to the type of the other.",
)
RESHAPE_OR_CULL_FAILURE = Difference(
    "failing-group-rules",
    "A failure in a reshape or a cull",
    local="""A failing rule is a CXL error: exit 3, or dead letters under `continue`. When two rules conflict, the
         other rows of the group are dead letters too.""",
    upstream=(
        "Upstream stops with an internal error when a rule fails, and silently drops the other rows of a "
        "group that has a conflict."
    ),
)
ENFORCED_VALIDATIONS = Difference(
    "validations",
    "Validations",
    local="They run. A failure at severity `error` fails the row, and one at `warn` is logged.",
    upstream="Upstream ignores `validations`, and accepts every row.",
    rewrite="Use a route to separate the same rows in both engines.",
)
AGGREGATE_OVER_FILES = Difference(
    "aggregate-over-files",
    "An aggregate over several files",
    local="There is one row for each key.",
    upstream="Upstream aggregates each file or merged source separately, so a key can get several rows.",
    rewrite="A second aggregate over the first one's rows gives one row for each key in both engines.",
)
AGGREGATE_OVER_MESSAGES = Difference(
    "aggregate-over-messages",
    "An aggregate over X12 transaction sets or HL7 messages",
    local="There is one row for each key.",
    upstream="Upstream aggregates each transaction set or message separately, so a key can get several rows.",
    rewrite="A second aggregate over the first one's rows gives one row for each key in both engines.",
)
MULTIWAY_JOIN = Difference(
    "chained-join",
    "A combine of three or more inputs",
    local="`match` and `on_miss` apply to the whole join, and `null_fields` keeps the inputs that did match.",
    upstream="Upstream applies `match` and `on_miss` only to the last input that it joins.",
    rewrite="A chain of two-input combines works the same in both engines.",
)
ON_MISS_WITH_COLLECT = Difference(
    "collect-miss",
    "`on_miss` under `match: collect`",
    local="It applies, as in the other modes.",
    upstream="Upstream ignores `on_miss` under `match: collect`, and gives an unmatched row an empty array.",
    rewrite="Filter on the array's length in a later transform.",
)
DOTTED_BRANCH = Difference(
    "dotted-branch",
    "A branch with a dot in its name",
    local="It is read as `route.a.b`.",
    upstream="Upstream rejects an input that names such a branch.",
    rewrite="Rename the branch.",
)
EXPRESSIONS_OVER_AGGREGATES = Difference(
    "expressions-over-aggregates",
    "Expressions outside an aggregate function",
    local="An aggregate's emits and a cull's rules may use all of CXL.",
    upstream="""Upstream stops with an internal error at any of these outside an aggregate function: a method or module
    call, `match`, an index, `now`, a `$` variable, `+` on strings, `%` on floats.
    It gives false for an ordering of bools, and never finds an int
    equal to a float or a decimal.""",
    rewrite="Move it into the function, or into another transform.",
)
AGGREGATE_ARITHMETIC = Difference(
    "aggregate-arithmetic",
    "Overflow, zero divisors and nulls outside an aggregate function",
    local="An overflow or a zero divisor is an error, and an ordering comparison with null is null.",
    upstream="""Upstream gives the largest int for an overflow, null or `inf` for a zero divisor, false for an ordering
    comparison with null, and null for an `and` or an `or` with null.""",
    rewrite="Emit the plain aggregate, and compute the rest in a later transform.",
)
FAILURES_IN_AGGREGATES = Difference(
    "failures-in-aggregates",
    "A failure in an aggregate",
    local="""A row that fails counts in no aggregate. A group that fails costs only itself, and its keys are its dead
    letter.""",
    upstream="""Upstream still writes a failed row's group, and counts the row in the functions before the failing one.
    When a group fails, it loses every group that sorts after it, and writes an unrelated row as the dead letter.
    A failed row in hopping windows gets one dead letter for each window.""",
    rewrite="Compute the argument in an earlier transform.",
)
CONTAINER_GROUP_BY_KEYS = Difference(
    "container-keys",
    "An array or a map as a group key",
    local="Keys with equal content are one group.",
    upstream="""Upstream cannot group by an array or a map: an aggregate, a cull or a window fails, and a reshape
    treats the key as null.""",
    rewrite="Group by the key's `to_string()`.",
)
REWRITTEN_CORRELATION_KEY = Difference(
    "rewritten-correlation-key",
    "An aggregate by a correlation key that a transform changed",
    local="There is one row for each value of the column.",
    upstream="""Upstream also groups by the correlation key as it was read, so one value of the column can get several
    rows.""",
)
AFTER_CORRELATED_AGGREGATE = Difference(
    "after-correlated-aggregate",
    "Nodes after an aggregate that groups by the correlation key",
    local="Any node may read the aggregate.",
    upstream="""Upstream stops with E314 when a transform, a cull or a merge reads an aggregate that groups by the
    correlation key.""",
    rewrite="Add `$ck.COLUMN` to the aggregate's `group_by`, for each column of the key.",
)
WINDOW_ON_CORRELATED_SOURCE = Difference(
    "window-on-correlated-source",
    "A window on a source that has a `correlation_key`",
    local="A window may read the source directly.",
    upstream="Upstream rejects a window that reads such a source directly or through a route (E150).",
    rewrite="Put a transform between the two.",
)
ORDER_UNDER_CORRELATION = Difference(
    "order-under-correlation",
    "Rows that have a correlation key",
    local="They stay in the order in which they were read.",
    upstream="""Upstream sorts a source's rows by their correlation key. That changes the order of the output and of
    `collect`, ties in a window, the row that `distinct` keeps, the last value of a variable, and which rows are
    late.""",
    rewrite="Sort the file by the key, and declare that in the source's `sort_order`.",
)
MATCH_UNDER_CORRELATION = Difference(
    "match-under-correlation",
    "`match: first` or `collect` on an input that has a correlation key",
    local="Matches are taken in the order in which they were read.",
    upstream="Upstream sorts this input by its correlation key first, so it can take another row as the first match.",
    rewrite="Sort the file by the key, and declare that in the source's `sort_order`.",
)
COLLECT_LIMIT = Difference(
    "collect-limit",
    "More than 10,000 matches under `match: collect`",
    local="The array has every match.",
    upstream="Upstream keeps only the first 10,000 matches of a driver row.",
    rewrite="Use `match: all`.",
)
FAILING_JOIN_KEY = Difference(
    "failing-join-key",
    "A join key that fails to evaluate",
    local="The row fails like any other. A key is not evaluated for a row that a condition on its own input excludes.",
    upstream="""Upstream evaluates the keys of every row before the rest of `where`. If one fails it exits 1 under
    either strategy, except for a driver's key in an in-memory equality join.""",
    rewrite="Compute the key in an earlier transform.",
)
EXTREME_JOIN_KEYS = Difference(
    "extreme-join-keys",
    "NaN, infinity and very large or precise decimals as join keys",
    local="Keys compare as CXL does: NaN matches nothing, and infinity is in a range like any number.",
    upstream="""Upstream matches NaN with NaN, puts infinity in no range, and stops with E326 at a decimal range key
    with more than 18 decimal places or above 1.7e20.""",
)
MULTIWAY_JOIN_FILTER = Difference(
    "chained-join-filter",
    "Other conditions in a combine of three or more inputs",
    local="Every part of `where` counts.",
    upstream="""With three or more inputs, upstream ignores each part of `where` that is not an equality or a range
    across two inputs.""",
    rewrite="Move the condition to a `filter` in the combine's `cxl`, or before the combine.",
)
MULTIWAY_JOIN_DRIVER = Difference(
    "chained-join-driver",
    "`drive` in a combine of three or more inputs",
    local="Any input may drive.",
    upstream="With three or more inputs, upstream can match no row unless the driver is listed first.",
    rewrite="List the driver first in `input`.",
)
MERGE_HIDDEN_COLUMNS = Difference(
    "merge-hidden-columns",
    "A merge of inputs that went through different nodes",
    local="The inputs need only the same visible columns, in order.",
    upstream="""Upstream also compares its hidden columns, which follow the columns of the last source, aggregate or
    combine, and stops with E314 if they differ.""",
    rewrite="Give each input the same kinds of node, and add each column at the same step.",
)
LOST_RECORD_VARIABLE = Difference(
    "lost-record-variable",
    "`$record` variables in later nodes",
    local="A variable keeps its value, or its default, in all later nodes.",
    upstream="""Upstream reads null here: it loses `$record` variables and their defaults in a transform that adds a
    column, and in a merge, a combine, a reshape or an aggregate.""",
    rewrite="Emit the value as a column.",
)
LOST_SOURCE_METADATA = Difference(
    "lost-source",
    "`$source` after an aggregate or a combine",
    local="It describes the source of the driver row, or of the group if that has just one.",
    upstream="""After an aggregate or a combine, upstream gives `<merged>` for `$source.file`, `.path` and `.name`, and
    null for a `$source` variable.""",
    rewrite="Emit the value as a column before that node.",
)
UNQUALIFIED_SOURCE_VARIABLE = Difference(
    "unqualified-source-variable",
    "A `$source` variable in a combine",
    local="""It may be read without its input in a combine, and after a merge or a combine if an init transform writes
    it.""",
    upstream="Upstream rejects a `$source` variable without its input in or after a combine or a merge.",
    rewrite="Write `$source.INPUT.KEY`, or use a `$pipeline` variable.",
)
LOST_EVENT_TIME = Difference(
    "lost-event-time",
    "A time window after an aggregate or a combine",
    local="A row has the event time of its group's first row, or of its driver row.",
    upstream="Upstream has no event time after an aggregate or a combine, so this time window writes no row.",
    rewrite="Apply the time window first.",
)
NODE_NAMED_AS_CULL_PORT = Difference(
    "cull-port-namesake",
    "A node that has the name of a cull's `removed_to`",
    local="The cull's bare name always gives the kept rows.",
    upstream="Upstream gives this node the removed rows, because it has the name of the cull's `removed_to` port.",
    rewrite="Rename the node, or read `cull.port`.",
)
ORDER_AFTER_MERGE = Difference(
    "order-after-merge",
    "A result that depends on row order, after an `interleave` or a merge that reads a route by its bare name",
    local="The merge gives the same order on each run.",
    upstream="""Upstream merges the rows in another order. That changes which rows are late, the order of `collect`,
    ties in a window, the row that `distinct` keeps, and the last value of a variable.""",
    rewrite="Use `mode: concat`, and name the branch of each route in `inputs`.",
)
SESSION_AND_MERGE_ROW_ORDER = Difference(
    "row-order",
    "The order of sessions and of some merges",
    local="""Sessions are in ascending key order, and other time windows oldest first. `interleave_seed` changes no
    order, and `concat` always follows `inputs`.""",
    upstream="""Upstream writes these rows in another order: sessions by a key that is not text, time windows over
    input that is sorted by the keys, a seeded interleave, and a merge that reads a route by its bare name.""",
    rewrite="Give the sink a `sort_order`.",
)
EXTRA_TOTAL_ROW = Difference(
    "extra-total-row",
    "`group_by: []` after an aggregate, a reshape or a combine",
    local="There is exactly one row.",
    upstream="""Upstream also writes a row of nulls and zero counts for each source file whose rows were replaced by an
    aggregate or a reshape, or were only looked up by a combine.""",
    rewrite="Emit a constant column before this aggregate, and group by it.",
)
CASCADED_AGGREGATES_UNDER_CORRELATION = Difference(
    "cascaded-aggregates",
    "Two aggregates in a row that omit the correlation key",
    local="An aggregate may summarize the output of any other.",
    upstream="Upstream stops with an internal error when an aggregate follows one that omits the correlation key.",
    rewrite="Under `fail_fast`, remove the source's `correlation_key`, which has no effect there.",
)
OWN_VARIABLE_AFTER_MERGE = Difference(
    "own-variable-after-merge",
    "A transform after a merge or a combine that reads its own `$source` variable",
    local="It reads the value for the row's file.",
    upstream="Upstream refuses an unqualified `$source` variable after a merge or a combine, even in its own writer.",
    rewrite="Declare it with `scope: pipeline`, or before the merge.",
)
SOURCE_COUNT_VARIABLE = Difference(
    "source-count",
    "`$source.count`",
    local="It is the number of rows that the row's source read, or after an aggregate the total of its sources.",
    upstream="""Upstream gives null for `$source.count` in a transform that is the only reader of a source, and the
    total of all sources after a combine or an aggregate.""",
    rewrite="Emit it as a column in the second node after the source.",
)
WINDOW_MIN_MAX_ORDERING = Difference(
    "window-extremes",
    "NaN, bools, arrays, maps and mixed types in `$window.min` and `$window.max`",
    local="All values are ordered, as in an aggregate. NaN is the largest number, and false is less than true.",
    upstream="""Upstream starts with the partition's first value, and skips each value that it cannot compare with the
    result so far. It does not compare NaN, bools, arrays or maps, or two types other than an int with a float or a
    decimal.""",
    rewrite="Convert the values to one number, string or date type in an earlier transform.",
)
RESHAPE_AUDIT_COLUMNS = Difference(
    "reshape-audit-columns",
    "A bare `distinct` or a composition after a reshape",
    local="A reshape adds no column.",
    upstream="""Upstream's reshape adds three hidden `$meta.` columns. A bare `distinct` compares them too, and after a
    composition they reach the sink as ordinary columns.""",
    rewrite="Use `distinct by`, or call the composition before the reshape.",
)
