"""The shape of `clinker.toml`."""

from collections.abc import Iterator

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.pipeline.catalog.observability import (
    ObservabilitySettings,
    declare_positive_int_key,
    declare_size_key,
)
from clinker_engine.pipeline.endpoints.value_shapes import FILE_SIZE_SHAPE
from clinker_engine.pipeline.settings import FILE_PATH_SHAPE
from clinker_engine.shapes import (
    BOOLEAN,
    TEXT,
    AnyValue,
    ChoiceShape,
    IntegerShape,
    ListOf,
    MapOf,
    Record,
    Struct,
    key,
    optional,
)
from clinker_engine.shapes.rules import IGNORED_KEY, INVALID_VALUE, MISSING_KEY

RESOURCE_KIND_SHAPE = ChoiceShape({"file": "A file in the workspace."})
_PATHS_BY_ID_SHAPE = MapOf(FILE_PATH_SHAPE)
_GB = 1000**3
_PUBLICATION_MANIFEST_BYTES = 4 * 1024**2


class CatalogResource(Record):
    """A file that a composition's resource slot can be bound to."""

    kind = key(RESOURCE_KIND_SHAPE, "The resource's type.")
    path = key(FILE_PATH_SHAPE, "The file's path, relative to the workspace root.")
    access = key(
        ChoiceShape(("read", "write", "read-write")), "Whether the file may be read, written or both.", default="read"
    )


class CatalogTables(Record):
    """Ids for files. Each path is relative to the workspace root."""

    rules_root = key(FILE_PATH_SHAPE, "The directory in which `use` finds CXL modules.", default="rules")
    rules = optional(_PATHS_BY_ID_SHAPE, "CXL modules by id. An entry takes precedence over `rules_root`.")
    schemas = optional(_PATHS_BY_ID_SHAPE, "Schema files by id.")
    compositions = optional(_PATHS_BY_ID_SHAPE, "Compositions by id.")
    pipelines = optional(_PATHS_BY_ID_SHAPE, "Pipelines by id.")
    channels = optional(_PATHS_BY_ID_SHAPE, "Each channel's directory, by the id that `--channel` takes.")
    resources = optional(MapOf(Struct(CatalogResource)), "Files for the resource slots of compositions, by id.")


class ChannelLayout(Record):
    """The directory layout of channels. Channels are found through the catalog regardless of it."""

    root = key(FILE_PATH_SHAPE, "The parent directory of the channels' directories.", default="channel")
    shard = key(
        ChoiceShape(("none", "first-char", "hash")), "How the channels' directories are sharded.", default="none"
    )


class GroupDirectoryLayout(Record):
    """The location of group files."""

    root = key(FILE_PATH_SHAPE, "The directory of the `.group.yaml` files.", default="group")


class SpillSettings(Record):
    """Temporary storage for rows that do not fit in memory."""

    dir = key(
        FILE_PATH_SHAPE, "The directory for spill files. By default, the system's temporary directory.", default=None
    )
    disk_cap_bytes = key(FILE_SIZE_SHAPE, "The maximum disk space for the spill files of a run.", default=None)
    compress = key(ChoiceShape(("auto", "off", "on")), "Whether spilled rows are compressed.", default="auto")


class StagingSettings(Record):
    """Copying inputs to a local disk before they are read."""

    enabled = key(BOOLEAN, "Whether inputs are copied.", default=False)
    dir = key(FILE_PATH_SHAPE, "The directory for the copies.", default=None)
    patterns = optional(ListOf(TEXT), "Globs for the inputs to copy.")
    disk_cap_bytes = key(FILE_SIZE_SHAPE, "The maximum disk space for the copies.", default=None)
    verify = key(ChoiceShape(("blake3", "none")), "How a copy is verified against its original.", default=None)
    on_existing = key(
        ChoiceShape(("overwrite", "reuse", "error")), "What happens if a copy already exists.", default=None
    )
    cleanup = key(ChoiceShape(("on_success", "always", "never")), "When the copies are removed.", default=None)

    def check(self) -> Iterator[Diagnostic]:
        if self.enabled and self.dir is None:
            yield MISSING_KEY.create_diagnostic(self.get_key_span("enabled"), "`enabled = true` requires `dir`.")


class PublicationSettings(Record):
    """How upstream publishes completed outputs, and how it retains the files of failed runs."""

    mode = key(
        ChoiceShape(("direct", "local_then_publish")),
        "Whether outputs are staged beside their destination or on a local disk.",
        default=None,
    )
    destination_profile = key(
        ChoiceShape(("local", "nfs_v4_1", "smb_3_1_1")), "The type of the destination's file system.", default=None
    )
    local_spool_dir = key(FILE_PATH_SHAPE, "The local directory for staged outputs.", default=None)
    failed_retention_seconds = key(
        IntegerShape(0, 604_800), "How long the files of a failed run are retained, in seconds.", default=None
    )
    creation_grace_seconds = declare_positive_int_key(
        "How long the files of a new run are exempt from cleanup, in seconds.", 300, 3600
    )
    max_attempt_bytes = declare_size_key("The maximum output size of one run.", 4 * _GB, "16GB")
    retained_byte_limit = declare_size_key(
        "The maximum total size of the retained files of failed runs.", 8 * _GB, "64GB"
    )
    retained_attempt_limit = declare_positive_int_key("The maximum number of failed runs to retain.", 8, 128)
    min_free_bytes = declare_size_key("The free space that a run needs to start.", 2 * _GB, "64GB")
    sweep_entry_limit = declare_positive_int_key(
        "The maximum number of directory entries that one cleanup pass examines.", 1000, 10_000
    )
    sweep_byte_limit = declare_size_key(
        "The maximum total size of the files that one cleanup pass examines.", 8 * _GB, "64GB"
    )
    sweep_time_limit_ms = declare_positive_int_key("The timeout of one cleanup pass, in milliseconds.", 2000, 30_000)

    def check(self) -> Iterator[Diagnostic]:
        if self.mode == "local_then_publish" and self.local_spool_dir is None:
            yield MISSING_KEY.create_diagnostic(
                self.get_value_span("mode"), "`local_then_publish` requires `local_spool_dir`."
            )
        if self.sweep_byte_limit < (min_sweep_bytes := self.max_attempt_bytes + _PUBLICATION_MANIFEST_BYTES):
            span = self.get_key_span(
                "sweep_byte_limit" if self.has_valid_value("sweep_byte_limit") else "max_attempt_bytes"
            )
            message = f"`sweep_byte_limit` must be at least {min_sweep_bytes}: `max_attempt_bytes` plus 4 MiB."
            yield INVALID_VALUE.create_diagnostic(span, message)


class StorageSettings(Record):
    """Disk usage of a run."""

    spill = optional(Struct(SpillSettings), "Temporary storage for rows that do not fit in memory.")
    staging = optional(Struct(StagingSettings), "Copying inputs to a local disk before they are read.")
    publication = optional(Struct(PublicationSettings), "How upstream publishes completed outputs.")


class WorkspaceSettings(Record):
    """The workspace's settings. The directory of this file is the workspace root."""

    unknown_key_rule = IGNORED_KEY

    catalog = optional(Struct(CatalogTables), "Ids for pipelines, compositions, channels, modules and resources.")
    channel = optional(Struct(ChannelLayout), "The directory layout of channels.")
    group = optional(Struct(GroupDirectoryLayout), "The location of group files.")
    storage = optional(Struct(StorageSettings), "Disk usage of a run.")
    observability = key(Struct(ObservabilitySettings), "Upstream's telemetry and lineage export.", default=None)
    workspace = key(AnyValue(), "Marks the workspace root. Its content is ignored.", default=None)


WORKSPACE_SETTINGS_SHAPE = Struct(WorkspaceSettings)
