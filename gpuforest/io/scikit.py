"""Fitted models as scikit-learn's own classes, which is all that shap, treelite and others take.

scikit-learn has no public way to build a tree, so this one module sets its private state.
"""

import warnings
from collections.abc import Iterator
from copy import deepcopy
from functools import cache, lru_cache
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_random_state

from gpuforest.core.combinations import require_axis_splits
from gpuforest.core.elementwise import Array
from gpuforest.core.nodes import Nodes, tree_nodes
from gpuforest.engine.isolation import typical_path_length
from gpuforest.engine.losses import Exponential
from gpuforest.estimators.embedding import RandomTreesEmbedding
from gpuforest.estimators.gradient_boosting_fit import GradientBoosting
from gpuforest.estimators.isolation_forest import IsolationForest
from gpuforest.estimators.tree import SingleTree
from gpuforest.io.float32 import features_of_large_integers, impossible_split
from gpuforest.io.scikit_tables import behind_encoder, check_columns, in_own_order, ranked_features
from gpuforest.tables.schema import schema_of

# What a fit leaves under the same name in both libraries. Each model has some of them.
_SHARED_ATTRIBUTES = (
    "n_features_in_", "feature_names_in_", "n_outputs_", "classes_", "n_classes_", "max_features_",
    "oob_score_", "oob_decision_function_", "oob_prediction_", "max_samples_", "offset_",
    "estimators_features_", "one_hot_encoder_", "estimator_weights_", "estimator_errors_",
    "n_estimators_", "n_trees_per_iteration_", "train_score_", "oob_improvement_", "oob_scores_",
)  # fmt: skip
_FIELD_NAMES = {"children_left": "left_child", "children_right": "right_child"}
_ADVICE = "Subtract an offset from it, rescale it, or fit on X as float32."


def to_sklearn(model: Any) -> Any:
    """A fitted model as the scikit-learn estimator of the same name. They share no state.

    Every float32 row reaches the same leaves in both, at thresholds and with NaN too. scikit-learn
    rounds other input to float32 first, so a row within that rounding of a threshold may not.
    Parameters that scikit-learn lacks are dropped, and it cannot tell which rows each tree drew.

    A model of a table with text or categories becomes a `Pipeline`: an encoder, and then that.

    Raises `ValueError` for hard voting, for dates, for an ensemble's categorical splits, and for a
    split that float32 cannot make.
    """
    if _namesake(model) is None:
        raise TypeError(
            "to_sklearn takes a gpuforest estimator that scikit-learn has a class for, but got "
            f"{type(model).__module__}.{type(model).__name__}."
        )
    schema = schema_of(model)
    if isinstance(model, SingleTree):
        require_axis_splits(model._forest, "to_sklearn")
    check_columns(schema)
    if isinstance(model, SingleTree) and not schema.is_plain:
        model, schema = in_own_order(model, schema)
    names = np.array(schema.names or range(len(schema.columns)), dtype=object)
    if rounded := sorted(set(_check_splits(model, names))):
        warnings.warn(
            f"The features {rounded} seem to hold whole numbers above 2^24. scikit-learn rounds "
            "them to float32, which can move a row across a threshold. Subtract an offset from "
            "them before fitting.",
            stacklevel=2,
        )
    theirs = _converted(model)
    return theirs if schema.is_plain else behind_encoder(theirs, schema)


def _namesake(model: Any) -> Any:
    """The scikit-learn class of our estimator, or None. A subclass may predict in its own way."""
    from sklearn import ensemble, tree  # too slow to load with the package

    name, is_ours = type(model).__name__, type(model).__module__.startswith("gpuforest.")
    return getattr(tree, name, getattr(ensemble, name, None)) if is_ours else None


def _check_splits(model: Any, names: Array) -> Iterator[Any]:
    """Refuse what scikit-learn cannot express, and yield the features that it would blur."""
    if isinstance(model, SingleTree):
        if found := impossible_split(model._forest):
            raise ValueError(
                f"scikit-learn rounds X to float32, but this model splits the feature "
                f"{names.tolist()[found[0]]!r} {found[1]}. {_ADVICE}"
            )
        yield from names[features_of_large_integers(model._forest)].tolist()
    elif _namesake(model):
        if getattr(model, "voting", "soft") != "soft":
            raise ValueError(
                f"scikit-learn's forests average probabilities, so voting={model.voting!r} has no "
                "equal there. Call set_params(voting='soft') first; that needs no new fit."
            )
        _refuse_categories(names[ranked_features(model._forest)])
        yield from _check_clone(getattr(model, "init_", None), names)
        members = _members(model)
        columns = getattr(model, "estimators_features_", [slice(None)] * len(members))
        check = _check_clone if model._forest is None else _check_splits
        for member, own in zip(members, columns, strict=True):
            yield from check(member, names[own])


def _check_clone(member: Any, names: Array) -> Iterator[Any]:
    """For a member that was fitted on its own, and so may number the levels in its own way."""
    if _namesake(member):
        check_columns(schema := schema_of(member))
        _refuse_categories(names[[f for f, column in schema.special.items() if column.levels]])
    yield from _check_splits(member, names)


def _refuse_categories(names: Array) -> None:
    if len(names):
        raise ValueError(
            f"Each tree of this model has its own order of the levels of {names.tolist()}, but "
            "scikit-learn's ensembles give all their trees the same numbers. Use to_onnx, convert "
            "one tree at a time, or fit with categorical_features=None."
        )


def _members(model: Any) -> list[Any]:
    members = model.estimators_
    return list(members.flat if isinstance(members, np.ndarray) else members)


def _converted(model: Any) -> Any:
    """Our estimator, fitted or not, as scikit-learn's; a copy of anything else."""
    namesake = _namesake(model)
    if namesake is None:
        return deepcopy(model)
    theirs = namesake()
    shared = _shared_parameters(model.__class__, namesake)
    vars(theirs).update({name: _converted(getattr(model, name)) for name in shared})
    if hasattr(model, "_sklearn_output_config"):  # from set_output
        theirs._sklearn_output_config = dict(model._sklearn_output_config)
    if not model.__sklearn_is_fitted__():
        return theirs

    for name in _SHARED_ATTRIBUTES:
        if (value := getattr(model, name, None)) is not None:
            setattr(theirs, name, deepcopy(value))
    if isinstance(model, SingleTree):
        _add_tree(model, theirs)
    else:
        _add_members(model, theirs)
    return theirs


@cache
def _shared_parameters(ours: type, theirs: type) -> set[str]:
    return ours().get_params(deep=False).keys() & theirs().get_params(deep=False).keys()


@lru_cache(maxsize=8)
def _blank_tree(cls: type, n_features: int) -> Any:
    """A tree of one row shows the layout of this release, with any fields and arguments it adds."""
    return cls().fit(np.zeros((1, n_features)), [0])


def _add_tree(model: SingleTree, theirs: Any) -> None:
    forest = model._forest
    nodes = tree_nodes(forest, 0, model._criterion)
    _, n_targets, most_classes = nodes.value.shape
    n_classes = np.array(forest.class_counts or [most_classes] * n_targets, dtype=np.intp)

    blank = _blank_tree(theirs.__class__, forest.n_features)
    tree_class, (n_features, _, _, *more), state = blank.tree_.__reduce__()
    records = np.zeros(len(nodes.feature), dtype=state["nodes"].dtype)
    for name in set(Nodes._fields) - {"value", "max_depth"}:
        records[_FIELD_NAMES.get(name, name)] = getattr(nodes, name)
    state |= {"max_depth": nodes.max_depth, "node_count": len(records)}
    state |= {"nodes": records, "values": np.ascontiguousarray(nodes.value)}

    theirs.tree_ = tree_class(n_features, n_classes, n_targets, *deepcopy(more))
    theirs.tree_.__setstate__(state)
    vars(theirs).update(deepcopy({k: x for k, x in vars(blank).items() if k not in vars(theirs)}))


def _add_members(model: Any, theirs: Any) -> None:
    theirs.estimators_ = [_converted(member) for member in _members(model)]
    for name in "estimator_", "init_":
        if hasattr(model, name):
            setattr(theirs, name, _converted(getattr(model, name)))
    if isinstance(model, IsolationForest):
        _add_path_lengths(theirs)
    elif isinstance(model, RandomTreesEmbedding):
        theirs._n_features_out = model._forest.n_leaves
    elif isinstance(model, GradientBoosting):
        _add_stages(model, theirs)


def _add_path_lengths(theirs: Any) -> None:
    trees = [member.tree_ for member in theirs.estimators_]
    theirs._max_samples = theirs.max_samples_
    theirs._max_features = min(tree.n_features for tree in trees)
    theirs._decision_path_lengths = [tree.compute_node_depths() for tree in trees]
    theirs._average_path_length_per_tree = [typical_path_length(x.n_node_samples) for x in trees]


def _add_stages(model: Any, theirs: Any) -> None:
    """scikit-learn has one learning rate for all stages, where a warm start may have mixed ours."""
    rates = model._history.stages[:, 0]
    theirs.learning_rate = float(rates.max())
    theirs.estimators_ = np.array(theirs.estimators_, dtype=object).reshape(len(rates), -1)
    for stage in np.flatnonzero(rates < rates.max()):
        for member in theirs.estimators_[stage]:
            member.tree_.value[...] *= rates[stage] / rates.max()
    if is_classifier(theirs):  # the parameter may have been set since the fit
        theirs.loss = "exponential" if isinstance(model._history.loss, Exponential) else "log_loss"
    theirs._loss = theirs._get_loss(sample_weight=None)
    theirs._rng = check_random_state(theirs.random_state)
