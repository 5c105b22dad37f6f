"""The columns available at one point of a pipeline."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from clinker_engine.base.symbols import Symbol, SymbolKind
from clinker_engine.cxl.types import ANY, Type


class Column(NamedTuple):
    name: str
    type: Type
    symbol: Symbol
    """Identifies the schema entry or `emit` that made this column."""
    multiple: bool = False
    undeclared_port_depth: int = 0
    """The number of enclosing composition ports that pass this column through undeclared, and so hide it."""


class Schema:
    """An immutable, ordered set of columns.

    `is_incomplete` means that an earlier error may have hidden columns, so unknown names are not reported.
    """

    __slots__ = ("columns", "is_incomplete")

    def __init__(self, columns: Iterable[Column] = (), *, is_incomplete: bool = False) -> None:
        self.columns = {column.name: column for column in columns}
        self.is_incomplete = is_incomplete

    def with_columns(self, columns: Iterable[Column], *, is_incomplete: bool = False) -> Schema:
        """Return a copy with `columns` added: an existing name keeps its position, and a new one is appended."""
        result = Schema(columns, is_incomplete=self.is_incomplete or is_incomplete)
        result.columns = self.columns | result.columns
        return result

    def get(self, name: str) -> Column | None:
        return self.columns.get(name)

    def __contains__(self, name: object) -> bool:
        return name in self.columns

    def __iter__(self) -> Iterator[Column]:
        return iter(self.columns.values())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schema) and self.is_incomplete == other.is_incomplete and list(self) == list(other)

    def __repr__(self) -> str:
        return f"Schema({', '.join(f'{column.name}: {column.type}' for column in self)})"


NO_COLUMNS = Schema()
UNKNOWN_SCHEMA = Schema(is_incomplete=True)


def create_untyped_schema(column_names: Iterable[str], file: str = "") -> Schema:
    """For CXL that runs on values from outside a pipeline, whose types are known only at run time."""
    return Schema(Column(name, ANY, Symbol(SymbolKind.COLUMN, name, file)) for name in column_names)
