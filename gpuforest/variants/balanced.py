"""The balanced random forest (Chen, Liaw and Breiman, 2004)."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.core.elementwise import Array
from gpuforest.core.records import ROW_MASK
from gpuforest.engine.class_sampling import BalancedBootstrap
from gpuforest.engine.grow import Plan
from gpuforest.estimators.parameters import NONE, Parameter, Values, documented, numbers
from gpuforest.estimators.supervised import Job
from gpuforest.estimators.training import Training, kept
from gpuforest.tables.schema import Schema
from gpuforest.variants.one_output import ALWAYS_BOOTSTRAPS, LISTED_CLASS_WEIGHTS, OneOutputForest

_POSITIVE = numbers("(0, inf)")


class BalancedDraws(NamedTuple):
    """As `RowDraws`, for a `BalancedBootstrap`."""

    rows: Array | None
    n_rows: int
    n_draws: int
    weights: Array | None
    labels: Array  # (n_rows,) from 0 without gaps

    def sampler(self) -> BalancedBootstrap:
        return BalancedBootstrap(self.labels, self.n_draws, self.weights)

    def of_tree(self, tree_key: Array) -> Array:
        entries, _ = self.sampler().entries(ArrayBackend(), tree_key[None])
        places = np.repeat(entries & ROW_MASK, entries >> 32)
        return (places if self.rows is None else kept(self.rows, places)).astype(np.int32)


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class BalancedRandomForestClassifier(OneOutputForest):
    """A random forest whose trees each draw equally many rows of every class.

    After Chen, Liaw and Breiman (2004), "Using Random Forest to Learn Imbalanced Data". Each tree
    draws, with replacement, as many rows from each class as the smallest has. So rare classes are
    found more often, and `predict_proba` is as if all classes were equally common.

    The fitted attributes are those of `RandomForestClassifier`.

    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(1000, weights=[0.95], flip_y=0, random_state=0)
    >>> model = BalancedRandomForestClassifier(random_state=0).fit(X, y)
    >>> np.bincount(y[model.estimators_samples_[0]]).tolist()
    [50, 50]
    """

    _own_parameters: ClassVar[dict[str, Parameter]] = OneOutputForest._own_parameters | {
        "bootstrap": ALWAYS_BOOTSTRAPS,
        "max_samples": Parameter(
            Values(_POSITIVE.names, lambda x: _POSITIVE.accepts(x) and not isinstance(x, Integral))
            | NONE,
            "The draws from each class, as a share of the rows of the smallest. None is 1.0.",
        ),
        "class_weight": LISTED_CLASS_WEIGHTS,
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Grow the trees. If this fails or is interrupted, the estimator stays as it was.

        `sample_weight` is a row's chance within its class. At zero, a row is as good as absent.
        """
        if groups is not None:
            raise ValueError(
                "A balanced forest draws rows class by class, so it cannot draw whole groups. "
                "Use RandomForestClassifier(class_weight='balanced') with groups."
            )
        return super().fit(X, y, sample_weight)

    def _plan(
        self, training: Training, schema: Schema, n_features: int, seed: int, n_draws: int | None
    ) -> Plan:
        plan = super()._plan(training, schema, n_features, seed, n_draws)
        return replace(plan, sampler=_draws(training, n_draws).sampler())

    def _row_draws(self, job: Job) -> Any:
        return _draws(job.training, job.n_draws)


def _draws(training: Training, n_draws: int | None) -> BalancedDraws:
    assert n_draws is not None
    weights = None if training.weights is None else np.array(training.weights)
    labels = training.target.y.astype(np.min_scalar_type(-training.target.n_classes))
    return BalancedDraws(training.rows, training.n_rows, n_draws, weights, labels)
