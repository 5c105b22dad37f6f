"""What the text of a channel file, a manifest or a group shows without applying it to a pipeline.

An edit to a pipeline invalidates the analysis of each of its overlays, of which there may be thousands. It does not
invalidate their summaries.
"""

import re
from pathlib import Path
from typing import NamedTuple

from clinker_engine.analysis.file_kinds import FileKind
from clinker_engine.base.paths import find_workspace_root
from clinker_engine.base.source import SourceFile
from clinker_engine.base.workspace import FileVersion, Workspace, WorkspaceOptions
lazy from clinker_engine.pipeline.overlays import channels, file_shapes
lazy from clinker_engine.pipeline.overlays.context import OverlayContext

_YAML_SUFFIX_PATTERN = re.compile(r"\.ya?ml")


class VariableOverrideKey(NamedTuple):
    """The key that names a variable under `vars`. `start` is its offset in the file."""

    scope: str
    name: str
    start: int


class OverlaySummary(NamedTuple):
    file: SourceFile
    version: FileVersion
    existence_by_probed_path: dict[Path, bool]
    """The paths that were probed to find `workspace_root` and `target_path`."""
    workspace_root: Path
    target_pipeline_ids: frozenset[str]
    """Ids from `[catalog.pipelines]` in `workspace_root`."""
    target_path: Path | None
    has_composition_targets: bool
    """Whether it is a group that may apply to any pipeline of the workspace, by the compositions that it calls."""
    may_change_nodes: bool
    """Whether it may change nodes, and so add symbols and dependencies."""
    variable_override_keys: tuple[VariableOverrideKey, ...]
    """Empty if the file has a syntax error, or `has_composition_targets`."""

    @property
    def may_add_module_or_composition(self) -> bool:
        """Whether it may add a composition or a module, whose text could use a name that its own does not."""
        return self.may_change_nodes and bool(self.find_word_offsets("use") or self.find_word_offsets("composition"))

    def may_mention_name(self, name: str) -> bool:
        """Whether its text, or a file that it adds to a pipeline, may contain `name`."""
        may_add_schema_file = "schema" in self.file.text and _YAML_SUFFIX_PATTERN.search(self.file.text) is not None
        return (
            self.may_add_module_or_composition
            or may_add_schema_file
            or "${" in self.file.text
            or bool(self.find_word_offsets(name))
        )

    def find_word_offsets(self, word: str) -> set[int]:
        text = self.file.text
        if word not in text:
            return set()
        return {match.start() for match in re.finditer(rf"(?<!\w){re.escape(word)}(?!\w)", text)}


def summarize_overlay(options: WorkspaceOptions, path: Path, version: FileVersion, kind: FileKind) -> OverlaySummary:
    """Raises `UnreadableFileError`."""
    workspace, context = Workspace(options), OverlayContext()
    document = workspace.get_document(path, substitute_variables=False)
    if kind is FileKind.CHANNEL:
        layer: file_shapes.OverlayLayer = channels.read_channel_file(workspace, path, context)
    elif kind is FileKind.MANIFEST:
        layer = channels.read_overlay_file(workspace, path, file_shapes.MANIFEST_SHAPE, context)
    else:
        layer = channels.read_overlay_file(workspace, path, file_shapes.GROUP_SHAPE, context)
    target_pipeline_ids: tuple[str, ...] = ()
    target_path, has_composition_targets = None, False
    with workspace.track_dependencies() as probed_versions:
        root = find_workspace_root(workspace, path)
        match layer:
            case file_shapes.PathTargetedChannel():
                target_path = channels.resolve_target_path(workspace, path, layer.channel.target, context)
            case file_shapes.TargetOverlay():
                target_pipeline_ids = (layer.channel.target,)
            case file_shapes.ChannelManifest():
                target_pipeline_ids = tuple(layer.channel.targets)
            case file_shapes.GroupOverlay():
                target_pipeline_ids = tuple(layer.group.targets.pipelines)
                has_composition_targets = bool(layer.group.targets.compositions)
    has_syntax_error = any(chunk.parse_error for chunk in document.chunks)
    variable_override_keys = (
        VariableOverrideKey(scope, str(name), name.span.start)
        for scope, overrides in layer.vars.get_non_source_overrides_by_scope().items()
        for name in overrides
    )
    return OverlaySummary(
        document.file,
        version,
        {probed_path: probed_version is not None for probed_path, probed_version in probed_versions.items()},
        root,
        frozenset(map(str, target_pipeline_ids)),
        target_path,
        has_composition_targets,
        may_change_nodes=not layer.yaml.entries.keys().isdisjoint(("overrides", "sources")),
        variable_override_keys=() if has_syntax_error or has_composition_targets else tuple(variable_override_keys),
    )
