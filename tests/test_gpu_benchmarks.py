"""The parts of the GPU benchmarks that need no GPU."""

import json
import sys

import pytest

from benchmarks import bandwidth, gpu_check, gpu_targets
from benchmarks.kernel_report import Needs, occupancy, parse_needs
from emulator.nvrtc import compile_and_report


def test_a_part_that_fails_hangs_or_is_missing_stops_no_other(tmp_path, monkeypatch):
    python = [sys.executable, "-S", "-c"]
    parts = {
        "tests": gpu_check.Part(60, [*python, "raise SystemExit(1)"]),
        "memcheck": gpu_check.Part(60, ["no-such-sanitizer"]),
        "speed": gpu_check.Part(0, [*python, "import time; time.sleep(600)"]),
        "shapes": gpu_check.Part(60, [*python, "print('measured')"]),
    }
    monkeypatch.setattr(gpu_check, "plan", lambda options: parts)
    assert gpu_check.main(["--out", str(tmp_path)]) == 1
    verdicts = [line.split()[1] for line in (tmp_path / "summary.txt").read_text().splitlines()]
    assert verdicts == ["FAILED", "NO", "STOPPED", "passed"]
    assert (tmp_path / "shapes.log").read_text() == "measured\n"


def test_each_target_is_met_missed_or_not_measured(tmp_path, capsys):
    rows = [
        {"case": "binary:1000000", "library": library, "fit": {"median_seconds": seconds}}
        for library, seconds in [("gpuforest", 0.4), ("sklearn", 20.0)]
    ]
    (tmp_path / "speed.json").write_text(json.dumps({"results": rows}))
    assert gpu_targets.main(tmp_path) == 1
    table = capsys.readouterr().out
    assert "fit | 400 ms | 500 ms | met" in table
    assert "scikit-learn | 50.0 | 100 | MISSED" in table
    assert "covertype, fit |  | 300 ms | not measured" in table


@pytest.mark.parametrize(
    ("registers", "n_threads", "n_bytes", "n_warps"),
    [(32, 256, 0, 64), (33, 256, 0, 48), (64, 64, 0, 32), (16, 32, 0, 32), (32, 256, 57_456, 24)],
)
def test_occupancy_is_bound_by_registers_blocks_or_memory(registers, n_threads, n_bytes, n_warps):
    assert occupancy(Needs(registers, 0, 0, 0), n_threads, n_bytes) == n_warps / 64


@pytest.mark.nvrtc
def test_the_assembler_report_is_read():
    source = """extern "C" __global__ void turn(int* x) {
        __shared__ int cells[64];
        cells[threadIdx.x] = x[threadIdx.x];
        __syncthreads();
        x[threadIdx.x] = cells[63 - threadIdx.x];
    }"""
    registers, *others = parse_needs(compile_and_report(source, "sm_90")[1])["turn"]
    assert registers > 0
    assert others == [0, 0, 256]


def test_the_profilers_launches_are_summed_by_kernel():
    metrics = bandwidth.TIME, bandwidth.READ, bandwidth.WRITTEN, bandwidth.ISSUED, bandwidth.CYCLES
    launches = [("split_medium", "(64, 1, 1)", "1,000,000")] * 2 + [("brief", "(32, 1, 1)", "9")]
    lines = ["==PROF== Connected", '"Kernel Name","Block Size","Metric Name","Metric Value"']
    for kernel, block, time in launches:
        values = time, "300,000,000", "200,000,000", "1", "4"
        lines += [f'"{kernel}","{block}","{x}","{y}"' for x, y in zip(metrics, values, strict=True)]
    (line,) = bandwidth.lines_of("case", bandwidth.totals_by_kernel("\n".join(lines)), 1e12)
    assert (line[1], *line[3:]) == ("split_medium, 64 threads", "1.0 GB", "50%", "25%")
