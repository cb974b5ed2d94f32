"""The quantile regression forest (Meinshausen, 2006)."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any, ClassVar

import numpy as np

from gpuforest.backends.protocol import Backend
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.engine import quantiles as engine
from gpuforest.engine.devices import readable_by
from gpuforest.engine.neighbours import drawn_cells
from gpuforest.engine.predict import find_leaves
from gpuforest.estimators.base import explaining_memory
from gpuforest.estimators.forest import ForestRegressor
from gpuforest.estimators.parameters import NONE, Parameter, documented, numbers
from gpuforest.estimators.supervised import Job
from gpuforest.estimators.training import kept
from gpuforest.estimators.tree import DecisionTreeRegressor, SingleTree
from gpuforest.tables.arrays import as_host_array, beside, on_host
from gpuforest.tables.matrix import view_rows


class _Sample:
    # Declared outside the dataclass, which would take it for a parameter.
    _sample: engine.Sample


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class RandomForestQuantileRegressor(_Sample, ForestRegressor):
    """A random forest that predicts any quantile of y, and intervals of a stated coverage.

    It grows the trees of `RandomForestRegressor`, and keeps each training row's target and leaves.
    The fitted attributes are that class's; `oob_prediction_` and `oob_score_` are of the mean.
    """

    _tree_class: ClassVar[type[SingleTree]] = DecisionTreeRegressor
    _own_parameters: ClassVar[dict[str, Parameter]] = ForestRegressor._own_parameters | {
        "monotonic_cst": Parameter(
            NONE, "A constraint on the leaves' means would not hold for their quantiles."
        )
    }

    def predict(self, X: Any, quantiles: Any = 0.5) -> Array:
        """The median of y for each row, as (n_rows,) or (n_rows, n_outputs) float64.

        `quantiles` is another level from 0 to 1; or a list of levels, which adds a last axis; or
        "mean" for the prediction of `RandomForestRegressor`. Each quantile is a training target.
        """
        if isinstance(quantiles, str) and quantiles == "mean":
            return super().predict(X)
        levels = _read_levels(quantiles)
        found = self._predict(X, partial(self._quantiles, levels=levels.ravel()))
        return found if levels.ndim else found[..., 0]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Bounds between which this share of new targets lie: (n_rows, [n_outputs,] 2) float64.

        They are the central quantiles, moved out or in by one margin, so that they cover that
        share of the training rows out of bag. The first call for a coverage finds its margin.
        """
        if not numbers("(0, 1)").accepts(coverage):
            raise ValueError(f"coverage must be between 0 and 1, such as 0.9. Got {coverage!r}.")
        forest, share = self._forest, float(coverage)
        if any(stage.draws.n_draws is None for stage in self._stages):
            raise ValueError(
                "predict_interval calibrates on out-of-bag rows, and so needs bootstrap=True. "
                "predict(X, quantiles=[0.05, 0.95]) gives bounds without calibration."
            )
        is_drawn = cache(self._drawn_cells)

        def intervals(backend: Backend, leaves: Array, target: int) -> Array:
            def calibrate() -> float:
                given = self._sample, is_drawn(), target, share
                return engine.calibrated_margin(backend, forest, *given)

            y = self._sample.y[:, target]
            extremes = forest.cached(("extremes", target), lambda: np.array([y.min(), y.max()]))
            margin = forest.cached(("margin", target, share), calibrate)
            bounds = self._quantiles(backend, leaves, target, engine.interval_levels(share))
            return engine.widened(bounds, margin, extremes)

        return self._predict(X, intervals)

    def _predict(self, X: Any, of_target: Any) -> Array:
        def step(backend: Backend, forest: Forest, matrix: Array) -> Array:
            leaves = on_host(find_leaves(backend, forest, matrix))
            found = [of_target(backend, leaves, target) for target in range(forest.n_targets)]
            return found[0] if len(found) == 1 else np.stack(found, axis=1)

        matrix = self._checked(X)
        return beside(self._walk_matrix(step, self._forest, matrix), matrix)

    def _quantiles(self, backend: Backend, leaves: Array, target: int, levels: Array) -> Array:
        forest = self._forest
        with backend.scratch(leaves_arrays=True):
            derive = partial(engine.distribution, backend, forest, self._sample, target)
            known = forest.cached(("distribution", backend.device_name, target), derive)
            return engine.quantiles(backend, known, leaves, levels)

    def _drawn_cells(self) -> Array:
        draws = self._stages[0].draws
        n_rows = draws.n_rows if draws.rows is None else int(draws.rows[-1]) + 1
        return kept(drawn_cells(self.estimators_samples_, n_rows), draws.rows)

    def _own_attributes(self, job: Job) -> dict[str, Any]:
        training, forest = job.training, job.forest
        with explaining_memory(job.backend, job.matrix, "fitting"):
            X = view_rows(readable_by(job.backend, job.matrix), training.rows)
            leaves = on_host(find_leaves(job.backend, forest, X))
            narrow = np.min_scalar_type(-int(np.diff(forest.leaf_start).max()))
            y = np.array(kept(training.y, training.rows), dtype=np.float64).reshape(len(leaves), -1)
            weights = None if training.weights is None else training.weights.astype(np.float64)
            sample = engine.Sample(leaves.astype(narrow, copy=False), y, weights)
        return super()._own_attributes(job) | {"_sample": sample}


def _read_levels(quantiles: Any) -> Array:
    levels = as_host_array(quantiles, "quantiles")
    is_usable = levels.dtype.kind in "iuf" and levels.ndim <= 1 and levels.size
    if not (is_usable and np.all((levels >= 0) & (levels <= 1))):
        raise ValueError(
            "quantiles must be a number from 0 to 1, a list of such numbers, or 'mean'. "
            f"Got {quantiles!r}."
        )
    return levels.astype(np.float64)
