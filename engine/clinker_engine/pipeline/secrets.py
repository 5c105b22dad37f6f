"""Tracks which columns, variables and expressions of a plan are computed from secret environment variables.

A mask is the text to display instead of such a value: the source text of a value that is only a placeholder or a
literal that contains one, and `SECRET_MASK` for anything computed from it.
"""

from collections.abc import Iterable, Iterator, Mapping

from clinker_engine.base.environment import SECRET_MASK
from clinker_engine.base.span import Span
from clinker_engine.base.symbols import Symbol
from clinker_engine.base.yaml.tree import ParsedRegion, YamlNode, YamlScalar, iter_children
from clinker_engine.cxl import tree
from clinker_engine.cxl.program import CxlProgram
from clinker_engine.pipeline.compositions.expansion import iter_calls
from clinker_engine.pipeline.edge import MAIN_PORT, Port
from clinker_engine.pipeline.endpoints.endpoint import get_endpoint
from clinker_engine.pipeline.endpoints.projection import CORRELATION_KEY_PREFIX, map_output_to_input_columns
from clinker_engine.pipeline.endpoints.sink import SinkNode
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_engine.pipeline.endpoints.source_config import FILE_SELECTOR_KEYS
from clinker_engine.pipeline.nodes.combine import CombineNode
from clinker_engine.pipeline.nodes.envelope import EnvelopeNode
from clinker_engine.pipeline.nodes.reshape import ReshapeNode
from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage
from clinker_engine.pipeline.variable_declarations import find_declaring_transforms
from clinker_engine.pipeline.variables import VariableSpec

type MaskByColumn = Mapping[str, str]
"""The mask of each secret column, by name. The hidden copy of a correlation key is `$ck.NAME`."""


class SecretFlow:
    """If the plan's files substitute no secret, an instance is falsy and its constructor does no tracking."""

    def __init__(self, plan: ExecutionPlan) -> None:
        self.variable_masks: dict[tuple[str, str], str] = {}
        """By scope and name. The scope of a composition's setting is `config:CALL`, and a section's `doc:NAME`."""
        self._plan = plan
        self.environment = plan.workspace.environment
        self._output_masks: dict[Port, MaskByColumn] = {}
        self._input_masks: dict[str, MaskByColumn] = {}
        self._span_masks: dict[Span, str] = {}
        self._secret_statement_spans: set[Span] = set()
        self._has_secret_module_call = False
        if self:
            self._init_variable_masks()
            masked_variable_count = -1
            # A variable can be read by a stage that is listed before its writer.
            while masked_variable_count < (masked_variable_count := len(self.variable_masks)):
                for stage in plan.stages:
                    self._track_stage(stage)

    def __bool__(self) -> bool:
        return self.environment.has_substituted_secrets

    def get_output_masks(self, port: Port) -> MaskByColumn:
        """`port` is that of a stage. A sink's main port has the columns that it writes."""
        return self._output_masks.get(port, {})

    def get_input_masks(self, stage_name: str) -> MaskByColumn:
        """The masks of the columns of all of the stage's inputs."""
        return self._input_masks.get(stage_name, {})

    def get_span_mask(self, span: Span) -> str | None:
        """The mask for the value of the expression, `let` or `emit` at `span`, or None if it is not secret."""
        return SECRET_MASK if self._is_in_secret_module(span) else self._span_masks.get(span)

    def is_in_secret_code(self, span: Span) -> bool:
        """Whether `span` is in a CXL statement that uses a secret value, or in a module that may receive one."""
        return self._is_in_secret_module(span) or any(
            statement_span.contains_span(span) for statement_span in self._secret_statement_spans
        )

    def _is_in_secret_module(self, span: Span) -> bool:
        return self._has_secret_module_call and not isinstance(span.region, ParsedRegion)

    def find_secret_names(self, node: YamlNode | None) -> set[str]:
        """The secret variables that are substituted anywhere in `node`."""
        if node is None or isinstance(node, YamlScalar):
            return self.environment.find_secret_names(node.span) if node else set()
        return {name for child in iter_children(node) for name in self.find_secret_names(child)}

    def _get_value_mask(self, node: YamlNode | None) -> str | None:
        if node is None or not self.find_secret_names(node):
            return None
        return node.inner_span.text if isinstance(node, YamlScalar) else SECRET_MASK

    def _init_variable_masks(self) -> None:
        plan = self._plan
        scoped_specs: list[tuple[str, str, VariableSpec]] = [
            ("vars", name, spec) for name, spec in plan.settings.vars.items()
        ]
        for transform in find_declaring_transforms(plan.graph.nodes):  # A composition's file has no `${NAME}`.
            scoped_specs += ((spec.scope, spec.name, spec) for spec in transform.config.declares)
        value_node_by_variable = {
            (scope, name): spec.default
            for scope, name, spec in scoped_specs
            if not _is_overridden(spec, plan.variables.get(scope, {}).get(name))
        }
        value_node_by_variable["pipeline", "name"] = plan.settings.name.scalar
        for call in iter_calls(plan.graph):
            value_node_by_variable |= {
                (f"config:{call.qualified_name}", name): value for name, value in call.node.config.items()
            }
        self.variable_masks = {
            key: mask for key, node in value_node_by_variable.items() if (mask := self._get_value_mask(node))
        }
        for node in (stage.checked_node.node for stage in plan.stages):
            if isinstance(node, SourceNode):
                if any(self.find_secret_names(node.config.yaml.get(key)) for key in FILE_SELECTOR_KEYS):
                    self.variable_masks |= dict.fromkeys((("source", "file"), ("source", "path")), SECRET_MASK)
                if self.find_secret_names(node.name.scalar):
                    self.variable_masks["source", "name"] = SECRET_MASK

    def _track_stage(self, stage: PlanStage) -> None:
        checked_node, node = stage.checked_node, stage.checked_node.node
        masks_by_input = [self.get_output_masks(port) if port else {} for port in stage.inputs]
        input_masks = self._input_masks[stage.name] = _merge_masks(
            masks_by_input, [edge.schema.columns for edge in checked_node.inputs]
        )
        symbol_masks = {
            column.symbol: masks[column.name]
            for masks, edge in zip(masks_by_input, checked_node.inputs, strict=True)
            for column in edge.schema
            if column.name in masks
        }
        tracker = _ProgramMaskTracker(self, f"config:{stage.name.rpartition('.')[0]}", symbol_masks)
        is_combine = isinstance(node, CombineNode)
        correlation_key_masks = {
            name: mask for name, mask in input_masks.items() if name.startswith(CORRELATION_KEY_PREFIX)
        }
        masks = dict(
            correlation_key_masks if isinstance(node, CombineNode) and node.config.match != "collect" else input_masks
        )
        for program in checked_node.programs.values():
            tracker.track_program(program, masks)
        if isinstance(node, SourceNode):
            columns = get_endpoint(checked_node).schema.column_declarations
            masks |= {str(column.name): SECRET_MASK for column in columns if self.find_secret_names(column.default)}
            masks |= {
                CORRELATION_KEY_PREFIX + name: SECRET_MASK for name in node.config.correlation_key if name in masks
            }
        elif isinstance(node, ReshapeNode):
            for name, code_scalar in _iter_assignments(node):
                expression = checked_node.programs[code_scalar].expression
                if expression and self.get_span_mask(expression.span):
                    masks[name] = SECRET_MASK
        elif isinstance(node, EnvelopeNode):
            for section, code_by_field in (*node.config.header.items(), *node.config.footer.items()):
                for name, code_scalar in code_by_field.items():
                    expression = checked_node.programs[code_scalar].expression
                    if expression and self.get_span_mask(expression.span):
                        self.variable_masks[f"doc:{section}", name] = SECRET_MASK
        elif isinstance(node, SinkNode):
            input_name_by_output = map_output_to_input_columns(node.config, checked_node.input)
            masks = {
                name: input_masks[input_name]
                for name, input_name in input_name_by_output.items()
                if input_name in input_masks
            }
        for edge in checked_node.outputs.values() if is_combine else ():
            masks |= {
                column.name: SECRET_MASK
                for column in edge.schema
                if not symbol_masks.keys().isdisjoint(checked_node.lineage.get(column.symbol, ()))
            }
        for port in checked_node.outputs or (MAIN_PORT,):
            self._output_masks[Port(stage.name, port)] = masks


class _ProgramMaskTracker:
    """Propagates masks through the CXL of one stage, and records them in `flow`."""

    def __init__(self, flow: SecretFlow, config_scope: str, symbol_masks: Mapping[Symbol, str]) -> None:
        self._flow = flow
        self._config_scope = config_scope
        self._symbol_masks = symbol_masks
        self._local_masks: dict[tree.LocalBinding, str] = {}
        self._variable_reads: tuple[tree.VariableRead, ...] = ()

    def track_program(self, program: CxlProgram, column_masks: dict[str, str]) -> None:
        """Update `column_masks` with the program's emits."""
        self._variable_reads, masked_local_count = program.variable_reads, -1
        # A `let` in `emit each` can carry a secret to an earlier statement of the next iteration.
        while masked_local_count < (masked_local_count := len(self._local_masks)):
            self._track_statements(program.statements, column_masks, is_conditional=False)

    def _track_statements(
        self, statements: Iterable[tree.Statement], column_masks: dict[str, str], *, is_conditional: bool
    ) -> None:
        flow = self._flow
        for statement in statements:
            operands = (
                [statement.value] if isinstance(statement, tree.EmitVariableStatement) else tree.get_children(statement)
            )
            mask = next(
                iter([mask for operand in operands if operand and (mask := self._track_expression(operand))]), None
            )
            if isinstance(statement, tree.DistinctStatement) and statement.key is None and self._symbol_masks:
                mask = SECRET_MASK
            if mask:
                flow._span_masks[statement.span] = mask
                flow._secret_statement_spans.add(statement.span)
            match statement:
                case tree.LetStatement() if mask:
                    self._local_masks[statement.local] = mask
                    if statement.loop_carried_local:
                        self._local_masks[statement.loop_carried_local] = SECRET_MASK
                case tree.EmitStatement(column=column) if mask:
                    column_masks[column.name] = SECRET_MASK if is_conditional else mask
                case tree.EmitStatement(column=column) if not is_conditional:
                    column_masks.pop(column.name, None)
                case tree.EmitVariableStatement(target=target) if mask:
                    flow.variable_masks[target.scope, target.name] = SECRET_MASK
                case tree.EmitEachStatement():
                    if mask:
                        self._local_masks[statement.local] = SECRET_MASK
                    self._track_statements(statement.body, column_masks, is_conditional=True)

    def _track_expression(self, expression: tree.Expression) -> str | None:
        flow = self._flow
        has_substituted_secret = bool(flow.environment.find_secret_names(expression.span))
        match expression:
            case tree.CxlLiteral():
                is_string = isinstance(expression.value, str) and expression.span.text.startswith(('"', "'"))
                mask = (
                    (expression.span.text[1:-1] if is_string else expression.span.text)
                    if has_substituted_secret
                    else None
                )
            case tree.ColumnRead():
                mask = self._symbol_masks.get(expression.column.symbol)
            case tree.LocalRead():
                mask = self._local_masks.get(expression.local)
            case tree.VariableRead():
                scope = self._config_scope if expression.scope == "config" else expression.scope
                mask = flow.variable_masks.get((scope, expression.name))
            case tree.DocumentFieldRead():
                mask = flow.variable_masks.get((f"doc:{expression.section}", expression.field))
            case _:
                mask = SECRET_MASK if self._track_operands(expression) or has_substituted_secret else None
        if mask:
            flow._span_masks[expression.span] = mask
        return mask

    def _track_operands(self, expression: tree.Expression) -> bool:
        """Visit all operands of `expression`, binding its locals first. Returns whether any is secret."""
        match expression:
            case tree.MethodCall(arguments=(tree.Closure(parameter=local) as closure,)):
                return self._track_operands_and_bindings([local], [expression.receiver], [closure])
            case tree.Comprehension():
                return self._track_operands_and_bindings(
                    [expression.loop_variable], [expression.iterable], [expression.item, expression.condition]
                )
            case tree.ModuleCall():
                # Calls share bodies, so a body is not visited. Its variable reads have the span of the call.
                reads = [read for read in self._variable_reads if expression.span.contains_span(read.span)]
                is_secret = self._track_operands_and_bindings([], [*expression.arguments, *reads], [])
                self._flow._has_secret_module_call |= is_secret
                return is_secret
        return self._track_operands_and_bindings([], tree.get_children(expression), [])

    def _track_operands_and_bindings(
        self,
        bindings: Iterable[tree.LocalBinding],
        outer_expressions: Iterable[tree.Expression | None],
        scoped_expressions: Iterable[tree.Expression | None],
    ) -> bool:
        is_secret = any([self._track_expression(source) for source in outer_expressions if source])  # noqa: C419 (visits all)
        if is_secret:
            self._local_masks |= dict.fromkeys(bindings, SECRET_MASK)
        scoped_masks = [self._track_expression(expression) for expression in scoped_expressions if expression]
        return is_secret or any(scoped_masks)


def _merge_masks(masks_by_input: list[MaskByColumn], column_names_by_input: list[Iterable[str]]) -> MaskByColumn:
    """A column that the inputs give different masks, or that only some of them mask, gets `SECRET_MASK`."""
    merged_masks: dict[str, str] = {}
    for name in {name for masks in masks_by_input for name in masks}:
        distinct_masks = {
            masks.get(name)
            for masks, column_names in zip(masks_by_input, column_names_by_input, strict=True)
            if name in column_names
        }
        merged_masks[name] = (distinct_masks.pop() if len(distinct_masks) == 1 else None) or SECRET_MASK
    return merged_masks


def _iter_assignments(node: ReshapeNode) -> Iterator[tuple[str, YamlScalar]]:
    for rule in node.config.rules:
        yield from rule.mutate.set.items() if rule.mutate else ()
        yield from rule.synthesize.overrides.items() if rule.synthesize else ()


def _is_overridden(spec: VariableSpec, value: object) -> bool:
    try:
        return bool(spec.parsed_default != value)
    except ValueError, KeyError:
        return False  # The checker has reported the invalid default.
