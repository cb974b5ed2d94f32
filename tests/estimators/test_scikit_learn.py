"""scikit-learn's own checks of an estimator, and its tools that take one."""

import inspect

import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import ensemble, tree
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from estimators.samples import ENSEMBLES, ONE_OF_EACH_KIND, TREES, small, table
from gpuforest import (
    DecisionTreeClassifier,
    IsolationForest,
    RandomForestClassifier,
    RandomForestRegressor,
    RandomTreesEmbedding,
)


def expected_failures(model):
    # scikit-learn expects the same of its own classes of these names.
    if getattr(model, "bootstrap", False) or type(model) in (IsolationForest, RandomTreesEmbedding):
        reason = "weighted rows equal repeated rows only in distribution"
        return {f"check_sample_weight_equivalence_on_{x}_data": reason for x in ("dense", "sparse")}
    return {}


@parametrize_with_checks(
    [cls(n_estimators=5) for cls in ENSEMBLES] + [cls() for cls in TREES],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check, device):
    check(clone(estimator).set_params(device=device))


@pytest.mark.parametrize("cls", [*ONE_OF_EACH_KIND, RandomTreesEmbedding, DecisionTreeClassifier])
def test_column_names_are_kept_and_checked(cls, device):
    size = {} if cls in TREES else {"n_estimators": 30}
    check_dataframe_column_names_consistency(cls.__name__, cls(device=device, **size))


def namesake(cls):
    return getattr(tree if cls in TREES else ensemble, cls.__name__)


@pytest.mark.parametrize("cls", [*ENSEMBLES, *TREES])
def test_parameters_and_defaults_are_those_of_the_namesake(cls):
    ours, theirs = cls().get_params(), namesake(cls)().get_params()
    assert {name: ours[name] for name in theirs} == theirs
    extras = {"device", "backend", "max_bins", "voting", "n_split_candidates", "n_jobs", "verbose"}
    extras |= {"categorical_features"}
    assert ours.keys() - theirs.keys() <= extras
    for name, parameter in inspect.signature(namesake(cls)).parameters.items():
        if parameter.kind != parameter.KEYWORD_ONLY:
            assert next(iter(inspect.signature(cls).parameters.values())).name == name


@pytest.mark.parametrize("cls", [*ENSEMBLES, *TREES])
def test_fitted_attributes_and_methods_are_those_of_the_namesake(cls):
    def arguments(method):
        given = inspect.signature(method).parameters.values()
        return [(x.name, x.default) for x in given if x.name != "groups"]  # a forest's own

    X, y = table()
    ours = small(cls, "cpu").fit(X, y)
    theirs = namesake(cls)(**{} if cls in TREES else {"n_estimators": 4}).fit(X, y)
    for name in (name for name in dir(theirs) if not name.startswith("_")):
        found = getattr(theirs, name)
        if name.endswith("_"):
            assert name in dir(ours)
            assert not hasattr(cls(), name)
            assert isinstance(getattr(ours, name), list) == isinstance(found, list)
        elif callable(found):
            assert arguments(getattr(ours, name)) == arguments(found), name
    if cls in TREES:
        lacking = {name for name in dir(theirs.tree_) if name[0] != "_"} - set(dir(ours.tree_))
        assert lacking == {"compute_partial_dependence"}  # serves only scikit-learn's own classes


def test_a_grid_search_over_a_pipeline_finds_the_deeper_trees(device):
    pipeline = make_pipeline(StandardScaler(), RandomForestRegressor(10, device=device))
    search = GridSearchCV(pipeline, {"randomforestregressor__max_depth": [1, 5]}, cv=2)
    assert search.fit(*table(500)).best_index_ == 1


@pytest.mark.parametrize("cls", [RandomForestClassifier, DecisionTreeClassifier])
def test_calibration_and_inspection_take_a_classifier(cls, device):
    X, y = table(500)
    frame = pd.DataFrame(X.astype(float), columns=list("abcd"))
    model = small(cls, device, min_samples_leaf=5).fit(frame, y)
    assert CalibratedClassifierCV(model, cv=2).fit(frame, y).score(frame, y) > 0.75
    importances = permutation_importance(model, frame, y, n_repeats=2, random_state=0)
    assert importances.importances_mean.argmax() == 0
    dependence = partial_dependence(model, frame, ["a"], grid_resolution=3).average
    assert_array_equal(dependence.argmax(axis=0), [0, 1, 2])
