"""Detects the differences from upstream that only a sink's rows show."""

from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.endpoints.endpoint import get_endpoint
from clinker_engine.pipeline.endpoints.path_templates import has_per_input_file_token
from clinker_engine.pipeline.endpoints.projection import get_multi_value_column_names
from clinker_engine.pipeline.endpoints.sink_config import CsvSinkConfig, SinkConfig, XmlSinkConfig
from clinker_engine.pipeline.endpoints.sink_differences import UNDECLARED_ARRAY, diagnose_undeclared_arrays
from clinker_engine.pipeline.nodes.transform import TransformNode
from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.diagnostics import is_difference_reportable, report_warning
from clinker_engine.runtime.execution.schedule import get_input_names, get_node_type


def report_undeclared_arrays(config: SinkConfig, checked_node: CheckedNode, batch: Batch) -> None:
    """`batch` has the sink's output columns."""
    if not isinstance(config, CsvSinkConfig | XmlSinkConfig) or not is_difference_reportable(
        UNDECLARED_ARRAY, config.type.span
    ):
        return
    schema = get_endpoint(checked_node).schema
    arrays_by_name = {
        name: values.split_by_kind(batch.get_column(name)).get(Kind.ARRAY) for name in batch.visible_names
    }
    if array_column_names := [
        name for name, arrays in arrays_by_name.items() if arrays is not None and arrays.is_not_null().any()
    ]:
        multi_value_column_names = get_multi_value_column_names(config, schema, checked_node.input)
        if undeclared_array_names := [name for name in array_column_names if name not in multi_value_column_names]:
            report_warning(diagnose_undeclared_arrays(config, schema, undeclared_array_names))


def is_streamed_by_upstream(config: SinkConfig, sink: PlanStage, plan: ExecutionPlan) -> bool:
    """Whether upstream writes this sink's first row before it has seen the others, which fixes a CSV header."""
    if config.sort_order or config.split or has_per_input_file_token(config.path):
        return False
    producer = _get_exclusive_producer(sink, plan)
    if producer is None:
        return False
    if isinstance(node := producer.checked_node.node, TransformNode):
        source = _get_exclusive_producer(producer, plan)
        return not node.config.analytic_window and source is not None and get_node_type(source) == "source"
    return get_node_type(producer) in ("merge", "route", "combine")


def _get_exclusive_producer(consumer: PlanStage, plan: ExecutionPlan) -> PlanStage | None:
    """The input stage of `consumer`, if no other stage reads it."""
    input_names = get_input_names(consumer)
    if len(input_names) != 1 or sum(get_input_names(stage).count(input_names[0]) for stage in plan.stages) > 1:
        return None
    return next((stage for stage in plan.stages if stage.name == input_names[0]), None)
