"""Fit and predict on a Dask cluster, with the very results of one machine."""

try:
    import dask.array  # noqa: F401
    import distributed  # noqa: F401
except ImportError as error:
    raise ImportError(
        "gpuforest.dask needs Dask and its distributed scheduler: install gpuforest with the "
        "extra [dask]."
    ) from error

from gpuforest.dask.fitting import fit
from gpuforest.dask.predicting import decision_function, predict, predict_proba, score_samples

__all__ = ["decision_function", "fit", "predict", "predict_proba", "score_samples"]
