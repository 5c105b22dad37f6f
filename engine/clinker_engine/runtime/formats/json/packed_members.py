"""Carries the members of a JSON record that no node names from the source to a JSON sink, as one text for each row.

A column for each field would cost in proportion to the number of distinct keys, which is unbounded.
"""

from itertools import chain
from typing import cast

import msgspec
import polars as pl

from clinker_engine.runtime import values
from clinker_engine.runtime.batch import HIDDEN_PREFIX
from clinker_engine.runtime.formats.json.numbers import NumberText, decode_number
from clinker_engine.runtime.formats.reading.data_file import split_into_lines
from clinker_engine.runtime.formats.reading.flattening import Fields, has_flattenable_keys
from clinker_engine.runtime.formats.reading.undeclared_usage import UndeclaredFieldUsage
from clinker_engine.runtime.values.text import concat_strings

PACKED_MEMBERS_COLUMN = f"{HIDDEN_PREFIX}packed members"
"""A compact JSON object. It is null in a row whose fields are all columns."""


def partition_referenced_members(
    records: list[object], usage: UndeclaredFieldUsage
) -> tuple[list[Fields], list[Fields]] | None:
    """The referenced and the other members of each record. None unless all records are objects, and some have
    both kinds.
    """
    if set(map(type, records)) != {dict}:
        return None
    objects = cast(list[Fields], records)
    keys = dict.fromkeys(chain.from_iterable(objects))
    referenced_keys = list(filter(usage.is_referenced_key, keys))
    if len(referenced_keys) == len(keys):
        return None
    unreferenced_members = list(map(dict.copy, objects))
    return [
        {key: members.pop(key) for key in referenced_keys if key in members} for members in unreferenced_members
    ], unreferenced_members


def pack_members(objects: list[Fields]) -> tuple[pl.Series, pl.Series]:
    """The text of each object, and that of all numbers in them that were decoded as `NumberText`."""
    number_texts: list[NumberText] = []

    def encode_number(text: NumberText) -> msgspec.Raw:
        number_texts.append(text)
        return msgspec.Raw(text)

    lines = split_into_lines(msgspec.json.Encoder(enc_hook=encode_number).encode_lines(objects))
    return lines, pl.Series(number_texts, dtype=pl.Binary).cast(pl.String)


def append_packed_members(object_texts: pl.Series, packed_members: pl.Series, *, preserves_nulls: bool) -> pl.Series:
    """Merges two columns of JSON objects that have no key in common."""
    if not preserves_nulls and (has_null := values.is_true(packed_members.str.contains(":null", literal=True))).any():
        decoder = msgspec.json.Decoder(float_hook=decode_number)
        decoded_objects = decoder.decode_lines(packed_members.filter(has_null).str.join("\n").item())
        texts, _ = pack_members(list(map(_remove_null_members, decoded_objects)))
        packed_members = values.coalesce(values.scatter_by_mask(texts, has_null), packed_members)
    merged_texts = concat_strings(object_texts.str.strip_suffix("}"), ",", packed_members.str.strip_prefix("{"))
    merged_texts = values.choose(object_texts == "{}", packed_members, merged_texts)
    return values.choose(packed_members != "{}", merged_texts, object_texts)


def _remove_null_members(members: Fields) -> Fields:
    """Omits what the encoder would if `members` were flattened: each null field, and an object of only those."""
    retained_members = {}
    for key, value in members.items():
        retained_value = (
            _remove_null_members(value) or None if type(value) is dict and has_flattenable_keys(value) else value
        )
        if retained_value is not None:
            retained_members[key] = retained_value
    return retained_members
