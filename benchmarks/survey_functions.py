"""The variants, `inspection` and `plot` on the CPU, on the shapes of `benchmarks.survey`.

    python -m benchmarks.survey_functions [--only TEXT]... [--share 1] [--threads 2]

Prints each time as a multiple of the plain forest's fit on the same data, and how many times as
fast as its peer it is, where a peer is installed and ends soon. Those short of their target come
first, and then the largest multiples. `--only` picks functions, shapes or both, by parts of names.
"""

import argparse
import math
import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import matplotlib.figure
import numpy as np
import scipy.sparse
from numba.core.event import install_recorder
from sklearn.base import clone
from sklearn.inspection import permutation_importance

import gpuforest
from benchmarks import report, shapes, variant_cases
from benchmarks.machine import count_cores
from benchmarks.options import positive_integer
from benchmarks.survey import SHAPES as DENSE_SHAPES
from benchmarks.survey import Shape, timed
from benchmarks.variant_trials import with_known
from gpuforest import inspection, plot, variants

SHAPES = {
    name: shape for name, shape in DENSE_SHAPES.items() if shape.n_predicted in (None, 500_000)
}
SHAPES["sparse text"] = Shape(shapes.sparse, 5000, 2, convert=scipy.sparse.csr_matrix)
COLUMNS = "Function", "Shape", "Time", "Plain fits", "Peer", "As fast", "Target", "Peak"
FEWEST_ROWS, EXPLAINED_ROWS = 500, 32
_LEAST_SECONDS = 0.005
Call = Callable[[], Any]


class Data(NamedTuple):
    model: Any  # the plain forest, fitted
    X: Any
    y: Any
    weights: Any
    rows: Callable[[int], Any]  # the first so many of X
    fitted: dict[str, Any]  # the variants, kept from their fit for their prediction


class Peer(NamedTuple):
    name: str
    target: float  # times as fast
    prepare: Callable[[Data], Call]
    most_work: float  # rows x features x trees, beyond which it takes too long
    most_features: int = 1000


class Function(NamedTuple):
    prepare: Callable[[Data], Call]  # only the call is timed
    peer: Peer | None = None


class Row(NamedTuple):
    name: str
    shape: str
    seconds: float
    n_fits: float
    peer: Peer | None
    speed_up: float
    peak_bytes: int

    @property
    def is_short(self) -> bool:
        return self.peer is not None and self.speed_up < self.peer.target


def _on(function: Callable[..., Any], n_arguments: int, **keywords: Any) -> Callable[[Data], Call]:
    """A function of the first of the model, X and y."""
    return lambda data: partial(function, *data[:n_arguments], **keywords)


def _drawn(function: Callable[..., Any], n_arguments: int) -> Function:
    return Function(
        lambda data: lambda: function(*data[:n_arguments], ax=matplotlib.figure.Figure().subplots())
    )


def _like(data: Data, model: Any) -> Any:
    """With the plain forest's size and threads, and the shape's parameters."""
    plain = data.model.get_params()
    names = "n_estimators", "n_jobs", "device", "random_state", "max_depth"
    return with_known(model, **{name: plain[name] for name in names})


def _fit(name: str, data: Data) -> Call:
    if name.endswith(("Classifier", "Regressor")) and name.endswith("Regressor") != _is_real(data):
        raise TypeError("another task")
    model = _like(data, getattr(variants, name)())
    if name == "HoughForest":
        fit = partial(model.fit_patches, data.X, data.y, np.c_[data.y, np.arange(len(data.y)) % 9])
    else:
        fit = partial(model.fit, data.X, data.y, data.weights)

    def fit_and_keep() -> Any:
        data.fitted[name] = fit()
        return model

    return fit_and_keep


def _is_real(data: Data) -> bool:
    return bool(data.y.dtype.kind == "f")


def _predict(name: str, data: Data) -> Call:
    model = data.fitted.pop(name, None) or _fit(name, data)()
    return partial(getattr(model, "predict", None) or model.predict_proba, data.X)


def _peer_fit(make: Callable[[int, int], Any], data: Data) -> Call:
    model = _like(data, make(data.model.n_estimators, data.model.n_jobs))
    return partial(model.fit, data.X, data.y)


def _shap(n_rows: int) -> Function:
    def theirs(data: Data) -> Call:
        import shap

        explainer = shap.TreeExplainer(gpuforest.to_sklearn(data.model))
        return partial(explainer.shap_values, data.rows(n_rows), check_additivity=False)

    return Function(
        lambda data: partial(inspection.shap_values, data.model, data.rows(n_rows)),
        Peer("shap", 3, theirs, 1e8 / n_rows, 5000),
    )


def _impute(data: Data) -> Call:
    return partial(_like(data, inspection.ProximityImputer(n_iter=2)).fit_transform, data.X, data.y)


def _permute(data: Data) -> Call:
    twin = gpuforest.to_sklearn(data.model).set_params(n_jobs=None)  # threads only slow it here
    return partial(permutation_importance, twin, data.X, data.y, n_repeats=1)


_PEERS = {
    case.variant: Peer(case.peer[0], case.target, partial(_peer_fit, case.peer[1]), 1e6)
    for case in variant_cases.SPEED
    if case.peer
}
_PERMUTATIONS = Peer("scikit-learn", 10, _permute, 3e6, 60)
FUNCTIONS = {
    **{f"{x}.fit": Function(partial(_fit, x), _PEERS.get(x)) for x in variants.__all__},
    **{f"{x}.predict": Function(partial(_predict, x)) for x in variants.__all__ if "Sel" not in x},
    "fit with oob_score": Function(
        lambda data: partial(clone(data.model).set_params(oob_score=True).fit, *data[1:4])
    ),
    "describe": Function(lambda data: lambda: str(inspection.describe(data.model))),
    "shap_values, 1 row": _shap(1),
    f"shap_values, {EXPLAINED_ROWS} rows": _shap(EXPLAINED_ROWS),
    "oob_permutation_importance": Function(
        _on(inspection.oob_permutation_importance, 3), _PERMUTATIONS
    ),
    "oob_curve": Function(_on(inspection.oob_curve, 3)),
    "strength_correlation": Function(_on(inspection.strength_correlation, 3)),
    "tune_max_features": Function(_on(inspection.tune_max_features, 3)),
    "interaction_strength": Function(_on(inspection.interaction_strength, 2, max_rows=30)),
    "proximity, 100 rows": Function(_on(inspection.proximity, 2, rows=slice(100))),
    "nearest_rows": Function(_on(inspection.nearest_rows, 2)),
    "outlier_scores": Function(_on(inspection.outlier_scores, 3)),
    "ProximityImputer": Function(_impute),
    "plot.export_text": Function(_on(plot.export_text, 1)),
    "plot.export_graphviz": Function(_on(plot.export_graphviz, 1)),
    "plot.tree": _drawn(plot.tree, 1),
    "plot.decision_surface": _drawn(plot.decision_surface, 3),
    "plot.report": Function(_on(plot.report, 3)),  # which draws the other pictures
}


def make_data(shape: Shape, options: argparse.Namespace) -> Data:
    n_rows = max(int(options.share * shape.n_rows), min(shape.n_rows, FEWEST_ROWS))
    X, y, *weights = shape.generate(n_rows)
    kind = "RandomForestRegressor" if y.dtype.kind == "f" else "RandomForestClassifier"
    common = {"n_jobs": options.threads, "device": "cpu", "random_state": 0}
    # Only a forest that is there for its number of trees keeps them all.
    n_trees = (
        shape.n_trees if shape.n_trees > 100 else math.ceil(shape.n_trees * options.share**0.5)
    )
    model = getattr(gpuforest, kind)(n_trees, **common, **shape.parameters)
    data = shape.convert(X), y, weights[0] if weights else None
    return Data(model.fit(*data), *data, lambda n: shape.convert(X[:n]), {})


def warm_seconds(call: Call, clock: Callable[[], float]) -> float:
    """Timed again if it imported, compiled or loaded any code."""
    n_modules = len(sys.modules)
    with install_recorder("numba:compiler_lock") as compiling:
        seconds = timed(call, clock, _LEAST_SECONDS)[0]
    is_cold = compiling.buffer or len(sys.modules) > n_modules
    return timed(call, clock, _LEAST_SECONDS)[0] if is_cold else seconds


def peak_bytes(call: Call) -> int:
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def measure(shape: str, names: list[str], options: argparse.Namespace) -> list[Row]:
    """A function that refuses the data, as C4.5 does a sparse table, has no row."""
    clock = time.process_time if options.cpu_time else time.perf_counter
    data, rows = make_data(SHAPES[shape], options), []
    fit_seconds = warm_seconds(partial(clone(data.model).fit, *data[1:4]), clock)
    n_rows, n_features = data.X.shape
    for name in names:
        prepare, peer = FUNCTIONS[name]
        try:
            seconds = warm_seconds(call := prepare(data), clock)
        except (TypeError, ValueError):
            continue
        work, speed_up = n_rows * n_features * data.model.n_estimators, np.nan
        if peer and work <= peer.most_work and n_features <= peer.most_features:
            with suppress(ImportError, TypeError, ValueError):
                speed_up = warm_seconds(peer.prepare(data), clock) / seconds
        peak = peak_bytes(call) if options.memory else 0
        peer = None if np.isnan(speed_up) else peer
        rows.append(Row(name, shape, seconds, seconds / fit_seconds, peer, speed_up, peak))
    return rows


def line(row: Row) -> str:
    cells = [row.name, row.shape, f"{1000 * row.seconds:,.1f} ms", f"{row.n_fits:,.1f}", "", "", ""]
    if row.peer:
        cells[-3:] = row.peer.name, f"{row.speed_up:,.1f}", "short" * row.is_short
    return report.markdown_row([*cells, f"{row.peak_bytes / 1e6:,.0f} MB" * bool(row.peak_bytes)])


def chosen(names: Any, texts: list[str]) -> list[str]:
    """Those that hold one of the texts, or all if none does."""
    return [name for name in names if any(text in name for text in texts)] or list(names)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("--only", action="append", default=[], help="the functions or shapes whose names hold this")
    add("--share", type=float, default=0.05, help="of each shape's rows; default: %(default)s")
    add("--threads", type=positive_integer, default=count_cores())
    add("--cpu-time", action="store_true", help="for a busy machine")
    add("--memory", action="store_true", help="run each once more, for its peak of bytes")
    options = parser.parse_args(argv)
    warnings.simplefilter("ignore")  # about few trees, and of the peers

    names = chosen(FUNCTIONS, options.only)
    rows = [row for x in chosen(SHAPES, options.only) for row in measure(x, names, options)]
    print(report.markdown_header(COLUMNS))
    print(*map(line, sorted(rows, key=lambda row: (not row.is_short, -row.n_fits))), sep="\n")
    return int(any(row.is_short for row in rows))


if __name__ == "__main__":
    raise SystemExit(main())
