"""Diagnostics about a pipeline's settings, graph and nodes."""

from clinker_engine.base.diagnostics import Rule, Severity

DUPLICATE_NODE_NAME = Rule(
    "E001",
    "Duplicate node name",
    "Inputs refer to nodes by name, so each name must be unique. Names are case-sensitive.",
)
READS_ITSELF = Rule("E002", "A node reads itself", "A node's `input` must name another node.")
NODE_CYCLE = Rule(
    "E003",
    "Nodes read each other in a cycle",
    "Rows flow one way, from sources to sinks. Change one `input` in the cycle that the message lists.",
)
UNKNOWN_INPUT = Rule(
    "E004",
    "Unknown input node",
    "An input must exactly match the `name` of a node in the same file, not the `name` inside a node's `config`.",
)
DOTTED_NODE_NAME = Rule(
    "E010",
    "A node name contains a dot",
    "In an input, a dot separates a node from its branch or port. Use `_` or `-` in the name.",
)
UNKNOWN_BRANCH = Rule(
    "unknown-branch",
    "Unknown branch or port",
    """A route's branches are the keys of its `conditions`, and its `default`. A cull has the port that `removed_to`
    names, and a composition has its `outputs`.""",
)
READ_WITHOUT_BRANCH = Rule(
    "missing-branch",
    "A route is read without a branch",
    """Every row leaves a route by a branch, so write `route.branch`. Only a node that has a branch's name may omit
    it. A composition with several outputs is read in the same way.""",
)
READS_SINK = Rule(
    "reads-sink", "A sink is used as an input", "A sink has no output. Read the sink's own input instead."
)
NO_SOURCE = Rule("no-source", "A pipeline has no source", "Every pipeline needs at least one node of `type: source`.")

UNSUPPORTED_DATE_LOCALE = Rule(
    "E119", "`date_locale` is not supported", "Remove it, and list the formats under `date_formats`."
)
UNSUPPORTED_LOG_RULES = Rule(
    "E124", "`log_rules` is not supported", "Remove it, and declare events under a transform's `log`."
)
UNSUPPORTED_INCLUDE_PROVENANCE = Rule(
    "E125", "`include_provenance` is not supported", "Remove it, and set `write_meta: true` on each sink that needs it."
)
UNKNOWN_DLQ_SOURCE = Rule(
    "E317", "`per_source` names no source", "Each key under `dlq.per_source` is a source node's name."
)
MAX_RATE_OUT_OF_RANGE = Rule(
    "E318",
    "`max_rate` is out of range",
    "It is a fraction of the rows read, above 0 and at most 1. For 5%, write `0.05`.",
)
RESUME_THRESHOLD_OUT_OF_RANGE = Rule(
    "E324",
    "`resume_threshold` is out of range",
    "Reading pauses at 0.8 of the memory limit, so the threshold must be above 0 and below 0.8.",
)
INVALID_OR_EXCEEDED_TYPE_ERROR_THRESHOLD = Rule(
    "E368",
    "`type_error_threshold` is out of range or exceeded",
    (
        "It is the fraction of rows, from 0 to 1, that may have a value of the wrong type. A run stops when it is "
        "exceeded."
    ),
)

DUPLICATE_VARIABLE_DECLARATION = Rule(
    "duplicate-variable",
    "A scoped variable is declared twice",
    "Declare each scoped variable in exactly one transform, with a name that is not built in.",
)
READS_INIT_NODE = Rule(
    "E164",
    "A node reads an init transform",
    """A transform with `phase: init` finishes before the main run starts. It provides variables, not rows, so only
    another init transform may read it.""",
)
READ_BEFORE_WRITE = Rule(
    "E171",
    "A variable may be read before it is written",
    "Read a scoped variable downstream of the transform that declares it, or give that transform `phase: init`.",
)
AMBIGUOUS_SOURCE_VARIABLE = Rule(
    "E172",
    "A `$source` variable is read after a merge or a combine without its input",
    "Write `$source.INPUT.KEY`, where `INPUT` is the merged node's name or the combine's qualifier.",
)
INIT_READS_RUNTIME_VARIABLE = Rule(
    "E175",
    "An init transform reads a variable that is written later",
    "Init transforms run first. Set `phase: init` on the variable's writer too, or remove it from the reader.",
)

UNKNOWN_WINDOW_COLUMN = Rule(
    "E150b",
    "Unknown column in a window",
    "`group_by` and `sort_by` see the transform's input, not its emits. Compute the column in an earlier node.",
)
WINDOW_ON_MERGE = Rule(
    "E150d", "A window reads a merge directly", "Put a transform between the merge and the windowed transform."
)
WINDOW_OVER_ARRAY = Rule(
    "E150e",
    "A window function reads a collected array",
    "Use `match: all` in the combine, or reduce the array to one value in an earlier transform.",
)
CROSS_SOURCE_WINDOW = Rule(
    "cross-source-window",
    "A window names another source",
    """A window reads only its transform's input. Upstream accepts `source` and `on` and ignores them, so its results
    come from the wrong rows. Summarize the other source in an aggregate, and join the result in a combine.""",
)
NULL_ORDER_DROP_OUTSIDE_SINK = Rule(
    "null-order-drop",
    "`null_order: drop` is used outside a sink",
    """A window's `sort_by` and the `order_by` of a reshape or a cull only order rows. To remove the rows that have a
    null, add a transform with `filter not column.is_null()` before the node.""",
)
MULTI_STATEMENT_LOG_CONDITION = Rule(
    "E373", "A log condition is more than one expression", "Join the parts with `and` or `or`."
)
UNKNOWN_LOG_FIELD = Rule("E374", "Unknown column in a log event", "`fields` sees the transform's input, not its emits.")
CONFLICTING_LOG_FIELDS = Rule(
    "E375", "One log event has two sets of fields", "Give both declarations the same `fields`, or rename one event."
)

NO_WATERMARK = Rule(
    "E156",
    "A time window has a source with no watermark",
    (
        "A row's event time comes from its source's `watermark.column`. Declare one on every source that feeds the "
        "aggregate."
    ),
)
STREAMING_WITHOUT_CORRELATION_KEY = Rule(
    "E15Y",
    "A streaming aggregate does not group by the correlation key",
    """A streaming aggregate cannot retract a rejected correlation group from rows that it has already emitted. Add
    the key to `group_by`, or remove `strategy: streaming`.""",
)
UNSORTED_INPUT = Rule(
    "unsorted-input",
    "A streaming aggregate's input is not known to be sorted",
    """The source's `sort_order` must begin with the group columns, and no node in between may emit a sort column,
    use `distinct`, or merge or combine inputs.""",
)

MERGE_COLUMN_MISMATCH = Rule(
    "E314",
    "A merge's inputs have different columns",
    (
        "All inputs need the same column names in the same order. Types may differ. Emit any missing column in a "
        "transform."
    ),
)
MERGE_UNMAPPED_MODE_MISMATCH = Rule(
    "E315",
    "A merge's inputs disagree on undeclared columns",
    "Either all of the sources keep the columns that their schemas do not declare, or none does. See `on_unmapped`.",
)

INVALID_COMBINE_INPUT_COUNT = Rule(
    "E300",
    "A combine has too few or too many inputs",
    "A combine takes 2 to 8 inputs. To join more, chain several combines.",
)
INVALID_COMBINE_QUALIFIER = Rule(
    "E301",
    "A qualifier starts with `$` or contains a dot",
    "CXL refers to a column as `qualifier.column`, so a qualifier must be a plain identifier.",
)
UNLINKED_COMBINE_INPUTS = Rule(
    "E305",
    "A combine's `where` does not link its inputs",
    "Each input needs an `==`, `<`, `<=`, `>` or `>=` against another input's columns, outside any `or`.",
)
UNKNOWN_COMBINE_DRIVER = Rule(
    "E306", "`drive` names no input", "`drive` takes a key of the combine's `input`, not a node name."
)
COMBINE_NO_EMIT = Rule(
    "E309",
    "A combine emits nothing",
    "A combine outputs only the columns that its `cxl` emits. Emit each column that you need.",
)
COMBINE_COLLECT_WITH_CXL = Rule(
    "E311",
    "A combine with `match: collect` has CXL",
    """`match: collect` outputs the driver's columns and an array of its matches. Write `cxl: ""`, and compute other
    columns in a later transform.""",
)
UNSUPPORTED_RANGE_JOIN_TYPE = Rule(
    "E327",
    "Unsupported type in a range join",
    "Both sides must be numbers, dates or datetimes, each of one known type. Convert a side, as with `to_float()`.",
)

EMPTY_JOIN = Rule(
    "empty-join",
    "A combine matched no row",
    """A run or a preview found no match for any driver row. Usually `where` compares the wrong columns, or the values
    differ in case, spacing or leading zeros. If that is expected, add `# clinker: ignore[empty-join]`.""",
    Severity.WARNING,
)
NEAR_MISS_LITERAL = Rule(
    "near-miss-literal",
    "A string literal differs from a column's values only in case or spacing",
    """Strings are compared exactly. No previewed row equals the literal, but some do if case and whitespace are
    ignored. Change the literal, or normalize the column first, as with `.trim().lower()`.""",
    Severity.WARNING,
)

INVALID_RESHAPE_RULE = Rule(
    "reshape-rule",
    "Invalid reshape rule",
    (
        "A rule cannot change a partition column or read `$doc`. With `copy_from: none`, `overrides` must set every "
        "column."
    ),
)

UNREAD_NODE = Rule(
    "unread-node",
    "A node's rows reach no sink",
    "No node reads this node, so its rows are discarded. Connect it to a sink or another node, or remove it.",
    Severity.WARNING,
)
UNREAD_BRANCH = Rule(
    "unread-branch",
    "A branch's rows reach no sink",
    """No node reads this branch or port, so its rows are discarded. Add a sink for it. If that is intended, add `#
    clinker: ignore[unread-branch]`.""",
    Severity.WARNING,
)
UNUSED_VARIABLE = Rule(
    "unused-variable",
    "A variable is never read",
    "No CXL reads the variable, so neither its default nor a channel's value has any effect. Read it, or remove it.",
    Severity.WARNING,
    marks_unnecessary_code=True,
)
NO_DEAD_LETTER_FILE = Rule(
    "no-dead-letter-file",
    "No dead-letter file is configured",
    "With `strategy: continue` and no `dlq.path`, failed rows are counted and then discarded. Set `dlq.path`.",
    Severity.WARNING,
)
