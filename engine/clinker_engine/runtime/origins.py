"""The source, file and line that each row comes from."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

lazy import polars as pl

MERGED_ORIGIN_LABEL = "<merged>"


class SegmentLineNumber(int):
    """The line number of an X12, EDIFACT or HL7 segment, with what identifies it in a file that is one long line."""

    segment_number: int
    """Counted from 1, including the envelope segments."""
    tag: str
    get_character_range: Callable[[int | None], tuple[int, int]]
    """The start and end in the line of the element with this number, or else of the whole segment."""

    @property
    def segment_label(self) -> str:
        return f"segment {self.segment_number}, `{self.tag}`"


class RowOrigin(NamedTuple):
    """One file of a source. A row derived from several files has an origin without a file, or without a source too."""

    source_name: str = MERGED_ORIGIN_LABEL
    """The node's name."""
    display_path: str = MERGED_ORIGIN_LABEL
    """The path as written in the pipeline."""
    path: Path | None = None
    get_line_number: Callable[[int], int | None] | None = None
    """Maps a `ROW_NUMBER_COLUMN` to the line on which it starts, counted from 1. Called only for failed rows."""


class RowLocation(NamedTuple):
    """Identifies one source row."""

    origin: RowOrigin
    row_number: int

    @property
    def line_number(self) -> int | None:
        return self.origin.get_line_number(self.row_number) if self.origin.get_line_number else None

    def __str__(self) -> str:
        row_text = (
            f"row {self.row_number}"
            if self.origin.source_name == MERGED_ORIGIN_LABEL
            else f"row {self.row_number} of `{self.origin.source_name}`"
        )
        if self.origin.path is None:
            return row_text
        line_number = self.line_number
        row_text += f", {line_number.segment_label}" if isinstance(line_number, SegmentLineNumber) else ""
        return f"{self.origin.display_path}{f':{line_number}' if line_number else ''} ({row_text})"


class OriginTable:
    """Assigns an id to each origin of a run, for `ORIGIN_COLUMN`."""

    UNKNOWN_ID = 0

    def __init__(self) -> None:
        self.entries = [RowOrigin()]
        self._merged_id_by_source = {MERGED_ORIGIN_LABEL: self.UNKNOWN_ID}

    def add(self, origin: RowOrigin) -> int:
        """Call once for each file that is read, in order."""
        self.ensure_merged_origin(origin.source_name)
        self.entries.append(origin)
        return len(self.entries) - 1

    def ensure_merged_origin(self, source_name: str) -> int:
        """The origin id of rows derived from several files of `source_name`."""
        if source_name not in self._merged_id_by_source:
            self._merged_id_by_source[source_name] = len(self.entries)
            self.entries.append(RowOrigin(source_name))
        return self._merged_id_by_source[source_name]

    def __getitem__(self, origin_id: int) -> RowOrigin:
        return self.entries[origin_id]

    @property
    def source_names(self) -> list[str]:
        return list(self._merged_id_by_source)

    def get_source_names(self, origin_ids: pl.Series) -> pl.Series:
        """The name of each origin's source."""
        return origin_ids.replace_strict(dict(enumerate(str(origin.source_name) for origin in self.entries)))

    def get_display_paths(self, origin_ids: pl.Series) -> pl.Series:
        return origin_ids.replace_strict(dict(enumerate(str(origin.display_path) for origin in self.entries)))

    def merge_origins(self, min_ids: pl.Series, max_ids: pl.Series) -> pl.Series:
        """The origin ids of aggregated rows, given the lowest and the highest origin id of each row's inputs."""
        if (min_ids == max_ids).all():
            return min_ids
        merged_id_by_origin = {
            origin_id: self._merged_id_by_source[origin.source_name] for origin_id, origin in enumerate(self.entries)
        }
        min_merged_ids, max_merged_ids = (
            origin_ids.replace_strict(merged_id_by_origin, return_dtype=min_ids.dtype)
            for origin_ids in (min_ids, max_ids)
        )
        return min_ids.zip_with(
            min_ids == max_ids, min_merged_ids.set(min_merged_ids != max_merged_ids, self.UNKNOWN_ID)
        )
