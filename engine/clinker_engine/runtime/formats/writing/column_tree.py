"""Arranges dotted column names as the tree that the JSON and XML encoders write."""

from collections.abc import Iterator, Sequence

import polars as pl

from clinker_engine.pipeline.endpoints.sink_config import SinkConfig
from clinker_engine.pipeline.endpoints.sink_differences import EMPTY_NAME_PART, TEXT_BESIDE_CHILDREN
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.diagnostics import report_difference
from clinker_engine.runtime.formats.key_orders import KeyOrders
from clinker_engine.runtime.formats.writing.column_names import has_empty_name_segment, split_dotted_name
from clinker_engine.runtime.formats.writing.encoder import EncodeError, raise_on_invalid_rows
from clinker_engine.runtime.values import broadcast

TEXT_KEY = "#text"


class ColumnBranch:
    """A column, or the columns under one prefix. It is both if undeclared columns differ between rows."""

    def __init__(self) -> None:
        self.column_name: str | None = None
        self.children: dict[str, ColumnBranch] = {}

    def iter_column_names(self) -> Iterator[str]:
        """Yield the column names of this branch and its descendants."""
        if self.column_name is not None:
            yield self.column_name
        for child in self.children.values():
            yield from child.iter_column_names()


class ColumnTree:
    """The columns of one batch, nested by their dotted names.

    A row may have both `a` and `a.b` only with `allows_mixed_content`, or if `b` is an attribute. `a` is then the text.
    """

    def __init__(self, batch: Batch, config: SinkConfig, *, allows_mixed_content: bool) -> None:
        self.batch = batch
        self.root = ColumnBranch()
        self._preserves_nulls = config.preserve_nulls
        self._span = config.type.span
        self._allows_mixed_content = allows_mixed_content
        self._undeclared_names = set(batch.undeclared_names)
        self._key_orders = KeyOrders.from_batch(batch)
        for name in batch.visible_names:
            self._add_column(name)
        self._check_conflicts(self.root)

    def get_preserved_null_mask(self, name: str) -> pl.Series | None:
        """Return the rows in which the column is written as an explicit null, or None if there are none."""
        column = self.batch.get_column(name)
        if not self._preserves_nulls or not column.has_nulls():
            return None
        return column.is_null() & self._get_presence_mask(name)

    def has_default_order(self, branches: Sequence[ColumnBranch]) -> bool:
        """Whether every row has these branches in the order given."""
        return self._get_branch_orders(branches) is None

    def join_in_record_order(
        self, branches: Sequence[ColumnBranch], branch_texts: Sequence[pl.Series], separator: str
    ) -> pl.Series:
        """Join each row's non-null `branch_texts` in the key order of its input record."""
        if not branch_texts:
            return broadcast(pl.Series([""]), self.batch.height)
        frame = pl.DataFrame({str(index): text for index, text in enumerate(branch_texts)})
        if (branch_orders := self._get_branch_orders(branches)) is None:
            return frame.select(pl.concat_str(pl.all(), separator=separator, ignore_nulls=True)).to_series()
        text_lists = frame.select(pl.concat_list(pl.all())).to_series()
        return text_lists.list.gather(self._key_orders.expand_to_rows(branch_orders)).list.join(
            separator, ignore_nulls=True
        )

    def _add_column(self, name: str) -> None:
        if has_empty_name_segment(name):
            report_difference(EMPTY_NAME_PART, self._span, detail=f"`{name}` is written as one key.")
        branch = self.root
        for segment in split_dotted_name(name):
            branch = branch.children.setdefault(segment, ColumnBranch())
        if branch.column_name is not None:
            raise EncodeError(f"The columns `{branch.column_name}` and `{name}` have the same nested name.")
        branch.column_name = name

    def _get_presence_mask(self, name: str) -> pl.Series:
        if name in self._undeclared_names:
            return self._key_orders.get_presence_mask(name, self.batch.get_column(name))
        return broadcast(pl.Series([True]), self.batch.height)

    def _check_conflicts(self, branch: ColumnBranch) -> None:
        for key, child in branch.children.items():
            if (name := branch.column_name) is not None:
                for nested_name in child.iter_column_names():
                    has_both_columns = self._get_presence_mask(name) & self._get_presence_mask(nested_name)
                    if key == TEXT_KEY or not (self._allows_mixed_content or key.startswith("@")):
                        self._raise_on_conflict(name, nested_name, has_both_columns)
                    elif has_both_columns.any():
                        report_difference(TEXT_BESIDE_CHILDREN, self._span, detail=f"`{name}` has `{nested_name}`.")
            self._check_conflicts(child)

    def _raise_on_conflict(self, name: str, nested_name: str, has_both_columns: pl.Series) -> None:
        consequence = f"so `{nested_name}` cannot be written inside it."
        raise_on_invalid_rows(
            has_both_columns & self.batch.get_column(name).is_not_null(),
            f"`{name}` holds a value, {consequence} Rename one of them.",
        )
        raise_on_invalid_rows(
            has_both_columns,
            f"`{name}` is null, which makes it a column of its own, {consequence} Rename one of them, or "
            "discard undeclared fields with `on_unmapped: {mode: drop}` on the source.",
        )

    def _get_branch_orders(self, branches: Sequence[ColumnBranch]) -> pl.Series | None:
        """Return the branch order for each distinct key order, or None if all of them follow the frame's order."""
        if not self._key_orders.distinct_orders:
            return None
        column_names_by_branch = [list(branch.iter_column_names()) for branch in branches]
        declared_indexes = [
            index for index, names in enumerate(column_names_by_branch) if not self._undeclared_names.issuperset(names)
        ]
        undeclared_indexes = [
            index for index, names in enumerate(column_names_by_branch) if self._undeclared_names.issuperset(names)
        ]
        branch_orders, is_default_order = [], True
        for key_order in self._key_orders.distinct_orders:
            key_index_by_branch = {
                index: min(key_indexes)
                for index in undeclared_indexes
                if (key_indexes := [key_order[name] for name in column_names_by_branch[index] if name in key_order])
            }
            sorted_branch_indexes = sorted(key_index_by_branch, key=key_index_by_branch.__getitem__)
            is_default_order = is_default_order and sorted_branch_indexes == list(key_index_by_branch)
            branch_orders.append(
                declared_indexes
                + sorted_branch_indexes
                + [index for index in undeclared_indexes if index not in key_index_by_branch]
            )
        return None if is_default_order else pl.Series(branch_orders)
