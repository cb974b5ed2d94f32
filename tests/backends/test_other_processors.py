"""The code that Numba makes for a processor without AVX-512 grows the same forest."""

import os
import subprocess
import sys

import pytest

from gpuforest.backends.numba import avx512

SCRIPT = """
import numpy as np
from gpuforest import RandomForestRegressor
from gpuforest.backends.numba import avx512

assert not avx512.is_there()
rng = np.random.default_rng(0)
X, y = rng.normal(size=(1025, 9)).astype(np.float32), rng.normal(size=1025)
X[::5, 0] = np.nan
tuned, plain = (
    RandomForestRegressor(3, max_features=3, random_state=0, device="cpu", backend=backend)
    .fit(X, y).set_params(backend="array").predict(X)
    for backend in ("auto", "array")
)
np.testing.assert_array_equal(tuned, plain)
"""


@pytest.mark.skipif(not avx512.is_there(), reason="the other tests run without AVX-512 here")
def test_avx2_grows_the_array_forest():
    haswell = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+64bit,+avx,+avx2"}
    subprocess.run([sys.executable, "-c", SCRIPT], env=os.environ | haswell, check=True)
