"""The external inputs of a CXL check: columns, variables, modules and context."""

from collections.abc import Callable, Mapping
from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

from clinker_engine.base.diagnostics import Rule
from clinker_engine.base.symbols import Symbol
from clinker_engine.cxl.schema import NO_COLUMNS, Schema
from clinker_engine.cxl.types import Type

if TYPE_CHECKING:  # The types are mutually recursive: a module has a program, which has an environment.
    from clinker_engine.cxl.program import CxlModule


class CxlContext(Enum):
    """Where the CXL is used, which determines what it may contain. Each value describes the context in messages."""

    TRANSFORM = "a transform"
    WINDOWED_TRANSFORM = "a windowed transform"
    AGGREGATE = "an aggregate"
    CONDITION = "this setting"  # A route's or a log's condition, a validation, or a part of a reshape rule.
    COMBINE_WHERE = "a combine's `where`"
    COMBINE_BODY = "a combine"
    CULL_RULE = "a cull rule"
    ENVELOPE_HEADER = "an envelope's header"
    ENVELOPE_FOOTER = "an envelope's footer"
    LABEL_SELECTOR = "a selector"  # The labels are the schema.
    MODULE = "a module"

    __hash__ = object.__hash__


class DeclaredVariable(NamedTuple):
    type: Type
    symbol: Symbol


class DocumentSchema(NamedTuple):
    """The `$doc` sections of one source, each with its fields, or with None if any field is allowed.

    Reading another section or field is reported under `unknown_name_rule`. A source without `$doc` has no sections.
    """

    source_name: str
    sections: Mapping[str, Mapping[str, Type] | None]
    unknown_name_rule: Rule


type VariablesByScope = Mapping[str, Mapping[str, DeclaredVariable]]

type FindModule = Callable[[str], CxlModule | str]
"""Returns the checked module for an id such as `shared.dates`, or an error message."""


def reject_import(module_id: str) -> str:
    return f"The module `{module_id}` cannot be imported here."


class TypeEnvironment(NamedTuple):
    file: str
    node_name: str
    """With `file`, the owner of the symbols of emitted columns."""
    context: CxlContext = CxlContext.TRANSFORM
    schema: Schema = NO_COLUMNS
    schema_by_qualifier: Mapping[str, Schema] = frozendict()
    """A combine's columns by qualifier, in place of `schema`."""
    group_keys: tuple[str, ...] = ()
    """The columns that an aggregate or a cull rule may read outside an aggregate function."""
    variables: VariablesByScope = frozendict()
    """By scope (`vars`, `pipeline`, `source`, `record`, `config`), then by name. Built-in members are not listed."""
    source_variables_by_input: VariablesByScope = frozendict()
    """What `$source.INPUT.KEY` reads: by input, then by key."""
    incomplete_scopes: frozenset[str] = frozenset()
    """Scopes whose declarations have an error. Unknown names in them are not reported."""
    document_schemas: tuple[DocumentSchema, ...] = ()
    """One for each source that feeds this node and has a known `$doc`. If empty, `$doc` is not checked."""
    find_module: FindModule = reject_import
