"""Trees grown on only the rows that they drew are those of the whole table."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.core import criteria, keys
from gpuforest.engine import grow, sampling
from gpuforest.engine.drawn_rows import grow_on_drawn_rows, rows_of
from problems import random_problem, with_categorical_columns


def arrays_of(forest):
    host = forest.on_host()
    return [host.leaf_start, *host.branches, *host.leaves, *(host.level_orders or ())]


@pytest.mark.parametrize("seed", range(18))
def test_drawn_rows_give_the_trees_of_the_whole_table(seed):
    criterion = (criteria.SQUARED_ERROR, criteria.GINI)[seed % 2]
    problem = random_problem(seed, criterion, seed % 5 == 0, 400, 5, 3, np.float32)
    if seed % 3:
        problem = with_categorical_columns(problem, seed)
    rng = np.random.default_rng(seed)
    samplers = [
        sampling.Bootstrap(400, 45),
        sampling.Bootstrap(400, 45, rng.random(400) + 0.1),
        sampling.Bootstrap(400, 150),
        sampling.GroupBootstrap(np.arange(400) % 50, 100),
    ]
    plan, backend = replace(problem.plan, sampler=samplers[seed // 2 % 4]), ArrayBackend()
    table = grow.encode(backend, csr_array(problem.X) if seed > 13 else problem.X, plan)
    whole = grow.grow_forest(backend, table, plan, range(2))

    fetch, tree_keys = partial(rows_of, table), keys.tree_keys(plan.seed, 0, 2)
    found = backend.keep(grow_on_drawn_rows(backend, backend, fetch, plan, tree_keys))
    for actual, expected in zip(arrays_of(found), arrays_of(whole), strict=True):
        assert_array_equal(actual, expected, strict=True)
