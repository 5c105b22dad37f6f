"""The `clinker-lsp` command."""

import argparse
import gc
import sys

from clinker_lsp import VERSION
lazy from clinker_lsp.protocol.deferred_types import import_deferred_types

# An analysis retains many small objects and creates few cycles, so frequent garbage collection only adds pauses.
GC_THRESHOLDS = (200_000, 5, 100)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="clinker-lsp", description="The language server for Clinker pipelines, CXL and action jobs."
    )
    parser.add_argument("--stdio", action="store_true", help="communicate over standard input and output (the default)")
    parser.add_argument("--clientProcessId", help=argparse.SUPPRESS)  # VS Code adds this by itself.
    parser.add_argument("--version", action="version", version=f"%(prog)s {VERSION}")
    parser.parse_args()

    gc.disable()
    import_deferred_types()
    # Imported eagerly, because its dependencies are not written for lazy imports.
    import pygls.lsp.server  # noqa: F401

    # The first diagnostics need no other feature. `BackgroundIndexer` imports the rest afterwards.
    sys.set_lazy_imports("all")
    from clinker_lsp.protocol.handlers import create_server

    server = create_server()
    sys.set_lazy_imports("normal")
    gc.freeze()
    gc.set_threshold(*GC_THRESHOLDS)
    gc.enable()
    raise SystemExit(server.serve())
