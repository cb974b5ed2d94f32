"""Single trees, bagging, boosting, isolation, embedding and quantiles, on unusual shapes.

    python -m benchmarks.survey_family [--only TEXT]... [--models TEXT...] [--threads 2]

Prints how many times as fast as its namesake each step of each estimator is, the worst first. Both
have their default parameters. The namesake is scikit-learn's, or quantile-forest's.
HistGradientBoosting is another algorithm, and is shown only for information.
"""

import argparse
import inspect
import statistics
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

import gpuforest
from benchmarks import shapes, survey, workloads
from benchmarks.datasets import is_classification
from benchmarks.machine import count_cores
from benchmarks.options import positive_integer
from benchmarks.survey import Row, Shape, timed

SUPERVISED = ("DecisionTree", "ExtraTree", "Bagging", "AdaBoost", "GradientBoosting")
FOR_CLASSES = [f"{x}Classifier" for x in SUPERVISED] + ["IsolationForest", "RandomTreesEmbedding"]
FOR_QUANTITIES = [f"{x}Regressor" for x in SUPERVISED] + ["RandomForestQuantileRegressor"]
PREDICTIONS = ("predict_proba", "score_samples", "transform", "predict")  # the first that it has
PEER, HISTOGRAMS = "namesake", "HistGradientBoosting"
LEAST_SECONDS = 0.04


def _smaller(name: str, n_rows: int) -> dict[str, Shape]:
    """scikit-learn's exact boosting takes minutes on the forests' sizes."""
    return {name: survey.SHAPES[name]._replace(n_rows=n_rows)}


SHAPES = {
    **_smaller("150 rows", 150),
    **_smaller("150 rows, regression", 150),
    **_smaller("5,000 rows", 5000),
    **_smaller("5,000 rows, regression", 5000),
    **_smaller("3 features", 10_000),
    **_smaller("5,000 features", 100),
    "3 classes": Shape(partial(shapes.many_classes, n_classes=3), 150),
    "20 classes": Shape(partial(shapes.many_classes, n_classes=20), 300),
    **_smaller("one-hot", 2000),
    **_smaller("sparse", 2000),
    **_smaller("tied", 2000),
    **_smaller("sorted", 1000),
    **_smaller("mostly missing", 2000),
    **_smaller("weights", 1000),
    **_smaller("Fortran order", 1000),
    **_smaller("float64", 1000),
    **_smaller("pandas", 1000),
    **_smaller("Polars", 1000),
    **_smaller("1 row predicted", 500),
    "1 row predicted, regression": Shape(workloads.regression, 500, n_predicted=1),
    "100,000 rows predicted": Shape(shapes.narrow, 1000, n_predicted=100_000),
}


def rivals(name: str) -> dict[str, type]:
    module = "sklearn.tree" if name.startswith(SUPERVISED[:2]) else "sklearn.ensemble"
    module = "quantile_forest" if "Quantile" in name else module
    found = {"gpuforest": getattr(gpuforest, name), PEER: getattr(import_module(module), name)}
    if name.startswith("GradientBoosting"):
        found[HISTOGRAMS] = getattr(import_module(module), f"Hist{name}")
    return found


def predictions(model: Any, X: Any) -> Iterator[tuple[str, Callable[[], Any]]]:
    method = next(name for name in PREDICTIONS if hasattr(model, name))
    yield "predict", partial(getattr(model, method), X)
    if hasattr(model, "staged_predict"):
        yield "staged", lambda: deque(model.staged_predict(X), maxlen=0)
    if "Quantile" in type(model).__name__:
        yield "3 quantiles", partial(model.predict, X, quantiles=[0.05, 0.5, 0.95])


def measure(shape_name: str, options: argparse.Namespace) -> Iterator[Row]:
    shape = SHAPES[shape_name]
    n, clock = shape.n_rows, time.process_time if options.cpu_time else time.perf_counter
    table, y, *weights = shape.generate(n + (shape.n_predicted or n))
    X, rows, y = shape.convert(table[:n]), shape.convert(table[n:]), y[:n]
    given = {"sample_weight": weights[0][:n]} if weights else {}

    def times(estimator_class: type, compiles: bool) -> dict[str, float]:
        model = estimator_class(random_state=0)
        if "n_jobs" in inspect.signature(estimator_class).parameters:
            # A pool of workers costs a peer more than it saves on a small job.
            model.n_jobs = options.threads if compiles or n >= 5000 else 1
        if compiles:
            for _, step in predictions(model.fit(X, y, **given), rows):
                step()
        seconds = {"fit": timed(partial(model.fit, X, y, **given), clock, LEAST_SECONDS)[0]}
        for name, step in predictions(model, rows):
            seconds[name] = timed(step, clock, LEAST_SECONDS)[0]
        return seconds

    for name in FOR_CLASSES if is_classification(y) else FOR_QUANTITIES:
        if not any(text in name for text in options.models):
            continue
        seconds, classes = {}, rivals(name)
        ours = times(classes.pop("gpuforest"), compiles=True)
        for peer, estimator_class in classes.items():
            if _takes(estimator_class, X):
                seconds[peer] = times(estimator_class, compiles=False)
        for step, own in ours.items():
            if PEER in seconds and not (step == "fit" and "predicted" in shape_name):
                ratios = {peer: x[step] / own for peer, x in seconds.items()}
                yield Row(f"{name} | {shape_name} | {step}", own, ratios)


def _takes(estimator_class: type, X: Any) -> bool:
    tags = estimator_class().__sklearn_tags__().input_tags
    if hasattr(X, "tocsr"):
        return bool(tags.sparse)
    return bool(tags.allow_nan or not np.isnan(np.asarray(X)).any())


def report(rows: list[Row]) -> None:
    print(f"| Estimator | Shape | Step | Time | Namesake | {HISTOGRAMS} |\n{'|---' * 6}|")
    for row in sorted(rows, key=lambda row: row.ratios[PEER]):
        ratios = (f"{row.ratios[x]:.1f}" if x in row.ratios else "" for x in (PEER, HISTOGRAMS))
        print(f"| {row.name} | {1000 * row.seconds:,.2f} ms | {' | '.join(ratios)} |")
    print(f"\n| Geometric mean | Fit | Other steps |\n{'|---' * 3}|")
    for name in dict.fromkeys(row.name.split()[0] for row in rows):
        fits: list[float] = []
        others: list[float] = []
        for row in rows:
            if row.name.split()[0] == name:
                (fits if row.name.endswith("fit") else others).append(row.ratios[PEER])
        means = (f"{statistics.geometric_mean(x):.1f}" if x else "" for x in (fits, others))
        print(f"| {name} | {' | '.join(means)} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", action="append", help="the shapes whose names hold this")
    parser.add_argument("--models", nargs="+", default=[""], help="likewise for the estimators")
    parser.add_argument("--threads", type=positive_integer, default=count_cores())
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # of the peers

    names = [name for name in SHAPES if any(text in name for text in options.only or [""])]
    rows = [row for name in names for row in measure(name, options)]
    report(rows)
    return int(any(row.ratios[PEER] < 1 for row in rows))


if __name__ == "__main__":
    raise SystemExit(main())
