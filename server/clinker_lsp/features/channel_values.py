"""The value of each variable and composition setting of a pipeline, in each of its channels."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from clinker_engine.base.diagnostic_text import get_display_width
from clinker_engine.base.text_format import align_cells, escape_to_single_line
from clinker_engine.base.yaml.tree import YamlNode, YamlScalar, to_double_quoted
from clinker_engine.pipeline.analysis import CheckedPipeline, check_pipeline
from clinker_engine.pipeline.compositions.expansion import iter_calls
from clinker_engine.pipeline.file import PipelineFile
from clinker_engine.pipeline.overlays.overlay import OverlaidPipeline, apply_overlays
from clinker_engine.pipeline.overlays.values import OverlayValues
from clinker_engine.pipeline.variables import VariableValue
from clinker_lsp.features.channels import list_selectable_channels
from clinker_lsp.features.edits.cxl import has_environment_placeholder
from clinker_lsp.state.project import Project, create_overlay_selection

MAX_CHANNEL_COLUMNS = 8


class ChannelValues(NamedTuple):
    label: str
    value_text_by_name: dict[str, str]
    """By name, the values that the channel's file, manifest or groups set."""
    error_message: str
    """The channel's first error, because of which values may be missing."""


class ChannelValueTable(NamedTuple):
    default_text_by_name: dict[str, str]
    """By name, such as `$vars.limit` or `call.setting`."""
    channels: list[ChannelValues]


def collect_channel_values(project: Project, pipeline_path: Path) -> ChannelValueTable | None:
    """None if `pipeline_path` is not a pipeline."""
    analysis, workspace = project.get_channel_analysis(pipeline_path, None), project.get_workspace(pipeline_path)
    if analysis is None or not isinstance(analysis.value, PipelineFile):
        return None
    base_pipeline = check_pipeline(workspace, pipeline_path, analysis.value)
    channels = [
        _read_channel_values(label, apply_overlays(workspace, base_pipeline, create_overlay_selection(channel)))
        for channel, label in list_selectable_channels(project, pipeline_path)
    ]
    default_text_by_name = dict(_iter_default_texts(base_pipeline))
    for name in (name for channel_values in channels for name in channel_values.value_text_by_name):
        default_text_by_name.setdefault(name, "")
    return ChannelValueTable(default_text_by_name, channels)


def format_channel_values(table: ChannelValueTable) -> str:
    """A text table with a column for each channel or, past `MAX_CHANNEL_COLUMNS`, a row for each."""
    rows = [
        ["name", *table.default_text_by_name],
        ["(no channel)", *table.default_text_by_name.values()],
        *(
            [
                channel.label,
                *(
                    channel.value_text_by_name.get(name) or _format_inherited_default(text)
                    for name, text in table.default_text_by_name.items()
                ),
            ]
            for channel in table.channels
        ),
    ]
    if len(table.channels) <= MAX_CHANNEL_COLUMNS:
        rows = list(map(list, zip(*rows, strict=True)))
    aligned_rows = align_cells([list(map(escape_to_single_line, row)) for row in rows], [False] * len(rows[0]))
    lines = [" │ ".join(row).rstrip() for row in aligned_rows]
    lines.insert(1, "─┼─".join("─" * get_display_width(cell) for cell in aligned_rows[0]))
    if not table.default_text_by_name:
        lines = ["The pipeline has no variables. The action “Extract to `$vars`” on a literal declares one."]
    elif not table.channels:
        lines += ["", "The pipeline has no channels. The action “Create a channel file” on `pipeline:` creates one."]
    elif any(channel.value_text_by_name.keys() != table.default_text_by_name.keys() for channel in table.channels):
        lines += ["", "A value in parentheses is not overridden."]
    lines += (
        escape_to_single_line(f"✕ {channel.label}: {channel.error_message}")
        for channel in table.channels
        if channel.error_message
    )
    return "\n".join(lines) + "\n"


def _format_inherited_default(default_text: str) -> str:
    return default_text and f"({default_text})"


def _iter_default_texts(pipeline: CheckedPipeline) -> Iterator[tuple[str, str]]:
    for name, declaration in pipeline.record.pipeline.vars.items():
        yield f"$vars.{name}", _format_default(declaration.default, str(declaration.type))
    for call in iter_calls(pipeline.graph):
        for name, setting in call.callee.signature.config_schema.items():
            yield (
                f"{call.qualified_name}.{name}",
                _format_default(call.node.config.get(name, setting.default), str(setting.type)),
            )


def _format_default(node: YamlNode | None, type_name: str) -> str:
    """A value from `${NAME}` is displayed as its placeholder."""
    if not isinstance(node, YamlScalar) or node.is_null:
        return "null"
    if has_environment_placeholder(node.span):
        return node.span.text
    return to_double_quoted(node.text) if type_name in ("string", "path") else node.text


def _read_channel_values(label: str, pipeline: OverlaidPipeline) -> ChannelValues:
    errors = (
        diagnostic
        for diagnostic in pipeline.context.diagnostics
        if diagnostic.is_error and diagnostic.span.path != pipeline.base_pipeline.graph.scope.file
    )
    error_message = next((pipeline.workspace.environment.redact(error.message) for error in errors), "")
    if pipeline.context.has_unevaluated_selector and not error_message:
        error_message = "A group whose `match` only a run can evaluate is left out."
    return ChannelValues(
        label, {name: _format_value(value) for name, value in _iter_overrides(pipeline.values)}, error_message
    )


def _iter_overrides(values: OverlayValues) -> Iterator[tuple[str, VariableValue]]:
    for scope, variables in values.variables_by_scope.items():
        yield from ((f"${scope}.{name}", value) for name, value in variables.items())
    for source_name, variables in values.variables_by_source.items():
        yield from ((f"$source.{name} of {source_name}", value) for name, value in variables.items())
    for call_name, settings in values.settings_by_call.items():
        yield from ((f"{call_name}.{name}", value) for name, value in settings.items())


def _format_value(value: VariableValue) -> str:
    if isinstance(value, str):
        return to_double_quoted(value)
    return "null" if value is None else str(value).lower()
