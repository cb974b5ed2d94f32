"""Test error of gpuforest's random forests beside scikit-learn's, which split exactly.

    python -m benchmarks.accuracy --data DIR
    python -m benchmarks.accuracy adult seasonal --data DIR --seeds 10

Each seed gives both libraries the same shuffled 80/20 split. A set passes if gpuforest's error
is at most 2% above scikit-learn's, or within two standard errors of the paired difference.
`seasonal` may be 6% above; `rare_tail` must be under 0.01%. The exit code is 1 if a set fails.
"""

import argparse
import json
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import sklearn

from benchmarks import report
from benchmarks.datasets import (
    GENERATORS,
    TRAIN_SHARE,
    fingerprint,
    is_classification,
    prediction_error,
)
from benchmarks.files import list_files, read_file
from benchmarks.libraries import LIBRARIES, Job
from benchmarks.machine import count_cores, describe_machine
from benchmarks.options import add_common_options, existing_folder, positive_integer
from benchmarks.workloads import Data

SYNTHETIC = ("heavy_tail", "rare_tail", "seasonal")
SEEDS_UP_TO_ROWS = ((2_000, 20), (10_000, 8), (60_000, 4), (250_000, 2))  # beyond: 1
COLUMNS = ("data", "rows", "seeds", "scikit-learn", "gpuforest", "gap", "standard error", "verdict")


@dataclass(frozen=True)
class Comparison:
    name: str
    n_rows: int
    is_classification: bool
    sklearn_errors: list[float]  # one per seed; percent of wrong classes, or RMSE
    gpuforest_errors: list[float]

    @property
    def differences(self) -> np.ndarray:
        return np.subtract(self.gpuforest_errors, self.sklearn_errors)

    @property
    def standard_error(self) -> float | None:
        """Of the mean difference."""
        n_seeds = len(self.differences)
        return float(self.differences.std(ddof=1) / np.sqrt(n_seeds)) if n_seeds > 1 else None

    @property
    def verdict(self) -> str:
        if self.name == "rare_tail":
            return "under 0.01%" if np.mean(self.gpuforest_errors) < 0.01 else "FAIL"
        tolerance = 0.06 if self.name == "seasonal" else 0.02
        gap, allowed = self.differences.mean(), tolerance * np.mean(self.sklearn_errors)
        if gap <= allowed:
            return "better" if gap < -max(allowed, self._noise) else f"within {tolerance:.0%}"
        return "within noise" if gap <= self._noise and self.name != "seasonal" else "FAIL"

    @property
    def _noise(self) -> float:
        return 2 * (self.standard_error or 0)

    def format(self) -> str:
        theirs, ours = np.mean(self.sklearn_errors), np.mean(self.gpuforest_errors)
        has_noise = theirs > 0 and self.standard_error is not None
        return report.markdown_row(
            [
                self.name,
                f"{self.n_rows:,}",
                str(len(self.differences)),
                report.format_error(theirs, self.is_classification),
                report.format_error(ours, self.is_classification),
                f"{ours / theirs - 1:+.1%}" if theirs > 0 else "",
                f"{self.standard_error / theirs:.1%}" if has_noise else "",
                self.verdict,
            ]
        )


def main(argv: list[str] | None = None) -> int:
    options, files = parse_options(argv)
    content = {"machine": describe_machine(), "options": vars(options), "results": []}
    print(report.markdown_header(COLUMNS), flush=True)
    for name in options.names:
        comparison = compare(name, files, options)
        print(comparison.format(), flush=True)
        content["results"].append(asdict(comparison) | {"verdict": comparison.verdict})
        report.write_json(options.json, content)
    print("\nThe gap and its standard error are relative to scikit-learn's error.")
    return int(any(result["verdict"] == "FAIL" for result in content["results"]))


def compare(name: str, files: dict[str, Path], options: argparse.Namespace) -> Comparison:
    data = X, y = read_file(files[name]) if name in files else GENERATORS[name]()
    n_seeds = options.seeds or next((n for rows, n in SEEDS_UP_TO_ROWS if len(X) <= rows), 1)

    key = f"{name}-{fingerprint(name, files)}-{options.trees}"
    cache = options.cache / f"sklearn-{sklearn.__version__}" / f"{key}.json"
    theirs = json.loads(cache.read_text()) if cache.exists() else []
    for seed in range(len(theirs), n_seeds):
        theirs.append(measure_error("sklearn", data, seed, options))
        report.write_json(cache, theirs)
    ours = [measure_error("gpuforest", data, seed, options) for seed in range(n_seeds)]
    return Comparison(name, len(X), is_classification(y), theirs[:n_seeds], ours)


def measure_error(library: str, data: Data, seed: int, options: argparse.Namespace) -> float:
    X, y = data
    order = np.random.default_rng(seed).permutation(len(X))
    train, test = np.split(order, [int(TRAIN_SHARE * len(X))])
    job = Job(
        X[train],
        y[train],
        weights=None,
        model="random_forest",
        parameters={"random_state": seed},
        n_trees=options.trees,
        n_threads=options.threads or count_cores(),
        device=options.device,
    )
    predicted = LIBRARIES[library].fit(job)(X[test])
    if is_classification(y):
        predicted = np.unique(job.y)[predicted.argmax(axis=1)]
    return prediction_error(y[test], predicted)


def parse_options(argv: list[str] | None) -> tuple[argparse.Namespace, dict[str, Path]]:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.accuracy",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", help=f"default: every file in --data, and {', '.join(SYNTHETIC)}")
    add_common_options(parser, "accuracy")
    add("--data", type=existing_folder, help="folder of Parquet files, the target last")
    add("--cache", type=Path, default=".benchmarks/cache", help="default: %(default)s")
    add("--seeds", type=positive_integer, help="default: from 20 for small sets to 1 for large")
    options = parser.parse_args(argv)
    files = list_files(options.data)
    options.names = options.names or [*files, *SYNTHETIC]
    for name in options.names:
        if name not in files and name not in SYNTHETIC:
            parser.error(f"{name!r} is neither a file in --data nor one of {', '.join(SYNTHETIC)}.")
    return options, files


if __name__ == "__main__":
    sys.exit(main())
