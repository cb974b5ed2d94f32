"""Where the time of a fit and a predict on the GPU goes: by step, by kernel and by level.

    python -m benchmarks.breakdown binary:1000000 covertype --data DIR --levels

Steps are timed with the device synchronised around each, and kernels with CUDA events. Both slow
the job down a little, so quote `benchmarks.compare` for totals.
"""

import argparse
import gc
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from benchmarks.cases import Case, parse_cases
from benchmarks.datasets import Dataset, load_dataset, prepare_datasets
from benchmarks.files import list_files
from benchmarks.libraries import Job, fit_gpuforest
from benchmarks.options import existing_folder, positive_integer
from gpuforest.backends.cuda import predict
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.backends.cuda.runtime import Runtime
from gpuforest.backends.cuda.split import Grower
from gpuforest.core.codes import padded_width

STEPS = {
    CudaBackend: (
        "encode",
        "draw_counts",
        "list_entries",
        "grower",
        "assemble",
        "summarise_leaves",
        "join",
        "walker",
    ),
    predict: ("walk",),
    Grower: ("split_level", "splits"),
}


class Profile:
    def __init__(self) -> None:
        self.total = 0.0
        self.steps: Counter[str] = Counter()  # milliseconds, as all times here
        self.kernels: Counter[str] = Counter()
        self.levels: list[Counter[str]] = []
        self.n_visits = 0  # of a row to a node that was split

    def __str__(self) -> str:
        other = self.total - self.steps.total()
        return (
            f"{self.total:.1f} ms\n  steps: {_listed(self.steps)}, other {other:.1f}\n"
            f"  kernels: {self.kernels.total():.1f} = {_listed(self.kernels)}"
        )


@contextmanager
def profiling() -> Iterator[Profile]:
    cupy, profile = import_module("cupy"), Profile()
    originals = [(cls, name, getattr(cls, name)) for cls, names in STEPS.items() for name in names]

    def timed(name: str, step: Callable[..., Any]) -> Callable[..., Any]:
        def run(*args: Any, **kwargs: Any) -> Any:
            cupy.cuda.runtime.deviceSynchronize()
            Runtime.timeline, start = [], time.perf_counter()
            result = step(*args, **kwargs)
            cupy.cuda.runtime.deviceSynchronize()
            profile.steps[name] += 1e3 * (time.perf_counter() - start)
            kernels: Counter[str] = Counter()
            for kernel, n_threads, *events in Runtime.timeline:
                label = f"{kernel}/{n_threads}" if kernel == "split_medium" else kernel
                kernels[label] += cupy.cuda.get_elapsed_time(*events)
            profile.kernels.update(kernels)
            if name == "split_level":
                profile.levels.append(kernels)
            if name == "splits":
                counting = time.perf_counter()
                profile.n_visits += int((result.stop - result.start).sum())
                profile.total -= 1e3 * (time.perf_counter() - counting)
            return result

        return run

    for cls, name, step in originals:
        setattr(cls, name, timed(name, step))
    gc.collect()  # or a collection may fall into some step
    start = time.perf_counter()
    try:
        yield profile
    finally:
        profile.total += 1e3 * (time.perf_counter() - start)
        Runtime.timeline = None
        for cls, name, step in originals:
            setattr(cls, name, step)


def job_of(case: Case, data: Dataset, n_trees: int) -> Job:
    train = slice(data.n_train)
    weights = None if data.weights is None else data.weights[train]
    return Job(
        data.X[train], data.y[train], weights, case.model, case.parameters, n_trees, 1, "cuda"
    )


def profile_case(case: Case, data: Dataset, n_trees: int) -> tuple[Profile, Profile]:
    """The profiles of a warm fit and a warm predict."""
    job = job_of(case, data, n_trees)
    X = import_module("cupy").asarray(data.X[data.first_predicted_row(case.model) :])
    fit_gpuforest(job)(X)
    with profiling() as fit:
        predictor = fit_gpuforest(job)
        predictor(X[:8])
    with profiling() as predict:
        predictor(X)
    return fit, predict


def copy_bandwidth() -> float:
    """Bytes read and written per second by a plain copy on the device."""
    cupy = import_module("cupy")
    source, target = cupy.zeros(2**29, dtype="uint8"), cupy.empty(2**29, dtype="uint8")
    start, stop = cupy.cuda.Event(), cupy.cuda.Event()
    for _ in range(3):
        start.record()
        cupy.copyto(target, source)
        stop.record()
    stop.synchronize()
    return 2e3 * source.nbytes / cupy.cuda.get_elapsed_time(start, stop)


def describe_traffic(fit: Profile, row_bytes: int, bandwidth: float) -> str:
    """An estimate from the rows visited, not a count of the bytes that were moved."""
    ms = sum(x for name, x in fit.kernels.items() if name.startswith("split_") or "_large" in name)
    share = fit.n_visits * row_bytes / bandwidth / (ms / 1e3) if ms else 0
    return (
        f"{fit.n_visits:.3g} row visits of {row_bytes} bytes of codes, in {ms:.1f} ms "
        f"of splitting: {share:.0%} of a copy's bandwidth"
    )


def _listed(times: Counter[str]) -> str:
    least = times.total() / 200
    return ", ".join(f"{name} {ms:.2f}" for name, ms in times.most_common() if ms >= least)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.breakdown", description=__doc__)
    parser.add_argument("cases", nargs="+", help="cases and suites, as for benchmarks.compare")
    parser.add_argument("--data", type=existing_folder, help="folder of Parquet files")
    parser.add_argument("--cache", type=Path, default=".benchmarks/cache")
    parser.add_argument("--levels", action="store_true", help="also list each level's kernels")
    parser.add_argument("--trees", type=positive_integer, default=100)
    parser.add_argument("--max-rows", type=positive_integer, help="cap on the training rows")
    options = parser.parse_args()
    cases = parse_cases(options.cases, options.max_rows)
    folders = prepare_datasets(cases, list_files(options.data), options.cache)

    bandwidth = copy_bandwidth()
    print(f"A device copy moves {bandwidth / 1e12:.2f} TB/s.")
    for case, folder in zip(cases, folders, strict=True):
        data = load_dataset(folder)
        fit, predict = profile_case(case, data, options.trees)
        print(f"{case}\n fit, {len(fit.levels)} levels: {fit}\n predict: {predict}", flush=True)
        print(" " + describe_traffic(fit, 2 * padded_width(data.X.shape[1]), bandwidth))
        for depth, kernels in enumerate(fit.levels if options.levels else []):
            print(f"  level {depth}: {kernels.total():.2f} = {_listed(kernels)}")


if __name__ == "__main__":
    main()
