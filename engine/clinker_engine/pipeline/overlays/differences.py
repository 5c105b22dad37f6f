"""Where channels and groups differ from upstream."""

from clinker_engine.base.compatibility import Difference

PATH_TARGETED_CHANNEL = Difference(
    "channel-by-path",
    "A channel whose `target` is a path",
    local="`--channel FILE` applies it, with no catalog. It may override declared variables and composition settings.",
    upstream="Upstream accepts only channels from the catalog, whose `target` is a pipeline's id.",
    rewrite="List the pipeline and the channel's directory in `clinker.toml`, and add a `channel.cfg.yaml`.",
    is_legacy_syntax=True,
)
CATALOG_CHANNEL_SELECTED_BY_PATH = Difference(
    "catalog-channel-by-path",
    "A catalog channel that is selected by a file's path",
    local="`--channel` also takes the path of the channel's manifest or target file.",
    upstream="Upstream's `--channel` takes only an id from `[catalog.channels]`.",
    rewrite="Pass the id.",
)
ADDED_ENDPOINT = Difference(
    "added-sink",
    "A source or a sink that an overlay adds",
    local="It reads or writes its file.",
    upstream="Upstream stops a run in which an overlay adds a source or a sink.",
    rewrite="Put the node in the pipeline.",
)
REMOVED_SINK = Difference(
    "removed-sink",
    "A sink that an overlay removes",
    local="Its file is not touched.",
    upstream="Upstream still opens the file of a removed sink, and replaces it with an empty one.",
)
ADDED_CALL_WITH_SEVERAL_INPUTS = Difference(
    "added-call-ports",
    "`add` of a composition with several input ports",
    local="The first port gets the rows.",
    upstream="Upstream binds no port if the composition has more than one.",
    rewrite="Add a `node` of `type: composition` with its `inputs` instead.",
)
OVERLAY_IMPORT = Difference(
    "overlay-import",
    "A module that only an overlay imports",
    local="It is loaded like any other.",
    upstream="Upstream loads only the modules that the pipeline itself imports. A member of any other is null.",
    rewrite="Import the module in a node of the pipeline too.",
)
REPLACED_ENDPOINT_PATH = Difference(
    "replaced-path",
    "`replace` of a source or a sink",
    local="The new `path` and file selection are used.",
    upstream="Upstream ignores the `path` and file selection of a replacement source or sink, and uses the old ones.",
)
REWIRED_PORT = Difference(
    "rewired-port",
    "An operation that changes a composition call's `input`",
    local="The call's ports are rewired too.",
    upstream="Upstream changes only `input` here, and leaves the call's ports bound to the old node.",
    rewrite="Replace the call too, with its `inputs` rewired.",
)
OVERRIDE_OF_UNSET_SETTING = Difference(
    "unset-setting",
    "An override of a setting that has no value",
    local="It applies.",
    upstream="Upstream rejects an override of a setting that has neither a default nor a value in the call.",
    rewrite="Give the setting a `default`.",
)
