"""Turns the inferred entries of a file's fields into schema entries that a pipeline can contain and CXL can read."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, count

from clinker_engine.base.yaml.edits import FlowMapping, YamlValue
from clinker_engine.cxl.syntax.tokens import is_cxl_name, to_cxl_name

type SchemaEntry = dict[str, YamlValue]

_SUBSTITUTION_DOLLAR = re.compile(r"\$(?=[${])|(?<=\$)\$")


def assign_column_names(
    schema_entries: Sequence[SchemaEntry], reserved_names: Iterable[str] = ()
) -> dict[str, FlowMapping]:
    """The entries by field name. A field whose name CXL cannot spell gets an unused `name`, and a `source_name`."""
    used_names = {*reserved_names, *(str(entry["name"]) for entry in schema_entries)}
    entries_by_field = {}
    for column_number, entry in enumerate(schema_entries, 1):
        field_name = str(entry["name"])
        entries_by_field[field_name] = FlowMapping(entry)
        if not is_cxl_name(field_name):
            stem = to_cxl_name(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", field_name)) or f"column_{column_number}"
            candidates = chain([stem], (f"{stem}_{suffix}" for suffix in count(2)))
            used_names.add(column_name := next(candidate for candidate in candidates if candidate not in used_names))
            entries_by_field[field_name] |= {"name": column_name, "source_name": escape_substitutions(field_name)}
    return entries_by_field


def escape_substitutions(text: str) -> str:
    """Escapes text from a data file so that `${NAME}` substitution leaves it unchanged."""
    return _SUBSTITUTION_DOLLAR.sub("$$", text)
