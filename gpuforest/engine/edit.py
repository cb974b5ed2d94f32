"""New forests from grown ones. They are made on the host, so they suit every backend."""

from typing import Any

import numpy as np

from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest, narrow


def extended(forest: Forest, more: Forest) -> Forest:
    return ArrayBackend().join([forest.on_host(), more.on_host()])


def with_leaves(forest: Forest, n_outputs: int, **columns: Any) -> Forest:
    """The same splits, with some columns of the leaves replaced by host arrays."""
    host = forest.on_host()
    leaves = narrow(host.leaves._replace(**columns))
    return Forest(
        host.branches, leaves, host.leaf_start, host.n_features, n_outputs, host.gain_exponent
    )


def relabelled(forest: Forest, labels: Array, n_classes: int) -> Forest:
    """A classifier of `n_classes`, from one that knows only these rising labels among them."""
    label = labels.astype(np.int32)[forest.on_host().leaves.label]
    return with_leaves(forest, n_classes, label=label)
