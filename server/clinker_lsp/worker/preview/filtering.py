"""Filters the output of one node by a CXL condition, over the whole input and in bounded memory."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from clinker_engine.base.fragment import Fragment
from clinker_engine.base.source import SourceFile
from clinker_engine.base.symbols import SymbolKind
from clinker_engine.base.text_format import format_count
from clinker_engine.cxl.check import check_expression
from clinker_engine.cxl.environment import CxlContext
from clinker_engine.cxl.program import CxlProgram
from clinker_engine.cxl.schema import Column, Schema
from clinker_engine.cxl.tree import ColumnRead, walk_subexpressions
from clinker_engine.cxl.types import ANY, Kind
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.edge import Port
from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import Batch, concat_batches
from clinker_engine.runtime.cxl.evaluator import Evaluator
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.execution.executor import PlanExecutor, RunObserver
from clinker_engine.runtime.execution.operator import Operator, RunContext, SourceBlock
from clinker_engine.runtime.execution.registry import create_dry_run_operator
from clinker_engine.runtime.execution.schedule import find_ancestors, get_node_type
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.operators.source import SourceOperator
from clinker_engine.runtime.provenance import Provenance
from clinker_engine.runtime.report import RunProgress
from clinker_engine.runtime.runner import DEFAULT_MEMORY_LIMIT, create_confined_outputs
from clinker_engine.runtime.secrets import mask_batch
from clinker_engine.runtime.spill import MemoryBudget, SortKey, sort_batch
from clinker_lsp.features.preview.results import SortOrder
from clinker_lsp.worker.preview.session import PreviewSession


class FilterError(Exception):
    """The message is a sentence for the user."""


def compile_filter_condition(
    condition_text: str, checked_node: CheckedNode, schema: Schema, sample_batches: Sequence[Batch]
) -> CxlProgram:
    """The condition may be nullable, and may read the undeclared columns of the sample. Raises `FilterError`."""
    undeclared_names = dict.fromkeys(name for batch in sample_batches for name in batch.undeclared_names)
    schema = Schema(
        [*schema, *(Column(name, ANY, checked_node.make_symbol(SymbolKind.COLUMN, name)) for name in undeclared_names)]
    )
    edge = next(iter((*checked_node.inputs, *checked_node.outputs.values())))  # A source has no input.
    environment = checked_node.build_environment(CxlContext.CONDITION, edge=edge)._replace(schema=schema)
    program = check_expression(Fragment.from_file(SourceFile(Path("filter"), condition_text)), environment)
    for diagnostic in program.diagnostics:
        if diagnostic.is_error:
            raise FilterError(diagnostic.message)
    if program.expression is None or program.expression.type.kind not in (Kind.BOOL, Kind.ANY):
        raise FilterError("The filter must be a condition, such as `amount > 100`.")
    return program


def sort_and_limit_rows(rows: Batch, row_limit: int, sort_order: SortOrder | None) -> Batch:
    """Nulls come last in both directions. A column that `rows` lacks leaves them in their order."""
    if sort_order and sort_order.column in rows.visible_names:
        rows = sort_batch(rows, [SortKey(sort_order.column, sort_order.is_descending)])
    return rows.slice(0, row_limit)


class FilterScan(RunObserver):
    """Counts the rows of `ports` that meet `condition`, and retains the first `row_limit` in `sort_order`."""

    def __init__(
        self,
        session: PreviewSession,
        ports: Sequence[Port],
        condition: CxlProgram,
        row_limit: int,
        sort_order: SortOrder | None,
    ) -> None:
        self.matching_batches: list[Batch] = []
        self.scanned_row_count = 0
        self.match_count = 0
        self.condition_error_count = 0
        """The rows on which the condition failed."""
        self.stage_errors: list[RunError] = []
        """The errors that stopped the node or an ancestor, so that later rows were not searched."""
        self._session = session
        self._ports = ports
        self._condition = condition
        self._row_limit = row_limit
        self._sort_order = sort_order
        self._ancestor_names = find_ancestors(session.plan, (port.node for port in ports))
        self._progress = RunProgress(0, 0, 0)
        plan = session.plan
        memory_budget = MemoryBudget(plan.settings.memory.limit or DEFAULT_MEMORY_LIMIT)
        self._run_context = RunContext(
            plan, RunLog(), memory_budget, create_confined_outputs(plan), provenance=Provenance()
        )

    def execute(self) -> None:
        """Raises `FilterError`."""
        for name in self._iter_secret_names_in_condition():
            raise FilterError(f"`{name}` is computed from an environment variable, so a filter cannot read it.")
        executor = PlanExecutor(
            self._run_context, SourceOperator, self._create_operator, [self], continues_on_error=True
        )
        self._progress = RunProgress(0, 0, sum(reader.total_bytes for reader in executor.readers.values()))
        executor.execute()

    def format_summary(self) -> str:
        summary = f"{self.match_count:,} of {format_count(self.scanned_row_count, 'row')} match"
        summary += f", and the filter fails on {self.condition_error_count:,}" if self.condition_error_count else ""
        if self.stage_errors:
            message = self._session.context.workspace.environment.redact(str(self.stage_errors[0]))
            summary += f". Later rows were not searched: {message.removesuffix('.')}"
        return summary

    def _iter_secret_names_in_condition(self) -> Iterator[str]:
        secrets = self._run_context.secrets
        masked_names = {name for port in self._ports for name in secrets.get_output_masks(port)}
        for subexpression in (
            subexpression
            for statement in self._condition.statements
            for subexpression in walk_subexpressions(statement)
        ):
            if isinstance(subexpression, ColumnRead) and subexpression.column.name in masked_names:
                yield subexpression.column.name
        for read in self._condition.variable_reads:
            if (read.scope, read.name) in secrets.variable_masks:
                yield f"${read.scope}.{read.name}"

    def _create_operator(self, stage: PlanStage, run: RunContext) -> Operator:
        is_unrelated_sink = get_node_type(stage) == "sink" and stage.name not in self._ancestor_names
        return Operator() if is_unrelated_sink else create_dry_run_operator(stage, run)

    def on_block(self, source: PlanStage, block: SourceBlock) -> None:
        read_row_count, bytes_read, total_bytes = self._progress
        self._progress = RunProgress(read_row_count + block.input_row_count, bytes_read + block.byte_count, total_bytes)
        self._session.context.report_run_progress(self._progress)

    def on_output(self, stage: PlanStage, port: str, batch: Batch) -> None:
        if (stage_port := Port(stage.name, port)) not in self._ports:
            return
        assert self._condition.expression
        absent_names = [name for name in self._condition.environment.schema.columns if not batch.has_column(name)]
        null_padded_batch = batch.with_columns({name: values.make_nulls(batch.height) for name in absent_names})
        result = Evaluator(stage, self._run_context).evaluate_expression(self._condition.expression, null_padded_batch)
        matching_rows = batch.filter(result.is_true)
        if matching_rows.height and (self.match_count < self._row_limit or self._sort_order):
            # Masked first, so that the order reveals nothing about a secret.
            rows = concat_batches(
                [
                    *self.matching_batches,
                    mask_batch(matching_rows, self._run_context.secrets.get_output_masks(stage_port)),
                ]
            )
            self.matching_batches = [sort_and_limit_rows(rows, self._row_limit, self._sort_order)]
        self.scanned_row_count += batch.height
        self.match_count += matching_rows.height
        self.condition_error_count += batch.height - int(result.is_valid.sum())

    def on_error(self, stage: PlanStage, error: RunError) -> None:
        if stage.name in self._ancestor_names:
            self.stage_errors.append(error)
