"""Everything public gives the CPU's answers on a GPU, from host input and from device input.

The emulated GPU is the second of two, so an array that is made on the wrong one is refused.
"""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import public
from emulator import plugged_in
from gpuforest import inspection

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")

SETTING = public.Setting.of(70, n_estimators=3, max_depth=3, device="cpu", backend="array")


@pytest.fixture(
    params=[
        pytest.param("emulator", marks=pytest.mark.emulator),
        pytest.param("gpu", marks=pytest.mark.gpu),
    ]
)
def cupy(request, use):
    if use == "dask":  # which looks for the real CuPy when it is first imported
        pytest.importorskip("gpuforest.dask", exc_type=ImportError)
    if request.param == "gpu":
        yield pytest.importorskip("cupy")
        return
    with plugged_in() as stand_in:
        yield stand_in


@pytest.mark.parametrize("use", public.USES)
def test_the_answers_are_those_of_the_cpu(use, cupy):
    last = 0 if use == "dask" else cupy.cuda.runtime.getDeviceCount() - 1

    def upload(array):
        with cupy.cuda.Device(last):
            return cupy.asarray(array)

    expected = public.answers(use, SETTING)
    on_gpu = SETTING.parameters | {"device": f"cuda:{last}" if last else "cuda", "backend": "auto"}
    for place in (np.asarray, upload):
        found = public.answers(use, replace(SETTING, parameters=on_gpu, place=place))
        assert public.difference(found, expected) <= public.ROUNDING


def test_every_inspection_function_has_a_use():
    assert set(inspection.__all__) - public.USES.keys() == {"InteractionStrength"}


def test_only_rounding_counts_as_a_small_difference():
    answer = np.array([4.0, np.nan, np.inf])
    changed = [[4, np.nan, np.inf], [5, np.nan, np.inf], [4, 0, np.inf], [4, np.nan], [4, 0, 0]]
    found = [public.difference([np.array(x)], [answer]) for x in changed]
    assert found == [0, 0.25, np.inf, np.inf, np.inf]
