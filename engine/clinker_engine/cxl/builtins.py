"""The table of methods, aggregate functions, window functions and built-in `$` variables.

It drives type checking, completion, hover, signature help and the manual. The runtime has one kernel per entry.
"""

from enum import Enum
from typing import NamedTuple

from clinker_engine.cxl.types import (
    ANY,
    ARRAY,
    BOOL,
    DATE,
    DATE_TIME,
    DECIMAL,
    FLOAT,
    INT,
    MAP,
    NUMERIC,
    STRING,
    Kind,
    Type,
)


class ReceiverType(NamedTuple):
    """The kinds that a method may be called on. Empty `kinds` accepts every kind."""

    label: str
    kinds: tuple[Kind, ...] = ()

    def accepts(self, kind: Kind) -> bool:
        return not self.kinds or kind in self.kinds or kind in (Kind.ANY, Kind.NULL, Kind.UNKNOWN)


STRING_RECEIVER = ReceiverType("string", (Kind.STRING,))
STRING_OR_ARRAY_RECEIVER = ReceiverType("string or array", (Kind.STRING, Kind.ARRAY))
NUMBER_RECEIVER = ReceiverType("number", (Kind.INT, Kind.FLOAT, Kind.DECIMAL, Kind.NUMERIC))
DATE_RECEIVER = ReceiverType("date or date_time", (Kind.DATE, Kind.DATE_TIME))
ARRAY_RECEIVER = ReceiverType("array", (Kind.ARRAY,))
MAP_RECEIVER = ReceiverType("map", (Kind.MAP,))
ANY_RECEIVER = ReceiverType("any")


class ArgumentForm(Enum):
    """How an argument is interpreted, in addition to its type."""

    VALUE = "value"
    CLOSURE = "closure"
    PATTERN = "pattern"
    DATE_FORMAT = "date format"


class BuiltinParameter(NamedTuple):
    name: str
    type: Type
    is_optional: bool = False
    is_variadic: bool = False
    form: ArgumentForm = ArgumentForm.VALUE

    @property
    def label(self) -> str:
        if self.form is ArgumentForm.CLOSURE:
            return f"it => {self.name}"
        return f"{self.name}{'?' * self.is_optional}: {self.type}{'...' * self.is_variadic}"


class BuiltinFunction(NamedTuple):
    """`example_result` is the value of `example` as JSON, as `cxl eval` prints it.

    Examples of aggregates run over `EXAMPLE_ROWS` as one group. Examples of window functions run over the same rows as
    one partition sorted by `amount`, and their result lists the value of each row.
    """

    name: str
    parameters: tuple[BuiltinParameter, ...]
    result_type: Type
    doc: str
    example: str
    example_result: str
    receiver: ReceiverType = ANY_RECEIVER
    preserved_kinds: tuple[Kind, ...] = ()
    """If the receiver, or a function's first argument, has one of these kinds, it replaces `result_type`."""
    accepts_null_receiver: bool = False
    """Whether the method handles a null receiver. Every other method returns null for it."""
    returns_row: bool = False
    """Whether this window function is followed by a column, as in `$window.lag(1).amount`."""

    @property
    def signature(self) -> str:
        return f"{self.name}({', '.join(parameter.label for parameter in self.parameters)}) -> {self.result_type}"


class BuiltinVariable(NamedTuple):
    type: Type
    doc: str


EXAMPLE_ROWS = ({"amount": 10, "qty": 1}, {"amount": 10, "qty": 3}, {"amount": 40, "qty": 4})

_COUNT_PARAMETERS = (BuiltinParameter("count", INT),)
_PADDING_PARAMETERS = (BuiltinParameter("width", INT), BuiltinParameter("filler", STRING, is_optional=True))
_REGEX_PARAMETER = BuiltinParameter("pattern", STRING, form=ArgumentForm.PATTERN)
_DATE_FORMAT_PARAMETERS = (BuiltinParameter("format", STRING, is_optional=True, form=ArgumentForm.DATE_FORMAT),)
_PREDICATE_PARAMETERS = (BuiltinParameter("condition", ANY, form=ArgumentForm.CLOSURE),)
_MAPPER_PARAMETERS = (BuiltinParameter("value", ANY, form=ArgumentForm.CLOSURE),)
_DATE_OPERAND_PARAMETERS = (BuiltinParameter("other", DATE),)
_NUMBER_OPERAND_PARAMETERS = (BuiltinParameter("other", NUMERIC),)
_NUMERIC_VALUE_PARAMETERS = (BuiltinParameter("value", NUMERIC),)
_ANY_VALUE_PARAMETERS = (BuiltinParameter("value", ANY),)
_CONDITION_PARAMETERS = (BuiltinParameter("condition", BOOL),)
_ROW_OFFSET_PARAMETERS = (BuiltinParameter("rows", INT, is_optional=True),)
_DECIMAL_KINDS = (Kind.DECIMAL,)
_DATE_TIME_KINDS = (Kind.DATE_TIME,)
_ALL_KINDS = tuple(Kind)
_EXAMPLE_PATH = '"/data/sales.csv"'
_EXAMPLE_DATE_TIME = '"2024-03-15T12:30:45".to_datetime()'


def _bind_receiver_type(receiver: ReceiverType, *methods: BuiltinFunction) -> tuple[BuiltinFunction, ...]:
    return tuple(method._replace(receiver=receiver) for method in methods)


# fmt: off
METHOD_GROUPS: dict[str, tuple[BuiltinFunction, ...]] = {
    "Strings": _bind_receiver_type(
        STRING_RECEIVER,
        BuiltinFunction("upper", (), STRING, "The text in upper case.", '"Ada".upper()', '"ADA"'),
        BuiltinFunction("lower", (), STRING, "The text in lower case.", '"Ada".lower()', '"ada"'),
        BuiltinFunction("trim", (), STRING, "The string without leading and trailing whitespace.",
                        '" a ".trim()', '"a"'),
        BuiltinFunction("trim_start", (), STRING, "The string without leading whitespace.",
                        '" a ".trim_start()', '"a "'),
        BuiltinFunction("trim_end", (), STRING, "The string without trailing whitespace.", '" a ".trim_end()', '" a"'),
        BuiltinFunction("starts_with", (BuiltinParameter("prefix", STRING),), BOOL,
                        "Whether the text begins with `prefix`.", '"INV-7".starts_with("INV")', "true"),
        BuiltinFunction("ends_with", (BuiltinParameter("suffix", STRING),), BOOL,
                        "Whether the text ends with `suffix`.", '"a.csv".ends_with(".csv")', "true"),
        BuiltinFunction("contains", (BuiltinParameter("part", STRING),), BOOL, "Whether `part` occurs in the text.",
                        '"north-east".contains("h-e")', "true"),
        BuiltinFunction("replace", (BuiltinParameter("old", STRING), BuiltinParameter("new", STRING)), STRING,
                        "The string with every `old` replaced by `new`.", '"1-2-3".replace("-", "/")', '"1/2/3"'),
        BuiltinFunction("substring",
                        (BuiltinParameter("start", INT), BuiltinParameter("length", INT, is_optional=True)), STRING,
                        "`length` characters from the zero-based index `start`, or all remaining characters.",
                        '"pipeline".substring(1, 3)', '"ipe"'),
        BuiltinFunction("left", _COUNT_PARAMETERS, STRING, "The first `count` characters.",
                        '"pipeline".left(4)', '"pipe"'),
        BuiltinFunction("right", _COUNT_PARAMETERS, STRING, "The last `count` characters.",
                        '"pipeline".right(4)', '"line"'),
        BuiltinFunction("pad_left", _PADDING_PARAMETERS, STRING,
                        "The string padded on the left to `width`, with spaces or `filler`.",
                        '"7".pad_left(3, "0")', '"007"'),
        BuiltinFunction("pad_right", _PADDING_PARAMETERS, STRING,
                        "The string padded on the right to `width`, with spaces or `filler`.",
                        '"7".pad_right(3, ".")', '"7.."'),
        BuiltinFunction("repeat", _COUNT_PARAMETERS, STRING, "The string repeated `count` times.",
                        '"-=".repeat(2)', '"-=-="'),
        BuiltinFunction("reverse", (), STRING, "The characters in reverse order.", '"abc".reverse()', '"cba"'),
        BuiltinFunction("split", (BuiltinParameter("separator", STRING),), ARRAY,
                        "The substrings between the separators.", '"a;b".split(";")', '["a", "b"]'),
        BuiltinFunction("concat", (BuiltinParameter("text", STRING, is_variadic=True),), STRING,
                        "The text followed by each argument that is not null.", '"a".concat("-", "b")', '"a-b"'),
        BuiltinFunction("matches", (_REGEX_PARAMETER,), BOOL,
                        "Whether the regular expression matches anywhere. Anchor it with `^` and `$`.",
                        '"A12".matches("^[A-Z][0-9]+$")', "true"),
        BuiltinFunction("capture", (_REGEX_PARAMETER, BuiltinParameter("group", INT, is_optional=True)), STRING,
                        "The first match of the regular expression, or one group of it; null if there is none.",
                        '"INV-42".capture("-([0-9]+)", 1)', '"42"'),
    ),
    "Strings and arrays": _bind_receiver_type(
        STRING_OR_ARRAY_RECEIVER,
        BuiltinFunction("length", (), INT, "The number of characters, or of elements.", '"abc".length()', "3"),
        BuiltinFunction("join", (BuiltinParameter("separator", STRING),), STRING,
                        "An array's elements as one string, with `separator` between them.",
                        '[1, 2].join("+")', '"1+2"'),
        BuiltinFunction("find", (_REGEX_PARAMETER,), BOOL,
            "On a string, the same as `matches`. On an array, `find(it => condition)` is the first match, or null.",
                        "[1, 5, 9].find(it => it > 3)", "5"),
    ),
    "Paths": _bind_receiver_type(
        STRING_RECEIVER,
        BuiltinFunction("file_name", (), STRING, "The last part of a path.",
                        f"{_EXAMPLE_PATH}.file_name()", '"sales.csv"'),
        BuiltinFunction("file_stem", (), STRING, "The file's name without its extension.",
                        f"{_EXAMPLE_PATH}.file_stem()", '"sales"'),
        BuiltinFunction("extension", (), STRING, "The file's extension without the dot, or null.",
                        f"{_EXAMPLE_PATH}.extension()", '"csv"'),
        BuiltinFunction("parent", (), STRING, "The path without its last part.",
                        f"{_EXAMPLE_PATH}.parent()", '"/data"'),
        BuiltinFunction("parent_name", (), STRING, "The name of the file's directory.",
                        f"{_EXAMPLE_PATH}.parent_name()", '"data"'),
    ),
    "Numbers": _bind_receiver_type(
        NUMBER_RECEIVER,
        BuiltinFunction("abs", (), NUMERIC, "The absolute value.", "(-3).abs()", "3", preserved_kinds=_DECIMAL_KINDS),
        BuiltinFunction("ceil", (), INT, "The number rounded up. A decimal stays a decimal.",
                        "1.2.ceil()", "2", preserved_kinds=_DECIMAL_KINDS),
        BuiltinFunction("floor", (), INT, "The number rounded down. A decimal stays a decimal.",
                        "1.8.floor()", "1", preserved_kinds=_DECIMAL_KINDS),
        BuiltinFunction("round", (BuiltinParameter("places", INT, is_optional=True),), FLOAT,
            "The number rounded to `places` (default 0). Ties round away from zero, or to even for a decimal.",
                        "2.5.round()", "3.0", preserved_kinds=_DECIMAL_KINDS),
        BuiltinFunction("round_to", (BuiltinParameter("places", INT),), FLOAT,
                        "The same as `round`, with `places` required.",
                        "1.236.round_to(2)", "1.24", preserved_kinds=_DECIMAL_KINDS),
        BuiltinFunction("clamp", (BuiltinParameter("low", NUMERIC), BuiltinParameter("high", NUMERIC)), NUMERIC,
                        "The number, limited to `low`..`high`.", "12.clamp(1, 10)", "10"),
        BuiltinFunction("min", _NUMBER_OPERAND_PARAMETERS, NUMERIC, "The smaller of the two numbers.", "4.min(9)", "4"),
        BuiltinFunction("max", _NUMBER_OPERAND_PARAMETERS, NUMERIC, "The larger of the two numbers.", "4.max(9)", "9"),
    ),
    "Dates": _bind_receiver_type(
        DATE_RECEIVER,
        BuiltinFunction("year", (), INT, "The year.", "#2024-03-15#.year()", "2024"),
        BuiltinFunction("month", (), INT, "The month, from 1 to 12.", "#2024-03-15#.month()", "3"),
        BuiltinFunction("day", (), INT, "The day of the month.", "#2024-03-15#.day()", "15"),
        BuiltinFunction("hour", (), INT, "The hour, from 0 to 23. Null for a date.",
                        f"{_EXAMPLE_DATE_TIME}.hour()", "12"),
        BuiltinFunction("minute", (), INT, "The minute. Null for a date.", f"{_EXAMPLE_DATE_TIME}.minute()", "30"),
        BuiltinFunction("second", (), INT, "The second. Null for a date.", f"{_EXAMPLE_DATE_TIME}.second()", "45"),
        BuiltinFunction("add_days", (BuiltinParameter("days", INT),), DATE,
                        "The date `days` days later, or earlier if negative.",
                        "#2024-02-28#.add_days(2)", '"2024-03-01"', preserved_kinds=_DATE_TIME_KINDS),
        BuiltinFunction("add_months", (BuiltinParameter("months", INT),), DATE,
                        "The date `months` months later, or that month's last day if it is too short.",
                        "#2023-03-31#.add_months(1)", '"2023-04-30"', preserved_kinds=_DATE_TIME_KINDS),
        BuiltinFunction("add_years", (BuiltinParameter("years", INT),), DATE,
                        "The date `years` years later. 29 February may become 28 February.",
                        "#2020-02-29#.add_years(2)", '"2022-02-28"', preserved_kinds=_DATE_TIME_KINDS),
        BuiltinFunction("diff_days", _DATE_OPERAND_PARAMETERS, INT, "The days from `other` to this date.",
                        "#2024-01-10#.diff_days(#2024-01-03#)", "7"),
        BuiltinFunction("diff_months", _DATE_OPERAND_PARAMETERS, INT, "The whole months from `other` to this date.",
                        "#2024-04-10#.diff_months(#2024-01-20#)", "2"),
        BuiltinFunction("diff_years", _DATE_OPERAND_PARAMETERS, INT, "The whole years from `other` to this date.",
                        "#2024-04-10#.diff_years(#2000-06-01#)", "23"),
        BuiltinFunction("format_date", (BuiltinParameter("format", STRING, form=ArgumentForm.DATE_FORMAT),), STRING,
                        "The date as text, in a strftime format.",
                        '#2024-03-15#.format_date("%d.%m.%Y")', '"15.03.2024"'),
    ),
    "Arrays": _bind_receiver_type(
        ARRAY_RECEIVER,
        BuiltinFunction("filter", _PREDICATE_PARAMETERS, ARRAY, "The elements for which the condition is true.",
                        "[1, 5, 9].filter(it => it > 3)", "[5, 9]"),
        BuiltinFunction("map", _MAPPER_PARAMETERS, ARRAY, "The closure's value for each element.",
                        "[1, 2].map(it => it * 10)", "[10, 20]"),
        BuiltinFunction("flat_map", _MAPPER_PARAMETERS, ARRAY,
                        "The closure's arrays, concatenated. A null result is skipped.",
                        "[1, 2].flat_map(it => [it, 0])", "[1, 0, 2, 0]"),
        BuiltinFunction("any", _PREDICATE_PARAMETERS, BOOL, "Whether the condition is true for some element.",
                        "[1, 5].any(it => it > 3)", "true"),
        BuiltinFunction("remove", (BuiltinParameter("position", INT),), ARRAY,
                        "The array without the element at `position`, counted from 0.",
                        "[7, 8, 9].remove(0)", "[8, 9]"),
    ),
    "Maps": _bind_receiver_type(
        MAP_RECEIVER,
        BuiltinFunction("keys", (), ARRAY, "The keys, in order.", "{a: 1, b: 2}.keys()", '["a", "b"]'),
        BuiltinFunction("values", (), ARRAY, "The values, in order.", "{a: 1, b: 2}.values()", "[1, 2]"),
        BuiltinFunction("merge", (BuiltinParameter("other", MAP),), MAP,
                        "The entries of both maps. `other` overrides a shared key.",
                        "{a: 1, b: 2}.merge({b: 3})", '{"a": 1, "b": 3}'),
        BuiltinFunction("set", (BuiltinParameter("path", STRING), BuiltinParameter("value", ANY)), MAP,
                        "The map with `value` at a key, or a path like `a.b[0]`.",
                        '{a: 1}.set("b.c", 2)', '{"a": 1, "b": {"c": 2}}'),
        BuiltinFunction("unset", (BuiltinParameter("path", STRING),), MAP,
                        "The map without the entry at a key, or at a path like `a.b[0]`.",
                        '{a: {b: 1, c: 2}}.unset("a.b")', '{"a": {"c": 2}}'),
        BuiltinFunction("remove_field", (BuiltinParameter("key", STRING),), MAP, "The map without a top-level key.",
                        '{a: 1, b: 2}.remove_field("a")', '{"b": 2}'),
    ),
    "Conversions": (
        BuiltinFunction("to_int", (), INT,
                        "Converts to an int, truncating toward zero. Fails the row on invalid input.",
                        '"12".to_int()', "12"),
        BuiltinFunction("to_float", (), FLOAT, "Converts to a float. Fails the row on invalid input.",
                        '"1.5".to_float()', "1.5"),
        BuiltinFunction("to_decimal", (), DECIMAL, "Converts to a decimal. Fails the row on invalid input.",
                        '"1.50".to_decimal()', '"1.50"'),
        BuiltinFunction("to_string", (), STRING, "The value as text. Null stays null.", "12.to_string()", '"12"'),
        BuiltinFunction("to_bool", (), BOOL,
                        "An int, or `true yes 1 false no 0` in any case, as a bool. Fails the row otherwise.",
                        '"Yes".to_bool()', "true"),
        BuiltinFunction("to_date", _DATE_FORMAT_PARAMETERS, DATE,
                        "Parses a date in ISO format or `format`. Fails the row on invalid input.",
                        '"15.03.2024".to_date("%d.%m.%Y")', '"2024-03-15"'),
        BuiltinFunction("to_datetime", _DATE_FORMAT_PARAMETERS, DATE_TIME,
                        "Parses a date_time in ISO format or `format`. Fails the row on invalid input.",
                        _EXAMPLE_DATE_TIME, '"2024-03-15T12:30:45"'),
        BuiltinFunction("try_int", (), INT, "Like `to_int`, but null where that fails.", '"n/a".try_int()', "null"),
        BuiltinFunction("try_float", (), FLOAT, "Like `to_float`, but null where that fails.",
                        '"n/a".try_float() ?? 0.5', "0.5"),
        BuiltinFunction("try_decimal", (), DECIMAL, "Like `to_decimal`, but null where that fails.",
                        '"2.10".try_decimal()', '"2.10"'),
        BuiltinFunction("try_bool", (), BOOL, "Like `to_bool`, but null where that fails.",
                        '"perhaps".try_bool()', "null"),
        BuiltinFunction("try_date", _DATE_FORMAT_PARAMETERS, DATE, "Like `to_date`, but null where that fails.",
                        '"2024-02-30".try_date()', "null"),
        BuiltinFunction("try_datetime", _DATE_FORMAT_PARAMETERS, DATE_TIME,
                        "Like `to_datetime`, but null where that fails.", '"noon".try_datetime()', "null"),
        BuiltinFunction("format", (BuiltinParameter("format", STRING),), STRING,
                        "The same as `to_string`. The argument has no effect.", '1.5.format("")', '"1.5"'),
    ),
    "Any value": (
        BuiltinFunction("is_null", (), BOOL, "Whether the value is null.",
                        "null.is_null()", "true", accepts_null_receiver=True),
        BuiltinFunction("is_empty", (), BOOL, 'Whether the value is null, `""` or `[]`.',
                        '"".is_empty()', "true", accepts_null_receiver=True),
        BuiltinFunction("type_of", (), STRING, "The name of the value's type, in lower case.",
                        "1.5.type_of()", '"float"', accepts_null_receiver=True),
        BuiltinFunction("catch", (BuiltinParameter("fallback", ANY),), ANY,
                        "The value, or `fallback` if it is null. It does not catch errors.",
                        "null.catch(0)", "0", accepts_null_receiver=True),
        BuiltinFunction("debug", (BuiltinParameter("label", STRING, is_optional=True),), ANY,
                        "The value itself, logged under `label`.", '7.debug("seven")', "7"),
    ),
}

_AGGREGATE_DECLARATIONS = (
    BuiltinFunction("count", (BuiltinParameter("value", ANY, is_optional=True),), INT,
                    "The number of rows with `*`, or else of non-null values.", "count(*)", "3"),
    BuiltinFunction("sum", _NUMERIC_VALUE_PARAMETERS, NUMERIC, "The total of the values that are not null.",
                    "sum(amount)", "60", preserved_kinds=_ALL_KINDS),
    BuiltinFunction("avg", _NUMERIC_VALUE_PARAMETERS, FLOAT, "The mean of the values that are not null.",
                    "avg(amount)", "20.0", preserved_kinds=_DECIMAL_KINDS),
    BuiltinFunction("min", _ANY_VALUE_PARAMETERS, ANY, "The smallest value.",
                    "min(amount)", "10", preserved_kinds=_ALL_KINDS),
    BuiltinFunction("max", _ANY_VALUE_PARAMETERS, ANY, "The largest value.",
                    "max(amount)", "40", preserved_kinds=_ALL_KINDS),
    BuiltinFunction("collect", _ANY_VALUE_PARAMETERS, ARRAY, "The values in input order, nulls included.",
                    "collect(qty)", "[1, 3, 4]"),
    BuiltinFunction("weighted_avg", (*_NUMERIC_VALUE_PARAMETERS, BuiltinParameter("weight", NUMERIC)), FLOAT,
                    "The sum of `value * weight`, divided by the sum of `weight`.",
                    "weighted_avg(amount, qty)", "25.0", preserved_kinds=_DECIMAL_KINDS),
)

_WINDOW_FUNCTION_DECLARATIONS = (
    BuiltinFunction("sum", _NUMERIC_VALUE_PARAMETERS, NUMERIC, "The total over the whole partition.",
                    "$window.sum(qty)", "[8.0, 8.0, 8.0]"),
    BuiltinFunction("cumulative_sum", _NUMERIC_VALUE_PARAMETERS, NUMERIC,
                    "The running total, up to and including this row.",
                    "$window.cumulative_sum(qty)", "[1.0, 4.0, 8.0]"),
    BuiltinFunction("avg", _NUMERIC_VALUE_PARAMETERS, FLOAT, "The mean over the whole partition.",
                    "$window.avg(amount)", "[20.0, 20.0, 20.0]"),
    BuiltinFunction("min", _ANY_VALUE_PARAMETERS, ANY, "The partition's smallest value.",
                    "$window.min(qty)", "[1, 1, 1]"),
    BuiltinFunction("max", _ANY_VALUE_PARAMETERS, ANY, "The partition's largest value.",
                    "$window.max(qty)", "[4, 4, 4]"),
    BuiltinFunction("count", (), INT, "The number of rows in the partition.", "$window.count()", "[3, 3, 3]"),
    BuiltinFunction("row_number", (), INT, "This row's position in its partition, from 1.",
                    "$window.row_number()", "[1, 2, 3]"),
    BuiltinFunction("rank", (), INT, "This row's rank. Ties share one, and leave a gap.",
                    "$window.rank()", "[1, 1, 3]"),
    BuiltinFunction("dense_rank", (), INT, "This row's rank. Ties share one, and leave no gap.",
                    "$window.dense_rank()", "[1, 1, 2]"),
    BuiltinFunction("first_value", _ANY_VALUE_PARAMETERS, ANY, "The value in the partition's first row.",
                    "$window.first_value(qty)", "[1, 1, 1]"),
    BuiltinFunction("last_value", _ANY_VALUE_PARAMETERS, ANY, "The value in the partition's last row.",
                    "$window.last_value(qty)", "[4, 4, 4]"),
    BuiltinFunction("first", (), ANY, "The partition's first row. Name a column after it.",
                    "$window.first().qty", "[1, 1, 1]", returns_row=True),
    BuiltinFunction("last", (), ANY, "The partition's last row. Name a column after it.",
                    "$window.last().qty", "[4, 4, 4]", returns_row=True),
    BuiltinFunction("lag", _ROW_OFFSET_PARAMETERS, ANY,
                    "The row `rows` rows earlier (default 1). Name a column after it.",
                    "$window.lag(1).qty", "[null, 1, 3]", returns_row=True),
    BuiltinFunction("lead", _ROW_OFFSET_PARAMETERS, ANY,
                    "The row `rows` rows later (default 1). Name a column after it.",
                    "$window.lead(1).qty", "[3, 4, null]", returns_row=True),
    BuiltinFunction("any", _CONDITION_PARAMETERS, BOOL, "Whether the condition holds for some row.",
                    "$window.any(qty > 3)", "[true, true, true]"),
    BuiltinFunction("exists", _CONDITION_PARAMETERS, BOOL, "The same as `any`.",
                    "$window.exists(qty > 9)", "[false, false, false]"),
    BuiltinFunction("every", _CONDITION_PARAMETERS, BOOL, "Whether the condition holds for all rows.",
                    "$window.every(qty > 0)", "[true, true, true]"),
    BuiltinFunction("not_exists", _CONDITION_PARAMETERS, BOOL, "Whether the condition holds for no row.",
                    "$window.not_exists(qty > 9)", "[true, true, true]"),
    BuiltinFunction("collect", _ANY_VALUE_PARAMETERS, ARRAY, "The partition's values that are not null.",
                    "$window.collect(qty)", "[[1, 3, 4], [1, 3, 4], [1, 3, 4]]"),
    BuiltinFunction("distinct", _ANY_VALUE_PARAMETERS, ARRAY,
                    "The partition's distinct values, in order of first occurrence.",
                    "$window.distinct(amount)", "[[10, 40], [10, 40], [10, 40]]"),
)
# fmt: on

METHOD_BY_NAME = {method.name: method for group in METHOD_GROUPS.values() for method in group}
AGGREGATE_BY_NAME = {function.name: function for function in _AGGREGATE_DECLARATIONS}
WINDOW_FUNCTION_BY_NAME = {function.name: function for function in _WINDOW_FUNCTION_DECLARATIONS}

DESCRIPTION_BY_SCOPE = {
    "vars": "The pipeline's variables, which a channel may override.",
    "pipeline": "The run, and variables shared by all of its rows.",
    "source": "Where this row came from, and variables shared by the rows of its file.",
    "record": "Variables that travel with this row, and never reach an output.",
    "config": "The settings of this composition.",
    "doc": "The sections of the envelope around this row: `$doc.section.field`.",
    "window": "Functions over the rows of this row's partition.",
}

BUILTIN_VARIABLES: dict[str, dict[str, BuiltinVariable]] = {
    "source": {
        "name": BuiltinVariable(STRING, "The name of the source node."),
        "file": BuiltinVariable(STRING, "The path of the row's file, as the pipeline gives it."),
        "path": BuiltinVariable(STRING, "The same as `file`."),
        "row": BuiltinVariable(INT, "The row's number in its source, from 1."),
        "count": BuiltinVariable(INT, "The number of rows in the source."),
        "batch": BuiltinVariable(STRING, "A random id for this reading of the source."),
        "ingestion_timestamp": BuiltinVariable(DATE_TIME, "When the source was read."),
    },
    "pipeline": {
        "name": BuiltinVariable(STRING, "The pipeline's name."),
        "execution_id": BuiltinVariable(STRING, "A UUID for this run."),
        "batch_id": BuiltinVariable(STRING, "The value of `--batch-id`, or else a UUID."),
        "start_time": BuiltinVariable(DATE_TIME, "When the run began."),
        "total_count": BuiltinVariable(INT, "The rows read so far."),
        "ok_count": BuiltinVariable(INT, "The rows written so far."),
        "dlq_count": BuiltinVariable(INT, "The dead letters so far."),
        "filtered_count": BuiltinVariable(INT, "The rows that `filter` has dropped so far."),
        "distinct_count": BuiltinVariable(INT, "The rows that `distinct` has dropped so far."),
    },
}
