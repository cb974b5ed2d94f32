"""A random forest that minimises the cost of its errors."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from gpuforest.core.elementwise import Array
from gpuforest.engine import diagnostics
from gpuforest.engine.costs import cheapest_labels, rarity_costs
from gpuforest.estimators import training as trainings
from gpuforest.estimators.class_weights import weigh_classes
from gpuforest.estimators.parameters import ARRAYS, NONE, Parameter, documented, one_of
from gpuforest.estimators.supervised import Job, Setup
from gpuforest.estimators.training import Training, kept
from gpuforest.tables.arrays import as_host_array, beside, device_of
from gpuforest.tables.labels import classes_of
from gpuforest.variants.one_output import LISTED_CLASS_WEIGHTS, OneOutputForest

MODES = "decision", "weight", "resample"


@dataclass(frozen=True, kw_only=True)
class _Costed(Training):
    costs: Array


class _FittedAttributes:
    # Declared outside the dataclass, which would take them for parameters.
    cost_matrix_: Array
    mode_: str


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class CostSensitiveForestClassifier(_FittedAttributes, OneOutputForest):
    """A random forest whose predictions aim at the least total cost, not the fewest errors.

    The modes are the standard ones of Elkan (2001), "The Foundations of Cost-Sensitive Learning".
    With 'decision', `predict` need not be the likeliest class of `predict_proba`; with the others
    it is, and the probabilities lean towards the costly classes. With 'resample', nearly every
    tree draws a costly row, so `oob_score` comes from extra trees that each leave a fold out.

    A fit sets the attributes of `RandomForestClassifier`, `cost_matrix_` and `mode_`; and with
    `oob_score`, `oob_cost_`, the mean cost of a row.

    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = CostSensitiveForestClassifier(cost_matrix=[[0, 9], [1, 0]], oob_score=True)
    >>> model.fit(X, y).oob_cost_ < 0.3
    True
    """

    cost_matrix: Any = None
    mode: str = "decision"

    _own_parameters: ClassVar[dict[str, Parameter]] = OneOutputForest._own_parameters | {
        "cost_matrix": Parameter(
            ARRAYS | NONE,
            "In row a and column b, the cost of predicting b when the truth is a. Classes are in "
            "sorted order, or label a pandas frame, and the diagonal is 0. With None, missing a "
            "class costs in inverse proportion to how common it is.",
        ),
        "mode": Parameter(
            one_of(*MODES),
            "'decision' grows a plain forest and predicts the class of least expected cost. "
            "'weight' weighs a class by the sum of its row of costs, which does little where "
            "leaves are pure. 'resample' draws rows with chances in proportion to that sum.",
        ),
        "class_weight": LISTED_CLASS_WEIGHTS,
    }

    @property
    def _decides_by_cost(self) -> bool:
        return getattr(self, "mode_", self.mode) == "decision"

    @property
    def _own_vote(self) -> str | None:
        return "predicts the class of least expected cost" if self._decides_by_cost else None

    @property
    def _out_of_bag_flaw(self) -> str | None:
        if getattr(self, "mode_", self.mode) != "resample":
            return None
        return "draws its costly rows so often that they are hardly ever out of bag"

    def _likeliest(self, shares: Any) -> Array:
        if not self._decides_by_cost:
            return super()._likeliest(shares)
        with device_of(shares):
            labels = cheapest_labels(shares, beside(self.cost_matrix_, shares))
        return classes_of(labels, self.classes_)

    def _error_curve(self, *data: Any) -> Array:
        decide = partial(cheapest_labels, costs=self.cost_matrix_)
        return diagnostics.error_curve(*data, decide=decide if self._decides_by_cost else None)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.mode == "resample" and not self.bootstrap:
            raise ValueError("mode='resample' says how rows are drawn, so it needs bootstrap=True.")

    def _read_training(self, y: Any, n_rows: int, weights: Array | None) -> Training:
        training = super()._read_training(y, n_rows, weights)
        classes, labels = training.classes, training.y
        if self.cost_matrix is None:
            costs = rarity_costs(np.bincount(labels, weights, len(classes)))
        else:
            costs = _read_costs(self.cost_matrix, classes)
        if self.mode != "decision" and len(classes) > 1:
            training = self._with_stakes(training, weights, costs.sum(axis=1))
        return _Costed(**vars(training), costs=costs)

    def _with_stakes(self, training: Training, weights: Array | None, stakes: Array) -> Training:
        classes, labels = training.classes, training.y
        if not stakes.all():
            raise ValueError(
                f"By cost_matrix it costs nothing to miss {classes.tolist()[stakes.argmin()]!r}, "
                f"so mode={self.mode!r} would drop that class. Use mode='decision'."
            )
        if self.mode == "resample":
            chances = (stakes / stakes.max())[labels] * (1.0 if weights is None else weights)
            return trainings.classification(classes, labels, chances, self.class_weight)
        given = weigh_classes(self.class_weight, [classes], labels, weights)
        by_class = zip(classes.tolist(), stakes if given is None else stakes * given, strict=True)
        return trainings.classification(classes, labels, weights, dict(by_class))

    def _check_setup(self, setup: Setup) -> None:
        super()._check_setup(setup)
        training: Any = setup.training
        if setup.start.earlier is None or self.mode == self.mode_ == "decision":
            return
        if self.mode != self.mode_ or not np.array_equal(training.costs, self.cost_matrix_):
            raise ValueError(
                "A warm start cannot mix trees of different modes or costs. Pass warm_start=False "
                "to fit afresh."
            )

    def _predict_out_of_bag(self, job: Job) -> Array:
        if self.mode != "resample":
            return super()._predict_out_of_bag(job)
        return self._cross_fitted(job, job.training, partial(self._part_of, job.training))

    def _out_of_bag_labels(self, shares: Array, training: Any) -> Array:
        if self.mode == "decision":
            return cheapest_labels(shares, training.costs)
        return super()._out_of_bag_labels(shares, training)

    def _out_of_bag_attributes(self, predicted: Array, training: Any) -> dict[str, Any]:
        y, shares = kept(training.y, training.rows), kept(predicted, training.rows)
        is_known = ~np.isnan(shares[:, 0])
        paid = training.costs[y[is_known], self._out_of_bag_labels(shares[is_known], training)]
        cost = float(paid.mean()) if len(paid) else np.nan
        return super()._out_of_bag_attributes(predicted, training) | {"oob_cost_": cost}

    def _own_attributes(self, job: Job) -> dict[str, Any]:
        assert isinstance(job.training, _Costed)
        own = {"cost_matrix_": job.training.costs, "mode_": self.mode}
        return super()._own_attributes(job) | own


def _read_costs(given: Any, classes: Array) -> Array:
    names = classes.tolist()
    if hasattr(given, "loc") and hasattr(given, "columns"):
        if not set(names) <= set(given.index) & set(given.columns):
            raise ValueError(
                f"cost_matrix is a frame, so its index and columns must name the classes {names}."
            )
        given = given.loc[names].reindex(columns=names)
    costs = as_host_array(given, "cost_matrix")
    if costs.shape != (len(names), len(names)) or costs.dtype.kind not in "biuf":
        raise ValueError(
            f"cost_matrix needs a row and a column of numbers for each of the {len(names)} classes "
            f"of y, but has the shape {costs.shape} and the type {costs.dtype}."
        )
    costs = costs.astype(np.float64, order="C")
    if problem := flaw_of_costs(costs):
        raise ValueError(f"cost_matrix {problem}.")
    return costs


def flaw_of_costs(costs: Array) -> str | None:
    if not np.all((costs >= 0) & (costs < 1e300)):
        return "must be finite, below 1e300 and not negative"
    if costs.diagonal().any():
        return "must be 0 on its diagonal. Subtract from each row the cost of being right"
    return "is all zeros" if len(costs) > 1 and not costs.any() else None
