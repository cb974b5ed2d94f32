"""The kinds of ForesTexter, the cluster forest and the Hough forest, and checks of their arrays."""

import math
from typing import Any

import numpy as np

from gpuforest.core.forest import ClassLeaves, Scaling
from gpuforest.engine.hough import Ballots
from gpuforest.io.model_file import kinds, records
from gpuforest.io.model_file.estimator import Kind
from gpuforest.io.model_file.forms import COUNT, FLOATS, TEXT, Field, Place, array, list_of, record
from gpuforest.io.model_file.kinds import part, register
from gpuforest.io.model_file.trees import FOREST
from gpuforest.variants.cluster import ClusterForestClassifier
from gpuforest.variants.gate import Gate, Space
from gpuforest.variants.hough import HoughForest
from gpuforest.variants.texter import ForesTexterClassifier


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


_FOREST = *kinds.FOREST_CLASSIFIER, kinds.ONE_TARGET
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
