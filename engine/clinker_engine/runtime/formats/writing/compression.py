"""Compresses an output whose path ends in `.gz`."""

import gzip
import shutil

from clinker_engine.pipeline.endpoints.file_types import GZIP_COMPRESSION_LEVEL, GZIP_SUFFIX
from clinker_engine.runtime.io.staged_file import StagedFile

_BUFFER_BYTES = 1024**2


def compress_if_gzip(output: StagedFile) -> None:
    """Call this after the last write. The header has no name or time, so equal content gives equal bytes."""
    if output.path.suffix.lower() != GZIP_SUFFIX:
        return
    with (
        output.take_previous_content() as uncompressed_file,
        output.open_for_append() as file,
        gzip.GzipFile("", "wb", GZIP_COMPRESSION_LEVEL, file, mtime=0) as stream,
    ):
        shutil.copyfileobj(uncompressed_file, stream, _BUFFER_BYTES)
