"""How a fit and a predict are timed, for `gpuforest bench` and for benchmarks/ alike."""

import gc
import statistics
from collections.abc import Callable
from time import perf_counter
from typing import Any, NamedTuple

# A fit of this size comes first, untimed: it compiles whatever the library compiles.
WARM_UP_ROWS = 20_000
WARM_UP_TREES = 2
_FEW_ROWS = 8
# A quick predict is repeated, up to this many times or seconds, and its median is kept.
_MOST_PREDICTS = 5
_PREDICT_SECONDS = 0.2

# Rows to class probabilities, quantities or anomaly scores, on the device that holds the rows.
Predictor = Callable[[Any], Any]


class Timing(NamedTuple):
    fit_seconds: float  # from the host's table to a model that has predicted a few rows
    predict_seconds: float
    output: Any


def time_model(
    fit: Callable[[], Predictor], rows: Any, synchronize: Callable[[], None] = lambda: None
) -> Timing:
    """`synchronize` waits for a device, where a library returns before its work is done."""
    gc.collect()
    synchronize()
    start = perf_counter()
    predict = fit()
    predict(rows[:_FEW_ROWS])  # work that a library puts off until now belongs to the fit
    synchronize()
    fit_seconds = perf_counter() - start

    seconds: list[float] = []
    while len(seconds) < _MOST_PREDICTS and sum(seconds) < _PREDICT_SECONDS:
        output = None  # or two would be held at once
        start = perf_counter()
        output = predict(rows)
        synchronize()
        seconds.append(perf_counter() - start)
    return Timing(fit_seconds, statistics.median(seconds), output)
