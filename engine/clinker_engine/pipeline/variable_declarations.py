"""Collects the variable declarations of a graph, before any node is checked."""

from collections.abc import Iterable, Sequence

from clinker_engine.base.diagnostics import Diagnostic, Note, find_closest_name
from clinker_engine.base.yaml.tree import YamlMapping
from clinker_engine.pipeline import rules
from clinker_engine.pipeline.checked_node import GraphScope
from clinker_engine.pipeline.node import NodeRecord
from clinker_engine.pipeline.nodes.transform import TransformNode
from clinker_engine.pipeline.variables import VARIABLE_SCOPES, ScopedVariableDeclaration


def find_declaring_transforms(nodes: Iterable[NodeRecord]) -> list[TransformNode]:
    return [node for node in nodes if node.declares_variables and isinstance(node, TransformNode)]


def add_variable_declarations(
    scope: GraphScope, nodes: Sequence[NodeRecord], diagnostics: list[Diagnostic]
) -> GraphScope:
    """Return `scope` extended with the scoped variables that `nodes` declare."""
    variables_by_scope = {name: dict(variable_by_name) for name, variable_by_name in scope.variables.items()}
    incomplete_scopes, init_variables = set(scope.incomplete_variable_scopes), set(scope.preinitialized_variables)
    if any(map(_has_unparsed_declarations, [node for node in nodes if node.has_errors])):
        incomplete_scopes.update(VARIABLE_SCOPES)
    first_declaration_by_key: dict[tuple[str, str], ScopedVariableDeclaration] = {}
    for node in find_declaring_transforms(nodes):
        if node.config.has_errors:
            incomplete_scopes.update(VARIABLE_SCOPES)
        for declaration in (
            declaration for declaration in node.config.declares if declaration.name and declaration.scope
        ):
            scope_name, name = variable_key = str(declaration.scope), str(declaration.name)
            if (first_declaration := first_declaration_by_key.setdefault(variable_key, declaration)) is not declaration:
                note = Note(first_declaration.name.span, "First declared here.")
                message = f"`${scope_name}.{name}` is already declared."
                diagnostics.append(
                    rules.DUPLICATE_VARIABLE_DECLARATION.create_diagnostic(
                        declaration.name.span, message, notes=(note,)
                    )
                )
                continue
            variables_by_scope.setdefault(scope_name, {})[name] = declaration.to_variable(scope.file, scope_name, name)
            if node.config.phase == "init" or node.config.has_errors:
                init_variables.add(variable_key)
    return scope._replace(
        variables=variables_by_scope,
        incomplete_variable_scopes=frozenset(incomplete_scopes),
        preinitialized_variables=frozenset(init_variables),
    )


def _has_unparsed_declarations(node: NodeRecord) -> bool:
    """Whether `node` has a `declares` that a wrong spelling, indentation or node `type` kept from being parsed."""
    config = node.yaml.get("config")
    keys = [*node.yaml.entries, *(config.entries if isinstance(config, YamlMapping) else ())]
    is_parsed = type(node) is TransformNode and node.config.has_valid_value("declares")
    return not is_parsed and ("declares" in keys or find_closest_name("declares", keys) is not None)
