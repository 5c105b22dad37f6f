"""The result of analyzing one file."""

from collections.abc import Callable, Iterable
from functools import cached_property

from clinker_engine.analysis.file_kinds import FileKind
from clinker_engine.base.cancellation import iter_cancellable
from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.source import SourceFile
from clinker_engine.base.symbols import Occurrence
from clinker_engine.base.workspace import FileVersions
from clinker_engine.base.yaml.document import YamlDocument
from clinker_engine.cxl.program import CxlProgram
from clinker_engine.pipeline.graph import NodeGraph
from clinker_engine.pipeline.overlays.selection import OverlaySelection
from clinker_engine.pipeline.plan import ExecutionPlan
from clinker_engine.shapes import Record, Shape
lazy from clinker_engine.analysis.test_files.model import CheckedTestFile
lazy from clinker_engine.cxl.modules import CxlModule
lazy from clinker_engine.jobs.job import CheckedJob

__all__ = ["NO_OVERLAY_SELECTION", "Analysis", "OverlaySelection"]


type FileContent = Record | CxlModule | CheckedJob | CheckedTestFile
"""A YAML or TOML file is parsed to the `Record` of its kind, such as `PipelineFile`."""

NO_OVERLAY_SELECTION = OverlaySelection()


class Analysis:
    """Its spans are valid until one of its `file_dependencies` changes. Call `analyze` instead of retaining it."""

    def __init__(self, kind: FileKind, file: SourceFile) -> None:
        self.kind = kind
        self.file = file
        self.diagnostics: list[Diagnostic] = []  # Includes those of the files that it uses.
        self.file_dependencies: FileVersions = {}
        self.document: YamlDocument | None = None
        self.shape: Shape[object] | None = None  # Of the whole document.
        self.value: FileContent | None = None
        self.graph: NodeGraph | None = None  # A pipeline's, a composition's, or that of the pipeline under a channel.
        self.overlay_group_condition: CxlProgram | None = None  # A group's `match`, the only CXL outside a node.
        self.find_occurrences: Callable[[], Iterable[Occurrence]] = tuple
        self.make_plan: Callable[[], ExecutionPlan] | None = None

    @property
    def is_valid(self) -> bool:
        return not any(diagnostic.is_error for diagnostic in self.diagnostics)

    @cached_property
    def occurrences(self) -> list[Occurrence]:
        """Every resolved definition and reference. Some may be in the files that this file uses."""
        return list(dict.fromkeys(iter_cancellable(self.find_occurrences())))

    @cached_property
    def plan(self) -> ExecutionPlan | None:
        """A pipeline's plan. Unless `is_valid`, it has only the stages that no error affects."""
        return self.make_plan() if self.make_plan else None

    @cached_property
    def has_legacy_sink_type(self) -> bool:
        """Whether the file has a `type: output` node, the spelling of Clinker's lessons."""
        return self.graph is not None and any(node.type == "output" for node in self.graph.nodes)

    def read_yaml[T](self, document: YamlDocument, shape: Shape[T]) -> T:
        self.document, self.shape = document, shape
        value = shape.read_document(document, self.diagnostics)
        self.value = value if isinstance(value, Record) else None
        return value
