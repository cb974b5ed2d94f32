"""Markers for what a machine may lack, and the fixtures that run a test on every device."""

import os

import pytest
from hypothesis import HealthCheck, settings

from emulator import emulator_missing
from emulator.nvrtc import nvrtc_missing
from gpuforest.engine.devices import why_no_gpu

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

TOOLCHAIN = {"emulator": emulator_missing, "nvrtc": nvrtc_missing}


def pytest_addoption(parser):
    parser.addoption("--large", action="store_true", help="also run tests that need gigabytes")


def pytest_runtest_setup(item):
    if item.get_closest_marker("large") and not item.config.getoption("--large"):
        pytest.skip("needs gigabytes of memory; pass --large")
    if item.get_closest_marker("gpu") and (reason := why_no_gpu()):
        pytest.skip(f"no GPU: {reason}")
    for marker, missing in TOOLCHAIN.items():
        if item.get_closest_marker(marker) and (reason := missing()):
            if os.environ.get("GPUFOREST_REQUIRE_TOOLCHAIN"):
                pytest.fail(reason)
            pytest.skip(reason)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param
