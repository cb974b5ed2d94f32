"""Gradient boosting against worked examples, and against scikit-learn where cuts are exact."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.linear_model import LinearRegression, LogisticRegression

from estimators.samples import column, table
from gpuforest import GradientBoostingClassifier, GradientBoostingRegressor

X, LABELS = table(300)
QUANTITY = np.sin(2 * X[:, 0]) + X[:, 1] + np.random.default_rng(1).standard_t(3, len(X)) / 3
WEIGHTS = np.random.default_rng(2).lognormal(size=len(X))


def test_stumps_follow_li_hangs_example(device):
    x = column(np.arange(1.0, 11))
    y = [5.56, 5.70, 5.91, 6.40, 6.80, 7.05, 8.90, 8.70, 9.00, 9.05]
    model = GradientBoostingRegressor(6, max_depth=1, learning_rate=1, init="zero", device=device)
    model.fit(x, y)
    thresholds = [tree.tree_.threshold[0] for tree in model.estimators_[:, 0]]
    assert thresholds == [6.5, 3.5, 6.5, 4.5, 6.5, 2.5]
    errors = [1.93001, 0.80068, 0.47801, 0.30556, 0.22892, 0.17218]
    assert_allclose(10 * model.train_score_, errors, atol=1e-5)
    assert_allclose([((p - y) ** 2).sum() for p in model.staged_predict(x)], errors, atol=1e-5)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("cls", "y", "parameters"),
    [
        (GradientBoostingRegressor, QUANTITY, {}),
        (GradientBoostingRegressor, QUANTITY, {"loss": "huber", "alpha": 0.8}),
        (GradientBoostingRegressor, QUANTITY, {"init": LinearRegression()}),
        (GradientBoostingRegressor, QUANTITY * 100, {"min_impurity_decrease": 500}),
        (GradientBoostingRegressor, QUANTITY * 100, {"ccp_alpha": 500}),
        (GradientBoostingRegressor, QUANTITY, {"max_leaf_nodes": 3}),
        (GradientBoostingClassifier, LABELS > 0, {}),
        (GradientBoostingClassifier, LABELS > 0, {"loss": "exponential"}),
        (GradientBoostingClassifier, LABELS, {}),
        (GradientBoostingClassifier, LABELS, {"init": LogisticRegression()}),
    ],
)
def test_exact_cuts_give_scikit_learns_model(cls, y, parameters, weights, device):
    parameters = {"n_estimators": 4, "max_depth": 2, "min_samples_leaf": 20, **parameters}
    theirs = getattr(ensemble, cls.__name__)(**parameters).fit(X, y, weights)
    ours = cls(**parameters, max_bins=None, device=device).fit(X, y, weights)
    for name in ("predict_proba", "decision_function", "predict"):
        if hasattr(theirs, name):
            assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), atol=1e-9)
    assert_allclose(ours.train_score_, theirs.train_score_)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-5)
    assert ours.apply(X).shape == theirs.apply(X).shape
    assert_allclose(ours[-1][-1].predict(X), theirs[-1][-1].predict(X), atol=1e-9)


@pytest.mark.parametrize("weights", [None, WEIGHTS, np.ceil(WEIGHTS)])
@pytest.mark.parametrize(("loss", "level"), [("absolute_error", 0.5), ("quantile", 0.75)])
def test_a_leaf_steps_to_the_quantile_of_its_errors(loss, level, weights, device):
    model = GradientBoostingRegressor(1, loss=loss, alpha=level, learning_rate=1, device=device)
    leaves, predicted = model.fit(X, QUANTITY, weights).apply(X)[:, 0], model.predict(X)
    for leaf in np.unique(leaves):
        rows = leaves == leaf
        own = None if weights is None else weights[rows]
        expected = np.quantile(QUANTITY[rows], level, method="inverted_cdf", weights=own)
        assert_allclose(predicted[rows], expected)


def test_a_subsample_has_its_exact_size_and_the_others_score_it(device):
    seen = []

    def monitor(stage, model, rows):
        errors = (rows["y"] - rows["raw_predictions"][:, 0]) ** 2
        is_in = rows["sample_mask"]
        seen.append([is_in.sum(), errors[is_in].mean(), errors[~is_in].mean()])
        assert_allclose(model.predict(X), rows["raw_predictions"][:, 0])
        return stage == 3

    model = GradientBoostingRegressor(subsample=0.3, device=device).fit(X, QUANTITY, None, monitor)
    assert_allclose(seen, np.c_[[90] * 4, model.train_score_, model.oob_scores_])
    assert_allclose(model.oob_improvement_[1:], -np.diff(model.oob_scores_))
    assert (model.n_estimators_, model.oob_score_) == (4, model.oob_scores_[-1])
    assert model[0][0].tree_.n_node_samples[0] == 90


@pytest.mark.parametrize("limits", [{}, {"max_leaf_nodes": 4}, {"ccp_alpha": 0.02}])
def test_a_fit_places_its_rows_where_a_prediction_does(limits, device):
    gapped = np.c_[np.where(WEIGHTS[:, None] > 2, np.nan, X), np.arange(len(X)) % 7]
    marks = {"categorical_features": [X.shape[1]], "backend": "array", "device": device}
    model, y = GradientBoostingRegressor(3, **limits, **marks), QUANTITY + gapped[:, -1] % 2
    errors = [np.mean((x - y) ** 2) for x in model.fit(gapped, y).staged_predict(gapped)]
    assert_allclose(model.train_score_, errors)


def test_early_stopping_ends_where_scikit_learns_does(device):
    parameters = {"n_iter_no_change": 3, "tol": 0.01, "learning_rate": 0.5, "random_state": 3}
    parameters |= {"max_depth": 1, "validation_fraction": 0.3}
    theirs = ensemble.GradientBoostingClassifier(**parameters).fit(X, LABELS)
    ours = GradientBoostingClassifier(**parameters, max_bins=None, device=device).fit(X, LABELS)
    assert len(ours) == len(ours.train_score_) == theirs.n_estimators_ < 100


def test_a_warm_start_equals_one_fit_and_keeps_the_earlier_rate(device):
    parameters = {"subsample": 0.5, "max_features": 2, "random_state": 0, "device": device}
    whole = GradientBoostingClassifier(5, **parameters).fit(X, LABELS)
    model = GradientBoostingClassifier(2, warm_start=True, **parameters).fit(X, LABELS)
    model = pickle.loads(pickle.dumps(model)).set_params(n_estimators=5).fit(X, LABELS)
    assert_array_equal(model.decision_function(X), whole.decision_function(X))
    assert_array_equal(model.oob_improvement_, whole.oob_improvement_)
    model.set_params(n_estimators=6, learning_rate=0.0).fit(X, LABELS)
    assert_array_equal(model.decision_function(X), whole.decision_function(X))
    with pytest.raises(ValueError, match="needs the data of the earlier fit"):
        model.set_params(n_estimators=7).fit(X, LABELS[::-1])


def test_stages_are_the_models_of_fewer_trees(device, monkeypatch):
    monkeypatch.setattr("gpuforest.estimators.meta_ensemble._STAGED_CELLS", 3 * 3 * len(X))
    monkeypatch.setattr("gpuforest.estimators.meta_ensemble._CACHED_CELLS", 2 * 3 * len(X))
    models = [
        GradientBoostingClassifier(n, random_state=0, device=device).fit(X, LABELS) for n in (2, 5)
    ]
    staged = list(models[1].staged_predict_proba(X))
    assert_array_equal([staged[1], staged[4]], [model.predict_proba(X) for model in models])
    assert_array_equal(models[1].apply(X)[:, 3, 2], models[1].estimators_[3, 2].apply(X))


def test_a_failing_monitor_leaves_the_earlier_fit(device):
    model = GradientBoostingRegressor(3, device=device).fit(X, QUANTITY)
    before = model.predict(X)
    with pytest.raises(ZeroDivisionError):
        model.fit(X, -QUANTITY, monitor=lambda *_: 1 / 0)
    assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize(("offset", "scale"), [(1e8, 1), (0, 1e-100), (0, 1e100)])
def test_the_scale_of_y_does_not_matter(offset, scale, device):
    y = offset + scale * (X[:, 0] > 0)
    model = GradientBoostingRegressor(1, learning_rate=1, max_bins=None, device=device).fit(X, y)
    assert_allclose((model.predict(X) - offset) / scale, X[:, 0] > 0, atol=1e-6)
    assert_array_equal(model.feature_importances_, [1, 0, 0, 0])


def test_divergence_is_explained(device):
    model = GradientBoostingClassifier(loss="exponential", learning_rate=1e4, device=device)
    with np.errstate(all="ignore"), pytest.raises(ValueError, match="Lower learning_rate"):
        model.fit(X, LABELS > 0)
