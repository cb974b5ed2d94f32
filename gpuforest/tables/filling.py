"""Write the engine's numbers into the missing cells of a copy of a user's table.

The copy is of the same library and types, and its other cells are the user's own, not converted.
"""

import datetime as dt
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe
from scipy.sparse import issparse

from gpuforest.core.elementwise import Array
from gpuforest.tables import schema as kinds
from gpuforest.tables.arrays import beside, on_host
from gpuforest.tables.cells import Cells
from gpuforest.tables.levels import as_levels
from gpuforest.tables.schema import Column, Schema
from gpuforest.tables.sources import ArraySource, Source

Fills = Iterable[tuple[int, Array, Array]]  # a feature, some rows, and a number for each


def fill_table(X: Any, source: Source, schema: Schema, fills: Fills) -> Any:
    """`source` is X, opened. A cell that has a value keeps it, as does a level that is new."""
    values = _values_of_missing(source, schema, fills)
    if is_pandas_dataframe(X):
        frame = X.copy()
        for feature, rows, new in values:
            frame.isetitem(feature, _fill_pandas(X.iloc[:, feature], rows, new))
        return frame
    if isinstance(source, ArraySource):
        return _fill_array(source.grid, values)
    frame = source.frame
    if is_polars_dataframe(frame):
        return frame.with_columns(_fill_polars(frame.to_series(f), *fill) for f, *fill in values)
    for feature, rows, new in values:
        column = _fill_arrow(frame.column(feature), rows, new)
        frame = frame.set_column(feature, frame.field(feature).with_type(column.type), column)
    return frame


def _values_of_missing(source: Source, schema: Schema, fills: Fills) -> Iterator[Any]:
    for feature, rows, numbers in fills:
        column, is_due = schema.columns[feature], ~np.isnan(numbers)
        if column.kind in kinds.LEVEL_KINDS:
            is_due &= source.cells(feature, is_fit=False).is_missing()[rows]
        if is_due.any():
            yield feature, rows[is_due], _values(column, numbers[is_due])


def _values(column: Column, numbers: Array) -> Array:
    """What the numbers stand for, in a NumPy type. Dates with a time zone are in UTC."""
    if column.kind in kinds.LEVEL_KINDS:
        is_float = all(isinstance(level, float) for level in column.levels)
        return np.array(column.levels, dtype=float if is_float else object)[numbers.astype(int)]
    if column.kind == kinds.BOOLEAN:
        return numbers != 0
    if column.kind == kinds.NUMBER:
        if not column.origin:
            return numbers
        return np.array([column.origin + round(x) for x in numbers.tolist()], dtype=object)
    ticks = column.origin * 10**6 + np.rint(numbers * 1e6).astype(np.int64)
    if column.kind == kinds.TIME:
        return np.array([moment.time() for moment in ticks.astype("M8[us]").tolist()])
    return ticks.astype("m8[us]" if column.kind == kinds.DURATION else "M8[us]")


def _whole(values: Array) -> Array:
    """Python's integers. The limits are the last floats that 64 bits hold."""
    if values.dtype.kind != "f":
        return values
    top = 2.0**63 - 1024 if values.max() <= 2.0**63 else 2.0**64 - 2048
    return np.array([*map(int, np.rint(np.minimum(values, top)).tolist())], dtype=object)


def _fill_array(grid: Array, values: Iterable[Any]) -> Array:
    copy: Array = grid.tocsc(copy=True) if issparse(grid) else np.array(on_host(grid))
    for feature, rows, new in values:
        if issparse(copy):
            start, stop = copy.indptr[feature : feature + 2]
            copy.data[start + np.searchsorted(copy.indices[start:stop], rows)] = new
            continue
        if copy.dtype.kind != "O" and any(isinstance(x, str | dt.time) for x in new[:1]):
            copy = copy.astype(object)  # a column without values was only NaN to NumPy
        copy[rows, feature] = new
    return copy.tocsr() if issparse(copy) else beside(copy, grid)


def _fill_pandas(column: Any, rows: Array, new: Array) -> Any:
    pd, dtype = sys.modules["pandas"], column.dtype
    if isinstance(dtype, pd.ArrowDtype):
        array = pd.arrays.ArrowExtensionArray(
            _fill_arrow(column.array.__arrow_array__(), rows, new)
        )
    elif isinstance(dtype, pd.CategoricalDtype):
        array = _fill_categorical(column.array, rows, new)
    elif isinstance(dtype, pd.SparseDtype):
        array = _fill_pandas(column.sparse.to_dense(), rows, new).astype(dtype).array
    else:
        filler = pd.Series(_whole(new) if dtype.kind in "iu" else new)
        example = next(iter(column.dropna().head(1)), None)
        if dtype.kind == "f" and example is None and not isinstance(new[0], int | float):
            dtype = np.dtype(object)  # a column without values has whatever type pandas chose
        if zone := getattr(dtype, "tz", None) or getattr(example, "tzinfo", None):
            filler = filler.dt.tz_localize("UTC").dt.tz_convert(zone)
        filler = filler.dt.date if type(example) is dt.date else filler
        array = column.astype(dtype).array.copy()
        array[rows] = filler.astype(dtype).array
    return pd.Series(array, index=column.index, dtype=object if dtype == "object" else None)


def _fill_categorical(array: Any, rows: Array, new: Array) -> Any:
    """Levels that its categories lack are added at the end."""
    declared = Cells(kinds.CATEGORY, array.codes, distinct=array.categories.tolist())
    code_of = {level: code for code, level in enumerate(as_levels(declared).distinct or ())}
    if lacking := [level for level in dict.fromkeys(new.tolist()) if level not in code_of]:
        code_of |= {level: code for code, level in enumerate(lacking, len(array.categories))}
        array = array.add_categories(lacking)
    codes = array.codes.copy()
    codes[rows] = [*map(code_of.get, new.tolist())]
    return type(array).from_codes(codes, dtype=array.dtype)


def _fill_polars(column: Any, rows: Array, new: Array) -> Any:
    pl, dtype = sys.modules["polars"], column.dtype
    filler = pl.Series(_listed(_whole(new) if dtype.is_integer() else new), strict=False)
    if isinstance(dtype, pl.Enum):
        dtype = pl.Enum(list(dict.fromkeys([*dtype.categories, *new.tolist()])))
        column = column.cast(pl.String)
    elif isinstance(dtype, pl.Null) or (dtype.is_float() and not filler.dtype.is_numeric()):
        dtype = filler.dtype
        column = pl.Series(column.name, [None] * len(column), dtype)
    joined = pl.concat([column.cast(dtype), filler.cast(dtype).alias(column.name)])
    return joined.gather(_places(len(column), rows))


def _fill_arrow(column: Any, rows: Array, new: Array) -> Any:
    pa, dtype = sys.modules["pyarrow"], column.type
    if pa.types.is_string_view(dtype):  # which Arrow cannot `take` from
        return _fill_arrow(column.cast(pa.large_string()), rows, new).cast(dtype)
    plain = dtype.value_type if pa.types.is_dictionary(dtype) else dtype
    new = _whole(new) if pa.types.is_integer(plain) else new
    filler = pa.array(_listed(new), type=plain if pa.types.is_integer(plain) else None)
    is_number = pa.types.is_integer(filler.type) or pa.types.is_floating(filler.type)
    if pa.types.is_null(plain) or (pa.types.is_floating(plain) and not is_number):
        dtype = plain = filler.type
        column = pa.chunked_array([pa.nulls(len(column), dtype)])
    filler = filler.cast(plain, safe=False)
    filler = filler if plain == dtype else filler.dictionary_encode().cast(dtype)
    return pa.chunked_array([*column.chunks, filler]).take(_places(len(column), rows))


def _listed(values: Array) -> Any:
    """The libraries find the type of a list's objects, but not of an array's."""
    return values.tolist() if values.dtype == object else values


def _places(n_rows: int, rows: Array) -> Array:
    """Within a column that has the values of `rows` appended."""
    places = np.arange(n_rows)
    places[rows] = n_rows + np.arange(len(rows))
    return places
