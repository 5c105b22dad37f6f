"""The destination of `trace` statements, `log` events and a run's warnings."""

from collections.abc import Callable

from clinker_engine.base.span import Span

LOG_LEVELS = ("trace", "debug", "info", "warn", "error")


class RunLog:
    """Passes messages of `min_level` and above to `handler`, which redacts them. Without one it discards them."""

    def __init__(self, min_level: str = "info", handler: Callable[[str, str, Span | None], None] | None = None) -> None:
        self._enabled_levels = LOG_LEVELS[LOG_LEVELS.index(min_level) :]
        self._handler = handler

    def is_enabled(self, level: str) -> bool:
        return self._handler is not None and level in self._enabled_levels

    def write(self, level: str, message: str, span: Span | None = None) -> None:
        if self._handler and level in self._enabled_levels:
            self._handler(level, message, span)
