"""Markdown for keys, functions and columns, shared by hover and completion."""

from functools import cache, lru_cache
from pathlib import Path

from clinker_engine.base.symbols import Symbol
from clinker_engine.cxl.builtins import BuiltinFunction
from clinker_engine.cxl.schema import Schema
from clinker_engine.shapes import KeyDeclaration, Struct
from clinker_lsp.features.markdown import format_code_block, format_code_span, join_paragraphs

MAX_LISTED_COLUMNS = 40


@cache
def format_key_doc(key: KeyDeclaration[object]) -> str:
    sentences = [] if isinstance(key.shape, Struct) else [f"Takes {key.shape.description}."]
    if key.is_required:
        sentences.append("Required.")
    elif default_text := key.format_default():
        sentences.append(f"Default: {format_code_span(default_text)}.")
    return join_paragraphs(key.doc, " ".join(sentences))


@cache
def format_function_doc(function: BuiltinFunction) -> str:
    return join_paragraphs(
        function.doc, f"{format_code_span(function.example)} gives {format_code_span(function.example_result)}"
    )


@lru_cache(maxsize=4096)
def format_column_origin(column_symbol: Symbol) -> str:
    return f"From {format_code_span(column_symbol.owner or Path(column_symbol.file).name)}."


def format_columns_block(schema: Schema) -> str:
    lines = [f"{column.name}: {column.type}" for column, _ in zip(schema, range(MAX_LISTED_COLUMNS), strict=False)]
    if (omitted_count := len(schema.columns) - len(lines)) > 0:
        lines.append(f"# and {omitted_count} more")
    if schema.is_incomplete:
        lines.append("# An error in this or an earlier node may hide more columns.")
    return format_code_block(lines or ["# No columns."])
