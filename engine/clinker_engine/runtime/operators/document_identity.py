"""Identifies the document of each row that a stage receives."""

import polars as pl

from clinker_engine.base.graph_traversal import find_reachable
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_engine.pipeline.nodes.envelope import EnvelopeNode
from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.runtime.batch import HIDDEN_PREFIX, Batch
from clinker_engine.runtime.documents import DOCUMENT_ID_COLUMN, get_document_ids
from clinker_engine.runtime.execution.operator import RunContext
from clinker_engine.runtime.execution.schedule import get_node_type, get_non_lookup_input_names

DOCUMENT_RANK_COLUMN = f"{HIDDEN_PREFIX}document rank"
"""The index of the row's document, in order of first arrival. All views of one document have the same."""
_NO_DOCUMENT_ID = -1


class DocumentIdResolver:
    def __init__(self, stage: PlanStage, run: RunContext) -> None:
        self._documents = run.documents
        self.document_count = 0
        """The number of distinct documents seen so far."""
        self._rank_by_zigzag_index = pl.Series(dtype=pl.Int64)
        """Each document's rank, at the zigzag index of its canonical id. A dict would be ten times larger."""
        stage_by_name = {plan_stage.name: plan_stage for plan_stage in run.plan.stages}

        def get_document_input_names(name: str) -> list[str]:
            current_stage = stage_by_name[name]
            if current_stage is not stage and get_node_type(current_stage) == "envelope":
                return []
            return get_non_lookup_input_names(current_stage)

        ancestor_names = find_reachable([stage.name], get_document_input_names)
        self._has_aggregate_ancestor = any(get_node_type(stage_by_name[name]) == "aggregate" for name in ancestor_names)
        """An aggregate's results have no document, even where all rows of a group come from one file."""
        self.has_contiguous_documents = _has_contiguous_documents(stage_by_name, stage)
        """Whether the rows of each document are certain to arrive together."""

    def resolve_ids(self, batch: Batch) -> pl.Series:
        document_ids = get_document_ids(batch)
        return document_ids.clip(lower_bound=_NO_DOCUMENT_ID) if self._has_aggregate_ancestor else document_ids

    def add_document_columns(self, batch: Batch) -> Batch:
        """Set `DOCUMENT_ID_COLUMN` and `DOCUMENT_RANK_COLUMN` on every row."""
        document_ids = self.resolve_ids(batch)
        zigzag_indexes = _to_zigzag_indexes(self._documents.get_canonical_ids(document_ids))
        unique_indexes = zigzag_indexes.unique(maintain_order=True)
        if (required_length := max(unique_indexes, default=-1) + 1) > len(self._rank_by_zigzag_index):
            self._rank_by_zigzag_index = self._rank_by_zigzag_index.extend_constant(
                None, max(required_length, len(self._rank_by_zigzag_index))
            ).rechunk()
        if len(unseen_indexes := unique_indexes.filter(self._rank_by_zigzag_index.gather(unique_indexes).is_null())):
            first_rank, self.document_count = self.document_count, self.document_count + len(unseen_indexes)
            self._rank_by_zigzag_index.scatter(
                unseen_indexes, pl.int_range(first_rank, self.document_count, eager=True)
            )
        return batch.with_columns(
            {DOCUMENT_ID_COLUMN: document_ids, DOCUMENT_RANK_COLUMN: self._rank_by_zigzag_index.gather(zigzag_indexes)}
        )

    def has_seen_document(self, canonical_id: int) -> bool:
        zigzag_index = _to_zigzag_indexes(pl.Series([canonical_id]))[0]
        return zigzag_index < len(self._rank_by_zigzag_index) and self._rank_by_zigzag_index[zigzag_index] is not None


def _to_zigzag_indexes(canonical_ids: pl.Series) -> pl.Series:
    """A distinct non-negative index for each id, which may be negative."""
    return canonical_ids.abs() * 2 - (canonical_ids < 0).cast(pl.Int64)


def _has_contiguous_documents(stage_by_name: dict[str, PlanStage], stage: PlanStage) -> bool:
    """True if only nodes that keep the order of rows follow an unsorted source, or a `concat` envelope."""
    while port := stage.inputs[0]:
        stage = stage_by_name[port.node]
        node = stage.checked_node.node
        if isinstance(node, SourceNode):
            return not node.config.sort_order
        if isinstance(node, EnvelopeNode) and node.config.strategy == "concat":
            return True
        if get_node_type(stage) not in ("transform", "route", "envelope"):
            break
    return False
