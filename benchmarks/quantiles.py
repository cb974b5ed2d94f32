"""The quantile regression forest, beside the quantile-forest package.

    python -m benchmarks.quantiles --data DIR
    python -m benchmarks.quantiles diamonds --data DIR --leaves 1 100 --trees 200

Both fit a shuffled 80% of a table, and give 90% intervals for the rest: gpuforest's calibrated, and
the peer's between two quantiles. The peer gets ordinal codes and filled gaps, and its quick default
of one kept row per leaf. The speed is its CPU time over gpuforest's.

The exit code is 1 if a coverage is outside 88% to 92%, or a speed is below 3x.
"""

import argparse
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import quantile_forest
from sklearn.base import clone

import gpuforest
from benchmarks import report
from benchmarks.categories import read_tables
from benchmarks.datasets import TRAIN_SHARE
from benchmarks.options import existing_folder, positive_integer

LEAST_SPEED, COVERAGE, TOLERANCE = 3.0, 0.9, 0.02
COLUMNS = (
    "data", "min_samples_leaf", "coverage", "width", "seconds", "peer coverage", "width", "speed",
    "verdict",
)  # fmt: skip


def measure(model: Any, X: Any, y: np.ndarray) -> tuple[float, float, float]:
    """The coverage and mean width of held-out intervals, and the CPU seconds to get them."""
    order = np.random.default_rng(0).permutation(len(y))
    train, test = np.split(order, [int(TRAIN_SHARE * len(y))])
    start = time.process_time()
    model.fit(X.iloc[train], y[train])
    if hasattr(model, "predict_interval"):
        lower, upper = model.predict_interval(X.iloc[test], COVERAGE).T
    else:
        lower, upper = model.predict(X.iloc[test], [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2]).T
    seconds = time.process_time() - start
    return np.mean((lower <= y[test]) & (y[test] <= upper)), np.mean(upper - lower), seconds


def compare(path: Path, leaf_size: int, options: argparse.Namespace) -> bool:
    tables, y, _ = read_tables(path)
    settings = {"min_samples_leaf": leaf_size, "random_state": 0, "n_jobs": options.threads or -1}
    ours = gpuforest.RandomForestQuantileRegressor(options.trees, device="cpu", **settings)
    measure(clone(ours).set_params(n_estimators=4), tables.native, y)  # loads the compiled code
    coverage, width, seconds = measure(ours, tables.native, y)
    cells = [f"{coverage:.1%}", report.format_number(width), report.format_seconds(seconds)]
    passes = abs(coverage - COVERAGE) <= TOLERANCE
    peer = quantile_forest.RandomForestQuantileRegressor(options.trees, **settings)
    coverage, width, theirs = measure(peer, tables.ordinal.fillna(tables.ordinal.median()), y)
    cells += [f"{coverage:.1%}", report.format_number(width), f"{theirs / seconds:.1f}x"]
    passes &= theirs >= LEAST_SPEED * seconds
    verdict = "ok" if passes else "FAIL"
    print(report.markdown_row([path.stem, str(leaf_size), *cells, verdict]), flush=True)
    return passes


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.quantiles",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add, usual = parser.add_argument, "default: %(default)s"
    add("names", nargs="*", default=["california_housing", "diamonds"], help=usual)
    add("--data", type=existing_folder, required=True, help="Parquet files, the target last")
    add("--leaves", type=positive_integer, nargs="+", default=[1, 20], help=usual)
    add("--trees", type=positive_integer, default=100, help=usual)
    add("--threads", type=positive_integer, help="default: all cores")
    options = parser.parse_args(argv)
    paths = [options.data / f"{name}.parquet" for name in options.names]
    for path in (path for path in paths if not path.exists()):
        parser.error(f"{path.name} is not in --data.")
    print(report.markdown_header(COLUMNS), flush=True)
    verdicts = [compare(path, size, options) for path in paths for size in options.leaves]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
