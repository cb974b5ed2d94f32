"""How `benchmarks.variants` measures one line of its tables."""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn import metrics
from sklearn.base import clone, is_classifier
from sklearn.model_selection import train_test_split

import gpuforest
from benchmarks import report, workloads
from benchmarks.files import list_files, read_file
from gpuforest import variants

TEST_SHARE = 0.3
SEEDS_UP_TO_ROWS = ((1_000, 20), (10_000, 5))  # beyond: 3
QUALITY_COLUMNS = ("variant", "data", "metric", "plain forest", "variant", "verdict", "time")
SPEED_COLUMNS = ("variant", "beside", "its fit", "our fit", "fit", "predict", "target", "verdict")


class Metric(NamedTuple):
    name: str
    measure: Callable[[Any, Any, Any], float]  # of a fitted model, X and y
    is_higher_better: bool = False
    form: str = ".1%"


def of_predictions(score: Callable[[Any, Any], float]) -> Callable[[Any, Any, Any], float]:
    return lambda model, X, y: float(score(y, model.predict(X)))


def mean_cost(costs: list[list[float]]) -> Metric:
    """`costs[a][b]` is paid for predicting b when the truth is a."""
    paid = of_predictions(lambda y, predicted: np.asarray(costs)[y, predicted].mean())
    return Metric("cost per row", paid, form=".3f")


ERROR = Metric("error", of_predictions(metrics.zero_one_loss))
BALANCED = Metric("balanced accuracy", of_predictions(metrics.balanced_accuracy_score), True)
RMSE = Metric("RMSE", of_predictions(metrics.root_mean_squared_error), form=".4g")


@dataclass(frozen=True)
class Quality:
    """A variant beside the plain forest, on the same shuffled splits."""

    variant: str  # a name in `gpuforest.variants`
    data: str  # a file in --data, or the label of what `make` gives
    metric: Metric = ERROR
    parameters: dict[str, Any] = field(default_factory=dict)
    note: str = ""  # shown after the variant's name
    make: Callable[[dict[str, Path]], tuple[Any, Any]] | None = None  # gets the files by name
    wrap: Callable[[Any], Any] | None = None  # from the variant to what predicts, as for a selector


@dataclass(frozen=True)
class Speed:
    """A variant's time per tree beside a peer's, or without one beside the plain forest's."""

    variant: str
    target: float  # at least this many times a peer's speed; at most, the plain forest's time
    parameters: dict[str, Any] = field(default_factory=dict)
    peer: tuple[str, Callable[[int, int], Any]] | None = None  # made from trees and threads
    n_trees: int = 20
    make: Callable[[int], tuple[Any, Any]] = workloads.binary  # gets the number of rows


def quality_line(case: Quality, options: argparse.Namespace) -> list[str]:
    """Raises a KeyError if --data lacks a file."""
    files = list_files(options.data)
    X, y = case.make(files) if case.make else read_file(files[case.data], keeps_sparse=True)
    n_seeds = options.seeds or next((n for rows, n in SEEDS_UP_TO_ROWS if len(y) <= rows), 3)
    ours = _made(getattr(variants, case.variant), options.trees, options, case.parameters)
    plain = plain_forest(y, options.trees, options)
    scores, seconds = np.empty((2, 2, n_seeds))
    for seed in range(n_seeds):
        strata = y if is_classifier(plain) else None
        X_fit, X_test, y_fit, y_test = train_test_split(
            X, y, test_size=TEST_SHARE, random_state=seed, stratify=strata
        )
        for side, model in enumerate((plain, ours)):
            model = with_known(clone(model), random_state=seed)
            model = case.wrap(model) if case.wrap and side else model
            seconds[side, seed] = _seconds(model.fit, X_fit, y_fit)
            scores[side, seed] = case.metric.measure(model, X_test, y_test)
    gains = (scores[1] - scores[0]) * (1 if case.metric.is_higher_better else -1)
    noise = 2 * gains.std() / np.sqrt(max(1, n_seeds - 1))
    verdict = "level" if abs(gains.mean()) <= noise else "better" if gains.mean() > 0 else "worse"
    name = f"`{case.variant}`" + (f", {case.note}" if case.note else "")
    means = [format(mean, case.metric.form) for mean in scores.mean(axis=1)]
    ratio = np.median(seconds[1]) / np.median(seconds[0])
    return [name, case.data, case.metric.name, *means, verdict, _times(ratio)]


def speed_line(case: Speed, options: argparse.Namespace) -> list[str]:
    X, y = _rows(case.make, options.rows)
    ours = _made(getattr(variants, case.variant), case.n_trees, options, case.parameters)
    if case.peer:
        name, other = case.peer[0], case.peer[1](case.n_trees, options.threads)
    else:
        name, other = "plain forest", plain_forest(y, case.n_trees, options)
    # A single tree stands beside one tree's share of the forest.
    n_ours = case.n_trees if "n_estimators" in ours.get_params() else 1
    own = _fit_and_predict(ours, X, y, options.repeats)
    theirs = _fit_and_predict(other, X, y, 1 if case.peer else options.repeats)
    theirs *= n_ours / case.n_trees
    ratios, unit = (theirs / own, "as fast") if case.peer else (own / theirs, "the time")
    is_met = ratios[0] >= case.target if case.peer else ratios[0] <= case.target
    return [
        f"`{case.variant}`",
        name,
        *map(report.format_seconds, (theirs[0], own[0])),
        *(f"{_times(ratio)} {unit}" if np.isfinite(ratio) else "" for ratio in ratios),
        f"{'at least' if case.peer else 'at most'} {case.target:g}x",
        "met" if is_met else "MISSED",
    ]


@cache
def _rows(make: Callable[[int], tuple[Any, Any]], n_rows: int) -> tuple[Any, Any]:
    return make(n_rows)


def _fit_and_predict(model: Any, X: Any, y: Any, n_runs: int) -> np.ndarray:
    """The least seconds of each, after a small fit that loads or compiles the code."""
    steps = [(model.fit, X, y)] + ([(model.predict, X)] if hasattr(model, "predict") else [])
    for step, *data in steps:
        step(*(part[:2_000] for part in data))
    best = [min(_seconds(*step) for _ in range(n_runs)) for step in steps]
    return np.array([*best, np.nan][:2])


def _seconds(step: Callable[..., Any], *data: Any) -> float:
    start = time.perf_counter()
    step(*data)
    return time.perf_counter() - start


def plain_forest(y: Any, n_trees: int, options: argparse.Namespace) -> Any:
    kind = "Regressor" if y.dtype.kind == "f" else "Classifier"
    return _made(getattr(gpuforest, f"RandomForest{kind}"), n_trees, options, {})


def _made(cls: type, n_trees: int, options: argparse.Namespace, parameters: dict[str, Any]) -> Any:
    common = {"n_estimators": n_trees, "n_jobs": options.threads, "device": options.device}
    return with_known(cls(), random_state=0, **common).set_params(**parameters)


def with_known(model: Any, **parameters: Any) -> Any:
    """With those of the parameters that it has."""
    known = model.get_params()
    return model.set_params(**{name: x for name, x in parameters.items() if name in known})


def _times(ratio: float) -> str:
    return f"{report.format_number(ratio, 2)}x"
