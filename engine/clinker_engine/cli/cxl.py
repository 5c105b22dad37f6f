"""The `cxl` command."""

from clinker_engine.cli.lazy_group import LazyGroup

MODULE_BY_COMMAND = {name: f"cxl_{name}" for name in ("eval", "check", "fmt")}


def main() -> None:
    LazyGroup("cxl", "Evaluate, check and format CXL.", MODULE_BY_COMMAND).run()
