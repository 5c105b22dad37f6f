"""The escape sequences and character encodings of EDIFACT and HL7. `delimiters` is that of a `Document`."""

import re
from functools import cache

DEFAULT_EDIFACT_DELIMITERS = ":+.? '"
EDIFACT_ASCII_SYNTAX_IDENTIFIERS = ("UNOA", "UNOB")
EDIFACT_UPSTREAM_SYNTAX_IDENTIFIERS = (*EDIFACT_ASCII_SYNTAX_IDENTIFIERS, "UNOC", "UNOY")
DEFAULT_HL7_DELIMITERS = "|^~\\&"

_ISO_PART_BY_SYNTAX_LEVEL = dict(zip("CDEFGHIJK", (1, 2, 5, 7, 3, 4, 6, 8, 9), strict=True))
_HL7_ISO_NAME_PATTERN = re.compile(r"8859/([1-9]|15)")
_HL7_ESCAPE_PATTERN_TEMPLATE = (
    "(?P<hex>(?:{escape}X(?:[0-9A-Fa-f]{{2}})+{escape})+)|{escape}(?P<code>[^{escape}]*){escape}"
)


def get_edifact_encoding(syntax_identifier: str) -> str:
    """The Python codec for a UNB syntax identifier such as `UNOC`."""
    if syntax_identifier == "ANSI":
        return "cp1252"
    iso_part = _ISO_PART_BY_SYNTAX_LEVEL.get(syntax_identifier.removeprefix("UNO"))
    return f"iso-8859-{iso_part}" if iso_part else "utf-8"


def get_hl7_encoding(character_set: str) -> str:
    """The Python codec for the value of MSH-18."""
    match = _HL7_ISO_NAME_PATTERN.fullmatch(character_set)
    return f"iso-8859-{match[1]}" if match else "utf-8"


def split_edifact_segment(segment: str, delimiters: str) -> list[str]:
    """The tag and the elements of `segment`, with their release characters."""
    separator_pattern, release_pattern = re.escape(delimiters[1]), re.escape(delimiters[3])
    return re.findall(
        f"(?s)((?:{release_pattern}.|[^{separator_pattern}])*){separator_pattern}", segment + delimiters[1]
    )


def unescape_edifact(text: str, delimiters: str) -> str:
    """Remove each release character that precedes a delimiter."""
    escapable_characters = (delimiters[:2] + delimiters[3:]).replace(" ", "")
    return re.sub(f"{re.escape(delimiters[3])}([{re.escape(escapable_characters)}])", r"\1", text)


@cache
def get_edifact_escape_table(delimiters: str) -> dict[int, str]:
    """A table for `str.translate`. It omits the component separator, because a value contains its components."""
    separator, release_character, terminator = delimiters[1], delimiters[3], delimiters[5]
    return {ord(character): release_character + character for character in (separator, release_character, terminator)}


def unescape_hl7(text: str, delimiters: str, encoding: str, errors: str = "strict") -> str:
    """Decode the escapes of delimiters and of hexadecimal bytes. Formatting escapes stay as written.

    Adjacent hexadecimal escapes are one byte string, which `bytes.decode` gets with `encoding` and `errors`.
    """
    delimiter_by_code = dict(zip("FSRET", delimiters, strict=False))
    if not (escape_character := delimiters[3:4]):
        return text

    def decode_escape(match: re.Match[str]) -> str:
        if match["hex"]:
            return bytes.fromhex(match["hex"].replace(escape_character, "").replace("X", "")).decode(encoding, errors)
        return delimiter_by_code.get(match["code"], match[0])

    return re.sub(_HL7_ESCAPE_PATTERN_TEMPLATE.format(escape=re.escape(escape_character)), decode_escape, text)


@cache
def get_hl7_escape_table(delimiters: str) -> dict[int, str]:
    """A table for `str.translate`. It omits the separators inside a field, because a value contains its components."""
    escape_character = delimiters[3]
    code_by_character = {delimiters[0]: "F", escape_character: "E", "\r": "X0D"}
    return {
        ord(character): f"{escape_character}{code}{escape_character}" for character, code in code_by_character.items()
    }
