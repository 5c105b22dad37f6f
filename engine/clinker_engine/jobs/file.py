"""The keys of a job file."""

from clinker_engine.jobs.actions import documents, enrichment, parsing, restructuring, validation
from clinker_engine.jobs.actions.base import JobAction, UnsupportedAction
from clinker_engine.jobs.actions.infer import InferAction
from clinker_engine.jobs.connectors import INPUT_SHAPE, OUTPUT_SHAPE
from clinker_engine.jobs.records import JobRecord, JobRecordShape, StepShape
from clinker_engine.jobs.value_shapes import ANY_VALUE_SHAPE
from clinker_engine.shapes import TEXT, ListOf, MapOf, key, optional

ACTION_SHAPE = StepShape[JobAction](
    "action",
    {
        "abort": validation.AbortAction,
        "add": enrichment.AddAction,
        "assert": validation.AssertAction,
        "chunk": documents.ChunkAction,
        "cluster": documents.ClusterAction,
        "convert": restructuring.ConvertAction,
        "copy": restructuring.CopyAction,
        "csv": parsing.CsvAction,
        "csv-stringify": enrichment.CsvStringifyAction,
        "docx-to-text": documents.DocxToTextAction,
        "enrich": enrichment.EnrichAction,
        "expand-events": parsing.ExpandEventsAction,
        "extract": parsing.ExtractAction,
        "filter": validation.FilterAction,
        "flatten": restructuring.FlattenAction,
        "infer": InferAction,
        "json": parsing.JsonAction,
        "key-value": parsing.KeyValueAction,
        "message": validation.MessageAction,
        "pdf-text": documents.PdfTextAction,
        "remove": restructuring.RemoveAction,
        "rename": restructuring.RenameAction,
        "script": enrichment.ScriptAction,
        "time": enrichment.TimeAction,
        "tokenize": documents.TokenizeAction,
        "xml": parsing.XmlAction,
        **dict.fromkeys(("expand", "stream", "transaction", "raw", "exec", "output"), UnsupportedAction),
    },
    UnsupportedAction,
)


class JobFile(JobRecord):
    """An action job: one input, a chain of actions and one output. Each of them is optional."""

    name = key(TEXT, "The job's name. By default, the file name without its extension.", default=None)
    description = key(TEXT, "A note for the reader.", default=None)
    context = optional(MapOf(ANY_VALUE_SHAPE), "Values for `{{key}}` placeholders. `--set key=value` overrides them.")
    input = key(INPUT_SHAPE, "Where events come from. `--input FILE` replaces it.", default=None)
    actions = optional(ListOf(ACTION_SHAPE), "The actions to apply to each event, in order.")
    output = key(OUTPUT_SHAPE, "Where events go. By default, they are printed.", default=None)


JOB_FILE_SHAPE = JobRecordShape(JobFile)
