"""Small jobs that reach every kernel: the cases that compute-sanitizer runs."""

from dataclasses import replace
from functools import partial
from importlib.resources import files

import numpy as np
import pytest

from benchmarks import public
from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.backends.cuda.runtime import Runtime
from gpuforest.backends.cuda.signatures import KERNEL
from problems import SHRUNK, assert_identical, random_problem, solve, with_categorical_columns

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")]

USES = (
    "FeatureWeightedForestClassifier",
    "RandomForestQuantileRegressor",
    "nearest_rows",
    "oob_curve",
    "oob_permutation_importance",
    "outlier_scores",
    "proximity",
    "shap_values",
    "sparse",
    "categories",
)


def small_problem(seed):
    n_classes, dtype = [3, 7, 40][seed % 3], [np.float32, np.float64][seed % 5 == 0]
    problem = random_problem(seed, seed % 4, seed >= 10, 300, 9, n_classes, dtype)
    rules = problem.plan.rules._replace(max_bins=256, small_node_bins=64)
    problem = replace(problem, plan=replace(problem.plan, rules=rules))
    return with_categorical_columns(problem, seed, 700) if seed in (2, 7) else problem


def test_every_kernel_runs_and_gives_the_cpu_answer(monkeypatch):
    monkeypatch.setattr(CudaBackend, "tuning", SHRUNK)
    monkeypatch.setattr(Runtime, "timeline", [])
    # Each array gets an allocation of its own: the sanitizer cannot see past an end within a pool.
    monkeypatch.setattr(Runtime, "job", lambda runtime, is_private: runtime.lasting())

    for problem in map(small_problem, range(12)):
        assert_identical(solve(CudaBackend(Runtime()), problem), solve(ArrayBackend(), problem))
    small = partial(public.Setting.of, 300, n_estimators=3, max_depth=5)
    for use in USES:
        found = public.answers(use, small(device="cuda"))
        expected = public.answers(use, small(device="cpu", backend="array"))
        assert public.difference(found, expected) <= public.ROUNDING, use

    sources = [
        x.read_text() for x in files("gpuforest.kernels").iterdir() if x.name.endswith(".cu")
    ]
    declared = {kernel["name"] for source in sources for kernel in KERNEL.finditer(source)}
    assert {launch[0] for launch in Runtime.timeline} == declared
