"""The task for `clinker.fetchSample`: requests the pages of a REST source until it has enough rows for a preview."""

from base64 import b64encode
from pathlib import Path

from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.endpoints.endpoint import get_endpoint
from clinker_engine.pipeline.endpoints.rest_samples import get_sample_key, iter_rest_sources
from clinker_engine.pipeline.endpoints.rules import UNSUPPORTED_REST_FORMAT
from clinker_engine.pipeline.endpoints.source import SourceNode, format_source_label
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.formats.reading.byte_sources import MemoryByteSource
from clinker_engine.runtime.formats.reading.data_file import DataFile
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.formats.registry import get_codec
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.network.rest_reader import RestReader
from clinker_lsp.features.preview.results import FetchedRestSample
from clinker_lsp.worker.context import TaskContext


def fetch_sample(context: TaskContext, sample_key: str) -> FetchedRestSample:
    """The pages before an error are kept, so that the user can correct the source's options against them."""
    sample = FetchedRestSample(encoded_pages=[], row_count=0, is_complete=False, error_message="")
    try:
        _read_pages(context, _find_valid_source(context, sample_key), sample)
    except RunError as error:
        sample["error_message"] = context.workspace.environment.redact(str(error))
    return sample


def _find_valid_source(context: TaskContext, sample_key: str) -> CheckedNode:
    """Raises `RunError`. The key identifies the transport whose host the user has confirmed.

    Other keys may have errors, so that a missing schema can be written from the sample.
    """
    analysis = context.analyze_file()
    for checked_node, transport in iter_rest_sources(analysis.graph) if analysis.graph else ():
        if get_sample_key(transport) == sample_key:
            span = transport.yaml.span
            for error in (diagnostic for diagnostic in analysis.diagnostics if diagnostic.is_error):
                if error.rule is UNSUPPORTED_REST_FORMAT or (
                    error.span.file is span.file and span.contains_offset(error.span.start)
                ):
                    raise RunError(error.message)
            return checked_node
    raise RunError("The source's `transport` has changed. Fetch the sample again.")


def _read_pages(context: TaskContext, checked_node: CheckedNode, sample: FetchedRestSample) -> None:
    node = checked_node.node
    assert isinstance(node, SourceNode)
    codec, source_label = get_codec(node.config.type), format_source_label(node.name)
    columns = get_endpoint(checked_node).schema.runtime_columns
    reader = RestReader(
        SourceDeclaration(node.config, columns, codec.conversion_rules),
        RunLog(),
        on_page=lambda body: sample["encoded_pages"].append(b64encode(body).decode()),
    )
    with DataFile(Path(source_label), source_label, byte_source=MemoryByteSource(b"")) as file:
        for block in reader.read(file):
            sample["row_count"] = min(sample["row_count"] + block.row_count, context.preview_row_count)
            if sample["row_count"] == context.preview_row_count:
                return
            percentage = 100 * sample["row_count"] // context.preview_row_count
            context.report_progress({"rows": sample["row_count"], "percentage": percentage})
    sample["is_complete"] = True
