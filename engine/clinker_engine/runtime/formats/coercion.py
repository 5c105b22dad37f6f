"""Converts the raw values of a field to the type of its column."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import polars as pl

from clinker_engine.base.yaml.tree import YamlNode, YamlScalar, YamlSequence, to_plain_value
from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.endpoints.columns import ScalarColumn
from clinker_engine.pipeline.endpoints.data_differences import PADDED_CELLS
from clinker_engine.runtime import values
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.formats.reading.value_differences import get_first_non_null, report_value_difference
from clinker_engine.runtime.values.containers import count_true_by_row, get_item_counts, get_item_row_indexes
from clinker_engine.runtime.values.layout import merge_present_kinds
from clinker_engine.runtime.values.masks import set_null_unless
from clinker_engine.runtime.values.numbers import as_float, get_exact_integer_part_mask


class CoercedColumn(NamedTuple):
    values: pl.Series
    has_type_error: pl.Series | None = None
    """True where a value cannot be converted to the type."""
    has_constraint_error: pl.Series | None = None
    """True where the value is a null that the column rejects, or is not in its `enum`."""
    ambiguous_date_row_index: int | None = None
    """The first row whose date is valid both day first and month first."""

    @property
    def is_rejected(self) -> pl.Series | None:
        mask = _combine_masks(self.has_type_error, self.has_constraint_error)
        return mask if mask is not None and mask.any() else None


def _combine_masks(first: pl.Series | None, second: pl.Series | None) -> pl.Series | None:
    """The union of two masks, in which None marks no row."""
    return second if first is None else first if second is None else first | second


def allows_null(column: ScalarColumn) -> bool:
    return column.type.nullable or column.type.kind in (Kind.ANY, Kind.NULL)


def coerce_column(raw_values: pl.Series, column: ScalarColumn, declaration: SourceDeclaration) -> CoercedColumn:
    """For a `multiple` column, `raw_values` must already contain arrays."""
    coerced_column = (
        _coerce_arrays(raw_values, column, declaration)
        if column.multiple
        else _coerce_scalars(raw_values, column, declaration)
    )
    if coerced_column.values.has_nulls() and (column.required or not allows_null(column)):
        return _add_constraint_errors(coerced_column, coerced_column.values.is_null())
    return coerced_column


def get_raw_default_value(node: YamlNode, column: ScalarColumn) -> object:
    """Scalars are returned as text, so that they are converted like cells and `1.10` keeps its digits."""
    if column.type.kind in (Kind.ANY, Kind.ARRAY, Kind.MAP):
        return to_plain_value(node)
    if isinstance(node, YamlSequence):
        return [get_raw_default_value(item, column) for item in node.items]
    return str(node.text) if isinstance(node, YamlScalar) and not node.is_null else to_plain_value(node)


def convert_to_inferred_types(texts: pl.Series) -> pl.Series:
    """Converts untyped XML text to a number or a boolean where that round-trips to the same text."""
    if values.get_kind(texts) is not Kind.STRING or texts.null_count() == len(texts):
        return _convert_items_to_inferred_types(texts) if values.get_kind(texts) is Kind.ARRAY else texts
    integers = texts.cast(pl.Int64, strict=False)
    values_by_kind = {Kind.INT: set_null_unless(integers, integers.cast(pl.String) == texts)}
    if values_by_kind[Kind.INT].null_count() == texts.null_count():
        return values_by_kind[Kind.INT]
    is_unparsed = values_by_kind[Kind.INT].is_null()
    if (may_be_float := is_unparsed & texts.cast(pl.Float64, strict=False).is_not_null()).any():
        floats = values.parse_cells(float_texts := texts.filter(may_be_float), Kind.FLOAT).values
        values_by_kind[Kind.FLOAT] = values.scatter_by_mask(
            set_null_unless(floats, values.to_text(floats) == float_texts), may_be_float
        )
        is_unparsed &= values_by_kind[Kind.FLOAT].is_null()
    is_true = texts == "true"
    if (is_boolean := values.is_true(is_true | (texts == "false"))).any():
        values_by_kind[Kind.BOOL] = set_null_unless(is_true, is_boolean)
    values_by_kind[Kind.STRING] = set_null_unless(texts, is_unparsed & ~is_boolean)
    return merge_present_kinds(values_by_kind, len(texts))


def _convert_items_to_inferred_types(arrays: pl.Series) -> pl.Series:
    return values.make_arrays(convert_to_inferred_types(values.flatten(arrays)), get_item_counts(arrays))


def _add_constraint_errors(coerced_column: CoercedColumn, is_invalid: pl.Series) -> CoercedColumn:
    return coerced_column._replace(has_constraint_error=_combine_masks(coerced_column.has_constraint_error, is_invalid))


def _coerce_arrays(raw_values: pl.Series, column: ScalarColumn, declaration: SourceDeclaration) -> CoercedColumn:
    if raw_values.null_count() == len(raw_values):
        return CoercedColumn(values.make_nulls(len(raw_values), Kind.ARRAY))
    item_counts = get_item_counts(raw_values)
    coerced_items = coerce_column(
        values.flatten(raw_values), column.replace(multiple=False, required=False), declaration
    )
    has_type_error, has_constraint_error = (
        None if mask is None else count_true_by_row(mask, item_counts.fill_null(0)) > 0
        for mask in (coerced_items.has_type_error, coerced_items.has_constraint_error)
    )
    ambiguous_date_row_index = (
        None
        if coerced_items.ambiguous_date_row_index is None
        else get_item_row_indexes(item_counts)[coerced_items.ambiguous_date_row_index]
    )
    return CoercedColumn(
        values.make_arrays(coerced_items.values, item_counts),
        has_type_error,
        has_constraint_error,
        ambiguous_date_row_index,
    )


def _coerce_scalars(raw_values: pl.Series, column: ScalarColumn, declaration: SourceDeclaration) -> CoercedColumn:
    kind = column.type.kind
    coerced_parts = [
        _coerce_text(kind_values, column, declaration)
        if actual_kind is Kind.STRING
        else _coerce_native_values(kind_values, actual_kind, column, declaration)
        for actual_kind, kind_values in values.split_by_kind(raw_values).items()
    ]
    coerced_column = (
        reduce(_coalesce_columns, coerced_parts)
        if coerced_parts
        else CoercedColumn(values.make_nulls(len(raw_values), kind))
    )
    if column.enum is None:
        return coerced_column
    allowed_values = pl.Series(list(map(str, column.enum)), dtype=pl.String)
    if kind in (Kind.STRING, Kind.ANY):
        value_keys = values.to_text(coerced_column.values)
    else:
        value_keys, allowed_values = values.build_join_keys(
            coerced_column.values, _coerce_text(allowed_values, column, declaration).values
        )
    return _add_constraint_errors(
        coerced_column, values.is_true(~value_keys.is_in(allowed_values.drop_nulls().implode()))
    )


def _coalesce_columns(first: CoercedColumn, second: CoercedColumn) -> CoercedColumn:
    has_type_error = _combine_masks(first.has_type_error, second.has_type_error)
    ambiguous_date_row_index = (
        second.ambiguous_date_row_index if first.ambiguous_date_row_index is None else first.ambiguous_date_row_index
    )
    return CoercedColumn(
        values.coalesce(first.values, second.values), has_type_error, ambiguous_date_row_index=ambiguous_date_row_index
    )


def _coerce_text(texts: pl.Series, column: ScalarColumn, declaration: SourceDeclaration) -> CoercedColumn:
    coerced_column = _parse_text(texts.str.strip_chars() if column.trim else texts, column, declaration)
    has_type_error = coerced_column.has_type_error
    if (
        declaration.conversion_rules.trims_non_string_values
        and not column.trim
        and has_type_error is not None
        and has_type_error.any()
    ):
        stripped_texts = texts.str.strip_chars()
        if (is_padded := has_type_error & values.is_true(stripped_texts != texts)).any():
            coerced_column = _parse_text(stripped_texts, column, declaration)
            is_valid_after_trim = is_padded & (
                coerced_column.values.is_not_null() | ((stripped_texts == "") & allows_null(column))
            )
            report_value_difference(
                PADDED_CELLS, column.name.span, column.name, get_first_non_null(texts.filter(is_valid_after_trim))
            )
    return coerced_column


def _parse_text(texts: pl.Series, column: ScalarColumn, declaration: SourceDeclaration) -> CoercedColumn:
    kind = column.type.kind
    if kind in (Kind.STRING, Kind.ANY):
        return CoercedColumn(texts)
    if kind in (Kind.ARRAY, Kind.MAP, Kind.NULL):
        return CoercedColumn(values.make_nulls(len(texts), kind), values.is_true(texts != ""))
    if kind in (Kind.DATE, Kind.DATE_TIME):
        return _coerce_dates(texts, column, declaration)
    if kind is Kind.BOOL and declaration.conversion_rules.boolean_aliases:
        texts = texts.replace(dict(declaration.conversion_rules.boolean_aliases))
    cells = values.parse_cells(texts, kind, scale=column.scale, precision=column.precision)
    if declaration.conversion_rules.infers_types and kind is not Kind.DECIMAL and cells.is_rejected.any():
        # XML has no native types, so `3.0` and `true` convert as the JSON values would.
        json_values = _coerce_scalars(
            _parse_json_scalars(set_null_unless(texts, cells.is_rejected)), column.replace(enum=None), declaration
        ).values
        return CoercedColumn(values.coalesce(cells.values, json_values), cells.is_rejected & json_values.is_null())
    return CoercedColumn(cells.values, cells.is_rejected)


def _parse_json_scalars(texts: pl.Series) -> pl.Series:
    """Parses each text as a number or a boolean. Null where it is neither."""
    booleans = texts.replace_strict({"true": True, "false": False}, default=None)
    numbers = (values.parse_cells(texts, kind).values for kind in (Kind.INT, Kind.FLOAT))
    return reduce(values.coalesce, numbers, booleans)


def _coerce_dates(texts: pl.Series, column: ScalarColumn, declaration: SourceDeclaration) -> CoercedColumn:
    """Uses the column's `format` if it has one, else the pipeline's `date_formats` and then the default formats."""
    kind = column.type.kind
    default_formats = declaration.conversion_rules.default_date_formats_by_kind.get(kind, (None,))
    first_format, *other_formats = [column.format] if column.format else [*declaration.date_formats, *default_formats]
    cells = values.parse_cells(texts, kind, chrono_format=first_format and str(first_format))
    for date_format in other_formats:
        retried_cells = values.parse_cells(
            set_null_unless(texts, cells.is_rejected), kind, chrono_format=date_format and str(date_format)
        )
        cells = retried_cells._replace(values=values.coalesce(cells.values, retried_cells.values))
    return CoercedColumn(cells.values, cells.is_rejected, ambiguous_date_row_index=cells.ambiguous_date_row_index)


def _coerce_native_values(
    native_values: pl.Series, actual_kind: Kind, column: ScalarColumn, declaration: SourceDeclaration
) -> CoercedColumn:
    declared_kind = column.type.kind
    if declared_kind in (actual_kind, Kind.ANY):
        return CoercedColumn(native_values)
    if declared_kind is Kind.DECIMAL and actual_kind in (Kind.INT, Kind.FLOAT, values.JSON_NUMBER_TEXT_KIND):
        # The JSON reader makes a float only of a number that the float's text spells exactly.
        return _coerce_text(native_values.cast(pl.String), column, declaration)
    convert = _CONVERTER_BY_KIND_PAIR.get((actual_kind, declared_kind))
    converted_values = convert(native_values) if convert else values.make_nulls(len(native_values), declared_kind)
    return CoercedColumn(converted_values, native_values.is_not_null() & converted_values.is_null())


def _to_exact_integers(floats: pl.Series) -> pl.Series:
    """Null unless the float is integral and has lost no digits."""
    is_exact = get_exact_integer_part_mask(floats)
    return set_null_unless(floats.cast(pl.Int64, strict=False), is_exact & (floats == floats.floor()))


def _to_exact_floats(integers: pl.Series) -> pl.Series:
    floats = integers.cast(pl.Float64)
    return set_null_unless(floats, floats.cast(pl.Int64, strict=False) == integers)


_CONVERTER_BY_KIND_PAIR: dict[tuple[Kind, Kind], Callable[[pl.Series], pl.Series]] = {
    (Kind.FLOAT, Kind.INT): _to_exact_integers,
    (values.JSON_NUMBER_TEXT_KIND, Kind.INT): lambda numbers: _to_exact_integers(as_float(numbers)),
    (Kind.INT, Kind.FLOAT): _to_exact_floats,
    (values.JSON_NUMBER_TEXT_KIND, Kind.FLOAT): lambda numbers: set_null_unless(
        as_float(numbers), as_float(numbers).is_finite()
    ),
    (Kind.BOOL, Kind.INT): lambda booleans: booleans.cast(pl.Int64),
    (Kind.BOOL, Kind.FLOAT): lambda booleans: booleans.cast(pl.Float64),
    (Kind.INT, Kind.BOOL): lambda numbers: numbers != 0,
}
