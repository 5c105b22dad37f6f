"""Minimal YAML insertions that preserve the file's indentation and line endings."""

import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from io import StringIO
from itertools import pairwise
from textwrap import dedent, indent

lazy from ruamel.yaml import YAML
lazy from ruamel.yaml.comments import CommentedMap, CommentedSeq
lazy from ruamel.yaml.nodes import ScalarNode
lazy from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from clinker_engine.base.source import SourceFile
from clinker_engine.base.span import Edit, Span
from clinker_engine.base.yaml.tree import YamlMapping, YamlNode, YamlScalar, YamlSequence, parse_plain_scalar

type YamlValue = bool | int | float | Decimal | str | Sequence[YamlValue] | dict[str, YamlValue] | None
"""Text that ends in a line break becomes a `|` block."""

_REST_OF_LINE_PATTERN = re.compile(r"[^\r\n]*")
_TEXT_UNTIL_NEXT_CONTENT_LINE = r".*\n(?:[ \t\r]*(?:#.*)?\n)*"
_NESTED_KEY_INDENT_PATTERN = re.compile(rf"(?m)^\w+:{_TEXT_UNTIL_NEXT_CONTENT_LINE}( +)\w")
_FIRST_ITEM_INDENT_PATTERN = re.compile(rf"(?m)^(?:nodes|actions):{_TEXT_UNTIL_NEXT_CONTENT_LINE}( *)-")
_DASH_AFTER_ANCHOR_PATTERN = re.compile(rf"[&!]{_TEXT_UNTIL_NEXT_CONTENT_LINE}( *)-")
_COLON_AND_ALIAS_PATTERN = re.compile(r"\s*:\s*\*[^\s,\]}]+")
_PADDED_FLOW_MAPPING_PATTERN = re.compile(r"[-:] \{ \w+:")
_UNSAFE_BLOCK_TEXT_PATTERN = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]|(?:\A|\n)\n\Z")
"""A character that needs an escape, or a trailing blank line, which a `|` block drops."""
_SAFE_PLAIN_SCALAR_PATTERN = re.compile(r"[\w./][\w ./-]*")
_YAML_1_1_BOOLEANS = frozenset({"y", "n", "yes", "no", "on", "off"})


class FlowMapping(dict[str, YamlValue]):
    """A mapping that is written on one line."""


class _PlainScalar(str):
    """Text that is written without quotes, such as the exact digits of a decimal."""


def format_yaml_value(value: YamlValue, style_file: SourceFile, *, is_flow: bool = False) -> str:
    """The value as YAML at column 0, with LF line breaks and none at the end."""
    nested_key_match = _NESTED_KEY_INDENT_PATTERN.search(style_file.text)
    first_item_match = _FIRST_ITEM_INDENT_PATTERN.search(style_file.text)
    dash_offset = len(first_item_match[1]) if first_item_match else 2
    yaml = YAML()
    yaml.indent(
        mapping=len(nested_key_match[1]) if nested_key_match else 2, sequence=dash_offset + 2, offset=dash_offset
    )
    yaml.width = 1_000_000
    yaml.brace_single_entry_mapping_in_flow_sequence = True
    yaml.representer.add_representer(
        _PlainScalar,
        lambda representer, text: representer.represent_scalar(
            yaml.resolver.resolve(ScalarNode, text, (True, False)), str(text)
        ),
    )
    stream = StringIO()
    yaml.dump(_to_styled_value(value, is_flow), stream)
    text = stream.getvalue()
    return dedent(_pad_braces(text) if _PADDED_FLOW_MAPPING_PATTERN.search(style_file.text) else text).strip("\n")


def _pad_braces(text: str) -> str:
    """Adds a space inside the braces of each non-empty flow mapping. ruamel.yaml has no setting for that."""
    offsets = [
        token.end_mark.index if token.id == "{" else token.start_mark.index
        for token in YAML().scan(text)
        if token.id in ("{", "}")
    ]
    # Both braces of an empty mapping have the same offset.
    padding_offsets = [offset for offset, count in Counter(offsets).items() if count == 1]
    return " ".join(text[start:end] for start, end in pairwise((0, *padding_offsets, len(text))))


def _to_styled_value(value: YamlValue, is_flow: bool) -> object:
    if isinstance(value, str):
        if value.endswith("\n") and not is_flow and not _UNSAFE_BLOCK_TEXT_PATTERN.search(value):
            return LiteralScalarString(value)
        needs_quotes = (
            value.lower() in _YAML_1_1_BOOLEANS
            or parse_plain_scalar(value) != value
            or not _SAFE_PLAIN_SCALAR_PATTERN.fullmatch(value)
        )
        return DoubleQuotedScalarString(value) if needs_quotes else str(value)
    if value is None or isinstance(value, Decimal):
        return _PlainScalar("null" if value is None else f"{value:f}")
    if isinstance(value, bool | int | float):
        return value
    is_flow = is_flow or isinstance(value, FlowMapping)
    if isinstance(value, dict):
        collection: CommentedMap | CommentedSeq = CommentedMap(
            {_to_styled_value(key, is_flow): _to_styled_value(item, is_flow) for key, item in value.items()}
        )
    else:
        collection = CommentedSeq(_to_styled_value(item, is_flow) for item in value)
    if is_flow:
        collection.fa.set_flow_style()
    return collection


def set_nested_key(mapping: YamlMapping, key_path: Sequence[str], value: YamlValue) -> Edit:
    """Sets the key at `key_path`, creating any missing parent mappings."""
    name, *remaining_path = key_path
    entry = mapping.entries.get(name)
    if remaining_path and entry and isinstance(entry.value, YamlMapping):
        return set_nested_key(entry.value, remaining_path, value)
    for nested_name in reversed(remaining_path):
        value = {nested_name: value}
    if entry is None or entry.key.span.start < mapping.span.start:  # A key that `<<` provides is overridden.
        return add_entries(mapping, {name: value})
    file, start = mapping.span.file, entry.key.span.start
    alias_match = _COLON_AND_ALIAS_PATTERN.match(file.text, entry.key.span.end)
    end = alias_match.end() if alias_match else max(entry.key.span.end + 1, _get_content_end(entry.value))
    text = format_yaml_value({name: value}, file, is_flow=mapping.is_flow)
    return Edit(
        Span.from_offsets(file, start, end),
        text[1:-1].strip() if mapping.is_flow else _indent_text(text, file, _get_column(entry.key.span)).lstrip(),
    )


def add_entries(mapping: YamlMapping, entries: dict[str, YamlValue]) -> Edit:
    text = format_yaml_value(entries, mapping.span.file, is_flow=mapping.is_flow)
    if mapping.is_flow:
        return _insert_in_flow_collection(mapping, text[1:-1].strip())
    own_key_spans = [key.span for key, _ in mapping.entries.values() if key.span.start >= mapping.span.start]
    return _insert_after_line(
        mapping.span.file,
        _get_content_end(mapping),
        text,
        _get_column(own_key_spans[0] if own_key_spans else mapping.span),
    )


def add_entries_after(key_and_value: tuple[YamlScalar, YamlScalar], entries: dict[str, YamlValue]) -> Edit:
    """Add entries right after one whose value is a scalar on its key's line."""
    key, value = key_and_value
    file, end = value.span.file, value.span.end
    text = format_yaml_value(entries, file, is_flow=value.in_flow)
    return (
        Edit(Span.from_offsets(file, end, end), f", {text[1:-1].strip()}")
        if value.in_flow
        else _insert_after_line(file, end, text, _get_column(key.span))
    )


def add_items(sequence: YamlSequence, items: Sequence[YamlValue], preceding_item: YamlNode | None = None) -> Edit:
    """Appends to a list, or inserts after `preceding_item`. A mapping takes the style of its sibling."""
    file = sequence.span.file
    if sequence.is_flow:
        return _insert_in_flow_collection(sequence, format_yaml_value(items, file, is_flow=True)[1:-1])
    sibling = preceding_item or sequence.items[-1]
    if isinstance(sibling, YamlMapping) and sibling.is_flow:
        items = [FlowMapping(item) if isinstance(item, dict) else item for item in items]
    text = format_yaml_value(items, file)
    if re.search(r"\n[ \t]*\r?\n\s*- ", sequence.span.text):  # The items are separated by blank lines.
        text = f"\n{text}"
    dash_match = _DASH_AFTER_ANCHOR_PATTERN.match(sequence.span.text)
    column = len(dash_match[1]) if dash_match else _get_column(sequence.span)
    return _insert_after_line(file, _get_content_end(preceding_item or sequence), text, column)


def append_to_list(mapping: YamlMapping, key_path: Sequence[str], items: Sequence[YamlValue]) -> Edit:
    """Appends to the list at `key_path`, creating it if it is absent."""
    node: YamlNode | None = mapping
    for name in key_path:
        node = node.get(name) if isinstance(node, YamlMapping) else None
    return add_items(node, items) if isinstance(node, YamlSequence) else set_nested_key(mapping, key_path, items)


def _insert_in_flow_collection(node: YamlMapping | YamlSequence, text: str) -> Edit:
    file, content = node.span.file, node.span.text[:-1]
    children = (
        [child for entry in node.entries.values() for child in entry] if isinstance(node, YamlMapping) else node.items
    )
    # Insert after the last value, so as not to write into a comment before the closing bracket.
    insertion_offset = max(
        (child.span.end for child in children if child.span.start > node.span.start), default=node.span.start + 1
    )
    if "#" not in file.text[insertion_offset : node.span.end]:
        insertion_offset = node.span.start + len(content.rstrip().rstrip(",").rstrip())
    return Edit(Span.from_offsets(file, insertion_offset, insertion_offset), f", {text}" if children else text)


def _insert_after_line(file: SourceFile, offset: int, text: str, column: int) -> Edit:
    match = _REST_OF_LINE_PATTERN.match(file.text, offset)
    end = match.end() if match else offset
    return Edit(Span.from_offsets(file, end, end), file.newline + _indent_text(text, file, column))


def _indent_text(text: str, file: SourceFile, column: int) -> str:
    return indent(text, " " * column).replace("\n", file.newline)


def _get_content_end(node: YamlNode) -> int:
    """Excludes the trailing line breaks that a block scalar's span contains."""
    return node.span.start + len(node.span.text.rstrip())


def _get_column(span: Span) -> int:
    return span.file.get_position(span.start).column
