"""The fit of bagging, with trees of the engine or with clones of any estimator."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from functools import reduce
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.parallel import Parallel, delayed

from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.engine.bagging import Drawing, within_pool
from gpuforest.engine.edit import some_trees
from gpuforest.engine.predict import mean_prediction
from gpuforest.estimators import training as trainings
from gpuforest.estimators.base import (
    Fitted,
    Start,
    TreeEnsemble,
    explaining_memory,
)
from gpuforest.estimators.cloned_members import (
    Answer,
    fit_on_draws,
    out_of_bag_answers,
    recognisable,
)
from gpuforest.estimators.meta_ensemble import FitInput, MetaEnsembleOfAny
from gpuforest.estimators.out_of_bag import predict_out_of_bag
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
from gpuforest.estimators.training import Training
from gpuforest.tables.arrays import take_rows


class _FittedAttributes:
    estimator_: Any
    _clones: list[Any]
    _drawings: list[Drawing]  # one for each fit of a warm start
    _templates: list[Any]  # likewise


@dataclass(eq=False, repr=False)
class Bagging(_FittedAttributes, TreeEnsemble, MetaEnsembleOfAny, ABC):
    """Independent members, each on rows and features of its own, whose answers are averaged."""

    n_estimators: int = 10
    _: KW_ONLY
    max_samples: float | None = None
    max_features: float = 1.0
    bootstrap: bool = True
    bootstrap_features: bool = False
    oob_score: bool = False

    _knows_its_data: ClassVar[bool] = True
    _own_parameters: ClassVar[dict[str, Parameter]] = MetaEnsembleOfAny._own_parameters | {
        "n_estimators": Parameter(integers(1), "The number of members."),
        "max_samples": Parameter(
            integers(1) | numbers("(0, 1]") | NONE,
            "The rows that each member draws. A float is a share of the rows whose weight is not "
            "zero, and None is as many as those rows.",
        ),
        "max_features": Parameter(
            integers(1) | numbers("(0, 1]"),
            "The features that each member draws, once. A float is a share of the features.",
        ),
        "bootstrap": Parameter(BOOLEANS, "Whether rows are drawn with replacement."),
        "bootstrap_features": Parameter(BOOLEANS, "Whether features are drawn with replacement."),
        "oob_score": Parameter(
            BOOLEANS,
            "Whether to predict and score each training row with the members that did not draw it.",
        ),
        "n_jobs": Parameter(
            PARAMETERS["n_jobs"].values,
            "The CPU threads for gpuforest's trees, where None is every core. For any other "
            "estimator, joblib's workers, where None is one.",
        ),
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Fit the members. If this fails or is interrupted, the estimator stays as it was.

        A row's chance of being drawn is in proportion to its `sample_weight`. `fit_params` go to
        the members, and need scikit-learn's metadata routing.
        """
        self._check_parameters()
        template, routed = self._template(), self._routed("fit", fit_params).get("fit", {})
        on_engine = self._is_engine_tree(template) and not routed
        given = self._input_for(template, on_engine, X, y, sample_weight)
        start = self._start_on(X, given, given.X if on_engine else recognisable(given.X))
        if start.earlier is not None and on_engine == (self._forest is None):
            raise ValueError(
                "A warm start cannot mix gpuforest's trees with other estimators. Pass "
                "warm_start=False to fit afresh."
            )
        if not start.trees:
            return self

        if on_engine:
            fitted, found = self._fit_trees(template, given, start)
        else:
            fitted, found = self._fit_clones(template, given, start, routed)
        found["_templates"] = [template]
        if start.earlier is not None:
            lists = "_clones", "_drawings", "_templates"
            found |= {name: getattr(self, name) + found[name] for name in lists}
        self._set_fitted(fitted, given.attributes | found)
        return self

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each member drew, in rising order and with their repeats."""
        return [drawing.samples(member) for drawing, member in self._draws()]

    @property
    def estimators_features_(self) -> list[Array]:
        """The columns of X that each member takes, in rising order."""
        return [drawing.features(member) for drawing, member in self._draws()]

    def get_metadata_routing(self) -> Any:
        """Metadata goes to the method of the members that does the work."""
        mapping = MethodMapping().add(caller="fit", callee="fit")
        for caller in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
            mapping.add(caller=caller, callee=_callee(self._base(), caller))
        return MetadataRouter(owner=self).add(estimator=self._base(), method_mapping=mapping)

    @abstractmethod
    def _answer(self, training: Training | None = None) -> Answer:
        """What the members' mean is taken of."""

    @abstractmethod
    def _out_of_bag_attributes(self, predicted: Array, training: Training) -> dict[str, Any]: ...

    def _check_parameters(self) -> None:
        check_parameters(self)
        if self.oob_score and not self.bootstrap:
            raise ValueError("Out of bag estimation only available if bootstrap=True.")
        if self.oob_score and self.warm_start:
            raise ValueError("Out of bag estimate only available if warm_start=False.")

    def _drawing(self, training: Training, n_features: int, start: Start) -> Drawing:
        n_rows, n_pooled = training.n_rows, count_of(self.max_features, n_features)
        n_draws = trainings.n_bootstrap_draws(self.max_samples, n_rows)
        if n_pooled > n_features:
            raise ValueError(f"max_features={n_pooled} is more than X has: {n_features} features.")
        if n_draws > n_rows and not self.bootstrap:
            raise ValueError(
                f"max_samples={n_draws} must be <= n_samples={n_rows}, the rows that have weight, "
                "to draw without replacement."
            )
        trainings.check_tree_size(n_rows, n_draws)
        if training.weights is not None and not self.bootstrap:
            warnings.warn(
                f"When fitting {type(self).__name__} with sample_weight it is recommended to use "
                "bootstrap=True: without replacement, no row counts more than once.",
                stacklevel=4,
            )
        weights = None if training.weights is None else training.weights.copy()
        rows = n_rows, training.rows, weights, n_draws, bool(self.bootstrap)
        features = n_features, n_pooled, bool(self.bootstrap_features)
        return Drawing(start.seed, start.trees, *rows, *features)

    def _fit_trees(
        self, template: Any, given: FitInput, start: Start
    ) -> tuple[Fitted, dict[str, Any]]:
        template._check_parameters()
        schema, X, passed, weights, _ = given
        training = template._read_training(passed.y, X.shape[0], weights)
        trainings.check_sum_of_trees(training.target, int(self.n_estimators))
        drawing = self._drawing(training, X.shape[1], start)
        if template.monotonic_cst is not None and not drawing.takes_every_feature:
            raise ValueError(
                "A tree with monotonic_cst needs the features in their places. Pass "
                "max_features=1.0 and bootstrap_features=False."
            )
        plan = template._plan(
            training, schema, drawing.n_pooled_features, start.seed, drawing.n_draws
        )
        plan, backend = drawing.applied_to(plan), self._backend_for(template, X, len(start.trees))
        start.use_idle_host(backend, X)

        def grow_trees() -> Forest:
            forest = self._grow(backend, take_rows(X, training.rows), plan, start.trees)
            return trainings.with_every_class(forest, training)

        fitted = start.finish(grow_trees, None)
        found = {"_clones": [], "_drawings": [drawing], "device_": backend.device_name}
        if self.oob_score:
            with explaining_memory(backend, X, "scoring out of bag"):
                predicted = predict_out_of_bag(backend, fitted.forest, X, training, plan)
            found |= self._out_of_bag_attributes(predicted, training)
        return fitted, found

    def _fit_clones(
        self, template: Any, given: FitInput, start: Start, routed: dict[str, Any]
    ) -> tuple[Fitted, dict[str, Any]]:
        schema, X, training, _, _ = given
        drawing = self._drawing(training, X.shape[1], start)
        members = Parallel(self.n_jobs, verbose=self.verbose)(
            delayed(fit_on_draws)(template, schema, X, training.y, drawing, member, routed)
            for member in start.trees
        )
        device = getattr(members[0], "device_", "cpu")
        found = {"_clones": members, "_drawings": [drawing], "device_": device}
        if self.oob_score:
            predicted = out_of_bag_answers(members, self._answer(training), X, drawing)
            found |= self._out_of_bag_attributes(predicted, training)
        no_forest: Any = None
        return Fitted(no_forest, start.seed, start.fingerprint), found

    @property
    def _n_members(self) -> int:
        return self._drawings[-1].members.stop

    def _draws(self) -> list[tuple[Drawing, int]]:
        _ = self._forest  # raises if there is no fit
        return [(drawing, member) for drawing in self._drawings for member in drawing.members]

    def _members(self) -> list[Any]:
        if self._forest is None:
            return self._clones
        labels = np.arange(vars(self)["n_classes_"]) if self._classifies else None
        return [
            self._member(
                template,
                t,
                within_pool(some_trees(self._forest, range(t, t + 1)), drawing.features(t)),
                labels,
                None if drawing.takes_every_feature else drawing.features(t),
            )
            for template, drawing in zip(self._templates, self._drawings, strict=True)
            for t in drawing.members
        ]

    def _routed(self, method: str, metadata: dict[str, Any]) -> Any:
        """The metadata for each method of the members."""
        if not metadata:
            return {}
        if not get_config()["enable_metadata_routing"]:
            raise ValueError(
                f"Passing {sorted(metadata)} to {type(self).__name__}.{method} is only supported "
                "if enable_metadata_routing=True, which sklearn.set_config sets."
            )
        return process_routing(self, method, **metadata).estimator

    def _mean(self, X: Any, caller: str, metadata: dict[str, Any]) -> Array:
        if self._forest is not None and not metadata:
            return self._walk(mean_prediction, X)
        return self._reduce(np.add, self._answer(), X, caller, metadata) / self._n_members

    def _reduce(
        self, combine: np.ufunc, answer: Answer, X: Any, caller: str, metadata: dict[str, Any]
    ) -> Array:
        """The members' answers, combined in their order whatever `n_jobs` is."""
        table = self._table_for_clones(X)
        routed = self._routed(caller, metadata).get(_callee(self.estimator_, caller), {})
        answers = Parallel(self.n_jobs, prefer="threads", return_as="generator")(
            delayed(answer)(member, drawing.columns_of(table, number), **routed)
            for member, (drawing, number) in zip(self.estimators_, self._draws(), strict=True)
        )
        return reduce(combine, answers)


def _callee(member: Any, caller: str) -> str:
    """The method of a member that a method of the ensemble rests on."""
    if caller == "decision_function":
        return caller
    preferred = [caller, "predict_proba"] if caller == "predict_log_proba" else ["predict_proba"]
    return next((name for name in preferred if hasattr(member, name)), "predict")
