"""The kinds of the variants that keep more than a forest does, and the checks of what they keep."""

import math
from typing import Any

import numpy as np

from gpuforest.core.forest import ClassLeaves, Scaling
from gpuforest.engine.hough import Ballots
from gpuforest.io.model_file import kinds, records
from gpuforest.io.model_file.estimator import Kind
from gpuforest.io.model_file.forms import (
    COUNT,
    FLOATS,
    TEXT,
    Field,
    Place,
    array,
    list_of,
    named,
    record,
    where,
)
from gpuforest.io.model_file.kinds import maybe, part, register
from gpuforest.io.model_file.trees import FOREST
from gpuforest.variants.balanced import BalancedDraws, BalancedRandomForestClassifier
from gpuforest.variants.cleaned import CleanedForestClassifier
from gpuforest.variants.cluster import ClusterForestClassifier
from gpuforest.variants.cost_sensitive import MODES, CostSensitiveForestClassifier, flaw_of_costs
from gpuforest.variants.feature_cost import CostCurve, FeatureCostSelector
from gpuforest.variants.feature_weighted import FeatureWeightedForestClassifier
from gpuforest.variants.gate import Gate, Space
from gpuforest.variants.hough import HoughForest
from gpuforest.variants.quasi_adaptive import QuasiAdaptiveForestClassifier
from gpuforest.variants.texter import ForesTexterClassifier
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


def _gate(model: Any, at: Place) -> None:
    (centre, factor), n_levels = model._space
    means, shares, variance = model._gate
    expected = model._schema.n_levels
    is_whole = len(centre) == len(factor) == len(n_levels) == model.n_features_in_
    at.require(is_whole, "miscounts its features")
    at.require(np.all(n_levels == (0 if expected is None else expected)), "miscounts its levels")
    at.require(
        np.isfinite([centre, factor]).all() and factor.min() > 0, "cannot scale its features"
    )
    is_whole = (
        means.shape == (len(shares), model._space.n_axes) and len(shares) == model.n_clusters_
    )
    at.require(is_whole, "miscounts its clusters")
    is_usable = np.abs(means).max() < 1e9 and 0 < shares.min() <= shares.max() <= 1
    at.require(is_usable and 1e-100 < variance < np.inf, "has impossible clusters")


def _cluster_trees(model: Any, at: Place) -> None:
    weights, sizes = model.tree_weights_, {len(stage.trees) for stage in model._stages}
    is_whole = len(weights) == len(model.tree_accuracies_) == model._forest.n_trees
    at.require(is_whole and len(sizes) == 1, "miscounts its trees")
    is_usable = 0 <= weights.min() <= weights.max() <= 1
    totals = weights.reshape(model.n_clusters_, -1).sum(axis=1) if is_usable else 0
    at.require(np.allclose(totals, 1), "has impossible weights")


def _detector(model: Any, at: Place) -> None:
    forest, shape, (n_offsets, offset, n_patches) = model._trees, model.patch_shape_, model._ballots
    is_binary = isinstance(forest.leaves, ClassLeaves) and forest.n_outputs == 2
    at.require(is_binary and not forest.class_counts, "must hold two classes")
    centre, factor = forest.scaling or (np.nan, np.nan)
    is_plain = forest.level_orders is None and np.all(centre == 0) and np.all(factor == 1)
    at.require(is_plain, "must compare pixels as they are")
    is_whole = len(shape) in (1, 3) and math.prod(shape) == forest.n_features
    at.require(is_whole, "miscounts the pixels of its patches")
    is_whole = len(n_offsets) == forest.n_leaves and n_offsets.min() >= 0
    is_whole = is_whole and offset.shape == (len(n_patches), 2) == (n_offsets.sum(dtype=int), 2)
    at.require(is_whole and len(n_patches) and n_patches.min() > 0, "miscounts its offsets")


_BALANCED_DRAWS = where(
    record(BalancedDraws, **records.ROWS, n_draws=COUNT, labels=array("int8 int16 int32")),
    lambda x: (
        records.can_draw(x.rows, x.weights, x.n_rows) and records.are_groups(x.labels, x.n_rows)
    ),
    "cannot be drawn",
)
_FOREST = *kinds.FOREST_CLASSIFIER, kinds.ONE_TARGET
register(
    "BalancedRandomForestClassifier",
    BalancedRandomForestClassifier,
    *_FOREST,
    part(stages=Field("_stages", kinds.stages_of(_BALANCED_DRAWS))),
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
register("ForesTexterClassifier", ForesTexterClassifier, *_FOREST)

_SPACE = record(
    Space, scaling=record(Scaling, centre=FLOATS, factor=FLOATS), n_levels=array("int32")
)
_GATE = record(Gate, means=array("float64", 2), shares=FLOATS, variance=records.NUMBER)
_CLUSTERS = part(
    _gate,
    _cluster_trees,
    space=Field("_space", _SPACE),
    gate=Field("_gate", _GATE),
    tree_weights=Field("tree_weights_", FLOATS),
    tree_accuracies=Field("tree_accuracies_", FLOATS),
)
register("ClusterForestClassifier", ClusterForestClassifier, *_FOREST, _CLUSTERS)

# It reads no table, so it lacks the schema that `register` gives to every other kind.
_BALLOTS = record(
    Ballots, n_offsets=array("int32"), offset=array("int32", 2), n_patches=array("int32")
)
_DETECTOR = {
    "trees": Field("_trees", FOREST),
    "ballots": Field("_ballots", _BALLOTS),
    "names": Field("_names", list_of(TEXT, tuple)),
    "patch_shape": Field("patch_shape_", list_of(COUNT, tuple)),
    "device": Field("device_", TEXT),
}
kinds.KINDS["HoughForest"] = Kind(HoughForest, _DETECTOR, (_detector,), {})
