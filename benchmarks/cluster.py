"""What a second worker gains: one fit on a Dask cluster of one, and of two, one-thread workers.

    python -m benchmarks.cluster

Two workers are to be at least 1.6x as fast as one. The time runs from a Dask array that the workers
hold, or with --in-memory from a NumPy array, to the fitted model on the client. The cluster is on
127.0.0.1, and needs two idle cores.
"""

import argparse
import logging
import time
from typing import Any

import dask.array
import numpy as np
from distributed import Client, LocalCluster, wait

import gpuforest.dask
from benchmarks import workloads
from benchmarks.options import positive_integer
from gpuforest import RandomForestClassifier

TARGET = 1.6
_N_PARTITIONS, _WARM_UP_ROWS = 8, 200_000


def make_forest(n_trees: int) -> Any:
    return RandomForestClassifier(n_trees, random_state=0, device="cpu", n_jobs=1)


def timed_fit(n_workers: int, X: Any, y: Any, options: argparse.Namespace) -> tuple[float, Any]:
    cluster = LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.ERROR,
    )
    with cluster, Client(cluster) as client:
        # Every worker imports the package and loads the compiled code.
        gpuforest.dask.fit(make_forest(n_workers), X[:_WARM_UP_ROWS], y[:_WARM_UP_ROWS])
        if not options.in_memory:
            parts = np.array_split(X, _N_PARTITIONS)
            held = zip(map(dask.delayed, client.scatter(parts)), parts, strict=True)
            X = dask.array.concatenate(
                [dask.array.from_delayed(lazy, part.shape, part.dtype) for lazy, part in held]
            ).persist()
            wait(X)
        start = time.perf_counter()
        model = gpuforest.dask.fit(make_forest(options.trees), X, y)
        return time.perf_counter() - start, model


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=positive_integer, default=1_000_000)
    parser.add_argument("--trees", type=positive_integer, default=100)
    parser.add_argument("--repeats", type=positive_integer, default=3)
    parser.add_argument("--in-memory", action="store_true", help="pass X as a NumPy array")
    options = parser.parse_args(arguments)
    X, y = workloads.binary(options.rows)
    print(f"{options.rows:,} x {X.shape[1]}, {options.trees} trees", flush=True)

    make_forest(1).fit(X[:_WARM_UP_ROWS], y[:_WARM_UP_ROWS])
    start = time.perf_counter()
    expected = make_forest(options.trees).fit(X, y)
    plain = time.perf_counter() - start
    print(f"{'one thread, no Dask':<22}{plain:>8.1f} s", flush=True)
    ratios = []
    for _ in range(options.repeats):
        seconds = []
        for n_workers, name in (1, "one worker"), (2, "two workers"):
            taken, model = timed_fit(n_workers, X, y, options)
            if not np.array_equal(model.feature_importances_, expected.feature_importances_):
                raise SystemExit(f"The forest of {name} differs from that of one machine.")
            seconds.append(taken)
            print(f"{name:<22}{taken:>8.1f} s{plain / taken:>7.2f}x as fast", flush=True)
        ratios.append(seconds[0] / seconds[1])
    print(
        f"Two workers are {np.median(ratios):.2f}x as fast as one ({min(ratios):.2f} to "
        f"{max(ratios):.2f}), with the same forest; the target is {TARGET}."
    )


if __name__ == "__main__":
    main()
