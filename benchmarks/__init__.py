"""Each benchmark times the packages as an installation leaves them, so that no start-up is spent compiling."""

import compileall

import clinker_engine
import clinker_lsp


def compile_packages() -> None:
    for package in (clinker_engine, clinker_lsp):
        compileall.compile_dir(package.__path__[0], quiet=1)
