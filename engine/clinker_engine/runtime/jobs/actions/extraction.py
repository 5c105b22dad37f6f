"""`extract`."""

import re

from clinker_engine.jobs.actions.parsing import GROUP_REFERENCE_PATTERN, ExtractAction
from clinker_engine.runtime.jobs.actions.parsing import ParsingHandler
from clinker_engine.runtime.jobs.events import Event, EventError, quote_value
from clinker_engine.runtime.jobs.fields import FieldAccessor
from clinker_engine.runtime.jobs.handler import NO_EVENTS, ActionResult
from clinker_engine.runtime.jobs.regex import PatternMatcher


class ExtractHandler(ParsingHandler[ExtractAction]):
    def start(self) -> None:
        super().start()
        action = self.action
        self.suppresses_warnings = self.suppresses_warnings or not (action.warnings and action.warning)
        self.set_failure_disposition()
        self._search_groups = PatternMatcher(action.pattern).search_groups
        self._top_level_targets = [
            (group_number, str(target.name))
            for group_number, target in action.capture_group_writes
            if "." not in target.name
        ]
        self._nested_targets = [
            (group_number, FieldAccessor(target.name))
            for group_number, target in action.capture_group_writes
            if "." in target.name
        ]
        self._group_number_by_reference = action.group_number_by_reference
        self._output_template = action.output_pattern
        self._target_field = FieldAccessor(action.output_field or action.input_field)

    def handle(self, event: Event) -> ActionResult:
        groups = self._search_groups(text := self.source_field.get_text(event))
        if groups is None:
            if self.action.drop:
                return NO_EVENTS
            raise EventError(f"The pattern does not match {quote_value(text)}.")
        if self.removes_source_field:
            self.source_field.pop(event)
        for group_number, key in self._top_level_targets:
            if (value := groups[group_number]) is not None:
                event[key] = value
        for group_number, field in self._nested_targets:
            if (value := groups[group_number]) is not None:
                field.set(event, value)
        if self._output_template:
            self._target_field.set(event, self._expand_template(self._output_template, groups))
        return None

    def _expand_template(self, template: str, groups: list[str | None]) -> str:
        def get_group_text(match: re.Match[str]) -> str:
            return groups[self._group_number_by_reference[match[match.lastindex]]] or "" if match.lastindex else "$"

        return GROUP_REFERENCE_PATTERN.sub(get_group_text, str(template))
