"""`describe`, against what the estimators themselves show."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.naive_bayes import GaussianNB

import gpuforest as gf
from gpuforest.inspection import describe
from gpuforest.inspection.wording import width_of

RNG = np.random.default_rng(0)
X = pd.DataFrame({"年龄": RNG.random(80), "town\x1b[2J": RNG.choice(list("abc"), 80)})
Y = (X["年龄"] + RNG.random(80) > 1).to_numpy()
ESTIMATORS = [name for name in gf.__all__ if name[0].isupper()]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_is_described_as_its_members_show_it(name, device):
    model = getattr(gf, name)(random_state=0, device=device)
    if hasattr(model, "n_estimators"):
        model.set_params(n_estimators=4)
    found = describe(model.fit(X, np.where(Y, "yes", "no") if is_classifier(model) else Y * 1.0))
    trees = np.ravel(getattr(model, "estimators_", [model]))
    depths, leaves = [t.get_depth() for t in trees], [t.get_n_leaves() for t in trees]
    features = np.concatenate([tree.tree_.feature for tree in trees])
    assert found.n_trees == len(trees)
    assert found.depth == (min(depths), np.mean(depths), max(depths))
    assert found.n_leaves == (min(leaves), np.mean(leaves), max(leaves))
    assert found.n_splits.tolist() == [np.sum(features == 0), np.sum(features == 1)]
    assert found.classes == ([["no", "yes"]] if is_classifier(model) else [])
    assert found.parameters["random_state"] == 0
    assert "verbose" not in found.parameters
    assert str(found).startswith(name + "\n")


def test_the_text_lines_up_and_steers_no_terminal():
    model = gf.RandomForestClassifier(30, oob_score=True, random_state=0).fit(X, Y)
    text = str(describe(model))
    assert f"Out-of-bag accuracy  {model.oob_score_:.4f}" in text
    assert "town\\x1b[2J  category, 3 levels" in text
    assert f"{model.feature_importances_[0]:.4f}" in text.splitlines()[-2]
    heading, chinese, other = text.splitlines()[-3:]
    assert len(heading) == len(other) == len(chinese) + 2 == width_of(chinese)


def test_many_features_and_classes_print_briefly():
    model = gf.DecisionTreeClassifier().fit(sparse.eye_array(30, 5000).tocsr(), np.arange(30))
    text = str(describe(model))
    assert "8, 9 and 20 more" in text
    assert text.endswith("and 4,980 more")


def test_members_of_another_library_are_counted():
    found = describe(gf.BaggingClassifier(GaussianNB(), 3, random_state=0).fit(X, Y))
    assert (found.members, found.n_trees, found.importances) == ({"GaussianNB": 3}, None, None)
    assert "estimator=GaussianNB()" in str(found)


def test_it_needs_a_fitted_estimator():
    with pytest.raises(NotFittedError):
        describe(gf.RandomForestRegressor())
    with pytest.raises(TypeError, match="Got str"):
        describe("model.gpuforest")
