"""A transform's `log` events."""

import re
from collections.abc import Iterable, Iterator, Sequence

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.yaml.tree import YamlScalar
from clinker_engine.cxl.check import check_condition, check_program
from clinker_engine.cxl.environment import CxlContext
from clinker_engine.cxl.rules import SYNTAX_ERROR
from clinker_engine.pipeline import rules
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.endpoints.value_shapes import find_duplicates
from clinker_engine.pipeline.node import COLUMN_NAME_SHAPE
from clinker_engine.shapes import (
    TEXT,
    ChoiceShape,
    CodeShape,
    IntegerShape,
    ListOf,
    Record,
    SpannedString,
    key,
    optional,
)
from clinker_engine.shapes.rules import INVALID_VALUE, MISSING_KEY

MAX_EVENT_COUNT = 32
MAX_TOTAL_FIELD_COUNT = 256
MAX_BYTES_BY_KEY = {"message": 1024, "condition": 512}

_DOTTED_NAME_PATTERN = re.compile(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*", re.ASCII)
_TRIGGER_DESCRIPTIONS = {
    "before_transform": "Once, before the first row.",
    "after_transform": "Once, after the last row.",
    "per_record": "For each row that `every` and `condition` select.",
    "on_error": "For each row that fails.",
}
_ALLOWED_TRIGGERS_BY_KEY = {
    "every": ("per_record",),
    "condition": ("per_record",),
    "fields": ("per_record", "on_error"),
}


class LogEvent(Record):
    """An event that a transform logs."""

    name = key(TEXT, "The event's name: words of ASCII letters, digits and `_`, joined by dots.")
    level = key(ChoiceShape(("trace", "debug", "info", "warn", "error")), "The log level.")
    when = key(ChoiceShape(_TRIGGER_DESCRIPTIONS), "When the event is logged.")
    message = key(TEXT, "Fixed text. Values go in `fields`.")
    every = key(IntegerShape(1), "Log one row in this many. Required with `per_record`.", default=None)
    condition = key(CodeShape("CXL"), "Log only the input rows for which this is true.", default=None)
    fields = optional(ListOf(COLUMN_NAME_SHAPE, non_empty=True), "The input columns to log.")

    def check(self) -> Iterable[Diagnostic]:
        for logged_name in (self.name, *self.fields):
            if not _DOTTED_NAME_PATTERN.fullmatch(logged_name):
                yield INVALID_VALUE.create_diagnostic(
                    logged_name.span,
                    "An event or field name must consist of ASCII letters, digits and `_`, joined by dots.",
                )
        for key_name, triggers in _ALLOWED_TRIGGERS_BY_KEY.items():
            if self.has_valid_value(key_name) and self.when not in triggers:
                yield INVALID_VALUE.create_diagnostic(
                    self.get_key_span(key_name), f"`{key_name}` is valid only with `when: {'` or `'.join(triggers)}`."
                )
        if self.when == "per_record" and self.every is None:
            yield MISSING_KEY.create_diagnostic(
                self.when.span, "`per_record` requires `every`. To log each row, add `every: 1`."
            )
        if "{" in self.message or "}" in self.message:
            yield INVALID_VALUE.create_diagnostic(
                self.message.span, "A message cannot contain placeholders. List the values to log under `fields`."
            )
        for key_name, max_bytes in MAX_BYTES_BY_KEY.items():
            if len((self.yaml.get_text(key_name) or "").encode()) > max_bytes:
                yield INVALID_VALUE.create_diagnostic(
                    self.get_key_span(key_name), f"`{key_name}` must be at most {max_bytes} bytes long."
                )
        yield from _check_duplicate_names(self.fields, "field")


def check_log_events(checked_node: CheckedNode, events: Sequence[LogEvent]) -> None:
    if not events:
        return
    checked_node.diagnostics += _check_duplicate_names([event.name for event in events], "event")
    if len(events) > MAX_EVENT_COUNT or sum(len(event.fields) for event in events) > MAX_TOTAL_FIELD_COUNT:
        message = f"A transform may log at most {MAX_EVENT_COUNT} events, with {MAX_TOTAL_FIELD_COUNT} fields in all."
        checked_node.diagnostics.append(INVALID_VALUE.create_diagnostic(events[-1].diagnostic_span, message))
    for event in events:
        checked_node.resolve_columns(event.fields, rule=rules.UNKNOWN_LOG_FIELD)
        if event.condition:
            _check_condition(checked_node, event.condition)


def _check_condition(checked_node: CheckedNode, condition: YamlScalar) -> None:
    environment = checked_node.build_environment(CxlContext.CONDITION)
    program = check_program(condition, environment)
    if len(program.statements) > 1 and all(diagnostic.rule is not SYNTAX_ERROR for diagnostic in program.diagnostics):
        message = "A log condition must be one expression. Join its parts with `and`."
        checked_node.diagnostics.append(
            rules.MULTI_STATEMENT_LOG_CONDITION.create_diagnostic(program.statements[1].span, message)
        )
    else:
        checked_node.check_cxl(check_condition, condition, environment)


def _check_duplicate_names(names: Sequence[SpannedString], noun: str) -> Iterator[Diagnostic]:
    for name in find_duplicates(names):
        yield INVALID_VALUE.create_diagnostic(name.span, f"The {noun} `{name}` is listed twice.")
