"""The shape of a pipeline file."""

from clinker_engine.pipeline.compositions.call import CompositionNode
from clinker_engine.pipeline.endpoints.sink import SinkNode
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_engine.pipeline.node import NodeRecord
from clinker_engine.pipeline.nodes.aggregate import AggregateNode
from clinker_engine.pipeline.nodes.combine import CombineNode
from clinker_engine.pipeline.nodes.cull import CullNode
from clinker_engine.pipeline.nodes.envelope import EnvelopeNode
from clinker_engine.pipeline.nodes.merge import MergeNode
from clinker_engine.pipeline.nodes.reshape import ReshapeNode
from clinker_engine.pipeline.nodes.route import RouteNode
from clinker_engine.pipeline.nodes.transform import TransformNode
from clinker_engine.pipeline.scalar_styles import check_variant_scalar_styles, create_scalar_lint
from clinker_engine.pipeline.settings import ErrorHandlingSettings, PipelineSettings
from clinker_engine.shapes import AnyValue, ListOf, Record, Struct, Variant, key, optional

NODE_SHAPE = Variant(
    NodeRecord,
    "type",
    {
        "source": SourceNode,
        "transform": TransformNode,
        "route": RouteNode,
        "aggregate": AggregateNode,
        "merge": MergeNode,
        "combine": CombineNode,
        "reshape": ReshapeNode,
        "cull": CullNode,
        "envelope": EnvelopeNode,
        "composition": CompositionNode,
        "sink": SinkNode,
        "output": SinkNode,
    },
    lint=check_variant_scalar_styles,
)


class PipelineFile(Record):
    """A graph of nodes that reads, transforms and writes rows."""

    pipeline = key(Struct(PipelineSettings), "The pipeline's name, variables and limits.")
    nodes = key(ListOf(NODE_SHAPE), "The nodes, connected by `input`. They may be listed in any order.")
    error_handling = optional(
        Struct(ErrorHandlingSettings, lint=create_scalar_lint("error_handling")), "How failed rows are handled."
    )
    notes = key(AnyValue(), "Free-form metadata for other tools. The engine ignores it.", default=None, name="_notes")


PIPELINE_FILE_SHAPE = Struct(PipelineFile)
