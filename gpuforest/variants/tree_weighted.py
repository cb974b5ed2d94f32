"""The trees weighting random forest (Li, Wang, Ding and Dong, 2010)."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gpuforest.backends.protocol import Backend
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.engine import diagnostics, tree_weights
from gpuforest.engine.bags import Bags
from gpuforest.engine.devices import readable_by
from gpuforest.estimators.base import explaining_memory
from gpuforest.estimators.parameters import Parameter, documented, numbers
from gpuforest.estimators.supervised import Job
from gpuforest.estimators.training import kept
from gpuforest.tables.arrays import on_host, take_rows
from gpuforest.variants.one_output import ALWAYS_BOOTSTRAPS, OneOutputForest


class _FittedAttributes:
    # Declared outside the dataclass, which would take them for parameters.
    tree_weights_: Array
    tree_accuracies_: Array
    _exponent: float


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class TreeWeightedForestClassifier(_FittedAttributes, OneOutputForest):
    """A random forest whose trees vote with their accuracy on their own out-of-bag rows.

    After Li, Wang, Ding and Dong (2010), "Trees Weighting Random Forest Method for Classifying
    High-Dimensional Noisy Data"; the exponent is ours. Accuracies lie close together, so expect a
    small gain. Out of bag, a row is scored with the accuracies that the other rows give, or with
    `groups` the other groups.

    A fit sets the attributes of `RandomForestClassifier`; `tree_accuracies_`, NaN for a tree that
    drew every row; and `tree_weights_`, each tree's share of the vote.

    >>> from sklearn.datasets import load_wine
    >>> model = TreeWeightedForestClassifier(exponent=4).fit(*load_wine(return_X_y=True))
    >>> int(model.tree_weights_.argmax()) == int(model.tree_accuracies_.argmax())
    True
    """

    exponent: float = 1.0

    _always_scores_out_of_bag: ClassVar[bool] = True
    _own_parameters: ClassVar[dict[str, Parameter]] = OneOutputForest._own_parameters | {
        "bootstrap": ALWAYS_BOOTSTRAPS,
        "exponent": Parameter(
            numbers("[0, inf)"), "A tree weighs its accuracy to this power; 0 is the plain forest."
        ),
    }

    @property
    def _own_vote(self) -> str | None:
        return "weighs its trees by their accuracy"

    def _weighted_voters(self, forest: Forest, shares: Array) -> Forest:
        voters = self._voters(forest)
        name = "weighted", hash(shares.tobytes())
        return voters.cached(name, lambda: tree_weights.weighted_shares(voters, shares))

    def _mean_vote(self, backend: Backend, forest: Forest, X: Array) -> Array:
        weighted = self._weighted_voters(forest, self.tree_weights_)
        return tree_weights.weighted_prediction(backend, weighted, X)

    def _error_curve(self, *data: Any) -> Array:
        marks, groups = tree_weights.mark_trees(*data), self._stages[0].draws.groups
        says = tree_weights.says_without_row(marks, self._exponent, groups)
        return diagnostics.error_curve(*data, says=says)

    def _own_attributes(self, job: Job) -> dict[str, Any]:
        backend, forest, training = job.backend, job.forest, job.training
        X, exponent = readable_by(backend, job.matrix), float(self.exponent)
        bags = Bags(job.plan.seed, training.n_rows, [(range(forest.n_trees), job.plan.sampler)])
        data = take_rows(X, training.rows), kept(training.y, training.rows), bags
        with explaining_memory(backend, X, "weighing trees on"), backend.scratch():
            marks = tree_weights.mark_trees(backend, forest, *data)
            if self.oob_score:
                says = tree_weights.says_without_row(marks, exponent, training.groups)
                of_kept = diagnostics.weighted_means(backend, self._voters(forest), *data, says)
        shares = tree_weights.tree_shares(marks.accuracies, exponent)
        own = {"tree_accuracies_": marks.accuracies, "tree_weights_": shares, "_exponent": exponent}
        if self.oob_score:
            predicted = self._with_weightless_rows(job, of_kept, shares)
            own |= self._out_of_bag_attributes(predicted, training)
        return self._member_attributes(job) | own

    def _with_weightless_rows(self, job: Job, of_kept: Array, shares: Array) -> Array:
        if (rows := job.training.rows) is None:
            return of_kept
        predicted = np.empty((len(job.training.y), of_kept.shape[1]))
        others = np.delete(np.arange(len(predicted)), rows)
        X = take_rows(readable_by(job.backend, job.matrix), others)
        weighted = self._weighted_voters(job.forest, shares)
        predicted[others] = on_host(tree_weights.weighted_prediction(job.backend, weighted, X))
        predicted[rows] = of_kept
        return predicted
