"""Choose `max_features` by the out-of-bag error."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from gpuforest.core.elementwise import Array
from gpuforest.engine import devices, diagnostics, grow
from gpuforest.engine.bags import Bags
from gpuforest.estimators.base import explaining_memory, progress_bar
from gpuforest.estimators.forest import AveragingForest
from gpuforest.estimators.rules import n_candidates
from gpuforest.estimators.training import kept, with_every_class
from gpuforest.tables.arrays import take_rows

_FACTORS = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8)


@dataclass(frozen=True, eq=False)
class Tuning:
    """The out-of-bag error rate or mean squared error that each `max_features` gave."""

    best: int  # the candidate of the lowest error; the smallest on a tie
    candidates: Array  # (n_candidates,) numbers of features, rising
    errors: Array  # (n_candidates,)


def tune_max_features(
    model: Any,
    X: Any,
    y: Any,
    candidates: Iterable[float | str | None] | None = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
) -> Tuning:
    """Grow the model's forest once for each candidate, on one encoding and the same bootstraps.

    `candidates` are values of `max_features`. By default they are the model's own, halved and
    doubled up to three times. The model need not be fitted, and is left as it is. The result has
    the `candidates` as numbers of features, their out-of-bag `errors`, and the `best` of them.
    """
    tuned = _checked_clone(model)
    setup = tuned._set_up(X, y, sample_weight, groups)
    training, plan, trees = setup.training, setup.plan, setup.start.trees
    counts = _counts(tuned, candidates, setup.matrix.shape[1])
    backend = tuned._fit_backend(setup.matrix, len(trees) * len(counts))
    matrix = devices.readable_by(backend, take_rows(setup.matrix, training.rows))
    y, bags = (
        kept(training.y, training.rows),
        Bags(plan.seed, training.n_rows, [(trees, plan.sampler)]),
    )

    def errors_on(table: Any, on_progress: Any) -> Array:
        def error_of(count: int) -> tuple[float, float]:
            own = replace(plan, rules=plan.rules._replace(max_features=count))
            forest = grow.grow_forest(backend, table, own, trees, on_progress)
            voters = tuned._voters(with_every_class(forest, training))
            return diagnostics.forest_error(backend, voters, matrix, y, bags)

        return np.array(list(map(error_of, counts)))

    with (
        progress_bar(len(trees) * len(counts), tuned.verbose) as on_progress,
        explaining_memory(backend, matrix, "tuning on"),
        backend.scratch(),
    ):
        errors, units = errors_on(grow.encode(backend, matrix, plan), on_progress).T
    best = counts[int(errors.argmin())]
    return Tuning(best, np.array(counts), diagnostics.out_of_unit(errors, units))


def _checked_clone(model: Any) -> Any:
    if not isinstance(model, AveragingForest):
        raise TypeError(
            f"tune_max_features needs a random forest or Extra Trees, not {type(model).__name__}."
        )
    if not model.bootstrap:
        raise ValueError("No row is out of bag unless the model has bootstrap=True.")
    tuned = clone(model)
    if reason := tuned._out_of_bag_flaw or tuned._own_vote:
        raise ValueError(
            f"tune_max_features measures a plain vote out of bag, but {type(model).__name__} "
            f"{reason}. Use scikit-learn's GridSearchCV."
        )
    if type(tuned)._grow_trees is not AveragingForest._grow_trees:
        raise ValueError(
            f"tune_max_features grows plain trees, which those of {type(model).__name__} are "
            "not. Use scikit-learn's GridSearchCV."
        )
    return tuned


def _counts(model: Any, candidates: Iterable[Any] | None, n_features: int) -> list[int]:
    if candidates is None:
        own = n_candidates(model.max_features, n_features)
        candidates = [max(1, int(own * factor)) for factor in _FACTORS]
    if isinstance(candidates, str) or not isinstance(candidates, Iterable):
        raise TypeError(f"candidates must be a list of values of max_features, not {candidates!r}.")
    counts = set()
    for candidate in candidates:
        clone(model).set_params(max_features=candidate)._check_parameters()
        counts.add(n_candidates(candidate, n_features))
    if not counts:
        raise ValueError("candidates is empty. Pass some values of max_features, or None.")
    return sorted(counts)
