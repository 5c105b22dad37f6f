"""What precedes the root element of an XML file: the declaration, comments and a DOCTYPE."""

import re
from typing import NamedTuple

from clinker_engine.pipeline.endpoints import data_differences
from clinker_engine.pipeline.endpoints.encodings import find_encoding
from clinker_engine.runtime.formats.reading.data_file import (
    SAVE_AS_UTF_8_HINT,
    DataFile,
    count_line_ends,
    quote_excerpt,
)

PROLOG_WINDOW_BYTES = 4096
_QUOTED_OR_COMMENT_PATTERN = rb"""'[^']*'|"[^"]*"|<!--.*?-->"""
_DOCTYPE_PATTERN = rb"<!DOCTYPE(?:%b|\[(?:%b|[^\]])*+\]|[^>\[])*+>" % (
    _QUOTED_OR_COMMENT_PATTERN,
    _QUOTED_OR_COMMENT_PATTERN,
)
_PROLOG_PATTERN = re.compile(rb"(?:\s|<\?.*?\?>|<!--.*?-->|%b)*+(?=<[^!?]|[^<])" % _DOCTYPE_PATTERN, re.DOTALL)
_XML_DECLARATION_PATTERN = re.compile(rb"(?:\s|<!--.*?-->)*+(<\?xml(?:\s.*?)?\?>)", re.DOTALL)
_ENCODING_ATTRIBUTE_PATTERN = re.compile(rb"""\sencoding\s*=\s*["']([^"']*)""")
_PORTABLE_DECLARATION_PATTERN = re.compile(
    rb"""<\?xml\s+version\s*=\s*(["'])1\.[01]\1(?:\s+encoding\s*=\s*(["'])(?i:utf-8)\2)?"""
    rb"""(?:\s+standalone\s*=\s*(["'])(?:yes|no)\3)?\s*\?>"""
)


class XmlProlog(NamedTuple):
    encoding: str
    line_count: int


def skip_prolog(file: DataFile) -> XmlProlog | None:
    """Move to the root element, and return the declared encoding and the number of lines skipped.

    None for an empty file, which is how upstream writes no rows. The parser never sees a DOCTYPE, so nothing can
    declare an entity, and no entity can name a file.
    """
    file.seek_to_start()
    window = b""
    for window, _ in file.iter_windows(PROLOG_WINDOW_BYTES):
        if prolog_match := _PROLOG_PATTERN.match(window):
            encoding = _get_declared_encoding(file, prolog_match[0])
            file.offset += prolog_match.end()
            return XmlProlog(encoding, count_line_ends(prolog_match[0]))
    if window.strip():
        raise file.create_error("The file contains no XML element. It may be truncated.")
    return None


def _get_declared_encoding(file: DataFile, prolog_bytes: bytes) -> str:
    declaration_match = _XML_DECLARATION_PATTERN.match(prolog_bytes)
    if not declaration_match or _PORTABLE_DECLARATION_PATTERN.match(prolog_bytes):
        return "utf-8"
    encoding_match = _ENCODING_ATTRIBUTE_PATTERN.search(declaration_match[1])
    encoding_name = encoding_match[1].decode(errors="replace") if encoding_match else "utf-8"
    if (codec := find_encoding(encoding_name)) is None:
        message = (
            f"The XML declaration names the encoding {quote_excerpt(encoding_name)}. "
            f"Expected UTF-8, ISO-8859-1 or Windows-1252."
        )
        raise file.create_error(f"{message} {SAVE_AS_UTF_8_HINT}", count_line_ends(declaration_match[0]) + 1)
    file.report_difference(
        data_differences.XML_DECLARATION, f"starts with {quote_excerpt(declaration_match[0].decode(errors='replace'))}"
    )
    return "utf-8" if file.offset else codec  # A UTF-8 byte order mark takes precedence over the declaration.
