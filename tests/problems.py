"""Random small problems for the engine, and a strict comparison of what backends make of them."""

from dataclasses import dataclass, replace

import numpy as np

from gpuforest.backends.array.gather import codes_at
from gpuforest.backends.cuda.tuning import Tuning
from gpuforest.core import criteria
from gpuforest.core.codes import EXACT_BINS, MAX_CODES
from gpuforest.core.records import Rules
from gpuforest.engine import grow, predict, sampling, target
from gpuforest.engine.categories import with_categories

# With these, 300 rows reach every size of node, several chunks, tiles and batches, and the spills.
SHRUNK = Tuning(
    batch_positions=500,
    sorted_cells=1000,
    long_column_rows=100,
    tiny_rows=12,
    small_rows=40,
    medium_rows=100,
    chunk_rows=48,
    medium_threads=64,
    large_threads=64,
    small_shared_bytes=1000,
    medium_shared_bytes=5000,
    spill_bytes=6000,
    level_shared_bytes=100,
    small_leaf_rows=6,
    walk_threads=64,
    staged_row_bytes=3000,
    staged_tree_bytes=512,
    streamed_bytes=8000,
)


@dataclass(frozen=True)
class Problem:
    X: np.ndarray
    X_test: np.ndarray
    plan: grow.Plan
    n_trees: int
    max_codes: int


def random_columns(rng, n_rows, n_features, dtype):
    tiny = np.finfo(dtype).smallest_subnormal
    kinds = [
        lambda: rng.normal(size=n_rows),
        lambda: rng.lognormal(0, 5, n_rows),
        lambda: rng.integers(0, 5, n_rows),
        lambda: rng.random(n_rows) < 0.1,
        lambda: np.full(n_rows, 3.0),
        lambda: rng.integers(-3, 4, n_rows) * tiny,
        lambda: rng.choice([-np.inf, -1, -0.0, 0.0, np.finfo(dtype).max, np.inf], n_rows),
    ]
    odds = rng.dirichlet([2, 1, 1, 1, 0.5, 0.3, 0.3])
    X = np.stack([kinds[rng.choice(len(kinds), p=odds)]() for _ in range(n_features)], 1)
    X = X.astype(dtype)
    if rng.random() < 0.5:
        X[rng.random(X.shape) < rng.choice([0, 0, 0.05, 0.5, 1], n_features)] = np.nan
    return X


def random_problem(seed, criterion, random_cuts, n_rows, n_features, n_classes, dtype):
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    X = random_columns(rng, n_rows + 40, n_features, dtype)
    signal = np.argsort(np.argsort(X[:n_rows, 0])) / n_rows + rng.random(n_rows) * pick(0, 0.3, 3)
    if criterion == criteria.SQUARED_ERROR:
        y = pick(signal, np.round(signal * 4), 1e9 + signal, np.exp(signal * 8) * 1e-200)
        aim = target.real_target(y)
    else:
        n_classes = 2 if criterion == criteria.BINARY_GINI else n_classes
        aim = target.class_target((signal * n_classes).astype(int) % n_classes, n_classes)

    weights = pick(rng.random(n_rows), rng.lognormal(0, 12, n_rows)) + 1e-30
    if rng.random() < 0.3:
        unit = target.unit_of(weights)
        aim = aim._replace(row_weights=target.unit_weights(weights, unit), weight_unit=unit)
    max_bins, min_rows_leaf = pick(512, 256, 256, 7, 2, 1000, EXACT_BINS), pick(1, 1, 1, 2, 9)
    n_pooled = pick(None, None, None, 1 + n_features // 2)
    rules = Rules(
        criterion=criterion,
        max_features=int(rng.integers(1, 1 + pick(1, n_pooled or n_features))),
        max_bins=max_bins,
        random_cuts=random_cuts,
        max_depth=pick(2**31 - 1, 2**31 - 1, 1, 4),
        min_rows_split=max(pick(2, 2, 7), 2 * min_rows_leaf),
        min_rows_leaf=min_rows_leaf,
        min_weight_fraction=pick(0.0, 0.0, 0.0, 0.02),
        min_gain_fraction=pick(0.0, 0.0, 0.0, 0.002),
        small_node_rows=pick(256, 60),
        small_node_bins=max_bins if max_bins == EXACT_BINS else min(max_bins, pick(64, 8)),
    )
    sampler = pick(
        sampling.Bootstrap(n_rows, n_rows),
        sampling.Bootstrap(n_rows, 3 * n_rows, weights),
        sampling.AllRows(n_rows),
        sampling.AllRows(n_rows, rng.integers(1, 100_000, n_rows)),
    )
    plan = grow.Plan(aim, rules, sampler, seed, n_pooled_features=n_pooled)
    if aim.n_classes:
        class_weights = rng.random(aim.n_classes) + 0.01
        options = {}, {}, {"class_weights": class_weights}, {"balance_each_tree": True}
        plan = replace(plan, **pick(*options))
    return Problem(
        X[:n_rows], X[n_rows // 2 :], plan, pick(1, 2, 4), pick(MAX_CODES, MAX_CODES, 50)
    )


def with_categorical_columns(problem, seed, most_levels=70_000):
    """The same problem, with some columns replaced by levels. They are few, many or ids."""
    rng, n_rows = np.random.default_rng(seed), len(problem.X)
    X = np.concatenate([problem.X[: n_rows // 2], problem.X_test])
    n_levels = rng.choice([0, 0, 1, 2, 3, 5, 12, 40, 700, 70_000], X.shape[1]).astype(np.int32)
    n_levels[0] = rng.choice([4, 9, 100])
    n_levels[n_levels > 700] = rng.choice([700, 40_000, most_levels])
    signal = np.argsort(np.argsort(X[:, 0])) / len(X)
    for feature in np.flatnonzero(n_levels):
        spread = rng.random(len(X)) ** rng.choice([1, 4]) if feature else signal
        levels = rng.permutation(n_levels[feature])[(spread * n_levels[feature]).astype(int)]
        X[:, feature] = np.where(rng.random(len(X)) < rng.choice([0, 0, 0.2]), np.nan, levels)
    aim = problem.plan.target._replace(n_levels=n_levels, is_noise=rng.random() < 0.1)
    plan = replace(problem.plan, target=aim)
    return replace(problem, X=X[:n_rows], X_test=X[n_rows // 2 :], plan=plan)


def solve(backend, problem):
    """Everything that must not depend on the backend, as named host arrays."""
    plan = problem.plan
    with backend.scratch():
        table = backend.encode(problem.X, problem.max_codes)
        found = {name: backend.to_host(getattr(table, name)) for name in table._fields[1:4]}
        rows, features = map(backend.to_device, np.indices(problem.X.shape).reshape(2, -1))
        found["codes"] = backend.to_host(codes_at(table, rows, features))
        table = with_categories(backend, table, problem.X, plan.target, problem.max_codes)
        forest = grow.grow_forest(backend, table, plan, range(problem.n_trees))
    host = forest.on_host()
    found |= {"leaf_start": host.leaf_start, **host.branches._asdict(), **host.leaves._asdict()}
    if host.stated is not None:
        found |= host.stated._asdict()
    if host.level_orders is not None:
        found |= host.level_orders._asdict()
    found["prediction"] = predict.mean_prediction(backend, forest, problem.X_test)
    found["leaves"] = predict.find_leaves(backend, forest, problem.X_test)
    if isinstance(plan.sampler, sampling.Bootstrap):
        oob = predict.out_of_bag_prediction(backend, forest, problem.X, plan.sampler, plan.seed)
        found["oob"] = np.nan_to_num(oob, nan=-1.0)
    return found


def assert_identical(found, expected):
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(found[name], array, err_msg=name, strict=True)
        assert np.asarray(found[name]).tobytes() == np.asarray(array).tobytes(), name
