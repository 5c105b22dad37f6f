"""Templates read consecutive XML records without a Python call for each element.

The XML parser reads each distinct skeleton once, with markers for its values, which maps each value to a field. Polars
then extracts the values of all records that have the skeleton.
"""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import count
from typing import NamedTuple
from xml.parsers import expat

import polars as pl

from clinker_engine.runtime.formats.reading.flattening import FlatteningError
from clinker_engine.runtime.formats.xml.record_parser import XmlRecordParser
from clinker_engine.runtime.formats.xml.tokens import ATTRIBUTE_PLACEHOLDER, TEXT_PLACEHOLDER, UnsupportedXmlError

MAX_CACHED_TEMPLATES = 4096
_CELL_MARKER_PATTERN = re.compile(r"(attribute|text):([0-9]+)")


class TemplateCell(NamedTuple):
    """One value of a row. At most one of the last three is set, and with none the value is null."""

    row_offset: int
    field_name: str
    is_array_item: bool
    """Whether the field is an array, as for a `multiple` column."""
    token_offset: int | None = None
    attribute_offset: int | None = None
    occurrence_number: int | None = None
    """The value of a `position_column`."""


class XmlTemplate(NamedTuple):
    row_count: int
    cells: list[TemplateCell]


class FieldBlock(NamedTuple):
    fields: dict[str, pl.Series]
    row_count: int
    key_orders: pl.Series | None


class TemplateRows(NamedTuple):
    blocks: Iterable[FieldBlock]
    get_line_offsets: Callable[[], pl.Series]
    """Returns, for each row, the number of line breaks before its record."""


class XmlTemplateCache:
    """`create_parser` returns a parser for a single record."""

    def __init__(self, create_parser: Callable[[], XmlRecordParser]) -> None:
        self._create_parser = create_parser
        self.get_template = lru_cache(MAX_CACHED_TEMPLATES)(self._parse_template)

    def _parse_template(self, skeleton: str, first_token_index: int) -> XmlTemplate:
        """The offsets in the result count from the token of `skeleton` at `first_token_index`."""
        attribute_offsets = count()
        skeleton = re.sub(ATTRIBUTE_PLACEHOLDER, lambda _: f'"attribute:{next(attribute_offsets)}"', skeleton)
        tokens_with_offsets = enumerate(skeleton.split("<")[1:], -first_token_index)
        document = "".join(
            f"<{token.replace(TEXT_PLACEHOLDER, f'text:{offset}')}" for offset, token in tokens_with_offsets
        )
        parser = self._create_parser()
        try:
            parser.feed(document.encode(), is_eof=True)
        except expat.ExpatError, FlatteningError:
            raise UnsupportedXmlError from None
        cells = [
            _create_cell(TemplateCell(row_offset, field, isinstance(value, list)), item)
            for row_offset, row in enumerate(parser.rows)
            for field, value in row.items()
            for item in (value if isinstance(value, list) else [value])
        ]
        return XmlTemplate(len(parser.rows), cells)


def _create_cell(null_cell: TemplateCell, value: object) -> TemplateCell:
    if value is None or isinstance(value, int):
        return null_cell._replace(occurrence_number=value)
    if not (marker := _CELL_MARKER_PATTERN.fullmatch(str(value))):  # The record exceeds `max_output_rows_per_input`.
        raise UnsupportedXmlError
    offset = int(marker[2])
    return (
        null_cell._replace(token_offset=offset) if marker[1] == "text" else null_cell._replace(attribute_offset=offset)
    )
