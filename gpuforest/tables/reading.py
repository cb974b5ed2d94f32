"""A whole table to the engine's matrix: in a fit, which learns the schema, and by that schema."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from gpuforest.core.elementwise import Array
from gpuforest.core.view import MatrixView
from gpuforest.tables.arrays import beside, device_of, is_on_gpu
from gpuforest.tables.cells import CellsError, cells_of_array
from gpuforest.tables.columns import marked_features
from gpuforest.tables.conversion import convert_column, learn_column
from gpuforest.tables.matrix import (
    as_floats,
    column_of_numbers,
    float_type,
    has_long_integers,
    is_too_large_to_copy,
    long_integer_features,
)
from gpuforest.tables.precision import LARGEST_EXACT_INTEGER
from gpuforest.tables.schema import BOOLEAN, EMPTY, Column, Schema
from gpuforest.tables.sources import ArraySource, FrameSource, Source, open_source
from gpuforest.tables.sparse import as_canonical_csr

NumbersOf = Callable[[int], Array]  # from a feature to the numbers of its column


def learn_table(
    source: Source,
    names: Iterable[str] | None = None,
    categorical_features: Any = "from_dtype",
    rows: Array | None = None,
    allows_view: bool = False,
    glances: bool = False,
) -> tuple[Schema, Array]:
    """The schema that these rows show, and the numbers of all rows.

    An array of numbers comes back as it is, and so may still need `as_floats`. With `glances`,
    only some of its rows are searched for long integers.
    """
    plain = Schema.of_numbers(source.shape[1], names)
    marked = marked_features(categorical_features, source.shape[1], plain.names or source.names)
    columns: dict[int, Column] = {}
    orders_all = categorical_features is None

    def learn(feature: int) -> Array:
        cells = source.cells(feature, is_fit=True)
        columns[feature], numbers = learn_column(cells, rows, feature in marked, orders_all)
        return numbers

    if isinstance(source, ArraySource):
        special = sorted({*marked, *long_integer_features(source.grid, glances)})
        if allows_view and special and is_too_large_to_copy(source.grid):
            for feature in special:
                _naming(learn, source, plain)(feature)
            schema = plain.with_columns(columns)
            return schema, _converting_view(source, special, schema)
        matrix = _from_array(source.grid, special, _naming(learn, source, plain), is_fit=True)
    elif not marked and (block := source.block()) and not _may_have_rounded(*block):
        matrix, columns = block[0], _columns_in_block(*block, rows)
    else:
        matrix = _filled(source.shape, _naming(learn, source, plain))
    return plain.with_columns(columns), matrix


def matrix_for(
    X: Any, schema: Schema, owner: str = "the model", allows_view: bool = False
) -> Array:
    """X as the float matrix that a model with this schema reads.

    Columns count by position. `columns.check_column_names` compares their names.
    """
    source = open_source(X)
    check_column_count(source.shape[1], schema.n_features, owner)
    if isinstance(source, ArraySource):
        if schema.is_plain and source.grid.dtype.kind in "biuf":
            return as_floats(source.grid, allows_view)
    elif schema.is_plain and (block := source.block()) and _has_kinds(block[1], schema):
        return as_floats(block[0])

    def convert(feature: int) -> Array:
        return convert_column(schema, feature, source.cells(feature, is_fit=False))

    if isinstance(source, FrameSource):
        return _filled(source.shape, _naming(convert, source, schema))
    special = [feature for feature, column in schema.special.items() if not column.is_plain]
    if source.grid.dtype.kind == "O":
        special = list(schema.special)
    if allows_view and is_too_large_to_copy(source.grid):
        return _converting_view(source, special, schema)
    return as_floats(_from_array(source.grid, special, _naming(convert, source, schema)))


def check_column_count(n_given: int, n_expected: int, owner: str) -> None:
    if n_given != n_expected:
        raise ValueError(
            f"X has {n_given} features, but {owner} is expecting {n_expected} features as input."
        )


def _naming(numbers_of: NumbersOf, source: Source, schema: Schema) -> NumbersOf:
    def named(feature: int) -> Array:
        try:
            return numbers_of(feature)
        except CellsError as error:
            label = f"Column {source.names[feature]!r}" if source.names else schema.label(feature)
            raise CellsError(f"{label} {error}.") from error.__cause__

    return named


def _converting_view(source: ArraySource, special: list[int], schema: Schema) -> MatrixView:
    """Like `_from_array`, converting the `special` features whenever they are read."""

    def convert(feature: int, values: Array) -> Array:
        numbers_of = partial(convert_column, schema, cells=cells_of_array(values))
        return _naming(numbers_of, source, schema)(feature)

    grid, conversions = source.grid, {feature: partial(convert, feature) for feature in special}
    dtypes = {grid.dtype, *(convert(feature, grid[:1, feature]).dtype for feature in special)}
    return MatrixView(grid, np.result_type(*map(float_type, dtypes)), None, conversions)


def _filled(shape: tuple[int, int], numbers_of: NumbersOf) -> Array:
    """float32 until a column needs more. One column's numbers are held at a time."""
    matrix: Array = np.empty(shape, dtype=np.float32, order="F")
    for feature in range(shape[1]):
        numbers = numbers_of(feature)
        if matrix.itemsize < 8 and float_type(numbers.dtype) != matrix.dtype:
            narrow, matrix = matrix, np.empty(shape, order="F")
            matrix[:, :feature] = narrow[:, :feature]
            del narrow
        matrix[:, feature] = numbers
    return matrix


def _from_array(
    grid: Array, special: list[int], numbers_of: NumbersOf, is_fit: bool = False
) -> Array:
    """The array's own numbers, but for the `special` features. It is left as it was."""
    if grid.dtype.kind in "biuf" and not special:
        return grid
    if sparse.issparse(grid):
        others = np.setdiff1d(np.arange(grid.shape[1]), special)
        parts = [sparse.csc_array(numbers_of(feature)[:, None]) for feature in special]
        joined = sparse.hstack([as_floats(grid[:, others]).tocsc(), *parts], format="csc")
        return as_canonical_csr(joined[:, np.argsort(np.r_[others, special])])
    if is_on_gpu(grid) or grid.dtype.kind == "f":
        with device_of(grid):
            matrix = grid.astype(float_type(grid.dtype))
            for feature in special:
                numbers = numbers_of(feature)
                matrix = matrix.astype(np.promote_types(matrix.dtype, numbers.dtype), copy=False)
                matrix[:, feature] = beside(np.ascontiguousarray(numbers), grid)
        return matrix
    chosen, may_be_long = set(special), is_fit and grid.dtype.kind == "O"

    def column(feature: int) -> Array:
        if feature not in chosen:
            numbers = column_of_numbers(grid[:, feature], feature)
            if not (may_be_long and has_long_integers(grid[:, feature], numbers)):
                return numbers
        return numbers_of(feature)

    return _filled(grid.shape, column)


def _may_have_rounded(matrix: Array, letters: Array) -> bool:
    is_integer = (letters == "i") | (letters == "u")
    if matrix.itemsize < 8 or not is_integer.any():
        return False
    largest = np.fmax(np.fmax.reduce(matrix), -np.fmin.reduce(matrix))
    return bool(np.any(largest[is_integer] >= LARGEST_EXACT_INTEGER))


def _columns_in_block(matrix: Array, letters: Array, rows: Array | None) -> dict[int, Column]:
    """Those that are not numbers."""
    columns = dict.fromkeys(np.flatnonzero(letters == "b").tolist(), Column(kind=BOOLEAN))
    kept = slice(None) if rows is None else rows
    for feature in np.flatnonzero(np.isnan(matrix[0 if rows is None else rows[0]])).tolist():
        if np.isnan(matrix[kept, feature]).all():
            columns[feature] = Column(kind=EMPTY)
    return columns


def _has_kinds(letters: Array, schema: Schema) -> bool:
    booleans = [feature for feature, column in schema.special.items() if column.kind == BOOLEAN]
    return bool(np.flatnonzero(letters == "b").tolist() == booleans)
