"""ID3 and C4.5 among scikit-learn's checks and the rest of the package."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.utils.estimator_checks import check_estimator

import gpuforest as gf
from gpuforest import inspection, plot
from gpuforest.variants import C45Classifier, ID3Classifier
from variants.multiway_oracle import problem

pytestmark = pytest.mark.parametrize("cls", [ID3Classifier, C45Classifier])

X, Y = problem(0, missing=0.05)
ROWS = np.arange(40)
COLUMNS = {
    "flag": (ROWS < 20, "is True", "is True"),
    "size": (pd.Categorical.from_codes(ROWS // 20, ["S", "L"], ordered=True), "= S", "<= S"),
    "day": (np.datetime64("2024-01-31") + ROWS // 20, "<= 2024-01-31 12:00", "<= 2024-01-31"),
    "shop": (np.where(ROWS < 20, 'a\n"b', "c"), '= "a\\n""b"', '= "a\\n""b"'),
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks_pass(cls):
    results = check_estimator(cls(), on_fail=None)
    assert not [(x["check_name"], x["exception"]) for x in results if x["status"] == "failed"]


@pytest.mark.parametrize("name", COLUMNS)
def test_conditions_are_in_the_users_terms(cls, name):
    values, *conditions = COLUMNS[name]
    model = cls().fit(pd.DataFrame({name: values}), np.where(ROWS < 20, "yes", "no"))
    condition = f"{name} {conditions[cls is C45Classifier]}"
    assert f"if {condition} then yes (20 cases)" in model.rules()
    assert f"{condition}: yes (100%), 20 rows" in plot.export_text(model)


def test_exports_and_the_description_show_the_whole_tree(cls):
    model = cls(categorical_features=[0, 1]).fit(X, Y)
    assert plot.export_graphviz(model, max_leaves=None).count("->") == model._tree.n_nodes - 1
    assert model.rules().count("\n") == model.get_n_leaves()
    found = inspection.describe(model)
    assert (found.n_leaves.most, found.depth.most) == (model.get_n_leaves(), model.get_depth())
    with pytest.raises(ValueError, match="one tree"):
        plot.export_text(model, 1)


def test_importances_are_the_falls_in_entropy(cls):
    # The first feature tells 1 bit of every row, and the second 1 bit of half of them.
    table = np.c_[ROWS // 20, ROWS // 30, ROWS * 0]
    found = cls().fit(table, table.sum(axis=1)).feature_importances_
    assert_allclose(found, [2 / 3, 1 / 3, 0])


@pytest.mark.parametrize(
    "call",
    [
        gf.to_onnx,
        gf.to_sklearn,
        lambda model: inspection.shap_values(model, X),
        lambda model: inspection.interaction_strength(model, X),
        lambda model: inspection.proximity(model, X),
        lambda model: inspection.oob_curve(model, X, Y),
    ],
)
def test_what_needs_a_binary_forest_refuses(cls, call):
    with pytest.raises((TypeError, ValueError), match=cls.__name__):
        call(cls().fit(X, Y))


def test_bad_input_is_named_and_leaves_the_fit(cls):
    model = cls().fit(X, Y)
    before = pickle.dumps(model)
    with pytest.raises(TypeError, match="toarray"):
        model.fit(sparse.csr_array(X), Y)
    with pytest.raises(ValueError, match="one column of y"):
        model.fit(X, np.c_[Y, Y])
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("ensemble", [gf.BaggingClassifier, gf.AdaBoostClassifier])
def test_an_ensemble_of_them_fits_and_saves(cls, ensemble, tmp_path):
    model = ensemble(cls(), n_estimators=3, random_state=0).fit(X, Y)
    assert model.score(X, Y) > 0.7
    gf.save(model, tmp_path / "model")
    assert_array_equal(gf.load(tmp_path / "model").predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("field", ["feature", "n_children", "level", "n_cells", "cell_label"])
@pytest.mark.parametrize("value", [-2, 99])
def test_a_damaged_tree_is_not_read(cls, field, value, tmp_path):
    model = cls().fit(X, Y)
    getattr(model._tree.nodes, field)[-1] = value
    with pytest.raises(ValueError, match="cannot be saved"):  # saving reads it back
        gf.save(model, tmp_path / "model")
