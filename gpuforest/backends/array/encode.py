"""Turn X into codes. `core/codes.py` defines them."""

from array_api_compat import array_namespace

from gpuforest.backends.array.primitives import exact_float64, running_total
from gpuforest.backends.workers import Workers
from gpuforest.core.codes import MAX_CODES, MISSING, TOP_GRADE, grade
from gpuforest.core.elementwise import Array
from gpuforest.core.records import Table


def encode(X: Array, max_codes: int, workers: Workers) -> Table:
    xp = array_namespace(X[:1, :1])  # X may be a view
    n_rows, n_features = X.shape

    def find_codes(feature: int) -> tuple[Array, Array]:
        return _code_ranges(exact_float64(X[:, feature]), max_codes)

    lowest, highest = zip(*workers.map(find_codes, range(n_features)), strict=True)
    n_codes = [int(values.shape[0]) for values in lowest]
    dtype = xp.uint16 if max(n_codes) <= MAX_CODES else xp.uint32
    codes = xp.empty((n_rows, n_features), dtype=dtype)

    def assign_codes(feature: int) -> None:
        column = exact_float64(X[:, feature])
        ranks = xp.searchsorted(lowest[feature], column, side="right")
        codes[:, feature] = xp.astype(xp.where(xp.isnan(column), MISSING, ranks), dtype)

    workers.map(assign_codes, range(n_features))
    return Table(codes, running_total(xp.asarray(n_codes)), xp.concat(lowest), xp.concat(highest))


def _code_ranges(column: Array, max_codes: int) -> tuple[Array, Array]:
    """The lowest and highest value under each code of a column."""
    xp = array_namespace(column)
    values = xp.sort(column[~xp.isnan(column)], stable=False) + 0.0  # -0.0 becomes 0.0
    if values.shape[0] == 0:
        return values, values
    yes = xp.ones(1, dtype=xp.bool)
    values = values[xp.concat([yes, values[1:] != values[:-1]])]
    if values.shape[0] <= max_codes:
        return values, values
    previous, following = values[:-1], values[1:]
    grades = grade(following, previous, (previous == values[0]) | (following == values[-1]))
    for least in range(2, TOP_GRADE + 1):
        opens = grades >= least
        if 1 + int(xp.count_nonzero(opens)) <= max_codes:
            break
    return values[xp.concat([yes, opens])], values[xp.concat([opens, yes])]
