"""Finds the URL of each page of a REST source."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import quote, unquote_plus

import httpx

from clinker_engine.base.json_values import get_nested_value, parse_json_pointer
from clinker_engine.pipeline.endpoints.rest_differences import EMPTY_CURSOR, OVERSIZED_PAGE
from clinker_engine.pipeline.endpoints.source_config import SourceConfig
from clinker_engine.pipeline.endpoints.transport import CursorPagination, OffsetPagination, Pagination, RestTransport
from clinker_engine.runtime.diagnostics import report_difference
from clinker_engine.runtime.network.rest_client import Page, PageError, RestClient

_QUOTED_STRING_PATTERN = r'"(?:[^"\\]|\\.)*+"'
_LINK_PATTERN = re.compile(rf'<([^>]*)>((?:{_QUOTED_STRING_PATTERN}|[^,"])*+)')
_LINK_PARAMETER_PATTERN = re.compile(rf";\s*([^\s=;]+)\s*=\s*({_QUOTED_STRING_PATTERN}|[^\s;]*)")


class Paginator:
    """With `splits_records_into_rows`, row counts do not give the next offset."""

    def __init__(self, pagination: Pagination | None, client: RestClient, *, splits_records_into_rows: bool) -> None:
        self._pagination = pagination
        self._client = client
        self._splits_records_into_rows = splits_records_into_rows
        self._record_offset = 0

    def get_first_url(self) -> httpx.URL:
        pagination = self._pagination
        return self._get_offset_url(pagination) if isinstance(pagination, OffsetPagination) else self._client.url

    def get_next_url(self, page: Page, row_count: int) -> httpx.URL | None:
        """None if `page`, which had `row_count` rows, is the last."""
        match self._pagination:
            case OffsetPagination() as pagination if row_count >= pagination.limit:
                self._record_offset += pagination.limit if self._splits_records_into_rows else row_count
                return self._get_offset_url(pagination)
            case CursorPagination() as pagination if token := _find_cursor_token(
                page.body, pagination.next_token_pointer
            ):
                return _set_query_parameters(self._client.url, {str(pagination.cursor_param): token})
            case Pagination(strategy="link_header"):
                urls = {self._client.resolve_url(page.url, link) for link in _find_next_links(page.headers)}
                if len(urls) > 1:
                    raise PageError("The response has several different `next` links.")
                return next(iter(urls), None)
        return None

    def _get_offset_url(self, pagination: OffsetPagination) -> httpx.URL:
        parameters = {
            str(pagination.offset_param): str(self._record_offset),
            str(pagination.limit_param): str(pagination.limit),
        }
        return _set_query_parameters(self._client.url, parameters)


def report_pagination_differences(config: SourceConfig, body: bytes, row_count: int, *, is_last_page: bool) -> None:
    """Report it if upstream would request another page than we do after `body`, which has `row_count` rows."""
    assert isinstance(config.transport, RestTransport)
    match config.transport.pagination:
        case OffsetPagination() as pagination if row_count > pagination.limit and not config.split_to_rows:
            detail = f"A page has {row_count:,} rows."
            report_difference(OVERSIZED_PAGE, pagination.get_value_span("limit"), detail=detail)
        case CursorPagination(next_token_pointer=pointer) if is_last_page:
            with suppress(PageError):
                if _find_cursor_token(body, pointer) == "":
                    report_difference(EMPTY_CURSOR, pointer.span, detail="The last page has an empty token.")


def _set_query_parameters(url: httpx.URL, parameters: dict[str, str]) -> httpx.URL:
    """The other parameters keep their exact spelling, which `copy_set_param` would change."""
    query_pairs = [pair for pair in url.query.decode().split("&") if pair]
    query_pairs = [pair for pair in query_pairs if unquote_plus(pair.partition("=")[0]) not in parameters]
    query_pairs += (f"{quote(name, safe='')}={quote(value, safe='')}" for name, value in parameters.items())
    try:
        return url.copy_with(query="&".join(query_pairs).encode())
    except httpx.InvalidURL:
        raise PageError("The URL of the next page is too long.") from None


def _find_cursor_token(body: bytes, pointer: str) -> str | None:
    """Evaluates the RFC 6901 `pointer`. A number keeps its digits, and `false` is the empty string."""
    try:
        value = json.loads(body, parse_int=str, parse_float=str) if body.strip() else None
    except ValueError, RecursionError:
        raise PageError("`next_token_pointer` needs a response that is one JSON value.") from None
    value = get_nested_value(value, parse_json_pointer(pointer))
    if value is None or value is False:
        return None if value is None else ""
    if not isinstance(value, str):
        raise PageError(f"The value at the JSON pointer `{pointer}` is neither text nor a number.")
    return value


def _find_next_links(headers: httpx.Headers) -> Iterator[str]:
    """Parses RFC 8288. httpx's `links` misses a repeated, capitalized or multi-valued `rel`."""
    for header in headers.get_list("link"):
        links = _LINK_PATTERN.findall(header)
        if header.strip() and not links:
            raise PageError("The response's `Link` header is malformed.")
        for link_target, parameter_text in links:
            relations = (
                value for name, value in _LINK_PARAMETER_PATTERN.findall(parameter_text) if name.lower() == "rel"
            )
            if "next" in next(relations, "").strip('"').lower().split():
                yield link_target.strip()
