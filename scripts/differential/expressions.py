"""Random CXL expressions of a requested type."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from scripts.differential.literals import CONDITION_SUFFIXES_BY_FIELD, LITERALS_BY_TYPE
from scripts.differential.model import (
    ARRAY_TYPE_BY_ELEMENT,
    ELEMENT_TYPE_BY_ARRAY,
    NUMBER_TYPES,
    SCALAR_TYPES,
    Column,
    DataType,
    GeneratorRandom,
)
lazy from scripts.differential.methods import draw_method_call

_COMPARISON_OPERATORS = ("==", "!=", "<", "<=", ">", ">=")


class GeneratedExpression(NamedTuple):
    text: str
    is_nullable: bool = False
    is_atom: bool = True

    @property
    def operand_text(self) -> str:
        return self.text if self.is_atom else f"({self.text})"


@dataclass(frozen=True)
class ExpressionScope:
    """The names that an expression may read."""

    rng: GeneratorRandom
    columns: tuple[Column, ...]

    def extend(self, columns: Iterable[Column]) -> ExpressionScope:
        return ExpressionScope(self.rng, tuple({column.name: column for column in (*self.columns, *columns)}.values()))

    def draw_type(self, candidate_types: Iterable[DataType] = SCALAR_TYPES) -> DataType:
        """Prefers the types of the columns in scope, so that few expressions are constant."""
        available_types = {column.type for column in self.columns}
        return self.rng.draw_weighted(
            {data_type: 12 if data_type in available_types else 1 for data_type in candidate_types}
        )

    def draw_literal(self, data_type: DataType) -> GeneratedExpression:
        return GeneratedExpression(self.rng.choice(LITERALS_BY_TYPE[data_type]))

    def draw_leaf(self, data_type: DataType) -> GeneratedExpression:
        columns = [column for column in self.columns if column.type is data_type]
        if not columns or self.rng.draw_boolean(0.1):
            return self.draw_literal(data_type)
        column = self.rng.choice(columns)
        return GeneratedExpression(column.name, column.is_nullable)

    def draw_expression(self, data_type: DataType, depth: int = 2) -> GeneratedExpression:
        """`depth` bounds the nesting of operators and calls."""
        if depth <= 0 or self.rng.draw_boolean(0.15):
            return self.draw_leaf(data_type)
        productions = _COMMON_PRODUCTIONS | _PRODUCTIONS_BY_TYPE.get(data_type, {})
        return self.rng.draw_weighted(productions)(self, data_type, depth - 1)

    def draw_condition(self, depth: int = 1) -> str:
        """A condition whose static type is a non-nullable bool, as `filter`, a route and `when` require."""
        production = self.rng.draw_weighted(
            {_draw_selective_condition: 12, _draw_comparison: 2, ExpressionScope.draw_expression: 2}
        )
        condition = production(self, DataType.BOOL, depth)
        return (
            f"{condition.operand_text} ?? {self.rng.choice(['false', 'true'])}"
            if condition.is_nullable
            else condition.text
        )


def _join_operands(left: GeneratedExpression, operator: str, right: GeneratedExpression) -> GeneratedExpression:
    return GeneratedExpression(
        f"{left.operand_text} {operator} {right.operand_text}", left.is_nullable or right.is_nullable, False
    )


def _draw_call(scope: ExpressionScope, data_type: DataType, depth: int) -> GeneratedExpression:
    return draw_method_call(scope, data_type, depth)


def _draw_if(scope: ExpressionScope, data_type: DataType, depth: int) -> GeneratedExpression:
    condition, consequent = _draw_comparison(scope, DataType.BOOL, 0), scope.draw_expression(data_type, depth)
    text = f"if {condition.text} then {consequent.operand_text}"
    if scope.rng.draw_boolean(0.15):
        return GeneratedExpression(text, True, False)
    alternative = scope.draw_expression(data_type, depth)
    return GeneratedExpression(
        f"{text} else {alternative.operand_text}", consequent.is_nullable or alternative.is_nullable, False
    )


def _draw_match(scope: ExpressionScope, data_type: DataType, depth: int) -> GeneratedExpression:
    arm_values = [scope.draw_expression(data_type, depth - 1) for _ in range(scope.rng.randint(2, 3))]
    if scope.rng.draw_boolean(0.5):
        subject_text, patterns = "", [_draw_comparison(scope, DataType.BOOL, 0).text for _ in arm_values[1:]]
    else:
        subject_type = scope.draw_type([DataType.STRING, DataType.INT])
        subject_text = f"{scope.draw_leaf(subject_type).text} "
        patterns = scope.rng.sample([*LITERALS_BY_TYPE[subject_type], "null"], len(arm_values) - 1)
    arms_text = ", ".join(
        f"{pattern} => {arm_value.operand_text}"
        for pattern, arm_value in zip([*patterns, "_"], arm_values, strict=True)
    )
    return GeneratedExpression(
        f"match {subject_text}{{ {arms_text} }}", any(arm_value.is_nullable for arm_value in arm_values), False
    )


def _draw_coalesce(scope: ExpressionScope, data_type: DataType, depth: int) -> GeneratedExpression:
    fallback = scope.draw_leaf(data_type)
    return _join_operands(scope.draw_expression(data_type, depth), "??", fallback)._replace(
        is_nullable=fallback.is_nullable
    )


def _draw_arithmetic(scope: ExpressionScope, data_type: DataType, depth: int) -> GeneratedExpression:
    operator = scope.rng.draw_weighted({"+": 3, "-": 3, "*": 3, "/": 2, "%": 1})
    right_type = DataType.INT if scope.rng.draw_boolean(0.25) else data_type
    right = scope.draw_literal(right_type) if scope.rng.draw_boolean(0.4) else scope.draw_expression(right_type, depth)
    return _join_operands(scope.draw_expression(data_type, depth), operator, right)


def _draw_negation(scope: ExpressionScope, data_type: DataType, depth: int) -> GeneratedExpression:
    operand = scope.draw_expression(data_type, depth)
    return GeneratedExpression(
        f"{'not ' if data_type is DataType.BOOL else '-'}{operand.operand_text}", operand.is_nullable, False
    )


def _draw_comparison(scope: ExpressionScope, _: DataType, depth: int) -> GeneratedExpression:
    data_type = scope.draw_type(data_type for data_type in SCALAR_TYPES if data_type is not DataType.BOOL)
    right_type = DataType.INT if data_type in NUMBER_TYPES and scope.rng.draw_boolean(0.3) else data_type
    is_literal = right_type is not data_type or scope.rng.draw_boolean(0.7)
    right = scope.draw_literal(right_type) if is_literal else scope.draw_leaf(right_type)
    return _join_operands(scope.draw_expression(data_type, depth), scope.rng.choice(_COMPARISON_OPERATORS), right)


def _draw_selective_condition(scope: ExpressionScope, data_type: DataType, depth: int) -> GeneratedExpression:
    """A condition that holds for some rows and not for others, as most conditions in real pipelines do."""
    candidates = [
        (column, condition_suffix)
        for column in scope.columns
        if (condition_suffixes := CONDITION_SUFFIXES_BY_FIELD.get(column.name.rpartition(".")[2]))
        and column.has_declared_type
        for condition_suffix in condition_suffixes
    ]
    if not candidates:
        return _draw_comparison(scope, data_type, depth)
    column, condition_suffix = scope.rng.choice(candidates)
    return GeneratedExpression(column.name + condition_suffix, column.is_nullable, False)


def _draw_logical_operation(scope: ExpressionScope, data_type: DataType, depth: int) -> GeneratedExpression:
    left, right = _draw_comparison(scope, data_type, depth), scope.draw_expression(data_type, depth)
    return _join_operands(left, scope.rng.choice(["and", "or"]), right)


def _draw_concatenation(scope: ExpressionScope, data_type: DataType, depth: int) -> GeneratedExpression:
    left = scope.draw_expression(scope.draw_type(), depth)
    return _join_operands(
        GeneratedExpression(f"{left.operand_text}.to_string()", left.is_nullable), "+", scope.draw_literal(data_type)
    )


def _draw_subscript(scope: ExpressionScope, data_type: DataType, depth: int) -> GeneratedExpression:
    if data_type is DataType.INT and scope.rng.draw_boolean(0.3):
        return GeneratedExpression(f'{scope.draw_expression(DataType.MAP, depth).operand_text}["a"]', True)
    array = scope.draw_expression(ARRAY_TYPE_BY_ELEMENT[data_type], depth)
    return GeneratedExpression(f"{array.operand_text}[{scope.rng.randint(0, 2)}]", True)


def _draw_array(scope: ExpressionScope, data_type: DataType, depth: int) -> GeneratedExpression:
    elements = (
        scope.draw_expression(ELEMENT_TYPE_BY_ARRAY[data_type], depth).text for _ in range(scope.rng.randint(1, 3))
    )
    return GeneratedExpression(f"[{', '.join(elements)}]")


def _draw_comprehension(scope: ExpressionScope, data_type: DataType, depth: int) -> GeneratedExpression:
    iterable_type = scope.draw_type(ELEMENT_TYPE_BY_ARRAY)
    variable = Column(f"element_{len(scope.columns)}", ELEMENT_TYPE_BY_ARRAY[iterable_type], True)
    inner_scope = scope.extend([variable])
    element = inner_scope.draw_expression(ELEMENT_TYPE_BY_ARRAY[data_type], depth)
    filter_clause = f" if {inner_scope.draw_condition(0)}" if scope.rng.draw_boolean(0.4) else ""
    return GeneratedExpression(
        f"[{element.operand_text} for {variable.name} in {scope.draw_leaf(iterable_type).text}{filter_clause}]"
    )


def _draw_map(scope: ExpressionScope, _: DataType, depth: int) -> GeneratedExpression:
    int_value = scope.draw_expression(DataType.INT, depth)
    scalar_value = scope.draw_expression(scope.draw_type(), depth)
    return GeneratedExpression(f"{{a: {int_value.text}, b: {scalar_value.text}}}")


type _WeightByProduction = dict[Callable[[ExpressionScope, DataType, int], GeneratedExpression], float]

_COMMON_PRODUCTIONS: _WeightByProduction = {_draw_call: 10, _draw_if: 1.5, _draw_match: 0.7, _draw_coalesce: 1}
_NUMBER_PRODUCTIONS: _WeightByProduction = {_draw_arithmetic: 8, _draw_negation: 0.5}
_ARRAY_PRODUCTIONS: _WeightByProduction = {_draw_array: 4, _draw_comprehension: 2}
_PRODUCTIONS_BY_TYPE: dict[DataType, _WeightByProduction] = {
    DataType.STRING: {_draw_concatenation: 1, _draw_subscript: 0.4},
    DataType.INT: _NUMBER_PRODUCTIONS | {_draw_subscript: 0.6},
    DataType.FLOAT: _NUMBER_PRODUCTIONS,
    DataType.DECIMAL: _NUMBER_PRODUCTIONS,
    DataType.BOOL: {_draw_comparison: 8, _draw_logical_operation: 4, _draw_negation: 1},
    DataType.STRING_ARRAY: _ARRAY_PRODUCTIONS,
    DataType.INT_ARRAY: _ARRAY_PRODUCTIONS,
    DataType.MAP: {_draw_map: 10},
}
