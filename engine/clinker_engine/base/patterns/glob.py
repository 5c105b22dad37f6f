"""Glob patterns for `/`-separated paths: `*`, `?`, `[a-z]`, `[!a-z]` and `**`."""

import re
from functools import lru_cache

_GLOB_TOKEN_PATTERN = re.compile(r"\*+/*|\?|\[!?\]?[^\]]*\]|\[|[^*?\[]+")
_SLASHES_PATTERN = re.compile("/+")
"""`${DIRECTORY}/*.csv` has two slashes if the value ends in one. They separate segments as one does."""
_WILDCARD_PATTERN = re.compile(r"[*?\[]")


class GlobError(Exception):
    def __init__(self, message: str, start: int, end: int) -> None:
        super().__init__(message)
        self.start, self.end = start, end


@lru_cache(maxsize=256)
def compile_glob(glob: str) -> re.Pattern[str]:
    """A regex for `fullmatch`. It is case-sensitive and matches hidden files, and only `**` matches subdirectories."""
    return re.compile("".join(map(_translate_token, _GLOB_TOKEN_PATTERN.finditer(glob))), re.DOTALL)


def get_base_directory(glob: str) -> str:
    """The directory before the first wildcard, which contains all matches. It may be empty."""
    return _WILDCARD_PATTERN.split(glob, maxsplit=1)[0].rpartition("/")[0] or "/" * glob.startswith("/")


def _translate_token(match: re.Match[str]) -> str:
    token = _SLASHES_PATTERN.sub("/", match[0])
    if token.startswith("**"):
        is_whole_segment = match.string[: match.start()][-1:] in ("", "/") and (
            token == "**/" or match.end() == len(match.string)
        )
        if not is_whole_segment or token.startswith("***"):
            raise GlobError("`**` must be a whole path segment, as in `data/**/*.csv`.", *match.span())
        return "(?:[^/]*/)*" if token == "**/" else ".*"
    if token in ("[", "[]", "[!]"):
        raise GlobError("This `[` has no closing `]`. For a literal `[`, write `[[]`.", *match.span())
    if token.startswith("["):
        return _translate_character_class(token[1:-1])
    return {"*": "[^/]*", "*/": "[^/]*/+", "?": "[^/]"}.get(token) or re.escape(token).replace("/", "/+")


def _translate_character_class(body: str) -> str:
    ranges = re.findall(r"(.)(?:-(.))?", body.removeprefix("!"), re.DOTALL)
    members = "".join(f"{re.escape(low)}-{re.escape(high or low)}" for low, high in ranges if low <= (high or low))
    if body.startswith("!"):
        return f"[^/{members}]"
    return f"(?!/)[{members}]" if members else "(?!)"
