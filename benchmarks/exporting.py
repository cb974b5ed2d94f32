"""Times `to_onnx`, and its result in onnxruntime beside `predict` here and in scikit-learn.

    python -m benchmarks.exporting
    python -m benchmarks.exporting --workload multiclass --rows 20000

All three walk the same full-depth trees, on as many new rows as the fit had.
"""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnxruntime

import gpuforest
from benchmarks import report, workloads
from benchmarks.machine import count_cores, describe_machine
from benchmarks.options import add_common_options, positive_integer

N_SINGLE_ROWS = 100


def main(argv: list[str] | None = None) -> int:
    options = make_parser().parse_args(argv)
    n_threads = options.threads or count_cores()
    X, y = getattr(workloads, options.workload)(2 * options.rows)
    is_class = options.workload != "regression"
    kind = gpuforest.RandomForestClassifier if is_class else gpuforest.RandomForestRegressor
    model = kind(options.trees, n_jobs=n_threads, device=options.device, random_state=0)
    model.fit(X[: options.rows], y[: options.rows])
    rows = X[options.rows :].astype(np.float64)

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = n_threads
    to_onnx, to_sklearn = gpuforest.to_onnx, gpuforest.to_sklearn
    small = kind(1, max_depth=1).fit(X[:100], y[:100])
    to_onnx(small), to_sklearn(small)  # the first calls import what they need
    content, export = timed(lambda: to_onnx(model).SerializeToString())
    session, load = timed(lambda: onnxruntime.InferenceSession(content, settings))
    theirs, copying = timed(lambda: to_sklearn(model))
    method = "predict_proba" if is_class else "predict"
    predictors = {
        "onnxruntime": lambda rows: session.run(None, {"X": rows})[-1],
        "gpuforest": getattr(model, method),
        "scikit-learn": getattr(theirs, method),
    }
    np.testing.assert_allclose(
        predictors["onnxruntime"](rows), predictors["gpuforest"](rows), atol=1e-9
    )
    results = {name: time_predictions(predict, rows) for name, predict in predictors.items()}

    print(
        f"{len(content) / 1e6:.1f} MB, exported in {report.format_seconds(export)} "
        f"({export / copying:.2f}x the time of to_sklearn) and loaded by onnxruntime in "
        f"{report.format_seconds(load)}.\n"
    )
    print(report.markdown_header(("library", "all rows", "ratio", "one row", "ratio")))
    for name, seconds in results.items():
        cells = [name]
        for step, own in seconds.items():
            cells += [report.format_seconds(own), f"{own / results['onnxruntime'][step]:.2f}x"]
        print(report.markdown_row(cells))
    found = {"bytes": len(content), "export": export, "load": load, "results": results}
    report.write_json(
        options.json, {"machine": describe_machine(), "options": vars(options)} | found
    )
    return 0


def timed(step: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return step(), time.perf_counter() - start


def time_predictions(predict: Callable[[Any], Any], rows: Any) -> dict[str, float]:
    single = [timed(partial(predict, row[None]))[1] for row in rows[:N_SINGLE_ROWS]]
    return {"all rows": timed(partial(predict, rows))[1], "one row": float(np.median(single))}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.exporting",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add_common_options(parser, "exporting")
    add = parser.add_argument
    add("--workload", choices=("binary", "multiclass", "regression"), default="binary")
    add("--rows", type=positive_integer, default=100_000, help="default: 100000")
    return parser


if __name__ == "__main__":
    sys.exit(main())
