"""Where upstream requests the pages of a REST source differently."""

from collections.abc import Iterator
from urllib.parse import parse_qs

from clinker_engine.base.compatibility import Difference
from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.pipeline.endpoints.transport import CursorPagination, OffsetPagination, RestTransport

RETRIED_CLIENT_ERRORS = Difference(
    "rest-retried-client-errors",
    "A REST endpoint that returns 408 or 429",
    local="The request is retried, after a delay that doubles or that `Retry-After` gives.",
    upstream="Upstream does not retry these two statuses, so its run stops. It retries a 5xx without any delay.",
    rewrite="Request fewer, larger pages, to stay below the endpoint's rate limit.",
)
EMPTY_CURSOR = Difference(
    "rest-empty-cursor",
    'A page whose cursor token is `""` or `false`',
    local="It is the last page.",
    upstream="Upstream ends only at a null or absent token, so it requests another page or stops with an error.",
    rewrite="Set `max_records`, or use another pagination strategy.",
)
OVERSIZED_PAGE = Difference(
    "rest-oversized-page",
    "A page with more rows than the `limit` of `offset` pagination",
    local="The next offset follows the rows that were received.",
    upstream="Upstream adds `limit` to the offset, so it reads the other rows twice.",
    rewrite="Set `limit` to the endpoint's page size.",
)
PAGE_WITH_DROPPED_RECORDS = Difference(
    "rest-page-with-dropped-records",
    "A page that has fewer rows than the `limit` of `offset` pagination only because of `keep_empty: false`",
    local="The next page is requested.",
    upstream="Upstream takes it for the last page, and loses the later ones.",
    rewrite="Remove `keep_empty: false`, and drop the empty rows with `filter`.",
)
REPEATED_PAGING_PARAMETER = Difference(
    "rest-repeated-paging-parameter",
    "A REST `url` whose query has a paging parameter",
    local="The paging parameter replaces it.",
    upstream="Upstream sends the parameter twice, and the endpoint may use either value.",
    rewrite="Remove it from `url`.",
)
COMPRESSED_RESPONSE = Difference(
    "rest-compressed-response",
    "A REST endpoint that compresses every response, whatever the request accepts",
    local="The response is decompressed.",
    upstream="Upstream stops at a malformed page.",
)


def check_rest_differences(transport: RestTransport) -> Iterator[Diagnostic]:
    match transport.pagination:
        case OffsetPagination(offset_param=offset_parameter_name, limit_param=limit_parameter_name):
            paging_parameter_names = [offset_parameter_name, limit_parameter_name]
        case CursorPagination(cursor_param=cursor_parameter_name):
            paging_parameter_names = [cursor_parameter_name]
        case _:
            return
    query_parameters = parse_qs(transport.url.partition("#")[0].partition("?")[2], keep_blank_values=True)
    for name in filter(query_parameters.__contains__, paging_parameter_names):
        yield REPEATED_PAGING_PARAMETER.create_diagnostic(
            transport.get_value_span("url"), detail=f"`pagination` also sets `{name}`."
        )
