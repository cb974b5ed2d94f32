"""How long a table takes to become numbers, beside scikit-learn's way to the same matrix.

python -m benchmarks.tables [--rows 1000000]
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import OrdinalEncoder
from sklearn.utils.validation import validate_data

from benchmarks.options import positive_integer
from gpuforest import DecisionTreeRegressor
from gpuforest.tables.columns import column_names
from gpuforest.tables.reading import learn_table
from gpuforest.tables.sources import open_source


def mixed_frame(n_rows: int) -> pd.DataFrame:
    """15 columns of floats, and 3 each of gapped integers, booleans, text, categories and dates."""
    rng = np.random.default_rng(0)
    columns: dict[str, Any] = {f"real{i}": rng.normal(size=n_rows) for i in range(15)}
    for i, n_levels in enumerate((5, 100, 5000)):
        codes = rng.integers(n_levels, size=n_rows)
        levels = pd.Categorical.from_codes(codes, [f"level {code}" for code in range(n_levels)])
        columns[f"count{i}"] = pd.arrays.IntegerArray(codes, codes == 0)
        columns[f"flag{i}"] = codes % 2 == 0
        columns[f"text{i}"] = pd.Series(levels).astype("str")
        columns[f"category{i}"] = levels
        columns[f"date{i}"] = (20_000 + codes).astype("M8[D]").astype("M8[us]")
    return pd.DataFrame(columns)


def in_each_library(frame: pd.DataFrame) -> Iterator[tuple[str, Any]]:
    yield "pandas", frame
    yield "Polars", pl.from_pandas(frame)
    yield "Arrow", pa.Table.from_pandas(frame)


def seconds(call: Callable[[], object]) -> float:
    """Process time: the least of some calls, which together take about half a second."""
    times: list[float] = []
    while sum(times) < 0.5 and len(times) < 200:
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def learn(X: Any) -> object:
    return learn_table(open_source(X), column_names(X))


def report(case: str, ours: Callable[[], object], theirs: float) -> None:
    taken = seconds(ours)
    print(f"{case:<36}{taken * 1e3:>12.2f}{theirs * 1e3:>16.2f}{theirs / taken:>9.1f}x", flush=True)


def compare(
    name: str, frame: pd.DataFrame, fit: Callable[..., Any], read: Callable[..., Any]
) -> None:
    """`fit` and `read` are the peer's, which gets the pandas frame."""
    of_all, of_one = seconds(partial(fit, frame)), seconds(partial(read, frame[:1]))
    model = DecisionTreeRegressor(max_depth=1).fit(frame[:1000], np.arange(len(frame[:1000])))
    for library, X in in_each_library(frame):
        report(f"{name}, {library}", partial(learn, X), of_all)
        report(f"{name}, {library}, one row", partial(model._checked, X[:1]), of_one)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=positive_integer, default=1_000_000)
    n_rows = parser.parse_args().rows
    print(f"{'table':<36}{'gpuforest ms':>12}{'scikit-learn ms':>16}{'ratio':>10}")

    frame = mixed_frame(n_rows)
    worded = [name for name in frame if name.startswith(("text", "category"))]
    numeric = [name for name in frame if name.startswith(("real", "count", "flag"))]
    # The peer has no step for dates, so it is spared them.
    encoder = make_column_transformer((OrdinalEncoder(), worded), (_Numbers(), numeric))
    compare("mixed", frame, encoder.fit_transform, encoder.transform)

    rng = np.random.default_rng(0)
    for name, shape in ("long", (n_rows, 30)), ("wide", (max(1, n_rows // 500), 5000)):
        frame = pd.DataFrame(rng.normal(size=shape)).add_prefix("x")
        peer = _Numbers()
        compare(name, frame, peer.fit_transform, peer.transform)


class _Numbers(BaseEstimator):
    """The check that scikit-learn's forests make of their input."""

    def fit(self, X: Any, y: Any = None) -> Any:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        return validate_data(self, X, dtype=np.float32, ensure_all_finite=False)

    def transform(self, X: Any) -> Any:
        return validate_data(self, X, dtype=np.float32, ensure_all_finite=False, reset=False)


if __name__ == "__main__":
    main()
