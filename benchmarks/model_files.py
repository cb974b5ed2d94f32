"""Sizes and loading times of a default forest's file and pickle, beside scikit-learn's pickle.

    python -m benchmarks.model_files

The targets are at most 0.25 of its size and at most 1.0 of its time, from a warm file cache.
Checking a file has a fixed cost, so a forest of far fewer trees than the default misses the second.
"""

import argparse
import pickle
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import ensemble

import gpuforest
from benchmarks import workloads
from benchmarks.options import positive_integer


def repeated_rows(n_rows: int) -> workloads.Data:
    """A regression whose leaves are not pure, so that they take the most room."""
    X, y = workloads.regression(n_rows)
    return np.floor(X[:, :5] * (n_rows / 4) ** 0.2), y


WORKLOADS = {
    "binary": workloads.binary,
    "multiclass": workloads.multiclass,
    "regression": workloads.regression,
    "repeated rows": repeated_rows,
}


def unpickle(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)


def least_seconds(jobs: list[Callable[[], object]], n_runs: int = 7) -> list[float]:
    """Of CPU time. The jobs take turns, so that a busy spell slows them alike."""
    seconds = np.empty((n_runs, len(jobs)))
    for run, number in np.ndindex(seconds.shape):
        start = time.process_time()
        model = jobs[number]()
        seconds[run, number] = time.process_time() - start
        del model
    return seconds.min(axis=0).tolist()


def measure(X: Any, y: Any, n_trees: int, folder: Path) -> str:
    name = "RandomForestRegressor" if y.dtype.kind == "f" else "RandomForestClassifier"
    theirs, file, ours = (folder / x for x in ("theirs.pickle", "ours.model", "ours.pickle"))
    for library, path in (ensemble, theirs), (gpuforest, ours):
        model = getattr(library, name)(n_trees, random_state=0, n_jobs=-1).fit(X, y)
        path.write_bytes(pickle.dumps(model, pickle.HIGHEST_PROTOCOL))
    gpuforest.save(model, file)
    size, *sizes = (path.stat().st_size for path in (theirs, file, ours))
    jobs = [partial(unpickle, theirs), partial(gpuforest.load, file), partial(unpickle, ours)]
    seconds, *times = least_seconds(jobs)
    ratios = [x / size for x in sizes] + [x / seconds for x in times]
    return f"{size / 1e6:>12.2f}{seconds * 1e3:>12.1f}" + "".join(f"{x:>13.2f}" for x in ratios)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=positive_integer, nargs="+", default=[200, 2_000, 20_000])
    parser.add_argument("--trees", type=positive_integer, default=100)
    options = parser.parse_args(arguments)
    print(f"{'':<23}{'scikit-learn':>24}{'size, as a share':>26}{'time, as a share':>26}")
    print(f"{'workload':<14}{'rows':>9}{'MB':>12}{'ms':>12}" + f"{'file':>13}{'pickle':>13}" * 2)
    with tempfile.TemporaryDirectory() as folder:
        for n_rows in options.rows:
            for name, make in WORKLOADS.items():
                figures = measure(*make(n_rows), options.trees, Path(folder))
                print(f"{name:<14}{n_rows:>9,}{figures}", flush=True)


if __name__ == "__main__":
    main()
