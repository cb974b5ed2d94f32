"""Forests of independent trees: bootstraps, warm starts, votes and out-of-bag scores."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier

from gpuforest.backends.protocol import Backend
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.core.layout import node_start
from gpuforest.core.records import states_nodes
from gpuforest.engine.edit import with_hard_votes
from gpuforest.engine.predict import mean_prediction
from gpuforest.estimators.base import explaining_memory, other_data_error
from gpuforest.estimators.faces import accuracy, r_squared
from gpuforest.estimators.members import EnsembleOfMembers, RowDraws, Stage
from gpuforest.estimators.out_of_bag import predict_out_of_bag, score_out_of_bag
from gpuforest.estimators.parameters import PARAMETERS, check_parameter
from gpuforest.estimators.rules import count_of
from gpuforest.estimators.supervised import (
    ClassifyingTrees,
    Job,
    RegressingTrees,
    Setup,
    SupervisedTrees,
)
from gpuforest.estimators.training import Training, check_sum_of_trees, n_bootstrap_draws
from gpuforest.estimators.tree import SingleTree
from gpuforest.tables.labels import likeliest_labels


@dataclass(eq=False, repr=False, kw_only=True)
class IndependentForest(SupervisedTrees, EnsembleOfMembers):
    """Many trees of one `_tree_class`, grown together."""

    _tree_class: ClassVar[type[SingleTree]]

    @property
    def estimator(self) -> SingleTree:
        """The kind of tree that the forest is made of, with that kind's defaults."""
        return self._tree_class()

    def apply(self, X: Any) -> Array:
        """The leaf that each row reaches in each tree, as (n_rows, n_trees) int64.

        A tree's nodes are numbered depth first, as scikit-learn numbers them.
        """
        return self._leaf_ids(X)

    def decision_path(self, X: Any) -> tuple[Any, Array]:
        """The nodes that each row passes, as a CSR matrix on the host, and each tree's columns.

        Tree t has the columns from `bounds[t]` up to `bounds[t + 1]`.
        """
        return self._paths(X), node_start(self._forest)

    @property
    def _random_cuts(self) -> bool:
        return self._tree_class.splitter == "random"

    def _row_draws(self, job: Job) -> RowDraws:
        training, has_chances = job.training, job.n_draws and job.training.weights is not None
        chances = np.array(training.weights) if has_chances else None  # may be the caller's array
        return RowDraws(
            training.rows, training.n_rows, job.n_draws, chances, groups=training.groups
        )

    def _own_attributes(self, job: Job) -> dict[str, Any]:
        return self._member_attributes(job)

    def _member_attributes(self, job: Job) -> dict[str, Any]:
        draws = self._row_draws(job)
        # A tree's classes are labels, and their weights are in its leaves already.
        fixed = {"class_weight": None} if is_classifier(self) else {}
        template = self._template(self._tree_class, **fixed)
        return self._stage_attributes(job.start, Stage(job.start.trees, template, draws))

    def _wrapped(self, member: SingleTree, tree: Forest, stage: Stage, key: Array) -> SingleTree:
        return member._wrap(tree, self._schema, self._member_classes(), self.device_)

    def _member_classes(self) -> Any:
        return None


@dataclass(eq=False, repr=False, kw_only=True)
class AveragingForest(IndependentForest):
    """Independent trees, each on a bootstrap or on all rows, whose predictions are averaged."""

    bootstrap: bool = True
    max_samples: float | None = None
    oob_score: Any = False
    n_split_candidates: int | None = None

    _knows_its_data: ClassVar[bool] = True
    _always_scores_out_of_bag: ClassVar[bool] = False  # whatever `oob_score` says
    # Groups that are routed to a splitter, such as GroupKFold, come here only on request.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Grow the trees. If this fails or is interrupted, the estimator stays as it was.

        X is an array or a data frame: see `categorical_features`. It may be sparse or on a GPU. y
        may have several columns. A row whose `sample_weight` is zero is as good as absent.

        `groups` has a label for each row, such as its patient. Each bootstrap then draws whole
        groups, so no row is scored out of bag by a tree that saw its group.
        """
        if groups is not None and not self.bootstrap:
            raise ValueError("groups says how a bootstrap draws rows, so it needs bootstrap=True.")
        self._fit(X, y, sample_weight, groups)
        return self

    @abstractmethod
    def _out_of_bag_attributes(self, predicted: Array, training: Training) -> dict[str, Any]: ...

    @property
    def _own_vote(self) -> str | None:
        """What the model does, if its prediction is not the trees' plain mean or majority."""
        return None

    @property
    def _out_of_bag_flaw(self) -> str | None:
        """What the model does, if the rows that a tree did not draw are no fair test of it."""
        return None

    def _voters(self, forest: Forest) -> Forest:
        """The trees as they count in a prediction."""
        return forest

    def _mean_vote(self, backend: Backend, forest: Forest, X: Array) -> Array:
        return mean_prediction(backend, self._voters(forest), X)

    def _own_attributes(self, job: Job) -> dict[str, Any]:
        attributes = super()._own_attributes(job)
        if not self.oob_score:
            return attributes
        with explaining_memory(job.backend, job.matrix, "scoring out of bag"):
            predicted = self._predict_out_of_bag(job)
        return attributes | self._out_of_bag_attributes(predicted, job.training)

    def _predict_out_of_bag(self, job: Job) -> Array:
        voters = self._voters(job.forest)
        return predict_out_of_bag(job.backend, voters, job.matrix, job.training, job.plan)

    def _most_draws(self, n_rows: int) -> int:
        return count_of(self.max_samples or n_rows, n_rows)

    def _n_draws(self, n_rows: int) -> int | None:
        return n_bootstrap_draws(self.max_samples, n_rows) if self.bootstrap else None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError(
                f"max_samples={self.max_samples!r} cannot be set if bootstrap=False. Pass "
                "bootstrap=True or max_samples=None."
            )
        if not self.bootstrap and self.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True.")

    def _check_setup(self, setup: Setup) -> None:
        earlier, plan = setup.start.earlier, setup.plan
        if earlier is None:
            return
        if (n_outputs := plan.target.n_targets) != earlier.forest.n_targets:
            raise other_data_error(f"y had {self.n_outputs_} columns and now has {n_outputs}")
        if (self.oob_score or self._always_scores_out_of_bag) and setup.draws_otherwise:
            scorer = "oob_score" if self.oob_score else type(self).__name__
            raise ValueError(
                f"{scorer} needs all trees to draw their rows alike, but bootstrap, max_samples or "
                "the classes of zero weight changed between the fits of this warm start."
            )
        if states_nodes(plan.target, plan.rules) != (earlier.forest.stated is not None):
            raise ValueError(
                "A warm start cannot mix plain trees with trees that have monotonic_cst or the "
                "criterion 'poisson' or 'absolute_error'. Pass warm_start=False to fit afresh."
            )


@dataclass(eq=False, repr=False, kw_only=True)
class ForestClassifier(ClassifyingTrees, AveragingForest):
    """A forest that averages the class shares of its leaves, or counts its trees' votes."""

    voting: str = "soft"

    def predict_proba(self, X: Any) -> Array:
        """The trees' mean share of each of `classes_`, as (n_rows, n_classes) float64.

        With several outputs, this is a list of one such array for each.
        """
        return self._per_output(self._walk(self._mean_vote, X))

    @property
    def _balances_each_tree(self) -> bool:
        return bool(self.bootstrap) and self.class_weight == "balanced_subsample"

    def _voters(self, forest: Forest) -> Forest:
        if self.voting == "soft":
            return forest
        check_parameter(self, "voting", PARAMETERS["voting"])  # it may be set after the fit
        return forest.cached("hard votes", lambda: with_hard_votes(forest))

    def _member_classes(self) -> Any:
        labels = [np.arange(n, dtype=np.float64) for n in np.atleast_1d(self.n_classes_)]
        return labels if len(labels) > 1 else labels[0]

    def _own_attributes(self, job: Job) -> dict[str, Any]:
        counts = job.forest.class_counts
        return super()._own_attributes(job) | ({"n_classes_": list(counts)} if counts else {})

    def _check_setup(self, setup: Setup) -> None:
        training = setup.training
        counts = [len(classes) for classes in training.outputs]
        if self.oob_score and len(counts) > 1 and max(counts) > 2:
            raise ValueError(
                f"oob_score takes several outputs only of two classes each, but y's have {counts}."
            )
        if setup.start.earlier is not None:
            known = self.classes_ if isinstance(self.classes_, list) else [self.classes_]
            if not all(map(np.array_equal, training.outputs, known)):
                difference = f"the classes were {self.classes_} and are {training.classes}"
                raise other_data_error(difference)
        super()._check_setup(setup)

    def _out_of_bag_labels(self, shares: Array, training: Training) -> Array:
        return likeliest_labels(shares)

    def _out_of_bag_attributes(self, predicted: Array, training: Training) -> dict[str, Any]:
        metric = self.oob_score if callable(self.oob_score) else accuracy
        counts = [len(classes) for classes in training.outputs]

        def score(y: Array, shares: Array) -> float:
            if len(counts) == 1:
                return metric(y, self._out_of_bag_labels(shares, training))
            return metric(y, _by_class_and_output(shares, counts).argmax(axis=1))

        shares = predicted if len(counts) == 1 else _by_class_and_output(predicted, counts)
        oob_score = score_out_of_bag(predicted, training, score)
        return {"oob_decision_function_": shares, "oob_score_": oob_score}


@dataclass(eq=False, repr=False, kw_only=True)
class ForestRegressor(RegressingTrees, AveragingForest):
    """A forest that averages the values of its leaves."""

    def predict(self, X: Any) -> Array:
        """The trees' mean prediction, as (n_rows,) or (n_rows, n_outputs) float64."""
        return self._per_output(self._walk(mean_prediction, X))

    def _check_setup(self, setup: Setup) -> None:
        check_sum_of_trees(setup.training.target, int(self.n_estimators))
        super()._check_setup(setup)

    def _out_of_bag_attributes(self, predicted: Array, training: Training) -> dict[str, Any]:
        metric = self.oob_score if callable(self.oob_score) else r_squared
        score = score_out_of_bag(
            predicted, training, lambda y, means: metric(y, self._per_output(means))
        )
        return {"oob_prediction_": self._per_output(predicted), "oob_score_": score}


def _by_class_and_output(shares: Array, counts: list[int]) -> Array:
    """(n_rows, most classes, n_outputs), with 0 for a class that an output lacks."""
    spread = np.zeros((len(shares), len(counts), max(counts)))
    spread[:, np.arange(max(counts)) < np.array(counts)[:, None]] = shares
    return spread.transpose(0, 2, 1)
