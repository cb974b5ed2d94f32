"""C4.5, release 8."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gpuforest.backends.protocol import Backend
from gpuforest.engine.multiway.grow import Cases, grow
from gpuforest.engine.multiway.prune import Pruner, collapse
from gpuforest.engine.multiway.rules import GainRatio
from gpuforest.estimators.parameters import BOOLEANS, NONE, Parameter, documented, integers, numbers
from gpuforest.tables.schema import ORDERED, Schema
from gpuforest.variants.multiway import MultiwayTree, n_levels_of


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class C45Classifier(MultiwayTree):
    """A pruned tree that splits by gain ratio: Quinlan (1993), "C4.5", with his release 8 (1996).

    A category gets a branch per level, and a number or ordered category a threshold. A row whose
    value is missing or was never seen goes down every branch, in proportion to their weights. One
    whose level did not reach a node in training gets that node's class shares.

    A fit holds at most 8 extra parts per row, or about a million if that is more. Beyond that,
    the lightest parts each take a single branch, drawn by weight. Predictions are always exact.

    A fit sets `classes_`, `n_classes_`, `n_features_in_`, `feature_importances_` and `device_`,
    and `feature_names_in_` if X names its columns.

    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> C45Classifier().fit(X, y).rules().splitlines()[0]
    'if x3 <= 0.6 then 0 (50 cases)'
    """

    min_cases: int = 2
    confidence: float | None = 0.25
    subtree_raising: bool = True

    _own_parameters: ClassVar[dict[str, Parameter]] = MultiwayTree._own_parameters | {
        "min_cases": Parameter(
            integers(1), "The cases that two branches of a split must each get."
        ),
        "confidence": Parameter(
            numbers("(0, 0.5]") | NONE,
            "The confidence level of the errors that pruning expects. Lower values prune more. "
            "None removes only the subtrees that make no fewer training errors than a leaf.",
        ),
        "subtree_raising": Parameter(
            BOOLEANS, "Whether pruning may put a node's heaviest child in its place."
        ),
    }

    def _learn(self, backend: Backend, cases: Cases, schema: Schema) -> dict[str, Any]:
        n_levels = np.array(branching_levels(schema))
        draft, entries = grow(cases, GainRatio(backend, cases, n_levels, float(self.min_cases)))
        entries = collapse(draft, entries)
        if self.confidence is None:
            return {"_tree": draft.finished()}
        pruner = Pruner(draft, cases, float(self.confidence), bool(self.subtree_raising))
        return {"_tree": pruner.prune(entries)}


def branching_levels(schema: Schema) -> list[int]:
    """Of each feature; 0 for one that takes thresholds."""
    return [0 if column.kind == ORDERED else n_levels_of(column) for column in schema.columns]
