"""Everything that needs a real GPU, in one command of a few minutes.

    python -m benchmarks.gpu_check --data DIR
    python -m benchmarks.gpu_check --only tests,sanitize

It runs the `gpu` tests, compute-sanitizer's memcheck and racecheck on small forests that reach
every kernel, the breakdown of the time, and the comparison with the peers. Logs go to --out.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from benchmarks.options import existing_folder

PYTHON = [sys.executable, "-m"]
SANITIZED = ["tests/backends/test_gpu.py", "-k", "every_kernel_path"]


def commands(options: argparse.Namespace) -> dict[str, dict[str, list[str]]]:
    """By part, then by log. The commands of one part run side by side."""
    data = ["--cache", str(options.cache), *(["--data", str(options.data)] if options.data else [])]
    cases = ["binary:1000000", "regression:1000000", *(["covertype"] if options.data else [])]
    pytest = [*PYTHON, "pytest", "-q", "-m", "gpu"]
    sanitizer = ["compute-sanitizer", "--error-exitcode=1", "--kernel-name-exclude", "kns=cub"]
    peers = ["--device", "cuda", "--slow-peer-trees", "16", "--timeout", "120"]
    results = ["--json", str(options.out / "compare.json")]
    return {
        "tests": {"tests": [*pytest, "-n", "8", "--large"]},
        "memory": {"memory": [*pytest, "-k", "scratch_is_returned or return_their_device"]},
        "sanitize": {
            tool: [*sanitizer, f"--tool={tool}", *pytest, *SANITIZED]
            for tool in ("memcheck", "racecheck")
        },
        "breakdown": {"breakdown": [*PYTHON, "benchmarks.breakdown", *cases, *data, "--levels"]},
        "compare": {
            "compare": [*PYTHON, "benchmarks.compare", "gpu", "shapes", *data, *peers, *results]
        },
    }


def run_together(logged_commands: dict[str, list[str]], folder: Path) -> bool:
    running = {}
    for name, command in logged_commands.items():
        with (folder / f"{name}.log").open("w") as log:
            running[name] = subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT)
    for name, process in running.items():
        verdict = "FAILED" if process.wait() else "passed"
        lines = (folder / f"{name}.log").read_text().splitlines()
        print(f"== {name}: {verdict}", *lines[-40 if name == "compare" else -5 :], sep="\n")
    return not any(process.returncode for process in running.values())


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument("--data", type=existing_folder, help="folder with covertype.parquet")
    parser.add_argument("--cache", type=Path, default=".benchmarks/cache")
    parser.add_argument("--out", type=Path, default=".benchmarks/gpu")
    parser.add_argument(
        "--only", default="tests,memory,sanitize,breakdown,compare", help="parts to run"
    )
    options = parser.parse_args()
    parts, wanted = commands(options), options.only.split(",")
    if unknown := set(wanted) - parts.keys():
        parser.error(f"{unknown.pop()!r} is not one of {', '.join(parts)}")
    options.out.mkdir(parents=True, exist_ok=True)
    passed = [run_together(parts[name], options.out) for name in wanted]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
