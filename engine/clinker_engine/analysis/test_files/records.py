"""The keys of a test file. Users keep these files, so a later release must still read every key."""

from collections.abc import Iterator
from datetime import UTC, datetime

from clinker_engine.analysis.test_files.rules import INCOMPLETE_TEST
from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.shapes import (
    BOOLEAN,
    TEXT,
    AnyValue,
    CodeShape,
    IntegerShape,
    ListOf,
    MapOf,
    ParsedScalarShape,
    Record,
    ReferenceKind,
    Struct,
    TextShape,
    key,
    optional,
)

_NODE_NAME_SHAPE = TextShape(ReferenceKind.NODE)
_FILE_PATH_SHAPE = TextShape(ReferenceKind.FILE)
_ROWS_SHAPE = ListOf(AnyValue())


def parse_datetime(text: str) -> datetime | None:
    """ISO 8601. An offset is converted to UTC."""
    try:
        value = datetime.fromisoformat(text)
        return value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
    except ValueError, OverflowError:
        return None


class TestInput(Record):
    """The rows that replace a node's output. Give exactly one of `rows`, `file` and `text`."""

    rows = key(
        _ROWS_SHAPE, "The rows. An omitted column is null if it is nullable, else its type's zero.", default=None
    )
    file = key(
        _FILE_PATH_SHAPE,
        "For a source: a file to read with its format and options, relative to this file.",
        default=None,
    )
    text = key(TEXT, "For a source: the content of such a file.", default=None)

    def check(self) -> Iterator[Diagnostic]:
        if sum(value is not None for value in (self.rows, self.file, self.text)) != 1:
            yield INCOMPLETE_TEST.create_diagnostic(
                self.diagnostic_span, "Give exactly one of `rows`, `file` and `text`."
            )


class TestExpectation(Record):
    """What a node must produce."""

    rows = key(_ROWS_SHAPE, "All of the node's rows. Only the columns that a row names are compared.", default=None)
    ordered = key(BOOLEAN, "Whether `rows` must be in this order.", default=False)
    count = key(IntegerShape(), "The number of rows.", default=None)
    conditions = optional(
        ListOf(CodeShape("CXL"), allows_scalar=True), "CXL conditions that every row must meet.", name="assert"
    )

    def check(self) -> Iterator[Diagnostic]:
        if self.rows is None and self.count is None and not self.conditions:
            yield INCOMPLETE_TEST.create_diagnostic(self.diagnostic_span, "Give `rows`, `count` or `assert`.")


class TestDeadLetter(Record):
    """One expected dead letter."""

    node = key(_NODE_NAME_SHAPE, "The node at which the row fails.")
    row = key(AnyValue(), "Any of the row's columns, as that node received them.", default=None)


class TestDefinition(Record):
    """One test: the rows that some nodes produce, and what other nodes must then produce."""

    name = key(TEXT, "The name that reports show, and that `-k` selects by.")
    channel = key(TEXT, "The channel to apply: a catalog id, or a path relative to this file.", default=None)
    vars = optional(MapOf(AnyValue(), TextShape(ReferenceKind.VARIABLE)), "Values for the target's variables.")
    env = optional(MapOf(TEXT), "Values for `${NAME}` in the target. They are not treated as secrets.")
    config = optional(MapOf(AnyValue(), TextShape(ReferenceKind.SETTING)), "For a composition: its settings.")
    now = key(
        ParsedScalarShape("a date and time such as `2026-01-31T08:30:00`", parse_datetime, datetime.min),
        "The value of `now` and of the run's start time.",
        default=None,
    )
    given = optional(
        MapOf(Struct(TestInput), _NODE_NAME_SHAPE), "The rows of each source, node or `route.branch` to replace."
    )
    responses = optional(MapOf(_ROWS_SHAPE), "For a job: the model's responses to each `infer` step, in event order.")
    expect = optional(
        MapOf(Struct(TestExpectation), _NODE_NAME_SHAPE), "What each node, `route.branch` or sink must produce."
    )
    dead_letters = key(
        ListOf(Struct(TestDeadLetter)), "All dead letters. Without this key, any fails the test.", default=None
    )
    error = key(TEXT, "The run must stop, with a message that contains this text.", default=None)

    def check(self) -> Iterator[Diagnostic]:
        if not self.expect and self.dead_letters is None and self.error is None:
            message = "This test has no expectation. Add `expect`, `dead_letters` or `error`."
            yield INCOMPLETE_TEST.create_diagnostic(self.name.span, message)


class TestFile(Record):
    """Tests of one pipeline, composition or action job."""

    target = key(_FILE_PATH_SHAPE, "The file under test, relative to this file.")
    tests = key(ListOf(Struct(TestDefinition)), "The tests.")


TEST_FILE_SHAPE = Struct(TestFile)
