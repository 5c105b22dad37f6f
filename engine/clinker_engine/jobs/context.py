"""Substitutes `{{key}}` and `@{job}` in the YAML tree, so that no value can change the structure of the job."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
lazy import platform

from clinker_engine.base.diagnostics import Diagnostic, find_closest_name
from clinker_engine.base.fragment import UNSET_VARIABLE_MARKER
from clinker_engine.base.rules import LIMIT_EXCEEDED
from clinker_engine.base.source_map import Replacement, SourceMap
from clinker_engine.base.span import Edit, Span
from clinker_engine.base.workspace import MAX_FILE_BYTES
from clinker_engine.base.yaml.tree import YamlEntry, YamlMapping, YamlNode, YamlScalar, YamlSequence, parse_plain_scalar
from clinker_engine.jobs.rules import UNKNOWN_CONTEXT_KEY
from clinker_engine.shapes.rules import INVALID_VALUE

BUILT_IN_CONTEXT_KEYS = ("job", "name", "pipe", "worker", "target", "now")
PROMPT_TEMPLATE_KEY = "template"
"""A prompt's template has its own placeholders with the same syntax, so unknown keys are left in it."""

_CONTEXT_PLACEHOLDER_PATTERN = re.compile(r"\{\{\s*(?P<key>[A-Za-z_][\w.-]*)\s*\}\}|@\{(?P<job_name>job)\}")
_MAX_REFERENCE_DEPTH = 32


class SubstitutedScalar(YamlScalar):
    """A scalar with its placeholders replaced. Its spans map back to the source text."""

    __slots__ = ("_original_scalar", "_source_map")

    def __init__(self, original_scalar: YamlScalar, source_map: SourceMap, *, has_implicit_type: bool) -> None:
        self.text, self.has_implicit_type = source_map.text, has_implicit_type
        self.span = original_scalar.span
        self.style = original_scalar.style
        self.region = original_scalar.region
        self.in_flow = original_scalar.in_flow
        self._original_scalar, self._source_map = original_scalar, source_map

    @property
    def has_unset_variable(self) -> bool:
        return UNSET_VARIABLE_MARKER in self.text

    @property
    def inner_span(self) -> Span:
        return self.get_span(0, len(self.text)) if self.text else self.span

    def get_span(self, start: int, end: int) -> Span:
        return self._original_scalar.get_span(*self._source_map.get_original_range(start, end))

    def get_text_index_at_offset(self, offset: int) -> int:
        return self._source_map.get_rewritten_offset(self._original_scalar.get_text_index_at_offset(offset))

    def create_edit(self, start: int, end: int, text: str) -> Edit:
        return self._original_scalar.create_edit(*self._source_map.get_original_range(start, end), text)


def slice_scalar(scalar: YamlScalar, start: int, end: int) -> YamlScalar:
    """The substring from `start` to `end` of `scalar`, as a scalar."""
    deletions = [Replacement(0, start, ""), Replacement(end, len(scalar.text), "")]
    return SubstitutedScalar(scalar, SourceMap(scalar.text, deletions), has_implicit_type=False)


class JobContext:
    """The values of `{{key}}`. `context_overrides` replace the file's `context`, which replaces the built-in keys."""

    def __init__(
        self, root: YamlNode | None, job_name: str, context_overrides: Mapping[str, str], diagnostics: list[Diagnostic]
    ) -> None:
        context_node = root.get("context") if isinstance(root, YamlMapping) else None
        self.used_keys: set[str] = set()
        self._context_mapping = context_node if isinstance(context_node, YamlMapping) else None
        self.job_name = job_name
        self._context_overrides = context_overrides
        self._diagnostics = diagnostics
        self._resolved_values: dict[str, YamlNode | str | None] = {}
        self._resolving_keys: list[str] = []

    @property
    def known_keys(self) -> list[str]:
        return [
            *self._context_overrides,
            *(self._context_mapping.entries if self._context_mapping else ()),
            *BUILT_IN_CONTEXT_KEYS,
        ]

    def substitute(self, node: YamlNode, key_path: tuple[str, ...] = ()) -> YamlNode:
        """Returns `node` itself if it has no placeholder, so that its cached results stay valid.

        `key_path` has the mapping keys from the root of the job to `node`.
        """
        if isinstance(node, YamlScalar):
            keep_unknown_placeholders = key_path[-2:] == ("prompt", PROMPT_TEMPLATE_KEY)
            return self._substitute_scalar(node, keep_unknown_placeholders) if "{" in node.text else node
        if isinstance(node, YamlSequence):
            sequence = YamlSequence(node.span, node.is_flow)
            sequence.items = [self.substitute(item, key_path) for item in node.items]
            return node if sequence.items == node.items else sequence
        mapping = YamlMapping(node.span, node.is_flow)
        for name, (key_node, value) in node.entries.items():
            key = self.substitute(key_node)
            key = key if isinstance(key, YamlScalar) else key_node
            is_job_or_action = not key_path or key_path[:-1] == ("actions",)
            is_verbatim = value is self._context_mapping or (is_job_or_action and name == "description")
            mapping.entries[key.text] = YamlEntry(
                key, value if is_verbatim else self.substitute(value, (*key_path, name))
            )
        return node if mapping.entries == node.entries else mapping

    def get_value(self, key: str) -> YamlNode | str | None:
        self.used_keys.add(key)
        if key in self._resolving_keys or len(self._resolving_keys) > _MAX_REFERENCE_DEPTH:
            return None
        if key not in self._resolved_values:
            self._resolving_keys.append(key)
            self._resolved_values[key] = self._resolve_key(key)
            self._resolving_keys.pop()
        return self._resolved_values[key]

    def _resolve_key(self, key: str) -> YamlNode | str | None:
        if key in self._context_overrides:
            return self._context_overrides[key]
        node: YamlNode | None = self._context_mapping
        for key_segment in [key] if self._context_mapping and key in self._context_mapping.entries else key.split("."):
            node = node.get(key_segment) if isinstance(node, YamlMapping) else None
        return self.substitute(node, ("context", key)) if node else self._get_built_in_value(key)

    def _get_built_in_value(self, key: str) -> str | None:
        if key == "now":
            return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        if key in ("worker", "target"):
            return platform.node()
        return self.job_name if key in BUILT_IN_CONTEXT_KEYS else None

    def _substitute_scalar(self, scalar: YamlScalar, keep_unknown_placeholders: bool) -> YamlNode:
        replacements, has_implicit_type, total_replacement_length = [], False, 0
        for match in _CONTEXT_PLACEHOLDER_PATTERN.finditer(scalar.text):
            value = self.job_name if match["job_name"] else self.get_value(match["key"])
            is_whole_scalar = match.group() == scalar.text
            if value is None and keep_unknown_placeholders:
                continue
            if is_whole_scalar and isinstance(value, YamlMapping | YamlSequence):
                return value
            has_implicit_type = is_whole_scalar and (
                value.has_implicit_type if isinstance(value, YamlScalar) else _survives_yaml_round_trip(str(value))
            )
            replacement_text = self._get_replacement_text(value, scalar, match)
            if (total_replacement_length := total_replacement_length + len(replacement_text)) > MAX_FILE_BYTES:
                self._diagnostics.append(
                    LIMIT_EXCEEDED.create_diagnostic(
                        scalar.span,
                        "After its `{{key}}` placeholders are replaced, this value exceeds the limit of 16 MB.",
                    )
                )
                return scalar
            replacements.append(Replacement(*match.span(), replacement_text))
        source_map = SourceMap(scalar.text, replacements)
        return (
            SubstitutedScalar(scalar, source_map, has_implicit_type=has_implicit_type and bool(source_map.text))
            if replacements
            else scalar
        )

    def _get_replacement_text(self, value: YamlNode | str | None, scalar: YamlScalar, match: re.Match[str]) -> str:
        if isinstance(value, str | YamlScalar):
            return value if isinstance(value, str) else value.text
        key, span = match["key"], scalar.get_span(*match.span("key"))
        if value is not None:
            self._diagnostics.append(
                INVALID_VALUE.create_diagnostic(
                    span, f"`{key}` is a list or a mapping, so its placeholder must be the whole value."
                )
            )
        elif key in self._resolving_keys or len(self._resolving_keys) > _MAX_REFERENCE_DEPTH:
            self._diagnostics.append(
                INVALID_VALUE.create_diagnostic(
                    span, f"`{key}` refers to itself, or is nested in more than {_MAX_REFERENCE_DEPTH} other keys."
                )
            )
        else:
            message = f"`{key}` has no value. Add it to `context`, or run with `--set {key}=VALUE`."
            suggestion = find_closest_name(key, self.known_keys)
            self._diagnostics.append(
                UNKNOWN_CONTEXT_KEY.diagnose_unknown_name(span, message, key, (), suggestion=suggestion)
            )
        return UNSET_VARIABLE_MARKER


def _survives_yaml_round_trip(text: str) -> bool:
    """Whether `text` is unchanged by parsing as YAML and printing: true for `7` and `true`, false for `007` and
    `1.10`.
    """
    return str(parse_plain_scalar(text)).lower() == text
