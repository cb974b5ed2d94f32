"""The inputs with one value per row, on the host: real targets and sample weights."""

import sys
import warnings
from numbers import Real
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_series, is_polars_series
from sklearn.exceptions import DataConversionWarning

from gpuforest.core.elementwise import Array
from gpuforest.tables.arrays import as_host_array
from gpuforest.tables.cells import Cells, CellsError, cells_of_objects, decoded
from gpuforest.tables.series import cells_of_arrow, cells_of_pandas, cells_of_polars
from gpuforest.tables.sources import ArrowSource, PolarsSource, open_frame


def as_target_vector(y: Any, n_rows: int) -> Array:
    """y as (n_rows,), in its own type."""
    y = _as_target_array(y)
    if y.ndim == 2 and y.shape[1] == 1:
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected. Please change the shape "
            "of y to (n_samples,), for example using ravel().",
            DataConversionWarning,
            stacklevel=2,
        )
        y = y[:, 0]
    _check_vector(y, "y", n_rows)
    return y


def as_target_columns(y: Any, n_rows: int, warns_of_one: bool) -> list[Array]:
    """The columns of a y that may have several, each as (n_rows,) in y's type."""
    y = _as_target_array(y)
    is_table = y.ndim == 2 and y.shape[1] > (1 if warns_of_one else 0)
    return [as_target_vector(column, n_rows) for column in (y.T if is_table else [y])]


def read_targets(y: Any, n_rows: int) -> Array:
    """The finite float64 targets of a regression."""
    return _finite_floats(as_target_vector(y, n_rows), "y")


def read_target_columns(y: Any, n_rows: int, warns_of_one: bool) -> Array:
    """Like `read_targets`, but (n_rows, n_outputs) for a y of several columns."""
    columns = [_finite_floats(x, "y") for x in as_target_columns(y, n_rows, warns_of_one)]
    return columns[0] if len(columns) == 1 else np.stack(columns, axis=1)


def read_weights(sample_weight: Any, n_rows: int) -> Array | None:
    """Float64 weights, none negative and some positive, with a finite total."""
    if sample_weight is None:
        return None
    weights = as_weight_values(sample_weight)
    if weights.ndim == 0:
        weights = np.broadcast_to(weights, n_rows)
    _check_vector(weights, "sample_weight", n_rows)
    weights = _finite_floats(weights, "sample_weight")
    if weights.min() < 0:
        row = int(np.argmax(weights < 0))
        raise ValueError(f"sample_weight must not be negative, but row {row} is {weights[row]}.")
    with np.errstate(over="ignore"):
        total = weights.sum()
    if total == 0:
        raise ValueError("sample_weight is zero for every row, which leaves nothing to fit.")
    if not np.isfinite(total):
        raise ValueError("sample_weight adds up to more than float64 can hold. Scale it down.")
    return weights


def as_values(data: Any, name: str) -> Array:
    """An array, a series or a frame on the host, with NaN or None for a missing value."""
    if isinstance(data, np.ndarray | list):
        return as_host_array(data, name)
    pa = sys.modules.get("pyarrow")
    try:
        if is_polars_series(data):
            return _values_of(cells_of_polars(data))
        if _is_pandas_text(data):
            return _values_of(cells_of_pandas(data))
        if pa and isinstance(data, pa.Array | pa.ChunkedArray):
            return _values_of(cells_of_arrow(pa.chunked_array(data)))
        if isinstance(frame := open_frame(data), PolarsSource | ArrowSource) and frame.names:
            cells = (frame.cells(column, is_fit=True) for column in range(frame.shape[1]))
            return np.stack(list(map(_values_of, cells)), axis=1)
    except CellsError as error:
        raise ValueError(f"{name} {error}.") from error
    return as_host_array(data, name)


def as_weight_values(sample_weight: Any) -> Array:
    """`as_values`, where a frame of one column counts as that column."""
    weights = as_values(sample_weight, "sample_weight")
    is_column = weights.shape[1:] == (1,) and open_frame(sample_weight) is not None
    return weights[:, 0] if is_column else weights


def unboxed(values: Array) -> Array:
    """An array of Python's numbers in a numeric type; any other array as it is."""
    if values.dtype.kind != "O" or not all(isinstance(x, Real | np.bool_) for x in values.flat):
        return values
    return np.array(values.tolist())


def comparable(values: Array) -> Array:
    """Targets in a type that scikit-learn's metrics take: no numbers or dates as objects."""
    if values.dtype.kind != "O" or not values.size or isinstance(values.flat[0], str | bytes):
        return values
    try:
        return _values_of(decoded(cells_of_objects(values.ravel().tolist()))).reshape(values.shape)
    except CellsError:
        return values  # the metric says what is wrong with them


def check_finite(values: Array, name: str) -> None:
    is_finite = np.isfinite(values)
    if not is_finite.all():
        row = int(np.argmin(is_finite))
        found = "NaN" if np.isnan(values[row]) else "infinity"
        raise ValueError(f"Input {name} contains {found} in row {row}. Drop or correct that row.")


def _is_pandas_text(data: Any) -> bool:
    """NumPy would get a new Python string for every row of it."""
    if not is_pandas_series(data):
        return False
    levels = getattr(data.dtype, "categories", data)
    return isinstance(levels.dtype, sys.modules["pandas"].StringDtype)


def _values_of(cells: Cells) -> Array:
    if cells.distinct is None:
        return cells.values if cells.missing is None else _with_gaps(cells.values, cells.missing)
    distinct = unboxed(np.fromiter(cells.distinct or [None], dtype=object))
    return _with_gaps(distinct[cells.values], cells.values < 0)


def _with_gaps(values: Array, is_missing: Array) -> Array:
    gap = np.array("NaT", values.dtype) if values.dtype.kind in "mM" else np.nan
    return np.where(is_missing, gap, values) if is_missing.any() else values


def _as_target_array(given: Any) -> Array:
    if given is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = as_values(given, "y")
    if y.dtype.kind == "O" and hasattr(given, "columns"):
        return unboxed(y)  # pandas boxes nullable columns, and booleans beside numbers
    return _as_text_if_mixed(y) if isinstance(given, list | tuple) and y.dtype.kind == "O" else y


def _as_text_if_mixed(y: Array) -> Array:
    """Text beside integers is all text, as in scikit-learn, unless that would merge 1 and "1"."""
    if {type(value) for value in y.flat} != {str, int}:
        return y
    text = y.astype(str)
    return text if len(np.unique(text)) == len(set(y.flat)) else y


def _finite_floats(values: Array, name: str) -> Array:
    if values.dtype.kind in "mMV":
        raise ValueError(f"{name} has the type {values.dtype}. Convert it to numbers.")
    try:
        values = values.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}.") from error
    check_finite(values, name)
    return values


def _check_vector(values: Array, name: str, n_rows: int) -> None:
    if values.ndim != 1:
        raise ValueError(
            f"{name} should be a 1d array with one value per row, got the shape {values.shape}."
        )
    if len(values) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows but {name} has "
            f"{len(values)}."
        )
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported. {name} has the type {values.dtype}.")
