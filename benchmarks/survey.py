"""Random forests and Extra Trees on the CPU, on unusual shapes and kinds of input.

    python -m benchmarks.survey [--only TEXT]... [--models random_forest] [--threads 2]

Prints how many times as fast as oneDAL and scikit-learn each fit and predict is, the worst first.
All three run in this process, in turn. A step of under a second is repeated, and its median kept.
"""

import argparse
import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from benchmarks import shapes, workloads
from benchmarks.libraries import LIBRARIES, Job, UnsupportedError, default_libraries
from benchmarks.machine import count_cores
from benchmarks.options import positive_integer

TARGET = 2.0
QUICK_SECONDS = 0.02  # where both take less, parity will do


class Shape(NamedTuple):
    generate: Callable[[int], tuple]
    n_rows: int = 30_000
    n_trees: int = 20
    parameters: dict[str, Any] = {}  # noqa: RUF012 (never changed)
    convert: Callable[[Any], Any] = np.asarray
    n_predicted: int | None = None  # by default as many as were fitted


def _frame(library: str, X: Any) -> Any:
    return import_module(library).DataFrame({f"x{i}": x for i, x in enumerate(X.T)})


SHAPES = {
    "150 rows": Shape(workloads.binary, 150, 100),
    "150 rows, regression": Shape(workloads.regression, 150, 100),
    "5,000 rows": Shape(workloads.binary, 5000, 100),
    "5,000 rows, regression": Shape(workloads.regression, 5000, 50),
    "3 features": Shape(shapes.narrow, 50_000),
    "5,000 features": Shape(shapes.very_wide, 3000, 50),
    "200 classes": Shape(partial(shapes.many_classes, n_classes=200), 20_000, 10),
    "one-hot": Shape(shapes.one_hot),
    "tied": Shape(shapes.tied),
    "sorted": Shape(shapes.ordered),
    "mostly missing": Shape(shapes.mostly_missing),
    "weights": Shape(shapes.weighted),
    "balanced classes": Shape(workloads.binary, parameters={"class_weight": "balanced"}),
    "entropy": Shape(workloads.multiclass, 20_000, 10, {"criterion": "entropy"}),
    "depth 3": Shape(workloads.binary, 100_000, 50, {"max_depth": 3}),
    "depth 3, regression": Shape(workloads.regression, 100_000, 20, {"max_depth": 3}),
    "1 tree": Shape(workloads.binary, 100_000, 1),
    "1,000 trees": Shape(workloads.binary, 1000, 1000),
    "Fortran order": Shape(workloads.binary, convert=np.asfortranarray),
    "float64": Shape(workloads.binary, convert=np.float64),
    "pandas": Shape(workloads.binary, convert=partial(_frame, "pandas")),
    "Polars": Shape(workloads.binary, convert=partial(_frame, "polars")),
    "sparse": Shape(shapes.one_hot, 10_000, 10, convert=scipy.sparse.csr_matrix),
    "1 row predicted": Shape(workloads.binary, 5000, 100, n_predicted=1),
    "100 rows predicted": Shape(workloads.binary, 5000, 100, n_predicted=100),
    "1M rows predicted": Shape(shapes.narrow, 5000, 20, n_predicted=1_000_000),
    "2M rows": Shape(workloads.binary, 2_000_000, 2, n_predicted=500_000),
}


class Row(NamedTuple):
    name: str
    seconds: float
    ratios: dict[str, float]  # each peer's time over ours

    @property
    def worst(self) -> float:
        return min(self.ratios.values())

    @property
    def meets_target(self) -> bool:
        return self.worst >= (1 if self.seconds * self.worst < QUICK_SECONDS else TARGET)


def timed(
    step: Callable[[], Any], clock: Callable[[], float], least: float = 0.3
) -> tuple[float, Any]:
    seconds: list[float] = []
    while sum(seconds) < least or (len(seconds) < 3 and sum(seconds) < 3 * least):
        start = clock()
        result = step()
        seconds.append(clock() - start)
    return statistics.median(seconds), result


def measure(name: str, model: str, options: argparse.Namespace) -> list[Row]:
    shape = SHAPES[name]
    n, n_predicted = shape.n_rows, shape.n_predicted or shape.n_rows
    X, y, *weights = shape.generate(n + n_predicted)
    rows, clock = shape.convert(X[n:]), time.process_time if options.cpu_time else time.perf_counter

    def job(n_rows: int, n_trees: int) -> Job:
        data = shape.convert(X[:n_rows]), y[:n_rows], weights[0][:n_rows] if weights else None
        return Job(*data, model, shape.parameters, n_trees, options.threads, "cpu")

    seconds, whole = {}, job(n, shape.n_trees)
    for library in options.libraries:
        fit = LIBRARIES[library].fit
        try:
            fit(job(min(n, 1000), 2))(rows[:8])  # compiles
            fit_seconds, predict = timed(partial(fit, whole), clock)
            seconds[library] = fit_seconds, timed(partial(predict, rows), clock)[0]
        except UnsupportedError:
            continue
    ours = seconds.pop("gpuforest")
    return [
        Row(f"{model} | {name} | {step}", ours[i], {k: x[i] / ours[i] for k, x in seconds.items()})
        for i, step in enumerate(("fit", "predict"))
        if seconds and not (step == "fit" and "predicted" in name)
    ]


def line(row: Row, peers: list[str]) -> str:
    ratios = " | ".join(f"{row.ratios[x]:.1f}" if x in row.ratios else "" for x in peers)
    verdict = "" if row.meets_target else "short"
    return f"| {row.name} | {1000 * row.seconds:,.2f} ms | {ratios} | {verdict} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", action="append", help="the shapes whose names hold this")
    parser.add_argument("--models", nargs="+", default=["random_forest", "extra_trees"])
    parser.add_argument("--peers", nargs="+", default=default_libraries("cpu")[1:])
    parser.add_argument("--threads", type=positive_integer, default=count_cores())
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    options = parser.parse_args()
    options.libraries = ["gpuforest", *options.peers]
    warnings.simplefilter("ignore")  # of the peers, about what they lack

    rows: list[Row] = []
    for name in SHAPES:
        if any(text in name for text in options.only or [""]):
            rows += [row for model in options.models for row in measure(name, model, options)]
    print(f"| Model | Shape | Step | Time | {' | '.join(options.peers)} | Target |")
    print("|---" * (5 + len(options.peers)) + "|")
    print(*(line(row, options.peers) for row in sorted(rows, key=lambda x: x.worst)), sep="\n")
    for peer in options.peers:
        for step in "fit", "predict":
            ratios = [x.ratios[peer] for x in rows if peer in x.ratios and x.name.endswith(step)]
            if ratios:
                print(f"Geometric mean, {step}, {peer}: {statistics.geometric_mean(ratios):.1f}")
    return int(not all(row.meets_target for row in rows))


if __name__ == "__main__":
    raise SystemExit(main())
