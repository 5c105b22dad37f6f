"""The fields that a job's field is derived from, and those that are derived from it."""

from clinker_engine.jobs.actions.enrichment import AddAction, ScriptAction
from clinker_engine.jobs.job import CheckedJob
from clinker_lsp.features.jobs.references import FieldReference, JobFieldIndex, SelectedField
from clinker_lsp.features.lineage import ColumnLineage, LineageEntry, find_reachable


def find_field_origin_at(job: CheckedJob, offset: int) -> tuple[str, str] | None:
    """The label of the step that produces the field at `offset`, and the name that it writes."""
    field_index = JobFieldIndex(job)
    if (field := field_index.find_field_at(offset)) is None:
        return None
    entry = _create_lineage_entry(job, _find_origins(field_index, field)[-1])
    return entry.node_name, entry.column_name


def get_field_lineage(job: CheckedJob, step_label: str, field_name: str) -> ColumnLineage | None:
    """None unless the step `step_label` writes `field_name`. A field that is only read belongs to `input`."""
    field_index = JobFieldIndex(job)
    dependencies_by_vertex: dict[FieldReference, list[FieldReference]] = {}
    consumers_by_vertex: dict[FieldReference, list[FieldReference]] = {}
    for reference in field_index.references:
        for origin in _find_origins(field_index, SelectedField(reference.name, reference)):
            dependencies_by_vertex.setdefault(origin, [])
        for read in _find_input_reads(field_index, reference) if reference.is_write else ():
            for origin in _find_origins(field_index, SelectedField(read.name, read)):
                dependencies_by_vertex[reference].append(origin)
                consumers_by_vertex.setdefault(origin, []).append(reference)
    start_vertices = [
        vertex
        for vertex in dependencies_by_vertex
        if _create_lineage_entry(job, vertex)[:2] == (step_label, field_name)
    ]
    if not start_vertices:
        return None
    upstream_entries, downstream_entries = (
        [_create_lineage_entry(job, vertex) for vertex in dependencies_by_vertex if vertex in reached_vertices]
        for reached_vertices in (
            find_reachable(start_vertices, dependencies_by_vertex),
            find_reachable(start_vertices, consumers_by_vertex),
        )
    )
    return ColumnLineage(_create_lineage_entry(job, start_vertices[0]), upstream_entries, downstream_entries)


def _find_origins(field_index: JobFieldIndex, field: SelectedField) -> list[FieldReference]:
    """The first read stands for a field that no step is known to write."""
    return field_index.find_reaching_writes(field) or field_index.get_references(field)[:1]


def _find_input_reads(field_index: JobFieldIndex, write: FieldReference) -> list[FieldReference]:
    if write.moved_from:
        return [write.moved_from]
    step = write.step
    guard_spans = {getattr(effect, "span", None) for effect in step.guard.get_effects()} if step.guard else set()
    references = [
        other_reference
        for other_reference in field_index.references
        if other_reference.step is step and other_reference.span not in guard_spans
    ]
    reads = [reference for reference in references if not reference.is_write]
    if not isinstance(step, AddAction | ScriptAction):
        return reads
    # In these actions the value follows the name that it is assigned to.
    later_write_offsets = (
        other_reference.span.start
        for other_reference in references
        if other_reference.is_write and other_reference.span.start > write.span.start
    )
    value_end = min(later_write_offsets, default=step.step_node.span.end)
    return [read for read in reads if write.span.start < read.span.start < value_end]


def _create_lineage_entry(job: CheckedJob, reference: FieldReference) -> LineageEntry:
    label = job.step_labels[job.steps.index(reference.step)] if reference.is_write else "input"
    return LineageEntry(label, reference.name, reference.span)
