"""Rotation Forest (Rodríguez, Kuncheva and Alonso, 2006)."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar

import numpy as np

from gpuforest.backends.protocol import Backend
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.engine.grow import Plan
from gpuforest.engine.rotation import Rotating, grow_rotated
from gpuforest.estimators.forest import ForestClassifier, ForestRegressor
from gpuforest.estimators.parameters import PARAMETERS, Parameter, documented, integers, numbers
from gpuforest.estimators.rules import n_candidates
from gpuforest.estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor, SingleTree
from gpuforest.variants.combining import SummingForest
from gpuforest.variants.scaling import ranges

_PARAMETERS = {
    "max_features": PARAMETERS["max_features"]._replace(
        meaning="How many rotated features a node chooses from. A float is a share of them, and "
        "None is all."
    ),
    "group_size": Parameter(integers(1), "How many features are rotated together."),
    "rotation_samples": Parameter(
        numbers("(0, 1]"),
        "The chance of each row to be in the sample from which a group takes its principal axes. "
        "A classifier first leaves out a random half of the classes.",
    ),
}


@dataclass(eq=False, repr=False, kw_only=True)
class RotationForest(SummingForest):
    """Trees that each see every row, along principal axes of their own."""

    max_features: float | str | None = None
    group_size: int = 3
    rotation_samples: float = 0.5
    bootstrap: bool = False

    def _grow_trees(
        self,
        backend: Backend,
        X: Array,
        plan: Plan,
        trees: range,
        on_progress: Callable[[int], object],
    ) -> Forest:
        found = ranges(X)
        features = np.flatnonzero(found.varies) if found.varies.any() else np.arange(1)
        size = min(int(self.group_size), len(features))
        rotating = Rotating(features, size, float(self.rotation_samples))
        self._check_filling(X, rotating.n_columns)
        rules = plan.rules._replace(
            max_features=n_candidates(self.max_features, rotating.n_columns)
        )
        plan, scaling = replace(plan, rules=rules), found.to_unit_interval()
        return grow_rotated(backend, X, plan, rotating, scaling, trees, on_progress)


@documented
@dataclass(eq=False, repr=False)
class RotationForestClassifier(RotationForest, ForestClassifier):
    """A forest for classes whose trees each turn random groups of features to their principal axes.

    Rodríguez, Kuncheva and Alonso, "Rotation forest: a new classifier ensemble method" (2006),
    with the unpruned trees and the defaults of Bagnall and others (2018). Features are first scaled
    by their range. The fitted attributes are those of `RandomForestClassifier`.

    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = RotationForestClassifier(20, random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    n_estimators: int = 200
    _: KW_ONLY
    criterion: str = "entropy"

    _tree_class: ClassVar[type[SingleTree]] = DecisionTreeClassifier
    _own_parameters: ClassVar[dict[str, Parameter]] = ForestClassifier._own_parameters | _PARAMETERS


@documented
@dataclass(eq=False, repr=False)
class RotationForestRegressor(RotationForest, ForestRegressor):
    """A forest for a quantity whose trees each turn groups of features to their principal axes.

    This is `RotationForestClassifier` (Rodríguez, Kuncheva and Alonso, 2006) without the choice of
    classes. The fitted attributes are those of `RandomForestRegressor`.

    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = RotationForestRegressor(20, random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.25
    True
    """

    n_estimators: int = 200

    _tree_class: ClassVar[type[SingleTree]] = DecisionTreeRegressor
    _own_parameters: ClassVar[dict[str, Parameter]] = ForestRegressor._own_parameters | _PARAMETERS
