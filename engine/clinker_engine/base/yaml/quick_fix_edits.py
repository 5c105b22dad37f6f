"""Edits that insert one-line YAML. Their spans are relative to a region, so a cached diagnostic can hold them."""

from collections.abc import Sequence

from clinker_engine.base.span import Edit, Span
from clinker_engine.base.yaml.tree import YamlMapping, YamlNode, YamlSequence


def insert_entry(mapping: YamlMapping, next_key: str, entry_text: str, item_texts: Sequence[str] = ()) -> Edit | None:
    """Insert `entry_text`, and a list of any `item_texts`, before `next_key`. None if `<<` provides `next_key`."""
    key = mapping.entries[next_key].key
    if not _is_within_mapping_span(mapping, key):
        return None
    if mapping.is_flow:
        return _insert_before(
            key.span, f"{entry_text} [{', '.join(item_texts)}], " if item_texts else f"{entry_text}, "
        )
    line_break = _get_indented_line_break(key.span)
    return _insert_before(key.span, entry_text + "".join(f"{line_break}  - {item}" for item in item_texts) + line_break)


def prepend_items(mapping: YamlMapping, key: str, item_texts: Sequence[str], next_key: str) -> Edit | None:
    """Insert `item_texts` at the start of the list under `key`, or create that list before `next_key`.

    None if the value of `key` is an alias or not a list.
    """
    sequence = mapping.get(key)
    if sequence is None:
        return insert_entry(mapping, next_key, f"{key}:", item_texts)
    if not isinstance(sequence, YamlSequence) or not _is_within_mapping_span(mapping, sequence):
        return None
    span = sequence.span
    if sequence.is_flow and span.text.startswith("["):
        return _insert_before(
            span._replace(relative_start=span.relative_start + 1),
            ", ".join(item_texts) + (", " if sequence.items else ""),
        )
    if span.text.startswith("-"):
        return _insert_before(span, "".join(f"- {item}{_get_indented_line_break(span)}" for item in item_texts))
    return None


def _is_within_mapping_span(mapping: YamlMapping, node: YamlNode) -> bool:
    return node.span.region is mapping.span.region and node.span.relative_start >= mapping.span.relative_start


def _get_indented_line_break(span: Span) -> str:
    """A line ending, and the indentation that aligns the next line with `span`."""
    return span.file.newline + " " * span.file.get_position(span.start).column


def _insert_before(span: Span, text: str) -> Edit:
    return Edit(span._replace(relative_end=span.relative_start), text)
