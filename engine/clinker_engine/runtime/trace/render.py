"""A trace as JSON and as text."""

import json
from collections import defaultdict
from collections.abc import Iterator

from clinker_engine.base.text_format import escape_to_single_line, format_count, truncate_text
from clinker_engine.runtime import values
from clinker_engine.runtime.trace.model import Outcome, Row, RowTrace, TraceResult, TraceStep

_MAX_DISPLAYED_VALUE_LENGTH = 200


class _RowFormatter:
    """Formats the rows of one trace. It converts all values of a type in one call, since each call has a fixed cost."""

    def __init__(self, result: TraceResult) -> None:
        values_by_type: defaultdict[type, list[values.Value]] = defaultdict(list)
        for step in (step for row_trace in result.row_traces for step in row_trace.steps):
            for row in (step.shown_values, step.group_or_join_key or {}, *(match.values for match in step.matches)):
                for value in row.values():
                    values_by_type[type(value)].append(value)
        self._json_by_object_id = {
            id(value): json_text or "null"
            for same_type_values in values_by_type.values()
            for value, json_text in zip(
                same_type_values, values.to_json(values.from_python(same_type_values)), strict=True
            )
        }

    def to_json(self, row: Row) -> dict[str, object]:
        """NaN and the infinities become strings, because JSON has no such numbers."""
        return {name: _parse_json(self._json_by_object_id[id(value)]) for name, value in row.items()}

    def format_row(self, row: Row) -> str:
        texts = {name: self._json_by_object_id[id(value)] for name, value in row.items()}
        return ", ".join(f"{name} = {truncate_text(text, _MAX_DISPLAYED_VALUE_LENGTH)}" for name, text in texts.items())


def to_json(result: TraceResult) -> list[dict[str, object]]:
    """One object for each source row, as `clinker run --trace --format json` prints them."""
    formatter = _RowFormatter(result)
    return [
        {
            "source": row_trace.source,
            "row": row_trace.row_number,
            "file": row_trace.file,
            "fileLine": row_trace.file_line_number,
            "steps": [_step_to_json(step, formatter) for step in row_trace.steps],
        }
        for row_trace in result.row_traces
    ]


def _step_to_json(step: TraceStep, formatter: _RowFormatter) -> dict[str, object]:
    matches = [
        {
            "qualifier": match.qualifier,
            "source": match.source,
            "row": match.row_number,
            "values": formatter.to_json(match.values),
        }
        for match in step.matches
    ]
    optional_fields = {
        "branch": step.branch,
        "message": step.message or None,
        "matches": matches or None,
        "key": None if step.group_or_join_key is None else formatter.to_json(step.group_or_join_key),
        "sinkRow": step.sink_row_number,
        "omitted": step.untraced_row_count or None,
    }
    return {
        "node": step.stage_name,
        "outcome": step.outcome.value,
        "path": str(step.span.path),
        "line": step.line_number,
        "values": formatter.to_json(step.shown_values),
        **{name: value for name, value in optional_fields.items() if value is not None},
    }


def _parse_json(text: str) -> object:
    try:
        return json.loads(text, parse_constant=str)
    except ValueError:
        return text


def format_trace(result: TraceResult) -> str:
    formatter = _RowFormatter(result)
    return "\n\n".join(
        "\n".join(map(escape_to_single_line, _iter_row_trace_lines(row_trace, formatter)))
        for row_trace in result.row_traces
    )


def _iter_row_trace_lines(row_trace: RowTrace, formatter: _RowFormatter) -> Iterator[str]:
    line_suffix = f":{row_trace.file_line_number}" if row_trace.file_line_number else ""
    yield f"Row {row_trace.row_number:,} of {row_trace.source} ({row_trace.file}{line_suffix})"
    node_name_width = max((len(step.stage_name) for step in row_trace.steps), default=0)
    for step in row_trace.steps:
        yield (
            f"  {step.stage_name:<{node_name_width}}  {_describe_outcome(step, formatter)} "
            f" ({step.span.path.name}:{step.line_number})"
        )
        details = [step.message] * bool(step.message)
        details += [f"{match.qualifier}: {formatter.format_row(match.values)}" for match in step.matches]
        if step.outcome in (Outcome.READ, Outcome.WRITTEN):
            details.append(formatter.format_row(step.shown_values))
        else:
            details += [formatter.format_row({name: value}) for name, value in step.shown_values.items()]
        if step.untraced_row_count:
            details.append(f"Not traced: {format_count(step.untraced_row_count, 'more row')} derived from this one.")
        yield from (f"  {'':<{node_name_width}}    {detail}" for detail in details)


def _describe_outcome(step: TraceStep, formatter: _RowFormatter) -> str:
    match step.outcome:
        case Outcome.FILTERED if not step.message:
            return f"filtered by `{step.span.text}`"
        case Outcome.ROUTED:
            return f"routed to {step.branch}"
        case Outcome.MATCHED:
            return "matched " + ", ".join(f"row {match.row_number:,} of {match.source}" for match in step.matches)
        case Outcome.MISSED if step.group_or_join_key:
            return f"missed on {formatter.format_row(step.group_or_join_key)}"
        case Outcome.GROUPED:
            return (
                f"grouped by {formatter.format_row(step.group_or_join_key)}"
                if step.group_or_join_key
                else "grouped with all rows"
            )
        case Outcome.WRITTEN:
            return f"written as row {step.sink_row_number:,}"
    return step.outcome.value
