"""Diagnostics about files and YAML."""

from clinker_engine.base.diagnostics import Rule, Severity

UNREADABLE_FILE = Rule(
    "unreadable-file",
    "A file cannot be read",
    (
        "The file is missing, is not UTF-8 text, or is outside the workspace. The message says which. A file saved "
        "as UTF-16 or in a Windows code page must be saved again as UTF-8."
    ),
)
YAML_SYNTAX = Rule(
    "yaml-syntax",
    "The text is not valid YAML",
    (
        "The usual causes are inconsistent indentation, a tab, an unclosed quote or bracket, and `: ` inside an "
        "unquoted string. CXL that contains `: ` or ` #` needs quotes or a `|` block. A file has one YAML document."
    ),
)
DUPLICATE_KEY = Rule(
    "duplicate-key",
    "A key appears twice in one mapping",
    "Only one of the two values could take effect. Remove or rename one of them.",
)
LIMIT_EXCEEDED = Rule(
    "limit",
    "A size or depth limit is exceeded",
    (
        "A YAML or CXL file is limited to 16 MB. YAML is limited to 64 levels of nesting, and to a million values "
        "after aliases are expanded. CXL is limited to 200 levels, and composition calls to 32."
    ),
)
UNSET_VARIABLE = Rule(
    "unset-variable",
    "An environment variable is not set",
    """`${NAME}` is replaced before the YAML is read, so the variable must be set. Set it, give a default with
    `${NAME:-default}`, or write `$$` for a dollar sign.""",
)
UNKNOWN_ENVIRONMENT = Rule(
    "unknown-environment",
    "The editor does not know an environment variable",
    (
        "The editor does not have the environment of a real run, so it does not check this value. To have it "
        "checked, and to run from the editor, give it a value in the setting `clinker.env`."
    ),
    Severity.HINT,
)
INTERNAL_ERROR = Rule(
    "internal-error",
    "The checker failed",
    "This is a bug in clinker-lsp, not an error in your file. Please report it, with the text that causes it.",
)
UNSAFE_VARIABLE = Rule(
    "unsafe-variable",
    "An environment variable's value would change the YAML",
    """`${NAME}` is replaced before the YAML is parsed. In an unquoted value, a leading `!`, `&` or `*`, or a `#` after
    a space, would be read as YAML syntax, and the value would be lost. Write `'${NAME}'`.""",
)
