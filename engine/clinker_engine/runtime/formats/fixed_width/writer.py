"""The fixed-width encoder. Widths count bytes."""

from collections import Counter
from collections.abc import Callable, Sequence

import polars as pl

from clinker_engine.base.diagnostics import format_names
from clinker_engine.cxl.types import NUMBER_KINDS, Kind
from clinker_engine.pipeline.endpoints import sink_rules
from clinker_engine.pipeline.endpoints.columns import ScalarColumn, SchemaColumn
from clinker_engine.pipeline.endpoints.layouts import FieldRange, GroupLayout, get_field_ranges, sort_by_start
from clinker_engine.pipeline.endpoints.sink_config import FixedWidthSinkConfig
from clinker_engine.pipeline.endpoints.sink_differences import (
    DEFAULT_TRUNCATION,
    FIXED_WIDTH_FRACTIONAL_SECONDS,
    FIXED_WIDTH_LINE_BREAK,
)
from clinker_engine.pipeline.endpoints.write_options import FIXED_WIDTH_DATE_FORMAT_BY_KIND
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.diagnostics import report_difference, report_warning
from clinker_engine.runtime.formats.key_orders import KeyOrders
from clinker_engine.runtime.formats.writing.encoder import (
    EncodeError,
    FormatEncoder,
    TruncationCounts,
    map_item_errors_to_rows,
    raise_on_invalid_rows,
)
from clinker_engine.runtime.formats.writing.projection import round_to_scale
from clinker_engine.runtime.values import datetimes
from clinker_engine.runtime.values.containers import find_first_true_index_by_row, get_item_counts
from clinker_engine.runtime.values.text import concat_strings

_LINE_END_BY_NAME = {"lf": "\n", "cr_lf": "\r\n", "none": ""}


class FixedWidthEncoder(FormatEncoder):
    can_encode_rows_in_advance = True

    def __init__(
        self, config: FixedWidthSinkConfig, columns: Sequence[SchemaColumn], truncation_counts: TruncationCounts
    ) -> None:
        self._field_ranges = sort_by_start(get_field_ranges(columns))
        self.row_terminator = _LINE_END_BY_NAME[config.options.line_separator].encode()
        self._truncation_counts = truncation_counts

    def encode_rows(self, batch: Batch) -> pl.Series:
        return self._encode_records(batch, self._truncation_counts)

    def measure_row_bytes(self, batch: Batch) -> pl.Series:
        return self._encode_records(batch, Counter()).str.len_bytes()

    def _encode_records(self, batch: Batch, truncation_counts: TruncationCounts) -> pl.Series:
        self._check_layout_coverage(batch)
        return _RecordEncoder(truncation_counts, has_line_ends=bool(self.row_terminator)).encode_record(
            self._field_ranges,
            lambda name: batch.get_column(name) if batch.has_column(name) else values.make_nulls(batch.height),
        )

    def _check_layout_coverage(self, batch: Batch) -> None:
        field_names = {field.column.name for field in self._field_ranges}
        for name in (name for name in batch.visible_names if name not in field_names):
            message = f"The layout has no field for the column `{name}`. Add it to `schema`, or to `exclude`."
            if name not in batch.undeclared_names:
                raise EncodeError(message)
            raise_on_invalid_rows(KeyOrders.from_batch(batch).get_presence_mask(name, batch.get_column(name)), message)


class _RecordEncoder:
    def __init__(self, truncation_counts: TruncationCounts, *, has_line_ends: bool) -> None:
        self._truncation_counts = truncation_counts
        self._has_line_ends = has_line_ends

    def encode_record(
        self, field_ranges: Sequence[FieldRange], get_values: Callable[[str], pl.Series], name_prefix: str = ""
    ) -> pl.Series:
        """A line, or one occurrence of a group. Gaps between fields are spaces."""
        record_parts: list[pl.Series | str] = []
        offset = 0
        for start, end, column, group in field_ranges:
            field_values, qualified_name = get_values(column.name), name_prefix + column.name
            if group:
                field_texts = self._encode_group(field_values, column, group)
            else:
                field_texts = self._truncate_to_width(
                    self._format_values(field_values, column, qualified_name), column, qualified_name, end - start
                )
                field_texts = _pad_text(field_texts, column, end - start)
            record_parts += [" " * (start - offset), field_texts]
            offset = end
        return concat_strings(*record_parts)

    def _encode_group(self, group_values: pl.Series, column: ScalarColumn, group: GroupLayout) -> pl.Series:
        name, occurs = column.name, group.occurs
        type_error_message = f"`{name}` is a repeating group, so its value must be an array of maps."
        arrays = _enforce_occurs_limits(_require_kind(group_values, Kind.ARRAY, type_error_message), name, group)
        occurrence_counts = get_item_counts(arrays).fill_null(0)
        unused_slot_text = self.encode_record(group.field_ranges, lambda _: values.make_nulls(1)).item()
        with map_item_errors_to_rows(occurrence_counts):
            items = values.flatten(arrays)
            raise_on_invalid_rows(items.is_null(), type_error_message)
            slot_texts = self._encode_occurrences(_require_kind(items, Kind.MAP, type_error_message), column, group)
            if occurs.fill == "pad" and not group.count_field_width:
                message = f"An occurrence of `{name}` is all padding, and would be read as unused. Add a `count_field`."
                raise_on_invalid_rows(slot_texts == unused_slot_text, message)
        group_parts = [values.make_arrays(slot_texts, occurrence_counts).list.join("")]
        if group.count_field_width:
            group_parts.insert(0, occurrence_counts.cast(pl.String).str.zfill(group.count_field_width))
        if occurs.fill == "pad":
            padding_by_count = {count: unused_slot_text * (occurs.max - count) for count in occurrence_counts.unique()}
            group_parts.append(occurrence_counts.replace_strict(padding_by_count, return_dtype=pl.String))
        return concat_strings(*group_parts)

    def _encode_occurrences(self, maps: pl.Series, column: ScalarColumn, group: GroupLayout) -> pl.Series:
        if maps.is_empty():
            return values.make_nulls(0, Kind.STRING)
        entry_counts, (keys, entry_values) = get_item_counts(maps), values.flatten_entries(maps)
        column_by_name = {str(field.column.name): field.column for field in group.field_ranges}
        if unwritten_keys := sorted(set(keys.unique()) - column_by_name.keys()):
            message = (
                f"`{column.name}` has no field for {format_names(unwritten_keys)}, so those values are not written."
            )
            report_warning(sink_rules.UNWRITTEN_REPEATING_GROUP_KEY.create_diagnostic(column.name.span, message))

        def get_values(name: str) -> pl.Series:
            return round_to_scale(
                entry_values.gather(find_first_true_index_by_row(keys == str(name), entry_counts)), column_by_name[name]
            )

        return self.encode_record(group.field_ranges, get_values, f"{column.name}.")

    def _format_values(self, field_values: pl.Series, column: ScalarColumn, qualified_name: str) -> pl.Series:
        texts = values.make_nulls(len(field_values), Kind.STRING)
        for kind, kind_values in values.split_by_kind(field_values).items():
            if kind in (Kind.ARRAY, Kind.MAP):
                raise_on_invalid_rows(
                    kind_values.is_not_null(),
                    f"`{qualified_name}` holds an array or a map, which a fixed-width field cannot represent.",
                )
            if kind in FIXED_WIDTH_DATE_FORMAT_BY_KIND:
                writes_fraction = kind is Kind.DATE_TIME and not column.format
                date_format = str(column.format or FIXED_WIDTH_DATE_FORMAT_BY_KIND[kind]) + (
                    "%.f" if writes_fraction else ""
                )
                formatted_texts = datetimes.format_dates_or_datetimes(kind_values, date_format)
                if writes_fraction and formatted_texts.str.contains(".", literal=True).any():
                    report_difference(FIXED_WIDTH_FRACTIONAL_SECONDS, column.name.span)
                message = f"The `format` of `{qualified_name}` cannot write a `{kind.value}`."
                raise_on_invalid_rows(kind_values.is_not_null() & formatted_texts.is_null(), message)
            else:
                formatted_texts = values.to_text(kind_values)
            if (
                kind is Kind.STRING
                and self._has_line_ends
                and (has_line_break := formatted_texts.str.contains(r"[\r\n]")).any()
            ):
                report_difference(FIXED_WIDTH_LINE_BREAK, column.name.span)
                raise_on_invalid_rows(
                    has_line_break, f"`{qualified_name}` contains a line break, which would end the record."
                )
            texts = values.coalesce(formatted_texts, texts)
        return texts.fill_null("")

    def _truncate_to_width(self, texts: pl.Series, column: ScalarColumn, qualified_name: str, width: int) -> pl.Series:
        exceeds_width = texts.str.len_bytes() > width
        if not exceeds_width.any():
            return texts
        policy = column.truncation or "error"
        if policy == "error":
            message = f"`{{value}}` does not fit the {width} bytes of `{qualified_name}`."
            if column.truncation is None and column.type.kind not in NUMBER_KINDS:
                report_difference(DEFAULT_TRUNCATION, column.name.span)
                message += " Increase its `width`, or set `truncation: warn` to truncate it."
            raise_on_invalid_rows(exceeds_width, message, texts)
        if policy == "warn":
            self._truncation_counts[qualified_name, width] += int(exceeds_width.sum())
        texts = texts.str.head(width)
        while (exceeds_width := texts.str.len_bytes() > width).any():
            texts = texts.str.head(-1).zip_with(exceeds_width, texts)
        return texts


def _require_kind(column: pl.Series, kind: Kind, message: str) -> pl.Series:
    """`column` in the layout of `kind`. Raises `message` at a value of another kind."""
    kind_values = values.split_by_kind(column).get(kind, values.make_nulls(len(column), kind))
    raise_on_invalid_rows(column.is_not_null() & kind_values.is_null(), message)
    return kind_values


def _enforce_occurs_limits(arrays: pl.Series, name: str, group: GroupLayout) -> pl.Series:
    occurs, occurrence_counts = group.occurs, get_item_counts(arrays).fill_null(0)
    raise_on_invalid_rows(
        occurrence_counts < occurs.min,
        f"`{name}` has {{value}} occurrences, but `occurs.min` is {occurs.min}.",
        occurrence_counts,
    )
    if occurs.on_overflow == "truncate":
        return arrays.list.head(occurs.max) if occurs.keep == "first" else arrays.list.tail(occurs.max)
    message = f"`{name}` has {{value}} occurrences, but `occurs.max` is {occurs.max}."
    raise_on_invalid_rows(
        occurrence_counts > occurs.max,
        f"{message} Increase it, or set `on_overflow: truncate` and `keep`.",
        occurrence_counts,
    )
    return arrays


def _pad_text(texts: pl.Series, column: ScalarColumn, width: int) -> pl.Series:
    is_right_justified = column.justify == "right" or (column.justify is None and column.type.kind in NUMBER_KINDS)
    padded_lengths = width - texts.str.len_bytes() + texts.str.len_chars()
    pad_character = str(column.pad or " ")
    return (
        texts.str.pad_start(padded_lengths, pad_character)
        if is_right_justified
        else texts.str.pad_end(padded_lengths, pad_character)
    )
