"""Times `describe`, a tree's text and the report of a full-depth forest, beside its fit.

    python -m benchmarks.explaining
    python -m benchmarks.explaining --rows 1000000

The report caps its work, so its share of the fit falls as the forest grows.
"""

import argparse
import sys
import time
from collections.abc import Callable

import gpuforest
from benchmarks import report, workloads
from benchmarks.machine import describe_machine
from benchmarks.options import add_common_options, positive_integer
from gpuforest import plot
from gpuforest.inspection import describe


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--workload", choices=["binary", "multiclass", "regression"], default="binary"
    )
    parser.add_argument("--rows", type=positive_integer, default=200_000)
    add_common_options(parser, "explaining")
    options = parser.parse_args(argv)

    X, y = getattr(workloads, options.workload)(options.rows)
    is_class = options.workload != "regression"
    kind = gpuforest.RandomForestClassifier if is_class else gpuforest.RandomForestRegressor
    model = kind(options.trees, n_jobs=options.threads, device=options.device, random_state=0)
    plot.report(model.fit(X[:300], y[:300]), X[:300], y[:300])  # compiles and imports
    steps: dict[str, Callable[[], object]] = {
        "fit": lambda: model.fit(X, y),
        "describe": lambda: str(describe(model)),
        "export_text": lambda: plot.export_text(model),
        "report": lambda: plot.report(model, X, y),
    }
    seconds = {}
    print(report.markdown_header(("step", "time", "ratio to the fit")))
    for name, step in steps.items():
        start = time.perf_counter()
        step()
        seconds[name] = time.perf_counter() - start
        ratio = f"{seconds[name] / seconds['fit']:.3f}x"
        print(report.markdown_row([name, report.format_seconds(seconds[name]), ratio]))
    found = {"machine": describe_machine(), "options": vars(options), "results": seconds}
    report.write_json(options.json, found)
    return 0


if __name__ == "__main__":
    sys.exit(main())
