"""Arrays and maps: indexing, construction, and the methods without a closure."""

import re
from collections.abc import Sequence
from functools import lru_cache, reduce
from itertools import combinations
from operator import or_

import polars as pl

from clinker_engine.cxl.differences import NON_INT_COUNT_ARGUMENT
from clinker_engine.cxl.types import CONTAINER_KINDS, Kind
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import estimate_column_size
from clinker_engine.runtime.cxl.dispatch import (
    ARRAY_PARAMETER,
    COUNT_PARAMETER,
    INT_PARAMETER,
    MAP_PARAMETER,
    STRING_PARAMETER,
    CallSite,
    apply_per_row,
    general_kernel,
    iter_python_rows,
    kernel,
    select_kind,
)
from clinker_engine.runtime.errors import EvaluationError
from clinker_engine.runtime.values import Value, broadcast, flatten, flatten_entries, make_arrays, make_maps
from clinker_engine.runtime.values.containers import (
    count_items_by_row,
    count_true_by_row,
    find_first_true_index_by_row,
    get_indexes_within_array,
    get_item_counts,
    get_item_row_indexes,
)
from clinker_engine.runtime.values.decimals import get_bounds
from clinker_engine.runtime.values.layout import MAX_NESTING_DEPTH, get_nesting_depth, unwrap_single_kind
from clinker_engine.runtime.values.masks import gather_rows, get_common_length, make_row_indexes, set_null_unless
from clinker_engine.runtime.values.mixed_kinds import interleave_columns
from clinker_engine.runtime.values.text import join_array_items

_PATH_SEGMENT = re.compile(r"([^.\[]*)((?:\[\+?[0-9]{1,19}\])*)")
_PLACEHOLDER_KEY = values.make_constant("")
"""Replaces the path of an inactive row, which could exceed `MAX_NESTING_DEPTH`."""

KeyPath = Sequence[str | int]


@general_kernel("[]")
def _apply_subscript(site: CallSite, receiver: pl.Series, key: pl.Series) -> pl.Series:
    receiver_by_kind = values.split_by_kind(receiver)
    key_by_kind = values.split_by_kind(key)
    if len(receiver) == 1 < len(key):
        site.scope.check_result_size(sum(map(_estimate_largest_item_size, receiver_by_kind.values())) * len(key))
    result = values.make_nulls(1)
    if Kind.ARRAY in receiver_by_kind and Kind.INT in key_by_kind:
        result = _get_array_item(receiver_by_kind[Kind.ARRAY], key_by_kind[Kind.INT])
    if Kind.MAP in receiver_by_kind and Kind.STRING in key_by_kind:
        result = values.coalesce(_get_map_value(receiver_by_kind[Kind.MAP], key_by_kind[Kind.STRING]), result)
    return unwrap_single_kind(result)


def _estimate_largest_item_size(container: pl.Series) -> float:
    """The size in bytes of the largest array or map inside one array or map."""
    if (kind := values.get_kind(container)) not in CONTAINER_KINDS:
        return 0
    items = flatten(container) if kind is Kind.ARRAY else flatten_entries(container)[1]
    nested_containers = (
        kind_column for kind, kind_column in values.split_by_kind(items).items() if kind in CONTAINER_KINDS
    )
    return sum(
        estimate_column_size(kind_column)
        * get_bounds(get_item_counts(kind_column))[1]
        / max(int(get_item_counts(kind_column).sum()), 1)
        for kind_column in nested_containers
    )


def _get_array_item(arrays: pl.Series, index: pl.Series) -> pl.Series:
    item_counts = get_item_counts(arrays)
    return flatten(arrays).gather(
        item_counts.cum_sum() - item_counts + set_null_unless(index, (index >= 0) & (index < item_counts))
    )


def _get_map_value(maps: pl.Series, key: pl.Series) -> pl.Series:
    (keys, map_values), item_counts = flatten_entries(maps), get_item_counts(maps)
    if len(maps) == 1 and len(key) > 1:
        return map_values.gather(
            key.replace_strict(keys, make_row_indexes(len(keys)), default=None, return_dtype=pl.UInt32)
        )
    is_match = values.is_true(keys == _broadcast_to_items(key, item_counts))
    return (
        map_values.filter(is_match)
        if is_match.sum() == len(maps)
        else map_values.gather(find_first_true_index_by_row(is_match, item_counts))
    )


def _broadcast_to_items(column: pl.Series, item_counts: pl.Series) -> pl.Series:
    return column if len(column) == 1 else gather_rows(column, get_item_row_indexes(item_counts))


def check_nesting_depth(site: CallSite, item: pl.Series, added_depth: int = 1) -> None:
    """Raise `EvaluationError` if nesting `item` by `added_depth` more levels exceeds `MAX_NESTING_DEPTH`."""
    if get_nesting_depth(item.dtype) + added_depth > MAX_NESTING_DEPTH:
        raise EvaluationError(f"This value is nested too deeply. The limit is {MAX_NESTING_DEPTH}.", site.span)


def build_array(items: Sequence[pl.Series]) -> pl.Series:
    length = get_common_length(*items)
    return make_arrays(interleave_columns(items, length), broadcast(values.make_constant(len(items)), length))


def build_map(site: CallSite, keys: Sequence[pl.Series], map_values: Sequence[pl.Series]) -> pl.Series:
    """Null for a row with a null or duplicate key, even an inactive one, since kernels rely on unique keys."""
    keys = [site.expect_kind(key, Kind.STRING, "A map key must be a string, not {0}.", nullable=False) for key in keys]
    unescaped_keys = [_unescape_key(site, key) for key in keys]
    constant_keys = [key.item() for key in unescaped_keys if len(key) == 1]
    are_constants_unique = len(set(constant_keys)) == len(constant_keys)
    invalid_row_masks = [key.is_null() for key in keys if key.has_nulls()]
    for previous_key, key in combinations(unescaped_keys, 2):
        if are_constants_unique and len(previous_key) == len(key) == 1:
            continue
        if (is_duplicate := key == previous_key).any():
            site.fail(is_duplicate, "The map has the key {0} twice.", key)
            invalid_row_masks.append(is_duplicate)
    length = get_common_length(*keys, *map_values)
    maps = make_maps(
        interleave_columns(keys, length).cast(pl.String),
        interleave_columns(map_values, length),
        broadcast(values.make_constant(len(keys)), length),
    )
    return set_null_unless(maps, ~reduce(or_, invalid_row_masks)) if invalid_row_masks else maps


def _unescape_key(site: CallSite, key: pl.Series) -> pl.Series:
    is_escaped = key.str.starts_with("\\")
    if not is_escaped.any():
        return key
    message = "The leading backslash of the key {0} must come before `@`, `#text` or a backslash."
    site.fail(is_escaped & ~key.str.contains(r"^\\(@|#text$|\\)"), message, key)
    return key.str.strip_prefix("\\")


kernel("length", ARRAY_PARAMETER)(get_item_counts)
kernel("join", ARRAY_PARAMETER, STRING_PARAMETER)(join_array_items)
kernel("keys", MAP_PARAMETER)(lambda maps: make_arrays(flatten_entries(maps)[0], get_item_counts(maps)))
kernel("values", MAP_PARAMETER)(lambda maps: make_arrays(flatten_entries(maps)[1], get_item_counts(maps)))


@kernel("merge", MAP_PARAMETER, MAP_PARAMETER)
def _merge_maps(base_maps: pl.Series, override_maps: pl.Series) -> pl.Series:
    """Each key has the position of its first occurrence, and the value of its last."""
    row_count = get_common_length(base_maps, override_maps)
    maps = values.concat([broadcast(base_maps, row_count), broadcast(override_maps, row_count)])
    keys, map_values = flatten_entries(maps)
    entries = pl.DataFrame({"row": get_item_row_indexes(get_item_counts(maps)) % row_count, "key": keys})
    ordered_entries = entries.with_row_index().sort("row", maintain_order=True)
    row_indexes, merged_keys, value_indexes = ordered_entries.group_by("row", "key", maintain_order=True).last()
    merged_maps = make_maps(merged_keys, map_values.gather(value_indexes), count_items_by_row(row_indexes, row_count))
    return set_null_unless(merged_maps, base_maps.is_not_null() & override_maps.is_not_null())


def filter_items(containers: pl.Series, mask: pl.Series) -> pl.Series:
    """Keep only the items of each array or map for which `mask`, over the flattened items, is true."""
    return make_arrays(flatten(containers).filter(mask), count_true_by_row(mask, get_item_counts(containers)))


@kernel("remove", ARRAY_PARAMETER, COUNT_PARAMETER, difference=NON_INT_COUNT_ARGUMENT)
@kernel("remove", ARRAY_PARAMETER, INT_PARAMETER)
def _remove_array_item(arrays: pl.Series, index: pl.Series) -> pl.Series:
    item_counts = get_item_counts(arrays)
    return set_null_unless(
        filter_items(arrays, get_indexes_within_array(item_counts).ne_missing(_broadcast_to_items(index, item_counts))),
        index.is_not_null(),
    )


@kernel("remove_field", MAP_PARAMETER, STRING_PARAMETER)
def _remove_field(maps: pl.Series, key: pl.Series) -> pl.Series:
    return set_null_unless(
        filter_items(maps, flatten_entries(maps)[0].ne_missing(_broadcast_to_items(key, get_item_counts(maps)))),
        key.is_not_null(),
    )


@lru_cache(maxsize=256)
def _parse_key_path(path_text: str) -> KeyPath | None:
    path: list[str | int] = []
    for segment in path_text.split("."):
        if not (match := _PATH_SEGMENT.fullmatch(segment)):
            return None
        path += [match[1], *map(int, re.findall("[0-9]+", match[2]))]
    return path


def _are_plain_keys(paths: pl.Series) -> bool:
    """Whether each path is one key, so that no row needs `_set_or_delete_at_path`."""
    return not paths.has_nulls() and not paths.str.contains(r"[.\[]").any()


def _set_or_delete_at_path(container: Value, path: KeyPath, new_values: Sequence[Value]) -> bool:
    """Store the single value of `new_values` at `path`, or delete the entry if it is empty. Return whether `path`
    resolves.
    """
    path_segment, remaining_path = path[0], path[1:]
    if isinstance(container, dict) and isinstance(path_segment, str):
        if remaining_path:
            return _set_or_delete_at_path(
                container.setdefault(path_segment, {}) if new_values else container.get(path_segment),
                remaining_path,
                new_values,
            )
        if new_values:
            container[path_segment] = new_values[0]
        else:
            container.pop(path_segment, None)
        return True
    if isinstance(container, list) and isinstance(path_segment, int) and path_segment < len(container):
        if remaining_path:
            return _set_or_delete_at_path(container[path_segment], remaining_path, new_values)
        container[path_segment : path_segment + 1] = new_values
        return True
    return False


@general_kernel("set")
def _set_at_path(site: CallSite, maps: pl.Series, path: pl.Series, new_values: pl.Series) -> pl.Series:
    maps, path = site.expect_operand_kind(maps, Kind.MAP, "`set` needs a map, not {0}."), select_kind(path, Kind.STRING)
    if len(path) > 1:
        path = values.choose(site.scope.active_row_mask, path, _PLACEHOLDER_KEY)
    check_nesting_depth(site, new_values, get_bounds(path.str.count_matches(r"[.\[]"))[1] + 1)
    if _are_plain_keys(path):
        entry_count = get_common_length(path, new_values)
        item_counts = broadcast(values.make_constant(1), entry_count)
        return _merge_maps(maps, make_maps(broadcast(path, entry_count), new_values, item_counts))
    return values.from_python(
        [
            map_value
            if isinstance(path_text, str)
            and (path_segments := _parse_key_path(path_text))
            and _set_or_delete_at_path(map_value, path_segments, [value])
            else None
            for map_value, path_text, value in iter_python_rows(maps, path, new_values)
        ]
    )


@kernel("unset", MAP_PARAMETER, STRING_PARAMETER)
def _unset(maps: pl.Series, paths: pl.Series) -> pl.Series:
    return _remove_field(maps, paths) if _are_plain_keys(paths) else _unset_at_path(maps, paths)


@apply_per_row
def _unset_at_path(map_value: Value, path_text: str) -> Value:
    if path_segments := _parse_key_path(path_text):
        _set_or_delete_at_path(map_value, path_segments, [])
    return map_value
