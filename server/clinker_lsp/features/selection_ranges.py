"""Selection ranges: nested spans around a cursor, from a word through CXL and YAML to the whole file."""

import re
from collections.abc import Iterator

from clinker_engine.analysis.result import Analysis
from clinker_engine.base.span import Span
from clinker_engine.base.yaml.tree import YamlMapping, YamlScalar
from clinker_engine.cxl.tree import flatten_statements, walk_subexpressions
from clinker_lsp.features.cxl_programs import find_program_at
from clinker_lsp.features.outline import trim_span_end
from clinker_lsp.features.yaml_sites import get_yaml_path

_WORD_PATTERN = re.compile(r"\w+")


def get_selection_ranges(analysis: Analysis, offset: int) -> list[Span]:
    """The largest span comes first, and each contains the next."""
    file = analysis.file
    ranges = [Span.from_offsets(file, 0, len(file.text))]
    candidates = (trim_span_end(span) for span in _iter_candidate_spans(analysis, offset) if span.file is file)
    for span in sorted(candidates, key=lambda span: span.start - span.end):
        is_nested = ranges[-1].start <= span.start and span.end <= ranges[-1].end
        if span.contains_offset(offset) and is_nested and span.text != ranges[-1].text:
            ranges.append(span)
    return ranges


def _iter_candidate_spans(analysis: Analysis, offset: int) -> Iterator[Span]:
    file = analysis.file
    line_index, column_index = file.get_position(offset)
    yield from (
        Span.from_offsets(file, *word_match.span())
        for word_match in _WORD_PATTERN.finditer(
            file.text, offset - column_index, offset - column_index + len(file.get_line(line_index))
        )
    )
    for path_entry in get_yaml_path(analysis.document, None, offset) if analysis.document else ():
        yield path_entry.node.span
        if isinstance(path_entry.node, YamlScalar):
            yield path_entry.node.inner_span
        elif isinstance(path_entry.node, YamlMapping):
            entries = path_entry.node.entries.values()
            yield from (
                Span.from_offsets(file, key.span.start, max(key.span.end, value.span.end)) for key, value in entries
            )
    program = find_program_at(analysis, offset)
    for statement in flatten_statements(program.statements) if program else ():
        if statement.span.contains_offset(offset):
            yield statement.span
            yield from (expression.span for expression in walk_subexpressions(statement))
