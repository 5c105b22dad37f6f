"""Reads all pages of a REST source as if they were one file."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import count

from clinker_engine.pipeline.endpoints.rest_differences import PAGE_WITH_DROPPED_RECORDS
from clinker_engine.pipeline.endpoints.rest_samples import RestSample
from clinker_engine.pipeline.endpoints.transport import OffsetPagination, RestTransport
from clinker_engine.runtime.diagnostics import report_difference
from clinker_engine.runtime.errors import InputOutputError
from clinker_engine.runtime.formats.reading.byte_sources import MemoryByteSource
from clinker_engine.runtime.formats.reading.data_file import DataError, DataFile, RawBlock
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.formats.registry import get_codec
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.network.pagination import Paginator, report_pagination_differences
from clinker_engine.runtime.network.rest_client import PageError, RestClient

PREVIEW_WITHOUT_SAMPLE_MESSAGE = (
    "A preview makes no request, so this source has no rows. Fetch a sample in the editor, or use "
    "`clinker run --dry-run -n 100`."
)


class RestReader:
    """A page is requested only when its rows are needed, and only one is kept in memory.

    With a `sample`, its pages are read instead. `on_page` receives the body of each response.
    """

    def __init__(
        self,
        declaration: SourceDeclaration,
        log: RunLog,
        sample: RestSample | None = None,
        on_page: Callable[[bytes], None] = lambda body: None,
    ) -> None:
        self._config = config = declaration.config
        assert isinstance(config.transport, RestTransport)
        self._transport = config.transport
        self._declaration = declaration
        self._page_reader = get_codec(config.type).create_reader(declaration)
        self._log = log
        self._sample = sample
        self._on_page = on_page

    def read(self, file: DataFile) -> Iterator[RawBlock]:
        """`file` has no content. It gives each page its name and span."""
        remaining_row_count = self._transport.max_records
        if remaining_row_count == 0:
            return
        with closing(self._read_sample(self._sample, file) if self._sample else self._request_pages(file)) as blocks:
            for block in blocks:
                if (
                    remaining_row_count is not None
                    and (remaining_row_count := remaining_row_count - block.row_count) <= 0
                ):
                    yield block.head(block.row_count + remaining_row_count)
                    return
                yield block

    def _read_sample(self, sample: RestSample, file: DataFile) -> Generator[RawBlock]:
        for page_number, body in enumerate(sample.page_bodies, 1):
            try:
                row_count = yield from self._read_body(body, file)
            except DataError as error:
                raise InputOutputError(f"Page {page_number:,} of the sample: {error}", error.span) from None
            report_pagination_differences(
                self._config, body, row_count, is_last_page=page_number == len(sample.page_bodies)
            )

    def _request_pages(self, file: DataFile) -> Generator[RawBlock]:
        with closing(RestClient(self._transport, self._log)) as client:
            yield from self._read_pages(client, file)

    def _read_pages(self, client: RestClient, file: DataFile) -> Iterator[RawBlock]:
        paginator = Paginator(
            self._transport.pagination, client, splits_records_into_rows=bool(self._config.split_to_rows)
        )
        url, requested_urls = paginator.get_first_url(), set()
        for page_number in count(1):
            if page_number > self._transport.max_pages:
                message = "The endpoint has more pages than `max_pages` allows. Increase it, or set `max_records`."
                raise client.create_error(url, page_number, message)
            page = client.fetch_page(url, page_number)
            requested_urls |= {url, page.url}
            self._on_page(page.body)
            try:
                row_count = yield from self._read_body(page.body, file)
                next_url = paginator.get_next_url(page, row_count)
            except (DataError, PageError) as error:
                raise client.create_error(url, page_number, str(error)) from None
            report_pagination_differences(self._config, page.body, row_count, is_last_page=next_url is None)
            if next_url is None:
                return
            if next_url in requested_urls:
                raise client.create_error(url, page_number, "The next page is one that has already been read.")
            url = next_url

    def _read_body(self, body: bytes, file: DataFile) -> Generator[RawBlock, None, int]:
        """Returns the number of rows, including the skipped ones, that pagination compares with its `limit`."""
        row_count = 0
        if body:
            with DataFile(
                file.path, file.display_path, file.span, file.block_bytes, MemoryByteSource(body)
            ) as page_file:
                for block in self._page_reader.read(page_file):
                    row_count += block.row_count + block.empty_row_count
                    yield block._replace(
                        end_offset=0, get_line_numbers=partial(_get_unknown_line_numbers, block.row_count)
                    )
            return self._include_records_without_rows(row_count, body, file)
        return row_count

    def _include_records_without_rows(self, row_count: int, body: bytes, file: DataFile) -> int:
        """Under `keep_empty: false` a full page can give fewer rows than `limit`, and must not count as the last."""
        pagination, splits = self._transport.pagination, self._config.split_to_rows
        if (
            not isinstance(pagination, OffsetPagination)
            or row_count >= pagination.limit
            or all(split.keep_empty for split in splits)
        ):
            return row_count
        config = self._config.replace(split_to_rows=[split.replace(keep_empty=True) for split in splits])
        reader = get_codec(config.type).create_reader(
            SourceDeclaration(config, self._declaration.columns, self._declaration.conversion_rules)
        )
        page_file = DataFile(file.path, file.display_path, file.span, file.block_bytes, MemoryByteSource(body))
        row_count = sum(block.row_count for block in reader.read(page_file))
        if row_count >= pagination.limit:
            report_difference(PAGE_WITH_DROPPED_RECORDS, pagination.get_value_span("limit"))
        return row_count


def _get_unknown_line_numbers(row_count: int) -> list[int]:
    """Replaces a page's own getter, which would keep its body in memory."""
    return [0] * row_count
