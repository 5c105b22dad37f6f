"""Finds the CXL programs in a range of a file, and the context of a cursor in one."""

from collections.abc import Iterator

from clinker_engine.analysis.result import Analysis
from clinker_engine.analysis.test_files.model import CheckedTestFile
from clinker_engine.base.span import Span
from clinker_engine.base.yaml.tree import YamlMapping
from clinker_engine.cxl.completion_candidates import CandidateKind, CompletionCandidate
from clinker_engine.cxl.cursor import CxlCursorContext, analyze_cursor
from clinker_engine.cxl.environment import CxlContext, TypeEnvironment
from clinker_engine.cxl.modules import CxlModule
from clinker_engine.cxl.program import CxlProgram
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.edge import UNKNOWN_EDGE
from clinker_engine.pipeline.modules import ModuleFinder
from clinker_engine.shapes import CodeShape
from clinker_lsp.features.test_files import find_site_schema, find_test_at
from clinker_lsp.features.yaml_sites import EditingSite

# For CXL that is still empty, by the node's type: the context of an expression, and that of statements.
_EMPTY_CXL_CONTEXTS_BY_NODE_TYPE = {
    "aggregate": (CxlContext.CONDITION, CxlContext.AGGREGATE),
    "combine": (CxlContext.COMBINE_WHERE, CxlContext.COMBINE_BODY),
    "cull": (CxlContext.CULL_RULE, CxlContext.CULL_RULE),
    "envelope": (CxlContext.ENVELOPE_HEADER, CxlContext.ENVELOPE_HEADER),
}


def iter_programs_in(analysis: Analysis, span: Span) -> Iterator[CxlProgram]:
    """A program that several nodes share through a YAML alias is yielded once."""
    if isinstance(analysis.value, CxlModule):
        return iter([analysis.value.program])
    file, start, end = span.file, span.start, span.end
    checked_nodes = analysis.graph.checked_nodes if analysis.graph else ()
    program_by_fragment = {
        fragment: program
        for checked_node in reversed(checked_nodes)
        for fragment, program in checked_node.programs.items()
        if fragment.span.end >= start and fragment.span.start <= end and fragment.span.file is file
    }
    for program in reversed(list(_iter_programs_outside_nodes(analysis))):
        if program.fragment.span.end >= start and program.fragment.span.start <= end:
            program_by_fragment[program.fragment] = program
    return reversed(program_by_fragment.values())


def _iter_programs_outside_nodes(analysis: Analysis) -> Iterator[CxlProgram]:
    """The CXL that belongs to no node: a group's selector, and the conditions of tests."""
    if analysis.overlay_group_condition:
        yield analysis.overlay_group_condition
    for test in analysis.value.tests if isinstance(analysis.value, CheckedTestFile) else ():
        for expectation in test.expectations:
            yield from expectation.assertions


def find_program_at(analysis: Analysis, offset: int) -> CxlProgram | None:
    return next(iter_programs_in(analysis, Span.from_offsets(analysis.file, offset, offset)), None)


def analyze_module_cursor(analysis: Analysis, offset: int) -> CxlCursorContext | None:
    program, text = find_program_at(analysis, offset), analysis.file.text
    return (
        _analyze_cxl_cursor(text[:offset], text[offset:], program.environment, allows_statements=True)
        if program
        else None
    )


def analyze_embedded_cursor(
    analysis: Analysis, offset: int, editing_site: EditingSite, checked_node: CheckedNode | None
) -> CxlCursorContext | None:
    shape = editing_site.site.shape
    if editing_site.site.is_on_key or not isinstance(shape, CodeShape) or shape.language != "CXL":
        return None
    # The cursor may be past the end of the parsed value, on a blank line or after a space.
    content_end = len(analysis.file.text[:offset].rstrip()) if editing_site.scalar_prefix.strip() else offset
    program = (
        analysis.overlay_group_condition
        if editing_site.site.key_path == ("group", "match")
        else find_program_at(analysis, content_end)
    )
    environment = (
        program.environment if program else _create_empty_cxl_environment(analysis, checked_node, shape.has_statements)
    )
    if (test := find_test_at(analysis, offset)) and (schema := find_site_schema(test, editing_site.site)):
        environment = environment._replace(schema=schema)
    return _analyze_cxl_cursor(
        editing_site.scalar_prefix, editing_site.scalar_suffix, environment, allows_statements=shape.has_statements
    )


def _analyze_cxl_cursor(
    text_before: str, text_after: str, environment: TypeEnvironment, *, allows_statements: bool
) -> CxlCursorContext:
    """In a `use` statement, the candidates are the remaining parts of the workspace's module ids."""
    cursor_context = analyze_cursor(text_before, text_after, environment, is_single_expression=not allows_statements)
    if cursor_context.module_id_parts is None or not isinstance(finder := environment.find_module, ModuleFinder):
        return cursor_context
    prefix = "".join(f"{path_segment}." for path_segment in cursor_context.module_id_parts)
    suffixes = sorted(
        {module_id.removeprefix(prefix) for module_id in finder.list_module_ids() if module_id.startswith(prefix)}
    )
    return cursor_context._replace(
        candidates=[CompletionCandidate(suffix, CandidateKind.MODULE) for suffix in suffixes]
    )


def _create_empty_cxl_environment(
    analysis: Analysis, checked_node: CheckedNode | None, allows_statements: bool
) -> TypeEnvironment:
    context = _EMPTY_CXL_CONTEXTS_BY_NODE_TYPE.get(
        checked_node.node.type if checked_node else "", (CxlContext.CONDITION, CxlContext.TRANSFORM)
    )[allows_statements]
    if checked_node is None:
        variables = analysis.graph.scope.variables if analysis.graph else {}
        return TypeEnvironment(str(analysis.file.path), "", context, UNKNOWN_EDGE.schema, variables=variables)
    input_yaml = checked_node.node.yaml.get("input")
    if isinstance(input_yaml, YamlMapping) and checked_node.node.type == "combine":
        schema_by_qualifier = {
            name: edge.schema for name, edge in zip(input_yaml.entries, checked_node.inputs, strict=False)
        }
        return checked_node.build_environment(context, UNKNOWN_EDGE)._replace(schema_by_qualifier=schema_by_qualifier)
    return checked_node.build_environment(context, next(iter(checked_node.inputs), UNKNOWN_EDGE))
