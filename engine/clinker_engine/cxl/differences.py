"""Differences between our CXL and upstream's that the checker can detect."""

from clinker_engine.base.compatibility import Difference

STRING_COLUMN_PLUS = Difference(
    "string-column-plus",
    "`+` on a string column",
    local="`+` joins string columns.",
    upstream="Upstream rejects a string column name as an operand of `+` (E200).",
    rewrite="Add `.to_string()` to the column.",
    is_legacy_syntax=True,
)
NON_ASCII_LITERAL = Difference(
    "non-ascii-literal",
    "Non-ASCII string literals",
    local="A string literal may contain any Unicode character.",
    upstream="Upstream reads each UTF-8 byte of a string literal as a separate character.",
    rewrite="Put the text in a `$vars` variable.",
)
COMPUTED_REGEX = Difference(
    "computed-pattern",
    "Computed patterns",
    local="A pattern may come from a variable, a `let` or a column.",
    upstream="Upstream gives null unless the pattern is a literal.",
)
ROUND_TO_ON_INT = Difference(
    "round-to-on-int",
    "`round_to` on an int",
    local="The int is returned unchanged.",
    upstream="Upstream gives null for `round_to` on an int.",
    rewrite="Use `round`.",
)
INT_OVERFLOW = Difference(
    "int-limits",
    "The limits of an int",
    local="`abs` of the smallest int is an overflow error. NaN, or a float outside the int range, does not convert.",
    upstream=(
        "Upstream returns the smallest int unchanged from `abs`. It converts a float outside the int range "
        "to the nearest limit, and NaN to 0."
    ),
)
TRY_CONVERSION_OF_DECIMAL = Difference(
    "try-on-decimal",
    "`try_int` and `try_float` on a decimal",
    local="They convert it.",
    upstream="Upstream gives null for `try_int` and `try_float` on a decimal.",
    rewrite="Use `to_int` or `to_float`.",
)
DATE_TIME_CALENDAR_ARITHMETIC = Difference(
    "calendar-on-date-time",
    "Calendar arithmetic on a date_time",
    local="""`add_months` and `add_years` keep the time of day. `diff_days`, `diff_months` and `diff_years` count from
    the calendar day.""",
    upstream="""Upstream gives null for `add_months`, `add_years`, `diff_days`, `diff_months` and `diff_years` on
    a date_time.""",
    rewrite='If the time of day is not needed, convert first with `.format_date("%F").to_date()`.',
)
DATE_VARIABLE = Difference(
    "date-variable",
    "Date variables",
    local="`date` and `datetime` variables have those types.",
    upstream="Upstream keeps a date variable as text, so comparisons are false and date methods give null.",
    rewrite="Declare it as a string, and call `to_date()` or `to_datetime()`.",
)
DOTTED_PATH = Difference(
    "dotted-path",
    "Dotted paths",
    local="""`a.b` reads the declared column of that name, or else the key `b` of the map `a`. Its names and types are
    checked.""",
    upstream="Upstream reads a dotted path as the column named by its last part, or null.",
    rewrite='Write `a["b"]` for a map, and give a dotted column another name with `source_name`.',
)
CONTAINER_EQUALITY = Difference(
    "container-equality",
    "Comparing arrays and maps",
    local="`==` and `!=` compare their content.",
    upstream="Upstream treats any two arrays or maps as unequal.",
    rewrite="Compare their `to_string()`.",
)
EMPTY_EMIT_EACH = Difference(
    "empty-each",
    "`emit each` over an empty array",
    local="Plain `emit each` over an empty or null array writes no row.",
    upstream=(
        "Upstream keeps a row whose `emit each` array is empty or null, and then stops the run with E314 "
        "if the block emits a new column."
    ),
)
MULTIPLE_DISTINCT_STATEMENTS = Difference(
    "distinct-keys",
    "Several `distinct` statements",
    local="Each statement has its own keys.",
    upstream="Upstream shares one set of keys among a node's `distinct` statements.",
    rewrite="Put each `distinct` in a separate transform.",
)
LOCAL_IN_WINDOWED_TRANSFORM = Difference(
    "local-in-window",
    "`let` in a windowed transform",
    local="A windowed transform may use `let` names, closures, loops and a module's functions.",
    upstream="Upstream treats every name in a windowed transform as a column, and rejects this one (E150b).",
    rewrite="Inline it, or move it to another transform.",
)
METHOD_ON_WINDOW_RESULT = Difference(
    "method-on-window",
    "Methods on a window's result",
    local="A method may be called on the result of a `$window` function.",
    upstream="Upstream rejects a method on the result of a `$window` function (E150b).",
    rewrite="Call it in the next transform.",
)
WINDOW_DISTINCT = Difference(
    "window-distinct",
    "`$window.distinct`",
    local="It lists the distinct values in order of first occurrence.",
    upstream="Upstream cannot parse `$window.distinct`.",
)
WINDOW_EXPRESSION_ARGUMENT = Difference(
    "window-of-expression",
    "Window functions of an expression",
    local="The argument of a window function may be any expression.",
    upstream="Upstream gives null unless this window function's argument is a column name.",
    rewrite="Emit the value in an earlier transform.",
)
METHOD_ON_SOURCE_VARIABLE = Difference(
    "method-on-source",
    "Methods on a `$source` member",
    local="`$source.file.file_stem()` calls the method.",
    upstream="Upstream reads this as `$source.INPUT.KEY`, and refuses it.",
    rewrite="Put the member in parentheses.",
)
LET_TYPE_INFERENCE = Difference(
    "let-type",
    "The type of a `let`",
    local="A `let` has the type of its value, whatever it shadows and however it is used.",
    upstream=(
        "Upstream infers a `let`'s type from its uses and from a column of the same name, and reports a "
        "type conflict here (E200)."
    ),
    rewrite="Rename or inline the `let`.",
)
LEADING_BLANK_LINE = Difference(
    "late-condition",
    "An expression after a blank line",
    local="Blank lines and comments may precede a condition or another single expression.",
    upstream="Upstream rejects an expression that does not start on the first line of its value.",
)
ERRORS_REPORTED_BEFORE_RUN = Difference(
    "early-cxl-errors",
    "CXL errors that are reported before a run",
    local=(
        "These are errors when checking: an unknown method; a value where a method takes a closure; a "
        "non-numeric argument of `weighted_avg`, `lag` or `lead`; `filter` or `distinct` in `emit each`; `emit "
        "each` in a combine; `distinct by` an unknown name; an aggregate function in a `trace` or a transform's "
        "unused `let`; `$window` in a route, or inside another window function; `*` in any function but "
        "`count`; in a module, a type error, a duplicate name or a `$` variable that the pipeline does not "
        "declare."
    ),
    upstream="Upstream passes them in `--dry-run`, and then fails, crashes or gives null in the run.",
)
NON_INT_COUNT_ARGUMENT = Difference(
    "non-int-count",
    "A decimal as a count or an index",
    local="A decimal argument where a method takes an int is truncated, as is a float given to `remove`.",
    upstream="Upstream gives null or ignores the argument if it is a decimal, or a float given to `remove`.",
    rewrite="Add `.to_int()`.",
)
DECIMAL_WITH_FLOAT = Difference(
    "decimal-with-float",
    "A decimal combined with a float at run time",
    local="`==` compares their values. Arithmetic, ordering, `min`, `max` and `clamp` fail the row.",
    upstream="""Upstream cannot combine a decimal with a float: arithmetic gives null, a comparison is false,
    `min` and `max` return their argument, and `clamp` ignores the bound.""",
    rewrite="Convert one with `to_decimal()` or `to_float()`.",
)
NON_BOOL_OPERAND = Difference(
    "non-bool-operand",
    "`and` and `or` on a value that is not a bool",
    local="The operand is treated as null.",
    upstream=(
        "Upstream may return an operand of `and` or `or` that is not a bool, or give null for the whole expression."
    ),
    rewrite="Use a comparison as the operand.",
)
UNQUALIFIED_COLUMN = Difference(
    "unqualified-column",
    "An unqualified column in a combine",
    local="An unqualified name reads the column of the one input that has it.",
    upstream="""Upstream gives null for an unqualified column in a combine of two inputs, unless the combine also
    reads it with its qualifier.""",
    rewrite="Add the qualifier.",
)
COMBINE_READ_IN_INDEX_OR_CLOSURE = Difference(
    "nested-combine-read",
    "A combine's column in an index or a closure",
    local="A combine may read its columns anywhere.",
    upstream="""Upstream gives null for a column that a combine of two inputs reads only in a closure or on either
    side of `[ ]`.""",
    rewrite="Read the qualified column in a `let` too.",
)
RECORD_VARIABLE_IN_COMBINE = Difference(
    "record-in-combine",
    "`$record` in a combine",
    local="A combine reads the `$record` variables of its driver.",
    upstream="Upstream gives null for a `$record` variable in a combine.",
    rewrite="Emit it as a column before the combine.",
)
PIPELINE_TOTAL_COUNT = Difference(
    "total-count",
    "`$pipeline.total_count`",
    local="It is the number of rows read so far.",
    upstream="Upstream gives 0 for `$pipeline.total_count` on every row.",
    rewrite="Use `$source.row`.",
)
KEYWORD_AS_MEMBER_NAME = Difference(
    "keyword-member",
    "A keyword after a dot",
    local="Any word may follow a dot.",
    upstream="Upstream cannot parse a variable that is named like a keyword, or a column named `in` or `for`.",
    rewrite="Rename it.",
)
DECIMAL_NUMERIC_COMPARISON = Difference(
    "numeric-column",
    "Comparing a decimal with a `numeric`",
    local="A decimal compares with the result of `abs`, `min`, `max` or `clamp`.",
    upstream="Upstream rejects a column name in this comparison of a decimal with a `numeric` (E200).",
    rewrite="Add `.to_decimal()` to the column.",
)
COLUMN_MISSING_FROM_EMIT_EACH = Difference(
    "late-emit",
    "A column that an `emit each` block lacks",
    local="It is null in that block's rows.",
    upstream="Upstream stops the run with E314 if the rows of an `emit each` block lack a new column.",
    rewrite="Emit the column before the first block.",
)
SHADOWING_LET_IN_EMIT_EACH = Difference(
    "let-in-block",
    "A `let` in `emit each` that shadows a column",
    local="It shadows the column for the rest of that element only.",
    upstream="Upstream keeps using this `let` instead of the column for later elements, and after the block.",
    rewrite="Rename the `let`.",
)
CXL_SIZE_LIMITS = Difference(
    "cxl-limits",
    "Long CXL",
    local="CXL may be as long as its file, and a chain of `else if` or `??` has no limit.",
    upstream="""Upstream rejects CXL of more than 64 KiB, a chain of `else if` or `??` that nests more than 256
    deep, and more than 32 nested `emit each` blocks.""",
    rewrite="Split the node, or use a `match`.",
)
