"""The handler of each action. A handler's module is imported only if a job uses one of its actions."""

from collections.abc import Callable
from typing import Any

from clinker_engine.jobs.actions.base import JobAction
from clinker_engine.runtime.jobs.handler import ActionHandler
from clinker_engine.runtime.jobs.session import JobSession
lazy from clinker_engine.runtime.jobs.actions.chunking import ChunkHandler, TokenizeHandler
lazy from clinker_engine.runtime.jobs.actions.clustering import ClusterHandler
lazy from clinker_engine.runtime.jobs.actions.conversion import ConvertHandler
lazy from clinker_engine.runtime.jobs.actions.csv_parsing import CsvHandler
lazy from clinker_engine.runtime.jobs.actions.documents import DocxToTextHandler, PdfTextHandler
lazy from clinker_engine.runtime.jobs.actions.enrichment import (
    AddHandler,
    CsvStringifyHandler,
    EnrichHandler,
    TimeHandler,
)
lazy from clinker_engine.runtime.jobs.actions.extraction import ExtractHandler
lazy from clinker_engine.runtime.jobs.actions.inference import InferHandler
lazy from clinker_engine.runtime.jobs.actions.parsing import (
    ExpandEventsHandler,
    JsonHandler,
    KeyValueHandler,
    XmlHandler,
)
lazy from clinker_engine.runtime.jobs.actions.restructuring import (
    CopyHandler,
    FlattenHandler,
    RemoveHandler,
    RenameHandler,
)
lazy from clinker_engine.runtime.jobs.actions.scripting import ScriptHandler
lazy from clinker_engine.runtime.jobs.actions.validation import (
    AbortHandler,
    AssertHandler,
    FilterHandler,
    MessageHandler,
)

HANDLER_LOADER_BY_ACTION: dict[str, Callable[[], type[ActionHandler[Any]]]] = {
    "abort": lambda: AbortHandler,
    "add": lambda: AddHandler,
    "assert": lambda: AssertHandler,
    "chunk": lambda: ChunkHandler,
    "cluster": lambda: ClusterHandler,
    "convert": lambda: ConvertHandler,
    "copy": lambda: CopyHandler,
    "csv": lambda: CsvHandler,
    "csv-stringify": lambda: CsvStringifyHandler,
    "docx-to-text": lambda: DocxToTextHandler,
    "enrich": lambda: EnrichHandler,
    "expand-events": lambda: ExpandEventsHandler,
    "extract": lambda: ExtractHandler,
    "filter": lambda: FilterHandler,
    "flatten": lambda: FlattenHandler,
    "infer": lambda: InferHandler,
    "json": lambda: JsonHandler,
    "key-value": lambda: KeyValueHandler,
    "message": lambda: MessageHandler,
    "pdf-text": lambda: PdfTextHandler,
    "remove": lambda: RemoveHandler,
    "rename": lambda: RenameHandler,
    "script": lambda: ScriptHandler,
    "time": lambda: TimeHandler,
    "tokenize": lambda: TokenizeHandler,
    "xml": lambda: XmlHandler,
}
"""By the action's name in a job. The lambdas keep the lazy imports unresolved."""


def create_handler(action: JobAction, session: JobSession) -> ActionHandler[JobAction]:
    return HANDLER_LOADER_BY_ACTION[action.kind]()(action, session)
