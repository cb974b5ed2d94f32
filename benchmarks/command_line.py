"""What the command line costs: its start, its reading of a CSV file, and predict's memory.

    python -m benchmarks.command_line
    python -m benchmarks.command_line --rows 200000

Reading is `fit`'s way from the file to a typed table, beside DuckDB's own read with its own types.
Peak memory is that of `predict` on a quarter of the rows and on all of them; it needs Linux.
"""

import argparse
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

import duckdb
import numpy as np
import pyarrow as pa

from benchmarks import report, workloads
from benchmarks.options import positive_integer
from gpuforest.cli.reading import Reading
from gpuforest.cli.training import Roles, read_training

# The kernel's own figure: ru_maxrss would start at the size of the parent.
MEASURED_MAIN = """
import re, sys, pathlib, gpuforest.cli
assert gpuforest.cli.main() == 0
print(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.command_line",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--rows", type=positive_integer, default=1_000_000, help="default: 1000000")
    n_rows = parser.parse_args(argv).rows
    print(report.markdown_header(("measure", "gpuforest", "beside", "its figure", "ratio")))
    baseline = best_seconds(lambda: python("-c", "import sklearn.ensemble"))[0]
    for word in "--help", "info":
        seconds = best_seconds(lambda word=word: python("-m", "gpuforest", word))[0]
        show(f"`{word}`, s", seconds, "import sklearn.ensemble", baseline)
    with TemporaryDirectory() as scratch:
        whole, quarter, small = write_files(Path(scratch), n_rows)
        ours = best_seconds(lambda: read_training(whole, Reading(), Roles("y")))
        theirs = best_seconds(lambda: duckdb.read_csv(str(whole)).to_arrow_table())
        show(f"read {n_rows:,} x 28, s", ours[0], "DuckDB, typed", theirs[0])
        show(f"read {n_rows:,} x 28, CPU s", ours[1], "DuckDB, typed", theirs[1])
        model, out = f"{scratch}/model", f"{scratch}/out.csv"
        python("-m", "gpuforest", "fit", str(small), "-t", "y", "-o", model, "--trees", "10")
        peaks = [
            int(python("-c", MEASURED_MAIN, "predict", model, str(data), "-o", out)) / 1024
            for data in (quarter, whole)
        ]
        show("`predict`, peak MiB", peaks[1], "a quarter of the rows", peaks[0])
    return 0


def write_files(folder: Path, n_rows: int) -> list[Path]:
    X, y = workloads.binary(n_rows)
    table = pa.table({f"x{j}": np.ascontiguousarray(x) for j, x in enumerate(X.T)} | {"y": y})
    sizes = {
        folder / "all.csv": n_rows,
        folder / "quarter.csv": n_rows // 4,
        folder / "few.csv": 5000,
    }
    for path, size in sizes.items():
        duckdb.from_arrow(table.slice(0, size)).write_csv(str(path))
    return list(sizes)


def python(*arguments: str) -> str:
    root = Path(__file__).parents[1]
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=root, capture_output=True, text=True, check=True).stdout


def best_seconds(job: Callable[[], object]) -> tuple[float, float]:
    """By the clock, and of this process's CPU time."""
    runs = []
    for _ in range(3):
        start, cpu_start = perf_counter(), process_time()
        job()
        runs.append((perf_counter() - start, process_time() - cpu_start))
    return min(wall for wall, _ in runs), min(cpu for _, cpu in runs)


def show(measure: str, ours: float, peer: str, theirs: float) -> None:
    cells = [measure, f"{ours:.2f}", peer, f"{theirs:.2f}", f"{ours / theirs:.2f}"]
    print(report.markdown_row(cells), flush=True)


if __name__ == "__main__":
    sys.exit(main())
