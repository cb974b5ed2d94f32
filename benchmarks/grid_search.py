"""Times GridSearchCV over a random forest, beside oneDAL and scikit-learn.

    python -m benchmarks.grid_search
    python -m benchmarks.grid_search --rows 20000 --libraries gpuforest,onedal

The grid has 6 points and 3 folds. With one job each forest uses every core. With two, scikit-learn
gets half of the cores in each, and the others choose for themselves. "New workers" includes
starting the two processes, where each library is imported and makes its first fit.
"""

import argparse
import sys
from importlib import import_module
from time import perf_counter
from typing import Any

import joblib
from joblib.externals.loky import get_reusable_executor
from sklearn.model_selection import GridSearchCV

from benchmarks import report, workloads
from benchmarks.libraries import LIBRARIES, default_libraries
from benchmarks.options import positive_integer

GRID = {"max_depth": [6, None], "min_samples_leaf": [1, 3, 10]}
WAYS = {"1 job": 1, "2 jobs, new workers": 2, "2 jobs, again": 2}


def main(argv: list[str] | None = None) -> int:
    options = make_parser().parse_args(argv)
    libraries = options.libraries.split(",")
    print(report.markdown_header(("rows", "search", *libraries)), flush=True)
    for n_rows in options.rows:
        X, y = workloads.binary(n_rows)
        seconds = [time_searches(name, options.trees, X, y) for name in libraries]
        for way, (first, *others) in zip(WAYS, zip(*seconds, strict=True), strict=True):
            cells = [f"{report.format_seconds(x)} ({x / first:.1f}x)" for x in others]
            row = [f"{n_rows:,}", way, report.format_seconds(first), *cells]
            print(report.markdown_row(row), flush=True)
    return 0


def time_searches(library: str, n_trees: int, X: Any, y: Any) -> list[float]:
    forest_class = import_module(LIBRARIES[library].module).RandomForestClassifier
    forest_class(n_trees).fit(X, y).predict(X)  # compiles
    seconds = []
    for n_jobs in WAYS.values():
        n_threads = max(1, joblib.cpu_count() // n_jobs) if library == "sklearn" else None
        forest = forest_class(n_trees, random_state=0, n_jobs=n_threads)
        start = perf_counter()
        GridSearchCV(forest, GRID, cv=3, n_jobs=n_jobs, error_score="raise").fit(X, y)
        seconds.append(perf_counter() - start)
    get_reusable_executor().shutdown()
    return seconds


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.grid_search",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--rows", type=positive_integer, nargs="+", default=[150, 5000], help="default: 150 5000")
    add("--trees", type=positive_integer, default=100, help="default: 100")
    add("--libraries", default=",".join(default_libraries("cpu")), help="default: %(default)s")
    return parser


if __name__ == "__main__":
    sys.exit(main())
