"""Where YAML parsing differs from upstream."""

from clinker_engine.base.compatibility import Difference

PLACEHOLDER_IN_COMMENT = Difference(
    "placeholder-in-comment",
    "`${NAME}` in a YAML comment",
    local="It is ignored.",
    upstream="Upstream substitutes `${NAME}` in comments too, and rejects the file if the variable is not set.",
    rewrite="Write `$${NAME}`.",
)
UNQUOTED_NUMBER_AS_STRING = Difference(
    "number-as-text",
    "An unquoted string that looks like a number or a bool",
    local="A value has the type that its key requires, so `sort_order: [n]` and `delimiter: 7` are strings.",
    upstream="Upstream reads this value as a number or a bool, and then rejects it or computes null.",
    rewrite="Put it in quotes.",
)
QUOTED_NUMBER = Difference(
    "quoted-number",
    "A number or a bool in quotes",
    local="""A value has the type that its key requires, so `has_header: "true"` is a bool.""",
    upstream="Upstream rejects a quoted number or bool in a source, format options, a patch and `clinker.toml`.",
    rewrite="Remove the quotes.",
)
MISSING_YAML_SPACE = Difference(
    "tight-punctuation",
    "A missing space in YAML",
    local="The text is read as if the space were there.",
    upstream="""Upstream requires a space, not a tab, after a key's `:` and in the indentation of a block scalar. It
    also requires a space before a comment, and rejects a lone `-` before `,`, `]` or `}`. In an empty block
    scalar, it rejects a blank line that is indented more than the comment below it.""",
)
YAML_LIMITS = Difference(
    "yaml-limits",
    "YAML with very many aliases or values",
    local="A file may have a million values after its aliases are expanded.",
    upstream="""Upstream rejects a file with more than 100,000 values, or with at least 100 aliases and more than 10
    aliases per anchor.""",
)
UNDERINDENTED_CONTINUATION = Difference(
    "shallow-continuation",
    "Continuation lines of a value in quotes or brackets",
    local="They may have any indentation.",
    upstream="Upstream rejects this continuation line unless it is indented two spaces past the value's key or dash.",
)
UNQUOTED_NULL_AS_CXL = Difference(
    "null-as-code",
    "An unquoted `null` as CXL",
    local="It is the expression `null`.",
    upstream="Upstream reads an unquoted `null` as a missing value, and rejects it.",
    rewrite="Put it in quotes.",
)
KEY_WITHOUT_VALUE = Difference(
    "empty-keys",
    "An optional key with no value",
    local="It counts as absent.",
    upstream="Upstream rejects a null for some optional keys, such as `dlq_granularity` and `include_unmapped`.",
    rewrite="Remove the key.",
)
