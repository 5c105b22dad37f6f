"""A checked test file, as the runner and the editor use it. Values are Python values of their column's type."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from clinker_engine.analysis.file_kinds import FileKind
from clinker_engine.analysis.test_files.records import TestDeadLetter, TestDefinition, TestExpectation, TestInput
from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.workspace import Workspace
from clinker_engine.base.yaml.tree import YamlNode
from clinker_engine.cxl.program import CxlProgram
from clinker_engine.cxl.schema import Schema
from clinker_engine.pipeline.edge import Port
from clinker_engine.pipeline.plan import ExecutionPlan
from clinker_engine.shapes import SpannedString

if TYPE_CHECKING:
    from clinker_engine.analysis.result import Analysis

type Row = Mapping[str, object]


class GivenInput(NamedTuple):
    """Exactly one of `rows`, `path` and `text` is set."""

    record: TestInput
    schema: Schema
    rows: list[Row] | None
    """For a pipeline or a composition, each row has every column."""
    path: Path | None = None
    text: str | None = None


class Expectation(NamedTuple):
    name: SpannedString
    port: Port
    """The output port of a plan stage."""
    schema: Schema
    record: TestExpectation
    rows: list[Row] | None
    assertions: Sequence[CxlProgram] = ()


class ExpectedDeadLetter(NamedTuple):
    record: TestDeadLetter
    stage_name: str
    row: Row
    schema: Schema


@dataclass
class CheckedTest:
    record: TestDefinition
    workspace: Workspace
    """It has the test's `env`."""
    shared_yaml_nodes: Collection[YamlNode] = ()
    """The nodes of the test file that an alias repeats. `--update` does not edit them."""
    target_analysis: Analysis | None = None
    """Under the test's channel and `env`."""
    plan: ExecutionPlan | None = None
    """Only the stages that the test needs, with its `vars` and `config`. None for a job or an invalid test."""
    input_by_port: dict[Port, GivenInput] = field(default_factory=dict)
    """By the port of a stage. For a job the key is `Port("input")`."""
    expectations: list[Expectation] = field(default_factory=list)
    dead_letters: list[ExpectedDeadLetter] | None = None
    schema_by_port_name: dict[str, Schema] = field(default_factory=dict)
    """The columns under each name that `given` and `expect` accept, for completion."""
    errors: list[Diagnostic] = field(default_factory=list)
    """Why the test cannot run. Some may be in the target."""

    @property
    def is_valid(self) -> bool:
        return not self.errors and not self.record.has_errors and self.target_analysis is not None

    @property
    def now(self) -> datetime | None:
        return self.record.now


class CheckedTestFile(NamedTuple):
    target_path: Path | None
    target_kind: FileKind | None
    tests: list[CheckedTest]
