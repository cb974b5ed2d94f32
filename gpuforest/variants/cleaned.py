"""A random forest on the rows that the Neighbourhood Cleaning Rule keeps."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gpuforest.core.elementwise import Array
from gpuforest.engine import cleaning
from gpuforest.engine.devices import host_workers
from gpuforest.engine.euclidean import MOST_TREE_FEATURES, nearest_others
from gpuforest.estimators.parameters import BOOLEANS, Parameter, documented, integers, numbers
from gpuforest.estimators.supervised import Job, Setup
from gpuforest.estimators.training import Training, kept
from gpuforest.tables.arrays import on_host, take_rows
from gpuforest.variants.one_output import CROSS_FITTED_SCORE, OneOutputForest

_ROWS_PER_THREAD = 1000


@dataclass(frozen=True, kw_only=True)
class _Cleaned(Training):
    whole: Training
    neighbours: Array  # (whole.n_rows, any) within the whole's rows with weight


class _FittedAttributes:
    # Declared outside the dataclass, which would take it for a parameter.
    removed_rows_: Array


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class CleanedForestClassifier(_FittedAttributes, OneOutputForest):
    """A random forest that first drops the rows which crowd the smallest class.

    The rule is that of Laurikkala (2001), "Improving Identification of Difficult Small Classes by
    Balancing Class Distribution". A row is outvoted if most of its nearest neighbours have another
    class. The rule drops the outvoted rows of the larger classes, and their rows among the
    neighbours of an outvoted row of the smallest. The distance is ours: Euclidean, with a missing
    number as its column's mean and categories one-hot. The search is exact and runs on the CPU.

    A fit sets the attributes of `RandomForestClassifier`, and `removed_rows_`. `oob_score_` covers
    the removed rows too.

    >>> x = [0, 1, 2.1, 3.3, 4.6, 5.2, 6.1, 20, 21, 22.1, 23.3, 21.4, 4.9]
    >>> y = [0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 0, 1]
    >>> CleanedForestClassifier().fit(np.c_[x], y).removed_rows_.tolist()
    [4, 5, 6, 11]
    """

    n_neighbors: int = 3
    threshold_cleaning: float = 0.5
    standardize: bool = True
    self_vote: bool = False

    _own_parameters: ClassVar[dict[str, Parameter]] = OneOutputForest._own_parameters | {
        "n_neighbors": Parameter(integers(1), "How many neighbours vote on a row's class."),
        "threshold_cleaning": Parameter(
            numbers("[0, inf)"),
            "A class loses the neighbours of the smallest class only if it has more than this many "
            "times its rows.",
        ),
        "standardize": Parameter(
            BOOLEANS, "Whether distances count each number in its column's standard deviations."
        ),
        "self_vote": Parameter(
            BOOLEANS,
            "Whether a row of the smallest class is one of its own voters, as in imbalanced-learn. "
            "That drops fewer rows.",
        ),
        "oob_score": CROSS_FITTED_SCORE,
    }

    @property
    def _out_of_bag_flaw(self) -> str | None:
        return "chooses its rows by every row's label"

    def _set_up(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Setup:
        setup = super()._set_up(X, y, sample_weight, groups)
        schema, matrix, whole = setup.schema, setup.matrix, setup.training
        rows = on_host(take_rows(matrix, whole.rows))
        neighbours = self._neighbours(
            cleaning.as_points(rows, schema.categorical, self.standardize)
        )
        part = self._cleaned(whole, neighbours, np.ones(whole.n_rows, dtype=bool))
        training = _Cleaned(**vars(part), whole=whole, neighbours=neighbours)
        return self._planned(schema, matrix, training, setup.start)

    def _check_setup(self, setup: Setup) -> None:
        if isinstance(setup.training, _Cleaned):  # a warm start's earlier trees had such rows too
            super()._check_setup(setup)

    def _neighbours(self, points: Array) -> Array:
        n_rows, n_wanted = points.shape[0], int(self.n_neighbors)
        if n_rows == 1:
            return np.full((1, 1), cleaning.NO_ROW)
        # Spare ones stand in for those that a fold leaves out. A k-d tree always finds them, or its
        # ties, and so the forest, would depend on `oob_score`.
        if self.oob_score or points.shape[1] <= MOST_TREE_FEATURES:
            n_wanted = 2 * n_wanted + 6
        workers = host_workers(self.n_jobs, n_rows // _ROWS_PER_THREAD)
        return nearest_others(points, min(n_wanted, n_rows - 1), workers)

    def _cleaned(self, whole: Training, neighbours: Array, is_used: Array) -> Training:
        rule = cleaning.Rule(self.n_neighbors, self.threshold_cleaning, self.self_vote)
        among, is_kept = cleaning.neighbours_among(neighbours, is_used), is_used.copy()
        is_kept[is_used] = ~rule.removes(whole.target.y[is_used], among)
        return self._part_of(whole, is_kept)

    def _predict_out_of_bag(self, job: Job) -> Array:
        assert isinstance(job.training, _Cleaned)
        whole, neighbours = job.training.whole, job.training.neighbours
        return self._cross_fitted(job, whole, lambda used: self._cleaned(whole, neighbours, used))

    def _out_of_bag_attributes(self, predicted: Array, training: Any) -> dict[str, Any]:
        return super()._out_of_bag_attributes(predicted, training.whole)

    def _own_attributes(self, job: Job) -> dict[str, Any]:
        assert isinstance(job.training, _Cleaned)
        rows = np.arange(len(job.training.y))
        before, after = kept(rows, job.training.whole.rows), kept(rows, job.training.rows)
        removed = before[~np.isin(before, after)]
        return super()._own_attributes(job) | {"removed_rows_": removed}
