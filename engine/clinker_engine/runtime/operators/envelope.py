"""The envelope node, which regroups rows into documents and computes their header and footer sections."""

from array import array
from collections.abc import Callable, Iterator, Mapping
from typing import cast

import polars as pl

from clinker_engine.base.fragment import Fragment
from clinker_engine.cxl.tree import Expression
from clinker_engine.pipeline.endpoints.document_differences import REPLACED_SECTION_CONFLICT
from clinker_engine.pipeline.nodes.envelope import EnvelopeNode
from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import HIDDEN_PREFIX, ORIGIN_COLUMN, Batch
from clinker_engine.runtime.cxl.aggregation import Aggregation
from clinker_engine.runtime.cxl.evaluator import Evaluator, ExpressionResult
from clinker_engine.runtime.diagnostics import report_difference
from clinker_engine.runtime.documents import DOCUMENT_ID_COLUMN, Document, DocumentDelimiters, Section
from clinker_engine.runtime.error_handling.failures import create_error_from_first_failure, get_row_location
from clinker_engine.runtime.errors import EvaluationError
from clinker_engine.runtime.execution.operator import Operator, OperatorResult, RunContext, get_expression
from clinker_engine.runtime.execution.schedule import get_input_names
from clinker_engine.runtime.formats.reading.sections import find_document_usage
from clinker_engine.runtime.operators.document_identity import DOCUMENT_RANK_COLUMN, DocumentIdResolver
from clinker_engine.runtime.operators.partial_aggregates import PartialAggregates
from clinker_engine.runtime.origins import RowLocation
from clinker_engine.runtime.secrets import mask_failure
from clinker_engine.runtime.spill import SpillBuffer
from clinker_engine.shapes import SpannedString

_BODY_INPUT_INDEX, _HEADER_INPUT_INDEX = 0, 1
_FIRST_ORIGIN_COLUMN = f"{HIDDEN_PREFIX}first origin"

type _Sections = dict[str, Section]


class EnvelopeOperator(Operator):
    """Buffers the body if it computes sections, because later nodes read the footer on each of a document's rows."""

    def __init__(self, stage: PlanStage, run: RunContext) -> None:
        self._stage, self._run = stage, run
        self._node = cast(EnvelopeNode, stage.checked_node.node)
        self._config = config = self._node.config
        self.sequential_input_groups = [[_HEADER_INPUT_INDEX], [_BODY_INPUT_INDEX]] if self._node.header else ()
        self._is_concat = config.strategy == "concat"
        self._computed_section_names = {*config.header, *config.footer}
        self._document_resolver = DocumentIdResolver(stage, run)
        self._evaluator = Evaluator(stage, run)
        programs = [stage.checked_node.programs[code] for fields in config.footer.values() for code in fields.values()]
        self._aggregation = Aggregation(self._evaluator, programs)
        self._footer_aggregates = PartialAggregates(run, [DOCUMENT_RANK_COLUMN], self._aggregation)
        self._body_rows = SpillBuffer(run.memory)
        self._header_id_and_location_by_canonical_id: dict[int, tuple[int, RowLocation]] = {}
        """By canonical id: the `DOCUMENT_ID_COLUMN` and the location of the header input's row."""
        self._computed_sections_id_by_rank = array("q")
        """By document rank: the id of an entry that has only the sections that this node computes."""
        self._plan_reads_sections = bool(find_document_usage(run.plan, run.documents).section_names)
        self._first_document_with_sections: Document | None = None
        """Under `concat`, the first document that has sections."""
        self._concatenated_document_id: int | None = None
        self._view_id_by_delimiters: dict[DocumentDelimiters, int] = {}
        """Under `concat`, the output id by `Document.delimiters`, which each row keeps."""

    def push(self, batch: Batch, input_index: int) -> Iterator[OperatorResult]:
        if input_index == _HEADER_INPUT_INDEX:
            self._add_header_rows(batch)
            return
        first_new_rank = self._document_resolver.document_count
        batch = self._document_resolver.add_document_columns(batch)
        if self._is_concat:
            self._check_concat_conflicts(batch, first_new_rank)
            batch = batch.with_columns({DOCUMENT_RANK_COLUMN: pl.zeros(batch.height, pl.Int64, eager=True)})
        if not self._computed_section_names:
            self._body_rows.add(batch)
            if not self._is_concat or self._first_document_with_sections or not self._plan_reads_sections:
                yield from self._drain_body()
            return
        row_states = self._aggregation.init_row_states(batch)
        yield [row_errors.to_failure(batch) for row_errors in row_states.errors]
        if (batch := batch.filter(row_states.is_retained)).height:
            hidden_columns = batch.select(batch.get_hidden_names())
            self._footer_aggregates.add(
                hidden_columns.with_columns(
                    {_FIRST_ORIGIN_COLUMN: batch.get_column(ORIGIN_COLUMN), **row_states.states}
                )
            )
            self._body_rows.add(batch)

    def finish(self) -> Iterator[OperatorResult]:
        if self._run.truncated_stages.isdisjoint(get_input_names(self._stage)):
            self._check_header_rows_have_body()
        self._computed_sections_id_by_rank = array("q", [0]) * self._document_resolver.document_count
        for document_aggregates in self._footer_aggregates.drain():
            for rank, sections in self._compute_sections(document_aggregates):
                self._computed_sections_id_by_rank[rank] = self._run.documents.add(Document(sections))
        yield from self._drain_body()

    def _drain_body(self) -> Iterator[Batch]:
        for batch in self._body_rows.drain():
            input_document_ids, ranks = batch.get_column(DOCUMENT_ID_COLUMN), batch.get_column(DOCUMENT_RANK_COLUMN)
            if self._is_concat or self._computed_section_names or self._node.header:
                first_row_indexes = input_document_ids.arg_unique()
                unique_ids = input_document_ids.gather(first_row_indexes)
                output_document_ids = pl.Series(
                    map(self._resolve_output_document_id, unique_ids, ranks.gather(first_row_indexes), strict=True)
                )
                batch = batch.with_columns(
                    {DOCUMENT_ID_COLUMN: input_document_ids.replace_strict(unique_ids, output_document_ids)}
                )
            yield batch.drop(DOCUMENT_RANK_COLUMN)

    def _add_header_rows(self, batch: Batch) -> None:
        for index, document_id in enumerate(self._document_resolver.resolve_ids(batch)):
            canonical_id = self._run.documents.get_canonical_id(document_id)
            location = get_row_location(batch, index, self._run.origins)
            if canonical_id in self._header_id_and_location_by_canonical_id:
                message = "The `header` input has a second row for this document. Filter it to one row per document."
                raise EvaluationError(message, self._node.get_value_span("header"), location=location, code="E352")
            self._header_id_and_location_by_canonical_id[canonical_id] = document_id, location

    def _check_header_rows_have_body(self) -> None:
        for canonical_id, (_, location) in self._header_id_and_location_by_canonical_id.items():
            if not self._document_resolver.has_seen_document(canonical_id):
                message = "This row of the `header` input belongs to no document of the `body` input."
                raise EvaluationError(message, self._node.get_value_span("header"), location=location, code="E351")

    def _get_section_provider_id(self, input_document_id: int) -> int:
        """The id of the entry that provides the `$doc` of the body's rows that have `input_document_id`."""
        header_id_and_location = (
            self._header_id_and_location_by_canonical_id
            and self._header_id_and_location_by_canonical_id.get(
                self._run.documents.get_canonical_id(input_document_id)
            )
        )
        return header_id_and_location[0] if header_id_and_location else input_document_id

    def _get_concatenated_document_id(self) -> int:
        if self._concatenated_document_id is None:
            self._concatenated_document_id = self._run.documents.add(self._first_document_with_sections or Document())
        return self._concatenated_document_id

    def _check_concat_conflicts(self, batch: Batch, first_new_rank: int) -> None:
        ranks = batch.get_column(DOCUMENT_RANK_COLUMN)
        row_indexes = (ranks.is_first_distinct() & (ranks >= first_new_rank)).arg_true()
        for row_index, input_document_id in zip(
            row_indexes, batch.get_column(DOCUMENT_ID_COLUMN).gather(row_indexes), strict=True
        ):
            self._check_section_conflicts(
                self._run.documents[self._get_section_provider_id(input_document_id)], batch, row_index
            )

    def _check_section_conflicts(self, document: Document, batch: Batch, row_index: int) -> None:
        if not document.sections:
            return
        first_document = self._first_document_with_sections = self._first_document_with_sections or document._replace(
            canonical_id=None
        )
        for name in {**first_document.sections, **document.sections}:
            if first_document.sections.get(name) == document.sections.get(name):
                continue
            span = self._config.get_value_span("strategy")
            if name not in self._computed_section_names:
                raise EvaluationError(
                    f"`concat` writes one document, but the section `{name}` differs from that of an earlier one."
                    " Use `strategy: preserve`, or replace the section under `header` or `footer`.",
                    span,
                    location=get_row_location(batch, row_index, self._run.origins),
                    code="E350",
                )
            report_difference(REPLACED_SECTION_CONFLICT, span, detail=f"`{name}` differs between documents.")

    def _compute_sections(self, document_aggregates: Batch) -> Iterator[tuple[int, _Sections]]:
        """`document_aggregates` has each output document's footer states, and its first row's hidden columns."""
        section_provider_ids = [
            self._get_concatenated_document_id()
            if self._is_concat
            else self._get_section_provider_id(input_document_id)
            for input_document_id in document_aggregates.get_column(DOCUMENT_ID_COLUMN)
        ]
        document_aggregates = document_aggregates.with_columns(
            {
                DOCUMENT_ID_COLUMN: pl.Series(section_provider_ids),
                ORIGIN_COLUMN: document_aggregates.get_column(_FIRST_ORIGIN_COLUMN),
            }
        )
        sections_by_document: list[_Sections] = [{} for _ in section_provider_ids]
        for declarations, evaluate in (
            (self._config.header, self._evaluator.evaluate_expression),
            (self._config.footer, self._aggregation.evaluate_group_expression),
        ):
            for section_name, fields in declarations.items():
                values_by_field = self._evaluate_fields(fields, evaluate, document_aggregates)
                for index, document_sections in enumerate(sections_by_document):
                    document_sections[str(section_name)] = {
                        field_name: column[index] for field_name, column in values_by_field.items()
                    }
        return zip(document_aggregates.get_column(DOCUMENT_RANK_COLUMN), sections_by_document, strict=True)

    def _evaluate_fields(
        self,
        fields: Mapping[SpannedString, Fragment],
        evaluate: Callable[[Expression, Batch], ExpressionResult],
        document_aggregates: Batch,
    ) -> dict[str, list[values.Value]]:
        """A failure stops the run under any strategy, because a section is no row that could be a dead letter."""
        values_by_field = {}
        for name, code in fields.items():
            result = evaluate(get_expression(self._stage, code), document_aggregates)
            failures = [
                mask_failure(self._run.secrets, self._stage, row_errors.to_failure(document_aggregates))
                for row_errors in result.errors
            ]
            if failures:
                raise create_error_from_first_failure(failures, self._run.origins, EvaluationError)
            values_by_field[str(name)] = values.to_python(result.values)
        return values_by_field

    def _resolve_output_document_id(self, input_document_id: int, rank: int) -> int:
        documents = self._run.documents
        section_provider = documents[self._get_section_provider_id(input_document_id)]
        if not self._is_concat:
            return self._add_document_view(section_provider, rank, documents.get_canonical_id(input_document_id))
        if (delimiters := section_provider.delimiters) not in self._view_id_by_delimiters:
            canonical_id = self._get_concatenated_document_id()
            view_id = self._add_document_view(
                documents[canonical_id]._replace(delimiters=delimiters), rank, canonical_id
            )
            self._view_id_by_delimiters[delimiters] = view_id
        return self._view_id_by_delimiters[delimiters]

    def _add_document_view(self, document: Document, rank: int, canonical_id: int) -> int:
        """Adds `document` with the sections that were computed for `rank`."""
        documents = self._run.documents
        computed_sections = (
            documents[self._computed_sections_id_by_rank[rank]].sections if self._computed_section_names else {}
        )
        raw_elements_by_section = {
            name: header for name, header in document.raw_elements_by_section.items() if name not in computed_sections
        }
        sections = {**document.sections, **computed_sections}
        return documents.add(Document(sections, raw_elements_by_section, document.delimiters, canonical_id))
