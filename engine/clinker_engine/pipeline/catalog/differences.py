"""Where workspaces differ from upstream."""

from clinker_engine.base.compatibility import Difference

TOML_1_1_SYNTAX = Difference(
    "toml-version",
    "TOML 1.1 in `clinker.toml`",
    local="It is accepted.",
    upstream="""Upstream reads TOML 1.0, which has no line break or trailing comma in an inline table, no `\\e` or
    `\\x` escape, and no time without seconds.""",
)
ROOT_ABOVE_PIPELINE = Difference(
    "root-above-pipeline",
    "A workspace root above the pipeline's directory",
    local="The root is the nearest directory with a `clinker.toml`.",
    upstream="Upstream never looks above the pipeline's directory for a `clinker.toml`, a composition or a module.",
    rewrite="Pass the workspace root as `--base-dir`.",
)
COMPOSITION_DISCOVERY = Difference(
    "composition-discovery",
    "Composition files that a pipeline does not use",
    local="They are not read.",
    upstream="""Upstream rejects every composition call if the workspace has more than 50 `.comp.yaml` files, or one
    that does not parse. Hidden directories count too.""",
)
MODULE_BOM = Difference(
    "module-bom",
    "A module that starts with a byte order mark",
    local="The mark is ignored.",
    upstream="Upstream cannot parse a module that starts with a byte order mark.",
    rewrite="Save the file as UTF-8 without one.",
)
