"""The diagnostic rules for CXL."""

from clinker_engine.base.diagnostics import Rule, Severity

TYPE_ERROR = Rule(
    "E200",
    "Incompatible types",
    (
        "CXL converts implicitly only from an int to a float or a decimal. Otherwise convert one operand with a "
        "method such as `to_int()` or `to_string()`. A condition must be true or false for every row, so one that "
        "reads a nullable column needs a fallback: `amount > 0 ?? false`. In an aggregate, a column outside "
        "`group_by` may be read only inside an aggregate function such as `sum`."
    ),
)
SYNTAX_ERROR = Rule(
    "E202",
    "CXL syntax error",
    (
        "The logical operators are `and`, `or` and `not`, and equality is `==`. A line break ends a statement, even "
        "inside parentheses or after an operator. It is allowed only before `else`, and between the items of `match "
        "{ }`, `[ ]` and `{ }`. Split a long expression with `let`."
    ),
)
UNKNOWN_NAME = Rule(
    "E203",
    "Unknown name",
    (
        "A name refers to an earlier `let` or to a column of the node's input. It never refers to an `emit` of the "
        "same node: to use a value twice, compute it in a `let`. A `$` variable must be declared, and a module must "
        "be imported with `use`."
    ),
)
WHERE_NOT_BOOL = Rule(
    "E303",
    "A combine's `where` is not a condition",
    (
        "`where` must be true or false for every pair of rows. Write a comparison, and add a fallback if its columns "
        "are nullable: `(a.day <= b.day ?? false)`."
    ),
)
UNKNOWN_COLUMN_IN_WHERE = Rule(
    "E304",
    "A combine's `where` reads an unknown column",
    "Write `QUALIFIER.column`, where the qualifier is a key of the combine's `input`, and that input has the column.",
)
UNKNOWN_COLUMN_IN_COMBINE_BODY = Rule(
    "E308",
    "A combine's `cxl` reads an unknown column",
    """Write `QUALIFIER.column`, where the qualifier is a key of the combine's `input`, not the name of a node. To read
    a key of a map, index it: `orders.address["city"]`.""",
)
COMPUTED_DOCUMENT_INDEX = Rule(
    "E340",
    "A `$doc` value has a computed index",
    (
        "The parts of an envelope to retain are determined before any row is read, so an index into `$doc` must be a "
        "literal. Assign the whole value to a `let`, and index that variable."
    ),
)
HEADER_READS_COLUMN = Rule(
    "E353",
    "An envelope's header reads a column",
    """A header is written before the first row, so it can read only `$vars`, `$source`, `$pipeline` and `$doc`. A total
    over the rows belongs in the footer.""",
)
UNSUPPORTED_FOOTER_AGGREGATE = Rule(
    "E354",
    "An envelope's footer cannot compute this aggregate",
    (
        "A footer supports `count`, `sum`, `avg`, `min` and `max`, with a column name or `*` as the argument. "
        "Compute anything else in a transform before the envelope."
    ),
)
UNKNOWN_METHOD = Rule(
    "unknown-method",
    "Unknown method",
    "CXL has a fixed set of methods, listed in the manual. Define your own functions in a module.",
)
AMBIGUOUS_COLUMN = Rule(
    "ambiguous-column",
    "Several inputs of a combine have this column",
    "Qualify the column with its input: `QUALIFIER.column`.",
)
MISPLACED_CXL = Rule(
    "misplaced-cxl",
    "This CXL is not allowed in this context",
    (
        "`$window` needs a transform with an `analytic_window`. Aggregate functions are allowed in the emits of an "
        "aggregate, in a cull rule and in a footer. An aggregate cannot write variables. `distinct` and `emit each` "
        "need a transform, and an `emit each` block cannot contain `filter` or `distinct`. A selector reads only "
        "labels. A module contains only `use`, `let` and `fn`."
    ),
)
MODULE_ERROR = Rule(
    "module-error",
    "A module cannot be used",
    (
        "The module's file is missing, modules import each other, a name is declared twice, or constants depend on "
        "each other. `use a.b` looks for `a/b.cxl` under the rules directory, unless the catalog maps that id to a "
        "file."
    ),
)
UNREACHABLE_CONDITION = Rule(
    "unreachable",
    "A condition or match arm is unreachable",
    (
        "The first true condition is selected, and an earlier condition already matches every row that this one "
        "would. Put the narrower condition first, or remove this one."
    ),
    Severity.WARNING,
    marks_unnecessary_code=True,
)
UNUSED_LET = Rule(
    "unused-let",
    "A `let` is never read",
    """A `let` never reaches the output. Use it, change it to `emit`, or remove it. A name that begins with `_` is
    exempt.""",
    Severity.WARNING,
    marks_unnecessary_code=True,
)
OVERWRITTEN_EMIT = Rule(
    "overwritten-emit",
    "A later `emit` replaces this one",
    "The last `emit` of a name wins, and no statement can read an earlier one. Rename or remove one of the two.",
    Severity.WARNING,
    marks_unnecessary_code=True,
)
STALE_READ = Rule(
    "stale-read",
    "A column is read after the same node overwrote it",
    (
        "A column name always reads the input row, so this is the value before the `emit`. To use the new value, "
        "compute it in a `let`. If you intend the old value, move this statement above the `emit`."
    ),
    Severity.WARNING,
)
CONSTANT_CONDITION = Rule(
    "constant-condition",
    "A condition has the same result for every row",
    (
        "Common causes: `<` or `>` with `null` gives null, `type_of()` returns lower-case names, a value cannot "
        "equal two different values, and a condition that is not a bool is never true."
    ),
    Severity.WARNING,
)
ALWAYS_NULL = Rule(
    "always-null",
    "An expression is always null",
    (
        "The expression is valid, but never has a value. Common causes: a method without its parentheses, arithmetic "
        "on strings or dates, and `hour()` of a date."
    ),
    Severity.WARNING,
)
BAD_DATE_FORMAT = Rule(
    "bad-date-format",
    "Invalid date format",
    (
        "Date formats use strftime specifiers: `%Y-%m-%d %H:%M:%S`. `%m` is the month and `%M` the minute. To parse "
        "a date, a format needs the year, month and day; to parse a date_time, also the hour and minute. CXL values "
        "have no time zone to write. To parse a fraction of a second, use `%.f`: `%f` reads a number of nanoseconds."
    ),
    Severity.WARNING,
)
NO_EFFECT = Rule(
    "no-effect",
    "This CXL has no effect",
    (
        "The value of an expression outside `emit`, `let` or `filter` is discarded. Often the line was intended to "
        "continue the previous one, but a line break ends a statement. A write to an undeclared variable, a `fn` "
        "outside a module and an extra argument also have no effect."
    ),
    Severity.WARNING,
)
VARIABLE_TYPE_MISMATCH = Rule(
    "variable-type",
    "A variable is assigned a value of another type",
    "Code that reads the variable is checked against its declared type, but would receive a value of another type.",
    Severity.WARNING,
)
