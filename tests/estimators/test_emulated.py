"""The estimators' own steps, on a forest that the emulated CUDA kernels grew and hold."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone

from emulator import EmulatedRuntime
from estimators.samples import assert_same_trees, small, table
from gpuforest import (
    DecisionTreeClassifier,
    ExtraTreeRegressor,
    IsolationForest,
    RandomForestClassifier,
    RandomTreesEmbedding,
)
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.engine import devices

pytestmark = pytest.mark.emulator

X, Y = table(60)
TWO = np.c_[Y == 1, X[:, 2] > 0]
CASES = {
    "pruned tree": (DecisionTreeClassifier, {"ccp_alpha": 0.02}, X, Y),
    "sparse tree": (ExtraTreeRegressor, {"max_leaf_nodes": 6}, sparse.csc_array(X.round()), Y),
    "hard votes": (RandomForestClassifier, {"voting": "hard", "max_depth": 2}, X, Y),
    "two outputs": (RandomForestClassifier, {"class_weight": "balanced"}, X, TWO),
    "embedding": (RandomTreesEmbedding, {"sparse_output": False}, X, None),
    "isolation": (IsolationForest, {"max_features": 2}, X, None),
}


def answers(model, X):
    methods = ("predict", "predict_proba", "apply", "transform", "score_samples")
    tree = getattr(model, "estimators_", [model])[-1]
    return [tree.tree_.value] + [getattr(model, x)(X) for x in methods if hasattr(model, x)]


@pytest.mark.parametrize("case", CASES)
def test_the_answers_are_those_of_the_cpu(case, monkeypatch):
    cls, parameters, X, y = CASES[case]
    on_cpu = small(cls, "cpu", backend="array", **parameters).fit(X, y)
    expected, runtime = answers(on_cpu, X), EmulatedRuntime()
    monkeypatch.setattr(devices, "_open", lambda *arguments: CudaBackend(runtime))
    model = clone(on_cpu).fit(X, y)
    assert model.device_ != "cpu"
    assert_same_trees(model, on_cpu)
    for found, answer in zip(answers(model, X), expected, strict=True):
        assert_array_equal(found, answer)
