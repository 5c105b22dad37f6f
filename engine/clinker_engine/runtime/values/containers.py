"""Flattens arrays and maps into columns of items, and rebuilds them."""

import polars as pl

from clinker_engine.runtime.values.masks import broadcast, make_row_indexes, set_null_unless


def get_item_counts(containers: pl.Series) -> pl.Series:
    """Return the item count of each array or map, or null for a null."""
    return containers.list.len().cast(pl.Int64)


def flatten(arrays: pl.Series) -> pl.Series:
    """The items of all arrays, one array after another. A null or empty array adds none."""
    return arrays.explode(empty_as_null=False, keep_nulls=False)


def flatten_entries(maps: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The keys and the values of all maps, one map after another."""
    keys, values = flatten(maps).struct.unnest()
    return keys, values


def get_item_row_indexes(item_counts: pl.Series) -> pl.Series:
    """Return the row index of each flattened item, given the item count of each row."""
    return flatten(pl.select(pl.lit(make_row_indexes(len(item_counts))).repeat_by(item_counts)).to_series())


def count_items_by_row(item_row_indexes: pl.Series, row_count: int) -> pl.Series:
    """The inverse of `get_item_row_indexes`."""
    row_indexes = make_row_indexes(row_count).cast(item_row_indexes.dtype)
    end_indexes = item_row_indexes.search_sorted(row_indexes, side="right").cast(pl.Int64)
    return end_indexes - end_indexes.shift(fill_value=0)


def get_indexes_within_array(item_counts: pl.Series) -> pl.Series:
    """Return the zero-based index of each flattened item within its array."""
    return flatten(pl.int_ranges(0, item_counts, eager=True))


def make_arrays(items: pl.Series, item_counts: pl.Series) -> pl.Series:
    """The inverse of `flatten`: each row takes as many items as its `item_counts` entry, or is null if that is."""
    item_row_indexes = get_item_row_indexes(item_counts).set_sorted()
    frame = pl.DataFrame({"row": item_row_indexes, "item": broadcast(items, len(item_row_indexes))})
    arrays = frame.lazy().group_by("row", maintain_order=True).agg("item").collect(engine="in-memory")["item"]
    if len(arrays) == len(item_counts):
        return arrays
    # Rows without items gather the empty array that is prepended at index 0.
    has_items = (item_counts > 0).cast(pl.UInt32)
    return pl.Series([[]], dtype=arrays.dtype).append(arrays).rechunk().gather(has_items.cum_sum() * has_items)


def make_maps(keys: pl.Series, values: pl.Series, item_counts: pl.Series) -> pl.Series:
    """The inverse of `flatten_entries`. The keys of each map must be unique."""
    return make_arrays(pl.DataFrame({"key": keys, "value": broadcast(values, len(keys))}).to_struct(), item_counts)


def count_true_by_row(mask: pl.Series, item_counts: pl.Series) -> pl.Series:
    """Count, for each row, the flattened items for which `mask` is true."""
    return sum_by_row(mask.cast(pl.Int64), item_counts)


def sum_by_row(numbers: pl.Series, item_counts: pl.Series) -> pl.Series:
    """The sum over each row's flattened items, which are integers and not null."""
    running_totals = pl.Series([0], dtype=numbers.dtype).append(numbers.cum_sum())
    end_indexes = item_counts.cum_sum()
    return running_totals.gather(end_indexes) - running_totals.gather(end_indexes - item_counts)


def find_first_true_index_by_row(mask: pl.Series, item_counts: pl.Series) -> pl.Series:
    """Return, for each row, the flattened index of its first item for which `mask` is true, or null."""
    match_counts = count_true_by_row(mask, item_counts)
    return mask.arg_true().gather(set_null_unless(match_counts.cum_sum() - match_counts, match_counts > 0))
