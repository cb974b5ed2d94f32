"""A column of pandas, Polars or Arrow as `Cells`.

narwhals reads the types that they have in common. A category's codes, of which it has no view, and
arrays that NumPy can take as they are, come from each library in its own way.
"""

import sys
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

import narwhals as nw
import numpy as np

from gpuforest.tables.cells import (
    Cells,
    CellsError,
    cells_of_array,
    cells_of_objects,
    decoded,
    unsupported,
)
from gpuforest.tables.precision import LARGEST_EXACT_INTEGER
from gpuforest.tables.schema import CATEGORY, NUMBER, ORDERED, TIME, ZONED

_FLOAT64_DIGITS = 15


def cells_of_pandas(column: Any, is_brief: bool = False) -> Cells:
    """With `is_brief`, the rows are few and only their values matter, not the order of levels."""
    pd, dtype = sys.modules["pandas"], column.dtype
    if isinstance(dtype, np.dtype):
        return cells_of_array(column.values)
    array = column.array
    if isinstance(dtype, pd.CategoricalDtype):
        if is_brief:
            # Not through `asarray`, which makes floats of integer levels if a value is missing.
            is_present = array.codes >= 0
            used = dtype.categories.take(array.codes[is_present]).tolist()
            return Cells(CATEGORY, np.where(is_present, is_present.cumsum() - 1, -1), distinct=used)
        kind = ORDERED if dtype.ordered else CATEGORY
        return Cells(kind, array.codes, distinct=dtype.categories.tolist())
    if isinstance(dtype, pd.StringDtype):
        if is_brief:
            return cells_of_objects(array.tolist(), CATEGORY)
        places, distinct = array.factorize()
        return Cells(CATEGORY, places, distinct=distinct.to_numpy().tolist())
    if isinstance(dtype, pd.ArrowDtype):
        return cells_of_arrow(array.__arrow_array__(), is_brief)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return Cells(ZONED, array.tz_convert(None).to_numpy())  # in UTC
    if isinstance(dtype, pd.PeriodDtype):
        return cells_of_array(array.to_timestamp().to_numpy())
    if isinstance(array, pd.arrays.FloatingArray):
        return Cells(NUMBER, array.to_numpy(dtype.numpy_dtype, na_value=np.nan))
    if isinstance(array, pd.arrays.IntegerArray | pd.arrays.BooleanArray):
        cells = cells_of_array(array.to_numpy(dtype.numpy_dtype, na_value=0))
        return cells._replace(missing=array.isna())
    return cells_of_array(np.asarray(array))


def cells_of_polars(column: Any, is_brief: bool = False) -> Cells:
    pl, dtype = sys.modules["polars"], column.dtype
    if dtype.is_float():
        return Cells(NUMBER, column.to_numpy())
    if isinstance(dtype, pl.String | pl.Categorical | pl.Enum):
        if is_brief:
            return cells_of_objects(column.to_list(), CATEGORY)
        kind = ORDERED if isinstance(dtype, pl.Enum) else CATEGORY
        if kind == CATEGORY:
            column = column.cast(pl.Enum(column.unique().drop_nulls().cast(pl.String)))
        places = column.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
        return Cells(kind, places, distinct=column.dtype.categories.to_list())
    if isinstance(dtype, pl.Null | pl.Object | pl.Binary):
        return cells_of_objects(column.to_list())
    if isinstance(dtype, pl.Time):
        return Cells(TIME, column.cast(pl.Duration("ns")).to_numpy())
    return _cells_of_common(nw.from_native(column, series_only=True), dtype)


def cells_of_arrow(column: Any, is_brief: bool = False) -> Cells:
    """From a chunked array."""
    pa = sys.modules["pyarrow"]
    types, dtype = pa.types, column.type
    is_whole = types.is_integer(dtype) or types.is_boolean(dtype)
    if types.is_floating(dtype) or types.is_date(dtype) or (is_whole and not column.null_count):
        return cells_of_array(column.to_numpy())
    if types.is_dictionary(dtype) or dtype in _arrow_text_types(pa):
        if is_brief:
            return cells_of_objects(column.to_pylist(), CATEGORY)
        return _cells_of_dictionary(column.dictionary_encode())
    if types.is_null(dtype) or types.is_fixed_size_binary(dtype):
        return cells_of_objects(column.to_pylist())
    if types.is_time(dtype):
        ticks = column.cast(pa.time64("ns")).cast(pa.int64())
        return Cells(TIME, ticks.cast(pa.duration("ns")).to_numpy())
    if types.is_decimal(dtype):
        return _cells_of_decimals(nw.from_native(column, series_only=True), dtype.precision)
    return _cells_of_common(nw.from_native(column, series_only=True), dtype)


def _cells_of_common(series: Any, native_dtype: object) -> Cells:
    dtype = series.dtype
    if dtype.is_temporal():
        cells = cells_of_array(series.to_numpy())
        return cells._replace(kind=ZONED) if getattr(dtype, "time_zone", None) else cells
    if isinstance(dtype, nw.Decimal | nw.Int128 | nw.UInt128):
        return _cells_of_decimals(series, getattr(native_dtype, "precision", None) or 38)
    if not (dtype.is_integer() or isinstance(dtype, nw.Boolean)):
        raise unsupported(native_dtype)
    if not series.null_count():
        return cells_of_array(series.to_numpy())
    # `to_numpy` would make floats of them, and round the large ones.
    filled = series.fill_null(0 if dtype.is_integer() else False)
    return cells_of_array(filled.to_numpy())._replace(missing=series.is_null().to_numpy())


def _cells_of_decimals(series: Any, n_digits: int) -> Cells:
    # Through text, because the libraries' own casts round differently from each other.
    floats = series.cast(nw.String).cast(nw.Float64)
    values = floats.to_numpy()
    if n_digits > _FLOAT64_DIGITS and (
        np.any(np.abs(values) >= LARGEST_EXACT_INTEGER)
        or floats.n_unique() < series.cast(nw.String).n_unique()
    ):
        return decoded(cells_of_objects(series.to_list()))
    return Cells(NUMBER, values)


def _cells_of_dictionary(column: Any) -> Cells:
    joined = column.unify_dictionaries().combine_chunks()
    places = joined.indices.cast("int64").fill_null(-1).to_numpy()
    distinct = joined.dictionary.to_pylist()
    if not column.type.ordered:
        return Cells(CATEGORY, places, distinct=distinct)
    if all(chunk.dictionary.equals(joined.dictionary) for chunk in column.chunks):
        return Cells(ORDERED, places, distinct=distinct)
    ordered = _merged_order(distinct, [chunk.dictionary.to_pylist() for chunk in column.chunks])
    place_of = {level: place for place, level in enumerate(ordered)}
    moves = np.array([*map(place_of.get, distinct), -1])
    return Cells(ORDERED, moves[places], distinct=ordered)


def _merged_order(levels: list[Any], orders: list[list[Any]]) -> list[Any]:
    """Arrow joins the chunks' levels as it meets them, which need not keep their order."""
    sorter = TopologicalSorter(dict.fromkeys(levels, ()))
    for order in orders:
        for lower, higher in pairwise(order):
            sorter.add(higher, lower)
    try:
        return list(sorter.static_order())
    except CycleError as error:
        raise CellsError("has chunks that order its levels differently") from error


def _arrow_text_types(pa: Any) -> tuple[Any, ...]:
    texts = pa.string(), pa.large_string(), pa.string_view()
    return *texts, pa.binary(), pa.large_binary(), pa.binary_view()
