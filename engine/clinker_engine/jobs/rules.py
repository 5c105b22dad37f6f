"""Diagnostics about action jobs."""

from clinker_engine.base.diagnostics import Rule, Severity

UNKNOWN_JOB_KEY = Rule(
    "unknown-job-key",
    "Unknown key in a job",
    (
        "The key is misspelt, or is a LyftData option that this engine does not know. Ignoring it could change the "
        "result, so it stops a run."
    ),
    Severity.WARNING,
)
UNKNOWN_NAME_IN_JOB = Rule(
    "unknown-job-name",
    "Unknown action, input, output, choice or Lua function",
    (
        "The name is misspelt, or is a LyftData feature that this engine does not know. It stops a run. Lua has no "
        "access to files or processes here, so `io` and `require` are unknown too."
    ),
    Severity.WARNING,
)
UNKNOWN_CONTEXT_KEY = Rule(
    "unknown-context",
    "A context key has no value",
    (
        "`{{key}}` is replaced before the job starts. Give it a value under `context`, or run with `--set "
        "key=value`. Otherwise the run stops."
    ),
    Severity.WARNING,
)
LUA_SYNTAX = Rule(
    "lua-syntax",
    "Invalid Lua syntax",
    "Conditions and scripts are Lua 5.3. Compare with `==` and `~=`, join text with `..`, and negate with `not`.",
)
INVALID_PATTERN = Rule(
    "invalid-pattern",
    "Invalid regular expression in a job",
    (
        "Patterns are matched in linear time, so look-around and back-references are not supported. In YAML, put a "
        "pattern in single quotes, so that backslashes need no escaping."
    ),
)
INVALID_JSON_SCHEMA = Rule(
    "invalid-json-schema",
    "Invalid JSON Schema",
    """The schema must be JSON that follows the draft in its `$schema`, by default draft 7. A `$ref` may point only
    into the schema itself.""",
)
INVALID_EXPANSION = Rule(
    "invalid-expansion",
    "Invalid `${...}` expansion",
    """The forms are `${field}`, `${dyn|NAME}`, `${time|now_time_iso}`, `${stat|NAME}` and `${msg|path}`. Each may end
    in `||fallback`. Write `$${` for the two characters `${`.""",
)
MISSING_FIELD = Rule(
    "missing-field",
    "A field is read that no event has",
    (
        "An earlier action removed or renamed the field, or no step creates it. The action will have no effect, or "
        "will fail."
    ),
    Severity.WARNING,
)
LIKELY_FIELD_TYPO = Rule(
    "similar-field",
    "A field's name differs by one letter from that of a known field",
    "No step creates the field, so only the data can supply it. If the data does, ignore this.",
    Severity.INFORMATION,
)
STRING_COMPARED_WITH_NUMBER = Rule(
    "string-compared-with-number",
    "A text field is compared with a number",
    (
        "In Lua, ordering a string and a number fails, and they are never equal. Convert the field with `convert`, "
        "or compare `tonumber(field)`."
    ),
    Severity.WARNING,
)
UNUSED_CSV_HEADER = Rule(
    "unused-csv-header",
    "The header of `csv-stringify` is never written",
    "The header is the first line of the output, so the output's `input-field` must be the action's `output-field`.",
    Severity.WARNING,
)
OUTPUT_FIELD_MAY_BE_MISSING = Rule(
    "output-field-may-be-missing",
    "The output's `input-field` may be missing",
    (
        "No line is written for an event in which the field is missing or null. Give the field a default with `add`, "
        "or drop such events explicitly with `filter`."
    ),
    Severity.WARNING,
)
ACTION_ORDER = Rule(
    "action-order",
    "An action is out of the recommended order",
    (
        "Parse first, then shape fields, enrich, validate and signal, so that validation sees each event as it will "
        "be written. An action that depends on the ones before it gets no warning."
    ),
    Severity.WARNING,
)
INFER_WITHOUT_LIMITS = Rule(
    "infer-without-limits",
    "`infer` has no explicit limits",
    "Set `timeout-ms`, `rate-limit`, `concurrency` and `on-error`, to limit the cost of a slow or failing model.",
    Severity.WARNING,
)
INFER_WITHOUT_SCHEMA = Rule(
    "infer-without-schema",
    "A model's JSON response is not validated",
    (
        "A model can return JSON of any shape. With `prompt.schema`, a response that does not match the schema is a "
        "failure."
    ),
    Severity.WARNING,
)
INFER_WITHOUT_ENDPOINT = Rule(
    "infer-without-endpoint",
    "`infer` has no endpoint",
    (
        "There is no default host. To run the job locally, set `endpoint` to the base URL of an OpenAI-compatible "
        "API, or run with `--set endpoint=URL`."
    ),
    Severity.HINT,
)
INLINE_SECRET = Rule(
    "inline-secret",
    "A secret is written in the job",
    "Job files are shared and kept in version control. Write `${dyn|NAME}`, and set `NAME` in the environment.",
    Severity.WARNING,
)
MISSING_REFERENCED_FILE = Rule(
    "missing-job-file",
    "A job's lookup table or tokenizer file does not exist",
    "Paths are relative to the job's directory. The rest of the job is still checked, but a run needs the file.",
    Severity.WARNING,
)
MISSING_LOOKUP_COLUMN = Rule(
    "missing-lookup-column",
    "A lookup table lacks a column that `enrich` uses",
    "The header of `lookup-file` must have each column of `match` and `add`. Letter case and padding are ignored.",
    Severity.WARNING,
)
JOB_PATH_OUTSIDE_WORKSPACE = Rule(
    "job-path-outside",
    "A path in a job is outside the workspace",
    "A job reads and writes inside its workspace, unless it is run with `--allow-absolute-paths`.",
    Severity.WARNING,
)
UNSUPPORTED_JOB_FEATURE = Rule(
    "job-not-run-here",
    "A job uses a feature that this engine cannot run",
    (
        "The job is valid, and only a run reports this. This engine supports the inputs `echo` and `files`, each "
        "read once, and the outputs `file`, `print` and `discard`. `--input FILE` replaces any other input, and "
        "`--trace` needs no output."
    ),
    Severity.WARNING,
)
MISSING_OPTIONAL_LIBRARY = Rule(
    "missing-extra",
    "An action needs a library that is not installed",
    "The job is valid, and only a run or a dry run reports this. The message has the install command.",
    Severity.WARNING,
)
UNSET_JOB_VARIABLE = Rule(
    "unset-job-variable",
    "A job reads an environment variable that is not set",
    "Only a run or a dry run reports this. Set the variable, or give it a fallback, as in `${dyn|NAME||value}`.",
    Severity.WARNING,
)

RUN_BLOCKING_RULES = frozenset(
    (
        UNSUPPORTED_JOB_FEATURE,
        MISSING_OPTIONAL_LIBRARY,
        UNKNOWN_JOB_KEY,
        UNKNOWN_NAME_IN_JOB,
        UNKNOWN_CONTEXT_KEY,
        INFER_WITHOUT_ENDPOINT,
        JOB_PATH_OUTSIDE_WORKSPACE,
    )
)
"""Rules that may be harmless where the job is deployed, but that block a local run."""
