"""What the commands do where there are GPUs, against a stand-in for CuPy."""

import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.engine import devices


@pytest.fixture
def opened(monkeypatch):
    """The GPU of each backend that is opened, or None, on a machine with two."""
    runtime = SimpleNamespace(
        getDevice=lambda: 0,
        getDeviceCount=lambda: 2,
        getDeviceProperties=lambda i: {"name": b"Card %d" % i, "totalGlobalMem": 2 ** (33 + i)},
    )
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=SimpleNamespace(runtime=runtime)))
    monkeypatch.setattr(devices, "_count_gpus", lambda: 2)
    gpus = []
    monkeypatch.setattr(devices, "_open", lambda gpu, *_: gpus.append(gpu) or ArrayBackend(0))
    return gpus


def test_info_lists_each_gpu(run, opened):
    report = run("info").out
    assert re.search(r"cuda:0 +Card 0, 8 GiB\n +cuda:1 +Card 1, 16 GiB", report)
    assert re.search("cuda +available", report)


def test_the_cuda_row_of_bench_fits_and_predicts_on_the_gpu(run, opened):
    report = run("bench --rows 100 --trees 1 --backend cuda").out
    assert re.findall(r"^  (\S+) .*x +[0-9.]+$", report, re.MULTILINE) == ["cuda", "scikit-learn"]
    assert set(opened) == {0}


def test_a_named_gpu_is_used_or_else_refused(run, fail, opened):
    Path("data.csv").write_text("x,y\n1,a\n2,b\n")
    run("fit data.csv -t y -o model -e DecisionTree --device cuda:1")
    run("predict model data.csv --device cuda:1")
    assert set(opened) == {1}
    assert "cuda:2" in fail("predict model data.csv --device cuda:2")
