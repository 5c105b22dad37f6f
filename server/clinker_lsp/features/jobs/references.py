"""Resolves each mention of a field in a job, for definition, references, rename and lineage."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from clinker_engine.base.span import Span
from clinker_engine.base.symbols import Occurrence, Role, Symbol, SymbolKind
from clinker_engine.jobs.effects import KeepOnlyEffect, MoveEffect, ReadEffect, RemoveEffect, WriteEffect
from clinker_engine.jobs.job import CheckedJob
from clinker_engine.jobs.records import JobStep

_FIELD_REFERENCE_PREFIX_PATTERN = r"(?:\$\{\s*|\{\{\s*(?:json\s+)?record\.|\$\.|/)?"


class FieldReference(NamedTuple):
    """One read or write of the field with the dotted `name`."""

    name: str
    prior_removal_count: int
    """How often the top-level field has been removed before. A later field of the same name is another field."""
    is_write: bool
    step: JobStep
    span: Span
    segment_spans: tuple[Span, ...]
    """Of each segment of `name`. Empty if the text does not spell the name, as for a default."""
    moved_from: FieldReference | None = None

    @property
    def top_level_name(self) -> str:
        return self.name.partition(".")[0]

    def is_within(self, name: str, prior_removal_count: int) -> bool:
        """Whether this refers to the field `name` or to one of its descendants."""
        return self.prior_removal_count == prior_removal_count and f"{self.name}.".startswith(f"{name}.")

    def get_last_segment_span(self, name: str) -> Span:
        """The last segment of `name`, which is this field or one of its ancestors."""
        return self.segment_spans[name.count(".")] if self.segment_spans else self.span


class SelectedField(NamedTuple):
    """The field under the cursor: `reference.name`, or an ancestor of it."""

    name: str
    reference: FieldReference


class JobFieldIndex:
    """All references to fields in a job, in execution order."""

    def __init__(self, job: CheckedJob) -> None:
        self.job = job
        self.references: list[FieldReference] = []
        self.removal_count_by_name: dict[str, int] = {}
        """By top-level name, at the end of the job."""
        for step in job.steps:
            self._add_step(step)

    def find_field_at(self, offset: int) -> SelectedField | None:
        for reference in self.references:
            for segment_count, span in enumerate(reference.segment_spans, 1):
                if span.contains_offset(offset):
                    return SelectedField(".".join(reference.name.split(".")[:segment_count]), reference)
        return None

    def get_references(self, field: SelectedField) -> list[FieldReference]:
        return [
            reference
            for reference in self.references
            if reference.is_within(field.name, field.reference.prior_removal_count)
        ]

    def find_reaching_writes(self, field: SelectedField) -> list[FieldReference]:
        """The writes up to `field` that can give it its value: of itself, else of a descendant or an ancestor."""
        name, reference = field
        earlier_references = self.references[: self.references.index(reference) + 1]
        writes = [earlier_reference for earlier_reference in earlier_references if earlier_reference.is_write]
        return [
            write
            for write in writes
            if (write.name, write.prior_removal_count) == (name, reference.prior_removal_count)
        ] or [
            write
            for write in writes
            if write.is_within(name, reference.prior_removal_count)
            or reference.is_within(write.name, write.prior_removal_count)
        ]

    def _add_step(self, step: JobStep) -> None:
        for effect in step.effects:
            removed_names: list[str] = []
            match effect:
                case ReadEffect() | WriteEffect() if effect.name.partition(".")[0] not in self.job.lua_global_names:
                    self._add_reference(step, effect.name, effect.span, is_write=isinstance(effect, WriteEffect))
                case MoveEffect(name, span, target, keeps_source):
                    source = self._add_reference(step, name, span, is_write=False)
                    self._add_reference(step, target.name, target.span, is_write=True, moved_from=source)
                    removed_names = [] if keeps_source or target.name.partition(".")[0] == name else [name]
                case RemoveEffect(name):
                    removed_names = [name]
                case KeepOnlyEffect(names):
                    removed_names = list(self.removal_count_by_name.keys() - {name.partition(".")[0] for name in names})
            for name in removed_names if step.guard is None else ():
                self.removal_count_by_name[name] = self.removal_count_by_name.get(name, 0) + 1

    def _add_reference(
        self, step: JobStep, name: str, span: Span, *, is_write: bool, moved_from: FieldReference | None = None
    ) -> FieldReference:
        is_spelled_out = span != step.diagnostic_span and span.path == self.job.path
        segment_spans = tuple(_find_segment_spans(name, span)) if is_spelled_out else ()
        prior_removal_count = self.removal_count_by_name.setdefault(name.partition(".")[0], 0)
        self.references.append(
            FieldReference(name, prior_removal_count, is_write, step, span, segment_spans, moved_from)
        )
        return self.references[-1]


def _find_segment_spans(name: str, span: Span) -> Iterator[Span]:
    segments_pattern = r"[./\[\]]+".join(f"({re.escape(segment)})" for segment in name.split("."))
    if match := re.fullmatch(
        rf"{_FIELD_REFERENCE_PREFIX_PATTERN}{segments_pattern}\]?(?:\s*[|}}].*)?", span.text, re.DOTALL
    ):
        for group_number in range(1, len(match.groups()) + 1):
            yield Span(
                span.region,
                span.relative_start + match.start(group_number),
                span.relative_start + match.end(group_number),
            )


def find_field_definitions(job: CheckedJob, offset: int) -> list[Span]:
    field_index = JobFieldIndex(job)
    field = field_index.find_field_at(offset)
    return (
        list(
            dict.fromkeys(write.get_last_segment_span(write.name) for write in field_index.find_reaching_writes(field))
        )
        if field
        else []
    )


def find_field_occurrences(job: CheckedJob, offset: int) -> list[Occurrence]:
    field_index = JobFieldIndex(job)
    if (field := field_index.find_field_at(offset)) is None:
        return []
    symbol = Symbol(SymbolKind.COLUMN, field.name, str(job.path))
    occurrences = {
        (span := reference.get_last_segment_span(field.name)): Occurrence(
            span, symbol, Role.DEFINITION if reference.is_write else Role.READ
        )
        for reference in field_index.get_references(field)
    }
    return sorted(occurrences.values(), key=lambda occurrence: occurrence.span.start)
