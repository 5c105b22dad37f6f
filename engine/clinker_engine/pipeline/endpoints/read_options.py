"""The `options:` of each source format, and the `envelope:` that declares a source's `$doc`."""

import re
from collections.abc import Iterator

from clinker_engine.base.compatibility import Difference
from clinker_engine.base.diagnostics import Diagnostic, Fix, format_names
from clinker_engine.pipeline.endpoints import rules
from clinker_engine.pipeline.endpoints.encodings import ENCODING_SHAPE
from clinker_engine.pipeline.endpoints.value_shapes import ASCII_CHARACTER_SHAPE, FILE_SIZE_SHAPE, LINE_SEPARATOR_SHAPE
from clinker_engine.shapes import (
    BOOLEAN,
    TEXT,
    ChoiceShape,
    IntegerShape,
    ListOf,
    MapOf,
    Record,
    SpannedString,
    Struct,
    key,
    optional,
)
from clinker_engine.shapes.rules import INVALID_VALUE

_XML_LOCAL_NAME_REGEX = r"[^\W\d][\w.\u00b7\u0300-\u036f-]*"
XML_NAME_PATTERN = re.compile(f"{_XML_LOCAL_NAME_REGEX}(?::{_XML_LOCAL_NAME_REGEX})?")
SECTION_FIELD_TYPES = ("string", "int", "float", "bool", "date", "date_time")
SECTION_FIELDS_SHAPE = MapOf(ChoiceShape(SECTION_FIELD_TYPES))

RAGGED_ROWS = Difference(
    "ragged-rows",
    "`ragged_rows` on a CSV source",
    local="With `reject`, a row with too few or too many cells is a dead letter.",
    upstream="Upstream has no `ragged_rows`, and stops at a row with too few or too many cells.",
    rewrite="Correct or remove such rows in the file, and remove this option.",
)
JSON_DOCUMENT_FORMAT = Difference(
    "json-document",
    "`format: document` on a JSON source",
    local="Each top-level object is one row, and may span lines.",
    upstream="Upstream has no `format: document`, and cannot read a top-level object that spans lines as a row.",
    rewrite="Save the file with one object per line, as `jq -c .` does, and set `format: ndjson`.",
)


class SectionExtract(Record):
    xml_path = key(TEXT, "XML: the path of the section's element, such as `/batch/Head`.", default=None)
    json_pointer = key(TEXT, "JSON: a pointer to the section's object, such as `/head`.", default=None)
    segment = key(TEXT, "X12, EDIFACT and HL7: the file's header, `ISA`, `UNB` or `FHS`.", default=None)
    record_type = key(TEXT, "Multi-record files: the tag of the header line.", default=None)

    def check(self) -> Iterator[Diagnostic]:
        if sum(self.has_valid_value(name) for name in self.keys) != 1:
            yield INVALID_VALUE.create_diagnostic(
                self.diagnostic_span, f"`extract` takes exactly one of {format_names(self.keys)}."
            )
        elif (pointer := self.json_pointer) and not pointer.startswith("/") and not pointer.scalar.has_unset_variable:
            fix = Fix(f"Change to `/{pointer}`", (pointer.scalar.create_edit(0, 0, "/"),))
            yield rules.INVALID_JSON_POINTER.create_diagnostic(
                pointer.span, f"A JSON pointer starts with a slash: `/{pointer}`.", fix
            )


class EnvelopeSection(Record):
    extract = key(Struct(SectionExtract), "The location of this section in the file.")
    fields = optional(SECTION_FIELDS_SHAPE, "The section's fields and their types.")


class DocumentEnvelope(Record):
    sections = optional(
        MapOf(Struct(EnvelopeSection)), "The file's headers and trailers, which CXL reads as `$doc.SECTION.FIELD`."
    )


class CsvReadOptions(Record):
    delimiter = key(
        ASCII_CHARACTER_SHAPE, "The character between cells. By default it is detected from the header.", default=None
    )
    quote_char = key(
        ASCII_CHARACTER_SHAPE, "The character that encloses a cell containing a delimiter or a line break.", default='"'
    )
    has_header = key(BOOLEAN, "Whether the first row names the columns.", default=True)
    encoding = key(ENCODING_SHAPE, "The file's character encoding.", default="utf-8")
    ragged_rows = key(
        ChoiceShape({"stop": "The run stops.", "reject": "The row fails, so `strategy: continue` dead-letters it."}),
        "What a row with too few or too many cells does in a file with one layout. Upstream lacks this option.",
        default="stop",
    )

    def check(self) -> Iterator[Diagnostic]:
        if self.has_valid_value("ragged_rows"):
            yield RAGGED_ROWS.create_diagnostic(self.get_key_span("ragged_rows"))
        for name, character in (("delimiter", self.delimiter), ("quote_char", self.quote_char)):
            if character in ("\r", "\n"):
                yield INVALID_VALUE.create_diagnostic(
                    self.get_value_span(name), f"`{name}` cannot be a line break, which ends a row."
                )
        if self.delimiter == self.quote_char:
            yield INVALID_VALUE.create_diagnostic(
                self.get_value_span("delimiter"), "`delimiter` and `quote_char` must differ."
            )


class NestedFormatReadOptions(Record):
    max_index_bytes = key(
        FILE_SIZE_SHAPE, "The memory limit for the `envelope` sections of one file.", default=64 * 1000**2
    )


class JsonReadOptions(NestedFormatReadOptions):
    format = key(
        ChoiceShape(
            {
                "array": "One array of objects.",
                "ndjson": "One object per line.",
                "object": "One object, with the rows at `record_path`.",
                "document": "Each top-level object is one row, and may span lines. Upstream lacks this format.",
            },
            corrections={"jsonl": "ndjson", "lines": "ndjson"},
        ),
        "The file's structure. By default `array` if the file starts with `[`, and otherwise `ndjson`.",
        default=None,
    )
    record_path = key(TEXT, "The dotted path of the array of rows, such as `data.rows`.", default=None)

    def check(self) -> Iterator[Diagnostic]:
        if self.format == "document":
            yield JSON_DOCUMENT_FORMAT.create_diagnostic(self.get_value_span("format"))
        path = self.record_path
        if path is not None and (path.startswith(("$.", "/")) or not all(path.split("."))):
            suggestion = ".".join(part for part in re.split(r"[./]|\[\*\]$", path.removeprefix("$")) if part)
            suggestion = "" if ".." in path or re.search(r"[*\[]", suggestion) else suggestion
            yield _create_record_path_error(path, "object keys joined by dots, such as `data.rows`", suggestion)


class XmlReadOptions(NestedFormatReadOptions):
    record_path = key(
        TEXT, "The path from the root element to each row's element, such as `Orders/Order`.", default=None
    )
    attribute_prefix = key(TEXT, "The prefix that turns an attribute's name into a field name.", default="@")
    namespace_handling = key(
        ChoiceShape({"strip": "Drop prefixes such as `ns:`.", "qualify": "Keep the prefixes."}),
        "What happens to namespace prefixes in names.",
        default="strip",
    )

    def check(self) -> Iterator[Diagnostic]:
        path = self.record_path
        if path is not None and not _is_element_path(path):
            suggestion = "/".join(part for part in path.split("/") if part)
            suggestion = suggestion if _is_element_path(suggestion) and "//" not in path else ""
            yield _create_record_path_error(
                path, "the element names from the root, joined by slashes, such as `Orders/Order`", suggestion
            )


def _is_element_path(path: str) -> bool:
    return all(XML_NAME_PATTERN.fullmatch(part) for part in path.split("/"))


def _create_record_path_error(path: SpannedString, expected_form: str, suggestion: str) -> Diagnostic:
    fixes = [Fix(f"Change to `{suggestion}`", (path.create_replacement(suggestion),))] if suggestion else []
    return rules.INVALID_RECORD_PATH.create_diagnostic(
        path.span, f"`record_path` is not JSONPath or XPath. Expected {expected_form}.", *fixes
    )


class FixedWidthReadOptions(Record):
    line_separator = key(
        LINE_SEPARATOR_SHAPE, "The record terminator. `lf` and `cr_lf` both accept LF and CRLF.", default="lf"
    )


class EdifactReadOptions(Record):
    max_elements = key(
        IntegerShape(), "The maximum number of elements in a segment, which sets the last column `eNN`.", default=32
    )


class X12Level(Record):
    name = key(TEXT, "The level's name in `$doc`.")
    fields = optional(SECTION_FIELDS_SHAPE, "The elements to read, such as `e06`, and their types.")


class X12ReadOptions(EdifactReadOptions):
    encoding = key(ENCODING_SHAPE, "The file's character encoding.", default="utf-8")
    group_section = key(
        Struct(X12Level),
        "The name and fields of the `GS` level. By default it is `$doc.functional_group`.",
        default=None,
    )
    set_section = key(
        Struct(X12Level),
        "The name and fields of the `ST` level. By default it is `$doc.transaction_set`.",
        default=None,
    )


class Hl7FieldSplit(Record):
    field = key(TEXT, "The field to split, such as `f08`.")
    components = key(IntegerShape(1), "The number of components, which become `f08_c1` and so on.")
    subcomponents = key(IntegerShape(1), "The number of parts of each component: `f08_c1_s1`.", default=1)
    repetitions = key(IntegerShape(1), "The number of repetitions: `f08_r1_c1`.", default=1)

    @property
    def field_number(self) -> int:
        """The field's number, or 0 if it is not of the form `fNN`."""
        return int(self.field[1:]) if re.fullmatch(r"f[0-9]{1,9}", self.field) else 0


class Hl7ReadOptions(Record):
    max_fields = key(
        IntegerShape(), "The maximum number of fields in a segment, which sets the last column `fNN`.", default=64
    )
    split_fields = optional(ListOf(Struct(Hl7FieldSplit)), "Fields to split into one column per component.")

    def check(self) -> Iterator[Diagnostic]:
        split_field_numbers = set()
        for split in self.split_fields:
            if not 1 <= split.field_number <= self.max_fields:
                yield INVALID_VALUE.create_diagnostic(
                    split.field.span, f"Expected a field from `f01` to `f{self.max_fields:02}`."
                )
            elif split.field_number in split_field_numbers:
                yield INVALID_VALUE.create_diagnostic(split.field.span, f"`{split.field}` is already split.")
            split_field_numbers.add(split.field_number)


class SwiftReadOptions(Record):
    max_fields = key(IntegerShape(), "The maximum number of fields in a message.", default=10_000)
