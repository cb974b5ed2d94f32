"""What the compiler and the emulator tell about the kernels. It needs g++ and NVRTC, and no GPU.

    python -m benchmarks.kernel_report

Small jobs run on the emulator, which is given an H100's limits, so each kernel is listed with the
defines, threads and shared memory that it is launched with. Registers, spills and stack are from
the assembler, for sm_90. Occupancy is the share of a multiprocessor's 64 warps that these allow.
"""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import gpuforest
from benchmarks import public, report, workloads
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.backends.cuda.runtime import Runtime
from gpuforest.backends.cuda.split import Grower
from gpuforest.backends.cuda.tuning import Tuning

sys.path.append(str(Path(__file__).parents[1] / "tests"))
emulator, cuda, nvrtc = (import_module(f"emulator{name}") for name in ("", ".cuda", ".nvrtc"))

H100 = {"MaxSharedMemoryPerBlockOptin": 227 << 10, "MultiProcessorCount": 132}
WARPS, BLOCKS, REGISTERS, SHARED_BYTES = 64, 32, 2**16, 228 << 10  # of one multiprocessor
N_ROWS = 5000
TUNING = Tuning(medium_rows=1000, chunk_rows=500)  # so that a few rows make large nodes
OTHER_USES = (
    "categories",
    "FeatureWeightedForestClassifier",
    "sparse",
    "IsolationForest",
    "RandomForestQuantileRegressor",
    "oob_curve",
    "oob_permutation_importance",
    "nearest_rows",
    "outlier_scores",
    "proximity",
    "shap_values",
)
COSTS = ("launches", "array operations", "waits")


class Launch(NamedTuple):
    kernel: str
    source: str
    n_threads: int
    shared_bytes: int  # dynamic


class Needs(NamedTuple):
    """Of one kernel: per thread, but for the static shared memory of its block."""

    registers: int
    spilled_bytes: int
    stack_bytes: int
    shared_bytes: int


def parse_needs(log: str) -> dict[str, Needs]:
    def number(text: str, unit: str) -> int:
        return int(found[1]) if (found := re.search(rf"(\d+) {unit}", text)) else 0

    units = "registers", "bytes spill stores", "bytes stack frame", "bytes smem"
    entries = log.split("Compiling entry function '")[1:]
    return {text.partition("'")[0]: Needs(*(number(text, x) for x in units)) for text in entries}


def occupancy(needs: Needs, n_threads: int, dynamic_bytes: int) -> float:
    """A warp gets registers by 256, in one of four files; a block bytes by 128, and 1 KiB more."""
    n_warps = -(-n_threads // 32)
    by_registers = 4 * (REGISTERS // 4 // (256 * -(-needs.registers // 8))) // n_warps
    by_memory = SHARED_BYTES // (128 * -(-(needs.shared_bytes + dynamic_bytes + 1024) // 128))
    return min(BLOCKS, WARPS // n_warps, by_registers, by_memory) * n_warps / WARPS


def jobs() -> Iterator[tuple[str, public.Steps]]:
    setting = public.Setting.of(N_ROWS, n_estimators=2, device="cuda")
    forest = gpuforest.RandomForestClassifier
    yield "binary", public.fit_and_predict(forest, setting)
    X, y = workloads.regression(N_ROWS)
    yield "regression", public.fit_and_predict(gpuforest.RandomForestRegressor, setting, X, y)
    yield "7 classes", public.fit_and_predict(forest, setting, *workloads.multiclass(N_ROWS))
    yield "Extra Trees", public.USES["ExtraTreesClassifier"](setting)
    yield "weights", public.fit_and_predict(forest, setting, weights=setting.quantity)
    setting = replace(setting, X=setting.X[:2000], labels=setting.labels[:2000])
    for use in OTHER_USES:
        yield use, public.USES[use](setting)


def watch(steps: public.Steps) -> tuple[list[Launch], dict[str, list[Counter[str]]]]:
    """The distinct launches of a job, and what each step and each level of it costs the host."""
    launches: dict[Launch, None] = {}
    costs: dict[str, list[Counter[str]]] = defaultdict(list)
    plain_launch, plain_level = Runtime.launch, Grower.split_level

    def launch(runtime: Any, function: Any, n_blocks: int, n_threads: int, *rest: Any) -> None:
        launches[Launch(function.name, function.kernel.source, n_threads, rest[-1])] = None
        plain_launch(runtime, function, n_blocks, n_threads, *rest)

    def counted(name: str, call: Callable[[], Any]) -> Any:
        before, result = cuda.tally.copy(), call()
        costs[name].append(cuda.tally - before)
        return result

    def split_level(*arguments: Any) -> Any:
        return counted("each level", partial(plain_level, *arguments))

    with (
        mock.patch.object(Runtime, "launch", launch),
        mock.patch.object(Grower, "split_level", split_level),
    ):
        for name, step in steps:
            counted(name, step)
    return list(launches), costs


@cache
def needs_in(source: str) -> dict[str, Needs]:
    return parse_needs(nvrtc.compile_and_report(source, "sm_90")[1])


def print_kernels(launches: dict[str, list[Launch]]) -> None:
    """Under the first job that launched each. The defines are those that are not 0."""
    sizes = "threads", "registers", "spilled B", "stack B", "static shared B", "dynamic shared B"
    print(report.markdown_header(("job", "kernel", "defines", *sizes, "occupancy")))
    listed = set()
    for job, own in launches.items():
        for kernel, source, n_threads, n_bytes in own:
            if (key := (kernel, source, n_threads if n_bytes else 0)) in listed:
                continue
            listed.add(key)
            needs, head = needs_in(source)[kernel], source.partition("#line")[0]
            defines = " ".join(map("=".join, re.findall(r"#define (\w+) ([1-9]\d*)", head)))
            numbers = map(str, (n_threads, *needs, n_bytes))
            share = f"{occupancy(needs, n_threads, n_bytes):.0%}"
            print(report.markdown_row([job, kernel, defines, *numbers, share]), flush=True)


def print_costs(costs: dict[str, dict[str, list[Counter[str]]]]) -> None:
    print(report.markdown_header(("job", "step", "times", *COSTS)))
    for job, steps in costs.items():
        for step, counts in steps.items():
            ends = [{min(x[cost] for x in counts), max(x[cost] for x in counts)} for cost in COSTS]
            ranges = [" to ".join(map(str, sorted(pair))) for pair in ends]
            print(report.markdown_row([job, step, str(len(counts)), *ranges]))


def main() -> None:
    if reason := emulator.emulator_missing() or nvrtc.nvrtc_missing():
        sys.exit(reason)
    launches, costs = {}, {}
    cuda.LIMITS.update(H100)
    with emulator.plugged_in(), mock.patch.object(CudaBackend, "tuning", TUNING):
        for job, steps in jobs():
            launches[job], costs[job] = watch(steps)
    print_costs(costs)
    print("\nArray operations are CuPy's own kernels; waits are the host's, for the device.\n")
    print_kernels(launches)


if __name__ == "__main__":
    main()
