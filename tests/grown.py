"""Small forests straight from the engine, and a row-by-row walk to check them against."""

import numpy as np

from gpuforest.backends.numba.backend import NumbaBackend
from gpuforest.core import criteria
from gpuforest.core.codes import EXACT_BINS
from gpuforest.core.records import Rules
from gpuforest.engine import grow, sampling, target


def noisy_table(n_rows=300, n_classes=0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4)).astype(np.float32)
    y = 5 * (X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=n_rows))
    return X, np.argsort(np.argsort(y)) * n_classes // n_rows if n_classes else y


def plan_for(X, y, criterion, weights=None, bootstrap=False, **rules):
    """Exact splits on all features."""
    is_class = criterion in (criteria.BINARY_GINI, criteria.GINI, criteria.ENTROPY)
    aim = target.class_target(y, int(y.max()) + 1) if is_class else target.real_target(y)
    if weights is not None:
        unit = target.unit_of(weights)
        aim = aim._replace(row_weights=target.unit_weights(weights, unit), weight_unit=unit)
    rules = Rules(criterion, X.shape[1], EXACT_BINS, small_node_bins=EXACT_BINS)._replace(**rules)
    sampler = sampling.Bootstrap(len(X), len(X)) if bootstrap else sampling.AllRows(len(X))
    return grow.Plan(aim, rules, sampler, seed=0)


def grown(X, plan, n_trees=1, backend=None):
    backend = backend or NumbaBackend()
    with backend.scratch():
        return grow.grow_forest(backend, grow.encode(backend, X, plan), plan, range(n_trees))


def path_of(nodes, row):
    path = [0]
    while nodes.children_left[node := path[-1]] >= 0:
        x = float(row[nodes.feature[node]])
        goes_left = nodes.missing_go_to_left[node] if np.isnan(x) else x <= nodes.threshold[node]
        path.append((nodes.children_left if goes_left else nodes.children_right)[node])
    return path


def rows_of_nodes(nodes, X):
    rows = [[] for _ in nodes.feature]
    for number, row in enumerate(X):
        for node in path_of(nodes, row):
            rows[node].append(number)
    return rows
