"""A fit lets go of its arrays at once: on a GPU, each would keep a block of scratch in use."""

import gc
import weakref

import numpy as np

from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.engine import grow
from problems import random_problem


def test_the_table_is_freed_without_a_garbage_collection():
    problem, backend = random_problem(0, 0, False, 40, 3, 2, np.float32), ArrayBackend()
    table = grow.encode(backend, problem.X, problem.plan)
    values = weakref.ref(table.lowest)
    gc.disable()
    try:
        grow.grow_forest(backend, table, problem.plan, range(2))
        del table
        assert values() is None
    finally:
        gc.enable()
