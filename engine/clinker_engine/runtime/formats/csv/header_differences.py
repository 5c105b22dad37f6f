"""Reports where upstream would read a CSV header differently, with fixes."""

from collections.abc import Iterator

from clinker_engine.base.diagnostics import Diagnostic, Fix
from clinker_engine.base.span import Edit
from clinker_engine.base.yaml.tree import YamlMapping, to_double_quoted
from clinker_engine.jobs.edits import create_key_insertion
from clinker_engine.pipeline.endpoints import data_differences
from clinker_engine.pipeline.endpoints.source_config import CsvSourceConfig
from clinker_engine.runtime.formats.csv.header import CsvHeader
from clinker_engine.runtime.formats.reading.data_file import DataFile, quote_excerpt
from clinker_engine.runtime.formats.reading.missing_fields import create_source_name_fix
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration


def diagnose_header_differences(
    file: DataFile, header: CsvHeader, config: CsvSourceConfig, declaration: SourceDeclaration
) -> Iterator[Diagnostic]:
    if (delimiter := header.dialect.delimiter) != (config.options.delimiter or ","):
        yield _diagnose_delimiter(file, config, to_double_quoted(delimiter))
    if header.has_title_rows:
        detail = f"The header of `{file.display_path}` is on line {header.line_number}."
        yield data_differences.TITLE_ROWS.create_diagnostic(config.get_key_span("schema"), detail=detail)
    for name, cell in zip(header.field_names, header.cells, strict=True):
        if config.options.has_header and name != cell and (column := declaration.column_by_field.get(name)):
            detail = f"The header of `{file.display_path}` has {quote_excerpt(cell)}."
            yield data_differences.INEXACT_HEADER.create_diagnostic(
                column.physical_name.span, create_source_name_fix(column, cell), detail=detail
            )


def _diagnose_delimiter(file: DataFile, config: CsvSourceConfig, quoted_delimiter: str) -> Diagnostic:
    fix_title, options_node = f"Set the delimiter to {quoted_delimiter}", config.yaml.get("options")
    if (
        isinstance(options_node, YamlMapping)
        and (delimiter_node := options_node.get("delimiter"))
        and config.options.delimiter
    ):
        message = f"The file's header has the declared columns if the delimiter is {quoted_delimiter}."
        return data_differences.FILE_MISMATCH.create_diagnostic(
            delimiter_node.span, message, Fix(fix_title, (Edit(delimiter_node.span, quoted_delimiter),))
        )
    edits = []
    if options_node is None:
        edits.append(create_key_insertion(config.yaml, f"options: {{ delimiter: {quoted_delimiter} }}"))
    elif isinstance(options_node, YamlMapping) and options_node.entries and "delimiter" not in options_node.entries:
        edits.append(create_key_insertion(options_node, f"delimiter: {quoted_delimiter}"))
    fixes = (Fix(fix_title, (edit,)) for edit in edits)
    detail = f"The delimiter of `{file.display_path}` is {quoted_delimiter}."
    return data_differences.DETECTED_DELIMITER.create_diagnostic(config.type.span, *fixes, detail=detail)
