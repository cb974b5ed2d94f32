"""The attribute-combination forest (Sun, 2011): an oblique forest for each cluster of the rows."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gpuforest.backends.protocol import Backend
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest, Scaling
from gpuforest.core.subset import trees_between
from gpuforest.engine import diagnostics, tree_weights
from gpuforest.engine.bags import Bags
from gpuforest.engine.devices import readable_by
from gpuforest.engine.grow import Plan
from gpuforest.engine.sampling import Within
from gpuforest.estimators.base import explaining_memory
from gpuforest.estimators.members import RowDraws
from gpuforest.estimators.parameters import (
    BOOLEANS,
    Parameter,
    Values,
    check_parameter,
    documented,
    integers,
    one_of,
)
from gpuforest.estimators.rules import count_of
from gpuforest.estimators.supervised import Job, Setup
from gpuforest.estimators.training import kept
from gpuforest.tables.arrays import beside, device_of, namespace_of, on_host, take_rows
from gpuforest.variants.combining import WeighedPlan
from gpuforest.variants.gate import Gate, Space, find_clusters
from gpuforest.variants.oblique import ObliqueForestClassifier
from gpuforest.variants.one_output import ALWAYS_BOOTSTRAPS, OneOutputForest
from gpuforest.variants.scaling import standardising

_GATE = Parameter(
    one_of("soft", "hard"),
    "Whether every cluster has a say on a row, by its size and nearness, or only the nearest.",
)


class _Cluster(NamedTuple):
    trees: range
    rows: Array  # among those that have weight
    draws: RowDraws  # among those passed


@dataclass(frozen=True, kw_only=True)
class _ClusteredPlan(WeighedPlan):
    space: Space
    gate: Gate
    clusters: list[_Cluster] = field(default_factory=list)


class _FittedAttributes:
    # Declared outside the dataclass, which would take them for parameters.
    _space: Space
    _gate: Gate
    tree_weights_: Array
    tree_accuracies_: Array


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class ClusterForestClassifier(_FittedAttributes, ObliqueForestClassifier, OneOutputForest):
    """An oblique forest for each k-means cluster of the rows, heard by how near a row is to it.

    After Sun (2011), on attribute-combination forests; the clustering, the form of the sums and all
    weights are our reconstruction. Each cluster gets `ceil(n_estimators / n_clusters_)` trees on
    bootstraps of its own rows, which vote with their accuracy out of bag. Clusters are found and
    weighed on the CPU, in standardised features with a 0/1 axis for each level of a category.

    A fit sets the attributes of `RandomForestClassifier`, `n_clusters_`, and for each tree
    `tree_clusters_`, `tree_accuracies_` and `tree_weights_`, its share of its cluster's vote.

    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = ClusterForestClassifier(30, random_state=0).fit(X, y)
    >>> model.n_clusters_, model.cluster_weights(X).shape, model.score(X, y) > 0.95
    (3, (178, 3), True)
    """

    n_clusters: int = 3
    min_cluster_size: int = 20
    gate: str = "soft"

    _own_parameters: ClassVar[dict[str, Parameter]] = ObliqueForestClassifier._own_parameters | {
        "bootstrap": ALWAYS_BOOTSTRAPS,
        "warm_start": Parameter(
            Values(("False",), lambda x: BOOLEANS.accepts(x) and not x),
            "Trees are shared out among the clusters once, so none can be added.",
        ),
        "n_clusters": Parameter(integers(1), "How many clusters k-means looks for."),
        "min_cluster_size": Parameter(integers(1), "A cluster of fewer rows joins the nearest."),
        "gate": _GATE,
    }

    @property
    def n_clusters_(self) -> int:
        _ = self._forest  # raises if there is no fit
        return len(self._stages)

    @property
    def tree_clusters_(self) -> Array:
        return np.repeat(np.arange(self.n_clusters_), [len(x.trees) for x in self._stages])

    def cluster_weights(self, X: Any) -> Array:
        """Each cluster's share of the vote on each row, as (n_rows, n_clusters_) float64."""
        matrix = self._checked(X)
        return beside(self._weights(self._space, self._gate, matrix), matrix)

    @property
    def _own_vote(self) -> str | None:
        return "weighs its trees by their accuracy and by a row's nearness to their cluster"

    @property
    def _out_of_bag_flaw(self) -> str | None:
        return "grows each tree for one cluster of the rows"

    def _set_up(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Setup:
        if groups is not None:
            raise ValueError(
                f"{type(self).__name__} takes no groups, since its clusters would part them. "
                "Score it with scikit-learn's GroupKFold."
            )
        setup = super()._set_up(X, y, sample_weight, groups)
        training, n_levels = setup.training, setup.schema.n_levels
        matrix, weights = take_rows(setup.matrix, training.rows), training.weights
        n_levels = np.zeros(matrix.shape[1], np.int32) if n_levels is None else n_levels
        space = Space(standardising(matrix, weights), n_levels)
        sizes = int(self.n_clusters), int(self.min_cluster_size)
        labels, gate = find_clusters(space, matrix, weights, *sizes, setup.start.seed)

        plan = _ClusteredPlan(**vars(setup.plan), space=space, gate=gate)
        n_trees = -(-int(self.n_estimators) // len(gate.means))
        passed = kept(np.arange(len(training.y)), training.rows)
        assert setup.n_draws is not None
        for cluster in range(len(gate.means)):
            rows = np.flatnonzero(labels == cluster)
            n_draws = count_of(len(rows) / training.n_rows, setup.n_draws)
            draws = RowDraws(passed[rows], len(rows), n_draws, kept(weights, rows))
            trees = range(cluster * n_trees, (cluster + 1) * n_trees)
            plan.clusters.append(_Cluster(trees, rows, draws))
        start = setup.start._replace(trees=range(n_trees * len(gate.means)))
        return replace(setup, plan=plan, start=start, sampling=None)

    def _scaling(self, X: Array, plan: Plan) -> Scaling | None:
        assert isinstance(plan, _ClusteredPlan)
        return plan.space.scaling

    def _grow_trees(
        self,
        backend: Backend,
        X: Array,
        plan: Plan,
        trees: range,
        on_progress: Callable[[int], object],
    ) -> Forest:
        assert isinstance(plan, _ClusteredPlan)
        grow, parts = partial(super()._grow_trees, backend, X), []
        for own, rows, draws in plan.clusters:
            parts.append(
                grow(replace(plan, sampler=Within(rows, draws.sampler())), own, on_progress)
            )
        return backend.join(parts)

    def _own_attributes(self, job: Job) -> dict[str, Any]:
        backend, plan, X = job.backend, job.plan, readable_by(job.backend, job.matrix)
        assert isinstance(plan, _ClusteredPlan)
        accuracies, unseen = [], []
        with explaining_memory(backend, X, "weighing trees on"), backend.scratch():
            for trees, _, draws in plan.clusters:
                part = trees_between(job.forest, trees.start, trees.stop)
                bags = Bags(plan.seed, draws.n_rows, [(trees, draws.sampler())], trees.start)
                data = take_rows(X, draws.rows), job.training.y[draws.rows], bags
                marks = tree_weights.mark_trees(backend, part, *data)
                accuracies.append(marks.accuracies)
                if self.oob_score:
                    says = tree_weights.says_without_row(marks, 1.0)
                    unseen.append(
                        diagnostics.weighted_means(backend, self._voters(part), *data, says)
                    )
        shares = np.concatenate(list(map(tree_weights.tree_shares, accuracies)))
        own = self._member_attributes(job)
        whole = own["_stages"][0]
        own["_stages"] = tuple(whole._replace(trees=x.trees, draws=x.draws) for x in plan.clusters)
        own |= {"_space": plan.space, "_gate": plan.gate, "tree_weights_": shares}
        own["tree_accuracies_"] = np.concatenate(accuracies)
        return own | (self._out_of_bag(job, plan, shares, unseen) if self.oob_score else {})

    def _out_of_bag(
        self, job: Job, plan: _ClusteredPlan, shares: Array, unseen: list[Array]
    ) -> dict[str, Any]:
        """The trees of the other clusters never saw a row, and the gate never saw a label."""
        X = readable_by(job.backend, job.matrix)
        predicted = np.zeros((X.shape[0], job.forest.n_outputs))
        gates = self._weights(plan.space, plan.gate, X).T[..., None]
        voters = self._cluster_voters(job.forest, shares, len(gates))
        for cluster, weighted, gate, of_own in zip(
            plan.clusters, voters, gates, unseen, strict=True
        ):
            said = on_host(tree_weights.weighted_prediction(job.backend, weighted, X))
            said[cluster.draws.rows] = of_own
            predicted += np.where(gate > 0, gate * said, 0.0)
        return self._out_of_bag_attributes(predicted, job.training)

    def _weights(self, space: Space, gate: Gate, X: Array) -> Array:
        check_parameter(self, "gate", _GATE)  # it may be set after the fit
        return gate.weights(space, X, self.gate == "hard")

    def _cluster_voters(self, forest: Forest, shares: Array, n_clusters: int) -> list[Forest]:
        voters, n_trees = self._voters(forest), forest.n_trees // n_clusters

        def weigh(first: int) -> Forest:
            part = trees_between(voters, first, first + n_trees)
            return tree_weights.weighted_shares(part, shares[first : first + n_trees])

        name = "by cluster", hash(shares.tobytes())
        return voters.cached(name, lambda: list(map(weigh, range(0, forest.n_trees, n_trees))))

    def _mean_vote(self, backend: Backend, forest: Forest, X: Array) -> Array:
        gates = self._weights(self._space, self._gate, X).T
        with device_of(X):
            total = namespace_of(X).zeros((X.shape[0], forest.n_outputs))
            voters = self._cluster_voters(forest, self.tree_weights_, len(gates))
            for weighted, gate in zip(voters, gates, strict=True):
                if len(rows := np.flatnonzero(gate)):
                    heard = take_rows(X, None if len(rows) == len(gate) else rows)
                    said = tree_weights.weighted_prediction(backend, weighted, heard)
                    total[beside(rows, X)] += beside(gate[rows, None], X) * said
        return total
