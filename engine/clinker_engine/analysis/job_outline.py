"""The plan of an action job, for `--explain` and the graph."""

from collections.abc import Iterator
from itertools import pairwise

from clinker_engine.base.yaml.tree import YamlMapping, YamlNode, YamlScalar, YamlSequence
from clinker_engine.jobs.job import CheckedJob
from clinker_engine.jobs.lints import is_inline_secret
from clinker_engine.pipeline.explain.outline import OutlineEdge, OutlineNode, PlanOutline, render_outline


def explain_job(job: CheckedJob, format_name: str) -> str:
    return render_outline(build_job_outline(job), format_name, job.workspace.environment.redact)


def build_job_outline(job: CheckedJob) -> PlanOutline:
    """One node for each step of `job`, with the fields that it is known to emit."""
    nodes = [
        OutlineNode(
            label,
            step.kind,
            dict(_flatten_settings("", step.yaml)),
            {name: field.type for name, field in fields.field_by_name.items()},
        )
        for label, (step, fields) in zip(job.step_labels, job.iter_step_output_fields(), strict=True)
    ]
    unsupported_text = "\n".join(diagnostic.message for diagnostic in job.find_unsupported_features())
    edges = [OutlineEdge(from_label, to_label) for from_label, to_label in pairwise(job.step_labels)]
    return PlanOutline("job", job.name, {"refused": unsupported_text} if unsupported_text else {}, nodes, edges)


def _flatten_settings(key_path: str, node: YamlNode) -> Iterator[tuple[str, str]]:
    if isinstance(node, YamlScalar):
        yield key_path, "(a secret)" if is_inline_secret(key_path, node) else node.text.strip()
    elif isinstance(node, YamlMapping):
        for key, entry in node.entries.items():
            yield from _flatten_settings(f"{key_path}.{key}".removeprefix("."), entry.value)
    elif texts := _get_texts_if_all_scalars(node):
        yield key_path, f"[{', '.join(texts)}]"
    else:
        for item_number, item in enumerate(node.items, 1):
            yield from _flatten_settings(f"{key_path}.{item_number}", item)


def _get_texts_if_all_scalars(node: YamlSequence) -> list[str]:
    texts = [item.text for item in node.items if isinstance(item, YamlScalar)]
    return texts if len(texts) == len(node.items) else []
