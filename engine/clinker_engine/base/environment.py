"""Substitutes `${NAME}`, and restores the placeholders in text that is derived from the configuration.

Values that a run computes from a variable are masked by origin instead: see `pipeline/secrets.py`.
"""

import json
import re
from collections.abc import Collection, Mapping

from clinker_engine.base.fragment import UNSET_VARIABLE_MARKER
from clinker_engine.base.source_map import Replacement
from clinker_engine.base.span import Span

PLACEHOLDER_PATTERN = re.compile(r"\$(?:\$|\{(?P<name>[A-Za-z_][A-Za-z0-9_]*)(?::-(?P<default>[^}\r\n]*))?\})")
SECRET_MASK = "***"
"""Displayed instead of a value that is computed from a secret."""
MIN_DISTINCTIVE_SECRET_LENGTH = 4
ELLIPSIS = "…"

_WORD_WITH_PLACEHOLDERS_PATTERN = re.compile(rf"(?<![\w-])[\w-]*+(?:{PLACEHOLDER_PATTERN.pattern}[\w-]*+)+")
_VALUE_DELIMITER_PATTERN = re.compile(r"""["'\r\n,\[\]{}()]|: """)
_DISTINCTIVE_WORD_PATTERN = re.compile(rf"\w{{{MIN_DISTINCTIVE_SECRET_LENGTH},}}")


class PremaskedText(str):
    """Text that has been masked by origin, such as a message about a row. `redact` does not change it."""

    __slots__ = ()


class EnvironmentVariables:
    """`is_complete` means that `values` are those of a real run, so a missing variable is an error.

    Every value is secret, except those of `public_names`.
    """

    def __init__(
        self, values: Mapping[str, str], *, is_complete: bool = True, public_names: Collection[str] = ()
    ) -> None:
        self.values = values
        self.is_complete = is_complete
        self.public_names = public_names
        self._name_and_placeholder_by_secret: dict[str, tuple[str, str]] = {}
        """For each text that reveals a secret: the variable's name, and the text to display instead."""
        self._redaction_pattern: re.Pattern[str] | None = None

    @property
    def has_substituted_secrets(self) -> bool:
        """Whether any secret has been substituted."""
        return bool(self._name_and_placeholder_by_secret)

    def is_secret(self, name: str) -> bool:
        return name not in self.public_names and bool(self.values.get(name))

    def find_secret_names(self, span: Span) -> set[str]:
        """The names of the secret variables whose placeholders are in `span`."""
        text = span.text if self._name_and_placeholder_by_secret else ""
        names = (match["name"] for match in PLACEHOLDER_PATTERN.finditer(text)) if "${" in text else ()
        return {name for name in names if name and self.is_secret(name)}

    def get_value_and_register_secret(self, name: str) -> str | None:
        """Return the value of `name`, and register it for `redact` if it is secret."""
        value = self.values.get(name)
        if value and self.is_secret(name):
            # A message may show a value as JSON, only the file name of a path, or one of several tokens.
            variants = [value, json.dumps(value, ensure_ascii=False)[1:-1], re.split(r"[/\\]", value)[-1]]
            variants += _DISTINCTIVE_WORD_PATTERN.findall(value) if _VALUE_DELIMITER_PATTERN.search(value) else ()
            for variant in filter(None, variants):
                self._register_secret(variant, name, f"${{{name}}}")
        return value

    def _register_secret(self, text: str, name: str, placeholder: str) -> None:
        if text not in self._name_and_placeholder_by_secret:
            self._name_and_placeholder_by_secret[text] = name, placeholder
            self._redaction_pattern = None

    def find_replacements(self, text: str) -> tuple[list[Replacement], list[re.Match[str]]]:
        """Return the replacements for `text`, and the placeholders that are unset or not in upper case."""
        replacements, unresolved_placeholders = [], []
        for match in PLACEHOLDER_PATTERN.finditer(text):
            if (value := self._resolve_placeholder(match)) is None:
                unresolved_placeholders.append(match)
            replacements.append(Replacement(*match.span(), UNSET_VARIABLE_MARKER if value is None else value))
        for word_match in (
            _WORD_WITH_PLACEHOLDERS_PATTERN.finditer(text)
            if replacements and self._name_and_placeholder_by_secret
            else ()
        ):
            # In `sales_${MONTH}`, the whole word is distinctive even if the value is not.
            if self.is_secret(name := word_match["name"] or ""):
                self._register_secret(
                    PLACEHOLDER_PATTERN.sub(lambda match: self._resolve_placeholder(match) or "", word_match[0]),
                    name,
                    word_match[0],
                )
        return replacements, unresolved_placeholders

    def _resolve_placeholder(self, placeholder: re.Match[str]) -> str | None:
        name, default = placeholder.group("name", "default")
        if not name:
            return "$"
        value = self.get_value_and_register_secret(name) if name == name.upper() else None
        return default if value is None and name == name.upper() else value

    def redact(self, text: str, names: Collection[str] | None = None) -> str:
        """Restore the placeholders of `names`, by default of all secrets. `text` must not contain row data.

        A value as short as `1` also occurs by chance, so it is replaced only where it is quoted or is part of a path.
        """
        if not self._name_and_placeholder_by_secret or isinstance(text, PremaskedText):
            return text
        if ELLIPSIS in text:
            *truncated_parts, last_part = text.split(ELLIPSIS)
            text = ELLIPSIS.join((*map(self._redact_truncated_value, truncated_parts), last_part))

        def restore_placeholder(match: re.Match[str]) -> str:
            name, placeholder = self._name_and_placeholder_by_secret.get(match[0], ("", match[0]))
            return placeholder if names is None or name in names else match[0]

        self._redaction_pattern = self._redaction_pattern or self._compile_redaction_pattern()
        return self._redaction_pattern.sub(restore_placeholder, text)

    def _compile_redaction_pattern(self) -> re.Pattern[str]:
        alternatives = (
            re.escape(secret_text)
            if len(secret_text) >= MIN_DISTINCTIVE_SECRET_LENGTH
            else rf"(?<=[`'\"/\\]){re.escape(secret_text)}(?=[`'\"/\\.])"
            for secret_text in sorted(self._name_and_placeholder_by_secret, key=len, reverse=True)
        )
        # A placeholder is matched too, so that text which is redacted twice stays the same.
        return re.compile("|".join((*alternatives, r"\$\{\w+\}")))

    def _redact_truncated_value(self, text: str) -> str:
        """Messages truncate long values, so `text` may end with a prefix of one."""
        for value, (_, placeholder) in self._name_and_placeholder_by_secret.items():
            for length in range(min(len(value), len(text)), MIN_DISTINCTIVE_SECRET_LENGTH - 1, -1):
                if text.endswith(value[:length]):
                    return text[:-length] + placeholder
        return text
