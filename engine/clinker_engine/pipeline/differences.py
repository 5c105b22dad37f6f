"""Differences from upstream in the graph and the pipeline settings."""

from clinker_engine.base.compatibility import Difference

OUTPUT_NODE_TYPE_ALIAS = Difference(
    "output-spelling",
    "`type: output`",
    local="`output` and `sink` are the same node.",
    upstream="Upstream accepts only `sink`.",
    rewrite="Write `type: sink`.",
    is_legacy_syntax=True,
)
EARLY_PIPELINE_ERRORS = Difference(
    "early-pipeline-errors",
    "Pipeline errors that are found before a run",
    local="""These are errors when checking: an unknown branch or method; a route read without a branch; a sink used
         as an input; a merge with mismatched columns or no inputs; a type error in a validation; a time window of zero
         length; an invalid default for a `date` variable; a variable that one transform declares twice, or that a route
         reads before it is written; a malformed `memory.limit`.""",
    upstream="Upstream accepts these in `--dry-run`, then fails during the run or ignores the setting.",
)
MEMORY_LIMIT_VALUES = Difference(
    "memory-limit",
    "`memory.limit` such as `2GB`, `1.5G` or `1M`",
    local="Any common unit is read, and no limit is too small.",
    upstream="""Upstream reads only a whole number with `K`, `M` or `G`, and otherwise uses its default limit. Without
    `backpressure: spill`, it rejects a limit below its own start-up memory, about `24M` (E312).""",
)
