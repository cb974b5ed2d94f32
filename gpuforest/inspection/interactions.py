"""How much features act together: the H statistic (Friedman and Popescu, 2008)."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state, check_scalar

from gpuforest.backends.workers import runs
from gpuforest.core.combinations import split_features
from gpuforest.core.elementwise import Array
from gpuforest.core.sparse import row_bytes
from gpuforest.engine.combine import median_prediction
from gpuforest.engine.edit import some_trees
from gpuforest.estimators.adaboost import AdaBoostRegressor
from gpuforest.inspection.rows import with_settings
from gpuforest.inspection.scores import Score, forest_of, score_of
from gpuforest.tables.arrays import beside, on_host, take_rows

Predict = Callable[[Array], Array]  # of the engine's matrix

_BYTES_AT_ONCE = 2**25
_ROUNDING = 64 * np.finfo(np.float64).eps  # of the predictions; a smaller effect counts as none


@dataclass(frozen=True)
class InteractionStrength:
    """What `interaction_strength` finds: H² and the size of the effect.

    `overall` and `overall_rms` are for each of `features` (`feature_names`) against the rest, and
    `pairwise` and `pairwise_rms` for `pairs` (`pair_names`). With several outputs, those four have
    a last axis of outputs.
    """

    features: Array  # (n,) columns of X
    feature_names: Array | None  # (n,); None unless the model knows names
    overall: Array  # (n,) H² of each feature against all the rest
    overall_rms: Array  # (n,) the root mean square of its numerator, in the prediction's units
    pairs: Array  # (n_pairs, 2) columns of X, by falling `pairwise_rms`
    pair_names: Array | None  # (n_pairs, 2)
    pairwise: Array  # (n_pairs,) H² of each pair
    pairwise_rms: Array  # (n_pairs,)


def interaction_strength(
    model: Any,
    X: Any,
    features: Iterable[int | str] | None = None,
    *,
    n_paired: int = 5,
    max_rows: int = 500,
    random_state: int | np.random.RandomState | None = 0,
) -> InteractionStrength:
    """Friedman's H² of each of `features` against the rest, and of pairs of them.

    It is the share of the variance of a joint effect that is not a sum of the separate effects: 0
    without interaction. A weak pair can have a large share, so read it beside its root mean square.
    It is measured on what `shap_values` adds up to, and on `predict` for `AdaBoostRegressor`.

    `features` are names or numbers of columns, and None is all. Pairs are formed among the
    `n_paired` that interact most with the rest. A feature or a pair costs up to `max_rows` ** 2
    predictions; a longer X is sampled by `random_state`. The results are where X is.
    """
    check_scalar(n_paired, "n_paired", Integral, min_val=0)
    check_scalar(max_rows, "max_rows", Integral, min_val=2)
    random = check_random_state(random_state)
    forest, score = forest_of(model, "interaction_strength"), None
    if isinstance(model, AdaBoostRegressor):
        step = partial(median_prediction, says=model.estimator_weights_[: forest.n_trees])
        predict: Predict = partial(model._walk_matrix, step, forest)
    else:
        score = score_of(model, "interaction_strength")
        predict = score.predict
    names = getattr(model, "feature_names_in_", None)
    chosen, matrix = _columns(features, names, forest.n_features), model._checked(X)
    rows = None
    if matrix.shape[0] > max_rows:
        rows = np.sort(random.choice(matrix.shape[0], max_rows, replace=False))
    effects = _Effects(predict, score, on_host(take_rows(matrix, rows)), split_features(forest))

    overall = effects.stacked(map(effects.against_the_rest, chosen))
    strongest = np.argsort(-overall[1].max(axis=1), stable=True)[:n_paired]
    pairs = np.array(list(combinations(chosen[np.sort(strongest)], 2)), np.intp).reshape(-1, 2)
    pairwise = effects.stacked(map(effects.of_pair, pairs))
    order = np.argsort(-pairwise[1].max(axis=1), stable=True)
    pairs, pairwise = pairs[order], pairwise[:, order]
    if score is None or score.is_single:
        overall, pairwise = overall[..., 0], pairwise[..., 0]
    return InteractionStrength(
        features=beside(chosen, matrix),
        feature_names=None if names is None else names[chosen],
        overall=beside(overall[0], matrix),
        overall_rms=beside(overall[1], matrix),
        pairs=beside(pairs, matrix),
        pair_names=None if names is None else names[pairs],
        pairwise=beside(pairwise[0], matrix),
        pairwise_rms=beside(pairwise[1], matrix),
    )


def _columns(features: Any, names: Array | None, n_features: int) -> Array:
    if features is None:
        return np.arange(n_features)
    if isinstance(features, str) or not isinstance(features, Iterable):
        raise TypeError(
            f"features must be a list of names or numbers of columns. Got {features!r}."
        )
    place = {} if names is None else {name: number for number, name in enumerate(names)}
    columns = []
    for feature in features:
        is_number = isinstance(feature, Integral) and not isinstance(feature, bool)
        if not (0 <= feature < n_features if is_number else feature in place):
            known = " or one of `feature_names_in_`" if place else ""
            raise ValueError(
                f"features holds {feature!r}, which is not a number from 0 to "
                f"{n_features - 1}{known}."
            )
        columns.append(feature if is_number else place[feature])
    if not columns or len(set(columns)) < len(columns):
        raise ValueError(f"features must name some columns, each once. Got the columns {columns}.")
    return np.array(columns, dtype=np.intp)


class _Effects:
    """Partial dependences at the rows of a host sample, each (n_rows, n_outputs) and centred."""

    def __init__(
        self, predict: Predict, score: Score | None, X: Array, split_features: Array
    ) -> None:
        self._predict, self._score, self._X, self._n_rows = predict, score, X, X.shape[0]
        self._is_used = np.bincount(split_features, minlength=X.shape[1]) > 0
        whole = predict(X).reshape(self._n_rows, -1)
        # Effects are held relative to these, so that squares neither overflow nor lose digits.
        self._unit = np.ldexp(1.0, np.frexp(abs(whole).max(axis=0))[1] - 1)
        self._origin = whole[0] / self._unit
        self._whole = _centred(whole / self._unit - self._origin)
        self._none = np.zeros((2, whole.shape[1]))
        self._alone: dict[int, Array] = {}

    def stacked(self, strengths: Iterable[Array]) -> Array:
        """H² and the root mean square, as (2, n, n_outputs)."""
        return np.reshape(list(strengths), (-1, *self._none.shape)).swapaxes(0, 1).copy()

    def against_the_rest(self, feature: int) -> Array:
        if not self._is_used[feature]:
            return self._none
        own, rest = self._dependences([feature])
        return self._strength(self._whole, own + rest)

    def of_pair(self, pair: Array) -> Array:
        if not self._is_used[pair].all():
            return self._none
        for feature in set(pair) - set(self._alone):
            self._alone[feature] = self._dependences([feature])[0]
        return self._strength(self._dependences(pair)[0], sum(self._alone[x] for x in pair))

    def _strength(self, joint: Array, separate: Array) -> Array:
        excess, spread = (np.sqrt(np.mean(x**2, axis=0)) for x in (joint - separate, joint))
        excess[excess < _ROUNDING] = 0.0
        ratio = np.divide(excess, spread, out=np.zeros_like(excess), where=spread > _ROUNDING)
        return np.stack([ratio**2, excess * self._unit])

    def _dependences(self, features: Any) -> tuple[Array, Array]:
        """On these features and on all the rest: the two margins of one table of predictions."""
        X, n_rows, predict, fixed = self._X, self._n_rows, self._predict, -self._origin
        if self._score and (part := _part_that_reads(self._score, features)):
            predict, columns = part
            X, features = X[:, columns], columns.searchsorted(features)
            fixed = self._whole - predict(X) / self._unit  # the other trees
        given = X[:, features].toarray() if sparse.issparse(X) else X[:, features]
        bits = np.ascontiguousarray(given).view(f"i{given.itemsize}")  # so that NaN equals NaN
        _, first, setting, counts = np.unique(
            bits, axis=0, return_index=True, return_inverse=True, return_counts=True
        )
        own, rest = np.empty((len(first), len(self._unit))), np.zeros_like(self._whole)
        setting_bytes = n_rows * (row_bytes(X) + 8 * len(self._unit))
        for run in runs(len(first), _BYTES_AT_ONCE // setting_bytes):
            predicted = predict(with_settings(X, features, given[first[run]]))
            table = predicted.reshape(-1, n_rows, len(self._unit)) / self._unit + fixed
            own[run] = table.mean(axis=1)
            rest += np.sum(table * (counts[run] / n_rows)[:, None, None], axis=0)
        return _centred(own[setting.ravel()]), _centred(rest)


def _part_that_reads(score: Score, features: Any) -> tuple[Predict, Array] | None:
    """The trees that split on these features, as a function of only the columns that they read.

    None unless that saves half of the columns.
    """
    forest = score.trees.forest.on_host()
    if not score.predict_part or forest.combinations or forest.level_orders:
        return None
    feature, tree = (
        forest.branches.feature,
        np.arange(forest.n_trees).repeat(np.diff(forest.split_start)),
    )
    trees = np.unique(tree[np.isin(feature, features)])
    columns = np.flatnonzero(np.bincount(feature[np.isin(tree, trees)]))
    if 2 * len(columns) > forest.n_features:
        return None
    part = some_trees(forest, trees.tolist())
    places = columns.searchsorted(part.branches.feature).astype(feature.dtype)
    part = part.replaced(branches=part.branches._replace(feature=places), n_features=len(columns))
    return partial(score.predict_part, part), columns


def _centred(x: Array) -> Array:
    return x - x.mean(axis=0)
