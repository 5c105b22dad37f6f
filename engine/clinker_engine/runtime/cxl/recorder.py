"""Records what each CXL statement does to a few selected rows, for traces and the debugger."""

from collections.abc import Callable, Mapping
from itertools import count
from typing import Literal, NamedTuple

import polars as pl

from clinker_engine.base.span import Span
from clinker_engine.cxl import tree
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.cxl.scope import RowScope
from clinker_engine.runtime.values import Value
from clinker_engine.runtime.values.masks import gather_rows

MAX_RECORDS_PER_ROW = 10_000
"""Per row and stage. A long `emit each` or a closure over a long array is cut off there."""

type RecordKind = Literal["let", "emit", "variable", "filter", "distinct", "trace", "element", "expression", "call"]
type TracedRowFinder = Callable[[Batch], tuple[pl.Series, pl.Series]]
"""Returns the indexes of the rows to record, and their ids."""
type _SortKey = tuple[int, ...]


class StatementRecord(NamedTuple):
    """One statement, condition, `emit each` element or call of a module's function, on one row."""

    kind: RecordKind
    span: Span
    """For a call, the function's body."""
    name: str
    """The `let`, column, `$scope.variable`, loop variable or function. Else empty."""
    value: Value
    """For a `filter`, its condition. Null if the row failed."""
    outcome: Literal["passed", "filtered", "failed"]
    error_message: str
    """The error, if the row failed here."""
    block_depth: int
    """The number of enclosing `emit each` blocks. An element is inside its own block."""
    call_depth: int
    """The number of enclosing calls. A call is inside itself."""
    variables: Mapping[str, Value]
    """For a call, its arguments by parameter. Else the `$` variables that the node has accessed so far."""
    syntax_node: tree.Statement | tree.Expression


class StatementRecorder:
    """Collects the records of one run."""

    def __init__(self, find_traced_rows: TracedRowFinder) -> None:
        self._find_traced_rows = find_traced_rows
        self._records_by_stage_row: dict[tuple[str, int], list[tuple[_SortKey, StatementRecord]]] = {}
        self._sequence_numbers = count()

    def get_records(self, stage_name: str, row_id: int) -> list[StatementRecord]:
        """The records of one row in the order of a row-by-row evaluation. A call follows its statement."""
        keyed_records = sorted(
            self._records_by_stage_row.get((stage_name, row_id), ()), key=lambda keyed_record: keyed_record[0]
        )
        return [record for _, record in keyed_records]

    def start_batch(self, stage_name: str, batch: Batch, inputs: Mapping[str, Batch]) -> BatchRecorder | None:
        """Return None if no row of `batch` is traced. `inputs` are the sides of a combine's pairs."""
        row_indexes, row_ids = self._find_traced_rows(batch)
        records_by_row = {
            index: self._records_by_stage_row.setdefault((stage_name, row_id), [])
            for index, row_id in zip(row_indexes, row_ids, strict=True)
        }
        return BatchRecorder(records_by_row, self._sequence_numbers.__next__) if records_by_row else None


class PendingRecord(NamedTuple):
    """The state of a scope before a statement runs."""

    syntax_node: tree.Statement | tree.Expression
    scope: RowScope
    traced_row_indexes: pl.Series
    """The traced rows that are active."""
    sequence_number: int
    prior_error_count: int


class BatchRecorder:
    def __init__(
        self,
        records_by_row: Mapping[int, list[tuple[_SortKey, StatementRecord]]],
        allocate_sequence_number: Callable[[], int],
    ) -> None:
        self._records_by_row = records_by_row
        self._allocate_sequence_number = allocate_sequence_number
        self._batch_number = allocate_sequence_number()
        self._block_position_by_scope: dict[RowScope, tuple[int, pl.Series]] = {}
        self.call_depth = 0

    def begin(self, scope: RowScope, node: tree.Statement | tree.Expression) -> PendingRecord:
        """Call this before `node` is evaluated, and pass the result to `finish`."""
        traced_row_indexes = (
            scope.input_row_indexes.is_in(list(self._records_by_row)) & scope.active_row_mask
        ).arg_true()
        return PendingRecord(node, scope, traced_row_indexes, self._allocate_sequence_number(), len(scope.errors))

    def enter_block(
        self,
        block: tree.EmitEachStatement,
        array_expression_record: PendingRecord,
        scope: RowScope,
        element_indexes: pl.Series,
    ) -> None:
        """`scope` has the elements of `block`, and `element_indexes` their indexes in their arrays."""
        self._block_position_by_scope[scope] = array_expression_record.sequence_number, element_indexes
        self.finish(self.begin(scope, block), scope.bindings[block.local])

    def finish(self, pending_record: PendingRecord, column: pl.Series | None) -> None:
        node = pending_record.syntax_node
        scope = pending_record.scope
        row_indexes = pending_record.traced_row_indexes.head(MAX_RECORDS_PER_ROW)
        if row_indexes.is_empty():
            return

        def read_values(column: pl.Series) -> list[Value]:
            return values.to_python(values.broadcast(gather_rows(column, row_indexes), len(row_indexes)))

        kind, name, span = get_kind_name_and_span(node)
        row_values = [None] * len(row_indexes) if column is None else read_values(column)
        values_by_variable = {key: read_values(variable) for key, variable in _find_variables(node, scope).items()}
        error_message_by_row = {
            row_index: message
            for errors in scope.errors[pending_record.prior_error_count :]
            for row_index, message in zip(errors.row_indexes, errors.messages, strict=True)
        }
        for position, (index, input_row_index) in enumerate(
            zip(row_indexes, scope.input_row_indexes.gather(row_indexes), strict=True)
        ):
            if len(records := self._records_by_row[input_row_index]) >= MAX_RECORDS_PER_ROW:
                continue
            block_path = self._get_block_path(scope, index)
            record = StatementRecord(
                kind,
                span,
                name,
                None if index in error_message_by_row else row_values[position],
                "failed"
                if index in error_message_by_row
                else "passed"
                if scope.remaining_row_mask[index]
                else "filtered",
                error_message_by_row.get(index, ""),
                len(block_path) // 2,
                self.call_depth,
                {key: variable[position] for key, variable in values_by_variable.items()},
                node,
            )
            # Rows that `emit each` has copied share an id, and follow one another.
            records.append(((self._batch_number, input_row_index, *block_path, pending_record.sequence_number), record))

    def _get_block_path(self, scope: RowScope, index: int) -> _SortKey:
        """For each enclosing `emit each`, its sequence number and the index of the element."""
        path = self._get_block_path(scope.parent, scope.parent_indexes[index]) if scope.parent else ()
        if scope not in self._block_position_by_scope:
            return path
        sequence_number, element_indexes = self._block_position_by_scope[scope]
        return (*path, sequence_number, element_indexes[index])


def get_kind_name_and_span(node: tree.Statement | tree.Expression) -> tuple[RecordKind, str, Span]:
    """The `kind`, `name` and `span` of the node's records."""
    match node:
        case tree.LetStatement():
            return "let", node.local.name, node.span
        case tree.EmitStatement():
            return "emit", node.column.name, node.span
        case tree.EmitVariableStatement():
            return "variable", f"${node.target.scope}.{node.target.name}", node.span
        case tree.FilterStatement():
            return "filter", "", node.span
        case tree.DistinctStatement():
            return "distinct", "", node.span
        case tree.TraceStatement():
            return "trace", "", node.span
        case tree.EmitEachStatement():
            return "element", node.local.name, node.span
        case tree.ModuleCall():
            return "call", node.symbol.name, node.body.span
    return "expression", "", node.span


def _find_variables(node: tree.Statement | tree.Expression, scope: RowScope) -> dict[str, pl.Series]:
    if isinstance(node, tree.ModuleCall):
        return {parameter.name: scope.bindings[parameter] for parameter in node.parameters}
    variables = {}
    for key in list(scope.root.bindings):
        match key, scope.find_binding(key):
            case (str(variable_scope), str(name), None), pl.Series() as column:
                variables[f"${variable_scope}.{name}"] = column
    return variables
