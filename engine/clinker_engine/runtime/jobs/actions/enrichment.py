"""`add`, `enrich`, `time` and `csv-stringify`."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from itertools import chain, islice
from zoneinfo import ZoneInfo

from clinker_engine.base.csv_detection import CANDIDATE_DELIMITERS, MAX_LINES_BEFORE_HEADER
from clinker_engine.base.diagnostics import format_names
from clinker_engine.base.limits import MAX_RECORD_BYTES
from clinker_engine.jobs.actions.enrichment import AddAction, CsvStringifyAction, EnrichAction, TimeAction
from clinker_engine.jobs.lookup_tables import find_lookup_header
from clinker_engine.runtime.errors import InputOutputError
from clinker_engine.runtime.jobs.csv import create_row_formatter, has_space_after_delimiters, parse_csv_rows
from clinker_engine.runtime.jobs.datetimes import create_time_formatter
from clinker_engine.runtime.jobs.events import Event, EventError, JsonValue, infer_scalar, quote_value, to_text
from clinker_engine.runtime.jobs.fields import MISSING_FIELD, FieldAccessor
from clinker_engine.runtime.jobs.handler import NO_EVENTS, ActionHandler, ActionResult
from clinker_engine.runtime.jobs.input_stream import JobInputStream, open_input_file, skip_blank_records
from clinker_engine.runtime.jobs.templates import compile_literal
from clinker_engine.runtime.jobs.time_parsing import UnknownZoneError, create_time_parser


class AddHandler(ActionHandler[AddAction]):
    def start(self) -> None:
        self._assignments = [
            (FieldAccessor(name), compile_literal(self.session, value)) for name, value in self.action.field_value_pairs
        ]
        self._overwrites = self.action.overwrite

    def handle(self, event: Event) -> None:
        last_error = None
        for field, compute_value in self._assignments:
            if self._overwrites or field.get(event) is MISSING_FIELD:
                try:
                    field.set(event, compute_value(event))
                except EventError as error:
                    last_error = error
        if last_error:
            raise last_error


class EnrichHandler(ActionHandler[EnrichAction]):
    """The table is held in memory. If several rows have the same key, the first is used."""

    def start(self) -> None:
        action = self.action
        self._key_fields = [FieldAccessor(field_name) for field_name, _ in action.match]
        self._target_fields = [FieldAccessor(field_name) for field_name, _ in action.add]
        self.set_failure_disposition(has_explicit_error_handling=True)
        self._lookup_table: dict[tuple[str, ...], list[JsonValue]] = {}
        lookup_file_name = action.lookup_file
        with open_input_file(
            self.session.register_input_file(lookup_file_name), lookup_file_name, lookup_file_name.span
        ) as file:
            self._load_table(JobInputStream(lookup_file_name, file, lookup_file_name.span, "UTF-8", MAX_RECORD_BYTES))

    def handle(self, event: Event) -> ActionResult:
        key_values = [field.get(event) for field in self._key_fields]
        has_all_keys = all(value is not None and value is not MISSING_FIELD for value in key_values)
        added_values = self._find_row(key_values) if has_all_keys else None
        if added_values is None:
            return self._handle_miss(event)
        for field, value in zip(self._target_fields, added_values, strict=True):
            if self.action.overwrite or field.get(event) is MISSING_FIELD:
                field.set(event, value)
        return None

    def _find_row(self, key_values: list[JsonValue]) -> list[JsonValue] | None:
        """The number `2.0` matches the cell `2.0` or, if there is none, `2`."""
        added_values = self._lookup_table.get(tuple([to_text(value).strip() for value in key_values]))
        return self._lookup_table.get(tuple(map(_normalize_key, key_values))) if added_values is None else added_values

    def _handle_miss(self, event: Event) -> ActionResult:
        if self.action.on_miss != "warn":
            return NO_EVENTS if self.action.on_miss == "drop" else None
        key_text = ", ".join(quote_value(field.get_required(event)) for field in self._key_fields)
        raise EventError(f"No row of `{self.action.lookup_file}` matches {key_text}.")

    def _load_table(self, stream: JobInputStream) -> None:
        action = self.action
        blocks = skip_blank_records(stream.read_csv_record_texts(action.delim or CANDIDATE_DELIMITERS))
        texts_and_line_numbers = (
            record for texts, line_numbers in blocks for record in zip(texts, line_numbers, strict=True)
        )
        first_records = list(islice(texts_and_line_numbers, MAX_LINES_BEFORE_HEADER + 1))
        header = find_lookup_header([text + "\n" for text, _ in first_records], action)
        column_names = header.cells if header else []
        if (
            missing_name := next((name for name in action.used_lookup_columns if name not in column_names), None)
        ) or not header:
            message = (
                f"`{stream.display_path}` has no column `{missing_name}`. "
                f"It has {format_names(column_names) or 'none'}."
            )
            raise InputOutputError(message, action.lookup_file.span)
        if duplicate_name := next((name for name in column_names if name and column_names.count(name) > 1), None):
            raise stream.create_error(
                first_records[header.start_line_index][1], f"The header has the column `{duplicate_name}` twice."
            )
        key_column_indexes = [column_names.index(column) for _, column in action.match]
        added_column_indexes = [column_names.index(column) for _, column in action.add]
        if not added_column_indexes:
            added_column_indexes = [
                index for index, name in enumerate(column_names) if name and index not in key_column_indexes
            ]
            self._target_fields = [FieldAccessor(column_names[index]) for index in added_column_indexes]
        header_rows = _parse_rows(stream, *first_records[header.start_line_index], header.dialect.delimiter)
        strips_cells = any(map(has_space_after_delimiters, header_rows))
        for text, line_number in chain(first_records[header.end_line_index :], texts_and_line_numbers):
            for row in _parse_rows(stream, text, line_number, header.dialect.delimiter):
                row = list(map(str.strip, row)) if strips_cells else row
                if len(row) != len(column_names):
                    raise stream.create_error(
                        line_number, f"The row has {len(row)} cells, but the header has {len(column_names)}."
                    )
                added_values = [
                    infer_scalar(row[index]) if action.autoconvert else row[index] for index in added_column_indexes
                ]
                if (
                    self._lookup_table.setdefault(
                        tuple(_normalize_key(row[index]) for index in key_column_indexes), added_values
                    )
                    != added_values
                ):
                    self.session.report_warning(
                        action.lookup_file.span,
                        f"{stream.display_path}:{line_number}: An earlier row "
                        f"has the same key, so this row is ignored.",
                    )


def _parse_rows(stream: JobInputStream, text: str, line_number: int, delimiter: str) -> Iterable[list[str]]:
    try:
        return parse_csv_rows(text, delimiter)
    except EventError as error:
        raise stream.create_error(line_number, str(error)) from None


def _normalize_key(value: JsonValue) -> str:
    return to_text((int(value) if value.is_integer() else float(value)) if isinstance(value, float) else value).strip()


class TimeHandler(ActionHandler[TimeAction]):
    def start(self) -> None:
        action = self.action
        self._source_field = FieldAccessor(action.input_field) if action.input_field else None
        self._target_field = FieldAccessor(action.output_field)
        self._input_formats = action.input_formats or (action.input_format,)
        self._format_time = create_time_formatter(action.output_format)
        input_zone, self._output_zone = (
            UTC if name == "UTC" else ZoneInfo(name) for name in (action.input_timezone, action.output_timezone)
        )
        self._parsers = [
            create_time_parser(format_name, input_zone, self.session.get_current_time)
            for format_name in self._input_formats
        ]
        self._added_seconds = action.add_time - action.subtract_time

    def handle(self, event: Event) -> None:
        event_time = (
            self._parse_time(self._source_field, event) if self._source_field else self.session.get_current_time()
        )
        try:
            event_time = (event_time.astimezone(UTC) + timedelta(seconds=self._added_seconds)).astimezone(
                self._output_zone
            )
        except OverflowError:
            raise EventError("The time falls outside the years 1 to 9999.") from None
        if self.action.zero_time:
            event_time = event_time.replace(hour=0, minute=0, second=0, microsecond=0)
        self._target_field.set(event, self._format_time(event_time))

    def _parse_time(self, source_field: FieldAccessor, event: Event) -> datetime:
        value = source_field.get_required(event)
        reason = ""
        for parse_time in self._parsers:
            try:
                return parse_time(to_text(value))
            except UnknownZoneError as error:
                reason = f"but `input-timezone` is not called `{error}` at that time"
            except ValueError, ArithmeticError:
                continue
        reason = reason or f"which does not match {format_names(self._input_formats)}"
        raise EventError(f"`{source_field.name}` is {quote_value(value)}, {reason}.")


class CsvStringifyHandler(ActionHandler[CsvStringifyAction]):
    def start(self) -> None:
        self._fields = list(map(FieldAccessor, self.action.fields))
        self._target_field = FieldAccessor(self.action.output_field)
        self._format_row = create_row_formatter(self.action.delim)

    def handle(self, event: Event) -> None:
        values = [field.get(event) for field in self._fields]
        cells = ["" if value is None or value is MISSING_FIELD else to_text(value) for value in values]
        self._target_field.set(event, self._format_row(cells))
