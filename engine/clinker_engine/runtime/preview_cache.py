"""Reuses a stage's results from the previous preview while its node and its input rows are unchanged.

Each call of an operator is recorded with its results and side effects. The next preview replays the recording while
it makes the same calls. At the first call that differs, the operator is created and given the earlier calls again.
A source's blocks are reused while its node, its files and the settings that affect reading are unchanged.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal, NamedTuple, cast

import polars as pl

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.span import Span
from clinker_engine.pipeline.endpoints.sink import SinkNode
from clinker_engine.pipeline.failure_groups import find_retracting_aggregates
from clinker_engine.pipeline.nodes.transform import TransformNode
from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage
from clinker_engine.pipeline.secrets import SecretFlow
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.cxl.value_samples import SampleCollector
from clinker_engine.runtime.diagnostics import DiagnosticCollector, report_warning
from clinker_engine.runtime.execution.operator import Operator, OperatorResult, RunContext, SourceBlock, SourceReader
from clinker_engine.runtime.execution.registry import create_operator
from clinker_engine.runtime.execution.schedule import (
    get_input_names,
    get_lookup_input_indexes,
    get_node_type,
    uses_shared_variables,
)
from clinker_engine.runtime.formats.reading.sections import find_document_usage
from clinker_engine.runtime.operators.audit_columns import uses_audit_columns
from clinker_engine.runtime.operators.sink import SinkPreviewOperator
from clinker_engine.runtime.operators.source import SourceOperator
from clinker_engine.runtime.origins import RowOrigin
from clinker_engine.runtime.provenance import Provenance
from clinker_engine.runtime.report import JoinStatistics

_CACHEABLE_CONTEXT_ATTRIBUTES = frozenset(
    {"log", "memory", "origins", "plan", "provenance", "retraction", "truncated_stages", "variable_values"}
)
"""What a cached operator may use of its `RunContext`. One that uses anything else, such as the time, always runs."""


class _OperatorCall(NamedTuple):
    method_name: Literal["push", "close_input", "finish", "flush_buffered_sink_rows"]
    input_index: int | None
    batch: Batch | None
    truncated_inputs: frozenset[str]

    def is_equivalent(self, other: _OperatorCall) -> bool:
        return (
            self.method_name == other.method_name
            and self.input_index == other.input_index
            and self.truncated_inputs == other.truncated_inputs
            and (self.batch is None or other.batch is None or _is_identical_batch(self.batch, other.batch))
        )

    def invoke(self, operator: Operator) -> Iterator[OperatorResult]:
        arguments = (argument for argument in (self.batch, self.input_index) if argument is not None)
        yield from getattr(operator, self.method_name)(*arguments)


class _RecordedCall(NamedTuple):
    call: _OperatorCall
    results: list[OperatorResult]
    samples: SampleCollector | None
    cumulative_diagnostics: list[Diagnostic]
    """All that the operator has reported up to the end of this call."""
    dropped_count: int
    join_statistics: JoinStatistics | None


@dataclass
class _StageRecording:
    cache_key: object
    diagnostic_collector: DiagnosticCollector
    sequential_input_groups: Sequence[Sequence[int]] = ()
    calls: list[_RecordedCall] = field(default_factory=list)
    source_blocks: list[SourceBlock] = field(default_factory=list)
    source_origin_by_id: dict[int, RowOrigin] = field(default_factory=dict)
    """They locate the rows of `source_blocks` in their files."""
    memoized_values: dict[Hashable, object] = field(default_factory=dict)
    is_cacheable: bool = False
    """False after an error."""

    def is_valid_for(self, cache_key: object, plan: ExecutionPlan) -> bool:
        return self.cache_key == cache_key and self.diagnostic_collector.is_reusable_in(plan)

    def has_only_own_spans(self, stage: PlanStage) -> bool:
        """A span in another node may be stale after the next edit."""
        region = stage.checked_node.node.name.span.region
        diagnostics = self.diagnostic_collector.unredacted_diagnostics
        return all(span.region is region for diagnostic in diagnostics for span in _list_spans(diagnostic))


class PreviewCache:
    """Pass the same one to each preview of a pipeline. A replayed stage writes nothing to the log."""

    def __init__(self) -> None:
        self._recording_by_stage: dict[str, _StageRecording] = {}
        self._caching_wrapper_by_stage: dict[str, _CachingOperator | _CachingReader] = {}
        self._run_cache_key: object = None
        self._topology_hash_by_stage: dict[str, int] = {}
        self._plan_topology_hash = 0
        self._cacheable_attributes = _CACHEABLE_CONTEXT_ATTRIBUTES
        self._is_enabled = False

    def start_preview(self, run: RunContext) -> None:
        self._caching_wrapper_by_stage, self._run_cache_key, self._topology_hash_by_stage = {}, None, {}
        # Traces and retraction make a stage's results depend on other stages in ways that its rows do not show.
        is_traced = run.provenance is not None and type(run.provenance) is not Provenance
        self._is_enabled = not (is_traced or find_retracting_aggregates(run.plan))
        self._cacheable_attributes = _CACHEABLE_CONTEXT_ATTRIBUTES
        if not run.secrets:
            self._cacheable_attributes |= {"secrets"}
        if find_document_usage(run.plan, run.documents).document_table is None:
            self._cacheable_attributes |= {"documents"}
        for stage in run.plan.stages:
            node, input_hashes = stage.checked_node.node, map(self._topology_hash_by_stage.get, get_input_names(stage))
            has_window = isinstance(node, TransformNode) and bool(node.config.analytic_window)
            self._topology_hash_by_stage[stage.name] = hash(
                (node.type, has_window, stage.inputs, *get_lookup_input_indexes(stage), *input_hashes)
            )
        self._plan_topology_hash = hash(tuple(self._topology_hash_by_stage.items()))
        # A node that follows an invalid one is missing from the plan. Its recording is kept until the error is fixed.
        node_names = {node.name for node in run.plan.graph.nodes}
        self._recording_by_stage = {
            name: recording
            for name, recording in self._recording_by_stage.items()
            if name.partition(".")[0] in node_names
        }

    def create_reader(self, stage: PlanStage, run: RunContext) -> SourceReader:
        reader = SourceOperator(stage, run)
        # Reading adds to `run.documents`, and the other stages use what it added.
        if not self._is_enabled or "documents" not in self._cacheable_attributes:
            return reader
        caching_reader = _CachingReader(stage, run, reader, self._recording_by_stage.get(stage.name))
        self._caching_wrapper_by_stage[stage.name] = caching_reader
        return caching_reader

    def create_operator(self, stage: PlanStage, run: RunContext) -> Operator:
        """Call it after the readers are created, when `run.origins` is complete."""
        if not self._is_enabled or uses_shared_variables(stage):
            return create_preview_operator(stage, run)
        self._run_cache_key = self._run_cache_key or _get_run_cache_key(run)
        # How upstream writes a sink depends on the other consumers of its ancestors.
        topology_hash = (
            self._plan_topology_hash if stage.checked_node.node.is_sink else self._topology_hash_by_stage[stage.name]
        )
        cache_key = (
            self._run_cache_key,
            stage.checked_node,
            repr(stage.config_values),
            topology_hash,
            _get_mask_cache_key(stage, run.secrets),
        )
        recording = self._recording_by_stage.get(stage.name)
        if recording and not recording.is_valid_for(cache_key, run.plan):
            recording = None
        operator = _CachingOperator(stage, _ReadTrackingContext(run, self._cacheable_attributes), cache_key, recording)
        self._caching_wrapper_by_stage[stage.name] = operator
        return operator

    def finish_preview(self) -> dict[str, dict[Hashable, object]]:
        """For each cached stage, a dictionary that lasts as long as the stage's inputs and results are the same."""
        recordings = {
            name: recording
            for name, wrapper in self._caching_wrapper_by_stage.items()
            if (recording := wrapper.recording) and recording.is_cacheable
        }
        self._recording_by_stage |= recordings
        self._caching_wrapper_by_stage = {}
        return {name: recording.memoized_values for name, recording in recordings.items()}


def create_preview_operator(stage: PlanStage, run: RunContext) -> Operator:
    return SinkPreviewOperator(stage, run) if get_node_type(stage) == "sink" else create_operator(stage, run)


def _get_mask_cache_key(stage: PlanStage, secrets: SecretFlow) -> object:
    """The masks determine `memoized_values`. Those of a stage's outputs follow from these and from its node."""
    if not secrets:
        return None
    return secrets.variable_masks, [secrets.get_output_masks(port) for port in stage.inputs if port]


def _get_file_version(plan: ExecutionPlan, origin: RowOrigin) -> object:
    return origin.source_name, origin.display_path, origin.path, origin.path and plan.workspace.get_version(origin.path)


def _get_run_cache_key(run: RunContext) -> object:
    """Everything outside a stage's own node and input rows that its results may depend on."""
    plan = run.plan
    return (
        [stage.checked_node for stage in plan.stages if get_node_type(stage) == "source"],
        [_get_file_version(plan, origin) for origin in run.origins.entries],
        repr(plan.variables.get("vars")),
        repr(plan.variables.get("record")),
        plan.settings.name,
        plan.error_handling.strategy,
        uses_audit_columns(plan),
        bool(run.secrets),
        run.samples is None,
        run.provenance is None,
    )


class _CachingReader:
    def __init__(
        self, stage: PlanStage, run: RunContext, reader: SourceReader, recording: _StageRecording | None
    ) -> None:
        self._stage, self._run, self._reader = stage, run, reader
        self._previous_recording = recording
        self.recording: _StageRecording | None = None

    @property
    def total_bytes(self) -> int:
        return self._reader.total_bytes

    def read(self, row_limit: int | None) -> Iterator[SourceBlock]:
        plan, recording = self._run.plan, self._previous_recording
        origin_by_id = {
            origin_id: origin
            for origin_id, origin in enumerate(self._run.origins.entries)
            if origin.source_name == self._stage.name
        }
        sink_formats = {
            node.config.type for stage in plan.stages if isinstance(node := stage.checked_node.node, SinkNode)
        }
        file_versions = {origin_id: _get_file_version(plan, origin) for origin_id, origin in origin_by_id.items()}
        cache_key = (
            self._stage.checked_node,
            file_versions,
            row_limit,
            sink_formats,
            plan.settings,
            plan.error_handling,
        )
        if recording and recording.is_valid_for(cache_key, plan):
            self.recording = recording
            for origin_id, origin in recording.source_origin_by_id.items():
                self._run.origins.entries[origin_id] = origin
            _replay_warnings(recording.diagnostic_collector.unredacted_diagnostics)
            yield from recording.source_blocks
            return
        recording = self.recording = _StageRecording(
            cache_key, DiagnosticCollector(plan), source_origin_by_id=origin_by_id
        )
        try:
            for block in _iter_with_collector(iter(self._reader.read(row_limit)), recording.diagnostic_collector):
                recording.source_blocks.append(block)
                yield block
        finally:
            _replay_warnings(recording.diagnostic_collector.unredacted_diagnostics)
        recording.is_cacheable = recording.has_only_own_spans(self._stage)


class _ReadTrackingContext:
    """A proxy for a `RunContext` that detects the use of state that is not part of the cache key."""

    def __init__(self, run: RunContext, cacheable_attributes: frozenset[str]) -> None:
        self.run = run
        self.samples = SampleCollector() if run.samples else None
        self.has_accessed_uncacheable_attribute = False
        self._cacheable_attributes = cacheable_attributes

    def __getattr__(self, name: str) -> object:
        self.has_accessed_uncacheable_attribute |= name not in self._cacheable_attributes
        return getattr(self.run, name)


class _CachingOperator(Operator):
    def __init__(
        self, stage: PlanStage, context: _ReadTrackingContext, cache_key: object, recording: _StageRecording | None
    ) -> None:
        self._stage, self._context, self._run, self._cache_key = stage, context, context.run, cache_key
        self._input_names = frozenset(get_input_names(stage))
        self._operator: Operator | None = None
        self._call_count = 0
        if recording:
            self.recording = recording
        else:
            self._start_operator([])
        self.sequential_input_groups = self.recording.sequential_input_groups

    def push(self, batch: Batch, input_index: int) -> Iterable[OperatorResult]:
        return self._replay_or_record(_OperatorCall("push", input_index, batch, self._get_truncated_inputs()))

    def close_input(self, input_index: int) -> Iterable[OperatorResult]:
        return self._replay_or_record(_OperatorCall("close_input", input_index, None, self._get_truncated_inputs()))

    def finish(self) -> Iterable[OperatorResult]:
        return self._replay_or_record(_OperatorCall("finish", None, None, self._get_truncated_inputs()))

    def flush_buffered_sink_rows(self) -> Iterator[OperatorResult]:
        call = _OperatorCall("flush_buffered_sink_rows", None, None, self._get_truncated_inputs())
        yield from self._replay_or_record(call)
        if self._operator and not self._context.has_accessed_uncacheable_attribute:
            self.recording.is_cacheable = self.recording.has_only_own_spans(self._stage)

    def _get_truncated_inputs(self) -> frozenset[str]:
        return self._input_names & self._run.truncated_stages

    def _replay_or_record(self, call: _OperatorCall) -> Iterator[OperatorResult]:
        calls = self.recording.calls
        if self._operator is None and calls[self._call_count].call.is_equivalent(call):
            recorded_call = calls[self._call_count]
            self._apply_side_effects(recorded_call)
            yield from recorded_call.results
        else:
            yield from self._record_call(self._operator or self._start_operator(calls[: self._call_count]), call)
        self._call_count += 1

    def _start_operator(self, replayed_calls: list[_RecordedCall]) -> Operator:
        """Create the operator, and bring it to the state that it had after `replayed_calls`."""
        collector = DiagnosticCollector(self._run.plan)
        with collector.activate():
            operator = self._operator = create_preview_operator(self._stage, cast(RunContext, self._context))
            for _ in chain.from_iterable(recorded_call.call.invoke(operator) for recorded_call in replayed_calls):
                pass
        self._detach_samples()  # Those of `replayed_calls` are already recorded.
        self.recording = _StageRecording(self._cache_key, collector, operator.sequential_input_groups, replayed_calls)
        return operator

    def _record_call(self, operator: Operator, call: _OperatorCall) -> Iterator[OperatorResult]:
        collector, results = self.recording.diagnostic_collector, []
        try:
            for result in _iter_with_collector(call.invoke(operator), collector):
                results.append(result)
                yield result
        finally:
            recorded_call = _RecordedCall(
                call,
                results,
                self._detach_samples(),
                collector.unredacted_diagnostics,
                operator.dropped_count,
                operator.join_statistics,
            )
            self.recording.calls.append(recorded_call)
            self._apply_side_effects(recorded_call)

    def _apply_side_effects(self, recorded_call: _RecordedCall) -> None:
        self.dropped_count, self.join_statistics = recorded_call.dropped_count, recorded_call.join_statistics
        _replay_warnings(recorded_call.cumulative_diagnostics)
        if self._run.samples and recorded_call.samples:
            self._run.samples.merge(recorded_call.samples)

    def _detach_samples(self) -> SampleCollector | None:
        samples = self._context.samples
        return samples.move_to_new_collector() if samples and samples.spans else None


def _iter_with_collector[T](items: Iterator[T], collector: DiagnosticCollector) -> Iterator[T]:
    """Other stages run between two items, so `collector` is active only while one is computed."""
    while True:
        with collector.activate():
            item = next(items, None)
        if item is None:
            return
        yield item


def _replay_warnings(diagnostics: list[Diagnostic]) -> None:
    for diagnostic in diagnostics:
        report_warning(diagnostic)


def _list_spans(diagnostic: Diagnostic) -> list[Span]:
    edits = (*fix.edits for fix in diagnostic.fixes)
    return [diagnostic.span, *(note.span for note in diagnostic.notes), *(edit.span for edit in edits)]


def _is_identical_batch(left: Batch, right: Batch) -> bool:
    if left is right:
        return True
    if left.undeclared_names != right.undeclared_names or left.frame.columns != right.frame.columns:
        return False
    return all(map(is_identical_column, left.frame.get_columns(), right.frame.get_columns(), strict=True))


def is_identical_column(left: pl.Series, right: pl.Series) -> bool:
    """Stricter than `Series.equals`, which ignores the sign of a zero."""
    if left.dtype != right.dtype or not left.equals(right):
        return False
    if left.dtype.is_float():
        return left.cast(pl.String).equals(right.cast(pl.String))
    return "Float" not in str(left.dtype) or values.to_json(left).equals(values.to_json(right))
