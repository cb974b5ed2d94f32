"""`gpuforest report`."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier, is_regressor

from gpuforest import plot
from gpuforest.cli.evaluate import Confusions, Residuals
from gpuforest.cli.messages import note, say
from gpuforest.cli.model import SavedModel
from gpuforest.cli.reading import Reading
from gpuforest.cli.target import as_numpy, labelled_rows, plain
from gpuforest.inspection.wording import counted


def report(
    model: SavedModel,
    data: Path | None,
    out: Path,
    reading: Reading,
    target: str | None,
    drops_unlabelled: bool,
    title: str,
) -> None:
    write = plot.report  # fails before any reading if matplotlib is absent
    if data is None and (target or drops_unlabelled or reading != Reading()):
        raise ValueError("The options about columns and reading need a file to read.")
    X, y = (None, None) if data is None else _read(model, data, reading, target, drops_unlabelled)
    write(model.estimator, X, y, out, title=title)
    say(f"Saved {out}.")


def _read(
    model: SavedModel, data: Path, reading: Reading, target: str | None, drops_unlabelled: bool
) -> tuple[pa.Table, Any]:
    """The whole file, since the out-of-bag measures need every training row."""
    estimator = model.estimator
    if target and not (is_classifier(estimator) or is_regressor(estimator)):
        raise ValueError(f"{type(estimator).__name__} takes no target.")
    tables, targets, n_unlabelled = [], [], 0
    with model.open(data, reading) as given:
        if not target and model.notes.target in given.source.names:
            target = model.notes.target
        tally = (
            Confusions(estimator.classes_) if target and is_classifier(estimator) else Residuals()
        )
        for X, rows in given.chunks([target] if target else []):
            if not len(rows.table):
                break
            if target:
                y = plain(rows.conform(target, tally.column).values)
                if (kept := labelled_rows(rows, target, y, drops_unlabelled)) is not None:
                    X, y, n_unlabelled = (
                        X.filter(kept),
                        y.filter(kept),
                        n_unlabelled + kept.false_count,
                    )
                targets.append(as_numpy(y))
            tables.append(X)
    if not sum(map(len, tables)):
        raise ValueError(f"{data} has no rows{' with a target' if target else ''}.")
    if n_unlabelled:
        note(f"Left out {counted(n_unlabelled, 'row')} without a target.")
    X = pa.concat_tables(tables, promote_options="permissive")
    return X, np.concatenate(targets) if target else None
