"""The fit of gradient boosting: the start, the stages, and when to stop."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import train_test_split
from sklearn.utils.validation import has_fit_parameter

from gpuforest.backends.protocol import Backend
from gpuforest.core.codes import DEFAULT_BINS
from gpuforest.core.elementwise import Array
from gpuforest.engine.devices import readable_by
from gpuforest.engine.gradient_boosting import Booster, Examples, Stage
from gpuforest.engine.losses import Exponential, Loss
from gpuforest.engine.rounds import joined
from gpuforest.estimators import training as trainings
from gpuforest.estimators.base import (
    Fitted,
    Start,
    TreeEnsemble,
    explaining_memory,
)
from gpuforest.estimators.cloned_members import told_of_levels
from gpuforest.estimators.gradient_boosting_reports import (
    monitored_rows,
    score_attributes,
    stage_printer,
)
from gpuforest.estimators.gradient_boosting_stages import FittedStages, History
from gpuforest.estimators.meta_ensemble import TREES_OF_A_ROUND, FitInput
from gpuforest.estimators.parameters import (
    BOOLEANS,
    NONE,
    PARAMETERS,
    Parameter,
    check_parameters,
    integers,
    numbers,
)
from gpuforest.estimators.rules import count_of
from gpuforest.estimators.supervised import LimitedTrees
from gpuforest.estimators.training import Training, kept
from gpuforest.estimators.tree import DecisionTreeRegressor
from gpuforest.tables.arrays import on_host, take_rows
from gpuforest.tables.schema import Schema

Monitor = Callable[[int, Any, dict[str, Any]], object]


@dataclass(eq=False, repr=False, kw_only=True)
class GradientBoosting(FittedStages, LimitedTrees, TreeEnsemble, ABC):
    """Stages of regression trees, each of which takes a step down the loss."""

    learning_rate: float = 0.1
    subsample: float = 1.0
    max_depth: int | None = 3
    max_features: float | str | None = None
    max_bins: int | None = DEFAULT_BINS
    ccp_alpha: float = 0.0
    init: Any = None
    validation_fraction: float = 0.1
    n_iter_no_change: int | None = None
    tol: float = 1e-4

    _own_parameters: ClassVar[dict[str, Parameter]] = {
        "n_estimators": Parameter(integers(1), "The most stages."),
        "learning_rate": Parameter(numbers("[0, inf)"), "The share of its step that a tree takes."),
        "subsample": Parameter(
            numbers("(0, 1]"), "The share of the rows that each stage draws, without replacement."
        ),
        "validation_fraction": Parameter(
            numbers("(0, 1)"), "The share of the rows that `n_iter_no_change` sets aside."
        ),
        "n_iter_no_change": Parameter(
            integers(1) | NONE,
            "Stop at a stage whose loss on the rows set aside beats none of this many before it. "
            "None sets no rows aside.",
        ),
        "tol": Parameter(numbers("[0, inf)"), "By how much a loss must be lower to beat another."),
        "verbose": Parameter(
            integers(0) | BOOLEANS, "1 prints the loss of ever fewer stages, and 2 of every stage."
        ),
        "random_state": Parameter(
            PARAMETERS["random_state"].values,
            "The seed. One seed gives one model on one device, with any number of threads.",
        ),
    }

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, monitor: Monitor | None = None
    ) -> Self:
        """Add the stages. If this fails or is interrupted, the estimator stays as it was.

        X is an array, on the host or a GPU, or a data frame of any columns. A row whose
        `sample_weight` is zero is as good as absent. After each stage, `monitor(stage, self, rows)`
        sees the model so far, and stops the fit by returning True. `rows` is a dict of the training
        rows' X, y, sample_weight, sample_mask and raw_predictions.
        """
        check_parameters(self)
        if monitor is not None and not callable(monitor):
            raise TypeError(f"monitor must be a callable or None. Got {monitor!r}.")
        given = self._read_input(X, y, sample_weight, self.categorical_features)
        start = self._start_on(X, given, given.X)
        before = dict(vars(self))
        try:
            self._fit_stages(given, start, monitor)
        except BaseException:
            self.__dict__ = before  # a monitor has been shown the stages so far
            raise
        return self

    def apply(self, X: Any) -> Array:
        """The leaf that each row reaches, as (n_rows, n_estimators_, trees per stage) int64."""
        leaves = self._leaf_ids(X)
        return leaves.reshape(len(leaves), -1, self.n_estimators_).transpose(0, 2, 1)

    @abstractmethod
    def _loss_for(self, training: Training) -> Loss: ...

    @abstractmethod
    def _fit_constant(self, y: Array, weights: Array | None) -> Any:
        """The default `init_`."""

    def _fit_stages(self, given: FitInput, start: Start, monitor: Monitor | None) -> None:
        schema, X, training, _, attributes = given
        loss, tree = self._loss_for(training), self._tree()
        backend = self._fit_backend(X, TREES_OF_A_ROUND)
        init, constant, (train, *held_out) = self._examples(backend, given, loss, start)
        n_rows = len(train.y)
        n_draws = count_of(float(self.subsample), n_rows) if self.subsample < 1 else None
        plan = tree._plan(
            trainings.regression(np.ones(n_rows), None), schema, X.shape[1], start.seed, None
        )
        attributes |= {
            "init_": init,
            "n_trees_per_iteration_": loss.n_outputs,
            "max_features_": plan.rules.max_features,
            "device_": backend.device_name,
        }

        earlier = self._history.templates if start.earlier else []

        def show(stages: list[Stage]) -> None:
            numbers = np.array([stage[1:] for stage in stages])
            series = [stage.trees[k] for k in range(loss.n_outputs) for stage in stages]
            history = History(
                loss, earlier + [tree] * (len(stages) - len(earlier)), constant, numbers
            )
            self._set_fitted(
                Fitted(joined(series), start.seed, start.fingerprint),
                attributes | score_attributes(numbers) | {"_history": history},
            )

        with explaining_memory(backend, X, "fitting"), backend.scratch():
            booster = Booster(backend, plan, loss, train, *held_out)
            for stage in self._stages() if start.earlier else []:
                booster.replay(stage)
            report = stage_printer(self.verbose, start.trees, n_draws is not None)
            for number in start.trees:
                report(number, booster.add_stage(float(self.learning_rate), n_draws))
                if monitor is not None:
                    show(booster.stages)
                    if monitor(number, self, monitored_rows(booster, train)):
                        break
                if self.n_iter_no_change and booster.has_stalled(self.n_iter_no_change, self.tol):
                    break
            stages = booster.stages
            del booster  # before the scratch memory is returned
        show(stages)

    def _tree(self) -> DecisionTreeRegressor:
        shared = {field.name for field in fields(DecisionTreeRegressor)} & vars(self).keys()
        own = {"random_state", "verbose"}
        return DecisionTreeRegressor(**{name: getattr(self, name) for name in shared - own})

    def _examples(
        self, backend: Backend, given: FitInput, loss: Loss, start: Start
    ) -> tuple[Any, Array | None, list[Examples]]:
        """The results of `_fit_init`; the rows to train on, and perhaps those to validate on."""
        parts = [
            (readable_by(backend, take_rows(given.X, rows)), kept(given.training.y, rows), weights)
            for rows, weights in self._split(given.training, start.seed)
        ]
        init, constant = self._fit_init(loss, start, given.schema, *parts[0])

        def examples(X: Array, y: Array, weights: Array | None) -> Examples:
            raw = self._predict_start(init, loss, on_host(X)) if constant is None else constant
            return Examples(
                X, y.astype(np.float64), weights, np.broadcast_to(raw, (len(raw), len(y)))
            )

        return init, constant, [examples(*part) for part in parts]

    def _split(self, training: Training, seed: int) -> list[tuple[Array | None, Array | None]]:
        """The rows and weights to train on, and perhaps those to validate on."""
        if self.n_iter_no_change is None:
            return [(training.rows, training.weights)]
        labels = training.target.labels
        parts = train_test_split(
            np.arange(training.n_rows),
            test_size=float(self.validation_fraction),
            random_state=seed % 2**32,
            stratify=labels,
        )
        if labels is not None and len(np.unique(labels[parts[0]])) < training.target.n_classes:
            raise ValueError(
                "The training data after the early stopping split is missing some classes. Lower "
                "validation_fraction."
            )
        return [
            (part if training.rows is None else training.rows[part], kept(training.weights, part))
            for part in map(np.sort, parts)
        ]

    def _fit_init(
        self, loss: Loss, start: Start, schema: Schema, X: Array, y: Array, weights: Array | None
    ) -> tuple[Any, Array | None]:
        """`init_`, and its raw prediction if that is a constant."""
        if start.earlier is not None:
            if isinstance(loss, Exponential) != isinstance(self._history.loss, Exponential):
                raise ValueError(
                    "A warm start cannot switch between 'log_loss' and 'exponential', whose raw "
                    "predictions are on different scales."
                )
            return self.init_, self._history.constant
        if isinstance(self.init, str):
            return self.init, np.zeros((loss.n_outputs, 1))
        if self.init is None:
            init = self._fit_constant(y, weights)
            return init, self._predict_start(init, loss, np.zeros((1, 1)))
        init = told_of_levels(clone(self.init, safe=False), schema)
        if weights is None:
            init.fit(on_host(X), y)
        elif has_fit_parameter(init, "sample_weight"):
            init.fit(on_host(X), y, sample_weight=weights)
        else:
            raise ValueError(
                f"The initial estimator {type(init).__name__} does not support sample weights."
            )
        return init, None
