"""Oblique forests: Forest-RC (Breiman, 2001), and central axes (Ho, 1995) in its place."""

from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import ClassVar

from gpuforest.backends.array.proposals import Splitter
from gpuforest.engine.grow import Plan
from gpuforest.estimators.forest import ForestClassifier, ForestRegressor
from gpuforest.estimators.parameters import (
    Parameter,
    documented,
    integers,
    numbers,
    one_of,
)
from gpuforest.estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor, SingleTree
from gpuforest.variants.combining import CombiningForest
from gpuforest.variants.directions import (
    central_axes,
    random_features,
    random_sums,
    single_features,
)

_PARAMETERS = {
    "max_features": Parameter(
        integers(1, 2**20) | numbers("(0, 1]") | one_of("sqrt", "log2", None),
        "How many sums a node chooses from. An int may exceed the number of features, a float is "
        "a share of that number, and None is that number.",
    ),
    "n_combined": Parameter(
        integers(1), "How many random features each sum has, if X has that many."
    ),
    "split": Parameter(
        one_of("random", "central_axis"),
        "Whether a sum's coefficients are uniform on [-1, 1], or follow the line through the "
        "means of the node's two most distant classes.",
    ),
}


@dataclass(eq=False, repr=False, kw_only=True)
class ObliqueForest(CombiningForest):
    """Trees whose nodes try weighted sums of a few standardised features."""

    max_features: float | str | None = 8
    n_combined: int = 3
    split: str = "random"

    def _splitter(self, plan: Plan, n_features: int) -> Splitter:
        n_terms, n_sums = min(int(self.n_combined), n_features), plan.rules.max_features
        if isinstance(self.max_features, Integral):
            n_sums = int(self.max_features)
        if self.split == "random":
            search = random_sums(n_sums, n_terms, plan)
        else:
            choose = partial(random_features, n_terms)
            search = central_axes(choose, n_sums, n_terms, plan.target.values is None)
        return Splitter((search, *single_features(n_features, plan)), n_terms)


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class ObliqueForestClassifier(ObliqueForest, ForestClassifier):
    """A random forest for classes whose splits cut across weighted sums of features.

    This is Forest-RC of Breiman, "Random forests" (2001). `split="central_axis"` is our use of the
    rule of Ho, "Random decision forests" (1995), on each sum's features. A node that no sum can
    split tries the features one by one. The fitted attributes are those of
    `RandomForestClassifier`.

    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(600, 2))
    >>> y = X[:, 0] > X[:, 1]
    >>> model = ObliqueForestClassifier(20, max_depth=1, random_state=0).fit(X[:400], y[:400])
    >>> model.score(X[400:], y[400:]) > 0.9
    True
    """

    _tree_class: ClassVar[type[SingleTree]] = DecisionTreeClassifier
    _own_parameters: ClassVar[dict[str, Parameter]] = ForestClassifier._own_parameters | _PARAMETERS


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class ObliqueForestRegressor(ObliqueForest, ForestRegressor):
    """A random forest for a quantity whose splits cut across weighted sums of features.

    This is Forest-RC of Breiman, "Random forests" (2001), with his 25 sums of two features. Our
    `split="central_axis"` joins the mean of a node's rows above their mean target to that of the
    rest. The fitted attributes are those of `RandomForestRegressor`.

    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> ObliqueForestRegressor(40, oob_score=True, random_state=0).fit(X, y).oob_score_ > 0.35
    True
    """

    max_features: float | str | None = 25
    n_combined: int = 2

    _tree_class: ClassVar[type[SingleTree]] = DecisionTreeRegressor
    _own_parameters: ClassVar[dict[str, Parameter]] = ForestRegressor._own_parameters | _PARAMETERS
