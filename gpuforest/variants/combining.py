"""The base of forests whose splits compare a weighted sum of features."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from gpuforest.backends.array.proposals import Splitter
from gpuforest.backends.protocol import Backend
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest, Scaling
from gpuforest.engine.computed import grow_computed
from gpuforest.engine.grow import Plan
from gpuforest.estimators.forest import AveragingForest
from gpuforest.estimators.parameters import ParameterError
from gpuforest.estimators.training import Training
from gpuforest.tables.schema import Schema
from gpuforest.variants.scaling import standardising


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
