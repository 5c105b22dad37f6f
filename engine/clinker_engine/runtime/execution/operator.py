"""The interfaces between the batch loop and the nodes, and the context that they share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import NamedTuple, Protocol
from uuid import uuid4

from clinker_engine.base.fragment import Fragment
from clinker_engine.cxl.tree import Expression
from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage
from clinker_engine.pipeline.secrets import SecretFlow
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.cxl.value_samples import SampleCollector
from clinker_engine.runtime.documents import DocumentTable
from clinker_engine.runtime.error_handling.failures import Failure
from clinker_engine.runtime.io.outputs import StagedOutputs
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.origins import OriginTable
from clinker_engine.runtime.provenance import Provenance
from clinker_engine.runtime.report import JoinStatistics
from clinker_engine.runtime.retraction import RetractionState
from clinker_engine.runtime.spill import MemoryBudget
from clinker_engine.runtime.values import Value


class RoutedBatch(NamedTuple):
    """Rows for a named port. A bare batch leaves through the node's main port."""

    port: str
    batch: Batch


OperatorResult = Batch | RoutedBatch | Sequence[Failure]
"""An operator yields all failures of one input batch together, before that batch's valid rows.

Depending on the strategy, the loop then stops the run at the first failure or creates dead letters.
"""


class Operator:
    """Executes one node. It never receives an empty batch, and may yield empty ones.

    The loop does all waiting. It buffers a node's input, spilling if necessary, until the init phase has ended, the
    writers of the `$pipeline` and `$source` variables that the node reads have finished, and
    `sequential_input_groups` allows it.
    """

    sequential_input_groups: Sequence[Sequence[int]] = ()
    """Groups of input indexes. Each group ends before the next starts. Inputs that are not listed never wait."""
    dropped_count = 0
    """The number of input rows filtered out so far, excluding failures."""
    join_statistics: JoinStatistics | None = None
    """Set by a combine when it finishes."""

    def push(self, batch: Batch, input_index: int) -> Iterable[OperatorResult]:
        """Process rows from the input at `input_index`."""
        return ()

    def close_input(self, input_index: int) -> Iterable[OperatorResult]:
        """The input at `input_index` has ended."""
        return ()

    def finish(self) -> Iterable[OperatorResult]:
        """All inputs have ended. Also called if there were no rows."""
        return ()

    def flush_buffered_sink_rows(self) -> Iterable[OperatorResult]:
        """Emit the rows buffered for a sink. All nodes have finished, so no more rows can fail before it."""
        return ()


def get_expression(stage: PlanStage, code: Fragment) -> Expression:
    """The checked syntax tree of `code`, a YAML value that contains one CXL expression."""
    expression = stage.checked_node.programs[code].expression
    assert expression is not None, "a plan has no stage with an error"
    return expression


class SourceBlock(NamedTuple):
    """One block of a file."""

    batch: Batch
    failures: Sequence[Failure]
    """The block's rows that have a bad cell."""
    byte_count: int
    """The number of input bytes in this block."""
    empty_row_count: int = 0
    """The number of records that the reader skipped as empty. They are not part of `input_row_count`."""

    @property
    def input_row_count(self) -> int:
        """Valid plus failed rows. A failure with a `stage_label` repeats an earlier block's row, and is excluded."""
        return self.batch.height + sum(failure.rows.height for failure in self.failures if failure.stage_label is None)


class SourceReader(Protocol):
    """Reads one source. It selects its files on construction, and opens none until `read`."""

    @property
    def total_bytes(self) -> int:
        """The total size of its files in bytes."""

    def read(self, row_limit: int | None) -> Iterable[SourceBlock]:
        """All rows in order, or the first `row_limit` including invalid ones, at a cost that depends only on it.

        `read_source_with_metadata` adds `EVENT_TIME_COLUMN` and the `CORRELATION_COLUMN_PREFIX` columns.
        """


def generate_uuid() -> str:
    return str(uuid4())


@dataclass
class RunContext:
    """The state that all nodes of one run share."""

    plan: ExecutionPlan
    log: RunLog
    memory: MemoryBudget
    outputs: StagedOutputs
    force_overwrite: bool = False
    fixed_time: datetime | None = None
    """If set, the value of `now`, in its own time zone, and of `start_time`, in UTC."""
    generate_id: Callable[[], str] = generate_uuid
    batch_id: str = field(init=False)
    execution_id: str = field(init=False)
    start_time: datetime = field(init=False)
    """In UTC."""
    origins: OriginTable = field(default_factory=OriginTable)
    documents: DocumentTable = field(init=False)
    variable_values: dict[tuple[str, str, int | None], Value] = field(default_factory=dict)
    """The last value that CXL assigned to each variable, by scope, name and, for `$source`, the file's
    `ORIGIN_COLUMN`.
    """
    truncated_stages: set[str] = field(default_factory=set)
    """The stages that ended without emitting all of their rows, as in a preview."""
    samples: SampleCollector | None = None
    """Where a preview collects the values of each expression."""
    observers_read_columns: bool = True
    """False if only the pipeline's own nodes read columns, so that a source may omit those that none of them needs."""
    may_use_network: bool = False
    """Whether a REST source may make requests. Only an explicit command of the user sets it."""
    provenance: Provenance | None = None
    """Gives each row a `ROW_ID_COLUMN`, for a trace or a diff."""
    retraction: RetractionState | None = None
    """Set if an aggregate must leave out the rows that fail elsewhere."""
    source_row_counts: dict[str, int] = field(default_factory=dict)
    """The rows that each source has read so far, including failed ones, in the order in which the sources started."""

    def __post_init__(self) -> None:
        self.documents = DocumentTable(self.memory)
        self.batch_id, self.execution_id = self.generate_id(), self.generate_id()
        start_time = self.fixed_time or datetime.now(UTC)
        self.start_time = start_time.replace(tzinfo=None) - (start_time.utcoffset() or timedelta())

    @cached_property
    def secrets(self) -> SecretFlow:
        return SecretFlow(self.plan)
