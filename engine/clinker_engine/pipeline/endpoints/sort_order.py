"""The `sort_order` of sources and sinks, where a key may be just a column's name."""

from clinker_engine.pipeline.endpoints.value_shapes import ShorthandShape
from clinker_engine.pipeline.sorting import NULL_ORDERS, SortField
from clinker_engine.shapes import ChoiceShape, ListOf, ReferenceKind, TextShape, key


class SourceSortField(SortField):
    """One column that a file is sorted by."""

    field = key(TextShape(ReferenceKind.SOURCE_COLUMN), "The column.")
    null_order = key(
        ChoiceShape({position: NULL_ORDERS[position] for position in ("first", "last")}),
        "Whether nulls come first or last in the file.",
        default=None,
    )


SINK_SORT_ORDER_SHAPE = ListOf(ShorthandShape(SortField))
SOURCE_SORT_ORDER_SHAPE = ListOf(ShorthandShape(SourceSortField), non_empty=True)
