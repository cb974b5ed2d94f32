"""`to_sklearn`: scikit-learn's own code must say what ours says."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble, tree
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge

import gpuforest as gf
from gpuforest import to_sklearn
from grown import noisy_table

X, VALUES = noisy_table(200)
LABELS = np.array(["a", "b", "c"])[noisy_table(200, n_classes=3)[1]]
FEW = {"n_estimators": 4, "random_state": 0}
TAKING_NAN = [
    gf.DecisionTreeClassifier(criterion="entropy", class_weight="balanced"),
    gf.DecisionTreeRegressor(max_leaf_nodes=20),
    gf.DecisionTreeRegressor(criterion="absolute_error", max_depth=4),
    gf.ExtraTreeClassifier(ccp_alpha=0.01, random_state=0),
    gf.ExtraTreeRegressor(random_state=0),
    gf.RandomForestClassifier(**FEW),
    gf.RandomForestRegressor(**FEW, monotonic_cst=[1, 0, 0, 0]),
    gf.ExtraTreesClassifier(**FEW),
    gf.ExtraTreesRegressor(**FEW),
    gf.IsolationForest(**FEW, contamination=0.1),
    gf.IsolationForest(**FEW, max_features=2),
    gf.RandomTreesEmbedding(**FEW),
    gf.BaggingClassifier(**FEW, max_features=3, bootstrap_features=True),
    gf.BaggingRegressor(gf.RandomForestRegressor(2), **FEW),
]
REFUSING_NAN = [
    gf.BaggingClassifier(LogisticRegression(), **FEW),
    gf.AdaBoostClassifier(**FEW),
    gf.AdaBoostRegressor(**FEW),
    gf.GradientBoostingClassifier(**FEW, subsample=0.5),
    gf.GradientBoostingRegressor(**FEW, loss="huber", init="zero"),
    gf.GradientBoostingRegressor(**FEW, init=Ridge()),
    gf.GradientBoostingRegressor(**FEW, init=gf.DecisionTreeRegressor(max_depth=1)),
]
METHODS = "predict", "predict_proba", "decision_function", "score_samples", "apply", "transform"


def name_of(model):
    return type(model).__name__


def fitted(model, X=X):
    return clone(model).fit(X, LABELS if is_classifier(model) else VALUES)


def rows_at_thresholds(model):
    """Training rows with each value moved to the float32 nearest to, or next to, a threshold."""
    members = [model, *np.array(getattr(model, "estimators_", []), dtype=object).flat]
    cuts = np.concatenate([[0.0], *(x.tree_.threshold for x in members if hasattr(x, "tree_"))])
    cuts = np.unique(cuts[np.isfinite(cuts)]).astype(np.float32)
    near = np.concatenate([cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf)])
    rows = np.resize(X, (4 * len(near), 4))
    rows[np.arange(len(rows)), np.arange(len(rows)) % 4] = np.repeat(near, 4)
    return rows


def assert_same_answers(ours, theirs, rows):
    for method in METHODS:
        if hasattr(ours, method) and hasattr(theirs, method):
            found, expected = (getattr(model, method)(rows) for model in (theirs, ours))
            if sparse.issparse(expected):
                found, expected = found.toarray(), expected.toarray()
            if np.asarray(expected).dtype.kind == "f":
                assert_allclose(found, expected, rtol=1e-6, atol=1e-12, err_msg=method)
            else:
                assert_array_equal(found, expected, err_msg=method)


@pytest.mark.parametrize("model", TAKING_NAN + REFUSING_NAN, ids=name_of)
def test_the_namesake_answers_alike_at_every_threshold(model, device):
    if not isinstance(getattr(model, "estimator", None), LogisticRegression):
        model = clone(model).set_params(device=device)
    ours = fitted(model)
    theirs = pickle.loads(pickle.dumps(to_sklearn(ours)))
    assert type(theirs) is getattr(tree, name_of(ours), getattr(ensemble, name_of(ours), None))
    assert b"gpuforest" not in pickle.dumps(theirs)
    assert_same_answers(ours, theirs, rows_at_thresholds(ours))
    if hasattr(ours, "feature_importances_") and getattr(ours, "monotonic_cst", None) is None:
        assert_allclose(theirs.feature_importances_, ours.feature_importances_, atol=1e-6)


@pytest.mark.parametrize("model", TAKING_NAN, ids=name_of)
def test_missing_values_go_the_same_way(model):
    rng = np.random.default_rng(0)
    ours = fitted(model, np.where(rng.random(X.shape) < [0.3, 0.1, 0, 0], np.nan, X))
    assert_same_answers(ours, to_sklearn(ours), np.where(rng.random(X.shape) < 0.3, np.nan, X))


@pytest.mark.parametrize("kind", [gf.DecisionTreeClassifier, gf.RandomForestClassifier])
def test_several_outputs_keep_their_classes(kind):
    ours = kind(max_depth=4).fit(X, np.stack([LABELS, np.where(X[:, 3] > 0, "y", "n")], axis=1))
    theirs = to_sklearn(ours)
    assert_array_equal(theirs.predict(X), ours.predict(X))
    assert_allclose(np.hstack(theirs.predict_proba(X)), np.hstack(ours.predict_proba(X)))


def test_several_quantities_are_predicted_alike():
    ours = gf.ExtraTreesRegressor(**FEW).fit(X, np.stack([VALUES, X[:, 3]], axis=1))
    assert_same_answers(ours, to_sklearn(ours), X)


@pytest.mark.parametrize("loss", ["log_loss", "exponential"])
def test_stages_keep_the_rates_that_they_were_fitted_with(loss):
    ours = gf.GradientBoostingClassifier(**FEW, loss=loss, warm_start=True).fit(X, VALUES > 3)
    ours.set_params(n_estimators=7, learning_rate=0.5).fit(X, VALUES > 3)
    ours.set_params(learning_rate=9.0, loss="log_loss")
    assert_same_answers(ours, to_sklearn(ours), X)


def test_names_parameters_and_scores_come_along_as_copies():
    table = pd.DataFrame(X, columns=list("pqrs"))
    ours = gf.RandomForestClassifier(30, max_depth=2, oob_score=True).fit(table, LABELS)
    theirs, expected = to_sklearn(ours), ours.predict(table)
    assert (theirs.max_depth, theirs.oob_score_) == (2, ours.oob_score_)
    assert_array_equal(theirs.predict(table), expected)
    with pytest.raises(ValueError, match="feature names"):
        theirs.predict(table[list("qprs")])
    theirs.classes_[:] = "z"
    assert_array_equal(ours.predict(table), expected)
    clone(theirs).fit(table, LABELS)


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        (1.7e9 + np.arange(60), "no float32 between"),
        (1 + 1e-12 * np.arange(3), "no float32 between"),
        (1e-60 * np.arange(2), "out of the range"),
        (-1e60 * np.arange(2), "out of the range"),
    ],
)
def test_a_split_that_float32_cannot_make_is_refused_by_name(values, reason):
    table = pd.DataFrame({"other": 0.0, "when": values})
    ours = gf.ExtraTreesClassifier(2).fit(table, np.arange(len(values)) % 2)
    with pytest.raises(ValueError, match=f"'when' at .*{reason}"):
        to_sklearn(ours)


def test_whole_numbers_that_float32_rounds_bring_a_warning():
    ours = gf.DecisionTreeClassifier().fit([[20240131.0], [20240132.0]], [0, 1])
    with pytest.warns(UserWarning, match=r"features \[0\] seem to hold whole numbers"):
        to_sklearn(ours)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_neighbouring_float32_and_infinities_are_not_refused(splitter):
    steps = np.float32(1) + np.arange(40, dtype=np.float32) * np.finfo(np.float32).eps
    column = np.concatenate([[-np.inf, -1, 0], steps, [3e38, np.inf]]).astype(np.float32)[:, None]
    y = np.arange(len(column)) % 2
    theirs = to_sklearn(gf.DecisionTreeClassifier(splitter=splitter).fit(column, y))
    assert_array_equal(theirs.predict(column, check_input=False), y)


def test_hard_voting_is_refused_also_in_a_member():
    hard = gf.RandomForestClassifier(**FEW, voting="hard")
    for model in hard, gf.BaggingClassifier(hard, 2):
        with pytest.raises(ValueError, match="voting='hard'"):
            to_sklearn(fitted(model))


def test_only_our_own_fitted_models_are_taken():
    class RandomForestRegressor(gf.RandomForestRegressor):
        pass

    with pytest.raises(NotFittedError):
        to_sklearn(gf.RandomForestRegressor())
    for other in Ridge(), tree.DecisionTreeRegressor(), RandomForestRegressor(), None:
        with pytest.raises(TypeError, match=name_of(other)):
            to_sklearn(other)


def test_trees_can_be_printed_and_drawn():
    theirs = to_sklearn(fitted(gf.DecisionTreeClassifier(max_depth=2)))
    assert "class: a" in tree.export_text(theirs)
    figure = pytest.importorskip("matplotlib.backends.backend_agg").FigureCanvasAgg().figure
    assert len(tree.plot_tree(theirs, filled=True, ax=figure.subplots())) >= 7


READABLE = pytest.mark.parametrize(
    ("model", "method"),
    [
        (gf.RandomForestClassifier(**FEW), "predict_proba"),
        (gf.ExtraTreesRegressor(**FEW), "predict"),
        (gf.GradientBoostingRegressor(**FEW), "predict"),
    ],
)


@READABLE
def test_shap_values_add_up_to_our_predictions(model, method):
    ours = fitted(model)
    explainer = pytest.importorskip("shap").TreeExplainer(to_sklearn(ours))
    total = explainer.shap_values(X).sum(axis=1) + explainer.expected_value
    assert_allclose(total, getattr(ours, method)(X), atol=1e-9)


@READABLE
def test_treelite_predicts_what_we_do(model, method):
    treelite, ours = pytest.importorskip("treelite"), fitted(model)
    rows = rows_at_thresholds(ours)
    found = treelite.gtil.predict(treelite.sklearn.import_model(to_sklearn(ours)), rows)
    assert_allclose(found.squeeze(), getattr(ours, method)(rows), atol=1e-5)


def test_the_copy_of_an_embedding_keeps_its_kind_of_output():
    model = gf.RandomTreesEmbedding(**FEW, sparse_output=False).set_output(transform="pandas")
    rows = np.nan_to_num(X).astype(np.float32)
    pd.testing.assert_frame_equal(
        to_sklearn(model.fit(rows)).transform(rows), model.transform(rows)
    )
