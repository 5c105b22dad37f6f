from unittest import mock

from lsprotocol import types as lsp

from clinker_engine.base.diagnostics import Note
from clinker_engine.shapes.rules import INVALID_VALUE
from clinker_engine.shapes.scalars import NO_SCALAR
from clinker_lsp.protocol.diagnostics import DiagnosticPublisher
from clinker_lsp.protocol.server import ClinkerServer


def test_a_diagnostic_without_a_location_does_not_hide_the_others(tmp_path):
    server, path = ClinkerServer(), tmp_path / "pipeline.yaml"
    publish_capabilities = lsp.PublishDiagnosticsClientCapabilities(related_information=True)
    capabilities = lsp.ClientCapabilities(
        text_document=lsp.TextDocumentClientCapabilities(publish_diagnostics=publish_capabilities)
    )
    server.protocol.client_capabilities = capabilities
    server.project.open_file(path, "pipeline: {name: a}\nnodes: []\n")
    (located_diagnostic,) = server.project.get_file_diagnostics(path)
    server.project.runtime_diagnostics[path] = {
        "run": [
            INVALID_VALUE.create_diagnostic(NO_SCALAR.span, "No file."),
            INVALID_VALUE.create_diagnostic(
                located_diagnostic.span, "Bad note.", notes=(Note(NO_SCALAR.span, "No file."),)
            ),
        ]
    }
    with mock.patch.object(server, "text_document_publish_diagnostics") as publish:
        DiagnosticPublisher(server).publish({path})
    (params,) = publish.call_args.args
    assert [diagnostic.message for diagnostic in params.diagnostics] == [located_diagnostic.message]
