"""Entity references, character references and CDATA sections in the records that templates read."""

import re

import polars as pl

from clinker_engine.runtime import values

_CHARACTER_BY_ENTITY = {"&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&apos;": "'"}
_CHARACTER_REFERENCE_PATTERN = r"&#(?:[0-9]{1,7}|x[0-9a-fA-F]{1,6});"
REFERENCE_PATTERN = "|".join((*_CHARACTER_BY_ENTITY, _CHARACTER_REFERENCE_PATTERN))
_LEGAL_CODE_POINT_RANGES = ((0x9, 0xA, 0xD), range(0x20, 0xD800), range(0xE000, 0xFFFE), range(0x10000, 0x110000))
_WHOLE_TEXT_CDATA_PATTERN = re.compile(rb"(>[ \t\n]*+)<!\[CDATA\[(?>(.*?)\]\]>)(?=[ \t\n]*+</)", re.DOTALL)
_OUTER_WHITESPACE_PATTERN = re.compile(rb"\A[ \t\n]|[ \t\n]\z")


def has_illegal_reference(data: bytes) -> bool:
    """Whether `data` has a character reference to a code point that XML forbids."""
    references = set(re.findall(_CHARACTER_REFERENCE_PATTERN.encode(), data)) if b"#" in data else ()
    code_points = (_get_code_point(reference.decode()) for reference in references)
    return not all(
        any(code_point in legal_range for legal_range in _LEGAL_CODE_POINT_RANGES) for code_point in code_points
    )


def decode_references(texts: pl.Series) -> pl.Series:
    """All references in `texts` must be legal."""
    has_reference = values.is_true(texts.str.contains("&", literal=True))
    if (escaped_texts := texts.filter(has_reference)).is_empty():
        return texts
    character_reference_texts = escaped_texts.filter(escaped_texts.str.contains("&#", literal=True))
    references = (
        character_reference_texts.str.extract_all(_CHARACTER_REFERENCE_PATTERN).explode(empty_as_null=False).unique()
    )
    decoded_texts = escaped_texts.str.replace_many(
        _CHARACTER_BY_ENTITY | {reference: chr(_get_code_point(reference)) for reference in references}
    )
    return values.scatter_by_mask(decoded_texts, has_reference).zip_with(has_reference, texts)


def escape_cdata_sections(data: bytes) -> bytes:
    """Replaces each section that is an element's whole text by escaped text with as many line breaks."""
    return _WHOLE_TEXT_CDATA_PATTERN.sub(_escape_cdata_section, data) if b"!" in data and b"<![CDATA[" in data else data


def _escape_cdata_section(match: re.Match[bytes]) -> bytes:
    text = match[2].replace(b"&", b"&amp;").replace(b"<", b"&lt;").replace(b">", b"&gt;")
    if text.strip() == text:
        return match[1] + text
    escaped_text = _OUTER_WHITESPACE_PATTERN.sub(lambda space: b"&#%d;" % space[0][0], text)
    return match[1] + escaped_text + b"\n" * (text.count(b"\n") - escaped_text.count(b"\n"))


def _get_code_point(reference: str) -> int:
    digits = reference.strip("&#;")
    return int(digits[1:], 16) if digits.startswith("x") else int(digits)
