"""The language server: its state, and the registration of handlers."""

import asyncio
import gc
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer

from clinker_engine.analysis.result import Analysis
from clinker_lsp import VERSION
from clinker_lsp.protocol.data_file_poller import DataFilePoller
from clinker_lsp.protocol.documents import DocumentRegistry
from clinker_lsp.protocol.invocation import CommandHandler
from clinker_lsp.protocol.transport import BatchingProtocol
from clinker_lsp.state.project import Project

logger = logging.getLogger(__name__)


class ClinkerServer(LanguageServer):
    protocol: BatchingProtocol

    def __init__(self) -> None:
        super().__init__("clinker-lsp", VERSION, protocol_cls=BatchingProtocol)
        self.protocol.before_interruptible_request = self.flush_changes
        self.project = Project()
        self.data_file_poller = DataFilePoller(self.project)
        self.documents = DocumentRegistry()
        self.has_editor_plugin = False
        """Whether the client has a Clinker plugin, which displays command results itself."""
        self.change_listeners: list[Callable[[set[Path]], None]] = []
        """Called in order after each batch of changes, with the paths whose text changed."""
        self.command_handlers: dict[str, CommandHandler] = {}
        self.command_handlers_without_uri: dict[str, Callable[[], Awaitable[object]]] = {}
        """For the commands that also work without a `uri`."""
        self._changed_paths: set[Path] | None = None

    def add_feature(self, method: str, handler: Callable[..., object], options: object = None) -> None:
        self.feature(method, options)(handler)

    def add_command(self, name: str, handler: CommandHandler) -> None:
        """`handler` returns JSON, and raises `JsonRpcInvalidParams` for invalid arguments."""
        self.command_handlers[name] = handler
        self.command(name)(handler)  # Lists the command in the server's capabilities.

    def serve(self) -> int:
        """Serve until the client sends `exit` or disconnects, and return the exit code."""
        with suppress(KeyboardInterrupt, BrokenPipeError):
            asyncio.run(self.protocol.listen())
        return 0 if self.protocol.was_shut_down else 1

    def get_analysis(self, document: lsp.TextDocumentIdentifier) -> Analysis | None:
        """Return None if the document is not a Clinker file."""
        return self.project.get_analysis(self.documents.get_path(document.uri))

    def resolve_cursor(
        self, document: lsp.TextDocumentIdentifier, position: lsp.Position
    ) -> tuple[Analysis, int] | None:
        analysis = self.get_analysis(document)
        return (analysis, self.documents.to_offset(analysis.file, position)) if analysis else None

    def get_client_capability(self, dotted_name: str) -> object:
        """Return a client capability by its dotted name, such as `window.show_document.support`, or None."""
        value: object = self.client_capabilities
        for attribute_name in dotted_name.split("."):
            value = getattr(value, attribute_name, None)
        return value

    def client_supports_option(self, capability_name: str, option: object) -> bool:
        """Whether the list-valued client capability `capability_name` contains `option`."""
        supported_options = self.get_client_capability(capability_name)
        return isinstance(supported_options, list | tuple) and option in supported_options

    def notify_changed(self, *paths: Path) -> None:
        """Mark results as outdated. The listeners run once, after all pending messages."""
        if self._changed_paths is None:
            self._changed_paths = set()
            asyncio.get_running_loop().call_soon(self.flush_changes)
        self._changed_paths.update(paths)

    def flush_changes(self) -> None:
        changed_paths, self._changed_paths = self._changed_paths, None
        if changed_paths is not None:
            gc.disable()  # A collection that is due runs after the diagnostics are published.
            try:
                for listener in self.change_listeners:
                    try:
                        listener(changed_paths)
                    except Exception:
                        logger.exception("A change could not be handled")
            finally:
                gc.enable()

    def request_client_refresh(self, *feature_names: str) -> None:
        """Ask the client to request the results of `feature_names` again, or of all refreshable features by default."""
        refresh_request_by_feature: dict[str, Callable[[None], object]] = {
            "code_lens": self.workspace_code_lens_refresh,
            "inlay_hint": self.workspace_inlay_hint_refresh,
            "semantic_tokens": self.workspace_semantic_tokens_refresh,
        }
        for feature_name in feature_names or refresh_request_by_feature:
            if self.get_client_capability(f"workspace.{feature_name}.refresh_support"):
                refresh_request_by_feature[feature_name](None)
