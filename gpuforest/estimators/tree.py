"""Single trees: CART (Breiman, Friedman, Olshen and Stone, 1984) and its randomised kin."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import UNUSED

from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.core.topology import leaf_depths
from gpuforest.engine.predict import mean_prediction
from gpuforest.engine.prune import pruning_path
from gpuforest.estimators.base import Fitted
from gpuforest.estimators.parameters import CLASS_WEIGHTS, Parameter, documented, one_of
from gpuforest.estimators.rules import CRITERIA, n_candidates
from gpuforest.estimators.supervised import (
    ClassifyingTrees,
    Job,
    PredictingTrees,
    RegressingTrees,
    target_attributes,
)
from gpuforest.estimators.tree_view import TreeView
from gpuforest.tables.schema import Schema
from gpuforest.tables.sources import open_source


@dataclass(eq=False, repr=False, kw_only=True)
class SingleTree(PredictingTrees):
    """One tree on every row.

    Methods with `check_input=False` leave the names of columns alone: `fit` does not keep them,
    and the others do not compare them. The remaining checks cost next to nothing, and always run.
    """

    splitter: str = "best"
    max_bins: int | None = None

    _warns_of_column_y: ClassVar[bool] = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree. If this fails or is interrupted, the estimator stays as it was.

        X is an array or a data frame: see `categorical_features`. It may be sparse or on a GPU. y
        may have several columns. A row whose `sample_weight` is zero is as good as absent.
        """
        self._fit(X if check_input else open_source(X), y, sample_weight)  # which shows no names
        return self

    def apply(self, X: Any, check_input: bool = True) -> Array:
        """The leaf that each row reaches, as (n_rows,) int64. Nodes are numbered depth first."""
        return self._leaf_ids(X, check_input).reshape(-1)

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """The nodes that each row passes, as an (n_rows, n_nodes) CSR matrix on the host."""
        return self._paths(X, check_input)

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """The `ccp_alphas` at which an unpruned tree shrinks, and its `impurities` after each."""
        unpruned = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        alphas, impurities = pruning_path(unpruned._forest, unpruned._criterion)
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    @property
    def tree_(self) -> TreeView:
        """The nodes as read-only arrays, which are derived when first asked for."""
        return TreeView(self._forest, self._schema, self._criterion, self._walk_matrix)

    def get_depth(self) -> int:
        """The most splits between the root and a leaf."""
        return int(leaf_depths(self._forest).max())

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return self._forest.n_leaves

    def _wrap(
        self, forest: Forest, schema: Schema, classes: Any = None, device: str = "cpu"
    ) -> Self:
        """Become the fitted face of a forest of one tree, which an ensemble grew on `device`."""
        if not isinstance(self.categorical_features, str | None):
            self.categorical_features = schema.categorical  # it may have only some of the columns
        attributes = target_attributes(forest, classes) | {
            "_schema": schema,
            "_criterion": CRITERIA[self.criterion],
            "n_features_in_": forest.n_features,
            "max_features_": n_candidates(self.max_features, forest.n_features),
            "device_": device,
        }
        self._set_fitted(Fitted(forest), attributes)
        return self

    @property
    def _random_cuts(self) -> bool:
        return self.splitter == "random"

    def _own_attributes(self, job: Job) -> dict[str, Any]:
        return {
            "max_features_": job.plan.rules.max_features,
            "_criterion": CRITERIA[self.criterion],
        }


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

    _balances_rows: ClassVar[bool] = True  # as in scikit-learn, whose forests balance weights
    _own_parameters: ClassVar[dict[str, Parameter]] = ClassifyingTrees._own_parameters | {
        "class_weight": Parameter(
            CLASS_WEIGHTS | one_of("balanced", None),
            "The weight of each class in the criterion and the leaves. 'balanced' is in inverse "
            "proportion to its number of rows, whatever their `sample_weight`. With several "
            "outputs, list a dict for each; a row weighs the product.",
        )
    }

    def predict(self, X: Any, check_input: bool = True) -> Array:
        """The likeliest class of each row; on a tie, the first in `classes_`."""
        return self._likeliest(self.predict_proba(X, check_input))

    def predict_proba(self, X: Any, check_input: bool = True) -> Array:
        """The share of each of `classes_` in each row's leaf, as (n_rows, n_classes) float64.

        With several outputs, this is a list of one such array for each.
        """
        return self._per_output(self._walk(mean_prediction, X, check_input))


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
        """The value of each row's leaf, as (n_rows,) or (n_rows, n_outputs) float64."""
        return self._per_output(self._walk(mean_prediction, X, check_input))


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
