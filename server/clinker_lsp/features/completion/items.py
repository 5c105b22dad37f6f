"""The request and result types of completion."""

import re
from enum import Enum
from typing import NamedTuple

from clinker_engine.analysis.result import Analysis
from clinker_engine.cxl.schema import Column
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_lsp.features.descriptions import format_column_origin
from clinker_lsp.state.project import Project

_SNIPPET_SYNTAX_PATTERN = re.compile(r"\\([$}\\])|\$\{\d+:((?:\\.|[^\\}])*)\}|\$\{\d+\|([^,|]*)[^}]*\}|\$\d+")


class SuggestionKind(Enum):
    """Each value is the name of an LSP `CompletionItemKind`."""

    COLUMN = "Field"
    LOCAL = "Variable"
    VARIABLE = "Constant"
    METHOD = "Method"
    FUNCTION = "Function"
    MODULE = "Module"
    KEYWORD = "Keyword"
    KEY = "Property"
    CHOICE = "EnumMember"
    VALUE = "Value"
    NODE = "Class"
    PORT = "Interface"
    SNIPPET = "Snippet"
    FILE = "File"
    DIRECTORY = "Folder"


class Suggestion(NamedTuple):
    """`doc` is Markdown. A `snippet` is inserted instead of the label, with its later lines indented relative to the
    first.
    """

    label: str
    kind: SuggestionKind
    detail: str = ""
    doc: str = ""
    snippet: str = ""

    @property
    def effective_snippet(self) -> str:
        return self.snippet or escape_snippet_text(self.label)


class SuggestionGroup(NamedTuple):
    """Ranked suggestions, each of which replaces the file's text from `start` to `end`."""

    start: int
    end: int
    suggestions: list[Suggestion]


class CompletionRequest(NamedTuple):
    project: Project
    analysis: Analysis
    offset: int
    checked_node: CheckedNode | None = None

    @property
    def line_prefix(self) -> str:
        file = self.analysis.file
        return file.text[self.offset - file.get_position(self.offset).column : self.offset]


def create_column_suggestion(column: Column) -> Suggestion:
    return Suggestion(column.name, SuggestionKind.COLUMN, str(column.type), format_column_origin(column.symbol))


def escape_snippet_text(text: str) -> str:
    """Escapes `text` for use inside a snippet."""
    return re.sub(r"[$}\\]", r"\\\g<0>", text)


def expand_snippet(snippet: str) -> str:
    """The text that `snippet` inserts if every placeholder keeps its default."""
    return _SNIPPET_SYNTAX_PATTERN.sub(lambda match: match[1] or match[3] or expand_snippet(match[2] or ""), snippet)
