"""The shape of a `.comp.yaml` file, and the resolution of a call's `use`."""

import os
from pathlib import Path

from clinker_engine.base.diagnostics import Diagnostic, format_names
from clinker_engine.base.paths import OUTSIDE_WORKSPACE, find_path_error
from clinker_engine.base.workspace import to_absolute_path
from clinker_engine.pipeline.catalog.listing import find_files_recursively
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.compositions import rules
from clinker_engine.pipeline.compositions.signature import CompositionSignature
from clinker_engine.pipeline.file import NODE_SHAPE
from clinker_engine.pipeline.file_references import make_file_occurrence
from clinker_engine.pipeline.rules import DUPLICATE_VARIABLE_DECLARATION
from clinker_engine.pipeline.scalar_styles import create_scalar_lint
from clinker_engine.shapes import ListOf, Record, SpannedString, Struct, key, optional
from clinker_engine.shapes.rules import INVALID_VALUE

COMPOSITION_SUFFIX = ".comp.yaml"


class CompositionFile(Record):
    """A graph of nodes that pipelines and other compositions can call."""

    signature = key(
        Struct(CompositionSignature, lint=create_scalar_lint("compose")),
        "The composition's name, ports and settings.",
        name="_compose",
    )
    nodes = optional(ListOf(NODE_SHAPE), "The body. Its nodes read each other and the input ports.")


COMPOSITION_FILE_SHAPE = Struct(CompositionFile)


def reclassify_invalid_value(diagnostic: Diagnostic, record: CompositionFile) -> Diagnostic:
    """An invalid value in a composition's own file has upstream's code for its section."""
    is_invalid_value = diagnostic.rule in (INVALID_VALUE, DUPLICATE_VARIABLE_DECLARATION)
    if not is_invalid_value or diagnostic.span.file is not record.yaml.span.file:
        return diagnostic
    signature_span = record.signature.yaml.span
    is_in_signature = (
        record.has_valid_value("_compose") and signature_span.start <= diagnostic.span.start <= signature_span.end
    )
    return diagnostic._replace(rule=rules.INVALID_SIGNATURE if is_in_signature else rules.INVALID_BODY)


def find_composition(checked_node: CheckedNode, use_path: SpannedString) -> Path | None:
    """Resolve `use_path` from the caller's directory, or else to the only workspace file with that name."""
    if not use_path.has_explicit_value:
        return None
    workspace, scope = checked_node.workspace, checked_node.scope
    path_error = find_path_error(
        workspace, scope.workspace_root, scope.file.parent, use_path, allow_parent_segments=True
    )
    path = to_absolute_path(scope.file.parent / use_path)
    if path_error or not use_path.endswith(COMPOSITION_SUFFIX) or not workspace.exists(path):
        composition_files = find_files_recursively(workspace, scope.workspace_root, COMPOSITION_SUFFIX)
        same_name_files = [file for file in composition_files if file.name == path.name]
        if len(same_name_files) != 1 or (path_error and Path(use_path).anchor):
            checked_node.diagnostics.append(
                OUTSIDE_WORKSPACE.create_diagnostic(use_path.span, path_error)
                if path_error
                else _create_not_found_diagnostic(checked_node, use_path, same_name_files, composition_files)
            )
            return None
        path = same_name_files[0]
    checked_node.occurrences.append(make_file_occurrence(use_path.span, path))
    return path


def _create_not_found_diagnostic(
    checked_node: CheckedNode, use_path: SpannedString, same_name_files: list[Path], composition_files: list[Path]
) -> Diagnostic:
    def format_paths(files: list[Path]) -> list[str]:
        return [Path(os.path.relpath(file, checked_node.scope.file.parent)).as_posix() for file in files]

    if same_name_files:
        file_list_text = format_names(format_paths(same_name_files))
        message = f"`{use_path}` does not exist, and several files have its name: {file_list_text}."
        return rules.UNKNOWN_COMPOSITION.create_diagnostic(use_path.span, message)
    message_prefix = f"There is no composition `{use_path}`."
    return rules.UNKNOWN_COMPOSITION.diagnose_unknown_name(
        use_path.span,
        message_prefix,
        use_path,
        format_paths(composition_files),
        create_edit=use_path.create_replacement,
        payload=use_path,
    )
