"""Where upstream treats documents differently: in `$doc`, the EDI sinks, a framed sink and the envelope node."""

from clinker_engine.base.compatibility import Difference

SEVERAL_OUTPUT_DOCUMENTS = Difference(
    "several-output-documents",
    "A second document in an X12, EDIFACT, HL7 or SWIFT sink",
    local="Each document is written, as a message or, with `interchange_from_doc`, as an interchange.",
    upstream="Upstream stops at the second document.",
    rewrite="Put an `envelope` node with `strategy: concat` before the sink.",
)
ISA_PADDING = Difference(
    "isa-padding",
    "An element of an X12 sink's `interchange` that is shorter than its fixed width",
    local="It is padded: ISA13 with zeros on the left, the others with spaces.",
    upstream="Upstream writes it unpadded, so the ISA has the wrong length.",
    rewrite="Pad each element in the pipeline.",
)
MESSAGE_HEADER_ROW = Difference(
    "message-header-row",
    "An ST or UNH row in an X12 or EDIFACT sink",
    local="It always opens a set or a message, and keeps all its elements.",
    upstream="""Upstream drops ST03, takes the first two elements only from the type and reference columns, and joins
    neighbouring sets or messages that have the same reference.""",
    rewrite="Give each set or message its own `set_ref` or `msg_ref`.",
)
EDI_ESCAPES = Difference(
    "edi-escapes",
    "An unchanged EDIFACT or HL7 element that was read with an escape",
    local="It is written as it was read.",
    upstream="Upstream writes `?:` and `\\S\\` as real separators, and `\\.br\\` as text.",
    rewrite="Replace the escaped characters in a transform.",
)
EDIFACT_SYNTAX = Difference(
    "edifact-output-syntax",
    "An EDIFACT sink whose interchange has other delimiters, or a syntax other than UNOA, UNOB, UNOC and UNOY",
    local="It is written with those delimiters and their UNA, in that character set.",
    upstream="Upstream writes only the default delimiters, and rejects the other syntax identifiers.",
    rewrite="Give the sink a literal `interchange` with `UNOC` or `UNOY`.",
)
ABSENT_SECTION_FIELD = Difference(
    "absent-section-field",
    "A header or footer field that a document lacks, in a framed CSV sink",
    local="It is an empty cell.",
    upstream="Upstream omits the cell, so the later fields shift left.",
    rewrite="Compute the section in an `envelope` node, with a default for the field.",
)
REPLACED_SECTION_CONFLICT = Difference(
    "replaced-section-conflict",
    "`strategy: concat` over documents that differ in a section that the node replaces",
    local="The section is not compared.",
    upstream="Upstream stops with E350.",
    rewrite="Replace the section in an earlier `envelope` node with `strategy: preserve`.",
)
AGGREGATE_FRAMING = Difference(
    "aggregate-framing",
    "An `envelope` node's header and footer around the results of an aggregate or a reshape",
    local="They are written.",
    upstream="Upstream writes the rows without a header or a footer.",
    rewrite="Write the results to a file, and frame them in a second pipeline.",
)
DOCUMENT_AFTER_RESHAPE = Difference(
    "document-after-reshape",
    "`$doc`, or a sink that writes a section of it, after a reshape",
    local="Each row keeps its document.",
    upstream="Upstream's reshape drops the document, so every section is absent.",
    rewrite="Emit the values as columns before the reshape.",
)
COMPUTED_OUTPUT_SECTION = Difference(
    "computed-output-section",
    "A framed sink's section that an `envelope` node computes and no source declares",
    local="It is written.",
    upstream="Upstream rejects a section that no source declares (E346).",
    rewrite="Declare a section of that name under the source's `envelope.sections`.",
)
INTERCHANGE_SECTION_FRAME = Difference(
    "interchange-section-frame",
    "An ISA or UNB section as the header or the footer of a framed sink",
    local="Its declared fields are written.",
    upstream="Upstream also writes its internal fields, such as `$raw`, at which a CSV sink stops.",
    rewrite="Replace the section under an `envelope` node's `header`.",
)
DOCUMENT_FIELD_INDEX = Difference(
    "document-field-index",
    "An array or an object in a `$doc` field",
    local="The JSON field keeps it, whatever its declared type, and an index reads into it.",
    upstream="""Upstream gives null for an index into a section's field. It converts an array or an object to text in a
    `string` field, and stops at one in a field of another type.""",
    rewrite="Declare a section whose `json_pointer` selects the inner object.",
)
NESTED_SECTIONS = Difference(
    "nested-sections",
    "An `envelope` section that lies inside another",
    local="Both are extracted.",
    upstream="Upstream gives null for the inner section if the pipeline also reads the outer one.",
    rewrite="Read only one of the two sections.",
)
TRAILER_SECTION = Difference(
    "trailer-section",
    "A multi-record trailer that is under `structure` and is also a section",
    local="Its count is checked. The section is null, because no row follows the trailer.",
    upstream="Upstream does not recognize the record as a trailer, and stops because the file has none.",
    rewrite="Remove the section.",
)
ABSENT_HEADER_SECTION = Difference(
    "absent-header-section",
    "A section for an FHS or a SWIFT block that the file lacks",
    local="Its fields are null.",
    upstream="Upstream stops with an internal error.",
    rewrite="Read such files with a source that does not declare the section.",
)
UNDECLARED_FILE_HEADER_FIELDS = Difference(
    "file-header-fields",
    "`file_header_from_doc` with an FHS that has fields that its section does not declare",
    local="The whole FHS is written.",
    upstream="Upstream writes only the declared fields of the FHS.",
    rewrite="Declare every field of the section, from `f01` on.",
)
