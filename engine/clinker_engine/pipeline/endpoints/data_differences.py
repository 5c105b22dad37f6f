"""Diagnostics that need a data file: a mismatch with its source, or data that upstream reads differently."""

from clinker_engine.base.compatibility import Difference
from clinker_engine.base.diagnostics import Diagnostic, Rule, Severity
from clinker_engine.base.span import Span

FILE_MISMATCH = Rule(
    "file-mismatch",
    "The data file does not match its source",
    """The first rows of the source's file lack a declared column, use another delimiter, or have nothing at
    `record_path`. Set the column's `source_name` to the right field, correct the option, or give the column a
    `default`. `clinker check --data` reports this, and so does the editor while `clinker.preview.enabled` is on.""",
    Severity.WARNING,
)

DETECTED_DELIMITER = Difference(
    "found-delimiter",
    "A CSV file with no declared `delimiter`",
    local="If splitting the header at `;`, a tab or `|` gives the declared columns, that is the delimiter.",
    upstream="Upstream reads this file with commas, and so finds none of its columns.",
    rewrite="Declare the `delimiter`.",
)
INEXACT_HEADER = Difference(
    "loose-header",
    "A CSV header in another letter case, or with extra spaces",
    local="It matches the declared column, unless another cell matches exactly.",
    upstream="Upstream matches header names exactly, and so does not find this column.",
    rewrite="Set `source_name` to the file's spelling.",
)
TITLE_ROWS = Difference(
    "title-rows",
    "Title rows above a CSV header",
    local="Up to 50 lines above the row that holds the declared columns are skipped.",
    upstream="Upstream uses the first line as the header.",
    rewrite="Remove the lines above the header.",
)
DATE_FORMATS = Difference(
    "date-formats",
    "`pipeline.date_formats`",
    local="A date or datetime column with no `format` tries these first.",
    upstream="Upstream ignores `date_formats`.",
    rewrite="Give each column its `format`.",
)
IO_ERROR_EXIT_CODE = Difference(
    "unreadable-input",
    "Exit codes for input and output",
    local="A missing input, no matching file, an empty CSV, `on_unsorted: error` and `if_exists: error` exit 4.",
    upstream="Upstream stops too, but exits 1.",
)
MALFORMED_FILES = Difference(
    "damaged-files",
    "Malformed files",
    local="""These stop the run: a CSV header that repeats a name, a CSV that ends inside quotes or has text after a
    closing quote, JSON that is invalid after the array at `record_path`, XML with a control character or with text
    after its root element, a `fill: shift` group with no count and more than `occurs.max` occurrences, and a line break
    in a value for a fixed-width line.""",
    upstream="Upstream continues, and may lose or corrupt rows.",
)
WHITESPACE_LINES = Difference(
    "whitespace-lines",
    "A line of only spaces in a CSV file with several columns",
    local="It is skipped like an empty line.",
    upstream="Upstream reads it as a row with too few cells, and stops.",
    rewrite="Remove the spaces.",
)
CR_LINE_ENDINGS = Difference(
    "carriage-returns",
    "NDJSON or fixed-width lines that end in CR alone",
    local="CR ends a line, as LF and CRLF do.",
    upstream="Upstream reads them as one line: it stops on NDJSON, and keeps only the first fixed-width record.",
    rewrite="Save the file with LF line ends.",
)
AMBIGUOUS_DATES = Difference(
    "ambiguous-dates",
    "A date that is valid both day first and month first",
    local="In a column with no `format`, a value such as `03/04/2026` stops the run.",
    upstream="Upstream reads an ambiguous date month first.",
    rewrite="Give the column its `format`.",
)
JSON_NUMBER_PRECISION = Difference(
    "json-numbers",
    "JSON numbers that a float cannot hold",
    local="""A `decimal` column gets the digits as written, and an undeclared integer of any size passes unchanged. An
    `int` column rejects a float that is too large to have kept its digits.""",
    upstream="""Upstream converts such a number to a float first, so `1.50` becomes `1.5`, and `19.99` becomes
    `19.98999999999999843680598132`, which a column with a `scale` rejects.""",
    rewrite="Put the number in quotes in the file.",
)
JSON_MAPS = Difference(
    "json-maps",
    "An object under a `map` or `any` column of a JSON source",
    local="It is the column's value.",
    upstream="Upstream flattens the object, so the column never gets its value.",
)
DIFFERING_FIELDS_ACROSS_FILES = Difference(
    "json-files",
    "Several JSON or XML files in one source",
    local="Their first records may have different fields, and a file may have no records.",
    upstream="Upstream stops unless the first record of every file has the same fields in the same order.",
    rewrite="Read such files with separate sources, and merge them.",
)
XML_TEXT_TYPE_INFERENCE = Difference(
    "xml-text",
    "XML text that looks like a number or a boolean",
    local="""It reaches `string`, `decimal` and date columns as written. Undeclared text becomes a number or a boolean
    only if it would be written back the same.""",
    upstream="""Upstream converts such text to an int, a float or a bool first. A `string` or date column then rejects
    the row, a `decimal` gets the float's digits, and an undeclared `02110` becomes `2110`.""",
)
XML_TEXT_SEGMENTS = Difference(
    "xml-text-segments",
    "XML text that is divided by CDATA, a comment or a child element",
    local="It is one value.",
    upstream="""Upstream takes each segment for a repetition of the element. It stops unless the column is `multiple`,
    and keeps only the first segment of a `$doc` field.""",
)
XML_EMPTY_SECTION_FIELD = Difference(
    "xml-empty-section-field",
    "A repeated XML `$doc` field that first occurs as a self-closing element or an empty attribute",
    local="The field is its first occurrence that is not empty.",
    upstream="Upstream keeps the empty occurrence, and drops the value.",
    rewrite="Remove the empty occurrence from the file.",
)
XML_ATTRIBUTE_PREFIXES = Difference(
    "xml-attribute-prefixes",
    "A namespace prefix on an XML attribute",
    local="`namespace_handling: strip` removes it, as it does from an element.",
    upstream="Upstream keeps the prefix in an attribute's field name.",
    rewrite="Set `namespace_handling: qualify`.",
)
XML_WHITESPACE = Difference(
    "xml-whitespace",
    "Line ends in XML text, and tabs and line breaks in an attribute",
    local="As XML prescribes, CRLF and CR in text become LF, and in an attribute all of these become spaces.",
    upstream="Upstream keeps these characters as they are.",
)
XML_DECLARATION = Difference(
    "xml-declaration",
    "An XML declaration that names ISO-8859-1 or Windows-1252, or is malformed",
    local="The file is read in the declared encoding. The rest of the declaration, and spaces before it, are ignored.",
    upstream="Upstream stops unless the declaration is well-formed, comes first, and names no encoding but `UTF-8`.",
    rewrite="""Save the file as UTF-8, starting with `<?xml version="1.0" encoding="UTF-8"?>`.""",
)
LENIENT_FIXED_WIDTH_PARSING = Difference(
    "fixed-width-input",
    "Fixed-width values that upstream cannot parse",
    local="""A `bool` takes `on` and `off`, an empty element of `split_values` is null, and under `line_separator: lf` a
    CRLF line may end where a field starts.""",
    upstream="Upstream stops at this. It counts the CR of a CRLF as data, unless `line_separator` is `cr_lf`.",
)
ALL_ZERO_PADDED_NUMBER = Difference(
    "all-zeros",
    "A fixed-width number that consists only of its `pad`, `0`",
    local="It is 0.",
    upstream="Upstream strips every digit of a field that has only zeros, and reads it as null.",
    rewrite="Remove `pad`: leading zeros are valid in a number.",
)
DEAD_LETTER_CELLS = Difference(
    "dead-letter-cells",
    "The cells of a row that a source rejects",
    local="The dead letter has each cell as it was read.",
    upstream="""In the dead letter, upstream writes an array as JSON with type tags, respells a number of an XML file,
    and leaves a JSON or XML column with a `source_name` empty.""",
)
FAN_OUT_EXIT_CODE = Difference(
    "fan-out-exit-code",
    "A record past `max_output_rows_per_input` that stops the run",
    local="The run exits 3, as for any limit that the pipeline sets.",
    upstream="Upstream stops too, but exits 4, or 1 under `strategy: continue` with no `dlq` block.",
)
EMPTY_ROWS = Difference(
    "empty-rows",
    "A CSV row of only empty cells, or a blank line in a fixed-width file",
    local="It is skipped. The summary counts such a CSV row as filtered at its source.",
    upstream="Upstream reads it as a row.",
    rewrite="Remove it from the file.",
)
PADDED_CELLS = Difference(
    "padded-cells",
    "Spaces around a number, a date or a boolean in a CSV cell",
    local="They are ignored, so a cell of only spaces is empty. A string keeps them.",
    upstream="Upstream rejects such a cell.",
    rewrite="Declare the column as `string`, and convert it in a transform with `.trim()`.",
)
MISSPELLED_COLUMN = Difference(
    "misspelled-column",
    "A nullable CSV column that a header cell matches except for case and punctuation",
    local="The run stops, and names the `source_name` that reads the cell.",
    upstream="Upstream reads null for the column in every row.",
    rewrite="Set `source_name` to the file's spelling.",
)
LATIN_1_CONTROLS = Difference(
    "latin-1-controls",
    "A byte from 0x80 to 0x9F in a file that is declared ISO-8859-1",
    local="The run stops, since such a file is almost certainly Windows-1252.",
    upstream="Upstream reads it as a control character, which corrupts `€` and typographic punctuation.",
)
WIDTHS_IN_CHARACTERS = Difference(
    "character-widths",
    "A fixed-width line that is padded in characters, not in bytes",
    local="The run stops if a line with non-ASCII text is longer than its layout in bytes, but not in characters.",
    upstream="Upstream reads the fields at their byte offsets, and so shifts or truncates their values.",
)
COMPACT_DATES = Difference(
    "compact-dates",
    "A fixed-width date such as `20260131` in a column with no `format`",
    local="It is read, as is a datetime such as `20260131082700`. A fixed-width sink writes these forms.",
    upstream="Upstream stops at a date or a datetime in this form.",
    rewrite="Give the column its `format`, such as `%Y%m%d`.",
)
UNDECLARED_JSON_LITERALS = Difference(
    "json-spelling",
    "The spelling of an undeclared or `any` JSON value",
    local="It is written to JSON as it was read: `1.50`, `1e3` and `{}` are kept.",
    upstream="Upstream writes `1.50` as `1.5` and `1e3` as `1000.0`, and drops an empty object.",
)
DOTTED_KEYS = Difference(
    "dotted-keys",
    "A dot in an undeclared JSON key or XML name",
    local="It is part of the key, so a JSON or XML sink writes the same key.",
    upstream="Upstream treats the dot as nesting, and writes the key `a.b` as `b` inside `a`.",
)
XML_RECORD_TEXT = Difference(
    "xml-record-text",
    "Text directly inside an XML record element",
    local="It is the field `#text`.",
    upstream="Upstream drops such text.",
)
WRONG_RECORD_PATH = Difference(
    "wrong-record-path",
    "An XML `record_path` with another root element, or in another letter case",
    local="The run stops. Any other path that matches nothing gives no rows, with a warning.",
    upstream="Upstream reads no rows, and exits 0.",
    rewrite="Correct `record_path`.",
)
EDI_FILE_VARIATIONS = Difference(
    "message-variations",
    "An X12, EDIFACT, HL7 or SWIFT file with an ordinary variation",
    local="""It gives the rows of the clean file. Among the variations are a byte order mark, wrapped lines, several
    interchanges or SWIFT messages in a file, EDIFACT groups, more encodings, and HL7 segments that end in LF.""",
    upstream="Upstream refuses the file, or reads other rows.",
)
MULTI_RECORD_VARIATIONS = Difference(
    "multi-record-variations",
    "A multi-record file with a repeated header record, no row of column names, or extra cells",
    local="""A later header record replaces its section. `has_header` skips the first row only if its tag is undeclared.
    A non-empty cell past its layout's last column stops the run.""",
    upstream="Upstream drops the later header record, the first row and the extra cells.",
)


def diagnose_unmatched_record_path(display_path: str, record_path_span: Span) -> Diagnostic:
    return FILE_MISMATCH.create_diagnostic(record_path_span, f"`{display_path}` has no element at this path.")
