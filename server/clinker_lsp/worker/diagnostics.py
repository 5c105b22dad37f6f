"""Serializes data diagnostics for the server."""

from clinker_engine.analysis.diagnostic_postprocessing import redact_diagnostic
from clinker_engine.base.diagnostics import Rule
from clinker_engine.base.span import Span
from clinker_engine.runtime.data_diagnostics import DataDiagnostic, diagnose_error
from clinker_engine.runtime.errors import RunError
from clinker_lsp.features.preview.serialized_diagnostics import DataRowLink, SerializedDiagnostic, serialize_diagnostic
from clinker_lsp.worker.context import TaskContext


def serialize_run_error(context: TaskContext, rule: Rule, error: RunError, fallback_span: Span) -> SerializedDiagnostic:
    diagnostic, data_line = diagnose_error(context.analyze_file().plan, rule, error, fallback_span)
    return serialize_data_diagnostic(
        context, DataDiagnostic(redact_diagnostic(context.workspace, diagnostic), data_line)
    )


def serialize_data_diagnostic(context: TaskContext, data_diagnostic: DataDiagnostic) -> SerializedDiagnostic:
    diagnostic, data_line = data_diagnostic
    label = context.workspace.environment.redact(str(data_line))
    return serialize_diagnostic(
        diagnostic,
        data_line
        and DataRowLink(
            path=str(data_line.path),
            line=data_line.line_number,
            character_range=data_line.get_character_range(),
            label=label,
        ),
    )
