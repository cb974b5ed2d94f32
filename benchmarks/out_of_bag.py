"""What the out-of-bag diagnostics cost.

    python -m benchmarks.out_of_bag

`oob_permutation_importance` is to be 10x as fast as scikit-learn's `permutation_importance` with
one repeat, which gets the same trees: as gpuforest's model, and as its own. `oob_score=True` is to
add at most 25% to a fit. Times are the CPU time of one thread, or wall time on a GPU.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from typing import Any

from sklearn.inspection import permutation_importance

import gpuforest
from benchmarks import workloads
from benchmarks.options import positive_integer
from gpuforest.inspection import oob_permutation_importance

WORKLOADS = {
    "binary": workloads.binary,
    "multiclass": workloads.multiclass,
    "regression": workloads.regression,
}


def least_times(jobs: list[Callable[[], Any]], n_runs: int, device: str) -> list[float]:
    """The jobs take turns, so that a noisy moment falls on all alike."""
    clock = time.process_time if device == "cpu" else time.perf_counter

    def timed(job: Callable[[], Any]) -> float:
        start = clock()
        job()
        return clock() - start

    runs = [list(map(timed, jobs)) for _ in range(n_runs)]
    return list(map(min, zip(*runs, strict=True)))


def make_forest(y: Any, n_trees: int, device: str, **parameters: Any) -> Any:
    name = "RandomForestRegressor" if y.dtype.kind == "f" else "RandomForestClassifier"
    return getattr(gpuforest, name)(n_trees, random_state=0, n_jobs=1, device=device, **parameters)


def measure_importance(X: Any, y: Any, options: argparse.Namespace) -> str:
    model = make_forest(y, options.trees, options.device).fit(X, y)
    twin = gpuforest.to_sklearn(model)
    (ours,) = least_times([lambda: oob_permutation_importance(model, X, y)], 4, options.device)
    model.predict(X)  # compiles
    jobs = [lambda m=m: permutation_importance(m, X, y, n_repeats=1) for m in (model, twin)]
    theirs = least_times(jobs, 1, options.device)
    return f"{ours:>12.3f}" + "".join(f"{seconds / ours:>19.1f}x" for seconds in theirs)


def measure_score(X: Any, y: Any, n_trees: int, n_runs: int, device: str) -> str:
    models = [make_forest(y, n_trees, device, oob_score=flag) for flag in (False, True)]
    plain, scored = least_times([lambda m=m: m.fit(X, y) for m in models], n_runs, device)
    return f"{len(y):>10,}{n_trees:>7}{plain:>12.4f}{scored / plain - 1:>12.0%}"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=positive_integer, default=100_000)
    parser.add_argument("--trees", type=positive_integer, default=20)
    parser.add_argument("--only", choices=["importance", "score"])
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args(arguments)
    warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")
    if options.only != "score":
        print(f"{'importance':<12}{'seconds':>12}{'on our model':>20}{'on its own model':>20}")
        for name, make in WORKLOADS.items():
            print(f"{name:<12}{measure_importance(*make(options.rows), options)}", flush=True)
    if options.only != "importance":
        print(f"{'oob_score':<12}{'rows':>10}{'trees':>7}{'fit, s':>12}{'added':>12}")
        sizes = (200, 100, 15), (3_000, 100, 4), (options.rows, options.trees, 2)
        for name, make in WORKLOADS.items():
            for n_rows, n_trees, n_runs in sizes:
                found = measure_score(*make(n_rows), n_trees, n_runs, options.device)
                print(f"{name:<12}{found}", flush=True)


if __name__ == "__main__":
    main()
