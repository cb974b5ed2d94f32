"""ID3, on numbers too."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from gpuforest.backends.protocol import Backend
from gpuforest.core.codes import between
from gpuforest.core.elementwise import Array
from gpuforest.engine.multiway.grow import Cases, grow
from gpuforest.engine.multiway.rules import Gain
from gpuforest.estimators.parameters import Parameter, documented, integers, numbers
from gpuforest.estimators.rules import at_least
from gpuforest.inspection.outline import Request
from gpuforest.tables.schema import Schema
from gpuforest.variants.multiway import MultiwayTree, n_levels_of
from gpuforest.variants.multiway_outline import TreeReader

_COMPARED_EDGES = 16


class _FittedAttributes:
    # Declared outside the dataclass, which would take them for parameters.
    bin_edges_: list[Array | None]


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class ID3Classifier(_FittedAttributes, MultiwayTree):
    """An unpruned tree with a branch per level: Quinlan (1986), "Induction of Decision Trees".

    Each node takes the feature of most information gain. Two things are ours: numbers are binned
    once, without regard to y, and missing values are a level of their own, which levels never seen
    share. A row for which a node has no branch gets that node's class shares.

    A fit sets the attributes of `C45Classifier`, and `bin_edges_`: for each feature the values up
    to which its bins reach, or None if it has levels.

    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> ID3Classifier(n_bins=3, max_depth=1).fit(X, y).get_n_leaves()
    3
    """

    n_bins: int = 5
    min_gain: float = 0.0
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1

    _own_parameters: ClassVar[dict[str, Parameter]] = MultiwayTree._own_parameters | {
        "n_bins": Parameter(
            integers(2, 4096),
            "Into how many bins of about equal weight a numeric column is cut. One with no more "
            "distinct values than this keeps them all apart.",
        ),
        "min_gain": Parameter(numbers("[0, inf)"), "The gain, in bits, that a split must exceed."),
    }

    def _learn(self, backend: Backend, cases: Cases, schema: Schema) -> dict[str, Any]:
        weights = None if np.all(cases.weights == 1) else cases.weights
        find = partial(_edges, weights=weights, n_bins=int(self.n_bins))
        edges = backend.workers.map(
            lambda f: None if n_levels_of(schema.columns[f]) else find(cases.X[:, f]),
            range(schema.n_features),
        )
        cases, n_rows = cases._replace(X=_levels(cases.X, edges)), len(cases.X)
        limits = at_least(self.min_samples_split, n_rows), at_least(self.min_samples_leaf, n_rows)
        rule = Gain(backend, cases, float(self.min_gain), self.max_depth or math.inf, *limits)
        return {"_tree": grow(cases, rule)[0].finished(), "bin_edges_": edges}

    def _as_tree_reads(self, X: Array) -> Array:
        return _levels(X, self.bin_edges_)

    def _reader(self, request: Request) -> TreeReader:
        return TreeReader(self, self._fitted_tree, request, self.bin_edges_)


def _edges(column: Array, weights: Array | None, n_bins: int) -> Array:
    """Midway between the neighbouring values that are nearest to each quantile."""
    is_known = ~np.isnan(column)
    values, amounts = np.unique(column[is_known], return_counts=True)
    cuts = np.arange(len(values) - 1)
    if len(values) > n_bins:
        if weights is not None:
            amounts = np.bincount(values.searchsorted(column[is_known]), weights[is_known])
        below = np.cumsum(amounts)
        halfway = (below[:-2] + below[1:-1]) / 2
        cuts = np.unique(halfway.searchsorted(below[-1] * np.arange(1, n_bins) / n_bins))
    return between(values[cuts].astype(np.float64), values[cuts + 1].astype(np.float64), 0.5)


def _levels(X: Array, edges: list[Array | None]) -> Array:
    """0 for a missing value, and otherwise 1 + its level or bin."""
    levels = np.array(X.T, dtype=np.float64, order="C")
    for column, own in zip(levels, edges, strict=True):
        is_missing = np.isnan(column)
        if own is not None and len(own) <= _COMPARED_EDGES:
            column[:] = (column > own[:, None]).sum(axis=0, dtype=np.uint8)
        elif own is not None:
            column[:] = own.searchsorted(column)
        column += 1
        column[is_missing] = 0
    return np.ascontiguousarray(levels.T)
