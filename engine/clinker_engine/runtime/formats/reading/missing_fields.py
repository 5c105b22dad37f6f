"""Reports declared fields that a file lacks, with a fix that reads a similar field."""

from collections.abc import Collection, Iterable, Iterator

from clinker_engine.base.diagnostics import Diagnostic, Fix, find_closest_name
from clinker_engine.base.span import Edit
from clinker_engine.base.yaml.tree import quote_unless_safe
from clinker_engine.jobs.edits import create_key_insertion
from clinker_engine.pipeline.endpoints import data_differences
from clinker_engine.pipeline.endpoints.columns import SchemaColumn
from clinker_engine.runtime.formats.error_messages import describe_missing_field
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration


def check_missing_columns(
    columns: Iterable[SchemaColumn], field_names: Collection[str], declaration: SourceDeclaration
) -> Iterator[Diagnostic]:
    undeclared_names = [name for name in field_names if name not in declaration.column_by_field]
    for column in columns:
        if (name := column.physical_name) not in field_names and column.default is None:
            fixes = (
                [create_source_name_fix(column, suggestion)]
                if (suggestion := find_closest_name(name, undeclared_names))
                else []
            )
            yield data_differences.FILE_MISMATCH.create_diagnostic(
                name.span, describe_missing_field(column, undeclared_names), *fixes
            )


def create_source_name_fix(column: SchemaColumn, field_name: str) -> Fix:
    name_yaml = quote_unless_safe(field_name, in_flow=True)
    source_name_node = column.yaml.get("source_name")
    edit = (
        Edit(source_name_node.span, name_yaml)
        if source_name_node
        else create_key_insertion(column.yaml, f"source_name: {name_yaml}")
    )
    return Fix(f"Read the file's `{field_name}`", (edit,))
