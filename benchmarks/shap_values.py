"""SHAP values of full-depth forests on one thread, beside shap.TreeExplainer on the same trees.

    python -m benchmarks.shap_values

The target is 3x, for one row as for many. Both sides have prepared their trees, except under
"first call", which is one row from scratch. shap is timed on few rows, as its cost per row is flat.
"""

import argparse
import copy
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

import gpuforest
from benchmarks import workloads
from benchmarks.options import positive_integer
from gpuforest.inspection import shap_values

_PEER_ROWS = 4


def deep(n_rows: int) -> workloads.Data:
    """0/1 columns of 98% zeros and noisy labels, whose trees are over 100 deep."""
    random = np.random.default_rng(0)
    X = sparse.random_array((n_rows // 4, 500), density=0.02, rng=random).ceil().toarray()
    return X.astype(np.float32), (X[:, :50].sum(axis=1) + random.normal(size=len(X)) > 1) * 1


def five_outputs(n_rows: int) -> workloads.Data:
    X, y = workloads.regression(n_rows)
    return X, y[:, None] * X[:, :5]


WORKLOADS = {
    "binary": workloads.binary,
    "multiclass": workloads.multiclass,
    "regression": workloads.regression,
    "five outputs": five_outputs,
    "deep": deep,
}


def timed(job: Callable[[], Any], n_runs: int = 1) -> tuple[float, Any]:
    """The least CPU time, and the result."""
    seconds = []
    for _ in range(n_runs):
        start = time.process_time()
        result = job()
        seconds.append(time.process_time() - start)
    return min(seconds), result


def measure(X: Any, y: Any, options: argparse.Namespace) -> str:
    import shap

    name = "RandomForestRegressor" if y.dtype.kind == "f" else "RandomForestClassifier"
    model = getattr(gpuforest, name)(options.trees, random_state=0, device=options.device)
    model.fit(X, y).set_params(n_jobs=1)
    twin, rows = gpuforest.to_sklearn(model), X[: options.explained]
    for n_rows in 1, 2:  # compiles
        shap_values(copy.deepcopy(model), rows[:n_rows])
    our_first, _ = timed(lambda: shap_values(model, rows[:1]))
    our_one, _ = timed(lambda: shap_values(model, rows[:1]), 5)
    our_many, (values, base) = timed(lambda: shap_values(model, rows))

    setup, explainer = timed(lambda: shap.TreeExplainer(twin))
    one, _ = timed(lambda: explainer.shap_values(rows[:1], check_additivity=False), 3)
    few = rows[:_PEER_ROWS]
    several, expected = timed(lambda: explainer.shap_values(few, check_additivity=False))
    per_row = our_many / len(rows)
    ratios = (setup + one) / our_first, one / our_one, several / len(few) / per_row
    predicted = getattr(model, "predict_proba", model.predict)(few)
    errors = [abs(base + x.sum(axis=1) - predicted).max() for x in (expected, values[: len(few)])]
    depth = max(tree.get_depth() for tree in twin.estimators_)
    return (
        f"{depth:>7}{one * 1e3:>12.2f}{our_one * 1e3:>12.2f}{per_row * 1e3:>12.3f}"
        + "".join(f"{ratio:>11.1f}x" for ratio in ratios)
        + "".join(f"{error:>12.0e}" for error in errors)
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=positive_integer, default=20_000, help="to fit on")
    parser.add_argument("--trees", type=positive_integer, default=20)
    parser.add_argument("--explained", type=positive_integer, default=1_000, help="rows")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args(arguments)
    print(f"{'':<21}{'ms per row':^36}{'times as fast as shap':^36}{'error of the sum':^24}")
    headings = "shap", "ours, 1", "ours, many", "first call", "1 row", "many rows", "shap", "ours"
    print(f"{'workload':<14}{'depth':>7}" + "".join(f"{x:>12}" for x in headings))
    for name, make in WORKLOADS.items():
        print(f"{name:<14}{measure(*make(options.rows), options)}", flush=True)


if __name__ == "__main__":
    main()
