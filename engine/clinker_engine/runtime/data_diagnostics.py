"""Diagnostics from a sample of a pipeline's data, shared by the editor and `clinker check --data`."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from clinker_engine.analysis.diagnostic_postprocessing import get_deduplication_key, is_suppressed, redact_diagnostic
from clinker_engine.analysis.preview_rules import PREVIEW_STOPS, REST_SOURCE_NOT_SAMPLED, SAMPLE_ROWS_FAIL
from clinker_engine.analysis.result import Analysis
from clinker_engine.base.compatibility import NOT_PORTABLE
from clinker_engine.base.diagnostics import Diagnostic, Fix, Rule
from clinker_engine.base.environment import PremaskedText
from clinker_engine.base.span import Edit, Span
from clinker_engine.base.text_format import format_count, truncate_text
from clinker_engine.cxl.builtins import METHOD_BY_NAME
from clinker_engine.cxl.tree import ColumnRead, Expression, MethodCall, flatten_statements, walk_subexpressions
from clinker_engine.pipeline.endpoints.endpoint import get_endpoint
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_engine.pipeline.graph import NodeGraph
from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage
from clinker_engine.runtime.batch import ROW_NUMBER_COLUMN
from clinker_engine.runtime.error_handling.failures import Failure, get_row_location
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.execution.schedule import get_input_names
from clinker_engine.runtime.formats.inspection import SourceInspection, try_inspect_first_file
from clinker_engine.runtime.formats.reading.data_file import DataError
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.origins import RowLocation, SegmentLineNumber
from clinker_engine.runtime.preview import Preview, preview_plan

MAX_DISPLAYED_CHARACTERS = 80
_EDI_ELEMENT_NAME_PATTERN = re.compile(r"[ef][0-9]+")


class DataLine(NamedTuple):
    """A line of a data file, counted from 1."""

    path: Path
    line_number: int
    edi_element_name: str | None = None
    """In a segment, the element that fails, such as `e03`."""

    def __str__(self) -> str:
        if not isinstance(self.line_number, SegmentLineNumber):
            return f"{self.path.name}:{self.line_number}"
        element_text = f", element `{self.edi_element_name}`" if self.edi_element_name else ""
        return f"{self.path.name}:{self.line_number} ({self.line_number.segment_label}{element_text})"

    def get_character_range(self) -> tuple[int, int]:
        """The range of the element or the segment in the line. Any other row is located at the start of its line."""
        if isinstance(self.line_number, SegmentLineNumber):
            with suppress(RunError):  # The file has been removed since it was read.
                return self.line_number.get_character_range(
                    int(self.edi_element_name[1:]) if self.edi_element_name else None
                )
        return 0, 0


class DataDiagnostic(NamedTuple):
    diagnostic: Diagnostic
    data_line: DataLine | None = None
    """The first row that causes it."""


def check_data(analysis: Analysis, row_limit: int) -> list[Diagnostic]:
    """Run the first `row_limit` rows of each source of a pipeline, and return what the editor would show for them."""
    if analysis.plan is None or analysis.graph is None:
        return []
    plan = exclude_invalid_stages(analysis, analysis.graph, analysis.plan)
    preview = preview_plan(plan, RunLog(), row_limit)
    inspections = inspect_sources(analysis.graph, preview, row_limit)
    return [data_diagnostic.diagnostic for data_diagnostic in diagnose_sample(analysis, plan, preview, inspections)]


def exclude_invalid_stages(analysis: Analysis, graph: NodeGraph, plan: ExecutionPlan) -> ExecutionPlan:
    """`plan` lacks the nodes whose own check failed. Others may contain an error too, such as an unset `${NAME}`."""
    if analysis.is_valid:
        return plan
    error_spans = [diagnostic.span for diagnostic in analysis.diagnostics if diagnostic.is_error]
    invalid_stage_names = {
        name
        for name, checked_node in graph.checked_node_by_name.items()
        if any(map(checked_node.node.yaml.span.contains_start_of, error_spans))
    }
    for stage in plan.stages:
        if stage.name.partition(".")[0] in invalid_stage_names or not invalid_stage_names.isdisjoint(
            get_input_names(stage)
        ):
            invalid_stage_names.add(stage.name)
    return plan._replace(stages=[stage for stage in plan.stages if stage.name not in invalid_stage_names])


def inspect_sources(graph: NodeGraph, preview: Preview, row_limit: int) -> dict[str, SourceInspection]:
    inspections = {}
    for name, checked_node in graph.checked_node_by_name.items():
        if isinstance(checked_node.node, SourceNode):
            run_inspection = partial(try_inspect_first_file, checked_node, row_limit)
            stage_preview = preview.preview_by_stage.get(name)
            cache_key = try_inspect_first_file, row_limit
            inspection = stage_preview.memoize(cache_key, run_inspection) if stage_preview else run_inspection()
            if inspection:
                inspections[str(name)] = inspection
    return inspections


def diagnose_sample(
    analysis: Analysis, plan: ExecutionPlan, preview: Preview, inspections: Mapping[str, SourceInspection]
) -> list[DataDiagnostic]:
    """The diagnostics that `analysis` does not already have: redacted, without duplicates and suppressed warnings."""
    inspection_diagnostics = [*inspection.diagnostics for inspection in inspections.values()]
    # A problem that the text or the file's header shows is not repeated for the rows that it fails.
    already_diagnosed_locations = {
        _get_location(diagnostic)
        for diagnostic in (*inspection_diagnostics, *analysis.diagnostics)
        if diagnostic.rule.code != NOT_PORTABLE.code
    }
    row_diagnostics = [*_diagnose_stage(plan, preview, stage) for stage in plan.stages]
    if (error := preview.failure_rate_error) and error.span:
        row_diagnostics.append(diagnose_error(plan, PREVIEW_STOPS, error, error.span))
    data_diagnostics = [
        *map(DataDiagnostic, (*inspection_diagnostics, *preview.diagnostics)),
        *(
            data_diagnostic
            for data_diagnostic in row_diagnostics
            if _get_location(data_diagnostic.diagnostic) not in already_diagnosed_locations
        ),
    ]
    reported_keys = {get_deduplication_key(diagnostic) for diagnostic in analysis.diagnostics}
    unique_diagnostics = []
    for unredacted_diagnostic, data_line in data_diagnostics:
        diagnostic = redact_diagnostic(plan.workspace, unredacted_diagnostic)
        if get_deduplication_key(diagnostic) not in reported_keys and not is_suppressed(
            plan.workspace, unredacted_diagnostic.rule, unredacted_diagnostic.span
        ):
            reported_keys.add(get_deduplication_key(diagnostic))
            unique_diagnostics.append(DataDiagnostic(diagnostic, data_line))
    return unique_diagnostics


def _get_location(diagnostic: Diagnostic) -> tuple[Path, int, int]:
    return diagnostic.span.path, diagnostic.span.start, diagnostic.span.end


def _diagnose_stage(plan: ExecutionPlan, preview: Preview, stage: PlanStage) -> Iterator[DataDiagnostic]:
    stage_preview, name_span = preview.preview_by_stage[stage.name], stage.checked_node.node.name.span
    failures_by_span: dict[Span, list[Failure]] = {}
    for failure in stage_preview.failures:
        if failure.is_trigger:
            failures_by_span.setdefault(failure.span or name_span, []).append(failure)
    for span, failures in failures_by_span.items():
        yield _diagnose_failures(plan, preview, span, failures, stage_preview.metrics.input_count)
    if stage_preview.error:
        rule = REST_SOURCE_NOT_SAMPLED if stage_preview.error.code == REST_SOURCE_NOT_SAMPLED.code else PREVIEW_STOPS
        yield diagnose_error(plan, rule, stage_preview.error, name_span)


def _diagnose_failures(
    plan: ExecutionPlan, preview: Preview, span: Span, failures: list[Failure], input_count: int
) -> DataDiagnostic:
    """Such as: `.to_int()` fails on 3 of 1,000 rows, first "n/a" at customers.csv:7."""
    first_failure = min(failures, key=lambda failure: failure.rows.get_column(ROW_NUMBER_COLUMN)[0])
    data_line = get_data_line(plan, get_row_location(first_failure.rows, 0, preview.origins), span)
    call = _find_method_call(plan, span)
    failed_rows_text = f"{sum(failure.rows.height for failure in failures):,} of {format_count(input_count, 'row')}"
    value = first_failure.triggering_values[0] if call and first_failure.triggering_values is not None else None
    value_text = "" if value is None else " " + json.dumps(truncate_value(value), ensure_ascii=False)
    redact = plan.workspace.environment.redact
    location_text = f", first{value_text} at {redact(str(data_line))}" if data_line else ""
    message = f"{f'`.{call.name}()`' if call else 'This'} fails on {failed_rows_text}{location_text}."
    if not (data_line and value_text):
        message += f" {redact(first_failure.get_message(0))}"
    return DataDiagnostic(
        SAMPLE_ROWS_FAIL.create_diagnostic(span, PremaskedText(message), *_suggest_lenient_conversion(call)), data_line
    )


def diagnose_error(plan: ExecutionPlan | None, rule: Rule, error: RunError, fallback_span: Span) -> DataDiagnostic:
    """The message is not redacted."""
    span, data_line = error.span or fallback_span, get_data_line(plan, error.location, error.span)
    if isinstance(error, DataError) and error.line_number:
        data_line = DataLine(error.path, error.line_number, _find_edi_element_name(plan, error.line_number, span))
    fixes = _suggest_lenient_conversion(plan and _find_method_call(plan, span))
    return DataDiagnostic(rule.create_diagnostic(span, str(error), *fixes), data_line)


def get_data_line(plan: ExecutionPlan | None, location: RowLocation | None, span: Span | None) -> DataLine | None:
    """`span` is the column entry or the expression that fails on the row at `location`."""
    if location is None or (path := location.origin.path) is None or (line_number := location.line_number) is None:
        return None
    return DataLine(path, line_number, _find_edi_element_name(plan, line_number, span))


def _find_edi_element_name(plan: ExecutionPlan | None, line_number: int, span: Span | None) -> str | None:
    """The element that the column entry at `span` declares, or the only one that the expression at `span` reads."""
    if not (plan and span and isinstance(line_number, SegmentLineNumber)):
        return None
    read_column_names = {
        node.column.name
        for node in _walk_region_expressions(plan, span)
        if isinstance(node, ColumnRead) and span.contains_offset(node.span.start)
    }
    element_names = {
        match[0]
        for stage in plan.stages
        if isinstance(node := stage.checked_node.node, SourceNode) and node.config.format_spec.is_segmented
        for column in get_endpoint(stage.checked_node).schema.columns
        if (column.name in read_column_names or column.name.span == span)
        and (match := _EDI_ELEMENT_NAME_PATTERN.match(column.physical_name))
    }
    return element_names.pop() if len(element_names) == 1 else None


def truncate_value(text: str) -> str:
    return truncate_text(text, MAX_DISPLAYED_CHARACTERS)


def _walk_region_expressions(plan: ExecutionPlan, span: Span) -> Iterator[Expression]:
    """The expressions of the node or the module that contains `span`."""
    programs = (program for stage in plan.stages for program in stage.checked_node.programs.values())
    statements = (
        *flatten_statements(program.statements) for program in programs if program.fragment.span.region is span.region
    )
    return (*walk_subexpressions(statement) for statement in statements)


def _find_method_call(plan: ExecutionPlan, span: Span) -> MethodCall | None:
    nodes = _walk_region_expressions(plan, span)
    return next((node for node in nodes if isinstance(node, MethodCall) and node.span == span), None)


def _suggest_lenient_conversion(call: MethodCall | None) -> Iterator[Fix]:
    """`try_int` for `to_int`, and so on."""
    if (
        call is None
        or not call.name.startswith("to_")
        or (lenient_name := f"try_{call.name[3:]}") not in METHOD_BY_NAME
    ):
        return
    method_span = call.span._replace(relative_start=call.receiver.span.relative_end)
    if match := re.search(call.name, method_span.text):
        name_span = method_span._replace(
            relative_start=method_span.relative_start + match.start(),
            relative_end=method_span.relative_start + match.end(),
        )
        yield Fix(f"Change to `{lenient_name}()`, which gives null instead", (Edit(name_span, lenient_name),))
