"""A position in the frames of the traced rows, and the commands that move it."""

from collections.abc import Callable
from datetime import datetime
from enum import StrEnum
from itertools import count
from typing import NamedTuple

from clinker_engine.base.text_format import format_count
from clinker_engine.pipeline.plan import ExecutionPlan
from clinker_engine.pipeline.secrets import SecretFlow
from clinker_engine.runtime.debug.breakpoint_search import BreakpointSearch
from clinker_engine.runtime.debug.breakpoints import Breakpoint, SpanKey, get_span_key
from clinker_engine.runtime.debug.frames import DebugFrame, build_frames
from clinker_engine.runtime.debug.watches import UnrecordedValueError, evaluate_watch
from clinker_engine.runtime.errors import EvaluationError, RunCancelledError, RunError
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.report import RunProgress
from clinker_engine.runtime.runner import RunOptions, run_plan
from clinker_engine.runtime.trace.model import Row, TraceQuery
from clinker_engine.runtime.trace.selection import SelectionCompleteError
from clinker_engine.runtime.trace.tracer import trace_rows

DEFAULT_ROWS_PER_TRACE_PASS = 50
"""How many rows one pass over the input traces."""


class StopReason(StrEnum):
    ENTRY = "entry"
    STEP = "step"
    BREAKPOINT = "breakpoint"
    FAILURE = "failure"


class DebugTarget(NamedTuple):
    plan: ExecutionPlan
    query: TraceQuery
    """With a `where` or a `node`, the only rows that are debugged. Otherwise rows are traced as they are needed."""
    create_run_options: Callable[[], RunOptions] = RunOptions


class DebugSession:
    """Each command returns why it stopped, or None if there are no more rows. It may run the pipeline first."""

    def __init__(
        self, target: DebugTarget, show_note: Callable[[str], None], on_progress: Callable[[RunProgress], None]
    ) -> None:
        self._target = target
        self._show_note = show_note
        self._on_progress = on_progress
        self._start_time = datetime.now().astimezone()
        self._frames: list[DebugFrame] = []
        self._frame_index = -1
        self._traced_row_ids: set[int] = set()
        self._has_traced_query = False
        self._shown_error_messages: set[str] = set()
        self.redact = target.plan.workspace.environment.redact
        """Masks secrets in text that comes from the configuration, such as a node's name."""
        self.breakpoints: dict[SpanKey, Breakpoint] = {}
        self.breaks_on_failure = False

    @property
    def current_frame(self) -> DebugFrame | None:
        return self._frames[self._frame_index] if 0 <= self._frame_index < len(self._frames) else None

    def resume(self) -> StopReason | None:
        return self._move_forward(None)

    def step_in(self) -> StopReason | None:
        return self._move_forward(lambda _: True)

    def step_over(self) -> StopReason | None:
        depth = self._get_stack_depth()
        return self._move_forward(lambda candidate: len(candidate.stack) <= depth)

    def step_out(self) -> StopReason | None:
        """Out of a function or a composition; else to the next node."""
        depth = self._get_stack_depth()
        return self._move_forward(
            lambda candidate: len(candidate.stack) < depth if depth > 1 else candidate.kind == "node"
        )

    def step_back(self) -> StopReason:
        depth = self._get_stack_depth()
        return self._move_backward(lambda candidate: len(candidate.stack) <= depth)

    def resume_backward(self) -> StopReason:
        return self._move_backward(lambda _: False)

    def _get_stack_depth(self) -> int:
        return len(self.current_frame.stack) if self.current_frame else 1

    def _move_forward(self, is_destination: Callable[[DebugFrame], bool] | None) -> StopReason | None:
        for index in count(self._frame_index + 1):
            if index == len(self._frames) and not self._trace_more_rows(is_stepping=is_destination is not None):
                break
            candidate_frame = self._frames[index]
            reason = self._find_stop_reason(candidate_frame)
            if reason or (is_destination and is_destination(candidate_frame)):
                self._frame_index = index
                return reason or StopReason.STEP
        return None

    def _move_backward(self, is_destination: Callable[[DebugFrame], bool]) -> StopReason:
        while self._frame_index > 0:
            self._frame_index -= 1
            candidate_frame = self._frames[self._frame_index]
            if (reason := self._find_stop_reason(candidate_frame)) or is_destination(candidate_frame):
                return reason or StopReason.STEP
        return StopReason.ENTRY

    def _find_stop_reason(self, candidate_frame: DebugFrame) -> StopReason | None:
        if candidate_frame.kind in ("failed", "filtered"):
            return StopReason.FAILURE if candidate_frame.kind == "failed" and self.breaks_on_failure else None
        if not (breakpoint := self.breakpoints.get(get_span_key(candidate_frame.span))):
            return None
        if not breakpoint.condition:
            return StopReason.BREAKPOINT
        try:
            condition_value = evaluate_watch(
                breakpoint.condition, candidate_frame.stage, candidate_frame.values_in_scope, candidate_frame.variables
            )
        except UnrecordedValueError as error:
            self._show_note(f"The breakpoint's condition cannot be checked here. {self.redact(error.message)}")
            return StopReason.BREAKPOINT
        except EvaluationError:
            return None
        return StopReason.BREAKPOINT if condition_value is True else None

    def _trace_more_rows(self, *, is_stepping: bool) -> bool:
        """Append the frames of further rows, and return whether there were any."""
        plan, query, _ = self._target
        if query.where or query.node:
            if self._has_traced_query:
                return False
        elif row_ids := self._find_next_row_ids(is_stepping=is_stepping):
            query = TraceQuery(row_limit=len(row_ids), row_ids=row_ids)
        else:
            return False
        result = trace_rows(plan, RunLog(), query, self._create_run_options(), self._on_progress)
        self._report_error(result.error)
        self._traced_row_ids.update(query.row_ids)
        self._has_traced_query = True
        if not query.row_ids and (result.untraced_row_count or len(result.row_traces) in (0, query.row_limit)):
            hint = " Raise `limit` for more." if result.row_traces else ""
            self._show_note(f"Debugging {format_count(len(result.row_traces), 'selected row')}.{hint}")
        previous_frame_count, variables_by_stage = len(self._frames), _get_static_variables(plan)
        self._frames += (
            new_frame for trace in result.row_traces for new_frame in build_frames(plan, trace, variables_by_stage)
        )
        return len(self._frames) > previous_frame_count

    def _find_next_row_ids(self, *, is_stepping: bool) -> tuple[int, ...]:
        """The ids of the next untraced rows that hit a breakpoint or fail, or of any untraced rows for a step."""
        plan, query, _ = self._target
        breakpoints = self.breakpoints
        if is_stepping:
            spans = (stage.checked_node.node.name.span for stage in plan.stages if not stage.inputs)
            breakpoints = {get_span_key(span): Breakpoint(span) for span in spans}
        if not breakpoints and not self.breaks_on_failure:
            return ()
        search = BreakpointSearch(
            plan,
            breakpoints,
            self._traced_row_ids,
            query.row_limit,
            includes_failures=is_stepping or self.breaks_on_failure,
        )
        options = self._create_run_options()._replace(is_dry_run=True, observers=[search])
        self._report_error(run_plan(plan, RunLog(), options, self._on_progress).error)
        return tuple(search.hit_row_ids)[: query.row_limit]

    def _create_run_options(self) -> RunOptions:
        """Every pass must see the same `now`."""
        options = self._target.create_run_options()
        return options._replace(fixed_time=options.fixed_time or self._start_time)

    def _report_error(self, error: RunError | None) -> None:
        if isinstance(error, RunCancelledError):
            raise error
        if error and not isinstance(error, SelectionCompleteError) and error.message not in self._shown_error_messages:
            self._shown_error_messages.add(error.message)
            self._show_note(f"A run stops with this error: {self.redact(error.message)}")


def _get_static_variables(plan: ExecutionPlan) -> dict[str, Row]:
    """By stage: its `$vars` and `$config`, with secrets masked."""
    mask_by_variable, variables = SecretFlow(plan).variable_masks, plan.variables.get("vars", {})
    pipeline_variables = {
        f"$vars.{name}": mask_by_variable.get(("vars", name), value) for name, value in variables.items()
    }
    # A setting may be passed on from an outer call, so one that is secret in any call is masked in all.
    mask_by_config_key = {name: mask for (scope, name), mask in mask_by_variable.items() if scope.startswith("config:")}
    return {
        stage.name: pipeline_variables
        | {f"$config.{name}": mask_by_config_key.get(name, value) for name, value in stage.config_values.items()}
        for stage in plan.stages
    }
