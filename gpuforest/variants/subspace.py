"""Random subspace forests (Ho, 1995 and 1998)."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

from gpuforest.backends.array.proposals import Splitter
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Scaling
from gpuforest.engine.grow import Plan
from gpuforest.engine.sampling import feature_pools
from gpuforest.estimators.forest import ForestClassifier, ForestRegressor
from gpuforest.estimators.parameters import PARAMETERS, Parameter, documented, one_of
from gpuforest.estimators.supervised import Job
from gpuforest.estimators.training import Training
from gpuforest.estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor, SingleTree
from gpuforest.tables.schema import Schema
from gpuforest.variants.combining import CombiningForest
from gpuforest.variants.directions import all_features, central_axes, single_features

_PARAMETERS = {
    "max_features": PARAMETERS["max_features"]._replace(
        meaning="How many features each tree draws, once. Its nodes try all of those. A float is "
        "a share of the features, and None is all of them."
    ),
    "split": Parameter(
        one_of("axis", "central_axis"),
        "Whether a node cuts one feature, or cuts across the line through the means of its two "
        "most distant classes, in the tree's standardised features.",
    ),
}


@dataclass(eq=False, repr=False, kw_only=True)
class RandomSubspace(CombiningForest):
    """Trees that each see every row, and only their own few features."""

    max_features: float | str | None = 0.5
    split: str = "axis"
    bootstrap: bool = False

    @property
    def estimators_features_(self) -> list[Array]:
        """The features that each tree may use, rising. The trees themselves take all of X."""
        return [
            feature_pools(key[None], self.n_features_in_, stage.n_pooled_features or 0)[0]
            for _, stage, key in self._trees()
        ]

    @property
    def _combines(self) -> bool:
        return self.split != "axis"

    def _plan(
        self, training: Training, schema: Schema, n_features: int, seed: int, n_draws: int | None
    ) -> Plan:
        plan = super()._plan(training, schema, n_features, seed, n_draws)
        return replace(plan, n_pooled_features=plan.rules.max_features)

    def _splitter(self, plan: Plan, n_features: int) -> Splitter:
        n_pooled = plan.rules.max_features
        central = central_axes(all_features, 1, n_pooled, plan.target.values is None)
        return Splitter((central, *single_features(n_pooled, plan)), n_pooled)

    def _scaling(self, X: Array, plan: Plan) -> Scaling | None:
        self._check_filling(X, plan.rules.max_features)
        return super()._scaling(X, plan)

    def _template(self, cls: type[SingleTree], **fixed: Any) -> SingleTree:
        return super()._template(cls, **fixed, max_features=None)

    def _own_attributes(self, job: Job) -> dict[str, Any]:
        attributes = super()._own_attributes(job)
        if job.start.trees:
            *earlier, stage = attributes["_stages"]
            pooled = stage._replace(n_pooled_features=job.plan.n_pooled_features)
            attributes["_stages"] = (*earlier, pooled)
        return attributes


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class RandomSubspaceClassifier(RandomSubspace, ForestClassifier):
    """A forest for classes whose trees each take all rows and a random part of the features.

    Ho, "Random decision forests" (1995) and "The random subspace method for constructing decision
    forests" (1998). Standardising, and placing the cut on the central axis by impurity, are our
    choices. A fit sets `estimators_features_` and the attributes of `RandomForestClassifier`.

    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = RandomSubspaceClassifier(20, random_state=0).fit(X, y)
    >>> len(model.estimators_features_[0])
    6
    """

    _tree_class: ClassVar[type[SingleTree]] = DecisionTreeClassifier
    _own_parameters: ClassVar[dict[str, Parameter]] = ForestClassifier._own_parameters | _PARAMETERS


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class RandomSubspaceRegressor(RandomSubspace, ForestRegressor):
    """A forest for a quantity whose trees each take all rows and a random part of the features.

    Ho (1998) treats only classes. Our central axis joins the mean of a node's rows above their
    mean target to that of the rest. A fit sets `estimators_features_` and the attributes of
    `RandomForestRegressor`.

    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> RandomSubspaceRegressor(20, split="central_axis").fit(X, y).predict(X[:3]).shape
    (3,)
    """

    _tree_class: ClassVar[type[SingleTree]] = DecisionTreeRegressor
    _own_parameters: ClassVar[dict[str, Parameter]] = ForestRegressor._own_parameters | _PARAMETERS
