"""The base of forests whose splits compare a weighted sum of features."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from gpuforest.backends.array.proposals import Splitter
from gpuforest.backends.protocol import Backend
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest, Scaling
from gpuforest.core.sparse import is_scipy_sparse
from gpuforest.engine.computed import grow_computed
from gpuforest.engine.grow import Plan
from gpuforest.estimators.forest import AveragingForest
from gpuforest.estimators.parameters import ParameterError
from gpuforest.estimators.training import Training
from gpuforest.tables.schema import Schema
from gpuforest.variants.scaling import standardising

# A sparse table may fill this many cells, or this many times those that it stores.
_MOST_FILLED_CELLS, _MOST_GROWTH = 2**25, 8


@dataclass(frozen=True)
class WeighedPlan(Plan):
    weights: Array | None = field(default=None, kw_only=True)  # `Training.weights`


@dataclass(eq=False, repr=False, kw_only=True)
class SummingForest(AveragingForest):
    """A forest that has `Forest.combinations`, if it `_combines`."""

    @property
    def _combines(self) -> bool:
        return True

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self._combines and getattr(self, "monotonic_cst", None) is not None:
            raise ParameterError(
                f"monotonic_cst needs splits on one feature each, but this {type(self).__name__} "
                "splits on weighted sums of several. Pass monotonic_cst=None."
            )

    def _check_filling(self, X: Array, n_read: int) -> None:
        """For trees that compute every cell of this many features, whether X stores it or not."""
        n_cells = X.shape[0] * n_read
        if is_scipy_sparse(X) and n_cells > max(_MOST_FILLED_CELLS, _MOST_GROWTH * X.nnz):
            raise ValueError(
                f"X is sparse, but each tree of this {type(self).__name__} would fill in "
                f"{X.shape[0]:,} rows of {n_read:,} features, which is {n_cells / 2**27:,.1f} GiB. "
                "Reduce the features first, as TruncatedSVD does, or use an oblique or a random "
                "forest. To accept the cost, pass X.toarray()."
            )


@dataclass(eq=False, repr=False, kw_only=True)
class CombiningForest(SummingForest):
    """List it before `ForestClassifier` or `ForestRegressor`, and supply `_splitter`."""

    @abstractmethod
    def _splitter(self, plan: Plan, n_features: int) -> Splitter: ...

    def _scaling(self, X: Array, plan: Plan) -> Scaling | None:
        assert isinstance(plan, WeighedPlan)
        return standardising(X, plan.weights)

    def _plan(
        self, training: Training, schema: Schema, n_features: int, seed: int, n_draws: int | None
    ) -> Plan:
        parts: dict[str, Any] = vars(super()._plan(training, schema, n_features, seed, n_draws))
        return WeighedPlan(**parts, weights=training.weights)

    def _grow_trees(
        self,
        backend: Backend,
        X: Array,
        plan: Plan,
        trees: range,
        on_progress: Callable[[int], object],
    ) -> Forest:
        if not self._combines:
            return super()._grow_trees(backend, X, plan, trees, on_progress)
        splitter, scaling = self._splitter(plan, X.shape[1]), self._scaling(X, plan)
        return grow_computed(backend, X, plan, splitter, scaling, trees, on_progress)
