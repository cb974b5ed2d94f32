"""Turn X into codes. `core/codes.py` defines them."""

from array_api_compat import array_namespace

from gpuforest.backends.array.primitives import (
    exact_float64,
    flat,
    pick,
    running_total,
    scatter,
    true_places,
)
from gpuforest.backends.workers import Workers, runs
from gpuforest.core.codes import MAX_CODES, TOP_GRADE, grade
from gpuforest.core.elementwise import Array, as_int
from gpuforest.core.records import Table

_CELLS_AT_ONCE = 2**16


def encode(X: Array, max_codes: int, workers: Workers) -> Table:
    xp = array_namespace(X[:1, :1])  # X may be a view
    n_rows, n_features = X.shape
    distinct = (xp.unique_values(exact_float64(X[:, feature])) for feature in range(n_features))
    is_wide = min(n_rows, max_codes) > MAX_CODES and any(
        int(xp.count_nonzero(~xp.isnan(values))) > MAX_CODES for values in distinct
    )
    codes = xp.empty((n_rows, n_features), dtype=xp.uint32 if is_wide else xp.uint16)

    def encode_block(features: slice) -> tuple[Array, Array, Array]:
        columns = flat(exact_float64(X[:, features]).T) + 0.0  # -0.0 becomes 0.0
        block, lowest, highest = _encode_columns(xp.reshape(columns, (-1, n_rows)), max_codes)
        codes[:, features] = xp.astype(block, codes.dtype).T
        return as_int(xp.max(block, axis=1)), lowest, highest

    blocks = workers.map(encode_block, runs(n_features, _CELLS_AT_ONCE // n_rows))
    n_codes, lowest = (xp.concat([block[i] for block in blocks]) for i in (0, 1))
    highest = lowest if n_rows <= max_codes else xp.concat([block[2] for block in blocks])
    return Table(codes, running_total(n_codes), lowest, highest)


def _encode_columns(columns: Array, max_codes: int) -> tuple[Array, Array, Array]:
    """The int32 codes of (n_columns, n_rows) values; the lowest and highest value under each."""
    xp, (n_columns, n_rows) = array_namespace(columns), columns.shape
    order = xp.argsort(columns, axis=1, stable=False) + xp.arange(n_columns)[:, None] * n_rows
    values = pick(columns, order)  # NaN comes last
    is_value = ~xp.isnan(values)
    opens = xp.asarray(is_value, copy=True)
    opens[:, 1:] &= values[:, 1:] != values[:, :-1]
    for column in range(n_columns if n_rows > max_codes else 0):
        if (first := true_places(opens[column, :])).shape[0] > max_codes:
            kept = _opens_code(pick(values[column, :], first), max_codes)
            scatter(opens[column, :], first[1:], kept)

    ranks = xp.cumulative_sum(xp.astype(opens, xp.int32), axis=1, dtype=xp.int32)
    codes = xp.empty(n_columns * n_rows, dtype=xp.int32)
    scatter(codes, order, ranks * xp.astype(is_value, xp.int32))  # MISSING is 0
    lowest = highest = pick(values, true_places(flat(opens)))
    if n_rows > max_codes:
        closes = is_value
        closes[:, :-1] &= opens[:, 1:] | xp.isnan(values[:, 1:])
        highest = pick(values, true_places(flat(closes)))
    return xp.reshape(codes, columns.shape), lowest, highest


def _opens_code(values: Array, max_codes: int) -> Array:
    """Which of too many distinct rising values open a code, after the first."""
    xp, previous, following = array_namespace(values), values[:-1], values[1:]
    grades = grade(following, previous, (previous == values[0]) | (following == values[-1]))
    for least in range(2, TOP_GRADE + 1):
        opens = grades >= least
        if 1 + int(xp.count_nonzero(opens)) <= max_codes:
            break
    return opens
