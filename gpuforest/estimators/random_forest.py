"""Random forests (Breiman, 2001) and Extra Trees (Geurts, Ernst and Wehenkel, 2006)."""

from dataclasses import dataclass
from typing import ClassVar

from gpuforest.estimators.forest import ForestClassifier, ForestRegressor
from gpuforest.estimators.parameters import documented
from gpuforest.estimators.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
    SingleTree,
)


@documented
class RandomForestClassifier(ForestClassifier):
    """A random forest for classes: trees on bootstraps, whose nodes try a few random features.

    A fit sets `classes_`, `n_classes_`, `n_outputs_`, `n_features_in_`, `feature_importances_`,
    `estimator_`, `estimators_`, `estimators_samples_` and `device_`; `feature_names_in_` if X
    names its columns; and with `oob_score`, `oob_score_` and `oob_decision_function_`.
    """

    _tree_class: ClassVar[type[SingleTree]] = DecisionTreeClassifier


@documented
class RandomForestRegressor(ForestRegressor):
    """A random forest for a quantity: trees on bootstraps, whose predictions are averaged.

    A fit sets `n_outputs_`, `n_features_in_`, `feature_importances_`, `estimator_`, `estimators_`,
    `estimators_samples_` and `device_`; `feature_names_in_` if X names its columns; and with
    `oob_score`, `oob_score_` and `oob_prediction_`.
    """

    _tree_class: ClassVar[type[SingleTree]] = DecisionTreeRegressor


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class ExtraTreesClassifier(ForestClassifier):
    """Extremely randomised trees for classes: each candidate feature offers one random cut.

    The fitted attributes are those of `RandomForestClassifier`.
    """

    bootstrap: bool = False

    _tree_class: ClassVar[type[SingleTree]] = ExtraTreeClassifier


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class ExtraTreesRegressor(ForestRegressor):
    """Extremely randomised trees for a quantity: each candidate feature offers one random cut.

    The fitted attributes are those of `RandomForestRegressor`.
    """

    bootstrap: bool = False

    _tree_class: ClassVar[type[SingleTree]] = ExtraTreeRegressor
