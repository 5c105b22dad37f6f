"""Reads the repeating groups of a fixed-width file as arrays of maps."""

from collections.abc import Callable
from functools import reduce
from operator import or_
from string import whitespace

import polars as pl

from clinker_engine.cxl.types import make_nullable
from clinker_engine.pipeline.endpoints.columns import ScalarColumn
from clinker_engine.pipeline.endpoints.layouts import FieldRange, GroupLayout
from clinker_engine.runtime import values
from clinker_engine.runtime.formats import error_messages
from clinker_engine.runtime.formats.coercion import coerce_column, get_raw_default_value
from clinker_engine.runtime.formats.fixed_width.records import FixedWidthRecords
from clinker_engine.runtime.formats.reading.data_file import quote_excerpt
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.values.containers import (
    count_true_by_row,
    get_indexes_within_array,
    get_item_row_indexes,
    make_arrays,
)
from clinker_engine.runtime.values.mixed_kinds import make_maps_from_columns


class RepeatingGroupReader:
    """Reads the slots of all lines of a block together. Any error stops the run, under every error strategy."""

    def __init__(self, column: ScalarColumn, layout: GroupLayout, declaration: SourceDeclaration) -> None:
        self._column = column
        self._layout = layout
        self._declaration = declaration

    def read(self, records: FixedWidthRecords) -> tuple[pl.Series, pl.Series]:
        """The array of each record, and the size in bytes of its count and occurrences.

        `records` start at the group's first byte.
        """
        layout = self._layout
        payload_byte_counts = (records.byte_counts - layout.count_field_width).clip(lower_bound=0)
        occurrence_counts = self._read_counts(records, payload_byte_counts)
        if occurrence_counts is not None:
            self._check_counts(records, occurrence_counts)
        if occurrence_counts is not None and layout.occurs.fill == "shift":
            slot_counts = occurrence_counts
        else:
            # Slots past the end of the line are blank, so they are read only if the count includes them.
            slot_counts = ((payload_byte_counts + (layout.slot_bytes - 1)) // layout.slot_bytes).clip(
                0, layout.occurs.max
            )
            slot_counts = (
                slot_counts
                if occurrence_counts is None
                else occurrence_counts.zip_with(occurrence_counts > slot_counts, slot_counts)
            )

        row_indexes = get_item_row_indexes(slot_counts)
        slot_indexes = get_indexes_within_array(slot_counts).cast(pl.Int64)
        slots = records.gather_occurrences(
            row_indexes, slot_indexes * layout.slot_bytes + layout.count_field_width, layout.slot_bytes
        )
        field_texts = [slots.read_unpadded_text(field) for field in layout.field_ranges]
        has_content = reduce(or_, map(_has_content, field_texts, layout.field_ranges, strict=True))
        are_counts_known = occurrence_counts is not None
        if occurrence_counts is None:
            occurrence_counts = count_true_by_row(has_content, slot_counts).cast(pl.Int64)
        is_within_count = slot_indexes < occurrence_counts.gather(row_indexes)
        reason = "is beyond the count" if are_counts_known else "follows a blank one"
        self._raise_if_any(
            slots,
            has_content & ~is_within_count,
            lambda slot_record_index: f"has data in slot {slot_indexes[slot_record_index] + 1}, which {reason}",
        )
        if not are_counts_known:
            self._check_counts(records, occurrence_counts)

        columns = {
            str(field.column.name): self._convert_field(slots, texts, field.column, is_within_count)
            for field, texts in zip(layout.field_ranges, field_texts, strict=True)
        }
        group_byte_counts = occurrence_counts * layout.slot_bytes + layout.count_field_width
        return make_arrays(make_maps_from_columns(columns), occurrence_counts), group_byte_counts

    def _read_counts(self, records: FixedWidthRecords, payload_byte_counts: pl.Series) -> pl.Series | None:
        """The number of occurrences in each record, or None if only its blank slots show that."""
        digit_count, slot_bytes = self._layout.count_field_width, self._layout.slot_bytes
        if digit_count:
            self._raise_if_any(
                records, records.byte_counts < digit_count, lambda _: "has no count: the line is too short"
            )
            count_texts = records.read_padded_text(FieldRange(0, digit_count, self._column)).str.strip_chars()
            occurrence_counts = count_texts.replace("", "0").cast(pl.Int64, strict=False)
            self._raise_if_any(
                records,
                occurrence_counts.is_null(),
                lambda row_index: f"has the count {quote_excerpt(count_texts[row_index])}, which is not an integer",
            )
            return occurrence_counts
        if self._layout.occurs.fill == "shift":
            self._raise_if_any(
                records,
                payload_byte_counts % slot_bytes != 0,
                lambda row_index: (
                    f"has {payload_byte_counts[row_index]} bytes, which is not a "
                    f"multiple of {slot_bytes}, the size of an occurrence"
                ),
            )
            return payload_byte_counts // slot_bytes
        return None

    def _check_counts(self, records: FixedWidthRecords, occurrence_counts: pl.Series) -> None:
        occurs = self._layout.occurs
        self._raise_if_any(
            records,
            ~occurrence_counts.is_between(occurs.min, occurs.max),
            lambda row_index: (
                f"occurs {occurrence_counts[row_index]} times, but `occurs` allows {occurs.min} to {occurs.max}"
            ),
        )

    def _raise_if_any(
        self, records: FixedWidthRecords, is_invalid: pl.Series, describe_error: Callable[[int], str]
    ) -> None:
        """Raise for the first invalid record. `describe_error` takes its index, and completes the message."""
        if is_invalid.any():
            index = is_invalid.arg_true()[0]
            raise records.create_error(f"The group `{self._column.name}` {describe_error(index)}.", index, self._column)

    def _convert_field(
        self, slots: FixedWidthRecords, texts: pl.Series, column: ScalarColumn, is_within_count: pl.Series
    ) -> pl.Series:
        """The typed values of the used slots. As in upstream, a field may be null regardless of its type."""
        texts = texts.filter(is_within_count)
        if column.default is not None:
            texts = values.coalesce(texts, values.make_constant(get_raw_default_value(column.default, column)))
        column = column.replace(type=make_nullable(column.type))
        coerced_column = coerce_column(texts, column, self._declaration)
        if (index := coerced_column.ambiguous_date_row_index) is not None:
            message = error_messages.describe_ambiguous_date(column, texts[index])
        elif (is_rejected := coerced_column.is_rejected) is not None:
            index = is_rejected.arg_true()[0]
            message = error_messages.describe_invalid_values(
                column, values.to_text(texts), coerced_column.has_type_error
            )[index]
        else:
            return coerced_column.values
        raise slots.create_error(message, is_within_count.arg_true()[index], column)


def _has_content(texts: pl.Series, field: FieldRange) -> pl.Series:
    """Whether each value of `FixedWidthRecords.read_unpadded_text` contains more than padding and whitespace."""
    column = field.column
    if not column.pad and column.trim is not False:
        return texts.is_not_null()
    return values.is_true(texts.str.strip_chars(whitespace + (column.pad or "")) != "")
