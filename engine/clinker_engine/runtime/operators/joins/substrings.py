"""An index for a join on `driver.text.contains(lookup.word)`, which would otherwise be tried on every pair."""

from collections.abc import Iterator, Sequence

import polars as pl

from clinker_engine.cxl.join_conditions import get_read_qualifiers
from clinker_engine.cxl.tree import Coalesce, CxlLiteral, Expression, MethodCall
from clinker_engine.runtime.operators.joins.conditions import JoinConditions, get_required_qualifiers
from clinker_engine.runtime.operators.joins.lookup_index import JoinKeyColumns, LookupIndex

_SUBSTRING_METHODS = ("contains", "starts_with", "ends_with")
MIN_DISTINCT_SUBSTRINGS = 16
"""With fewer, trying every pair is as fast."""
MAX_MEAN_ROWS_PER_SUBSTRING = 16


def find_substring_operands(conditions: JoinConditions, driver_qualifier: str) -> tuple[Expression, Expression] | None:
    """The driver's text and the lookup side's substring, if the first residual condition needs one in the other.

    A later condition does not qualify, because an earlier one could fail on a pair that the index skips.
    """
    condition = next(iter(conditions.residual_conditions), None)
    match condition:
        case Coalesce(operands=(nullable_condition, CxlLiteral(value=False))):
            condition = nullable_condition
    match condition:
        case MethodCall(name=name, receiver=text, arguments=(substring,)) if name in _SUBSTRING_METHODS:
            qualifier = conditions.lookup_qualifier
            substring_qualifiers = get_required_qualifiers(substring, driver_qualifier)
            if substring_qualifiers == {qualifier} and qualifier not in get_read_qualifiers(text):
                return text, substring
    return None


def should_index_substrings(substrings: pl.Series) -> bool:
    """An empty or often repeated substring gives many candidates, where a scan could stop at its first match."""
    if substrings.dtype != pl.String or (substrings == "").any():
        return False
    return substrings.n_unique() >= max(MIN_DISTINCT_SUBSTRINGS, len(substrings) // MAX_MEAN_ROWS_PER_SUBSTRING)


class SubstringIndex:
    """Finds all substrings in a text in one pass, and looks each up as one more equality key."""

    def __init__(self, keys: JoinKeyColumns, range_operators: Sequence[str], substrings: pl.Series) -> None:
        self._distinct_substrings = substrings.drop_nulls().unique().implode()
        # No text yields the empty string, so a null substring matches nothing.
        equality_keys = [*keys.equality_keys, substrings.fill_null("")]
        self._index = LookupIndex(keys._replace(equality_keys=equality_keys), range_operators)

    def iter_pairs(self, keys: JoinKeyColumns, texts: pl.Series) -> Iterator[pl.DataFrame]:
        """As `LookupIndex.iter_pairs`, but only the pairs whose text contains their substring."""
        occurrences = texts.str.extract_many(self._distinct_substrings, overlapping=True).to_frame("substring")
        occurrences = occurrences.with_row_index("left").explode("substring").drop_nulls().unique(maintain_order=True)
        driver_indexes = occurrences["left"]
        probes = self._index.build_probes(
            JoinKeyColumns(
                len(driver_indexes),
                [*(column.gather(driver_indexes) for column in keys.equality_keys), occurrences["substring"]],
                [column.gather(driver_indexes) for column in keys.range_keys],
            )
        )
        for pairs in self._index.iter_pairs(probes.with_columns(left=driver_indexes.gather(probes["left"]))):
            yield pairs.sort("left", "right")
