"""Splits consecutive XML records into tokens, and verifies their nesting, without a Python call for each element.

A token is a tag and the text after it. Its skeleton is the same with a placeholder for each value.
"""

import re
import zlib
from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from clinker_engine.runtime import values
from clinker_engine.runtime.formats.reading.data_file import split_into_lines
from clinker_engine.runtime.formats.xml.element_text import XML_WHITESPACE_CHARACTERS
from clinker_engine.runtime.formats.xml.references import REFERENCE_PATTERN
from clinker_engine.runtime.values.layout import MAX_NESTING_DEPTH
from clinker_engine.runtime.values.masks import NULL_INDEX

ATTRIBUTE_PLACEHOLDER = '"<"'
"""No tag of a file contains it."""
TEXT_PLACEHOLDER = "\0"

_MAX_DISTINCT_TAGS = 2**14
_PREFIX_TOKEN = b"<_>"
_INVALID_REFERENCE_PATTERN = re.compile(f"&(?!{REFERENCE_PATTERN.replace('&', '')})".encode())
_TEXT_WITH_GREATER_THAN_PATTERN = re.compile(rb">([^<>]*+>[^<]*+)")
_UNSUPPORTED_CONTROL_BYTES = bytes(range(0x20)).translate(None, b"\t\n")
_QUOTED_VALUE_PATTERN = r""""[^"]*"|'[^']*'"""
_TAG_CONTENT_PATTERN = re.compile(r"""/(?P<closing_name>[^\s/"']+)[ \t\n]*|(?P<name>[^\s/"'!?]+)(?:[^"']|"<")*""")


class UnsupportedXmlError(Exception):
    """The records need the parser: they are invalid, or have comments or mixed content."""


class _Tag(NamedTuple):
    skeleton: str
    """Without the angle brackets."""
    name: str
    depth_change: int


class TokenContext(NamedTuple):
    """What all tokens with one key have in common."""

    ancestor_names: tuple[str, ...]
    """The names of the elements that are open before the token."""
    tag: _Tag
    has_text: bool

    @property
    def skeleton(self) -> str:
        return f"<{self.tag.skeleton}>{TEXT_PLACEHOLDER * self.has_text}"


class XmlTokens(NamedTuple):
    context_keys: pl.Series
    context_by_key: dict[int, TokenContext]
    """For each distinct key."""
    is_element_start: pl.Series
    record_start_indexes: pl.Series
    get_record_line_offsets: Callable[[], pl.Series]
    """Returns the number of line breaks before each record."""
    texts: pl.Series
    attribute_values: pl.Series
    """Those of all tokens in order."""
    attribute_start_indexes: pl.Series
    """For each token, the index of its first value in `attribute_values`."""


class XmlTokenizer:
    def __init__(self) -> None:
        self._tag_by_skeleton: dict[str, _Tag] = {}

    def tokenize(self, data: bytes) -> XmlTokens:
        """`data` is UTF-8 with LF line ends, and consists of complete records."""
        _check_characters(data)
        if (split_tokens := _split_tokens(data)) is None:
            data = _TEXT_WITH_GREATER_THAN_PATTERN.sub(lambda match: b">" + match[1].replace(b">", b"&gt;"), data)
            if (split_tokens := _split_tokens(data)) is None:
                raise UnsupportedXmlError
        tag_texts, texts, byte_counts = split_tokens
        tag_ids, attribute_values, attribute_start_indexes = self._identify_tags(tag_texts)
        tags = list(self._tag_by_skeleton.values())

        def expand_to_tokens(tag_values: list[int]) -> pl.Series:
            return pl.Series(tag_values, dtype=pl.Int64).gather(tag_ids)

        depth_changes = expand_to_tokens([tag.depth_change for tag in tags])
        depths_after = depth_changes.cum_sum()
        depths_before = depths_after - depth_changes
        has_text = texts != ""
        is_mixed_content = has_text & ((depth_changes < 1) | (depth_changes.shift(-1) > -1))
        if depths_after[-1] or is_mixed_content.any():
            raise UnsupportedXmlError
        # The sum of `_hash_element` over the open elements, which each token changes by at most one term.
        hash_changes = expand_to_tokens([tag.depth_change * _hash_name(tag.name) for tag in tags]) * (
            depths_after + depths_before
        )
        path_hashes = hash_changes.cum_sum() - hash_changes
        context_keys = (path_hashes * _MAX_DISTINCT_TAGS + tag_ids) * 2 + has_text.cast(pl.Int64)
        record_start_indexes = (depths_before == 0).arg_true()
        return XmlTokens(
            context_keys,
            _resolve_contexts(context_keys.unique(maintain_order=True).to_list(), tags),
            depth_changes >= 0,
            record_start_indexes,
            lambda: count_preceding_line_breaks(
                data, byte_counts.cum_sum().gather(record_start_indexes) - len(_PREFIX_TOKEN)
            ),
            texts,
            attribute_values,
            attribute_start_indexes,
        )

    def _identify_tags(self, tag_texts: pl.Series) -> tuple[pl.Series, pl.Series, pl.Series]:
        """The index of each tag in `_tag_by_skeleton`, `attribute_values` and `attribute_start_indexes`.

        Only unknown tags need a regex, and a tag with attributes is never known.
        """
        tag_ids = self._find_tag_ids(tag_texts)
        unknown_indexes = tag_ids.is_null().arg_true()
        unknown_texts = tag_texts.gather(unknown_indexes)
        skeletons = unknown_texts.str.replace_all(_QUOTED_VALUE_PATTERN, ATTRIBUTE_PLACEHOLDER)
        self._tag_by_skeleton |= {
            text: _parse_tag(text) for text in skeletons.unique() if text not in self._tag_by_skeleton
        }
        quoted_value_lists = unknown_texts.str.extract_all(_QUOTED_VALUE_PATTERN)
        quoted_values, attribute_counts = values.flatten(quoted_value_lists), quoted_value_lists.list.len()
        if len(self._tag_by_skeleton) > _MAX_DISTINCT_TAGS or quoted_values.str.contains("[\t\n]").any():
            self._tag_by_skeleton.clear()
            raise UnsupportedXmlError
        return (
            tag_ids.scatter(unknown_indexes, self._find_tag_ids(skeletons)),
            quoted_values.str.slice(1).str.head(-1),
            NULL_INDEX.new_from_index(0, len(tag_ids))
            .scatter(unknown_indexes, attribute_counts.cum_sum() - attribute_counts)
            .fill_null(strategy="backward"),
        )

    def _find_tag_ids(self, skeletons: pl.Series) -> pl.Series:
        return skeletons.cast(pl.Enum(list(self._tag_by_skeleton)), strict=False).to_physical().cast(pl.UInt32)


def count_preceding_line_breaks(data: bytes, byte_offsets: pl.Series) -> pl.Series:
    """For each of `byte_offsets`, the number of line feeds before it in `data`."""
    line_end_offsets = (split_into_lines(data).str.len_bytes() + len("\n")).cum_sum()
    return line_end_offsets.search_sorted(byte_offsets, side="right")


def _split_tokens(data: bytes) -> list[pl.Series] | None:
    """The tag and the trimmed text of each token, and the byte count of the token before it.

    None unless `<` and `>` alternate. Polars' CSV reader splits `data`, after `_PREFIX_TOKEN`, on all cores.
    """
    tag, text = pl.col("tag"), pl.col("text")
    # The default is twice as fast, but it also strips white space outside ASCII.
    trimmed_text = text.str.strip_chars(None if data.isascii() else XML_WHITESPACE_CHARACTERS)
    tokens = pl.scan_csv(
        _PREFIX_TOKEN[1:] + data,
        has_header=False,
        separator=">",
        eol_char="<",
        quote_char=None,
        schema={"tag": pl.String, "text": pl.String},
        empty_string_is_null=False,
    ).select(tag, trimmed_text, byte_count=tag.str.len_bytes() + text.str.len_bytes() + len("<>"))
    try:
        tag_texts, texts, byte_counts = tokens.collect(engine="streaming").rechunk()
    except pl.exceptions.PolarsError:
        return None
    if byte_counts.sum() != len(_PREFIX_TOKEN) + len(data):  # A tag has no `>`.
        return None
    if texts[0] or len(texts) == 1:
        raise UnsupportedXmlError
    return [tag_texts.slice(1), texts.slice(1), byte_counts.head(-1)]


def _check_characters(data: bytes) -> None:
    invalid_sequences = (
        *(bytes([byte]) for byte in _UNSUPPORTED_CONTROL_BYTES),
        "\ufffe".encode(),
        "\uffff".encode(),
        b"]]>",
    )
    if any(sequence[:1] in data and sequence in data for sequence in invalid_sequences) or (
        b"&" in data and _INVALID_REFERENCE_PATTERN.search(data)
    ):
        raise UnsupportedXmlError


def _parse_tag(skeleton: str) -> _Tag:
    """The parser validates the rest of an opening tag when it reads a template."""
    if not (match := _TAG_CONTENT_PATTERN.fullmatch(skeleton)):
        raise UnsupportedXmlError
    if closing_name := match["closing_name"]:
        return _Tag(skeleton, closing_name, -1)
    return _Tag(skeleton, match["name"], 0 if skeleton.endswith("/") else 1)


def _hash_name(name: str) -> int:
    return zlib.crc32(name.encode())


def _hash_element(name: str, depth: int) -> int:
    return _hash_name(name) * (2 * depth - 1)


def _resolve_contexts(distinct_keys: list[int], tags: list[_Tag]) -> dict[int, TokenContext]:
    """Follows each distinct step from one path to the next, which verifies the nesting and rules out hash collisions.

    `distinct_keys` are in order of first occurrence, so the path before each is already known.
    """
    context_by_key = {}
    path_by_hash: dict[int, tuple[str, ...]] = {0: ()}
    for key in distinct_keys:
        path_hash, tag_id = divmod(key // 2, _MAX_DISTINCT_TAGS)
        path, tag = path_by_hash[path_hash], tags[tag_id]
        context_by_key[key] = TokenContext(path, tag, bool(key % 2))
        if tag.depth_change < 0 and path[-1:] != (tag.name,):
            raise UnsupportedXmlError
        if tag.depth_change > 0:
            child_path = (*path, tag.name)
            child_hash = path_hash + _hash_element(tag.name, len(child_path))
            if len(path) > MAX_NESTING_DEPTH or path_by_hash.setdefault(child_hash, child_path) != child_path:
                raise UnsupportedXmlError
    return context_by_key
