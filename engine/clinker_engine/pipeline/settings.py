"""The `pipeline` and `error_handling` sections."""

import re
from collections.abc import Iterable
from typing import ClassVar

from clinker_engine.base.diagnostics import Diagnostic, Fix
from clinker_engine.base.span import Edit, Span
from clinker_engine.base.yaml.tree import YamlNode
from clinker_engine.pipeline import differences, rules
from clinker_engine.pipeline.variables import VariableSpec
from clinker_engine.shapes import (
    BOOLEAN,
    BYTE_SIZE_SHAPE,
    TEXT,
    ChoiceShape,
    IntegerShape,
    ListOf,
    MapOf,
    NumberShape,
    Record,
    ReferenceKind,
    RejectedKey,
    SpannedString,
    Struct,
    TextShape,
    key,
    optional,
)
from clinker_engine.shapes.rules import IGNORED_KEY

FILE_PATH_SHAPE = TextShape(ReferenceKind.FILE)


class _FanoutPolicyShape(ChoiceShape):
    def read(self, node: YamlNode, diagnostics: list[Diagnostic], diagnostic_span: Span) -> SpannedString | None:
        policy = super().read(node, diagnostics, diagnostic_span)
        if policy is not None and policy != "any":
            message = f"`correlation_fanout_policy: {policy}` has no effect, here or upstream."
            diagnostics.append(IGNORED_KEY.create_diagnostic(policy.span, message))
        return policy


FANOUT_POLICY_SHAPE = _FanoutPolicyShape(
    {
        "any": "Reject a row if any group that it comes from is rejected.",
        "all": "Reject a row only if every group that it comes from is rejected.",
        "primary": "Reject a row only if the driver row's group is rejected.",
    }
)
_MIN_UPSTREAM_MEMORY_BYTES = 24 * 1024**2
_BACKPRESSURE_DESCRIPTIONS = {
    "pause": "Pause reading until memory is freed.",
    "spill": "Spill rows to disk.",
    "both": "Pause, then spill.",
}
_STRATEGY_DESCRIPTIONS = {
    "fail_fast": "Stop at the first row that fails, and write nothing.",
    "continue": "Write a failed row to the dead-letter file, and continue.",
}
_RATE_SHAPE = NumberShape("above 0 and at most 1", lambda rate: 0 < rate <= 1, rule=rules.MAX_RATE_OUT_OF_RANGE)


class MemorySettings(Record):
    """The memory budget of a run. These settings do not affect results."""

    limit = key(BYTE_SIZE_SHAPE, "Above this size, rows are spilled to disk. The default is `512M`.", default=None)
    backpressure = key(
        ChoiceShape(_BACKPRESSURE_DESCRIPTIONS), "What to do when memory use approaches the limit.", default="pause"
    )
    resume_threshold = key(
        NumberShape(
            "above 0 and below 0.8", lambda fraction: 0 < fraction < 0.8, rule=rules.RESUME_THRESHOLD_OUT_OF_RANGE
        ),
        "The fraction of the limit below which paused reading resumes.",
        default=None,
    )

    def check(self) -> Iterable[Diagnostic]:
        if self.limit is None:
            return
        span = self.get_value_span("limit")
        if not re.fullmatch(r"(?i)[0-9]+[kmg]?", self.yaml.get_text("limit") or ""):
            limit_bytes = self.limit if self.backpressure == "spill" else max(self.limit, _MIN_UPSTREAM_MEMORY_BYTES)
            limit_text = f"{limit_bytes // 1024}K"
            yield differences.MEMORY_LIMIT_VALUES.create_diagnostic(
                span, Fix(f"Change to `{limit_text}`", (Edit(span, limit_text),))
            )
        elif self.limit < _MIN_UPSTREAM_MEMORY_BYTES and self.backpressure != "spill":
            yield differences.MEMORY_LIMIT_VALUES.create_diagnostic(span)


class ConcurrencySettings(Record):
    """Thread settings."""

    threads = key(IntegerShape(), "The maximum number of threads.", default=None)
    chunk_size = key(IntegerShape(), "The number of rows that a thread processes at once.", default=None)


class MetricsSettings(Record):
    """Where `clinker run` writes its metrics."""

    spool_dir = key(FILE_PATH_SHAPE, "The directory that gets one JSON file for each run.", default=None)


class PipelineSettings(Record):
    """The pipeline's name, variables and limits."""

    rejected_keys: ClassVar = {
        "date_locale": RejectedKey(rules.UNSUPPORTED_DATE_LOCALE, "List the formats under `date_formats`."),
        "log_rules": RejectedKey(rules.UNSUPPORTED_LOG_RULES, "Declare events under a transform's `log`."),
        "include_provenance": RejectedKey(rules.UNSUPPORTED_INCLUDE_PROVENANCE, "Set `write_meta: true` on a sink."),
        "memory_limit": RejectedKey(Record.unknown_key_rule, "Write `memory: { limit: ... }`."),
    }

    name = key(TEXT, "The pipeline's name, for logs and `$pipeline.name`.")
    vars = optional(
        MapOf(Struct(VariableSpec)), "Variables that CXL reads as `$vars.name`. A channel may override them."
    )
    memory = optional(Struct(MemorySettings), "The memory budget of a run.")
    batch_size = key(
        IntegerShape(1), "The number of rows passed between nodes at once. It does not affect results.", default=None
    )
    date_formats = optional(ListOf(TEXT), "The formats to try for a date column that has no `format`.")
    rules_path = key(FILE_PATH_SHAPE, "The directory in which `use` finds CXL modules.", default=None)
    concurrency = optional(Struct(ConcurrencySettings), "Thread settings.")
    metrics = key(Struct(MetricsSettings), "Where each run writes its metrics, as a JSON file.", default=None)


class SourceDeadLetterSettings(Record):
    """The path and the rate limit of a dead-letter file."""

    path = key(FILE_PATH_SHAPE, "The CSV file to write. It is written only if it has rows.", default=None)
    max_rate = key(
        _RATE_SHAPE, "Stop the run when this fraction of the rows read have become dead letters.", default=None
    )
    min_records = key(
        IntegerShape(), "The number of rows to read before `max_rate` applies. The default is 100.", default=None
    )


class DeadLetterSettings(SourceDeadLetterSettings):
    """Where failed rows are written, and how many are tolerated."""

    include_reason = key(BOOLEAN, "Whether to write each error's category and message.", default=True)
    include_source_row = key(BOOLEAN, "Whether to write the failed row's columns.", default=True)
    per_source = optional(
        MapOf(Struct(SourceDeadLetterSettings), TextShape(ReferenceKind.SOURCE)),
        "A separate path or rate limit for a source's rows.",
    )


class ErrorHandlingSettings(Record):
    """How failed rows are handled."""

    rejected_keys: ClassVar = {
        "correlation_key": RejectedKey(Record.unknown_key_rule, "Set it in the source's `config`.")
    }

    strategy = key(
        ChoiceShape(_STRATEGY_DESCRIPTIONS, corrections={"best_effort": "continue"}),
        "Whether a failure stops the run.",
        default="fail_fast",
    )
    dlq = key(
        Struct(DeadLetterSettings),
        "Where failed rows are written. Without it, a source value of the wrong type stops the run.",
        default=None,
    )
    type_error_threshold = key(
        NumberShape(
            "from 0 to 1", lambda fraction: 0 <= fraction <= 1, rule=rules.INVALID_OR_EXCEEDED_TYPE_ERROR_THRESHOLD
        ),
        "Stop the run when more than this fraction of the rows read have a value of the wrong type.",
        default=None,
    )
    max_group_buffer = key(IntegerShape(), "The maximum number of rows in one correlation group.", default=100_000)
    correlation_fanout_policy = key(
        FANOUT_POLICY_SHAPE, "Which groups can reject a joined row. Neither engine applies this setting.", default="any"
    )
