"""The keys that select a source's files, or configure its REST endpoint."""

from clinker_engine.shapes import (
    BOOLEAN,
    NO_ALTERNATIVE,
    TEXT,
    ChoiceShape,
    Either,
    IntegerShape,
    Record,
    Variant,
    key,
)
from clinker_engine.shapes.rules import IGNORED_KEY


class FileSelection(Record):
    sort_by = key(
        ChoiceShape({"name": "By path.", "created": "By creation time.", "modified": "By modification time."}),
        "The order in which the files are read.",
        default="name",
    )
    sort_order = key(
        ChoiceShape({"asc": "Ascending.", "desc": "Descending."}), "The direction of that order.", default="asc"
    )
    take_first = key(IntegerShape(), "Read only this many files, from the start of the order.", default=None)
    take_last = key(IntegerShape(), "Read only this many files, from the end of the order.", default=None)
    recursive = key(
        BOOLEAN, "Whether `regex` also searches subdirectories. A `glob` does so only at `**`.", default=True
    )
    on_no_match = key(
        ChoiceShape({"error": "Stop the run.", "warn": "Give no rows, with a warning.", "skip": "Give no rows."}),
        "What happens when there is no file to read.",
        default="error",
    )


class Pagination(Record):
    unknown_key_rule = IGNORED_KEY

    strategy = key(
        ChoiceShape(
            {
                "none": "A single request returns all rows.",
                "offset": "Request each page by its row offset, until a page has fewer than `limit` rows.",
                "cursor_token": "Request each page with a token from the previous page.",
                "link_header": "Follow the `next` link of each response.",
            }
        ),
        "How the next page is found.",
    )


class OffsetPagination(Pagination):
    limit = key(IntegerShape(), "The number of rows to request per page.")
    offset_param = key(TEXT, "The query parameter for the offset.", default="offset")
    limit_param = key(TEXT, "The query parameter for the page size.", default="limit")


class CursorPagination(Pagination):
    cursor_param = key(TEXT, "The query parameter that carries the token.")
    next_token_pointer = key(TEXT, "A JSON pointer to the next page's token, such as `/meta/next`.")


class Authentication(Record):
    unknown_key_rule = IGNORED_KEY

    scheme = key(
        ChoiceShape({"none": "Send no credential.", "bearer": "Send a bearer token.", "header": "Send a header."}),
        "How requests are authenticated.",
    )


class BearerAuthentication(Authentication):
    token = key(TEXT, "The token. Write `${NAME}` to keep it out of the file.")


class HeaderAuthentication(Authentication):
    name = key(TEXT, "The header's name.")
    value = key(TEXT, "The header's value. Write `${NAME}` to keep it out of the file.")


class Transport(Record):
    kind = key(
        ChoiceShape({"file": "Files on disk.", "rest": "Pages from an HTTP endpoint."}), "Where the data comes from."
    )


class FileTransport(Transport):
    unknown_key_rule = IGNORED_KEY


_PAGINATION_BY_STRATEGY = {
    "none": Pagination,
    "offset": OffsetPagination,
    "cursor_token": CursorPagination,
    "link_header": Pagination,
}
_AUTHENTICATION_BY_SCHEME = {"none": Authentication, "bearer": BearerAuthentication, "header": HeaderAuthentication}


class RestTransport(Transport):
    url = key(TEXT, "The URL of the first page.")
    max_pages = key(
        IntegerShape(), "The maximum number of pages. The run stops with an error if the endpoint has more."
    )
    max_records = key(IntegerShape(), "The maximum number of rows to read.", default=None)
    pagination = key(
        Variant(Pagination, "strategy", _PAGINATION_BY_STRATEGY), "How to get the pages after the first.", default=None
    )
    auth = key(
        Variant(Authentication, "scheme", _AUTHENTICATION_BY_SCHEME),
        "The credential sent with each request.",
        default=None,
    )
    retries = key(IntegerShape(), "The number of retries after a transient failure.", default=3)
    timeout_secs = key(IntegerShape(), "The timeout of one request, in seconds.", default=30)


TRANSPORT_SHAPE = Either(
    scalar=ChoiceShape({"file": "Files on disk."}),
    sequence=NO_ALTERNATIVE,
    mapping=Variant(Transport, "kind", {"file": FileTransport, "rest": RestTransport}),
)
