"""Bad input gets an error that names the cause, and leaves a fitted model as it was."""

from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

from estimators.samples import ONE_OF_EACH_KIND, output, table
from gpuforest import IsolationForest, RandomForestClassifier, RandomForestRegressor
from gpuforest.engine import devices, grow

X, Y = table(20, 3, seed=1)


@contextmanager
def refusing(cls, device, error, message):
    """A model fitted on other columns, which must raise in the block and be the same after it."""
    X, y = table(50, 5)
    frame = pd.DataFrame(X, columns=list("abcde"))
    model = cls(n_estimators=2, device=device).fit(frame, y)
    parameters, state, expected = model.get_params(), dict(vars(model)), output(model, frame)
    with pytest.raises(error, match=message):
        yield model
    model.set_params(**parameters)
    assert vars(model).keys() == state.keys()
    assert all(vars(model)[name] is value for name, value in state.items())
    assert_array_equal(output(model, frame), expected)


def with_row_7(value, others=Y):
    values = list(others)
    values[7] = value
    return values


BAD_TABLES = {
    "X is empty: it has 0 sample": X[:0],
    "X is empty: it has 0 feature": X[:, :0],
    r"X is empty: it has 0 sample\(s\) \(shape=\(0,\)": [],
    "row 0 has 3 values but row 7 has 2": with_row_7([1, 2], X.tolist()),
    r"shape \(20,\). Reshape your data": X[:, 0],
    r"2D array .* shape \(20, 3, 1\)": X[:, :, None],
    "got a single NoneType": None,
    "Column 1 of X must hold numbers.*red": with_row_7([1, "red", 3], X.tolist()),
    "Column 'x' mixes kinds of value.*'red'": pd.DataFrame({"x": with_row_7("red")}),
    "Column 0 of X has the type datetime": Y.astype("datetime64[D]")[:, None],
    "Complex data": X + 1j,
    "X has the type complex": sparse.csr_array(X + 1j),
    r"0 feature\(s\) \(shape=\(20, 0\)": sparse.csr_array((20, 0)),
    "not a valid CSR matrix": sparse.csr_array(([1.0], [3], [0] + [1] * 20), shape=(20, 3)),
    "not a valid CSC matrix": sparse.csc_array(([1.0], [20], [0, 1, 1, 1]), shape=(20, 3)),
}


@pytest.mark.parametrize("cls", ONE_OF_EACH_KIND)
@pytest.mark.parametrize("message", BAD_TABLES)
def test_a_bad_table(cls, message, device):
    with refusing(cls, device, (ValueError, TypeError), message) as model:
        model.fit(BAD_TABLES[message], Y)


@pytest.mark.parametrize("cls", [RandomForestClassifier, RandomForestRegressor])
@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "y is None"),
        (Y[:-1], "X has 20 rows but y has 19"),
        (np.c_[Y, Y][:, :, None], r"1d array .* shape \(20, 2, 1\)"),
        (np.c_[Y, with_row_7(np.nan)], "NaN in row 7"),
        (sparse.csr_array(np.c_[Y, Y]), "y is sparse"),
        (with_row_7(np.nan), "NaN in row 7"),
        (with_row_7(-np.inf), "infinity in row 7"),
        (with_row_7(None), "in row 7"),
        (pd.Series(with_row_7(None), dtype="Int64"), "in row 7"),
        (Y + 1j, "Complex data"),
    ],
)
def test_a_bad_target(cls, y, message, device):
    with refusing(cls, device, ValueError, message) as model:
        model.fit(X, y)


@pytest.mark.parametrize(
    ("cls", "y", "message"),
    [
        (RandomForestClassifier, with_row_7(0.5), "continuous. y holds 0.5 in row 7"),
        (RandomForestClassifier, with_row_7(np.nan, "ab" * 10), "nan in row 7"),
        (RandomForestClassifier, pd.Series(with_row_7(None, "ab" * 10), dtype="string"), "row 7"),
        (RandomForestClassifier, pd.Series(with_row_7("a")), "mixes numbers and text"),
        (RandomForestRegressor, list("ab" * 10), "y must hold numbers"),
    ],
)
def test_a_target_of_the_wrong_kind(cls, y, message, device):
    with refusing(cls, device, ValueError, message) as model:
        model.fit(X, y)


@pytest.mark.parametrize("cls", ONE_OF_EACH_KIND)
@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.zeros(20), "zero for every row"),
        (with_row_7(-1), "negative, but row 7 is -1"),
        (with_row_7(np.nan), "sample_weight contains NaN in row 7"),
        (np.full(20, 1e308), "adds up to more than float64"),
        (np.ones(21), "X has 20 rows but sample_weight has 21"),
    ],
)
def test_bad_sample_weights(cls, weights, message, device):
    with refusing(cls, device, ValueError, message) as model:
        model.fit(X, Y, weights)


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [
        ({0: 0, 1: 0, 2: 0}, "every row with zero weight"),
        ({0: -1}, "Got -1 for 0"),
        ({0: np.inf}, "Got inf for 0"),
        ({0: 1e308}, "beyond the range of float64"),
        ([{0: 2}, {0: 2}], "list of 1 dict.*has 2"),
        ({"0": 2}, r"keys \['0'\] are not classes"),
    ],
)
def test_bad_class_weights(class_weight, message, device):
    with refusing(RandomForestClassifier, device, ValueError, message) as model:
        model.set_params(class_weight=class_weight).fit(X, Y)


BAD_PARAMETERS = {
    RandomForestClassifier: {
        "n_estimators": [0, 2.0, True],
        "criterion": ["squared_error", np.array(["gini", "gini"])],
        "max_depth": [0],
        "min_samples_split": [1, 1.5],
        "min_samples_leaf": [0, 1.0],
        "min_weight_fraction_leaf": [0.6],
        "max_features": ["auto", 0, 1.5],
        "min_impurity_decrease": [-1, np.nan],
        "max_leaf_nodes": [1, 2.0],
        "ccp_alpha": [-1, np.inf],
        "monotonic_cst": [1, "up", {0: 1}],
        "n_split_candidates": [0],
        "voting": ["majority"],
        "max_bins": [1, 4097],
        "bootstrap": ["yes"],
        "max_samples": [0, np.inf],
        "oob_score": ["accuracy"],
        "class_weight": ["even", [1, 2]],
        "random_state": [-1, "seed"],
        "device": ["gpu", "cuda:-1", 0],
        "backend": ["numba"],
        "n_jobs": [0],
    },
    RandomForestRegressor: {"criterion": ["gini"]},
    IsolationForest: {"contamination": [0.6], "max_samples": [1.5, None], "max_features": ["sqrt"]},
}


@pytest.mark.parametrize(
    ("cls", "name"), [(cls, name) for cls, names in BAD_PARAMETERS.items() for name in names]
)
def test_a_bad_parameter(cls, name, device):
    for value in BAD_PARAMETERS[cls][name]:
        message = f"The '{name}' parameter of {cls.__name__} must be .* Got .* instead"
        with refusing(cls, device, ValueError, message) as model:
            model.set_params(**{name: value}).fit(X, Y)


@pytest.mark.parametrize(
    ("cls", "parameters", "message"),
    [
        (RandomForestRegressor, {"bootstrap": False, "oob_score": True}, "only available if boot"),
        (RandomForestRegressor, {"bootstrap": False, "max_samples": 5}, "max_samples=5 cannot"),
        (RandomForestRegressor, {"max_samples": 2**31}, "2,147,483,648 draws"),
        (RandomForestRegressor, {"max_samples": 1e308}, "draws, but a tree takes at most"),
        (RandomForestRegressor, {"monotonic_cst": [1, 0]}, r"3 features .* shape \(2,\)"),
        (RandomForestRegressor, {"monotonic_cst": [1, 0.5, 0]}, "feature 1 has 0.5"),
        (RandomForestClassifier, {"monotonic_cst": [1, 0, 0]}, "y has 3 classes"),
        (IsolationForest, {"max_features": 4}, "more than X has: 3 features"),
    ],
)
def test_parameters_that_do_not_go_together(cls, parameters, message, device):
    with refusing(cls, device, ValueError, message) as model:
        model.set_params(**parameters).fit(X, Y)


@pytest.mark.parametrize(
    ("parameters", "y", "message"),
    [
        ({"criterion": "poisson"}, with_row_7(-1), "negative y, but row 7 is -1"),
        ({"criterion": "poisson"}, 0 * Y, "needs a positive y"),
        ({"monotonic_cst": [1, 0, 0]}, np.c_[Y, Y], "y has 2 columns"),
        ({}, with_row_7(-1e308), r"as large as 1e\+308.* 2 trees .* within 8.988e\+307"),
    ],
)
def test_a_target_that_does_not_suit_the_parameters(parameters, y, message, device):
    with refusing(RandomForestRegressor, device, ValueError, message) as model:
        model.set_params(**parameters).fit(X, y)


@pytest.mark.parametrize(
    ("n_rows", "message"), [(2**31, "2,147,483,648 rows"), (2**29, "536,870,912 distinct rows")]
)
def test_too_many_rows_are_refused_before_any_is_read(n_rows, message, device):
    with refusing(RandomForestRegressor, device, ValueError, message) as model:
        model.fit(np.broadcast_to(np.int8(0), (n_rows, 1000)), np.broadcast_to(np.int8(0), n_rows))


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("cls", ONE_OF_EACH_KIND)
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (X, "X has 3 features, but .* is expecting 5"),
        (np.empty((0, 5)), "X is empty"),
        (pd.DataFrame(np.eye(5), columns=list("bacde")), "must be in the same order"),
        (pd.DataFrame(np.eye(4), columns=list("abde")), "now missing:\n- c"),
    ],
)
def test_predicting_on_other_columns(cls, rows, message, device):
    with refusing(cls, device, ValueError, message) as model:
        model.predict(rows)


@pytest.mark.parametrize("cls", ONE_OF_EACH_KIND)
def test_a_failed_first_fit_leaves_the_estimator_unfitted(cls):
    model = cls()
    with pytest.raises(ValueError, match="zero for every row"):
        model.fit(X, Y, np.zeros(20))
    assert vars(model) == vars(cls())
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize("cls", ONE_OF_EACH_KIND)
def test_no_gpu(cls, monkeypatch):
    monkeypatch.setattr(devices, "_count_gpus", lambda: "CUDA sees no device.")
    with refusing(cls, "cpu", RuntimeError, r"no usable GPU.*install.*\[cuda12\]") as model:
        model.set_params(device="cuda").fit(X, Y)


def failing_with(error):
    def fail(*arguments):
        raise error

    return fail


@pytest.mark.parametrize("cls", ONE_OF_EACH_KIND)
@pytest.mark.parametrize("step", ["encode", "grow_batch"])
def test_out_of_memory(cls, step, device):
    message = f"Out of memory on {device}.* 20 rows of 3 features"
    with (
        refusing(cls, device, MemoryError, message) as model,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(grow, step, failing_with(MemoryError))
        model.fit(X, Y)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_a_failure_in_the_last_step_of_a_fit(error, device):
    with refusing(RandomForestClassifier, device, error, None) as model:
        model.set_params(oob_score=failing_with(error)).fit(X, Y)
