"""The bytes that each kernel moves, beside what a plain copy reaches. Needs Nsight Compute's `ncu`.

    python -m benchmarks.bandwidth binary:1000000 covertype --data DIR

Each case is one warm fit and predict. "Issue slots" is the share of cycles in which a
multiprocessor's schedulers started an instruction: a kernel that is low on both waits for loads.
"""

import argparse
import csv
import subprocess
import sys
from collections import Counter, defaultdict
from importlib import import_module
from pathlib import Path

from benchmarks import report
from benchmarks.breakdown import copy_bandwidth, job_of
from benchmarks.cases import parse_cases
from benchmarks.datasets import load_dataset, prepare_datasets
from benchmarks.files import list_files
from benchmarks.libraries import fit_gpuforest
from benchmarks.options import existing_folder

TIME, READ, WRITTEN = "gpu__time_duration.sum", "dram__bytes_read.sum", "dram__bytes_write.sum"
ISSUED, CYCLES = "smsp__inst_executed.sum", "smsp__cycles_elapsed.sum"
NCU = (
    *("ncu", "--csv", "--print-units", "base", "--profile-from-start", "off"),
    *("--clock-control", "none", "--cache-control", "none"),
    *("--metrics", ",".join((TIME, READ, WRITTEN, ISSUED, CYCLES))),
)
COLUMNS = "case", "kernel", "time", "bytes moved", "share of a copy's bandwidth", "issue slots"
LEAST_SHARE = 0.03  # of a case's time, for a kernel to be listed


def totals_by_kernel(output: str) -> dict[str, Counter[str]]:
    """Sums `ncu`'s lines, one for each launch and metric."""
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for row in csv.DictReader(line for line in output.splitlines() if line.startswith('"')):
        kernel = row["Kernel Name"].partition("(")[0].partition("<")[0]
        if kernel == "split_medium":
            kernel += f", {row['Block Size'].strip('()').partition(',')[0]} threads"
        totals[kernel][row["Metric Name"]] += int(float(row["Metric Value"].replace(",", "")))
    return totals


def lines_of(case: str, totals: dict[str, Counter[str]], bandwidth: float) -> list[list[str]]:
    least = LEAST_SHARE * sum(sums[TIME] for sums in totals.values())
    lines = []
    for kernel, sums in sorted(totals.items(), key=lambda item: -item[1][TIME]):
        seconds, n_bytes = sums[TIME] / 1e9, sums[READ] + sums[WRITTEN]
        if sums[TIME] >= least:
            shares = f"{n_bytes / seconds / bandwidth:.0%}", f"{sums[ISSUED] / sums[CYCLES]:.0%}"
            time = report.format_seconds(seconds)
            lines.append([case, kernel, time, f"{n_bytes / 1e9:.1f} GB", *shares])
    return lines


def run_profiled(text: str, folder: Path) -> None:
    cupy, (case,), data = import_module("cupy"), parse_cases([text]), load_dataset(folder)
    job, X = job_of(case, data, 100), cupy.asarray(data.X[data.first_predicted_row(case.model) :])
    fit_gpuforest(job)(X)
    cupy.cuda.runtime.profilerStart()
    fit_gpuforest(job)(X)
    cupy.cuda.runtime.deviceSynchronize()
    cupy.cuda.runtime.profilerStop()


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.bandwidth", description=__doc__)
    parser.add_argument("cases", nargs="+", help="cases and suites, as for benchmarks.compare")
    parser.add_argument("--data", type=existing_folder, help="folder of Parquet files")
    parser.add_argument("--cache", type=Path, default=".benchmarks/cache")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)  # the folder of the one case
    options = parser.parse_args()
    if options.inside:
        run_profiled(options.cases[0], options.inside)
        return
    cases = parse_cases(options.cases)
    folders = prepare_datasets(cases, list_files(options.data), options.cache)
    bandwidth = copy_bandwidth()
    print(
        f"A device copy moves {bandwidth / 1e12:.2f} TB/s.",
        report.markdown_header(COLUMNS),
        sep="\n",
    )
    for case, folder in zip(map(str, cases), folders, strict=True):
        inside = sys.executable, "-m", "benchmarks.bandwidth", case, f"--inside={folder}"
        done = subprocess.run([*NCU, *inside], capture_output=True, text=True, check=False)
        if not (totals := totals_by_kernel(done.stdout)) or done.returncode:
            sys.exit(f"ncu failed on {case}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        for line in lines_of(case, totals, bandwidth):
            print(report.markdown_row(line), flush=True)


if __name__ == "__main__":
    main()
