"""Diagnostics about compositions and their calls."""

from clinker_engine.base.diagnostics import Rule, Severity

INVALID_SIGNATURE = Rule(
    "E101",
    "A composition's `_compose` block has an invalid value",
    "`_compose` declares the composition's name, ports and settings. The message says what is expected.",
)
PORT_MISMATCH = Rule(
    "E102",
    "A port does not match the node that it is bound to",
    """An input port is bound to a node, not to a branch. That node has each column of the port, with the port's
    type. `{ nullable: T }` also accepts `T`, and `any` accepts every type; nothing is converted. An output port names a
    node of the body, or one of its branches.""",
)
INVALID_BINDING = Rule(
    "E103",
    "A port, a setting or a resource cannot be bound",
    (
        "A call can set only the ports, settings and resource slots that `_compose` declares. A setting's value must "
        "have its declared type, and be within its `range` or `enum`. A slot is bound to an id from "
        "`[catalog.resources]`, and a source in the body reads a slot, never a path. A call has no `input` if the "
        "composition has no input port. No layer of a channel may override a value that a lower layer marks `fixed`."
    ),
)
MISSING_BINDING = Rule(
    "E104",
    "A call lacks a required port or setting",
    """Bind the port under `inputs`, or give the setting under `config`. A port must be bound if it is `required`, if a
    node of the body reads it, or if an output names it.""",
)
BODY_CYCLE = Rule(
    "E107",
    "A composition's nodes form a cycle",
    "A node of a body cannot read its own output, directly or through other nodes.",
)
READS_CALLER_NODE = Rule(
    "E108",
    "A composition reads a node of its caller",
    "A body reads its own nodes and its input ports. To read a node of the caller, declare a port and bind it.",
)
EMPTY_BODY = Rule("E111", "A composition has no nodes", "`nodes` needs at least one node.")
INVALID_BODY = Rule(
    "E115",
    "A node in a composition has an invalid setting",
    "The nodes of a body follow the same rules as those of a pipeline. The message says what is expected.",
)
UNDECLARED_COLUMN = Rule(
    "E169",
    "A composition uses a column that its port does not declare",
    """The caller's other columns pass through the call, but the body can name only those in the port's `schema`.
    Declare the column there.""",
)
UNLISTED_VARIABLE = Rule(
    "E173",
    "A composition reads a variable that `scoped_vars` does not list",
    "A body sees a caller's `$pipeline`, `$source` or `$record` variable only if `_compose.scoped_vars` lists it.",
)
VARIABLE_MISMATCH = Rule(
    "E174",
    "The caller does not declare a variable that `scoped_vars` lists",
    "Each entry of `_compose.scoped_vars` is declared, with the same type, by a transform of the caller.",
)
REJECTED_CALL_KEY = Rule(
    "E377",
    "A call has `alias` or `outputs`",
    "A call is identified by its `name`. Its outputs are declared in `_compose.outputs`, and read as `name.port`.",
)
BODY_SINK_WITH_DOCUMENT_DLQ = Rule(
    "E378",
    "A composition has a sink while a source dead-letters whole documents",
    """Under `dlq_granularity: document`, every sink is declared in the pipeline. Pass the rows out through an output
    port, and write them there.""",
)
REPLACED_COLUMN = Rule(
    "W101",
    "A composition replaces a column that its port does not declare",
    """The body emits a column with the name of one that the caller passes through, so the caller's value is lost.
    Declare the column in the port's `schema` if that is intended, or else emit another name.""",
    Severity.WARNING,
)
UNKNOWN_COMPOSITION = Rule(
    "unknown-composition",
    "A composition's file cannot be found",
    (
        "`use` is a path relative to the calling file's directory. If that does not exist, the only `.comp.yaml` "
        "with that file name in the workspace is used."
    ),
)
RECURSIVE_CALL = Rule(
    "recursive-call", "A composition calls itself", "Calls cannot form a cycle, directly or indirectly."
)
UNBOUND_INPUT = Rule(
    "unbound-input",
    "A call's `input` is not bound to any port",
    "Only `inputs` binds the ports of a composition. `input` does not pass any rows to it.",
    Severity.WARNING,
)
