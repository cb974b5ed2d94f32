"""The code that Numba makes for older processors grows and walks the same forest."""

import os
import subprocess
import sys

import pytest

from gpuforest.backends.numba.instruction import has

SCRIPT = """
import sys
import numpy as np
from gpuforest import RandomForestRegressor
from gpuforest.backends.numba.instruction import has

assert not has(sys.argv[1])
rng = np.random.default_rng(0)
X, y = rng.normal(size=(1025, 9)).astype(np.float32), rng.normal(size=1025)
X[::5, 0] = np.nan
tuned, plain = (
    RandomForestRegressor(3, max_features=3, random_state=0, device="cpu", backend=backend)
    .fit(X, y).predict(X)
    for backend in ("auto", "array")
)
np.testing.assert_array_equal(tuned, plain)
"""


@pytest.mark.parametrize(
    ("lacking", "name", "features"),
    [("avx512bw", "haswell", "+64bit,+avx,+avx2"), ("avx2", "x86-64", "+64bit")],
)
def test_a_processor_without_an_extension_gives_the_array_forest(lacking, name, features):
    if not has(lacking):
        pytest.skip(f"the other tests run without {lacking} here")
    processor = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
    subprocess.run([sys.executable, "-c", SCRIPT, lacking], env=os.environ | processor, check=True)
