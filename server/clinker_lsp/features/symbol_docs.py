"""The hover text for each kind of symbol."""

from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path

from clinker_engine.analysis.result import Analysis
from clinker_engine.base.symbols import Occurrence, Role, Symbol, SymbolKind
from clinker_engine.base.yaml.document import YamlDocument
from clinker_engine.base.yaml.tree import YamlMapping, YamlNode
from clinker_engine.cxl.cursor import find_expression_at
from clinker_engine.cxl.modules import CxlModule
from clinker_engine.cxl.schema import Column
from clinker_engine.cxl.tree import (
    ColumnRead,
    EmitEachStatement,
    EmitStatement,
    LetStatement,
    LocalRead,
    flatten_statements,
)
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.edge import EdgeInfo
from clinker_lsp.features.channels import format_channel_label
from clinker_lsp.features.cxl_programs import find_program_at
from clinker_lsp.features.descriptions import format_column_origin, format_columns_block
from clinker_lsp.features.markdown import escape_markdown, format_code_block, format_code_span, join_paragraphs
from clinker_lsp.features.references import find_summarized_overrides, find_variable_symbols
from clinker_lsp.features.test_files import find_test_at
from clinker_lsp.features.yaml_sites import find_checked_node_at, find_site_at
from clinker_lsp.state.index import OVERLAY_KINDS
from clinker_lsp.state.project import Project

MAX_LISTED_OVERRIDES = 20


def describe_symbol(project: Project, analysis: Analysis, occurrence: Occurrence) -> str | None:
    """Markdown, or None if there is no information."""
    test = find_test_at(analysis, occurrence.span.start)
    if test and test.target_analysis and occurrence.symbol.kind is not SymbolKind.LOCAL:
        analysis = test.target_analysis
    describer = _DESCRIBER_BY_SYMBOL_KIND.get(occurrence.symbol.kind)
    return describer(project, analysis, occurrence) if describer else None


def _describe_node(project: Project, analysis: Analysis, occurrence: Occurrence) -> str | None:
    checked_node = analysis.graph.checked_node_by_name.get(occurrence.symbol.name) if analysis.graph else None
    if checked_node is None:
        return None
    node = checked_node.node
    paragraphs = [
        f"{format_code_span(node.name)}: {format_code_span(node.type)} node",
        escape_markdown(node.description.source_text) if node.description else "",
    ]
    for input_reference, edge in zip(node.input_names, checked_node.inputs, strict=False):
        paragraphs += (f"**In**, from {format_code_span(input_reference)}", format_columns_block(edge.schema))
    ports_by_schema_id: dict[int, list[str]] = {}
    for port, edge in checked_node.outputs.items():
        ports_by_schema_id.setdefault(id(edge.schema), []).append(port)
    for port_names in ports_by_schema_id.values():
        heading = f"**Out**, on {', '.join(map(format_code_span, port_names))}" if all(port_names) else "**Out**"
        paragraphs += (heading, format_columns_block(checked_node.outputs[port_names[0]].schema))
    return join_paragraphs(*paragraphs)


def _describe_port(project: Project, analysis: Analysis, occurrence: Occurrence) -> str | None:
    symbol = occurrence.symbol
    for port_label, edge in _iter_labeled_port_edges(analysis, symbol):
        return join_paragraphs(format_code_span(port_label), format_columns_block(edge.schema))
    return None


def _iter_labeled_port_edges(analysis: Analysis, symbol: Symbol) -> Iterator[tuple[str, EdgeInfo]]:
    if (graph := analysis.graph) is None:
        return
    for checked_node in graph.checked_nodes:
        if symbol.name in checked_node.outputs and checked_node.get_port_symbol(symbol.name) == symbol:
            yield f"{checked_node.node.name}.{symbol.name}", checked_node.outputs[symbol.name]
        elif symbol.kind is SymbolKind.QUALIFIER and checked_node.node.name == symbol.owner:
            input_yaml = checked_node.node.yaml.get("input")
            named_inputs = zip(
                input_yaml.entries if isinstance(input_yaml, YamlMapping) else (),
                checked_node.node.input_names,
                checked_node.inputs,
                strict=False,
            )
            yield from (
                (f"{qualifier}: {input_reference}", edge)
                for qualifier, input_reference, edge in named_inputs
                if qualifier == symbol.name
            )
    for candidate_graph in (
        graph,
        *(checked_node.body.graph for checked_node in graph.checked_nodes if checked_node.body),
    ):
        if symbol.name in candidate_graph.edge_by_input_port and candidate_graph.get_node_symbol(symbol.name) == symbol:
            yield symbol.name, candidate_graph.edge_by_input_port[symbol.name]


def _describe_column(project: Project, analysis: Analysis, occurrence: Occurrence) -> str | None:
    """A schema file has no graph, so there the declared type is shown as written."""
    symbol = occurrence.symbol
    schema_entries = (
        entry for entry in _iter_symbol_yaml_nodes(analysis, symbol, Role.DEFINITION) if isinstance(entry, YamlMapping)
    )
    type_names = chain(
        (str(column.type) for column in _iter_same_name_columns(analysis, occurrence) if column.symbol == symbol),
        (type_node.span.text for entry in schema_entries if (type_node := entry.get("type"))),
    )
    return next(
        (
            join_paragraphs(format_code_block([f"{symbol.name}: {type_name}"]), format_column_origin(symbol))
            for type_name in type_names
        ),
        None,
    )


def _iter_same_name_columns(analysis: Analysis, occurrence: Occurrence) -> Iterator[Column]:
    """The nearest first, since a column's type may differ between nodes."""
    offset = occurrence.span.start
    if program := find_program_at(analysis, offset):
        if isinstance(read := find_expression_at(program, occurrence.span.end - 1), ColumnRead):
            yield read.column
        emits = (
            statement for statement in flatten_statements(program.statements) if isinstance(statement, EmitStatement)
        )
        yield from (emit.column for emit in emits if emit.name_span.contains_offset(offset))
    checked_nodes: list[CheckedNode | None] = [
        find_checked_node_at(analysis, offset),
        *(analysis.graph.checked_nodes if analysis.graph else ()),
    ]
    for checked_node in filter(None, checked_nodes):
        edges = chain(checked_node.inputs, checked_node.outputs.values())
        yield from filter(None, (edge.schema.get(occurrence.symbol.name) for edge in edges))


def _describe_local(project: Project, analysis: Analysis, occurrence: Occurrence) -> str | None:
    if (program := find_program_at(analysis, occurrence.span.start)) is None:
        return None
    read = find_expression_at(program, occurrence.span.start)
    bound_locals = [
        statement.local
        for statement in flatten_statements(program.statements)
        if isinstance(statement, LetStatement | EmitEachStatement)
    ]
    candidates = [read.local, *bound_locals] if isinstance(read, LocalRead) else bound_locals
    local = next((local for local in candidates if local.symbol == occurrence.symbol), None)
    if local is None:  # The alias in `use ... as` is a local name too.
        return _describe_module_or_member(project, analysis, occurrence)
    return format_code_block([f"{'let ' * (local.value is not None)}{local.name}: {local.type}"])


def _describe_variable(project: Project, analysis: Analysis, occurrence: Occurrence) -> str | None:
    symbol, declaring_path = occurrence.symbol, Path(occurrence.symbol.file)
    declaration = next(_iter_symbol_yaml_nodes(project.get_analysis(declaring_path), symbol, Role.DEFINITION), None)
    scope = "config" if symbol.kind is SymbolKind.COMPOSITION_SETTING else symbol.owner
    type_name = declaration.get_text("type") if isinstance(declaration, YamlMapping) else None
    default = declaration.get("default") if isinstance(declaration, YamlMapping) else None
    override_lines = [
        f"- {format_code_span(format_channel_label(str(override.span.path)))}: "
        f"{format_code_span(_get_override_value(override).span.text)}"
        for override in _iter_overrides(project, symbol)
    ]
    return join_paragraphs(
        format_code_block([f"${scope}.{symbol.name}: {type_name}" if type_name else f"${scope}.{symbol.name}"]),
        f"Default: {format_code_span(default.span.text)}" if default else None,
        "\n".join(override_lines),
    )


def _iter_overrides(project: Project, symbol: Symbol) -> Iterator[YamlNode]:
    """An overlay is analyzed only if its summary does not suffice, because analyzing a group reads every manifest."""
    declaring_path = Path(symbol.file)
    symbol_by_scope = find_variable_symbols(project.get_channel_analysis(declaring_path, None), symbol.name)
    overlays = (
        (path, summary)
        for path, summary in project.find_dependents_with_summaries(declaring_path, *OVERLAY_KINDS).items()
        if summary is None or summary.find_word_offsets(symbol.name)
    )
    for path, summary in islice(overlays, MAX_LISTED_OVERRIDES):
        if summary and (occurrences := find_summarized_overrides(summary, symbol.name, symbol_by_scope)):
            yield from _iter_occurrence_yaml(YamlDocument(summary.file, None), occurrences, symbol, Role.WRITE)
        else:
            yield from _iter_symbol_yaml_nodes(project.get_analysis(path), symbol, Role.WRITE)


def _iter_symbol_yaml_nodes(analysis: Analysis | None, symbol: Symbol, role: Role) -> Iterator[YamlNode]:
    if analysis and analysis.document:
        yield from _iter_occurrence_yaml(analysis.document, analysis.occurrences, symbol, role)


def _iter_occurrence_yaml(
    document: YamlDocument, occurrences: list[Occurrence], symbol: Symbol, role: Role
) -> Iterator[YamlNode]:
    """The YAML node of each occurrence: its value if it is a key, or else the mapping that has it as `name`."""
    for span, candidate_symbol, candidate_role in occurrences:
        if (candidate_symbol, candidate_role, span.file) == (symbol, role, document.file):
            site = find_site_at(document, None, span.start)
            if site and site.is_on_key and isinstance(mapping := site.entries_from_root[-1].node, YamlMapping):
                yield mapping.entries[site.scalar.text].value
            elif site and site.key_path[-1:] == ("name",):
                yield site.entries_from_root[-2].node


def _get_override_value(override: YamlNode) -> YamlNode:
    return (
        (override.get("value") or override.get("default") or override)
        if isinstance(override, YamlMapping)
        else override
    )


def _describe_module_or_member(project: Project, analysis: Analysis, occurrence: Occurrence) -> str | None:
    symbol, program = occurrence.symbol, find_program_at(analysis, occurrence.span.start)
    own_modules = [analysis.value] if isinstance(analysis.value, CxlModule) else []
    for module in (*own_modules, *(program.modules.values() if program else ())):
        is_alias = symbol.kind is SymbolKind.LOCAL and program and program.modules.get(symbol.name) is module
        if symbol == module.symbol or is_alias:
            member_lines = [_format_member(module, name) for name in module.members]
            return join_paragraphs(
                format_code_span(project.format_path(Path(module.symbol.file))), format_code_block(member_lines)
            )
        if (member := module.members.get(symbol.name)) and member.symbol == symbol:
            return join_paragraphs(
                format_code_block([_format_member(module, symbol.name)]), escape_markdown(member.doc)
            )
    return None


def _format_member(module: CxlModule, name: str) -> str:
    member, member_body = module.members[name], module.member_bodies.get(name)
    if member.parameters is None:
        return f"let {name}: {member_body.type}" if member_body else f"let {name}"
    return f"fn {member.signature}"


_DESCRIBER_BY_SYMBOL_KIND: dict[SymbolKind, Callable[[Project, Analysis, Occurrence], str | None]] = {
    SymbolKind.NODE: _describe_node,
    SymbolKind.PORT: _describe_port,
    SymbolKind.QUALIFIER: _describe_port,
    SymbolKind.COLUMN: _describe_column,
    SymbolKind.LOCAL: _describe_local,
    SymbolKind.VARIABLE: _describe_variable,
    SymbolKind.COMPOSITION_SETTING: _describe_variable,
    SymbolKind.MODULE: _describe_module_or_member,
    SymbolKind.MODULE_MEMBER: _describe_module_or_member,
}
