"""Fits from memory-mapped files, under a memory cap that the kernel enforces. It needs Linux.

    python -m benchmarks.large

`rows` grows full-depth trees on 20M x 28. Its working memory beyond the model is to be at most the
size of the float32 input. `cells` fits a table of over 2^31 cells whose only signal is in the last
rows of the last column. Each runs in a process of its own, whose heap (RLIMIT_DATA) may grow by the
cap and no more. Pages of the file do not count: the kernel can drop them at any time. Below
about 5M rows, buffers of a fixed size leave `rows` no room under its cap.
"""

import argparse
import multiprocessing
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
from numpy.lib.format import open_memmap

from benchmarks.options import positive_integer
from gpuforest import RandomForestClassifier
from gpuforest.backends.workers import runs

_CHUNK_CELLS = 2**24
_MODEL_BYTES = 2  # allowed for in the cap, per row and tree; the noisy trees of `rows` take more
_WIDE_FEATURES = 1024
_SIGNAL_ROWS = 500


class Job(NamedTuple):
    model: RandomForestClassifier
    X: Any
    y: Any
    cap: int
    checked: slice  # the rows that are predicted afterwards
    truth: Any  # their labels without noise


def rows_job(folder: Path, options: argparse.Namespace) -> Job:
    """A tenth of the labels are coin flips, so that trees grow about as deep as on HIGGS."""
    rng, n_rows = np.random.default_rng(0), options.rows
    X = open_memmap(folder / "rows.npy", "w+", np.float32, (n_rows, 28))
    truth, y = np.empty((2, n_rows), dtype=np.int8)
    for rows in runs(n_rows, _CHUNK_CELLS // 28):
        chunk = rng.random(dtype=np.float32, out=X[rows]) - 0.5
        truth[rows] = chunk[:, :8].sum(axis=1) + 4 * chunk[:, 8] * chunk[:, 9] > 0
        coin = rng.integers(0, 20, len(chunk))
        y[rows] = np.where(coin < 2, coin, truth[rows])
    model = RandomForestClassifier(options.trees)
    cap, checked = X.nbytes + _MODEL_BYTES * n_rows * options.trees, slice(-100_000, None)
    return Job(model, np.load(X.filename, mmap_mode="r"), y, cap, checked, truth[checked].copy())


def cells_job(folder: Path, options: argparse.Namespace) -> Job:
    """int8 by column. The cap is the size of the codes and a quarter, far below a float32 copy."""
    rng, n_rows = np.random.default_rng(0), options.cells // _WIDE_FEATURES + 2 * _SIGNAL_ROWS
    shape = n_rows, _WIDE_FEATURES
    X = open_memmap(folder / "cells.npy", "w+", np.int8, shape, fortran_order=True)
    noise = rng.integers(0, 8, n_rows + _WIDE_FEATURES, dtype=np.int8)
    for feature in range(_WIDE_FEATURES):
        X[:, feature] = noise[feature : feature + n_rows]
    y = np.zeros(n_rows, dtype=np.int8)
    X[-_SIGNAL_ROWS:, -1], y[-_SIGNAL_ROWS:] = 100, 1
    model = RandomForestClassifier(options.threads, max_features=None)
    cap = 5 * X.size // 2 + 2**27
    return Job(model, np.load(X.filename, mmap_mode="r"), y, cap, slice(None), y)


JOBS = {"rows": rows_job, "cells": cells_job}


def heap_bytes(process: psutil.Process) -> int:
    """What is resident and belongs to no file."""
    used = process.memory_info()
    return int(used.rss - used.shared)


def run_capped(name: str, folder: Path, options: argparse.Namespace, pipe: Any) -> None:
    model, X, y, cap, checked, truth = JOBS[name](folder, options)
    model.set_params(random_state=0, device="cpu", n_jobs=options.threads)
    model.fit(X[-4000:], y[-4000:]).predict(X[-4000:])  # compiles
    process = psutil.Process()
    process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + cap,) * 2)
    pipe.send((X.shape, cap, heap_bytes(process)))
    start = time.perf_counter()
    model.fit(X, y)
    pipe.send((time.perf_counter() - start, model._forest.n_bytes))
    pipe.send(float(np.mean(model.predict(X[checked]) == truth)))


def measure(name: str, options: argparse.Namespace) -> bool:
    """Print one line, and return whether the target holds."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        worker = context.Process(target=run_capped, args=(name, Path(folder), options, theirs))
        worker.start()
        theirs.close()
        try:
            shape, cap, before = ours.recv()
            process, peak = psutil.Process(worker.pid), before
            while not ours.poll(0.005):
                peak = max(peak, heap_bytes(process))
            (seconds, model_bytes), accuracy = ours.recv(), ours.recv()
        except EOFError:
            print(f"{name:<7}failed")
            return False
        finally:
            worker.kill()
            worker.join()
    working, as_float32 = peak - before - model_bytes, 4 * shape[0] * shape[1]
    sizes = "".join(f"{x / 1e9:>12.3f}" for x in (as_float32, cap, model_bytes, working))
    found = f"{working / as_float32:>8.2f}{seconds:>8.1f}{accuracy:>10.2%}"
    print(f"{name:<7}{f'{shape[0]:,} x {shape[1]}':>18}{sizes}{found}", flush=True)
    return bool(working <= as_float32 and accuracy >= (1 if name == "cells" else 0.8))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=positive_integer, default=20_000_000)
    parser.add_argument("--cells", type=positive_integer, default=2**31)
    parser.add_argument("--trees", type=positive_integer, default=3)
    parser.add_argument("--threads", type=positive_integer, default=2)
    parser.add_argument("--only", choices=list(JOBS))
    parser.add_argument("--folder", help="for the temporary files; on a disk, not in memory")
    options = parser.parse_args(arguments)
    sizes = "".join(f"{x + ', GB':>12}" for x in ("float32", "cap", "model", "working"))
    print(f"{'':<7}{'table':>18}{sizes}{'ratio':>8}{'fit, s':>8}{'right':>10}", flush=True)
    held = [measure(name, options) for name in JOBS if options.only in (None, name)]
    print(
        "Each further thread adds about 20 bytes a row, if the cap leaves room for it; otherwise "
        "it waits its turn."
    )
    if not all(held):
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
