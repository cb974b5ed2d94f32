"""Data sets made once and cached as .npy files, so that every worker loads the same rows."""

import inspect
import json
import multiprocessing
import zlib
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from benchmarks import shapes, workloads
from benchmarks.cases import Case
from benchmarks.files import read_file
from benchmarks.machine import count_cores

GENERATORS: dict[str, Callable[..., tuple]] = {
    generator.__name__: generator
    for generator in (
        workloads.binary,
        workloads.multiclass,
        workloads.regression,
        workloads.heavy_tail,
        workloads.rare_tail,
        workloads.seasonal,
        shapes.wide,
        shapes.many_classes,
        shapes.one_hot,
        shapes.weighted,
        shapes.missing,
        shapes.sparse,
        shapes.counts,
        shapes.multi_output,
    )
}
MOST_FRESH_ROWS = 1_000_000
TRAIN_SHARE = 0.8


@dataclass(frozen=True)
class Dataset:
    """Rows in random order: the first `n_train` are for training, the others for testing."""

    X: NDArray[np.float32]  # (n_rows, n_features); or a CSR matrix
    y: NDArray[np.number]  # one or more per row; integers are classes, floats are quantities
    weights: NDArray[np.float64] | None  # (n_rows,)
    n_train: int
    from_file: bool

    def first_predicted_row(self, model: str) -> int:
        """Predicting is timed from this row to the last. No row is repeated to make up a size."""
        if self.from_file:
            return 0
        if model == "isolation":
            # As many rows as were fitted. Past MOST_FRESH_ROWS that takes in training rows,
            # which are as good as fresh to trees that each saw 256 of them.
            return len(self.y) - self.n_train
        return self.n_train


def is_classification(y: NDArray[np.number]) -> bool:
    return y.dtype.kind != "f"


def prediction_error(y: NDArray[np.number], predicted: NDArray[np.number]) -> float:
    """The percentage of wrong classes, or the root mean squared error."""
    if is_classification(y):
        return float(100 * np.mean(predicted != y))
    return float(np.sqrt(np.mean((predicted - y) ** 2)))


def fingerprint(workload: str, files: dict[str, Path]) -> str:
    """Changes when the file or the generator's module does, so a cache is never stale."""
    source = files.get(workload) or Path(inspect.getfile(GENERATORS[workload]))
    return f"{zlib.crc32(source.read_bytes()):08x}"


def check_source(case: Case, files: dict[str, Path]) -> None:
    if case.workload in files:
        return
    if case.workload not in GENERATORS:
        raise ValueError(
            f"{case.workload!r} is neither a file in --data nor one of {', '.join(GENERATORS)}."
        )
    if case.n_rows is None:
        raise ValueError(f"Give {case.workload!r} a number of rows, as in {case.workload}:100000.")


def prepare_datasets(cases: list[Case], files: dict[str, Path], cache: Path) -> list[Path]:
    """Makes the data sets that the cache lacks, in parallel. Returns the folder of each case."""
    folders = [
        cache / f"{case.workload}-{case.n_rows or 'all'}-{fingerprint(case.workload, files)}"
        for case in cases
    ]
    lacking = {
        folder: case
        for folder, case in zip(folders, cases, strict=True)
        if not (folder / "split.json").exists()
    }
    if lacking:
        largest_first = sorted(lacking, key=lambda folder: -(lacking[folder].n_rows or 0))
        context = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(min(len(lacking), count_cores()), context) as pool:
            jobs = [pool.submit(write_dataset, lacking[f], files, f) for f in largest_first]
            for job in jobs:
                job.result()
    return folders


def write_dataset(case: Case, files: dict[str, Path], folder: Path) -> None:
    if case.workload in files:
        X, y = read_file(files[case.workload], keeps_sparse=case.workload.endswith(".npz"))
        order = np.random.default_rng(0).permutation(len(y))
        arrays = X[order], y[order]
        n_train = min(int(TRAIN_SHARE * len(y)), case.n_rows or len(y))
    else:
        # One call for both parts: another seed or size would draw another problem.
        n_train = case.n_rows
        arrays = GENERATORS[case.workload](n_train + min(n_train, MOST_FRESH_ROWS))
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in zip(("X", "y", "weights"), arrays, strict=False):
        if scipy.sparse.issparse(array):
            scipy.sparse.save_npz(folder / f"{name}.npz", array, compressed=False)
        else:
            np.save(folder / f"{name}.npy", np.ascontiguousarray(array))
    # Written last: it marks the folder as complete.
    split = {"n_train": n_train, "from_file": case.workload in files}
    (folder / "split.json").write_text(json.dumps(split))


def load_dataset(folder: Path) -> Dataset:
    weights, sparse = folder / "weights.npy", folder / "X.npz"
    return Dataset(
        scipy.sparse.load_npz(sparse) if sparse.exists() else np.load(folder / "X.npy"),
        np.load(folder / "y.npy"),
        np.load(weights) if weights.exists() else None,
        **json.loads((folder / "split.json").read_text()),
    )
