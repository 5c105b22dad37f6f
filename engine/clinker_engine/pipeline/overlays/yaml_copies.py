"""Modified copies of YAML nodes. The originals are cached and shared, so they must not be mutated."""

from collections.abc import Iterable

from clinker_engine.base.yaml.tree import (
    YamlEntry,
    YamlMapping,
    YamlNode,
    YamlScalar,
    YamlSequence,
    get_diagnostic_span,
)
from clinker_engine.shapes.scalars import NO_SCALAR


def copy_with_entries(mapping: YamlMapping, /, **values: YamlNode | None) -> YamlMapping:
    """A value of None removes its key. A new key gets the span of its value."""
    mapping_copy = merge_mappings(mapping, YamlMapping(mapping.span))
    for name, value in values.items():
        if value is None:
            mapping_copy.entries.pop(name, None)
        else:
            existing_entry = mapping.entries.get(name)
            mapping_copy.entries[name] = YamlEntry(
                existing_entry.key if existing_entry else _create_key(name, value), value
            )
    return mapping_copy


def merge_mappings(mapping: YamlMapping, changes: YamlMapping, *skipped_keys: str) -> YamlMapping:
    """A null in `changes` removes its key."""
    mapping_copy = YamlMapping(mapping.span, mapping.is_flow)
    entries = mapping.entries | {name: entry for name, entry in changes.entries.items() if name not in skipped_keys}
    mapping_copy.entries = {
        name: entry
        for name, entry in entries.items()
        if name not in changes.entries
        or name in skipped_keys
        or not (isinstance(entry.value, YamlScalar) and entry.value.is_null)
    }
    return mapping_copy


def get_child_mapping(mapping: YamlMapping, name: str) -> YamlMapping:
    """The mapping under `name`, or an empty one if the key is absent or has another type."""
    value = mapping.get(name)
    return value if isinstance(value, YamlMapping) else YamlMapping(mapping.span)


def index_by_key(sequence_node: YamlNode | None, key_name: str) -> dict[str, YamlMapping]:
    """Index the items of a list by `key_name`. A scalar item is shorthand for a mapping with only that key."""
    mappings = (
        item if isinstance(item, YamlMapping) else copy_with_entries(YamlMapping(item.span), **{key_name: item})
        for item in (sequence_node.items if isinstance(sequence_node, YamlSequence) else ())
    )
    return {item.get_text(key_name) or "": item for item in mappings}


def create_sequence(location_node: YamlNode, items: Iterable[YamlNode]) -> YamlSequence:
    sequence = YamlSequence(location_node.span)
    sequence.items = list(items)
    return sequence


def _create_key(name: str, value: YamlNode) -> YamlScalar:
    key = YamlScalar(name, "", NO_SCALAR.region, 0, 0, False)
    key.span = get_diagnostic_span(value)
    return key
