"""Hover and signature help."""

from contextlib import suppress
from functools import partial

from lsprotocol import types as lsp

from clinker_engine.base.cancellation import OperationCancelled, cancel_when
from clinker_lsp.features.hover import get_hover
from clinker_lsp.features.markdown import strip_markdown
from clinker_lsp.features.preview.annotations import describe_sample
from clinker_lsp.features.signature_help import get_signature_help
from clinker_lsp.protocol.preview_scheduler import PreviewScheduler
from clinker_lsp.protocol.server import ClinkerServer


async def handle_hover(server: ClinkerServer, scheduler: PreviewScheduler, params: lsp.HoverParams) -> lsp.Hover | None:
    cursor = server.resolve_cursor(params.text_document, params.position)
    hover_content = None
    # An editor hides a hover at the next edit, so an interrupted one needs no result.
    with suppress(OperationCancelled), cancel_when(server.protocol.is_edit_overdue):
        hover_content = cursor and get_hover(server.project, *cursor)
    if cursor is None or hover_content is None:
        return None
    markdown, lsp_range = hover_content.markdown, server.documents.to_range(hover_content.span)
    if sample := await scheduler.get_hover_sample(*cursor):
        markdown += f"\n\n---\n\n{describe_sample(sample)}"
    return lsp.Hover(_build_markup(server, markdown, "hover.content_format"), lsp_range)


def handle_signature_help(server: ClinkerServer, params: lsp.SignatureHelpParams) -> lsp.SignatureHelp | None:
    cursor = server.resolve_cursor(params.text_document, params.position)
    if (call_signature := cursor and get_signature_help(*cursor)) is None:
        return None
    signature_information = lsp.SignatureInformation(
        call_signature.label,
        _build_markup(server, call_signature.doc, "signature_help.signature_information.documentation_format"),
        [lsp.ParameterInformation(label) for label in call_signature.parameter_labels],
    )
    return lsp.SignatureHelp(
        [signature_information], active_signature=0, active_parameter=call_signature.active_parameter_index
    )


def _build_markup(server: ClinkerServer, markdown: str, capability_name: str) -> lsp.MarkupContent:
    if server.client_supports_option(f"text_document.{capability_name}", lsp.MarkupKind.Markdown):
        return lsp.MarkupContent(lsp.MarkupKind.Markdown, markdown)
    return lsp.MarkupContent(lsp.MarkupKind.PlainText, strip_markdown(markdown))


def register(server: ClinkerServer, scheduler: PreviewScheduler) -> None:
    server.add_feature(lsp.TEXT_DOCUMENT_HOVER, partial(handle_hover, server, scheduler))
    server.add_feature(
        lsp.TEXT_DOCUMENT_SIGNATURE_HELP,
        partial(handle_signature_help, server),
        lsp.SignatureHelpOptions(trigger_characters=["(", ","]),
    )
