"""Completion of file paths inside the workspace, one directory at a time."""

import os
from contextlib import suppress
from itertools import islice

from clinker_engine.base.paths import is_inside
from clinker_engine.pipeline.catalog.listing import infer_workspace_root
from clinker_engine.shapes import ReferenceKind, TextShape
from clinker_lsp.features.completion.items import CompletionRequest, Suggestion, SuggestionGroup, SuggestionKind
from clinker_lsp.features.yaml_sites import EditingSite
from clinker_lsp.state.index import OVERLAY_KINDS

MAX_DIRECTORY_ENTRIES = 5000


def complete_paths(request: CompletionRequest, editing_site: EditingSite) -> SuggestionGroup | None:
    shape, project, path = editing_site.site.shape, request.project, request.analysis.file.path
    if not isinstance(shape, TextShape) or shape.reference_kind is not ReferenceKind.FILE:
        return None
    directory_text, slash, name_prefix = editing_site.scalar_prefix.rpartition("/")
    base_directory = (
        infer_workspace_root(project.get_workspace(path), path)
        if request.analysis.kind in OVERLAY_KINDS
        else path.parent
    )
    directory = base_directory / (directory_text + slash)
    root_directories = (project.get_editor_workspace_directory(path), project.get_workspace_root(path))
    if not any(is_inside(directory, root_directory) for root_directory in root_directories):
        return None
    suggestions = []
    with suppress(OSError, ValueError), os.scandir(directory) as entries:
        suggestions = [
            Suggestion(f"{entry.name}/", SuggestionKind.DIRECTORY)
            if entry.is_dir()
            else Suggestion(entry.name, SuggestionKind.FILE)
            for entry in islice(entries, MAX_DIRECTORY_ENTRIES)
            if not entry.name.startswith(".") and entry.path != str(path)
        ]
    return SuggestionGroup(
        request.offset - len(name_prefix), request.offset, sorted(suggestions, key=lambda suggestion: suggestion.label)
    )
