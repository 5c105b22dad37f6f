"""Formats a trace as text, for the terminal and for editors."""

from collections.abc import Callable, Iterator, Sequence

import click

from clinker_engine.base.diagnostic_text import escape_control_characters
from clinker_engine.base.text_format import truncate_text
from clinker_engine.jobs.effects import get_json_type
from clinker_engine.runtime.jobs.events import MAX_DISPLAY_CHARACTERS, JsonValue, json_encoder
from clinker_engine.runtime.jobs.runner import JobReport
from clinker_engine.runtime.jobs.trace import FieldChange, TraceEntry, summarize_changes

MAX_DISPLAYED_EVENTS_PER_KIND = 5
_COLOUR_BY_CHANGE_KIND = {"added": "green", "changed": "yellow", "retyped": "cyan", "removed": "red", "dropped": "red"}


def format_trace(report: JobReport, redact: Callable[[str], str]) -> str:
    """The text has ANSI styles, for `click.echo`."""
    lines = []
    for label, entries in report.trace_entries_by_label.items():
        output_count = sum(len(entry.output_events) for entry in entries)
        lines.append(click.style(f"{label}: {len(entries):,} in, {output_count:,} out", bold=True))
        table_rows = list(_iter_table_rows(entries))
        if label == "output":
            table_rows += [
                ("writes", "", truncate_text(line, MAX_DISPLAY_CHARACTERS))
                for line in report.trace_output_text.split("\n")[:-1][:MAX_DISPLAYED_EVENTS_PER_KIND]
            ]
        name_width = max((len(name) for _, name, _ in table_rows), default=0)
        for kind, name, detail in table_rows:
            text = escape_control_characters(redact(f"{name:<{name_width}}  {detail}" if name else detail)).replace(
                "\n", "\\n"
            )
            lines.append(f"  {click.style(kind.ljust(7), fg=_COLOUR_BY_CHANGE_KIND.get(kind))}  {text}".rstrip())
        lines.append("")
    return "\n".join(lines)


def _iter_table_rows(trace_entries: Sequence[TraceEntry]) -> Iterator[tuple[str, str, str]]:
    """One row for each kind of change to a field, with the values from the first such event."""
    output_event_count = sum(len(entry.output_events) for entry in trace_entries)
    for change, change_count in summarize_changes(trace_entries):
        yield (
            change.kind,
            change.field_name,
            _format_change(change)
            + f"  ({change_count:,} of {output_event_count:,})" * (change_count != output_event_count),
        )
    warning_details = [f"{entry.location}  {entry.error_message}" for entry in trace_entries if entry.error_message]
    dropped_details = [
        f"{entry.location}  {_format_value(entry.input_event)}" for entry in trace_entries if not entry.output_events
    ]
    for kind, details in (("warning", warning_details), ("dropped", dropped_details)):
        yield from ((kind, "", detail) for detail in details[:MAX_DISPLAYED_EVENTS_PER_KIND])
        if len(details) > MAX_DISPLAYED_EVENTS_PER_KIND:
            yield kind, "", f"{len(details) - MAX_DISPLAYED_EVENTS_PER_KIND:,} more"


def _format_change(change: FieldChange) -> str:
    old_text, new_text = _format_value(change.old_value), _format_value(change.new_value)
    return {
        "added": f"{get_json_type(change.new_value)} {new_text}",
        "changed": f"{old_text} -> {new_text}",
        "retyped": f"{get_json_type(change.old_value)} {old_text} -> {get_json_type(change.new_value)} {new_text}",
        "removed": "",
    }[change.kind]


def _format_value(value: JsonValue) -> str:
    return truncate_text(json_encoder.encode(value).decode(), MAX_DISPLAY_CHARACTERS)
