"""The kinds of the variants that resample or reweight, and the checks of their own arrays."""

from typing import Any

import numpy as np

from gpuforest.estimators.members import Stage
from gpuforest.io.model_file import kinds, records
from gpuforest.io.model_file.forms import (
    COUNT,
    FLOATS,
    Field,
    Place,
    array,
    list_of,
    named,
    optional,
    record,
    where,
)
from gpuforest.io.model_file.kinds import maybe, part, register
from gpuforest.variants.balanced import BalancedDraws, BalancedRandomForestClassifier
from gpuforest.variants.cleaned import CleanedForestClassifier
from gpuforest.variants.cost_sensitive import MODES, CostSensitiveForestClassifier, flaw_of_costs
from gpuforest.variants.feature_cost import CostCurve, FeatureCostSelector
from gpuforest.variants.feature_weighted import FeatureWeightedForestClassifier
from gpuforest.variants.quasi_adaptive import QuasiAdaptiveForestClassifier
from gpuforest.variants.tree_weighted import TreeWeightedForestClassifier


def _are_shares(shares: Any, n: int) -> bool:
    return len(shares) == n and shares.min() >= 0 and abs(shares.sum() - 1) < 1e-6


def _costs(model: Any, at: Place) -> None:
    costs = model.cost_matrix_
    at.require(costs.shape == (model.n_classes_,) * 2, "miscounts its costs")
    at.require(flaw_of_costs(costs) is None, "has impossible costs")


def _removed(model: Any, at: Place) -> None:
    bounded = np.r_[-1, model.removed_rows_, model._fitted.fingerprint.n_rows]
    at.require(np.all(bounded[1:] > bounded[:-1]), "removed rows that its data lacked")


def _trees(model: Any, at: Place) -> None:
    n_trees = model._forest.n_trees
    at.require(len(model.tree_accuracies_) == n_trees, "miscounts its trees")
    is_usable = _are_shares(model.tree_weights_, n_trees) and 0 <= model._exponent < np.inf
    at.require(is_usable, "has impossible weights")


def _features(model: Any, at: Place) -> None:
    at.require(_are_shares(model.feature_weights_, model.n_features_in_), "has impossible weights")


def _rows(model: Any, at: Place) -> None:
    n_rows = model._fitted.fingerprint.n_rows
    at.require(_are_shares(model.row_probabilities_, n_rows), "has impossible weights")


def _selection(model: Any, at: Place) -> None:
    features, (sizes, costs, errors) = np.arange(model.n_features_in_), model.curve_
    is_whole = np.array_equal(np.sort(model.ranking_), features)
    at.require(is_whole and len(model.importances_) == len(features), "miscounts its features")
    is_listed = model.n_features_ in sizes and np.isin(sizes, features + 1).all()
    at.require(is_listed and len(sizes) == len(costs) == len(errors), "miscounts its prefixes")


_BALANCED_DRAWS = where(
    record(BalancedDraws, **records.ROWS, n_draws=COUNT, labels=array("int8 int16 int32")),
    lambda x: (
        records.can_draw(x.rows, x.weights, x.n_rows) and records.are_groups(x.labels, x.n_rows)
    ),
    "cannot be drawn",
)
_BALANCED_STAGE = record(
    Stage,
    trees=records.MEMBERS,
    template=kinds.TREE,
    draws=_BALANCED_DRAWS,
    n_pooled_features=optional(COUNT),
)
_FOREST = *kinds.FOREST_CLASSIFIER, kinds.ONE_TARGET
register(
    "BalancedRandomForestClassifier",
    BalancedRandomForestClassifier,
    *_FOREST,
    part(stages=Field("_stages", list_of(_BALANCED_STAGE, tuple))),
)
register(
    "CostSensitiveForestClassifier",
    CostSensitiveForestClassifier,
    *_FOREST,
    part(
        _costs,
        costs=Field("cost_matrix_", array("float64", 2)),
        mode=Field("mode_", named({mode: mode for mode in MODES})),
        oob_cost=maybe("oob_cost_", records.NUMBER),
    ),
)
register(
    "CleanedForestClassifier",
    CleanedForestClassifier,
    *_FOREST,
    part(_removed, removed_rows=Field("removed_rows_", array("int64"))),
)
register(
    "TreeWeightedForestClassifier",
    TreeWeightedForestClassifier,
    *_FOREST,
    part(
        _trees,
        tree_weights=Field("tree_weights_", FLOATS),
        tree_accuracies=Field("tree_accuracies_", FLOATS),
        exponent=Field("_exponent", records.NUMBER),
    ),
)
register(
    "FeatureWeightedForestClassifier",
    FeatureWeightedForestClassifier,
    *_FOREST,
    part(_features, feature_weights=Field("feature_weights_", FLOATS)),
)
register(
    "QuasiAdaptiveForestClassifier",
    QuasiAdaptiveForestClassifier,
    *_FOREST,
    part(_rows, row_probabilities=Field("row_probabilities_", FLOATS)),
)
register(
    "FeatureCostSelector",
    FeatureCostSelector,
    part(
        _selection,
        ranking=Field("ranking_", array("int64")),
        importances=Field("importances_", FLOATS),
        curve=Field(
            "curve_", record(CostCurve, n_features=array("int64"), costs=FLOATS, errors=FLOATS)
        ),
        n_selected=Field("n_features_", COUNT),
    ),
)
