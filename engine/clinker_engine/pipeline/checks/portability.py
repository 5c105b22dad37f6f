"""Tracks what upstream's engine holds on each edge, and reports the nodes that behave differently because of it."""

from collections.abc import Callable, Iterable, Iterator
from itertools import zip_longest

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.span import Span
from clinker_engine.cxl.program import CxlProgram
from clinker_engine.cxl.tree import AggregateCall, ColumnRead, DistinctStatement, walk_subexpressions
from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.checks.document_portability import check_document_portability
from clinker_engine.pipeline.edge import MAIN_PORT, EdgeInfo, UpstreamState
from clinker_engine.pipeline.endpoints.formats import get_format_spec
from clinker_engine.pipeline.nodes import differences
from clinker_engine.pipeline.nodes.aggregate import AggregateNode
from clinker_engine.pipeline.nodes.combine import CombineNode
from clinker_engine.pipeline.nodes.cull import CullNode
from clinker_engine.pipeline.nodes.merge import MergeNode
from clinker_engine.pipeline.nodes.reshape import ReshapeNode
from clinker_engine.pipeline.nodes.transform import TransformNode

_SOURCE_IDENTITY_VARIABLES = frozenset({"file", "path", "name"})
_ORDER_INDEPENDENT_WINDOW_FUNCTIONS = frozenset(
    {"count", "sum", "avg", "min", "max", "rank", "dense_rank", "any", "every", "exists", "not_exists"}
)
_UNNAMED_DOCUMENT_IDS = frozenset({""})


def check_portability(checked_node: CheckedNode) -> None:
    """Add the warnings that follow from the `upstream_state` of the node's inputs, and set that of its outputs."""
    checked_node.diagnostics += _check_reshape_audit_columns(checked_node)
    if checked_node.body or not checked_node.inputs:
        return
    if not any(edge.schema.is_incomplete for edge in checked_node.inputs):
        checked_node.diagnostics += _check_inputs(checked_node)
        checked_node.diagnostics += _check_variable_reads(checked_node)
        checked_node.diagnostics += _check_row_order(checked_node)
        has_document = _UNNAMED_DOCUMENT_IDS.isdisjoint(checked_node.input.upstream_state.document_ids or ())
        checked_node.diagnostics += check_document_portability(
            checked_node, has_document_in_upstream_engine=has_document
        )
    output_state = _get_output_upstream_state(checked_node)
    for port, edge in checked_node.outputs.items():
        cull_removed_port_name = (
            str(checked_node.node.config.removed_to)
            if isinstance(checked_node.node, CullNode) and port == MAIN_PORT
            else ""
        )
        if edge.upstream_state != (port_state := output_state._replace(cull_removed_port_name=cull_removed_port_name)):
            checked_node.outputs[port] = edge._replace(upstream_state=port_state)


def _get_output_upstream_state(checked_node: CheckedNode) -> UpstreamState:
    node, edge, upstream_state = checked_node.node, checked_node.input, checked_node.input.upstream_state
    match node:
        case TransformNode():
            writes = (write for program in checked_node.programs.values() for write in program.variable_writes)
            adds_column = len(checked_node.outputs[MAIN_PORT].schema.columns) > len(edge.schema.columns)
            retained_variables = frozenset() if adds_column else upstream_state.retained_record_variables
            if retained_variables is not None:
                retained_variables = retained_variables.union(write.name for write in writes if write.scope == "record")
            return upstream_state._replace(
                retained_record_variables=retained_variables, correlation_key_not_in_schema=""
            )
        case AggregateNode():
            group_keys = node.config.group_by
            covers_correlation_keys = set(group_keys).issuperset(edge.correlation_keys)
            return UpstreamState(
                document_ids=_UNNAMED_DOCUMENT_IDS,
                retained_record_variables=frozenset(),
                lost_variables=edge.declared_variables,
                has_source_metadata_columns=upstream_state.has_source_metadata_columns
                and any(key.startswith("$source.") for key in group_keys),
                had_undeclared_columns=edge.has_source_keeping_undeclared_columns,
                correlation_key_not_in_schema=next(
                    (
                        key_name
                        for key_name in edge.correlation_keys
                        if covers_correlation_keys and f"$ck.{key_name}" not in group_keys
                    ),
                    "",
                ),
                reordering_node_name=str(node.name) if _has_unportable_group_order(node, edge) else "",
            )
        case CombineNode() if node.input:
            driver_edge = checked_node.inputs[list(node.input).index(node.driver_qualifier)]
            upstream_state = driver_edge.upstream_state._replace(
                document_ids=_get_upstream_document_ids(driver_edge), retained_record_variables=frozenset()
            )
            if node.config.match != "collect":
                upstream_state = upstream_state._replace(has_source_metadata_columns=False, audit_column_index=None)
            return upstream_state._replace(correlation_key_not_in_schema="")
        case MergeNode():
            reads_implicit_branch = any(
                str(port) != input_name for input_name, port in zip(node.input_names, node.input_ports, strict=True)
            )
            is_seeded = node.config.mode == "interleave" and node.config.interleave_seed is not None
            reordering_node_names = [
                str(node.name) * (reads_implicit_branch or is_seeded),
                *(input_edge.upstream_state.reordering_node_name for input_edge in checked_node.inputs),
            ]
            unordered_merge_names = [
                str(node.name) * (reads_implicit_branch or node.config.mode == "interleave"),
                *(input_edge.upstream_state.unordered_merge_name for input_edge in checked_node.inputs),
            ]
            return upstream_state._replace(
                unordered_merge_name=next(filter(None, unordered_merge_names), ""),
                document_ids=frozenset().union(*map(_get_upstream_document_ids, checked_node.inputs)),
                retained_record_variables=frozenset(),
                correlation_key_not_in_schema="",
                reordering_node_name=next(filter(None, reordering_node_names), ""),
            )
        case ReshapeNode():
            audit_column_index = (
                len(edge.schema.columns)
                if upstream_state.audit_column_index is None
                else upstream_state.audit_column_index
            )
            return upstream_state._replace(
                document_ids=_UNNAMED_DOCUMENT_IDS,
                retained_record_variables=frozenset(),
                audit_column_index=audit_column_index,
                correlation_key_not_in_schema="",
            )
        case CullNode():
            return upstream_state._replace(correlation_key_not_in_schema="")
    return upstream_state


def _get_upstream_document_ids(edge: EdgeInfo) -> frozenset[str]:
    """Has several members if upstream's aggregates would summarize the rows in several parts."""
    if edge.upstream_state.document_ids is not None:
        return edge.upstream_state.document_ids
    return frozenset([*(source_info.name for source_info in edge.sources), *["*"] * edge.spans_files_or_sources])


def _has_unportable_group_order(node: AggregateNode, edge: EdgeInfo) -> bool:
    config = node.config
    if not config.time_window or not config.group_by:
        return False
    if config.strategy != "hash" and set(edge.sorted_by[: len(config.group_by)]) == set(config.group_by):
        return True
    key_types = [column.type for name in config.group_by if (column := edge.schema.get(name))]
    sorts_as_text = all(
        not key_type.nullable and key_type.kind in (Kind.STRING, Kind.BOOL, Kind.DATE) for key_type in key_types
    )
    return config.time_window.session is not None and not sorts_as_text


def _check_reshape_audit_columns(checked_node: CheckedNode) -> Iterator[Diagnostic]:
    if all(edge.upstream_state.audit_column_index is None for edge in checked_node.inputs):
        return
    if checked_node.body:
        yield differences.RESHAPE_AUDIT_COLUMNS.create_diagnostic(checked_node.node.name.span)
    for statement in (statement for program in checked_node.programs.values() for statement in program.statements):
        if isinstance(statement, DistinctStatement) and statement.key is None:
            yield differences.RESHAPE_AUDIT_COLUMNS.create_diagnostic(statement.span)


def _check_inputs(checked_node: CheckedNode) -> Iterator[Diagnostic]:
    node = checked_node.node
    for input_name, edge in zip(node.input_names, checked_node.inputs, strict=True):
        upstream_state = edge.upstream_state
        if upstream_state.cull_removed_port_name and upstream_state.cull_removed_port_name == node.name:
            yield differences.NODE_NAMED_AS_CULL_PORT.create_diagnostic(input_name.span)
        if upstream_state.correlation_key_not_in_schema and isinstance(node, TransformNode | CullNode | MergeNode):
            detail = (
                f"An earlier aggregate groups by the correlation key `{upstream_state.correlation_key_not_in_schema}`."
            )
            yield differences.AFTER_CORRELATED_AGGREGATE.create_diagnostic(input_name.span, detail=detail)
    if (
        isinstance(node, MergeNode)
        and not checked_node.diagnostics
        and all(edge.producer_type for edge in checked_node.inputs)
    ):
        expected_columns = checked_node.input.get_upstream_column_names()
        for input_name, edge in zip(node.input_names[1:], checked_node.inputs[1:], strict=True):
            if mismatches := [
                column_name_pair
                for column_name_pair in zip_longest(expected_columns, edge.get_upstream_column_names())
                if len({*column_name_pair}) > 1
            ]:
                first_column, other_column = (f"`{name}`" if name else "no column" for name in mismatches[0])
                detail = (
                    f"In upstream, `{input_name}` has {other_column} where `{node.input_names[0]}` has {first_column}."
                )
                yield differences.MERGE_HIDDEN_COLUMNS.create_diagnostic(input_name.span, detail=detail)
    if isinstance(node, AggregateNode):
        yield from _check_aggregate_input(node, checked_node.input)


def _check_aggregate_input(node: AggregateNode, edge: EdgeInfo) -> Iterator[Diagnostic]:
    config, document_ids = node.config, _get_upstream_document_ids(edge)
    source_names = (source_info.name for source_info in edge.sources)
    if config.time_window:
        if not edge.upstream_state.has_source_metadata_columns:
            yield differences.LOST_EVENT_TIME.create_diagnostic(config.get_key_span("time_window"))
        elif len(document_ids) > 1 and len(edge.sources) > 1:
            yield differences.MERGED_WATERMARK.create_diagnostic(config.get_key_span("time_window"))
    elif len(document_ids) > 1 and "$source.file" not in config.group_by:
        yield differences.AGGREGATE_OVER_FILES.create_diagnostic(config.get_key_span("group_by"))
    elif "set_ref" not in config.group_by and any(
        get_format_spec(source_info.format).has_nested_envelopes and source_info.name in document_ids
        for source_info in edge.sources
    ):
        yield differences.AGGREGATE_OVER_MESSAGES.create_diagnostic(config.get_key_span("group_by"))
    elif not (config.group_by or edge.correlation_keys or document_ids.issuperset(source_names)):
        yield differences.EXTRA_TOTAL_ROW.create_diagnostic(config.get_key_span("group_by"))
    if any(key.startswith("aggregate.") for key in edge.correlation_keys):
        yield differences.CASCADED_AGGREGATES_UNDER_CORRELATION.create_diagnostic(node.input.span)


def _check_variable_reads(checked_node: CheckedNode) -> Iterator[Diagnostic]:
    upstream_state, is_combine = checked_node.input.upstream_state, isinstance(checked_node.node, CombineNode)
    retained_variables = frozenset() if is_combine else upstream_state.retained_record_variables
    for read in (read for program in checked_node.programs.values() for read in program.variable_reads):
        if read.scope == "record" and retained_variables is not None and read.name not in retained_variables:
            yield differences.LOST_RECORD_VARIABLE.create_diagnostic(read.span)
        elif read.scope != "source" or read.input_name is not None:
            continue
        elif read.symbol and (
            is_combine
            or (
                checked_node.input.variables_by_joined_input
                and ("source", read.name) in checked_node.scope.preinitialized_variables
            )
        ):
            yield differences.UNQUALIFIED_SOURCE_VARIABLE.create_diagnostic(read.span)
        elif not upstream_state.has_source_metadata_columns and not is_combine:
            is_lost_variable = read.symbol and ("source", read.name) in upstream_state.lost_variables
            if is_lost_variable or (not read.symbol and read.name in _SOURCE_IDENTITY_VARIABLES):
                yield differences.LOST_SOURCE_METADATA.create_diagnostic(read.span)


def _check_row_order(checked_node: CheckedNode) -> Iterator[Diagnostic]:
    """Report what depends on an order of rows that upstream does not share."""
    node, edge = checked_node.node, checked_node.input
    if node.is_sink:
        if edge.upstream_state.reordering_node_name and not getattr(getattr(node, "config", None), "sort_order", ()):
            detail = f"The rows come from `{edge.upstream_state.reordering_node_name}`."
            yield differences.SESSION_AND_MERGE_ROW_ORDER.create_diagnostic(node.input_names[0].span, detail=detail)
    elif merge_name := edge.upstream_state.unordered_merge_name:
        detail = f"The rows come from `{merge_name}`."
        for span in _find_order_dependent_spans(checked_node, lambda _: True):
            yield differences.ORDER_AFTER_MERGE.create_diagnostic(span, detail=detail)
    if edge.correlation_keys:
        spans = _find_order_dependent_spans(checked_node, edge.can_upstream_reorder_ties)
        yield from map(differences.ORDER_UNDER_CORRELATION.create_diagnostic, spans)


def _find_order_dependent_spans(
    checked_node: CheckedNode, can_reorder_ties: Callable[[Iterable[str]], bool]
) -> Iterator[Span]:
    """`can_reorder_ties` tells whether upstream may reorder the rows that are equal in the given columns."""
    node = checked_node.node
    if isinstance(node, AggregateNode):
        if node.config.time_window and can_reorder_ties(()):
            yield node.config.get_key_span("time_window")
        elif can_reorder_ties(node.config.group_by):
            for expression in _walk_program_expressions(checked_node.programs.values()):
                if isinstance(expression, AggregateCall) and expression.name == "collect":
                    yield expression.span
    elif isinstance(node, TransformNode) and (program := checked_node.programs.get(node.config.cxl)):
        window = node.config.analytic_window
        if window and can_reorder_ties((*window.group_by, *(sort_key.field for sort_key in window.sort_by))):
            yield from (
                call.span for call in program.window_calls if call.name not in _ORDER_INDEPENDENT_WINDOW_FUNCTIONS
            )
        for statement in program.statements:
            if isinstance(statement, DistinctStatement) and (key := statement.key):
                key_names = [key.column.name] if isinstance(key, ColumnRead) else []
                yield from [statement.span] * can_reorder_ties(key_names)
        if can_reorder_ties(()):
            yield from (write.span for write in program.variable_writes if write.scope != "record")


def _walk_program_expressions(programs: Iterable[CxlProgram]) -> Iterator[object]:
    return (
        expression
        for program in programs
        for statement in program.statements
        for expression in walk_subexpressions(statement)
    )
