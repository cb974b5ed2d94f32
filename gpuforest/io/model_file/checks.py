"""What must hold between the attributes of a loaded estimator. Each is already sound in itself."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor

from gpuforest.core.forest import ClassLeaves, MeanLeaves
from gpuforest.core.subset import trees_between
from gpuforest.engine.imputation import Gaps
from gpuforest.engine.losses import Binomial, ClassLoss
from gpuforest.estimators.base import TreeModel
from gpuforest.io.model_file.estimator import shows_own_names
from gpuforest.io.model_file.forms import Place
from gpuforest.io.model_file.records import are_weights
from gpuforest.tables.schema import BOOLEAN, LEVEL_KINDS


def columns(model: Any, at: Place) -> None:
    forest, schema = model._forest, model._schema
    at.require(schema.n_features == model.n_features_in_, "miscounts its features")
    if hasattr(model, "feature_names_in_"):
        at.require(shows_own_names(vars(model)), "names other columns than its schema")
    if forest is None:
        at.require(model._is_multiway or getattr(model, "_clones", None), "has no trees")
        return
    at.require(forest.n_features == model.n_features_in_, "miscounts its features")
    if (orders := forest.level_orders) is None or not orders.n_levels.any():
        at.require(not schema.categorical, "lacks the orders of its levels")
    else:
        at.require(np.array_equal(orders.n_levels, schema.n_levels), "miscounts its levels")


def labels(model: Any, at: Place) -> None:
    """The classes of one output."""
    is_vector = isinstance(model.classes_, np.ndarray) and model.classes_.ndim == 1
    is_counted = is_vector and type(model.n_classes_) is int
    at.require(is_counted and len(model.classes_) == model.n_classes_ > 0, "miscounts its classes")


def classes(model: Any, at: Place) -> None:
    """Leaves that hold the classes of one output or several."""
    forest = model._forest
    if forest is None or not forest.class_counts:
        labels(model, at)
        at.require(forest is None or forest.n_outputs == model.n_classes_, "miscounts its classes")
    else:
        listed, counted = model.classes_, model.n_classes_
        counted = counted.tolist() if isinstance(counted, np.ndarray) else counted
        at.require(
            type(listed) is type(counted) is list
            and all(isinstance(x, np.ndarray) for x in listed)
            and all(type(n) is int for n in counted)
            and [x.shape for x in listed] == [(n,) for n in counted]
            and tuple(counted) == forest.class_counts,
            "miscounts its classes",
        )
    at.require(forest is None or isinstance(forest.leaves, ClassLeaves), "must hold classes")


def means(model: Any, at: Place) -> None:
    forest = model._forest
    at.require(forest is None or isinstance(forest.leaves, MeanLeaves), "must hold means")


def one_target(model: Any, at: Place) -> None:
    at.require(model._forest is None or model._forest.n_targets == 1, "must have one output")


def outputs(model: Any, at: Place) -> None:
    at.require(model._forest.n_targets == model.n_outputs_, "miscounts its outputs")


def single_tree(model: Any, at: Place) -> None:
    at.require(model._forest.n_trees == 1, "must have one tree")


def stages(model: Any, at: Place) -> None:
    _check_runs([stage.trees for stage in model._stages], model._forest.n_trees, at)
    sampling = model._fitted.sampling
    for stage in model._stages:
        at.require(is_classifier(stage.template) == is_classifier(model), "has another's trees")
        _check_rows(model, stage.draws, at)
        if isinstance(sampling, tuple):
            at.require(stage.draws.n_draws == sampling[0], "miscounts its draws")
        at.require((stage.n_pooled_features or 0) <= model.n_features_in_, "lacks a feature")


def sample(model: Any, at: Place) -> None:
    (leaves, y, weights), forest = model._sample, model._forest
    n_rows, n_leaves = model._stages[0].draws.n_rows, np.diff(forest.leaf_start)
    is_whole = (leaves.shape, y.shape) == ((n_rows, forest.n_trees), (n_rows, forest.n_targets))
    at.require(is_whole and np.isfinite(y).all(), "miscounts its training rows")
    is_inside = leaves.min() >= 0 and np.all(leaves.max(axis=0) < n_leaves)
    at.require(is_inside, "has a row in a leaf that its tree lacks")
    at.require(all(np.bincount(x).all() for x in leaves.T), "has a leaf without rows")
    at.require(np.all(leaves.max(axis=0) == n_leaves - 1), "has a leaf without rows")
    at.require(are_weights(weights, n_rows), "has impossible weights")


def donors(model: Any, at: Place) -> None:
    table = model._table
    at.require(table.shape[0] and table.shape[1] == model.n_features_in_, "miscounts its features")
    gaps = Gaps.of(table)
    at.require(len(gaps.row) == len(model._fills), "miscounts its missing cells")
    for feature, column in model._schema.special.items():
        if column.kind in (*LEVEL_KINDS, BOOLEAN):
            cells = table[:, [feature]]
            cells = cells.ravel() if isinstance(cells, np.ndarray) else cells.data
            cells = np.r_[cells[~np.isnan(cells)], model._fills[gaps.feature == feature]]
            is_level = np.isin(cells, np.arange(len(column.levels) or 2)) | np.isnan(cells)
            at.require(is_level.all(), "holds a level that its column lacks")


def isolation(model: Any, at: Place) -> None:
    n_draws = {stage.draws.n_draws for stage in model._stages}
    at.require(n_draws == {model.max_samples_}, "miscounts its draws")


def meta_ensemble(model: Any, at: Place) -> None:
    if model._forest is None:
        for member in model._clones:
            at.require(hasattr(member, "predict"), "has a member that cannot predict")
    else:
        is_tree = model._is_engine_tree(model.estimator_)
        at.require(is_tree and not model._clones, "has members beside its trees")


def bagging(model: Any, at: Place) -> None:
    forest, drawings = model._forest, model._drawings
    _check_runs([x.members for x in drawings], len(model._clones) or forest.n_trees, at)
    at.require(len(model._templates) == len(drawings), "miscounts its fits")
    for template, drawing in zip(model._templates, drawings, strict=True):
        _check_rows(model, drawing, at)
        is_own = (drawing.n_features, drawing.seed) == (model.n_features_in_, model._fitted.seed)
        at.require(is_own, "has the draws of another model")
        for member in model._clones[drawing.members.start : drawing.members.stop]:
            is_counted = member.n_features_in_ == drawing.n_pooled_features
            at.require(is_counted, "miscounts a member's features")
            if is_classifier(model) and is_classifier(member):
                _check_knows_labels(member, model.n_classes_, at)
        if forest is not None:
            at.require(model._is_engine_tree(template), "has another's trees")
            if getattr(template, "class_weight", None) is None:
                tree = trees_between(forest, drawing.members.start, drawing.members.start + 1)
                total = tree.leaves.weight.sum(dtype=np.float64)
                at.require(np.isclose(total, drawing.n_draws), "miscounts its draws")


def adaboost(model: Any, at: Place) -> None:
    says, n_members = model.estimator_weights_, len(model._clones) or model._forest.n_trees
    at.require(len(says) == len(model.estimator_errors_) >= n_members, "miscounts its rounds")
    has_a_say = n_members == 1 or says[:n_members].max() > 0
    at.require(says.min() >= 0 and says.max() < np.inf and has_a_say, "has impossible weights")
    for member in model._clones:
        at.require(member.n_features_in_ == model.n_features_in_, "miscounts a member's features")


def gradient_boosting(model: Any, at: Place) -> None:
    loss, templates, start, numbers = model._history
    n_stages, width, init = model.n_estimators_, model.n_trees_per_iteration_, model.init_
    at.require(model._fitted.fingerprint is not None, "lacks the fingerprint of its data")
    at.require(model._forest.n_trees == n_stages * width, "miscounts its trees")
    is_complete = numbers.shape == (n_stages, 5) and len(model.train_score_) == n_stages
    at.require(is_complete and len(templates) == n_stages, "miscounts its stages")
    at.require(all(map(is_regressor, templates)), "has another's trees")
    at.require(np.isfinite(numbers[:, 0]).all(), "has impossible learning rates")
    n_classes = 2 if isinstance(loss, Binomial) else loss.n_outputs
    fits_y = isinstance(loss, ClassLoss) == is_classifier(model) and loss.n_outputs == width
    at.require(fits_y and getattr(model, "n_classes_", 1) == n_classes, "has another's loss")
    if start is not None:
        at.require(start.shape == (width, 1) and not np.isnan(start).any(), "lacks its start")
        return
    is_usable = isinstance(init, TreeModel) and init.n_features_in_ == model.n_features_in_
    at.require(is_usable and hasattr(init, "predict"), "lacks its start")
    if is_classifier(model):
        _check_knows_labels(init, n_classes, at)


def _check_runs(runs: list[range], n_members: int, at: Place) -> None:
    """Each fit of a warm start added the next few members."""
    bounds = [0, *(run.stop for run in runs)]
    are_joined = [run.start for run in runs] == bounds[:-1] and all(runs)
    at.require(are_joined and bounds[-1] == n_members, "miscounts its members")


def _check_rows(model: Any, draws: Any, at: Place) -> None:
    fingerprint = model._fitted.fingerprint
    at.require(fingerprint is not None, "lacks the fingerprint of its data")
    n_rows = fingerprint.n_rows
    are_there = draws.n_rows == n_rows if draws.rows is None else draws.rows[-1] < n_rows
    at.require(are_there, "draws rows that its data lacked")


def _check_knows_labels(member: Any, n_classes: int, at: Place) -> None:
    own: Any = getattr(member, "classes_", None)
    are_labels = isinstance(own, np.ndarray) and own.dtype.kind in "iu"
    at.require(
        are_labels and 0 <= own.min() <= own.max() < n_classes, "has a member of other classes"
    )
