"""Splits a YAML file into chunks: at its top-level keys, and at the items of `nodes` and `actions`."""

import re
from itertools import pairwise

_PREAMBLE_PATTERN = re.compile(r"(?:(?:[ \t]*(?:#[^\r\n]*)?|%YAML[^\r\n]*|---[ \t]*(?:#[^\r\n]*)?)(?:\r\n?|\n))*+")
_KEY_START_PATTERN = re.compile(r"""[\w"']""")
_TOP_LEVEL_KEY_OR_INDICATOR_PATTERN = re.compile(r"""\n(?:[\w"']|(---|\.\.\.|[?&!*]|<<))""")
_CHUNKED_LIST_KEY_PATTERN = re.compile(
    r"(?:nodes|actions):(?:[ \t]+#[^\r\n]*|[ \t]*)\r?\n(?:[ \t]*(?:#[^\r\n]*)?\r?\n)*+(?=(?P<indent> *)-(?:\s|$))"
)


def find_chunk_boundaries(text: str, start: int) -> list[tuple[int, bool]]:
    """Return each chunk's offset, and whether the chunk is a list item.

    Text that is not one block mapping with simple keys is a single chunk.
    """
    preamble_match = _PREAMBLE_PATTERN.match(text, start)
    first_key_offset = preamble_match.end() if preamble_match else start
    later_key_matches = list(_TOP_LEVEL_KEY_OR_INDICATOR_PATTERN.finditer(text, first_key_offset))
    if not _KEY_START_PATTERN.match(text, first_key_offset) or any(match.lastindex for match in later_key_matches):
        return [(start, False)]
    boundaries = []
    for section_start, section_end in pairwise(
        [first_key_offset, *(match.start() + 1 for match in later_key_matches), len(text)]
    ):
        boundaries.append((start if section_start == first_key_offset else section_start, False))
        if header_match := _CHUNKED_LIST_KEY_PATTERN.match(text, section_start, section_end):
            item_matches = re.compile(rf"\n{header_match['indent']}-(?!\S)").finditer(
                text, header_match.end() - 1, section_end
            )
            boundaries += [(match.start() + 1, True) for match in item_matches]
    return boundaries


def is_single_item_chunk(text: str, replaced_item_text: str) -> bool:
    """Whether `text` would be exactly one chunk if it replaced the list item `replaced_item_text`."""
    header = "nodes:\n"
    is_aligned = text.startswith(replaced_item_text[: replaced_item_text.index("-") + 1]) and text.endswith("\n")
    return is_aligned and find_chunk_boundaries(header + text, 0) == [(0, False), (len(header), True)]
