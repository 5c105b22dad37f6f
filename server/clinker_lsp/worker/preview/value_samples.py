"""The hover task: sample values of the expression or column under the cursor."""

from collections.abc import Iterator

from clinker_engine.base.span import Span
from clinker_engine.cxl.cursor import find_expression_at
from clinker_engine.cxl.tree import CxlLiteral, LetStatement, flatten_statements
from clinker_engine.pipeline.edge import Port
from clinker_engine.runtime.cxl import value_samples
from clinker_engine.runtime.data_diagnostics import truncate_value
from clinker_lsp.features.cxl_programs import find_program_at
from clinker_lsp.features.lineage import find_column_at
from clinker_lsp.features.preview.results import HoverSample
from clinker_lsp.worker.context import TaskContext
from clinker_lsp.worker.preview.session import PreviewSession, get_session


def get_hover_sample(context: TaskContext, offset: int) -> HoverSample | None:
    session = get_session(context)
    sample = session and next(_iter_candidate_samples(session, offset), None)
    return to_hover_sample(sample) if session and sample and sample.row_count else None


def to_hover_sample(sample: value_samples.ValueSample) -> HoverSample:
    return HoverSample(
        values=[truncate_value(value) for value in sample.values],
        row_count=sample.row_count,
        null_count=sample.null_count,
    )


def _iter_candidate_samples(session: PreviewSession, offset: int) -> Iterator[value_samples.ValueSample]:
    sampled_spans = session.sample_collector.spans
    yield from (
        session.sample_collector.get_sample(span)
        for span in _iter_cxl_spans_at(session, offset)
        if span in sampled_spans
    )
    if column_reference := find_column_at(session.analysis, offset):
        qualified_port_name, column_name = column_reference
        if (batch := session.get_rows(Port.parse(qualified_port_name))) and batch.has_column(column_name):
            yield value_samples.sample_column(batch.get_column(column_name))


def _iter_cxl_spans_at(session: PreviewSession, offset: int) -> Iterator[Span]:
    if program := find_program_at(session.analysis, offset):
        if (expression := find_expression_at(program, offset)) and not isinstance(expression, CxlLiteral):
            yield expression.span
        let_statements = (
            statement for statement in flatten_statements(program.statements) if isinstance(statement, LetStatement)
        )
        yield from (
            let_statement.span for let_statement in let_statements if let_statement.local.span.contains_offset(offset)
        )
