"""The result of name resolution, which definition, references, rename, highlights and lineage use."""

from enum import Enum
from typing import NamedTuple

from clinker_engine.base.span import Span


class SymbolKind(Enum):
    NODE = "node"
    PORT = "port"  # A route's branch, a cull's second output, or a composition's input or output.
    COLUMN = "column"
    QUALIFIER = "qualifier"
    LOCAL = "local"  # A `let`, a loop name or a parameter.
    VARIABLE = "variable"
    COMPOSITION_SETTING = "setting"
    MODULE = "module"
    MODULE_MEMBER = "member"  # A function or a constant.
    FILE = "file"

    __hash__ = object.__hash__  # `Enum` hashes in Python code, which is slow.


class Symbol(NamedTuple):
    """A named entity. It has no position, so it stays equal across edits and cached results stay valid.

    `file` is the path of the defining file. `owner` distinguishes equal names in that file: the node that creates a
    column or has a port, a variable's scope (`vars`, `pipeline`, `source`, `record`), or a local's binding.
    """

    kind: SymbolKind
    name: str
    file: str
    owner: str = ""


class Role(Enum):
    DEFINITION = "definition"
    READ = "read"
    WRITE = "write"  # Gives a new value to something defined elsewhere, as an override does.

    __hash__ = object.__hash__  # `Enum` hashes in Python code, which is slow.


class Occurrence(NamedTuple):
    span: Span
    symbol: Symbol
    role: Role = Role.READ
