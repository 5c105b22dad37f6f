"""Checks a JSON Schema that is inline in a job or in a file that the job refers to."""

import json
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple
from urllib.parse import unquote

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.fragment import Fragment
from clinker_engine.base.patterns.regex import find_regex_error
from clinker_engine.base.span import Span
from clinker_engine.base.yaml.tree import PlainValue
from clinker_engine.jobs.field_names import split_field_name
from clinker_engine.jobs.rules import INVALID_JSON_SCHEMA

type SchemaPath = tuple[str, ...]

JSON_TYPES = ("array", "boolean", "integer", "null", "number", "object", "string")

_SUBSCHEMA_KEYWORDS = (
    "additionalItems",
    "additionalProperties",
    "contains",
    "propertyNames",
    "if",
    "then",
    "else",
    "not",
    "unevaluatedItems",
    "unevaluatedProperties",
)
_SCHEMA_LIST_KEYWORDS = ("allOf", "anyOf", "oneOf", "prefixItems")
_SCHEMA_MAP_KEYWORDS = ("properties", "patternProperties", "definitions", "$defs", "dependentSchemas")
_COUNT_KEYWORDS = (
    "maxLength",
    "minLength",
    "maxItems",
    "minItems",
    "maxProperties",
    "minProperties",
    "minContains",
    "maxContains",
)
_EXCLUSIVE_BOUND_KEYWORDS = ("exclusiveMaximum", "exclusiveMinimum")
_BOUND_KEYWORDS = ("maximum", "minimum", *_EXCLUSIVE_BOUND_KEYWORDS)
_KEYWORD_CONSTRAINTS: list[tuple[tuple[str, ...], str, Callable[[PlainValue], bool]]] = [
    (
        _COUNT_KEYWORDS,
        "a whole number, at least 0",
        lambda value: _is_number_satisfying(value, lambda number: number >= 0 and number % 1 == 0),
    ),
    (_BOUND_KEYWORDS, "a number", lambda value: _is_number_satisfying(value, lambda _: True)),
    (("multipleOf",), "a number above 0", lambda value: _is_number_satisfying(value, lambda number: number > 0)),
    (("pattern", "format", "title", "description", "$ref", "$id"), "a string", lambda value: isinstance(value, str)),
    (("uniqueItems", "readOnly"), "`true` or `false`", lambda value: isinstance(value, bool)),
    (("enum", "examples"), "an array", lambda value: isinstance(value, list)),
    (_SCHEMA_LIST_KEYWORDS, "an array of schemas", lambda value: isinstance(value, list) and bool(value)),
    ((*_SCHEMA_MAP_KEYWORDS, "dependencies", "dependentRequired"), "an object", lambda value: isinstance(value, dict)),
    (("required",), "an array of names", lambda value: _is_name_array(value)),
]
_CONSTRAINT_BY_KEYWORD = {
    keyword: (description, is_valid) for keywords, description, is_valid in _KEYWORD_CONSTRAINTS for keyword in keywords
}
DEFAULT_DRAFT = 7
_DRAFT_NUMBER_BY_NAME = {"draft-04": 4, "draft-06": 6, "draft-07": 7, "draft/2019-09": 2019, "draft/2020-12": 2020}
_DRAFT_URI_PATTERN = re.compile(r"https?://json-schema\.org/(.*)/schema#?")
_MIN_DRAFT_BY_KEYWORD = {
    **dict.fromkeys(("const", "contains", "propertyNames"), 6),
    **dict.fromkeys(("if", "then", "else"), 7),
    **dict.fromkeys(("dependentRequired", "dependentSchemas", "minContains", "maxContains"), 2019),
    **dict.fromkeys(("unevaluatedItems", "unevaluatedProperties"), 2019),
    **dict.fromkeys(("prefixItems", "$dynamicRef"), 2020),
}
"""An earlier draft would silently ignore these keywords."""
_JSON_SEPARATOR_PATTERN = re.compile(r"[\s,:]*")
_JSON_TOKEN_PATTERN = re.compile(r"'[^'\n]*'|\w+|\S")


class JsonSchema(NamedTuple):
    value: PlainValue
    fragment: Fragment

    @property
    def draft(self) -> int:
        return _find_draft(self.value) or DEFAULT_DRAFT

    @property
    def required_property_names(self) -> list[str]:
        names = self.value.get("required") if isinstance(self.value, dict) else None
        return [str(name) for name in names] if isinstance(names, list) else []

    def get_required_property_span(self, name: str) -> Span:
        return _find_value_span(self.fragment, ("required", str(self.required_property_names.index(name))))

    @property
    def type_by_property(self) -> dict[str, str]:
        """The type of each key in `properties`, or `any` if it has no single type."""
        properties = self.value.get("properties") if isinstance(self.value, dict) else None
        return {
            name: json_type if isinstance(schema, dict) and isinstance(json_type := schema.get("type"), str) else "any"
            for name, schema in (properties.items() if isinstance(properties, dict) else ())
        }


def parse_json_schema(fragment: Fragment, diagnostics: list[Diagnostic]) -> JsonSchema | None:
    try:
        value = json.loads(fragment.text)
        errors = list(_JsonSchemaChecker(fragment, value, _find_draft(value)).check(value, ()))
    except json.JSONDecodeError as error:
        token_match = _JSON_TOKEN_PATTERN.match(fragment.text, error.pos)
        end = len(fragment.text.rstrip())
        span = fragment.get_span(*token_match.span()) if token_match else fragment.get_span(max(end - 1, 0), end)
        errors = [
            INVALID_JSON_SCHEMA.create_diagnostic(span, f"Invalid JSON: {error.msg.removesuffix(' at').lower()}.")
        ]
    except RecursionError, ValueError:
        errors = [
            INVALID_JSON_SCHEMA.create_diagnostic(
                fragment.span, "This schema is nested too deeply, or has a number with too many digits."
            )
        ]
    diagnostics += errors
    return None if errors else JsonSchema(value, fragment)


class _JsonSchemaChecker(NamedTuple):
    fragment: Fragment
    root_schema: PlainValue
    draft: int | None
    """None if `$schema` is not a known draft."""

    def check(self, schema: PlainValue, path: SchemaPath) -> Iterator[Diagnostic]:
        if not isinstance(schema, dict):
            if not isinstance(schema, bool):
                yield INVALID_JSON_SCHEMA.create_diagnostic(
                    _find_value_span(self.fragment, path), 'Expected a schema, such as `{"type": "string"}`.'
                )
            return
        for keyword, value in schema.items():
            expected_description, is_valid = _CONSTRAINT_BY_KEYWORD.get(keyword, ("", lambda _: True))
            if self.draft == 4 and keyword in _EXCLUSIVE_BOUND_KEYWORDS:
                expected_description, is_valid = _CONSTRAINT_BY_KEYWORD["uniqueItems"]
            if message := self._find_draft_error(keyword, value, path):
                yield INVALID_JSON_SCHEMA.create_diagnostic(_find_value_span(self.fragment, (*path, keyword)), message)
            elif is_valid(value):
                yield from self._check_keyword(keyword, value, (*path, keyword))
            else:
                yield INVALID_JSON_SCHEMA.create_diagnostic(
                    _find_value_span(self.fragment, (*path, keyword)), f"`{keyword}` must be {expected_description}."
                )

    def _find_draft_error(self, keyword: str, value: PlainValue, path: SchemaPath) -> str:
        """An error message if the schema's draft does not define this use of `keyword`, else an empty string."""
        if self.draft is None:
            is_draft_declaration = keyword == "$schema" and not path
            return "`$schema` must name draft 4, 6, 7, 2019-09 or 2020-12 of JSON Schema." * is_draft_declaration
        if self.draft < _MIN_DRAFT_BY_KEYWORD.get(keyword, 0):
            return f'`{keyword}` needs a later draft. Add `"$schema": "https://json-schema.org/draft/2020-12/schema"`.'
        if self.draft == 2020 and keyword == "items" and isinstance(value, list):
            return "In draft 2020-12, an array of schemas goes under `prefixItems`."
        return ""

    def _check_keyword(self, keyword: str, value: PlainValue, path: SchemaPath) -> Iterator[Diagnostic]:
        children = [((*path, key), child) for key, child in _get_children(value).items()]
        if keyword in _SUBSCHEMA_KEYWORDS or (keyword == "items" and not isinstance(value, list)):
            yield from self.check(value, path)
        elif keyword in (*_SCHEMA_LIST_KEYWORDS, *_SCHEMA_MAP_KEYWORDS, "items"):
            for child_path, child in children:
                if keyword == "patternProperties" and (message := _find_pattern_error(child_path[-1])):
                    key_span = _find_value_span(self.fragment, child_path, selects_key=True)
                    yield INVALID_JSON_SCHEMA.create_diagnostic(key_span, message)
                yield from self.check(child, child_path)
        elif keyword in ("dependencies", "dependentRequired"):
            yield from self._check_dependencies(children, allows_schemas=keyword == "dependencies")
        elif keyword == "type":
            for child_path, type_name in children if isinstance(value, list) else [(path, value)]:
                if type_name not in JSON_TYPES:
                    message = f"`{type_name}` is not a JSON type."
                    yield INVALID_JSON_SCHEMA.diagnose_unknown_name(
                        _find_value_span(self.fragment, child_path), message, str(type_name), JSON_TYPES
                    )
        elif (keyword == "$ref" and (message := self._find_reference_error(str(value)))) or (
            keyword == "pattern" and (message := _find_pattern_error(str(value)))
        ):
            yield INVALID_JSON_SCHEMA.create_diagnostic(_find_value_span(self.fragment, path), message)

    def _check_dependencies(
        self, dependencies: list[tuple[SchemaPath, PlainValue]], *, allows_schemas: bool
    ) -> Iterator[Diagnostic]:
        for path, dependency in dependencies:
            if allows_schemas and not isinstance(dependency, list):
                yield from self.check(dependency, path)
            elif not _is_name_array(dependency):
                yield INVALID_JSON_SCHEMA.create_diagnostic(
                    _find_value_span(self.fragment, path), "Expected an array of names."
                )

    def _find_reference_error(self, reference: str) -> str:
        if not reference.startswith("#"):
            id_keyword = "id" if self.draft == 4 else "$id"
            may_resolve_offline = "json-schema.org" in reference or _declares_id(self.root_schema, id_keyword)
            return (
                "" if may_resolve_offline else "A `$ref` must point into this schema. External schemas are not fetched."
            )
        value = self.root_schema
        for key in split_field_name(unquote(reference[1:])) if reference.startswith("#/") else ():
            if key not in (children := _get_children(value)):
                return f"The schema has nothing at `{reference}`."
            value = children[key]
        return ""


def _find_draft(schema: PlainValue) -> int | None:
    """The draft that `$schema` names, the default if it is absent, or None if it is not known."""
    uri = schema.get("$schema") if isinstance(schema, dict) else None
    if uri is None:
        return DEFAULT_DRAFT
    match = _DRAFT_URI_PATTERN.fullmatch(str(uri))
    return _DRAFT_NUMBER_BY_NAME.get(match[1]) if match else None


def _declares_id(value: PlainValue, id_keyword: str) -> bool:
    """Whether `value` or a schema in it has an id. A property named `id_keyword` has a schema, not a string."""
    children = _get_children(value)
    return isinstance(children.get(id_keyword), str) or any(
        _declares_id(child, id_keyword) for child in children.values()
    )


def _find_value_span(fragment: Fragment, path: SchemaPath, *, selects_key: bool = False) -> Span:
    """The span of the value at `path`, or with `selects_key` of its key, without the quotes."""
    text, decode = fragment.text, json.JSONDecoder().raw_decode

    def decode_value(offset: int) -> tuple[object, int]:
        value, end = decode(text, offset)
        return value, _skip_separators(text, end)

    start = key_start = _skip_separators(text, 0)
    for key in path:
        is_array, start = text[start] == "[", _skip_separators(text, start + 1)
        for _ in range(int(key) if is_array else 0):
            start = decode_value(start)[1]
        member_start = start
        while not is_array and text[member_start] != "}":  # As in `json.loads`, the last of equal keys counts.
            name, value_start = decode_value(member_start)
            if name == key:
                key_start, start = member_start, value_start
            member_start = decode_value(value_start)[1]
    start = key_start if selects_key else start
    end = decode(text, start)[1]
    quote_width = int(text[start] == '"' and end - start > 2)
    return fragment.get_span(start + quote_width, end - quote_width)


def _skip_separators(text: str, offset: int) -> int:
    match = _JSON_SEPARATOR_PATTERN.match(text, offset)
    return match.end() if match else offset


def _get_children(value: PlainValue) -> dict[str, PlainValue]:
    if isinstance(value, list):
        return {str(index): item for index, item in enumerate(value)}
    return value if isinstance(value, dict) else {}


def _is_name_array(value: PlainValue) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _is_number_satisfying(value: PlainValue, is_valid: Callable[[float], bool]) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and is_valid(value)


def _find_pattern_error(pattern: str) -> str:
    """An error message, or "". JSON Schema allows look-around, so a pattern is invalid only if Python's `re` rejects
    it too.
    """
    if (error := find_regex_error(pattern)) is None:
        return ""
    try:
        re.compile(pattern)
    except re.error, OverflowError:
        return error.message
    return ""
