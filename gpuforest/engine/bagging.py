"""The rows and features that each member of a bagging ensemble draws (Breiman, 1996; Ho, 1998)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.core import keys
from gpuforest.core.categories import orders_within
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest, narrow
from gpuforest.core.records import ROW_MASK
from gpuforest.engine.grow import Plan
from gpuforest.engine.sampling import (
    AllRows,
    Bootstrap,
    ChosenRows,
    RowSampler,
    Subsample,
    draw_rows,
    feature_pools,
)


class Drawing(NamedTuple):
    """How the members of one fit draw. It is kept in place of what they drew."""

    seed: int
    members: range
    n_rows: int  # of those that have weight
    rows: Array | None  # (n_rows,) their places in X; None for all of X
    weights: Array | None  # (n_rows,) positive; a row's chance is in proportion
    n_draws: int
    with_replacement: bool
    n_features: int
    n_pooled_features: int
    pools_with_replacement: bool

    @property
    def takes_every_feature(self) -> bool:
        return self.n_pooled_features == self.n_features and not self.pools_with_replacement

    def sampler(self) -> RowSampler:
        n_rows, n_draws, weights = self.n_rows, self.n_draws, self.weights
        if self.with_replacement:
            return Bootstrap(n_rows, n_draws, weights)
        if n_draws == n_rows:
            return AllRows(n_rows)
        if weights is None or weights.min() == weights.max():
            return Subsample(n_rows, n_draws)

        def choose(tree_key: int) -> tuple[Array, Array]:
            (rows,) = draw_rows(np.array([tree_key]), n_rows, n_draws, weights, False)
            return rows, np.ones_like(rows)

        return ChosenRows(n_draws, choose)

    def applied_to(self, plan: Plan) -> Plan:
        return replace(
            plan,
            sampler=self.sampler(),
            n_pooled_features=None if self.takes_every_feature else self.n_pooled_features,
            pools_with_replacement=self.pools_with_replacement,
        )

    def samples(self, member: int) -> Array:
        """The rows of X that a member drew, rising, each as often as it was drawn."""
        drawn = drawn_rows(self.sampler(), self.seed, member)
        return drawn if self.rows is None else self.rows[drawn]

    def features(self, member: int) -> Array:
        """The columns of X that a member drew, rising."""
        tree_keys = keys.tree_keys(self.seed, member, member + 1)
        sizes = self.n_features, self.n_pooled_features
        return feature_pools(tree_keys, *sizes, self.pools_with_replacement)[0].astype(np.intp)

    def columns_of(self, X: Array, member: int) -> Array:
        return X if self.takes_every_feature else X[:, self.features(member)]


def drawn_rows(sampler: RowSampler, seed: int, member: int) -> Array:
    entries, _ = sampler.entries(ArrayBackend(), keys.tree_keys(seed, member, member + 1))
    return np.repeat(entries & ROW_MASK, entries >> 32)


def within_pool(tree: Forest, pool: Array) -> Forest:
    """A host tree that splits only on these rising features, as a tree of a table of just those."""
    if not np.isin(tree.branches.feature, pool).all():  # the kernels would read beyond the table
        raise ValueError("The model is damaged: a tree splits outside its own features.")
    branches = tree.branches._replace(feature=np.searchsorted(pool, tree.branches.feature))
    orders = orders_within(tree, pool)
    return tree.replaced(branches=narrow(branches), n_features=len(pool), level_orders=orders)
