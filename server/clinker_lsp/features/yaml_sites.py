"""Locates a cursor in a YAML file and finds the shape that is expected there, in incomplete text too."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from clinker_engine.analysis.result import Analysis
from clinker_engine.base.source import SourceFile
from clinker_engine.base.yaml.document import YamlDocument
from clinker_engine.base.yaml.tree import YamlMapping, YamlNode, YamlScalar, YamlSequence
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.shapes import KeyDeclaration, Shape, Struct, Variant

_CURSOR_SENTINEL = "zqcursorqz"
_BARE_WORD_LINE_PATTERN = re.compile(r"(?P<indent> *)[\w.$-]*")


class YamlPathEntry(NamedTuple):
    """A node on the path from the root. `key` is its key in the parent, or None for a list item."""

    node: YamlNode
    declared_shape: Shape[object] | None
    key: str | None

    @property
    def shape(self) -> Shape[object] | None:
        """The alternative of the declared shape that applies to this node."""
        return self.declared_shape and self.declared_shape.resolve_alternative(self.node)

    def create_child_entry(self, node: YamlNode, key: str | None) -> YamlPathEntry:
        shape = self.shape
        # While a variant's tag is absent, a key takes its shape from the first variant that declares it.
        shapes = (shape, *shape.variant_by_tag.values()) if isinstance(shape, Variant) else (shape,)
        return YamlPathEntry(
            node, next(filter(None, (candidate and candidate.get_child_shape(key) for candidate in shapes)), None), key
        )

    def get_key_declaration(self, key: str | None) -> KeyDeclaration[object] | None:
        return self.shape.record_type.keys.get(key or "") if isinstance(self.shape, Struct) else None


class YamlSite(NamedTuple):
    """A scalar and its path from the root. The path of a key ends at its mapping, and that of a value at the scalar."""

    entries_from_root: tuple[YamlPathEntry, ...]
    scalar: YamlScalar
    is_on_key: bool

    @property
    def shape(self) -> Shape[object] | None:
        return self.entries_from_root[-1].shape

    @property
    def key_path(self) -> tuple[str | None, ...]:
        return tuple(entry.key for entry in self.entries_from_root[1:])


class EditingSite(NamedTuple):
    """A site that is being edited. Its nodes may come from a modified copy of the text, so their spans are invalid."""

    site: YamlSite
    scalar_prefix: str
    scalar_suffix: str
    """With `scalar_prefix`, the scalar's value on each side of the cursor."""
    needs_dash: bool = False
    """Whether the site is a list item whose `- ` is not written yet."""


def get_yaml_path(document: YamlDocument, shape: Shape[object] | None, offset: int) -> list[YamlPathEntry]:
    """The nodes that contain `offset`, starting at the root. On a key, the last is that key's mapping."""
    if document.root is None:
        return []
    entries_from_root = [YamlPathEntry(document.root, shape, None)]
    while key_and_child := next(
        ((key, node) for key, node in _iter_children(entries_from_root[-1].node) if node.span.contains_offset(offset)),
        None,
    ):
        entries_from_root.append(entries_from_root[-1].create_child_entry(key_and_child[1], key_and_child[0]))
    return entries_from_root


def find_site_at(document: YamlDocument, shape: Shape[object] | None, offset: int) -> YamlSite | None:
    """The key or value that is written at an offset."""
    entries_from_root = tuple(get_yaml_path(document, shape, offset))
    node = entries_from_root[-1].node if entries_from_root else None
    if isinstance(node, YamlScalar):
        return YamlSite(entries_from_root, node, is_on_key=False)
    entries = node.entries.values() if isinstance(node, YamlMapping) else ()
    return next(
        (YamlSite(entries_from_root, key, is_on_key=True) for key, _ in entries if key.span.contains_offset(offset)),
        None,
    )


def iter_editing_sites(document: YamlDocument, shape: Shape[object], offset: int) -> Iterator[EditingSite]:
    """Each interpretation of the text at `offset`, found by reparsing its chunk with a sentinel at the cursor."""
    chunk = document.get_chunk_at(offset)
    if not chunk.region.has_syntax_error and (site := _find_block_scalar_site(document, shape, offset)):
        yield site
        return
    split_index = max(offset - chunk.region.offset, 0)
    text_before, text_after = chunk.text[:split_index], chunk.text[split_index:]
    if chunk.is_list_item:
        preceding_chunks = reversed(document.chunks[: document.chunks.index(chunk)])
        text_before = (
            next(header_chunk for header_chunk in preceding_chunks if not header_chunk.is_list_item).text + text_before
        )
    if document.root is not None:
        shape = shape.resolve_alternative(document.root)
    *preceding_lines, current_line = text_before.replace("\r", "\n").split("\n")
    bare_word_match = _BARE_WORD_LINE_PATTERN.fullmatch(current_line)
    site = _parse_with_sentinel(document, shape, text_before, text_after)
    if bare_word_match and site is None:
        site = _parse_with_sentinel(document, shape, text_before, ": " + text_after)
    if site:
        yield site
    if bare_word_match and _is_after_list_item(preceding_lines, bare_word_match["indent"]):
        word_start = len(text_before) - len(current_line.lstrip())
        if list_item_site := _parse_with_sentinel(
            document, shape, f"{text_before[:word_start]}- {text_before[word_start:]}", text_after
        ):
            yield list_item_site._replace(needs_dash=True)


def _find_block_scalar_site(document: YamlDocument, shape: Shape[object], offset: int) -> EditingSite | None:
    """After text on a line of a `|` scalar, a sentinel could not change the structure, so no reparse is needed."""
    file = document.file
    line_prefix = file.text[offset - file.get_position(offset).column : offset].lstrip()
    if not line_prefix or "|" not in file.text[document.get_chunk_at(offset).region.offset : offset - len(line_prefix)]:
        return None
    site = find_site_at(document, shape, offset)
    if site is None or site.scalar.style != "|" or site.scalar.span.start >= offset - len(line_prefix):
        return None
    text, index = site.scalar.text, site.scalar.get_text_index_at_offset(offset)
    return EditingSite(site, text[:index], text[index:]) if text.endswith(line_prefix, 0, index) else None


def _is_after_list_item(preceding_lines: list[str], indent: str) -> bool:
    for line in reversed(preceding_lines):
        if line.strip()[:1] not in ("", "#") and not line.startswith(indent + " "):
            return line.startswith(indent + "- ")
    return False


def _parse_with_sentinel(
    document: YamlDocument, shape: Shape[object], text_before: str, text_after: str
) -> EditingSite | None:
    probe_document = YamlDocument(
        SourceFile(document.file.path, text_before + _CURSOR_SENTINEL + text_after), document.environment
    )
    site = find_site_at(probe_document, shape, len(text_before) + 1)
    if site is None or _CURSOR_SENTINEL not in site.scalar.text:
        return None
    prefix, _, suffix = site.scalar.text.partition(_CURSOR_SENTINEL)
    return EditingSite(site, prefix, suffix)


def find_checked_node_at(analysis: Analysis, offset: int) -> CheckedNode | None:
    """The node whose text, including trailing blank lines, contains `offset`."""
    if analysis.graph is None or analysis.document is None:
        return None
    region = analysis.document.get_chunk_at(offset).region
    checked_nodes = [
        checked_node for checked_node in analysis.graph.checked_nodes if checked_node.node.yaml.span.region is region
    ]
    preceding_nodes = [checked_node for checked_node in checked_nodes if checked_node.node.yaml.span.start <= offset]
    return max(
        preceding_nodes or checked_nodes, key=lambda checked_node: checked_node.node.yaml.span.start, default=None
    )


def find_enclosing_or_overlaid_node(analysis: Analysis, offset: int, site: YamlSite) -> CheckedNode | None:
    """The node that contains `site` or, in an overlay, the pipeline node that it modifies."""
    if (
        (checked_node := find_checked_node_at(analysis, offset))
        or analysis.graph is None
        or analysis.graph.scope.file == analysis.file.path
    ):
        return checked_node
    for node, _, key in reversed(site.entries_from_root):
        name = (node.get_text("target") if isinstance(node, YamlMapping) else None) or key
        if name in analysis.graph.checked_node_by_name:
            return analysis.graph.checked_node_by_name[name]
    return None


def _iter_children(node: YamlNode) -> Iterator[tuple[str | None, YamlNode]]:
    if isinstance(node, YamlMapping):
        return ((name, entry.value) for name, entry in node.entries.items())
    return ((None, item) for item in (node.items if isinstance(node, YamlSequence) else ()))
