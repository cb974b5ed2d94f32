"""`gpuforest predict`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.base import is_classifier, is_outlier_detector

from gpuforest.cli.estimators import check_answers
from gpuforest.cli.messages import note, quoted
from gpuforest.cli.model import ModelInput, SavedModel
from gpuforest.cli.numbers import SPACES
from gpuforest.cli.output import write_tables
from gpuforest.cli.reading import Reading
from gpuforest.cli.small_jobs import sparing_kernels_in_predict
from gpuforest.cli.text_source import TextSource
from gpuforest.estimators.faces import Classifier
from gpuforest.inspection.wording import counted

Columns = list[tuple[str, Any]]


def predict(
    model: SavedModel,
    data: Path,
    out: Path | None,
    reading: Reading,
    keep: Sequence[str],
    with_probabilities: bool,
) -> None:
    estimator = model.estimator
    check_answers(type(estimator))
    if with_probabilities and not hasattr(estimator, "predict_proba"):
        raise ValueError(
            f"--proba needs a classifier, and the model is {type(estimator).__name__}."
        )
    with model.open(data, reading) as given:
        tables = _tables(estimator, given, given.source.named(keep), with_probabilities)
        n_rows = write_tables(tables, out)
    if out:
        note(f"Wrote {counted(n_rows, 'row')} to {out}.")


def _tables(
    estimator: Any, given: ModelInput, keep: Sequence[str], with_probabilities: bool
) -> Iterator[pa.Table]:
    for X, rows in given.chunks(keep):
        kept = [(name, rows.table[name]) for name in keep]
        if isinstance(given.source, TextSource):
            kept = [(name, _trimmed(values)) for name, values in kept]
        with sparing_kernels_in_predict(estimator, rows.n_so_far):
            predictions = _predictions(estimator, X, with_probabilities)
        names, columns = zip(*kept, *predictions, strict=True)
        if repeated := [name for name, _ in predictions if name in keep]:
            raise ValueError(f"--keep {quoted(repeated[0])} has the name of an output column.")
        yield pa.table([column[: len(rows.table)] for column in columns], names=names)


def _trimmed(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    texts = pc.utf8_trim(texts, SPACES)
    return pc.if_else(pc.equal(texts, ""), None, texts)


def _predictions(estimator: Any, X: Any, with_probabilities: bool) -> Columns:
    if not hasattr(estimator, "predict"):
        return _numbered("leaf", estimator.apply(X))
    if with_probabilities and is_classifier(estimator):
        return _with_probabilities(estimator, X)
    columns = _numbered("prediction", estimator.predict(X))
    if is_outlier_detector(estimator):
        columns.append(("score", estimator.score_samples(X)))
    return columns


def _with_probabilities(classifier: Any, X: Any) -> Columns:
    shares = classifier.predict_proba(X)
    is_likeliest = type(classifier).predict is Classifier.predict  # which spares a second walk
    predicted = classifier._likeliest(shares) if is_likeliest else classifier.predict(X)
    columns = _numbered("prediction", predicted)
    if not isinstance(shares, list):
        return columns + _per_class("probability", classifier.classes_, shares)
    for k, (classes, part) in enumerate(zip(classifier.classes_, shares, strict=True)):
        columns += _per_class(f"probability_{k + 1}", classes, part)
    return columns


def _numbered(name: str, values: np.ndarray) -> Columns:
    if values.ndim == 1:
        return [(name, pa.array(values))]
    return [(f"{name}_{k + 1}", pa.array(column)) for k, column in enumerate(values.T)]


def _per_class(prefix: str, classes: np.ndarray, shares: np.ndarray) -> Columns:
    labels = pa.array(classes).cast(pa.string()).to_pylist()  # as the predictions are written
    return [(f"{prefix}_{label}", column) for label, column in zip(labels, shares.T, strict=True)]
