"""Locates a cursor in `clinker.toml` from its lines, since incomplete TOML does not parse."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from clinker_engine.pipeline.catalog.settings import WORKSPACE_SETTINGS_SHAPE
from clinker_engine.shapes import KeyDeclaration, ListOf, Shape, Struct

_KEY_PATTERN = r"""(?:[\w-]++|"[^"\n]*"|'[^'\n]*')"""
_DOTTED_PREFIX_PATTERN = rf"(?:{_KEY_PATTERN}[ \t]*\.[ \t]*)*"
_TABLE_HEADER_PATTERN = re.compile(rf"(?m)^[ \t]*\[\[?[ \t]*({_DOTTED_PREFIX_PATTERN}{_KEY_PATTERN})")
_LINE_BEFORE_CURSOR_PATTERN = re.compile(
    rf"[ \t]*(?P<header>\[\[?[ \t]*)?(?P<path>{_DOTTED_PREFIX_PATTERN})"
    rf"""(?:(?P<key>{_KEY_PATTERN})[ \t]*=[ \t]*(?P<quote>["']?))?"""
    r"(?P<prefix>[\w-]*)"
)


class TomlSite(NamedTuple):
    """`prefix` is the start of a key in `declaration_by_key`, or else of the value of `key_before_equals`."""

    declaration_by_key: dict[str, KeyDeclaration[object]]
    prefix: str
    is_in_table_header: bool
    key_before_equals: str
    is_in_quotes: bool


def find_toml_site(text: str, offset: int) -> TomlSite | None:
    line_start = text.rfind("\n", 0, offset) + 1
    if (line_match := _LINE_BEFORE_CURSOR_PATTERN.fullmatch(text, line_start, offset)) is None:
        return None
    table_headers = [] if line_match["header"] else _TABLE_HEADER_PATTERN.findall(text, 0, line_start)[-1:]
    declaration_by_key = _get_key_declarations(
        name.strip("\"'")
        for dotted_key in (*table_headers, line_match["path"])
        for name in re.findall(_KEY_PATTERN, dotted_key)
    )
    return TomlSite(
        declaration_by_key,
        line_match["prefix"],
        bool(line_match["header"]),
        (line_match["key"] or "").strip("\"'"),
        bool(line_match["quote"]),
    )


def get_table_shape(shape: Shape[object]) -> Shape[object]:
    """An array of tables has the keys of its items."""
    return shape.item_shape if isinstance(shape, ListOf) else shape


def _get_key_declarations(key_path: Iterable[str]) -> dict[str, KeyDeclaration[object]]:
    shape: Shape[object] | None = WORKSPACE_SETTINGS_SHAPE
    for name in key_path:
        child_shape = shape and shape.get_child_shape(name)
        shape = child_shape and get_table_shape(child_shape)
    return shape.record_type.keys if isinstance(shape, Struct) else {}
