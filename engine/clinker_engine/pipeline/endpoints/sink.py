"""The sink node, spelled `type: sink` or `type: output`."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from clinker_engine.base.diagnostics import Diagnostic, format_names
from clinker_engine.base.paths import OUTSIDE_WORKSPACE, find_path_error, resolve_real_path
from clinker_engine.base.symbols import Occurrence, Symbol, SymbolKind
from clinker_engine.base.workspace import to_absolute_path
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.edge import EdgeInfo
from clinker_engine.pipeline.endpoints import rules
from clinker_engine.pipeline.endpoints.endpoint import Endpoint
from clinker_engine.pipeline.endpoints.file_types import check_file_type
from clinker_engine.pipeline.endpoints.layouts import check_fixed_width_layout, check_repeating_group_support
from clinker_engine.pipeline.endpoints.output_columns import check_output_columns
from clinker_engine.pipeline.endpoints.path_templates import (
    DESCRIPTION_BY_PATH_TOKEN,
    PathTemplate,
    PathTemplateError,
    PathToken,
    get_tokens,
    parse_path_template,
    render_path_template,
    render_split_file_name,
)
from clinker_engine.pipeline.endpoints.schemas import FileSchema, resolve_schema
from clinker_engine.pipeline.endpoints.sink_config import SINK_CONFIG_SHAPE, SinkConfig
from clinker_engine.pipeline.endpoints.sink_differences import (
    PIPELINE_HASH_TOKEN,
    SOURCE_NAME_TOKEN_WITH_MANY_FILES,
    check_sink_differences,
)
from clinker_engine.pipeline.endpoints.source_differences import check_config_name
from clinker_engine.pipeline.endpoints.value_joins import check_value_joins
from clinker_engine.pipeline.file_references import make_file_occurrence
from clinker_engine.pipeline.node import SingleInputNode
from clinker_engine.shapes import SpannedString, key
from clinker_engine.shapes.rules import IGNORED_KEY, INVALID_VALUE, MISSING_KEY


class SinkNode(SingleInputNode):
    """Writes rows to a file."""

    config = key(SINK_CONFIG_SHAPE, "The file to write, its format and its columns.")

    @cached_property
    def writes_envelopes(self) -> bool:
        """Whether the output has an envelope around each input document."""
        return self.config.reconstruct_envelope or self.config.format_spec.is_segmented

    def analyze(self, checked_node: CheckedNode) -> None:
        config = self.config
        directory = checked_node.workspace.options.base_dir or checked_node.scope.pipeline_file.parent
        schema = resolve_schema(checked_node, config)
        if schema.multi_record_schema:
            checked_node.diagnostics.append(_diagnose_multi_record_schema(config))
            schema = FileSchema(is_incomplete=config.format_spec.is_fixed_width)
        checked_node.endpoint_or_callee = Endpoint(
            schema, directory, _resolve_declared_paths(checked_node, config, directory)
        )
        check_output_columns(checked_node, config, schema)
        if config.has_valid_value("type"):
            checked_node.diagnostics += (
                *check_value_joins(config, schema, checked_node.input),
                *_check_format(config, schema),
            )
        checked_node.diagnostics += check_config_name(self.name, config.name)
        checked_node.diagnostics += check_file_type(config.path)
        checked_node.diagnostics += check_sink_differences(config, schema, checked_node.input)
        if config.split:
            checked_node.diagnostics += _check_split_naming(config.split.naming)


def _diagnose_multi_record_schema(config: SinkConfig) -> Diagnostic:
    span = config.get_key_span("schema")
    if config.format_spec.is_fixed_width:
        message = "A fixed-width sink cannot have a multi-record schema. List the columns of one layout."
        return rules.INVALID_LAYOUT.create_diagnostic(span, message)
    return IGNORED_KEY.create_diagnostic(span, "A sink ignores a multi-record schema, and writes every row alike.")


def _resolve_declared_paths(
    checked_node: CheckedNode, config: SinkConfig, directory: Path
) -> tuple[tuple[str, SpannedString], ...]:
    path_text = config.path
    if not config.has_valid_value("path") or path_text.scalar.has_unset_variable:
        return ()
    try:
        template = parse_path_template(path_text)
    except PathTemplateError as error:
        span = path_text.scalar.get_span(error.start, error.end)
        unknown_token_diagnostic = (
            INVALID_VALUE.diagnose_unknown_name(span, str(error), error.token_name, DESCRIPTION_BY_PATH_TOKEN)
            if error.token_name
            else None
        )
        checked_node.diagnostics.append(unknown_token_diagnostic or INVALID_VALUE.create_diagnostic(span, str(error)))
        return ()
    checked_node.diagnostics += _check_source_name_tokens(checked_node, path_text, template, checked_node.input)
    hash_tokens = (token for token in get_tokens(template) if token.name == "pipeline_hash")
    checked_node.diagnostics += (
        PIPELINE_HASH_TOKEN.create_diagnostic(path_text.scalar.get_span(token.start, token.end))
        for token in hash_tokens
    )
    # Tokens are rendered as placeholders, so that two sinks with the same template collide.
    rendered_path = render_path_template(template, lambda token: f"{{{token.name}:{token.argument}}}")
    if message := find_path_error(checked_node.workspace, checked_node.scope.workspace_root, directory, rendered_path):
        checked_node.diagnostics.append(OUTSIDE_WORKSPACE.create_diagnostic(path_text.span, message))
        return ()
    if not rendered_path.rpartition("/")[2].strip("."):
        checked_node.diagnostics.append(
            INVALID_VALUE.create_diagnostic(config.get_value_span("path"), "`path` must end in a file name.")
        )
        return ()
    if not get_tokens(template):
        checked_node.occurrences.append(
            make_file_occurrence(path_text.span, to_absolute_path(directory / rendered_path))
        )
    return ((resolve_real_path(directory / rendered_path), path_text),)


def _check_source_name_tokens(
    checked_node: CheckedNode, path: SpannedString, template: PathTemplate, edge: EdgeInfo
) -> Iterator[Diagnostic]:
    source_names = [source_info.name for source_info in edge.sources]
    for token in (token for token in get_tokens(template) if token.name == "source_name"):
        span = path.scalar.get_span(*_get_argument_range(token))
        matching_sources = [source_info for source_info in edge.sources if token.argument in ("", source_info.name)]
        if len(matching_sources) == 1 and matching_sources[0].has_many_files:
            yield SOURCE_NAME_TOKEN_WITH_MANY_FILES.create_diagnostic(span)
        if token.argument in source_names:
            checked_node.occurrences.append(
                Occurrence(span, Symbol(SymbolKind.NODE, token.argument, str(checked_node.scope.pipeline_file)))
            )
        elif token.argument and not edge.schema.is_incomplete:
            message = f"No source named `{token.argument}` reaches this sink."
            yield INVALID_VALUE.diagnose_unknown_name(span, message, token.argument, source_names)
        elif not token.argument and len(source_names) > 1:
            token_list_text = format_names(f"{{source_name:{name}}}" for name in source_names)
            yield INVALID_VALUE.create_diagnostic(
                span, f"Several sources reach this sink. Name one: {token_list_text}."
            )


def _get_argument_range(token: PathToken) -> tuple[int, int]:
    start = token.start + len("{") + len(token.name) + len(":")
    return (start, start + len(token.argument)) if token.argument else (token.start, token.end)


def _check_format(config: SinkConfig, schema: FileSchema) -> Iterator[Diagnostic]:
    if config.split and (rule := rules.UNSPLITTABLE_RULE_BY_FORMAT.get(config.type)):
        yield rule.create_diagnostic(
            config.get_key_span("split"), f"A `{config.type}` file holds one document, so it cannot be split."
        )
    yield from check_repeating_group_support(schema, config.type)
    if config.format_spec.is_fixed_width:
        if not schema.columns and not schema.is_incomplete:
            yield MISSING_KEY.create_diagnostic(
                config.type.span, "A fixed-width sink needs a `schema` with each column's `width`."
            )
        yield from check_fixed_width_layout(schema.columns, is_sink=True)


def _check_split_naming(naming_template: SpannedString) -> Iterator[Diagnostic]:
    try:
        example_name = render_split_file_name(naming_template, "stem", "ext", 1)
    except PathTemplateError as error:
        if not naming_template.scalar.has_unset_variable:
            yield rules.INVALID_SPLIT_NAMING.create_diagnostic(
                naming_template.scalar.get_span(error.start, error.end), str(error)
            )
    else:
        if Path(example_name).anchor or ".." in Path(example_name).parts:
            yield OUTSIDE_WORKSPACE.create_diagnostic(
                naming_template.span, "`naming` must not lead out of the directory of `path`."
            )
