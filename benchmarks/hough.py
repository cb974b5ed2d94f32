"""The Hough forest's fit beside the plain forest's, and its vote map beside a sliding window.

    python -m benchmarks.hough --threads 2

A fit costs in proportion to `n_tests`, so each line is for one value of it. 5 tests are as many
candidates as the plain forest has on 28 columns, and 2,000 are the default, of which
28 columns allow 378.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from benchmarks import report, workloads
from benchmarks.options import add_common_options
from gpuforest import RandomForestClassifier
from gpuforest.variants import HoughForest

COLUMNS = ("job", "n_tests", "plain forest", "Hough forest", "ratio")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.hough", description=__doc__)
    add_common_options(parser, "hough")
    parser.set_defaults(trees=4)
    options = parser.parse_args(argv)
    common = {"n_jobs": options.threads, "device": options.device, "random_state": 0}
    plain, ours = (cls(options.trees, **common) for cls in (RandomForestClassifier, HoughForest))
    lines = []
    print(report.markdown_header(COLUMNS))

    def measure(job: str, theirs: Callable[[], Any], own: Callable[[], Any]) -> None:
        seconds = _seconds(theirs), _seconds(own)
        ratio = f"{report.format_number(seconds[1] / seconds[0], 2)}x the time"
        lines.append([job, str(ours.n_tests), *map(report.format_seconds, seconds), ratio])
        print(report.markdown_row(lines[-1]), flush=True)

    def measure_fits(job: str, X: Any, y: Any, offsets: Any, counts: tuple[int, ...]) -> None:
        table = X.reshape(len(X), -1)
        for ours.n_tests in counts:
            measure(job, lambda: plain.fit(table, y), lambda: ours.fit_patches(X, y, offsets))

    X, y = workloads.binary(50_000)
    measure_fits("fit 50,000 x 28", X, y, 5 * X[:, :2], (5, 50, 2000))
    rng = np.random.default_rng(0)
    image = ndimage.gaussian_filter(rng.normal(size=(480, 640)), 2).astype(np.float32)
    windows = sliding_window_view(image, (16, 16))
    X = windows[rng.integers(0, 465, 5000), rng.integers(0, 625, 5000)]
    measure_fits("fit 5,000 patches", X, X[:, 8, 8] > X[:, 2, 5], 60 * X[:, 0, ::15], (200, 2000))
    measure(
        "every patch of 480 x 640",
        lambda: plain.predict_proba(windows.reshape(-1, 256)),
        lambda: ours.vote_map(image),
    )
    report.write_json(options.json, {"options": vars(options), "results": lines})


def _seconds(job: Callable[[], Any]) -> float:
    """The better of two, since the first may compile."""
    found = []
    for _ in range(2):
        start = time.perf_counter()
        job()
        found.append(time.perf_counter() - start)
    return min(found)


if __name__ == "__main__":
    main()
