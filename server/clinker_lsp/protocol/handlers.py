"""Creates the server and registers its handlers."""

from functools import partial

from clinker_lsp.protocol import (
    channels,
    commands,
    completion,
    diagnostics,
    diff,
    editing,
    graph,
    hover,
    inline_annotations,
    lifecycle,
    navigation,
    preview,
    rest_samples,
    run_commands,
    semantic_tokens,
    structure,
    synchronization,
    testing,
    trace,
)
from clinker_lsp.protocol.indexing import BackgroundIndexer
from clinker_lsp.protocol.live_tests import LiveTestRunner
from clinker_lsp.protocol.preview_scheduler import PreviewScheduler
from clinker_lsp.protocol.server import ClinkerServer


def create_server() -> ClinkerServer:
    server = ClinkerServer()
    publisher = diagnostics.DiagnosticPublisher(server)
    scheduler = PreviewScheduler(server, publisher)
    test_runner = LiveTestRunner(server, scheduler, publisher)
    scheduler.refresh_callbacks.append(test_runner.rerun_outdated_tests)
    # Diagnostics are published before any other work that follows a change.
    server.change_listeners += (
        publisher.publish,
        partial(lifecycle.request_refresh_for_dependents, server),
        BackgroundIndexer(server).postpone_indexing,
        scheduler.on_change,
    )
    inline_annotations.register(server)
    channels.register(server)
    commands.register(server)
    completion.register(server)
    diagnostics.register(server, publisher)
    diff.register(server, scheduler)
    editing.register(server)
    graph.register(server)
    hover.register(server, scheduler)
    lifecycle.register(server)
    navigation.register(server)
    preview.register(server, scheduler)
    rest_samples.register(server, scheduler)
    run_commands.register(server)
    semantic_tokens.register(server)
    structure.register(server)
    synchronization.register(server)
    testing.register(server, test_runner)
    trace.register(server)
    return server
