"""Resolves names to local variables, input columns and the qualified columns of a combine."""

from collections.abc import Iterable
from typing import NamedTuple

from clinker_engine.base.diagnostics import Fix, Note, format_names
from clinker_engine.base.symbols import Occurrence, Symbol, SymbolKind
from clinker_engine.cxl import differences, rules
from clinker_engine.cxl.checker.imports import check_current_module_constant
from clinker_engine.cxl.checker.state import CxlChecker, NodeHandler
from clinker_engine.cxl.environment import CxlContext
from clinker_engine.cxl.schema import Column
from clinker_engine.cxl.syntax.nodes import CxlNode
from clinker_engine.cxl.syntax.tokens import get_keywords, is_cxl_name, to_cxl_name
from clinker_engine.cxl.tree import ColumnRead, Expression, LocalBinding, LocalRead

GROUPED_CONTEXTS = frozenset({CxlContext.AGGREGATE, CxlContext.CULL_RULE, CxlContext.ENVELOPE_FOOTER})
"""The contexts that compute one value from many rows."""
TRANSFORM_CONTEXTS = (CxlContext.TRANSFORM, CxlContext.WINDOWED_TRANSFORM)


class UnknownColumn(NamedTuple):
    """The payload of a diagnostic, for the fix that adds the column to a schema."""

    name: str
    sibling_symbol: Symbol | None
    """The symbol of any column in the same schema, which identifies the schema to extend."""


class NonIdentifierColumn(NamedTuple):
    """The payload of a diagnostic, for the fix that renames a column such as `unit price`."""

    symbol: Symbol
    new_name: str


def _check_name(checker: CxlChecker, node: CxlNode) -> Expression:
    name = node.text
    if (local := checker.locals.get(name)) is not None:
        return _check_local_read(checker, node, local)
    environment = checker.environment
    if not environment.schema_by_qualifier and (column := environment.schema.columns.get(name)) is not None:
        return check_column_read(checker, node, column)
    if checker.current_module and name in checker.current_module.members:
        return check_current_module_constant(checker, node, checker.current_module)
    qualifiers = [qualifier for qualifier, schema in environment.schema_by_qualifier.items() if name in schema]
    if len(qualifiers) == 1:
        return check_column_read(
            checker, node, environment.schema_by_qualifier[qualifiers[0]].columns[name], qualifiers[0]
        )._replace(is_unqualified=True)
    if qualifiers:
        fixes = [
            checker.build_wrapping_fix(f"Change to `{owner_qualifier}.{name}`", node, f"{owner_qualifier}.", "")
            for owner_qualifier in qualifiers
        ]
        checker.report(
            rules.AMBIGUOUS_COLUMN, node, f"The inputs {format_names(qualifiers)} each have `{name}`.", *fixes
        )
    else:
        report_unknown_name(checker, node)
    return checker.build_invalid_expression(node)


def report_unknown_name(checker: CxlChecker, node: CxlNode) -> None:
    name, environment = node.text, checker.environment
    schemas = [environment.schema, *environment.schema_by_qualifier.values()]
    if node.type == "IT":
        checker.report(rules.UNKNOWN_NAME, node, "`it` is defined only inside a closure, as in `items.map(it => it)`.")
    elif any(schema.is_incomplete for schema in schemas) or checker.is_incomplete:
        return
    elif name in checker.emit_span_by_column:
        message = f"`{name}` is emitted by this node, which cannot read its own emits. Compute it in a `let` first."
        checker.report(rules.UNKNOWN_NAME, node, message, *_build_extract_let_fixes(checker, name))
    elif name in checker.module_by_alias or name in environment.schema_by_qualifier:
        checker.report(
            rules.UNKNOWN_NAME,
            node,
            (f"`{name}` is a module or an input qualifier, not a value. Use one of its members: `{name}.NAME`."),
        )
    elif _report_non_identifier_column(checker, node, [*schema for schema in schemas]):
        return
    elif name.lower() in get_keywords():
        checker.report_unknown_name(
            rules.UNKNOWN_NAME, node, "CXL keywords are lower case.", (), suggestion=name.lower()
        )
    else:
        columns = [column for schema in schemas for column in schema]
        known_names = [
            *checker.locals,
            *filter(is_cxl_name, (column.name for column in columns)),
            *checker.module_by_alias,
        ]
        if checker.current_module:
            checker.report_unknown_name(
                rules.UNKNOWN_NAME, node, f"`{name}` is not defined.", [*known_names, *checker.current_module.members]
            )
        elif checker.context is CxlContext.LABEL_SELECTOR:
            checker.report_unknown_name(rules.UNKNOWN_NAME, node, f"There is no label `{name}`.", known_names)
        else:
            payload = UnknownColumn(name, columns[0].symbol if columns else None)
            checker.report_unknown_name(
                rules.UNKNOWN_NAME, node, f"No column named `{name}` reaches this node.", known_names, payload
            )


def _report_non_identifier_column(checker: CxlChecker, node: CxlNode, columns: Iterable[Column]) -> bool:
    """Report a column that is not a CXL name, if its name is written at `node`, verbatim or in `to_cxl_name` form."""
    start = checker.chunk_offset + node.start
    for column in columns:
        if is_cxl_name(column.name) or "." in column.name or not (new_name := to_cxl_name(column.name)):
            continue
        is_verbatim = len(column.name) > len(node.text) and checker.fragment.text.startswith(column.name, start)
        if is_verbatim or node.text == new_name:
            span = checker.fragment.get_span(start, start + len(column.name if is_verbatim else node.text))
            message = (
                f"CXL cannot spell the column `{column.name}`. "
                f"In its schema, write `name: {new_name}` and `source_name: {column.name}`."
            )
            payload = NonIdentifierColumn(column.symbol, new_name)
            checker.add_diagnostic(rules.UNKNOWN_NAME.create_diagnostic(span, message, payload=payload))
            if is_verbatim:  # The rest of the name was parsed as other expressions.
                checker.occurrences.append(Occurrence(span, column.symbol))
                checker.is_incomplete = checker.has_used_error_recovery = True
            return True
    return False


def _build_extract_let_fixes(checker: CxlChecker, name: str) -> list[Fix]:
    """Build the fix that turns `emit name = value` into a `let` followed by an `emit` of that variable."""
    chunk_offset, statement = checker.emit_offset_and_node_by_column[name]
    # The `let` would also shadow the column in the arguments of window functions, which have no warning.
    shadows_window_input = checker.context is CxlContext.WINDOWED_TRANSFORM and name in checker.environment.schema
    if checker.context in GROUPED_CONTEXTS or shadows_window_input:
        return []
    text = checker.fragment.text
    start, end = chunk_offset + statement.start, chunk_offset + statement.end
    line_prefix = text[text.rfind("\n", 0, start) + 1 : start]
    indent = line_prefix if line_prefix.isspace() else ""
    replacement = f"let{text[chunk_offset + statement.children[0].end : end]}\n{indent}emit {name} = {name}"
    return [Fix(f"Compute `{name}` in a `let`", (checker.fragment.create_edit(start, end, replacement),))]


def _check_local_read(checker: CxlChecker, node: CxlNode, local: LocalBinding) -> Expression:
    local.is_read = True
    span = checker.get_span(node)
    if node.type == "NAME":
        checker.occurrences.append(Occurrence(span, local.symbol))
    if checker.context in GROUPED_CONTEXTS and local in checker.per_row_locals:
        check_per_row_read(checker, node, f"`{local.name}`")
    if checker.context is CxlContext.WINDOWED_TRANSFORM and local.name not in checker.environment.schema:
        checker.report_difference(differences.LOCAL_IN_WINDOWED_TRANSFORM, node)
    return LocalRead(local.type, span, local)


def check_column_read(checker: CxlChecker, node: CxlNode, column: Column, qualifier: str | None = None) -> ColumnRead:
    """Record a read of `column`, whose name is `node`, and check that the context allows it."""
    span = checker.get_span(node)
    checker.occurrences.append(Occurrence(span, column.symbol))
    context = checker.context
    if context in TRANSFORM_CONTEXTS:
        emit_span = checker.emit_span_by_column.get(column.name)
        if emit_span is not None and checker.enclosing_function_name is None:
            message = f"This reads the incoming `{column.name}`, not the value emitted above."
            fixes = _build_extract_let_fixes(checker, column.name)
            checker.add_diagnostic(
                rules.STALE_READ.create_diagnostic(
                    span, message, *fixes, notes=(Note(emit_span, "It is emitted here."),)
                )
            )
    elif context in GROUPED_CONTEXTS and column.name not in checker.environment.group_keys:
        check_per_row_read(checker, node, f"`{column.name}`")
    elif context is CxlContext.ENVELOPE_HEADER:
        checker.report(
            rules.HEADER_READS_COLUMN,
            node,
            f"An envelope header is written before the rows, so it cannot read the column `{column.name}`.",
        )
    return ColumnRead(column.type, span, column, qualifier)


def check_per_row_read(checker: CxlChecker, node: CxlNode, value_label: str) -> None:
    """Report an error if the per-row value `value_label` is read outside an aggregate function."""
    checker.has_per_row_read = True
    if checker.enclosing_function_name is None and checker.statement_type in ("emit", "evaluate"):
        message = (
            f"{value_label} varies within a group. Use it inside an aggregate function such as `sum` or `max`, "
            "or group by it."
        )
        checker.report(rules.TYPE_ERROR, node, message)


def check_qualified_column(checker: CxlChecker, path_nodes: list[CxlNode]) -> Expression:
    """Check a dotted path in a combine, whose first name is an input's qualifier."""
    environment = checker.environment
    rule = (
        rules.UNKNOWN_COLUMN_IN_WHERE
        if checker.context is CxlContext.COMBINE_WHERE
        else rules.UNKNOWN_COLUMN_IN_COMBINE_BODY
    )
    qualifier_node, path_node = path_nodes[0], CxlNode("member", path_nodes)
    schema = environment.schema_by_qualifier.get(qualifier_node.text)
    if schema is None:
        checker.report_unknown_name(
            rule,
            qualifier_node,
            f"No input has the qualifier `{qualifier_node.text}`.",
            environment.schema_by_qualifier,
        )
        return checker.build_invalid_expression(path_node)
    checker.record_occurrence(
        qualifier_node, Symbol(SymbolKind.QUALIFIER, qualifier_node.text, environment.file, environment.node_name)
    )
    name_node = join_dotted_path(path_nodes[1:])
    if (column := schema.get(name_node.text)) is not None:
        if len(path_nodes) > 2:
            checker.report_difference(differences.DOTTED_PATH, path_node)
        elif name_node.text in ("in", "for"):
            checker.report_difference(differences.KEYWORD_AS_MEMBER_NAME, path_node)
        return check_column_read(checker, name_node, column, qualifier_node.text)._replace(
            span=checker.get_span(path_node)
        )
    if len(path_nodes) > 2 and path_nodes[1].text in schema:
        key = path_nodes[2].text
        message = f'A combine reads only `QUALIFIER.column`. Write `["{key}"]` for a key, or `()` after a method.'
        checker.report(rule, path_nodes[2], message)
    elif not schema.is_incomplete and not _report_non_identifier_column(checker, name_node, schema):
        payload = UnknownColumn(name_node.text, next((column.symbol for column in schema), None))
        checker.report_unknown_name(
            rule, name_node, f"`{qualifier_node.text}` has no column `{name_node.text}`.", schema.columns, payload
        )
    return checker.build_invalid_expression(path_node)


def join_dotted_path(name_nodes: list[CxlNode]) -> CxlNode:
    """Join the names of a dotted path into one `NAME` node."""
    node = CxlNode("NAME", name_nodes)
    node.text = ".".join(name_node.text for name_node in name_nodes)
    return node


HANDLER_BY_NODE_TYPE: dict[str, NodeHandler] = {"NAME": _check_name, "IT": _check_name}
