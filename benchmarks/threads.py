"""How a fit on the CPU scales: one thread, a quarter of them, and all, on the same job.

python -m benchmarks.threads --threads 16
"""

import argparse
from functools import partial

from benchmarks import report, workloads
from benchmarks.libraries import Job, fit_gpuforest
from benchmarks.machine import count_cores, describe_machine
from benchmarks.options import add_common_options, positive_integer
from gpuforest.cli.timing import WARM_UP_ROWS, time_model


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.threads", description=__doc__)
    add_common_options(parser, "threads")
    parser.add_argument("--rows", type=positive_integer, default=1_000_000)
    options = parser.parse_args(argv)
    most, (X, y) = options.threads or count_cores(), workloads.binary(options.rows)

    def fit_seconds(n_rows: int, n_threads: int) -> float:
        table = X[:n_rows], y[:n_rows], None
        job = Job(*table, "random_forest", {}, options.trees, n_threads, options.device)
        return time_model(partial(fit_gpuforest, job), X[:8]).fit_seconds

    fit_seconds(WARM_UP_ROWS, most)
    content = {"machine": describe_machine(), "options": vars(options), "results": []}
    print(report.markdown_header(("threads", "fit", "share of linear scaling")))
    seconds = {}
    for n_threads in sorted({1, max(1, most // 4), most}):
        seconds[n_threads] = own = fit_seconds(options.rows, n_threads)
        share = seconds[1] / own / n_threads
        cells = str(n_threads), report.format_seconds(own), f"{share:.0%}"
        print(report.markdown_row(cells), flush=True)
        content["results"].append({"threads": n_threads, "seconds": own, "share_of_linear": share})
        report.write_json(options.json, content)


if __name__ == "__main__":
    main()
