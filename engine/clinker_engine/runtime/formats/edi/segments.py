"""The syntax of segments, and their elements."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import polars as pl

from clinker_engine.runtime.formats.reading.data_file import quote_excerpt

PADDING_CHARACTERS = " \t\r\n\x00\x1a"
"""The characters that may surround a segment."""


class SegmentError(Exception):
    """A segment is invalid. `segment_index` is its index in the chunk. The reader adds the file and the line."""

    def __init__(self, message: str, segment_index: int = 0) -> None:
        super().__init__(message)
        self.segment_index = segment_index


class TrailerCountError(SegmentError):
    """A trailer's count is wrong."""


class SegmentSyntax(ABC):
    """The delimiters and the encoding of part of a file."""

    element_separator: str
    encoding: str
    delimiters: str
    """As in `DocumentDelimiters.characters`."""

    @abstractmethod
    def split_segments(self, text: str) -> pl.Series:
        """One value for each terminator and one for the rest, without padding. It is empty for a blank segment."""

    @abstractmethod
    def get_segment_offsets(self, data: bytes) -> list[int]:
        """The offset in `data` of each value of `split_segments`."""

    @abstractmethod
    def describe_upstream_difference(self, data: bytes) -> str | None:
        """What upstream would refuse or read differently in `data`, as a phrase that follows the file's name."""

    def decode_element(self, text: str) -> str:
        return text

    def decode_column(self, column: pl.Series) -> pl.Series:
        """`decode_element` of each value. The `segment_index` of a `SegmentError` is an index in `column`."""
        return column

    def restore_escapes(self, text: str) -> str:
        """The text as it is in the file, if `split_segments` has replaced its escapes."""
        return text

    def get_raw_texts_with_escapes(self, segments: pl.Series) -> pl.Series | None:
        """`RAW_SEGMENT_COLUMN`, or None if no segment has an escape."""
        return None


def split_elements(segments: pl.Series, separator: str, element_count: int) -> list[pl.Series]:
    """The first `element_count` elements after the tag. An empty or absent one is null."""
    element_frame = segments.str.split_exact(separator, element_count).struct.unnest()
    return element_frame.select(pl.when(pl.all() != "").then(pl.all()).name.keep()).get_columns()[1:]


def split_into_element_frame(segments: pl.Series, name_prefix: str, separator: str) -> pl.DataFrame:
    """All elements of `segments`, which have no escapes, by their column names."""
    element_count = segments.str.count_matches(separator, literal=True).top_k(1).item()
    columns = split_elements(segments, separator, element_count)
    return pl.DataFrame({f"{name_prefix}{number:02}": column for number, column in enumerate(columns, 1)})


def get_element(elements: Sequence[str], element_number: int, syntax: SegmentSyntax) -> str | None:
    return (syntax.decode_element(elements[element_number]) or None) if element_number < len(elements) else None


def get_element_fields(elements: Sequence[str], name_prefix: str, syntax: SegmentSyntax) -> dict[str, str]:
    """The decoded elements that are not empty, by their column names."""
    return {
        f"{name_prefix}{number:02}": syntax.decode_element(text) for number, text in enumerate(elements[1:], 1) if text
    }


def is_count_equal(count_text: str, expected_count: int) -> bool:
    return (count_text.strip().lstrip("0") or "0") == str(expected_count)


def check_trailer_count(count_text: str | None, expected_count: int, plural_name: str) -> None:
    digits = (count_text or "").strip()
    if not (digits.isascii() and digits.isdigit()):
        raise SegmentError(f"Its first element, {quote_excerpt(digits)}, is not a count of {plural_name}.")
    if not is_count_equal(digits, expected_count):
        raise TrailerCountError(
            f"Its first element counts {quote_excerpt(digits)} {plural_name}, but there are {expected_count}."
        )
