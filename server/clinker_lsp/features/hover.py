"""Hover for the name, expression or key under the cursor."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import starmap
from typing import NamedTuple

from clinker_engine.analysis.file_kinds import FileKind
from clinker_engine.analysis.result import Analysis
from clinker_engine.base.source import SourceFile
from clinker_engine.base.span import Span
from clinker_engine.cxl.builtins import (
    AGGREGATE_BY_NAME,
    BUILTIN_VARIABLES,
    DESCRIPTION_BY_SCOPE,
    METHOD_BY_NAME,
    WINDOW_FUNCTION_BY_NAME,
)
from clinker_engine.cxl.completion_candidates import KEYWORD_DOCS
from clinker_engine.cxl.cursor import find_expression_at
from clinker_engine.cxl.highlight import HighlightedToken, iter_highlights
from clinker_engine.cxl.program import CxlProgram
from clinker_engine.cxl.tree import Expression, VariableRead, WindowCall
from clinker_engine.cxl.types import Kind
from clinker_engine.shapes import ChoiceShape, CodeShape, Shape
from clinker_lsp.features.cxl_programs import find_program_at
from clinker_lsp.features.descriptions import format_function_doc, format_key_doc
from clinker_lsp.features.jobs.hover import iter_job_hovers
from clinker_lsp.features.markdown import format_code_block, format_code_span, join_paragraphs
from clinker_lsp.features.references import find_occurrence_at
from clinker_lsp.features.symbol_docs import describe_symbol
from clinker_lsp.features.toml_sites import find_toml_site
from clinker_lsp.features.yaml_sites import find_site_at
from clinker_lsp.state.project import Project

_REST_OF_WORD_PATTERN = re.compile(r"[\w-]*")


class HoverContent(NamedTuple):
    span: Span
    markdown: str


def get_hover(project: Project, analysis: Analysis, offset: int) -> HoverContent | None:
    """Concatenates the results of all providers."""
    hovers = [hover for provider in _HOVER_PROVIDERS for hover in provider(project, analysis, offset)]
    return (
        HoverContent(hovers[0].span, project.redact("\n\n---\n\n".join(hover.markdown for hover in hovers)))
        if hovers
        else None
    )


def _iter_symbol_or_syntax_hovers(project: Project, analysis: Analysis, offset: int) -> Iterator[HoverContent]:
    occurrence = find_occurrence_at(analysis, offset)
    if occurrence and (markdown := describe_symbol(project, analysis, occurrence)):
        yield HoverContent(occurrence.span, markdown)
    elif program := find_program_at(analysis, offset):
        yield from _iter_cxl_hovers(program, offset)
    elif analysis.document:
        yield from _iter_yaml_hovers(analysis, offset)
    elif analysis.kind is FileKind.SETTINGS:
        yield from _iter_toml_hovers(analysis.file, offset)


def _iter_cxl_hovers(program: CxlProgram, offset: int) -> Iterator[HoverContent]:
    text_index, expression = program.fragment.get_text_index_at_offset(offset), find_expression_at(program, offset)
    tokens = [token for token in iter_highlights(program, text_index, text_index) if token.span.contains_offset(offset)]
    if tokens and (markdown := _describe_builtin(tokens[-1], expression)):
        yield HoverContent(tokens[-1].span, markdown)
    elif tokens and tokens[-1].category == "comment":
        return
    elif expression and expression.type.kind is not Kind.UNKNOWN:
        yield HoverContent(expression.span, format_code_block([str(expression.type)]))


def _describe_builtin(token: HighlightedToken, expression: Expression | None) -> str | None:
    word = token.span.text
    if token.category in ("method", "function"):
        is_window = isinstance(expression, WindowCall)
        function = (
            WINDOW_FUNCTION_BY_NAME
            if is_window
            else METHOD_BY_NAME
            if token.category == "method"
            else AGGREGATE_BY_NAME
        ).get(word)
        if function and expression and expression.type.kind is not Kind.UNKNOWN:
            function = function._replace(result_type=expression.type)
        return function and join_paragraphs(format_code_block([function.signature]), format_function_doc(function))
    if token.category == "namespace":
        return DESCRIPTION_BY_SCOPE.get(word.lstrip("$"))
    if isinstance(expression, VariableRead) and (
        builtin_variable := BUILTIN_VARIABLES.get(expression.scope, {}).get(word)
    ):
        return join_paragraphs(
            format_code_block([f"${expression.scope}.{word}: {builtin_variable.type}"]), builtin_variable.doc
        )
    if token.category == "keyword" and word in KEYWORD_DOCS:
        return join_paragraphs(expression and format_code_block([str(expression.type)]), KEYWORD_DOCS[word])
    return None


def _iter_yaml_hovers(analysis: Analysis, offset: int) -> Iterator[HoverContent]:
    site = find_site_at(analysis.document, analysis.shape, offset) if analysis.document else None
    if site is None:
        return
    scalar_text, shape = site.scalar.text, site.shape
    if site.is_on_key and (key_declaration := site.entries_from_root[-1].get_key_declaration(scalar_text)):
        yield HoverContent(
            site.scalar.inner_span, join_paragraphs(format_code_span(scalar_text), format_key_doc(key_declaration))
        )
    elif doc := _get_doc_by_value(shape).get(scalar_text):
        yield HoverContent(site.scalar.inner_span, join_paragraphs(format_code_span(scalar_text), doc))
    elif (
        isinstance(shape, ChoiceShape)
        and site.key_path
        and (key_declaration := site.entries_from_root[-2].get_key_declaration(site.key_path[-1]))
    ):
        yield HoverContent(
            site.scalar.inner_span,
            join_paragraphs(format_code_span(key_declaration.name), format_key_doc(key_declaration)),
        )


def _iter_toml_hovers(file: SourceFile, offset: int) -> Iterator[HoverContent]:
    end = rest_of_word_match.end() if (rest_of_word_match := _REST_OF_WORD_PATTERN.match(file.text, offset)) else offset
    if (
        (site := find_toml_site(file.text, end))
        and not site.key_before_equals
        and (key_declaration := site.declaration_by_key.get(site.prefix))
    ):
        yield HoverContent(
            Span.from_offsets(file, end - len(key_declaration.name), end),
            join_paragraphs(format_code_span(key_declaration.name), format_key_doc(key_declaration)),
        )


def _get_doc_by_value(shape: Shape[object] | None) -> Mapping[str, str]:
    return (
        shape.choices
        if isinstance(shape, ChoiceShape)
        else shape.special_values
        if isinstance(shape, CodeShape)
        else {}
    )


def _iter_job_hover_contents(project: Project, analysis: Analysis, offset: int) -> Iterator[HoverContent]:
    return starmap(HoverContent, iter_job_hovers(analysis, offset))


_HOVER_PROVIDERS: tuple[Callable[[Project, Analysis, int], Iterable[HoverContent]], ...] = (
    _iter_symbol_or_syntax_hovers,
    _iter_job_hover_contents,
)
