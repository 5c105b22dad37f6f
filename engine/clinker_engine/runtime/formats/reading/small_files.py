"""Reads consecutive small files of a source as if they were one, since each block has a fixed cost in every node."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple, Protocol, runtime_checkable

from clinker_engine.pipeline.endpoints.file_types import is_gzip_path
from clinker_engine.runtime import values
from clinker_engine.runtime.formats.reading.byte_sources import MemoryByteSource
from clinker_engine.runtime.formats.reading.data_file import DataFile, RawBlock, count_line_ends
from clinker_engine.runtime.io.file_selection import InputFile

MAX_SMALL_FILE_BYTES = 256 * 1024
_MAX_GROUP_FILES = 1024


class MergedFiles(NamedTuple):
    blocks: list[RawBlock]
    """Their offsets and line numbers have no meaning."""
    file_row_counts: list[int]


@runtime_checkable
class SmallFileReader(Protocol):
    def read_small_files(self, files: Sequence[DataFile]) -> MergedFiles | None:
        """After None or a `DataError`, the caller reads the files separately, which also locates the error."""


def group_small_files(files: Sequence[InputFile], max_bytes: int) -> Iterator[range]:
    """The indexes of consecutive small files of at most `max_bytes` in total, or the index of any other file alone."""
    first_index, group_bytes = 0, 0
    for index, file in enumerate(files):
        stored_bytes = file.stat_result.st_size
        charged_bytes = (
            stored_bytes
            if stored_bytes <= MAX_SMALL_FILE_BYTES and not is_gzip_path(file.display_path)
            else max_bytes + 1
        )
        if index > first_index and (group_bytes + charged_bytes > max_bytes or index - first_index == _MAX_GROUP_FILES):
            yield range(first_index, index)
            first_index, group_bytes = index, 0
        group_bytes += charged_bytes
    if files:
        yield range(first_index, len(files))


def load_small_file(input_file: InputFile) -> DataFile:
    """Raises `OSError` if the file cannot be read."""
    source = MemoryByteSource(input_file.path.read_bytes())
    return DataFile(input_file.path, input_file.display_path, input_file.declared_path.span, byte_source=source)


def read_concatenated_files(
    files: Sequence[DataFile], read_blocks: Callable[[DataFile], Iterable[RawBlock]]
) -> MergedFiles | None:
    """Reads the rest of each file, from its `offset` on. None unless each of its lines is one row."""
    contents = [file.read(file.offset, MAX_SMALL_FILE_BYTES + 1) for file in files]
    if max(map(len, contents)) > MAX_SMALL_FILE_BYTES:  # The file has grown since it was selected.
        return None
    contents = [content if content.endswith(b"\n") or not content else content + b"\n" for content in contents]
    joined_file = DataFile(files[0].path, files[0].display_path, byte_source=MemoryByteSource(b"".join(contents)))
    blocks, row_counts = list(read_blocks(joined_file)), list(map(count_line_ends, contents))
    return MergedFiles(blocks, row_counts) if sum(block.row_count for block in blocks) == sum(row_counts) else None


def concat_file_blocks(blocks_by_file: Iterable[Iterable[RawBlock]]) -> MergedFiles:
    """All blocks must have the same fields, and no key orders."""
    block_lists = list(map(list, blocks_by_file))
    row_counts = [sum(block.row_count for block in blocks) for blocks in block_lists]
    if not (blocks := list(chain.from_iterable(block_lists))):
        return MergedFiles([], row_counts)
    fields = {name: values.concat([block.fields[name] for block in blocks]).rechunk() for name in blocks[0].fields}
    empty_row_count = sum(block.empty_row_count for block in blocks)
    return MergedFiles([RawBlock(fields, sum(row_counts), 0, list, empty_row_count=empty_row_count)], row_counts)
