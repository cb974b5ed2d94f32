"""Native categorical splits, beside scikit-learn's forests on ordinal and one-hot codes.

    python -m benchmarks.categories --data DIR
    python -m benchmarks.categories adult diabetes130 --data DIR --trees 100 --seeds 5

Each seed gives all three the same shuffled 80/20 split. The loss is the RMSE, or the log loss after
half a vote is added to each class. Gaps are relative to ordinal codes. The last column is the CPU
time of gpuforest's fit on the table as it is, over that on its ordinal codes.

A set passes if the error is within two standard errors or 0.5% of that with ordinal codes, or
lower, and the fit takes at most 1.3x as long. The exit code is 1 if a set fails or the loss is not
lower on average.
"""

import argparse
import sys
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import ensemble

import gpuforest
from benchmarks import report
from benchmarks.datasets import TRAIN_SHARE, is_classification, prediction_error
from benchmarks.files import list_files, read_file
from benchmarks.model_files import least_seconds
from benchmarks.options import existing_folder, positive_integer

SEEDS_UP_TO_ROWS = ((2_000, 20), (10_000, 5), (60_000, 3))  # beyond: 2
MOST_FIT_RATIO, ERROR_TOLERANCE = 1.3, 0.005
COLUMNS = (
    "data", "rows", "categorical", "seeds", "ordinal error", "native gap", "standard error",
    "one-hot gap", "ordinal loss", "native gap", "one-hot gap", "fit", "verdict",
)  # fmt: skip


class Tables(NamedTuple):
    ordinal: pd.DataFrame
    native: pd.DataFrame
    one_hot: Any


def read_tables(path: Path) -> tuple[Tables, np.ndarray, int]:
    """The three forms of a Parquet file, its target, and how many columns are categorical."""
    native, (codes, y) = pd.read_parquet(path).iloc[:, :-1], read_file(path)
    names = list(native.select_dtypes(exclude=["number", "bool"]))
    ordinal = native.assign(**{name: codes[:, native.columns.get_loc(name)] for name in names})
    one_hot = pd.get_dummies(native, columns=names, dtype=np.uint8)
    return Tables(ordinal, native, one_hot), y, len(names)


def forest(library: Any, y: np.ndarray, n_trees: int, seed: int, n_jobs: int | None) -> Any:
    name = "RandomForestClassifier" if is_classification(y) else "RandomForestRegressor"
    device = {"device": "cpu"} if library is gpuforest else {}
    return getattr(library, name)(n_trees, random_state=seed, n_jobs=n_jobs or -1, **device)


def error_and_loss(model: Any, X: pd.DataFrame, y: np.ndarray) -> tuple[float, float]:
    if not is_classification(y):
        return (prediction_error(y, model.predict(X)),) * 2
    votes = model.predict_proba(X) * model.n_estimators
    own = np.sum(votes * (model.classes_ == y[:, None]), axis=1)
    shares = (own + 0.5) / (model.n_estimators + 0.5 * votes.shape[1])
    return prediction_error(y, model.classes_[votes.argmax(axis=1)]), -np.log(shares).mean()


def score(tables: Tables, y: np.ndarray, options: argparse.Namespace) -> np.ndarray:
    """The error and loss of each seed and table, as (2, n_seeds, 3)."""
    n_seeds = options.seeds or next((n for rows, n in SEEDS_UP_TO_ROWS if len(y) <= rows), 2)
    scores = np.empty((2, n_seeds, len(tables)))
    for seed in range(n_seeds):
        order = np.random.default_rng(seed).permutation(len(y))
        train, test = np.split(order, [int(TRAIN_SHARE * len(y))])
        for number, X in enumerate(tables):
            library = gpuforest if X is tables.native else ensemble
            model = forest(library, y, options.trees, seed, options.threads)
            model.fit(X.iloc[train], y[train])
            scores[:, seed, number] = error_and_loss(model, X.iloc[test], y[test])
    return scores


def fit_ratio(tables: Tables, y: np.ndarray, options: argparse.Namespace) -> float:
    """With the default number of trees on a small table, where reading it counts the most."""
    is_small = len(y) <= SEEDS_UP_TO_ROWS[0][0]
    model = forest(gpuforest, y, 100 if is_small else options.trees, 0, options.threads)
    jobs = [partial(model.fit, X, y) for X in (tables.native, tables.ordinal)]
    native, ordinal = least_seconds(jobs, n_runs=30 if is_small else 4)
    return native / ordinal


def summarise(scores: np.ndarray, ratio: float, has_classes: bool) -> tuple[list[str], bool]:
    """A set's cells from the ordinal error on, and whether it passes."""
    means, differences = scores.mean(axis=1), scores[0, :, 1] - scores[0, :, 0]
    gaps = means / means[:, :1] - 1
    noise = differences.std(ddof=len(differences) > 1) / np.sqrt(len(differences)) / means[0, 0]
    passes = bool(gaps[0, 1] <= max(2 * noise, ERROR_TOLERANCE) and ratio <= MOST_FIT_RATIO)
    error, loss = report.format_error(means[0, 0], has_classes), report.format_number(means[1, 0])
    native, one_hot = ([f"{gap:+.1%}" for gap in gaps[:, number]] for number in (1, 2))
    cells = [error, native[0], f"{noise:.1%}", one_hot[0], loss, native[1], one_hot[1]]
    return [*cells, f"{ratio:.2f}x", "ok" if passes else "FAIL"], passes


def main(argv: list[str] | None = None) -> int:
    options, files = parse_options(argv)
    print(report.markdown_header(COLUMNS), flush=True)
    loss_gaps, verdicts = [], []
    for name in options.names or files:
        tables, y, n_categorical = read_tables(files[name])
        if not n_categorical:
            continue
        scores = score(tables, y, options)
        cells, passes = summarise(scores, fit_ratio(tables, y, options), is_classification(y))
        sizes = f"{len(y):,}", str(n_categorical), str(scores.shape[1])
        print(report.markdown_row([name, *sizes, *cells]), flush=True)
        loss_gaps.append(scores[1].mean(axis=0)[1:] / scores[1, :, 0].mean() - 1)
        verdicts.append(passes)
    if not verdicts:
        sys.exit(f"None of these tables in {options.data} has a categorical column.")
    native, one_hot = np.mean(loss_gaps, axis=0)
    print(f"\nMean gap in loss: {native:+.1%} native, {one_hot:+.1%} one-hot.")
    return int(not all(verdicts) or native >= 0)


def parse_options(argv: list[str] | None) -> tuple[argparse.Namespace, dict[str, Path]]:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.categories",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", help="default: every table in --data that has categories")
    add("--data", type=existing_folder, required=True, help="Parquet files, the target last")
    add("--trees", type=positive_integer, default=20, help="default: %(default)s")
    add("--seeds", type=positive_integer, help="default: from 20 for small sets to 2 for large")
    add("--threads", type=positive_integer, help="default: all cores")
    options = parser.parse_args(argv)
    files = {name: x for name, x in list_files(options.data).items() if x.suffix == ".parquet"}
    for name in set(options.names) - set(files):
        parser.error(f"{name!r} is not a Parquet file in --data.")
    return options, files


if __name__ == "__main__":
    sys.exit(main())
