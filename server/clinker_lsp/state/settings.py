"""The settings under `clinker.`. A value of the wrong type is ignored."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from clinker_engine.base.paths import is_inside
from clinker_engine.base.workspace import WorkspaceOptions, to_absolute_path


class ServerSettings(NamedTuple):
    env: Mapping[str, str] = frozendict()
    base_dir: str = ""
    rules_path: str = ""
    checks_portability: bool = True
    preview_enabled: bool = True
    preview_row_count: int = 1000
    allow_absolute_paths: bool = False
    initial_settings: ServerSettings | None = None
    """The initialization options. A setting that is absent later falls back to them."""

    @staticmethod
    def from_initialization_options(settings_json: object) -> ServerSettings:
        """Initialization options come from the user, never from a workspace, so only they can allow absolute paths."""
        initial_settings = ServerSettings(
            allow_absolute_paths=get_nested_value(settings_json, "allowAbsolutePaths") is True
        ).merge_values(settings_json)
        return initial_settings._replace(initial_settings=initial_settings._replace(initial_settings=None))

    def merge_values(self, settings_json: object) -> ServerSettings:
        fallback_settings = self.initial_settings or self
        env = get_nested_value(settings_json, "env")
        return ServerSettings(
            {name: _format_env_value(value) for name, value in env.items()}
            if isinstance(env, dict)
            else fallback_settings.env,
            _get_typed_value(settings_json, "baseDir", fallback_settings.base_dir),
            _get_typed_value(settings_json, "rulesPath", fallback_settings.rules_path),
            _get_typed_value(settings_json, "portability", fallback_settings.checks_portability),
            _get_typed_value(settings_json, "preview.enabled", fallback_settings.preview_enabled),
            max(_get_typed_value(settings_json, "preview.rows", fallback_settings.preview_row_count), 1),
            fallback_settings.allow_absolute_paths and _get_typed_value(settings_json, "allowAbsolutePaths", True),
            fallback_settings,
        )

    def get_engine_options(self, directory: Path) -> WorkspaceOptions:
        """The engine's options for the files of one workspace directory."""
        base_dir, rules_path = (self._resolve_path(setting, directory) for setting in (self.base_dir, self.rules_path))
        return WorkspaceOptions(base_dir, rules_path, self.allow_absolute_paths, self.checks_portability)

    def _resolve_path(self, path_text: str, directory: Path) -> Path | None:
        """A path outside `directory` is ignored, since a workspace could otherwise reach any file with `baseDir: /`."""
        path = to_absolute_path(directory / path_text)
        return path if path_text and (self.allow_absolute_paths or is_inside(path, directory)) else None


def get_nested_value(settings_json: object, dotted_name: str) -> object:
    """Looks up a dotted name in JSON, where clients may send it as one key or as nested objects."""
    if not isinstance(settings_json, dict):
        return None
    first_key, dot, remaining_keys = dotted_name.partition(".")
    return settings_json.get(
        dotted_name, get_nested_value(settings_json.get(first_key), remaining_keys) if dot else None
    )


def _get_typed_value[T](settings_json: object, dotted_name: str, fallback: T) -> T:
    value = get_nested_value(settings_json, dotted_name)
    return value if type(value) is type(fallback) and isinstance(value, type(fallback)) else fallback


def _format_env_value(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
