"""Applies a patch to a source by editing a copy of its YAML, which is then read like any other."""

import re
from collections.abc import Callable, Collection, Mapping
from functools import partial

from clinker_engine.base.diagnostics import Diagnostic, Rule
from clinker_engine.base.paths import find_path_error
from clinker_engine.base.workspace import UnreadableFileError, Workspace, to_absolute_path
from clinker_engine.base.yaml.tree import YamlMapping, YamlNode, YamlSequence
from clinker_engine.pipeline.checked_node import GraphScope
from clinker_engine.pipeline.endpoints.rules import INVALID_LAYOUT
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_engine.pipeline.endpoints.source_config import SOURCE_CONFIG_SHAPE
from clinker_engine.pipeline.overlays import rules
from clinker_engine.pipeline.overlays.patches import ColumnChange, SourcePatch, X12LevelChange
from clinker_engine.pipeline.overlays.yaml_copies import (
    copy_with_entries,
    create_sequence,
    get_child_mapping,
    index_by_key,
    merge_mappings,
)
from clinker_engine.pipeline.scalar_styles import check_scalar_styles
from clinker_engine.shapes import Record, SpannedString


class _PatchError(Exception):
    def __init__(self, diagnostic: Diagnostic) -> None:
        self.diagnostic = diagnostic


def patch_source(node: SourceNode, patch: SourcePatch, diagnostics: list[Diagnostic]) -> SourceNode:
    """Apply each key of `patch` in turn. A key that fails is reported and skipped."""
    config = node.config
    for patch_key, (apply_patch, rule) in _FUNCTION_AND_RULE_BY_KEY.items():
        if not patch.has_valid_value(patch_key) or patch.has_errors or config.has_errors:
            continue
        config_diagnostics: list[Diagnostic] = []
        try:
            config = (
                SOURCE_CONFIG_SHAPE.read(
                    apply_patch(config.yaml, patch, patch_key), config_diagnostics, config.diagnostic_span
                )
                or config
            )
        except _PatchError as error:
            diagnostics.append(error.diagnostic)
        if patch_key == "options" and not config.has_errors:
            style_diagnostics = check_scalar_styles(SOURCE_CONFIG_SHAPE, config.yaml, "source.config")
            diagnostics += (
                style_diagnostic
                for style_diagnostic in style_diagnostics
                if style_diagnostic.span.file is patch.diagnostic_span.file
            )
        for diagnostic in (diagnostic for diagnostic in config_diagnostics if diagnostic.is_error):
            span = (
                diagnostic.span if diagnostic.span.file is patch.diagnostic_span.file else patch.get_key_span(patch_key)
            )
            diagnostics.append(
                (rules.DUPLICATE_LAYOUT_TAG if diagnostic.rule is INVALID_LAYOUT else rule).create_diagnostic(
                    span, diagnostic.message
                )
            )
    return node.replace(config=config)


def inline_schema_file(workspace: Workspace, scope: GraphScope, node: SourceNode) -> SourceNode:
    """Return `node` with its schema file's content instead of the path, or unchanged if there is no readable file."""
    schema_path, directory = node.config.schema, scope.file.parent
    if not isinstance(schema_path, SpannedString) or find_path_error(
        workspace, scope.workspace_root, directory, schema_path, allow_parent_segments=True
    ):
        return node
    try:
        schema_node = workspace.get_document(to_absolute_path(directory / schema_path), substitute_variables=False).root
    except UnreadableFileError:
        return node
    config = SOURCE_CONFIG_SHAPE.read(
        copy_with_entries(node.config.yaml, schema=schema_node), [], node.config.diagnostic_span
    )
    return node.replace(config=config) if config and not config.has_errors else node


def _patch_columns(config: YamlMapping, patch: SourcePatch, patch_key: str) -> YamlMapping:
    columns = config.get("schema")
    if not isinstance(columns, YamlSequence):
        message = "`schema` patches a list of columns, which this source does not have."
        raise _PatchError(rules.NOT_A_COLUMN_LIST.create_diagnostic(patch.get_key_span(patch_key), message))
    return copy_with_entries(config, schema=_apply_column_changes(columns, patch.schema))


def _apply_column_changes(
    column_list: YamlNode | None, change_by_column: Mapping[SpannedString, SpannedString | ColumnChange]
) -> YamlSequence:
    column_by_name = index_by_key(column_list, "name")
    for name, change in change_by_column.items():
        if isinstance(change, ColumnChange) and change.add:
            _reject_duplicate(name, column_by_name, rules.COLUMN_EXISTS, "column")
            column_by_name[name] = copy_with_entries(change.add.yaml, name=name.scalar)
            continue
        column = _get_existing_entry(name, column_by_name, rules.UNKNOWN_COLUMN, "column")
        if not isinstance(change, ColumnChange):
            del column_by_name[name]
        elif (new_name := change.rename) and new_name != name:
            _reject_duplicate(new_name, column_by_name, rules.RENAME_COLLIDES, "column")
            column_by_name[name] = copy_with_entries(
                column, name=new_name.scalar, source_name=column.get("source_name") or column.get("name")
            )
            column_by_name = index_by_key(create_sequence(column, column_by_name.values()), "name")
        else:
            column_by_name[name] = merge_mappings(column, change.yaml, "rename", *change.null_valued_keys)
    return create_sequence(column_list or next(iter(change_by_column)).scalar, column_by_name.values())


def _patch_options(config: YamlMapping, patch: SourcePatch, patch_key: str) -> YamlMapping:
    return copy_with_entries(
        config, options=merge_mappings(get_child_mapping(config, patch_key), get_child_mapping(patch.yaml, patch_key))
    )


def _replace_value(config: YamlMapping, patch: SourcePatch, patch_key: str) -> YamlMapping:
    return copy_with_entries(config, **{patch_key: patch.yaml.get(patch_key)})


def _patch_splits(config: YamlMapping, patch: SourcePatch, patch_key: str) -> YamlMapping:
    return copy_with_entries(
        config,
        **{patch_key: _apply_split_changes(config, patch_key, getattr(patch, patch_key), rules.UNKNOWN_SPLIT, str)},
    )


def _patch_hl7_field_splits(config: YamlMapping, patch: SourcePatch, patch_key: str) -> YamlMapping:
    options = _get_format_options("hl7", config, patch, patch_key)
    strip_leading_zeros = partial(re.sub, r"^f0+", "f")
    splits = _apply_split_changes(
        options, patch_key, patch.split_fields, rules.REMOVES_UNDECLARED_ENTRY, strip_leading_zeros
    )
    return copy_with_entries(config, options=copy_with_entries(options, split_fields=splits))


def _apply_split_changes(
    parent_mapping: YamlMapping,
    patch_key: str,
    change_by_field: Mapping[SpannedString, SpannedString | Record],
    missing_entry_rule: Rule,
    normalize_field: Callable[[str], str],
) -> YamlSequence:
    split_by_field = {
        normalize_field(field): split for field, split in index_by_key(parent_mapping.get(patch_key), "field").items()
    }
    for field, change in change_by_field.items():
        existing_split = split_by_field.get(normalize_field(field))
        if isinstance(change, Record):
            split_by_field[normalize_field(field)] = merge_mappings(
                existing_split or copy_with_entries(YamlMapping(field.span), field=field.scalar), change.yaml
            )
        elif split_by_field.pop(normalize_field(field), None) is None:
            raise _PatchError(
                missing_entry_rule.diagnose_unknown_name(
                    field.span, f"`{patch_key}` has no entry for `{field}`.", field, split_by_field
                )
            )
    return create_sequence(parent_mapping, split_by_field.values())


def _patch_x12_level(config: YamlMapping, patch: SourcePatch, patch_key: str) -> YamlMapping:
    options, change = _get_format_options("x12", config, patch, patch_key), getattr(patch, patch_key)
    if not isinstance(change, X12LevelChange):
        if options.get(patch_key) is None:
            raise _PatchError(
                rules.REMOVES_UNDECLARED_ENTRY.create_diagnostic(
                    patch.get_key_span(patch_key), f"The source declares no `{patch_key}`."
                )
            )
        return copy_with_entries(config, options=copy_with_entries(options, **{patch_key: None}))
    level = merge_mappings(get_child_mapping(options, patch_key), change.yaml, "fields")
    fields = get_child_mapping(level, "fields")
    for field, field_type in change.fields.items():
        if field_type == "remove":
            _get_existing_entry(field, fields.entries, rules.REMOVES_UNDECLARED_ENTRY, "field")
        fields = copy_with_entries(fields, **{field: None if field_type == "remove" else field_type.scalar})
    return copy_with_entries(
        config, options=copy_with_entries(options, **{patch_key: copy_with_entries(level, fields=fields)})
    )


def _patch_layouts(config: YamlMapping, patch: SourcePatch, patch_key: str) -> YamlMapping:
    schema = _get_multi_record_schema(config, patch, patch_key)
    layout_by_id = index_by_key(schema.get("records"), "id")
    for layout_id, change in patch.records.items():
        if not isinstance(change, SpannedString) and change.add:
            _reject_duplicate(layout_id, layout_by_id, rules.LAYOUT_EXISTS, "layout")
            layout_by_id[layout_id] = copy_with_entries(change.add.yaml, id=layout_id.scalar)
            continue
        layout = _get_existing_entry(layout_id, layout_by_id, rules.UNKNOWN_LAYOUT, "layout")
        if isinstance(change, SpannedString):
            del layout_by_id[layout_id]
        else:
            columns = _apply_column_changes(layout.get("columns"), change.columns)
            layout_by_id[layout_id] = copy_with_entries(merge_mappings(layout, change.yaml), columns=columns)
    return copy_with_entries(
        config, schema=copy_with_entries(schema, records=create_sequence(schema, layout_by_id.values()))
    )


def _patch_discriminator(config: YamlMapping, patch: SourcePatch, patch_key: str) -> YamlMapping:
    schema = _get_multi_record_schema(config, patch, patch_key)
    discriminator = merge_mappings(get_child_mapping(schema, patch_key), get_child_mapping(patch.yaml, patch_key))
    if set(discriminator.entries) not in ({"field"}, {"start"}, {"start", "width"}):
        message = (
            "After this patch, the discriminator must have either a `field`, or a `start` with an optional `width`."
        )
        raise _PatchError(rules.MIXED_DISCRIMINATOR.create_diagnostic(patch.get_key_span(patch_key), message))
    return copy_with_entries(config, schema=copy_with_entries(schema, discriminator=discriminator))


_FUNCTION_AND_RULE_BY_KEY: dict[str, tuple[Callable[[YamlMapping, SourcePatch, str], YamlMapping], Rule]] = {
    "schema": (_patch_columns, rules.UNKNOWN_COLUMN),
    "split_to_rows": (_patch_splits, rules.UNKNOWN_SPLIT),
    "split_values": (_patch_splits, rules.UNKNOWN_SPLIT),
    "max_output_rows_per_input": (_replace_value, rules.UNKNOWN_SPLIT),
    "options": (_patch_options, rules.INVALID_OPTION),
    "group_section": (_patch_x12_level, rules.INCOMPLETE_X12_LEVEL_OR_HL7_SPLIT),
    "set_section": (_patch_x12_level, rules.INCOMPLETE_X12_LEVEL_OR_HL7_SPLIT),
    "split_fields": (_patch_hl7_field_splits, rules.INCOMPLETE_X12_LEVEL_OR_HL7_SPLIT),
    "records": (_patch_layouts, rules.UNKNOWN_LAYOUT),
    "discriminator": (_patch_discriminator, rules.MIXED_DISCRIMINATOR),
}
"""For each key of a patch, in order of application: its function, and the rule to report for an invalid result."""


def _get_format_options(format_name: str, config: YamlMapping, patch: SourcePatch, patch_key: str) -> YamlMapping:
    if config.get_text("type") != format_name:
        raise _PatchError(
            rules.PATCH_FOR_OTHER_FORMAT.create_diagnostic(
                patch.get_key_span(patch_key), f"`{patch_key}` applies only to `{format_name}` sources."
            )
        )
    return get_child_mapping(config, "options")


def _get_multi_record_schema(config: YamlMapping, patch: SourcePatch, patch_key: str) -> YamlMapping:
    schema = get_child_mapping(config, "schema")
    if "records" not in schema.entries:
        message = f"`{patch_key}` patches a multi-record schema, which this source does not have."
        raise _PatchError(rules.NOT_MULTI_RECORD.create_diagnostic(patch.get_key_span(patch_key), message))
    return schema


def _get_existing_entry[T](name: SpannedString, entries: Mapping[str, T], rule: Rule, noun: str) -> T:
    if name not in entries:
        raise _PatchError(
            rule.diagnose_unknown_name(name.span, f"The source has no {noun} named `{name}`.", name, entries)
        )
    return entries[name]


def _reject_duplicate(name: SpannedString, names: Collection[str], rule: Rule, noun: str) -> None:
    if name in names:
        raise _PatchError(rule.create_diagnostic(name.span, f"The source already has a {noun} named `{name}`."))
