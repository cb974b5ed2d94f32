"""SciPy's sparse matrices, of any format, as the canonical CSR that the engine reads."""

from typing import Any

import sklearn
from scipy import sparse


def as_canonical_csr(X: Any) -> Any:
    """Rows of rising, distinct columns. The result may share X's arrays, but never changes them."""
    if X.format in ("csr", "csc"):
        X = _checked_twin(X)
    matrix = sparse.csr_array(X)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def as_configured(matrix: Any) -> Any:
    """A CSR result as the kind, array or matrix, that scikit-learn is set to return."""
    wants_array = sklearn.get_config()["sparse_interface"] == "sparray"
    return sparse.csr_array(matrix) if wants_array else sparse.csr_matrix(matrix)


def _checked_twin(X: Any) -> Any:
    """SciPy lets a matrix hold indices that point outside it, and compiled code would follow."""
    try:
        twin = type(X)((X.data, X.indices, X.indptr), shape=X.shape)
        twin.check_format(full_check=True)
    except ValueError as error:
        raise ValueError(f"X is not a valid {X.format.upper()} matrix: {error}.") from error
    return twin
