"""What the suffix of a source's or a sink's path implies: compression, or a format that is not supported."""

from collections.abc import Iterator

from clinker_engine.base.compatibility import Difference
from clinker_engine.base.diagnostics import Diagnostic, Rule
from clinker_engine.shapes import SpannedString

GZIP_COMPRESSION_LEVEL = 6
GZIP_SUFFIX = ".gz"

_DESCRIPTION_AND_HINT_BY_SUFFIX = {
    ".xlsx": ("an Excel workbook", "Export the sheet as CSV."),
    ".xls": ("an Excel workbook", "Export the sheet as CSV."),
    ".parquet": ("a Parquet file", "Use CSV or JSON."),
    ".zip": ("a ZIP archive", "Use the extracted files, or gzip."),
}

UNSUPPORTED_FILE_TYPE = Rule(
    "unsupported-file-type",
    "A path names a type of file that is not supported",
    """Sources and sinks cannot read or write Excel workbooks (`.xlsx`, `.xls`), Parquet files or ZIP archives. Convert
    the data to a text format, which may be compressed with gzip (`.gz`).""",
)
GZIP_PATH = Difference(
    "gzip",
    "A path that ends in `.gz`",
    local="A source decompresses the file, and a sink compresses it.",
    upstream="Upstream neither decompresses nor compresses a `.gz` file.",
    rewrite="Compress or decompress the file outside the pipeline.",
)


def is_gzip_path(path: str) -> bool:
    return path.lower().endswith(GZIP_SUFFIX)


def describe_unsupported_file_type(path: str) -> str | None:
    """An error message if the suffix of `path`, before any `.gz`, is that of an unsupported format."""
    name = path.lower().removesuffix(GZIP_SUFFIX)
    for suffix, (description, hint) in _DESCRIPTION_AND_HINT_BY_SUFFIX.items():
        if name.endswith(suffix):
            return f"A path that ends in `{suffix}` is {description}, which is not supported. {hint}"
    return None


def check_file_type(path: SpannedString) -> Iterator[Diagnostic]:
    """`path` may also be a glob."""
    if message := describe_unsupported_file_type(path):
        yield UNSUPPORTED_FILE_TYPE.create_diagnostic(path.span, message)
    elif is_gzip_path(path):
        yield GZIP_PATH.create_diagnostic(path.span)
