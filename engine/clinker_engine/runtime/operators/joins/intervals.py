"""Finds, for each driver row, the interval of lookup rows that contains its matches."""

from collections.abc import Iterator, Sequence

import polars as pl

from clinker_engine.runtime.values.decimals import get_bounds

MAX_PAIRS_PER_CHUNK = 131_072
"""The maximum number of pairs built at once, unless one driver row has more."""
BLOCK_FAN_OUT = 8


class IntervalIndex:
    """The lookup rows in one order, ascending by group, with score maxima for skipping rows that cannot match.

    Each range condition is reduced to `score >= threshold`, with a score for each lookup row and a threshold for each
    driver row, both from 0 to the row count. A probe frame has the columns `left` (the driver row), `group` and
    `threshold N`.
    """

    def __init__(self, sorted_indexes: pl.Series, group_ids: pl.Series, scores: Sequence[pl.Series]) -> None:
        self._sorted_indexes = sorted_indexes
        self._scores = [score.gather(sorted_indexes) for score in scores]
        self._group_stride = len(sorted_indexes) + 1
        group_ids = group_ids.gather(sorted_indexes)
        self._group_sizes = group_ids.rle().struct.field("len").cast(pl.Int64)
        self._group_ends = self._group_sizes.cum_sum()
        # With the group id in the high digits, one running maximum over all rows restarts in each group.
        group_offsets = group_ids * self._group_stride
        self._prefix_maxima = [(group_offsets + score).cum_max() for score in self._scores]
        self._negated_suffix_maxima = [(group_offsets - score).cum_min(reverse=True) for score in self._scores]
        self._maxima_by_block_size: dict[int, list[pl.Series]] = {1: self._scores}

    def find_intervals(self, probes: pl.DataFrame) -> pl.DataFrame:
        """The probes that may match, each with the `start` and `end` outside which some condition always fails."""
        group_ids = probes["group"]
        ends = [self._group_ends.gather(group_ids)]
        starts = [ends[0] - self._group_sizes.gather(group_ids)]
        for index, (prefix_maxima, negated_suffix_maxima) in enumerate(
            zip(self._prefix_maxima, self._negated_suffix_maxima, strict=True)
        ):
            group_offsets, threshold = group_ids * self._group_stride, probes[f"threshold {index}"]
            starts.append(prefix_maxima.search_sorted(group_offsets + threshold, "left").cast(pl.Int64))
            ends.append(negated_suffix_maxima.search_sorted(group_offsets - threshold, "right").cast(pl.Int64))
        bounded_probes = probes.with_columns(start=pl.max_horizontal(starts), end=pl.min_horizontal(ends))
        return bounded_probes.filter(bounded_probes["start"] < bounded_probes["end"])

    def iter_pairs(self, intervals: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """Each `left` with each `right` in its interval that satisfies the range conditions, ascending by `left`."""
        max_interval_length = get_bounds(intervals["end"] - intervals["start"])[1]
        block_size = 1
        while self._scores and block_size * BLOCK_FAN_OUT < max_interval_length:
            block_size *= BLOCK_FAN_OUT
        for blocks in _expand_intervals_to_blocks(intervals, block_size):
            candidate_blocks = self._keep_candidate_blocks(blocks, block_size)
            if block_size == 1:
                yield pl.DataFrame(
                    {"left": candidate_blocks["left"], "right": self._sorted_indexes.gather(candidate_blocks["block"])}
                )
                continue
            block_start = pl.col("block") * block_size
            yield from self.iter_pairs(
                candidate_blocks.with_columns(
                    start=pl.max_horizontal("start", block_start),
                    end=pl.min_horizontal("end", block_start + block_size),
                )
            )

    def _keep_candidate_blocks(self, blocks: pl.DataFrame, block_size: int) -> pl.DataFrame:
        if block_size not in self._maxima_by_block_size:
            block_index = pl.int_range(pl.len()) // block_size
            score_frame = pl.DataFrame({str(index): score for index, score in enumerate(self._scores)})
            self._maxima_by_block_size[block_size] = (
                score_frame.group_by(block=block_index, maintain_order=True).max().get_columns()[1:]
            )
        for index, block_maxima in enumerate(self._maxima_by_block_size[block_size]):
            blocks = blocks.filter(block_maxima.gather(blocks["block"]) >= blocks[f"threshold {index}"])
        return blocks


def _expand_intervals_to_blocks(intervals: pl.DataFrame, block_size: int) -> Iterator[pl.DataFrame]:
    """A row for each aligned `block` of this size that an interval touches, in frames of bounded height."""
    first_block, last_block = intervals["start"] // block_size, (intervals["end"] - 1) // block_size
    if (first_block == last_block).all():
        yield intervals.with_columns(block=first_block)
        return
    block_ranges = intervals.with_columns(
        block=first_block, last=last_block, chunk_id=(last_block - first_block + 1).cum_sum() // MAX_PAIRS_PER_CHUNK
    )
    for chunk in block_ranges.partition_by("chunk_id", include_key=False):
        yield chunk.with_columns(block=pl.int_ranges("block", pl.col("last") + 1)).drop("last").explode("block")
