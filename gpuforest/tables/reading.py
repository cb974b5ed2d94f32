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
from gpuforest.tables.sources import ArraySource, Block, FrameSource, Source, open_source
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

    numbers_of = _naming(learn, source, plain)
    if isinstance(source, FrameSource):
        block = _exact_block(source, marked)
        columns |= _columns_in_block(block, source.letters, rows) if block else {}
        matrix = _filled(source.shape, numbers_of, block)
        return plain.with_columns(columns), matrix

    special = sorted({*marked, *long_integer_features(source.grid, glances)})
    if allows_view and special and is_too_large_to_copy(source.grid):
        for feature in special:
            numbers_of(feature)
        schema = plain.with_columns(columns)
        return schema, _converting_view(source, special, schema)
    matrix = _from_array(source.grid, special, numbers_of, is_fit=True)
    return plain.with_columns(columns), matrix


def matrix_for(
    X: Any, schema: Schema, owner: str = "the model", allows_view: bool = False
) -> Array:
    """X as the float matrix that a model with this schema reads.

    Columns count by position. `columns.check_column_names` compares their names. Errors call the
    model `owner`. With `allows_view`, a large array may be converted only as it is read.
    """
    source = open_source(X)
    check_column_count(source.shape[1], schema.n_features, owner)
    if isinstance(source, ArraySource) and schema.is_plain and source.grid.dtype.kind in "biuf":
        return as_floats(source.grid, allows_view)

    def convert(feature: int) -> Array:
        return convert_column(schema, feature, source.cells(feature, is_fit=False))

    numbers_of = _naming(convert, source, schema)
    if isinstance(source, FrameSource):
        is_plain, is_boolean = schema.plain_and_boolean
        is_alike = is_plain & (source.letters != "") & ((source.letters == "b") == is_boolean)
        return as_floats(_filled(source.shape, numbers_of, source.block(is_alike)))

    holds_objects = source.grid.dtype.kind == "O"
    special = [f for f, column in schema.details.items() if holds_objects or not column.is_plain]
    if allows_view and is_too_large_to_copy(source.grid):
        return _converting_view(source, special, schema)
    return as_floats(_from_array(source.grid, special, numbers_of))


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


def _filled(shape: tuple[int, int], numbers_of: NumbersOf, block: Block | None = None) -> Array:
    """The block, and the other columns one at a time. It is float32 until a column needs more."""
    if block and block.matrix.shape == shape:
        return block.matrix
    matrix: Array = np.empty(shape, block.matrix.dtype if block else np.float32, order="F")
    is_due = np.ones(shape[1], dtype=bool)
    if block:
        matrix[:, block.features], is_due[block.features] = block.matrix, False
    for feature in np.flatnonzero(is_due).tolist():
        numbers = numbers_of(feature)
        if matrix.itemsize < 8 and float_type(numbers.dtype) != matrix.dtype:
            narrow, matrix = matrix, np.empty(shape, order="F")
            matrix[:, :feature] = narrow[:, :feature]
            if block:
                matrix[:, block.features] = block.matrix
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


def _exact_block(source: FrameSource, marked: set[int]) -> Block | None:
    """The columns of numbers that are not marked, unless float64 may have rounded an integer."""
    is_wanted = source.letters != ""
    is_wanted[list(marked)] = False
    block = source.block(is_wanted)
    if block is None or block.matrix.itemsize < 8:
        return block
    letters = source.letters[block.features]
    if not (is_integer := (letters == "i") | (letters == "u")).any():
        return block
    largest = np.fmax(np.fmax.reduce(block.matrix), -np.fmin.reduce(block.matrix))
    return None if np.any(largest[is_integer] >= LARGEST_EXACT_INTEGER) else block


def _columns_in_block(block: Block, letters: Array, rows: Array | None) -> dict[int, Column]:
    """Those that are booleans or empty."""
    features, matrix = block
    columns = dict.fromkeys(features[letters[features] == "b"].tolist(), Column(kind=BOOLEAN))
    kept = slice(None) if rows is None else rows
    for place in np.flatnonzero(np.isnan(matrix[0 if rows is None else rows[0]])).tolist():
        if np.isnan(matrix[kept, place]).all():
            columns[int(features[place])] = Column(kind=EMPTY)
    return columns
