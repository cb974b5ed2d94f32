"""The isolation forest's ROC AUC beside scikit-learn's and the published one.

    python -m benchmarks.anomaly --data DIR

Each `anomaly_NAME.parquet` in DIR is fitted without its labels and then scored, once per seed; the
rarer class is the anomaly. A set passes if the mean AUC is within 0.03 of the published one. Copies
of these sets differ, so where scikit-learn misses that figure too, or there is none, it passes
within 0.01 of scikit-learn or two standard errors of the difference. The exit code is 1 if a set
fails.
"""

import argparse
import sys
from dataclasses import asdict, dataclass

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks import report
from benchmarks.files import list_files, read_file
from benchmarks.libraries import LIBRARIES, Job
from benchmarks.machine import count_cores, describe_machine
from benchmarks.options import add_common_options, existing_folder, positive_integer
from benchmarks.workloads import Data

PREFIX = "anomaly_"
# Liu, Ting and Zhou, "Isolation Forest", 2008: 100 trees of 256 rows.
PUBLISHED = {
    "annthyroid": 0.82,
    "breastw": 0.99,
    "ionosphere": 0.85,
    "mammography": 0.86,
    "pima": 0.67,
    "satellite": 0.71,
    "shuttle": 1.00,
}
TOLERANCE, PEER_TOLERANCE = 0.03, 0.01
COLUMNS = ("data", "rows", "published", "scikit-learn", "gpuforest", "standard error", "verdict")


@dataclass(frozen=True)
class Comparison:
    name: str
    n_rows: int
    sklearn_aucs: list[float]  # one per seed
    gpuforest_aucs: list[float]

    @property
    def standard_error(self) -> float:
        """Of the difference of the means; 0 for a single seed."""
        differences = np.subtract(self.gpuforest_aucs, self.sklearn_aucs)
        return float(differences.std() / np.sqrt(max(1, len(differences) - 1)))

    @property
    def verdict(self) -> str:
        theirs, ours = np.mean(self.sklearn_aucs), np.mean(self.gpuforest_aucs)
        published = PUBLISHED.get(self.name, np.inf)
        if abs(ours - published) <= TOLERANCE:
            return "as published"
        is_alike = abs(ours - theirs) <= max(PEER_TOLERANCE, 2 * self.standard_error)
        return "as scikit-learn" if is_alike and abs(theirs - published) > TOLERANCE else "FAIL"

    def format(self) -> str:
        published = f"{PUBLISHED[self.name]:.2f}" if self.name in PUBLISHED else ""
        measured = np.mean(self.sklearn_aucs), np.mean(self.gpuforest_aucs), self.standard_error
        cells = [self.name, f"{self.n_rows:,}", published, *(f"{x:.3f}" for x in measured)]
        return report.markdown_row([*cells, self.verdict])


def main(argv: list[str] | None = None) -> int:
    parser = make_parser()
    options = parser.parse_args(argv)
    files = {name: x for name, x in list_files(options.data).items() if name.startswith(PREFIX)}
    if not files:
        parser.error(f"{options.data} holds no file named {PREFIX}*.parquet.")
    content = {"machine": describe_machine(), "options": vars(options), "results": []}
    print(report.markdown_header(COLUMNS), flush=True)
    for name, path in files.items():
        data = read_file(path)
        aucs = (
            [measure_auc(library, data, seed, options) for seed in range(options.seeds)]
            for library in ("sklearn", "gpuforest")
        )
        comparison = Comparison(name.removeprefix(PREFIX), len(data[1]), *aucs)
        print(comparison.format(), flush=True)
        content["results"].append(asdict(comparison) | {"verdict": comparison.verdict})
        report.write_json(options.json, content)
    return int(any(result["verdict"] == "FAIL" for result in content["results"]))


def measure_auc(library: str, data: Data, seed: int, options: argparse.Namespace) -> float:
    X, y = data
    n_threads, parameters = options.threads or count_cores(), {"random_state": seed}
    job = Job(X, y, None, "isolation", parameters, options.trees, n_threads, options.device)
    is_anomaly = y == np.bincount(y).argmin()
    return float(roc_auc_score(is_anomaly, -LIBRARIES[library].fit(job)(X)))


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.anomaly",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add_common_options(parser, "anomaly")
    add = parser.add_argument
    add("--data", type=existing_folder, required=True, help="folder of Parquet files")
    add("--seeds", type=positive_integer, default=10, help="default: 10")
    return parser


if __name__ == "__main__":
    sys.exit(main())
