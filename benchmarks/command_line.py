"""What the command line costs: its start, its reading of a CSV file, and whole commands.

    python -m benchmarks.command_line
    python -m benchmarks.command_line --rows 200000
    python -m benchmarks.command_line --commands
    python -m benchmarks.command_line --commands 2000000x28 --trees 4

Reading is `fit`'s way from the file to a typed table, beside DuckDB's own read with its own types.
Peak memory is that of `predict` on a quarter of the rows and on all of them; it needs Linux.

--commands times `fit`, `predict` and `evaluate` as processes, on tables of ROWSxCOLUMNS, beside
benchmarks/script.py. That script computes no out-of-bag score and no importances, as `fit` does.
"""

import argparse
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks import report, workloads
from benchmarks.options import positive_integer
from gpuforest.cli.reading import Reading
from gpuforest.cli.training import Roles, read_training

SHAPES = "150x4 5000x28 500x5000"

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
    parser.add_argument("--commands", nargs="*", metavar="SHAPE", help=f"default: {SHAPES}")
    parser.add_argument("--trees", type=positive_integer, default=100, help="default: 100")
    options = parser.parse_args(argv)
    print(report.markdown_header(("measure", "gpuforest", "beside", "its figure", "ratio")))
    if options.commands is None:
        measure_parts(options.rows)
        return 0
    for shape in options.commands or SHAPES.split():
        with TemporaryDirectory() as scratch:
            for data in write_both_formats(Path(scratch), *map(int, shape.split("x"))):
                compare_commands(f"{shape}{data.suffix}", str(data), str(options.trees))
    return 0


def measure_parts(n_rows: int) -> None:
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


def compare_commands(label: str, data: str, n_trees: str) -> None:
    ours, theirs, out = f"{data}.model", f"{data}.joblib", f"{data}.out.csv"
    commands = {
        "fit": ([data, "-t", "y", "-o", ours, "--trees", n_trees], [n_trees]),
        "predict": ([ours, data, "-o", out], [out]),
        "evaluate": ([ours, data], []),
    }
    for command, (own, extra) in commands.items():
        run = partial(python, "-m", "gpuforest", command, *own)
        script = partial(python, "-m", "benchmarks.script", command, data, theirs, *extra)
        # The first run of a kind may compile.
        seconds = best_seconds(run, 1 if command == "evaluate" else 2), best_seconds(script, 1)
        show(f"`{command}` {label}, s", seconds[0][0], "pandas + scikit-learn", seconds[1][0])


def write_both_formats(folder: Path, n_rows: int, n_columns: int) -> list[Path]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_columns, n_rows)).round(5)
    y = np.where(X[0] + X[1] * X[-1] + rng.standard_normal(n_rows) > 0, "yes", "no")
    table = pa.table({f"x{j}": x for j, x in enumerate(X)} | {"y": y})
    pyarrow.csv.write_csv(table, folder / "data.csv")
    pyarrow.parquet.write_table(table, folder / "data.parquet")
    return [folder / "data.csv", folder / "data.parquet"]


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


def best_seconds(job: Callable[[], object], n_runs: int = 3) -> tuple[float, float]:
    """By the clock, and of this process's CPU time."""
    runs = []
    for _ in range(n_runs):
        start, cpu_start = perf_counter(), process_time()
        job()
        runs.append((perf_counter() - start, process_time() - cpu_start))
    return min(wall for wall, _ in runs), min(cpu for _, cpu in runs)


def show(measure: str, ours: float, peer: str, theirs: float) -> None:
    cells = [measure, f"{ours:.2f}", peer, f"{theirs:.2f}", f"{ours / theirs:.2f}"]
    print(report.markdown_row(cells), flush=True)


if __name__ == "__main__":
    sys.exit(main())
