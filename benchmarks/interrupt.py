"""How long Ctrl-C takes to end a job. The exit status is 1 if any takes over two seconds.

    python -m benchmarks.interrupt

Each job is interrupted at several moments, which fall into its different steps. It needs POSIX.
"""

import argparse
import signal
import sys
from collections.abc import Callable, Iterator
from functools import partial
from time import perf_counter

import gpuforest
from benchmarks import report, workloads
from benchmarks.options import positive_integer

MOMENTS = (0.1, 0.5, 1.5, 4.0)  # seconds into the job
LIMIT = 2.0
ESTIMATORS = (
    "RandomForestClassifier",
    "ExtraTreesClassifier",
    "GradientBoostingClassifier",
    "DecisionTreeClassifier",
)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.interrupt",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--rows", type=positive_integer, default=2_000_000, help="default: 2000000")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu", help="default: cpu")
    options, longest = parser.parse_args(argv), 0.0
    print(report.markdown_header(("job", *(f"after {x} s" for x in MOMENTS))), flush=True)
    for name, job in jobs(options.rows, options.device):
        delays = [delay_of(job, moment) for moment in MOMENTS]
        cells = ["had ended" if x is None else report.format_seconds(x) for x in delays]
        print(report.markdown_row([name, *cells]), flush=True)
        longest = max([longest, *filter(None, delays)])
    return int(longest > LIMIT)


def jobs(n_rows: int, device: str) -> Iterator[tuple[str, Callable[[], object]]]:
    X, y = workloads.binary(n_rows)
    few = slice(20_000)
    for name in ESTIMATORS:
        model = getattr(gpuforest, name)(device=device).fit(X[few], y[few])  # compiles
        yield f"{name}.fit", partial(model.fit, X, y)
    forest = gpuforest.RandomForestClassifier(device=device).fit(X[few], y[few])
    forest.predict(X[few])
    yield "RandomForestClassifier.predict", partial(forest.predict, X)


def delay_of(job: Callable[[], object], moment: float) -> float | None:
    """None if the job ends before that moment. A timer's signal stands in for the keyboard's."""
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    start = perf_counter()
    try:
        signal.setitimer(signal.ITIMER_REAL, moment)
        job()
        signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        return perf_counter() - start - moment
    return None


if __name__ == "__main__":
    sys.exit(main())
