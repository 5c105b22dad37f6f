"""The tokens in a sink's `path` and in a split's `naming`."""

import re
from collections.abc import Callable
from pathlib import PurePath
from typing import NamedTuple

DESCRIPTION_BY_PATH_TOKEN = {
    "source_file": "The input file's name without its extension. The sink writes one output for each input file.",
    "source_path": "The input file's relative path. The sink writes one output for each input file.",
    "source_name": "The name of the source's file, without its extension. `{source_name:NODE}` selects the source.",
    "channel": "The channel's id, or empty without a channel.",
    "pipeline_hash": "A digest of the pipeline: 8 characters, `{pipeline_hash:N}` or `{pipeline_hash:full}`.",
    "timestamp": "The start time of the run.",
    "execution_id": "The unique id of the run.",
    "batch_id": "The value of `--batch-id`.",
    "n": "Nothing.",
}
PER_INPUT_FILE_TOKENS = frozenset(("source_file", "source_path"))
MAX_PIPELINE_HASH_LENGTH = 64
MAX_SEQUENCE_WIDTH = 20

_PATH_PART_PATTERN = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|[{}]|[^{}]+")
_NAMING_PART_PATTERN = re.compile(r"\{([^{}]*)\}|[{}]")


class PathTemplateError(Exception):
    """An invalid template. `token_name` is set if the error is an unknown token."""

    def __init__(self, message: str, start: int, end: int, token_name: str | None = None) -> None:
        super().__init__(message)
        self.start, self.end, self.token_name = start, end, token_name


class PathToken(NamedTuple):
    """`{name:argument:prefix:suffix}`. `start` and `end` are its offsets in the template."""

    name: str
    argument: str
    prefix: str
    suffix: str
    start: int
    end: int


type PathTemplate = tuple[str | PathToken, ...]


def parse_path_template(text: str) -> PathTemplate:
    parts: list[str | PathToken] = []
    for match in _PATH_PART_PATTERN.finditer(text):
        if match[1] is not None:
            parts.append(_parse_token(match))
        elif match[0] in ("{", "}"):
            raise PathTemplateError(f"Unmatched brace. For a literal brace, write `{match[0] * 2}`.", *match.span())
        else:
            parts.append(match[0][0] if match[0] in ("{{", "}}") else match[0])
    return tuple(parts)


def render_path_template(template: PathTemplate, get_value: Callable[[PathToken], str]) -> str:
    """A token with an empty value is omitted together with its `prefix` and `suffix`."""

    def render_token(token: PathToken) -> str:
        value = get_value(token)
        return value and token.prefix + value + token.suffix

    return "".join(part if isinstance(part, str) else render_token(part) for part in template)


def get_tokens(template: PathTemplate) -> list[PathToken]:
    return [part for part in template if isinstance(part, PathToken)]


def _parse_token(match: re.Match[str]) -> PathToken:
    name, *token_fields = match[1].split(":", 3)
    if name not in DESCRIPTION_BY_PATH_TOKEN:
        start = match.start(1)
        raise PathTemplateError(
            f"Unknown token `{name}`.", *((start, start + len(name)) if name else match.span()), name
        )
    argument = token_fields.pop(0) if len(token_fields) % 2 else None
    if argument is not None and name == "pipeline_hash":
        if argument != "full" and not _is_integer_in_range(argument, 1, MAX_PIPELINE_HASH_LENGTH):
            raise PathTemplateError(
                f"The hash length must be `full`, or from 1 to {MAX_PIPELINE_HASH_LENGTH}.", *match.span()
            )
    elif argument is not None and name != "source_name":
        raise PathTemplateError(
            f"`{name}` takes no argument. Write `{{{name}}}` or `{{{name}:before:after}}`.", *match.span()
        )
    prefix, suffix = token_fields or ("", "")
    return PathToken(name, argument or "", prefix, suffix, *match.span())


def get_stem_and_extension(name: str) -> tuple[str, str]:
    """Return the `{stem}` and `{ext}` of a split. A compressed file keeps both extensions, as in `csv.gz`."""
    path = PurePath(name)
    if path.suffix.lower() == ".gz" and (inner_suffix := PurePath(path.stem).suffix):
        return path.stem.removesuffix(inner_suffix), inner_suffix[1:] + path.suffix
    return path.stem, path.suffix[1:] or "dat"


def find_token_ranges(text: str) -> list[tuple[int, int]]:
    """Return the offsets of each valid token name in braces, in text that need not be a valid template."""
    matches = _PATH_PART_PATTERN.finditer(text)
    return [match.span() for match in matches if (match[1] or "").partition(":")[0] in DESCRIPTION_BY_PATH_TOKEN]


def render_split_file_name(naming_template: str, stem: str, extension: str, sequence_number: int) -> str:
    """Return the name of the split file numbered `sequence_number`. `extension` has no dot."""
    sequence_matches: list[re.Match[str]] = []

    def render_token(match: re.Match[str]) -> str:
        name, _, width = (match[1] or "").partition(":")
        if match[1] in ("stem", "ext"):
            return stem if name == "stem" else extension
        if name != "seq" or not _is_integer_in_range(width, 1, MAX_SEQUENCE_WIDTH):
            valid_tokens = f"`{{stem}}`, `{{ext}}` and `{{seq:WIDTH}}`, with a width from 1 to {MAX_SEQUENCE_WIDTH}"
            raise PathTemplateError(f"The tokens of `naming` are {valid_tokens}.", *match.span())
        sequence_matches.append(match)
        return str(sequence_number).zfill(int(width))

    name = _NAMING_PART_PATTERN.sub(render_token, naming_template)
    if len(sequence_matches) != 1:
        error_range = sequence_matches[1].span() if sequence_matches else (0, len(naming_template))
        raise PathTemplateError(
            "`naming` needs exactly one `{seq:WIDTH}`, as in `{stem}_{seq:04}.{ext}`.", *error_range
        )
    return name


def _is_integer_in_range(digits: str, minimum: int, maximum: int) -> bool:
    return bool(re.fullmatch(r"[0-9]{1,9}", digits)) and minimum <= int(digits) <= maximum


def has_per_input_file_token(path: str) -> bool:
    """Whether a sink with this path writes one output for each input file."""
    return any(
        (match[1] or "").partition(":")[0] in PER_INPUT_FILE_TOKENS for match in _PATH_PART_PATTERN.finditer(path)
    )
