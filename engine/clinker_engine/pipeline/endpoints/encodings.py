"""The character encodings that `options.encoding` accepts, on sources and sinks."""

import re
from collections.abc import Iterator

from clinker_engine.base.compatibility import Difference
from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.shapes import ParsedScalarShape, Record

UTF_8, ISO_8859_1, WINDOWS_1252 = "utf-8", "iso-8859-1", "windows-1252"

_ENCODINGS_BY_ALIAS = {
    "utf8": UTF_8,
    **dict.fromkeys(("iso88591", "latin1", "l1"), ISO_8859_1),
    **dict.fromkeys(("windows1252", "cp1252"), WINDOWS_1252),
}

WINDOWS_1252_DIFFERENCE = Difference(
    "windows-1252",
    "`encoding: windows-1252`",
    local="It is read and written.",
    upstream="Upstream accepts only `utf-8` and `iso-8859-1`.",
    rewrite="`iso-8859-1` has the same bytes for all characters but `€`, typographic punctuation and a few letters.",
)


def find_encoding(name: str) -> str | None:
    """The canonical name, which is also a Python codec. Case, dashes, underscores and spaces in `name` are ignored."""
    return _ENCODINGS_BY_ALIAS.get(re.sub(r"[-_\s]", "", name.lower()))


ENCODING_SHAPE = ParsedScalarShape(f"`{UTF_8}`, `{ISO_8859_1}` or `{WINDOWS_1252}`", find_encoding, UTF_8)


def check_encoding_portability(config: Record) -> Iterator[Diagnostic]:
    """`config` is that of a source or a sink, in any format."""
    options = getattr(config, "options", None)
    if options and getattr(options, "encoding", None) == WINDOWS_1252:
        yield WINDOWS_1252_DIFFERENCE.create_diagnostic(options.get_value_span("encoding"))
