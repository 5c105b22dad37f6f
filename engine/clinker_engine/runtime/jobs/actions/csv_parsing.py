"""`csv`."""

from collections import Counter
from typing import NamedTuple

from clinker_engine.base.csv_detection import MAX_LINES_BEFORE_HEADER
from clinker_engine.base.diagnostics import format_names
from clinker_engine.jobs.actions.parsing import CsvAction
from clinker_engine.jobs.effects import ReadEffect
from clinker_engine.runtime.jobs.actions.conversion import CONVERTER_BY_NAME
from clinker_engine.runtime.jobs.actions.parsing import ParsingHandler
from clinker_engine.runtime.jobs.csv import (
    detect_delimiter,
    has_space_after_delimiters,
    normalize_header,
    parse_csv_rows,
)
from clinker_engine.runtime.jobs.events import (
    Disposition,
    Event,
    EventBatch,
    EventError,
    JobStopError,
    infer_scalar,
    quote_value,
    to_text,
)
from clinker_engine.runtime.jobs.fields import deep_copy
from clinker_engine.runtime.jobs.handler import ActionResult


class _CsvHeader(NamedTuple):
    """An unnamed column has an empty name. If `has_space_after_delimiters`, data cells are trimmed too."""

    column_names: list[str]
    has_space_after_delimiters: bool = False


class CsvHandler(ParsingHandler[CsvAction]):
    """A header applies to the rest of its file, or to the rest of a text that has several rows."""

    def start(self) -> None:
        super().start()
        self._converter_by_column = {
            str(name): CONVERTER_BY_NAME[conversion] for name, conversion in self.action.fields
        }
        self._header = None if self.action.has_header else _CsvHeader(list(self._converter_by_column))
        self._delimiter = self.action.delim or ","
        self._current_source_name, self._title_line_count = "", 0
        effects = (effect for action in self.session.job.record.actions for effect in action.effects)
        self._expected_column_names = [
            *(effect.name for effect in effects if isinstance(effect, ReadEffect)),
            *self._converter_by_column,
        ]

    def prepare_batch(self, batch: EventBatch) -> None:
        if self.action.has_header and batch.block.source_name != self._current_source_name:
            self._current_source_name, self._title_line_count, self._header = batch.block.source_name, 0, None

    def handle(self, event: Event) -> ActionResult:
        text, header = self.source_field.get_text(event), self._header
        if header is None:
            self._delimiter = self.action.delim or detect_delimiter(text, self._expected_column_names)
        rows = parse_csv_rows(text, self._delimiter)
        # After a table with a header and no rows, the next event's table repeats that header.
        if rows and (header is None or ("\n" in text and self._is_header_row(rows[0], header))):
            header = self._read_header(rows.pop(0), is_only_row=not rows)
        parsed_rows = [self._parse_fields(header, row) for row in rows] if header else []
        if len(parsed_rows) == 1:
            self.merge_fields(event, parsed_rows[0])
            return None
        self.source_field.pop(event)  # Otherwise each event would contain the whole table.
        return [deep_copy(event) | fields for fields in parsed_rows]

    def _is_header_row(self, cells: list[str], header: _CsvHeader) -> bool:
        return self.action.has_header and normalize_header(cells, self._expected_column_names) == header.column_names

    def _read_header(self, cells: list[str], *, is_only_row: bool) -> _CsvHeader:
        column_names = normalize_header(cells, self._expected_column_names)
        missing_names = [name for name in self._converter_by_column if name not in column_names]
        has_single_unexpected_name = (
            len(cells) > 1 and not any(column_names[1:]) and column_names[0] not in self._expected_column_names
        )
        is_title = (
            len(missing_names) == len(self._converter_by_column)
            if self._converter_by_column
            else has_single_unexpected_name
        )
        if is_title and is_only_row and self._title_line_count < MAX_LINES_BEFORE_HEADER:
            self._title_line_count += 1
            raise EventError(f"{quote_value(cells[0])} is treated as a title above the header.", Disposition.DROP)
        if missing_names:
            raise JobStopError(f"The header has no column `{missing_names[0]}`. It has {format_names(column_names)}.")
        if duplicate_names := [name for name, count in Counter(column_names).items() if count > 1 and name]:
            raise JobStopError(
                f"The header has the column `{duplicate_names[0]}` twice. Give each column a unique name."
            )
        header = _CsvHeader(column_names, has_space_after_delimiters(cells))
        self._header = header if is_only_row else None
        return header

    def _parse_fields(self, header: _CsvHeader, row: list[str]) -> Event:
        if len(row) != len(header.column_names):
            raise EventError(f"A row has {len(row)} cells, but there are {len(header.column_names)} columns.")
        numbered_cells = enumerate(
            zip(header.column_names, map(str.strip, row) if header.has_space_after_delimiters else row, strict=True), 1
        )
        cell_by_name = {
            name or f"column_{column_number}": cell for column_number, (name, cell) in numbered_cells if name or cell
        }
        fields: Event = (
            {name: infer_scalar(cell) for name, cell in cell_by_name.items()}
            if self.action.autoconvert
            else dict(cell_by_name)
        )
        for name, convert in self._converter_by_column.items():
            try:
                fields[name] = convert(cell_by_name[name]) if cell_by_name[name] or convert is to_text else None
            except ValueError as error:
                raise EventError(f"`{name}` is {quote_value(cell_by_name[name])}, which is not {error}.") from None
        return fields
