"""Every estimator that a file can hold, and the names that its fitted attributes have there.

The keys of these tables are the format, and never change. If an attribute is renamed in the code,
only its `Field` follows. docs/model-format.md says how to add an estimator.
"""

from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from gpuforest.estimators import (
    adaboost,
    bagging,
    embedding,
    gradient_boosting,
    isolation_forest,
    random_forest,
    tree,
)
from gpuforest.estimators.gradient_boosting_stages import History
from gpuforest.estimators.members import Stage
from gpuforest.estimators.quantile_forest import RandomForestQuantileRegressor
from gpuforest.inspection.imputer import ProximityImputer
from gpuforest.io.model_file import checks, columns, records
from gpuforest.io.model_file.estimator import Check, Kind, estimator_form
from gpuforest.io.model_file.forms import (
    COUNT,
    FLAG,
    FLOATS,
    TEXT,
    Field,
    Form,
    array,
    choice,
    list_of,
    named,
    optional,
    record,
    where,
)
from gpuforest.io.model_file.values import VALUE, instance_of
from gpuforest.variants import oblique, rotation, subspace

KINDS: dict[str, Kind] = {}
MODEL = estimator_form(KINDS)
FITTED_MODEL = where(MODEL, lambda x: x.__sklearn_is_fitted__(), "is not fitted")
TREE = where(MODEL, lambda x: isinstance(x, tree.SingleTree), "must be a tree")

# Each parameter that a class and its subclasses gained after their first golden files, with the
# value that does what they did before. Older files get it, whatever the default is by then.
ADDED_PARAMETERS: dict[tuple[type, str], Any] = {}

# What estimators are made of: some attributes, and the checks that go with them.
Part = tuple[dict[str, Field], tuple[Check, ...]]


def part(*own_checks: Check, **state: Field) -> Part:
    return state, own_checks


def register(name: str, cls: type, *parts: Part) -> None:
    """Every estimator has `_COMMON`. Checks run in the order of the parts."""
    states, own_checks = zip(_COMMON, *parts, strict=True)
    state = {key: field for fields in states for key, field in fields.items()}
    added = {
        parameter: value
        for (owner, parameter), value in ADDED_PARAMETERS.items()
        if issubclass(cls, owner)
    }
    KINDS[name] = Kind(cls, state, sum(own_checks, ()), added)


def stages_of(draws: Form) -> Form:
    parts = {"template": TREE, "draws": draws, "n_pooled_features": optional(COUNT)}
    return list_of(record(Stage, trees=records.MEMBERS, **parts), tuple)


def maybe(attribute: str, form: Form) -> Field:
    return Field(attribute, form, may_be_absent=True)


_COMMON = part(
    checks.columns,
    fit=Field("_fitted", records.FITTED),
    n_features=Field("n_features_in_", COUNT),
    feature_names=maybe("feature_names_in_", instance_of(np.ndarray, bool)),
    schema=Field("_schema", columns.SCHEMA),
    device=Field("device_", TEXT),
)
CLASSES = part(
    checks.classes,
    classes=Field("classes_", instance_of(np.ndarray, list)),
    n_classes=Field("n_classes_", instance_of(int, np.ndarray, list)),
)
MEANS = part(checks.means)
ONE_TARGET = part(checks.one_target)
OUTPUTS = part(checks.outputs, n_outputs=Field("n_outputs_", COUNT))
OOB_SCORE = part(oob_score=maybe("oob_score_", VALUE))
OOB_CLASSES = part(oob_shares=maybe("oob_decision_function_", array("float64", 2, 3)))
OOB_MEANS = part(oob_prediction=maybe("oob_prediction_", array("float64", 1, 2)))

_SINGLE = part(
    checks.single_tree,
    criterion=Field("_criterion", records.CRITERION),
    max_features=Field("max_features_", COUNT),
)
register("DecisionTreeClassifier", tree.DecisionTreeClassifier, OUTPUTS, CLASSES, _SINGLE)
register("DecisionTreeRegressor", tree.DecisionTreeRegressor, OUTPUTS, MEANS, _SINGLE)
register("ExtraTreeClassifier", tree.ExtraTreeClassifier, OUTPUTS, CLASSES, _SINGLE)
register("ExtraTreeRegressor", tree.ExtraTreeRegressor, OUTPUTS, MEANS, _SINGLE)

STAGES = part(
    checks.stages,
    stages=Field("_stages", stages_of(records.ROW_DRAWS)),
    estimator=Field("estimator_", TREE),
)
FOREST_CLASSIFIER = OUTPUTS, CLASSES, STAGES, OOB_SCORE, OOB_CLASSES
FOREST_REGRESSOR = OUTPUTS, MEANS, STAGES, OOB_SCORE, OOB_MEANS
register("RandomForestClassifier", random_forest.RandomForestClassifier, *FOREST_CLASSIFIER)
register("RandomForestRegressor", random_forest.RandomForestRegressor, *FOREST_REGRESSOR)
register("ExtraTreesClassifier", random_forest.ExtraTreesClassifier, *FOREST_CLASSIFIER)
register("ExtraTreesRegressor", random_forest.ExtraTreesRegressor, *FOREST_REGRESSOR)
register("RandomSubspaceClassifier", subspace.RandomSubspaceClassifier, *FOREST_CLASSIFIER)
register("RandomSubspaceRegressor", subspace.RandomSubspaceRegressor, *FOREST_REGRESSOR)
register("ObliqueForestClassifier", oblique.ObliqueForestClassifier, *FOREST_CLASSIFIER)
register("ObliqueForestRegressor", oblique.ObliqueForestRegressor, *FOREST_REGRESSOR)
register("RotationForestClassifier", rotation.RotationForestClassifier, *FOREST_CLASSIFIER)
register("RotationForestRegressor", rotation.RotationForestRegressor, *FOREST_REGRESSOR)
register("RandomTreesEmbedding", embedding.RandomTreesEmbedding, OUTPUTS, MEANS, ONE_TARGET, STAGES)

_QUANTILES = *FOREST_REGRESSOR, part(checks.sample, sample=Field("_sample", records.SAMPLE))
register("RandomForestQuantileRegressor", RandomForestQuantileRegressor, *_QUANTILES)

_DONORS = part(
    checks.donors,
    table=Field("_table", records.MATRIX),
    fills=Field("_fills", FLOATS),
    task=Field("task_", named({"classification": "classification", "regression": "regression"})),
)
register("ProximityImputer", ProximityImputer, _DONORS)

_ISOLATION = part(
    checks.isolation,
    max_samples=Field("max_samples_", COUNT),
    offset=Field("offset_", records.NUMBER),
)
register("IsolationForest", isolation_forest.IsolationForest, MEANS, ONE_TARGET, STAGES, _ISOLATION)

_META_ENSEMBLE = part(
    checks.meta_ensemble,
    estimator=Field("estimator_", MODEL),
    passes_values=Field("_passes_values", FLAG),
    members=Field("_clones", list_of(FITTED_MODEL)),
)
_BAGGING = part(
    checks.bagging,
    drawings=Field("_drawings", list_of(records.DRAWING)),
    templates=Field("_templates", list_of(MODEL)),
)
_BAG = _META_ENSEMBLE, _BAGGING, OOB_SCORE
register("BaggingClassifier", bagging.BaggingClassifier, CLASSES, ONE_TARGET, *_BAG, OOB_CLASSES)
register("BaggingRegressor", bagging.BaggingRegressor, MEANS, *_BAG, OOB_MEANS)

_ROUNDS = part(
    checks.adaboost,
    weights=Field("estimator_weights_", FLOATS),
    errors=Field("estimator_errors_", FLOATS),
)
_ADABOOST = ONE_TARGET, _META_ENSEMBLE, _ROUNDS
register("AdaBoostClassifier", adaboost.AdaBoostClassifier, CLASSES, *_ADABOOST)
register("AdaBoostRegressor", adaboost.AdaBoostRegressor, MEANS, *_ADABOOST)

_HISTORY = record(
    History,
    loss=records.LOSS,
    templates=records.shared_list(TREE),
    start=Field("constant", optional(array("float64", 2))),
    stages=array("float64", 2),
)
_INIT = choice(
    zero=(str, named({"zero": "zero"})),
    prior=(DummyClassifier, records.PRIOR),
    constant=(DummyRegressor, records.CONSTANT),
    estimator=(object, FITTED_MODEL),
)
_STEPS = part(
    checks.gradient_boosting,
    history=Field("_history", _HISTORY),
    init=Field("init_", _INIT),
    n_stages=Field("n_estimators_", COUNT),
    n_trees_per_stage=Field("n_trees_per_iteration_", COUNT),
    max_features=Field("max_features_", COUNT),
    train_scores=Field("train_score_", FLOATS),
    oob_scores=maybe("oob_scores_", FLOATS),
    oob_improvements=maybe("oob_improvement_", FLOATS),
)
_BOOSTING = MEANS, ONE_TARGET, _STEPS, OOB_SCORE
_LABELS = part(checks.labels, **CLASSES[0])  # the trees hold steps, and not classes
register(
    "GradientBoostingClassifier", gradient_boosting.GradientBoostingClassifier, _LABELS, *_BOOSTING
)
register("GradientBoostingRegressor", gradient_boosting.GradientBoostingRegressor, *_BOOSTING)
