"""`script`."""

from clinker_engine.jobs.actions.enrichment import ScriptAction
from clinker_engine.runtime.jobs.events import Disposition, Event, EventError
from clinker_engine.runtime.jobs.fields import MISSING_FIELD, FieldAccessor, deep_copy
from clinker_engine.runtime.jobs.handler import ActionHandler
from clinker_engine.runtime.jobs.lua.values import LUA_NIL
from clinker_engine.runtime.jobs.templates import compile_literal

ERROR_FIELD = "_error"


class ScriptHandler(ActionHandler[ScriptAction]):
    """If any part of the script fails, the event goes no further."""

    def start(self) -> None:
        action, lua = self.action, self.session.lua
        self.default_failure_disposition = Disposition.DEAD_LETTER
        self._run_statements = lua.compile_statements(action.run, action) if action.run else None
        self._assignments = [
            (FieldAccessor(name), compile_literal(self.session, value)) for name, value in action.literal_assignments
        ]
        self._assignments += [(FieldAccessor(name), lua.compile_expression(code, action)) for name, code in action.let]
        self._existing_field_policy = "overwrite" if action.overwrite else action.merge
        self._copy_event = deep_copy if any("." in field.name for field, _ in self._assignments) else dict

    def handle(self, event: Event) -> None:
        updated_event = self._copy_event(event)
        if self._run_statements:
            self._run_statements(updated_event)
        for field, compute_value in self._assignments:
            if self._existing_field_policy == "overwrite" or field.get(event) is MISSING_FIELD:
                if (value := compute_value(updated_event)) is not LUA_NIL:
                    field.set(updated_event, value)
            elif self._existing_field_policy == "error":
                event[ERROR_FIELD] = message = f"`{field.name}` exists already."
                raise EventError(message, Disposition.KEEP)
        event.clear()
        event.update(updated_event)
