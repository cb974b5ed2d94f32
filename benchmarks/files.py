"""Data files, read into the float32 matrix that every library accepts."""

from pathlib import Path

import numpy as np
import scipy.sparse

from benchmarks.workloads import Data

SUFFIXES = (".parquet", ".npz")
MOST_NUMBERED_CLASSES = 20  # an integer target with more values than this is a quantity


def list_files(folder: Path | None) -> dict[str, Path]:
    """The data files in a folder, by name."""
    paths = sorted(folder.iterdir()) if folder else []
    return {path.stem: path for path in paths if path.suffix in SUFFIXES}


def read_file(path: Path, keeps_sparse: bool = False) -> Data:
    """Reads a Parquet table whose last column is the target, or a sparse .npz with a `target`.

    Text columns are ordinal-coded, and missing cells become NaN. The target comes back as
    integers from 0 for classes, and as floats for regression.
    """
    import pandas as pd

    if path.suffix == ".npz":
        X = scipy.sparse.csr_matrix(scipy.sparse.load_npz(path), dtype=np.float32)
        X = X if keeps_sparse else X.toarray()
        with np.load(path) as arrays:
            target = pd.Series(arrays["target"])
    else:
        table = pd.read_parquet(path)
        target = table.pop(table.columns[-1])
        X = np.empty(table.shape, dtype=np.float32)
        for feature, (_, column) in enumerate(table.items()):
            if pd.api.types.is_numeric_dtype(column):
                X[:, feature] = column.to_numpy(np.float32, na_value=np.nan)
            else:
                codes = column.astype("category").cat.codes.to_numpy()
                X[:, feature] = np.where(codes < 0, np.nan, codes)

    is_quantity = pd.api.types.is_float_dtype(target) or (
        pd.api.types.is_integer_dtype(target) and target.nunique() > MOST_NUMBERED_CLASSES
    )
    if is_quantity:
        return X, target.to_numpy(np.float64)
    return X, pd.factorize(target, sort=True)[0].astype(np.int64)
