"""Publishes diagnostics and the `clinker/status` notification. Diagnostics are pushed until the client pulls them."""

import logging
from functools import partial
from pathlib import Path

from lsprotocol import types as lsp

from clinker_engine.base.diagnostics import Diagnostic
from clinker_lsp.protocol.server import ClinkerServer

STATUS_NOTIFICATION = "clinker/status"

logger = logging.getLogger(__name__)


def convert_diagnostic(server: ClinkerServer, diagnostic: Diagnostic) -> lsp.Diagnostic:
    rule, documents, redact = diagnostic.rule, server.documents, server.project.redact
    lsp_diagnostic = lsp.Diagnostic(
        documents.to_range(diagnostic.span),
        redact(diagnostic.message),
        lsp.DiagnosticSeverity(rule.severity),
        rule.code,
        source="clinker",
    )
    if rule.marks_unnecessary_code and server.get_client_capability("text_document.publish_diagnostics.tag_support"):
        lsp_diagnostic.tags = [lsp.DiagnosticTag.Unnecessary]
    if diagnostic.notes and server.get_client_capability("text_document.publish_diagnostics.related_information"):
        lsp_diagnostic.related_information = [
            lsp.DiagnosticRelatedInformation(documents.to_location(note.span), redact(note.message))
            for note in diagnostic.notes
        ]
    return lsp_diagnostic


def _convert_diagnostics(server: ClinkerServer, diagnostics: list[Diagnostic]) -> list[lsp.Diagnostic]:
    """A diagnostic that cannot be converted is logged and omitted, so that the others are still published."""
    lsp_diagnostics = []
    for diagnostic in diagnostics:
        try:
            lsp_diagnostics.append(convert_diagnostic(server, diagnostic))
        except Exception:
            logger.exception("A diagnostic with the code %s could not be converted", diagnostic.rule.code)
    return lsp_diagnostics


def _check_path_is_absolute(path: Path) -> bool:
    if not path.is_absolute():
        logger.error("A diagnostic has no location in a file, and is omitted")
    return path.is_absolute()


class DiagnosticPublisher:
    """Tracks the published diagnostics, so that only changes are sent. Those of closed files are always pushed."""

    def __init__(self, server: ClinkerServer) -> None:
        self._server = server
        self._uri_and_diagnostics_by_path: dict[Path, tuple[str, list[lsp.Diagnostic]]] = {}
        self._status_by_path: dict[Path, dict[str, str | None]] = {}
        self._uses_pull_model = False

    def publish(self, changed_paths: set[Path]) -> None:
        previously_published_by_path = self._uri_and_diagnostics_by_path
        self._uri_and_diagnostics_by_path = {
            path: (self._server.documents.get_uri(path), _convert_diagnostics(self._server, diagnostics))
            for path, diagnostics in self._server.project.get_all_diagnostics().items()
            if _check_path_is_absolute(path)
        }
        needs_refresh = False
        for path, (uri, lsp_diagnostics) in self._uri_and_diagnostics_by_path.items():
            has_changed = previously_published_by_path.get(path) != (uri, lsp_diagnostics)
            if self._is_pulled_by_client(path):
                needs_refresh |= has_changed and path not in changed_paths
            elif has_changed or path in changed_paths:
                _push_diagnostics(self._server, uri, lsp_diagnostics, self._server.documents.get_version(path))
        for path in previously_published_by_path.keys() - self._uri_and_diagnostics_by_path.keys():
            _push_diagnostics(self._server, previously_published_by_path[path][0], [])
        if self._uses_pull_model:
            newly_opened_paths = self._server.documents.open_documents.keys() - self._status_by_path.keys()
            # Clear the diagnostics that were pushed while the file was closed.
            for path in changed_paths & previously_published_by_path.keys() & newly_opened_paths:
                _push_diagnostics(self._server, previously_published_by_path[path][0], [])
        if needs_refresh and self._server.get_client_capability("workspace.diagnostics.refresh_support"):
            self._server.workspace_diagnostic_refresh(None)
        self._send_statuses()

    def pull_diagnostics(self, path: Path) -> list[lsp.Diagnostic]:
        self._server.flush_changes()
        if (
            not self._uses_pull_model
            and self._server.get_client_capability("text_document.diagnostic")
            and not requires_push_diagnostics(self._server)
        ):
            self._uses_pull_model = True
            for published_path, (uri, lsp_diagnostics) in self._uri_and_diagnostics_by_path.items():
                if lsp_diagnostics and self._is_pulled_by_client(published_path):
                    _push_diagnostics(self._server, uri, [])
        return _convert_diagnostics(self._server, self._server.project.get_file_diagnostics(path))

    def _is_pulled_by_client(self, path: Path) -> bool:
        return self._uses_pull_model and path in self._server.documents.open_documents

    def _send_statuses(self) -> None:
        previous_status_by_path, self._status_by_path = self._status_by_path, {}
        for path, document in self._server.documents.open_documents.items():
            kind = self._server.project.get_file_kind(path)
            status = {
                "uri": document.uri,
                "kind": kind and kind.value,
                "channel": self._server.project.channel_by_pipeline.get(path),
            }
            self._status_by_path[path] = status
            if self._server.has_editor_plugin and status != previous_status_by_path.get(path):
                self._server.protocol.notify(STATUS_NOTIFICATION, status)


def requires_push_diagnostics(server: ClinkerServer) -> bool:
    """Whether the client can pull diagnostics but lacks refresh support, which changes to other files need."""
    supports_pull_and_push = all(
        server.get_client_capability(f"text_document.{capability}")
        for capability in ("diagnostic", "publish_diagnostics")
    )
    return supports_pull_and_push and not server.get_client_capability("workspace.diagnostics.refresh_support")


def _push_diagnostics(
    server: ClinkerServer, uri: str, lsp_diagnostics: list[lsp.Diagnostic], version: int | None = None
) -> None:
    server.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, lsp_diagnostics, version))


def handle_pull_diagnostics(
    server: ClinkerServer, publisher: DiagnosticPublisher, params: lsp.DocumentDiagnosticParams
) -> lsp.RelatedFullDocumentDiagnosticReport:
    return lsp.RelatedFullDocumentDiagnosticReport(
        publisher.pull_diagnostics(server.documents.get_path(params.text_document.uri))
    )


def register(server: ClinkerServer, publisher: DiagnosticPublisher) -> None:
    server.add_feature(
        lsp.TEXT_DOCUMENT_DIAGNOSTIC,
        partial(handle_pull_diagnostics, server, publisher),
        lsp.DiagnosticOptions(inter_file_dependencies=True, workspace_diagnostics=False, identifier="clinker"),
    )
