"""Single trees: CART (Breiman, Friedman, Olshen and Stone, 1984) and its randomised kin."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

from sklearn.utils.metadata_routing import UNUSED

from gpuforest.backends.protocol import Backend
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.core.topology import leaf_depths
from gpuforest.engine.grow import Plan
from gpuforest.engine.predict import mean_prediction
from gpuforest.estimators.base import Fitted
from gpuforest.estimators.parameters import CLASS_WEIGHTS, Parameter, documented, one_of
from gpuforest.estimators.rules import n_candidates
from gpuforest.estimators.supervised import (
    ClassifyingTrees,
    RegressingTrees,
    SupervisedTrees,
    target_attributes,
)
from gpuforest.estimators.training import Training
from gpuforest.tables.labels import classes_of, likeliest_labels


@dataclass(eq=False, repr=False, kw_only=True)
class SingleTree(SupervisedTrees):
    """One tree on every row.

    Methods with `check_input=False` leave the names of columns alone: `fit` does not keep them,
    and the others do not compare them. The remaining checks cost next to nothing, and always run.
    """

    splitter: str = "best"
    max_bins: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree. If this fails or is interrupted, the estimator stays as it was.

        X is a table of numbers, on the host or a GPU, with NaN for a missing value. A row whose
        `sample_weight` is zero is as good as absent.
        """
        self._fit(X, y, sample_weight, keeps_names=check_input)
        return self

    def apply(self, X: Any, check_input: bool = True) -> Array:
        """The leaf that each row reaches, as (n_rows,) int64. Nodes are numbered depth first."""
        return self._leaf_ids(X, check_input).reshape(-1)

    def get_depth(self) -> int:
        """The most splits between the root and a leaf."""
        return int(leaf_depths(self._forest).max())

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return self._forest.n_leaves

    def _wrap(self, forest: Forest, classes: Array | None = None, device: str = "cpu") -> Self:
        """Become the fitted face of a forest of one tree, which an ensemble grew on `device`."""
        attributes = target_attributes(classes) | {
            "n_features_in_": forest.n_features,
            "max_features_": n_candidates(self.max_features, forest.n_features),
            "device_": device,
        }
        self._set_fitted(Fitted(forest), attributes)
        return self

    @property
    def _random_cuts(self) -> bool:
        return self.splitter == "random"

    def _own_attributes(
        self, backend: Backend, forest: Forest, X: Array, training: Training, plan: Plan
    ) -> dict[str, Any]:
        return {"max_features_": plan.rules.max_features}


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class DecisionTreeClassifier(SingleTree, ClassifyingTrees):
    """A decision tree for classes, with exact splits unless `max_bins` is set.

    A fit sets `tree_`, `classes_`, `n_classes_`, `n_outputs_`, `n_features_in_`, `max_features_`,
    `feature_importances_` and `device_`, and `feature_names_in_` if X names its columns.
    """

    max_features: float | str | None = None

    __metadata_request__fit: ClassVar = {"check_input": UNUSED}
    __metadata_request__predict: ClassVar = {"check_input": UNUSED}
    __metadata_request__predict_proba: ClassVar = {"check_input": UNUSED}

    _own_parameters: ClassVar[dict[str, Parameter]] = ClassifyingTrees._own_parameters | {
        "class_weight": Parameter(
            CLASS_WEIGHTS | one_of("balanced", None),
            "The weight of each class in the criterion and the leaves. 'balanced' gives the "
            "classes equal totals.",
        )
    }

    def predict(self, X: Any, check_input: bool = True) -> Array:
        """The likeliest class of each row; on a tie, the first in `classes_`."""
        return classes_of(likeliest_labels(self.predict_proba(X, check_input)), self.classes_)

    def predict_proba(self, X: Any, check_input: bool = True) -> Array:
        """The share of each of `classes_` in each row's leaf, as (n_rows, n_classes) float64."""
        return self._walk(mean_prediction, X, check_input)


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class DecisionTreeRegressor(SingleTree, RegressingTrees):
    """A decision tree for a quantity, with exact splits unless `max_bins` is set.

    A fit sets `tree_`, `n_outputs_`, `n_features_in_`, `max_features_`, `feature_importances_`
    and `device_`, and `feature_names_in_` if X names its columns.
    """

    max_features: float | str | None = None

    __metadata_request__fit: ClassVar = {"check_input": UNUSED}
    __metadata_request__predict: ClassVar = {"check_input": UNUSED}

    def predict(self, X: Any, check_input: bool = True) -> Array:
        """The value of each row's leaf, as (n_rows,) float64."""
        return self._walk(mean_prediction, X, check_input).reshape(-1)


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class ExtraTreeClassifier(DecisionTreeClassifier):
    """One tree of `ExtraTreesClassifier`: each candidate feature offers one random cut.

    The fitted attributes are those of `DecisionTreeClassifier`.
    """

    splitter: str = "random"
    max_features: float | str | None = "sqrt"


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class ExtraTreeRegressor(DecisionTreeRegressor):
    """One tree of `ExtraTreesRegressor`: each candidate feature offers one random cut.

    The fitted attributes are those of `DecisionTreeRegressor`.
    """

    splitter: str = "random"
    max_features: float | str | None = 1.0
