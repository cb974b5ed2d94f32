"""What all the variants that resample or reweight must do, and how the rest takes them."""

import doctest
import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpuforest
from emulator import EmulatedRuntime
from gpuforest import inspection
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.engine import devices
from gpuforest.variants import BalancedRandomForestClassifier as Balanced
from gpuforest.variants import CleanedForestClassifier as Cleaned
from gpuforest.variants import CostSensitiveForestClassifier as CostSensitive
from gpuforest.variants import FeatureCostSelector as Selector
from gpuforest.variants import FeatureWeightedForestClassifier as FeatureWeighted
from gpuforest.variants import QuasiAdaptiveForestClassifier as QuasiAdaptive
from gpuforest.variants import TreeWeightedForestClassifier as TreeWeighted

CLASSES = Balanced, Cleaned, CostSensitive, FeatureWeighted, QuasiAdaptive, TreeWeighted, Selector
MODELS = {
    "balanced": Balanced(),
    "cleaned": Cleaned(),
    "decision": CostSensitive(),
    "weight": CostSensitive(mode="weight"),
    "resample": CostSensitive(mode="resample"),
    "chi2": FeatureWeighted(),
    "f_test": FeatureWeighted(feature_weights="f_test"),
    "adaptive": QuasiAdaptive(learning_rate=2, trees_per_round=3),
    "trees": TreeWeighted(exponent=30),
}
EACH = pytest.mark.parametrize("name", MODELS)
X, Y = make_classification(150, 8, n_informative=4, n_classes=3, weights=[0.6, 0.3], random_state=0)
FRAME = (
    pd.DataFrame(X)
    .add_prefix("x")
    .assign(kind=np.array(["a", "b", "c", None])[(Y + np.arange(150) % 2)])
)
FRAME.loc[::9, "x1"], FRAME.loc[5, "x2"] = np.nan, np.inf
WEIGHTS = np.arange(150) % 4 / 2

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")


def small(name, **options):
    return clone(MODELS[name]).set_params(**{"n_estimators": 6, "random_state": 0} | options)


@parametrize_with_checks([cls(n_estimators=4) for cls in CLASSES])
def test_estimator_checks(estimator, check, device):
    if "weight_equivalence" in repr(check):
        pytest.xfail("weighted rows equal repeated rows only in distribution")
    check(clone(estimator).set_params(device=device))


@pytest.mark.parametrize("cls", CLASSES)
def test_the_example_in_the_docstring_runs(cls):
    np.random.seed(0)  # noqa: NPY002 (the examples pass no seed)
    (example,) = doctest.DocTestFinder(recurse=False).find(cls, globs=vars(inspect.getmodule(cls)))
    assert example.examples
    assert not doctest.DocTestRunner().run(example).failed


@EACH
def test_coin_flips_score_a_half_out_of_bag(name, device):
    rng = np.random.default_rng(1)
    y = rng.random(1500) < 0.4
    model = small(name, n_estimators=21, oob_score=True, device=device).fit(
        rng.random((1500, 2)), y
    )
    shares = np.nan_to_num(model.oob_decision_function_[:, 1], nan=0.5)
    assert roc_auc_score(y, shares) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("name", ["cleaned", "resample", "adaptive"])
def test_extra_trees_score_every_row_and_leave_the_model_as_it_is(name):
    model = small(name, n_estimators=30, oob_score=True).fit(X, Y)
    assert_array_equal(
        model.predict_proba(X), small(name, n_estimators=30).fit(X, Y).predict_proba(X)
    )
    assert 0.6 < model.oob_score_ == np.mean(model.oob_decision_function_.argmax(axis=1) == Y)


@pytest.mark.parametrize("name", ["cleaned", "resample", "chi2", "trees"])
def test_no_row_is_scored_by_a_tree_that_saw_its_group(name):
    groups, rng = np.arange(600) // 4, np.random.default_rng(0)
    model = small(name, n_estimators=20, oob_score=True)
    assert model.fit(X[groups], rng.integers(0, 2, 150)[groups], groups=groups).oob_score_ < 0.65


@EACH
def test_one_seed_gives_one_model_of_a_frame_and_weightless_rows_are_absent(name, device):
    model = small(name, oob_score=True, device=device, n_jobs=2).fit(FRAME, Y, WEIGHTS)
    rows = WEIGHTS > 0
    other = small(name, oob_score=True, backend="array", n_jobs=1).fit(
        FRAME[rows], Y[rows], WEIGHTS[rows]
    )
    assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict_proba(FRAME), other.predict_proba(FRAME)
    )
    assert_array_equal(model.oob_decision_function_[rows], other.oob_decision_function_)
    assert_allclose(model.oob_decision_function_[~rows], model.predict_proba(FRAME[~rows]))


@pytest.mark.emulator
@pytest.mark.parametrize("name", ["balanced", "cleaned", "chi2", "adaptive", "trees"])
def test_the_kernels_give_the_model_of_the_cpu(name, monkeypatch):
    expected, on_cpu = small(name, oob_score=True, device="cpu").fit(X, Y), devices._open
    monkeypatch.setattr(devices, "_choose_gpu", lambda device, *_: None if device == "cpu" else 0)
    monkeypatch.setattr(
        devices,
        "_open",
        lambda gpu, *more: on_cpu(gpu, *more) if gpu is None else CudaBackend(EmulatedRuntime()),
    )
    model = small(name, oob_score=True).fit(X, Y)
    assert model.device_ != "cpu"
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X))
    assert_array_equal(model.oob_decision_function_, expected.oob_decision_function_)


@EACH
def test_a_warm_start_equals_a_fresh_fit(name):
    model = small(name, n_estimators=3, warm_start=True, oob_score=True).fit(X, Y)
    model, fresh = model.set_params(n_estimators=6).fit(X, Y), small(name, oob_score=True).fit(X, Y)
    assert_array_equal(model.predict_proba(X), fresh.predict_proba(X))
    assert_array_equal(model.oob_decision_function_, fresh.oob_decision_function_)


@EACH
def test_exports_and_explanations_are_of_the_variant(name):
    runtime, model = pytest.importorskip("onnxruntime"), small(name, max_depth=4).fit(X, Y)
    session = runtime.InferenceSession(gpuforest.to_onnx(model).SerializeToString())
    labels, shares = session.run(["label", "probabilities"], {"X": X})
    assert_array_equal(labels, model.predict(X))
    assert_allclose(shares, model.predict_proba(X), atol=1e-12)
    values, base = inspection.shap_values(model.set_params(backend="array"), X[:5])
    assert_allclose(values.sum(axis=1) + base, shares[:5], atol=1e-9)
    with pytest.raises(TypeError, match="that scikit-learn has a class for"):
        gpuforest.to_sklearn(model)


@EACH
def test_out_of_bag_measures_are_right_or_refused(name):
    model = small(name, oob_score=True, backend="array").fit(X, Y)
    if name in ("cleaned", "resample", "adaptive"):
        for measure in inspection.oob_curve, inspection.oob_permutation_importance:
            with pytest.raises(ValueError, match="no fair out-of-bag test"):
                measure(model, X, Y)
    else:
        assert inspection.oob_curve(model, X, Y)[-1] == pytest.approx(1 - model.oob_score_)
    if name in ("balanced", "weight", "chi2", "f_test"):
        errors = inspection.tune_max_features(model, X, Y, ["sqrt"]).errors
        assert errors == pytest.approx([1 - model.oob_score_])
    else:
        for measure in inspection.tune_max_features, inspection.strength_correlation:
            with pytest.raises(ValueError, match=type(model).__name__):
                measure(model, X, Y)


def test_the_selector_is_not_taken_for_a_forest():
    selector = Selector(n_estimators=4, random_state=0).fit(X, Y)
    with pytest.raises(TypeError, match="makes none"):
        inspection.shap_values(selector, X)
    pytest.importorskip("onnx")
    with pytest.raises(ValueError, match="makes no predictions"):
        gpuforest.to_onnx(selector)


@pytest.mark.parametrize("cls", [TreeWeighted, QuasiAdaptive])
def test_a_warm_start_cannot_draw_otherwise_where_trees_are_scored_out_of_bag(cls):
    model = cls(2, warm_start=True).fit(X, Y).set_params(n_estimators=3, max_samples=0.5)
    with pytest.raises(
        ValueError, match=f"{cls.__name__} needs all trees to draw their rows alike"
    ):
        model.fit(X, Y)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (Balanced(max_samples=20), {}, "must be a float"),
        (Balanced(), {"groups": Y}, "cannot draw whole groups"),
        (Balanced(), {"y": np.c_[Y, Y]}, "one column of classes"),
        (QuasiAdaptive(), {"groups": Y}, "cannot draw whole groups"),
        (TreeWeighted(bootstrap=False), {}, "must be True"),
        (CostSensitive(class_weight="balanced"), {}, "must be a dict"),
        (CostSensitive(mode="resample", bootstrap=False), {}, "needs bootstrap=True"),
        (CostSensitive(cost_matrix=[[0, 1], [1, 0]]), {}, "each of the 3 classes"),
        (CostSensitive(cost_matrix=np.ones((3, 3))), {}, "0 on its diagonal"),
        (CostSensitive(cost_matrix=np.eye(3) - 1), {}, "not negative"),
        (CostSensitive(cost_matrix=np.tri(3, k=-1), mode="weight"), {}, "nothing to miss 0"),
        (FeatureWeighted(feature_weights=[1, 2]), {}, "each of the 8 features"),
        (FeatureWeighted(feature_weights=np.zeros(8)), {}, "all zeros"),
        (FeatureWeighted(feature_weights=[1] * 7 + [np.nan]), {}, "Column 7 has nan"),
        (FeatureWeighted(feature_weights={"x0": 1}), {"X": FRAME}, "lacks 'x1'"),
        (Selector(np.arange(8)), {}, "Column 0 has 0"),
        (Selector(budget=0.5), {}, "buys nothing"),
    ],
)
def test_bad_input_names_its_cause(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": Y} | arguments)
    assert not model.__sklearn_is_fitted__()


def test_the_report_gives_the_variants_own_out_of_bag_score_or_none():
    pytest.importorskip("matplotlib")
    from gpuforest.plot.quality import predictions
    from gpuforest.plot.subject import LeftOutError, subject_of

    def subject(model):
        return subject_of(model, inspection.describe(model), X, Y)

    for name in MODELS:
        scored, plain = (small(name, oob_score=x).fit(X, Y) for x in (True, False))
        assert f"{scored.oob_score_:.4f}" in predictions(subject(scored))
        if name in ("cleaned", "resample", "adaptive", "trees"):
            with pytest.raises(LeftOutError, match="Fit with oob_score"):
                predictions(subject(plain))
        else:
            assert predictions(subject(plain)) == predictions(subject(scored))
    part, _ = subject(plain).first_trees(2)
    shares = [tree.predict_proba(X) for tree in plain[:2]]
    assert_allclose(part.predict_proba(X), np.average(shares, 0, plain.tree_weights_[:2]))
