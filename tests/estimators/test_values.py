"""Features, targets and labels on which forests tend to go wrong."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from estimators.samples import (
    CLASSIFIERS,
    FORESTS,
    REGRESSORS,
    assert_same_trees,
    column,
    forest_of,
    one_tree,
    root_splits,
    table,
)
from gpuforest import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor

HALVES = np.repeat([0, 1], 50)


@pytest.mark.parametrize("cls", CLASSIFIERS)
@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float64])
@pytest.mark.parametrize("x", [[20240131, 20240132], 1_700_000_000 + np.arange(60)])
def test_values_that_float32_would_merge_separate_also_after_pickling(cls, dtype, x, device):
    X, y = column(x).astype(dtype), np.arange(len(x)) % 2
    model = one_tree(cls, device).fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), y)


@pytest.mark.parametrize("cls", FORESTS)
@pytest.mark.parametrize("scale", [5e-324, 1e-300, 1e-10, 1e10, 3e306])
def test_the_partition_is_found_at_any_scale_of_x(cls, scale, device):
    X = column(np.arange(-50, 50) * scale)
    model = one_tree(cls, device).fit(X, HALVES)
    assert_array_equal(model.predict(X), HALVES)
    assert len(np.unique(model.apply(X))) == forest_of(model).n_leaves


@pytest.mark.parametrize(("offset", "step"), [(1e8, 1), (0, 1e-8), (0, 1e-300), (-1e300, 1e290)])
def test_a_step_in_y_is_found_whatever_its_offset_and_height(offset, step, device):
    X, y = column(np.arange(100)), offset + step * HALVES
    model = one_tree(RandomForestRegressor, device).fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert forest_of(model).n_leaves == 2


@pytest.mark.parametrize("cls", REGRESSORS)
@pytest.mark.parametrize("constant", [1234.567, 0.0])
def test_a_constant_y_gives_one_leaf(cls, constant, device):
    X, _ = table()
    model = cls(1, device=device).fit(X, np.full(len(X), constant))
    assert_array_equal(model.predict(X), constant)
    assert_array_equal(model.apply(X), 0)
    assert_array_equal(model.feature_importances_, 0)


def test_leaf_means_stay_within_the_range_of_y(device):
    X, y = table()
    y = 0.1 + np.spacing(0.1) * y
    model = one_tree(RandomForestRegressor, device, max_depth=2)
    predicted = model.fit(X, y, np.linspace(0.1, 3, len(X))).predict(X)
    assert y.min() <= predicted.min() <= predicted.max() <= y.max()


def test_an_outlier_in_y_does_not_blunt_the_other_splits(device):
    X, y = column(np.arange(100)), HALVES.astype(float)
    y[0] = 1e15
    assert_array_equal(one_tree(RandomForestRegressor, device).fit(X, y).predict(X), y)


def test_a_rare_value_that_decides_the_label_is_learned(device):
    X, _ = table(50_000, 2)
    y = np.arange(len(X)) % 10_000 == 77
    X[:, 1] = y
    model = RandomForestClassifier(5, max_features=None, random_state=0, device=device).fit(X, y)
    assert_array_equal(model.predict([[0, 0], [0, 1]]), [False, True])


@pytest.mark.parametrize("cls", FORESTS)
def test_infinities_are_the_extreme_values(cls, device):
    X = column([-np.inf, -1, 1, np.inf])
    assert_array_equal(one_tree(cls, device).fit(X, [0, 1, 2, 3]).predict(X), [0, 1, 2, 3])
    assert_array_equal(one_tree(cls, device).fit(X[1:3], [1, 2]).predict(X), [1, 1, 2, 2])


@pytest.mark.parametrize("cls", FORESTS)
def test_a_column_of_only_nan_is_ignored(cls, device):
    X, y = table()
    X[:, 2] = np.nan
    model = cls(5, bootstrap=False, device=device).fit(X, y)
    assert model.feature_importances_[2] == 0
    assert model.score(X, y) == 1


@pytest.mark.parametrize(("n_zeros", "larger"), [(70, 0), (30, 1)])
def test_nan_first_seen_in_predict_goes_to_the_child_with_more_rows(n_zeros, larger, device):
    model = one_tree(RandomForestClassifier, device)
    model.fit(column(np.arange(100)), (np.arange(100) >= n_zeros).astype(int))
    assert model.predict([[np.nan]]) == larger


@pytest.mark.parametrize("cls", FORESTS)
@pytest.mark.parametrize("present", [np.arange(100.0), np.ones(100)])
def test_missingness_that_carries_the_label_is_learned(cls, present, device):
    y = np.arange(100) % 2
    X = column(np.where(y, np.nan, present))
    assert_array_equal(one_tree(cls, device).fit(X, y).predict(X), y)


@pytest.mark.parametrize("cls", FORESTS)
def test_constant_features_do_not_use_up_the_candidates(cls, device):
    X, y = np.ones((100, 31)), np.arange(100) // 5 % 2
    X[:, 17] = np.arange(100)
    assert_array_equal(one_tree(cls, device, max_features=1).fit(X, y).predict(X), y)


@pytest.mark.parametrize("cls", FORESTS)
def test_a_split_without_gain_is_made_so_xor_gets_four_leaves(cls, device):
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (10, 1))
    model = one_tree(cls, device).fit(X, X[:, 0] ^ X[:, 1])
    assert len(np.unique(model.apply(X))) == 4


@pytest.mark.parametrize("max_features", [1, 3, None])
def test_exchangeable_columns_are_chosen_equally_often(max_features, device):
    X, y = np.repeat(column(np.arange(4)), 10, axis=1), [0, 0, 1, 1]
    model = RandomForestClassifier(
        3000, max_features=max_features, bootstrap=False, random_state=0, device=device
    )
    features, _ = root_splits(model.fit(X, y))
    assert stats.chisquare(np.bincount(features, minlength=10)).pvalue > 0.001


def test_extra_trees_draw_thresholds_evenly_over_values_and_not_ranks(device):
    x = np.exp(np.linspace(0, 8, 100))
    model = ExtraTreesClassifier(1000, max_depth=1, random_state=0, device=device)
    _, thresholds = root_splits(model.fit(column(x), HALVES))
    assert stats.kstest(thresholds, stats.uniform(x[0], x[-1] - x[0]).cdf).pvalue > 0.001


def test_a_tree_far_deeper_than_the_recursion_limit_works(device):
    X, y = np.eye(1200, dtype=bool), np.arange(1200)
    model = one_tree(RandomForestRegressor, device, max_features=1).fit(X, y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), y)
    assert len(np.unique(model.apply(X))) == 1200


@pytest.mark.parametrize(
    "classes",
    [
        np.array([-7, 2, 40], dtype=np.int8),
        np.array([-7.0, 2.0, 40.0], dtype=np.float32),
        np.array([0, 2**63, 2**64 - 1], dtype=np.uint64),
        np.array(["ant", "bee", "wasp"]),
        np.array(["ant", "bee", "wasp"], dtype=object),
        np.array([False, True]),
        np.array([5]),
    ],
    ids=lambda classes: str(classes.dtype),
)
def test_labels_come_back_with_their_values_and_type(classes, device):
    X, y = table()
    y = classes[y % len(classes)]
    model = one_tree(RandomForestClassifier, device).fit(X, y)
    assert_array_equal(model.classes_, classes, strict=True)
    assert_array_equal(model.predict(X), y, strict=True)
    assert model.n_classes_ == len(classes)


def test_every_tree_knows_a_class_that_it_did_not_draw(device):
    X, y = table()
    y[y == 1], y[0] = 0, 1
    shares = RandomForestClassifier(50, random_state=0, device=device).fit(X, y).predict_proba(X)
    assert shares.shape == (len(X), 3)
    assert 0.4 < shares[0, 1] < 0.9  # the trees that drew the row
    assert_array_equal(shares[1:].argmax(axis=1), y[1:])


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_500_classes_fit_in_memory_that_does_not_grow_with_them(criterion, device):
    X, _ = table(5000)
    y = np.random.default_rng(0).integers(500, size=len(X))
    model = one_tree(RandomForestClassifier, device, criterion=criterion, max_features=1).fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert len(pickle.dumps(model)) < 40 * len(X)


@pytest.mark.parametrize("cls", CLASSIFIERS)
def test_probabilities_add_up_to_one_and_predict_is_their_argmax(cls, device):
    X, _ = table(500)
    y = np.arange(500) % 7
    model = cls(30, min_samples_leaf=5, class_weight={3: 0.3}, device=device).fit(X, y)
    shares = model.predict_proba(X)
    assert_allclose(shares.sum(axis=1), 1, rtol=0, atol=1e-12)
    assert_array_equal(model.predict(X), shares.argmax(axis=1))


@pytest.mark.parametrize("y", [["b", "a"], ["c", "b", "a"]])
def test_a_tie_goes_to_the_first_class(y, device):
    assert (
        one_tree(RandomForestClassifier, device).fit(np.ones((len(y), 1)), y).predict([[1]]) == "a"
    )


def test_log_probabilities_are_minus_infinity_at_zero_without_a_warning(device, recwarn):
    model = one_tree(RandomForestClassifier, device).fit([[0], [1], [1]], [0, 0, 1])
    assert_allclose(model.predict_log_proba([[0], [1]]), [[0, -np.inf], [-np.log(2)] * 2])
    assert not recwarn.list


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def strided(array):
    return np.repeat(array[::-1], 2, axis=-1)[::-1][..., ::2] if array.ndim == 2 else array


@pytest.mark.parametrize("layout", [read_only, np.asfortranarray, strided, "mapped"])
def test_arrays_of_any_layout_give_the_same_trees_and_stay_unchanged(layout, device, tmp_path):
    X, y = table()
    arrays = [X, y.astype(float), np.linspace(0, 2, len(X))]
    if layout == "mapped":
        for i, array in enumerate(arrays):
            np.save(tmp_path / f"{i}.npy", array)
        given = [np.load(tmp_path / f"{i}.npy", mmap_mode="r") for i in range(3)]
    else:
        given = [layout(array.copy()) for array in arrays]
    for cls in (RandomForestClassifier, RandomForestRegressor):
        model = one_tree(cls, device).fit(*given)
        assert_same_trees(model, one_tree(cls, device).fit(*arrays))
        assert_array_equal(model.apply(given[0]), model.apply(X))
    for passed, original in zip(given, arrays, strict=True):
        assert_array_equal(passed, original)


@pytest.mark.large
def test_more_rows_than_float32_can_count(device):
    X, y = np.zeros((2**24 + 3, 1), dtype=np.float32), np.zeros(2**24 + 3, dtype=np.int8)
    X[-2:], y[-3:] = 1, 1
    shares = one_tree(RandomForestClassifier, device).fit(X, y).predict_proba(X[-3:])
    assert_array_equal(shares[:, 1], [1 / (2**24 + 1), 1, 1])


@pytest.mark.large
def test_more_than_2_to_the_31_cells_with_the_signal_in_the_last(device):
    n_rows, n_features = 2**21 + 1000, 1024
    # Each row is a window on one vector, so X itself takes no memory.
    cells = np.zeros(n_rows + n_features - 1, dtype=np.float32)
    cells[-500:] = 1
    X = np.lib.stride_tricks.sliding_window_view(cells, n_features)
    y = X[:, -1].astype(int)
    model = one_tree(RandomForestClassifier, device).fit(X, y)
    assert model.feature_importances_[-1] == 1
    assert_array_equal(model.predict(X), y)
