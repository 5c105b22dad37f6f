"""The file formats, and the traits by which the checks of sources and sinks tell them apart."""

from dataclasses import dataclass

from clinker_engine.shapes import ChoiceShape


@dataclass(frozen=True, kw_only=True)
class FormatSpec:
    """A format's `options` are declared in `source_config` and `sink_config`, and its codec in `runtime.formats`."""

    description: str
    suggested_for_names: tuple[str, ...] = ()
    """Invalid names for which this format is suggested."""
    has_nested_records: bool = False
    """Records are trees, so fields can repeat, `split_to_rows` applies, and a REST source can have this format."""
    is_segmented: bool = False
    """A file is a sequence of segments inside envelopes, and a sink writes it as one document."""
    is_fixed_width: bool = False
    """Columns are byte ranges, and can be repeating groups."""
    has_native_types: bool = False
    """The file distinguishes text from numbers, booleans and objects."""
    always_trims_text: bool = False
    """Whitespace around text is removed even without `trim`."""
    has_nested_envelopes: bool = False
    """Rows belong to messages inside a file. They cannot be reordered, and upstream aggregates each message."""
    supports_nested_splits: bool = False
    """One `split_to_rows` field can be inside another."""
    supports_escaped_values: bool = False
    """`split_values` and `join_values` support escapes and embedded JSON."""
    supports_joined_values: bool = False
    """A sink supports `join_values`. Upstream then writes an array only in a `multiple` column."""
    writes_all_multi_value_columns: bool = False
    """A sink can write every `multiple` column."""
    discriminator_key: str | None = None
    """The key that locates the tag of a multi-record file. None if the format has no such files."""
    extract_key: str | None = None
    """The key under `extract` that locates an `envelope` section."""
    extractable_header_segment: str | None = None
    """The only segment that an `envelope` section can extract."""


FORMAT_SPEC_BY_NAME = {
    "csv": FormatSpec(
        description="Delimited text, one row per line.",
        suggested_for_names=("tsv",),
        supports_escaped_values=True,
        supports_joined_values=True,
        writes_all_multi_value_columns=True,
        discriminator_key="field",
        extract_key="record_type",
    ),
    "json": FormatSpec(
        description="A JSON array, one object per line, or an array inside an object.",
        suggested_for_names=("ndjson", "jsonl"),
        has_nested_records=True,
        has_native_types=True,
        supports_nested_splits=True,
        writes_all_multi_value_columns=True,
        extract_key="json_pointer",
    ),
    "xml": FormatSpec(
        description="One row for each element at a path.",
        has_nested_records=True,
        always_trims_text=True,
        supports_joined_values=True,
        extract_key="xml_path",
    ),
    "fixed_width": FormatSpec(
        description="Lines in which each column has a fixed range of bytes.",
        is_fixed_width=True,
        always_trims_text=True,
        discriminator_key="start",
        extract_key="record_type",
    ),
    "edifact": FormatSpec(
        description="UN/EDIFACT interchanges, one row per segment.", is_segmented=True, extractable_header_segment="UNB"
    ),
    "x12": FormatSpec(
        description="ANSI X12 interchanges, one row per segment.",
        is_segmented=True,
        has_nested_envelopes=True,
        extractable_header_segment="ISA",
    ),
    "hl7": FormatSpec(
        description="HL7 v2 messages, one row per segment.",
        is_segmented=True,
        has_nested_envelopes=True,
        extractable_header_segment="FHS",
    ),
    "swift": FormatSpec(description="SWIFT MT messages, one row per field.", is_segmented=True),
}

FORMAT_NAME_SHAPE = ChoiceShape(
    {name: spec.description for name, spec in FORMAT_SPEC_BY_NAME.items()},
    corrections={alias: name for name, spec in FORMAT_SPEC_BY_NAME.items() for alias in spec.suggested_for_names},
)
_UNKNOWN_FORMAT = FormatSpec(description="")


def get_format_spec(name: str) -> FormatSpec:
    """An invalid `name`, which is reported elsewhere, gives a format with the default traits."""
    return FORMAT_SPEC_BY_NAME.get(name, _UNKNOWN_FORMAT)
