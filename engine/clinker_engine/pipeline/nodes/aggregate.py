"""The aggregate node."""

from collections.abc import Iterable, Iterator

from clinker_engine.base.diagnostics import Diagnostic, format_names
from clinker_engine.cxl.check import check_program
from clinker_engine.cxl.environment import CxlContext
from clinker_engine.cxl.schema import Schema
from clinker_engine.pipeline import rules
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.edge import EdgeInfo
from clinker_engine.pipeline.node import COLUMN_NAME_SHAPE, SingleInputNode
from clinker_engine.pipeline.nodes.grouping import check_per_group_expressions
from clinker_engine.shapes import DURATION_SHAPE, ChoiceShape, CodeShape, ListOf, Record, Struct, key
from clinker_engine.shapes.rules import INVALID_VALUE

_STRATEGY_DESCRIPTIONS = {
    "auto": "`streaming` if the input is sorted by the group columns, otherwise `hash`.",
    "hash": "Works on rows in any order.",
    "streaming": "Requires input that is sorted by the group columns.",
}


class _WindowDurations(Record):
    def check(self) -> Iterable[Diagnostic]:
        for name in self.keys:
            if not getattr(self, name):
                yield INVALID_VALUE.create_diagnostic(self.get_value_span(name), f"`{name}` must be longer than zero.")


class TumblingWindow(_WindowDurations):
    """Consecutive, non-overlapping windows of a fixed length."""

    size = key(DURATION_SHAPE, "The length of a window.")


class HoppingWindow(TumblingWindow):
    """Windows of a fixed length that start at a fixed interval, and so may overlap."""

    slide = key(DURATION_SHAPE, "The time from one window's start to the next.")


class SessionWindow(_WindowDurations):
    """Windows that end after a period of inactivity for a key."""

    gap = key(DURATION_SHAPE, "The longest time between two rows of one session.")


class TimeWindow(Record):
    """One of three ways to group rows by their event time."""

    tumbling = key(Struct(TumblingWindow), "Consecutive, non-overlapping windows of a fixed length.", default=None)
    hopping = key(Struct(HoppingWindow), "Windows of a fixed length that may overlap.", default=None)
    session = key(Struct(SessionWindow), "Windows that end after a period of inactivity for a key.", default=None)

    def check(self) -> Iterable[Diagnostic]:
        if sum(map(self.has_valid_value, self.keys)) != 1:
            yield INVALID_VALUE.create_diagnostic(
                self.diagnostic_span, f"A time window takes exactly one of {format_names(self.keys)}."
            )


class AggregateConfig(Record):
    """What an aggregate groups by, and what it computes."""

    group_by = key(
        ListOf(COLUMN_NAME_SHAPE),
        "The columns to group by, which are included in the output. With `[]`, all rows form one group.",
    )
    cxl = key(
        CodeShape("CXL", has_statements=True),
        "The columns to compute for each group, using functions such as `sum` and `count`.",
    )
    strategy = key(
        ChoiceShape(_STRATEGY_DESCRIPTIONS),
        "The grouping algorithm. It affects only the order of the groups.",
        default="auto",
    )
    time_window = key(Struct(TimeWindow), "Also group by event time. Each source needs a `watermark`.", default=None)
    allowed_lateness = key(DURATION_SHAPE, "How long after its end a window still accepts rows.", default=0)


class AggregateNode(SingleInputNode):
    """Produces one row for each group of rows."""

    config = key(Struct(AggregateConfig), "What to group by, and what to compute.")

    def analyze(self, checked_node: CheckedNode) -> None:
        config, edge = self.config, checked_node.input
        key_columns, has_valid_keys = checked_node.resolve_key_columns(config.group_by)
        has_valid_keys &= not config.has_errors
        key_names = tuple(map(str, config.group_by))
        environment = checked_node.build_environment(CxlContext.AGGREGATE)
        environment = environment._replace(group_keys=key_names if has_valid_keys else tuple(edge.schema.columns))
        program = checked_node.check_cxl(check_program, config.cxl, environment)
        if not edge.schema.is_incomplete and has_valid_keys:
            checked_node.diagnostics += self._check_input(edge)
        checked_node.diagnostics += check_per_group_expressions(program)
        is_incomplete = not program or program.is_incomplete or not has_valid_keys or self.has_syntax_error
        schema = Schema(key_columns).with_columns(
            program.emitted_columns if program else (), is_incomplete=is_incomplete
        )
        checked_node.add_output(
            edge._replace(
                schema=schema,
                metadata_insertion_index=len(schema.columns),
                keeps_undeclared=False,
                emitted_columns=None,
                correlation_keys=tuple(sorted(edge.correlation_keys))
                if self.groups_by_all_correlation_keys(edge)
                else (self.synthetic_correlation_key,),
                sorted_by=edge.sorted_by[: len(key_names)]
                if _is_sorted_by(edge, key_names) and config.strategy != "hash"
                else (),
                collected_array_column_names=frozenset(),
                producer_type="aggregate",
                spans_files_or_sources=False,
            )
        )

    @property
    def synthetic_correlation_key(self) -> str:
        """The correlation key of the output if `group_by` omits one of the input's. Its value numbers the groups."""
        return f"aggregate.{self.name}"

    def groups_by_all_correlation_keys(self, edge: EdgeInfo) -> bool:
        return all(name in self.config.group_by for name in edge.correlation_keys)

    def keeps_input_order(self, edge: EdgeInfo) -> bool:
        """Whether groups are written in the declared order of `edge`, rather than in ascending key order."""
        config, group_keys = self.config, set(self.config.group_by)
        is_sorted = set(edge.sorted_by[: len(group_keys)]) == group_keys and self.groups_by_all_correlation_keys(edge)
        return is_sorted and config.strategy != "hash" and not config.time_window

    def _check_input(self, edge: EdgeInfo) -> Iterator[Diagnostic]:
        config = self.config
        if config.strategy == "streaming":
            if missing_keys := [name for name in edge.correlation_keys if name not in config.group_by]:
                message = f"A streaming aggregate must group by the correlation key: add {format_names(missing_keys)}."
                yield rules.STREAMING_WITHOUT_CORRELATION_KEY.create_diagnostic(config.strategy.span, message)
            elif not _is_sorted_by(edge, config.group_by):
                message = (
                    f"The input is not known to be sorted by {format_names(config.group_by)}. "
                    "Declare the source's `sort_order`, or use `auto`."
                )
                yield rules.UNSORTED_INPUT.create_diagnostic(config.strategy.span, message)
        if config.time_window and (
            sources_without_watermark := [
                source_info.name for source_info in edge.sources if not source_info.has_watermark
            ]
        ):
            source_list_text = format_names(sources_without_watermark)
            message = f"A time window needs a `watermark` on every source. Add one to {source_list_text}."
            yield rules.NO_WATERMARK.create_diagnostic(config.get_key_span("time_window"), message)


def _is_sorted_by(edge: EdgeInfo, key_names: tuple[str, ...]) -> bool:
    """Rows are also sorted by their source's correlation key."""
    return any(
        set(sort_key_names[: len(set(key_names))]) == set(key_names)
        for sort_key_names in (edge.sorted_by, edge.correlation_keys)
    )
