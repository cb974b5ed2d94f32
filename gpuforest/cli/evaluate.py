"""`gpuforest evaluate`. Only sums are kept from chunk to chunk."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier, is_regressor

from gpuforest.cli.messages import listed, note, say, say_table
from gpuforest.cli.model import SavedModel
from gpuforest.cli.reading import Reading
from gpuforest.cli.small_jobs import sparing_kernels_in_predict
from gpuforest.cli.target import as_numpy, labelled_rows, plain
from gpuforest.inspection.wording import counted
from gpuforest.tables.schema import BOOLEAN, CATEGORY, NUMBER, Column

_MOST_CLASSES_IN_MATRIX = 30
_MOST_CONFUSIONS = 20


def evaluate(
    model: SavedModel, data: Path, reading: Reading, target: str | None, drops_unlabelled: bool
) -> None:
    estimator, target = model.estimator, target or model.notes.target
    is_supervised = is_classifier(estimator) or is_regressor(estimator)
    if not is_supervised or getattr(estimator, "n_outputs_", 1) > 1:
        raise ValueError("evaluate needs a classifier or a regressor with one target.")
    if not target:
        raise ValueError("The model was saved from Python, so name its target with --target.")
    tally = Confusions(estimator.classes_) if is_classifier(estimator) else Residuals()
    n_rows = n_unlabelled = 0
    with model.open(data, reading) as given:
        for X, rows in given.chunks([target]):
            if not len(rows.table):
                break
            actual = plain(rows.conform(target, tally.column).values)
            with sparing_kernels_in_predict(estimator, rows.n_so_far):
                predicted = estimator.predict(X)
            if (kept := labelled_rows(rows, target, actual, drops_unlabelled)) is not None:
                actual, predicted = actual.filter(kept), predicted[as_numpy(kept)]
                n_unlabelled += kept.false_count
            if len(actual):
                tally.add(actual, predicted)
                n_rows += len(actual)
    if not n_rows:
        raise ValueError(f"{data} has no rows with a target.")
    if n_unlabelled:
        note(f"Left out {counted(n_unlabelled, 'row')} without a target.")
    tally.report(n_rows)


class Confusions:
    def __init__(self, classes: np.ndarray) -> None:
        self.classes = classes.tolist()
        self.counts: Counter[tuple[Any, Any]] = Counter()  # by actual and predicted class
        self.column = Column(None, CATEGORY, tuple(self.classes))
        if classes.dtype.kind == "b":
            self.column = Column(None, BOOLEAN)

    def add(self, actual: pa.Array, predicted: np.ndarray) -> None:
        if isinstance(self.classes[0], str):
            actual = actual.cast(pa.string())
        pairs = pa.table({"actual": actual, "predicted": pa.array(predicted)})
        counted = pairs.group_by(["actual", "predicted"]).aggregate([([], "count_all")])
        for pair in counted.to_pylist():
            self.counts[pair["actual"], pair["predicted"]] += pair["count_all"]

    def report(self, n_rows: int) -> None:
        n_actual: Counter[Any] = Counter()
        n_predicted: Counter[Any] = Counter()
        for (actual, predicted), n in self.counts.items():
            n_actual[actual] += n
            n_predicted[predicted] += n
        unknown = sorted(n_actual.keys() - set(self.classes))
        if len(unknown) == len(n_actual):
            raise ValueError(
                f"The target holds {listed(unknown, 3)}, and none of the model's classes "
                f"{listed(self.classes, 3)}. Spell the labels as in the file that it was fitted on."
            )
        if unknown:
            note(f"The model never saw {listed(unknown, 3)}, so those rows count as wrong.")
        classes = [c for c in self.classes + unknown if n_actual[c] or n_predicted[c]]
        right = np.array([self.counts[c, c] for c in classes])
        support = np.array([n_actual[c] for c in classes])
        precision = right / np.maximum([n_predicted[c] for c in classes], 1)
        recall = right / np.maximum(support, 1)
        say(f"Rows: {n_rows:,}")
        say(f"Accuracy: {right.sum() / n_rows:.4f}")
        lines = zip(
            [*classes, "macro average"],
            [*precision, precision.mean()],
            [*recall, recall.mean()],
            [*support, n_rows],
            strict=True,
        )
        cells = [(label, f"{p:.4f}", f"{r:.4f}", f"{n:,}") for label, p, r, n in lines]
        say_table([("class", "precision", "recall", "rows"), *cells])
        self._say_matrix(classes)

    def _say_matrix(self, classes: list[Any]) -> None:
        if len(classes) <= _MOST_CLASSES_IN_MATRIX:
            say("Confusion matrix (a row per actual class, a column per predicted class):")
            rows = ([a, *(self.counts[a, p] for p in classes)] for a in classes)
            say_table([["", *classes], *rows])
            return
        wrong = [(a, p, n) for (a, p), n in self.counts.items() if a != p]
        wrong.sort(key=lambda cell: (-cell[2], str(cell)))
        say("Confusion matrix (too wide to print, so its largest cells off the diagonal):")
        say_table([("actual", "predicted", "rows"), *wrong[:_MOST_CONFUSIONS]], n_left=2)


class Residuals:
    column = Column(None, NUMBER)

    def __init__(self) -> None:
        self.n_rows = 0
        self.mean = self.spread = self.squares = self.distances = 0.0

    def add(self, actual: pa.Array, predicted: np.ndarray) -> None:
        y = as_numpy(actual.cast(pa.float64(), safe=False))
        self.squares += np.square(y - predicted).sum()
        self.distances += np.abs(y - predicted).sum()
        # Chan's pairwise update: plain sums of squares would cancel for a target near 1e9.
        step, n_rows = y.mean() - self.mean, self.n_rows + len(y)
        self.spread += len(y) * (y.var() + step**2 * self.n_rows / n_rows)
        self.mean += step * len(y) / n_rows
        self.n_rows = n_rows

    def report(self, n_rows: int) -> None:
        say(f"Rows: {n_rows:,}")
        say(f"RMSE: {np.sqrt(self.squares / n_rows):.6g}")
        say(f"MAE: {self.distances / n_rows:.6g}")
        r2 = (
            f"{1 - self.squares / self.spread:.4f}"
            if self.spread
            else "undefined: one target value"
        )
        say(f"R2: {r2}")
