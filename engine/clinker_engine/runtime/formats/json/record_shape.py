"""Reads NDJSON lines or array items that share one shape, without a Python object for each value.

Polars' reader silently adds missing keys, drops unknown ones and converts between types. It therefore gets only text
that a regex has verified to have the shape of earlier records, for which none of that can happen.
"""

import json
from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from clinker_engine.cxl.types import Kind
from clinker_engine.runtime import values
from clinker_engine.runtime.formats.json.numbers import decode_numbers
from clinker_engine.runtime.formats.reading.data_file import RawBlock, split_into_lines
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.values.containers import get_item_counts
from clinker_engine.runtime.values.layout import DTYPE_BY_KIND, get_nesting_depth
from clinker_engine.runtime.values.mixed_kinds import make_maps_from_columns
from clinker_engine.runtime.values.numbers import JSON_NUMBER_KINDS

_MAX_CONTAINER_DEPTH = 4
"""Each level of arrays doubles the length of the pattern."""
_WHITESPACE_PATTERN = r"[ \t]*"
_HEX_DIGIT_PATTERN = "[0-9a-f]"
_UNICODE_ESCAPE_PATTERN = (
    rf"u(?i-u:[0-9a-ce-f]{_HEX_DIGIT_PATTERN}{{3}}|d[0-7]{_HEX_DIGIT_PATTERN}{{2}}"
    rf"|d[89ab]{_HEX_DIGIT_PATTERN}{{2}}\\(?-i:u)d[c-f]{_HEX_DIGIT_PATTERN}{{2}})"
)
_FRACTIONAL_NUMBER_PATTERN = r"-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]+(?:[eE][-+]?[0-9]{1,2})?|[eE][-+]?[0-9]{1,2})"
_FLOAT_EXACT_INTEGER_PATTERN = r"0|-?[1-9][0-9]{0,14}"
_VALUE_PATTERN_BY_KIND = {
    Kind.BOOL: "true|false",
    Kind.INT: r"0|-?[1-9][0-9]{0,17}",
    Kind.STRING: rf'"(?:[^"\\\x00-\x1f]|\\(?:["\\/bfnrt]|{_UNICODE_ESCAPE_PATTERN}))*"',
}


class _KeyPattern(NamedTuple):
    pattern: str
    keeps_number_text: bool


class _ValueShape(NamedTuple):
    pattern: str
    dtype: pl.DataType
    convert: Callable[[pl.Series], pl.Series] = lambda column: column
    """Converts what Polars has read as `dtype` to the layout of `values`."""
    key_patterns: tuple[_KeyPattern, ...] = ()
    """The pattern of each key inside the value, at any depth."""


class _MemberShape(NamedTuple):
    shape: _ValueShape
    is_optional: bool = False


class JsonRecordShape(NamedTuple):
    value_shape: _ValueShape
    """Its `convert` gives a struct of the flattened fields."""

    def read_matching_lines(self, data: bytes) -> dict[str, pl.Series] | None:
        """The fields of these lines, or None if one of them has another shape."""
        return self._read_matching_records(data, r"(?:\r?\n|\z)", _decode_lines)

    def read_matching_items(self, data: bytes) -> dict[str, pl.Series] | None:
        """The same for the items of an array. `data` ends with an item."""
        # A tab is white space between values and is invalid in a string, as a line break is.
        data = data.replace(b"\n", b"\t").replace(b"\r", b"\t").lstrip(b" \t")
        return self._read_matching_records(data, rf"(?:,{_WHITESPACE_PATTERN}|\z)", _decode_items)

    def _read_matching_records(
        self, data: bytes, terminator_pattern: str, decode_records: Callable[[bytes, pl.Struct], pl.Series]
    ) -> dict[str, pl.Series] | None:
        pattern, dtype, convert, key_patterns = self.value_shape
        assert isinstance(dtype, pl.Struct)
        try:
            text = pl.Series([data]).cast(pl.String)
            if not text.str.contains(rf"\A(?:{pattern}{_WHITESPACE_PATTERN}{terminator_pattern})+\z")[0]:
                return None
            if number_key_pattern := "|".join(key.pattern for key in key_patterns if key.keeps_number_text):
                # Polars does not keep a number's text, so it is given the number in quotes.
                number_member_pattern = (
                    rf"([{{,]{_WHITESPACE_PATTERN}(?:{number_key_pattern}){_WHITESPACE_PATTERN}"
                    rf":{_WHITESPACE_PATTERN})([-0-9][-+.0-9eE]*)"
                )
                data = text.str.replace_all(number_member_pattern, '${1}"${2}"').cast(pl.Binary)[0]
            records = decode_records(data, dtype)
        except pl.exceptions.PolarsError:
            return None
        return convert(records).struct.unnest().to_dict()


def _decode_lines(data: bytes, dtype: pl.Struct) -> pl.Series:
    if get_nesting_depth(dtype):  # `read_ndjson` is twice as fast for scalars, and half as fast for arrays.
        return split_into_lines(data).str.json_decode(dtype)
    return pl.read_ndjson(data, schema=dtype.to_schema()).rechunk().to_struct()


def _decode_items(data: bytes, dtype: pl.Struct) -> pl.Series:
    return values.flatten(pl.Series([b"[%b]" % data]).cast(pl.String).str.json_decode(pl.List(dtype)))


_FLOAT_SHAPE = _ValueShape(f"(?:null|{_FRACTIONAL_NUMBER_PATTERN}|{_FLOAT_EXACT_INTEGER_PATTERN})", pl.Float64())
_NUMBER_TEXT_SHAPE = _ValueShape(
    f"(?:null|{_FRACTIONAL_NUMBER_PATTERN}|{_VALUE_PATTERN_BY_KIND[Kind.INT]})", pl.String(), decode_numbers
)


def infer_record_shape(
    records: list[object], block: RawBlock, declaration: SourceDeclaration
) -> JsonRecordShape | None:
    """The shape of the record of `block` with the most keys. None if one of its fields has values of several kinds."""
    largest_record = max((record for record in records if isinstance(record, dict)), key=len, default=None)
    shape = _infer_flattened_shape(largest_record, "", block, declaration) if largest_record else None
    if shape is None or len(dict(shape.key_patterns)) < len(set(shape.key_patterns)):
        return None  # A key that two objects share cannot be quoted in only one of them.
    return JsonRecordShape(shape)


def _infer_flattened_shape(
    record: dict[str, object], name_prefix: str, block: RawBlock, declaration: SourceDeclaration
) -> _ValueShape | None:
    member_by_key: dict[str, _MemberShape] = {}
    field_name_by_key: dict[str, str | None] = {}
    for key, value in record.items():
        name = name_prefix + key
        if declaration.get_flattened_name(name_prefix, key) != name or name.startswith(("^", "*")):
            return None
        if isinstance(value, dict) and name not in block.fields and name not in declaration.unflattened_field_names:
            shape, field_name_by_key[key] = _infer_flattened_shape(value, f"{name}.", block, declaration), None
        else:
            shape, field_name_by_key[key] = _infer_field_shape(name, block, declaration), name
        if shape is None:
            return None
        # For a declared column with no default, a missing key is equivalent to null.
        column = declaration.column_by_field.get(name) if member_by_key and field_name_by_key[key] else None
        member_by_key[key] = _MemberShape(shape, is_optional=column is not None and column.default is None)

    def flatten_structs(structs: pl.Series) -> pl.Series:
        fields: dict[str, pl.Series] = {}
        for (key, member), column in zip(member_by_key.items(), structs.struct.unnest(), strict=True):
            converted_column, name = member.shape.convert(column), field_name_by_key[key]
            fields |= converted_column.struct.unnest().to_dict() if name is None else {name: converted_column}
        return pl.DataFrame(fields).to_struct()

    return _create_object_shape(member_by_key, flatten_structs) if member_by_key else None


def _create_object_shape(
    member_by_key: dict[str, _MemberShape], convert: Callable[[pl.Series], pl.Series]
) -> _ValueShape:
    member_patterns: list[str] = []
    key_patterns: list[_KeyPattern] = []
    for key, (shape, is_optional) in member_by_key.items():
        key_pattern = pl.escape_regex(json.dumps(key, ensure_ascii=False))
        member_pattern = (
            f"{',' if member_patterns else ''}{_WHITESPACE_PATTERN}{key_pattern}{_WHITESPACE_PATTERN}"
            f":{_WHITESPACE_PATTERN}{shape.pattern}{_WHITESPACE_PATTERN}"
        )
        member_patterns.append(f"(?:{member_pattern})?" if is_optional else member_pattern)
        key_patterns += [_KeyPattern(key_pattern, shape is _NUMBER_TEXT_SHAPE), *shape.key_patterns]
    dtype = pl.Struct({key: member.shape.dtype for key, member in member_by_key.items()})
    return _ValueShape(rf"\{{{''.join(member_patterns)}\}}", dtype, convert, tuple(key_patterns))


def _infer_field_shape(name: str, block: RawBlock, declaration: SourceDeclaration) -> _ValueShape | None:
    if name not in block.fields:
        return None
    kinds = set(values.split_by_kind(block.fields[name]))
    if kinds and kinds <= JSON_NUMBER_KINDS and name in declaration.float_field_names:
        return _FLOAT_SHAPE
    if kinds and kinds <= JSON_NUMBER_KINDS and name in declaration.decimal_field_names:
        return _NUMBER_TEXT_SHAPE
    if Kind.MAP in kinds and (
        name not in declaration.unflattened_field_names or name in declaration.field_name_prefixes
    ):
        return None
    return _infer_value_shape(block.fields[name], _MAX_CONTAINER_DEPTH)


def _infer_value_shape(column: pl.Series, max_depth: int) -> _ValueShape | None:
    values_by_kind = values.split_by_kind(column) or {Kind.STRING: column}
    if values_by_kind.keys() <= JSON_NUMBER_KINDS and values_by_kind.keys() != {Kind.INT}:
        return _NUMBER_TEXT_SHAPE
    (kind, kind_values), *other_kind_items = values_by_kind.items()
    if other_kind_items:
        return None
    if kind in _VALUE_PATTERN_BY_KIND:
        return _ValueShape(f"(?:null|{_VALUE_PATTERN_BY_KIND[kind]})", DTYPE_BY_KIND[kind])
    shape = (
        (_infer_array_shape if kind is Kind.ARRAY else _infer_map_shape)(kind_values, max_depth - 1)
        if max_depth
        else None
    )
    return shape and shape._replace(pattern=f"(?:null|{shape.pattern})")


def _infer_array_shape(arrays: pl.Series, max_depth: int) -> _ValueShape | None:
    item_shape = _infer_value_shape(values.flatten(arrays), max_depth)
    if item_shape is None or item_shape is _NUMBER_TEXT_SHAPE:  # Only a number that follows a key can be quoted.
        return None
    item_pattern = f"{item_shape.pattern}{_WHITESPACE_PATTERN}"
    return _ValueShape(
        rf"\[{_WHITESPACE_PATTERN}(?:{item_pattern}(?:,{_WHITESPACE_PATTERN}{item_pattern})*)?\]",
        pl.List(item_shape.dtype),
        lambda column: values.make_arrays(item_shape.convert(values.flatten(column)), get_item_counts(column)),
        item_shape.key_patterns,
    )


def _infer_map_shape(maps: pl.Series, max_depth: int) -> _ValueShape | None:
    """The shape of maps that all have the same keys."""
    keys, entry_values = values.flatten_entries(maps)
    distinct_keys = keys.unique(maintain_order=True)
    if not 0 < len(distinct_keys) == get_item_counts(maps).min() or distinct_keys.str.contains(r"^[\\^*]").any():
        return None
    member_by_key = {}
    for key in distinct_keys:
        if (shape := _infer_value_shape(entry_values.filter(keys == key), max_depth)) is None:
            return None
        member_by_key[key] = _MemberShape(shape)

    def convert_to_maps(structs: pl.Series) -> pl.Series:
        members_and_columns = zip(member_by_key.items(), structs.drop_nulls().struct.unnest(), strict=True)
        maps = make_maps_from_columns(
            {key: member.shape.convert(column) for (key, member), column in members_and_columns}
        )
        return values.scatter_by_mask(maps, structs.is_not_null())

    return _create_object_shape(member_by_key, convert_to_maps)
