from decimal import Decimal
from types import SimpleNamespace

import pytest

from clinker_engine.runtime import values
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.provenance import compute_group_row_ids


def get_group_ids(keys):
    return compute_group_row_ids(
        SimpleNamespace(name="totals"), Batch.from_columns({"key": values.from_python(keys)}), ["key"]
    )


@pytest.mark.parametrize(
    "keys", [[2**62, 2**62 + 1], [None, "", 0], [[1, 2], [2, 1]], [Decimal("0.1"), Decimal("0.10000000000000000001")]]
)
def test_different_keys_have_different_ids(keys):
    assert get_group_ids(keys).n_unique() == len(keys)


def test_equal_keys_have_one_id_in_any_batch():
    assert len({get_group_ids(keys)[0] for keys in ([7], [7, 2**62], [7.0], [Decimal("7.00")], [7, "a"])}) == 1
