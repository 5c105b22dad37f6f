"""The shapes of scalar values."""

from clinker_engine.shapes.scalars import IntegerShape


def test_zero_is_a_valid_maximum():
    shape = IntegerShape(-1, 0)
    assert [value for value in range(-2, 3) if shape.is_in_range(value)] == [-1, 0]
    assert shape.description == "an integer from -1 to 0"
