"""Signature help for the call around the cursor."""

from typing import NamedTuple

from clinker_engine.analysis.result import Analysis
from clinker_engine.cxl.builtins import BuiltinFunction
from clinker_engine.cxl.cursor import CallAtCursor
from clinker_lsp.features.cxl_programs import analyze_embedded_cursor, analyze_module_cursor
from clinker_lsp.features.descriptions import format_function_doc
from clinker_lsp.features.markdown import escape_markdown
from clinker_lsp.features.yaml_sites import find_enclosing_or_overlaid_node, iter_editing_sites


class CallSignature(NamedTuple):
    """Each of `parameter_labels` is a substring of `label`. `doc` is Markdown."""

    label: str
    parameter_labels: list[str]
    active_parameter_index: int
    doc: str


def get_signature_help(analysis: Analysis, offset: int) -> CallSignature | None:
    if analysis.document and analysis.shape:
        editing_site = next(iter_editing_sites(analysis.document, analysis.shape, offset), None)
        cursor = editing_site and analyze_embedded_cursor(
            analysis, offset, editing_site, find_enclosing_or_overlaid_node(analysis, offset, editing_site.site)
        )
    else:
        cursor = analyze_module_cursor(analysis, offset)
    return _describe_call(cursor.call) if cursor and cursor.call else None


def _describe_call(call: CallAtCursor) -> CallSignature:
    callee, argument_index = call
    if not isinstance(callee, BuiltinFunction):
        return CallSignature(
            callee.signature,
            [name.text for name in callee.parameters or ()],
            argument_index,
            escape_markdown(callee.doc),
        )
    if callee.parameters and callee.parameters[-1].is_variadic:
        argument_index = min(argument_index, len(callee.parameters) - 1)
    return CallSignature(
        callee.signature,
        [parameter.label for parameter in callee.parameters],
        argument_index,
        format_function_doc(callee),
    )
