"""The dead-letter files."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from clinker_engine.pipeline.dead_letter_schema import get_dead_letter_columns_by_source
from clinker_engine.pipeline.settings import DeadLetterSettings
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import (
    CORRELATION_COLUMN_PREFIX,
    HIDDEN_PREFIX,
    ORIGIN_COLUMN,
    ROW_NUMBER_COLUMN,
    Batch,
)
from clinker_engine.runtime.error_handling.failures import (
    DEAD_LETTER_ID_COLUMN,
    TRIGGER_ID_COLUMN,
    TRIGGER_LINK_KEY_COLUMN,
    Failure,
)
from clinker_engine.runtime.execution.operator import RunContext
from clinker_engine.runtime.formats.csv.writer import encode_header, write_rows
from clinker_engine.runtime.formats.writing.compression import compress_if_gzip
from clinker_engine.runtime.io.streams import is_stream
from clinker_engine.runtime.report import OutputFile
from clinker_engine.runtime.spill import SpillBuffer
from clinker_engine.runtime.values.masks import broadcast
from clinker_engine.shapes import SpannedString

DEAD_LETTER_COLUMN_PREFIX = "_cxl_dlq_"
_METADATA_NAMES = (
    *("id", "trigger_id", "timestamp", "source_file", "source_name", "source_row"),
    *("triggering_field", "triggering_value", "error_category", "error_detail", "stage", "route", "trigger"),
)
_PER_FAILURE_METADATA_NAMES = ("timestamp", "triggering_field", "error_category", "stage", "route", "trigger")
_REASON_METADATA_NAMES = ("error_category", "error_detail")
_FAILURE_INDEX_COLUMN, _TRIGGERING_VALUE_COLUMN, _ERROR_DETAIL_COLUMN = (
    f"{HIDDEN_PREFIX}{name}" for name in ("failure", "triggering value", "error detail")
)
_LINK_KEY_BIT_COUNT = 40
"""A link is stored in the low bits of an integer, below the index of its stage."""


class _DeadLetterFile:
    """Rows wait in a buffer, since a row's trigger may arrive after it."""

    def __init__(self, path: SpannedString, record_column_names: list[str], run: RunContext) -> None:
        self.path = path
        self.rows = SpillBuffer(run.memory)
        self.record_column_names = dict.fromkeys(record_column_names)

    def add(self, rows: Batch, record_column_names: list[str]) -> None:
        """Columns that the header lacks are appended. Only failures that upstream does not dead-letter have any."""
        if rows.height:
            self.rows.add(rows)
            self.record_column_names |= dict.fromkeys(name.removeprefix(HIDDEN_PREFIX) for name in record_column_names)


class DeadLetterFiles:
    def __init__(self, settings: DeadLetterSettings, run: RunContext) -> None:
        self._settings = settings
        self._run = run
        column_names_by_source = get_dead_letter_columns_by_source(run.plan)
        self._main_file = settings.path and _DeadLetterFile(settings.path, column_names_by_source[None], run)
        self._files_by_source = {
            name: _DeadLetterFile(source_settings.path, column_names_by_source[name], run)
            for name, source_settings in settings.per_source.items()
            if source_settings.path
        }
        self._metadata_names = [
            name for name in _METADATA_NAMES if settings.include_reason or name not in _REASON_METADATA_NAMES
        ]
        self._per_failure_metadata: list[tuple[str | None, ...]] = []
        self._index_by_stage: dict[str, int] = {}
        self._trigger_id_frames: list[pl.DataFrame] = []

    def add(self, failure: Failure, stage_name: str, stage_label: str, *, has_derived_rows: bool) -> None:
        """`failure` has its ids. `stage_label` is its `_cxl_dlq_stage`. Derived rows go to the main file."""
        rows = failure.rows
        record_column_names = (
            [*rows.declared_names, *rows.get_hidden_names(CORRELATION_COLUMN_PREFIX)]
            if self._settings.include_source_row
            else []
        )
        error_details = _as_string_series(failure.message if self._settings.include_reason else None)
        stage_label = self._run.plan.workspace.environment.redact(stage_label)
        row_metadata = {
            _FAILURE_INDEX_COLUMN: pl.Series([len(self._per_failure_metadata)], dtype=pl.UInt32),
            _TRIGGERING_VALUE_COLUMN: _as_string_series(failure.triggering_values),
            _ERROR_DETAIL_COLUMN: error_details if failure.is_premasked else self._redact_texts(error_details),
            TRIGGER_LINK_KEY_COLUMN: self._register_link_keys(failure, stage_name),
        }
        dead_letters = rows.select(
            [ORIGIN_COLUMN, ROW_NUMBER_COLUMN, DEAD_LETTER_ID_COLUMN, TRIGGER_ID_COLUMN, *record_column_names]
        ).with_columns({name: broadcast(column, rows.height) for name, column in row_metadata.items()})
        timestamp, is_trigger_text = datetime.now(UTC).isoformat(), str(failure.is_trigger).lower()
        self._per_failure_metadata.append(
            (
                timestamp,
                failure.triggering_field and str(failure.triggering_field),
                failure.category.value,
                stage_label,
                None,
                is_trigger_text,
            )
        )
        for source_name, file in () if has_derived_rows else self._files_by_source.items():
            is_from_source = self._run.origins.get_source_names(dead_letters.get_column(ORIGIN_COLUMN)) == source_name
            file.add(dead_letters.filter(is_from_source), record_column_names)
            dead_letters = dead_letters.filter(~is_from_source)
        if self._main_file:
            self._main_file.add(dead_letters, record_column_names)

    def _register_link_keys(self, failure: Failure, stage_name: str) -> pl.Series:
        """The `TRIGGER_LINK_KEY_COLUMN` of each row, made unique across stages."""
        if not failure.rows.has_column(TRIGGER_LINK_KEY_COLUMN):
            return pl.Series([None], dtype=pl.Int64)
        stage_index = self._index_by_stage.setdefault(stage_name, len(self._index_by_stage))
        link_keys = failure.rows.get_column(TRIGGER_LINK_KEY_COLUMN) + pl.Series(
            [stage_index << _LINK_KEY_BIT_COUNT], dtype=pl.Int64
        )
        if failure.is_trigger:
            self._trigger_id_frames.append(
                pl.DataFrame({"link": link_keys, "id": failure.rows.get_column(DEAD_LETTER_ID_COLUMN)})
            )
        return link_keys

    def _redact_texts(self, texts: pl.Series) -> pl.Series:
        """For text that is derived from the configuration, such as a file's path."""
        environment = self._run.plan.workspace.environment
        if not environment.has_substituted_secrets:
            return texts
        return texts.replace({text: environment.redact(text) for text in texts.drop_nulls().unique()})

    def write(self) -> Iterator[OutputFile]:
        """Stage each file that has rows. The file of an earlier run is reduced to its header if there are none."""
        per_failure_metadata = pl.DataFrame(
            self._per_failure_metadata, schema=dict.fromkeys(_PER_FAILURE_METADATA_NAMES, pl.String), orient="row"
        )
        trigger_ids_by_link_key = (
            pl.concat(self._trigger_id_frames).group_by("link").min() if self._trigger_id_frames else None
        )
        for file in (self._main_file, *self._files_by_source.values()):
            if file and (row_count := file.rows.height):
                yield OutputFile("", self._write_file(file, per_failure_metadata, trigger_ids_by_link_key), row_count)
            elif file and (path := self._run.plan.output_base_directory / file.path).is_file() and not is_stream(path):
                self._write_file(file, per_failure_metadata, trigger_ids_by_link_key)

    def _write_file(
        self, file: _DeadLetterFile, per_failure_metadata: pl.DataFrame, trigger_ids_by_link_key: pl.DataFrame | None
    ) -> Path:
        output = self._run.outputs.stage(self._run.plan.output_base_directory / file.path, file.path.span)
        output.write(
            encode_header(
                [
                    *(DEAD_LETTER_COLUMN_PREFIX + name for name in self._metadata_names),
                    *map(self._run.plan.workspace.environment.redact, file.record_column_names),
                ]
            )
        )
        for batch in file.rows.drain():
            metadata = self._build_metadata_columns(batch, per_failure_metadata, trigger_ids_by_link_key)
            nulls = values.make_nulls(batch.height)
            record_column_by_name = {
                name.removeprefix(HIDDEN_PREFIX): batch.get_column(name)
                for name in batch.get_hidden_names(CORRELATION_COLUMN_PREFIX)
            }
            record_column_by_name |= batch.get_columns(batch.visible_names)
            columns = [
                *map(metadata.__getitem__, self._metadata_names),
                *(record_column_by_name.get(name, nulls) for name in file.record_column_names),
            ]
            with output.open_for_append() as stream:
                write_rows(columns, stream)
        compress_if_gzip(output)
        return output.path

    def _build_metadata_columns(
        self, batch: Batch, per_failure_metadata: pl.DataFrame, trigger_ids_by_link_key: pl.DataFrame | None
    ) -> dict[str, pl.Series]:
        trigger_ids = batch.get_column(TRIGGER_ID_COLUMN)
        if trigger_ids_by_link_key is not None and trigger_ids.has_nulls():
            linked_ids = batch.get_column(TRIGGER_LINK_KEY_COLUMN).replace_strict(
                trigger_ids_by_link_key["link"], trigger_ids_by_link_key["id"], default=None
            )
            trigger_ids = trigger_ids.fill_null(linked_ids)
        return per_failure_metadata[batch.get_column(_FAILURE_INDEX_COLUMN)].to_dict() | {
            "id": self._format_as_uuids(batch.get_column(DEAD_LETTER_ID_COLUMN)),
            "trigger_id": self._format_as_uuids(trigger_ids),
            "source_file": self._redact_texts(self._run.origins.get_display_paths(batch.get_column(ORIGIN_COLUMN))),
            "source_name": self._redact_texts(self._run.origins.get_source_names(batch.get_column(ORIGIN_COLUMN))),
            "source_row": batch.get_column(ROW_NUMBER_COLUMN),
            "triggering_value": batch.get_column(_TRIGGERING_VALUE_COLUMN),
            "error_detail": batch.get_column(_ERROR_DETAIL_COLUMN),
        }

    def _format_as_uuids(self, ids: pl.Series) -> pl.Series:
        """Version 7 UUIDs: the run's start time, random bits from its id, and `ids` as the last twelve digits."""
        timestamp_hex = f"{int(self._run.start_time.replace(tzinfo=UTC).timestamp() * 1000):012x}"
        random_hex = self._run.execution_id
        uuid_prefix = f"{timestamp_hex[:8]}-{timestamp_hex[8:]}-7{random_hex[:3]}-8{random_hex[3:6]}-"
        return uuid_prefix + ids.cast(pl.String).str.zfill(12)


def _as_string_series(text: pl.Series | str | None) -> pl.Series:
    return text if isinstance(text, pl.Series) else pl.Series([text], dtype=pl.String)
