"""The sink operator, which sorts, projects and encodes rows, and writes them to staged files."""

import io
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import polars as pl

from clinker_engine.base.span import Span
from clinker_engine.pipeline.endpoints import sink_rules
from clinker_engine.pipeline.endpoints.endpoint import get_endpoint
from clinker_engine.pipeline.endpoints.sink import SinkNode
from clinker_engine.pipeline.endpoints.sink_config import SinkConfig
from clinker_engine.pipeline.endpoints.sink_differences import EMPTY_OUTPUT, STALE_SPLIT_FILES
from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.runtime.batch import ORIGIN_COLUMN, ROW_NUMBER_COLUMN, Batch, concat_batches
from clinker_engine.runtime.diagnostics import report_difference, report_warning
from clinker_engine.runtime.error_handling.failures import Failure, FailureCategory
from clinker_engine.runtime.errors import InputOutputError, RunError
from clinker_engine.runtime.execution.operator import Operator, OperatorResult, RunContext
from clinker_engine.runtime.execution.schedule import get_input_names
from clinker_engine.runtime.formats.registry import get_codec
from clinker_engine.runtime.formats.writing.destinations import FileDestination, SplitDestination
from clinker_engine.runtime.formats.writing.encoder import (
    DelimiterCollision,
    EncodeError,
    EncoderContext,
    FormatEncoder,
    TruncationCounts,
)
from clinker_engine.runtime.formats.writing.envelope_encoder import EnvelopeEncoder, get_output_envelope
from clinker_engine.runtime.formats.writing.path_resolver import SinkPathResolver
from clinker_engine.runtime.formats.writing.portability import is_streamed_by_upstream, report_undeclared_arrays
from clinker_engine.runtime.formats.writing.projection import SinkProjection
from clinker_engine.runtime.formats.writing.sidecars import SIDECAR_SUFFIX, encode_sidecar
from clinker_engine.runtime.io.staged_file import StagedFile
from clinker_engine.runtime.io.threads import SORTER_QUEUE_LENGTH, BackgroundQueue, prefetch
from clinker_engine.runtime.operators.document_identity import DOCUMENT_RANK_COLUMN, DocumentIdResolver
from clinker_engine.runtime.operators.keys import KeyColumns
from clinker_engine.runtime.origins import OriginTable, RowLocation
from clinker_engine.runtime.spill import ExternalSorter, SortKey, sort_batch


class _BaseSinkOperator(Operator):
    """The projection, encoding and warnings that a run and a preview share."""

    def __init__(self, stage: PlanStage, run: RunContext) -> None:
        self._stage = stage
        self._run = run
        self._config = _get_config(stage)
        self._projection = _create_projection(stage)
        self._truncation_counts: TruncationCounts = Counter()
        self._envelope = get_output_envelope(self._config)
        writes_documents = self._envelope or self._config.format_spec.is_segmented
        self._document_id_resolver = DocumentIdResolver(stage, run) if writes_documents else None
        resolver = self._document_id_resolver
        sorts_by_document = resolver and (self._config.sort_order or not resolver.has_contiguous_documents)
        self._sort_keys = [SortKey(DOCUMENT_RANK_COLUMN)] if sorts_by_document else []
        """A document's rows are written together, even if they arrive interleaved with those of another."""
        self._key_columns = KeyColumns(stage, run.origins, (), self._config.sort_order)
        self._sort_keys += self._key_columns.sort_keys

    def _prepare_for_sort(self, batch: Batch) -> Batch:
        retained_rows = _drop_rows_with_null_sort_keys(
            self._config, self._key_columns.sort_keys, self._key_columns.add_metadata_keys(batch)
        )
        self.dropped_count += batch.height - retained_rows.height
        return (
            self._document_id_resolver.add_document_columns(retained_rows)
            if self._document_id_resolver
            else retained_rows
        )

    def _project_columns(self, batch: Batch) -> Batch:
        projected_batch = self._projection.apply(batch)
        report_undeclared_arrays(self._config, self._stage.checked_node, projected_batch)
        return projected_batch

    def _create_encoder(self) -> FormatEncoder:
        config, schema = self._config, get_endpoint(self._stage.checked_node).schema
        is_streamed_upstream = is_streamed_by_upstream(config, self._stage, self._run.plan)
        context = EncoderContext(
            config,
            schema,
            self._projection.input_name_by_output_name,
            self._truncation_counts,
            is_streamed_upstream,
            self._run.documents,
        )
        if self._envelope:
            return EnvelopeEncoder(context, self._envelope, self._create_format_encoder)
        return self._create_format_encoder(context)

    def _create_format_encoder(self, context: EncoderContext) -> FormatEncoder:
        encoder = get_codec(self._config.type).create_encoder(context)
        encoder.source_formats = frozenset(source.format for source in self._stage.checked_node.input.sources)
        return encoder

    def _report_empty_output_difference(self, encoder: FormatEncoder) -> None:
        if not self._config.split and encoder.encode_prologue(is_first_file=True):
            report_difference(EMPTY_OUTPUT, self._config.path.span, detail="An output of this sink has no rows.")

    def _report_truncations(self) -> None:
        if truncation_counts := self._truncation_counts:
            field_descriptions = (
                f"{count:,} in `{name}` ({width} bytes)" for (name, width), count in truncation_counts.items()
            )
            message = f"Values longer than their field were truncated: {', '.join(field_descriptions)}."
            report_warning(sink_rules.TRUNCATED_VALUES.create_diagnostic(self._config.get_key_span("schema"), message))

    def _prepare_for_encoding(
        self, encoder: FormatEncoder, rows: Batch, projected_batch: Batch
    ) -> Generator[OperatorResult, None, Batch]:
        """Yield the failures of `rows` that have a delimiter collision, and return the others, ready to write."""
        with self._locate_encode_errors(projected_batch):
            prepared_batch, collisions = encoder.prepare(projected_batch)
        if not collisions:
            return prepared_batch
        failures, retained_mask = self._reject_delimiter_collisions(rows, collisions)
        yield failures
        return prepared_batch.filter(retained_mask)

    def _reject_delimiter_collisions(
        self, batch: Batch, collisions: list[DelimiterCollision]
    ) -> tuple[list[Failure], pl.Series]:
        """Return one failure for each colliding row, and a mask of the other rows."""
        failures, retained_mask = [], pl.Series([True])
        span, stage_label = self._config.get_key_span("join_values"), f"output:{self._stage.checked_node.node.name}"
        for collision_mask, column_name, delimiter, colliding_values in collisions:
            failed_values = colliding_values.filter(failed_mask := collision_mask & retained_mask)
            hint = "Set another `delimiter` or `on_conflict: escape` in `join_values`."
            messages = "`" + failed_values + f"` in `{column_name}` contains the join delimiter `{delimiter}`. {hint}"
            failures.append(
                Failure(
                    batch.filter(failed_mask),
                    span,
                    messages,
                    column_name,
                    failed_values,
                    FailureCategory.MULTI_VALUE_JOIN_COLLISION,
                    stage_label,
                )
            )
            retained_mask = retained_mask & ~collision_mask
        return [failure for failure in failures if failure.rows.height], retained_mask

    @contextmanager
    def _locate_encode_errors(self, batch: Batch | None) -> Iterator[None]:
        try:
            yield
        except EncodeError as error:
            origins, row_index = self._run.origins, error.row_index
            location = batch and RowLocation(
                origins[batch.get_column(ORIGIN_COLUMN)[row_index]], batch.get_column(ROW_NUMBER_COLUMN)[row_index]
            )
            raise InputOutputError(str(error), self._stage.checked_node.node.name.span, location=location) from None


class SinkPreviewOperator(_BaseSinkOperator):
    """Passes on the rows that a sink would write, and reports what writing them would. It creates no file."""

    simulates_write = True
    """Whether the rows are encoded, which only finds the errors and warnings of writing them."""

    def __init__(self, stage: PlanStage, run: RunContext) -> None:
        super().__init__(stage, run)
        self._batches: list[Batch] = []

    def push(self, batch: Batch, input_index: int) -> Iterable[OperatorResult]:
        self._batches.append(self._prepare_for_sort(batch))
        return ()

    def finish(self) -> Iterable[OperatorResult]:
        encoder = self._create_encoder()
        origin_ids: set[int] = set()
        if self._batches:
            rows = sort_batch(concat_batches(self._batches), self._sort_keys)
            yield (projected_batch := self._project_columns(rows))
            origin_ids.update(rows.get_column(ORIGIN_COLUMN).unique())
            if rows.height:
                yield from self._simulate_write(encoder, rows, projected_batch)
        self._report_truncations()
        # Only the complete input shows that something is absent.
        if self._run.truncated_stages.isdisjoint(get_input_names(self._stage)):
            path_resolver = SinkPathResolver(self._config.path, self._stage, self._run)
            if (
                not origin_ids.issuperset(path_resolver.input_file_origin_ids)
                if path_resolver.is_per_input_file
                else not origin_ids
            ):
                with self._locate_encode_errors(None):
                    self._report_empty_output_difference(encoder)
            for warning in self._projection.iter_warnings():
                report_warning(warning)

    def _simulate_write(self, encoder: FormatEncoder, rows: Batch, projected_batch: Batch) -> Iterator[OperatorResult]:
        prepared_batch = yield from self._prepare_for_encoding(encoder, rows, projected_batch)
        if prepared_batch.height and self.simulates_write and encoder.can_fail_after_prepare:
            with self._locate_encode_errors(prepared_batch):
                encoder.encode_prologue(is_first_file=True)
                encoder.write(prepared_batch, io.BytesIO())


class SinkOperator(_BaseSinkOperator):
    """Encodes and writes each batch on a background thread, while the loop processes the next."""

    def __init__(self, stage: PlanStage, run: RunContext) -> None:
        super().__init__(stage, run)
        config = self._config
        self._sorter = ExternalSorter(run.memory, self._sort_keys) if self._sort_keys else None
        self._path_resolver = SinkPathResolver(config.path, stage, run)
        self._if_exists = "overwrite" if run.force_overwrite and config.if_exists == "error" else config.if_exists
        self._warned_spans: set[Span] = set()
        self._destination_by_origin_id: dict[int, FileDestination | SplitDestination] = {}
        self._input_file_by_output_path: dict[Path, str] = {}
        for origin_id in (
            self._path_resolver.input_file_origin_ids
            if self._path_resolver.is_per_input_file
            else [OriginTable.UNKNOWN_ID]
        ):
            self._get_or_create_destination(origin_id)
        self._background_queue = BackgroundQueue()

    @property
    def output_paths_and_row_counts(self) -> list[tuple[Path, int]]:
        """The path and row count of each file. The paths are final once the outputs are committed."""
        return [
            (part.output.path, part.row_count)
            for destination in self._destination_by_origin_id.values()
            for part in destination.parts
        ]

    def push(self, batch: Batch, input_index: int) -> Iterable[OperatorResult]:
        retained_rows = self._prepare_for_sort(batch)
        if self._sorter:
            self._background_queue.wait(max_pending=SORTER_QUEUE_LENGTH)
            self._background_queue.submit(partial(self._sorter.add, retained_rows))
        elif retained_rows.height:
            yield from self._write_batch(retained_rows)

    def finish(self) -> Iterable[OperatorResult]:
        self._background_queue.wait()
        for batch in prefetch(self._sorter.drain(), SORTER_QUEUE_LENGTH) if self._sorter else ():
            yield from self._write_batch(batch)
        self._background_queue.wait()
        with self._locate_encode_errors(None):
            for destination in self._destination_by_origin_id.values():
                destination.close()
                if isinstance(destination, SplitDestination) and self._if_exists == "overwrite":
                    self._remove_stale_files(destination)
                if not any(part.row_count for part in destination.parts):
                    self._report_empty_output_difference(destination.encoder)
                for part in destination.parts if self._config.write_meta else ():
                    create_sidecar_bytes = partial(encode_sidecar, self._run, self._stage, part.output, part.row_count)
                    self._run.outputs.stage_sidecar(part.output, SIDECAR_SUFFIX, create_sidecar_bytes)
        self._report_truncations()
        for warning in self._projection.iter_warnings():
            report_warning(warning)

    def _write_batch(self, batch: Batch) -> Iterator[OperatorResult]:
        for origin_id, rows in self._partition_by_destination(batch):
            destination, projected_batch = self._get_or_create_destination(origin_id), self._project_columns(rows)
            self._background_queue.wait()
            prepared_batch = yield from self._prepare_for_encoding(destination.encoder, rows, projected_batch)
            if prepared_batch.height:
                self._background_queue.submit(partial(self._write_to_destination, destination, prepared_batch))

    def _write_to_destination(self, destination: FileDestination | SplitDestination, prepared_batch: Batch) -> None:
        with self._locate_encode_errors(prepared_batch):
            destination.write(prepared_batch)

    def _partition_by_destination(self, batch: Batch) -> Iterator[tuple[int, Batch]]:
        if not self._path_resolver.is_per_input_file:
            yield OriginTable.UNKNOWN_ID, batch
            return
        origin_ids = batch.get_column(ORIGIN_COLUMN)
        unknown_id = pl.Series([OriginTable.UNKNOWN_ID], dtype=origin_ids.dtype)
        origin_ids = origin_ids.zip_with(origin_ids.is_in(self._path_resolver.input_file_origin_ids), unknown_id)
        for origin_id in origin_ids.unique(maintain_order=True):
            yield origin_id, batch.filter(origin_ids == origin_id)

    def _get_or_create_destination(self, origin_id: int) -> FileDestination | SplitDestination:
        if origin_id not in self._destination_by_origin_id:
            origin, split = self._run.origins[origin_id], self._config.split
            path = self._path_resolver.resolve_path(origin)
            if path in self._input_file_by_output_path:
                message = (
                    f"`{self._input_file_by_output_path[path]}` and `{origin.display_path}` "
                    f"would both be written to `{path.name}`."
                )
                raise RunError(
                    f"{message} Use `{{source_path}}`, which includes the directory.", self._config.path.span
                )
            self._input_file_by_output_path[path] = origin.display_path
            self._destination_by_origin_id[origin_id] = (
                SplitDestination(path, self._create_staged_file, self._create_encoder(), split, self._warn_once)
                if split
                else FileDestination(path, self._create_staged_file, self._create_encoder())
            )
        return self._destination_by_origin_id[origin_id]

    def _create_staged_file(self, path: Path) -> StagedFile:
        config = self._config
        return self._run.outputs.stage(
            path,
            config.path.span,
            if_exists=self._if_exists,
            suffix_digit_count=config.unique_suffix_width,
            is_append_only=not self._may_gain_columns(),
        )

    def _may_gain_columns(self) -> bool:
        """Whether a later row may have a new undeclared column, for which a CSV file is rewritten."""
        config, edge = self._config, self._stage.checked_node.input
        has_single_csv_source = [source.format for source in edge.sources] == ["csv"]
        return config.type == "csv" and config.include_unmapped and edge.keeps_undeclared and not has_single_csv_source

    def _remove_stale_files(self, destination: SplitDestination) -> None:
        for path in destination.find_stale_paths():
            self._run.outputs.remove_on_commit(path)
            if self._config.write_meta and (sidecar_path := path.with_name(path.name + SIDECAR_SUFFIX)).is_file():
                self._run.outputs.remove_on_commit(sidecar_path)
            detail = f"A successful run removes `{path.name}` and the later files of an earlier run."
            report_difference(STALE_SPLIT_FILES, self._config.get_key_span("split"), detail=detail)

    def _warn_once(self, message: str, span: Span) -> None:
        if span not in self._warned_spans:
            self._warned_spans.add(span)
            self._run.log.write("warn", message, span)


def _get_config(stage: PlanStage) -> SinkConfig:
    assert isinstance(stage.checked_node.node, SinkNode)
    return stage.checked_node.node.config


def _create_projection(stage: PlanStage) -> SinkProjection:
    return SinkProjection(_get_config(stage), stage.checked_node.input, get_endpoint(stage.checked_node).schema.columns)


def _drop_rows_with_null_sort_keys(config: SinkConfig, sort_keys: list[SortKey], batch: Batch) -> Batch:
    for sort_field, sort_key in zip(config.sort_order, sort_keys, strict=True):
        if sort_field.null_order == "drop":
            batch = batch.filter(batch.get_column(sort_key.column_name).is_not_null())
    return batch
