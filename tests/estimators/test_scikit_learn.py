"""scikit-learn's own checks of an estimator, and its tools that take one."""

import pandas as pd
import pytest
from numpy.testing import assert_array_equal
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

from estimators.samples import FORESTS, ONE_OF_EACH_KIND, table
from gpuforest import IsolationForest, RandomForestClassifier, RandomForestRegressor


def expected_failures(model):
    # scikit-learn expects the same of its own random forests and isolation forest.
    if model.bootstrap or isinstance(model, IsolationForest):
        reason = "a weighted draw equals a draw from repeated rows only in distribution"
        return {"check_sample_weight_equivalence_on_dense_data": reason}
    return {}


@parametrize_with_checks(
    [cls(n_estimators=5) for cls in [*FORESTS, IsolationForest]],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check, device):
    check(clone(estimator).set_params(device=device))


@pytest.mark.parametrize("cls", ONE_OF_EACH_KIND)
def test_column_names_are_kept_and_checked(cls, device):
    check_dataframe_column_names_consistency(cls.__name__, cls(n_estimators=30, device=device))


def test_a_grid_search_over_a_pipeline_finds_the_deeper_trees(device):
    pipeline = make_pipeline(StandardScaler(), RandomForestRegressor(10, device=device))
    search = GridSearchCV(pipeline, {"randomforestregressor__max_depth": [1, 5]}, cv=2)
    assert search.fit(*table(500)).best_index_ == 1


def test_calibration_and_inspection_take_a_classifier(device):
    X, y = table(500)
    frame = pd.DataFrame(X.astype(float), columns=list("abcd"))
    model = RandomForestClassifier(10, random_state=0, device=device).fit(frame, y)
    assert CalibratedClassifierCV(model, cv=2).fit(frame, y).score(frame, y) > 0.8
    importances = permutation_importance(model, frame, y, n_repeats=2, random_state=0)
    assert importances.importances_mean.argmax() == 0
    dependence = partial_dependence(model, frame, ["a"], grid_resolution=3).average
    assert_array_equal(dependence.argmax(axis=0), [0, 1, 2])
