"""`split_to_rows`: one row for each occurrence of a repeated field, up to `max_output_rows_per_input`."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, repeat

import msgspec

from clinker_engine.base.limits import MAX_INT, MIN_INT
from clinker_engine.pipeline.endpoints.source_config import RowSplit, SourceConfig
from clinker_engine.runtime.formats.reading.flattening import OVER_LIMIT_RECORD_FIELD, Fields


def get_scalar_name_and_field_prefix(split: RowSplit) -> tuple[str, str]:
    """The name for an occurrence that is a scalar, and the prefix for the fields of one that has fields."""
    field_name = str(split.field)
    return (field_name.rpartition(".")[2], "") if split.mode == "extract" else (field_name, f"{field_name}.")


def build_row_per_occurrence(
    preceding_fields: Fields, occurrences: list[Fields], following_fields: Fields, split: RowSplit
) -> Iterable[Fields]:
    """One row for each occurrence. Its fields override the record's, and its position overrides both."""
    if not occurrences:
        return [preceding_fields | following_fields] if split.keep_empty else []
    if (position_column_name := split.position_column) is not None:
        for occurrence_number, occurrence in enumerate(occurrences, 1):
            occurrence[str(position_column_name)] = occurrence_number
    return ({**preceding_fields, **occurrence, **following_fields, **occurrence} for occurrence in occurrences)


def split_record(
    fields: Fields,
    config: SourceConfig,
    split_row: Callable[[Fields, RowSplit], Iterable[Fields]],
    original_record: object,
) -> list[Fields]:
    """Apply each split in turn, without computing the rows past the limit.

    The first row past the limit is replaced by one that holds only `original_record`, as `OVER_LIMIT_RECORD_FIELD`.
    """
    lazy_rows: Iterator[Fields] = iter((fields,))
    for split in config.split_to_rows:
        lazy_rows = chain.from_iterable(map(split_row, lazy_rows, repeat(split)))
    if not (row_limit := min(config.max_output_rows_per_input, MAX_INT - 1)):
        return list(lazy_rows)
    rows = list(islice(lazy_rows, row_limit + 1))
    if len(rows) > row_limit:
        rows[-1] = {OVER_LIMIT_RECORD_FIELD: _encode_dead_letter_record(original_record)}
    return rows


def _encode_dead_letter_record(record: object) -> str:
    """As upstream writes it in a dead letter: JSON in which each nested value is tagged with its type."""
    if isinstance(record, dict):
        return msgspec.json.encode({key: _tag_with_type(value) for key, value in record.items()}).decode()
    return msgspec.json.encode(list(map(_tag_with_type, record)) if isinstance(record, list) else None).decode()


def _tag_with_type(value: object) -> object:
    match value:
        case bool():
            return {"Bool": value}
        case int() if MIN_INT <= value <= MAX_INT:
            return {"Integer": value}
        case int():
            return {"Float": value}
        case float() | bytes():
            return {"Float": float(value)}
        case str():
            return {"String": value}
        case list():
            return {"Array": list(map(_tag_with_type, value))}
        case dict():
            return {"Map": [(key, _tag_with_type(item)) for key, item in value.items()]}
    return "Null"
