"""Times every public estimator, variant and inspection function on the GPU, beside the CPU.

    python -m benchmarks.everything
    python -m benchmarks.everything Oblique shap --rows 200000

The GPU gets its input once from NumPy and once from CuPy, and its answers are compared with the
CPU's. Each step runs once, after a run of two trees. A use that fails or takes too long is
noted, and the next gets a new process. The exit code is 1 if one fails or answers otherwise.
"""

import argparse
import sys
import warnings
from importlib import import_module
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from benchmarks import public, report
from benchmarks.libraries import UnsupportedError
from benchmarks.machine import describe_machine
from benchmarks.options import positive_integer
from benchmarks.worker import Worker, WorkerError
from gpuforest.cli.timing import WARM_UP_TREES

WAYS = {"CPU": "cpu", "GPU, from NumPy": "cuda", "GPU, from CuPy": "cuda"}
COLUMNS = ("use", "step", *WAYS, "speed-up from NumPy", "answers")
# Their fits add floats, so a last digit can change a split: see docs/ensembles.md and variants.md.
MAY_DIFFER = ("AdaBoost", "GradientBoosting", "Rotation", "ForesTexter", "Cluster")


class Timer:
    """Lives in the worker's process."""

    def __init__(self, n_rows: int, parameters: dict[str, Any]) -> None:
        warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")
        self._cupy = import_module("cupy")
        self._setting = public.Setting.of(n_rows, **parameters)

    def time(self, use: str) -> dict[str, dict[str, Any]]:
        """By step: the seconds of each way, and how the GPU's answers compare."""
        X, labels, parameters = self._setting.X, self._setting.labels, self._setting.parameters
        steps: dict[str, dict[str, Any]] = {}
        expected = {}
        for way, device in WAYS.items():
            given = parameters | {"device": device}
            place = self._cupy.asarray if way.endswith("CuPy") else np.asarray
            if given["n_estimators"] > WARM_UP_TREES:
                self._run(
                    use, public.Setting(X, labels, given | {"n_estimators": WARM_UP_TREES}, place)
                )
            for step, seconds, answer in self._run(use, public.Setting(X, labels, given, place)):
                row = steps.setdefault(step, {"seconds": {}, "difference": 0})
                row["seconds"][way] = seconds
                difference = public.difference(answer, expected.setdefault(step, answer))
                row["difference"] = max(row["difference"], difference)
        return steps

    def _run(self, use: str, setting: public.Setting) -> list[tuple[str, float, list[np.ndarray]]]:
        done = []
        try:
            for step, call in public.USES[use](setting):
                self._cupy.cuda.runtime.deviceSynchronize()
                start, result = perf_counter(), call()
                self._cupy.cuda.runtime.deviceSynchronize()
                done.append((step, perf_counter() - start, public.host_arrays(result)))
        except ImportError as error:
            raise UnsupportedError(str(error)) from error
        return done

    def unload(self) -> None:
        """What a worker calls after a refusal. Nothing is kept between uses."""


def cells_of(row: dict[str, Any]) -> list[str]:
    if "failure" in row:
        return [row["use"], *[""] * (len(COLUMNS) - 2), row["failure"]]
    seconds = list(row["seconds"].values())
    speedup = f"{report.format_number(seconds[0] / seconds[1], 2)}x"
    answers = f"differ by {row['difference']:.0e}" if row["difference"] else "identical"
    return [row["use"], row["step"], *map(report.format_seconds, seconds), speedup, answers]


def is_wrong(row: dict[str, Any]) -> bool:
    if "failure" in row:
        return not row["failure"].startswith("not supported")
    return row["difference"] > public.ROUNDING and not row["use"].startswith(MAY_DIFFER)


def main(argv: list[str] | None = None) -> int:
    options = parse_options(argv)
    parameters = {"n_estimators": options.trees, "n_jobs": options.threads}
    worker = Worker(options.rows, parameters, options.timeout, serves=Timer)
    content = {"machine": describe_machine(), "options": vars(options), "results": []}
    print(report.markdown_header(COLUMNS), flush=True)
    try:
        for use in (x for x in public.USES if any(name in x for name in options.names or [""])):
            worker.send("time", use)
            try:
                rows = [{"use": use, "step": step} | x for step, x in worker.receive().items()]
            except WorkerError as error:
                rows = [{"use": use, "failure": str(error)}]
            print(*(report.markdown_row(cells_of(row)) for row in rows), sep="\n", flush=True)
            content["results"] += rows
            report.write_json(options.json, content)
    finally:
        worker.stop()
    wrong = {row["use"] for row in content["results"] if is_wrong(row)}
    print(f"\nFailed or differed: {', '.join(sorted(wrong)) or 'none'}.")
    return int(bool(wrong))


def parse_options(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.everything",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", help="parts of the uses' names; default: all")
    add("--rows", type=positive_integer, default=50_000, help="of `binary`; default: 50000")
    add("--trees", type=positive_integer, default=32, help="default: 32")
    add("--threads", type=positive_integer, help="default: all cores")
    add("--timeout", type=float, default=40, help="seconds allowed for a use; default: 40")
    add("--json", type=Path, default=".benchmarks/everything.json", help="default: %(default)s")
    return parser.parse_args(argv)


if __name__ == "__main__":
    sys.exit(main())
