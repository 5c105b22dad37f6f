"""Decodes the data file of `clinker init --from`, in the encoding that the user names or that the file declares."""

import codecs
import io
import re
from collections.abc import Iterator

from clinker_engine.cli.init_errors import InitError
from clinker_engine.runtime.formats.reading.data_file import DataFile, EncodingError, quote_excerpt

_LANGUAGES_BY_ENCODING = {
    "windows-1252": "Western European",
    "windows-1250": "Central European",
    "windows-1251": "Cyrillic",
    "cp932": "Japanese",
    "gb18030": "Simplified Chinese",
    "big5": "Traditional Chinese",
    "cp949": "Korean",
    "utf-8": "Unicode",
}
_ENCODING_BY_BYTE_ORDER_MARK = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",  # It starts with the mark of UTF-16, so it comes first.
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_XML_ENCODING_PATTERN = re.compile(r"""(?s)\A(\ufeff?(?:\s|<!--.*?-->)*+<\?xml\s[^>]*?\bencoding\s*=\s*["'])([^"']*)""")
_MAX_XML_DECLARATION_BYTES = 1024


def create_encoding_error(cause: str) -> InitError:
    choices = ", ".join(f"`{encoding}` ({languages})" for encoding, languages in _LANGUAGES_BY_ENCODING.items())
    hint = f"Pass its encoding as `--encoding`, such as {choices}."
    return InitError(cause, hint=hint, languages_by_encoding=_LANGUAGES_BY_ENCODING)


def is_text_encoding(name: str) -> bool:
    try:
        "a".encode(name)
    except LookupError, ValueError:
        return False
    return True


def detect_bom_encoding(file: DataFile) -> str | None:
    """The encoding that the mark declares."""
    head = file.read(0, len(codecs.BOM_UTF32))
    return next((encoding for mark, encoding in _ENCODING_BY_BYTE_ORDER_MARK.items() if head.startswith(mark)), None)


def read_xml_encoding(file: DataFile) -> str | None:
    """The encoding that an XML declaration names, if the declaration itself is ASCII."""
    declaration_match = _XML_ENCODING_PATTERN.match(file.read(0, _MAX_XML_DECLARATION_BYTES).decode("ascii", "ignore"))
    return declaration_match[2] if declaration_match else None


def iter_decoded_blocks(file: DataFile, encoding: str) -> Iterator[str]:
    """The whole text in blocks, with no byte order mark, and with `UTF-8` in any XML declaration."""
    if not is_text_encoding(encoding):
        raise EncodingError(file, 1, f"The declared encoding {quote_excerpt(encoding)} is unknown.", None)
    decoder, offset, line_number = codecs.getincrementaldecoder(encoding)(), 0, 1
    newline_decoder = io.IncrementalNewlineDecoder(None, translate=True)
    while True:
        data = file.read(offset, file.block_bytes)
        try:
            text = decoder.decode(data, final=not data)
        except UnicodeDecodeError as error:
            valid_text = error.object[: error.start].decode(encoding, "replace")
            line_number += newline_decoder.decode(valid_text, final=True).count("\n")
            raise EncodingError(file, line_number, f"The file is not {encoding.upper()}.", None) from None
        if not data:
            return
        yield text if offset else _XML_ENCODING_PATTERN.sub(r"\1UTF-8", text).removeprefix("\ufeff")
        offset, line_number = offset + len(data), line_number + newline_decoder.decode(text).count("\n")
