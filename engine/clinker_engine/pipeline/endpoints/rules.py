"""Diagnostics about sources and sinks."""

from clinker_engine.base.diagnostics import Rule, Severity

UNKNOWN_CORRELATION_COLUMN = Rule(
    "E153",
    "A correlation key is not a column of its source",
    "`correlation_key` names columns of the same source's `schema`. Declare the column, or correct the name.",
)
UNKNOWN_WATERMARK_COLUMN = Rule(
    "E154",
    "A watermark is not a column of its source",
    "`watermark.column` names a column of the same source's `schema`. Declare the column, or correct the name.",
)
INVALID_WATERMARK_TYPE = Rule(
    "E155",
    "A watermark column is not a date or a datetime",
    "Time windows need the time of each event, so the watermark's column must be a `date` or a `date_time`.",
)
UNUSABLE_SCHEMA_FILE = Rule(
    "E157",
    "A schema file cannot be used",
    """The path in `schema: FILE` is relative to the directory of the file that contains it. The schema file has the
    same content as `schema:`: a list of columns, or a mapping with `discriminator` and `records`.""",
)
SOURCE_COLUMN_DECLARED_NUMERIC = Rule(
    "E158",
    "A source column is declared `numeric`",
    "In CXL, `numeric` means an int or a float. A source must declare `int`, `float` or `decimal`.",
)
UNSUPPORTED_GENERATED_SCHEMA = Rule(
    "E159",
    "A generated schema is used on a format that has none",
    "Only X12, EDIFACT, HL7 and SWIFT have generated columns. For any other format, list the columns.",
)
SEVERAL_FILE_SELECTORS = Rule(
    "E210",
    "A source selects its files in two ways",
    "A source has exactly one of `path`, `paths`, `glob` and `regex`. To read several files, list them in `paths`.",
)
NO_FILE_SELECTOR = Rule(
    "E211", "A source selects no files", "A source that reads files needs one of `path`, `paths`, `glob` and `regex`."
)
INVALID_GLOB = Rule(
    "E212",
    "A glob is not valid",
    """A glob supports `*`, `?`, `[a-z]`, `[!a-z]` and `**`. Each `[` needs a `]`, and `**` must be a whole path
    segment.""",
)
INVALID_FILE_REGEX = Rule(
    "E213",
    "A source's regular expression is not valid",
    "`regex` is searched for in each file's path. It uses Rust's syntax, which has no lookaround or backreferences.",
)
TAKE_FIRST_AND_LAST = Rule("E218", "A source has both `take_first` and `take_last`", "Remove one of them.")
REST_WITH_FILES = Rule(
    "E219", "A REST source also names files", "Its rows come from `url`. Remove `path`, `paths`, `glob` or `regex`."
)
UNSUPPORTED_REST_FORMAT = Rule(
    "E220", "A REST source is neither JSON nor XML", "Responses are read as `json` or as `xml`."
)
INVALID_JSON_POINTER = Rule(
    "E222",
    "A JSON pointer lacks its leading slash",
    "A pointer is empty, for the whole document, or has a slash before each key: `/meta/batch`.",
)
DUPLICATE_OUTPUT_PATH = Rule(
    "E322",
    "Two outputs write one file",
    "Each sink and each dead-letter path needs a file of its own, however its path is spelled.",
)
_UNSPLITTABLE_EXPLANATION = (
    "The file's trailer counts all of its contents, so its rows cannot be split across files. Remove `split`."
)
UNSPLITTABLE_RULE_BY_FORMAT = {
    "edifact": Rule("E323", "An EDIFACT sink is split", _UNSPLITTABLE_EXPLANATION),
    "x12": Rule("E338", "An X12 sink is split", _UNSPLITTABLE_EXPLANATION),
    "hl7": Rule("E339", "An HL7 sink is split", _UNSPLITTABLE_EXPLANATION),
    "swift": Rule("E342", "A SWIFT sink is split", _UNSPLITTABLE_EXPLANATION),
}
UNDECLARED_SECTION = Rule(
    "E341",
    "`$doc` reads a section or a field that is not declared",
    "On JSON, XML and multi-record sources, `$doc` contains only what `envelope.sections` declares.",
)
PER_FILE_PATH_WITH_DOCUMENT_DLQ = Rule(
    "E343",
    "Per-file outputs are combined with document dead letters",
    """`{source_file}` and `{source_path}` cannot be used while a source has `dlq_granularity: document`. Write one
    file, or dead-letter single rows.""",
)
DOCUMENT_DLQ_WITH_FAIL_FAST = Rule(
    "E344",
    "Document dead letters are combined with `fail_fast`",
    """`dlq_granularity: document` continues after a rejected file, but `fail_fast`, the default strategy, stops at
    the first error. Set `error_handling.strategy: continue`.""",
)
INVALID_OUTPUT_ENVELOPE = Rule(
    "E346",
    "A sink's envelope cannot be written",
    """`header_from_doc` and `footer_from_doc` must name sections that a source of this sink declares.
    `footer_record_count_field` needs a footer, and fixed-width sinks do not support it.""",
)
CANNOT_RECONSTRUCT_ENVELOPE = Rule(
    "E347",
    "`reconstruct_envelope` cannot be used in this pipeline",
    """The sink writes each document's header and footer into one file, so each row must still belong to its
    document. That excludes `split`, a per-file path, `dlq_granularity: document` and `correlation_key`. After a
    combine, an aggregate or a composition, add an `envelope` node before the sink.""",
)
UNKNOWN_ENVELOPE_LEVEL = Rule(
    "E348",
    "`$doc` reads a level or an element that the format lacks",
    """Besides its declared sections, X12 has `functional_group` and `transaction_set`, with elements from `e01` to
    `max_elements`. HL7 has `batch` and `transaction_set`, with fields from `f01` to `max_fields`.""",
)
DOCUMENT_ON_REST_SOURCE = Rule(
    "E349",
    "A REST source has no `$doc`",
    "Pages have no header or trailer, so neither `envelope` nor `$doc` applies. Read such values as columns.",
)
SEVERAL_DOCUMENTS_IN_ONE_FILE = Rule(
    "E355",
    "Several documents reach a sink that writes one",
    """An X12, EDIFACT, HL7 or SWIFT file is one document, but a merge or a list of `paths` gives several. Join them
    with an `envelope` node that has `strategy: concat`, or write each to a sink of its own.""",
)
ENVELOPE_ON_FLAT_FILE = Rule(
    "E356",
    "A flat file has an `envelope`",
    "A CSV or fixed-width source can extract sections only if its schema has `discriminator` and `records`.",
)
INVALID_SECTION_SEGMENT = Rule(
    "E357",
    "A section is not the file's header segment",
    "A declared section extracts `ISA` from X12, `UNB` from EDIFACT or `FHS` from HL7. Inner levels need no section.",
)
INVALID_SPLIT_OR_GROUP = Rule(
    "E358",
    "A split or a repeating group is invalid",
    """`split_to_rows` is for JSON and XML, and `max_output_rows_per_input` limits its rows. `split_values` also
    works on CSV and fixed width, except with a multi-record schema. It names a `multiple: true` column by its field
    name in the file. A field can be split only once.

    A repeating group is a column of a fixed-width schema that is not multi-record. It has `type: map`, `multiple:
    true`, `fields` and `occurs`, and no `width` of its own. No other column may overlap the bytes of `occurs.max`
    occurrences. Under `fill: shift` it must be the last column, or have a `count_field`.""",
)
UNWRITABLE_MULTI_VALUE_COLUMN = Rule(
    "E359",
    "A `multiple` column reaches a sink that cannot write it",
    "CSV, JSON and XML elements can hold a `multiple: true` column. Other formats and XML attributes cannot.",
)
OBSOLETE_ARRAY_PATHS = Rule(
    "E360",
    "`array_paths` is no longer supported",
    """Use `split_to_rows` for one row per element (with `keep_empty: false` to drop records that have none),
    `split_values` for a delimited cell, or `multiple: true` to keep the list.""",
)
UNREADABLE_MULTI_VALUE_COLUMN = Rule(
    "E361",
    "A source cannot read a `multiple` column",
    """JSON arrays and repeated XML elements need no setting. CSV and fixed width need a `split_values` entry for the
    column, and a schema that is not multi-record. X12, EDIFACT, HL7 and SWIFT have one value per column.""",
)
INVALID_JOIN_VALUES = Rule(
    "E362",
    "`join_values` is invalid",
    """It is for CSV and XML sinks, with one entry per column. `repeat_as` and `wrap_in` are for XML. In CSV the
    delimiter and the escape must be two different single characters, unless `on_conflict` is `encode_json`.""",
)
INVALID_RECORD_PATH = Rule(
    "E363",
    "A `record_path` is not a plain path",
    (
        "Write JSON keys joined by dots, or XML elements joined by slashes, starting at the root. JSONPath and XPath "
        "are not supported."
    ),
)
INVALID_MAPPING = Rule(
    "E364",
    "A sink's `mapping` contradicts itself",
    """`mapping` is a list of `column` or `new_name: column` items. No two output columns may share a name, those that
    pass through unmapped included, and an item cannot read a column that `exclude` removes.""",
)
UNKNOWN_MAPPED_COLUMN = Rule(
    "E365",
    "A sink's `mapping` reads an unknown column",
    "In `new_name: column`, the right side is the column that reaches the sink.",
)
UNSORTABLE_FORMAT = Rule(
    "E366",
    "A source's format does not support `sort_order`",
    "The rows of X12 and HL7 belong to nested envelopes, so they cannot be checked and reordered. Sort at the sink.",
)
INVALID_SPLIT_NAMING = Rule(
    "E367",
    "A split's `naming` is not valid",
    "It must contain exactly one `{seq:WIDTH}`, and may contain `{stem}` and `{ext}`: `{stem}_{seq:04}.{ext}`.",
)
DOCUMENT_DLQ_WITH_CORRELATION = Rule(
    "E370",
    "Document dead letters are combined with a correlation key",
    "Rows fail together by file or by key, not both. Remove `dlq_granularity: document` or every `correlation_key`.",
)
INVALID_LAYOUT = Rule(
    "invalid-layout",
    "A file layout is invalid",
    """A fixed-width field needs a `width` or an `end`, and in a source a `start`. A sink's fields must not overlap.
    Each layout of a multi-record file needs a unique `id` and `tag`, and each reference to a layout must match one.""",
)
OUTPUT_IS_INPUT = Rule(
    "output-is-input",
    "An output would overwrite an input",
    "A sink or a dead-letter path names a file that a source reads, so a run would destroy its own data.",
)
MISSING_INPUT_FILE = Rule(
    "missing-input",
    "An input file does not exist",
    (
        "A run would stop with an error. The path is relative to the pipeline's directory. Ignore this if the file "
        "will exist by then."
    ),
    Severity.WARNING,
)
UNKNOWN_SINK_COLUMN = Rule(
    "undeclared-column",
    "A sink names an undeclared column",
    """The name is similar to that of a column that reaches the sink, or the sink receives no undeclared columns. The
    setting would have no effect, or write an empty column.""",
    Severity.WARNING,
)
DUPLICATE_COLUMN = Rule(
    "duplicate-column",
    "A source declares one column twice",
    "A row has one value per name, so only the last entry is used. To read a field twice, use `source_name`.",
    Severity.WARNING,
)
