"""Keeps the typed rows of the first pass of a backward trace, so that the second pass parses no file again."""

from collections.abc import Iterator
from copy import copy
from typing import NamedTuple

from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage
from clinker_engine.runtime.batch import ORIGIN_COLUMN, Batch
from clinker_engine.runtime.documents import DOCUMENT_ID_COLUMN
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.execution.executor import ReaderFactory
from clinker_engine.runtime.execution.operator import RunContext, SourceBlock, SourceReader
from clinker_engine.runtime.io.threads import prefetch
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.origins import RowOrigin
from clinker_engine.runtime.spill.file import SpillExtent, create_spill_store

MAX_CACHED_SOURCE_BYTES = 1024**3
"""A source with larger files is read twice, which bounds the temporary files."""
MAX_CACHED_FAILED_ROWS = 100_000
"""A source with more invalid rows is read twice, because they are kept in memory."""


class SourceCache:
    """Provides the `ReaderFactory` of each pass. A source that was not cached to its end is read again."""

    def __init__(self, plan: ExecutionPlan, log: RunLog, create_reader: ReaderFactory) -> None:
        self._plan = plan
        self._log = log
        self._create_reader = create_reader
        self._reader_by_source: dict[str, _CachingReader] = {}

    def create_first_pass_reader(self, stage: PlanStage, run: RunContext) -> SourceReader:
        # The first pass runs only a part of the plan, but its blocks must suit every stage.
        full_plan_run = copy(run)
        full_plan_run.plan, full_plan_run.log = self._plan, self._log
        reader = self._create_reader(stage, full_plan_run)
        if reader.total_bytes > MAX_CACHED_SOURCE_BYTES:
            return reader
        file_origins = {
            origin_id: origin
            for origin_id, origin in enumerate(run.origins.entries)
            if origin.source_name == stage.name and origin.path is not None
        }
        self._reader_by_source[stage.name] = _CachingReader(reader, file_origins, self._plan)
        return self._reader_by_source[stage.name]

    def create_second_pass_reader(self, stage: PlanStage, run: RunContext) -> SourceReader:
        caching_reader = self._reader_by_source.get(stage.name)
        if caching_reader is None or caching_reader.cached_blocks is None:
            return self._create_reader(stage, run)
        new_id_by_old_id = {old_id: run.origins.add(origin) for old_id, origin in caching_reader.file_origins.items()}
        return _CacheReplayReader(caching_reader.total_bytes, caching_reader.cached_blocks, new_id_by_old_id)


class _CachedBlock(NamedTuple):
    rows_extent: SpillExtent
    block_without_rows: SourceBlock


class _CachingReader:
    def __init__(self, reader: SourceReader, file_origins: dict[int, RowOrigin], plan: ExecutionPlan) -> None:
        self._plan = plan
        self._reader = reader
        self.total_bytes = reader.total_bytes
        self.file_origins = file_origins
        self.cached_blocks: list[_CachedBlock] | None = None
        """Set once every block is cached."""

    def read(self, row_limit: int | None) -> Iterator[SourceBlock]:
        store, cached_blocks, failed_row_count = None, [], 0
        blocks = iter(self._reader.read(row_limit))
        for block in blocks:
            yield block
            failed_row_count += sum(failure.rows.height for failure in block.failures)
            # A document id is valid only in the run that read the document.
            if failed_row_count > MAX_CACHED_FAILED_ROWS or block.batch.has_column(DOCUMENT_ID_COLUMN):
                break
            try:
                store = store or create_spill_store(self._plan)
                cached_blocks.append(
                    _CachedBlock(store.store(block.batch), block._replace(batch=block.batch.select(())))
                )
            except RunError:  # The spill directory is missing or full.
                break
        else:
            self.cached_blocks = cached_blocks
        del store, cached_blocks
        yield from blocks


class _CacheReplayReader(NamedTuple):
    total_bytes: int
    cached_blocks: list[_CachedBlock]
    new_id_by_old_id: dict[int, int]

    def read(self, row_limit: int | None) -> Iterator[SourceBlock]:
        """Both passes have the same `row_limit`."""
        return prefetch(map(self._load_block, self.cached_blocks))

    def _load_block(self, cached_block: _CachedBlock) -> SourceBlock:
        block = cached_block.block_without_rows
        failures = [failure._replace(rows=self._renumber_origins(failure.rows)) for failure in block.failures]
        return block._replace(batch=self._renumber_origins(cached_block.rows_extent.load()), failures=failures)

    def _renumber_origins(self, rows: Batch) -> Batch:
        if not rows.height or all(old_id == new_id for old_id, new_id in self.new_id_by_old_id.items()):
            return rows
        origin_ids = rows.get_column(ORIGIN_COLUMN)
        return rows.with_columns({ORIGIN_COLUMN: origin_ids.replace(self.new_id_by_old_id)})
