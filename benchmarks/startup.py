"""Times the first fit and predict of a process, with an empty compile cache and with a full one.

    python -m benchmarks.startup
    python -m benchmarks.startup --device cuda --estimators RandomForestClassifier

Times are on top of `import sklearn.ensemble`. Each estimator starts from its own empty cache.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import report
from benchmarks.machine import describe_machine
from benchmarks.options import add_common_options, positive_integer

CACHE_VARIABLES = ("NUMBA_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH")
STEPS = ("import", "fit", "predict")


def main(argv: list[str] | None = None) -> int:
    options = make_parser().parse_args(argv)
    content = {"machine": describe_machine(), "options": vars(options), "results": []}
    print(report.markdown_header(("estimator", "compile cache", *STEPS, "total")), flush=True)
    for estimator in options.estimators.split(","):
        with tempfile.TemporaryDirectory() as folder:
            for cache in ("empty", *["full"] * options.repeats):
                seconds = time_process(estimator, Path(folder), options)
                seconds["total"] = sum(seconds.values())
                cells = [estimator, cache, *map(report.format_seconds, seconds.values())]
                print(report.markdown_row(cells), flush=True)
                content["results"].append({"estimator": estimator, "cache": cache, **seconds})
                report.write_json(options.json, content)
    return 0


def time_process(estimator: str, cache: Path, options: argparse.Namespace) -> dict[str, float]:
    parameters = {
        "n_estimators": options.trees,
        "n_jobs": options.threads,
        "device": options.device,
    }
    arguments = [estimator, str(options.rows), json.dumps(parameters)]
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.first_fit", *arguments],
        cwd=Path(__file__).parents[1],
        env=os.environ | {name: str(cache / name.lower()) for name in CACHE_VARIABLES},
        stdout=subprocess.PIPE,
        check=False,
    )
    if done.returncode:
        sys.exit(f"{estimator} failed with exit code {done.returncode}.")
    return dict(zip(STEPS, json.loads(done.stdout.splitlines()[-1]), strict=True))


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.startup",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add_common_options(parser, "startup")
    add = parser.add_argument
    add(
        "--estimators",
        default="RandomForestClassifier,RandomForestRegressor",
        help="default: %(default)s",
    )
    add("--rows", type=positive_integer, default=1000, help="default: 1000")
    add("--repeats", type=positive_integer, default=2, help="later processes (default: 2)")
    return parser


if __name__ == "__main__":
    sys.exit(main())
