"""Analyzers for the files without nodes: schemas, CXL and `clinker.toml`."""

from pathlib import Path

from clinker_engine.analysis.result import Analysis, OverlaySelection
from clinker_engine.base.fragment import Fragment
from clinker_engine.base.symbols import Occurrence, Role
from clinker_engine.base.workspace import Workspace
from clinker_engine.cxl.modules import check_file
from clinker_engine.pipeline.catalog.catalog import load_catalog
from clinker_engine.pipeline.catalog.listing import infer_workspace_root
from clinker_engine.pipeline.endpoints.columns import SCHEMA_FILE_SHAPE
from clinker_engine.pipeline.endpoints.schemas import build_file_schema, get_column_symbol
from clinker_engine.pipeline.file_references import make_file_occurrence
from clinker_engine.pipeline.modules import create_standalone_finder


def analyze_schema(workspace: Workspace, analysis: Analysis, selection: OverlaySelection) -> None:
    document = workspace.get_document(analysis.file.path, substitute_variables=False)
    columns = build_file_schema(analysis.read_yaml(document, SCHEMA_FILE_SHAPE), document.root).column_declarations
    analysis.find_occurrences = lambda: (
        Occurrence(column.name.span, get_column_symbol(column, Path(), ""), Role.DEFINITION)
        for column in columns
        if column.name
    )


def analyze_cxl(workspace: Workspace, analysis: Analysis, selection: OverlaySelection) -> None:
    path = analysis.file.path
    module_finder = create_standalone_finder(workspace, infer_workspace_root(workspace, path), path)
    analysis.value = module = check_file(Fragment.from_file(analysis.file), module_finder)
    analysis.diagnostics += (*module.diagnostics, *module_finder.imported_diagnostics)
    analysis.find_occurrences = lambda: module.occurrences


def analyze_settings(workspace: Workspace, analysis: Analysis, selection: OverlaySelection) -> None:
    catalog = load_catalog(workspace, analysis.file.path.parent)
    analysis.value = catalog.settings
    analysis.diagnostics += catalog.diagnostics
    catalog_entries = [entry for table in catalog.entries_by_table.values() for entry in table.values()]
    analysis.find_occurrences = lambda: (
        make_file_occurrence(entry.path_text.span, entry.path) for entry in catalog_entries if entry.path
    )
