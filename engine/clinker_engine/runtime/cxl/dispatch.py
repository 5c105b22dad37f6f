"""The kernel table, and overload resolution by the run-time kinds of the arguments."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, reduce
from importlib import import_module
from itertools import product
from operator import and_
from typing import NamedTuple

import polars as pl

from clinker_engine.base.compatibility import Difference
from clinker_engine.base.environment import ELLIPSIS
from clinker_engine.base.span import Span
from clinker_engine.cxl import differences, value_differences
from clinker_engine.cxl.types import Kind
from clinker_engine.runtime import values
from clinker_engine.runtime.cxl.scope import RowScope
from clinker_engine.runtime.diagnostics import is_difference_reportable, report_difference
from clinker_engine.runtime.values import JSON_NUMBER_TEXT_KIND, broadcast, datetimes, decimals
from clinker_engine.runtime.values.layout import unwrap_single_kind
from clinker_engine.runtime.values.masks import gather_rows, get_common_length
from clinker_engine.runtime.values.numbers import as_decimal, as_float

ParameterKinds = Mapping[Kind, Callable[[pl.Series], pl.Series] | None]
"""The kinds that an argument may have, each with the conversion that it needs."""

_MAX_COUNT_ARGUMENT = 2**40


def _clamp_count(numbers: pl.Series) -> pl.Series:
    """Clamps a count or offset. Larger values have the same effect, and could overflow a kernel's arithmetic."""
    if numbers.dtype == pl.Int64 and decimals.get_max_magnitude(numbers) <= _MAX_COUNT_ARGUMENT:
        return numbers
    return as_float(numbers).fill_nan(0).clip(-_MAX_COUNT_ARGUMENT, _MAX_COUNT_ARGUMENT).cast(pl.Int64)


BOOL_PARAMETER: ParameterKinds = {Kind.BOOL: None}
INT_PARAMETER: ParameterKinds = {Kind.INT: None}
FLOAT_PARAMETER: ParameterKinds = {Kind.FLOAT: None, Kind.INT: as_float, JSON_NUMBER_TEXT_KIND: as_float}
DECIMAL_PARAMETER: ParameterKinds = {Kind.DECIMAL: None, Kind.INT: as_decimal}
COUNT_PARAMETER: ParameterKinds = dict.fromkeys(
    (Kind.INT, Kind.FLOAT, Kind.DECIMAL, JSON_NUMBER_TEXT_KIND), _clamp_count
)
STRING_PARAMETER: ParameterKinds = {Kind.STRING: None}
DATE_PARAMETER: ParameterKinds = {Kind.DATE: None}
DATE_TIME_PARAMETER: ParameterKinds = {Kind.DATE_TIME: None}
TRUNCATED_TO_DATE_PARAMETER: ParameterKinds = {Kind.DATE: None, Kind.DATE_TIME: datetimes.get_date}
ARRAY_PARAMETER: ParameterKinds = {Kind.ARRAY: None}
MAP_PARAMETER: ParameterKinds = {Kind.MAP: None}

FailureMessage = str | Callable[..., pl.Series]
"""A template with `{0}`, `{1}`, ... for the arguments, or a function from the failed rows' arguments to messages."""


class KernelOverload(NamedTuple):
    parameters: tuple[ParameterKinds, ...]
    function: Callable[..., pl.Series]
    error_message: FailureMessage | None
    triggering_argument_index: int | None
    difference: Difference | None
    failure_difference: Difference | None
    differs_where: Callable[..., pl.Series] | None


OVERLOADS_BY_NAME: dict[str, list[KernelOverload]] = {}
GENERAL_KERNELS: dict[str, Callable[..., pl.Series]] = {}
ARGUMENT_DEFAULTS_BY_METHOD: dict[str, tuple[pl.Series | None, ...]] = {}


@cache
def _register_kernels() -> None:
    import_module("clinker_engine.runtime.cxl.kernels")


def kernel[Function: Callable[..., pl.Series]](
    name: str,
    *parameters: ParameterKinds,
    error_message: FailureMessage | None = None,
    triggering_argument_index: int | None = None,
    difference: Difference | None = None,
    failure_difference: Difference | None = None,
    differs_where: Callable[..., pl.Series] | None = None,
) -> Callable[[Function], Function]:
    """Register an overload for arguments of these kinds. The first registered overload that matches is used.

    It returns null where an argument is null. The first argument has full length, and the others may be constants. With
    an `error_message`, any other null result fails the row. `triggering_argument_index` is as in `CallSite.fail`.
    `difference` is reported for a row that reaches this overload, or only where `differs_where` is true of the result
    and the arguments. `failure_difference` is reported for a row that fails in it.
    """

    def register(function: Function) -> Function:
        OVERLOADS_BY_NAME.setdefault(name, []).append(
            KernelOverload(
                parameters,
                function,
                error_message,
                triggering_argument_index,
                difference,
                failure_difference,
                differs_where,
            )
        )
        return function

    return register


def general_kernel[Function: Callable[..., pl.Series]](name: str) -> Callable[[Function], Function]:
    """Register a kernel that takes a `CallSite` and columns of any kind, and handles nulls and failures itself."""

    def register(function: Function) -> Function:
        GENERAL_KERNELS[name] = function
        return function

    return register


def declare_argument_defaults(name: str, *arguments: values.Value) -> None:
    """Register the default of each argument after the receiver, used when that argument is null or omitted."""
    ARGUMENT_DEFAULTS_BY_METHOD[name] = tuple(
        None if argument is None else values.make_constant(argument) for argument in arguments
    )


class CallSite(NamedTuple):
    """One operator or method call in the source text, evaluated on the rows of `scope`."""

    scope: RowScope
    span: Span
    kind_mismatch_gives_null: bool = False
    """Whether operands of the wrong kinds give null, as the checker has warned, rather than fail the row."""

    def apply(self, name: str, *arguments: pl.Series) -> pl.Series:
        _register_kernels()
        if name != "[]" and get_common_length(*arguments) > 1:
            self.scope.check_broadcast_size(*arguments)
        if name in GENERAL_KERNELS:
            return GENERAL_KERNELS[name](self, *arguments)
        return self.dispatch_overloads(name, *_fill_defaults(name, arguments))

    def dispatch_overloads(self, name: str, *arguments: pl.Series) -> pl.Series:
        """Run the overloads of `name`. A row that matches none of them fails."""
        _register_kernels()
        kinds = [values.get_kind(argument) for argument in arguments]
        if Kind.ANY not in kinds:
            return self._run_overload(name, kinds, arguments)
        result = values.make_nulls(1)
        for kinds_and_columns in product(*(values.split_by_kind(argument).items() for argument in arguments)):
            kind_columns = [column for _, column in kinds_and_columns]
            overload_result = self._run_overload(name, [kind for kind, _ in kinds_and_columns], kind_columns)
            result = values.choose(get_all_non_null_mask(kind_columns), overload_result, result)
        return result

    def fail(
        self,
        mask: pl.Series,
        error_message: FailureMessage,
        *arguments: pl.Series,
        triggering_argument_index: int | None = None,
    ) -> None:
        """Fail rows. The argument at `triggering_argument_index` is the dead letter's triggering value."""

        def build_messages(row_indexes: pl.Series) -> tuple[pl.Series, pl.Series | None]:
            failed_arguments = [gather_rows(argument, row_indexes) for argument in arguments]
            message = (
                format_messages(error_message, *failed_arguments)
                if isinstance(error_message, str)
                else error_message(*failed_arguments)
            )
            return message, None if triggering_argument_index is None else values.to_text(
                failed_arguments[triggering_argument_index]
            )

        self.scope.fail(mask, self.span, build_messages)

    def report_difference(self, difference: Difference, get_mask: Callable[[], pl.Series]) -> None:
        """Report `difference` if the mask is true for an active row. `get_mask` is not called once it is reported."""
        if (
            is_difference_reportable(difference, self.span)
            and (values.is_true(get_mask()) & self.scope.active_row_mask).any()
        ):
            report_difference(difference, self.span)

    def expect_kind(self, column: pl.Series, kind: Kind, error_message: str, *, nullable: bool = True) -> pl.Series:
        """The values of `column` that have `kind`. Any other value fails its row."""
        matching_values = select_kind(column, kind)
        if matching_values.null_count() > (column.null_count() if nullable else 0):
            self.fail(
                matching_values.is_null() & column.is_not_null() if nullable else matching_values.is_null(),
                error_message,
                column,
            )
        return matching_values

    def expect_operand_kind(self, column: pl.Series, kind: Kind, error_message: str) -> pl.Series:
        """Like `expect_kind`, where upstream gives null for a value of another kind."""
        operand = select_kind(column, kind)
        if operand.null_count() > column.null_count():
            self.fail_kind_mismatch(operand.is_null() & column.is_not_null(), error_message, column)
        return operand

    def fail_kind_mismatch(
        self, mask: pl.Series, error_message: str, *arguments: pl.Series, kinds: Sequence[Kind] = ()
    ) -> None:
        if not self.kind_mismatch_gives_null:
            is_decimal_float_mix = set(kinds) == {Kind.DECIMAL, Kind.FLOAT}
            difference = (
                differences.DECIMAL_WITH_FLOAT if is_decimal_float_mix else value_differences.WRONG_OPERAND_KIND
            )
            self.report_difference(difference, lambda: mask)
            self.fail(mask, error_message, *arguments)

    def _run_overload(self, name: str, kinds: Sequence[Kind], arguments: Sequence[pl.Series]) -> pl.Series:
        if Kind.NULL in kinds:
            return values.make_nulls(1)
        overload = next((overload for overload in OVERLOADS_BY_NAME[name] if _matches_overload(overload, kinds)), None)
        if overload is None:
            self.fail_kind_mismatch(
                get_all_non_null_mask(arguments), _build_kind_mismatch_template(name, kinds), *arguments, kinds=kinds
            )
            return values.make_nulls(1)
        if Kind.DECIMAL in kinds and (COUNT_PARAMETER, Kind.DECIMAL) in zip(overload.parameters, kinds, strict=True):
            self.report_difference(differences.NON_INT_COUNT_ARGUMENT, lambda: get_all_non_null_mask(arguments))
        first_argument, *other_arguments = (
            convert(argument) if (convert := parameter[kind]) else argument
            for parameter, kind, argument in zip(overload.parameters, kinds, arguments, strict=True)
        )
        result = overload.function(broadcast(first_argument, get_common_length(*arguments)), *other_arguments)
        if overload.difference:
            differs_where = overload.differs_where
            self.report_difference(
                overload.difference,
                lambda: (
                    differs_where(result, first_argument, *other_arguments)
                    if differs_where
                    else get_all_non_null_mask(arguments)
                ),
            )
        if overload.error_message and result.has_nulls():
            is_failed = result.is_null() & get_all_non_null_mask(arguments)
            if overload.failure_difference:
                self.report_difference(overload.failure_difference, lambda: is_failed)
            self.fail(
                is_failed,
                overload.error_message,
                *arguments,
                triggering_argument_index=overload.triggering_argument_index,
            )
        return result


def _matches_overload(overload: KernelOverload, kinds: Sequence[Kind]) -> bool:
    parameters = overload.parameters
    return len(parameters) == len(kinds) and all(map(Mapping.__contains__, parameters, kinds, strict=True))


def _fill_defaults(name: str, arguments: tuple[pl.Series, ...]) -> Sequence[pl.Series]:
    filled_arguments = list(arguments)
    for index, default in enumerate(ARGUMENT_DEFAULTS_BY_METHOD.get(name, ()), 1):
        if default is not None:
            filled_arguments[index : index + 1] = [
                values.coalesce(filled_arguments[index], default) if index < len(filled_arguments) else default
            ]
    return filled_arguments


def _build_kind_mismatch_template(name: str, kinds: Sequence[Kind]) -> str:
    operand_text = " and ".join(f"the {get_kind_name(kind)} {{{index}}}" for index, kind in enumerate(kinds))
    return f"`{name}` does not work on {operand_text}."


def get_kind_name(kind: Kind) -> str:
    """The name that `type_of` returns."""
    return {Kind.DATE_TIME: "datetime", JSON_NUMBER_TEXT_KIND: "float"}.get(kind, kind.value)


def get_all_non_null_mask(columns: Sequence[pl.Series]) -> pl.Series:
    return reduce(and_, (column.is_not_null() for column in columns))


def select_kind(column: pl.Series, kind: Kind) -> pl.Series:
    """The values of `column` that have `kind`, and null for the others."""
    kind_column = values.split_by_kind(column).get(kind)
    return values.make_nulls(len(column), kind) if kind_column is None else kind_column


def get_true_mask(column: pl.Series) -> pl.Series:
    """True where the value is the boolean `true`. Other kinds and null are false."""
    return values.is_true(select_kind(column, Kind.BOOL))


def flatten_items(arrays: pl.Series) -> pl.Series:
    return unwrap_single_kind(values.flatten(arrays))


_MAX_DISPLAYED_CHARACTERS = 80


def format_messages(template: str, *arguments: pl.Series) -> pl.Series:
    """One message for each row of the arguments."""
    message = values.make_constant("")
    for index, template_part in enumerate(re.split(r"\{([0-9])\}", template)):
        message = message + (_format_values(arguments[int(template_part)]) if index % 2 else template_part)
    return message


def _format_values(column: pl.Series) -> pl.Series:
    text = values.coalesce(values.to_json(select_kind(column, Kind.STRING)), values.to_text(column)).fill_null("null")
    is_too_long = text.str.len_chars() > _MAX_DISPLAYED_CHARACTERS
    return (
        values.choose(is_too_long, text.str.head(_MAX_DISPLAYED_CHARACTERS) + ELLIPSIS, text)
        if is_too_long.any()
        else text
    )


def apply_per_distinct_arguments(function: Callable[..., pl.Series]) -> Callable[..., pl.Series]:
    """Wrap a function of a column and Python constants as a kernel. It runs once per distinct tuple of constants."""

    def run_per_group(receiver: pl.Series, *constants: pl.Series) -> pl.Series:
        if all(len(constant) == 1 and not constant.has_nulls() for constant in constants):
            return function(receiver, *(constant.item() for constant in constants))
        frame = pl.DataFrame(
            {str(index): broadcast(constant, len(receiver)) for index, constant in enumerate(constants)}
        )
        partitions = frame.with_row_index().partition_by(frame.columns, as_dict=True)
        partition_row_indexes = [partition["index"] for partition in partitions.values()]
        results = [
            values.make_nulls(len(row_indexes))
            if None in constant_values
            else function(receiver.gather(row_indexes), *constant_values)
            for constant_values, row_indexes in zip(partitions, partition_row_indexes, strict=True)
        ]
        return (
            values.concat(results).gather(pl.concat(partition_row_indexes).arg_sort())
            if results
            else values.make_nulls(0)
        )

    return run_per_group


def iter_python_rows(*columns: pl.Series) -> Iterator[tuple[values.Value, ...]]:
    """The values of `columns` in each row, in a form that `from_python` converts back without loss."""
    length = get_common_length(*columns)
    return zip(
        *(values.to_python(broadcast(column, length), keeps_number_texts=True) for column in columns), strict=True
    )


def apply_per_row(function: Callable[..., object]) -> Callable[..., pl.Series]:
    """Wrap a function of Python values as a kernel, for operations that Polars cannot compute exactly."""

    def run_per_row(*arguments: pl.Series) -> pl.Series:
        return values.from_python([None if None in row else function(*row) for row in iter_python_rows(*arguments)])

    return run_per_row
