"""A transform's `log` events. They never change a row, and cost nothing if their level is disabled."""

from collections.abc import Sequence

import polars as pl

from clinker_engine.base.environment import PremaskedText
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.nodes.log_events import LogEvent
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.cxl.evaluator import Evaluator
from clinker_engine.runtime.secrets import mask_batch


class EventLogger:
    def __init__(self, events: Sequence[LogEvent], checked_node: CheckedNode, evaluator: Evaluator) -> None:
        self._log = evaluator.context.log
        self._events = [event for event in events if self._log.is_enabled(event.level)]
        self._checked_node = checked_node
        self._evaluator = evaluator
        self._row_count = 0

    def log_lifecycle(self, trigger: str) -> None:
        for event in self._get_events(trigger):
            self._log.write(event.level, _format_event(event))

    def log_rows(self, batch: Batch) -> None:
        for event in self._get_events("per_record"):
            is_selected = (
                pl.int_range(self._row_count, self._row_count + batch.height, eager=True) % (event.every or 1) == 0
            )
            if event.condition is not None and (condition := self._checked_node.programs[event.condition].expression):
                is_selected = self._evaluator.evaluate_expression(condition, batch, active_row_mask=is_selected).is_true
            self._log_event_rows(event, batch.filter(is_selected))
        self._row_count += batch.height

    def log_failures(self, rows: Batch) -> None:
        for event in self._get_events("on_error"):
            self._log_event_rows(event, rows)

    def _get_events(self, trigger: str) -> list[LogEvent]:
        return [event for event in self._events if event.when == trigger]

    def _log_event_rows(self, event: LogEvent, rows: Batch) -> None:
        context = self._evaluator.context
        redact = context.run.plan.workspace.environment.redact
        rows = mask_batch(rows, context.run.secrets.get_input_masks(context.stage_name))
        lines = values.broadcast(values.make_constant(redact(_format_event(event))), rows.height)
        for name in filter(rows.has_column, event.fields):
            lines = lines + f" {redact(name)}=" + values.to_json(rows.get_column(name)).fill_null("null")
        for line in lines:
            self._log.write(event.level, PremaskedText(line))


def _format_event(event: LogEvent) -> str:
    return f"{event.name}: {event.message}"
