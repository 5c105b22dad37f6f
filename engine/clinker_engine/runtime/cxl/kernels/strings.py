"""The methods of strings. Polars uses Rust's strings and regular expressions, as upstream does."""

from collections.abc import Callable
from functools import reduce

import polars as pl

from clinker_engine.cxl.types import Kind
from clinker_engine.cxl.value_differences import RESULT_OUT_OF_RANGE
from clinker_engine.runtime import values
from clinker_engine.runtime.cxl.dispatch import (
    COUNT_PARAMETER,
    STRING_PARAMETER,
    CallSite,
    apply_per_distinct_arguments,
    apply_per_row,
    declare_argument_defaults,
    general_kernel,
    get_all_non_null_mask,
    kernel,
    select_kind,
)
from clinker_engine.runtime.cxl.scope import RowScope
from clinker_engine.runtime.values.decimals import get_bounds
from clinker_engine.runtime.values.masks import get_common_length, set_null_unless
from clinker_engine.runtime.values.numbers import as_float

_MAX_STRING_BYTES = 10 * 2**20
_MAX_CHARACTER_BYTES = 4
_TOO_LONG_MESSAGE = "The resulting string would exceed the limit of 10 MiB."
_INVALID_PATTERN_MESSAGE = "{1} is not a valid regular expression."
_EMPTY_STRING_CONSTANT, _WHOLE_MATCH_GROUP_INDEX = values.make_constant(""), values.make_constant(0)

kernel("upper", STRING_PARAMETER)(lambda text: text.str.to_uppercase())
kernel("lower", STRING_PARAMETER)(lambda text: text.str.to_lowercase())
kernel("trim", STRING_PARAMETER)(lambda text: text.str.strip_chars())
kernel("trim_start", STRING_PARAMETER)(lambda text: text.str.strip_chars_start())
kernel("trim_end", STRING_PARAMETER)(lambda text: text.str.strip_chars_end())
kernel("length", STRING_PARAMETER)(lambda text: text.str.len_chars().cast(pl.Int64))
kernel("starts_with", STRING_PARAMETER, STRING_PARAMETER)(lambda text, prefix: text.str.starts_with(prefix))
kernel("ends_with", STRING_PARAMETER, STRING_PARAMETER)(lambda text, suffix: text.str.ends_with(suffix))
kernel("left", STRING_PARAMETER, COUNT_PARAMETER)(lambda text, count: text.str.head(set_null_unless(count, count >= 0)))
kernel("right", STRING_PARAMETER, COUNT_PARAMETER)(
    lambda text, count: text.str.tail(set_null_unless(count, count >= 0))
)


def _with_constant_fast_path(
    fast_path: Callable[..., pl.Series], per_row_fallback: Callable[..., object]
) -> Callable[..., pl.Series]:
    """Use `fast_path` if all arguments are constants and the search string is not empty, else `per_row_fallback`."""

    def run_kernel(text: pl.Series, *arguments: pl.Series) -> pl.Series:
        if all(len(argument) == 1 and not argument.has_nulls() for argument in arguments) and arguments[0].item():
            return fast_path(text, *(argument.item() for argument in arguments))
        return apply_per_row(per_row_fallback)(text, *arguments)

    return run_kernel


kernel("contains", STRING_PARAMETER, STRING_PARAMETER)(lambda text, part: text.str.contains(part, literal=True))
_replace_all = _with_constant_fast_path(
    lambda text, search_text, replacement: text.str.replace_all(search_text, replacement, literal=True), str.replace
)


@kernel("replace", STRING_PARAMETER, STRING_PARAMETER, STRING_PARAMETER, error_message=_TOO_LONG_MESSAGE)
def _replace(text: pl.Series, search_text: pl.Series, replacement: pl.Series) -> pl.Series:
    """The size of a result is computed before it is built, unless the longest arguments cannot reach the limit."""
    byte_counts, replacement_byte_counts = text.str.len_bytes(), replacement.str.len_bytes()
    if (get_bounds(byte_counts)[1] + 1) * (get_bounds(replacement_byte_counts)[1] + 1) > _MAX_STRING_BYTES:
        growth_bytes_per_match = (replacement_byte_counts.cast(pl.Int64) - search_text.str.len_bytes()).clip(0)
        text = set_null_unless(
            text,
            byte_counts + growth_bytes_per_match * apply_per_row(str.count)(text, search_text).cast(pl.Int64)
            <= _MAX_STRING_BYTES,
        )
    return _replace_all(text, search_text, replacement)


kernel("split", STRING_PARAMETER, STRING_PARAMETER)(
    _with_constant_fast_path(
        lambda text, separator: text.str.split(separator),
        lambda text, separator: text.split(separator) if separator else ["", *text, ""],
    )
)


@kernel("reverse", STRING_PARAMETER)
def _reverse(text: pl.Series) -> pl.Series:
    """Polars reverses whole graphemes, which differs only outside ASCII and for CRLF."""
    if text.str.contains(r"[^\x00-\x0c\x0e-\x7f]").any():
        return apply_per_row(lambda string: string[::-1])(text)
    return text.str.reverse()


declare_argument_defaults("substring", 0, -1)


@kernel("substring", STRING_PARAMETER, COUNT_PARAMETER, COUNT_PARAMETER)
def _substring(text: pl.Series, start: pl.Series, length: pl.Series) -> pl.Series:
    return text.str.slice(start.clip(0), set_null_unless(length, length >= 0))


@general_kernel("concat")
def _concat(site: CallSite, text: pl.Series, *other_arguments: pl.Series) -> pl.Series:
    texts = (values.coalesce(values.to_text(argument), _EMPTY_STRING_CONSTANT) for argument in other_arguments)
    return reduce(lambda left, right: site.apply("+", left, right), texts, text)


def _dispatch_with_non_negative_count(
    site: CallSite, method_name: str, text: pl.Series, count: pl.Series, *other_arguments: pl.Series
) -> pl.Series:
    """Dispatch with null for a negative `count`, so that the null result does not count as a failure."""
    is_negative = values.is_true(site.apply("<=", count, values.make_constant(-1)).cast(pl.Boolean))
    count = set_null_unless(count, ~is_negative)
    _check_repeat_or_pad_size(site.scope, method_name, text, count)
    return site.dispatch_overloads(method_name, text, count, *other_arguments)


def _check_repeat_or_pad_size(scope: RowScope, method_name: str, text: pl.Series, count: pl.Series) -> None:
    """Raise `BatchTooLargeError` if the results of `repeat` or a pad would be too large together."""
    for kind, counts in values.split_by_kind(count).items():
        if kind in COUNT_PARAMETER:
            byte_counts = as_float(counts) * (
                select_kind(text, Kind.STRING).str.len_bytes() if method_name == "repeat" else 1
            )
            if method_name != "repeat":
                byte_counts = values.broadcast(byte_counts, get_common_length(text, byte_counts))
            scope.check_result_size(float(byte_counts.filter(byte_counts <= _MAX_STRING_BYTES).sum()))


@general_kernel("repeat")
def _repeat(site: CallSite, text: pl.Series, count: pl.Series) -> pl.Series:
    return _dispatch_with_non_negative_count(site, "repeat", text, count)


@kernel("repeat", STRING_PARAMETER, COUNT_PARAMETER, error_message=_TOO_LONG_MESSAGE)
def _repeat_strings(text: pl.Series, count: pl.Series) -> pl.Series:
    return apply_per_row(str.__mul__)(
        set_null_unless(text, text.str.len_bytes().cast(pl.Float64) * count <= _MAX_STRING_BYTES), count
    )


def _register_padding(method_name: str, pad_text: Callable[[pl.Series, pl.Series, str], pl.Series]) -> None:
    @general_kernel(method_name)
    def dispatch_padding(
        site: CallSite, text: pl.Series, width: pl.Series, filler: pl.Series = _EMPTY_STRING_CONSTANT
    ) -> pl.Series:
        return _dispatch_with_non_negative_count(
            site, method_name, text, width, values.coalesce(filler, _EMPTY_STRING_CONSTANT)
        )

    @kernel(method_name, STRING_PARAMETER, COUNT_PARAMETER, STRING_PARAMETER, error_message=_TOO_LONG_MESSAGE)
    def pad_strings(text: pl.Series, width: pl.Series, filler: pl.Series) -> pl.Series:
        character = (filler + " ").str.head(1)
        if get_bounds(width)[1] * _MAX_CHARACTER_BYTES + get_bounds(text.str.len_bytes())[1] > _MAX_STRING_BYTES:
            padding_bytes = (width - text.str.len_chars()) * character.str.len_bytes()
            width = set_null_unless(
                width, (padding_bytes <= 0) | (padding_bytes + text.str.len_bytes() <= _MAX_STRING_BYTES)
            )
        return apply_per_distinct_arguments(pad_text)(text, width, character)


_register_padding("pad_left", lambda text, width, character: text.str.pad_start(width, character))
_register_padding("pad_right", lambda text, width, character: text.str.pad_end(width, character))


def _match_regex(text: pl.Series, pattern: pl.Series) -> pl.Series:
    """Null where `pattern` is invalid."""
    if len(pattern) == 1:
        return (
            text.str.contains(pattern.item(), strict=False)
            if pattern.count()
            else values.make_nulls(len(text), Kind.BOOL)
        )
    return _apply_in_pattern_order(
        lambda text, pattern: text.str.contains(pl.lit(pattern), strict=False), text, pattern
    )


def _apply_in_pattern_order(
    apply_patterns: Callable[[pl.Series, pl.Series], pl.Series], text: pl.Series, pattern: pl.Series
) -> pl.Series:
    """Polars caches only recent patterns, so `apply_patterns` gets the rows sorted by pattern."""
    sorted_indexes = pattern.arg_sort()
    sorted_text = values.broadcast(text, len(pattern)).gather(sorted_indexes)
    return apply_patterns(sorted_text, pattern.gather(sorted_indexes)).gather(sorted_indexes.arg_sort())


for _method_name in ("matches", "find"):
    kernel(
        _method_name,
        STRING_PARAMETER,
        STRING_PARAMETER,
        error_message=_INVALID_PATTERN_MESSAGE,
        failure_difference=RESULT_OUT_OF_RANGE,
    )(_match_regex)


@general_kernel("capture")
def _capture(site: CallSite, text: pl.Series, pattern: pl.Series, *optional_group_index: pl.Series) -> pl.Series:
    is_invalid = _match_regex(_EMPTY_STRING_CONSTANT, select_kind(pattern, Kind.STRING)).is_null()
    site.fail(is_invalid & get_all_non_null_mask([text, pattern]), _INVALID_PATTERN_MESSAGE, text, pattern)
    return site.dispatch_overloads(
        "capture",
        text,
        pattern,
        values.coalesce(optional_group_index[0], _WHOLE_MATCH_GROUP_INDEX)
        if optional_group_index
        else _WHOLE_MATCH_GROUP_INDEX,
    )


@kernel("capture", STRING_PARAMETER, STRING_PARAMETER, COUNT_PARAMETER)
def _extract_group(text: pl.Series, pattern: pl.Series, group_index: pl.Series) -> pl.Series:
    """`extract` raises for an invalid pattern, so each invalid pattern is replaced with null."""
    if len(pattern) == 1 or len(group_index) > 1 or group_index.has_nulls():
        return apply_per_distinct_arguments(_extract_with_constants)(text, pattern, group_index)
    valid_pattern = set_null_unless(pattern, _match_regex(_EMPTY_STRING_CONSTANT, pattern).is_not_null())
    return _apply_in_pattern_order(
        lambda text, pattern: text.str.extract(pattern, max(group_index.item(), 0)), text, valid_pattern
    )


def _extract_with_constants(text: pl.Series, pattern: str, group_index: int) -> pl.Series:
    if _EMPTY_STRING_CONSTANT.str.contains(pattern, strict=False).has_nulls():
        return values.make_nulls(len(text))
    return text.str.extract(pattern, max(group_index, 0))
