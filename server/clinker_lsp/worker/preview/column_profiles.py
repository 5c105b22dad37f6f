"""The profile of a previewed column: nulls, distinct values, extremes and a histogram."""

from collections.abc import Mapping

import polars as pl

from clinker_engine.cxl.types import Kind
from clinker_engine.runtime import values
from clinker_engine.runtime.data_diagnostics import truncate_value
from clinker_engine.runtime.preview_cache import is_identical_column
from clinker_lsp.features.preview.results import ColumnProfile, HistogramBin

MAX_HISTOGRAM_BINS = 8
_NUMBER_KINDS = {Kind.INT, Kind.FLOAT, Kind.DECIMAL}


class ProfileCache:
    """Retains the profiles of one table, since an edit changes few of its columns."""

    def __init__(self) -> None:
        self._column_and_profile_by_name: dict[str, tuple[pl.Series, ColumnProfile]] = {}

    def get_profiles(self, column_by_name: Mapping[str, pl.Series]) -> dict[str, ColumnProfile]:
        column_and_profile_by_name = {}
        for name, column in column_by_name.items():
            column_and_profile = self._column_and_profile_by_name.get(name)
            if column_and_profile is None or not is_identical_column(column_and_profile[0], column):
                column_and_profile = column, compute_profile(column)
            column_and_profile_by_name[name] = column_and_profile
        self._column_and_profile_by_name = column_and_profile_by_name
        return {name: profile for name, (_, profile) in column_and_profile_by_name.items()}


def compute_profile(column: pl.Series) -> ColumnProfile:
    """Values are compared as a sort compares them, so `1.0` and `1.00` are one value."""
    non_null_values = column.drop_nulls()
    if not len(non_null_values):
        return ColumnProfile(nulls=len(column), distinct=0, min=None, max=None, histogram=[])
    value_counts = (
        pl.DataFrame({"key": values.build_key(non_null_values), "text": values.to_text(non_null_values, "T")})
        .group_by("key", maintain_order=True)
        .agg(pl.col("text").first(), count=pl.len())
        .sort("key")
    )
    kinds = {kind for kind, values_of_kind in values.split_by_kind(non_null_values).items() if values_of_kind.count()}
    texts = value_counts.get_column("text")
    if value_counts.height <= MAX_HISTOGRAM_BINS:
        histogram = _build_bin_per_value(value_counts)
    elif (axis_values := _convert_to_axis_values(texts, kinds)) is not None:
        histogram = _build_equal_width_bins(value_counts.with_columns(axis_value=axis_values))
    else:
        histogram = _build_bin_per_value(
            value_counts.sort("count", descending=True, maintain_order=True).head(MAX_HISTOGRAM_BINS)
        )
    return ColumnProfile(
        nulls=column.null_count(),
        distinct=value_counts.height,
        min=truncate_value(texts[0]),
        max=truncate_value(texts[-1]),
        histogram=histogram,
    )


def _convert_to_axis_values(texts: pl.Series, kinds: set[Kind]) -> pl.Series | None:
    """Each number or date as a finite float, or None if the values have no such scale."""
    if kinds <= _NUMBER_KINDS:
        axis_values = texts.cast(pl.Float64, strict=False)
    elif kinds == {Kind.DATE}:
        axis_values = texts.str.to_date("%Y-%m-%d", strict=False).dt.epoch("s").cast(pl.Float64)
    elif kinds == {Kind.DATE_TIME}:
        axis_values = texts.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f", strict=False).dt.epoch("us").cast(pl.Float64)
    else:
        return None
    is_usable = axis_values.is_finite().all(ignore_nulls=False) and 0 < axis_values[-1] - axis_values[0] < float("inf")
    return axis_values if is_usable else None


def _build_bin_per_value(value_counts: pl.DataFrame) -> list[HistogramBin]:
    return [
        HistogramBin(label=truncate_value(text), count=count)
        for text, count in value_counts.select("text", "count").rows()
    ]


def _build_equal_width_bins(value_counts: pl.DataFrame) -> list[HistogramBin]:
    """Bins of equal width, each labelled with its smallest and largest value. An empty bin has an empty label."""
    axis_value, text = pl.col("axis_value"), pl.col("text")
    range_fraction = (axis_value - axis_value.min()) / (axis_value.max() - axis_value.min())
    filled_bins = value_counts.group_by(
        index=(range_fraction * MAX_HISTOGRAM_BINS).cast(pl.Int64).clip(upper_bound=MAX_HISTOGRAM_BINS - 1)
    ).agg(first=text.first(), last=text.last(), count=pl.col("count").sum())
    bins = [HistogramBin(label="", count=0)] * MAX_HISTOGRAM_BINS
    for index, first_text, last_text, count in filled_bins.rows():
        bins[index] = HistogramBin(
            label=first_text if first_text == last_text else f"{first_text} to {last_text}", count=count
        )
    return bins
