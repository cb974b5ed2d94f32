"""`gpuforest bench`: a random forest on each backend of this machine, beside scikit-learn's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
from sklearn import ensemble
from sklearn.base import clone
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import train_test_split
from tqdm import tqdm

import gpuforest
from gpuforest.cli.info import Choice, find_backends
from gpuforest.cli.messages import say, say_table
from gpuforest.cli.reading import Reading
from gpuforest.cli.target import CLASSIFICATION, REGRESSION
from gpuforest.cli.timing import WARM_UP_ROWS, WARM_UP_TREES, Timing, time_model
from gpuforest.cli.training import Roles, read_training
from gpuforest.inspection.wording import counted
from gpuforest.tables.reading import learn_table
from gpuforest.tables.sources import open_source

_GENERATED_ROWS = 50_000
_TEST_SHARE = 0.2
_PEER = "scikit-learn"


class Problem(NamedTuple):
    task: str
    X_train: np.ndarray
    X_test: np.ndarray
    y_train: np.ndarray
    y_test: np.ndarray


def generated(task: str | None, n_rows: int | None) -> Problem:
    """Noisy labels, so that the trees grow deep. As many rows are predicted as are fitted."""
    n_rows = n_rows or _GENERATED_ROWS
    if task == REGRESSION:
        X, y = make_friedman1(2 * n_rows, 20, noise=1.0, random_state=0)
    else:
        X, y = make_classification(
            2 * n_rows,
            28,
            n_informative=16,
            n_redundant=4,
            n_clusters_per_class=8,
            flip_y=0.1,
            random_state=0,
        )
    X = X.astype(np.float32)
    return Problem(task or CLASSIFICATION, X[:n_rows], X[n_rows:], y[:n_rows], y[n_rows:])


def from_file(path: Path, reading: Reading, roles: Roles, n_rows: int | None) -> Problem:
    """scikit-learn takes only numbers, so both libraries get each category as a code."""
    if not roles.target:
        raise ValueError("Name the column to predict with --target.")
    training = read_training(path, reading, roles)
    assert training.y is not None
    assert training.task is not None
    X, y = np.asarray(learn_table(open_source(training.X))[1]), training.y
    largest = np.finfo(np.float32).max  # scikit-learn refuses more
    if training.task == CLASSIFICATION:
        y = np.unique(y, return_inverse=True)[1]
    X_train, X_test, y_train, y_test = train_test_split(
        X.clip(-largest, largest), y, test_size=_TEST_SHARE, random_state=0
    )
    return Problem(training.task, X_train[:n_rows], X_test, y_train[:n_rows], y_test)


def choose_backends(names: Sequence[str]) -> list[Choice]:
    """All of them unless some are named. One that is named must be available."""
    choices = {choice.name: choice for choice in find_backends()}
    for name in names:
        if name not in choices:
            raise ValueError(f"--backend takes {', '.join(choices)}. Got {name!r}.")
        if choices[name].why_not:
            raise ValueError(f"The backend {name} is not available: {choices[name].why_not}")
    return [choice for name, choice in choices.items() if name in (names or choices)]


def bench(problem: Problem, choices: list[Choice], n_trees: int, n_threads: int | None) -> None:
    n_threads = n_threads or joblib.cpu_count()
    is_classification = problem.task == CLASSIFICATION
    name = "RandomForestClassifier" if is_classification else "RandomForestRegressor"
    shared = {"n_estimators": n_trees, "n_jobs": n_threads, "random_state": 0}
    models = {
        choice.name: getattr(gpuforest, name)(
            device=choice.device, backend=choice.backend, **shared
        )
        for choice in choices
        if not choice.why_not
    }
    models[_PEER] = getattr(ensemble, name)(**shared)
    n_rows, n_features = problem.X_train.shape
    say(
        f"{name}, {counted(n_trees, 'tree')}, {counted(n_threads, 'thread')}: fit on "
        f"{n_rows:,} rows of {counted(n_features, 'feature')}, predict {len(problem.X_test):,}."
    )
    timings = {n: _time(models[n], problem) for n in tqdm(models, disable=None, leave=False)}
    metric, score = ("accuracy", accuracy_score) if is_classification else ("R2", r2_score)
    table = [("backend", "fit s", "fit rows/s", "speedup", "predict rows/s", "speedup", metric)]
    peer = timings[_PEER]
    for backend, (fit_seconds, predict_seconds, predicted) in timings.items():
        table.append((
            backend,
            f"{fit_seconds:.3f}",
            f"{n_rows / fit_seconds:,.0f}",
            f"{peer.fit_seconds / fit_seconds:.1f}x",
            f"{len(predicted) / predict_seconds:,.0f}",
            f"{peer.predict_seconds / predict_seconds:.1f}x",
            f"{score(problem.y_test, predicted):.4f}",
        ))  # fmt: skip
    say_table(table)
    for choice in choices:
        if choice.why_not:
            say(f"{choice.name} is not available: {choice.why_not}")


def _time(model: Any, problem: Problem) -> Timing:
    X, y, few = problem.X_train, problem.y_train, slice(WARM_UP_ROWS)
    small = clone(model).set_params(n_estimators=WARM_UP_TREES)
    time_model(lambda: small.fit(X[few], y[few]).predict, problem.X_test[few])
    return time_model(lambda: clone(model).fit(X, y).predict, problem.X_test)
