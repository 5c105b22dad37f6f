"""Messages for text that is not JSON, with hints for the common ways to write it wrongly."""

import re

from clinker_engine.runtime.formats.reading.data_file import MAX_EXCERPT_CHARACTERS, quote_excerpt

_MAX_EXCERPT_BYTES = 4 * (MAX_EXCERPT_CHARACTERS + 1)
_ESCAPE_PATTERN = re.compile(
    rb'\\(?:ud[89ab]..\\ud[c-f]..|(?P<lone_surrogate>ud[89a-f][0-9a-f]{2})(?=[^"]*")|.)', re.IGNORECASE
)
_HINT_BY_PATTERN = {
    r"//|/\*|#": "JSON has no comments. Remove them.",
    r".*\n(?:illegal )?trailing comma|\].*\nexpecting value": "Remove the comma after the last item.",
    r",\s*(?:\{.*)?\n(?:expecting value|trailing characters)": (
        "If commas separate the objects, enclose them all in `[` and `]`."
    ),
    r"\[.*\nthere is more text": "Merge the arrays into one, as `jq -s add` does.",
    r".*\nthere is more text": "Remove it.",
    r"(?:var|let|const|export)\s": "This is JavaScript. Keep only the array or the object.",
    r'"[^"]*"\s*:.*\nthe file is not': "If it is part of an object, enclose it in `{` and `}`.",
    r"-?(?:NaN|Infinity|None|True|False|undefined)\b": "The only bare words in JSON are `null`, `true` and `false`.",
    r"['‘“]|[^\W\d].*\n(?:expecting value|expecting property name)": 'Enclose each key and string in `"`.',
    r".*\ninvalid \\?escape": "In a string, write a backslash as `\\\\`.",
    r".*\ninvalid control character": "In a string, write a line break as `\\n` and a tab as `\\t`.",
    r".*\nunpaired": "This escape is half of a character. Add the other half, or remove it.",
}
"""The first pattern that matches applies. It is matched against the invalid text, a line feed and the cause."""


def find_lone_surrogate(data: bytes) -> int | None:
    """The offset of the first unpaired surrogate escape in a terminated string."""
    return next((escape.start() for escape in _ESCAPE_PATTERN.finditer(data) if escape["lone_surrogate"]), None)


def describe_invalid_json(cause: str, remaining_bytes: bytes) -> str:
    """`remaining_bytes` start at the error."""
    text = remaining_bytes[:_MAX_EXCERPT_BYTES].partition(b"\n")[0].decode(errors="replace").strip()
    cause = cause[0].lower() + cause[1:].removesuffix(" at")
    hint = next((f" {hint}" for pattern, hint in _HINT_BY_PATTERN.items() if re.match(pattern, f"{text}\n{cause}")), "")
    return f"Invalid JSON{f' at {quote_excerpt(text)}' if text else ''}: {cause}.{hint}"
