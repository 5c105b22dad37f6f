"""Valid features that this engine cannot run. They pass the check, and a run rejects them before it reads any data."""

from collections.abc import Iterator
from typing import NamedTuple

from clinker_engine.base.span import Span
from clinker_engine.pipeline.catalog.catalog import load_catalog
from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage
from clinker_engine.shapes import Record

UNSUPPORTED_FEATURES: list[UnsupportedFeature] = []
IGNORED_FEATURES: list[UnsupportedFeature] = []


class UnsupportedFeature:
    """`description` completes "cannot run ...". `trigger_description` names the keys that enable the feature.

    A feature that `is_ignored` affects no row, so a run warns instead of stopping.
    """

    __slots__ = ("description", "is_ignored", "trigger_description")

    def __init__(self, description: str, trigger_description: str, *, is_ignored: bool = False) -> None:
        self.is_ignored = is_ignored
        self.description = description
        self.trigger_description = trigger_description
        (IGNORED_FEATURES if is_ignored else UNSUPPORTED_FEATURES).append(self)


class FeatureUse(NamedTuple):
    feature: UnsupportedFeature
    span: Span

    @property
    def message(self) -> str:
        if self.feature.is_ignored:
            return f"This engine ignores {self.feature.description}. No row is affected."
        return f"This is valid, but this engine cannot run {self.feature.description}."


PIPELINE_COUNTERS = UnsupportedFeature(
    "`$pipeline` counters that depend on the batch size; the run summary and the metrics file have their totals",
    "CXL that reads `ok_count`, `dlq_count`, `filtered_count` or `distinct_count` of `$pipeline`",
)
UNSUPPORTED_COUNTER_NAMES = frozenset({"ok_count", "dlq_count", "filtered_count", "distinct_count"})

TELEMETRY_EXPORT = UnsupportedFeature("telemetry export", "`[observability.otlp]` in `clinker.toml`", is_ignored=True)
INPUT_STAGING = UnsupportedFeature("the staging of inputs", "`[storage.staging]` in `clinker.toml`", is_ignored=True)
PUBLICATION_SETTINGS = UnsupportedFeature(
    "the publication settings", "`[storage.publication]` in `clinker.toml`", is_ignored=True
)


def find_unsupported_uses(plan: ExecutionPlan) -> Iterator[FeatureUse]:
    for stage in plan.stages:
        yield from find_unsupported_uses_in_stage(stage)


def find_ignored_settings(plan: ExecutionPlan) -> Iterator[FeatureUse]:
    """The settings that change no row and have no effect here. A run warns about each and continues."""
    settings = load_catalog(plan.workspace, plan.workspace_root).settings
    if settings.observability:
        yield from _find_configured_features(settings.observability, otlp=TELEMETRY_EXPORT)
    if settings.storage.staging.enabled:
        yield FeatureUse(INPUT_STAGING, settings.storage.get_key_span("staging"))
    if settings.has_valid_value("storage") and settings.storage.has_valid_value("publication"):
        yield FeatureUse(PUBLICATION_SETTINGS, settings.storage.get_key_span("publication"))


def find_unsupported_uses_in_stage(stage: PlanStage) -> Iterator[FeatureUse]:
    for program in stage.checked_node.programs.values():
        builtin_reads = (read for read in program.variable_reads if read.symbol is None)
        yield from (
            FeatureUse(PIPELINE_COUNTERS, read.span) for read in builtin_reads if read.name in UNSUPPORTED_COUNTER_NAMES
        )


def _find_configured_features(record: Record, **feature_by_key: UnsupportedFeature) -> Iterator[FeatureUse]:
    return (
        FeatureUse(feature, record.get_key_span(name))
        for name, feature in feature_by_key.items()
        if getattr(record, name, None)
    )
