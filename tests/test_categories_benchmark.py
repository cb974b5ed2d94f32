"""The benchmark of categories compares like with like, and its verdicts follow its targets."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import categories


def test_the_three_tables_hold_the_same_rows(tmp_path):
    table = pd.DataFrame({"size": [1.5, 2, 3], "town": ["b", None, "a"], "target": [0, 1, 0]})
    table.to_parquet(tmp_path / "towns.parquet")
    tables, y, n_categorical = categories.read_tables(tmp_path / "towns.parquet")
    assert (y.tolist(), n_categorical) == ([0, 1, 0], 1)
    np.testing.assert_array_equal(tables.ordinal, [[1.5, 1], [2, np.nan], [3, 0]])
    np.testing.assert_array_equal(tables.one_hot, [[1.5, 0, 1], [2, 0, 0], [3, 1, 0]])


@pytest.mark.parametrize(
    ("native", "fit_ratio", "passes"),
    [([9, 9], 1.2, True), ([9, 9], 1.4, False), ([9, 12], 1, True), ([11, 11.1], 1, False)],
)
def test_verdicts(native, fit_ratio, passes):
    scores = np.full((2, 2, 3), 10.0)
    scores[0, :, 1] = native
    assert categories.summarise(scores, fit_ratio, has_classes=True)[1] == passes
