"""Where compositions differ from upstream."""

from clinker_engine.base.compatibility import Difference

SEVERAL_OUTPUTS = Difference(
    "several-outputs",
    "A composition with several output ports",
    local="Each port carries its own rows.",
    upstream="Upstream stops a run if the output ports of a composition name different nodes.",
    rewrite="Give it one output, and route the rows after the call.",
)
BRANCH_AS_OUTPUT = Difference(
    "branch-as-output",
    "An output port that names a branch",
    local="It carries the branch's rows.",
    upstream="Upstream stops a run if an output port of a composition names a route's branch.",
    rewrite="Put a transform after the branch, and name that.",
)
BODY_SINK = Difference(
    "body-sink",
    "A sink in a composition",
    local="It writes its file.",
    upstream="Upstream stops a run if a composition contains a sink.",
    rewrite="Pass the rows out through a port, and write them in the pipeline.",
)
BODY_VARIABLES = Difference(
    "body-variables",
    "`declares` in a composition",
    local="The variables can be used in the body, and not outside it.",
    upstream="Upstream does not let a composition read the variables that it declares.",
    rewrite="Declare them in the pipeline, and list them under `_compose.scoped_vars`.",
)
CALL_ERRORS_REPORTED_BEFORE_RUN = Difference(
    "early-call-errors",
    "Errors in a composition call",
    local=(
        "These are errors: a setting or a default of the wrong type or outside its `range` or `enum`, an "
        "unknown `input` of a call, an output port that is not declared or names no node, and a `use` that "
        "matches only by a file name which two compositions share."
    ),
    upstream="Upstream accepts these in `--dry-run`, then computes nulls, fails or picks one of the files.",
)
