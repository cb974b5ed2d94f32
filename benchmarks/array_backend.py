"""Array code on NumPy beside scikit-learn, each on one thread.

    python -m benchmarks.array_backend [--only TEXT]... [--models random_forest]

Times `backend="array"` on plain tables, then the options that have no tuned kernels.
Prints how many times as fast as scikit-learn each fit and predict is, and the most memory that
the fit's arrays took at once. scikit-learn draws one random cut where a case draws several.
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks import shapes
from benchmarks.libraries import Job, fit_gpuforest, fit_sklearn
from benchmarks.survey import Shape, timed
from benchmarks.workloads import binary, multiclass, regression

PLAIN = {
    "150 rows": Shape(binary, 150, 100),
    "5,000 rows": Shape(binary, 5000, 20),
    "50,000 rows": Shape(binary, 50_000, 4),
    "50,000 rows, regression": Shape(regression, 50_000, 2),
    "1M rows": Shape(shapes.narrow, 1_000_000, 1, n_predicted=200_000),
    "3 features": Shape(shapes.narrow, 30_000, 10),
    "5,000 features": Shape(shapes.very_wide, 2000, 20),
    "7 classes": Shape(multiclass, 20_000, 5),
    "200 classes": Shape(partial(shapes.many_classes, n_classes=200), 10_000, 5),
    "weights": Shape(shapes.weighted, 20_000, 10),
    "depth 3": Shape(binary, 50_000, 20, {"max_depth": 3}),
    "100,000 sparse features": Shape(shapes.sparse, 4000, 4),
    "1 row predicted": Shape(binary, 1000, 100, n_predicted=1),
}
OPTIONS = {
    "monotonic": Shape(regression, 10_000, 5, {"monotonic_cst": 5}),
    "monotonic, classes": Shape(binary, 20_000, 10, {"monotonic_cst": 5}),
    "Poisson": Shape(shapes.counts, 10_000, 5, {"criterion": "poisson"}),
    "absolute error": Shape(regression, 5000, 3, {"criterion": "absolute_error"}),
    "3 outputs": Shape(shapes.multi_output, 10_000, 5),
    "4 random cuts": Shape(regression, 10_000, 5, {"n_split_candidates": 4}),
}
SHAPES = {k: x._replace(parameters={**x.parameters, "backend": "array"}) for k, x in PLAIN.items()}
SHAPES |= OPTIONS


def jobs(shape: Shape, model: str) -> tuple[Job, Job, np.ndarray]:
    """Ours, scikit-learn's, and the rows to predict."""
    n = shape.n_rows
    X, y, *weights = shape.generate(n + (shape.n_predicted or n))
    data = X[:n], y[:n], weights[0][:n] if weights else None
    job = Job(*data, model, shape.parameters, shape.n_trees, 1, "cpu")
    shared = {k: x for k, x in shape.parameters.items() if k != "n_split_candidates"}
    return job, replace(job, parameters=shared), X[n:]


def peak_bytes(step: Callable[[], object]) -> int:
    tracemalloc.start()
    step()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def measure(name: str, model: str) -> str:
    ours, theirs, rows = jobs(SHAPES[name], model)
    seconds = []
    for fit, job in (fit_gpuforest, ours), (fit_sklearn, theirs):
        fit(replace(job, X=job.X[:1000], y=job.y[:1000], weights=None, n_trees=1))(rows[:8])
        fit_seconds, predict = timed(partial(fit, job), time.process_time)
        seconds.append((fit_seconds, timed(partial(predict, rows), time.process_time)[0]))
    steps = (f"{1000 * a:,.1f} ms | {b / a:.2f}" for a, b in zip(*seconds, strict=True))
    peak = peak_bytes(partial(fit_gpuforest, ours))
    return f"| {model} | {name} | {' | '.join(steps)} | {peak / 1e6:,.0f} MB |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", action="append", help="the shapes whose names hold this")
    parser.add_argument("--models", nargs="+", default=["random_forest", "extra_trees"])
    options = parser.parse_args()
    print("| Model | Shape | Fit | Ratio | Predict | Ratio | Peak memory |\n" + "|---" * 7 + "|")
    for model in options.models:
        for name, shape in SHAPES.items():
            is_offered = model == "extra_trees" or "n_split_candidates" not in shape.parameters
            if is_offered and any(text in name for text in options.only or [""]):
                print(measure(name, model), flush=True)


if __name__ == "__main__":
    main()
