"""The forests' columns of Table 2 in Breiman, "Random Forests", 2001: test error in percent.

    python -m benchmarks.breiman --data DIR
    python -m benchmarks.breiman twonorm sonar --data DIR --repeats 10

Forests of 100 trees choose from one feature, or from int(log2 p + 1); "selection" is the one with
the lower out-of-bag error, and "one tree" the error of its single trees. A cell passes within 2.5
points of the published one, or 1.5 for a generator. If one does not, scikit-learn gets the same
splits, and the cell passes if that misses too and is level. The exit code is 1 if a set fails.

The published figures are second-hand. Those marked * come from other people's transcriptions of
the table; the others, the generators and the splits of the large sets were recalled, not read.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import ensemble

import gpuforest
from benchmarks import report
from benchmarks.files import list_files, read_file
from benchmarks.machine import describe_machine
from benchmarks.options import add_common_options, existing_folder, positive_integer
from benchmarks.workloads import Data

CELLS = ("selection", "one feature", "one tree")
PUBLISHED = {
    "glass": ("20.6*", "21.2*", "36.9"),
    "breast_cancer_wisconsin": ("2.9*", "2.7*", "6.3*"),
    "pima": ("24.2*", "24.3*", "33.1"),
    "sonar": ("15.9*", "18.0*", "31.7*"),
    "ionosphere": ("7.1*", "7.5*", "12.7*"),
    "german_credit": ("24.4*", "26.2*", "33.3*"),
    "votes": ("4.1", "4.6", "7.4"),
    "letter": ("3.5", "4.7", "19.8"),
    "satellite": ("8.6", "10.5", "17.2"),
    "waveform": ("17.2", "17.3", "34.0"),
    "twonorm": ("3.9", "3.9", "24.7"),
    "threenorm": ("17.5", "17.5", "38.4"),
    "ringnorm": ("4.9", "4.9", "25.7"),
}
TRAINING_ROWS = {"letter": 15_000, "satellite": 4_435}  # the first ones; the others are the test
TOLERANCE, GENERATOR_TOLERANCE, PEER_TOLERANCE = 2.5, 1.5, 0.5
N_SINGLE_TREES = 5
COLUMNS = ("data", "repeats", *(x for cell in CELLS for x in (cell, "published")), "verdict")
_A = 2 / np.sqrt(20)


def twonorm(n_rows: int, rng: np.random.Generator) -> Data:
    y = rng.integers(2, size=n_rows)
    return rng.normal(_A * (1 - 2 * y[:, None]), 1, (n_rows, 20)), y


def threenorm(n_rows: int, rng: np.random.Generator) -> Data:
    y, signs = rng.integers(2, size=n_rows), rng.choice([-1, 1], (n_rows, 1))
    return rng.normal(_A * np.where(y[:, None], np.tile([1, -1], 10), signs)), y


def ringnorm(n_rows: int, rng: np.random.Generator) -> Data:
    y = rng.integers(2, size=n_rows)
    return rng.normal(_A / 2 * y[:, None], 2 - y[:, None], (n_rows, 20)), y


def waveform(n_rows: int, rng: np.random.Generator) -> Data:
    y, mix = rng.integers(3, size=n_rows), rng.random((n_rows, 1))
    peaks = np.array([(11, 15), (11, 7), (15, 7)])[y]
    waves = np.maximum(6 - np.abs(np.arange(1, 22) - peaks[:, :, None]), 0)
    return rng.normal(mix * waves[:, 0] + (1 - mix) * waves[:, 1]), y


GENERATORS = {make.__name__: make for make in (waveform, twonorm, threenorm, ringnorm)}


def splits(name: str, files: dict[str, Path], n_repeats: int | None) -> Iterator[tuple[Data, Data]]:
    """Training and test rows."""
    data = None if name in GENERATORS else read_file(files[name])
    usual = 50 if data is None else 3 if name in TRAINING_ROWS else 100
    for seed in range(n_repeats or usual):
        rng = np.random.default_rng(seed)
        X, y = data or GENERATORS[name](3_300, rng)
        n_training = 300 if data is None else TRAINING_ROWS.get(name, round(0.9 * len(y)))
        order = np.arange(len(y)) if name in TRAINING_ROWS else rng.permutation(len(y))
        training, test = np.split(order, [n_training])
        yield (X[training], y[training]), (X[test], y[test])


def measure(make: Callable[..., Any], parts: Iterator[tuple[Data, Data]]) -> np.ndarray:
    """(n_repeats, 3) errors, in the order of CELLS."""
    errors = []
    for seed, ((X, y), (X_test, y_test)) in enumerate(parts):
        forests = [
            make(max_features=n, oob_score=True, random_state=seed).fit(X, y)
            for n in (1, int(np.log2(X.shape[1]) + 1))
        ]
        chosen = max(forests, key=lambda forest: forest.oob_score_)
        trees = [chosen.estimators_[i] for i in range(min(N_SINGLE_TREES, chosen.n_estimators))]
        singles = [chosen.classes_[tree.predict_proba(X_test).argmax(axis=1)] for tree in trees]
        predictions = chosen.predict(X_test), forests[0].predict(X_test), np.array(singles)
        errors.append([100 * np.mean(predicted != y_test) for predicted in predictions])
    return np.array(errors)


def compare(name: str, files: dict[str, Path], options: argparse.Namespace) -> list[str]:
    def ours(**parameters: Any) -> Any:
        parameters |= {"device": options.device, "n_jobs": options.threads}
        return gpuforest.RandomForestClassifier(options.trees, voting="hard", **parameters)

    def theirs(**parameters: Any) -> Any:
        return ensemble.RandomForestClassifier(options.trees, **parameters)

    published = np.array([float(cell.rstrip("*")) for cell in PUBLISHED[name]])
    tolerance = GENERATOR_TOLERANCE if name in GENERATORS else TOLERANCE
    errors = measure(ours, splits(name, files, options.repeats))
    cells, verdict = [f"{mean:.1f}" for mean in errors.mean(axis=0)], "as published"
    if (misses := np.abs(errors.mean(axis=0) - published) > tolerance).any():
        peer = measure(theirs, splits(name, files, options.repeats))
        gaps = errors - peer
        noise = 2 * gaps.std(axis=0) / np.sqrt(max(1, len(gaps) - 1))
        is_level = gaps.mean(axis=0) <= np.maximum(PEER_TOLERANCE, noise)
        misses_too = np.abs(peer.mean(axis=0) - published) > tolerance
        verdict = "as scikit-learn" if np.all((is_level & misses_too)[misses]) else "FAIL"
        for cell in np.flatnonzero(misses):
            cells[cell] += f" (scikit-learn {peer[:, cell].mean():.1f})"
    pairs = zip(cells, (cell.replace("*", "\\*") for cell in PUBLISHED[name]), strict=True)
    return [name, str(len(errors)), *(text for pair in pairs for text in pair), verdict]


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.breiman",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", help="default: the generators, and the table's sets in --data")
    add_common_options(parser, "breiman")
    add("--data", type=existing_folder, help="folder of Parquet files, the target last")
    add("--repeats", type=positive_integer, help="default: the paper's, and 3 for a fixed split")
    options = parser.parse_args(argv)
    files = list_files(options.data)
    available = [name for name in PUBLISHED if name in files or name in GENERATORS]
    if unknown := set(options.names) - set(available):
        parser.error(f"{min(unknown)!r} is not one of {', '.join(available)}.")
    content = {"machine": describe_machine(), "options": vars(options), "results": []}
    print(report.markdown_header(COLUMNS), flush=True)
    for name in options.names or available:
        content["results"].append(compare(name, files, options))
        print(report.markdown_row(content["results"][-1]), flush=True)
        report.write_json(options.json, content)
    return int(any(line[-1] == "FAIL" for line in content["results"]))


if __name__ == "__main__":
    sys.exit(main())
