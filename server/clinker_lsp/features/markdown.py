"""Markdown builders that escape names and values from the user's files."""

import re
from collections.abc import Iterable

from clinker_engine.base.text_format import truncate_text

_BACKTICK_RUN_PATTERN = re.compile("`+")
_CONTROL_CHARACTERS_PATTERN = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]+")
_MARKDOWN_PUNCTUATION_PATTERN = re.compile(r"[\\`*_\[\]<>#|~&:@]|(?<=www)\.")
_MARKUP_PATTERN = re.compile(
    r"^(```+)\w*\n(?P<block>.*?)\n\1$|\\(?P<escaped>[^\w\s]|_)|(?P<span>(`+).*?\5)|\*\*", re.MULTILINE | re.DOTALL
)
MAX_CODE_SPAN_LENGTH = 200


def format_code_span(text: object) -> str:
    """An inline code span, on one line and of bounded length."""
    content = _CONTROL_CHARACTERS_PATTERN.sub(" ", str(text)).strip() or " "
    content = truncate_text(content, MAX_CODE_SPAN_LENGTH)
    fence = _create_fence(content, 1)
    return f"{fence} {content} {fence}" if "`" in content else f"`{content}`"


def escape_markdown(prose: str) -> str:
    """Escapes user-written prose so that Markdown renders it literally."""
    return _MARKDOWN_PUNCTUATION_PATTERN.sub(r"\\\g<0>", _CONTROL_CHARACTERS_PATTERN.sub(" ", prose).strip())


def format_code_block(lines: Iterable[str], language: str = "cxl") -> str:
    text = "\n".join(_CONTROL_CHARACTERS_PATTERN.sub(" ", line) for line in lines)
    fence = _create_fence(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def join_paragraphs(*paragraphs: str | None) -> str:
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph)


def strip_markdown(markdown: str) -> str:
    """Removes fences, bold and escapes. The content of code spans and blocks is unchanged."""
    return _MARKUP_PATTERN.sub(
        lambda match: match["block"] or match["span"] or match["escaped"] or "", markdown
    ).rstrip()


def _create_fence(text: str, min_length: int) -> str:
    return "`" * max([min_length, *(len(backticks) + 1 for backticks in _BACKTICK_RUN_PATTERN.findall(text))])
