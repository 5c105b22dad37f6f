"""Detects the conflicts that prevent a rename."""

import re
from collections.abc import Iterator

from clinker_engine.base.cancellation import iter_cancellable
from clinker_engine.base.symbols import Occurrence, Role, SymbolKind
from clinker_engine.base.yaml.tree import parse_plain_scalar
from clinker_engine.cxl.builtins import BUILTIN_VARIABLES
from clinker_engine.cxl.modules import CxlModule
from clinker_engine.cxl.program import CxlProgram
from clinker_engine.cxl.schema import Column
from clinker_engine.cxl.syntax.tokens import TRACE_LEVELS, is_cxl_name
from clinker_engine.cxl.tree import ColumnRead, Comprehension, flatten_statements, walk_subexpressions
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.endpoints.endpoint import get_endpoint
from clinker_engine.pipeline.endpoints.projection import is_nested_name
from clinker_engine.pipeline.endpoints.schemas import get_column_symbol
from clinker_engine.pipeline.endpoints.sink import SinkNode
from clinker_engine.pipeline.endpoints.sink_config import SinkConfig
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_engine.pipeline.nodes.combine import CombineNode
from clinker_engine.shapes import SpannedString
from clinker_lsp.features.edits.sink_headers import get_passthrough_column_names, iter_sinks_writing_column
from clinker_lsp.features.references import SymbolGroup, find_occurrences_by_name

_PLAIN_NAME_PATTERN = re.compile(r"\w(?:[\w -]*\w)?")
_UNQUALIFIED_SYMBOL_KINDS = (
    SymbolKind.COLUMN,
    SymbolKind.LOCAL,
    SymbolKind.QUALIFIER,
    SymbolKind.MODULE,
    SymbolKind.MODULE_MEMBER,
)
_NODE_AND_PORT_KINDS = {SymbolKind.NODE, SymbolKind.PORT}
_PREFIX_BY_CONTEXTUAL_KEYWORD = {"each": "emit", **dict.fromkeys(TRACE_LEVELS, "trace")}


def iter_rename_conflicts(symbol_group: SymbolGroup, new_name: str) -> Iterator[str]:
    """Yields a message for each conflict, the most important first."""
    programs = _collect_programs(symbol_group)
    referencing_programs = [
        program
        for program in iter_cancellable(programs)
        if any(occurrence.symbol in symbol_group.symbols for occurrence in program.occurrences)
    ]
    symbol_kinds = {symbol.kind for symbol in symbol_group.symbols}
    if not _PLAIN_NAME_PATTERN.fullmatch(new_name) or parse_plain_scalar(new_name) != new_name:
        yield (
            "A name can contain only letters, digits, `_`, `-` and inner spaces, and cannot be a number, a "
            "bool or null."
        )
    if (
        referencing_programs or symbol_kinds & {SymbolKind.VARIABLE, SymbolKind.COMPOSITION_SETTING, SymbolKind.MODULE}
    ) and not is_cxl_name(new_name):
        yield f"`{new_name}` is not a valid CXL name. Use ASCII letters, digits and `_`, and avoid keywords."
    if keyword := _PREFIX_BY_CONTEXTUAL_KEYWORD.get(new_name):
        pattern = re.compile(rf"\b{keyword}\s+{re.escape(symbol_group.name)}\b")
        yield from (
            f"After `{keyword}`, `{new_name}` is a keyword."
            for referencing_program in referencing_programs
            if pattern.search(referencing_program.fragment.text)
        )
    referencing_program_ids = set(map(id, referencing_programs))
    yield from _iter_scope_conflicts(symbol_group, new_name)
    for checked_node in iter_cancellable(symbol_group.checked_nodes):
        yield from _iter_column_conflicts(symbol_group, checked_node, new_name)
    for program in iter_cancellable(programs) if not symbol_kinds.isdisjoint(_UNQUALIFIED_SYMBOL_KINDS) else ():
        yield from _iter_shadowing_conflicts(
            symbol_group, program, new_name, uses_symbol=id(program) in referencing_program_ids
        )


def _collect_programs(symbol_group: SymbolGroup) -> list[CxlProgram]:
    module_programs = [
        analysis.value.program for analysis in symbol_group.analyses if isinstance(analysis.value, CxlModule)
    ]
    return [
        *module_programs,
        *(program for checked_node in symbol_group.checked_nodes for program in checked_node.programs.values()),
    ]


def _iter_scope_conflicts(symbol_group: SymbolGroup, new_name: str) -> Iterator[str]:
    existing_symbols = {
        occurrence.symbol
        for analysis in symbol_group.analyses
        for occurrence in find_occurrences_by_name(analysis, new_name)
    }
    for symbol in symbol_group.symbols:
        candidate_symbols = {symbol._replace(name=new_name)}
        # In a composition body, nodes and input ports share one namespace.
        if symbol.kind in _NODE_AND_PORT_KINDS and not symbol.owner:
            candidate_symbols = {symbol._replace(name=new_name, kind=kind) for kind in _NODE_AND_PORT_KINDS}
        if symbol.kind is SymbolKind.VARIABLE and new_name in BUILTIN_VARIABLES.get(symbol.owner, ()):
            yield f"`${symbol.owner}.{new_name}` is built in."
        elif conflicting_symbols := candidate_symbols & existing_symbols:
            yield f"There is already a {conflicting_symbols.pop().kind.value} named `{new_name}`."


def _iter_column_conflicts(symbol_group: SymbolGroup, checked_node: CheckedNode, new_name: str) -> Iterator[str]:
    def has_renamed_column(columns: dict[str, Column]) -> bool:
        return symbol_group.name in columns and columns[symbol_group.name].symbol in symbol_group.symbols

    for edge in (*checked_node.inputs, *checked_node.outputs.values()):
        if new_name in edge.schema and has_renamed_column(edge.schema.columns):
            yield f"A column named `{new_name}` already exists at `{checked_node.node.name}`."
    if isinstance(checked_node.node, CombineNode) and any(
        not collected_symbols.isdisjoint(symbol_group.symbols) for collected_symbols in checked_node.lineage.values()
    ):
        yield (
            f"`{checked_node.node.name}` collects `{symbol_group.name}` as a map key, "
            "so renaming it would change the output data."
        )
    if (
        isinstance(checked_node.node, SourceNode)
        and (envelope := checked_node.node.config.envelope)
        and any(has_renamed_column(edge.schema.columns) for edge in checked_node.outputs.values())
    ):
        yield from (
            f"The `envelope` section `{section_name}` of `{checked_node.node.name}` reads the column `{field_name}` "
            "by name, so the rename would change `$doc`."
            for section_name, section in envelope.sections.items()
            if section.has_valid_value("extract") and section.extract.record_type
            for field_name in section.fields
            if field_name in (symbol_group.name, new_name)
        )
    if isinstance(checked_node.node, SinkNode) and checked_node.inputs:
        yield from _iter_sink_conflicts(
            symbol_group,
            checked_node,
            checked_node.node.config,
            new_name,
            has_renamed_column(checked_node.input.schema.columns),
        )


def _iter_sink_conflicts(
    symbol_group: SymbolGroup, checked_node: CheckedNode, config: SinkConfig, new_name: str, receives_column: bool
) -> Iterator[str]:
    old_name, sink_name = symbol_group.name, checked_node.node.name
    entries_with_new_name = [item for item in config.mapping or () if new_name in item]
    if receives_column and (new_name in config.exclude or entries_with_new_name not in ([], [(new_name, old_name)])):
        yield f"The sink `{sink_name}` already names a column `{new_name}` in `mapping` or `exclude`."
    if receives_column:
        yield from (
            f"The sink `{sink_name}` excludes `{column_name}` only as part of `{excluded_name}`. "
            "Add it to `exclude` first."
            for excluded_name in config.exclude
            for column_name in checked_node.input.schema.columns
            if old_name in (excluded_name, column_name)
            and is_nested_name(column_name, excluded_name)
            and column_name not in config.exclude
        )
    is_sink_output_column = checked_node.make_symbol(SymbolKind.COLUMN, old_name) in symbol_group.symbols
    if is_sink_output_column and new_name in get_passthrough_column_names(checked_node, config):
        yield f"The sink `{sink_name}` already writes a column `{new_name}`."
    renames_header = is_sink_output_column or any(
        iter_sinks_writing_column([checked_node], old_name, symbol_group.symbols)
    )
    if renames_header and config.format_spec.is_segmented:
        yield f"The sink `{sink_name}` needs the name `{old_name}` to write its segments."
    # A schema file is independent of the sink's input, so it must be renamed exactly when the header is.
    for column in (
        get_endpoint(checked_node).schema.column_declarations
        if isinstance(config.schema, SpannedString) and checked_node.endpoint_or_callee
        else ()
    ):
        if column.name == old_name and renames_header != (
            get_column_symbol(column, checked_node.scope.file, sink_name) in symbol_group.symbols
        ):
            yield f"`{column.name.span.path.name}` declares `{old_name}` for `{sink_name}`, and the names must agree."


def _iter_shadowing_conflicts(
    symbol_group: SymbolGroup, program: CxlProgram, new_name: str, *, uses_symbol: bool
) -> Iterator[str]:
    """A local shadows a column, an alias or a qualifier shadows both, and a loop variable may shadow nothing."""
    environment = program.environment
    schemas = list(environment.schema_by_qualifier.values()) or [environment.schema]
    has_renamed_column = any(
        (column := schema.get(symbol_group.name)) and column.symbol in symbol_group.symbols for schema in schemas
    )
    if not uses_symbol and not (has_renamed_column and new_name in program.fragment.text):
        return
    expressions = [
        node for statement in flatten_statements(program.statements) for node in walk_subexpressions(statement)
    ]
    loop_variables = [node.loop_variable for node in expressions if isinstance(node, Comprehension)]
    is_outside_lexical_scope = not any(
        occurrence.symbol in symbol_group.symbols and _is_lexically_scoped(occurrence)
        for occurrence in program.occurrences
    )
    conflicting_occurrences = [
        occurrence
        for occurrence in program.occurrences
        if occurrence.symbol.name == new_name and _is_lexically_scoped(occurrence)
    ]
    unqualified_names = {
        node.column.name for node in expressions if isinstance(node, ColumnRead) and node.span.text == node.column.name
    }
    if environment.schema_by_qualifier and has_renamed_column:
        conflicting_occurrences = [
            occurrence
            for occurrence in conflicting_occurrences
            if occurrence.symbol.kind is not SymbolKind.COLUMN or new_name in unqualified_names
        ]
        is_outside_lexical_scope = symbol_group.name not in unqualified_names and new_name not in unqualified_names
    is_shadowing = any(new_name in schema for schema in schemas) and (
        any(variable.symbol in symbol_group.symbols for variable in loop_variables)
        or (has_renamed_column and symbol_group.name in unqualified_names)
    )
    if (
        is_shadowing
        or (conflicting_occurrences and not is_outside_lexical_scope)
        or (has_renamed_column and any(variable.name == new_name for variable in loop_variables))
    ):
        location = f"`{environment.node_name}`" if environment.node_name else "this file"
        yield f"`{new_name}` already means something else in {location}."


def _is_lexically_scoped(occurrence: Occurrence) -> bool:
    """Whether the name is resolved through CXL's scopes. The target of an `emit` and a name after `$` are not."""
    kind = occurrence.symbol.kind
    return kind in _UNQUALIFIED_SYMBOL_KINDS and not (kind is SymbolKind.COLUMN and occurrence.role is Role.DEFINITION)
