"""Where the records and the header values of a data file are, for `clinker init --from`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from clinker_engine.base.yaml.edits import YamlValue
from clinker_engine.cxl.syntax.tokens import is_cxl_name

type ReadOptions = dict[str, YamlValue]
type ValuePath = tuple[str, ...]
"""The JSON keys or the XML names from the root to a value."""

HEAD_BYTES = 16 * 1024**2
_MAX_RECORD_SETS = 12
_MAX_HEADER_FIELDS = 100


class HeaderSection(NamedTuple):
    path: ValuePath
    type_by_field: dict[str, str]


class FileStructure(NamedTuple):
    record_set_options: list[ReadOptions]
    """The `options` of the source that reads each set of records."""
    header_sections: Sequence[HeaderSection] = ()
    """The `$doc` sections for values outside the records."""
    unread_paths: Sequence[ValuePath] = ()
    """The values that are in no record and no section."""
    has_unexamined_values: bool = False
    """Whether values outside the records may follow the first `HEAD_BYTES`."""
    keyed_object_paths: Sequence[ValuePath] = ()
    """The JSON objects whose keys are the ids of records."""
    has_many_ids: bool = False
    """Whether one of those has too many records to give each its own columns."""


def select_largest_paths(size_by_path: Mapping[ValuePath, int]) -> dict[ValuePath, int]:
    """At most `_MAX_RECORD_SETS` items, in their order."""
    largest_paths = dict(Counter(size_by_path).most_common(_MAX_RECORD_SETS))
    return {path: size for path, size in size_by_path.items() if path in largest_paths}


def covers_half(size_by_path: Mapping[ValuePath, int], document_size: int) -> bool:
    return bool(size_by_path) and 2 * sum(select_largest_paths(size_by_path).values()) >= document_size


def select_header_sections(
    type_by_path: Mapping[ValuePath, str | None], record_paths: Iterable[ValuePath], *, exceeds_head: bool
) -> tuple[list[HeaderSection], list[ValuePath]]:
    """The sections that read the most values on upstream too, and the paths of the other values.

    The type of a value that no section can hold is None. Upstream gives null for a section inside another, and it
    keeps all of a section in memory, so in a large file no section encloses the records.
    """
    excluded_sections = list_ancestors(record_paths) if exceeds_head else ()
    readable_paths = (
        path
        for path, type_name in type_by_path.items()
        if type_name and is_cxl_name(path[-1]) and path[:-1] not in excluded_sections
    )
    fields_by_section: dict[ValuePath, dict[str, str]] = {}
    for path in islice(readable_paths, _MAX_HEADER_FIELDS):
        fields_by_section.setdefault(path[:-1], {})[path[-1]] = str(type_by_path[path])
    for outer_path in sorted(fields_by_section, key=len, reverse=True):
        inner_paths = [path for path in fields_by_section if outer_path in list_ancestors([path])]
        inner_field_count = sum(len(fields_by_section[path]) for path in inner_paths)
        for path in inner_paths if len(fields_by_section[outer_path]) >= inner_field_count else [outer_path]:
            del fields_by_section[path]
    return (
        [HeaderSection(*section) for section in fields_by_section.items()],
        [path for path in type_by_path if path[-1] not in fields_by_section.get(path[:-1], ())],
    )


def list_ancestors(paths: Iterable[ValuePath]) -> list[ValuePath]:
    return [path[:length] for path in paths for length in range(len(path))]


def is_within(path: ValuePath, enclosing_paths: Iterable[ValuePath]) -> bool:
    """Whether `path` starts with one of `enclosing_paths`."""
    return any(path[: len(enclosing_path)] == enclosing_path for enclosing_path in enclosing_paths)
