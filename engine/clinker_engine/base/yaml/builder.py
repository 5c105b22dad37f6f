"""Builds the tree from events, without recursion, within the limits on depth and on expansion by aliases."""

import re
from bisect import bisect_left
from collections.abc import Mapping
from operator import attrgetter
from typing import Any, NamedTuple

import yaml

from clinker_engine.base import rules
from clinker_engine.base.diagnostics import Diagnostic, Note
from clinker_engine.base.span import Span
from clinker_engine.base.yaml.events import MAX_NESTING_DEPTH, parse_events
from clinker_engine.base.yaml.tree import (
    ParsedRegion,
    YamlEntry,
    YamlMapping,
    YamlNode,
    YamlScalar,
    YamlSequence,
    get_diagnostic_span,
)
from clinker_engine.base.yaml.whitespace import (
    check_empty_block_scalar,
    check_flow_collection_indentation,
    check_missing_spaces,
    check_quoted_scalar_indentation,
)

MAX_EXPANDED_VALUE_COUNT = 1_000_000
TOO_MANY_VALUES_MESSAGE = f"The file has more than {MAX_EXPANDED_VALUE_COUNT:,} values after its aliases are expanded."
TOO_DEEP_MESSAGE = f"The YAML is nested more than {MAX_NESTING_DEPTH} levels deep."
_QUOTED_STYLES = frozenset("'\"")
_ANCHOR_AND_TAG_PATTERN = re.compile(r"(?:[&!][^\s,\]}]*(?:\s+(?:#.*\s*)*)?)+")


class YamlAnchor(NamedTuple):
    node: YamlNode
    value_count: int
    nesting_depth: int


class YamlLimitError(Exception):
    def __init__(self, span: Span, message: str) -> None:
        self.diagnostic = rules.LIMIT_EXCEEDED.create_diagnostic(span, message)


class _OpenCollection:
    """A mapping or a sequence whose end event has not been read yet."""

    __slots__ = ("max_depth", "node", "pending_key", "preceding_value_count", "start_event")

    def __init__(
        self, node: YamlMapping | YamlSequence, start_event: Any, preceding_value_count: int, depth: int
    ) -> None:
        self.node = node
        self.start_event = start_event
        self.preceding_value_count = preceding_value_count
        self.max_depth = depth
        self.pending_key: YamlNode | None = None


class YamlTreeBuilder:
    """Builds the tree of one region. `external_anchors` records each lookup in `earlier_anchors`."""

    def __init__(self, region: ParsedRegion, earlier_anchors: Mapping[str, YamlAnchor], root_depth: int) -> None:
        self.root: YamlNode | None = None
        self.anchors: dict[str, YamlAnchor] = {}
        self.external_anchors: dict[str, YamlAnchor | None] = {}
        self.diagnostics: list[Diagnostic] = []
        self.value_count = 0
        self.alias_count = 0
        self._scalars: list[YamlScalar] = []
        self._region = region
        self._earlier_anchors = earlier_anchors
        self._root_depth = root_depth
        self._open_collections: list[_OpenCollection] = []

    def build(self) -> None:
        event: Any  # PyYAML's stubs leave the events' attributes untyped.
        for event in parse_events(self._region.source_map.text):
            event_type = type(event)
            if event_type is yaml.ScalarEvent:
                self._add_scalar(event)
            elif event_type is yaml.MappingStartEvent or event_type is yaml.SequenceStartEvent:
                self._open_collection(event, YamlMapping if event_type is yaml.MappingStartEvent else YamlSequence)
            elif event_type is yaml.MappingEndEvent or event_type is yaml.SequenceEndEvent:
                self._close_collection(event)
            elif event_type is yaml.AliasEvent:
                self._add_alias(event.anchor, event.start_mark.index, event.end_mark.index)
        self.diagnostics += check_missing_spaces(self._region, self._scalars)

    def _add_scalar(self, event: Any) -> None:
        start, end = event.start_mark.index, event.end_mark.index
        if (event.anchor or event.tag) and (
            prefix_match := _ANCHOR_AND_TAG_PATTERN.match(self._region.source_map.text, start, end)
        ):
            start = prefix_match.end()
        in_flow = bool(self._open_collections) and self._open_collections[-1].node.is_flow
        scalar = YamlScalar(event.value, event.style or "", self._region, start, end, in_flow)
        self._scalars.append(scalar)
        if (
            event.style in _QUOTED_STYLES
            and event.end_mark.line != event.start_mark.line
            and self._open_collections
            and not in_flow
        ):
            is_mapping_value = isinstance(self._open_collections[-1].node, YamlMapping)
            self.diagnostics += check_quoted_scalar_indentation(
                self._region, start, end, self._get_block_indent(), is_mapping_value=is_mapping_value
            )
        elif event.style in ("|", ">") and not event.value.strip("\n") and self._open_collections:
            self.diagnostics += check_empty_block_scalar(self._region, start, self._get_block_indent())
        if event.tag in ("tag:yaml.org,2002:str", "!"):
            scalar.has_implicit_type = False
        if event.anchor:
            self.anchors[event.anchor] = YamlAnchor(scalar, 1, 0)
        self.value_count += 1
        self._attach_node(scalar)

    def _open_collection(self, event: Any, node_type: type[YamlMapping] | type[YamlSequence]) -> None:
        start = event.start_mark.index
        node = node_type(self._region.get_span(start, start + 1), bool(event.flow_style))
        self._open_collections.append(_OpenCollection(node, event, self.value_count, len(self._open_collections) + 1))
        self.value_count += 1
        self._check_limits(node.span, len(self._open_collections))

    def _close_collection(self, event: Any) -> None:
        collection = self._open_collections.pop()
        node = collection.node
        if node.is_flow:
            end = event.end_mark.index
            if (
                event.end_mark.line != collection.start_event.end_mark.line
                and self._open_collections
                and not self._open_collections[-1].node.is_flow
            ):
                start, indent = collection.start_event.end_mark.index, self._get_block_indent()
                scalars = self._scalars[bisect_left(self._scalars, start, key=attrgetter("source_start")) :]
                self.diagnostics += check_flow_collection_indentation(self._region, start, end, indent, scalars)
            node.span = node.span._replace(relative_end=self._region.get_span(end - 1, end).relative_end)
        if isinstance(node, YamlMapping) and "<<" in node.entries and not node.entries["<<"].key.style:
            self._apply_merge_key(node)
        if name := collection.start_event.anchor:
            self.anchors[name] = YamlAnchor(
                node,
                self.value_count - collection.preceding_value_count,
                collection.max_depth - len(self._open_collections),
            )
        if self._open_collections:
            self._open_collections[-1].max_depth = max(self._open_collections[-1].max_depth, collection.max_depth)
        self._attach_node(node)

    def _add_alias(self, name: str, start: int, end: int) -> None:
        span = self._region.get_span(start, end)
        anchor = self.anchors.get(name) or self.external_anchors.setdefault(name, self._earlier_anchors.get(name))
        if anchor is None:
            self.diagnostics.append(
                rules.YAML_SYNTAX.create_diagnostic(
                    span, f"The anchor `&{name}` is not defined before this alias, or the alias is inside it."
                )
            )
            self._region.has_syntax_error = True
            anchor = YamlAnchor(YamlScalar("", "", self._region, start, start, False), 1, 0)
        self.value_count += anchor.value_count
        self.alias_count += 1
        depth = len(self._open_collections) + anchor.nesting_depth
        self._check_limits(span, depth)
        if self._open_collections:
            self._open_collections[-1].max_depth = max(self._open_collections[-1].max_depth, depth)
        self._attach_node(anchor.node, span)

    def _get_block_indent(self) -> int:
        """The column of the keys or dashes of the innermost open collection, which is a block."""
        block = self._open_collections[-1]
        mark = block.start_event.end_mark  # At the first key or dash, but after a dash that is flush with its key.
        is_after_dash = isinstance(block.node, YamlSequence) and not self._region.source_map.text.startswith(
            "-", mark.index
        )
        return int(mark.column) - is_after_dash

    def _check_limits(self, span: Span, depth: int) -> None:
        if self._root_depth + depth > MAX_NESTING_DEPTH:
            raise YamlLimitError(span, TOO_DEEP_MESSAGE)
        if self.value_count > MAX_EXPANDED_VALUE_COUNT:
            raise YamlLimitError(span, TOO_MANY_VALUES_MESSAGE)

    def _attach_node(self, node: YamlNode, alias_span: Span | None = None) -> None:
        if not self._open_collections:
            self._set_root(node)
            return
        parent = self._open_collections[-1]
        container = parent.node
        if isinstance(container, YamlSequence):
            container.items.append(node)
        elif parent.pending_key is None:
            parent.pending_key = node
            return
        else:
            add_entry(container, parent.pending_key, node, self.diagnostics)
            parent.pending_key = None
        container.span = Span(self._region, container.span.relative_start, (alias_span or node.span).relative_end)

    def _set_root(self, node: YamlNode) -> None:
        if self.root is None:
            self.root = node
        else:
            message = "This `---` starts a second YAML document, but a file can have only one."
            self.diagnostics.append(rules.YAML_SYNTAX.create_diagnostic(get_diagnostic_span(node), message))

    def _apply_merge_key(self, mapping: YamlMapping) -> None:
        key, value = mapping.entries["<<"]
        merged_entries: dict[str, YamlEntry] = {}
        for merged_mapping in value.items if isinstance(value, YamlSequence) else [value]:
            if isinstance(merged_mapping, YamlMapping):
                merged_entries |= {
                    name: entry for name, entry in merged_mapping.entries.items() if name not in merged_entries
                }
            elif not self._region.has_syntax_error:
                self.diagnostics.append(
                    rules.YAML_SYNTAX.create_diagnostic(key.span, "`<<` takes a mapping, or a list of mappings.")
                )
        del mapping.entries["<<"]
        mapping.entries = merged_entries | mapping.entries


def add_entry(mapping: YamlMapping, key: YamlNode, value: YamlNode, diagnostics: list[Diagnostic]) -> None:
    if not isinstance(key, YamlScalar):
        message = "A key must be a string. If this is a value that starts with `{` or `[`, put it in quotes."
        diagnostics.append(rules.YAML_SYNTAX.create_diagnostic(get_diagnostic_span(key), message))
    elif existing_entry := mapping.entries.get(key.text):
        note = Note(existing_entry.key.span, "It first appears here.")
        diagnostics.append(
            rules.DUPLICATE_KEY.create_diagnostic(key.inner_span, f"The key `{key.text}` appears twice.", notes=(note,))
        )
    else:
        if not mapping.entries:
            mapping.diagnostic_span = key.inner_span
        mapping.entries[key.text] = YamlEntry(key, value)
