"""Everything that needs a real GPU, in one command.

    python -m benchmarks.gpu_check --data DIR
    python -m benchmarks.gpu_check --only tests,memcheck,racecheck
    python -m benchmarks.gpu_check --rehearse     # no GPU: the same parts, tiny, on the emulator

    tests        the `gpu` tests
    memcheck     compute-sanitizer on small cases that reach every kernel
    racecheck    the same
    prepare      makes the data, while the three above run
    compile      fills the compile caches, likewise
    memory       the tests that need the GPU to themselves
    speed        the work that has a target, beside scikit-learn (16 trees, scaled) and cuML
    largest      the same at 10M rows, without scikit-learn
    startup      the first fit with an empty kernel cache
    threads      how the CPU path scales
    targets      the results of the four above, beside their targets
    breakdown    time by step, kernel and level
    bandwidth    bytes moved by kernel, from Nsight Compute; not rehearsed
    depth        at depth 16, beside XGBoost, cuML and scikit-learn
    shapes       tables that the kernels were not tuned on
    everything   each public estimator and function: CPU, GPU from NumPy, GPU from CuPy
    large        the `gpu` tests on over 2^31 cells

Each part has a time limit, and writes its log to --out as it runs. One that fails, or lacks its
program, does not stop the others. Peers that are not installed are left out.
"""

import argparse
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import NamedTuple

import psutil

from benchmarks.cases import LARGEST, WITH_TARGETS
from benchmarks.libraries import default_libraries
from benchmarks.options import existing_folder

ROOT = Path(__file__).parents[1]
SIDE_BY_SIDE = ("tests", "memcheck", "racecheck", "prepare", "compile")  # these time nothing
EVERY_KERNEL = "tests/backends/test_every_kernel.py"
ALONE = "scratch_is_returned or return_their_device"
AT_EQUAL_DEPTH = ("binary:1000000,max_depth=16", "covertype,max_depth=16")


class Part(NamedTuple):
    seconds: float  # after which it is stopped
    command: list[str]
    n_lines_shown: int = 200


def plan(options: argparse.Namespace) -> dict[str, Part]:
    out, is_real = options.out, not options.rehearse
    data = ["--cache", str(options.cache), *(["--data", str(options.data)] if options.data else [])]
    sizes = [] if is_real else ["--max-rows", "200", "--trees", "2"]
    tiny = ["--rows", "200", "--trees", "2"]

    def benchmark(module: str, *arguments: str, log: str = "") -> list[str]:
        results = ["--json", str(out / f"{log}.json")] if log else []
        return [sys.executable, "-m", f"benchmarks.{module}", *arguments, *results]

    def compare(log: str, cases: tuple[str, ...], *peers: str) -> list[str]:
        names = [name for name in default_libraries("cuda") if name in ("gpuforest", *peers)]
        limits = ["--slow-peer-trees", "16", "--budget", "3", "--timeout", "60"]
        chosen = ["--device", "cuda", "--libraries", ",".join(names)]
        return benchmark("compare", *cases, *chosen, *limits, *data, *sizes, log=log)

    def pytest(*arguments: str, marks: str = "gpu") -> list[str]:
        collecting = [] if is_real or arguments[0] == EVERY_KERNEL else ["--collect-only", "-q"]
        plain = ["-q", "-rfE", "--tb=short", "--continue-on-collection-errors", *collecting]
        return [sys.executable, "-m", "pytest", *plain, "-m", marks, *arguments]

    def sanitize(tool: str) -> list[str]:
        sanitizer = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1"]
        sanitizer += ["--kernel-name-exclude", "kns=cub"]
        return (sanitizer if is_real else []) + pytest(EVERY_KERNEL)

    cases = (*WITH_TARGETS, *LARGEST, "shapes")
    profiled = ["binary:1000000", "regression:1000000", *(["covertype"] if options.data else [])]
    rehearsed = [] if is_real else tiny
    one_thread = [] if is_real else ["--threads", "1"]  # or it would seem to miss its target
    first_fit = ["--device", "cuda", "--estimators", "RandomForestClassifier", "--repeats", "1"]
    return {
        "tests": Part(300, pytest("-n", "10", "--durations", "10"), 60),
        "memcheck": Part(300, sanitize("memcheck"), 20),
        "racecheck": Part(300, sanitize("racecheck"), 20),
        "prepare": Part(300, benchmark("compare", *cases, "--prepare-only", *data, *sizes)),
        "compile": Part(300, benchmark("everything", *tiny, "--timeout", "120", log="compile"), 1),
        "memory": Part(60, pytest("-k", ALONE, "tests/backends", "tests/estimators"), 20),
        "speed": Part(180, compare("speed", WITH_TARGETS, "sklearn", "cuml")),
        "largest": Part(90, compare("largest", LARGEST, "cuml")),
        "startup": Part(60, benchmark("startup", *first_fit, *rehearsed, log="startup")),
        "threads": Part(90, benchmark("threads", *rehearsed, *one_thread, log="threads")),
        "targets": Part(30, benchmark("gpu_targets", str(out))),
        "breakdown": Part(60, benchmark("breakdown", *profiled, "--levels", *data, *sizes)),
        **({"bandwidth": Part(120, benchmark("bandwidth", *profiled, *data))} if is_real else {}),
        "depth": Part(120, compare("depth", AT_EQUAL_DEPTH, "xgboost", "cuml", "sklearn")),
        "shapes": Part(60, compare("shapes", ("shapes",), "cuml")),
        "everything": Part(300, benchmark("everything", *rehearsed, log="everything")),
        "large": Part(180, pytest("--large", marks="gpu and large"), 20),
    }


def run_together(parts: dict[str, Part], options: argparse.Namespace) -> dict[str, str]:
    """Returns each part's verdict, having printed it with the end of its log."""
    environment = os.environ | {"PYTHONUNBUFFERED": "1"}
    if options.rehearse:
        paths = [ROOT / "tests/emulator/site", ROOT / "tests", ROOT, os.getenv("PYTHONPATH", "")]
        environment["PYTHONPATH"] = os.pathsep.join(map(str, paths))
    start, running, verdicts = monotonic(), {}, {}
    for name, part in parts.items():
        with (options.out / f"{name}.log").open("w") as log:
            if shutil.which(part.command[0]):
                running[name] = psutil.Popen(
                    part.command, cwd=ROOT, env=environment, stdout=log, stderr=subprocess.STDOUT
                )
    for name, part in parts.items():
        left = start + part.seconds * options.patience - monotonic()
        verdict = _wait(running[name], left) if name in running else f"NO {part.command[0]}"
        verdicts[name] = f"{verdict} after {monotonic() - start:.0f} s"
        lines = (options.out / f"{name}.log").read_text().splitlines()
        n_shown = part.n_lines_shown if verdict == "passed" else max(40, part.n_lines_shown)
        print(f"== {name}: {verdicts[name]}", *lines[-n_shown:], sep="\n", flush=True)
    return verdicts


def _wait(process: psutil.Popen, seconds: float) -> str:
    try:
        return "FAILED" if process.wait(max(0.1, seconds)) else "passed"
    except psutil.TimeoutExpired:
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()
        return "STOPPED"


def main(argv: list[str] | None = None) -> int:
    parser = make_parser()
    options = parser.parse_args(argv)
    options.out = options.out or Path(
        ".benchmarks/rehearsal" if options.rehearse else ".benchmarks/gpu"
    )
    for name in ("out", "cache", "data"):  # the parts run in the repository's root
        setattr(options, name, getattr(options, name) and getattr(options, name).resolve())
    parts = plan(options)
    wanted = options.only.split(",") if options.only else list(parts)
    if unknown := set(wanted) - parts.keys():
        parser.error(f"{unknown.pop()!r} is not one of {', '.join(parts)}")
    options.out.mkdir(parents=True, exist_ok=True)

    together = [name for name in wanted if name in SIDE_BY_SIDE and not options.rehearse]
    verdicts: dict[str, str] = {}
    for names in [together, *([name] for name in wanted if name not in together)]:
        verdicts |= run_together({name: parts[name] for name in names}, options)
        summary = "".join(f"{name}: {verdict}\n" for name, verdict in verdicts.items())
        (options.out / "summary.txt").write_text(summary)
    print(f"== Summary; the logs are in {options.out}", summary, sep="\n", end="")
    return int(not all(verdict.startswith("passed") for verdict in verdicts.values()))


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.gpu_check",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--data", type=existing_folder, help="folder with covertype.parquet")
    add("--cache", type=Path, default=".benchmarks/cache", help="default: %(default)s")
    add("--out", type=Path, help="default: .benchmarks/gpu, or .benchmarks/rehearsal")
    add("--only", help="comma-separated parts (default: all)")
    add("--patience", type=float, default=1.0, help="multiplies the time limits")
    add(
        "--rehearse",
        action="store_true",
        help="its timings mean nothing; most tests are only listed",
    )
    return parser


if __name__ == "__main__":
    sys.exit(main())
