"""Locates the segments of a chunk and their elements, for a message or a link. It reads the chunk again."""

from codecs import iterdecode
from collections.abc import Collection
from functools import partial

from clinker_engine.runtime.formats.edi.segments import SegmentSyntax
from clinker_engine.runtime.formats.reading.data_file import BLOCK_BYTES, MAX_EXCERPT_CHARACTERS, DataFile
from clinker_engine.runtime.origins import SegmentLineNumber


def get_segment_line_numbers(
    file: DataFile,
    syntax: SegmentSyntax,
    byte_range: range,
    preceding_segment_count: int,
    skipped_tags: Collection[str],
) -> list[SegmentLineNumber]:
    """The line number of each segment in `byte_range` whose tag is not in `skipped_tags`."""
    data = file.read(byte_range.start, len(byte_range))
    texts = syntax.split_segments(data.decode(syntax.encoding, "replace"))
    offsets_and_texts = [
        (offset, text) for offset, text in zip(syntax.get_segment_offsets(data), texts, strict=False) if text
    ]
    line_numbers = file.get_line_numbers(byte_range.start, (offset for offset, _ in offsets_and_texts), data)
    segment_line_numbers = []
    for index, (offset, text) in enumerate(offsets_and_texts):
        if (tag := text.replace("\r", "").replace("\n", "").partition(syntax.element_separator)[0]) not in skipped_tags:
            segment_line_numbers.append(line_number := SegmentLineNumber(line_numbers[index]))
            line_number.segment_number = preceding_segment_count + index + 1
            line_number.tag = tag[:MAX_EXCERPT_CHARACTERS]
            line_number.get_character_range = partial(
                _get_element_character_range, file, syntax, byte_range.start + offset, text
            )
    return segment_line_numbers


def _get_element_character_range(
    file: DataFile, syntax: SegmentSyntax, offset: int, segment: str, element_number: int | None
) -> tuple[int, int]:
    segment_start = _count_preceding_characters(file, offset, syntax.encoding)
    element_lengths = [len(syntax.restore_escapes(element)) for element in segment.split(syntax.element_separator)]
    if element_number is None or element_number >= len(element_lengths):
        return segment_start, segment_start + sum(element_lengths) + len(element_lengths) - 1
    element_start = segment_start + sum(element_lengths[:element_number]) + element_number
    return element_start, element_start + element_lengths[element_number]


def _count_preceding_characters(file: DataFile, offset: int, encoding: str) -> int:
    """The number of characters between the start of the line and `offset`."""
    block_ranges = []
    while offset:
        start = max(offset - BLOCK_BYTES, 0)
        data = file.read(start, offset - start)
        line_start = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        block_ranges.append(range(start + line_start, offset))
        offset = 0 if line_start else start
    blocks = (file.read(block_range.start, len(block_range)) for block_range in reversed(block_ranges))
    return sum(len(text.removeprefix("\ufeff")) for text in iterdecode(blocks, encoding, "replace"))
