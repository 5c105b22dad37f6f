"""Computes and checks fixed-width byte ranges, repeating groups, and multi-record layouts."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from clinker_engine.base.diagnostics import Diagnostic, Rule
from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.endpoints import rules
from clinker_engine.pipeline.endpoints.columns import (
    REPEATING_GROUP_KEYS,
    GroupOccurs,
    ScalarColumn,
    SchemaColumn,
    SchemaMapping,
)
from clinker_engine.pipeline.endpoints.formats import get_format_spec
from clinker_engine.pipeline.endpoints.schemas import FileSchema
from clinker_engine.shapes.rules import IGNORED_KEY

_SCALAR_COLUMN_KEYS = ("width", "end", "justify", "pad", "trim", "truncation")


class GroupLayout(NamedTuple):
    """A repeating group is a count of `count_field_width` bytes, then up to `occurs.max` slots of `slot_bytes`."""

    occurs: GroupOccurs
    count_field_width: int
    """0 if the group has no `count_field`."""
    slot_bytes: int
    field_ranges: list[FieldRange]
    """In order of `start`, which counts from the slot's first byte."""

    @property
    def max_bytes(self) -> int:
        """The size in bytes with `occurs.max` occurrences."""
        return self.count_field_width + self.occurs.max * self.slot_bytes


class FieldRange(NamedTuple):
    """The bytes of one fixed-width column, or of a group at its largest. `end` is exclusive."""

    start: int
    end: int
    column: ScalarColumn
    group: GroupLayout | None = None


def get_field_ranges(columns: Sequence[ScalarColumn]) -> list[FieldRange]:
    """In the order of `columns`. A column with no `start` follows the one before it."""
    field_ranges: list[FieldRange] = []
    for column in columns:
        start = column.start if column.start is not None else field_ranges[-1].end if field_ranges else 0
        if isinstance(column, SchemaColumn) and column.fields and column.occurs:
            member_ranges = sort_by_start(get_field_ranges(column.fields))
            count_field_width = column.count_field.width if column.count_field else 0
            group = GroupLayout(
                column.occurs, count_field_width, max(member_range.end for member_range in member_ranges), member_ranges
            )
            field_ranges.append(FieldRange(start, start + group.max_bytes, column, group))
        else:
            end = (column.end or 0) if column.width is None else start + column.width
            field_ranges.append(FieldRange(start, end, column))
    return field_ranges


def sort_by_start(ranges: Iterable[FieldRange]) -> list[FieldRange]:
    return sorted(ranges, key=lambda field_range: field_range.start)


def check_repeating_group_support(schema: FileSchema, format_name: str) -> Iterator[Diagnostic]:
    """Reports each repeating group that is not in a fixed-width list of columns."""
    if get_format_spec(format_name).is_fixed_width and not schema.multi_record_schema:
        return
    container_description = (
        "A multi-record schema" if get_format_spec(format_name).is_fixed_width else f"A `{format_name}` file"
    )
    for column in schema.column_declarations:
        if column.is_repeating_group and format_name:
            span = column.get_key_span(next(filter(column.has_valid_value, REPEATING_GROUP_KEYS)))
            yield rules.INVALID_SPLIT_OR_GROUP.create_diagnostic(
                span, f"{container_description} cannot have a repeating group."
            )


def check_fixed_width_layout(columns: Sequence[SchemaColumn], *, is_sink: bool) -> Iterator[Diagnostic]:
    """A source's columns need a `start`, and may overlap each other unless one of them is a repeating group."""
    if any(column.has_errors for column in columns):
        return
    field_ranges = get_field_ranges(columns)
    errors: list[Diagnostic] = []
    for column, field_range in zip(columns, field_ranges, strict=True):
        rule = rules.INVALID_SPLIT_OR_GROUP if column.is_repeating_group else rules.INVALID_LAYOUT
        if column.start is None and not is_sink:
            errors.append(
                rule.create_diagnostic(
                    column.name.span, f"`{column.name}` needs a `start`: the offset of its first byte, from 0."
                )
            )
        else:
            errors += (
                _check_repeating_group(column, field_range.group)
                if column.is_repeating_group
                else _check_scalar_field(field_range, rule)
            )
    yield from errors
    if errors:
        return
    field_ranges = sort_by_start(field_ranges)
    for first_range, second_range in _find_overlaps(field_ranges):
        if first_range.group or second_range.group:
            yield _create_overlap_error(first_range, second_range, rules.INVALID_SPLIT_OR_GROUP)
        elif is_sink:
            yield _create_overlap_error(first_range, second_range, rules.INVALID_LAYOUT)
    for field_range in field_ranges[:-1]:
        if field_range.group and field_range.group.occurs.fill == "shift" and not field_range.group.count_field_width:
            message = f"Another column follows `{field_range.column.name}`, so `fill: shift` needs a `count_field`."
            yield rules.INVALID_SPLIT_OR_GROUP.create_diagnostic(
                field_range.group.occurs.get_value_span("fill"), message
            )


def _check_scalar_field(field_range: FieldRange, rule: Rule) -> Iterator[Diagnostic]:
    column = field_range.column
    if column.width is None and column.end is None:
        yield rule.create_diagnostic(column.name.span, f"`{column.name}` needs a `width` or an `end`.")
    elif column.width is not None and column.end is not None:
        yield rule.create_diagnostic(column.get_key_span("end"), "Use `width` or `end`, not both.")
    elif field_range.end <= field_range.start:
        yield rule.create_diagnostic(
            column.get_value_span("end" if column.width is None else "width"), "A field must be at least one byte wide."
        )
    if column.pad and not (len(column.pad) == 1 and column.pad.isascii()):
        yield rule.create_diagnostic(column.pad.span, "`pad` must be one ASCII character.")


def _check_repeating_group(column: SchemaColumn, group: GroupLayout | None) -> Iterator[Diagnostic]:
    rule = rules.INVALID_SPLIT_OR_GROUP
    if group is None:
        missing_key_description = "`occurs`, with its `max`" if column.fields else "`fields`, with at least one column"
        yield rule.create_diagnostic(
            column.name.span, f"The repeating group `{column.name}` needs {missing_key_description}."
        )
        return
    if column.type.kind is not Kind.MAP or not column.multiple:
        yield rule.create_diagnostic(
            column.get_value_span("type"), "A repeating group needs `type: map` and `multiple: true`."
        )
    for key_name in filter(column.has_valid_value, _SCALAR_COLUMN_KEYS):
        yield rule.create_diagnostic(
            column.get_key_span(key_name), f"A repeating group cannot have `{key_name}`. Set it on its `fields`."
        )
    yield from _check_occurs(group.occurs)
    if count_field := column.count_field:
        if not count_field.name.strip():
            yield rule.create_diagnostic(
                count_field.get_value_span("name"), "The `name` of a `count_field` cannot be empty."
            )
        if count_field.width < (digit_count := len(str(group.occurs.max))):
            yield rule.create_diagnostic(
                count_field.get_value_span("width"), f"A count of up to {group.occurs.max} needs {digit_count} digits."
            )
    field_errors = [*_check_scalar_field(field_range, rule) for field_range in group.field_ranges]
    yield from field_errors or (
        _create_overlap_error(*range_pair, rule) for range_pair in _find_overlaps(group.field_ranges)
    )
    for field_range in group.field_ranges:
        if field_range.column.multiple:
            yield rule.create_diagnostic(
                field_range.column.get_key_span("multiple"), "A field of a repeating group cannot be `multiple`."
            )


def _check_occurs(occurs: GroupOccurs) -> Iterator[Diagnostic]:
    rule = rules.INVALID_SPLIT_OR_GROUP
    if occurs.min > occurs.max:
        yield rule.create_diagnostic(
            occurs.get_value_span("min"), f"`min` cannot be greater than `max`, which is {occurs.max}."
        )
    if occurs.on_overflow == "truncate" and not occurs.keep:
        yield rule.create_diagnostic(
            occurs.get_value_span("on_overflow"), "`on_overflow: truncate` needs `keep: first` or `keep: last`."
        )
    elif occurs.on_overflow != "truncate" and occurs.keep:
        yield rule.create_diagnostic(occurs.get_key_span("keep"), "`keep` needs `on_overflow: truncate`.")


def _find_overlaps(ranges: Sequence[FieldRange]) -> Iterator[tuple[FieldRange, FieldRange]]:
    """Each pair of overlapping ranges. `ranges` is sorted by `start`."""
    open_ranges: list[FieldRange] = []
    for field_range in ranges:
        open_ranges = [earlier_range for earlier_range in open_ranges if earlier_range.end > field_range.start]
        yield from ((earlier_range, field_range) for earlier_range in open_ranges)
        open_ranges.append(field_range)


def _create_overlap_error(first_range: FieldRange, second_range: FieldRange, rule: Rule) -> Diagnostic:
    occurrence_detail = f" with {first_range.group.occurs.max} occurrences" if first_range.group else ""
    message = (
        f"`{second_range.column.name}` overlaps `{first_range.column.name}`, "
        f"which ends at byte {first_range.end}{occurrence_detail}."
    )
    return rule.create_diagnostic(second_range.column.name.span, message)


def check_multi_record_schema(schema: SchemaMapping, format_name: str) -> Iterator[Diagnostic]:
    """Checks the schema of a multi-record source."""
    if schema.has_errors:
        return
    required_key = get_format_spec(format_name).discriminator_key
    if required_key is None:
        yield IGNORED_KEY.create_diagnostic(
            schema.get_key_span("discriminator"), "Only CSV and fixed-width sources support a multi-record schema."
        )
        return
    if not schema.discriminator.has_valid_value(required_key):
        message = f"A `{format_name}` discriminator needs `{required_key}`."
        yield rules.INVALID_LAYOUT.create_diagnostic(schema.get_key_span("discriminator"), message)
    layouts_by_id = {layout.id: layout for layout in schema.records}
    for count_check in schema.structure:
        if (trailer := layouts_by_id.get(count_check.record)) is None:
            message_prefix = f"No layout has the id `{count_check.record}`."
            yield rules.INVALID_LAYOUT.diagnose_unknown_name(
                count_check.record.span, message_prefix, count_check.record, layouts_by_id
            )
        elif count_check.count not in (trailer_column_names := [column.name for column in trailer.columns]):
            message_prefix = f"`{trailer.id}` has no column named `{count_check.count}`."
            yield rules.INVALID_LAYOUT.diagnose_unknown_name(
                count_check.count.span, message_prefix, count_check.count, trailer_column_names
            )
    for layout in schema.records:
        if get_format_spec(format_name).is_fixed_width:
            scalar_columns = [column for column in layout.columns if not column.is_repeating_group]
            yield from check_fixed_width_layout(scalar_columns, is_sink=False)
        elif (discriminator_field := schema.discriminator.field) and all(
            column.name != discriminator_field for column in layout.columns
        ):
            yield rules.INVALID_LAYOUT.create_diagnostic(
                layout.id.span, f"`{layout.id}` lacks the discriminator's column, `{discriminator_field}`."
            )
