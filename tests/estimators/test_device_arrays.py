"""Tables that are on a GPU already: the same model, and results that stay there."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from estimators.samples import ONE_OF_EACH_KIND, assert_same_trees, output, table
from gpuforest import IsolationForest, RandomForestClassifier

pytestmark = pytest.mark.gpu

METHODS = (
    "predict",
    "predict_proba",
    "predict_log_proba",
    "apply",
    "score_samples",
    "decision_function",
)


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("cls", ONE_OF_EACH_KIND)
@pytest.mark.parametrize("where", ["auto", "cpu", "cuda"])
def test_cupy_in_gives_cupy_out_and_the_same_numbers(cls, where, cupy):
    X, y = table(1000)
    weights = np.arange(1000) % 3
    on_host = cls(n_estimators=30, random_state=0, device="cpu")
    on_host.set_params(**{"contamination": 0.1} if cls is IsolationForest else {"oob_score": True})
    model = clone(on_host).set_params(device=where).fit(*map(cupy.asarray, (X, y, weights)))
    assert_same_trees(model, on_host.fit(X, y, weights))
    assert model.device_.startswith("cpu" if where == "cpu" else "cuda")
    assert isinstance(output(model, X), np.ndarray)
    for method in filter(lambda name: hasattr(model, name), METHODS):
        found = getattr(model, method)(cupy.asarray(X))
        assert isinstance(found, cupy.ndarray)
        assert_allclose(found.get(), getattr(on_host, method)(X), atol=1e-14, strict=True)
    if cls is not IsolationForest:
        assert model.oob_score_ == on_host.oob_score_
        assert model.score(cupy.asarray(X), cupy.asarray(y)) == on_host.score(X, y)


@pytest.mark.parametrize("cls", ONE_OF_EACH_KIND)
@pytest.mark.parametrize("form", ["fortran", "strided", "int16", "float64", "dlpack", "torch"])
def test_device_tables_of_any_form_give_the_trees_of_the_host(cls, form, cupy):
    X, y = table(1000)
    X = np.round(100 * X)
    given = {
        "fortran": lambda: cupy.asarray(X, order="F"),
        "strided": lambda: cupy.asarray(X.repeat(2, axis=1))[:, ::2],
        "int16": lambda: cupy.asarray(X.astype(np.int16)),
        "float64": lambda: cupy.asarray(X.astype(np.float64)),
        "dlpack": lambda: OnlyDLPack(cupy.asarray(X)),
        "torch": lambda: pytest.importorskip("torch").tensor(X, device="cuda", requires_grad=True),
    }[form]()
    model = cls(n_estimators=2, random_state=0, warm_start=True).fit(X, y)
    model.set_params(n_estimators=4).fit(given, y)
    assert_same_trees(model, clone(model).fit(X, y))
    assert_allclose(output(model, given).get(), output(model, X), rtol=1e-14)


@pytest.mark.parametrize("classes", [[-7, 2, 40], [False, True], [1.0, 2.0], ["a", "b"]], ids=str)
def test_classes_come_back_on_the_gpu_unless_they_are_text(classes, cupy):
    X, y = table()
    y = np.array(classes)[y % len(classes)]
    found = RandomForestClassifier(3, bootstrap=False).fit(X, y).predict(cupy.asarray(X))
    assert isinstance(found, np.ndarray if y.dtype.kind == "U" else cupy.ndarray)
    assert_array_equal(cupy.asnumpy(found), y, strict=True)


def test_a_gpu_that_does_not_exist_is_named():
    with pytest.raises(ValueError, match="'cuda:99' does not exist"):
        RandomForestClassifier(device="cuda:99").fit(*table())
