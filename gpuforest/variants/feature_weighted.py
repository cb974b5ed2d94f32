"""A random forest whose nodes favour some features when they draw their candidates."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from gpuforest.backends.workers import runs
from gpuforest.core import keys
from gpuforest.core.codes import MAX_CODES
from gpuforest.core.elementwise import Array
from gpuforest.engine import devices, feature_scores
from gpuforest.engine.feature_orders import FeatureWeights
from gpuforest.estimators.parameters import ARRAYS, Parameter, documented, instances, one_of
from gpuforest.estimators.supervised import Job, Setup
from gpuforest.tables.arrays import as_host_array, on_host, take_rows
from gpuforest.tables.schema import Schema
from gpuforest.variants.one_output import OneOutputForest

BY_FEATURE = ARRAYS | instances("a dict by column name", Mapping)

_CELLS_AT_ONCE = 2**23  # of trees x rows, and of trees x features
_MOST_TREES_AT_ONCE = 256


class _FittedAttributes:
    # Declared outside the dataclass, which would take it for a parameter.
    feature_weights_: Array


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class FeatureWeightedForestClassifier(_FittedAttributes, OneOutputForest):
    """A random forest whose nodes draw relevant features more often, for wide and noisy tables.

    'chi2' is after Yong (2008), and 'f_test' after Amaratunga, Cabrera and Lee (2008), "Enriched
    Random Forests"; the details of both are our reconstruction. Each tree scores the features on
    the distinct rows that it drew, so its out-of-bag rows stay unseen. The scores, computed on the
    CPU, look at one feature at a time and so miss those that matter only together.

    A fit sets the attributes of `RandomForestClassifier`, and `feature_weights_`: the mean over the
    trees of each feature's chance to be a node's first candidate.

    >>> X = np.random.default_rng(0).normal(size=(200, 500))
    >>> model = FeatureWeightedForestClassifier(feature_weights="f_test").fit(X, X[:, 7] > 0)
    >>> int(model.feature_weights_.argmax())
    7
    """

    feature_weights: Any = "chi2"

    _weights_name: ClassVar[str] = "feature_weights"  # in a warning
    _own_parameters: ClassVar[dict[str, Parameter]] = OneOutputForest._own_parameters | {
        "feature_weights": Parameter(
            one_of("chi2", "f_test") | BY_FEATURE,
            "'chi2' weighs a feature by the root of the chi-square of its 10 bins against the "
            "class. 'f_test' weighs it by 1 / q - 1, from an F-test and the false discovery rate "
            "q, which is much sharper. Or give each feature's weight; at 0 it is never used.",
        ),
    }

    def _set_up(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Setup:
        setup = super()._set_up(X, y, sample_weight, groups)
        if isinstance(self.feature_weights, str):
            weights, are_even = self._scored_weights(setup), setup.matrix.shape[1] == 1
        else:
            given = read_by_feature(self.feature_weights, "feature_weights", setup.schema)
            if not given.any():
                raise ValueError("feature_weights is all zeros, which leaves no feature to use.")
            weights, are_even = FeatureWeights.fixed(given), not np.ptp(given[given > 0])
        rules, n_pooled = setup.plan.rules, len(weights.features)
        if rules.max_features >= n_pooled and not are_even:
            warnings.warn(
                f"Every node tries all {n_pooled} usable features, so {self._weights_name} only "
                "breaks ties among them. Lower max_features.",
                stacklevel=4,
            )
        rules = rules._replace(max_features=min(rules.max_features, n_pooled))
        return replace(setup, plan=replace(setup.plan, rules=rules, feature_weights=weights))

    def _scored_weights(self, setup: Setup) -> FeatureWeights:
        trees, n_features = setup.start.trees, setup.matrix.shape[1]
        tree_keys = keys.tree_keys(setup.plan.seed, trees.start, trees.stop)
        weights = np.empty((len(trees), n_features), dtype=np.float32)
        for some, found in self._score(setup, tree_keys):
            weights[some] = found
        place = {key: place for place, key in enumerate(tree_keys.tolist())}
        features = np.arange(n_features, dtype=np.int32)
        return FeatureWeights(features, lambda some: weights[[place[x] for x in some.tolist()]])

    def _score(self, setup: Setup, tree_keys: Array) -> Iterator[tuple[slice, Array]]:
        training, sampler = setup.training, setup.plan.sampler
        X = on_host(take_rows(setup.matrix, training.rows))
        backend = devices.fit_backend("cpu", self.backend, self.n_jobs, X, len(tree_keys))
        table, workers = backend.encode(X, MAX_CODES), backend.workers
        is_categorical = np.isin(np.arange(X.shape[1]), setup.schema.categorical)
        n_at_once = min(_CELLS_AT_ONCE // max(X.shape), _MOST_TREES_AT_ONCE)
        # Without a bootstrap, all trees have the same rows.
        for some in runs(len(tree_keys), n_at_once if self.bootstrap else len(tree_keys)):
            if hasattr(sampler, "counts"):
                # A row drawn twice is no more evidence than a row drawn once.
                is_drawn = sampler.counts(backend, tree_keys[some]) > 0
                amounts = is_drawn.T.astype(np.int32, order="C")
            else:
                amounts = _as_counts(training.weights, training.n_rows)[:, None]
            rows = feature_scores.Rows.of(training.target.y, training.target.n_classes, amounts)
            data = table, is_categorical, rows, workers
            if self.feature_weights == "chi2":
                yield some, feature_scores.chi_square_weights(feature_scores.chi_squares(*data))
            else:
                yield some, feature_scores.enriched_weights(feature_scores.p_values(*data))

    def _own_attributes(self, job: Job) -> dict[str, Any]:
        weights, trees, n_features = job.plan.feature_weights, job.start.trees, job.matrix.shape[1]
        assert weights is not None
        total = self.feature_weights_ * trees.start if trees.start else np.zeros(n_features)
        for key in keys.tree_keys(job.plan.seed, trees.start, trees.stop):
            chances = weights.of_trees(key[None])[0].astype(np.float64)
            total[weights.features] += chances / chances.sum()
        return super()._own_attributes(job) | {"feature_weights_": total / trees.stop}


def _as_counts(weights: Array | None, n_rows: int) -> Array:
    """Whole numbers are repeats of a row. Other weights have no scale, and so average 1."""
    if weights is None:
        return np.ones(n_rows)
    if weights.max() < 2**31 and np.all(np.floor(weights) == weights):
        return weights
    relative = weights / weights.max()
    return relative / relative.mean()


def read_by_feature(given: Any, name: str, schema: Schema) -> Array:
    """A float64 for each feature, from a list in their order, or a dict or series by name."""
    if isinstance(given, Mapping) or (hasattr(given, "keys") and schema.names):
        names, known = schema.names or range(len(schema.columns)), set(given.keys())
        if known != set(names):
            odd = next((x for x in names if x not in known), None)
            problem = (
                f"has {min(known - set(names), key=str)!r}" if odd is None else f"lacks {odd!r}"
            )
            raise ValueError(f"{name} must name just the columns of X, but {problem}.")
        given = [given[column] for column in names]
    values, n_features = as_host_array(given, name), len(schema.columns)
    if values.shape != (n_features,) or values.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} needs one number for each of the {n_features} features of X, but has the "
            f"shape {values.shape} and the type {values.dtype}."
        )
    values = values.astype(np.float64)
    if not (is_usable := (values >= 0) & (values < 1e300)).all():
        feature = int(is_usable.argmin())
        raise ValueError(
            f"{name} must be finite, below 1e300 and not negative. {schema.label(feature)} has "
            f"{values[feature]}."
        )
    return values
