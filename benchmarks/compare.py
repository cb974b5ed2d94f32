"""Times fit and predict beside the other forest libraries that are installed.

    python -m benchmarks.compare cpu --data DIR --threads 2
    python -m benchmarks.compare gpu shapes --data DIR --device cuda --slow-peer-trees 16
    python -m benchmarks.compare family --data DIR --threads 2 --trees 20 --slow-peer-trees 4
    python -m benchmarks.compare binary:1000000,max_depth=16 covertype,max_features=None --data DIR

A case is WORKLOAD[:ROWS][,model=MODEL][,PARAMETER=VALUE]... The models are random_forest,
extra_trees, isolation, embedding, bagging, adaboost, gradient_boosting, decision_tree and
extra_tree. A file named with its suffix .npz stays sparse. monotonic_cst=N asks for a rise along
the first N features. The suites are cpu, gpu, shapes and family; the last is made of the suites
ensembles, trees, options and sparse. Libraries take turns, each in its own process.

Fit runs from host NumPy arrays to a model that has predicted a few rows. Predict is
predict_proba, predict, score_samples or transform, on rows that are already on the device unless
they are sparse: as many fresh rows as were trained on (at most 1M, except for isolation), or all
the rows of a file.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import report
from benchmarks.cases import MODELS, Case, parse_cases
from benchmarks.datasets import check_source, prepare_datasets
from benchmarks.files import list_files
from benchmarks.libraries import LIBRARIES, default_libraries
from benchmarks.machine import count_cores, describe_machine
from benchmarks.memory import PeakMemory
from benchmarks.options import add_common_options, existing_folder, positive_integer
from benchmarks.report import Result
from benchmarks.worker import Worker, WorkerError

# The first full-size run gives memory and test error. It is also a warm-up, unless its fit takes
# this long: then warming up would change little and cost much.
LONG_FIT_SECONDS = 5.0


def main(argv: list[str] | None = None) -> int:
    options, cases, files = parse_options(argv)
    if options.prepare_only:
        prepare_datasets(cases, files, options.cache)
        return 0

    workers = {name: Worker(name, options.device, options.timeout) for name in options.libraries}
    done: list[dict] = []
    try:
        for worker in workers.values():
            worker.start()  # the imports overlap with making the data
        header = {"machine": describe_machine(), "options": vars(options)}
        folders = prepare_datasets(cases, files, options.cache)

        def save(results: list[Result]) -> None:
            report.write_json(options.json, header | {"results": done + report.summarize(results)})

        print(report.markdown_header(report.COLUMNS), flush=True)
        for case, folder in zip(cases, folders, strict=True):
            summaries = report.summarize(time_case(case, folder, workers, options, save))
            print(*map(report.format_summary, summaries), sep="\n", flush=True)
            done += summaries
    finally:
        for worker in workers.values():
            worker.stop()
    print(report.LEGEND)
    return int(any(row["failure"] and not LIBRARIES[row["library"]].is_peer for row in done))


def time_case(
    case: Case,
    folder: Path,
    workers: dict[str, Worker],
    options: argparse.Namespace,
    save: Callable[[list[Result]], None],
) -> list[Result]:
    results = []
    for name, worker in workers.items():
        n_trees = n_reported = 1 if MODELS[case.model].is_single_tree else options.trees
        if options.slow_peer_trees and name in options.slow_peers:
            n_trees = min(n_trees, options.slow_peer_trees)
        results.append(Result(str(case), name, n_reported, n_trees))
        worker.send("load", case, folder, n_trees, options.threads)
    for result in results:
        with noting_failure(result):
            result.data = workers[result.library].receive()

    while waiting := [result for result in results if needs_run(result, options)]:
        for result in waiting:
            with noting_failure(result):
                run_once(workers[result.library], result)
            save(results)
    save(results)

    for result in results:
        if options.device == "cpu":
            # oneDAL's allocator keeps what it freed, which would hide the next case's peak. On a
            # GPU the process lives on, since a new one takes longer to start than most cases run.
            workers[result.library].stop()
        elif not result.failure:
            with noting_failure(result):
                workers[result.library].call("unload")
    return results


def needs_run(result: Result, options: argparse.Namespace) -> bool:
    spent = sum(sum(runs) for runs in result.seconds.values())
    return not result.failure and result.n_runs < options.repeats and spent <= options.budget


def run_once(worker: Worker, result: Result) -> None:
    if result.peak_bytes:
        seconds = worker.call("run")
    else:
        memory = PeakMemory(worker.pid, on_gpu=result.data["device"] == "cuda")
        seconds = worker.call("run", while_waiting=memory.sample)
        memory.sample()
        result.peak_bytes = memory.peak_bytes
        result.test_error = worker.call("score")
        if seconds[0] < LONG_FIT_SECONDS:
            return
    for step, step_seconds in zip(report.STEPS, seconds, strict=True):
        result.seconds[step].append(step_seconds)


@contextmanager
def noting_failure(result: Result) -> Iterator[None]:
    try:
        yield
    except WorkerError as error:
        result.failure = str(error)


def parse_options(argv: list[str] | None) -> tuple[argparse.Namespace, list[Case], dict[str, Path]]:
    parser = make_parser()
    options = parser.parse_args(argv)
    options.libraries = options.libraries or default_libraries(options.device)
    options.threads = options.threads or count_cores()
    if options.budget is None:
        options.budget = 10.0 if options.device == "cuda" else 3600.0
    files = list_files(options.data)
    sparse_files = {path.name: path for path in files.values() if path.suffix == ".npz"}
    files |= sparse_files
    options.cases = options.cases or ["gpu" if options.device == "cuda" else "cpu"]
    try:
        cases = parse_cases(options.cases, options.max_rows, list(sparse_files))
        if not options.data and any(case.workload == "covertype" for case in cases):
            print("Leaving out covertype: it needs --data.", file=sys.stderr)
            cases = [case for case in cases if case.workload != "covertype"]
        for case in cases:
            check_source(case, files)
    except ValueError as error:
        parser.error(str(error))
    return options, cases, files


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.compare",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("cases", nargs="*", help="cases and suites (default: the suite of the device)")
    add_common_options(parser, "compare")
    add("--data", type=existing_folder, help="folder of Parquet files, the target last")
    add("--cache", type=Path, default=".benchmarks/cache", help="default: %(default)s")
    add("--libraries", type=library_names, help=f"comma-separated, from {', '.join(LIBRARIES)}")
    add("--repeats", type=positive_integer, default=3, help="timed runs (default: 3)")
    add(
        "--budget",
        type=float,
        help="seconds of timed runs after which a library stops repeating a case "
        "(default: 10 with --device cuda, else 3600)",
    )
    add("--timeout", type=float, default=1800, help="seconds allowed for a run (default: 1800)")
    add("--slow-peer-trees", type=positive_integer, help="time slow peers on this many, and scale")
    add("--slow-peers", type=library_names, default="sklearn,onedal", help="default: %(default)s")
    add("--max-rows", type=positive_integer, help="cap on every case's training rows")
    add("--prepare-only", action="store_true", help="fill the cache with the data, and stop")
    return parser


def library_names(text: str) -> list[str]:
    names = text.split(",")
    for name in names:
        if name not in LIBRARIES:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(LIBRARIES)}")
    return names


if __name__ == "__main__":
    sys.exit(main())
