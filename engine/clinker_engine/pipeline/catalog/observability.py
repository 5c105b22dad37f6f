"""The shape of `[observability]` in `clinker.toml`. This engine exports nothing, but upstream reads the table."""

from collections.abc import Iterator
from typing import cast

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.pipeline.endpoints.value_shapes import FILE_SIZE_SHAPE
from clinker_engine.shapes import (
    TEXT,
    ChoiceShape,
    IntegerShape,
    KeyDeclaration,
    ListOf,
    ParsedScalarShape,
    Record,
    Struct,
    key,
    optional,
)
from clinker_engine.shapes.rules import INVALID_VALUE, MISSING_KEY

_KB, _MB = 1000, 1000**2
_DEFAULT_ARENA_BYTES = 4 * _MB


def declare_size_key(doc: str, default: int, max_size_text: str) -> KeyDeclaration[int]:
    max_bytes = cast(int, FILE_SIZE_SHAPE.parse(max_size_text))

    def parse_bounded_size(text: str) -> int | None:
        return byte_count if (byte_count := FILE_SIZE_SHAPE.parse(text)) and byte_count <= max_bytes else None

    return key(
        ParsedScalarShape(
            f"a size from 1 byte to `{max_size_text}`", parse_bounded_size, default, FILE_SIZE_SHAPE.json_types
        ),
        doc,
        default=default,
    )


def declare_positive_int_key(doc: str, default: int, maximum: int) -> KeyDeclaration[int]:
    return key(IntegerShape(1, maximum), doc, default=default)


def _check_maximum(record: Record, key_name: str, maximum: int, maximum_label: str) -> Iterator[Diagnostic]:
    if (value := getattr(record, key_name)) > maximum:
        yield INVALID_VALUE.create_diagnostic(
            record.get_value_span(key_name), f"`{key_name}` is {value:,}, which exceeds {maximum_label} ({maximum:,})."
        )


def _check_dependent_key(record: Record, key_name: str, selector_key: str, selector_value: str) -> Iterator[Diagnostic]:
    """Check that the key `key_name` is present exactly when `selector_key` has `selector_value`."""
    is_key_required = getattr(record, selector_key) == selector_value
    if is_key_required and not record.has_valid_value(key_name):
        yield MISSING_KEY.create_diagnostic(
            record.get_value_span(selector_key), f"`{selector_value}` requires `{key_name}`."
        )
    elif record.has_valid_value(key_name) and not is_key_required:
        yield INVALID_VALUE.create_diagnostic(
            record.get_key_span(key_name), f'`{key_name}` is allowed only with `{selector_key} = "{selector_value}"`.'
        )


_DROP_POLICY_SHAPE = ChoiceShape({"drop_newest": "New events are dropped while the queue is full."})


class CollectorAuth(Record):
    """Authentication with the collector."""

    mode = key(
        ChoiceShape({"none": "Send no credentials.", "reference": "Look up the credentials by name."}),
        "The authentication method.",
    )
    reference = key(TEXT, "The name of the stored credentials.", default=None)

    def check(self) -> Iterator[Diagnostic]:
        return _check_dependent_key(self, "reference", "mode", "reference")


class OtlpCollector(Record):
    """The OpenTelemetry collector that receives logs, metrics and traces."""

    endpoint = key(TEXT, "The collector's HTTPS origin.")
    auth = key(Struct(CollectorAuth), "Authentication with the collector.")
    connect_timeout_ms = declare_positive_int_key("The connection timeout, in milliseconds.", 1000, 60_000)
    request_timeout_ms = declare_positive_int_key("The timeout of one request, in milliseconds.", 5000, 60_000)
    retry_max_attempts = declare_positive_int_key("The maximum number of attempts for one batch.", 3, 10)
    retry_total_timeout_ms = declare_positive_int_key(
        "The timeout of all attempts together, in milliseconds.", 10_000, 60_000
    )
    max_response_bytes = declare_size_key("The maximum size of a response.", 64 * _KB, "1MB")

    def check(self) -> Iterator[Diagnostic]:
        yield from _check_maximum(self, "connect_timeout_ms", self.request_timeout_ms, "`request_timeout_ms`")
        yield from _check_maximum(self, "request_timeout_ms", self.retry_total_timeout_ms, "`retry_total_timeout_ms`")


class LineageDataset(Record):
    """The name that lineage systems use for the data of one source or sink."""

    node = key(TEXT, "The source or sink, or `call.node` for one in a composition.")
    canonical_datasource = key(TEXT, "The dataset's URI, such as `s3://lake/orders`.", default=None)
    catalog_namespace = key(TEXT, "The dataset's namespace in a data catalog. Requires `catalog_name`.", default=None)
    catalog_name = key(TEXT, "The dataset's name in that namespace.", default=None)

    def check(self) -> Iterator[Diagnostic]:
        has_namespace, has_name = self.has_valid_value("catalog_namespace"), self.has_valid_value("catalog_name")
        if has_namespace != has_name or has_name == self.has_valid_value("canonical_datasource"):
            message = "Give either `canonical_datasource`, or both `catalog_namespace` and `catalog_name`."
            yield INVALID_VALUE.create_diagnostic(self.node.span, message)


class LineageExport(Record):
    """The OpenLineage events of a run."""

    identity_mode = key(
        ChoiceShape(
            {"external": "By the `dataset` entries.", "local_diagnostic_paths": "By their paths on this machine."}
        ),
        "How datasets are named.",
        default="external",
    )
    dataset = optional(ListOf(Struct(LineageDataset)), "A name for the data of each source and sink.")
    queue_bytes = declare_size_key("The maximum total size of queued events.", _MB, "64MB")
    max_event_bytes = declare_size_key("The maximum size of one event.", 64 * _KB, "1MB")
    drop_policy = key(_DROP_POLICY_SHAPE, "What happens when the queue is full.", default="drop_newest")
    flush_timeout_ms = declare_positive_int_key(
        "The timeout for sending the remaining events at the end of a run, in milliseconds.", 5000, 60_000
    )

    def check(self) -> Iterator[Diagnostic]:
        yield from _check_dependent_key(self, "dataset", "identity_mode", "external")
        yield from _check_maximum(self, "max_event_bytes", self.queue_bytes, "`queue_bytes`")


class FieldPolicy(Record):
    """Allows one column of one log event to be exported. Without a policy, no column is exported."""

    event = key(TEXT, "The `name` of a `log` entry.")
    field = key(TEXT, "One of its `fields`.")
    action = key(
        ChoiceShape({"allow": "Export the value.", "hash": "Export its hash.", "replace": "Export `replacement`."}),
        "What is exported.",
    )
    replacement = key(TEXT, "The string to export instead of the value.", default=None)

    def check(self) -> Iterator[Diagnostic]:
        return _check_dependent_key(self, "replacement", "action", "replace")


class ObservabilitySettings(Record):
    """Upstream's telemetry and lineage export."""

    arena_bytes = declare_size_key(
        "The memory for queued telemetry. It is split into two lanes, by severity.", _DEFAULT_ARENA_BYTES, "64MB"
    )
    ordinary_lane_bytes = declare_size_key(
        "The size of the lane for ordinary events. By default, three quarters of `arena_bytes`.", 3 * _MB, "64MB"
    )
    high_severity_lane_bytes = declare_size_key(
        "The size of the lane for high-severity events. By default, a quarter of `arena_bytes`.", _MB, "64MB"
    )
    max_batch_bytes = declare_size_key("The maximum size of one batch.", 256 * _KB, "1MB")
    max_attributes_per_event = declare_positive_int_key("The maximum number of attributes of one event.", 32, 256)
    max_attribute_bytes = declare_size_key("The size at which an attribute is truncated.", 4 * _KB, "64KB")
    drop_policy = key(_DROP_POLICY_SHAPE, "What happens when a lane is full.", default="drop_newest")
    sample_every = declare_positive_int_key("The sampling interval: one event in this many is exported.", 1, 1_000_000)
    rate_limit_per_second = declare_positive_int_key("The maximum number of events per second.", 1000, 1_000_000)
    rate_limit_burst = declare_positive_int_key("The maximum number of events in one burst.", 1000, 1_000_000)
    flush_timeout_ms = declare_positive_int_key(
        "The timeout for sending the remaining events at the end of a run, in milliseconds.", 15_000, 60_000
    )
    otlp = key(Struct(OtlpCollector), "The collector that receives logs, metrics and traces.", default=None)
    lineage = key(Struct(LineageExport), "The OpenLineage events of a run.", default=None)
    field_policy = optional(ListOf(Struct(FieldPolicy)), "The logged columns that may be exported.")

    def check(self) -> Iterator[Diagnostic]:
        ordinary_bytes, high_severity_bytes = self._get_lane_sizes()
        if min(ordinary_bytes, high_severity_bytes) < 1 or (
            self.has_valid_value("arena_bytes") and ordinary_bytes + high_severity_bytes != self.arena_bytes
        ):
            yield INVALID_VALUE.create_diagnostic(
                self.get_value_span("arena_bytes"),
                "`ordinary_lane_bytes` and `high_severity_lane_bytes` must add up to `arena_bytes`.",
            )
        else:
            yield from _check_maximum(
                self, "max_batch_bytes", min(ordinary_bytes, high_severity_bytes), "the smaller lane"
            )
        if self.otlp:
            yield from _check_maximum(self.otlp, "retry_total_timeout_ms", self.flush_timeout_ms, "`flush_timeout_ms`")
        policy_by_field: dict[tuple[str, str], FieldPolicy] = {}
        for policy in self.field_policy:
            if policy_by_field.setdefault((policy.event, policy.field), policy) is not policy:
                yield INVALID_VALUE.create_diagnostic(
                    policy.field.span, f"`{policy.field}` of `{policy.event}` already has a policy."
                )

    def _get_lane_sizes(self) -> tuple[int, int]:
        """A lane that is not set takes the rest of the arena."""
        ordinary_bytes, high_severity_bytes = self.ordinary_lane_bytes, self.high_severity_lane_bytes
        if self.has_valid_value("ordinary_lane_bytes"):
            if not self.has_valid_value("high_severity_lane_bytes"):
                high_severity_bytes = self.arena_bytes - ordinary_bytes
            return ordinary_bytes, high_severity_bytes
        high_severity_bytes = (
            high_severity_bytes if self.has_valid_value("high_severity_lane_bytes") else self.arena_bytes // 4
        )
        return self.arena_bytes - high_severity_bytes, high_severity_bytes
