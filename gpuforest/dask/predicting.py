"""Lazy predictions, partition by partition."""

import hashlib
import pickle
from copy import copy
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import dask
import dask.array
import numpy as np
from dask.delayed import Delayed
from dask.system import CPU_COUNT
from distributed import Client
from scipy.sparse import issparse
from sklearn.base import is_classifier, is_outlier_detector
from sklearn.utils.validation import check_is_fitted

from gpuforest.backends.workers import runs
from gpuforest.core.elementwise import Array
from gpuforest.dask.cluster import Constant, client_or_default, shared
from gpuforest.dask.fitting import check_estimator
from gpuforest.dask.partitions import (
    check_collection,
    header_of,
    in_host_memory,
    is_frame,
    whole_rows,
)
from gpuforest.engine.devices import parse_device
from gpuforest.tables.arrays import on_host
from gpuforest.tables.columns import check_column_names
from gpuforest.tables.reading import check_column_count
from gpuforest.tables.sources import ArraySource, open_source

_CELLS_AT_ONCE = 2**24  # of a table in memory
# These are as long as the training data, or may be a function that does not pickle.
_ONLY_OF_THE_FIT = "_stages", "oob_prediction_", "oob_decision_function_", "oob_score"


def predict(model: Any, X: Any, client: Client | None = None) -> Any:
    """`model.predict`, lazily.

    A Dask DataFrame gives a Series, or for several columns a DataFrame, with the index of X. All
    else gives a Dask array. The model goes to each worker once, as it is at this call.
    """
    return _lazily("predict", model, X, client)


def predict_proba(model: Any, X: Any, client: Client | None = None) -> Any:
    """`model.predict_proba`, as `predict` does it. A DataFrame has a column for each class."""
    return _lazily("predict_proba", model, X, client)


def score_samples(model: Any, X: Any, client: Client | None = None) -> Any:
    """An isolation forest's `score_samples`, as `predict` does it."""
    return _lazily("score_samples", model, X, client)


def decision_function(model: Any, X: Any, client: Client | None = None) -> Any:
    """An isolation forest's `decision_function`, as `predict` does it."""
    return _lazily("decision_function", model, X, client)


class _Output(NamedTuple):
    """What a method returns for each row."""

    method: str
    dtype: Any
    columns: Any = None  # their names, or None for one value

    def empty(self) -> Array:
        return np.empty((0,) if self.columns is None else (0, len(self.columns)), self.dtype)


def _lazily(method: str, model: Any, X: Any, client: Client | None) -> Any:
    check_estimator(model, method)
    check_is_fitted(model)
    if not hasattr(model, method):
        raise TypeError(f"{type(model).__name__} has no {method}.")
    client = client_or_default(client)
    over = _over_memory
    if dask.is_dask_collection(X):
        check_collection(X)
        over = _over_frame if is_frame(X) else _over_array
        check_column_names(model, header_of(X))
        if not np.isnan(X.shape[1]):
            check_column_count(X.shape[1], model.n_features_in_, type(model).__name__)
    else:
        check_column_names(model, X)
    lazy = over(client, X, _sent(client, model), _output_of(method, model))
    if method != "predict_proba" or model.n_outputs_ == 1:
        return lazy
    bounds = pairwise(accumulate(model.n_classes_, initial=0))
    if not is_frame(lazy):
        return [lazy[:, first:stop] for first, stop in bounds]
    return [
        lazy.iloc[:, first:stop].rename(columns=dict(enumerate(classes, first)))
        for (first, stop), classes in zip(bounds, model.classes_, strict=True)
    ]


def _output_of(method: str, model: Any) -> _Output:
    """The shares of several outputs come side by side."""
    n_outputs = getattr(model, "n_outputs_", 1)
    if method == "predict_proba":
        columns = model.classes_ if n_outputs == 1 else range(sum(model.n_classes_))
        return _Output(method, np.float64, columns)
    dtype: Any = np.int64 if method == "predict" and is_outlier_detector(model) else np.float64
    if is_classifier(model):
        dtype = np.result_type(*(model.classes_ if n_outputs > 1 else [model.classes_]))
    return _Output(method, dtype, range(n_outputs) if n_outputs > 1 else None)


def _sent(client: Client | None, model: Any) -> Delayed:
    """Under a name that follows its content, so that predictions with one model share it."""
    brief = copy(model)
    for name in _ONLY_OF_THE_FIT:
        vars(brief).pop(name, None)
    # A worker predicts a partition on each of its threads, and on no GPU but its own.
    brief.n_jobs, brief.device = max(1, model.n_jobs or 1), parse_device(model.device)[0]
    pickled = pickle.dumps(brief, protocol=5)
    name = hashlib.sha256(pickled).hexdigest()[:32]
    held = _held(client, pickled, f"gpuforest-pickle-{name}")
    return dask.delayed(pickle.loads)(held, dask_key_name=f"gpuforest-model-{name}")


def _held(client: Client | None, value: Any, key: str | None = None) -> Delayed:
    """On the cluster if there is one, so that no `compute` has to send it again."""
    if client is None:
        return dask.delayed(Constant(value))(dask_key_name=key)
    return dask.delayed(shared(client, value, key=key))


def _over_frame(client: Client | None, X: Any, model: Delayed, output: _Output) -> Any:
    meta = _labelled(output.empty(), header_of(X).index, output)
    task = partial(_predict_frame, output=output)
    return X.map_partitions(task, model, meta=meta, enforce_metadata=False)


def _over_array(client: Client | None, X: Any, model: Delayed, output: _Output) -> Any:
    X, meta = whole_rows(X), output.empty()
    return dask.array.map_blocks(
        partial(_predict, output=output),
        X,
        model,
        chunks=(X.chunks[0], *((n,) for n in meta.shape[1:])),
        drop_axis=[1] if meta.ndim == 1 else [],
        meta=meta,
    )


def _over_memory(client: Client | None, X: Any, model: Delayed, output: _Output) -> Any:
    source = open_source(X)
    if isinstance(source, ArraySource):
        X = on_host(source.grid)
    n_rows, meta = source.shape[0], output.empty()
    n_cells = X.size if issparse(X) else n_rows * source.shape[1]
    n_threads = CPU_COUNT if client is None else sum(client.nthreads().values())
    parts = []
    for rows in runs(n_rows, _CELLS_AT_ONCE * n_rows // max(1, n_cells), n_threads):
        part = _held(client, X.iloc[rows] if hasattr(X, "iloc") else X[rows])
        predicted = dask.delayed(partial(_predict, output=output))(part, model)
        shape = rows.stop - rows.start, *meta.shape[1:]
        parts.append(dask.array.from_delayed(predicted, shape, meta=meta))
    return dask.array.concatenate(parts)


def _predict(part: Any, model: Any, output: _Output) -> Array:
    if not part.shape[0]:
        return output.empty()
    found = getattr(model, output.method)(part)
    return np.hstack(list(map(on_host, found))) if isinstance(found, list) else on_host(found)


def _predict_frame(part: Any, model: Any, output: _Output) -> Any:
    part = in_host_memory(part)
    return _labelled(_predict(part, model, output), part.index, output)


def _labelled(values: Array, index: Any, output: _Output) -> Any:
    import pandas as pd

    dtype = object if values.dtype.kind in "OSU" else values.dtype  # also where there is no row
    if output.columns is None:
        return pd.Series(values, index, dtype, name="prediction")
    return pd.DataFrame(values, index, output.columns, dtype)
