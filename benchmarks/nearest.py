"""The memory and time of `nearest_rows`, with small leaves and with large ones.

    python -m benchmarks.nearest
    python -m benchmarks.nearest shallow tied --rows 500000

Each case fits a forest in a process of its own, and finds every row's 10 nearest. The peak is that
whole process's, with the table and the fit. Beside it stands the size of the n x n matrix that
comparing leaves would take. The exit code is 1 if a peak reaches 2 GB per 200,000 rows.
"""

import argparse
import multiprocessing
import resource
import sys
import time

import gpuforest
from benchmarks import report, workloads
from benchmarks.options import positive_integer
from gpuforest.inspection import nearest_rows

MOST_BYTES_PER_ROW, LEAST_ROWS = 10_000, 200_000
DEPTHS = {"full": None, "depth-10": 10, "shallow": 3, "tied": None}
COLUMNS = "case", "rows", "CPU seconds", "peak GB", "n x n GB", "verdict"


def measure(case: str, n_rows: int, n_trees: int) -> tuple[float, int]:
    """CPU seconds, and peak bytes."""
    X, y = workloads.binary(n_rows)
    X = (X[:, :6] > 0).astype(X.dtype) if case == "tied" else X
    settings = {"max_depth": DEPTHS[case], "random_state": 0, "device": "cpu"}
    model = gpuforest.RandomForestClassifier(n_trees, **settings).fit(X, y)
    nearest_rows(model, X[:100])  # loads the compiled code
    start = time.process_time()
    nearest_rows(model, X)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.process_time() - start, peak * (1 if sys.platform == "darwin" else 1024)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.nearest",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("cases", nargs="*", default=list(DEPTHS), help="default: %(default)s")
    add("--rows", type=positive_integer, default=LEAST_ROWS, help="default: %(default)s")
    add("--trees", type=positive_integer, default=100, help="default: %(default)s")
    options = parser.parse_args(argv)
    for case in set(options.cases) - set(DEPTHS):
        parser.error(f"{case!r} is not one of {list(DEPTHS)}.")
    print(report.markdown_header(COLUMNS), flush=True)
    n_rows, verdicts = options.rows, []
    for case in options.cases:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            seconds, peak = pool.apply(measure, (case, n_rows, options.trees))
        verdicts.append(peak < MOST_BYTES_PER_ROW * max(n_rows, LEAST_ROWS))
        sizes = f"{peak / 1e9:.2f}", f"{8 * n_rows**2 / 1e9:,.0f}"
        cells = case, f"{n_rows:,}", report.format_seconds(seconds), *sizes
        print(report.markdown_row([*cells, "ok" if verdicts[-1] else "FAIL"]), flush=True)
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
