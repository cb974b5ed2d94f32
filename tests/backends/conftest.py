import pytest

from emulator import EmulatedRuntime


@pytest.fixture(
    params=[
        pytest.param("emulator", marks=pytest.mark.emulator),
        pytest.param("gpu", marks=pytest.mark.gpu),
    ],
    scope="session",
)
def cuda_runtime(request):
    if request.param == "emulator":
        return EmulatedRuntime()
    from gpuforest.backends.cuda.runtime import Runtime

    return Runtime()
