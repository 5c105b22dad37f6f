"""Infers the layouts of fixed-width lines and of multi-record files. Their columns get numbered names."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, zip_longest

import polars as pl

from clinker_engine.base.yaml.edits import FlowMapping, YamlValue
from clinker_engine.cxl.syntax.tokens import to_cxl_name
from clinker_engine.pipeline.endpoints.formats import get_format_spec
from clinker_engine.pipeline.endpoints.inferred_column_names import escape_substitutions
from clinker_engine.runtime.formats.inference import FieldProfile

MAX_LAYOUT_COUNT = 30
MAX_TAG_LENGTH = 12
TAG_COLUMN = "tag"
_MIN_LINES_FOR_AMBIGUOUS_BOUNDARY = 3
"""With fewer lines, a single space or a change between digits and letters is as likely to be inside a value."""


def infer_csv_layouts(records: Sequence[list[str]], tag_index: int) -> YamlValue | None:
    """None unless the cell at `tag_index` is a short tag on which the number of cells depends."""
    records_by_tag = _group_by_tag(
        [record[tag_index] if tag_index < len(record) else "" for record in records], records
    )
    cell_count_by_tag = {tag: max(map(_count_used_cells, tag_records)) for tag, tag_records in records_by_tag.items()}
    if len(set(cell_count_by_tag.values())) < 2:
        return None
    columns_by_tag: dict[str, list[YamlValue]] = {}
    for tag, tag_records in records_by_tag.items():
        cell_columns = list(zip_longest(*tag_records, fillvalue=""))[: cell_count_by_tag[tag]]
        columns_by_tag[tag] = [
            FlowMapping(name=TAG_COLUMN, type="string")
            if index == tag_index
            else _infer_schema_entry(f"{_get_layout_id(tag, list(records_by_tag))}_{index + 1}", cells)
            for index, cells in enumerate(cell_columns)
        ]
    return _build_schema(FlowMapping(field=TAG_COLUMN), columns_by_tag)


def infer_fixed_width_layouts(
    lines: Sequence[bytes], tag_range: range, *, is_tag_range_declared: bool
) -> YamlValue | None:
    """Unless `is_tag_range_declared`, None if the file does not start with a header record."""
    tags = [line[tag_range.start : tag_range.stop].decode(errors="replace") for line in lines]
    lines_by_tag = _group_by_tag(tags, lines)
    if not lines_by_tag or (not is_tag_range_declared and tags[0] == Counter(tags).most_common()[0][0]):
        return None
    first_offset = 0 if tag_range.start else tag_range.stop
    columns_by_tag = {
        tag: infer_fixed_width_columns(tag_lines, _get_layout_id(tag, list(lines_by_tag)), first_offset)
        for tag, tag_lines in lines_by_tag.items()
    }
    return _build_schema(FlowMapping(start=tag_range.start, width=len(tag_range)), columns_by_tag)


def infer_fixed_width_columns(lines: Sequence[bytes], name_prefix: str, first_offset: int = 0) -> list[YamlValue]:
    """The columns cover every byte from `first_offset` on, so a wrong boundary loses no text."""
    line_width = max(first_offset + 1, *map(len, lines))
    bytes_by_offset = [bytes(column) for column in zip(*(line.ljust(line_width) for line in lines), strict=True)]
    field_starts = [first_offset, *_find_field_starts(bytes_by_offset, first_offset)]
    return [
        _infer_schema_entry(
            f"{name_prefix}_{field_number}",
            [line[start:end].decode(errors="replace") for line in lines],
            start=start,
            width=end - start,
        )
        for field_number, (start, end) in enumerate(pairwise([*field_starts, line_width]), 1)
    ]


def _find_field_starts(bytes_by_offset: Sequence[bytes], first_offset: int) -> list[int]:
    """A field starts after bytes that are blank in every line, or where every line changes to or from digits."""
    accepts_ambiguous_boundaries = len(bytes_by_offset[0]) >= _MIN_LINES_FOR_AMBIGUOUS_BOUNDARY
    non_blank_offsets = [
        offset for offset in range(first_offset, len(bytes_by_offset)) if not bytes_by_offset[offset].isspace()
    ]
    field_starts = []
    for left_offset, right_offset in pairwise(non_blank_offsets):
        left_bytes = bytes_by_offset[left_offset]
        right_bytes = bytes_by_offset[right_offset]
        gap_width = right_offset - left_offset - 1
        if gap_width > 1 or (gap_width and accepts_ambiguous_boundaries):
            is_right_justified = b" " in right_bytes and b" " not in left_bytes
            field_starts.append(left_offset + 1 if is_right_justified else right_offset)
        elif accepts_ambiguous_boundaries and any(
            digits.isdigit() and letters.replace(b" ", b"").isalpha()
            for digits, letters in ((left_bytes, right_bytes), (right_bytes, left_bytes))
        ):
            field_starts.append(right_offset)
    return field_starts


def _group_by_tag[Record](tags: Sequence[str], records: Sequence[Record]) -> dict[str, list[Record]]:
    """Empty if `tags` look like data instead."""
    records_by_tag: dict[str, list[Record]] = {}
    for tag, record in zip(tags, records, strict=True):
        records_by_tag.setdefault(tag.strip(), []).append(record)
    has_plausible_tags = 1 < len(records_by_tag) <= MAX_LAYOUT_COUNT and all(
        0 < len(tag) <= MAX_TAG_LENGTH for tag in records_by_tag
    )
    return records_by_tag if has_plausible_tags else {}


def _count_used_cells(record: list[str]) -> int:
    """A spreadsheet pads every record to the width of the longest."""
    return max((index + 1 for index, cell in enumerate(record) if cell.strip()), default=0)


def _get_layout_id(tag: str, tags: list[str]) -> str:
    """`record_h` for the tag `H`. The layouts are numbered instead if two tags would give the same id."""
    layout_ids = [to_cxl_name(f"record {other_tag}") for other_tag in tags]
    return layout_ids[tags.index(tag)] if len(set(layout_ids)) == len(layout_ids) else f"record_{tags.index(tag) + 1}"


def _infer_schema_entry(name: str, texts: Sequence[str], **byte_range: int) -> FlowMapping:
    profile = FieldProfile(name, get_format_spec("csv"))
    profile.add(pl.Series([text.strip() or None for text in texts], dtype=pl.String))
    return FlowMapping(profile.get_schema_entry(len(texts)) | byte_range)


def _build_schema(discriminator: FlowMapping, columns_by_tag: dict[str, list[YamlValue]]) -> YamlValue:
    layouts: list[YamlValue] = [
        {"id": _get_layout_id(tag, list(columns_by_tag)), "tag": escape_substitutions(tag), "columns": columns}
        for tag, columns in columns_by_tag.items()
    ]
    return {"discriminator": discriminator, "records": layouts}
