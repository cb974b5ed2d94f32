"""ForesTexter (Wu, Ye, Zhang, Ng and Ho, 2014): a forest for text with a rare class."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gpuforest.backends.protocol import Backend
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest, Scaling
from gpuforest.core.sparse import is_scipy_sparse
from gpuforest.engine.computed import grow_computed
from gpuforest.engine.grow import Plan
from gpuforest.estimators.parameters import PARAMETERS, Parameter, documented, numbers
from gpuforest.variants.combining import SummingForest
from gpuforest.variants.one_output import OneOutputForest
from gpuforest.variants.scaling import ranges, standardising
from gpuforest.variants.texter_splits import TexterSplits


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class ForesTexterClassifier(SummingForest, OneOutputForest):
    """A forest for text with a rare class, whose nodes split by a linear support vector machine.

    After Wu, Ye, Zhang, Ng and Ho (2014), "ForesTexter: An efficient random forest algorithm for
    imbalanced text categorization"; the weights, quotas and defaults are our reconstruction.

    A node draws half of its features from those that point to its rarer class and half from those
    that point away, in proportion to the root of their chi-square. The machine weighs both classes
    equally. With more than two classes, each node sets a random one of its own against the rest.
    Where the machine does not part the rows, the best of the drawn features does.

    A sparse X is never made dense, and a row has a feature where it is above 0. In a dense X, or
    one with categories, that is above the node's median, so the two forms give different trees.
    The fitted attributes are those of `RandomForestClassifier`.

    >>> from sklearn.feature_extraction.text import CountVectorizer
    >>> texts = ["late goal wins", "rain all week", "sun and rain", "wind and sun"] * 5
    >>> words = CountVectorizer().fit(texts)
    >>> model = ForesTexterClassifier(20, random_state=0)
    >>> model = model.fit(words.transform(texts), ["sport", "other", "other", "other"] * 5)
    >>> model.predict(words.transform(["a late goal wins it"])).tolist()
    ['sport']
    """

    C: float = 1.0
    min_samples_split: float = 5

    _own_parameters: ClassVar[dict[str, Parameter]] = OneOutputForest._own_parameters | {
        "C": Parameter(
            numbers("[1e-9, 1e9]"), "What a node's machine pays for a row's squared hinge loss."
        ),
        "max_features": Parameter(
            PARAMETERS["max_features"].values,
            "How many features a node's machine gets; never fewer than two if X has them. A float "
            "is a share of the features, and None is all of them.",
        ),
    }

    def _grow_trees(
        self,
        backend: Backend,
        X: Array,
        plan: Plan,
        trees: range,
        on_progress: Callable[[int], object],
    ) -> Forest:
        n_terms = min(max(2, plan.rules.max_features), X.shape[1])
        splitter = TexterSplits(backend, n_terms, float(self.C)).splitter()
        scaling = _keeping_zeros(X) if is_scipy_sparse(X) else standardising(X, None)
        return grow_computed(backend, X, plan, splitter, scaling, trees, on_progress)


def _keeping_zeros(X: Array) -> Scaling:
    lowest, highest, _ = ranges(X)
    reach = np.maximum(highest, -lowest)
    return Scaling(np.zeros(X.shape[1]), 1 / np.where(reach > 2.0**-1000, reach, 1.0))
