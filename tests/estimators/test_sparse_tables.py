"""A sparse X, in any of SciPy's formats, gives what the same table gives when dense."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from estimators.samples import ENSEMBLES, TREES, assert_same_trees, output, small, table
from gpuforest import IsolationForest, RandomForestClassifier

X, Y = table(300, 8)
X = np.where(np.abs(X) > 0.8, np.round(4 * X), 0)


@pytest.mark.parametrize("cls", [*ENSEMBLES, *TREES])
def test_every_estimator_grows_and_walks_the_dense_trees(cls, device):
    dense, weights = X.copy(), np.arange(300) % 3
    dense[::11, 0] = np.nan
    model = small(cls, device).fit(sparse.csc_array(dense), Y, weights)
    assert_same_trees(model, small(cls, device).fit(dense, Y, weights))
    assert_array_equal(output(model, sparse.csr_matrix(dense)), output(model, dense))


def halves_in_reverse(X):
    """Each cell as two entries, zeros included, in falling columns, and none of it writable."""
    data, columns = np.repeat(X[:, ::-1] / 2, 2), np.tile(np.arange(8)[::-1].repeat(2), len(X))
    matrix = sparse.csr_array((data, columns, np.arange(len(X) + 1) * 16), shape=X.shape)
    matrix.data.flags.writeable = matrix.indices.flags.writeable = False
    return matrix


FORMS = {
    "coo": sparse.coo_array,
    "lil": sparse.lil_matrix,
    "dok": sparse.dok_array,
    "bsr": sparse.bsr_array,
    "int8": lambda X: sparse.csr_array(X.astype(np.int8)),
    "int64": lambda X: sparse.csc_array(X.astype(np.int64)),
    "untidy": halves_in_reverse,
    "pandas": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_serves_for_warm_starts_and_out_of_bag_scores(form, device):
    common, given = {"n_estimators": 30, "oob_score": True}, FORMS[form](X)
    model = small(RandomForestClassifier, device, warm_start=True).fit(X, Y)
    model.set_params(**common).fit(given, Y)
    dense = small(RandomForestClassifier, device, **common).fit(X, Y)
    assert_array_equal(model.oob_decision_function_, dense.oob_decision_function_)
    assert_array_equal(model.apply(given), dense.apply(X))


@pytest.mark.parametrize("cls", [RandomForestClassifier, IsolationForest])
def test_a_table_of_320_gigabytes_when_dense_is_never_made_so(cls, device):
    n, rng = 200_000, np.random.default_rng(0)
    wide = sparse.csr_array((np.ones(n), rng.integers(n, size=n), np.arange(n + 1)), shape=(n, n))
    model = small(cls, device, n_estimators=1, max_samples=100, warm_start=True)
    assert len(model.fit(wide, np.arange(n) % 2).predict(wide)) == n
