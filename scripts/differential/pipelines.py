"""Generates one whole pipeline, with its data, from a seed."""

from typing import NamedTuple

from scripts.differential.compositions import add_composition
from scripts.differential.grouping import add_aggregate, add_cull, add_reshape
from scripts.differential.model import Column, DataType, GeneratorRandom, PipelineDraft, YamlConfig
from scripts.differential.multi_port_nodes import add_combine, add_merge, add_route
from scripts.differential.sinks import add_sink
from scripts.differential.sources import add_source
from scripts.differential.transforms import add_transform, add_window
from scripts.differential.yaml_text import dump_yaml

PIPELINE_PATH = "pipeline.yaml"
_WEIGHT_BY_NODE_GENERATOR = {
    add_transform: 10,
    add_window: 3,
    add_route: 2,
    add_merge: 2,
    add_aggregate: 4,
    add_combine: 3,
    add_reshape: 1.5,
    add_cull: 1.5,
    add_composition: 2,
}
_TYPE_AND_DEFAULT_BY_VARIABLE = {
    "threshold": (DataType.INT, 10),
    "ratio": (DataType.FLOAT, 0.2),
    "home": (DataType.STRING, "north"),
    "enabled": (DataType.BOOL, True),
}


class GeneratedPipeline(NamedTuple):
    content_by_path: dict[str, bytes]
    is_ordered: bool
    """False if the language leaves the order of rows open: with a combine, an `interleave` or a correlation key."""


def generate_pipeline(seed: int, pipeline_index: int) -> GeneratedPipeline:
    """The result depends only on `seed` and `pipeline_index`."""
    rng = GeneratorRandom(f"{seed}/{pipeline_index}")
    type_and_default_by_variable = {
        name: _TYPE_AND_DEFAULT_BY_VARIABLE[name]
        for name in rng.draw_subset(list(_TYPE_AND_DEFAULT_BY_VARIABLE), 1, 2)
        if rng.draw_boolean(0.2)
    }
    draft = PipelineDraft(
        rng,
        rng.draw_boolean(0.6),
        tuple(Column(f"$vars.{name}", data_type) for name, (data_type, _) in type_and_default_by_variable.items()),
    )
    draft.may_reject_whole_documents = draft.continues_on_error and rng.draw_boolean(0.06)
    unread_outputs = [add_source(draft)]
    for _ in range(rng.draw_weighted({0: 1, 1: 6, 2: 6, 3: 4, 4: 2})):
        node_output = unread_outputs[-1] if rng.draw_boolean(0.7) else rng.choice(unread_outputs)
        if rng.draw_boolean(0.92):
            unread_outputs.remove(node_output)
        unread_outputs += rng.draw_weighted(
            _WEIGHT_BY_NODE_GENERATOR | ({add_aggregate: 15} if node_output.has_watermark else {})
        )(draft, node_output)
    for node_output in unread_outputs:
        if node_output is unread_outputs[-1] or rng.draw_boolean(0.9):
            add_sink(draft, node_output)
    pipeline_settings: YamlConfig = {
        "name": "generated",
        **rng.draw_options(batch_size=(0.1, [1, 3, 1000]), memory=(0.03, [{"limit": "256M", "backpressure": "spill"}])),
    }
    if type_and_default_by_variable:
        pipeline_settings["vars"] = {
            name: {"type": data_type.value, "default": default}
            for name, (data_type, default) in type_and_default_by_variable.items()
        }
    is_ordered = not any(map(_has_unspecified_row_order, draft.nodes))
    document = {"pipeline": pipeline_settings, **_draw_error_handling(draft), "nodes": draft.nodes}
    if rng.draw_boolean(0.05):
        rng.shuffle(draft.nodes)
    return GeneratedPipeline({PIPELINE_PATH: dump_yaml(document), **draft.content_by_path}, is_ordered)


def _has_unspecified_row_order(node: YamlConfig) -> bool:
    config = node.get("config", {})
    return node["type"] == "combine" or config.get("mode") == "interleave" or "correlation_key" in config


def _draw_error_handling(draft: PipelineDraft) -> YamlConfig:
    rng = draft.rng
    if not draft.continues_on_error:
        return rng.draw_options(error_handling=(0.3, [{"strategy": "fail_fast"}]))
    error_handling: YamlConfig = {"strategy": "continue"}
    error_handling |= rng.draw_options(type_error_threshold=(0.04, [0.1, 0.5]), max_group_buffer=(0.04, [3, 100]))
    if rng.draw_boolean(0.95):
        error_handling["dlq"] = {
            "path": "out/dlq.csv",
            **rng.draw_options(include_reason=(0.1, [False]), include_source_row=(0.1, [False])),
        }
        if rng.draw_boolean(0.05):
            error_handling["dlq"] |= {"max_rate": rng.choice([0.2, 0.6]), "min_records": rng.choice([1, 5])}
        if rng.draw_boolean(0.08):
            source_name = rng.choice([node["name"] for node in draft.nodes if node["type"] == "source"])
            error_handling["dlq"]["per_source"] = {source_name: {"path": "out/source_dlq.csv"}}
    return {"error_handling": error_handling}
