"""The variants, `inspection` and `plot` on the CPU, on the shapes of `benchmarks.survey`.

    python -m benchmarks.survey_functions [--only TEXT]... [--share 1] [--memory] [--threads 2]

Prints each time as a multiple of the plain forest's fit on the same data, and how many times as
fast as its peer it is, where a peer is installed and ends soon. Those slower than their peer come
first, and then the largest multiples. `--only` picks functions, shapes or both, by parts of names.
"""

import argparse
import math
import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from matplotlib.figure import Figure
from numba.core.event import install_recorder
from sklearn.base import clone
from sklearn.inspection import permutation_importance

import gpuforest
from benchmarks import report, shapes, survey, variant_cases
from benchmarks.machine import count_cores
from benchmarks.options import positive_integer
from benchmarks.variant_trials import plain_forest, with_known
from gpuforest import inspection, plot, variants

SHAPES = {name: shape for name, shape in survey.SHAPES.items() if "predicted" not in name}
SHAPES["sparse text"] = survey.Shape(shapes.sparse, 5000, 2, convert=scipy.sparse.csr_matrix)
COLUMNS = "Function", "Shape", "Time", "Plain fits", "Peer", "As fast", "Peak"
_FEWEST_ROWS, _LEAST_SECONDS = 200, 0.002
Call = Callable[[], Any]


class Data(NamedTuple):
    model: Any  # the plain forest, fitted
    X: Any
    y: Any
    weights: Any
    first_rows: Callable[[int], Any]
    variants: dict[str, Any]  # kept from their fit for their prediction


class Peer(NamedTuple):
    name: str
    prepare: Callable[[Data], Call]
    most_work: float  # rows x features x trees, beyond which it takes too long
    most_features: int = 1000


class Function(NamedTuple):
    prepare: Callable[[Data], Call]  # only the call is timed
    peer: Peer | None = None


class Row(NamedTuple):
    function: str
    shape: str
    seconds: float
    n_fits: float
    peer: str
    speed_up: float  # infinite without a peer
    peak_bytes: int

    def __str__(self) -> str:
        times = f"{1000 * self.seconds:,.2f} ms", f"{self.n_fits:,.2f}"
        peer = self.peer, f"{self.speed_up:,.1f}" if self.peer else ""
        peak = f"{self.peak_bytes / 1e6:,.0f} MB" if self.peak_bytes else ""
        return report.markdown_row([self.function, self.shape, *times, *peer, peak])


def _on(function: Any, n_arguments: int, peer: Peer | None = None, **keywords: Any) -> Function:
    """A function of the first of the model, X and y."""
    return Function(lambda data: partial(function, *data[:n_arguments], **keywords), peer)


def _drawn(function: Any, n_arguments: int) -> Function:
    return _on(lambda *arguments: function(*arguments, ax=Figure().subplots()), n_arguments)


def _like(data: Data, model: Any) -> Any:
    names = "n_estimators", "max_depth", "n_jobs", "device", "random_state"
    shared = {name: getattr(data.model, name) for name in names}
    return with_known(model, **{name: x for name, x in shared.items() if x is not None})


def _fit(name: str, data: Data) -> Call:
    model = data.variants[name] = _like(data, getattr(variants, name)())
    if name == "HoughForest":
        offsets = np.random.default_rng(0).normal(size=(len(data.y), 2))
        return partial(model.fit_patches, data.X, data.y % 2, offsets)
    return partial(model.fit, data.X, data.y, data.weights)


def _predict(name: str, data: Data) -> Call:
    model = data.variants.pop(name) if name in data.variants else _fit(name, data)()
    method = next(x for x in ("predict", "predict_proba", "transform") if hasattr(model, x))
    return partial(getattr(model, method), data.X)


def _fit_peer(make: Callable[[int, int], Any], data: Data) -> Call:
    return partial(_like(data, make(data.model.n_estimators, data.model.n_jobs)).fit, *data[1:3])


def _shap(n_rows: int) -> Function:
    def theirs(data: Data) -> Call:
        import shap

        explainer = shap.TreeExplainer(gpuforest.to_sklearn(data.model))
        return partial(explainer.shap_values, data.first_rows(n_rows), check_additivity=False)

    def ours(data: Data) -> Call:
        inspection.shap_values(data.model, data.first_rows(1))  # prepares the trees, as shap does
        return partial(inspection.shap_values, data.model, data.first_rows(n_rows))

    return Function(ours, Peer("shap", theirs, 1e8 / n_rows, 5000))


def _permute(data: Data) -> Call:
    twin = gpuforest.to_sklearn(data.model).set_params(n_jobs=None)  # threads only slow it here
    return partial(permutation_importance, twin, data.X, data.y, n_repeats=1)


def _impute(data: Data) -> Call:
    return partial(_like(data, inspection.ProximityImputer(n_iter=2)).fit_transform, *data[1:3])


def _score(data: Data) -> Call:
    return partial(clone(data.model).set_params(oob_score=True).fit, *data[1:4])


_PEERS = {
    case.variant: Peer(case.peer[0], partial(_fit_peer, case.peer[1]), 2e5)
    for case in variant_cases.SPEED
    if case.peer
}
FUNCTIONS = {
    **{f"{x}.fit": Function(partial(_fit, x), _PEERS.get(x)) for x in variants.__all__},
    **{f"{x}.predict": Function(partial(_predict, x)) for x in variants.__all__},
    "fit with oob_score": Function(_score),
    "describe": _on(lambda model: str(inspection.describe(model)), 1),
    "shap_values of 1": _shap(1),
    "shap_values of 32": _shap(32),
    "oob_permutation_importance": _on(
        inspection.oob_permutation_importance, 3, Peer("scikit-learn", _permute, 2e6, 60)
    ),
    "oob_curve": _on(inspection.oob_curve, 3),
    "strength_correlation": _on(inspection.strength_correlation, 3),
    "tune_max_features": _on(inspection.tune_max_features, 3),
    "interaction_strength": _on(inspection.interaction_strength, 2, max_rows=20),
    "proximity of 100": _on(inspection.proximity, 2, rows=slice(100)),
    "nearest_rows": _on(inspection.nearest_rows, 2),
    "outlier_scores": _on(inspection.outlier_scores, 3),
    "ProximityImputer": Function(_impute),
    "plot.export_text": _on(plot.export_text, 1),
    "plot.export_graphviz": _on(plot.export_graphviz, 1),
    "plot.tree": _drawn(plot.tree, 1),
    "plot.decision_surface": _drawn(plot.decision_surface, 3),
    "plot.report": _on(plot.report, 3),  # which draws the other pictures
}


def make_data(shape: survey.Shape, options: argparse.Namespace) -> Data:
    """With fewer trees too, unless their number is what the shape is about."""
    n_rows = max(int(options.share * shape.n_rows), min(shape.n_rows, _FEWEST_ROWS))
    n_trees = math.ceil(shape.n_trees * (1 if shape.n_trees > 100 else options.share**0.5))
    X, y, *weights = shape.generate(n_rows)
    model = plain_forest(y, n_trees, options).set_params(**shape.parameters)
    data = shape.convert(X), y, weights[0] if weights else None
    return Data(model.fit(*data), *data, lambda n: shape.convert(X[:n]), {})


def warm_seconds(call: Call, options: argparse.Namespace) -> float:
    """Timed again if it imported, compiled or loaded any code."""
    clock, n_modules = (
        time.process_time if options.cpu_time else time.perf_counter,
        len(sys.modules),
    )
    with install_recorder("numba:compiler_lock") as compiling:
        seconds = survey.timed(call, clock, _LEAST_SECONDS)[0]
    is_cold = compiling.buffer or len(sys.modules) > n_modules
    return survey.timed(call, clock, _LEAST_SECONDS)[0] if is_cold else seconds


def peak_bytes(call: Call) -> int:
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def measure(shape: str, names: list[str], options: argparse.Namespace) -> Iterator[Row]:
    data = make_data(SHAPES[shape], options)
    fit_seconds = warm_seconds(partial(clone(data.model).fit, *data[1:4]), options)
    (n_rows, n_features), is_real = data.X.shape, data.y.dtype.kind == "f"
    for name in names:
        if name.endswith((".fit", ".predict")) and ("Regressor" in name) != is_real:
            continue
        prepare, peer = FUNCTIONS[name]
        try:
            seconds = warm_seconds(call := prepare(data), options)
        except (TypeError, ValueError) as error:
            print(f"Left out: {name}, {shape}. {error}", file=sys.stderr)
            continue
        work, beside = n_rows * n_features * data.model.n_estimators, ("", math.inf)
        if peer and work <= peer.most_work and n_features <= peer.most_features:
            with suppress(ImportError, TypeError, ValueError, AttributeError):  # absent, or refuses
                beside = peer.name, warm_seconds(peer.prepare(data), options) / seconds
        peak = peak_bytes(call) if options.memory else 0
        yield Row(name, shape, seconds, seconds / fit_seconds, *beside, peak)


def chosen(names: Iterable[str], texts: list[str]) -> list[str]:
    """Those that hold one of the texts, or all if none does."""
    return [name for name in names if any(text in name for text in texts)] or list(names)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("--only", action="append", default=[], help="the functions or shapes whose names hold this")
    add("--share", type=float, default=0.03, help="of each shape's rows; default: %(default)s")
    add("--threads", type=positive_integer, default=count_cores())
    add("--cpu-time", action="store_true", help="for a busy machine")
    add("--memory", action="store_true", help="run each once more, for its peak of bytes")
    options = parser.parse_args(argv, argparse.Namespace(device="cpu"))
    for text in options.only:
        if not any(text in name for name in [*FUNCTIONS, *SHAPES]):
            parser.error(f"No function or shape has {text!r} in its name.")
    warnings.simplefilter("ignore")  # about few trees, and of the peers

    names = chosen(FUNCTIONS, options.only)
    rows = [row for x in chosen(SHAPES, options.only) for row in measure(x, names, options)]
    print(report.markdown_header(COLUMNS))
    print(*sorted(rows, key=lambda row: (min(row.speed_up, 1), -row.n_fits)), sep="\n")
    return int(any(row.speed_up < 1 for row in rows))


if __name__ == "__main__":
    raise SystemExit(main())
