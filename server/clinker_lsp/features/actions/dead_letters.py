"""The actions that add a dead-letter queue to a pipeline."""

from collections.abc import Iterator

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.span import Edit
from clinker_engine.base.yaml.edits import YamlValue, add_entries, set_nested_key
from clinker_engine.base.yaml.tree import YamlMapping
from clinker_engine.pipeline.file import PipelineFile
from clinker_engine.pipeline.rules import NO_DEAD_LETTER_FILE
from clinker_lsp.features.actions.action import ActionContext, ActionKind, CodeActionProposal, create_edit_action
from clinker_lsp.features.actions.nodes import get_sink_directory_prefix

_TOP_LEVEL_KEYS_OFFERING_QUEUE = ("pipeline", "error_handling")


def offer_dead_letter_file_fix(context: ActionContext, diagnostic: Diagnostic) -> Iterator[CodeActionProposal]:
    if diagnostic.rule is NO_DEAD_LETTER_FILE:
        yield from offer_dead_letter_queue(context)


def offer_dead_letter_queue(context: ActionContext) -> Iterator[CodeActionProposal]:
    record, root = context.analysis.value, context.root_mapping
    if not (isinstance(record, PipelineFile) and root and context.top_level_key in _TOP_LEVEL_KEYS_OFFERING_QUEUE):
        return
    if not (record.error_handling.dlq and record.error_handling.dlq.path):
        path = f"{get_sink_directory_prefix(record.nodes)}{context.analysis.file.path.stem}_dead_letters.csv"
        yield create_edit_action(
            "Add a dead-letter queue", ActionKind.REWRITE, lambda: _build_dead_letter_edits(root, path)
        )


def _build_dead_letter_edits(root: YamlMapping, path: str) -> list[Edit]:
    required_entries: dict[str, YamlValue] = {"strategy": "continue", "dlq": {"path": path}}
    error_handling = root.get("error_handling")
    if not isinstance(error_handling, YamlMapping):
        return [set_nested_key(root, ["error_handling"], required_entries)]
    edits = [set_nested_key(error_handling, ["dlq", "path"], path)] if "dlq" in error_handling.entries else []
    if "strategy" in error_handling.entries and error_handling.get_text("strategy") != "continue":
        edits.append(set_nested_key(error_handling, ["strategy"], "continue"))
    missing_entries = {name: value for name, value in required_entries.items() if name not in error_handling.entries}
    return [*edits, add_entries(error_handling, missing_entries)] if missing_entries else edits
