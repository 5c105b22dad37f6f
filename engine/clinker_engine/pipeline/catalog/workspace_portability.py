"""Warns about a workspace in which upstream cannot load a pipeline's compositions or modules."""

import codecs
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.rules import DUPLICATE_KEY, YAML_SYNTAX
from clinker_engine.base.span import Span
from clinker_engine.base.workspace import UnreadableFileError, Workspace
from clinker_engine.cxl.modules import CxlModule
from clinker_engine.cxl.program import CxlProgram
from clinker_engine.pipeline.catalog import differences
from clinker_engine.pipeline.catalog.listing import find_files_recursively
from clinker_engine.pipeline.checked_node import GraphScope
from clinker_engine.pipeline.compositions.expansion import iter_calls
from clinker_engine.pipeline.compositions.file import COMPOSITION_FILE_SHAPE, COMPOSITION_SUFFIX
from clinker_engine.pipeline.graph import NodeGraph
from clinker_engine.shapes.rules import MISSING_KEY, UNKNOWN_KEY

UPSTREAM_MAX_COMPOSITION_FILES = 50
_PARSE_ERROR_RULES = (YAML_SYNTAX, DUPLICATE_KEY, UNKNOWN_KEY, MISSING_KEY)


def check_workspace_portability(graph: NodeGraph) -> Iterator[Diagnostic]:
    """Only on the command line. An editor does not know `--base-dir`, and cannot scan the workspace on each edit."""
    if not graph.checked_nodes or not (workspace := graph.checked_nodes[0].workspace).environment.is_complete:
        return
    root, pipeline_directory = graph.scope.workspace_root, graph.scope.file.parent
    calls, imports = list(iter_calls(graph)), list(find_imported_module_paths(graph))
    if lacks_required_base_dir(workspace, graph.scope):
        root_dependent_spans = [
            call.node.use.span
            for call in calls
            if call.node.resources or not call.callee.path.is_relative_to(pipeline_directory)
        ]
        root_dependent_spans += (span for span, _ in imports)
        if root_dependent_spans:
            yield differences.ROOT_ABOVE_PIPELINE.create_diagnostic(root_dependent_spans[0])
    if calls and (
        detail := workspace.memoize(
            root, _explain_upstream_discovery_failure, lambda: _explain_upstream_discovery_failure(workspace, root)
        )
    ):
        yield differences.COMPOSITION_DISCOVERY.create_diagnostic(calls[0].node.use.span, detail=detail)
    for span, path in imports:
        if _has_bom(path):
            yield differences.MODULE_BOM.create_diagnostic(span, detail=f"`{path.name}` starts with U+FEFF.")


def lacks_required_base_dir(workspace: Workspace, scope: GraphScope) -> bool:
    """Whether the command line omits a `--base-dir` that upstream needs to find the workspace root."""
    return (
        workspace.environment.is_complete
        and not workspace.options.base_dir
        and scope.workspace_root != scope.file.parent
    )


def find_imported_module_paths(graph: NodeGraph) -> Iterator[tuple[Span, Path]]:
    """The file of each module that the graph imports, directly or not, with the span of the importing `use`."""
    for checked_node in graph.checked_nodes:
        for program in checked_node.programs.values():
            for module in program.modules.values():
                span = _find_use_span(program, module)
                yield from ((span, path) for path in _collect_module_paths(module))
        if checked_node.body:
            yield from find_imported_module_paths(checked_node.body.graph)


def _find_use_span(program: CxlProgram, module: CxlModule) -> Span:
    spans = (occurrence.span for occurrence in program.occurrences if occurrence.symbol == module.symbol)
    return next(spans, program.fragment.span)


def _collect_module_paths(module: CxlModule) -> set[Path]:
    paths, pending_modules = set[Path](), [module]
    while pending_modules:
        if (current_module := pending_modules.pop()).fragment.span.path not in paths:
            paths.add(current_module.fragment.span.path)
            pending_modules += current_module.program.modules.values()
    return paths


def _explain_upstream_discovery_failure(workspace: Workspace, root: Path) -> str | None:
    paths = find_files_recursively(workspace, root, COMPOSITION_SUFFIX, include_hidden=True)
    if len(paths) > UPSTREAM_MAX_COMPOSITION_FILES:
        return f"The workspace has {len(paths)} composition files."
    invalid_path = next((path for path in paths if not _is_parsable(workspace, path)), None)
    return None if invalid_path is None else f"`{invalid_path.relative_to(root).as_posix()}` does not parse."


def _is_parsable(workspace: Workspace, path: Path) -> bool:
    diagnostics: list[Diagnostic] = []
    try:
        record = COMPOSITION_FILE_SHAPE.read_document(
            workspace.get_document(path, substitute_variables=False), diagnostics
        )
    except UnreadableFileError:
        return False
    is_shape_valid = record.has_valid_value("_compose") and all(node.type for node in record.nodes)
    return is_shape_valid and not any(diagnostic.rule in _PARSE_ERROR_RULES for diagnostic in diagnostics)


def _has_bom(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8
    return False
