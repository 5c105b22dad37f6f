"""Measures the nesting depth of JSON text, which is much faster than traversing its decoded values."""

import re

from clinker_engine.runtime.values.layout import MAX_NESTING_DEPTH

_BRACES_TO_BRACKETS = bytes.maketrans(b"{}", b"[]")
_NON_STRUCTURAL_BYTES = bytes(range(256)).translate(None, b'"[]{}')
_JSON_STRING_PATTERN = re.compile(rb'"[^"]*"')


def is_nested_too_deeply(text: bytes) -> bool:
    """Whether a value nests deeper than `MAX_NESTING_DEPTH`. `text` is a sequence of valid JSON values."""
    if b"\\" in text:
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = text.translate(_BRACES_TO_BRACKETS, _NON_STRUCTURAL_BYTES)
    # Most strings are now empty. `replace` takes time for each match, so it first removes them four at a time.
    brackets = _JSON_STRING_PATTERN.sub(b"", structure.replace(b'""' * 4, b"").replace(b'""', b""))
    # Each `replace` removes the innermost level of each value.
    return all(brackets := brackets.replace(b"[]", b"") for _ in range(MAX_NESTING_DEPTH))
